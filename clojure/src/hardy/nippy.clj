(ns hardy.nippy
  "Plain data to and from the format of Nippy 2.13. The C library compresses, expands and checks the bytes, so
  what is thawed here is known to be well formed. No Java object is deserialised, and a record thaws as a map."
  (:require [clojure.edn :as edn]
            [hardy.native :as native])
  (:import [java.io ByteArrayOutputStream DataOutputStream ObjectOutputStream]
           [java.nio ByteBuffer]))

(set! *warn-on-reflection* true)

;; The type bytes for no count, and for one of 1, 2 and 4 bytes.
(def ^:private families
  {:string [34 105 16 13] :keyword [nil 106 nil 14] :symbol [nil 56 nil 57] :bytes [53 7 15 2]
   :edn [nil 47 51 52] :vector [17 110 69 21] :set [18 111 32 23] :list [35 36 54 20] :seq [37 38 39 24]
   :map [19 112 33 30] :sorted-set [nil nil nil 28] :sorted-map [nil nil nil 31] :queue [nil nil nil 26]
   :objects [nil nil nil 115] :record [nil 48 49 nil] :java [nil 46 50 nil] :wrapped-java [nil 75 76 nil]})

(def ^:private forms
  (into {} (for [[family tags] families
                 [tag width] (map vector tags [0 1 2 4])
                 :when tag]
             [tag [family width]])))

(def ^:private java-arrays (set (map #(class (% 0)) [double-array float-array long-array int-array short-array])))

(defn- recode ^bytes [^bytes data compress?]
  (with-open [result (native/create "tensor" "hd_nippy_recode" data (long (alength data)) (int (if compress? 1 0)))]
    (native/read-bytes result)))

;;; Freezing

(defn- write-count [^DataOutputStream out family n]
  (let [[none small medium large] (families family)]
    (cond
      (and none (zero? n)) (.writeByte out none)
      (and small (<= n Byte/MAX_VALUE)) (doto out (.writeByte small) (.writeByte n))
      (and medium (<= n Short/MAX_VALUE)) (doto out (.writeByte medium) (.writeShort n))
      :else (doto out (.writeByte large) (.writeInt n)))))

(defn- write-bytes [^DataOutputStream out family ^bytes data]
  (write-count out family (alength data))
  (.write out data))

(defn- write-text [out family ^String text]
  (write-bytes out family (.getBytes text "UTF-8")))

(defn- write-big [^DataOutputStream out n]
  (let [data (.toByteArray (biginteger n))]
    (doto out (.writeInt (alength data)) (.write data))))

(defn- write-number [^DataOutputStream out x]
  (condp instance? x
    Double (doto out (.writeByte 61) (.writeDouble x))
    Long (if (<= Byte/MIN_VALUE x Byte/MAX_VALUE)
           (doto out (.writeByte 100) (.writeByte x))
           (doto out (.writeByte 43) (.writeLong x)))
    Float (doto out (.writeByte 60) (.writeFloat x))
    Integer (doto out (.writeByte 42) (.writeInt x))
    Short (doto out (.writeByte 41) (.writeShort x))
    Byte (doto out (.writeByte 40) (.writeByte x))
    clojure.lang.BigInt (doto out (.writeByte 44) (write-big x))
    BigInteger (doto out (.writeByte 45) (write-big x))
    clojure.lang.Ratio (doto out (.writeByte 70) (write-big (numerator x)) (write-big (denominator x)))
    BigDecimal (doto out
                 (.writeByte 62) (write-big (.unscaledValue ^BigDecimal x)) (.writeInt (.scale ^BigDecimal x)))
    (recur out (double x))))

(defn- family-of [x]
  (cond
    (map? x) (if (sorted? x) :sorted-map :map)
    (set? x) (if (sorted? x) :sorted-set :set)
    (instance? clojure.lang.PersistentQueue x) :queue
    (list? x) :list
    (seq? x) :seq
    (and (instance? Iterable x) (not (instance? java.nio.file.Path x))) :vector
    (instance? (class (object-array 0)) x) :objects))

(defn- write-value [^DataOutputStream out substitute x]
  (when (and (coll? x) (seq (meta x)))
    (.writeByte out 25)
    (write-value out (constantly nil) (meta x)))
  (cond
    (nil? x) (.writeByte out 3)
    (number? x) (write-number out x)
    (keyword? x) (write-text out :keyword (subs (str x) 1))
    (string? x) (write-text out :string x)
    (symbol? x) (write-text out :symbol (str x))
    (instance? Boolean x) (.writeByte out (if (.booleanValue ^Boolean x) 8 9))
    (char? x) (doto out (.writeByte 10) (.writeChar (int x)))
    (java-arrays (class x)) (do (write-text out :java (.getName (class x)))
                                (doto (ObjectOutputStream. out) (.writeObject x) .flush))
    (instance? (class (byte-array 0)) x) (write-bytes out :bytes x)
    (instance? java.util.Date x) (doto out (.writeByte 90) (.writeLong (.getTime ^java.util.Date x)))
    (instance? java.util.UUID x) (doto out
                                   (.writeByte 91)
                                   (.writeLong (.getMostSignificantBits ^java.util.UUID x))
                                   (.writeLong (.getLeastSignificantBits ^java.util.UUID x)))
    (instance? java.util.regex.Pattern x) (doto out (.writeByte 58) (write-text :string (str x)))
    (instance? java.net.URI x) (doto out (.writeByte 71) (write-text :string (str x)))
    :else (if-let [family (family-of x)]
            (let [items (seq x)]
              (write-count out family (count items))
              (run! #(write-value out substitute %) (if (map? x) (apply concat items) items)))
            (write-value out substitute (substitute x)))))

(defn encode
  "The bytes of a file that is not compressed. What is not plain data is written as (substitute it)."
  ^bytes [x substitute]
  (let [data (ByteArrayOutputStream.)]
    (doto (DataOutputStream. data) (.writeBytes "NPY\0") (write-value substitute x))
    (.toByteArray data)))

(defn freeze
  "The bytes of a Nippy file."
  ^bytes [x]
  (recode (encode x #(throw (ex-info (str "A " (.getName (class %)) " cannot be saved; take it out, or make it "
                                          "plain data")
                                     {:value %})))
          true))

;;; Thawing

(defn- read-bytes ^bytes [^ByteBuffer in n]
  (let [data (byte-array n)]
    (.get in data)
    data))

(defn- read-count [^ByteBuffer in width]
  (reduce #(+ (* 256 %1) (bit-and 255 %2)) 0 (read-bytes in width)))

(defn- read-big ^BigInteger [^ByteBuffer in]
  (BigInteger. (read-bytes in (.getInt in))))

(defn- read-java-array [^ByteBuffer in class-name]
  (read-bytes in 23) ; the stream's header
  (let [n (.getInt in)
        elements #(ByteBuffer/wrap (read-bytes in (* n %)))]
    (case class-name
      "[D" (let [array (double-array n)] (.get (.asDoubleBuffer ^ByteBuffer (elements 8)) array) array)
      "[F" (let [array (float-array n)] (.get (.asFloatBuffer ^ByteBuffer (elements 4)) array) array)
      "[J" (let [array (long-array n)] (.get (.asLongBuffer ^ByteBuffer (elements 8)) array) array)
      "[I" (let [array (int-array n)] (.get (.asIntBuffer ^ByteBuffer (elements 4)) array) array)
      "[S" (let [array (short-array n)] (.get (.asShortBuffer ^ByteBuffer (elements 2)) array) array))))

(declare read-value)

(defn- read-counted [^ByteBuffer in family n]
  (let [text #(String. (read-bytes in n) "UTF-8")
        items #(into [] (map (fn [_] (read-value in))) (range %))]
    (case family
      :string (text)
      :keyword (keyword (text))
      :symbol (symbol (text))
      :bytes (read-bytes in n)
      :edn (edn/read-string {:default tagged-literal} (text))
      :vector (items n)
      :set (set (items n))
      :list (into () (rseq (items n)))
      :seq (sequence (items n))
      :map (into {} (partition-all 2) (items (* 2 n)))
      :sorted-set (into (sorted-set) (items n))
      :sorted-map (into (sorted-map) (partition-all 2) (items (* 2 n)))
      :queue (into clojure.lang.PersistentQueue/EMPTY (items n))
      :objects (object-array (items n))
      :record (do (text) (read-value in))
      :java (read-java-array in (text))
      :wrapped-java (let [class-name (text)]
                      (read-count in (second (forms (long (.get in)))))
                      (read-java-array in class-name)))))

(defn- read-value [^ByteBuffer in]
  (let [tag (long (.get in))]
    (case tag
      3 nil
      8 true
      9 false
      0 0
      55 0.0
      100 (long (.get in))
      101 (long (.getShort in))
      102 (long (.getInt in))
      43 (.getLong in)
      40 (Byte/valueOf (.get in))
      41 (Short/valueOf (.getShort in))
      42 (Integer/valueOf (.getInt in))
      60 (Float/valueOf (.getFloat in))
      61 (.getDouble in)
      44 (bigint (read-big in))
      45 (read-big in)
      62 (BigDecimal. (read-big in) (.getInt in))
      70 (/ (read-big in) (read-big in))
      10 (.getChar in)
      90 (java.util.Date. (.getLong in))
      91 (java.util.UUID. (.getLong in) (.getLong in))
      58 (re-pattern (read-value in))
      71 (java.net.URI. (read-value in))
      113 (read-counted in :vector 2)
      114 (read-counted in :vector 3)
      25 (let [metadata (read-value in)
               x (read-value in)]
           (if (and (map? metadata) (instance? clojure.lang.IObj x)) (with-meta x metadata) x))
      (let [[family width] (forms tag)]
        (read-counted in family (read-count in width))))))

(defn decode
  "The value in bytes that the C library has written or expanded."
  [^bytes data]
  (read-value (doto (ByteBuffer/wrap data) (read-bytes 4))))

(defn thaw
  "The value in the bytes of a Nippy file."
  [data]
  (decode (recode data false)))
