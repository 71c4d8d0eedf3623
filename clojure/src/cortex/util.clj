(ns cortex.util
  "Small helpers, and Nippy files."
  (:require [clojure.java.io :as io]
            [hardy.nippy :as nippy])
  (:import [java.io ByteArrayOutputStream File FileOutputStream OutputStream]
           [java.nio.file CopyOption Files LinkOption StandardCopyOption]))

(set! *warn-on-reflection* true)

(defn arg-list->arg-map
  "Keys and values in turn, or one map, as a map."
  [args]
  (cond
    (even? (count args)) (apply hash-map args)
    (map? (last args)) (merge (apply hash-map (butlast args)) (last args))
    :else (throw (ex-info (str "Options must be keys and values in turn, not " (pr-str args)) {:args args}))))

(defn merge-args [desc args]
  (merge desc (arg-list->arg-map args)))

(defn deep-merge [& maps]
  (let [maps (remove nil? maps)]
    (if (every? map? maps) (apply merge-with deep-merge maps) (last maps))))

(defn generate-id
  "The first of :STEM-1, :STEM-2 and so on that is not in the set."
  [stem ids]
  (->> (iterate inc 1) (map #(keyword (str stem "-" %))) (remove #(contains? ids %)) first))

(defn max-index
  "The index of the largest number, the last of equals, or -1 if there is none."
  [numbers]
  (let [numbers (vec numbers)]
    (if (empty? numbers) -1 (apply max-key numbers (range (count numbers))))))

(defn idx->one-hot [index size]
  (when-not (and (integer? index) (< -1 index size))
    (throw (ex-info (str (pr-str index) " is not an index below " size) {:idx index :p size})))
  (mapv #(if (== % index) 1.0 0.0) (range size)))

(defn confusion-matrix
  "Counts of zero, by true label and then by predicted label."
  [labels]
  (zipmap labels (repeat (zipmap labels (repeat 0)))))

(defn add-prediction [matrix prediction label]
  (update-in matrix [label prediction] inc))

(defn print-confusion-matrix [matrix]
  (let [labels (sort (keys matrix))
        rows (cons (cons "" labels) (for [label labels] (cons label (map (matrix label) labels))))
        cell (str "%" (inc (apply max (map (comp count str) (apply concat rows)))) "s")]
    (doseq [row rows]
      (println (apply str (map #(format cell %) row))))))

(defn write-nippy-stream [^OutputStream stream data]
  (.write stream (nippy/freeze data)))

(defn write-nippy-file
  "Replaces the file whole or not at all."
  [file data]
  (let [bytes (nippy/freeze data)
        target (.getCanonicalFile (io/file file))
        draft (File. (str target "." (java.util.UUID/randomUUID) ".tmp"))]
    (try
      (with-open [out (FileOutputStream. draft)]
        (.write out bytes)
        (.sync (.getFD out)))
      (when (.exists target)
        (Files/setPosixFilePermissions (.toPath draft)
                                       (Files/getPosixFilePermissions (.toPath target) (make-array LinkOption 0))))
      (Files/move (.toPath draft) (.toPath target) (into-array CopyOption [StandardCopyOption/ATOMIC_MOVE]))
      nil
      (catch java.io.IOException e
        (throw (ex-info (str file ": it cannot be written; check its folder. " (.getMessage e)) {:status :io} e)))
      (finally (.delete draft)))))

(defn read-nippy-stream [stream]
  (let [bytes (ByteArrayOutputStream.)]
    (io/copy stream bytes)
    (nippy/thaw (.toByteArray bytes))))

(defn read-nippy-file
  "Takes whatever clojure.java.io/input-stream does, such as a resource."
  [file]
  (with-open [stream (io/input-stream file)]
    (try
      (read-nippy-stream stream)
      (catch clojure.lang.ExceptionInfo e
        (throw (ex-info (str file ": " (.getMessage e)) (assoc (ex-data e) :file file)))))))
