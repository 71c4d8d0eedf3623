#include "cpu/micro/maths.h"

typedef enum sums_kind { PLAIN, MOMENTS, GRADIENT, MASKED_GRADIENT, REMASKED_GRADIENT } sums_kind;

/* Rows that are summed in registers before the totals are touched. */
enum { ROW_GROUP = 8 };
/* Enough sums at once to hide the latency of each. */
enum { PATCH_VECTORS = 4 };

HD_INLINE sums_kind gradient_kind(const hd_columns *block) {
    return block->offset ? REMASKED_GRADIENT : block->y ? MASKED_GRADIENT : GRADIENT;
}

/* The product and the sum are rounded as in the finish, which made y. */
HD_INLINE vec load_gradient(const hd_columns *block, sums_kind kind, int64_t at, int64_t column,
                            int64_t lanes) {
    vec dy = load_some(block->dy + at, lanes);
    if (kind == GRADIENT)
        return dy;
    vec y = kind == MASKED_GRADIENT ? load_some(block->y + at, lanes)
                                    : load_some(block->x + at, lanes) * load_some(block->y + column, lanes) +
                                          load_some(block->offset + column, lanes);
    return keep(y > 0, dy);
}

HD_INLINE void sum_group(const hd_columns *block, sums_kind kind, int64_t row, int rows, int64_t column,
                         int64_t lanes, float *first, float *second) {
    vec centre = kind == PLAIN ? splat(0) : load_some(block->centre + column, lanes);
    vec sum = splat(0), weighted = splat(0);
    HD_UNROLL
    for (int i = 0; i < rows; i++) {
        int64_t at = (row + i) * block->row_step + column;
        vec d = load_some(block->x + at, lanes) - centre;
        vec g = kind >= GRADIENT ? load_gradient(block, kind, at, column, lanes) : d;
        sum += g;
        weighted = multiply_add(g, d, weighted);
    }
    store_some(first + column, load_some(first + column, lanes) + sum, lanes);
    if (kind != PLAIN)
        store_some(second + column, load_some(second + column, lanes) + weighted, lanes);
}

HD_INLINE void sum_columns(const hd_columns block, sums_kind kind, float *first, float *second) {
    memset(first, 0, (size_t)block.columns * sizeof *first);
    if (kind != PLAIN)
        memset(second, 0, (size_t)block.columns * sizeof *second);
    int64_t row = 0;
    for (; row + ROW_GROUP <= block.rows; row += ROW_GROUP)
        FOR_VECTORS(column, lanes, block.columns,
                    sum_group(&block, kind, row, ROW_GROUP, column, lanes, first, second));
    for (; row < block.rows; row++)
        FOR_VECTORS(column, lanes, block.columns,
                    sum_group(&block, kind, row, 1, column, lanes, first, second));
}

void MICRO(column_sums)(const hd_columns *block, float *first, float *second) {
    if (!block->centre)
        sum_columns(*block, PLAIN, first, second);
    else if (!block->dy)
        sum_columns(*block, MOMENTS, first, second);
    else if (!block->y)
        sum_columns(*block, GRADIENT, first, second);
    else if (!block->offset)
        sum_columns(*block, MASKED_GRADIENT, first, second);
    else
        sum_columns(*block, REMASKED_GRADIENT, first, second);
}

HD_INLINE void sum_patch_channels(const hd_patch *p, int64_t channel, int vectors, int64_t lanes, float *sums,
                                  float *squares) {
    vec first[PATCH_VECTORS] = {0}, second[PATCH_VECTORS] = {0};
    for (int64_t plane = 0; plane < p->sizes[0]; plane++)
        for (int64_t row = 0; row < p->sizes[1]; row++) {
            const float *x = p->x + plane * p->steps[0] + row * p->steps[1] + channel;
            for (int64_t pixel = 0; pixel < p->sizes[2]; pixel++) {
                HD_UNROLL
                for (int v = 0; v < vectors; v++) {
                    vec value = load_some(x + pixel * p->steps[2] + v * LANES, lanes);
                    first[v] += value;
                    second[v] = multiply_add(value, value, second[v]);
                }
            }
        }
    HD_UNROLL
    for (int v = 0; v < vectors; v++) {
        store_some(sums + channel + v * LANES, first[v], lanes);
        store_some(squares + channel + v * LANES, second[v], lanes);
    }
}

void MICRO(sum_patch)(const hd_patch *patch, float *sums, float *squares) {
    int64_t done = 0;
    for (; done + PATCH_VECTORS * LANES <= patch->channels; done += PATCH_VECTORS * LANES)
        sum_patch_channels(patch, done, PATCH_VECTORS, LANES, sums, squares);
    for (; done + PANEL_WIDTH <= patch->channels; done += PANEL_WIDTH)
        sum_patch_channels(patch, done, TILE_VECTORS, LANES, sums, squares);
    FOR_VECTORS(at, lanes, patch->channels - done,
                sum_patch_channels(patch, done + at, 1, lanes, sums, squares));
}

void MICRO(batch_norm_grad)(const hd_columns *block, const float *coefficients, float *dx) {
    const hd_columns m = *block;
    const float *a = coefficients, *b = a + m.columns, *c = b + m.columns;
    for (int64_t row = 0; row < m.rows; row++)
        FOR_VECTORS(column, lanes, m.columns, {
            int64_t at = row * m.row_step + column;
            vec d = load_some(m.x + at, lanes) - load_some(m.centre + column, lanes);
            vec rest = multiply_add(load_some(b + column, lanes), d, load_some(c + column, lanes));
            vec g = load_gradient(&m, gradient_kind(&m), at, column, lanes);
            store_some(dx + at, multiply_add(load_some(a + column, lanes), g, rest), lanes);
        });
}

void MICRO(row_sums)(const float *x, int64_t rows, int64_t columns, int64_t row_step, float *sums) {
    for (int64_t row = 0; row < rows; row++, x += row_step) {
        vec parts[4] = {splat(0), splat(0), splat(0), splat(0)};
        int64_t done = 0;
        for (; done + 4 * LANES <= columns; done += 4 * LANES) {
            HD_UNROLL
            for (int i = 0; i < 4; i++)
                parts[i] += load(x + done + i * LANES);
        }
        FOR_VECTORS(at, lanes, columns - done, parts[0] += load_some(x + done + at, lanes));
        sums[row] = sum_of_lanes((parts[0] + parts[1]) + (parts[2] + parts[3]));
    }
}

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
