(ns cortex.optimize.adadelta
  (:require [cortex.util :refer [merge-args]]))

(defn adadelta
  "The :decay is the weight of the new step, or 1 - rho."
  [& args]
  (merge-args {:type :adadelta :decay 0.05 :epsilon 1e-6} args))
