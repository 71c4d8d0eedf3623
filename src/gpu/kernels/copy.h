/* What copy.cl and its host code share. */
#ifndef HD_GPU_KERNELS_COPY_H
#define HD_GPU_KERNELS_COPY_H

#include "gpu/kernels/index.h"

#define HD_TURN_TILE 32

typedef struct hd_copy_axes {
    hd_radix radix;
    hd_steps to, from;
} hd_copy_axes;

typedef struct hd_copy_args {
    int32_t count, bytes; /* of elements, and in each */
    int32_t inner_count;
    hd_divider by_inner_count;
    hd_copy_axes inner, outer;
} hd_copy_args;

/* Matrices that are adjacent along their rows in the source, and along their columns in the result. */
typedef struct hd_turn_args {
    int32_t rows, columns, from_row, to_column;
    hd_copy_axes matrices;
} hd_turn_args;

#endif
