(ns cortex.nn.execute
  "Training and running. A data set is a sequence of maps from streams to numbers, such as {:data [...] :label
  [...]}. It is read one batch at a time, so it may be lazy. A last, smaller batch is used like the others."
  (:require [cortex.graph :as graph]
            [cortex.nn.network :as network]
            [cortex.optimize :as optimize]
            [cortex.optimize.adam :as adam]
            [hardy.engine :as engine]))

(defn compute-context
  "Where and how to compute. :datatype is :float or :double. Any :backend but :cpu takes a GPU if there is one.
  :threads is by default the number of cores."
  [& {:keys [datatype backend threads] :or {datatype :float}}]
  (when-not (#{:float :double} datatype)
    (throw (ex-info (str ":datatype is " (pr-str datatype) "; it must be :float or :double") {:status :argument})))
  {:datatype datatype :backend backend :threads threads})

(def ^:dynamic *context* nil)

(defmacro with-compute-context
  "Makes the context the default of `train` and `run` within the body."
  [context & body]
  `(binding [*context* ~context] ~@body))

(defn- choose-context [{:keys [context datatype]}]
  (or context
      (when datatype (merge *context* (select-keys (compute-context :datatype datatype) [:datatype])))
      *context*
      (compute-context)))

(defn train
  "One pass over the data set, in its order. Returns the new :network, and the :optimizer with its state."
  [network dataset & {:keys [batch-size optimizer] :or {batch-size 10} :as options}]
  (let [optimizer (or optimizer (adam/adam))
        {:keys [moment-keys] :as settings} (optimize/engine-settings optimizer)
        trained (engine/train (network/network->graph network) dataset batch-size
                              (assoc settings :step-count (:step-count optimizer 0) :moments (map optimizer moment-keys))
                              (choose-context options))]
    {:network (assoc-in network [:compute-graph :buffers] (:buffers trained))
     :optimizer (merge optimizer (select-keys trained [:step-count]) (zipmap moment-keys (:moments trained)))}))

(defn run
  "A vector with one map for each sample, from the ids of the last layers to their outputs. With :loss-outputs? it
  also has the inner outputs that losses read."
  [network dataset & {:keys [batch-size loss-outputs?] :or {batch-size 1} :as options}]
  (engine/run (network/network->graph network)
              (network/output-node-ids network (if loss-outputs? :training :inference))
              dataset batch-size (choose-context options)))

(defn- term-value [graph {:keys [output labels centers] :as term} inferences dataset]
  (let [buffer #(:buffer (graph/get-parameter-buffer graph (:buffer-id %)))
        id (:node-id output)]
    (engine/loss-value (assoc term :centers {:buffer (buffer centers)})
                       (if-let [parameter (:argument output)]
                         [{:output (buffer (get (graph/get-node graph id) parameter))}]
                         (map (fn [inference sample]
                                {:output (or (get inference id)
                                             (throw (ex-info (str "The outputs lack " id "; run with :loss-outputs? true")
                                                             {:status :argument :node-id id})))
                                 :labels (get sample (:stream labels id))})
                              inferences dataset)))))

(defn execute-loss-fn
  "The network's loss terms, each with its weighted :value, for what `run` gave on this data set."
  [network inferences dataset]
  (mapv #(assoc % :value (term-value (network/network->graph network) % inferences dataset))
        (sort-by (comp str :id) (network/loss-function network))))
