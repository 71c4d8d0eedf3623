#include "cpu/gemm.h"

#include "base/error.h"
#include "base/random.h"

/* A panel of B stays in L1 while a block of A streams from L2. */
enum { MOST_DEPTH = 320, MOST_ROWS = 144, MOST_COLUMNS = 256 };
/* Of a tally. It is a whole number of tiles in every instruction set. */
enum { PATCH_ROWS = 24 };

typedef struct gemm_job {
    const hd_gemm *gemm;
    const float *a, *b;
    float *c, *packed, *parts;
    const hd_finish *finish;
    float *staged;
    hd_tally tally;
} gemm_job;

static int64_t padded_columns(const hd_gemm *g) {
    return hd_round_up(g->columns, g->micro->panel_width);
}

/* This fixes the order of the sums, so it must not look at the number of threads. */
static void cut_depth(hd_gemm *g) {
    enum { ENOUGH_TASKS = 32, LEAST_PART = 512, LONG_PART = 2048, MOST_PARTIAL_SUMS = 1 << 20 };
    int64_t tasks = g->batches * hd_ceil_div(g->rows, 48) * hd_ceil_div(g->columns, 16);
    int64_t to_fill_cores = hd_min(hd_ceil_div(ENOUGH_TASKS, tasks), g->depth / LEAST_PART);
    /* Where the sum is far longer than the result is wide, parts also read each operand only once. */
    int64_t to_stay_in_cache = hd_min(g->depth / hd_max(LONG_PART, 2 * hd_max(g->rows, g->columns)),
                                      MOST_PARTIAL_SUMS / (g->batches * g->rows * g->columns));
    g->part_depth = hd_block_size(g->depth, hd_max(to_fill_cores, to_stay_in_cache), 8);
    g->parts = hd_max(hd_ceil_div(g->depth, g->part_depth), 1);
    g->depth_block = hd_block_within(g->part_depth, MOST_DEPTH, 8);
}

static void cut_result(hd_gemm *g, int threads, int64_t row_unit) {
    enum { TASKS_A_THREAD = 8, LEAST_WORK = 1 << 18 /* multiply-adds */ };
    const int64_t tile = g->micro->tile_rows, panel = g->micro->panel_width;
    g->row_block = hd_block_within(g->rows, MOST_ROWS, row_unit);
    g->column_block = hd_block_within(g->columns, MOST_COLUMNS, panel);
    for (;;) {
        int64_t row_blocks = hd_ceil_div(g->rows, g->row_block),
                column_blocks = hd_ceil_div(g->columns, g->column_block);
        int64_t tasks = g->batches * g->parts * row_blocks * column_blocks;
        if (threads == 1 || tasks >= TASKS_A_THREAD * threads ||
            g->row_block * g->column_block * g->part_depth < 2 * LEAST_WORK)
            return;
        /* Cut the side of the larger operand, so that each thread reads its own share of it. */
        bool by_rows = g->rows > g->columns && g->row_block > 8 * tile;
        if (!by_rows && g->column_block > panel)
            g->column_block = hd_block_size(g->column_block, 2, panel);
        else if (by_rows || (tasks < 2 * threads && g->row_block > hd_max(2 * tile, row_unit)))
            g->row_block = hd_block_size(g->row_block, 2, row_unit);
        else
            return;
    }
}

static int64_t staged_size(const hd_gemm *g) {
    return hd_round_up(g->row_block, g->micro->panel_width) * g->depth_block;
}

/* A transposed A, as in the gradient of weights, has each step of the sum in a cache line of its own. If those
 * are a multiple of a large power of two apart, they all compete for a few sets of the cache. */
static void plan_staging(hd_gemm *g, int threads, size_t *scratch_bytes) {
    enum { CROWDED_STEP = 256, LEAST_PANELS = 4 };
    g->stages_a = g->a.rows.rank == 1 && g->a.rows.steps[0] == 1 && g->a.depth.rank == 1 &&
                  g->a.depth.steps[0] % CROWDED_STEP == 0 &&
                  g->column_block >= LEAST_PANELS * g->micro->panel_width;
    if (g->stages_a)
        g->staged_at = hd_scratch_add(scratch_bytes, threads * staged_size(g), sizeof(float));
}

/* Packs these columns of depth first .. first+count-1. */
static void pack(const gemm_job *job, int64_t batch, int64_t first, int64_t count, int64_t column,
                 int64_t columns, float *panels, int64_t panel_step) {
    const hd_gemm_b *b = &job->gemm->b;
    int64_t steps[MOST_DEPTH];
    hd_walk_offsets(&b->depth, first, count, steps);
    const float *source = job->b + b->origin + hd_walk_offset(&b->batches, batch) + column * b->column_step;
    job->gemm->micro->pack_panels(panels, panel_step, source, steps, count, b->column_step, columns);
}

static float *packed_panel(const gemm_job *job, int64_t batch, int64_t column, int64_t depth) {
    const hd_gemm *g = job->gemm;
    return job->packed + (batch * padded_columns(g) + column) * g->depth + depth * g->micro->panel_width;
}

static void pack_pieces(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    const gemm_job *job = argument;
    const hd_gemm *g = job->gemm;
    int64_t width = g->micro->panel_width, panels = hd_ceil_div(g->columns, width),
            pieces = hd_ceil_div(g->depth, MOST_DEPTH);
    for (int64_t i = first; i < end; i++) {
        int64_t depth = i % pieces * MOST_DEPTH, column = i / pieces % panels * width,
                batch = i / pieces / panels;
        pack(job, batch, depth, hd_min(MOST_DEPTH, g->depth - depth), column,
             hd_min(width, g->columns - column), packed_panel(job, batch, column, depth), 0);
    }
}

static void pack_whole(gemm_job *job, hd_pool *pool) {
    const hd_gemm *g = job->gemm;
    int64_t width = g->micro->panel_width;
    hd_parallel_ranges(pool, g->batches * hd_ceil_div(g->columns, width) * hd_ceil_div(g->depth, MOST_DEPTH),
                       hd_min(g->depth, MOST_DEPTH) * width, pack_pieces, job);
}

static hd_status pack_constant(hd_gemm *g, const hd_view *b, size_t bytes, hd_pool *pool, hd_error **err) {
    int64_t sizes[] = {b->offset, g->batches, g->columns, g->depth, g->micro->panel_width};
    uint64_t key = hd_hash_bytes(hd_hash_bytes(0, sizes, sizeof sizes), &g->b, sizeof g->b);
    g->packed_once = hd_storage_recall(b->storage, key);
    if (g->packed_once)
        return HD_OK;
    HD_TRY(hd_storage_create(NULL, bytes, &g->packed_once, err));
    pack_whole(&(gemm_job){.gemm = g, .b = hd_floats(b), .packed = g->packed_once->address}, pool);
    hd_storage_remember(b->storage, key, g->packed_once);
    return HD_OK;
}

hd_status hd_gemm_prepare_panels(hd_gemm *g, const hd_call *call, int b_input, size_t *scratch_bytes,
                                 hd_error **err) {
    g->micro = hd_micro_of(call);
    int64_t count = g->batches * padded_columns(g) * g->depth;
    if (call->constant_inputs & HD_IN(b_input))
        return pack_constant(g, &call->in[b_input], (size_t)count * sizeof(float), call->pool, err);
    g->packed_at = hd_scratch_add(scratch_bytes, count, sizeof(float));
    return HD_OK;
}

float *hd_gemm_panels(const hd_gemm *g, const hd_call *call, const float *b) {
    if (g->packed_once)
        return g->packed_once->address;
    gemm_job job = {.gemm = g, .b = b, .packed = hd_scratch_at(call, g->packed_at)};
    if (!g->packs_in_tasks)
        pack_whole(&job, call->pool);
    return job.packed;
}

hd_status hd_gemm_prepare(hd_gemm *g, const hd_call *call, int b_input, size_t *scratch_bytes, hd_error **err) {
    int threads = hd_pool_threads(call->pool);
    g->micro = hd_micro_of(call);
    cut_depth(g);
    cut_result(g, threads, hd_wants_moments(call) ? PATCH_ROWS : g->micro->tile_rows);
    plan_staging(g, threads, scratch_bytes);
    if (g->parts > 1)
        g->parts_at =
            hd_scratch_add(scratch_bytes, g->batches * g->parts * g->rows * g->columns, sizeof(float));
    /* Packing anew for each block of rows keeps the panels in cache, and is cheap unless it transposes. */
    g->packs_in_tasks = !(call->constant_inputs & HD_IN(b_input)) &&
                        (g->rows <= g->row_block || (g->b.column_step == 1 && g->depth > g->rows));
    if (!g->packs_in_tasks)
        return hd_gemm_prepare_panels(g, call, b_input, scratch_bytes, err);
    g->packed_at = hd_scratch_add(scratch_bytes, threads * g->depth_block * g->column_block, sizeof(float));
    return HD_OK;
}

int64_t hd_gemm_patches(const hd_gemm *g) {
    return g->parts > 1 ? 0 : hd_ceil_div(g->rows, PATCH_ROWS);
}

void hd_gemm_release(hd_gemm *gemm) {
    hd_storage_release(gemm->packed_once);
    gemm->packed_once = NULL;
}

typedef struct block {
    int64_t batch, part, row, column;
} block;

/* Neighbouring tasks, which go to one thread, share the larger operand. */
static block block_of_task(const hd_gemm *g, int64_t task) {
    int64_t row_blocks = hd_ceil_div(g->rows, g->row_block),
            column_blocks = hd_ceil_div(g->columns, g->column_block);
    int64_t within = task % (row_blocks * column_blocks), sum = task / (row_blocks * column_blocks);
    bool rows_outside = g->rows > g->columns;
    return (block){sum / g->parts, sum % g->parts,
                   (rows_outside ? within / column_blocks : within % row_blocks) * g->row_block,
                   (rows_outside ? within % column_blocks : within / row_blocks) * g->column_block};
}

static hd_target target_of(const gemm_job *job, int64_t batch) {
    const hd_gemm *g = job->gemm;
    return (hd_target){job->c, g->c.origin + hd_walk_offset(&g->c.batches, batch), batch * g->batch_columns,
                       job->finish};
}

/* Packs a block of A as B is packed, and makes its offsets those of the copy. */
static const float *stage_a(const gemm_job *job, int worker, const float *a, const hd_panel *panel,
                            int64_t a_rows[], int64_t a_steps[]) {
    const int64_t width = job->gemm->micro->panel_width;
    float *staged = job->staged + worker * staged_size(job->gemm);
    job->gemm->micro->pack_panels(staged, panel->depth * width, a, a_steps, panel->depth, 1, panel->rows);
    for (int64_t i = 0; i < panel->rows; i++)
        a_rows[i] = i / width * panel->depth * width + i % width;
    for (int64_t k = 0; k < panel->depth; k++)
        a_steps[k] = k * width;
    return staged;
}

static void tally_block(const gemm_job *job, const block *at, int64_t columns, const hd_panel *panel) {
    const hd_target target = target_of(job, at->batch);
    const int64_t *rows = panel->c_rows;
    hd_patch patch = {.channels = columns, {1, 1}, {0, 0, panel->rows > 1 ? rows[1] - rows[0] : 0}};
    for (int64_t row = 0; row < panel->rows; row += PATCH_ROWS) {
        patch.x = target.data + target.origin + at->column + rows[row];
        patch.sizes[2] = hd_min(PATCH_ROWS, panel->rows - row);
        hd_tally_patch(job->gemm->micro, &job->tally, (at->row + row) / PATCH_ROWS, target.column + at->column,
                       &patch);
    }
}

static void multiply_block(void *argument, int64_t task, int worker) {
    const gemm_job *job = argument;
    const hd_gemm *g = job->gemm;
    const block at = block_of_task(g, task);
    const int64_t width = g->micro->panel_width, column_end = hd_min(at.column + g->column_block, g->columns);
    const int64_t first = at.part * g->part_depth, end = hd_min(first + g->part_depth, g->depth);
    int64_t a_rows[MOST_ROWS], c_rows[MOST_ROWS], a_steps[MOST_DEPTH];
    hd_panel panel = {.rows = hd_min(g->row_block, g->rows - at.row),
                      .a = job->a,
                      .a_rows = a_rows,
                      .a_steps = a_steps,
                      .c_rows = c_rows};
    hd_walk_offsets(&g->a.rows, at.row, panel.rows, a_rows);
    panel.a += g->a.origin + hd_walk_offset(&g->a.batches, at.batch);
    const float *const a = panel.a;
    hd_target target = target_of(job, at.batch);
    if (g->parts > 1) {
        target =
            (hd_target){.data = job->parts, .origin = (at.batch * g->parts + at.part) * g->rows * g->columns};
        for (int64_t i = 0; i < panel.rows; i++)
            c_rows[i] = (at.row + i) * g->columns;
    } else {
        hd_walk_offsets(&g->c.rows, at.row, panel.rows, c_rows);
    }
    int64_t depth = first;
    do { /* once even with no depth, which stores the finish of zero */
        panel.depth = hd_min(g->depth_block, end - depth);
        panel.accumulates = depth > first;
        bool last = depth + panel.depth == end;
        if (panel.depth > 0)
            hd_walk_offsets(&g->a.depth, depth, panel.depth, a_steps);
        if (g->stages_a)
            panel.a = stage_a(job, worker, a + at.row, &panel, a_rows, a_steps);
        int64_t panel_step = (g->packs_in_tasks ? panel.depth : g->depth) * width;
        float *panels = g->packs_in_tasks ? job->packed + worker * g->depth_block * g->column_block
                                          : packed_panel(job, at.batch, at.column, depth);
        if (g->packs_in_tasks && panel.depth > 0)
            pack(job, at.batch, depth, panel.depth, at.column, column_end - at.column, panels, panel_step);
        panel.b = panels;
        for (int64_t column = at.column; column < column_end; column += width, panel.b += panel_step) {
            panel.columns = hd_min(width, column_end - column);
            /* After the last panel comes the first, further down, or else the next task's. */
            bool wraps = column + width >= column_end && !g->packs_in_tasks;
            panel.next_b = wraps ? (last ? panel.b : panels) + panel.depth * width : panel.b + panel_step;
            panel.c = (hd_target){target.data, target.origin + column, target.column + column,
                                  last ? target.finish : NULL};
            g->micro->multiply_panel(&panel);
        }
        depth += panel.depth;
    } while (depth < end);
    if (job->tally.sums)
        tally_block(job, &at, column_end - at.column, &panel);
}

static void add_parts(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    const gemm_job *job = argument;
    const hd_gemm *g = job->gemm;
    for (int64_t i = first; i < end; i++) {
        int64_t batch = i / g->rows, row = i % g->rows;
        hd_target target = target_of(job, batch);
        target.origin += hd_walk_offset(&g->c.rows, row);
        const float *parts = job->parts + (batch * g->parts * g->rows + row) * g->columns;
        g->micro->finish_rows(&target, 0, &(hd_parts){parts, 1, g->columns, 0, g->parts, g->rows * g->columns});
    }
}

void hd_gemm_run(const hd_gemm *g, const hd_call *call, const float *a, const float *b, float *c,
                 const hd_finish *finish) {
    float *parts = hd_scratch_at(call, g->parts_at), *staged = hd_scratch_at(call, g->staged_at);
    gemm_job job = {
        g, a, b, c, hd_gemm_panels(g, call, b), parts, finish, staged, hd_bind_tally(call, g->tally)};
    int64_t blocks = hd_ceil_div(g->rows, g->row_block) * hd_ceil_div(g->columns, g->column_block);
    hd_pool_run(call->pool, g->batches * g->parts * blocks, multiply_block, &job);
    if (g->parts > 1)
        hd_parallel_ranges(call->pool, g->batches * g->rows, g->parts * g->columns, add_parts, &job);
    hd_conclude_tally(call, &job.tally);
}
