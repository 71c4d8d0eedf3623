(ns cortex.loss.mse
  (:require [hardy.numbers :as numbers]))

(defn evaluate-mse
  "As in Cortex, and despite its name: the mean Euclidean distance between guesses and answers."
  [guesses answers]
  (when (or (empty? guesses) (not= (count guesses) (count answers)))
    (throw (ex-info (str "There are " (count guesses) " guesses for " (count answers) " answers") {})))
  (let [distance (fn [guess answer]
                   (Math/sqrt (reduce + (map #(Math/pow (- %1 %2) 2) (numbers/flatten guess) (numbers/flatten answer)))))]
    (/ (reduce + (map distance guesses answers)) (count guesses))))
