/* Sums along columns and rows, and the passes of batch norm that go with them. */
#include "cpu/micro/vector.h"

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
            if (m.dy)
                rest = multiply_add(load_some(a + column, lanes),
                                    load_gradient(&m, gradient_kind(&m), at, column, lanes), rest);
            store_some(dx + at, rest, lanes);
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
