(ns hardy.native
  "Calls Hardy's public C API through JNA. What it makes is a handle, which `with-open` releases."
  (:require [clojure.java.io :as io])
  (:import [com.sun.jna Library Memory NativeLibrary Pointer]
           [java.io Closeable File]
           [java.nio ByteBuffer ByteOrder]))

(set! *warn-on-reflection* true)

(defn- in-checkout
  "The library that `make` has built, if this file is loaded from a checkout."
  []
  (let [source (io/resource "hardy/native.clj")]
    (when (= "file" (some-> source .getProtocol))
      (let [library (io/file (.getParentFile (io/file source)) "../../../build/libhardy.so")]
        (when (.exists ^File library)
          (.getCanonicalPath ^File library))))))

(def ^:private library
  (delay
   (let [path (or (System/getProperty "hardy.library") (System/getenv "HARDY_LIBRARY") (in-checkout) "hardy")]
     (try
       (NativeLibrary/getInstance ^String path (java.util.Collections/singletonMap Library/OPTION_STRING_ENCODING "UTF-8"))
       (catch UnsatisfiedLinkError e
         (throw (ex-info (str "Hardy's C library cannot be loaded as '" path "'; build it with make, and set "
                              "HARDY_LIBRARY to the path of libhardy.so. " (.getMessage e))
                         {:library path} e)))))))

(declare invoke)

(deftype Handle [^Pointer pointer release]
  Closeable
  (close [_] (invoke Void/TYPE release pointer)))

(defn invoke
  "Calls a function that returns this class. A Long stands for any 64-bit integer, and an Integer for a smaller."
  [^Class result ^String function & args]
  (.invoke (.getFunction ^NativeLibrary @library function)
           result
           (object-array (map #(if (instance? Handle %) (.pointer ^Handle %) %) args))))

(defn handle
  "Takes over an address that a function has written. `kind` is as in hd_KIND_release."
  ^Closeable [kind address]
  (Handle. (Pointer. (long address)) (str "hd_" kind "_release")))

(def ^:private statuses
  [nil :argument :shape :format :unsupported :memory :io :device :cancelled :numeric])

(defn call
  "Calls a function that returns a status, and throws its error."
  [function & args]
  (let [slot (long-array 1)
        status (apply invoke Integer function (concat args [slot]))]
    (when-not (zero? status)
      (with-open [error (handle "error" (aget slot 0))]
        (throw (ex-info (invoke String "hd_error_message" error) {:status (get statuses status status)}))))))

(defn create
  "Calls a function whose next argument receives a new handle of this kind."
  ^Closeable [kind function & args]
  (let [slot (long-array 1)]
    (apply call function (concat args [slot]))
    (handle kind (aget slot 0))))

(defn addresses
  "Handles as a C array."
  [handles]
  (long-array (map #(Pointer/nativeValue (.pointer ^Handle %)) handles)))

(defn with-all
  "Calls f with a vector of (open item) for each item, and closes them afterwards."
  [open items f]
  (let [opened (volatile! [])]
    (try
      (run! #(vswap! opened conj (open %)) items)
      (f @opened)
      (finally (run! #(.close ^Closeable %) @opened)))))

;;; Structs. The API only adds fields at their ends, so these offsets hold on every 64-bit system.

(def ^:private lasting-text
  "For the few words that options point to."
  (memoize (fn [^String text] (doto (Memory. (inc (* 4 (count text)))) (.setString 0 text "UTF-8")))))

(def ^:private layouts
  {:context {:size 16 :threads [4 :int] :device [8 :text]}
   :load {:size 96 :seed [8 :long] :phase [16 :int] :double-precision [88 :long]}
   :port {:size 40}
   :train {:size 96 :zeros [4 :int] :optimizer [8 :text] :seed [56 :long] :lr [64 :double]
           :momentum [72 :double] :beta2 [80 :double] :epsilon [88 :double]}})

(defn options
  "One of the API's structs, with its size and those of the fields that are not nil."
  ^ByteBuffer [kind fields]
  (let [layout (layouts kind)
        bytes (doto (.order (ByteBuffer/allocate (:size layout)) (ByteOrder/nativeOrder))
                (.putInt 0 (int (:size layout))))]
    (doseq [[field value] fields
            :when value
            :let [[offset type] (layout field)
                  offset (int offset)]]
      (case type
        :int (.putInt bytes offset (int value))
        :long (.putLong bytes offset (long value))
        :double (.putDouble bytes offset (double value))
        :text (.putLong bytes offset (Pointer/nativeValue (lasting-text value)))))
    bytes))

(defn ports
  "A model's inputs or outputs, as maps of :name and the :dims of one sample. `side` is \"input\" or \"output\"."
  [model side]
  (mapv (fn [index]
          (let [info (options :port nil)
                _ (call (str "hd_model_get_" side) model index (.array info))
                rank (.getInt info 16)]
            {:name (.getString (Pointer. (.getLong info 8)) 0 "UTF-8")
             :dims (when (pos? rank) (vec (rest (.getLongArray (Pointer. (.getLong info 24)) 0 rank))))}))
        (range (invoke Long (str "hd_model_" side "_count") model))))

;;; Tensors

(def ^:private dtypes {:float (int 1) :double (int 11)})

(defn element-count ^long [tensor]
  (invoke Long "hd_tensor_count" tensor))

(defn tensor
  "A tensor of :float or :double with these elements."
  ^Closeable [datatype dims ^doubles elements]
  (with-open [wide (create "tensor" "hd_tensor_create" (dtypes :double) (long-array dims) (long (count dims)))]
    (call "hd_tensor_write" wide elements (* 8 (alength elements)))
    (create "tensor" "hd_tensor_convert" wide (dtypes datatype))))

(defn read-doubles ^doubles [tensor]
  (with-open [wide (create "tensor" "hd_tensor_convert" tensor (dtypes :double))]
    (let [elements (double-array (element-count wide))]
      (call "hd_tensor_read" wide elements (* 8 (alength elements)))
      elements)))

(defn write-doubles [target elements]
  (let [dims (.getLongArray ^Pointer (invoke Pointer "hd_tensor_dims" target)
                            0 (int (invoke Long "hd_tensor_rank" target)))]
    (with-open [source (tensor :double dims elements)]
      (call "hd_tensor_set" target source))))

(defn read-bytes
  "The elements of a uint8 tensor."
  ^bytes [tensor]
  (let [elements (byte-array (element-count tensor))]
    (call "hd_tensor_read" tensor elements (long (alength elements)))
    elements))

(defn members
  "A bundle's tensors by name. They last as long as it does."
  [bundle]
  (into (sorted-map)
        (for [index (range (invoke Long "hd_bundle_count" bundle))]
          [(invoke String "hd_bundle_name" bundle index) (invoke Pointer "hd_bundle_tensor" bundle index)])))
