(ns cortex.metrics
  "Scores of a classifier. y has the true labels, y-hat the predicted ones and y-est scores from 0 to 1. All but
  `wrongs`, `error-rate` and `accuracy` take labels of 0 and 1."
  (:require [hardy.numbers :as numbers]))

(defn- where [test y y-hat]
  (let [[y y-hat] (map numbers/flatten [y y-hat])]
    (when (or (empty? y) (not= (count y) (count y-hat)))
      (throw (ex-info (str "There are " (count y-hat) " predictions for " (count y) " labels") {})))
    (mapv #(if (test %1 %2) 1.0 0.0) y y-hat)))

(defn- outcome [truth prediction]
  (partial where #(and (== truth %1) (== prediction %2))))

(def wrongs (partial where not=))
(def true-positives (outcome 1 1))
(def false-positives (outcome 0 1))
(def true-negatives (outcome 0 0))
(def false-negatives (outcome 1 0))

(defn- share
  "The first kind of outcome as a share of both; NaN if there is neither."
  [these others]
  (fn [y y-hat]
    (let [[a b] (map #(reduce + (% y y-hat)) [these others])]
      (/ (double a) (double (+ a b))))))

(def error-rate (share wrongs (partial where ==)))
(def accuracy (share (partial where ==) wrongs))
(def precision (share true-positives false-positives))
(def recall (share true-positives false-negatives))
(def tpr recall)
(def fnr (share false-negatives true-positives))
(def fpr (share false-positives true-negatives))

(defn threshold [y-est least]
  (mapv #(if (>= % least) 1.0 0.0) (numbers/flatten y-est)))

(defn unit-space [divisions]
  (mapv #(/ % (double divisions)) (range (inc divisions))))

(defn roc-curve
  "[fpr tpr threshold] for each threshold that parts the samples in a new way."
  ([y y-est] (roc-curve y y-est 100))
  ([y y-est bins]
   (->> (for [least (unit-space bins)
              :let [y-hat (threshold y-est least)]
              :when (apply not= y-hat)]
          [(fpr y y-hat) (tpr y y-hat) least])
        (partition-by pop)
        (mapv first))))

(defn equal-error-point
  "The threshold at which the rates of false positives and false negatives are nearest."
  ([y y-est] (equal-error-point y y-est 100))
  ([y y-est bins]
   (if-let [curve (seq (roc-curve y y-est bins))]
     (peek (apply min-key (fn [[fpr tpr]] (Math/abs (double (- fpr (- 1 tpr))))) curve))
     (throw (ex-info "No threshold parts these scores; use more bins" {:bins bins})))))

(defn eer-accuracy
  "The :accuracy at that :threshold."
  ([y y-est] (eer-accuracy y y-est 100))
  ([y y-est bins]
   (let [least (equal-error-point y y-est bins)]
     {:accuracy (accuracy y (threshold y-est least)) :threshold least})))
