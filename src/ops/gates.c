/* Activations that are a few element-wise operators. */
#include "ops/elementwise.h"

static void shrink_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type type = hd_b_type(b, node->in[0]);
    HD_B_TRY(b, hd_check_dtype(&type, HD_NUMBERS, &b->error));
    double bias = hd_real_attr(&node->is, "bias"), limit = hd_real_attr(&node->is, "lambd");
    hd_value x = hd_b_cast(b, node->in[0], hd_is_float(type.dtype) ? type.dtype : HD_FLOAT64);
    hd_value is_high = hd_b_above(b, x, limit), is_low = HD_APPLY(b, less, x, hd_b_scalar_like(b, x, -limit));
    hd_value lowered = hd_b_mask(b, is_high, hd_b_shift(b, x, -bias));
    out[0] = hd_b_cast(b, HD_APPLY(b, where, is_low, hd_b_shift(b, x, bias), lowered), type.dtype);
}

static void shrink_sample(hd_sample *s) {
    hd_sample_any_tensor(s);
    hd_sample_real(s, "bias", hd_draw_real(s, 0, 1));
    hd_sample_real(s, "lambd", hd_draw_real(s, 0, 1));
}

const hd_op hd_op_shrink = {
    .name = "Shrink",
    .summary = "Zero within `lambd` of zero; elsewhere x, moved towards zero by `bias`.",
    .flags = HD_OP_ONNX,
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = HD_ATTRS(HD_REAL("bias", 0), HD_REAL("lambd", 0.5)),
    .expand = shrink_expand,
    .sample = shrink_sample,
};

static void swish_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value gate = HD_APPLY(b, sigmoid, hd_b_scale(b, node->in[0], hd_real_attr(&node->is, "alpha")));
    out[0] = HD_APPLY(b, mul, node->in[0], gate);
}

const hd_op hd_op_swish = {
    .name = "Swish",
    .summary = "x * sigmoid(alpha * x).",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = HD_ATTRS(HD_REAL("alpha", 1)),
    .expand = swish_expand,
    .sample = hd_sample_any_tensor,
};

/* The activation is in `family`. */
static void gated_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value x = hd_b_widen(b, node->in[0]);
    hd_value gate = hd_b_apply(b, (hd_operation){node->is.op->family, node->is.attrs}, &x, 1);
    out[0] = HD_APPLY(b, mul, gate, hd_b_widen(b, node->in[1]));
    out[0] = hd_b_narrow(b, out[0], node->in[0]);
}

static void gated_sample(hd_sample *s) {
    hd_sample_any_tensor(s);
    hd_sample_input(s, s->in[0].type);
}

#define GATED(activation)                                                                                      \
    .min_inputs = 2, .max_inputs = 2, .expand = gated_expand, .family = &(activation), .sample = gated_sample

const hd_op hd_op_swi_glu = {
    .name = "SwiGLU",
    .summary = "Swish(a) * b.",
    .attrs = HD_ATTRS(HD_REAL("alpha", 1)),
    GATED(hd_op_swish),
};

const hd_op hd_op_ge_glu = {
    .name = "GeGLU",
    .summary = "Gelu(a) * b.",
    .attrs = HD_ATTRS(HD_TEXT("approximate", "none")),
    GATED(hd_op_gelu),
};
