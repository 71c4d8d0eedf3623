/* Arithmetic on two tensors or more, with broadcasting. Integers wrap round. */
#include "ops/elementwise.h"

static double add_real(const hd_scalars *x) {
    return x->real[0] + x->real[1];
}

static int64_t add_whole(const hd_scalars *x) {
    return (int64_t)((uint64_t)x->whole[0] + (uint64_t)x->whole[1]);
}

static void add_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    for (int i = 0; i < 2; i++)
        if (g->wanted[i])
            din[i] = hd_b_unbroadcast(b, g, i, g->dout[0]);
}

const hd_op hd_op_add = {
    .name = "Add",
    .summary = "A + B.",
    HD_BINARY(.real = add_real, .whole = add_whole, .takes = HD_ANY_DTYPE),
    .grad = add_grad,
};

static double sub_real(const hd_scalars *x) {
    return x->real[0] - x->real[1];
}

static int64_t sub_whole(const hd_scalars *x) {
    return (int64_t)((uint64_t)x->whole[0] - (uint64_t)x->whole[1]);
}

static void sub_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    add_grad(b, g, din);
    if (g->wanted[1])
        din[1] = HD_APPLY(b, neg, din[1]);
}

const hd_op hd_op_sub = {
    .name = "Sub",
    .summary = "A - B.",
    HD_BINARY(.real = sub_real, .whole = sub_whole, .takes = HD_NUMBERS),
    .grad = sub_grad,
};

static double mul_real(const hd_scalars *x) {
    return x->real[0] * x->real[1];
}

static int64_t mul_whole(const hd_scalars *x) {
    return (int64_t)((uint64_t)x->whole[0] * (uint64_t)x->whole[1]);
}

static void mul_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    for (int i = 0; i < 2; i++)
        if (g->wanted[i])
            din[i] = hd_b_unbroadcast(b, g, i, HD_APPLY(b, mul, g->dout[0], g->node->in[1 - i]));
}

const hd_op hd_op_mul = {
    .name = "Mul",
    .summary = "A times B.",
    HD_BINARY(.real = mul_real, .whole = mul_whole, .takes = HD_ANY_DTYPE),
    .grad = mul_grad,
};

static double div_real(const hd_scalars *x) {
    return x->real[0] / x->real[1];
}

static int64_t div_whole(const hd_scalars *x) {
    if (x->is_uint64)
        return (int64_t)((uint64_t)x->whole[0] / (uint64_t)x->whole[1]);
    return x->whole[1] == -1 ? mul_whole(x) : x->whole[0] / x->whole[1];
}

static void div_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_value share = HD_APPLY(b, div, g->dout[0], g->node->in[1]);
    if (g->wanted[0])
        din[0] = hd_b_unbroadcast(b, g, 0, share);
    if (g->wanted[1])
        din[1] = HD_APPLY(b, neg, hd_b_unbroadcast(b, g, 1, HD_APPLY(b, mul, share, g->node->out[0])));
}

const hd_op hd_op_div = {
    .name = "Div",
    .summary = "A / B. Integers are cut towards zero, and dividing one by zero is an error.",
    HD_BINARY(.real = div_real, .whole = div_whole, .takes = HD_NUMBERS, .divides = true, .positive = HD_IN(1)),
    .grad = div_grad,
};

/* Whether the remainder of a division that cuts towards zero is on the wrong side for one that rounds down. */
static bool overshoots(double rest, double divisor) {
    return rest != 0 && (rest < 0) != (divisor < 0);
}

static double mod_real(const hd_scalars *x) {
    double rest = fmod(x->real[0], x->real[1]);
    if (x->attrs[0] != 0)
        return rest;
    return overshoots(rest, x->real[1]) ? rest + x->real[1] : copysign(rest, x->real[1]);
}

static int64_t rest_of(const hd_scalars *x) {
    if (x->whole[1] == 0)
        return 0;
    if (x->is_uint64)
        return (int64_t)((uint64_t)x->whole[0] % (uint64_t)x->whole[1]);
    return x->whole[1] == -1 ? 0 : x->whole[0] % x->whole[1];
}

static int64_t mod_whole(const hd_scalars *x) {
    int64_t rest = rest_of(x);
    return x->attrs[0] == 0 && !x->is_uint64 && overshoots((double)rest, (double)x->whole[1])
               ? rest + x->whole[1]
               : rest;
}

static void mod_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    if (g->wanted[0])
        din[0] = hd_b_unbroadcast(b, g, 0, g->dout[0]);
    if (!g->wanted[1])
        return;
    hd_value removed = HD_APPLY(b, sub, g->node->out[0], g->node->in[0]);
    hd_value times = HD_APPLY(b, round, HD_APPLY(b, div, removed, g->node->in[1]));
    din[1] = hd_b_unbroadcast(b, g, 1, HD_APPLY(b, mul, g->dout[0], times));
}

static hd_value truncated_rest(hd_builder *b, hd_value x, hd_value divisor) {
    return HD_APPLY_WITH(b, mod, HD_ATTRS(HD_INT("fmod", 1)), x, divisor);
}

static hd_value has_overshot(hd_builder *b, hd_value rest, hd_value divisor) {
    hd_value side = HD_APPLY(b, sign, rest), zero = hd_b_scalar_like(b, rest, 0);
    return HD_APPLY(b, less, HD_APPLY(b, mul, side, HD_APPLY(b, sign, divisor)), zero);
}

/* For export, since ONNX takes reals only with `fmod`. */
static void mod_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value rest = out[0] = truncated_rest(b, node->in[0], node->in[1]);
    if (hd_int_attr(&node->is, "fmod"))
        return;
    hd_value moved = HD_APPLY(b, add, rest, node->in[1]);
    out[0] = HD_APPLY(b, where, has_overshot(b, rest, node->in[1]), moved, rest);
}

const hd_op hd_op_mod = {
    .name = "Mod",
    .summary =
        "The remainder of A / B. It has the sign of B, or with `fmod` that of A. An integer B of 0 gives 0.",
    HD_BINARY(.real = mod_real, .whole = mod_whole, .takes = HD_NUMBERS, .positive = HD_IN(1)),
    .attrs = HD_ATTRS(HD_INT("fmod", 0)),
    .expand = mod_expand,
    .grad = mod_grad,
};

/* From the exact remainder, since the rounded quotient may be a whole number that the true one is short of. */
static double floor_div_real(const hd_scalars *x) {
    double a = x->real[0], b = x->real[1], rest = fmod(a, b);
    if (b == 0)
        return a / b;
    double quotient = nearbyint((a - rest) / b) - overshoots(rest, b);
    return quotient == 0 ? copysign(0, a / b) : quotient;
}

static int64_t floor_div_whole(const hd_scalars *x) {
    if (x->whole[1] == 0)
        return 0;
    return div_whole(x) - (!x->is_uint64 && overshoots((double)rest_of(x), (double)x->whole[1]));
}

static void floor_div_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value x = node->in[0], divisor = node->in[1];
    hd_dtype dtype = hd_b_type(b, x).dtype;
    if (hd_is_integer(dtype)) {
        x = hd_b_mask(b, hd_b_cast(b, divisor, HD_BOOL), x);
        divisor = hd_b_one_for_zero(b, divisor);
    }
    hd_value rest = truncated_rest(b, x, divisor);
    hd_value quotient = HD_APPLY(b, div, HD_APPLY(b, sub, x, rest), divisor);
    hd_value excess = HD_APPLY(b, cast_like, has_overshot(b, rest, divisor), x);
    out[0] = HD_APPLY(b, sub, hd_is_float(dtype) ? HD_APPLY(b, round, quotient) : quotient, excess);
}

const hd_op hd_op_floor_div = {
    .name = "FloorDiv",
    .summary = "A / B, rounded down. An integer B of 0 gives 0.",
    HD_ELEMENTWISE(HD_OP_NO_GRADIENT, 2, .real = floor_div_real, .whole = floor_div_whole, .takes = HD_NUMBERS,
                   .positive = HD_IN(1)),
    .expand = floor_div_expand,
};

static double pow_real(const hd_scalars *x) {
    return x->real[1] == 2 ? x->real[0] * x->real[0] : pow(x->real[0], x->real[1]);
}

static int64_t pow_whole(const hd_scalars *x) {
    if (x->whole[1] < 0 && x->whole[0] != 1 && x->whole[0] != -1)
        return 0;
    uint64_t power = 1, base = (uint64_t)x->whole[0];
    for (uint64_t bits = (uint64_t)x->whole[1]; bits; bits >>= 1, base *= base)
        if (bits & 1)
            power *= base;
    return (int64_t)power;
}

static hd_status pow_check(const hd_call *call, hd_error **err) {
    return hd_check_dtype(&call->in[1].type, HD_NUMBERS, err);
}

static void pow_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_value x = g->node->in[0], dy = g->dout[0];
    if (g->wanted[0]) {
        hd_value exponent = HD_APPLY(b, cast_like, g->node->in[1], x);
        hd_value lower = HD_APPLY(b, pow, x, hd_b_shift(b, hd_b_one_for_zero(b, exponent), -1));
        din[0] = hd_b_unbroadcast(b, g, 0, HD_APPLY(b, mul, dy, HD_APPLY(b, mul, lower, exponent)));
    }
    if (g->wanted[1]) {
        hd_value slope = HD_APPLY(b, mul, g->node->out[0], HD_APPLY(b, log, hd_b_one_for_zero(b, x)));
        din[1] = HD_APPLY(b, cast_like, hd_b_unbroadcast(b, g, 1, HD_APPLY(b, mul, dy, slope)), g->node->in[1]);
    }
}

const hd_op hd_op_pow = {
    .name = "Pow",
    .summary = "X to the power Y, which may have another element type.",
    HD_BINARY(.real = pow_real, .whole = pow_whole, .takes = HD_NUMBERS, .exempt = HD_IN(1),
              .positive = HD_IN(0), .check = pow_check),
    .grad = pow_grad,
};

static double max_real(const hd_scalars *x) {
    return x->real[0] >= x->real[1] || isnan(x->real[0]) ? x->real[0] : x->real[1];
}

static int64_t max_whole(const hd_scalars *x) {
    return x->whole[hd_compare_integers(x->whole[0], x->whole[1], x->is_uint64) < 0];
}

static double min_real(const hd_scalars *x) {
    return x->real[0] <= x->real[1] || isnan(x->real[0]) ? x->real[0] : x->real[1];
}

static int64_t min_whole(const hd_scalars *x) {
    return x->whole[hd_compare_integers(x->whole[0], x->whole[1], x->is_uint64) > 0];
}

/* Inputs that tie share the gradient equally. */
static void extreme_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    const hd_node *node = g->node;
    hd_value ties = HD_NONE;
    for (int i = 0; i < node->input_count; i++) {
        din[i] = HD_APPLY(b, cast_like, HD_APPLY(b, equal, node->in[i], node->out[0]), node->out[0]);
        ties = hd_b_accumulate(b, ties, din[i]);
    }
    hd_value share = HD_APPLY(b, div, g->dout[0], ties);
    for (int i = 0; i < node->input_count; i++)
        din[i] = g->wanted[i] ? hd_b_unbroadcast(b, g, i, HD_APPLY(b, mul, share, din[i])) : HD_NONE;
}

#define VARIADIC .min_inputs = 1, .max_inputs = HD_VARIADIC, .sample = hd_elementwise_sample

const hd_op hd_op_max = {
    .name = "Max",
    .summary = "The largest of its inputs at each place.",
    .flags = HD_OP_ONNX | HD_OP_ELEMENTWISE,
    VARIADIC,
    HD_SCALAR_RULE(.real = max_real, .whole = max_whole, .takes = HD_ANY_DTYPE),
    .grad = extreme_grad,
};

const hd_op hd_op_min = {
    .name = "Min",
    .summary = "The smallest of its inputs at each place.",
    .flags = HD_OP_ONNX | HD_OP_ELEMENTWISE,
    VARIADIC,
    HD_SCALAR_RULE(.real = min_real, .whole = min_whole, .takes = HD_ANY_DTYPE),
    .grad = extreme_grad,
};

static void extreme_number_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    const hd_op *compare = node->is.op == &hd_op_fmax ? &hd_op_greater_or_equal : &hd_op_less_or_equal;
    hd_value wins = hd_b_apply(b, (hd_operation){compare, NULL}, node->in, 2);
    wins = HD_APPLY(b, or, wins, HD_APPLY(b, not, HD_APPLY(b, equal, node->in[1], node->in[1])));
    out[0] = HD_APPLY(b, where, wins, node->in[0], node->in[1]);
}

const hd_op hd_op_fmax = {
    .name = "FMax",
    .summary = "The larger of A and B, or the one that is not NaN.",
    HD_COMPOSITE_ELEMENTWISE(2),
    .expand = extreme_number_expand,
};

const hd_op hd_op_fmin = {
    .name = "FMin",
    .summary = "The smaller of A and B, or the one that is not NaN.",
    HD_COMPOSITE_ELEMENTWISE(2),
    .expand = extreme_number_expand,
};

static void sum_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    out[0] = node->in[0];
    for (int i = 1; i < node->input_count; i++)
        out[0] = HD_APPLY(b, add, out[0], node->in[i]);
}

const hd_op hd_op_sum = {
    .name = "Sum",
    .summary = "The sum of its inputs.",
    .flags = HD_OP_ONNX,
    VARIADIC,
    .expand = sum_expand,
};

static void mean_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value sum = hd_b_widen(b, node->in[0]);
    for (int i = 1; i < node->input_count; i++)
        sum = HD_APPLY(b, add, sum, hd_b_widen(b, node->in[i]));
    out[0] = hd_b_narrow(b, HD_APPLY(b, div, sum, hd_b_scalar_like(b, sum, node->input_count)), node->in[0]);
}

const hd_op hd_op_mean = {
    .name = "Mean",
    .summary = "The mean of its inputs.",
    .flags = HD_OP_ONNX,
    VARIADIC,
    .expand = mean_expand,
};
