/* Convolution in all three passes, as matrix products that read the windows in place:
 *
 *                     rows             depth             columns
 *   forward           pixels           channels, taps    output channels
 *   transposed        pixels (phase)   channels, taps    output channels
 *   weight gradient   channels, taps   pixels            output channels
 *
 * Where the output has few channels, the weight gradient takes its windows from that side instead. */
#include "base/error.h"
#include "cpu/gemm.h"
#include "cpu/stage.h"

typedef struct convolution {
    hd_stage stage;
    hd_finish finish;
    int windowed; /* the input that has the windows; the other is B */
    int64_t count;
    hd_gemm products[]; /* one for each phase */
} convolution;

static void describe_phase(hd_gemm *g, const hd_window *window, bool transposed, const hd_sweep *sweep,
                           const hd_stage *stage, const hd_image *result) {
    int64_t taps = hd_window_taps(window), in = window->in_channels / window->groups,
            out = window->out_channels / window->groups;
    g->batches = window->groups;
    g->rows = window->batch;
    g->columns = g->batch_columns = transposed ? in : out;
    g->depth = transposed ? out : in;
    g->a.origin = hd_stage_walks(stage, sweep, &g->a.rows, &g->a.depth);
    hd_walk_add(&g->a.batches, g->batches, stage->group_step);
    hd_walk_add(&g->b.batches, g->batches, out * in * taps);
    hd_walk_add(&g->b.depth, g->depth, transposed ? in * taps : taps);
    g->b.column_step = transposed ? taps : in * taps;
    hd_walk_add(&g->c.batches, g->batches, g->columns);
    hd_walk_add(&g->c.rows, window->batch, result->batch_step);
    for (int i = 0; i < HD_SWEEP_RANK; i++) {
        const hd_sweep_axis *axis = &sweep->axes[i];
        g->rows *= axis->windows;
        g->depth *= axis->taps;
        g->b.origin += axis->weight_first;
        hd_walk_add(&g->b.depth, axis->taps, axis->weight_step);
        g->c.origin += axis->target_first * result->steps[i];
        hd_walk_add(&g->c.rows, axis->windows, axis->target_step * result->steps[i]);
    }
}

static void describe_weight_grad(hd_gemm *g, const hd_window *window, bool swapped, const hd_sweep *sweep,
                                 const hd_stage *stage) {
    const int64_t columns = swapped ? window->in_channels : window->out_channels;
    g->batches = window->groups;
    g->rows = stage->source.channels / window->groups * hd_window_taps(window);
    g->columns = columns / window->groups;
    g->depth = hd_sweep_rows(sweep, window->batch) * sweep->axes[2].windows;
    g->a.origin = hd_stage_walks(stage, sweep, &g->a.depth, &g->a.rows);
    hd_walk_add(&g->a.batches, g->batches, stage->group_step);
    hd_walk_add(&g->b.batches, g->batches, g->columns);
    hd_walk_add(&g->b.depth, g->depth, columns);
    g->b.column_step = 1;
    hd_walk_add(&g->c.batches, g->batches, g->columns);
    hd_walk_add(&g->c.rows, g->rows, columns);
}

/* Whether a weight gradient's product has emptier panels with the output's channels as its columns. */
static bool swaps_sides(const hd_call *call, const hd_window *window) {
    const int64_t width = hd_micro_of(call)->panel_width, in = window->in_channels, out = window->out_channels;
    return call->is.op == &hd_op_conv_weight_grad && window->groups == 1 && hd_has_unit_strides(window) &&
           hd_window_positions(window, HD_WINDOW_INPUT) / 4 <= hd_window_positions(window, HD_WINDOW_OUTPUT) &&
           3 * out * hd_ceil_div(in, width) < 2 * in * hd_ceil_div(out, width);
}

static bool rereads_planes(const hd_call *call, const hd_stage *stage) {
    enum { LEAST_PLANES = 64, LEAST_TARGETS = 128 };
    return stage->source.channel_step > 1 && stage->source.channels >= LEAST_PLANES * stage->groups &&
           call->out[0].type.dims[1] >= LEAST_TARGETS * stage->groups;
}

static hd_status prepare(hd_call *call, hd_error **err) {
    hd_window window;
    hd_tuned_conv_window(call, &window);
    const bool swapped = swaps_sides(call, &window), transposed = swapped || hd_is_transposed_conv(call),
               for_weights = call->is.op == &hd_op_conv_weight_grad;
    int64_t phases = hd_sweep_phases(&window, transposed);
    convolution *conv = call->state = hd_alloc(sizeof *conv + (size_t)phases * sizeof(hd_gemm));
    if (!conv)
        return hd_fail_memory(err);
    conv->finish = hd_plan_finish(call);
    conv->windowed = swapped;
    conv->stage = hd_stage_begin(&call->in[conv->windowed], window.groups);
    /* Otherwise each step of the sum, over pixels or over planes, would be a cache line. */
    conv->stage.copies = for_weights || rereads_planes(call, &conv->stage);
    for (int64_t phase = 0; phase < phases; phase++) {
        hd_sweep sweep = hd_sweep_of(&window, transposed, phase);
        hd_stage_include(&conv->stage, &sweep);
    }
    hd_stage_lay_out(&conv->stage, &call->scratch_bytes);
    const size_t staged_bytes = call->scratch_bytes;
    const hd_image result = hd_image_of(&call->out[0]);
    for (int64_t phase = 0; phase < phases; phase++) {
        hd_sweep sweep = hd_sweep_of(&window, transposed, phase);
        hd_gemm *product = &conv->products[conv->count++];
        if (for_weights)
            describe_weight_grad(product, &window, swapped, &sweep, &conv->stage);
        else
            describe_phase(product, &window, transposed, &sweep, &conv->stage, &result);
        size_t bytes = staged_bytes; /* the phases take turns with the rest */
        HD_TRY(hd_gemm_prepare(product, call, !conv->windowed, &bytes, err));
        call->scratch_bytes = bytes > call->scratch_bytes ? bytes : call->scratch_bytes;
    }
    conv->products[0].tally = hd_plan_tally(call, hd_gemm_patches(&conv->products[0]));
    return HD_OK;
}

static hd_status run(const hd_call *call, hd_error **err) {
    (void)err;
    const convolution *conv = call->state;
    hd_finish finish = hd_bind_finish(call, conv->finish);
    const float *windows = hd_stage_run(&conv->stage, call, hd_floats(&call->in[conv->windowed]));
    for (int64_t i = 0; i < conv->count; i++)
        hd_gemm_run(&conv->products[i], call, windows, hd_floats(&call->in[!conv->windowed]),
                    hd_floats(&call->out[0]), &finish);
    return HD_OK;
}

static void release(void *state) {
    convolution *conv = state;
    for (int64_t i = 0; i < conv->count; i++)
        hd_gemm_release(&conv->products[i]);
    hd_free(conv);
}

const hd_kernel *hd_choose_conv(hd_call *call) {
    static const hd_kernel kernel = {
        "implicit gemm", prepare, run, release, .flushes_denormals = true, .takes_channel_slices = true};
    static const hd_kernel weight_grad = {"implicit gemm", prepare, run, release, .flushes_denormals = true};
    enum { MOST_PHASES = 1 << 13 }; /* each keeps kilobytes; a stride of 64 x 64 has half as many */
    hd_window window;
    if (!hd_tuned_conv_window(call, &window) ||
        hd_sweep_phases(&window, hd_is_transposed_conv(call)) > MOST_PHASES)
        return NULL;
    if (call->is.op == &hd_op_conv_weight_grad) {
        bool swapped = swaps_sides(call, &window);
        hd_set_channel_last(&call->in[!swapped]);
        hd_set_axis_fastest(&call->out[0], swapped);
        return &weight_grad;
    }
    hd_set_contiguous(&call->in[1]);
    hd_ask_for_finish(call, true);
    return &kernel;
}
