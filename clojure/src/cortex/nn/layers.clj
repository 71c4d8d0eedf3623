(ns cortex.nn.layers
  "Descriptions of layers. Each function takes further keys and values, such as :id and :parents, and keeps them."
  (:require [cortex.util :refer [arg-list->arg-map merge-args]]))

(defn input
  "Width comes first. A sample is planar: channel, row, column."
  [size & args]
  (let [[[height channels] args] (if (number? (first args)) (split-at 2 args) [[1 1] args])]
    (when-not (every? number? [size height channels])
      (throw (ex-info "An input takes one size, or a width, a height and the channels" {})))
    [(merge-args {:type :input :output-size (* size height channels)
                  :output-width size :output-height height :output-channels channels}
                 args)]))

(defn linear [size & args]
  [(merge-args {:type :linear :output-size size} args)])

(defn- plain [defaults]
  (fn [& args] [(merge-args defaults args)]))

(def relu (plain {:type :relu}))
(def tanh (plain {:type :tanh}))
(def logistic (plain {:type :logistic}))
(def swish (plain {:type :swish}))
(def selu (plain {:type :selu}))

(def prelu
  "Its slopes, :neg-scale, are one for each channel, or one for each element if there is one channel."
  (plain {:type :prelu}))

(def softmax
  "With :output-channels n, each run of n numbers sums to one."
  (plain {:type :softmax}))

(defn- linear-then
  "Both layers get the options, but :id is the activation's, and :parents and the parameters are the first's."
  [activation]
  (fn [size & args]
    (let [options (arg-list->arg-map args)]
      (into (linear size (dissoc options :id))
            (activation (dissoc options :parents :weights :bias))))))

(def linear->relu (linear-then relu))
(def linear->tanh (linear-then tanh))
(def linear->logistic (linear-then logistic))
(def linear->swish (linear-then swish))
(def linear->selu (linear-then selu))
(def linear->softmax (linear-then softmax))

(defn dropout
  "The probability is that of keeping an element."
  [probability & args]
  [(merge-args {:type :dropout :distribution :bernoulli :probability probability} args)])

(defn multiplicative-dropout
  "Multiplies by Gaussian noise around 1."
  [variance & args]
  [(merge-args {:type :dropout :distribution :gaussian :variance variance} args)])

(defn convolutional-type-layer
  "The map of a convolution or a pooling whose window need not be square."
  [type kernel-width kernel-height pad-x pad-y stride-x stride-y num-kernels dimension-op & args]
  (when-not (every? pos? [kernel-width kernel-height stride-x stride-y])
    (throw (ex-info "A kernel and a stride must be at least 1; the order is kernel, pad, stride" {:type type})))
  (merge-args {:type type :kernel-width kernel-width :kernel-height kernel-height :pad-x pad-x :pad-y pad-y
               :stride-x stride-x :stride-y stride-y :num-kernels num-kernels :dimension-op dimension-op}
              args))

(defn convolutional
  "The pad comes before the stride. Sizes round down."
  [kernel pad stride num-kernels & args]
  [(-> (apply convolutional-type-layer :convolutional kernel kernel pad pad stride stride num-kernels :floor args)
       (assoc :dimension-op :floor))])

(defn max-pooling
  "Sizes round up, unless :dimension-op is :floor. :pool-op is :max, :avg or :avg-exc-pad."
  [kernel pad stride & args]
  [(merge {:pool-op :max}
          (apply convolutional-type-layer :max-pooling kernel kernel pad pad stride stride 0 :ceil args))])

(defn batch-normalization
  ":average-factor, or :ave-factor, is the weight of the new batch. :mode is :elementwise or :spatial."
  [& args]
  (let [options (arg-list->arg-map args)]
    [(merge {:type :batch-normalization :average-factor (:ave-factor options 0.9) :epsilon 1e-4 :mode :elementwise}
            options)]))

(def local-response-normalization
  "Across channels. :alpha is divided by :n."
  (plain {:type :local-response-normalization :k 2 :n 5 :alpha 1e-4 :beta 0.75}))

(def concatenate
  "Flattens its :parents and appends them."
  (plain {:type :concatenate}))

(def split
  "Passes its input to each layer that names it among its :parents."
  (plain {:type :split}))

(defn join
  "Adds its :parents, or with :operation :* multiplies them. As in Cortex, it is a map and not a vector of one."
  [& args]
  (merge-args {:type :join :operation :+} args))
