/* What regions.cl and its host code share. */
#ifndef HD_GPU_KERNELS_REGIONS_H
#define HD_GPU_KERNELS_REGIONS_H

#include "gpu/kernels/index.h"

/* The images and the result are in C order. `count` is that of the result's elements. */
typedef struct hd_regions_args {
    int32_t count, images, channels, height, width, bins_down, bins_across, owner_type;
    float scale;
} hd_regions_args;

#endif
