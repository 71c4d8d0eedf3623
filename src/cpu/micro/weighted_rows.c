/* Sparse sums of rows; see ops/weighted_rows.h. */
#include "cpu/micro/vector.h"

enum { SUMS = 4 }; /* made side by side, since each waits for its last addition */

void MICRO(weighted_rows)(const float *x, const hd_summand *terms, const int64_t *starts, int64_t rows,
                          int64_t columns, float *y) {
    for (int64_t row = 0; row < rows; row++, y += columns) {
        const hd_summand *first = terms + starts[row], *end = terms + starts[row + 1];
        vec nothing = splat(first < end ? -0.F : 0); /* adding to -0 changes no number */
        if (columns == 1) {
            float sum = nothing[0];
            for (const hd_summand *term = first; term < end; term++)
                sum += x[term->offset] * term->weight;
            *y = sum;
            continue;
        }
        int64_t done = 0;
        for (; done + SUMS * LANES <= columns; done += SUMS * LANES) {
            vec sums[SUMS] = {nothing, nothing, nothing, nothing};
            for (const hd_summand *term = first; term < end; term++) {
                HD_UNROLL
                for (int i = 0; i < SUMS; i++)
                    sums[i] =
                        multiply_add(load(x + term->offset + done + i * LANES), splat(term->weight), sums[i]);
            }
            HD_UNROLL
            for (int i = 0; i < SUMS; i++)
                store(y + done + i * LANES, sums[i]);
        }
        FOR_VECTORS(at, lanes, columns - done, {
            vec sum = nothing;
            for (const hd_summand *term = first; term < end; term++)
                sum = multiply_add(load_some(x + term->offset + done + at, lanes), splat(term->weight), sum);
            store_some(y + done + at, sum, lanes);
        });
    }
}

void MICRO(row_products)(const float *x, const int64_t *rows, int64_t count, const float *y, int64_t columns,
                         float *products) {
    for (int64_t t = 0; t < count; t += SUMS) {
        const float *from[SUMS];
        vec sums[SUMS];
        HD_UNROLL
        for (int i = 0; i < SUMS; i++) {
            from[i] = x + rows[hd_min(t + i, count - 1)] * columns;
            sums[i] = splat(0);
        }
        FOR_VECTORS(at, lanes, columns, {
            vec factor = load_some(y + at, lanes);
            HD_UNROLL
            for (int i = 0; i < SUMS; i++)
                sums[i] = multiply_add(load_some(from[i] + at, lanes), factor, sums[i]);
        });
        HD_UNROLL
        for (int i = 0; i < SUMS; i++)
            if (t + i < count)
                products[t + i] = sum_of_lanes(sums[i]);
    }
}
