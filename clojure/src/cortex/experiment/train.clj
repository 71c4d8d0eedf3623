(ns cortex.experiment.train
  "Training for several epochs, and keeping the best network."
  (:require [clojure.java.io :as io]
            [cortex.loss.core :as loss]
            [cortex.nn.execute :as execute]
            [cortex.nn.network :as network]
            [cortex.util :as util]))

(def default-network-filestem "trained-network")
(def trained-networks-folder "trained-networks/")

(defn load-network [filename]
  (util/read-nippy-file filename))

(defn save-network [network filename]
  (println "Saving network to" (str filename))
  (util/write-nippy-file filename network)
  network)

(defn backup-trained-network
  "Copies FILESTEM.nippy, if it exists, to a numbered file in trained-networks/ beside it."
  [filestem]
  (let [file (io/file (str filestem ".nippy"))
        folder (io/file (.getParentFile file) trained-networks-folder)]
    (when (.exists file)
      (.mkdirs folder)
      (io/copy file (->> (iterate inc 1)
                         (map #(io/file folder (str (.getName (io/file filestem)) "-" % ".nippy")))
                         (remove #(.exists ^java.io.File %))
                         first)))))

(defn- total
  "A :cv-loss is a number, or in some of Cortex's files the terms with their values."
  [cv-loss]
  (cond
    (number? cv-loss) cv-loss
    (and (sequential? cv-loss) (seq cv-loss)) (transduce (map :value) + cv-loss)
    :else Double/POSITIVE_INFINITY))

(defn default-network-test-fn
  "Prints the loss on the test data, and saves the network if that is the least so far, which :cv-loss holds."
  [simple-loss-print? filename {:keys [batch-size context]} {:keys [new-network old-network test-ds]}]
  (let [outputs (execute/run new-network test-ds :batch-size batch-size :loss-outputs? true :context context)
        terms (execute/execute-loss-fn new-network outputs test-ds)
        best? (< (total terms) (total (:cv-loss old-network)))
        network (cond-> new-network best? (assoc :cv-loss (total terms)))]
    (println (str "Loss for epoch " (:epoch-count network) ": " (total terms)))
    (when-not simple-loss-print?
      (println (loss/loss-fn->table-str terms)))
    (when best?
      (save-network network filename))
    {:best-network? best? :network network}))

(defn- epoch-source
  "A function that gives each epoch's data in turn, and nil after the last. It lets go of past epochs."
  [data]
  (cond
    (fn? data) data
    (map? (first data)) (constantly data)
    :else (let [left (volatile! data)]
            #(let [epoch (first @left)]
               (vswap! left rest)
               epoch))))

(defn- saving-the-best [test-fn filename]
  (fn [settings epoch]
    (let [result (merge {:network (:new-network epoch)} (test-fn settings epoch))]
      (when (:best-network? result)
        (save-network (:network result) filename))
      result)))

(defn- starting-network [network filestem reset-score]
  (let [network (if (map? network)
                  (cond-> network reset-score (dissoc :cv-loss))
                  (let [built (network/linear-network network)]
                    (backup-trained-network filestem)
                    built))]
    (update network :epoch-count #(or % 0))))

(defn train-n
  "Trains a description or a network, tests it after each epoch, and saves the best to NETWORK-FILESTEM.nippy.
  Returns the last network, not the best. Without :epoch-count it goes on as long as the data does.

  A data set is a sequence of maps, which each epoch reads whole; or a sequence of epochs, which may be infinite;
  or a function that gives each epoch's maps.

  (test-fn {:batch-size :context} {:new-network :old-network :train-ds :test-ds}) replaces the test. It returns
  {:best-network? :network}, and training goes on from that network."
  [network train-ds test-ds
   & {:keys [batch-size epoch-count network-filestem optimizer reset-score simple-loss-print? test-fn context]
      :or {batch-size 128 network-filestem default-network-filestem}}]
  (let [filename (str network-filestem ".nippy")
        settings {:batch-size batch-size :context (or context execute/*context* (execute/compute-context))}
        test-fn (if test-fn
                  (saving-the-best test-fn filename)
                  (partial default-network-test-fn simple-loss-print? filename))
        next-train (epoch-source train-ds)
        next-test (epoch-source test-ds)
        network (starting-network network network-filestem reset-score)]
    (when-not (.canWrite (.getParentFile (.getAbsoluteFile (io/file filename))))
      (throw (ex-info (str filename ": it cannot be written; check its folder") {:status :io})))
    (println "Training network:")
    (network/print-layer-summary network)
    (loop [network network optimizer optimizer done 0]
      (let [due? (or (nil? epoch-count) (< done epoch-count))
            train-data (when due? (next-train))
            test-data (when train-data (next-test))]
        (cond
          test-data
          (let [trained (execute/train network train-data
                                       :batch-size batch-size :optimizer optimizer :context (:context settings))
                tested (test-fn settings {:new-network (update (:network trained) :epoch-count inc)
                                          :old-network network :train-ds train-data :test-ds test-data})]
            (recur (:network tested) (:optimizer trained) (inc done)))

          (and due? (zero? done))
          (throw (ex-info (str "The " (if train-data "test" "training") " data is empty") {:status :argument}))

          :else network)))))
