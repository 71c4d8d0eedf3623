(ns cortex.loss.core
  "Loss terms. One joins a network as a key of a layer or of a parameter, such as `:l2-regularization 0.01` or
  `:center-loss {:labels {:stream :label}}`, or as a node of the description."
  (:require [clojure.pprint :as pprint]
            [cortex.util :refer [merge-args]]
            [hardy.engine :as engine]))

(def ^:private lambdas
  {:mse-loss 1.0 :softmax-loss 1.0 :censor-loss 1.0 :yolo2 1.0 :center-loss 0.1
   :l1-regularization 0.001 :l2-regularization 0.001})

(defn- term [defaults]
  (fn [& args] (merge-args defaults args)))

(def mse-loss (term {:type :mse-loss}))
(def softmax-loss (term {:type :softmax-loss}))
(def censor-loss "Squared error that skips labels which are NaN." (term {:type :censor-loss}))
(def center-loss "Pulls outputs towards running centres of their classes." (term {:type :center-loss :alpha 0.5}))
(def l1-regularization (term {:type :l1-regularization}))
(def l2-regularization (term {:type :l2-regularization}))

(defn is-loss-node? [node]
  (or (contains? lambdas (:type node)) (map? (:output node))))

(defn get-loss-lambda [term]
  (or (:lambda term) (lambdas (:type term) 1.0)))

(defn loss-term-from-map-key-val
  "The term that a key asks for, with its lambda or a map of its options; nil for any other key."
  [k value]
  (when (and (contains? lambdas k) value)
    (when-not (or (map? value) (number? value))
      (throw (ex-info (str k " takes a lambda or a map, not " (pr-str value)) {:key k :value value})))
    (merge (if (= k :center-loss) (center-loss) {:type k})
           {:lambda (lambdas k)}
           (if (map? value) value {:lambda (double value)}))))

(defn loss
  "The term's value, without its lambda, for a map of :output, :labels and any :centers."
  [term {:keys [centers] :as buffers}]
  (engine/loss-value (assoc term :lambda 1.0 :centers {:buffer centers}) [buffers]))

(defn average-loss
  "The term's mean over outputs and their labels, times its lambda."
  [term outputs labels]
  (engine/loss-value term (map #(hash-map :output %1 :labels %2) outputs labels)))

(defn loss-fn->table-str [terms]
  (with-out-str
    (pprint/print-table [:type :value :lambda :node-id :argument]
                        (for [term terms]
                          (merge (:output term) term {:lambda (get-loss-lambda term)})))))
