(ns cortex.network-test
  (:require [clojure.test :refer [are deftest is]]
            [cortex.graph :as graph]
            [cortex.loss.core :as loss]
            [cortex.nn.execute :as execute]
            [cortex.nn.layers :as layers]
            [cortex.nn.network :as network]
            [cortex.nn.traverse :as traverse]
            [hardy.numbers :as numbers]
            [hardy.testing :refer [buffer close?]]))

(defn- build [& description]
  (network/linear-network description))

(defn- output-shape [built id]
  (graph/dimensions->shape (graph/node->output-dimension (network/network->node built id))))

(deftest descriptions-have-their-defaults
  (are [layer keys] (= keys (select-keys (first layer) (clojure.core/keys keys)))
    (layers/input 4 3 2) {:output-width 4 :output-height 3 :output-channels 2 :output-size 24}
    (layers/input 4 :id :a) {:output-width 4 :output-size 4 :id :a}
    (layers/convolutional 5 1 2 8) {:kernel-height 5 :pad-x 1 :stride-y 2 :num-kernels 8 :dimension-op :floor}
    (layers/max-pooling 3 1 2) {:pad-y 1 :stride-x 2 :dimension-op :ceil :pool-op :max}
    (layers/batch-normalization) {:average-factor 0.9 :epsilon 1e-4 :mode :elementwise}
    (layers/batch-normalization :ave-factor 0.5) {:average-factor 0.5}
    (layers/local-response-normalization :n 3) {:k 2 :n 3 :alpha 1e-4 :beta 0.75})
  (is (= [{:type :linear :output-size 3 :parents [:a]} {:type :selu :id :b}]
         (layers/linear->selu 3 :id :b :parents [:a]))))

(deftest building-finds-ids-sizes-and-losses
  (let [built (build (layers/input 7 5 2 :id :data)
                     (layers/convolutional 2 0 1 3 :note inc)
                     (layers/max-pooling 3 0 2)
                     (layers/prelu)
                     (layers/linear->softmax 4 :id :label))]
    (is (= [:data :convolutional-1 :max-pooling-1 :prelu-1 :linear-1 :label :softmax-loss-1]
           (graph/dfs-seq (:compute-graph built))))
    (is (= [[3 4 6] [3 2 3]] (map #(output-shape built %) [:convolutional-1 :max-pooling-1])))
    (is (identical? inc (:note (network/network->node built :convolutional-1))))
    (is (= [3 8] (numbers/shape (buffer built :convolutional-1 :weights))))
    (is (= [0.25 0.25 0.25] (vec (buffer built :prelu-1 :neg-scale))))
    (is (= {:channels 1 :height 1 :width 4} (get-in built [:compute-graph :streams :label])))
    (is (re-find #"(?s)2x5x7 - 70.*\[4 18\].*Parameter count: 106"
                 (with-out-str (network/print-layer-summary built (traverse/training-traversal built)))))))

(deftest branches-follow-their-parents
  (let [built (build (layers/input 2 1 1 :id :a)
                     (layers/split :id :both)
                     (layers/input 3 1 1 :id :b :parents [])
                     (layers/concatenate :parents [:b :both] :id :all)
                     (layers/join :parents [:both :b] :operation :* :id :product))]
    (is (= [{:all [3.0 4.0 5.0 1.0 2.0] :product [3.0 8.0 0.0]}] (execute/run built [{:a [1 2] :b [3 4 5]}])))))

(deftest keys-become-losses
  (let [built (build (layers/input 2)
                     (layers/linear 3 :weights {:l2-regularization 0.5})
                     (layers/relu :center-loss {:labels {:stream :y}})
                     (layers/linear 4 :id :y :l1-regularization {}))]
    (is (= #{[:l2-regularization 0.5 :linear-1 :weights] [:center-loss 0.1 :relu-1 nil]
             [:l1-regularization 0.001 :y nil] [:mse-loss 1.0 :y nil]}
           (set (map (juxt :type loss/get-loss-lambda (comp :node-id :output) (comp :argument :output))
                     (network/loss-function built)))))
    (is (= [4 3] (numbers/shape (buffer built :center-loss-1 :centers))))))

(deftest first-weights
  (let [weights #(buffer (apply build (layers/input 200) %&) :linear-1 :weights)
        variance #(let [all (numbers/flatten %)] (/ (reduce + (map * all all)) (count all)))
        drawn #(layers/linear 100 :weights {:initialization %})]
    (are [layers wanted] (close? (/ (variance (apply weights layers)) wanted) 1 0.05)
      [(layers/linear 100) (layers/batch-normalization) (layers/relu)] 2/200
      [(layers/linear->swish 100)] 2/200
      [(layers/linear->tanh 100) (layers/relu)] 1/200
      [(layers/linear 100)] 1/200
      [(drawn {:type :bengio-glorot})] 2/300
      [(drawn {:type :constant :value 3})] 9)
    (let [rows (take-nth 33 (weights (drawn {:type :orthogonal})))]
      (is (close? (for [a rows b rows] (reduce + (map * a b))) (for [i (range 4) j (range 4)] (if (= i j) 2 0)))))))

(deftest transfer-learning
  (let [built (build (layers/input 4 4 1 :id :data) (layers/convolutional 3 0 1 2) (layers/linear->softmax 5))
        body (network/dissoc-layers-from-network built :linear-1)
        wider (network/resize-input body 6 4 1)
        grown (-> wider
                  (network/add-property-to-layer :convolutional-1 :non-trainable? true)
                  (network/assoc-layers-to-network [(layers/linear->tanh 2 :id :y)]))
        trained (:network (execute/train grown [{:data (range 24) :y [0 1]}]))]
    (is (= #{:convolutional-1-weights-1 :convolutional-1-bias-1} (set (keys (get-in body [:compute-graph :buffers])))))
    (is (= [2 2 4] (output-shape wider :convolutional-1)))
    (is (= [:y] (map (comp :node-id :output) (network/loss-function grown))))
    (is (close? (buffer trained :convolutional-1 :weights) (buffer built :convolutional-1 :weights) 1e-7))
    (is (not (close? (buffer trained :linear-1 :bias) (buffer grown :linear-1 :bias))))
    (is (thrown-with-msg? Exception #"layer :linear-1 .*5x16" (network/resize-input built 6 4 1)))))

(deftest mistakes-are-named
  (are [words description] (thrown-with-msg? clojure.lang.ExceptionInfo words (network/linear-network description))
    #"begin the network with an input" [(layers/linear 2)]
    #"Two nodes have the id :a" [(layers/input 2 :id :a) (layers/relu :id :a)]
    #"an edge names :b" [(layers/input 2) (layers/relu :parents [:b])]
    #"kernel, pad, stride" [(layers/input 4 4 1) (layers/convolutional 3 1 0 2)]
    #":pool-op must be :max, :avg or" [(layers/input 4 4 1) (layers/max-pooling 2 0 2 :pool-op :mean)]
    #"maps with a :type" [(layers/input 2) layers/relu]
    #"keys and values in turn" [(layers/input 2) (layers/linear 2 :id)]
    #"empty" []))
