(ns cortex.optimize.sgd
  (:require [cortex.util :refer [merge-args]]))

(defn sgd
  "With Nesterov's momentum."
  [& args]
  (merge-args {:type :sgd :learning-rate 0.001 :momentum 0.9} args))
