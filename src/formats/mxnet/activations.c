/* Functions of one input, and the softmax family. */
#include <float.h>
#include <string.h>

#include "formats/mxnet/site.h"

static hd_value apply(const hd_mx_site *s, const hd_op *op, hd_value x) {
    return hd_b_apply(s->b, (hd_operation){op, NULL}, &x, 1);
}

static void function(hd_mx_site *s) {
    s->out[0] = apply(s, s->node->type->op, s->x);
}

static void activation(hd_mx_site *s) {
    static const hd_op *const ops[] = {&hd_op_relu,     &hd_op_sigmoid,  &hd_op_tanh,
                                       &hd_op_softplus, &hd_op_softsign, &hd_op_mish};
    s->out[0] =
        apply(s, ops[hd_mx_choice(s, "act_type", "relu sigmoid tanh softrelu softsign mish", NULL)], s->x);
}

static hd_value learned_slopes(hd_mx_site *s) {
    hd_type stored = hd_mx_stored_shape(s, 1);
    if (stored.rank > 1)
        return hd_mx_input(s, 1);
    bool is_shared = stored.rank == 1 && stored.dims[0] == 1;
    hd_value slopes = hd_mx_vector(s, 1, "slope", is_shared || s->from.rank < 2 ? 1 : s->from.dims[1]);
    return hd_b_trail(s->b, slopes, s->from.rank - 2);
}

static void leaky_relu(hd_mx_site *s) {
    enum { LEAKY, RRELU, PRELU, ELU, SELU, GELU };
    int kind = hd_mx_choice(s, "act_type", "leaky rrelu prelu elu selu gelu", "leaky");
    double slope = kind == RRELU
                       ? (hd_mx_real(s, "lower_bound", 0.125) + hd_mx_real(s, "upper_bound", 0.334)) / 2
                       : hd_mx_real(s, "slope", 0.25);
    if (kind == PRELU)
        s->out[0] = HD_APPLY(s->b, prelu, s->x, learned_slopes(s));
    else if (kind == SELU || kind == GELU)
        s->out[0] = apply(s, kind == SELU ? &hd_op_selu : &hd_op_gelu, s->x);
    else
        s->out[0] = hd_b_apply(
            s->b,
            (hd_operation){kind == ELU ? &hd_op_elu : &hd_op_leaky_relu, HD_ATTRS(HD_REAL("alpha", slope))},
            &s->x, 1);
}

static hd_value cube_root(const hd_mx_site *s) {
    hd_builder *b = s->b;
    hd_value size = HD_APPLY(b, abs, s->x), sign = HD_APPLY(b, sign, s->x);
    return HD_APPLY(b, mul, sign, HD_APPLY(b, pow, size, hd_mx_number(s, 1.0 / 3)));
}

/* Halves go away from zero, or else down. The fraction is exact, where adding a half is not. */
static hd_value nearest_whole(const hd_mx_site *s, bool away) {
    hd_builder *b = s->b;
    hd_value x = away ? HD_APPLY(b, abs, s->x) : s->x, low = HD_APPLY(b, floor, x), half = hd_mx_number(s, 0.5);
    hd_value fraction = HD_APPLY(b, sub, x, low);
    hd_value rises =
        away ? HD_APPLY(b, greater_or_equal, fraction, half) : HD_APPLY(b, greater, fraction, half);
    hd_value whole = HD_APPLY(b, add, low, hd_b_cast(b, rises, s->from.dtype));
    return away ? HD_APPLY(b, mul, whole, HD_APPLY(b, sign, s->x)) : whole;
}

#define COMPOSED                                                                                               \
    "square rsqrt cbrt rcbrt round rint degrees radians logical_not _contrib_round_ste _contrib_sign_ste"

static hd_value composed_value(const hd_mx_site *s) {
    enum { SQUARE, RSQRT, CBRT, RCBRT, ROUND, RINT, DEGREES, RADIANS, NOT, ROUND_THROUGH };
    hd_builder *b = s->b;
    int kind = hd_mx_word_index(COMPOSED, s->node->op);
    switch (kind) {
    case SQUARE:
        return HD_APPLY(b, mul, s->x, s->x);
    case RSQRT:
        return HD_APPLY(b, reciprocal, HD_APPLY(b, sqrt, s->x));
    case CBRT:
        return cube_root(s);
    case RCBRT:
        return HD_APPLY(b, reciprocal, cube_root(s));
    case ROUND:
    case RINT:
        return HD_APPLY(b, stop_gradient, nearest_whole(s, kind == ROUND));
    case DEGREES:
    case RADIANS:
        return hd_b_scale(b, s->x, kind == DEGREES ? 180 / M_PI : M_PI / 180);
    case NOT:
        return hd_b_cast(b, HD_APPLY(b, equal, s->x, hd_mx_number(s, 0)), s->from.dtype);
    default:
        return HD_APPLY(b, borrow_gradient,
                        kind == ROUND_THROUGH ? nearest_whole(s, true) : HD_APPLY(b, sign, s->x), s->x);
    }
}

static void composed(hd_mx_site *s) {
    s->out[0] = composed_value(s);
}

static void gradient_multiplier(hd_mx_site *s) {
    s->out[0] = HD_APPLY(s->b, borrow_gradient, s->x, hd_b_scale(s->b, s->x, hd_mx_real(s, "scalar", 1)));
}

static void hard_sigmoid(hd_mx_site *s) {
    const hd_attr *attrs =
        HD_ATTRS(HD_REAL("alpha", hd_mx_real(s, "alpha", 0.2)), HD_REAL("beta", hd_mx_real(s, "beta", 0.5)));
    s->out[0] = HD_APPLY_WITH(s->b, hard_sigmoid, attrs, s->x);
}

static void clip(hd_mx_site *s) {
    hd_value low = hd_mx_number(s, hd_mx_real(s, "a_min", NAN));
    s->out[0] = HD_APPLY(s->b, clip, s->x, low, hd_mx_number(s, hd_mx_real(s, "a_max", NAN)));
}

static void smooth_l1(hd_mx_site *s) {
    hd_builder *b = s->b;
    double steepness = pow(hd_mx_real(s, "scalar", 1), 2);
    hd_value size = HD_APPLY(b, abs, s->x), far = hd_b_shift(b, size, -0.5 / steepness);
    hd_value near = hd_b_scale(b, HD_APPLY(b, mul, s->x, s->x), 0.5 * steepness);
    s->out[0] = HD_APPLY(b, where, HD_APPLY(b, less, size, hd_mx_number(s, 1 / steepness)), near, far);
}

/* A cast to float16 rounds, but what follows is computed in float32, and so is the gradient. */
static void cast(hd_mx_site *s) {
    hd_builder *b = s->b;
    const char *name = hd_mx_attr(s->node, "dtype");
    s->out[0] = hd_b_cast(b, s->x, hd_mx_dtype(s, "dtype", HD_NO_DTYPE));
    if (name && strcmp(name, "float16") == 0)
        s->out[0] =
            HD_APPLY(b, borrow_gradient, hd_b_cast(b, hd_b_cast(b, s->x, HD_FLOAT16), HD_FLOAT32), s->out[0]);
}

/* Mixed precision only moves between float16 and float32, which are one here. */
static void mixed_precision(hd_mx_site *s) {
    hd_value *in = hd_mx_inputs(s);
    if (in && hd_mx_make_outputs(s, s->node->in_count))
        memcpy(s->out, in, (size_t)s->out_count * sizeof *in);
}

static void dropout(hd_mx_site *s) {
    hd_builder *b = s->b;
    hd_mx_tuple shared = hd_mx_ints(s, "axes");
    hd_value in[3] = {s->x, hd_b_real(b, hd_mx_real(s, "p", 0.5))};
    int count = 2;
    if (hd_mx_choice(s, "mode", "training always", "training") == 1)
        in[count++] = hd_b_scalar(b, HD_BOOL, 1);
    for (int i = 0; i < shared.count; i++)
        in[0] = hd_b_slice(b, in[0], hd_mx_axis_in(s, shared.at[i], s->from.rank), 0, 1);
    if (shared.count > 0)
        in[0] = hd_mx_full(s, HD_APPLY(b, shape, in[0]), s->from.dtype, 1);
    hd_value y = hd_b_apply(b, (hd_operation){&hd_op_dropout, NULL}, in, count);
    s->out[0] = shared.count > 0 ? HD_APPLY(b, mul, s->x, y) : y;
}

static void softmax(hd_mx_site *s) {
    hd_builder *b = s->b;
    int axis = hd_mx_axis(s, "axis", -1);
    double temperature = hd_mx_real(s, "temperature", 1) * s->node->type->variant;
    hd_value x = temperature == 1 ? s->x : HD_APPLY(b, div, s->x, hd_mx_number(s, temperature)),
             counts = HD_NONE;
    if (hd_mx_flag(s, "use_length", false)) {
        hd_value lengths = hd_mx_unsqueeze(s, hd_mx_as_indices(s, hd_mx_input(s, 1)), axis);
        counts = HD_APPLY(b, less, hd_mx_places(s, x, axis), lengths);
        x = HD_APPLY(b, where, counts, x, hd_mx_number(s, -FLT_MAX));
    }
    hd_value y = hd_b_apply(b, (hd_operation){s->node->type->op, HD_MX_ALONG(axis)}, &x, 1);
    s->out[0] =
        hd_b_cast(b, counts != HD_NONE ? hd_b_mask(b, counts, y) : y, hd_mx_dtype(s, "dtype", s->from.dtype));
}

static void softmax_activation(hd_mx_site *s) {
    HD_MX_NEEDS_RANK(s, >= 2, "N x C and perhaps more axes");
    int axis = hd_mx_choice(s, "mode", "instance channel", "instance") == 1 ? 1 : s->from.rank - 1;
    s->out[0] = HD_APPLY_WITH(s->b, softmax, HD_MX_ALONG(axis), s->x);
}

#define ONE_INPUT {1, 1}, .flags = HD_MX_KEEPS_SHAPE
#define FUNCTION(names, name)                                                                                  \
    { names, function, ONE_INPUT, .op = &hd_op_##name }

const hd_mx_type hd_mx_activation_types[] = {
    {"Activation", activation, ONE_INPUT},
    {"LeakyReLU", leaky_relu, {1, 2}, HD_MX_KEEPS_SHAPE, .weights = HD_IN(1)},
    {COMPOSED, composed, ONE_INPUT},
    {"_contrib_gradientmultiplier", gradient_multiplier, ONE_INPUT},
    {"hard_sigmoid", hard_sigmoid, ONE_INPUT},
    {"clip", clip, ONE_INPUT},
    {"smooth_l1", smooth_l1, ONE_INPUT},
    {"Cast cast", cast, ONE_INPUT},
    {"amp_cast", mixed_precision, ONE_INPUT},
    {"amp_multicast", mixed_precision, {1, HD_MX_MANY}, .flags = HD_MX_KEEPS_SHAPE},
    {"Dropout", dropout, ONE_INPUT},
    {"softmax", softmax, {1, 2}, .op = &hd_op_softmax, .variant = 1},
    {"softmin", softmax, {1, 1}, .op = &hd_op_softmax, .variant = -1},
    {"log_softmax", softmax, {1, 1}, .op = &hd_op_log_softmax, .variant = 1},
    {"SoftmaxActivation", softmax_activation, .inputs = {1, 1}},
    FUNCTION("_copy identity cast_storage _CrossDeviceCopy", identity),
    FUNCTION("BlockGrad stop_gradient", stop_gradient),
    FUNCTION("relu", relu),
    FUNCTION("sigmoid", sigmoid),
    FUNCTION("softsign", softsign),
    FUNCTION("negative", neg),
    FUNCTION("abs", abs),
    FUNCTION("sign", sign),
    FUNCTION("reciprocal", reciprocal),
    FUNCTION("sqrt", sqrt),
    FUNCTION("erf", erf),
    FUNCTION("exp", exp),
    FUNCTION("expm1", expm1),
    FUNCTION("log", log),
    FUNCTION("log1p", log1p),
    FUNCTION("log2", log2),
    FUNCTION("log10", log10),
    FUNCTION("floor", floor),
    FUNCTION("ceil", ceil),
    FUNCTION("trunc fix", trunc),
    FUNCTION("sin", sin),
    FUNCTION("cos", cos),
    FUNCTION("tan", tan),
    FUNCTION("arcsin", asin),
    FUNCTION("arccos", acos),
    FUNCTION("arctan", atan),
    FUNCTION("sinh", sinh),
    FUNCTION("cosh", cosh),
    FUNCTION("tanh", tanh),
    FUNCTION("arcsinh", asinh),
    FUNCTION("arccosh", acosh),
    FUNCTION("arctanh", atanh),
    {0}};
