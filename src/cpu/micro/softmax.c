#include "cpu/micro/maths.h"

HD_INLINE float row_max(const float *x, int64_t columns) {
    vec best = splat(-INFINITY);
    FOR_VECTORS(at, lanes, columns,
                best = pick(first_lanes(lanes), at_least(best, load_some(x + at, lanes)), best));
    HD_UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        best = at_least(best, exchange_lanes(best, distance));
    return best[0];
}

/* Short rows, such as a few classes at each pixel, get a lane each. */
typedef struct short_rows {
    vec columns[LANES];
} short_rows;

HD_INLINE void gather_rows(short_rows *to, const float *x, int64_t rows, int64_t columns) {
    for (int64_t j = 0; j < columns; j++) {
        to->columns[j] = splat(0);
        for (int64_t i = 0; i < rows; i++)
            to->columns[j][i] = x[i * columns + j];
    }
}

HD_INLINE void scatter_rows(float *y, const short_rows *from, int64_t rows, int64_t columns) {
    for (int64_t j = 0; j < columns; j++)
        for (int64_t i = 0; i < rows; i++)
            y[i * columns + j] = from->columns[j][i];
}

static void softmax_short_rows(const float *x, int64_t rows, int64_t columns, bool logarithm, float *y) {
    short_rows block;
    vec top = splat(-INFINITY), total = splat(0), *v = block.columns;
    gather_rows(&block, x, rows, columns);
    for (int64_t j = 0; j < columns; j++)
        top = larger(top, v[j]);
    for (int64_t j = 0; j < columns; j++) {
        vec power = exponential(v[j] - top);
        total += power;
        v[j] = logarithm ? v[j] - top : power;
    }
    const vec factor = logarithm ? splat(1) : 1 / total, term = logarithm ? logarithm_of(total) : splat(0);
    for (int64_t j = 0; j < columns; j++)
        v[j] = v[j] * factor - term;
    scatter_rows(y, &block, rows, columns);
}

static void softmax_grad_short_rows(const float *dy, const float *y, int64_t rows, int64_t columns,
                                    bool logarithm, float *dx) {
    short_rows gradients, results;
    vec total = splat(0), *g = gradients.columns, *result = results.columns;
    gather_rows(&gradients, dy, rows, columns);
    gather_rows(&results, y, rows, columns);
    for (int64_t j = 0; j < columns; j++)
        total += logarithm ? g[j] : g[j] * result[j];
    for (int64_t j = 0; j < columns; j++)
        g[j] = logarithm ? g[j] - exponential(result[j]) * total : result[j] * (g[j] - total);
    scatter_rows(dx, &gradients, rows, columns);
}

void MICRO(softmax_rows)(const float *x, int64_t rows, int64_t columns, bool logarithm, float *y) {
    for (int64_t at = 0; columns < LANES && rows > 0; rows -= LANES, at += LANES * columns)
        softmax_short_rows(x + at, hd_min(rows, LANES), columns, logarithm, y + at);
    for (int64_t row = 0; row < rows; row++, x += columns, y += columns) {
        float top = row_max(x, columns);
        vec sums = splat(0);
        FOR_VECTORS(at, lanes, columns, {
            vec shifted = keep(first_lanes(lanes), load_some(x + at, lanes) - top),
                power = exponential(shifted);
            sums += keep(first_lanes(lanes), power);
            store_some(y + at, logarithm ? shifted : power, lanes);
        });
        float total = sum_of_lanes(sums), factor = logarithm ? 1 : 1 / total,
              term = logarithm ? -logf(total) : 0;
        FOR_VECTORS(at, lanes, columns, store_some(y + at, load_some(y + at, lanes) * factor + term, lanes));
    }
}

void MICRO(softmax_grad_rows)(const float *dy, const float *y, int64_t rows, int64_t columns, bool logarithm,
                              float *dx) {
    for (int64_t at = 0; columns < LANES && rows > 0; rows -= LANES, at += LANES * columns)
        softmax_grad_short_rows(dy + at, y + at, hd_min(rows, LANES), columns, logarithm, dx + at);
    for (int64_t row = 0; row < rows; row++, dy += columns, y += columns, dx += columns) {
        vec sums = splat(0);
        FOR_VECTORS(at, lanes, columns,
                    sums = multiply_add(load_some(dy + at, lanes),
                                        logarithm ? splat(1) : load_some(y + at, lanes), sums));
        float total = sum_of_lanes(sums);
        FOR_VECTORS(at, lanes, columns, {
            vec g = load_some(dy + at, lanes), result = load_some(y + at, lanes);
            store_some(dx + at, logarithm ? g - exponential(result) * total : result * (g - total), lanes);
        });
    }
}
