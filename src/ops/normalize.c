/* Normalisation within each sample. */
#include "ops/normalize.h"

#include "ops/check.h"
#include "ops/compose.h"
#include "ops/sample.h"

/* 16-bit floats are widened, for the tuned kernels. It must do without types for export. */
static hd_value normalize(hd_builder *b, const hd_node *node, const hd_value in[3], int64_t groups) {
    hd_value wide[3] = {hd_b_widen(b, in[0]), in[1], in[2]};
    for (int i = 1; i < 3 && wide[0] != in[0]; i++)
        wide[i] = hd_b_cast(b, in[i], HD_FLOAT32);
    const hd_attr *attrs = HD_ATTRS(*hd_attr_of(&node->is, "epsilon"), HD_INT("num_groups", groups));
    hd_value y = hd_b_apply(b, (hd_operation){&hd_op_group_normalize, attrs}, wide, 3);
    return hd_b_narrow(b, y, in[0]);
}

static void instance_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    out[0] = normalize(b, node, node->in, hd_max(hd_b_type(b, node->in[0]).dims[1], 1));
}

static void instance_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 3, 5);
    x.dims[2] += 2;
    if (s->op == &hd_op_group_normalization) {
        int64_t groups = hd_draw(s, 1, 3);
        x.dims[1] *= groups;
        hd_sample_int(s, "num_groups", groups);
    }
    hd_sample_input(s, x);
    hd_sample_input(s, HD_TYPE(s->real, x.dims[1]));
    hd_sample_input(s, HD_TYPE(s->real, x.dims[1]));
    hd_sample_real(s, "epsilon", hd_draw_real(s, 0.01, 0.1));
}

const hd_op hd_op_instance_normalization = {
    .name = "InstanceNormalization",
    .summary = "Normalises each channel of each sample, then scales and shifts each channel.",
    .flags = HD_OP_ONNX,
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs = HD_ATTRS(HD_REAL("epsilon", 1e-5)),
    .weights = HD_IN(1) | HD_IN(2),
    .expand = instance_expand,
    .sample = instance_sample,
};

static void group_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    out[0] = normalize(b, node, node->in, hd_int_attr(&node->is, "num_groups"));
}

const hd_op hd_op_group_normalization = {
    .name = "GroupNormalization",
    .summary = "Normalises each group of channels of each sample, then scales and shifts each channel.",
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs = HD_ATTRS(HD_REAL("epsilon", 1e-5), HD_INT("num_groups", 0), HD_INT("stash_type", HD_FLOAT32)),
    .weights = HD_IN(1) | HD_IN(2),
    .expand = group_expand,
    .sample = instance_sample,
};

/* A scale or a bias as one row of the normalised axes. HD_NONE if it is absent, or differs from row to row. */
static hd_value as_row(hd_builder *b, hd_value given, const hd_type *x, int axis) {
    hd_type type = hd_b_type(b, given), row = *x;
    for (int i = 0; i < axis; i++)
        row.dims[i] = 1;
    if (given == HD_NONE || !hd_broadcasts_to(&type, &row))
        return HD_NONE;
    int64_t count = hd_type_count(&row);
    return hd_b_reshape(b, hd_type_count(&type) == count ? given : hd_b_expand(b, given, &row),
                        &HD_TYPE(x->dtype, count));
}

/* Each row is a sample with one group. */
static hd_value normalize_rows(hd_builder *b, const hd_node *node, const hd_type *x, int axis) {
    const hd_type vector = HD_TYPE(x->dtype, hd_dims_product(x, axis, x->rank));
    hd_value scale = as_row(b, node->in[1], x, axis);
    hd_value bias = scale == HD_NONE ? HD_NONE : as_row(b, hd_node_input(node, 2), x, axis);
    hd_value in[3] = {
        hd_b_reshape(b, node->in[0], &HD_TYPE(x->dtype, hd_dims_product(x, 0, axis), vector.dims[0]))};
    in[1] = scale != HD_NONE ? scale : hd_b_full(b, &vector, 1);
    in[2] = bias != HD_NONE ? bias : hd_b_full(b, &vector, 0);
    hd_value y = hd_b_reshape(b, normalize(b, node, in, 1), x);
    if (scale == HD_NONE)
        y = HD_APPLY(b, mul, y, node->in[1]);
    return bias == HD_NONE ? hd_b_accumulate(b, y, hd_node_input(node, 2)) : y;
}

static void layer_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]);
    int axis;
    hd_dtype stash;
    HD_B_TRY(b, hd_check_dtype(&x, HD_FLOATS, &b->error));
    HD_B_TRY(b, hd_resolve_axis(hd_int_attr(&node->is, "axis"), x.rank, &axis, &b->error));
    HD_B_TRY(b, hd_resolve_dtype(&node->is, "stash_type", &stash, &b->error));
    for (int i = 1; i < node->input_count; i++) {
        hd_type given = hd_b_type(b, node->in[i]);
        if (!hd_broadcasts_to(&given, &x))
            hd_b_fail(b, HD_E_SHAPE,
                      "the %s (%s) does not broadcast to the input (%s); give it the sizes from axis %d on",
                      i == 1 ? "scale" : "bias", hd_shape_text(&given).text, hd_shape_text(&x).text, axis);
    }
    out[0] = normalize_rows(b, node, &x, axis);
    if (node->output_count == 1)
        return;
    hd_standardized s =
        hd_b_standardize(b, node->in[0], hd_axis_range(axis, x.rank), hd_real_attr(&node->is, "epsilon"));
    for (int i = 1; i < node->output_count; i++)
        out[i] = hd_b_cast(b, i == 1 ? s.mean : s.inverse_deviation, stash);
}

static void layer_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 1, 4);
    x.dims[x.rank - 1] += 2;
    hd_sample_input(s, x);
    for (int64_t left = hd_draw(s, 1, 2); left > 0; left--)
        hd_sample_input(s, hd_draw_narrower(s, &x));
    hd_sample_axis(s, x.rank);
    hd_sample_real(s, "epsilon", hd_draw_real(s, 0.01, 0.1));
    hd_sample_int(s, "stash_type", s->real);
    s->output_count = (int)hd_draw(s, 1, 3);
}

const hd_op hd_op_layer_normalization = {
    .name = "LayerNormalization",
    .summary = "Normalises over the axes from `axis` on, then scales and shifts each element.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 3,
    .max_outputs = 3,
    .attrs = HD_ATTRS(HD_INT("axis", -1), HD_REAL("epsilon", 1e-5), HD_INT("stash_type", HD_FLOAT32)),
    .weights = HD_IN(1) | HD_IN(2),
    .expand = layer_expand,
    .sample = layer_sample,
};

static void lp_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value x = node->in[0];
    int64_t p = hd_int_attr(&node->is, "p");
    int axis;
    if (p != 1 && p != 2)
        hd_b_fail(b, HD_E_ARGUMENT, "'p' is %" PRId64 "; use 1 or 2", p);
    HD_B_TRY(b, hd_resolve_axis(hd_int_attr(&node->is, "axis"), hd_b_type(b, x).rank, &axis, &b->error));
    x = hd_b_widen(b, x);
    hd_value norm = hd_b_reduce(b, p == 1 ? &hd_op_reduce_l1 : &hd_op_reduce_l2, x, 1U << axis, true);
    hd_value is_zero = HD_APPLY(b, equal, norm, hd_b_scalar_like(b, x, 0));
    out[0] = HD_APPLY(b, div, x, HD_APPLY(b, add, norm, HD_APPLY(b, cast_like, is_zero, x)));
    out[0] = hd_b_narrow(b, out[0], node->in[0]);
}

static void lp_sample(hd_sample *s) {
    hd_sample_input(s, hd_draw_type(s, 1, 4));
    hd_sample_axis(s, s->in[0].type.rank);
    hd_sample_int(s, "p", hd_draw(s, 1, 2));
}

const hd_op hd_op_lp_normalization = {
    .name = "LpNormalization",
    .summary = "Divides by the L1 or L2 norm along `axis`. Zeros stay zeros.",
    .flags = HD_OP_ONNX,
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = HD_ATTRS(HD_INT("axis", -1), HD_INT("p", 2)),
    .expand = lp_expand,
    .sample = lp_sample,
};
