(ns cortex.nn.traverse
  "The order of a network's layers, as print-layer-summary takes it. The engine plans its own."
  (:require [cortex.graph :as graph]
            [cortex.loss.core :as loss]))

(defn- forward [network left-out]
  (for [node (graph/graph->nodes (:compute-graph network))
        :when (not (or (loss/is-loss-node? node) (left-out (:type node))))]
    {:id (:id node)}))

(defn training-traversal [network & _]
  (let [layers (forward network #{:input})]
    {:type :training :forward layers :backward (reverse layers)}))

(defn inference-traversal [network]
  {:type :inference :forward (forward network #{:input :dropout})})
