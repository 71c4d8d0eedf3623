(ns hardy.nippy-peer-test
  "Beside Nippy itself, which `make acceptance-cortex` puts on the class path."
  (:require [clojure.test :refer [deftest is]]
            [cortex.nn.layers :as layers]
            [cortex.nn.network :as network]
            [hardy.nippy :as nippy]
            [hardy.nippy-test :refer [arrays plain-data same-arrays?]]
            [hardy.testing :refer [buffer close?]]
            [taoensso.nippy :as peer]))

(defrecord Point [x])

(deftest its-files-are-read
  (doseq [compressor [nil peer/lz4-compressor peer/lz4hc-compressor peer/snappy-compressor peer/lzma2-compressor]
          :let [through #(nippy/thaw (peer/freeze % {:compressor compressor}))]]
    (is (= plain-data (through plain-data)))
    (is (same-arrays? (through arrays)))
    (is (= {:x 1} (through (->Point 1))))))

(deftest it-reads-ours
  (binding [peer/*thaw-serializable-allowlist* #{"[D" "[F" "[J" "[I" "[S"}]
    (is (= plain-data (peer/thaw (nippy/freeze plain-data))))
    (is (same-arrays? (peer/thaw (nippy/freeze arrays))))
    (let [built (network/linear-network [(layers/input 100) (layers/linear->softmax 20)])
          thawed (peer/thaw (nippy/freeze built))]
      (is (= (get-in built [:compute-graph :nodes]) (get-in thawed [:compute-graph :nodes])))
      (is (close? (buffer thawed :linear-1 :weights) (buffer built :linear-1 :weights) 0)))))
