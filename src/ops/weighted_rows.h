/* Three operators on a table of rows x columns, and on indices and weights of sums x terms. Each is linear in
 * its two floating-point inputs, and its gradients are the other two:
 *
 *   WeightedRows(table, indices, weights): y[s] = the sum over t of weights[s, t] * table[indices[s, t]]
 *   SpreadRows(y, indices, weights): table[r] = the sum of weights[s, t] * y[s] where indices[s, t] is r
 *   RowProducts(table, indices, y): weights[s, t] = table[indices[s, t]] . y[s]
 *
 * A term whose weight is zero is left out, whatever its row holds. */
#ifndef HD_OPS_WEIGHTED_ROWS_H
#define HD_OPS_WEIGHTED_ROWS_H

#include "ops/op.h"

enum { HD_ROWS_SOURCE, HD_ROWS_INDICES, HD_ROWS_FACTORS };

static inline bool hd_is_row_operator(const hd_op *op) {
    return op == &hd_op_weighted_rows || op == &hd_op_spread_rows || op == &hd_op_row_products;
}

/* The number of rows in the table, for any of the three. */
int64_t hd_table_rows(const hd_call *call);
/* Refuses an index that is not one of them. The indices are contiguous and on the host. */
hd_status hd_check_row_indices(const hd_call *call, hd_error **err);
hd_status hd_fail_row(int64_t index, int64_t rows, hd_error **err);

#endif
