/* The layers that read their own batches. Each goes through its data in order, and wraps round within a batch.
 */
#ifndef HD_COMPAT_DATA_LAYER_H
#define HD_COMPAT_DATA_LAYER_H

#include "comm/ranks.h"
#include "formats/caffe/schema.h"
#include "tensor/tensor.h"

/* The first member of each kind's own struct. */
typedef struct hd_data_layer hd_data_layer;
struct hd_data_layer {
    /* Gives a tensor for each top, borrowed until the next call. */
    hd_status (*next)(hd_data_layer *layer, hd_tensor *tops[], hd_error **err);
    /* Before the first batch: goes on as if it had given so many samples. */
    hd_status (*pass_over)(hd_data_layer *layer, int64_t samples, hd_error **err);
    void (*close)(hd_data_layer *layer);
    hd_shard shard; /* the part of each batch that it gives */
};

typedef struct hd_data_layer_request {
    const hd_context *context;
    const caffe_layer *layer; /* it is not kept */
    bool training;
    uint64_t seed;
    hd_type *shapes;       /* receives those of the first batch's tops, for the whole batch */
    const hd_ranks *ranks; /* may be NULL */
} hd_data_layer_request;

/* *out, which starts as NULL, is yours to close even after a failure. */
typedef hd_status hd_data_layer_opener(const hd_data_layer_request *request, hd_data_layer **out,
                                       hd_error **err);

hd_data_layer_opener hd_open_database_layer, hd_open_image_layer, hd_open_hdf5_layer;

/* Refuses a layer that lacks one of the two. */
hd_status hd_check_data_source(const char *param, const char *source, int64_t batch, hd_error **err);

#endif
