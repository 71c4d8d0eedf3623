(ns cortex.nn.network
  "From descriptions to networks, which are plain maps."
  (:require [clojure.pprint :as pprint]
            [clojure.string :as string]
            [cortex.graph :as graph]
            [cortex.loss.core :as loss]
            [cortex.nn.traverse :as traverse]
            [cortex.util :as util]
            [hardy.engine :as engine]
            [hardy.numbers :as numbers]))

(defn empty-network []
  {:compute-graph (graph/empty-graph)})

(defn network->graph [network]
  (or (and (map? network) (:compute-graph network))
      (throw (ex-info "This is no network; build one from a description with network/linear-network"
                      {:status :argument}))))

(defn- add-node
  "Gives the graph, and the node's id. `reserved` has the ids that the description names itself."
  [graph node parents reserved]
  (let [id (or (:id node) (util/generate-id (name (:type node)) (into reserved (keys (:nodes graph)))))]
    (when (contains? (:nodes graph) id)
      (throw (ex-info (str "Two nodes have the id " id "; give one of them another") {:node-id id})))
    [(-> graph
         (assoc-in [:nodes id] (cond-> (assoc node :id id)
                                 (= :input (:type node)) (update :input #(merge {:stream id} %))
                                 (= :softmax (:type node)) (update :output-channels #(or % 1))))
         (update :edges #(into (vec %) (for [parent parents] [parent id]))))
     id]))

(defn- embedded-losses
  "The terms that a layer and its parameters ask for by their keys."
  [layer]
  (for [[holder output] (cons [layer {:type :node-output}]
                              (for [k [:weights :bias :scale :neg-scale]
                                    :when (map? (k layer))]
                                [(k layer) {:type :node-argument :argument k}]))
        term (keep #(apply loss/loss-term-from-map-key-val %) holder)]
    (cond-> (assoc term :output (assoc output :node-id (:id layer)))
      (not (#{:l1-regularization :l2-regularization} (:type term)))
      (update :labels #(merge {:type :stream :stream (:id layer)} %)))))

(defn- add-description [reserved [graph previous] node]
  (when-not (and (map? node) (keyword? (:type node)))
    (throw (ex-info (str "A description holds maps with a :type, such as (layers/relu) gives, not " (pr-str node))
                    {:node node})))
  (let [implied (or (get-in node [:output :node-id]) (when-not (= :input (:type node)) previous))
        parents (:parents node (when implied [implied]))
        [graph id] (add-node graph node (if (keyword? parents) [parents] parents) reserved)]
    (if (loss/is-loss-node? node)
      [graph previous]
      [(reduce #(first (add-node %1 %2 [id] reserved)) graph (embedded-losses (graph/get-node graph id))) id])))

(defn linear-network
  "Builds a description, which is a sequence of layers in any nesting, on top of a network or from nothing. A layer
  follows the one before it unless it has :parents. A leaf without a loss gets one, with labels named like it."
  ([description]
   (if (:compute-graph description)
     (linear-network description [])
     (linear-network (empty-network) description)))
  ([network description]
   (let [nodes (remove nil? (flatten [description]))
         [graph] (reduce (partial add-description (set (keep :id nodes))) [(network->graph network) nil] nodes)]
     (when (empty? (:nodes graph))
       (throw (ex-info "The description is empty; begin it with (layers/input ...)" {})))
     (assoc network :compute-graph (engine/complete graph)))))

(defn is-non-loss-node? [node]
  (not (loss/is-loss-node? node)))

(defn specific-graph
  "The graph for :training, or without its losses for :inference."
  [network graph-type]
  (cond-> (network->graph network)
    (= graph-type :inference) (graph/filter-graph is-non-loss-node?)))

(defn loss-function
  "The set of the network's loss terms."
  [network]
  (set (for [node (vals (:nodes (network->graph network)))
             :when (loss/is-loss-node? node)]
         (dissoc node :input-dimensions :output-dimensions))))

(defn output-node-ids
  "The set of the last layers, and for :training also of those whose outputs a loss reads."
  [network graph-type]
  (into (set (graph/leaves (specific-graph network :inference)))
        (for [{:keys [output]} (loss-function network)
              :when (and (= graph-type :training) (:node-id output) (not (:argument output)))]
          (:node-id output))))

(defn leaf-inference-layers [network]
  (output-node-ids network :inference))

(defn network->node [network id]
  (graph/get-node (network->graph network) id))

(defn network->node-parameters
  "The parameters of one node or of all, as maps with a :key, a :buffer-id and the :buffer."
  ([network]
   (mapcat #(network->node-parameters network %) (graph/dfs-seq (network->graph network))))
  ([network id]
   (mapv #(merge % (graph/get-parameter-buffer (network->graph network) (:buffer-id %)))
         (sort-by #(not= :weights (:key %)) (graph/node-parameters (network->node network id))))))

(defn add-property-to-layer [network id k value]
  (update network :compute-graph graph/update-node id #(assoc % k value)))

(defn dissoc-layers-from-network
  "Removes this layer and all that follow it."
  [network id]
  (update network :compute-graph graph/remove-node id))

(defn assoc-layers-to-network
  "Appends layers to the network's one leaf. Its old losses go."
  [network layers]
  (let [graph (specific-graph network :inference)
        leaves (graph/leaves graph)]
    (when-not (= 1 (count leaves))
      (throw (ex-info (str "Layers are appended to one leaf, but the network has " (pr-str leaves)) {:leaves leaves})))
    (linear-network (assoc network :compute-graph graph)
                    (assoc-in (vec (flatten [layers])) [0 :parents] leaves))))

(defn resize-input
  "The network for another size of input. No parameter may depend on that size."
  [network width height channels & {:keys [input-id]}]
  (let [id (or input-id (first (graph/roots (network->graph network))))
        stream (get-in (network->node network id) [:input :stream] id)]
    (-> network
        (assoc-in [:compute-graph :streams stream] {:channels channels :height height :width width})
        (update-in [:compute-graph :nodes id] assoc :output-width width :output-height height
                   :output-channels channels :output-size (* width height channels))
        (linear-network []))))

(defn- size-text [dimensions]
  (str (string/join "x" (graph/dimensions->shape dimensions)) " - " (graph/dimensions->size dimensions)))

(defn print-layer-summary
  "Prints each layer's sizes and the shapes of its parameters."
  ([network]
   (print-layer-summary network (traverse/training-traversal network)))
  ([network traversal]
   (let [rows (for [{:keys [id]} (:forward traversal)
                    :let [node (network->node network id)]]
                (into {"type" (:type node)
                       "input" (some-> (graph/node->input-dimension node) size-text)
                       "output" (size-text (graph/node->output-dimension node))}
                      (map (juxt :key (comp numbers/shape :buffer)))
                      (network->node-parameters network id)))]
     (pprint/print-table (into ["type" "input" "output"] (sort (set (filter keyword? (mapcat keys rows))))) rows)
     (println "Parameter count:" (graph/parameter-count (network->graph network))))))
