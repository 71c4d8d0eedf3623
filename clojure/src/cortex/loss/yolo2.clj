(ns cortex.loss.yolo2
  "The YOLOv2 loss. Outputs and labels are cells x anchors x (x, y, w, h, confidence, classes...).")

(def default-anchors [[1.08 1.19] [3.42 4.41] [6.63 11.38] [9.42 5.11] [16.62 10.52]])

(defn yolo2-loss [options]
  (merge {:type :yolo2 :grid-x 13 :grid-y 13 :anchors default-anchors
          :scale-noob 0.5 :scale-conf 5 :scale-coord 5 :scale-prob 1}
         options))
