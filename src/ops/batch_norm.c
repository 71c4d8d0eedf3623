/* Batch normalisation. With the batch's own statistics it is BatchMoments and then BatchNormalize, whose
 * gradient covers both; with running statistics it is a scale and a shift, which fold into a convolution. */
#include "ops/batch_norm.h"

#include "ops/check.h"
#include "ops/compose.h"
#include "ops/loops.h"
#include "ops/ranks.h"
#include "ops/sample.h"

#define EPSILON HD_REAL("epsilon", 1e-5)

/* How many elements each channel has. */
static int64_t channel_size(const hd_type *x) {
    return x->dims[0] * hd_dims_product(x, 2, x->rank);
}

/* Where the i-th element of a channel lies. */
static int64_t channel_at(const hd_lanes *lanes, int64_t channel, int64_t i) {
    return hd_lane_at(lanes, i, channel);
}

static double four_flops(const hd_call *call) {
    return 4.0 * (double)hd_type_count(&call->in[0].type);
}

static hd_status moments_shape(const hd_call *call, hd_error **err) {
    const hd_type *x = &call->in[0].type;
    HD_TRY(hd_check_dtype(x, HD_FLOATS, err));
    HD_TRY(hd_check_rank(x, 2, "N x C x ...", err));
    for (int i = 0; i < call->output_count; i++)
        call->out[i].type = HD_TYPE(x->dtype, x->dims[1]);
    return HD_OK;
}

static hd_status moments_reference(const hd_call *call, hd_error **err) {
    (void)err;
    const hd_view *x = &call->in[0];
    hd_lanes lanes = hd_lanes_along(&x->type, 1);
    int64_t count = channel_size(&x->type);
    for (int64_t c = 0; c < lanes.size; c++) {
        double sum = 0, squares = 0;
        for (int64_t i = 0; i < count; i++)
            sum += hd_get_real(x, channel_at(&lanes, c, i));
        double mean = sum / (double)count;
        for (int64_t i = 0; i < count; i++) {
            double deviation = hd_get_real(x, channel_at(&lanes, c, i)) - mean;
            squares += deviation * deviation;
        }
        hd_set_real(&call->out[0], c, mean);
        if (call->output_count > 1)
            hd_set_real(&call->out[1], c, squares / (double)count);
    }
    return HD_OK;
}

static void moments_sample(hd_sample *s) {
    hd_sample_input(s, hd_draw_type(s, 2, 5));
    s->output_count = 2;
}

const hd_op hd_op_batch_moments = {
    .name = "BatchMoments",
    .summary = "The mean and the biased variance of each channel.",
    .flags = HD_OP_NO_GRADIENT,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 2,
    .shape = moments_shape,
    .reference = moments_reference,
    .flops = four_flops,
    .sample = moments_sample,
};

static const char *const vector_names[] = {NULL, "the scale", "the bias", "the mean", "the variance"};

static hd_status normalize_shape(const hd_call *call, hd_error **err) {
    HD_TRY(hd_check_inputs(call, HD_FLOATS, 0, err));
    for (int i = 1; i < 5; i++)
        HD_TRY(hd_check_per_channel(&call->in[i].type, &call->in[0].type, vector_names[i], err));
    call->out[0].type = call->in[0].type;
    return HD_OK;
}

/* Both computed operators have the variance as input 4. */
static double inverse_deviation(const hd_call *call, int64_t channel) {
    return 1 / sqrt(hd_get_real(&call->in[4], channel) + hd_real_attr(&call->is, "epsilon"));
}

static hd_status normalize_reference(const hd_call *call, hd_error **err) {
    (void)err;
    const hd_view *x = &call->in[0];
    hd_lanes lanes = hd_lanes_along(&x->type, 1);
    for (int64_t c = 0; c < lanes.size; c++) {
        double gain = hd_get_real(&call->in[1], c) * inverse_deviation(call, c);
        double bias = hd_get_real(&call->in[2], c), mean = hd_get_real(&call->in[3], c);
        for (int64_t i = 0; i < lanes.outer * lanes.inner; i++) {
            int64_t at = channel_at(&lanes, c, i);
            hd_set_real(&call->out[0], at, (hd_get_real(x, at) - mean) * gain + bias);
        }
    }
    return HD_OK;
}

/* BatchNormGrad for a node of either computed operator, with another dY, X or scale. */
static void backward(hd_builder *b, const hd_node *node, hd_value dy, hd_value x, hd_value scale,
                     hd_value out[3]) {
    hd_b_emit(b, (hd_operation){&hd_op_batch_norm_grad, HD_ATTRS(*hd_attr_of(&node->is, "epsilon"))},
              HD_VALUES(dy, x, scale, node->in[3], node->in[4]), out, 3);
}

/* BatchNormGrad has taken the means of dY and of dY z over this rank's elements. One more pass puts those over
 * all ranks in their place. */
static hd_value use_means_of_all_ranks(hd_builder *b, const hd_node *node, const hd_value own[3]) {
    hd_type x = hd_b_type(b, node->in[0]);
    hd_value sums[2] = {hd_b_widen(b, own[1]), HD_NONE}, terms[2];
    sums[1] = hd_b_widen(b, own[2]);
    hd_b_sum_both_over_ranks(b, sums);
    hd_value deviation = HD_APPLY(b, sqrt, hd_b_shift(b, node->in[4], hd_real_attr(&node->is, "epsilon")));
    hd_value gain = hd_b_scale(b, HD_APPLY(b, div, node->in[1], deviation), 1 / (double)channel_size(&x));
    for (int i = 0; i < 2; i++) {
        hd_value due = hd_b_cast(b, hd_b_scale(b, sums[i], hd_real_attr(&node->is, "share")), x.dtype);
        terms[i] = HD_APPLY(b, mul, HD_APPLY(b, sub, own[1 + i], due), gain);
    }
    hd_value slope = HD_APPLY(b, div, terms[0], deviation);
    hd_value offset = HD_APPLY(b, sub, terms[1], HD_APPLY(b, mul, slope, node->in[3]));
    offset = hd_b_per_channel(b, offset, x.rank);
    hd_value change = HD_APPLY(b, mul, node->in[0], hd_b_per_channel(b, slope, x.rank));
    return HD_APPLY(b, add, own[0], HD_APPLY(b, add, change, offset));
}

static void normalize_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_value all[3];
    backward(b, g->node, g->dout[0], g->node->in[0], g->node->in[1], all);
    if (g->wanted[0] && hd_real_attr(&g->node->is, "share") != 1)
        all[0] = use_means_of_all_ranks(b, g->node, all);
    for (int i = 0; i < 3; i++)
        din[i] = g->wanted[i] ? all[i] : HD_NONE;
}

/* X, then the vectors, of which the last is the variance. BatchNormGrad has dY too. */
static void normalize_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 2, 5), vector = HD_TYPE(s->real, x.dims[1]);
    x.dims[0] += 2;
    bool is_backward = s->op != &hd_op_batch_normalize && s->op != &hd_op_batch_normalization;
    for (int i = 0; i < 4; i++)
        hd_sample_input(s, i <= is_backward ? x : vector);
    hd_sample_between(s, vector, 0.5, 2);
    hd_sample_real(s, "epsilon", hd_draw_real(s, 1e-3, 0.1));
    s->output_count = is_backward ? 3 : 1;
    s->has_tied_inputs = !hd_is_composite(s->op);
}

const hd_op hd_op_batch_normalize = {
    .name = "BatchNormalize",
    .summary = "(X - mean) / sqrt(variance + `epsilon`) times scale, plus B, where the moments are those of X, "
               "or of all ranks' X, of which this is a `share`.",
    .min_inputs = 5,
    .max_inputs = 5,
    .attrs = HD_ATTRS(EPSILON, HD_REAL("share", 1)),
    .shape = normalize_shape,
    .reference = normalize_reference,
    .grad = normalize_grad,
    .flops = four_flops,
    .sample = normalize_sample,
};

static hd_status backward_shape(const hd_call *call, hd_error **err) {
    const hd_type *x = &call->in[1].type;
    HD_TRY(hd_check_inputs(call, HD_FLOATS, 0, err));
    HD_TRY(hd_check_shape(&call->in[0].type, x, "the gradient", err));
    for (int i = 2; i < 5; i++)
        HD_TRY(hd_check_per_channel(&call->in[i].type, x, vector_names[i == 2 ? 1 : i], err));
    for (int i = 0; i < call->output_count; i++)
        call->out[i].type = i == 0 ? *x : call->in[2].type;
    return HD_OK;
}

static hd_status backward_reference(const hd_call *call, hd_error **err) {
    (void)err;
    const hd_view *dy = &call->in[0], *x = &call->in[1];
    hd_lanes lanes = hd_lanes_along(&x->type, 1);
    int64_t count = channel_size(&x->type);
    for (int64_t c = 0; c < lanes.size; c++) {
        double mean = hd_get_real(&call->in[3], c), inverse = inverse_deviation(call, c), dscale = 0, dbias = 0;
        for (int64_t i = 0; i < count; i++) {
            int64_t at = channel_at(&lanes, c, i);
            dscale += hd_get_real(dy, at) * (hd_get_real(x, at) - mean) * inverse;
            dbias += hd_get_real(dy, at);
        }
        double gain = hd_get_real(&call->in[2], c) * inverse;
        for (int64_t i = 0; i < count; i++) {
            int64_t at = channel_at(&lanes, c, i);
            double through_moments = (dbias + (hd_get_real(x, at) - mean) * inverse * dscale) / (double)count;
            hd_set_real(&call->out[0], at, gain * (hd_get_real(dy, at) - through_moments));
        }
        for (int i = 1; i < call->output_count; i++)
            hd_set_real(&call->out[i], c, i == 1 ? dscale : dbias);
    }
    return HD_OK;
}

static hd_value channel_means(hd_builder *b, hd_value x, int rank) {
    return hd_b_reduce(b, &hd_op_reduce_mean, x, hd_axis_range(0, rank) & ~2U, true);
}

/* With r = 1 / sqrt(variance + epsilon), z = (X - mean) r and P(v) = v - mean(v) - z mean(v z), the outputs are
 * dX = scale r P(dY), dScale = sum(dY z) and dB = sum(dY). P is symmetric, and r P(v) is the gradient for X of
 * v z. Here r and z are found from X again, so that this gradient has a right one of its own. */
static void backward_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    const hd_node *node = g->node;
    hd_value dy = node->in[0], x = node->in[1], up[3], of_up[3], of_dy[3], of_dz[3];
    hd_type type = hd_b_type(b, x), vector = hd_b_type(b, node->in[2]);
    int rank = type.rank;
    for (int i = 0; i < 3; i++)
        up[i] =
            i < node->output_count && g->dout[i] != HD_NONE ? g->dout[i] : hd_b_full(b, i ? &vector : &type, 0);
    hd_value ones = hd_b_full(b, &vector, 1), scale = hd_b_per_channel(b, node->in[2], rank);
    hd_value up_scale = hd_b_per_channel(b, up[1], rank);
    hd_value centred = HD_APPLY(b, sub, x, channel_means(b, x, rank));
    hd_value variance = channel_means(b, HD_APPLY(b, mul, centred, centred), rank);
    hd_value r =
        HD_APPLY(b, reciprocal, HD_APPLY(b, sqrt, hd_b_shift(b, variance, hd_real_attr(&node->is, "epsilon"))));
    hd_value z = HD_APPLY(b, mul, centred, r), gain = HD_APPLY(b, mul, scale, r);
    if (g->wanted[0]) {
        backward(b, node, up[0], x, node->in[2], of_up);
        hd_value through_sums = HD_APPLY(b, mul, z, up_scale);
        through_sums = HD_APPLY(b, add, through_sums, hd_b_per_channel(b, up[2], rank));
        din[0] = HD_APPLY(b, add, of_up[0], through_sums);
    }
    backward(b, node, dy, x, ones, of_dy);
    hd_value unscaled = HD_APPLY(b, mul, up[0], of_dy[0]);
    if (g->wanted[2])
        din[2] = hd_b_channel_sums(b, unscaled);
    if (g->wanted[1]) {
        hd_value up_along_z = HD_APPLY(b, mul, gain, channel_means(b, HD_APPLY(b, mul, up[0], z), rank));
        hd_value dy_along_z = HD_APPLY(b, mul, gain, channel_means(b, HD_APPLY(b, mul, dy, z), rank));
        hd_value dz = HD_APPLY(b, mul, dy, HD_APPLY(b, sub, up_scale, up_along_z));
        backward(b, node, HD_APPLY(b, sub, dz, HD_APPLY(b, mul, up[0], dy_along_z)), x, ones, of_dz);
        hd_value through_r = HD_APPLY(b, mul, z, HD_APPLY(b, mul, gain, channel_means(b, unscaled, rank)));
        din[1] = HD_APPLY(b, sub, of_dz[0], through_r);
    }
}

static double backward_flops(const hd_call *call) {
    return 2 * four_flops(call);
}

const hd_op hd_op_batch_norm_grad = {
    .name = "BatchNormGrad",
    .summary = "From dY, X, scale, mean and variance, the gradients of BatchNormalize for X, scale and B.",
    .min_inputs = 5,
    .max_inputs = 5,
    .max_outputs = 3,
    .attrs = HD_ATTRS(EPSILON),
    .shape = backward_shape,
    .reference = backward_reference,
    .grad = backward_grad,
    .flops = backward_flops,
    .sample = normalize_sample,
};

/* The running value moved towards `correction` times that of the batch. */
static hd_value blend(hd_builder *b, const hd_node *node, hd_value running, hd_value batch, double correction) {
    double momentum = hd_real_attr(&node->is, "momentum");
    hd_value kept = hd_b_scale(b, running, momentum);
    return HD_APPLY(b, add, kept,
                    hd_b_scale(b, HD_APPLY(b, cast_like, batch, running), (1 - momentum) * correction));
}

void hd_b_normalize_by_batch(hd_builder *b, const hd_node *node, double share, const hd_type *x,
                             hd_value out[]) {
    hd_value wide = hd_b_widen(b, node->in[0]), moments[2];
    const hd_dtype dtype = hd_b_type(b, wide).dtype;
    hd_b_emit(b, (hd_operation){&hd_op_batch_moments, NULL}, &wide, 1, moments, 2);
    if (share != 1)
        hd_b_emit(b, (hd_operation){&hd_op_moments_over_ranks, HD_ATTRS(HD_REAL("share", share))},
                  HD_VALUES(moments[0], moments[1]), moments, 2);
    hd_value scale = hd_b_cast(b, node->in[1], dtype), bias = hd_b_cast(b, node->in[2], dtype);
    const hd_attr *attrs = HD_ATTRS(*hd_attr_of(&node->is, "epsilon"), HD_REAL("share", share));
    out[0] = HD_APPLY_WITH(b, batch_normalize, attrs, wide, scale, bias, moments[0], moments[1]);
    out[0] = hd_b_narrow(b, out[0], node->in[0]);
    double count = (double)channel_size(x), unbiased = count > 1 ? count / (count - 1) : 1;
    for (int i = 0; i < 2; i++) {
        hd_value running = node->in[3 + i];
        if (b->training && hd_b_is_mutable(b, running) && count > 0)
            hd_b_assign(b, running, blend(b, node, running, moments[i], i ? unbiased : 1));
        if (1 + i < node->output_count)
            out[1 + i] = blend(b, node, running, moments[i], 1);
    }
}

static void use_running_statistics(hd_builder *b, const hd_node *node, const hd_type *x, hd_value out[]) {
    hd_value in[5];
    for (int i = 1; i < 5; i++)
        in[i] = hd_b_cast(b, node->in[i], x->dtype == HD_FLOAT64 ? HD_FLOAT64 : HD_FLOAT32);
    hd_value deviation = HD_APPLY(b, sqrt, hd_b_shift(b, in[4], hd_real_attr(&node->is, "epsilon")));
    hd_value gain = HD_APPLY(b, div, in[1], deviation);
    hd_value shift = HD_APPLY(b, sub, in[2], HD_APPLY(b, mul, in[3], gain));
    gain = hd_b_per_channel(b, gain, x->rank);
    shift = hd_b_per_channel(b, shift, x->rank);
    out[0] = HD_APPLY(b, add, HD_APPLY(b, mul, hd_b_widen(b, node->in[0]), gain), shift);
    out[0] = hd_b_narrow(b, out[0], node->in[0]);
    for (int i = 1; i < node->output_count; i++)
        out[i] = node->in[2 + i];
}

bool hd_uses_batch_statistics(const hd_builder *b, const hd_node *node) {
    return hd_int_attr(&node->is, "training_mode") || (b->training && hd_b_is_mutable(b, node->in[3]));
}

static void batch_normalization_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]);
    HD_B_TRY(b, hd_check_dtype(&x, HD_FLOATS, &b->error));
    for (int i = 1; i < 5; i++) {
        hd_type vector = hd_b_type(b, node->in[i]);
        HD_B_TRY(b, hd_check_per_channel(&vector, &x, vector_names[i], &b->error));
    }
    if (hd_uses_batch_statistics(b, node))
        hd_b_normalize_by_batch(b, node, 1, &x, out);
    else
        use_running_statistics(b, node, &x, out);
}

static void batch_normalization_sample(hd_sample *s) {
    normalize_sample(s);
    hd_sample_int(s, "training_mode", hd_draw_flag(s));
}

const hd_op hd_op_batch_normalization = {
    .name = "BatchNormalization",
    .summary =
        "Normalises each channel by running statistics or, in training, by the batch's, which update them.",
    .flags = HD_OP_ONNX,
    .min_inputs = 5,
    .max_inputs = 5,
    .max_outputs = 3,
    .attrs = HD_ATTRS(EPSILON, HD_REAL("momentum", 0.9), HD_INT("training_mode", 0)),
    .weights = HD_IN(1) | HD_IN(2),
    .statistics = HD_IN(3) | HD_IN(4),
    .expand = batch_normalization_expand,
    .sample = batch_normalization_sample,
};
