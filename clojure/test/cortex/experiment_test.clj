(ns cortex.experiment-test
  (:require [clojure.java.io :as io]
            [clojure.java.shell :as shell]
            [clojure.string :as string]
            [clojure.test :refer [deftest is]]
            [cortex.datasets.mnist :as mnist]
            [cortex.experiment.train :as train]
            [cortex.experiment.util :as data]
            [cortex.loss.mse :as mse]
            [cortex.loss.softmax :as softmax]
            [cortex.metrics :as metrics]
            [cortex.nn.execute :as execute]
            [cortex.nn.layers :as layers]
            [cortex.optimize.adam :as adam]
            [cortex.util :as util]
            [hardy.native :as native]
            [hardy.testing :refer [close? quietly scratch]])
  (:import [java.awt.image BufferedImage]
           [javax.imageio ImageIO]))

(def xor (for [a [0 1] b [0 1]] {:x [a b] :y [(bit-xor a b)]}))
(def description [(layers/input 2 1 1 :id :x) (layers/linear->tanh 8) (layers/linear 1 :id :y)])

(defn- train-n [filestem network train-ds test-ds & options]
  (quietly (apply train/train-n network train-ds test-ds :network-filestem (scratch filestem) options)))

(deftest it-learns-and-the-command-line-agrees
  (train-n "xor" description (take 400 (cycle xor)) xor :epoch-count 3 :batch-size 4 :optimizer (adam/adam :alpha 0.05))
  (let [outputs (map :y (execute/run (train/load-network (scratch "xor.nippy")) xor :batch-size 4))]
    (is (close? outputs (map :y xor) 0.05))
    (spit (scratch "xor.csv") (string/join "\n" (map #(string/join "," (:x %)) xor)))
    (is (zero? (:exit (shell/sh (or (System/getenv "HARDY") "build/hardy") "run" (scratch "xor.nippy")
                                "--input" (scratch "xor.csv") "--out" (scratch "xor.npz")))))
    (with-open [arrays (native/create "bundle" "hd_bundle_load" (scratch "xor.npz"))]
      (is (close? (native/read-doubles (get (native/members arrays) "y")) outputs 0)))))

(deftest the-best-is-saved-and-the-last-returned
  (let [tests (for [target [100 0 200 50]] [{:x [0 0] :y target}])
        last-network (train-n "best" description xor tests)
        best (train/load-network (scratch "best.nippy"))]
    (is (= [4 2] (map :epoch-count [last-network best])))
    (is (close? (:cv-loss best) (Math/pow (first (:y (first (execute/run best (second tests))))) 2)))
    (train-n "best" best xor (first tests) :epoch-count 1)
    (is (= 2 (:epoch-count (train/load-network (scratch "best.nippy")))))
    (train-n "best" best xor (first tests) :epoch-count 1 :reset-score true)
    (is (= 3 (:epoch-count (train/load-network (scratch "best.nippy")))))
    (train-n "best" description xor xor :epoch-count 1)
    (is (= 3 (:epoch-count (train/load-network (scratch "trained-networks" "best-1.nippy")))))))

(deftest epochs-come-from-functions-and-endless-sequences
  (doseq [source [(data/infinite-dataset xor :epoch-size 6)
                  (data/infinite-class-balanced-dataset xor :class-key :y :epoch-size 6)
                  #(take 6 (cycle xor))]
          :let [test-fn (fn [{:keys [batch-size]} {:keys [new-network train-ds]}]
                          {:best-network? (= 2 (:epoch-count new-network))
                           :network (update new-network :seen conj [batch-size (count train-ds)])})]]
    (is (= (repeat 3 [128 6]) (:seen (train-n "own" description source xor :epoch-count 3 :test-fn test-fn))))
    (is (= 2 (:epoch-count (train/load-network (scratch "own.nippy"))))))
  (is (thrown-with-msg? Exception #"training data is empty" (train-n "own" description [] xor)))
  (is (thrown-with-msg? Exception #"check its folder" (train-n "absent/own" description xor xor))))

(deftest encodings
  (let [table [{:side :left :n 1} {:side :right :n 2}]
        encoded (data/one-hot-encoding table [:side])]
    (is (= {:side_left 1 :side_right 0 :n 1} (first encoded)))
    (is (= table (data/reverse-one-hot encoded [:side] :as-string? false))))
  (is (= [0 1 0] (data/label->one-hot [:a :b :c] :b)))
  (is (= [1 2 3 1 2] (data/batch-pad-seq 5 [1 2 3])))
  (is (= [[0.0 1.0] 1 -1] [(util/idx->one-hot 1 2) (util/max-index (double-array [1 3 2])) (util/max-index [])]))
  (is (= {[0] 5 [1] 5} (frequencies (map :y (take 10 (data/infinite-class-balanced-seq (rest xor) :class-key :y)))))))

(deftest files-become-data-sets
  (io/make-parents (scratch "pictures" "b" "1.png"))
  (ImageIO/write (doto (BufferedImage. 2 1 BufferedImage/TYPE_INT_RGB) (.setRGB 1 0 0xff0033))
                 "png" (io/file (scratch "pictures" "b" "1.png")))
  (is (close? (mapcat (juxt :data :labels)
                      (data/create-dataset-from-folder (scratch "pictures") {:class-name->index {"a" 0 "b" 1}}
                                                       :colorspace :rgb))
              [-0.5 0.5 -0.5 -0.5 -0.5 -0.3 0 1] 1e-7))
  (io/copy (byte-array [0 0 8 3, 0 0 0 1, 0 0 0 1, 0 0 0 2, 0 -1]) (io/file (scratch "t10k-images-idx3-ubyte")))
  (io/copy (byte-array [0 0 8 1, 0 0 0 1, 7]) (io/file (scratch "t10k-labels-idx1-ubyte")))
  (is (= [[[-0.5 0.5] 7]] (map (juxt (comp vec :data) (comp util/max-index :label)) (mnist/test-dataset (scratch))))))

(deftest scores
  (is (close? ((juxt metrics/accuracy metrics/precision metrics/recall metrics/fpr) [1 1 1 0 0] [1 0 0 1 0])
              [2/5 1/2 1/3 1/2]))
  (is (= [[0.5 1.0 0.25] [0.0 1.0 0.5] [0.0 0.5 0.75]] (metrics/roc-curve [0 0 1 1] [0.1 0.3 0.6 0.9] 4)))
  (is (= {:accuracy 1.0 :threshold 0.5} (metrics/eer-accuracy [0 0 1 1] [0.1 0.3 0.6 0.9] 4)))
  (is (= 0.5 (softmax/evaluate-softmax [[0.9 0.1] [0.6 0.4]] [[1 0] [0 1]])))
  (is (= 5.0 (mse/evaluate-mse [[3 4]] [[0 0]]))))
