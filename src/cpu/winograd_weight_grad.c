/* The weight gradient by Winograd's method. The inputs and the result's gradients of a block of tiles are
 * transformed; at each point their product sums over the tiles; and the sums are transformed back to taps. Each
 * block is summed on its own and then added, which keeps the rounding error of a long sum small. There are two
 * schedules:
 *
 * - By tiles, when the sums fit in cache. Each task takes a fixed part of the tiles to a gradient of its own,
 * and those are added in order.
 * - By weights, otherwise. All threads transform a block; then each task finishes one piece of the gradient.
 *
 * Where either has too few tasks for the threads, it runs in stages, which share out the points instead. The
 * sums and their order are the same. */
#include "base/error.h"
#include "cpu/winograd.h"

enum { MOST_TILES = 256, MOST_ROWS = 96 };

typedef struct gradient {
    hd_winograd w;
    int64_t block, source_panels, target_panels, row_block;
    int64_t parts, part_tiles;
    bool in_stages;
    int64_t point_step, sum_step, worker_floats;
    size_t parts_at, tiles_at, workers_at;
    int64_t source_rows[MOST_ROWS], steps[MOST_TILES];
} gradient;

typedef struct gradient_job {
    const hd_call *call;
    const gradient *plan;
    int64_t group, first, count; /* the last two are of tiles */
    hd_points sources, targets, sums;
    bool accumulates; /* onto the sums */
    hd_target dw;
} gradient_job;

static hd_status prepare(hd_call *call, hd_error **err) {
    enum { TASK_FLOATS = 64 << 10, BLOCK_FLOATS = 4 << 20, LEAST_PART = 96, MOST_PARTS = 32 };
    gradient *g = call->state = hd_alloc(sizeof *g);
    if (!g)
        return hd_fail_memory(err);
    hd_winograd_choose(call, &g->w);
    const hd_winograd *w = &g->w;
    const int64_t width = w->micro->panel_width;
    g->source_panels = hd_ceil_div(w->sources, width);
    g->target_panels = hd_ceil_div(w->targets, width);
    const int64_t tile_floats = (g->source_panels + g->target_panels) * width;
    g->row_block = w->by_tiles || w->points <= 64 ? MOST_ROWS : 3 * width;
    if (w->by_tiles) {
        int64_t parts = 2;
        while (2 * parts <= hd_min(w->tiles / LEAST_PART, MOST_PARTS))
            parts *= 2;
        g->part_tiles = hd_ceil_div(w->tiles, parts);
        g->parts = hd_ceil_div(w->tiles, g->part_tiles);
        g->block = hd_block_within(
            g->part_tiles,
            hd_min(hd_max(TASK_FLOATS / (w->points * tile_floats), w->points > 64 ? 32 : 64), MOST_TILES), 1);
    } else {
        g->block = hd_block_within(w->tiles,
                                   hd_min(hd_max(BLOCK_FLOATS / (w->points * tile_floats), 64), MOST_TILES), 1);
    }
    g->point_step = hd_spread_step(g->block * tile_floats);
    const int64_t threads = hd_pool_threads(call->pool),
                  tasks = w->by_tiles ? g->parts * w->groups
                                      : hd_ceil_div(w->sources, g->row_block) * g->target_panels;
    g->in_stages = threads > 2 && 3 * tasks < 2 * threads;
    g->sum_step =
        hd_spread_step((w->by_tiles || g->in_stages ? g->target_panels * w->sources : g->row_block) * width);
    const bool own_tiles = w->by_tiles && !g->in_stages;
    g->worker_floats = w->points * (g->sum_step + (own_tiles ? g->point_step : 0));
    size_t *scratch = &call->scratch_bytes;
    g->workers_at = hd_scratch_add(scratch, (g->in_stages ? 1 : threads) * g->worker_floats, sizeof(float));
    g->tiles_at = hd_scratch_add(scratch, own_tiles ? 0 : w->points * g->point_step, sizeof(float));
    g->parts_at = hd_scratch_add(scratch, g->parts * hd_type_count(&call->out[0].type), sizeof(float));
    for (int64_t i = 0; i < MOST_ROWS; i++)
        g->source_rows[i] = i / width * g->block * width + i % width;
    for (int64_t i = 0; i < MOST_TILES; i++)
        g->steps[i] = i * width;
    return HD_OK;
}

static hd_points sums_of(const hd_call *call, int worker) {
    const gradient *g = call->state;
    const int64_t width = g->w.micro->panel_width;
    return (hd_points){(float *)hd_scratch_at(call, g->workers_at) + worker * g->worker_floats, g->sum_step,
                       width, g->w.sources * width};
}

static gradient_job job_on(const hd_call *call, float *points, int worker) {
    const gradient *g = call->state;
    const int64_t width = g->w.micro->panel_width, panel_step = g->block * width;
    return (gradient_job){call, g, .sources = {points, g->point_step, width, panel_step},
                          .targets = {points + g->source_panels * panel_step, g->point_step, width, panel_step},
                          .sums = sums_of(call, worker)};
}

static void load_tiles(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    const gradient_job *job = argument;
    for (int i = 0; i < 2; i++) {
        hd_image image = hd_image_of(&job->call->in[i]);
        image.channels /= job->plan->w.groups;
        hd_winograd_transform(&job->plan->w, i == 0 ? HD_TRANSFORM_INPUT : HD_TRANSFORM_EXPAND, &image,
                              &(hd_target){hd_floats(&job->call->in[i]), .origin = job->group * image.channels},
                              job->first + first, end - first, i == 0 ? &job->sources : &job->targets, first);
    }
}

/* A block of source channels times a panel of target channels, at one point. */
static void multiply(const gradient_job *job, int64_t point, int64_t row, int64_t panel, float *sums) {
    const gradient *g = job->plan;
    const float *b = job->targets.data + point * g->point_step + panel * job->targets.panel_step;
    hd_panel product = {.rows = hd_min(g->row_block, g->w.sources - row),
                        .columns = g->w.micro->panel_width,
                        .depth = job->count,
                        .a = job->sources.data + point * g->point_step + row * g->block,
                        .a_rows = g->source_rows,
                        .a_steps = g->steps,
                        .b = b,
                        .next_b = b + (g->w.by_tiles ? job->targets.panel_step : g->point_step),
                        .c = {.data = sums + point * g->sum_step},
                        .c_rows = g->steps,
                        .accumulates = job->accumulates};
    g->w.micro->multiply_panel(&product);
}

static void multiply_point(void *argument, int64_t point, int worker) {
    (void)worker;
    const gradient_job *job = argument;
    const hd_points *sums = &job->sums;
    for (int64_t row = 0; row < job->plan->w.sources; row += job->plan->row_block)
        for (int64_t panel = 0; panel < job->plan->target_panels; panel++)
            multiply(job, point, row, panel, sums->data + panel * sums->panel_step + row * sums->tile_step);
}

static void store_sources(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    gradient_job job = *(const gradient_job *)argument;
    const hd_winograd *w = &job.plan->w;
    job.dw.origin += first * w->taps * w->groups * w->targets;
    job.sums.data += first * job.sums.tile_step;
    hd_winograd_store_weights(w, job.dw, end - first, w->targets, &job.sums);
}

/* The pool of these three may be NULL. */
static void load_block(gradient_job *job, hd_pool *pool, int64_t end) {
    const hd_winograd *w = &job->plan->w;
    job->count = hd_min(job->plan->block, end - job->first);
    hd_parallel_ranges(pool, job->count, 2 * w->points * (w->sources + w->targets), load_tiles, job);
}

static void store_sums(gradient_job *job, hd_pool *pool) {
    const hd_winograd *w = &job->plan->w;
    hd_parallel_ranges(pool, w->sources, 2 * w->points * w->targets, store_sources, job);
}

static void sum_part(gradient_job job, hd_pool *pool, int64_t part) {
    const gradient *g = job.plan;
    const int64_t end = hd_min((part + 1) * g->part_tiles, g->w.tiles);
    for (job.first = part * g->part_tiles; job.first < end; job.first += g->block, job.accumulates = true) {
        load_block(&job, pool, end);
        hd_pool_run(pool, g->w.points, multiply_point, &job);
    }
    job.dw = (hd_target){hd_scratch_at(job.call, g->parts_at),
                         .origin = part * hd_type_count(&job.call->out[0].type) + job.group * g->w.targets};
    store_sums(&job, pool);
}

static void sum_part_alone(void *argument, int64_t task, int worker) {
    const hd_call *call = argument;
    const gradient *g = call->state;
    gradient_job job = job_on(call, sums_of(call, worker).data + g->w.points * g->sum_step, worker);
    job.group = task % g->w.groups;
    sum_part(job, NULL, task / g->w.groups);
}

static void finish_block(void *argument, int64_t task, int worker) {
    const gradient_job *job = argument;
    const gradient *g = job->plan;
    const hd_winograd *w = &g->w;
    const hd_points sums = sums_of(job->call, worker);
    const int64_t panel = task % g->target_panels, row = task / g->target_panels * g->row_block,
                  column = panel * sums.tile_step;
    for (int64_t point = 0; point < w->points; point++)
        multiply(job, point, row, panel, sums.data);
    hd_target dw = job->dw;
    dw.origin += row * w->taps * w->groups * w->targets + column;
    hd_winograd_store_weights(w, dw, hd_min(g->row_block, w->sources - row),
                              hd_min(sums.tile_step, w->targets - column), &sums);
}

static void sum_by_weights(gradient_job job) {
    const gradient *g = job.plan;
    const hd_winograd *w = &g->w;
    hd_pool *pool = job.call->pool;
    job.dw = (hd_target){hd_floats(&job.call->out[0]), .origin = job.group * w->targets};
    const hd_finish onto_earlier = {.residual = job.dw.data};
    for (; job.first < w->tiles; job.first += g->block, job.dw.finish = &onto_earlier) {
        load_block(&job, pool, w->tiles);
        if (g->in_stages) {
            hd_pool_run(pool, w->points, multiply_point, &job);
            store_sums(&job, pool);
        } else {
            hd_pool_run(pool, hd_ceil_div(w->sources, g->row_block) * g->target_panels, finish_block, &job);
        }
    }
}

static hd_status run(const hd_call *call, hd_error **err) {
    (void)err;
    const gradient *g = call->state;
    const hd_winograd *w = &g->w;
    if (w->by_tiles && !g->in_stages)
        hd_pool_run(call->pool, g->parts * w->groups, sum_part_alone, (void *)call);
    for (gradient_job job = job_on(call, hd_scratch_at(call, g->tiles_at), 0); job.group < w->groups;
         job.group++) {
        if (!w->by_tiles)
            sum_by_weights(job);
        for (int64_t part = 0; g->in_stages && part < g->parts; part++)
            sum_part(job, call->pool, part);
    }
    if (w->by_tiles)
        hd_add_parts(call, hd_scratch_at(call, g->parts_at), g->parts, hd_type_count(&call->out[0].type),
                     hd_floats(&call->out[0]));
    return HD_OK;
}

const hd_kernel *hd_choose_winograd_weight_grad(hd_call *call) {
    static const hd_kernel kernel = {"winograd", prepare, run, .flushes_denormals = true};
    hd_winograd w;
    if (call->is.op != &hd_op_conv_weight_grad || !hd_winograd_choose(call, &w))
        return NULL;
    hd_set_channel_last(&call->in[0]);
    hd_set_channel_last(&call->in[1]);
    hd_set_axis_fastest(&call->out[0], 0);
    return &kernel;
}
