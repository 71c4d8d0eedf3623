(ns cortex.optimize.adam
  (:require [cortex.util :refer [merge-args]]))

(defn adam
  "Epsilon is added to the root of the corrected second moment."
  [& args]
  (merge-args {:type :adam :alpha 0.001 :beta1 0.9 :beta2 0.999 :epsilon 1e-8} args))
