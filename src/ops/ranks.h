/* What the operators that span ranks share with the graphs that use them. */
#ifndef HD_OPS_RANKS_H
#define HD_OPS_RANKS_H

#include "ops/builder.h"

/* These run on the host whatever the device, because MPI reads and writes their memory. */
static inline bool hd_spans_ranks(const hd_op *op) {
    return op == &hd_op_sum_over_ranks || op == &hd_op_moments_over_ranks || op == &hd_op_start_sum ||
           op == &hd_op_finish_sum;
}

/* The sums over ranks of two values of one element type, in one exchange. At least one is not a constant, which
 * would be folded, and so summed whenever this rank happens to plan. */
void hd_b_sum_both_over_ranks(hd_builder *b, hd_value pair[2]);

#endif
