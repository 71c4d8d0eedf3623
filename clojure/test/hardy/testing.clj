(ns hardy.testing
  "What the tests share, and their runner."
  (:require [clojure.java.io :as io]
            [clojure.test :as test]
            [hardy.engine :as engine]
            [hardy.numbers :as numbers])
  (:import [java.nio.file Files]
           [java.nio.file.attribute FileAttribute]))

(def ^:dynamic *folder* nil)

(defn scratch [& names]
  (str (apply io/file *folder* names)))

(defn close?
  ([got want] (close? got want 1e-9))
  ([got want tolerance]
   (let [[got want] (map numbers/flatten [got want])]
     (and (= (count got) (count want))
          (every? #(<= (- tolerance) % tolerance) (map - got want))))))

(defn buffer [network id k]
  (let [graph (:compute-graph network)]
    (get-in graph [:buffers (get-in graph [:nodes id k :buffer-id]) :buffer])))

(defmacro quietly [& body]
  `(binding [*out* (java.io.StringWriter.)] ~@body))

(defn -main [& names]
  (let [namespaces (map symbol names)
        folder (.toFile (Files/createTempDirectory "hardy" (make-array FileAttribute 0)))
        _ (apply require namespaces)
        result (binding [*folder* folder engine/*seed* 1] (apply test/run-tests namespaces))]
    (run! io/delete-file (reverse (file-seq folder)))
    (System/exit (if (and (pos? (:test result)) (test/successful? result)) 0 1))))
