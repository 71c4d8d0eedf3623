(ns cortex.optimize
  "An optimiser is a map of its :type and its settings. After training it also holds its :step-count and its
  moments, with which the next call goes on.")

(defmulti engine-settings
  "The :options of hd_train_options that give this optimiser, and the :moment-keys that hold its state."
  :type)

(defmethod engine-settings :default [optimizer]
  (throw (ex-info (str "The optimizer must be what adam, adadelta or sgd gives, but its :type is "
                       (pr-str (:type optimizer)))
                  {:status :argument})))

(defmethod engine-settings :adam [{:keys [alpha beta1 beta2 epsilon]}]
  {:options {:optimizer "adam" :lr alpha :momentum beta1 :beta2 beta2 :epsilon epsilon}
   :moment-keys [:m :v]})

(defmethod engine-settings :adadelta [{:keys [decay epsilon]}]
  {:options {:optimizer "adadelta" :lr 1 :beta2 (some->> decay (- 1)) :epsilon epsilon}
   :moment-keys [:grad-accum :dx-accum]})

(defmethod engine-settings :sgd [{:keys [learning-rate momentum]}]
  {:options {:optimizer "classic_nesterov" :lr learning-rate :momentum momentum}
   :moment-keys [:momentum-vals]})
