(ns hardy.engine
  "Hands a Cortex network to the C library, which knows what its layers and losses mean. A network goes there as
  the bytes of its .nippy file. Each call makes what it needs and releases it, so a network stays a plain value."
  (:require [clojure.string :as string]
            [hardy.native :as native]
            [hardy.nippy :as nippy]
            [hardy.numbers :as numbers])
  (:import [java.io Closeable]
           [java.util Arrays]))

(set! *warn-on-reflection* true)

(def ^:dynamic *seed*
  "Bind it to an integer to make first weights and dropout repeatable."
  nil)

(defn- seed []
  (or *seed* (.nextLong (java.util.concurrent.ThreadLocalRandom/current))))

(def ^:private native-context
  "A pool of threads and a device. There is one for each choice, and it lasts as long as the JVM."
  (let [create (memoize #(native/create "context" "hd_context_create" (.array (native/options :context %))))]
    (fn [{:keys [backend threads]}]
      (locking create
        (create {:device (when (= backend :cpu) "cpu") :threads threads})))))

(defn- load-model ^Closeable [graph context with-losses?]
  (let [data (nippy/encode {:compute-graph graph} (constantly nil))
        options (native/options :load {:seed (seed)
                                       :phase (when with-losses? 1)
                                       :double-precision (when (= :double (:datatype context)) 1)})]
    (native/create "model" "hd_model_load_bytes"
                   (native-context context) "network" data (long (alength data)) (.array options))))

(defn- read-graph [model]
  (with-open [data (native/create "tensor" "hd_model_to_nippy" model)]
    (:compute-graph (nippy/decode (native/read-bytes data)))))

(defn complete
  "The graph with the sizes of its nodes and streams, first values for new parameters, and a loss on each leaf."
  [graph]
  (with-open [model (load-model graph {:backend :cpu :threads 1 :datatype :double} false)]
    (let [built (read-graph model)
          derived? (fn [[k v]] (or (#{:input-dimensions :output-dimensions} k) (and (map? v) (:buffer-id v))))]
      (-> (merge graph built)
          (assoc :nodes (merge-with #(into %1 (filter derived?) %2) (:nodes graph) (:nodes built)))))))

;;; Batches

(defn- id->name [id]
  (if (keyword? id) (subs (str id) 1) id))

(defn- ids-by-name [graph]
  (into {} (map (juxt id->name identity)) (concat (keys (:streams graph)) (keys (:nodes graph)))))

(defn- feeds
  "For each input of the model, the :stream that feeds it and the :dims of a sample."
  [model graph]
  (let [ids (ids-by-name graph)]
    (mapv (fn [{:keys [name] :as port}]
            (let [stream (string/replace name #"^labels:" "")]
              (assoc port :stream (or (ids name) (ids stream) (keyword stream)))))
          (native/ports model "input"))))

(defn- refuse-sample [number stream & words]
  (throw (ex-info (apply str "Sample " number " " words) {:status :shape :sample number :stream stream})))

(defn- batch-tensor [samples first-number datatype {:keys [stream dims]}]
  (let [size (long (reduce * dims))
        all (double-array (* size (count samples)))]
    (dotimes [i (count samples)]
      (let [sample (nth samples i)
            number (+ first-number i)
            _ (when-not (map? sample)
                (refuse-sample number stream "is no map; a data set is a sequence of maps such as {" stream " [...]}"))
            _ (when (nil? (get sample stream))
                (refuse-sample number stream "lacks " stream "; its keys are " (pr-str (vec (keys sample)))))
            start (* i size)
            end (try (numbers/copy! (get sample stream) all start (+ start size))
                     (catch clojure.lang.ExceptionInfo e
                       (refuse-sample number stream "is wrong in " stream ": " (.getMessage e))))]
        (when (not= end (+ start size))
          (refuse-sample number stream "has " (- end start) " numbers in " stream ", but the network takes " size))))
    (native/tensor datatype (cons (count samples) dims) all)))

(defn- reduce-batches
  "Reduces (f result inputs samples) over batches, where inputs is the C array of their tensors."
  [f init model graph context batches]
  (let [inputs (feeds model graph)
        number (volatile! 0)]
    (reduce (fn [result samples]
              (native/with-all #(batch-tensor samples @number (:datatype context) %) inputs
                (fn [tensors]
                  (vswap! number + (count samples))
                  (f result (native/addresses tensors) samples))))
            init
            batches)))

(defn- batches
  "With `join-last?`, a last batch of one sample or of less than half the size joins the one before it."
  [size join-last? samples]
  (when-not (and (integer? size) (pos? size))
    (throw (ex-info (str ":batch-size is " (pr-str size) "; it must be a positive integer") {:status :argument})))
  (lazy-seq
   (when-let [samples (seq samples)]
     (let [batch (into [] (take size) samples)
           more (drop size samples)]
       (if (and join-last? (< 0 (count (take size more)) (min size (max 2 (/ size 2)))))
         [(into batch more)]
         (cons batch (batches size join-last? more)))))))

;;; Running

(defn- reduce-outputs
  "Reduces (f result outputs samples) over batches, where outputs has a double array for each of the ids."
  [f init graph ids context with-losses? batches]
  (with-open [model (load-model graph context with-losses?)]
    (native/call "hd_model_select_outputs" model (into-array String (map id->name ids)) (long (count ids)))
    (with-open [session (native/create "session" "hd_session_create" model nil)]
      (reduce-batches (fn [result inputs samples]
                        (let [outputs (long-array (count ids))]
                          (native/call "hd_session_run" session inputs outputs)
                          (f result
                             (native/with-all #(native/handle "tensor" %) outputs #(mapv native/read-doubles %))
                             samples)))
                      init model graph context batches))))

(defn- sample-of
  "As in Cortex, a short output is a vector, and a long one a double array."
  [^doubles output index batch-size]
  (let [size (quot (alength output) batch-size)
        sample (Arrays/copyOfRange output (int (* index size)) (int (* (inc index) size)))]
    (if (< size 100) (into [] sample) sample)))

(defn run
  "A vector with a map of these nodes' outputs for each sample."
  [graph ids samples batch-size context]
  (reduce-outputs (fn [results outputs batch]
                    (into results
                          (for [index (range (count batch))]
                            (zipmap ids (map #(sample-of % index (count batch)) outputs)))))
                  [] graph (vec ids) context false (batches batch-size false samples)))

(defn loss-value
  "The weighted mean of a loss term over maps of :output and :labels. Its :centers, if any, are {:buffer rows}."
  [term samples]
  (when (empty? samples)
    (throw (ex-info "There are no samples to take a loss over" {:status :argument})))
  (let [{:keys [output labels]} (first samples)
        graph {:nodes {:output {:type :input :output-size (numbers/size output)}
                       :loss (assoc term :output {:node-id :output} :labels {:stream :labels})}
               :edges [[:output :loss]]
               :streams (if labels {:labels {:width (numbers/size labels)}} {})}
        [sum n] (reduce-outputs (fn [[sum n] [mean] batch]
                                  [(+ sum (* (count batch) (first mean))) (+ n (count batch))])
                                [0.0 0] graph [:loss] {:backend :cpu :threads 1 :datatype :double} true
                                (batches 256 false samples))]
    (/ sum n)))

;;; Training

(defn- moment-tensors
  "The tensors of the optimiser's first or second moment, in the order of their parameters' names."
  [moments index]
  (for [[name tensor] (native/members moments)
        :when (string/starts-with? name (str "moment" (inc index) "."))]
    tensor))

(defn- write-moment [tensors moment]
  (let [elements (numbers/flatten moment)
        ends (reductions + 0 (map native/element-count tensors))]
    (when (not= (alength elements) (last ends))
      (throw (ex-info (str "The optimizer has trained " (alength elements) " parameters, but this network has "
                           (last ends) " to train; give it a new optimizer")
                      {:status :shape})))
    (doseq [[tensor start end] (map vector tensors ends (rest ends))]
      (native/write-doubles tensor (Arrays/copyOfRange elements (int start) (int end))))))

(defn- train-options [options]
  (let [zeros 0xc7] ; a seed, rate, momentum, beta2 or epsilon of zero is meant
    (.array (native/options :train (merge {:zeros zeros :seed (seed) :momentum 0.9 :beta2 0.999 :epsilon 1e-8}
                                          options)))))

(defn train
  "One pass over the samples. `optimizer` has the :options of hd_train_options, the :step-count so far and its
  :moments, each nil or the numbers for all parameters. Returns the new :buffers, :step-count and :moments."
  [graph samples batch-size {:keys [options step-count moments]} context]
  (with-open [model (load-model graph context true)
              trainer (native/create "trainer" "hd_trainer_create" model (train-options options))
              state (native/create "bundle" "hd_trainer_moments" trainer)]
    (native/call "hd_trainer_set_step_count" trainer (long step-count))
    (doseq [[index moment] (map-indexed vector moments)
            :when moment]
      (write-moment (moment-tensors state index) moment))
    ;; Batch normalisation takes most of its running statistics from the last batch, so that must not be tiny.
    (let [normalizes? (some #(= :batch-normalization (:type %)) (vals (:nodes graph)))
          steps (reduce-batches (fn [steps inputs _]
                                  (native/call "hd_trainer_step" trainer inputs nil nil)
                                  (inc steps))
                                0 model graph context (batches batch-size normalizes? samples))]
      (when (zero? steps)
        (throw (ex-info "The data set is empty" {:status :argument})))
      {:buffers (:buffers (read-graph model))
       :step-count (+ step-count steps)
       :moments (mapv #(numbers/flatten (map native/read-doubles (moment-tensors state %)))
                      (range (count moments)))})))
