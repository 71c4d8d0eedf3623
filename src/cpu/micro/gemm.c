#include "cpu/micro/finish.h"

enum {
    UNROLLED = 4,
    MOST_ROWS = 8,
    LINE = 64,
    PAGE_FLOATS = 1024,
    ROUND_BYTES = UNROLLED * PANEL_WIDTH * sizeof(float)
};
/* Prefetches in a round of the loop: enough for two tiles to fetch a whole panel. */
enum { FETCHES = ROUND_BYTES / LINE / 2 };

HD_INLINE void multiply_step(vec tile[][TILE_VECTORS], int rows, int vectors, const float *const a[],
                             int64_t step, const float *b) {
    vec column[TILE_VECTORS];
    HD_UNROLL
    for (int v = 0; v < vectors; v++)
        column[v] = load(b + v * LANES);
    EACH_IN_TILE (i, v)
        tile[i][v] = accumulate(tile[i][v], splat(a[i][step]), column[v]);
}

/* `ahead` moves through the next panel, ahead_step bytes at a time, to hide its misses under this one. */
HD_INLINE void multiply_tile(const hd_panel *p, int64_t first_row, int rows, int vectors, int64_t last_lanes,
                             uintptr_t *ahead, uintptr_t ahead_step) {
    const int64_t *c_rows = p->c_rows + first_row;
    const float *residual = p->c.finish ? p->c.finish->residual : NULL, *c = p->c.data + p->c.origin;
    const float *a[MOST_ROWS];
    vec tile[MOST_ROWS][TILE_VECTORS];
    HD_UNROLL
    for (int i = 0; i < rows; i++) {
        a[i] = p->a + p->a_rows[first_row + i];
        __asm__(
            ""
            : "+r"(a[i])); /* keeps one register a row, where the compiler would add two offsets each step */
        __builtin_prefetch(c + c_rows[i], 1);
        if (residual)
            __builtin_prefetch(residual + p->c.origin + c_rows[i]);
    }
    EACH_IN_TILE (i, v)
        tile[i][v] = splat(0);
    const float *b = p->b;
    const int64_t *step = p->a_steps;
    int64_t next_tile =
        first_row + rows < p->rows ? p->a_rows[first_row + rows] - p->a_rows[first_row] : p->next_a;
    /* Rows that are whole pages apart share one set of L1, where the next tile's would evict this one's. */
    if (rows > 1 && (a[1] - a[0]) % PAGE_FLOATS == 0)
        next_tile = 0;
    uintptr_t fetch = *ahead;
    for (const int64_t *end = step + (p->depth & -UNROLLED); step < end;
         step += UNROLLED, b += UNROLLED * PANEL_WIDTH) {
        /* Once in a cache line's worth of steps, fetch the same place for the next tile. */
        if (((uintptr_t)b & (3 * UNROLLED * PANEL_WIDTH * sizeof *b)) == 0) {
            HD_UNROLL
            for (int i = 0; i < rows; i++)
                __builtin_prefetch(a[i] + (*step + next_tile));
        }
        HD_UNROLL
        for (int k = 0; k < UNROLLED; k++) {
            if (k % (UNROLLED / FETCHES) == 0) {
                __builtin_prefetch((const void *)fetch, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
                fetch += ahead_step;
            }
            multiply_step(tile, rows, vectors, a, step[k], b + k * PANEL_WIDTH);
        }
    }
    *ahead = fetch;
    for (const int64_t *end = p->a_steps + p->depth; step < end; step++, b += PANEL_WIDTH)
        multiply_step(tile, rows, vectors, a, *step, b);
    if (p->accumulates)
        EACH_IN_TILE (i, v)
            tile[i][v] += load_in_row(c + c_rows[i], v, vectors, last_lanes);
    finish_tile(tile, rows, vectors, last_lanes, &p->c, c_rows, 0);
}

typedef struct fetcher {
    uintptr_t at, step;
} fetcher;

/* A function for each height and each kind of width, so that each has all the registers to itself. */
typedef void tile_function(const hd_panel *p, int64_t row, int64_t end, fetcher *ahead);
#define DEFINE_TILES(name, rows, vectors, last_lanes)                                                          \
    static void name##_##rows(const hd_panel *p, int64_t row, int64_t end, fetcher *ahead) {                   \
        for (; (rows) <= TILE_ROWS && row < end; row += (rows))                                                \
            multiply_tile(p, row, rows, vectors, last_lanes, &ahead->at, ahead->step);                         \
    }
#define DEFINE_HEIGHT(rows)                                                                                    \
    DEFINE_TILES(narrow, rows, 1, p->columns)                                                                  \
    DEFINE_TILES(ragged, rows, 2, p->columns - LANES) DEFINE_TILES(whole, rows, 2, LANES)
#define LIST_HEIGHT(rows) {narrow_##rows, ragged_##rows, whole_##rows},
#define HEIGHTS(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8)
HEIGHTS(DEFINE_HEIGHT)

void MICRO(multiply_panel)(const hd_panel *panel) {
    static tile_function *const functions[][3] = {HEIGHTS(LIST_HEIGHT)};
    const int width = (panel->columns > LANES) + (panel->columns == PANEL_WIDTH);
    int64_t tiles = panel->rows / TILE_ROWS, left = panel->rows % TILE_ROWS;
    fetcher ahead = {(uintptr_t)panel->next_b, (uintptr_t)hd_ceil_div(2 * LINE, hd_max(tiles + (left > 0), 2))};
    /* Fewer than four rows cannot keep the multipliers busy, so the last two tiles then share what is left. */
    int64_t shared = left > 0 && left < 4 && tiles > 0 ? (TILE_ROWS + left) / 2 : 0;
    int64_t row = (tiles - (shared > 0)) * TILE_ROWS;
    if (row > 0)
        functions[TILE_ROWS - 1][width](panel, 0, row, &ahead);
    if (shared > 0)
        functions[shared - 1][width](panel, row, row + shared, &ahead);
    if (left > 0)
        functions[panel->rows - row - shared - 1][width](panel, row + shared, panel->rows, &ahead);
}

HD_INLINE void finish_part_sums(const hd_target *target, int64_t offset, const float *x, int64_t column,
                                int vectors, int64_t last_lanes, int64_t parts, int64_t part_step) {
    const int rows = 1;
    vec tile[1][TILE_VECTORS];
    EACH_IN_TILE (i, v)
        tile[i][v] = load_in_row(x + column, v, vectors, last_lanes);
    for (int64_t part = 1; part < parts; part++)
        EACH_IN_TILE (i, v)
            tile[i][v] += load_in_row(x + part * part_step + column, v, vectors, last_lanes);
    finish_tile(tile, rows, vectors, last_lanes, target, &offset, column);
}

void MICRO(finish_rows)(const hd_target *target, int64_t row_step, const hd_parts *sum) {
    const int64_t rows = sum->rows, columns = sum->columns, parts = sum->count, part_step = sum->part_step;
    const float *x = sum->data;
    const hd_finish finish = target->finish ? *target->finish : (hd_finish){0};
    const hd_target to = {target->data, target->origin, target->column, &finish};
    for (int64_t row = 0; row < rows; row++, x += sum->row_step) {
        int64_t column = 0;
        for (; column + PANEL_WIDTH <= columns; column += PANEL_WIDTH)
            finish_part_sums(&to, row * row_step, x, column, TILE_VECTORS, LANES, parts, part_step);
        for (; column < columns; column += LANES)
            finish_part_sums(&to, row * row_step, x, column, 1, columns - column, parts, part_step);
    }
}
