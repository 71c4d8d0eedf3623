/* FusedExpansion. A task expands one panel of channels of one band of rows into its own scratch, and slides the
 * depthwise windows over that while it is in cache. Bands overlap by the rows that both need. Each result has
 * the bits that the layers would give apart. */
#include "ops/expansion.h"

#include "base/error.h"
#include "cpu/gemm.h"

enum { MOST_DEPTH = 256, MOST_PIXELS = 240 };

typedef struct expansion {
    hd_gemm weights; /* only packs them */
    hd_finish first, second;
    hd_expansion_gate gate;
    int64_t taps, strides[2], pads[2];
    int64_t panels, bands, band_rows, worker_floats;
    size_t workers_at;
    int64_t source_pixels[MOST_PIXELS], wide_pixels[MOST_PIXELS], channels[MOST_DEPTH];
} expansion;

static void cut_bands(expansion *e, const hd_call *call, int threads) {
    enum { BAND_FLOATS = 48 << 10, ROWS_AN_OVERLAP = 3, TASKS_A_THREAD = 4 };
    const int64_t least_rows = ROWS_AN_OVERLAP * (e->taps - 1);
    const int64_t *x = call->in[0].type.dims, rows = call->out[0].type.dims[2];
    const int64_t row_floats = x[3] * (x[1] + hd_micro_of(call)->panel_width);
    int64_t bands = hd_ceil_div(rows, hd_max(BAND_FLOATS / row_floats / e->strides[0], least_rows));
    /* The layers on either side share out rows, so these threads had best take the same ones. */
    if (x[0] == 1 && rows >= least_rows * threads)
        bands = hd_round_up(bands, threads);
    bands = hd_max(bands, hd_ceil_div(TASKS_A_THREAD * threads, x[0] * e->panels));
    e->bands = hd_min(bands, rows);
    e->band_rows = hd_ceil_div(rows, e->bands);
}

static hd_status prepare(hd_call *call, hd_error **err) {
    expansion *e = call->state = hd_alloc(sizeof *e);
    if (!e)
        return hd_fail_memory(err);
    const int64_t *x = call->in[0].type.dims, channels = call->out[0].type.dims[1];
    const int64_t width = hd_micro_of(call)->panel_width;
    const int threads = hd_pool_threads(call->pool);
    e->second = hd_plan_finish(call);
    e->first = hd_clamp_of(call, "first_low", "first_high");
    e->gate = (hd_expansion_gate)hd_int_attr(&call->is, "gate");
    e->taps = call->in[1].type.dims[2];
    for (int i = 0; i < 2; i++) {
        e->strides[i] = hd_attr_of(&call->is, "strides")->ints[i];
        e->pads[i] = hd_attr_of(&call->is, "pads")->ints[i];
    }
    for (int64_t i = 0; i < MOST_PIXELS; i++) {
        e->source_pixels[i] = i * x[1];
        e->wide_pixels[i] = i * width;
    }
    for (int64_t i = 0; i < MOST_DEPTH; i++)
        e->channels[i] = i;
    e->panels = hd_ceil_div(channels, width);
    cut_bands(e, call, threads);
    e->worker_floats = hd_round_up(((e->band_rows - 1) * e->strides[0] + e->taps) * x[3] * width, HD_ALIGNMENT);
    e->workers_at = hd_scratch_add(&call->scratch_bytes, threads * e->worker_floats, sizeof(float));
    e->weights = (hd_gemm){.batches = 1, .columns = channels, .depth = x[1], .b.column_step = x[1]};
    hd_walk_add(&e->weights.b.batches, 1, 0);
    hd_walk_add(&e->weights.b.depth, x[1], 1);
    return hd_gemm_prepare_panels(&e->weights, call, HD_EXPANSION_WEIGHTS, &call->scratch_bytes, err);
}

typedef struct expansion_job {
    const hd_call *call;
    const float *panels;
    hd_finish first, second;
} expansion_job;

typedef struct band {
    int64_t sample, channel, channels;
    int64_t first, end;  /* rows of the output */
    int64_t top, bottom; /* the rows of the input that they read */
    float *wide;
} band;

static void apply_gate(const expansion *e, float *wide, int64_t pixels, int64_t channels) {
    const hd_micro *micro = e->weights.micro;
    const bool is_whole = channels == micro->panel_width;
    const hd_map_operand all = {wide, 1, micro->panel_width};
    micro->map(
        e->gate == HD_SIGMOID_GATE ? HD_MAP_gate : HD_MAP_hard_swish,
        &(hd_map_block){is_whole ? 1 : pixels, is_whole ? pixels * channels : channels, all, .in = {all, all}});
}

static void expand(const expansion_job *job, const band *at) {
    const expansion *e = job->call->state;
    const hd_micro *micro = e->weights.micro;
    const int64_t *x = job->call->in[0].type.dims, pixels = (at->bottom - at->top) * x[3];
    const float *source = hd_floats(&job->call->in[0]) + (at->sample * x[2] + at->top) * x[3] * x[1];
    hd_panel product = {.columns = at->channels,
                        .depth = x[1],
                        .a_rows = e->source_pixels,
                        .a_steps = e->channels,
                        .b = job->panels + at->channel * x[1],
                        .c = {at->wide, .column = at->channel, .finish = &job->first},
                        .c_rows = e->wide_pixels};
    product.next_b = product.b + x[1] * micro->panel_width;
    for (int64_t pixel = 0; pixel < pixels; pixel += MOST_PIXELS) {
        product.rows = hd_min(MOST_PIXELS, pixels - pixel);
        product.a = source + pixel * x[1];
        product.c.origin = pixel * micro->panel_width;
        micro->multiply_panel(&product);
        if (e->gate != HD_NO_GATE)
            apply_gate(e, at->wide + product.c.origin, product.rows, at->channels);
    }
}

static void slide(const expansion_job *job, const band *at) {
    const expansion *e = job->call->state;
    const int64_t *x = job->call->in[0].type.dims, *y = job->call->out[0].type.dims;
    const int64_t width = e->weights.micro->panel_width;
    hd_finish finish = job->second;
    finish.bias = finish.bias ? finish.bias + at->channel : NULL;
    finish.scale = finish.scale ? finish.scale + at->channel : NULL;
    hd_slide run = {.stride = (int)e->strides[1],
                    .pads_before = e->pads[1] > 0,
                    .pads_after = (y[3] - 1) * e->strides[1] + 3 - e->pads[1] > x[3],
                    .pixels = y[3],
                    .channels = at->channels,
                    .source_step = width,
                    .row_step = x[3] * width,
                    .target_step = y[1],
                    .tap_step = y[1]};
    for (int64_t row = at->first; row < at->end; row++) {
        const int64_t top = row * e->strides[0] - e->pads[0];
        hd_clip_slide(&run, hd_floats(&job->call->in[1]) + at->channel, top, x[2]);
        run.x = at->wide + (hd_max(top, 0) - at->top) * run.row_step + (1 - e->pads[1]) * width;
        run.y = hd_floats(&job->call->out[0]) + (at->sample * y[2] + row) * y[3] * y[1] + at->channel;
        e->weights.micro->slide_depthwise(&run, &finish);
    }
}

static void convolve_band(const expansion_job *job, const band *at) {
    const expansion *e = job->call->state;
    const int64_t *x = job->call->in[0].type.dims, *y = job->call->out[0].type.dims;
    const int64_t width = e->weights.micro->panel_width;
    const hd_band rows = {.taps = (int)e->taps,
                          .stride = (int)e->strides[1],
                          .rows = at->end - at->first,
                          .pixels = y[3],
                          .channels = at->channels,
                          .row_stride = e->strides[0],
                          .top = at->first * e->strides[0] - e->pads[0] - at->top,
                          .left = -e->pads[1],
                          .height = at->bottom - at->top,
                          .width = x[3],
                          .source_step = width,
                          .row_step = x[3] * width,
                          .target_step = y[1],
                          .target_row_step = y[3] * y[1],
                          .tap_step = y[1],
                          .x = at->wide,
                          .weights = hd_floats(&job->call->in[1]) + at->channel};
    const int64_t origin = (at->sample * y[2] + at->first) * rows.target_row_step + at->channel;
    e->weights.micro->depthwise_band(
        &rows, &(hd_target){hd_floats(&job->call->out[0]), origin, at->channel, &job->second});
}

static void run_band(void *argument, int64_t task, int worker) {
    const expansion_job *job = argument;
    const expansion *e = job->call->state;
    const int64_t *y = job->call->out[0].type.dims, width = e->weights.micro->panel_width;
    const int64_t number = task / e->panels % e->bands;
    band at = {.sample = task / e->panels / e->bands,
               .channel = task % e->panels * width,
               .first = y[2] * number / e->bands,
               .end = y[2] * (number + 1) / e->bands,
               .wide = (float *)hd_scratch_at(job->call, e->workers_at) + worker * e->worker_floats};
    at.channels = hd_min(width, y[1] - at.channel);
    at.top = hd_max(at.first * e->strides[0] - e->pads[0], 0);
    at.bottom = hd_min((at.end - 1) * e->strides[0] - e->pads[0] + e->taps, job->call->in[0].type.dims[2]);
    expand(job, &at);
    (e->taps == 3 ? slide : convolve_band)(job, &at);
}

static hd_status run(const hd_call *call, hd_error **err) {
    (void)err;
    const expansion *e = call->state;
    expansion_job job = {call, hd_gemm_panels(&e->weights, call, hd_floats(&call->in[HD_EXPANSION_WEIGHTS])),
                         e->first, hd_bind_finish(call, e->second)};
    job.first.bias = hd_optional_floats(call, HD_EXPANSION_BIAS);
    job.first.scale = hd_optional_floats(call, HD_EXPANSION_SCALE);
    hd_pool_run(call->pool, call->in[0].type.dims[0] * e->bands * e->panels, run_band, &job);
    return HD_OK;
}

static void release(void *state) {
    expansion *e = state;
    hd_gemm_release(&e->weights);
    hd_free(e);
}

const hd_kernel *hd_choose_expansion(hd_call *call) {
    static const hd_kernel kernel = {"expansion", prepare, run, release, .flushes_denormals = true};
    if (call->is.op != &hd_op_fused_expansion || !hd_all_float32(call) || call->in[0].type.dims[1] > MOST_DEPTH)
        return NULL;
    for (int i = 2; i < call->input_count; i++)
        hd_set_contiguous(&call->in[i]);
    hd_set_channel_last(&call->in[0]);
    hd_set_axis_fastest(&call->in[1], 0);
    hd_set_channel_last(&call->out[0]);
    return &kernel;
}
