/* Sums of a few weighted rows each, in the form in which back ends run Resample and WeightedRows. */
#ifndef HD_OPS_SPARSE_SUM_H
#define HD_OPS_SPARSE_SUM_H

#include <string.h>

#include "base/common.h"

/* A row, by its offset, in a weighted sum. */
typedef struct hd_summand {
    int64_t offset;
    float weight;
} hd_summand;

/* Sum s is that of weights[s, t] times row indices[s, t]. Transposed, it is row s that adds to sum indices[s,
 * t]. */
typedef struct hd_sparse_table {
    const int64_t *indices;
    const void *weights; /* float32, or float64 if it is wide */
    int64_t rows, taps;
    bool is_wide, is_transposed;
} hd_sparse_table;

static inline double hd_sparse_weight(hd_sparse_table table, int64_t at) {
    return table.is_wide ? ((const double *)table.weights)[at] : ((const float *)table.weights)[at];
}

/* A counting sort, which keeps the table's order and drops weights of zero: sum s gets summands starts[s] ..
 * starts[s + 1] - 1. Rows lie `step` apart. */
static inline void hd_sort_summands(hd_sparse_table table, int64_t sums, int64_t step, int64_t starts[],
                                    hd_summand summands[]) {
    memset(starts, 0, (size_t)(sums + 1) * sizeof *starts);
    for (int64_t row = 0; row < table.rows; row++)
        for (int64_t at = row * table.taps; at < (row + 1) * table.taps; at++)
            starts[table.is_transposed ? table.indices[at] : row] += hd_sparse_weight(table, at) != 0;
    for (int64_t sum = 0; sum < sums; sum++)
        starts[sum + 1] += starts[sum];
    for (int64_t row = table.rows - 1; row >= 0; row--)
        for (int64_t at = (row + 1) * table.taps - 1; at >= row * table.taps; at--) {
            double weight = hd_sparse_weight(table, at);
            int64_t sum = table.is_transposed ? table.indices[at] : row,
                    source = table.is_transposed ? row : table.indices[at];
            if (weight != 0)
                summands[--starts[sum]] = (hd_summand){source * step, (float)weight};
        }
}

#endif
