;; Cortex's usual MNIST network, on Fashion-MNIST. Usage: fashion.clj FOLDER [DATA] [EPOCHS]
;; It leaves the best network in FOLDER as fashion.nippy, with some test pictures and its outputs for them.
(ns fashion
  (:require [clojure.java.io :as io]
            [clojure.string :as string]
            [cortex.datasets.mnist :as mnist]
            [cortex.experiment.train :as train]
            [cortex.loss.softmax :as softmax]
            [cortex.nn.execute :as execute]
            [cortex.nn.layers :as layers]
            [cortex.util :as util]))

(def description
  [(layers/input 28 28 1 :id :data)
   (layers/convolutional 5 0 1 20)
   (layers/max-pooling 2 0 2)
   (layers/dropout 0.9)
   (layers/relu)
   (layers/convolutional 5 0 1 50)
   (layers/max-pooling 2 0 2)
   (layers/batch-normalization)
   (layers/linear 1000)
   (layers/relu :center-loss {:labels {:stream :label} :alpha 0.9 :lambda 1e-4})
   (layers/dropout 0.5)
   (layers/linear 10)
   (layers/softmax :id :label)])

(defn write-table [file rows]
  (spit file (apply str (for [row rows] (str (string/join "," row) "\n")))))

(defn -main [& [folder data epochs]]
  (let [folder (doto (io/file (or folder ".")) .mkdirs)
        data (or data "/usr/share/datasets/fashion-mnist")
        training (vec (mnist/training-dataset data))
        test (mnist/test-dataset data)
        filestem (str (io/file folder "fashion"))]
    (train/train-n description #(shuffle training) test
                   :epoch-count (Long/parseLong (or epochs "3"))
                   :network-filestem filestem
                   :simple-loss-print? true)
    (let [best (util/read-nippy-file (str filestem ".nippy"))
          outputs (map :label (execute/run best test :batch-size 100))]
      (write-table (io/file folder "pictures.csv") (map :data (take 100 test)))
      (write-table (io/file folder "outputs.csv") (take 100 outputs))
      (printf "Test accuracy: %.2f%%%n" (* 100 (softmax/evaluate-softmax outputs (map :label test))))
      (flush))))

(apply -main *command-line-args*)
