/* Normalisations that are not quite a layer norm. Both work in 32 bits or more, where squares do not overflow.
 */
#include "ops/indexing.h"

static hd_value mean_square(hd_builder *b, hd_value x, uint32_t axes) {
    return hd_b_reduce(b, &hd_op_reduce_mean, HD_APPLY(b, mul, x, x), axes, true);
}

static void mean_variance_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type type = hd_b_type(b, node->in[0]);
    hd_int_list listed;
    HD_B_TRY(b, hd_check_dtype(&type, HD_FLOATS, &b->error));
    HD_B_TRY(b, hd_resolve_axes_or_all(&node->is, type.rank, &listed, &b->error));
    const uint32_t axes = hd_axis_bits(&listed);
    hd_value x = hd_b_widen(b, node->in[0]);
    hd_value centred = HD_APPLY(b, sub, x, hd_b_reduce(b, &hd_op_reduce_mean, x, axes, true));
    /* Relu keeps the root's infinite slope at zero out of the gradient. */
    hd_value variance = HD_APPLY(b, relu, mean_square(b, centred, axes));
    hd_value deviation = hd_b_shift(b, HD_APPLY(b, sqrt, variance), hd_real_attr(&node->is, "epsilon"));
    out[0] = hd_b_cast(b, HD_APPLY(b, div, centred, deviation), type.dtype);
}

static void mean_variance_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 4, 4);
    x.dims[3] += 4;
    hd_sample_input(s, x);
    hd_sample_real(s, "epsilon", hd_draw_real(s, 0.1, 0.5));
    if (hd_draw_flag(s))
        hd_sample_ints(s, "axes", (int64_t[]){1, -1}, 2);
}

static const int64_t all_but_channels[] = {0, 2, 3};

const hd_op hd_op_mean_variance_normalization = {
    .name = "MeanVarianceNormalization",
    .summary = "(x - mean) / (deviation + epsilon) over `axes`.",
    .flags = HD_OP_ONNX,
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = HD_ATTRS(HD_INTS("axes", all_but_channels, 3), HD_REAL("epsilon", 1e-9)),
    .expand = mean_variance_expand,
    .sample = mean_variance_sample,
};

static void rms_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type type = hd_b_type(b, node->in[0]), scale = hd_b_type(b, node->in[1]);
    int axis;
    HD_B_TRY(b, hd_check_dtype(&type, HD_FLOATS, &b->error));
    HD_B_TRY(b, hd_resolve_axis(hd_int_attr(&node->is, "axis"), type.rank, &axis, &b->error));
    if (!hd_broadcasts_to(&scale, &type))
        hd_b_fail(b, HD_E_SHAPE, "the scale (%s) does not broadcast to the input (%s)",
                  hd_shape_text(&scale).text, hd_shape_text(&type).text);
    hd_value x = hd_b_widen(b, node->in[0]), squares = mean_square(b, x, hd_axis_range(axis, type.rank));
    hd_value root = HD_APPLY(b, sqrt, hd_b_shift(b, squares, hd_real_attr(&node->is, "epsilon")));
    out[0] = HD_APPLY(b, mul, hd_b_cast(b, HD_APPLY(b, div, x, root), scale.dtype), node->in[1]);
}

static void rms_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 1, 4);
    hd_sample_input(s, x);
    hd_sample_input(s, hd_draw_narrower(s, &x));
    hd_sample_axis(s, x.rank);
    hd_sample_real(s, "epsilon", hd_draw_real(s, 0.01, 0.1));
}

const hd_op hd_op_rms_normalization = {
    .name = "RMSNormalization",
    .summary = "Divides by the root of the mean square over the axes from `axis` on, and scales.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = HD_ATTRS(HD_INT("axis", -1), HD_REAL("epsilon", 1e-5), HD_INT("stash_type", HD_FLOAT32)),
    .weights = HD_IN(1),
    .expand = rms_expand,
    .sample = rms_sample,
};
