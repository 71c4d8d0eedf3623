/* Curved activations. */
#include "ops/elementwise.h"

static double sigmoid_real(double x) {
    return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
}

static void sigmoid_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_value y = g->node->out[0];
    din[0] = HD_APPLY(b, mul, g->dout[0], HD_APPLY(b, mul, y, hd_b_complement(b, y)));
}

const hd_op hd_op_sigmoid = {
    .name = "Sigmoid",
    .summary = "1 / (1 + exp(-X)).",
    HD_UNARY(.unary = sigmoid_real),
    .grad = sigmoid_grad,
};

static double elu_real(const hd_scalars *x) {
    return x->real[0] < 0 ? x->attrs[0] * expm1(x->real[0]) : x->real[0];
}

static void elu_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_value dy = g->dout[0], positive = hd_b_above(b, g->node->in[0], 0);
    hd_value slope = hd_b_shift(b, g->node->out[0], hd_real_attr(&g->node->is, "alpha"));
    din[0] = HD_APPLY(b, where, positive, dy, HD_APPLY(b, mul, dy, slope));
}

const hd_op hd_op_elu = {
    .name = "Elu",
    .summary = "X, or `alpha` (exp(X) - 1) where it is negative.",
    HD_UNARY(.real = elu_real),
    .attrs = HD_ATTRS(HD_REAL("alpha", 1)),
    .grad = elu_grad,
};

static void selu_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value elu = HD_APPLY_WITH(b, elu, HD_ATTRS(*hd_attr_of(&node->is, "alpha")), node->in[0]);
    out[0] = hd_b_scale(b, elu, hd_real_attr(&node->is, "gamma"));
}

const hd_op hd_op_selu = {
    .name = "Selu",
    .summary = "`gamma` Elu(X).",
    .flags = HD_OP_ONNX,
    HD_COMPOSITE_ELEMENTWISE(1),
    .attrs = HD_ATTRS(HD_REAL("alpha", 1.6732632423543772), HD_REAL("gamma", 1.0507009873554805)),
    .expand = selu_expand,
};

static void celu_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    double alpha = hd_real_attr(&node->is, "alpha");
    if (!(alpha > 0))
        hd_b_fail(b, HD_E_ARGUMENT, "'alpha' is %g; it must be positive", alpha);
    else
        out[0] = hd_b_scale(b, HD_APPLY(b, elu, hd_b_scale(b, node->in[0], 1 / alpha)), alpha);
}

const hd_op hd_op_celu = {
    .name = "Celu",
    .summary = "X, or `alpha` (exp(X / `alpha`) - 1) where it is negative.",
    .flags = HD_OP_ONNX,
    HD_COMPOSITE_ELEMENTWISE(1),
    .attrs = HD_ATTRS(HD_REAL("alpha", 1)),
    .expand = celu_expand,
};

static double softplus_real(double x) {
    return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x));
}

static void softplus_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    din[0] = HD_APPLY(b, mul, g->dout[0], HD_APPLY(b, sigmoid, g->node->in[0]));
}

const hd_op hd_op_softplus = {
    .name = "Softplus",
    .summary = "log(1 + exp(X)).",
    HD_UNARY(.unary = softplus_real),
    .grad = softplus_grad,
};

static void softsign_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    out[0] = HD_APPLY(b, div, node->in[0], hd_b_shift(b, HD_APPLY(b, abs, node->in[0]), 1));
}

const hd_op hd_op_softsign = {
    .name = "Softsign",
    .summary = "X / (1 + abs(X)).",
    .flags = HD_OP_ONNX,
    HD_COMPOSITE_ELEMENTWISE(1),
    .expand = softsign_expand,
};

static void mish_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    out[0] = HD_APPLY(b, mul, node->in[0], HD_APPLY(b, tanh, HD_APPLY(b, softplus, node->in[0])));
}

const hd_op hd_op_mish = {
    .name = "Mish",
    .summary = "X tanh(Softplus(X)).",
    .flags = HD_OP_ONNX,
    HD_COMPOSITE_ELEMENTWISE(1),
    .expand = mish_expand,
};

static const char *const gelu_forms[] = {"none", "tanh", NULL};

static void gelu_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    int uses_tanh;
    HD_B_TRY(b, hd_resolve_choice(&node->is, "approximate", gelu_forms, &uses_tanh, &b->error));
    hd_value x = hd_b_widen(b, node->in[0]), step;
    if (uses_tanh) {
        double root = sqrt(M_2_PI);
        hd_value factor = hd_b_shift(b, hd_b_scale(b, HD_APPLY(b, mul, x, x), 0.044715 * root), root);
        step = HD_APPLY(b, tanh, HD_APPLY(b, mul, x, factor));
    } else {
        step = HD_APPLY(b, erf, hd_b_scale(b, x, M_SQRT1_2));
    }
    out[0] = hd_b_narrow(b, HD_APPLY(b, mul, x, hd_b_scale(b, hd_b_shift(b, step, 1), 0.5)), node->in[0]);
}

static void gelu_sample(hd_sample *s) {
    hd_elementwise_sample(s);
    hd_sample_text(s, "approximate", hd_draw_choice(s, gelu_forms));
}

const hd_op hd_op_gelu = {
    .name = "Gelu",
    .summary = "X times the normal distribution function of X, or the tanh approximation of that.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = HD_ATTRS(HD_TEXT("approximate", "none")),
    .expand = gelu_expand,
    .sample = gelu_sample,
};
