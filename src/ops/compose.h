/* Short compositions that gradients, composites, passes and importers share. */
#ifndef HD_OPS_COMPOSE_H
#define HD_OPS_COMPOSE_H

#include "ops/builder.h"

/* A scalar of x's element type, even where that is not known yet. */
hd_value hd_b_scalar_like(hd_builder *b, hd_value x, double value);
/* A constant that holds one value everywhere. It takes no room. */
hd_value hd_b_full(hd_builder *b, const hd_type *type, double value);
/* The int64 vector 0 .. count-1. */
hd_value hd_b_indices(hd_builder *b, int64_t count);
/* x * factor and x + term. */
hd_value hd_b_scale(hd_builder *b, hd_value x, double factor);
hd_value hd_b_shift(hd_builder *b, hd_value x, double term);
/* x + y, where HD_NONE is zero. */
hd_value hd_b_accumulate(hd_builder *b, hd_value x, hd_value y);

/* These use the shape of `like`, not its dtype, and emit nothing if x has it already. */
hd_value hd_b_reshape(hd_builder *b, hd_value x, const hd_type *like);
hd_value hd_b_expand(hd_builder *b, hd_value x, const hd_type *like);
hd_value hd_b_sum_to(hd_builder *b, hd_value x, const hd_type *like); /* undoes broadcasting */

/* A vector as C x 1 x ... x 1, to broadcast along axis 1 of a value of this rank. */
hd_value hd_b_per_channel(hd_builder *b, hd_value vector, int rank);

/* It emits nothing if x has that element type already. */
hd_value hd_b_cast(hd_builder *b, hd_value x, hd_dtype dtype);
/* x in float32 if it is a 16-bit float, whose squares overflow and whose sums stall soon. */
hd_value hd_b_widen(hd_builder *b, hd_value x);
/* Undoes that for a result y, by the type of the original x. */
hd_value hd_b_narrow(hd_builder *b, hd_value y, hd_value x);
hd_value hd_b_clip_between(hd_builder *b, hd_value x, double least, double most);
/* x where the condition holds, and zero elsewhere. */
hd_value hd_b_mask(hd_builder *b, hd_value condition, hd_value x);
/* Elements start .. end-1 along one axis. */
hd_value hd_b_slice(hd_builder *b, hd_value x, int axis, int64_t start, int64_t end);
/* Axis i of the result is axis order[i] of x. */
hd_value hd_b_transpose(hd_builder *b, hd_value x, const int64_t order[], int rank);
hd_value hd_b_swap_last_axes(hd_builder *b, hd_value x, int rank);
hd_value hd_b_concat(hd_builder *b, int axis, const hd_value parts[], int count);
/* Applies an operation to the inputs of a node, which has at most 8, with `first` in the place of input 0. */
hd_value hd_b_reapply(hd_builder *b, hd_operation is, const hd_node *node, hd_value first);

/* A bit for each of the axes first .. end-1. */
static inline uint32_t hd_axis_range(int first, int end) {
    return first < end ? (1U << end) - (1U << first) : 0;
}

/* Applies a Reduce operator along the axes whose bits are set, which may be none. */
hd_value hd_b_reduce(hd_builder *b, const hd_op *op, hd_value x, uint32_t axes, bool keep_dims);
/* The sum over all axes but axis 1, as a vector. */
hd_value hd_b_channel_sums(hd_builder *b, hd_value x);

#endif
