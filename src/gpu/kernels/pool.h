/* What pool.cl and its host code share. Tensors are dense and channel-last, with three spatial axes. */
#ifndef HD_GPU_KERNELS_POOL_H
#define HD_GPU_KERNELS_POOL_H

#include "gpu/kernels/index.h"

typedef struct hd_pool_axis {
    int32_t input, output, taps, stride, dilation, pad;
    int32_t counted_from, counted_to; /* the positions that an average divides by */
    int32_t index_stride;             /* in MaxPool's second output */
    hd_divider by_size, by_stride, by_dilation;
} hd_pool_axis;

/* A thread has one element of the output, or in a gradient of the input. by_size goes with that. */
typedef struct hd_pool_args {
    int32_t count, channels;
    hd_divider by_channels;
    hd_pool_axis z, y, x;
} hd_pool_args;

#endif
