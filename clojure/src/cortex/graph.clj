(ns cortex.graph
  "Looking into a network's :compute-graph, and changing it."
  (:require [hardy.numbers :as numbers]))

(defn empty-graph []
  {:nodes {} :edges [] :buffers {} :streams {}})

(defn get-node [graph id]
  (or (get-in graph [:nodes id])
      (throw (ex-info (str "No node has the id " (pr-str id) "; the ids are " (pr-str (keys (:nodes graph))))
                      {:node-id id}))))

(defn update-node [graph id f]
  (assoc-in graph [:nodes id] (f (get-node graph id))))

(defn- neighbours [graph from to]
  (reduce #(update %1 (from %2) (fnil conj []) (to %2)) {} (:edges graph)))

(defn parent->child-map [graph]
  (neighbours graph first second))

(defn child->parent-map [graph]
  (neighbours graph second first))

(defn- ids-in-order [graph]
  (distinct (concat (apply concat (:edges graph)) (keys (:nodes graph)))))

(defn roots [graph]
  (filterv (complement (child->parent-map graph)) (ids-in-order graph)))

(defn leaves [graph]
  (filterv (complement (parent->child-map graph)) (ids-in-order graph)))

(defn dfs-seq
  "The ids, depth first, but each after all its parents."
  [graph]
  (let [parents (child->parent-map graph)
        children (parent->child-map graph)]
    (loop [order [] done #{} [id & later] (roots graph)]
      (cond
        (nil? id) order
        (or (done id) (not-every? done (parents id))) (recur order done later)
        :else (recur (conj order id) (conj done id) (into (or later ()) (reverse (children id))))))))

(defn graph->nodes [graph]
  (map #(get-node graph %) (dfs-seq graph)))

(defn node-parameters
  "The node's arguments that have buffers, each with its :key."
  [node]
  (for [[k argument] node
        :when (and (map? argument) (:buffer-id argument))]
    (assoc argument :key k :type :parameter)))

(defn filter-graph
  "Removes the nodes that fail the test, all that follow them, and the buffers that only they use."
  [graph keep?]
  (let [parents (child->parent-map graph)
        gone (reduce #(if (and (keep? (get-node graph %2)) (not-any? %1 (parents %2))) %1 (conj %1 %2))
                     #{}
                     (dfs-seq graph))
        nodes (apply dissoc (:nodes graph) gone)]
    (assoc graph
           :nodes nodes
           :edges (filterv #(not-any? gone %) (:edges graph))
           :buffers (select-keys (:buffers graph) (map :buffer-id (mapcat node-parameters (vals nodes)))))))

(defn remove-node [graph id]
  (let [node (get-node graph id)]
    (filter-graph graph #(not (identical? node %)))))

(defn dimensions->size [{:keys [channels height width]}]
  (* channels height width))

(defn dimensions->shape [dimensions]
  (mapv dimensions [:channels :height :width]))

(defn node->input-dimensions [node]
  (:input-dimensions node))

(defn node->output-dimensions [node]
  (or (:output-dimensions node) [{:channels 1 :height 1 :width (:output-size node)}]))

(def node->input-dimension (comp first node->input-dimensions))
(def node->output-dimension (comp first node->output-dimensions))
(def node->input-size (comp dimensions->size node->input-dimension))
(def node->output-size (comp dimensions->size node->output-dimension))

(defn get-parameter-buffer [graph buffer-id]
  (get-in graph [:buffers buffer-id]))

(defn parameter-count
  "All the numbers in the buffers, running statistics included."
  [graph]
  (transduce (map (comp numbers/size :buffer)) + (vals (:buffers graph))))
