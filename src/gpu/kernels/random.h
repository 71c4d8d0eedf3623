/* What random.cl and its host code share. */
#ifndef HD_GPU_KERNELS_RANDOM_H
#define HD_GPU_KERNELS_RANDOM_H

#include <stdint.h>

enum { HD_DRAW_MASK, HD_DRAW_UNIFORM, HD_DRAW_NORMAL, HD_DRAW_INTEGER };

typedef struct hd_draw_args {
    uint64_t stream, seed, sample_size;
    uint64_t least; /* a mask keeps draws of 53 bits from this one up; integers begin at it */
    uint64_t span;  /* of integers */
    int32_t count, distribution, type;
    float offset, scale, high; /* a real is offset + scale * the draw, and a uniform one stays below high */
} hd_draw_args;

#endif
