/* Forward and transposed convolution by Winograd's method. The transformed weights are up to seven times the
 * size of the plain ones, so there are two schedules:
 *
 * - By tiles, when the transformed weights fit in cache. They are made first. Each task
 *   takes a few tiles from input to result, in its own scratch.
 * - By weights, otherwise. All threads transform a block of tiles. Then each task takes one panel of target
 * channels, and transforms its weights piece by piece as it multiplies by them, so that only plain weights come
 * from memory.
 *
 * With more threads than those have tasks, a panel's points are shared out too, and its results are stored in a
 * further stage. No sum changes its order.
 *
 * Constant weights are transformed once and kept, unless streaming them would cost more than making them. */
#include "base/error.h"
#include "base/random.h"
#include "cpu/gemm.h"
#include "cpu/winograd.h"

enum { MOST_TILES = 96, MOST_DEPTH = 256 };

typedef struct convolution {
    hd_winograd w;
    hd_gemm plain;           /* only packs the weights */
    hd_storage *transformed; /* if they are kept */
    hd_finish finish;
    hd_tally tally;
    int64_t panels, block, depth_block;
    bool by_tiles;
    int64_t slices, shares; /* by weights: the tasks among which a panel's points, and its tiles, are divided */
    int64_t source_step, target_step, weight_step; /* from point to point */
    int64_t worker_floats;
    size_t weights_at, sources_at, targets_at, workers_at;
    int64_t rows[MOST_TILES], depth_steps[MOST_DEPTH];
} convolution;

typedef struct conv_job {
    const hd_call *call;
    const convolution *plan;
    const float *plain;
    float *transformed;
    hd_finish finish;
    int64_t group, first, count; /* the last two are of tiles */
    hd_points sources, targets;
    hd_tally tally;
} conv_job;

static int64_t source_floats(const convolution *c) {
    return c->block * hd_round_up(c->w.sources, c->w.micro->panel_width);
}

static int64_t transformed_floats(const convolution *c) {
    return c->w.points * c->w.sources * c->panels * c->w.micro->panel_width;
}

/* Before the products, or else piece by piece among them. */
static bool transforms_weights_first(const hd_winograd *w) {
    return w->by_tiles || w->keeps_weights;
}

/* By tiles. Weights that are not kept have room for one group. */
static int64_t groups_at_once(const hd_winograd *w) {
    return w->keeps_weights ? w->groups : 1;
}

static void schedule_by_tiles(convolution *c, int threads) {
    enum { TASK_FLOATS = 64 << 10 };
    const hd_winograd *w = &c->w;
    const int64_t width = w->micro->panel_width, tile_rows = w->micro->tile_rows;
    const int64_t channels = hd_round_up(hd_max(w->sources, w->targets), width);
    /* Each task reads all the weights, which more rows repay once those no longer stay in L2. */
    int64_t least = transformed_floats(c) > 4 * TASK_FLOATS && w->points <= 64 ? 4 : 2;
    int64_t most = hd_min(hd_max(TASK_FLOATS / (w->points * channels * tile_rows), least), 8) * tile_rows;
    int64_t tasks = hd_round_up(hd_max(w->tiles / most, 1), hd_ceil_div(threads, groups_at_once(w)));
    c->block = hd_min(hd_block_size(w->tiles, tasks, tasks >= 8 * threads ? tile_rows : 1), MOST_TILES);
    c->depth_block = hd_block_within(w->sources, MOST_DEPTH, width);
    c->source_step = c->target_step = hd_spread_step(c->block * channels);
    c->worker_floats =
        (w->points + 1) * c->source_step; /* a point's result replaces the input of the one before */
}

static void schedule_by_weights(convolution *c, int threads) {
    enum { BLOCK_FLOATS = 2 << 20, LEAST_BLOCK = 32, PIECE_FLOATS = 80 << 10 };
    const hd_winograd *w = &c->w;
    const int64_t width = w->micro->panel_width, plane = w->points / hd_winograd_planes(w);
    c->block = hd_block_within(
        w->tiles, hd_min(hd_max(BLOCK_FLOATS / (w->points * w->sources), LEAST_BLOCK), MOST_TILES), 1);
    const int64_t wanted = hd_ceil_div(threads > 2 ? 2 * threads : threads, c->panels);
    if (threads > 2 && wanted > 1)
        c->slices = hd_min(wanted, transforms_weights_first(w) ? w->points : hd_winograd_planes(w));
    c->shares = hd_min(hd_ceil_div(threads, c->panels * c->slices), hd_ceil_div(c->block, w->micro->tile_rows));
    c->source_step = hd_spread_step(source_floats(c));
    c->target_step = hd_spread_step(c->block * width);
    c->worker_floats = c->slices > 1 ? 0 : w->points * c->target_step;
    if (transforms_weights_first(w)) {
        c->depth_block = hd_block_within(w->sources, MOST_DEPTH, width);
    } else {
        c->depth_block = hd_block_within(
            w->sources, hd_min(hd_max(PIECE_FLOATS / (plane * width * width), 1) * width, MOST_DEPTH), width);
        c->weight_step = hd_spread_step(c->depth_block * width);
        c->worker_floats += plane * c->weight_step;
    }
}

static const float *plain_weights(const conv_job *job, int64_t panel, int64_t channel) {
    const hd_winograd *w = &job->plan->w;
    panel += job->group * job->plan->panels;
    return job->plain + (panel * w->sources + channel) * w->taps * w->micro->panel_width;
}

static float *kept_weights(const convolution *c, int64_t group) {
    return (float *)c->transformed->address + group * c->w.points * c->weight_step;
}

static void transform_plane(void *argument, int64_t task, int worker) {
    (void)worker;
    const conv_job *job = argument;
    const convolution *c = job->plan;
    int64_t planes = hd_winograd_planes(&c->w), plane = task % planes, panel = task / planes;
    float *to = job->transformed + plane * (c->w.points / planes) * c->weight_step;
    hd_winograd_load_weights(&c->w, plain_weights(job, panel, 0), hd_is_transposed_conv(job->call),
                             c->w.sources, plane, to + panel * c->w.sources * c->w.micro->panel_width,
                             c->weight_step);
}

static void transform_all_weights(conv_job *job) {
    hd_pool_run(job->call->pool, job->plan->panels * hd_winograd_planes(&job->plan->w), transform_plane, job);
}

static hd_status keep_transformed(convolution *c, const hd_call *call, hd_error **err) {
    const hd_view *weights = &call->in[1];
    const hd_winograd_axis *axes = c->w.axes;
    int64_t facts[] = {weights->offset, (intptr_t)c->w.micro, hd_is_transposed_conv(call),
                       c->w.groups,     c->w.sources,         c->w.targets,
                       axes[0].taps,    axes[1].taps,         axes[2].taps,
                       axes[0].points,  axes[1].points,       axes[2].points};
    uint64_t key = hd_hash_bytes(0, facts, sizeof facts);
    c->transformed = hd_storage_recall(weights->storage, key);
    if (c->transformed)
        return HD_OK;
    HD_TRY(hd_storage_create(NULL, (size_t)(c->w.groups * c->w.points * c->weight_step) * sizeof(float),
                             &c->transformed, err));
    HD_TRY(hd_gemm_prepare_panels(&c->plain, call, 1, &(size_t){0}, err));
    for (conv_job job = {call, c, .plain = hd_gemm_panels(&c->plain, call, NULL)}; job.group < c->w.groups;
         job.group++) {
        job.transformed = kept_weights(c, job.group);
        transform_all_weights(&job);
    }
    hd_storage_remember(weights->storage, key, c->transformed);
    return HD_OK;
}

static void describe_weights(convolution *c, bool transposed) {
    const hd_winograd *w = &c->w;
    c->plain = (hd_gemm){.batches = w->groups, .columns = w->targets, .depth = w->sources * w->taps};
    c->plain.b.column_step = transposed ? w->taps : w->sources * w->taps;
    hd_walk_add(&c->plain.b.batches, w->groups, w->sources * w->targets * w->taps);
    hd_walk_add(&c->plain.b.depth, w->sources, transposed ? w->targets * w->taps : w->taps);
    hd_walk_add(&c->plain.b.depth, w->taps, 1);
}

static hd_status prepare(hd_call *call, hd_error **err) {
    convolution *c = call->state = hd_alloc(sizeof *c);
    if (!c)
        return hd_fail_memory(err);
    hd_winograd_choose(call, &c->w);
    const hd_winograd *w = &c->w;
    const int64_t width = w->micro->panel_width;
    const int threads = hd_pool_threads(call->pool);
    c->finish = hd_plan_finish(call);
    c->panels = hd_ceil_div(w->targets, width);
    c->weight_step = hd_spread_step(c->panels * w->sources * width);
    c->slices = 1;
    c->by_tiles = w->by_tiles && w->tiles * groups_at_once(w) >= (threads - 2) * w->micro->tile_rows;
    (c->by_tiles ? schedule_by_tiles : schedule_by_weights)(c, threads);
    for (int64_t i = 0; i < c->block; i++)
        c->rows[i] = i * width;
    for (int64_t k = 0; k < c->depth_block; k++)
        c->depth_steps[k] = k / width * c->block * width + k % width;
    describe_weights(c, hd_is_transposed_conv(call));
    size_t *scratch = &call->scratch_bytes;
    c->workers_at = hd_scratch_add(scratch, threads * c->worker_floats, sizeof(float));
    if (w->by_tiles && !w->keeps_weights)
        c->weights_at = hd_scratch_add(scratch, w->points * c->weight_step, sizeof(float));
    if (!c->by_tiles)
        c->sources_at = hd_scratch_add(scratch, w->points * c->source_step, sizeof(float));
    if (c->slices > 1)
        c->targets_at = hd_scratch_add(scratch, c->panels * w->points * c->target_step, sizeof(float));
    c->tally = hd_plan_tally(call, w->tiles);
    if (w->keeps_weights)
        return keep_transformed(c, call, err);
    return hd_gemm_prepare_panels(&c->plain, call, 1, &call->scratch_bytes, err);
}

static hd_points points_at(const convolution *c, float *data, int64_t point_step) {
    return (hd_points){data, point_step, c->w.micro->panel_width, c->block * c->w.micro->panel_width};
}

static float *worker_scratch(const conv_job *job, int worker) {
    return (float *)hd_scratch_at(job->call, job->plan->workers_at) + worker * job->plan->worker_floats;
}

/* Into panel `panel` of job->targets. */
static void multiply(const conv_job *job, int64_t point, int64_t panel, int64_t channel, const float *b,
                     const float *next) {
    const convolution *c = job->plan;
    const hd_micro *micro = c->w.micro;
    hd_panel product = {
        .rows = job->count,
        .columns = micro->panel_width,
        .depth = hd_min(c->depth_block, c->w.sources - channel),
        .a = job->sources.data + point * c->source_step + channel * c->block,
        .a_rows = c->rows,
        .a_steps = c->depth_steps,
        .b = b,
        .next_b = next,
        .c = {.data = job->targets.data, .origin = point * c->target_step + panel * job->targets.panel_step},
        .c_rows = c->rows,
        .accumulates = channel > 0,
        .next_a = c->source_step - c->rows[hd_max(job->count - micro->tile_rows, 0)]};
    micro->multiply_panel(&product);
}

/* These channels of the tiles in these slots. */
static void load_channels(const conv_job *job, int64_t channel, int64_t channels, int64_t slot, int64_t slots) {
    const hd_winograd *w = &job->plan->w;
    hd_image image = hd_image_of(&job->call->in[0]);
    image.channels = hd_min(channels, w->sources - channel);
    hd_target x = {hd_floats(&job->call->in[0]), .origin = job->group * w->sources + channel};
    hd_points to = job->sources;
    to.data += channel / w->micro->panel_width * to.panel_step;
    hd_winograd_transform(w, HD_TRANSFORM_INPUT, &image, &x, job->first + slot, slots, &to, slot);
}

static void load_inputs(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    const conv_job *job = argument;
    load_channels(job, 0, job->plan->w.sources, first, end - first);
}

/* With few tiles, each panel of each tile is an item. */
static void load_panels(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    const conv_job *job = argument;
    const int64_t width = job->plan->w.micro->panel_width;
    for (int64_t item = first; item < end; item++)
        load_channels(job, item / job->count * width, width, item % job->count, 1);
}

static void store_results(const conv_job *job, int64_t channel, int64_t channels) {
    hd_image image = hd_image_of(&job->call->out[0]);
    image.channels = hd_min(channels, job->plan->w.targets - channel);
    channel += job->group * job->plan->w.targets;
    hd_target y = {hd_floats(&job->call->out[0]), channel, channel,
                   hd_does_anything(&job->finish) ? &job->finish : NULL};
    hd_winograd_transform(&job->plan->w, HD_TRANSFORM_CONTRACT, &image, &y, job->first, job->count,
                          &job->targets, 0);
    if (job->tally.sums)
        hd_winograd_tally(&job->plan->w, &image, &y, job->first, job->count, &job->tally);
}

/* By weights that are all transformed. The results of `panels` panels go to the first of job->targets. */
static void multiply_panels(const conv_job *job, int64_t first, int64_t panels, int64_t slice) {
    const convolution *c = job->plan;
    const int64_t width = c->w.micro->panel_width, floats = panels * c->w.sources * width;
    for (int64_t point = c->w.points * slice / c->slices; point < c->w.points * (slice + 1) / c->slices;
         point++) {
        const float *b = job->transformed + point * c->weight_step + first * c->w.sources * width,
                    *end = b + floats;
        for (int64_t panel = 0; panel < panels; panel++)
            for (int64_t channel = 0; channel < c->w.sources; channel += c->depth_block) {
                const float *after = b + hd_min(c->depth_block, c->w.sources - channel) * width;
                bool leaps = after == end && point + 1 < c->w.points;
                multiply(job, point, panel, channel, b, leaps ? end - floats + c->weight_step : after);
                b = after;
            }
    }
}

/* By one panel of plain weights, which are transformed a piece at a time. */
static void multiply_plain(const conv_job *job, int64_t panel, int64_t slice, float *piece) {
    const convolution *c = job->plan;
    const hd_winograd *w = &c->w;
    const int64_t width = w->micro->panel_width, planes = hd_winograd_planes(w);
    for (int64_t channel = 0; channel < w->sources; channel += c->depth_block) {
        int64_t depth = hd_min(c->depth_block, w->sources - channel);
        const float *plain = plain_weights(job, panel, channel), *next = plain + depth * w->taps * width;
        for (int64_t plane = planes * slice / c->slices; plane < planes * (slice + 1) / c->slices; plane++) {
            hd_winograd_load_weights(w, plain, hd_is_transposed_conv(job->call), depth, plane, piece,
                                     c->weight_step);
            /* Between them, the products fetch the next piece's plain weights. */
            for (int64_t i = 0, point = plane * (w->points / planes); i < w->points / planes; i++, point++)
                multiply(job, point, 0, channel, piece + i * c->weight_step,
                         next + depth * w->taps * point / w->points * width);
        }
    }
}

static void convolve_tiles(void *argument, int64_t task, int worker) {
    conv_job job = *(const conv_job *)argument;
    const convolution *c = job.plan;
    const int64_t blocks = hd_ceil_div(c->w.tiles, c->block);
    if (c->transformed) {
        job.group = task / blocks;
        job.transformed = kept_weights(c, job.group);
    }
    job.first = task % blocks * c->block;
    job.count = hd_min(c->block, c->w.tiles - job.first);
    job.targets = points_at(c, worker_scratch(&job, worker), c->target_step);
    job.sources = points_at(c, job.targets.data + c->target_step, c->source_step);
    load_inputs(&job, 0, job.count, worker);
    multiply_panels(&job, 0, c->panels, 0);
    store_results(&job, 0, c->w.targets);
}

/* Of a panel whose points are shared out. */
static hd_points shared_targets(const conv_job *job, int64_t panel, int64_t slot) {
    const convolution *c = job->plan;
    float *all = hd_scratch_at(job->call, c->targets_at);
    return points_at(c, all + panel * c->w.points * c->target_step + slot * c->w.micro->panel_width,
                     c->target_step);
}

static void convolve_panel(void *argument, int64_t task, int worker) {
    conv_job job = *(const conv_job *)argument;
    const convolution *c = job.plan;
    const int64_t width = c->w.micro->panel_width, share = task % c->shares;
    const int64_t slice = task / c->shares % c->slices, panel = task / c->shares / c->slices,
                  skipped = job.count * share / c->shares;
    float *own = worker_scratch(&job, worker);
    job.first += skipped;
    job.count = job.count * (share + 1) / c->shares - skipped;
    job.sources.data += skipped * width;
    job.targets = c->slices > 1 ? shared_targets(&job, panel, skipped) : points_at(c, own, c->target_step);
    if (job.count == 0)
        return;
    if (transforms_weights_first(&c->w))
        multiply_panels(&job, panel, 1, slice);
    else
        multiply_plain(&job, panel, slice, own + (c->slices > 1 ? 0 : c->w.points * c->target_step));
    if (c->slices == 1)
        store_results(&job, panel * width, width);
}

static void store_panels(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    const conv_job *all = argument;
    const int64_t width = all->plan->w.micro->panel_width;
    conv_job job = *all;
    job.count = 1;
    for (int64_t item = first; item < end; item++) {
        job.first = all->first + item % all->count;
        job.targets = shared_targets(all, item / all->count, item % all->count);
        store_results(&job, item / all->count * width, width);
    }
}

static void convolve_group(conv_job job) {
    const hd_call *call = job.call;
    const convolution *c = job.plan;
    const hd_winograd *w = &c->w;
    job.transformed = c->transformed ? kept_weights(c, job.group) : hd_scratch_at(call, c->weights_at);
    if (w->by_tiles && !c->transformed)
        transform_all_weights(&job);
    if (c->by_tiles) {
        hd_pool_run(call->pool, groups_at_once(w) * hd_ceil_div(w->tiles, c->block), convolve_tiles, &job);
        return;
    }
    const int64_t width = w->micro->panel_width, panel_work = 4 * w->points * width;
    for (; job.first < w->tiles; job.first += c->block) {
        job.count = hd_min(c->block, w->tiles - job.first);
        if (job.count < hd_pool_threads(call->pool))
            hd_parallel_ranges(call->pool, job.count * hd_ceil_div(w->sources, width), panel_work, load_panels,
                               &job);
        else
            hd_parallel_ranges(call->pool, job.count, 2 * w->points * w->sources, load_inputs, &job);
        hd_pool_run(call->pool, c->panels * c->slices * c->shares, convolve_panel, &job);
        if (c->slices > 1)
            hd_parallel_ranges(call->pool, job.count * c->panels, panel_work, store_panels, &job);
    }
}

static hd_status run(const hd_call *call, hd_error **err) {
    (void)err;
    const convolution *c = call->state;
    conv_job job = {call,
                    c,
                    c->transformed ? NULL : hd_gemm_panels(&c->plain, call, hd_floats(&call->in[1])),
                    .finish = hd_bind_finish(call, c->finish),
                    .sources = points_at(c, hd_scratch_at(call, c->sources_at), c->source_step),
                    .tally = hd_bind_tally(call, c->tally)};
    const int64_t at_once = c->by_tiles ? groups_at_once(&c->w) : 1;
    for (; job.group < c->w.groups; job.group += at_once)
        convolve_group(job);
    hd_conclude_tally(call, &job.tally);
    return HD_OK;
}

static void release(void *state) {
    convolution *c = state;
    hd_gemm_release(&c->plain);
    hd_storage_release(c->transformed);
    hd_free(c);
}

const hd_kernel *hd_choose_winograd(hd_call *call) {
    static const hd_kernel kernel = {
        "winograd", prepare, run, release, .flushes_denormals = true, .takes_channel_slices = true};
    hd_winograd w;
    if (call->is.op == &hd_op_conv_weight_grad || !hd_winograd_choose(call, &w))
        return NULL;
    hd_set_channel_last(&call->in[0]);
    hd_set_contiguous(&call->in[1]);
    hd_ask_for_finish(call, true);
    return &kernel;
}
