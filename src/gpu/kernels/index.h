/* From a flat index to places in tensors, with no division: an index is split into up to four digits, each of
 * which has a stride. Indices are below 2^31. ops/walk.h makes these structs. */
#ifndef HD_GPU_KERNELS_INDEX_H
#define HD_GPU_KERNELS_INDEX_H

#include <stdint.h>

#define HD_BLOCK 256 /* threads, in most kernels */
#define HD_DIGITS 4

typedef struct hd_divider {
    uint32_t multiplier, shift;
} hd_divider;

/* The sizes of all digits but the slowest. */
typedef struct hd_radix {
    hd_divider sizes[HD_DIGITS - 1];
} hd_radix;

/* Strides, as factors of the index and of its successive quotients. They wrap round. */
typedef struct hd_steps {
    uint32_t factors[HD_DIGITS];
} hd_steps;

#ifdef HD_IN_KERNEL

/* ITEM, where the count is below 2^31 - HD_BLOCK. */
#define INDEX (BLOCK_X * THREADS + THREAD)

FUNCTION int divide(int n, hd_divider by) {
    return (int)((mul_hi((uint32_t)n, by.multiplier) + (uint32_t)n) >> by.shift);
}

typedef struct quotients {
    uint32_t of[HD_DIGITS];
} quotients;

FUNCTION quotients split(int index, const hd_radix *radix) {
    quotients q;
    q.of[0] = (uint32_t)index;
    UNROLL
    for (int i = 0; i < HD_DIGITS - 1; i++)
        q.of[i + 1] = (mul_hi(q.of[i], radix->sizes[i].multiplier) + q.of[i]) >> radix->sizes[i].shift;
    return q;
}

FUNCTION int follow(quotients q, const hd_steps *steps) {
    uint32_t sum = 0;
    UNROLL
    for (int i = 0; i < HD_DIGITS; i++)
        sum += q.of[i] * steps->factors[i];
    return (int)sum;
}

#define UNROLL_BY_FOUR _Pragma("unroll 4") /* so that several loads are under way */
#define QUAD(pointer) (*(GLOBAL float4 *)(pointer))

FUNCTION float4 splat(float x) {
    return FLOAT4(x, x, x, x);
}

#endif
#endif
