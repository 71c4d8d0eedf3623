(ns hardy.numbers
  "The numbers of a sample or a buffer: one number, an array, or any nesting of sequences and arrays."
  (:refer-clojure :exclude [flatten]))

(set! *warn-on-reflection* true)

(def ^:private doubles-class (class (double-array 0)))
(def ^:private floats-class (class (float-array 0)))

(defn copy!
  "Writes the numbers of x from index `at` on, as far as `end`. Returns the index after the last, written or not."
  ^long [x ^doubles to ^long at ^long end]
  (cond
    (number? x)
    (do (when (< at end) (aset to at (double x)))
        (inc at))

    (instance? doubles-class x)
    (let [n (alength ^doubles x)]
      (when (<= (+ at n) end) (System/arraycopy x 0 to at n))
      (+ at n))

    (instance? floats-class x)
    (let [n (alength ^floats x)]
      (when (<= (+ at n) end) (dotimes [i n] (aset to (+ at i) (double (aget ^floats x i)))))
      (+ at n))

    (and x (not (map? x)) (or (instance? Iterable x) (.isArray (class x))))
    (reduce (fn [at item] (copy! item to at end)) at x)

    :else
    (throw (ex-info (str (pr-str x) " is not a number") {:value x}))))

(defn size ^long [x]
  (copy! x (double-array 0) 0 0))

(defn flatten ^doubles [x]
  (let [all (double-array (size x))]
    (copy! x all 0 (alength all))
    all))

(defn shape [x]
  (if (number? x) [] (into [(count (seq x))] (some-> (first x) shape))))
