(ns cortex.experiment.util
  "Making data sets."
  (:require [clojure.java.io :as io]
            [clojure.string :as string]
            [cortex.util :as util])
  (:import [java.awt.image BufferedImage]
           [java.io File]
           [javax.imageio ImageIO]))

(defn label->one-hot [class-names label]
  (when (not-any? #(= label %) class-names)
    (throw (ex-info (str (pr-str label) " is none of " (pr-str class-names)) {:label label})))
  (mapv #(if (= label %) 1 0) class-names))

(defn- indicator [feature value]
  (keyword (str (name feature) "_" (if (keyword? value) (name value) value))))

(defn one-hot-encoding
  "Replaces each feature by indicators: {:a :left} becomes {:a_left 1 :a_right 0}."
  [dataset features]
  (let [indicators (for [feature features
                         value (distinct (map feature dataset))]
                     [(indicator feature value) feature value])]
    (for [sample dataset]
      (into (apply dissoc sample features)
            (for [[k feature value] indicators] [k (if (= value (feature sample)) 1 0)])))))

(defn reverse-one-hot
  "Undoes one-hot-encoding. The values are strings, or keywords with `:as-string? false`."
  [dataset features & {:keys [as-string?] :or {as-string? true}}]
  (for [sample dataset]
    (reduce-kv (fn [decoded k flag]
                 (if-let [feature (first (filter #(string/starts-with? (name k) (str (name %) "_")) features))]
                   (cond-> decoded
                     (== 1 flag) (assoc feature ((if as-string? str keyword) (subs (name k) (inc (count (name feature)))))))
                   (assoc decoded k flag)))
               {}
               sample)))

(defn- reshuffled [samples]
  (when (empty? samples)
    (throw (ex-info "The data set is empty" {:status :argument})))
  (let [samples (vec samples)]
    ((fn rounds [] (lazy-cat (shuffle samples) (rounds))))))

(defn infinite-dataset
  "An endless sequence of epochs, from the samples in ever new orders."
  [samples & {:keys [epoch-size] :or {epoch-size 1024}}]
  (partition epoch-size (reshuffled samples)))

(defn infinite-class-balanced-seq
  "Endless samples of each class in turn."
  [samples & {:keys [class-key] :or {class-key :labels}}]
  (let [class-of #(let [label (class-key %)] (if (some-> label class .isArray) (vec label) label))]
    (apply interleave (map reshuffled (or (vals (group-by class-of samples)) [[]])))))

(defn infinite-class-balanced-dataset
  [samples & {:keys [class-key epoch-size] :or {class-key :labels epoch-size 1024}}]
  (partition epoch-size (infinite-class-balanced-seq samples :class-key class-key)))

(defn batch-pad-seq
  "Repeats the last items until the batch size divides their number. Nothing here needs that."
  [batch-size items]
  (concat items (take (mod (- (count items)) batch-size) (cycle (take-last batch-size items)))))

(defn- planes
  "An image's pixels, from 0 to 255, as one grey plane or as red, green and blue."
  [^BufferedImage image colorspace]
  (let [[width height] [(.getWidth image) (.getHeight image)]
        colours #(.getRGB image 0 0 width height nil 0 width)
        plane (fn [shift] (map #(bit-and 255 (bit-shift-right % shift)) (colours)))]
    (if (= BufferedImage/TYPE_BYTE_GRAY (.getType image)) ; whose getRGB would change the gamma
      (apply concat (repeat (if (= colorspace :gray) 1 3)
                            (.getSamples (.getRaster image) 0 0 width height 0 (int-array (* width height)))))
      (if (= colorspace :gray)
        (map #(+ (* 0.299 %1) (* 0.587 %2) (* 0.114 %3)) (plane 16) (plane 8) (plane 0))
        (mapcat plane [16 8 0])))))

(defn create-dataset-from-folder
  "Maps of :data and one-hot :labels for the PNG files in a folder of class folders. :colorspace is :gray or :rgb,
  and pixels run from -0.5 to 0.5 unless :normalize is false. :image-aug-fn gets each BufferedImage."
  [folder {:keys [class-name->index]}
   & {:keys [image-aug-fn post-process-fn colorspace normalize] :or {colorspace :gray normalize true}}]
  (when-not (.isDirectory (io/file folder))
    (throw (ex-info (str folder ": there is no such folder") {:status :io})))
  (for [^File file (sort (file-seq (io/file folder)))
        :when (string/ends-with? (string/lower-case (.getName file)) ".png")
        :let [class-name (.getName (.getParentFile file))
              refuse #(throw (ex-info (str file ": " %) {:status :format :file file}))
              image (or (try (ImageIO/read file) (catch java.io.IOException _)) (refuse "it is no readable picture"))
              pixels (planes ((or image-aug-fn identity) image) colorspace)]]
    {:data ((or post-process-fn identity) (float-array (if normalize (map #(- (/ % 255.0) 0.5) pixels) pixels)))
     :labels (util/idx->one-hot (or (class-name->index class-name) (refuse (str "no class is named " class-name)))
                                (count class-name->index))}))
