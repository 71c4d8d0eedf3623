/* Cortex's networks: one Nippy value that holds the layers, the losses and the weights. The Clojure library
 * hands its networks over in the same form, so this is the only translation of them. */
#ifndef HD_FORMATS_CORTEX_CORTEX_H
#define HD_FORMATS_CORTEX_CORTEX_H

#include "formats/source.h"

#define HD_CORTEX_FORMAT "cortex"

/* It completes what the file leaves out: sizes, first weights, and a loss for each leaf. With HD_PHASE_TRAIN
 * each stream of labels is an input "labels:STREAM", and each loss an output; otherwise the graph leaves the
 * losses to the model's emit_loss. */
hd_importer hd_cortex_import;
/* Fills an empty buffer with the completed network and its present weights, as a file that is not compressed.
 */
hd_status hd_cortex_export(const hd_model *model, hd_buffer *contents, hd_error **err);

/* 0 for a model of another format. */
size_t hd_cortex_layer_count(const hd_model *model);
hd_layer_info hd_cortex_describe_layer(const hd_model *model, size_t index);

#endif
