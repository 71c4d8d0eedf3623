(ns hardy.nippy-test
  (:require [clojure.java.io :as io]
            [clojure.test :refer [deftest is]]
            [cortex.util :as util]
            [hardy.nippy :as nippy]
            [hardy.testing :refer [scratch]]))

(def plain-data
  [nil true false 0 -128 128 Long/MIN_VALUE (int 7) (short -3) (byte 2) 0.0 -1.5 (float 0.25) 3/7 -12345678901234567890N
   (biginteger 9) 1.50M \é "" "größe" (apply str (repeat 200 "a")) (apply str (repeat 40000 "b")) :a :a/b 'c/d
   #inst "2018-01-02" #uuid "00000000-0000-0001-0000-000000000002" (java.net.URI. "file:/a") [] [1 2] [1 2 3]
   (vec (range 200)) (vec (range 40000)) () '(1 2) (map inc [1 2]) #{} #{:a} (sorted-set 2 1) {} {[1] {:b nil}}
   (sorted-map :b 1 :a 2) (conj clojure.lang.PersistentQueue/EMPTY 1)])

(def arrays
  (map #(% [1 -2 3]) [double-array float-array long-array int-array short-array byte-array object-array]))

(defn same-arrays? [got]
  (= (map (juxt class vec) arrays) (map (juxt class vec) got)))

(def round-trip (comp nippy/thaw nippy/freeze))

(deftest data-comes-back
  (doseq [x plain-data
          :let [y (round-trip x)]]
    (is (= x y))
    (when-not (coll? x)
      (is (= (class x) (class y)))))
  (is (same-arrays? (round-trip arrays)))
  (is (= {:line 1} (meta (round-trip ^{:line 1} [1])))))

(deftest large-files-are-compressed
  (is (= [0 8] (map #(nth (nippy/freeze (double-array %)) 3) [1000 1100]))))

(deftest java-objects-stay-bytes
  (io/copy (byte-array (concat (.getBytes "NPY\000.") [17] (.getBytes "java.util.HashMap") [-84 -19 0 5]))
           (io/file (scratch "object.nippy")))
  (is (thrown-with-msg? Exception #"object.nippy: .*java.util.HashMap" (util/read-nippy-file (scratch "object.nippy")))))

(deftest a-failed-save-leaves-the-old-file
  (util/write-nippy-file (scratch "old.nippy") {:a 1})
  (is (thrown-with-msg? Exception #"cannot be saved" (util/write-nippy-file (scratch "old.nippy") {:a inc})))
  (is (= {:a 1} (util/read-nippy-file (scratch "old.nippy"))))
  (is (thrown-with-msg? Exception #"check its folder" (util/write-nippy-file (scratch "absent" "a.nippy") 1))))
