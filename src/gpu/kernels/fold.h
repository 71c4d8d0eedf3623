/* Folding some axes of a tensor away. Each of `kept` items has `size` elements. A block gives each item a power
 * of two of its threads, its lanes, and block y takes one part of the elements. The order of a sum is thus
 * fixed by the shape. ops/fold.h makes the struct. */
#ifndef HD_GPU_KERNELS_FOLD_H
#define HD_GPU_KERNELS_FOLD_H

#include "gpu/kernels/index.h"

typedef struct hd_fold {
    int32_t kept, size, part_size;
    int32_t lane_bits, lanes_are_adjacent; /* else items are, in threads as in memory */
    hd_radix kept_radix, size_radix;
    hd_steps kept_steps, size_steps, result_steps;
} hd_fold;

enum { HD_FOLD_SUM, HD_FOLD_PRODUCT, HD_FOLD_MAX, HD_FOLD_MIN };

#ifdef HD_IN_KERNEL

typedef struct lane {
    int item, index, count; /* this lane's place among the item's, and their number */
    int gap;                /* between their threads */
    int first, end;         /* it takes every count-th element; none if the item does not exist */
    int start;              /* of the item in the tensor */
} lane;

FUNCTION lane lane_of(const hd_fold *fold) {
    int count = 1 << fold->lane_bits, items = HD_BLOCK >> fold->lane_bits;
    lane l;
    l.count = count;
    l.gap = fold->lanes_are_adjacent ? 1 : items;
    l.index = fold->lanes_are_adjacent ? THREAD & (count - 1) : THREAD / items;
    l.item = BLOCK_X * items + (fold->lanes_are_adjacent ? THREAD >> fold->lane_bits : THREAD & (items - 1));
    l.first = BLOCK_Y * fold->part_size + l.index;
    l.end = l.item < fold->kept
                ? BLOCK_Y * fold->part_size + min(fold->part_size, fold->size - BLOCK_Y * fold->part_size)
                : 0;
    l.start = follow(split(l.item, &fold->kept_radix), &fold->kept_steps);
    return l;
}

#define FOR_EACH_OF_LANE(l, i) for (int i = (l).first; i < (l).end; i += (l).count)

FUNCTION int element_at(const hd_fold *fold, const lane *l, int i) {
    return l->start + follow(split(i, &fold->size_radix), &fold->size_steps);
}

/* Whether this thread stores the item's result. */
FUNCTION int is_leader(const hd_fold *fold, const lane *l) {
    return l->index == 0 && l->item < fold->kept;
}

/* The results of several parts are dense, part after part. */
FUNCTION int result_at(const hd_fold *fold, const lane *l) {
    return BLOCKS_Y > 1 ? BLOCK_Y * fold->kept + l->item
                        : follow(split(l->item, &fold->kept_radix), &fold->result_steps);
}

/* Leaves in `value`, for every lane, `combined` over all of the item's. That is an expression in `value` and
 * `other`. `shares` is a shared array with an element for each thread. */
#define COMBINE_LANES(l, type, shares, combined)                                                               \
    NO_UNROLL                                                                                                  \
    for (int width = (l).count / 2; width > 0; width /= 2) {                                                   \
        shares[THREAD] = value;                                                                                \
        BARRIER();                                                                                             \
        type other = shares[THREAD ^ (width * (l).gap)], own = value;                                          \
        BARRIER();                                                                                             \
        if ((l).index & width) { /* so that both of a pair get the same bits */                                \
            value = other;                                                                                     \
            other = own;                                                                                       \
        }                                                                                                      \
        value = combined;                                                                                      \
    }

/* NaN wins. */
FUNCTION float fold_two(int how, float a, float b) {
    if (how <= HD_FOLD_PRODUCT)
        return how == HD_FOLD_SUM ? a + b : a * b;
    return (how == HD_FOLD_MAX ? a >= b : a <= b) || isnan(a) ? a : b;
}

FUNCTION float fold_lanes(const lane *l, LOCAL float *shares, int how, float value) {
    COMBINE_LANES(*l, float, shares, fold_two(how, value, other))
    return value;
}

#endif
#endif
