/* The core of layer, instance and group normalisation, and its gradient. The gradient finds the moments again,
 * which costs little beside its own sums and leaves nothing to keep but X. */
#include "ops/check.h"
#include "ops/compose.h"
#include "ops/loops.h"
#include "ops/normalize.h"
#include "ops/pull_back.h"
#include "ops/sample.h"

#define GROUP_ATTRS HD_ATTRS(HD_REAL("epsilon", 1e-5), HD_INT("num_groups", 1))

static bool is_backward(const hd_op *op) {
    return op == &hd_op_group_normalize_grad;
}

/* Both operators take X and the scale. The third input is the bias, or else dY. */
static hd_status group_shape(const hd_call *call, hd_error **err) {
    const hd_type *x = &call->in[0].type;
    HD_TRY(hd_check_inputs(call, HD_FLOATS, 0, err));
    HD_TRY(hd_check_per_channel(&call->in[1].type, x, "the scale", err));
    HD_TRY(is_backward(call->is.op) ? hd_check_shape(&call->in[2].type, x, "the gradient", err)
                                    : hd_check_per_channel(&call->in[2].type, x, "the bias", err));
    int64_t groups = hd_int_attr(&call->is, "num_groups");
    if (groups < 1 || x->dims[1] % groups)
        return hd_fail(err, HD_E_SHAPE, "'num_groups' is %" PRId64 "; it must divide the number of channels",
                       groups);
    for (int i = 0; i < call->output_count; i++)
        call->out[i].type = i == 0 ? *x : call->in[1].type;
    return HD_OK;
}

/* One group of one sample: `size` adjacent elements. */
typedef struct group {
    int64_t start, size, places, channels;
    double mean, inverse_deviation;
} group;

static group measure(const hd_call *call, int64_t sample, int64_t index) {
    const hd_view *x = &call->in[0];
    int64_t groups = hd_int_attr(&call->is, "num_groups");
    group g = {.places = hd_dims_product(&x->type, 2, x->type.rank), .channels = x->type.dims[1]};
    g.size = g.channels / groups * g.places;
    g.start = (sample * groups + index) * g.size;
    double sum = 0, squares = 0;
    for (int64_t at = g.start; at < g.start + g.size; at++)
        sum += hd_get_real(x, at);
    g.mean = sum / (double)g.size;
    for (int64_t at = g.start; at < g.start + g.size; at++) {
        double deviation = hd_get_real(x, at) - g.mean;
        squares += deviation * deviation;
    }
    g.inverse_deviation = 1 / sqrt(squares / (double)g.size + hd_real_attr(&call->is, "epsilon"));
    return g;
}

static int64_t channel_of(const group *g, int64_t at) {
    return at / g->places % g->channels;
}

static double standardized(const hd_call *call, const group *g, int64_t at) {
    return (hd_get_real(&call->in[0], at) - g->mean) * g->inverse_deviation;
}

static double scaled(const hd_call *call, const group *g, int64_t at, double value) {
    return value * hd_get_real(&call->in[1], channel_of(g, at));
}

static hd_status forward_reference(const hd_call *call, hd_error **err) {
    (void)err;
    for (int64_t sample = 0; sample < call->in[0].type.dims[0]; sample++)
        for (int64_t index = 0; index < hd_int_attr(&call->is, "num_groups"); index++) {
            group g = measure(call, sample, index);
            for (int64_t at = g.start; at < g.start + g.size; at++)
                hd_set_real(&call->out[0], at,
                            scaled(call, &g, at, standardized(call, &g, at)) +
                                hd_get_real(&call->in[2], channel_of(&g, at)));
        }
    return HD_OK;
}

/* sums holds each channel's gradient for the scale and then for the bias. */
static void group_backward(const hd_call *call, const group *g, double *sums) {
    double sum = 0, along_z = 0;
    for (int64_t at = g->start; at < g->start + g->size; at++) {
        double dy = hd_get_real(&call->in[2], at), z = standardized(call, g, at);
        sum += scaled(call, g, at, dy);
        along_z += scaled(call, g, at, dy) * z;
        sums[2 * channel_of(g, at)] += dy * z;
        sums[2 * channel_of(g, at) + 1] += dy;
    }
    for (int64_t at = g->start; at < g->start + g->size; at++) {
        double through_moments = (sum + standardized(call, g, at) * along_z) / (double)g->size;
        hd_set_real(&call->out[0], at,
                    g->inverse_deviation *
                        (scaled(call, g, at, hd_get_real(&call->in[2], at)) - through_moments));
    }
}

static size_t backward_scratch_bytes(const hd_call *call) {
    return 2 * (size_t)call->in[0].type.dims[1] * sizeof(double);
}

static hd_status backward_reference(const hd_call *call, hd_error **err) {
    (void)err;
    double *sums = memset(hd_view_data(&call->scratch), 0, backward_scratch_bytes(call));
    for (int64_t sample = 0; sample < call->in[0].type.dims[0]; sample++)
        for (int64_t index = 0; index < hd_int_attr(&call->is, "num_groups"); index++) {
            group g = measure(call, sample, index);
            group_backward(call, &g, sums);
        }
    for (int i = 1; i < call->output_count; i++)
        for (int64_t c = 0; c < call->in[0].type.dims[1]; c++)
            hd_set_real(&call->out[i], c, sums[2 * c + i - 1]);
    return HD_OK;
}

hd_standardized hd_b_standardize(hd_builder *b, hd_value x, uint32_t axes, double epsilon) {
    x = hd_b_widen(b, x);
    hd_standardized s = {.mean = hd_b_reduce(b, &hd_op_reduce_mean, x, axes, true)};
    s.centred = HD_APPLY(b, sub, x, s.mean);
    hd_value variance = hd_b_reduce(b, &hd_op_reduce_mean, HD_APPLY(b, mul, s.centred, s.centred), axes, true);
    s.inverse_deviation = HD_APPLY(b, reciprocal, HD_APPLY(b, sqrt, hd_b_shift(b, variance, epsilon)));
    return s;
}

/* It must do without types for export, so it works on N x groups x rest and N x C x rest, whatever the rank. */
static void forward_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value x = node->in[0];
    int64_t groups = hd_int_attr(&node->is, "num_groups");
    hd_value grouped = HD_APPLY(b, reshape, x, hd_b_ints(b, (const int64_t[]){0, groups, -1}, 3));
    hd_standardized s = hd_b_standardize(b, grouped, 1U << 2, hd_real_attr(&node->is, "epsilon"));
    hd_value z = HD_APPLY(b, cast_like, HD_APPLY(b, mul, s.centred, s.inverse_deviation), x);
    hd_value shape = HD_APPLY(b, shape, x);
    z = HD_APPLY(b, reshape, z, shape);
    z = HD_APPLY(b, reshape, z, hd_b_ints(b, (const int64_t[]){0, 0, -1}, 3));
    z = HD_APPLY(b, mul, z, hd_b_per_channel(b, node->in[1], 3));
    out[0] = HD_APPLY(b, reshape, HD_APPLY(b, add, z, hd_b_per_channel(b, node->in[2], 3)), shape);
}

static void forward_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_value all[3] = {0};
    hd_b_emit(b, (hd_operation){&hd_op_group_normalize_grad, g->node->is.attrs},
              HD_VALUES(g->node->in[0], g->node->in[1], g->dout[0]), all, g->wanted[1] || g->wanted[2] ? 3 : 1);
    for (int i = 0; i < 3; i++)
        din[i] = g->wanted[i] ? all[i] : HD_NONE;
}

static void backward_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    /* No gradient depends on the bias, so the scale stands in for it. */
    const hd_value in[] = {node->in[0], node->in[1], node->in[1]};
    const bool wanted[] = {true, node->output_count > 1, node->output_count > 2};
    hd_value din[3] = {0};
    hd_b_pull_back(b, forward_expand,
                   &(hd_grad_args){&(hd_node){node->is, 3, 1, in, NULL, node->layer}, &node->in[2], wanted},
                   din);
    memcpy(out, din, (size_t)node->output_count * sizeof *out);
}

static void backward_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_b_pull_back(b, backward_expand, g, din);
}

static double group_flops(const hd_call *call) {
    return (is_backward(call->is.op) ? 12.0 : 6.0) * (double)hd_type_count(&call->in[0].type);
}

static void group_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 2, 5);
    int64_t groups = hd_draw(s, 1, 3);
    x.dims[1] = (x.dims[1] + 2) * groups;
    hd_type vector = HD_TYPE(s->real, x.dims[1]);
    hd_sample_input(s, x);
    hd_sample_input(s, vector);
    hd_sample_input(s, is_backward(s->op) ? x : vector);
    hd_sample_int(s, "num_groups", groups);
    hd_sample_real(s, "epsilon", hd_draw_real(s, 0.01, 0.1));
    s->output_count = is_backward(s->op) ? (int)hd_draw(s, 1, 3) : 1;
}

const hd_op hd_op_group_normalize = {
    .name = "GroupNormalize",
    .summary =
        "The core of layer, instance and group normalisation. It is the last of them, in one element type.",
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs = GROUP_ATTRS,
    .shape = group_shape,
    .reference = forward_reference,
    .expand = forward_expand,
    .grad = forward_grad,
    .flops = group_flops,
    .sample = group_sample,
};

const hd_op hd_op_group_normalize_grad = {
    .name = "GroupNormalizeGrad",
    .summary = "From X, scale and dY, the gradients of GroupNormalize for X, scale and B.",
    .min_inputs = 3,
    .max_inputs = 3,
    .max_outputs = 3,
    .attrs = GROUP_ATTRS,
    .shape = group_shape,
    .reference = backward_reference,
    .scratch_bytes = backward_scratch_bytes,
    .grad = backward_grad,
    .flops = group_flops,
    .sample = group_sample,
};
