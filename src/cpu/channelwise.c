/* Convolutions whose matrix product would leave most of a vector empty. These fill it with adjacent channels of
 * the source instead, and give each such channel one weight a tap for each *member* of its group's targets:
 *
 * - depthwise: one member.
 * - grouped: as many targets as sources in each group, and whole groups in a vector.
 * - few targets: one group, with HD_FEW_TARGETS or fewer, as in a network's last layer. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "cpu/sweep.h"
#include "cpu/tally.h"

typedef enum form { UNSUITED, DEPTHWISE, GROUPED, FEW_TARGETS } form;

typedef struct channelwise {
    hd_window window;
    form form;
    hd_run layout; /* of the weights */
    int64_t weight_floats;
    hd_finish finish;
    hd_tally tally;           /* whose patches are the rows */
    int64_t tap_entries;      /* of scratch, for each worker */
    int64_t parts, part_rows; /* of the weight gradient's sum */
    size_t taps_at, weights_at;
    _Alignas(HD_ALIGNMENT) float packed[]; /* constant weights */
} channelwise;

typedef struct run_job {
    const hd_call *call;
    const channelwise *plan;
    hd_run_walker walker;
    hd_finish finish;
    float *weights; /* or a part of their gradient */
    hd_tally tally;
} run_job;

static bool is_weight_grad(const hd_call *call) {
    return call->is.op == &hd_op_conv_weight_grad;
}

static int64_t lanes_of(const hd_call *call) {
    return hd_micro_of(call)->panel_width / 2;
}

static int64_t sources_of(const hd_call *call) {
    return call->in[0].type.dims[1];
}

static int64_t members_of(const hd_call *call, const hd_window *window) {
    return (hd_is_transposed_conv(call) ? window->in_channels : window->out_channels) / window->groups;
}

static form form_of(const hd_call *call, hd_window *window) {
    enum { LEAST_DEPTH = 32 }; /* to repay adding up the lanes */
    if (!hd_tuned_conv_window(call, window))
        return UNSUITED;
    const int64_t members = members_of(call, window), sources = sources_of(call), lanes = lanes_of(call);
    if (window->in_channels == window->out_channels && members == 1)
        return DEPTHWISE;
    /* Where one group fills a vector, the matrix product is the faster, unless that is a whole cache line. */
    if (window->in_channels == window->out_channels && window->groups > 1 && lanes % members == 0 &&
        (members < lanes || lanes * sizeof(float) == HD_ALIGNMENT))
        return GROUPED;
    bool is_few = window->groups == 1 && members <= HD_FEW_TARGETS && 2 * members <= hd_min(sources, lanes) &&
                  sources * hd_window_taps(window) >=
                      LEAST_DEPTH * members * hd_sweep_phases(window, hd_is_transposed_conv(call));
    return is_few && !is_weight_grad(call) ? FEW_TARGETS : UNSUITED;
}

double hd_few_targets_cost(const hd_call *call) {
    hd_window window;
    if (form_of(call, &window) != FEW_TARGETS)
        return 1;
    const int64_t sources = sources_of(call), vectors = hd_ceil_div(sources, lanes_of(call));
    return 0.7 * (double)(vectors * hd_max(members_of(call, &window), 2)) / (double)sources;
}

/* Between the operator's weights and blocks x taps x members x lanes. */
static void move_weights(const hd_call *call, const channelwise *plan, float *plain, float *packed,
                         bool packs) {
    const int64_t lanes = lanes_of(call), taps = hd_window_taps(&plan->window), members = plan->layout.members;
    const int64_t sources = sources_of(call), group_sources = sources / plan->window.groups;
    const bool transposed = hd_is_transposed_conv(call);
    if (packs)
        memset(packed, 0, (size_t)plan->weight_floats * sizeof *packed);
    for (int64_t source = 0; source < sources; source++)
        for (int64_t member = 0; member < members; member++) {
            int64_t target = plan->form == GROUPED ? source ^ member : member;
            float *own = plain + taps * (transposed ? source * members + target % members
                                                    : target * group_sources + source % group_sources);
            float *slot = packed + source / lanes * plan->layout.block_step + member * lanes + source % lanes;
            for (int64_t tap = 0; tap < taps; tap++, own++, slot += plan->layout.tap_step)
                *(packs ? slot : own) = *(packs ? own : slot);
        }
}

static bool keeps_weights(const hd_call *call, form how) {
    return how != DEPTHWISE && !is_weight_grad(call) && (call->constant_inputs & HD_IN(1));
}

static hd_status prepare(hd_call *call, hd_error **err) {
    enum { MOST_PARTS = 64, LEAST_PART_PIXELS = 32, MOST_PATCH_PIXELS = 512 };
    channelwise sketch = {.finish = hd_plan_finish(call)};
    sketch.form = form_of(call, &sketch.window);
    const hd_image source = hd_image_of(&call->in[0]);
    const int64_t lanes = lanes_of(call), members = members_of(call, &sketch.window),
                  taps = hd_window_taps(&sketch.window);
    const bool is_packed = sketch.form != DEPTHWISE, keeps = keeps_weights(call, sketch.form);
    sketch.layout = (hd_run){.members = (int)members,
                             .tap_step = is_packed ? members * lanes : source.channels,
                             .block_step = is_packed ? taps * members * lanes : lanes};
    sketch.weight_floats = taps * members * hd_round_up(source.channels, is_packed ? lanes : 1);
    sketch.tap_entries = hd_run_scratch(&sketch.window, &source);
    sketch.taps_at =
        hd_scratch_add(&call->scratch_bytes, sketch.tap_entries * hd_pool_threads(call->pool), sizeof(int64_t));
    const hd_sweep sweep = hd_sweep_of(&sketch.window, false, 0);
    const int64_t rows = hd_sweep_rows(&sweep, source.batch);
    sketch.tally = hd_plan_tally(call, sweep.axes[2].windows <= MOST_PATCH_PIXELS ? rows : 0);
    if (is_weight_grad(call)) {
        sketch.part_rows =
            hd_max(hd_ceil_div(rows, MOST_PARTS), hd_ceil_div(LEAST_PART_PIXELS, sweep.axes[2].windows));
        sketch.parts = hd_ceil_div(rows, sketch.part_rows);
    }
    sketch.weights_at = hd_scratch_add(
        &call->scratch_bytes, hd_max(sketch.parts, is_packed && !keeps) * sketch.weight_floats, sizeof(float));
    size_t kept_floats = keeps ? (size_t)sketch.weight_floats : 0;
    channelwise *plan = call->state = hd_alloc_aligned(sizeof *plan + kept_floats * sizeof(float));
    if (!plan)
        return hd_fail_memory(err);
    *plan = sketch;
    if (keeps)
        move_weights(call, plan, hd_floats(&call->in[1]), plan->packed, true);
    return HD_OK;
}

static void walk_rows(void *argument, int64_t first, int64_t end, int worker) {
    const run_job *job = argument;
    int64_t *scratch = hd_scratch_at(job->call, job->plan->taps_at);
    hd_walk_runs(&job->walker, first, end, scratch + worker * job->plan->tap_entries);
}

static void convolve_run(void *argument, const hd_run_place *place) {
    const run_job *job = argument;
    const hd_micro *micro = hd_micro_of(job->call);
    const form how = job->plan->form;
    hd_target target = {hd_floats(&job->call->out[0]), place->target, 0, &job->finish};
    (how == DEPTHWISE ? micro->depthwise
     : how == GROUPED ? micro->grouped
                      : micro->few_targets)(&place->run, hd_floats(&job->call->in[0]) + place->source,
                                            job->weights, &target);
}

/* Where the first window begins. */
static int64_t lowest_tap(const hd_sweep_axis *axis) {
    return axis->source_first + hd_min((axis->taps - 1) * axis->tap_reach, 0);
}

/* Whether the sweep is of square windows on a plane, which at most half overhang it. */
static bool has_square_windows(const run_job *job, int64_t taps) {
    const hd_sweep_axis *axes = job->walker.sweep.axes;
    bool fits = job->plan->form == DEPTHWISE && job->plan->window.rank == 2 && axes[2].source_step <= 2;
    for (int i = 1; fits && i < HD_SWEEP_RANK; i++) {
        const int64_t size = job->walker.source.sizes[i], first = lowest_tap(&axes[i]);
        fits = job->plan->window.axes[i - 1].kernel == taps && axes[i].taps == taps &&
               llabs(axes[i].tap_reach) == 1 && axes[i].target_step == 1 && axes[i].target_first == 0 &&
               size >= 2 && first >= -(taps / 2) &&
               first + (axes[i].windows - 1) * axes[i].source_step + taps / 2 < size;
    }
    return fits;
}

static void slide_rows(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    enum { MOST_PIXELS = 32 }; /* whose cache lines stay in L1 from one vector of channels to the next */
    const run_job *job = argument;
    const hd_image *source = &job->walker.source, *target = &job->walker.target;
    const hd_sweep_axis *down = &job->walker.sweep.axes[1], *across = &job->walker.sweep.axes[2];
    const int64_t direction = across->tap_reach, block = hd_block_within(across->windows, MOST_PIXELS, 1);
    hd_slide slide = {.stride = (int)across->source_step,
                      .channels = source->channels,
                      .source_step = source->steps[2],
                      .row_step = source->steps[1],
                      .target_step = target->steps[2],
                      .tap_step = direction * source->channels};
    for (int64_t row = first; row < end; row++) {
        const int64_t sample = row / down->windows,
                      top = lowest_tap(down) + row % down->windows * down->source_step;
        hd_clip_slide(&slide, job->weights + (direction < 0 ? 8 * source->channels : 0), top, source->sizes[1]);
        for (int64_t pixel = 0; pixel < across->windows; pixel += block) {
            const int64_t left = lowest_tap(across) + pixel * slide.stride;
            slide.pixels = hd_min(block, across->windows - pixel);
            slide.pads_before = left < 0;
            slide.pads_after = left + (slide.pixels - 1) * slide.stride + 3 > source->sizes[2];
            slide.x =
                hd_floats(&job->call->in[0]) + (sample * source->batch_step + hd_max(top, 0) * slide.row_step +
                                                (left + 1) * slide.source_step);
            slide.y = hd_floats(&job->call->out[0]) +
                      (sample * target->batch_step + row % down->windows * target->steps[1] +
                       pixel * slide.target_step);
            hd_micro_of(job->call)->slide_depthwise(&slide, &job->finish);
        }
    }
}

static void convolve_bands(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    enum { MOST_PIXELS = 224 }; /* whose cache lines stay in L1 from one vector of channels to the next */
    const run_job *job = argument;
    const hd_image *source = &job->walker.source, *target = &job->walker.target;
    const hd_sweep_axis *down = &job->walker.sweep.axes[1], *across = &job->walker.sweep.axes[2];
    const int64_t last_tap = (down->taps * across->taps - 1) * source->channels;
    hd_band band = {.taps = (int)across->taps,
                    .stride = (int)across->source_step,
                    .pixels = across->windows,
                    .channels = source->channels,
                    .row_stride = down->source_step,
                    .left = lowest_tap(across),
                    .height = source->sizes[1],
                    .width = source->sizes[2],
                    .source_step = source->steps[2],
                    .row_step = source->steps[1],
                    .target_step = target->steps[2],
                    .target_row_step = target->steps[1],
                    .tap_step = across->tap_reach * source->channels,
                    .weights = job->weights + (across->tap_reach < 0 ? last_tap : 0)};
    for (; first < end; first += band.rows) {
        const int64_t sample = first / down->windows, row = first % down->windows;
        band.rows = hd_min(hd_min(end - first, down->windows - row), hd_ceil_div(MOST_PIXELS, band.width));
        band.top = lowest_tap(down) + row * band.row_stride;
        band.x = hd_floats(&job->call->in[0]) + sample * source->batch_step;
        const hd_target y = {hd_floats(&job->call->out[0]),
                             sample * target->batch_step + row * band.target_row_step, 0, &job->finish};
        hd_micro_of(job->call)->depthwise_band(&band, &y);
    }
}

static hd_range_task *task_for_rows(const run_job *job) {
    if (has_square_windows(job, 3) && !job->finish.residual && !job->finish.slope)
        return slide_rows;
    return has_square_windows(job, 5) || has_square_windows(job, 7) ? convolve_bands : walk_rows;
}

static void convolve_and_tally(void *argument, int64_t first, int64_t end, int worker) {
    const run_job *job = argument;
    hd_range_task *const convolve = task_for_rows(job);
    const int64_t channels = job->tally.channels, pixels = job->walker.sweep.axes[2].windows;
    for (int64_t row = first; row < end; row++) {
        convolve(argument, row, row + 1, worker);
        const hd_patch patch = {hd_floats(&job->call->out[0]) + row * pixels * channels,
                                channels,
                                {1, 1, pixels},
                                {0, 0, channels}};
        hd_tally_patch(hd_micro_of(job->call), &job->tally, row, 0, &patch);
    }
}

static hd_status run(const hd_call *call, hd_error **err) {
    (void)err;
    channelwise *plan = call->state;
    bool transposed = hd_is_transposed_conv(call);
    run_job job = {call, plan, .finish = hd_bind_finish(call, plan->finish), hd_floats(&call->in[1]),
                   hd_bind_tally(call, plan->tally)};
    if (keeps_weights(call, plan->form)) {
        job.weights = plan->packed;
    } else if (plan->form != DEPTHWISE) {
        job.weights = hd_scratch_at(call, plan->weights_at);
        move_weights(call, plan, hd_floats(&call->in[1]), job.weights, true);
    }
    job.walker = (hd_run_walker){
        .source = hd_image_of(&call->in[0]), hd_image_of(&call->out[0]), convolve_run, &job, plan->layout};
    for (int64_t phase = 0; phase < hd_sweep_phases(&plan->window, transposed); phase++) {
        job.walker.sweep = hd_sweep_of(&plan->window, transposed, phase);
        hd_parallel_ranges(call->pool, hd_sweep_rows(&job.walker.sweep, plan->window.batch),
                           job.walker.sweep.axes[2].windows * plan->weight_floats / 4,
                           job.tally.sums ? convolve_and_tally : task_for_rows(&job), &job);
    }
    hd_conclude_tally(call, &job.tally);
    return HD_OK;
}

static void correlate_run(void *argument, const hd_run_place *place) {
    const run_job *job = argument;
    const hd_call *call = job->call;
    hd_micro_of(call)->grouped_weight_grad(&place->run, hd_floats(&call->in[0]) + place->source,
                                           hd_floats(&call->in[1]) + place->target, job->weights);
}

static void sum_part(void *argument, int64_t part, int worker) {
    const hd_call *call = argument;
    const channelwise *plan = call->state;
    run_job job = {call, plan,
                   .weights = (float *)hd_scratch_at(call, plan->weights_at) + part * plan->weight_floats};
    job.walker = (hd_run_walker){hd_sweep_of(&plan->window, false, 0),
                                 hd_image_of(&call->in[0]),
                                 hd_image_of(&call->in[1]),
                                 correlate_run,
                                 &job,
                                 plan->layout};
    memset(job.weights, 0, (size_t)plan->weight_floats * sizeof *job.weights);
    int64_t rows = hd_sweep_rows(&job.walker.sweep, plan->window.batch);
    walk_rows(&job, part * plan->part_rows, hd_min((part + 1) * plan->part_rows, rows), worker);
}

static hd_status run_weight_grad(const hd_call *call, hd_error **err) {
    (void)err;
    const channelwise *plan = call->state;
    float *parts = hd_scratch_at(call, plan->weights_at), *dw = hd_floats(&call->out[0]);
    hd_pool_run(call->pool, plan->parts, sum_part, (void *)call);
    hd_add_parts(call, parts, plan->parts, plan->weight_floats, plan->form == DEPTHWISE ? dw : parts);
    if (plan->form != DEPTHWISE)
        move_weights(call, plan, dw, parts, false);
    return HD_OK;
}

const hd_kernel *hd_choose_channelwise(hd_call *call) {
#define FORWARD(name)                                                                                          \
    { name, prepare, run, .flushes_denormals = true, .takes_channel_slices = true }
#define WEIGHT_GRAD(name)                                                                                      \
    { name, prepare, run_weight_grad, .flushes_denormals = true }
    static const hd_kernel kernels[][2] = {[DEPTHWISE] = {FORWARD("depthwise"), WEIGHT_GRAD("depthwise")},
                                           [GROUPED] = {FORWARD("grouped"), WEIGHT_GRAD("grouped")},
                                           [FEW_TARGETS] = {FORWARD("few targets")}};
    hd_window window;
    const form how = form_of(call, &window);
    if (how == UNSUITED)
        return NULL;
    hd_set_channel_last(&call->in[0]);
    hd_view *weights = is_weight_grad(call) ? &call->out[0] : &call->in[1];
    if (how == DEPTHWISE)
        hd_set_axis_fastest(weights, 0);
    else
        hd_set_contiguous(weights);
    if (is_weight_grad(call))
        hd_set_channel_last(&call->in[1]);
    else
        hd_ask_for_finish(call, true);
    return &kernels[how][is_weight_grad(call)];
}
