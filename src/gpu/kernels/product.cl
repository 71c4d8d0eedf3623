/* The one matrix product, behind MatMul, the three passes of convolution and the recurrent layers. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/finish.h"
#include "gpu/kernels/product.h"

#define PRODUCT_PARAMETERS BUFFER(y), BUFFER(a), BUFFER(b), FINISH_BUFFERS, hd_product_args p

/* Four floats between the rows of a tile put the two halves of a warp's stores in different banks. */
#define TILE_STRIDE(size) ((size) + 4)
#define MOST_QUADS 4
/* Without volatile, clang splits most of these loads into four. */
#define SLAB_QUAD(pointer) (*(LOCAL const volatile float4 *)(pointer))

FUNCTION int is_inside(const hd_padding *padding, uint32_t place) {
    return (place & ~(place - padding->sizes) & padding->top_bits) == padding->top_bits;
}

/* Storing results. */

FUNCTION int part_offset(const hd_product_args *p, int part, int batch, int row, int column) {
    return ((part * p->batches + batch) * p->rows + row) * ((p->columns + 3) & ~3) + column;
}

/* Up to four adjacent columns. `at` and `channel` are those of the row. */
FUNCTION void store_finished(const hd_product_args *p, const finish *f, GLOBAL float *y, int at, int channel,
                             int column, float4 sums) {
    if (p->y.has_quads) {
        QUAD(y + at + column) = finish_four(f, sums, at + column, channel + column);
        return;
    }
    int end = min(column + 4, p->columns);
    NO_UNROLL
    for (; column < end; column++, sums = FLOAT4(sums.y, sums.z, sums.w, 0.0f)) {
        int own = at + column * p->y.column;
        y[own] = finish_one(f, sums.x, own, channel + column * p->y.column_channels);
    }
}

FUNCTION int row_target(const hd_product_args *p, int batch, int row) {
    return p->y.start + follow(split(batch, &p->batch_radix), &p->y.batches) +
           follow(split(row, &p->y.row_radix), &p->y.rows);
}

FUNCTION int row_channel(const hd_product_args *p, int batch, int row) {
    return batch * p->y.batch_channels + row * p->y.row_channels;
}

/* The tiled kernel. A block computes a tile of the result, and each of its threads 8 rows by 4 or 8 columns of
 * that in registers. While it multiplies one slab of the factors from shared memory, the next is on its way
 * from global memory. */

/* Where in a slab a thread's first quad of a factor lies. Its others lie threads / 2 lines further each. */
typedef struct seat {
    int line, depth, is_across;
} seat;

FUNCTION seat seat_for(int reading, int threads) {
    int is_across = reading == HD_READ_ACROSS_DEPTH, per_depth = threads / HD_TILE_DEPTH;
    seat s = {is_across ? THREAD % per_depth * 4 : THREAD / 2, is_across ? THREAD / per_depth : THREAD % 2 * 4,
              is_across};
    return s;
}

/* A line beyond the factor reads the last one again. Its results are never stored. */
FUNCTION int line_within(seat s, int line, int count) {
    return min(line, count - (s.is_across ? 4 : 1));
}

FUNCTION void put_quad(LOCAL float *slab, int stride, seat s, int further, float4 quad) {
    LOCAL float *to = slab + s.depth * stride + s.line + further;
    if (s.is_across) {
        *(LOCAL float4 *)to = quad;
    } else {
        to[0] = quad.x;
        to[stride] = quad.y;
        to[2 * stride] = quad.z;
        to[3 * stride] = quad.w;
    }
}

typedef struct windows {
    int at[MOST_QUADS];
    uint32_t place[MOST_QUADS];
} windows;

FUNCTION void read_a(const hd_product_args *p, GLOBAL const float *a, const windows *w, int count, int depth,
                     int end, float4 quads[MOST_QUADS]) {
    if (p->a_reading != HD_READ_SINGLY) {
        quotients q = split(depth, &p->depth_radix);
        int at = follow(q, &p->a_depth);
        uint32_t place = (uint32_t)follow(q, &p->place_depth);
        UNROLL
        for (int i = 0; i < MOST_QUADS; i++)
            if (i < count)
                quads[i] = depth < end && is_inside(&p->padding, w->place[i] + place)
                               ? QUAD(a + (w->at[i] + at))
                               : splat(0.0f);
        return;
    }
    float singles[MOST_QUADS][4];
    UNROLL
    for (int k = 0; k < 4; k++) {
        quotients q = split(depth + k, &p->depth_radix);
        int at = follow(q, &p->a_depth);
        uint32_t place = (uint32_t)follow(q, &p->place_depth);
        UNROLL
        for (int i = 0; i < MOST_QUADS; i++)
            if (i < count)
                singles[i][k] =
                    depth + k < end && is_inside(&p->padding, w->place[i] + place) ? a[w->at[i] + at] : 0.0f;
    }
    UNROLL
    for (int i = 0; i < MOST_QUADS; i++)
        if (i < count)
            quads[i] = FLOAT4(singles[i][0], singles[i][1], singles[i][2], singles[i][3]);
}

FUNCTION int b_depth_at(const hd_product_args *p, int depth) {
    return follow(split(depth, &p->depth_radix), &p->b_depth);
}

FUNCTION float4 read_b(const hd_product_args *p, GLOBAL const float *column, int depth, int end) {
    if (p->b_reading != HD_READ_SINGLY)
        return depth < end ? QUAD(column + b_depth_at(p, depth)) : splat(0.0f);
    float singles[4];
    UNROLL
    for (int k = 0; k < 4; k++)
        singles[k] = depth + k < end ? column[b_depth_at(p, depth + k)] : 0.0f;
    return FLOAT4(singles[0], singles[1], singles[2], singles[3]);
}

FUNCTION float4 multiply_add(float a, float4 b, float4 sum) {
    return FLOAT4(fma(a, b.x, sum.x), fma(a, b.y, sum.y), fma(a, b.z, sum.z), fma(a, b.w, sum.w));
}

/* A thread's rows are two runs of four, half a tile apart, and so are its columns if it has eight. */
FUNCTION void multiply_slabs(LOCAL const float *a, LOCAL const float *b, int rows, int columns, int halves,
                             float4 sums[HD_THREAD_ROWS][2]) {
    UNROLL
    for (int k = 0; k < HD_TILE_DEPTH; k++, a += TILE_STRIDE(rows), b += TILE_STRIDE(columns)) {
        float4 top = SLAB_QUAD(a), bottom = SLAB_QUAD(a + rows / 2);
        const float left[HD_THREAD_ROWS] = {top.x, top.y, top.z, top.w, bottom.x, bottom.y, bottom.z, bottom.w};
        UNROLL
        for (int j = 0; j < 2; j++) {
            if (j >= halves)
                continue;
            float4 right = SLAB_QUAD(b + j * columns / 2);
            UNROLL
            for (int i = 0; i < HD_THREAD_ROWS; i++)
                sums[i][j] = multiply_add(left[i], right, sums[i][j]);
        }
    }
}

/* The first of a thread's results. */
typedef struct corner {
    int batch, row, column;
} corner;

/* The sums move up a row at each turn, which lets a short loop reach registers that no index could. */
FUNCTION void store_tile(const hd_product_args *p, const finish *f, GLOBAL float *y, corner own, int rows,
                         int columns, int halves, float4 sums[HD_THREAD_ROWS][2]) {
    int batch = own.batch, top = own.row, left = own.column;
    NO_UNROLL
    for (int i = 0; i < HD_THREAD_ROWS; i++) {
        int row = top + i % 4 + i / 4 * (rows / 2), at = row_target(p, batch, row);
        UNROLL
        for (int j = 0; j < 2; j++) {
            int column = left + j * columns / 2;
            if (j >= halves || row >= p->rows || column >= p->columns)
                continue;
            if (p->parts > 1)
                QUAD(y + part_offset(p, BLOCK_Y, batch, row, column)) = sums[0][j];
            else
                store_finished(p, f, y, at, row_channel(p, batch, row), column, sums[0][j]);
        }
        UNROLL
        for (int up = 1; up < HD_THREAD_ROWS; up++) {
            sums[up - 1][0] = sums[up][0];
            sums[up - 1][1] = sums[up][1];
        }
    }
}

FUNCTION corner multiply_tile(const hd_product_args *p, GLOBAL const float *a, GLOBAL const float *b,
                              LOCAL float *slabs, int rows, int columns, int threads, int halves,
                              float4 sums[HD_THREAD_ROWS][2]) {
    const int a_floats = HD_TILE_DEPTH * TILE_STRIDE(rows),
              floats = a_floats + HD_TILE_DEPTH * TILE_STRIDE(columns);
    const int a_quads = 2 * rows / threads, across = columns / halves / 4;
    int column_tiles = (p->columns + columns - 1) / columns, row_tiles = (p->rows + rows - 1) / rows;
    int left = BLOCK_X % column_tiles * columns, top = BLOCK_X / column_tiles % row_tiles * rows;
    int batch = BLOCK_X / column_tiles / row_tiles;
    int start = BLOCK_Y * p->part_depth, end = min(start + p->part_depth, p->depth);

    seat in_a = seat_for(p->a_reading, threads), in_b = seat_for(p->b_reading, threads);
    quotients which = split(batch, &p->batch_radix);
    windows w;
    UNROLL
    for (int i = 0; i < MOST_QUADS; i++) {
        quotients q = split(line_within(in_a, top + in_a.line + i * threads / 2, p->rows), &p->y.row_radix);
        w.at[i] = p->a_start + follow(which, &p->a_batches) + follow(q, &p->a_rows);
        w.place[i] = p->padding.first_place + (uint32_t)follow(q, &p->place_rows);
    }
    b += p->b_start + follow(which, &p->b_batches) +
         line_within(in_b, left + in_b.line, p->columns) * p->b_column;
    int reads_b = 2 * columns >= threads || in_b.line < columns;
    int own_row = THREAD / across * 4, own_column = THREAD % across * 4;

    UNROLL
    for (int i = 0; i < HD_THREAD_ROWS; i++)
        sums[i][0] = sums[i][1] = splat(0.0f);
    /* Each turn fetches the slab at `next`, and multiplies the one before it. */
    NO_UNROLL
    for (int next = start, filling = 0; next < end + HD_TILE_DEPTH;
         next += HD_TILE_DEPTH, filling = floats - filling) {
        float4 from_a[MOST_QUADS];
        read_a(p, a, &w, a_quads, next + in_a.depth, end, from_a);
        float4 from_b = read_b(p, b, next + in_b.depth, reads_b ? end : 0);
        LOCAL const float *full = slabs + (floats - filling);
        if (next > start)
            multiply_slabs(full + own_row, full + a_floats + own_column, rows, columns, halves, sums);
        UNROLL
        for (int i = 0; i < MOST_QUADS; i++)
            if (i < a_quads)
                put_quad(slabs + filling, TILE_STRIDE(rows), in_a, i * threads / 2, from_a[i]);
        if (reads_b)
            put_quad(slabs + filling + a_floats, TILE_STRIDE(columns), in_b, 0, from_b);
        BARRIER();
    }
    corner own = {batch, top + own_row, left + own_column};
    return own;
}

/* The finish's pointers are worked out last, as the loop has no registers to spare for them. */
#define TILE_KERNEL(rows, columns, threads, cost)                                                              \
    KERNEL_FITTING(threads, 512 / threads) multiply_##rows##x##columns(PRODUCT_PARAMETERS) {                   \
        SHARED float slabs[2 * HD_TILE_DEPTH * (TILE_STRIDE(rows) + TILE_STRIDE(columns))] ALIGNED;            \
        const int halves = rows * columns / threads / HD_THREAD_ROWS / 4;                                      \
        float4 sums[HD_THREAD_ROWS][2];                                                                        \
        corner own = multiply_tile(&p, AT(const float, a), AT(const float, b), slabs, rows, columns, threads,  \
                                   halves, sums);                                                              \
        finish f = FINISH_OF(p.y);                                                                             \
        store_tile(&p, &f, AT(float, y), own, rows, columns, halves, sums);                                    \
    }
HD_TILES(TILE_KERNEL)

/* For the many narrow products of a depthwise convolution. Neighbouring threads take neighbouring batches,
 * which are channels, and each computes 8 rows of one column. */
KERNEL_FITTING(HD_BLOCK, 2) multiply_directly(PRODUCT_PARAMETERS) {
    int lanes = p.batches * p.columns, top = INDEX / lanes * HD_THREAD_ROWS;
    int batch = INDEX % lanes / p.columns, column = INDEX % lanes % p.columns;
    if (top >= p.rows)
        return;
    quotients which = split(batch, &p.batch_radix);
    GLOBAL const float *a = AT(const float, a);
    GLOBAL const float *b =
        AT(const float, b) + (p.b_start + follow(which, &p.b_batches) + column * p.b_column);
    int at[HD_THREAD_ROWS];
    uint32_t places[HD_THREAD_ROWS];
    float sums[HD_THREAD_ROWS];
    UNROLL
    for (int i = 0; i < HD_THREAD_ROWS; i++) {
        quotients q = split(min(top + i, p.rows - 1), &p.y.row_radix);
        at[i] = p.a_start + follow(which, &p.a_batches) + follow(q, &p.a_rows);
        places[i] = p.padding.first_place + (uint32_t)follow(q, &p.place_rows);
        sums[i] = 0.0f;
    }
    NO_UNROLL
    for (int k = BLOCK_Y * p.part_depth, end = min(k + p.part_depth, p.depth); k < end; k++) {
        quotients q = split(k, &p.depth_radix);
        int further = follow(q, &p.a_depth);
        uint32_t place = (uint32_t)follow(q, &p.place_depth);
        float weight = b[follow(q, &p.b_depth)];
        UNROLL
        for (int i = 0; i < HD_THREAD_ROWS; i++)
            sums[i] =
                fma(is_inside(&p.padding, places[i] + place) ? a[at[i] + further] : 0.0f, weight, sums[i]);
    }
    finish f = FINISH_OF(p.y);
    NO_UNROLL
    for (int row = top; row < min(top + HD_THREAD_ROWS, p.rows); row++) {
        int own = row_target(&p, batch, row) + column * p.y.column;
        if (p.parts > 1)
            AT(float, y)[part_offset(&p, BLOCK_Y, batch, row, column)] = sums[0];
        else
            AT(float, y)
        [own] = finish_one(&f, sums[0], own, row_channel(&p, batch, row) + column * p.y.column_channels);
        UNROLL
        for (int up = 1; up < HD_THREAD_ROWS; up++)
            sums[up - 1] = sums[up];
    }
}

/* Adds the parts in a fixed order, and finishes them. `lanes` threads, a power of two, share each quad. */
KERNEL(HD_BLOCK) add_parts(BUFFER(y), BUFFER(parts), FINISH_BUFFERS, hd_product_args p, int32_t lanes) {
    SHARED float4 shares[HD_BLOCK];
    int width = HD_BLOCK / lanes, lane = THREAD / width, quad = BLOCK_X * width + THREAD % width;
    int row_quads = (p.columns + 3) / 4, quads = p.batches * p.rows * row_quads;
    float4 sum = splat(0.0f);
    UNROLL_BY_FOUR
    for (int part = quad < quads ? lane : p.parts; part < p.parts; part += lanes)
        sum += AT(const float4, parts)[part * quads + quad];
    shares[THREAD] = sum;
    BARRIER();
    if (lane > 0 || quad >= quads)
        return;
    NO_UNROLL
    for (int other = 1; other < lanes; other++)
        sum += shares[THREAD + other * width];
    int row = quad / row_quads % p.rows, batch = quad / row_quads / p.rows;
    finish f = FINISH_OF(p.y);
    store_finished(&p, &f, AT(float, y), row_target(&p, batch, row), row_channel(&p, batch, row),
                   quad % row_quads * 4, sum);
}
