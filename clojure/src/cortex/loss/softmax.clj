(ns cortex.loss.softmax
  (:require [cortex.loss.core :as loss]
            [cortex.metrics :as metrics]
            [cortex.util :refer [max-index]]))

(defn log-likelihood-softmax-loss [output answer]
  (loss/loss (loss/softmax-loss) {:output output :labels answer}))

(defn evaluate-softmax
  "The share of guesses whose largest output is at the one-hot answer."
  [guesses answers]
  (metrics/accuracy (map max-index answers) (map max-index guesses)))
