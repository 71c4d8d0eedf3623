/* Convolution as a product whose factor a is the windows of an image, read in place. Each group is a batch. */
#include "gpu/ops/conv.h"

#include "gpu/ops/ops.h"
#include "ops/sweep_axis.h"

enum { MOST_AXES = HD_DIGITS - 1 };

hd_gpu_conv hd_gpu_conv_of(const hd_call *call) {
    const hd_op *op = hd_fused_head(call->is.op) ? hd_fused_head(call->is.op) : call->is.op;
    const hd_view *first = &call->in[0], *second = &call->in[1], *result = &call->out[0];
    hd_gpu_conv c = {.result = HD_WINDOW_OUTPUT, .views = {first, result, second}};
    if (op == &hd_op_conv) {
        hd_conv_window(&call->is, &first->type, &second->type, &c.window, NULL);
    } else if (op == &hd_op_conv_transpose) {
        c = (hd_gpu_conv){.result = HD_WINDOW_INPUT, .views = {result, first, second}};
        hd_conv_transpose_window(&call->is, &first->type, &second->type, &c.window, NULL);
    } else {
        c = (hd_gpu_conv){.result = HD_WINDOW_KERNEL, .views = {first, second, result}};
        hd_conv_weight_grad_window(&call->is, &first->type, &second->type, &c.window, NULL);
    }
    return c;
}

/* Over a source of `size`. */
typedef struct sweep {
    int64_t size;
    hd_sweep_axis is;
} sweep;

static sweep sweep_of(const hd_window_axis *axis, bool transposed, int64_t phase) {
    return (sweep){transposed ? axis->output : axis->input, hd_sweep_along(axis, transposed, phase)};
}

/* The bits of the axis's field in a place: none if it never meets padding. */
static int field_bits(const sweep *s) {
    int64_t taps_reach = hd_max(s->is.taps - 1, 0) * s->is.tap_reach;
    int64_t lowest = s->is.source_first + hd_min(taps_reach, 0);
    int64_t highest = s->is.source_first + hd_max(taps_reach, 0) + (s->is.windows - 1) * s->is.source_step;
    if (lowest >= 0 && highest < s->size)
        return 0;
    int64_t half_range = hd_max(highest + 1, s->size - hd_min(lowest, 0));
    return 65 - __builtin_clzll((uint64_t)hd_max(half_range - 1, 1));
}

/* Whether the fields fit in a word. */
static bool places_fit(const hd_gpu_conv *c) {
    int bits = 0;
    for (int i = 0; i < c->window.rank; i++) {
        const hd_window_axis *a = &c->window.axes[i];
        int most = 0;
        for (int64_t phase = 0; c->result == HD_WINDOW_INPUT && phase < hd_min(a->stride, a->input); phase++) {
            sweep s = sweep_of(a, true, phase);
            most = (int)hd_max(most, field_bits(&s));
        }
        sweep s = sweep_of(a, false, 0);
        bits += c->result == HD_WINDOW_INPUT ? most : field_bits(&s);
    }
    return bits <= 32;
}

/* Gives the axis the next field, and returns the field's unit. */
static int64_t add_field(hd_padding *padding, const sweep *s) {
    int bits = field_bits(s), used = padding->top_bits ? 32 - __builtin_clz(padding->top_bits) : 0;
    if (bits == 0)
        return 0;
    uint32_t unit = 1U << used, top = unit << (bits - 1);
    padding->first_place += top + (uint32_t)s->is.source_first * unit;
    padding->sizes += (uint32_t)s->size * unit;
    padding->top_bits |= top;
    return unit;
}

/* The three tensors by their parts: the image that windows slide over, the one with a pixel for each window,
 * and the weights. */
static void multiply_windows(hd_gpu_job *job, const hd_gpu_conv *c, const sweep sweeps[],
                             hd_gpu_finish finish) {
    bool is_transposed = c->result == HD_WINDOW_INPUT, gives_weights = c->result == HD_WINDOW_KERNEL;
    const hd_view *image = c->views[is_transposed ? HD_WINDOW_OUTPUT : HD_WINDOW_INPUT];
    const hd_view *pixels = c->views[is_transposed ? HD_WINDOW_INPUT : HD_WINDOW_OUTPUT];
    const hd_view *weights = c->views[HD_WINDOW_KERNEL];
    int64_t groups = c->window.groups, ins = image->type.dims[1] / groups, outs = pixels->type.dims[1] / groups;
    /* The weights' gradient swaps the two other tensors, and so the rows and the depth. */
    int in_pixels = gives_weights ? HD_IN_B : HD_IN_Y, in_weights = gives_weights ? HD_IN_Y : HD_IN_B;
    hd_gpu_product p = {.columns.size = outs, .finish = finish, .batches_are_channels = true};
    hd_gpu_walk *windows = gives_weights ? &p.depth : &p.rows, *taps = gives_weights ? &p.rows : &p.depth;
    p.buffers[HD_IN_A] = hd_gpu_view(image);
    p.buffers[in_pixels] = hd_gpu_view(pixels);
    p.buffers[in_weights] = hd_gpu_view(weights);
    p.columns.strides[in_pixels] = pixels->strides[1];
    p.columns.strides[in_weights] = weights->strides[is_transposed];
    struct hd_gpu_axis group = {groups, {ins * image->strides[1]}}, channel = {ins, {image->strides[1]}};
    group.strides[in_pixels] = outs * pixels->strides[1];
    group.strides[in_weights] = weights->type.dims[0] / groups * weights->strides[0];
    hd_gpu_walk_add(&p.batches, group);
    channel.strides[in_weights] = weights->strides[!is_transposed];
    hd_gpu_walk_add(taps, channel);
    for (int axis = 1 + c->window.rank; axis >= 2; axis--) {
        const sweep *s = &sweeps[axis - 2];
        int64_t unit = add_field(&p.padding, s), stride = image->strides[axis];
        struct hd_gpu_axis window = {s->is.windows,
                                     {s->is.source_step * stride, [HD_IN_PLACES] = s->is.source_step * unit}};
        struct hd_gpu_axis tap = {s->is.taps,
                                  {s->is.tap_reach * stride, [HD_IN_PLACES] = s->is.tap_reach * unit}};
        window.strides[in_pixels] = s->is.target_step * pixels->strides[axis];
        tap.strides[in_weights] = s->is.weight_step * weights->strides[axis];
        hd_gpu_walk_add(windows, window);
        hd_gpu_walk_add(taps, tap);
        p.starts[HD_IN_A] += s->is.source_first * stride;
        p.starts[in_pixels] += s->is.target_first * pixels->strides[axis];
        p.starts[in_weights] += s->is.weight_first * weights->strides[axis];
    }
    struct hd_gpu_axis sample = {c->window.batch, {image->strides[0]}};
    sample.strides[in_pixels] = pixels->strides[0];
    hd_gpu_walk_add(windows, sample);
    hd_gpu_multiply(job, &p);
}

static void run_convolution(hd_gpu_job *job, const hd_gpu_conv *conv, hd_gpu_finish finish) {
    const hd_window *w = &conv->window;
    bool is_transposed = conv->result == HD_WINDOW_INPUT;
    int64_t phase[MOST_AXES] = {0}, phases[MOST_AXES] = {0};
    for (int i = 0; i < w->rank; i++)
        phases[i] = is_transposed ? hd_min(w->axes[i].stride, w->axes[i].input) : 1;
    do {
        sweep sweeps[MOST_AXES] = {0};
        for (int i = 0; i < w->rank; i++)
            sweeps[i] = sweep_of(&w->axes[i], is_transposed, phase[i]);
        multiply_windows(job, conv, sweeps, finish);
    } while (hd_next_index(phase, phases, w->rank));
}

static void convolve(hd_gpu_job *job) {
    hd_gpu_conv conv = hd_gpu_conv_of(job->call);
    run_convolution(job, &conv, hd_gpu_finish_of(job));
}

HD_GPU_KERNEL(conv_kernel, "implicit product", convolve)

const hd_kernel *hd_gpu_choose_conv(hd_call *call) {
    const hd_op *op = hd_fused_head(call->is.op) ? hd_fused_head(call->is.op) : call->is.op;
    if ((op != &hd_op_conv && op != &hd_op_conv_transpose && op != &hd_op_conv_weight_grad) ||
        !hd_gpu_is_float32(call, 0) || call->in[0].type.rank > 2 + MOST_AXES)
        return NULL;
    hd_gpu_conv conv = hd_gpu_conv_of(call);
    if (!places_fit(&conv))
        return NULL;
    hd_set_channel_last(&call->in[0]);
    hd_set_channel_last(&call->in[1]);
    hd_set_channel_last(&call->out[0]);
    hd_gpu_ask_for_finish(call);
    return &conv_kernel;
}
