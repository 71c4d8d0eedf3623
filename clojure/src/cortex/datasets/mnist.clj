(ns cortex.datasets.mnist
  "MNIST, or any data in its four IDX files, as maps of :data from -0.5 to 0.5 and a one-hot :label. The files are
  in the folder that is given, or else in ~/.cortex/mnist. Nothing is downloaded."
  (:require [clojure.java.io :as io]
            [cortex.util :as util]
            [hardy.native :as native]))

(set! *warn-on-reflection* true)

(defn- read-idx ^bytes [folder stem]
  (let [plain (io/file (or folder (io/file (System/getProperty "user.home") ".cortex/mnist")) stem)]
    (with-open [arrays (native/create "bundle" "hd_bundle_load" (str plain (when-not (.exists plain) ".gz")))]
      (native/read-bytes (val (first (native/members arrays)))))))

(defn- picture [^bytes pixels ^long start ^long size]
  (let [data (float-array size)]
    (dotimes [i size]
      (aset data i (float (- (/ (bit-and 255 (aget pixels (+ start i))) 255.0) 0.5))))
    data))

(defn- dataset [folder part]
  (let [pixels (read-idx folder (str part "-images-idx3-ubyte"))
        labels (read-idx folder (str part "-labels-idx1-ubyte"))
        size (quot (alength pixels) (alength labels))
        one-hot (mapv #(util/idx->one-hot % 10) (range 10))]
    (map-indexed (fn [i label] {:data (picture pixels (* i size) size) :label (nth one-hot label)}) labels)))

(defn training-dataset [& [folder]]
  (dataset folder "train"))

(defn test-dataset [& [folder]]
  (dataset folder "t10k"))
