/* What normalize.cl and its host code share. */
#ifndef HD_GPU_KERNELS_NORMALIZE_H
#define HD_GPU_KERNELS_NORMALIZE_H

#include "gpu/kernels/index.h"

/* A dense tensor, channel-last or in C order, whose elements each have a channel and a set of moments. Those
 * are the channel's in batch norm, and those of the sample's group in group norm. */
typedef struct hd_norm_args {
    int32_t count, channels, moments_a_sample;
    hd_divider by_channel_stride, by_channels, by_sample, by_group;
    float epsilon, share; /* of one element in its moments */
    float low, high;      /* of a finish */
} hd_norm_args;

/* Channel-last. See hd_response in ops/normalize.h. */
typedef struct hd_response_args {
    int32_t count, channels, before, after;
    hd_divider by_channels;
    float bias, factor, beta;
} hd_response_args;

#endif
