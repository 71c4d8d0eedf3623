(ns cortex.execute-test
  (:require [clojure.test :refer [are deftest is]]
            [cortex.loss.core :as loss]
            [cortex.loss.yolo2 :as yolo2]
            [cortex.nn.execute :as execute]
            [cortex.nn.layers :as layers]
            [cortex.nn.network :as network]
            [cortex.optimize.adadelta :as adadelta]
            [cortex.optimize.adam :as adam]
            [cortex.optimize.sgd :as sgd]
            [hardy.native :as native]
            [hardy.testing :refer [buffer close?]]))

(defn- build [& description]
  (network/linear-network description))

(def line (delay (build (layers/input 1 1 1 :id :x) (layers/linear 1 :id :y :weights [[0.5]] :bias [0.25]))))
(def points (for [x (range 7)] {:x x :y [(- 2 x)]}))
(def descent (sgd/sgd :learning-rate 1 :momentum 0))

(defn- parameters [built]
  [(buffer built :y :weights) (buffer built :y :bias)])

(defn- by-hand
  "The line after batches of three, three and one. (rule state gradient step) gives a parameter's next state."
  [rule]
  (->> (map vector (partition-all 3 points) (iterate inc 1))
       (reduce (fn [[w b] [batch step]]
                 (let [errors (for [{x :x [y] :y} batch] (/ (* 2 (- (+ (* (:p w) x) (:p b)) y)) (count batch)))]
                   [(rule w (reduce + (map * errors (map :x batch))) step) (rule b (reduce + errors) step)]))
               [{:p 0.5 :m 0 :v 0} {:p 0.25 :m 0 :v 0}])
       (map :p)))

(def rules
  {(sgd/sgd)
   (fn [{:keys [p v]} g _]
     (let [v' (+ (* 0.9 v) (* 0.001 g))]
       {:v v' :p (+ p (* 0.9 v) (* -1.9 v'))}))
   (adam/adam :epsilon 0.1)
   (fn [{:keys [p m v]} g t]
     (let [m (+ (* 0.9 m) (* 0.1 g))
           v (+ (* 0.999 v) (* 0.001 g g))]
       {:m m :v v :p (- p (/ (* 0.001 m) (- 1 (Math/pow 0.9 t)) (+ 0.1 (Math/sqrt (/ v (- 1 (Math/pow 0.999 t)))))))}))
   (adadelta/adadelta)
   (fn [{:keys [p m v]} g _]
     (let [v (+ (* 0.95 v) (* 0.05 g g))
           change (* g (Math/sqrt (/ (+ m 1e-6) (+ v 1e-6))))]
       {:v v :m (+ (* 0.95 m) (* 0.05 change change)) :p (- p change)}))})

(deftest optimizers-follow-their-formulas-in-one-call-or-two
  (doseq [[optimizer rule] rules
          :let [train #(execute/train (:network %1) %2 :batch-size 3 :optimizer (:optimizer %1) :datatype :double)
                start {:network @line :optimizer optimizer}]]
    (is (close? (parameters (:network (train start points))) (by-hand rule) 1e-12))
    (is (close? (parameters (:network (reduce train start (split-at 3 points)))) (by-hand rule) 1e-12)))
  (is (close? (parameters @line) [0.5 0.25] 0)))

(deftest run-answers-every-sample
  (doseq [batch-size [1 3 100]]
    (is (= (for [x (range 7)] {:y [(+ 0.25 (* 0.5 x))]}) (execute/run @line points :batch-size batch-size))))
  (is (= [] (execute/run @line [])))
  (is (apply = (execute/run @line (for [x [2 [2.0] [[2]] (double-array [2]) (float-array [2]) (int-array [2]) '(4/2)]]
                                    {:x x})))))

(deftest a-lazy-data-set-is-let-go
  (let [first-sample (atom nil)
        held? (atom nil)
        sample (fn [i]
                 (let [sample {:x [0] :y [i]}]
                   (case (long i)
                     0 (reset! first-sample (java.lang.ref.WeakReference. sample))
                     150 (do (System/gc) (reset! held? (some? (.get ^java.lang.ref.Reference @first-sample))))
                     nil)
                   sample))]
    (doseq [pass [execute/train execute/run]]
      (reset! held? nil)
      (pass @line (map sample (range 200)) :batch-size 10)
      (is (false? @held?)))))

(deftest each-leaf-has-its-labels-and-nan-is-skipped
  (let [built (build (layers/input 1 1 1 :id :x)
                     (layers/linear 2 :id :a :weights [[0] [0]] :censor-loss {:labels {:stream :known}})
                     (layers/linear 1 :id :b :weights [[0]] :parents [:x]))
        data [{:x 1 :known [3 Double/NaN] :b 5}]
        trained (:network (execute/train built data :optimizer descent))]
    (is (close? [(buffer trained :a :bias) (buffer trained :b :bias)] [3 0 10]))
    (is (= [4.5 25.0] (map :value (execute/execute-loss-fn built (execute/run built data) data))))))

(deftest values-of-losses
  (are [term buffers value] (close? (loss/loss term buffers) value)
    (loss/mse-loss) {:output [1 2] :labels [0 0]} 2.5
    (loss/softmax-loss) {:output [0.25 0.75] :labels [1 0]} (Math/log 4)
    (loss/softmax-loss :output-channels 2) {:output [0.5 0.5 0.125 0.875] :labels [1 0 1 0]} (Math/log 4)
    (loss/l1-regularization) {:output [3 -4]} 7
    (loss/l2-regularization) {:output [3 -4]} 2.5
    (loss/center-loss) {:output [4 5] :labels [0 1] :centers [[0 0] [1 1]]} 2.5
    (yolo2/yolo2-loss {:grid-x 1 :grid-y 1}) {:output (repeat 30 0) :labels (repeat 30 0)} (* 5 0.5 0.25))
  (is (close? (loss/average-loss (loss/mse-loss :lambda 2) [[1] [3]] [[0] [0]]) 10)))

(defn- statistics-after [layer data batch-size]
  (let [built (build (layers/input 1 1 1 :id :x) layer (layers/batch-normalization :id :y :average-factor 1))
        trained (:network (execute/train built data :batch-size batch-size))]
    (map #(buffer trained :y %) [:means :variances])))

(deftest dropout-keeps-the-mean-and-vanishes-in-inference
  (doseq [[layer variance] {(layers/dropout 0.8) 0.25 (layers/multiplicative-dropout 0.5) 0.5}]
    (is (close? (statistics-after layer (repeat 5000 {:x 1 :y 0}) 5000) [1 variance] 0.04))
    (is (= [{:dropout-1 [2.0]}] (execute/run (build (layers/input 1 1 1 :id :x) layer) [{:x 2}])))))

(deftest a-few-last-samples-are-not-normalized-alone
  (are [batch-size statistics] (close? (statistics-after [] points batch-size) statistics 1e-6)
    2 [5 1]
    3 [4.5 5/3]
    4 [5 1]
    5 [3 14/3]))

(defn- mistakes []
  (are [words call] (thrown-with-msg? clojure.lang.ExceptionInfo words call)
    #"Sample 1 lacks :y; its keys are \[:x\]" (execute/train @line [{:x 1 :y 1} {:x 1}])
    #"Sample 2 has 2 numbers in :x, but the network takes 1" (execute/run @line [{:x 1} {:x 1} {:x [1 2]}])
    #"Sample 0 is wrong in :x: \"a\" is not" (execute/run @line [{:x ["a"]}])
    #"Sample 0 is no map" (execute/run @line [[1]])
    #"empty" (execute/train @line [])
    #":batch-size" (execute/run @line points :batch-size 0)
    #"linear-network" (execute/run [(layers/input 1)] points)
    #"adam, adadelta or sgd" (execute/train @line points :optimizer adam/adam)
    #"a new optimizer" (execute/train @line points :optimizer (adam/adam :m [1 2 3]))
    #"diverged" (execute/train @line (take 500 (cycle points)) :optimizer descent)))

(deftest mistakes-are-named-and-every-handle-is-released
  (execute/run @line points)
  (let [open (atom {})
        [handle invoke] [native/handle native/invoke]
        note #(swap! open update %1 (fnil + 0) %2)]
    (with-redefs [native/handle (fn [kind address] (note (str "hd_" kind "_release") 1) (handle kind address))
                  native/invoke (fn [result function & args]
                                  (when (.endsWith ^String function "_release") (note function -1))
                                  (apply invoke result function args))]
      (execute/run (:network (execute/train @line points)) points)
      (mistakes))
    (is (= (zipmap (map #(str "hd_" % "_release") ["model" "tensor" "session" "trainer" "bundle" "error"]) (repeat 0))
           @open))))
