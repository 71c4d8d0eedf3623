/* Element-wise operators of two or more inputs. Most come in three forms: for equal shapes, with broadcasting,
 * and with a scalar. */
#include <string.h>

#include "base/text.h"
#include "formats/mxnet/site.h"

enum { NEGATED = 1, REVERSED = 2 };

static hd_value apply(const hd_mx_site *s, const hd_op *op, hd_value left, hd_value right) {
    return hd_b_apply(s->b, (hd_operation){op, NULL}, HD_VALUES(left, right));
}

/* MXNet gives 0 for a divisor of 0. That is replaced first, to keep NaN out of the gradients. */
static hd_value real_remainder(const hd_mx_site *s, hd_value left, hd_value right) {
    hd_builder *b = s->b;
    hd_value zero = hd_mx_number(s, 0), is_zero = HD_APPLY(b, equal, right, zero);
    hd_value divisor = HD_APPLY(b, where, is_zero, hd_mx_number(s, 1), right);
    return HD_APPLY(b, where, is_zero, zero, HD_APPLY(b, mod, left, divisor));
}

static hd_value combine(const hd_mx_site *s, hd_value left, hd_value right) {
    hd_builder *b = s->b;
    const hd_op *op = s->node->type->op;
    if (op == &hd_op_mod && hd_is_float(s->from.dtype))
        return real_remainder(s, left, right);
    if (s->with_loss && (op == &hd_op_max || op == &hd_op_min)) /* at a tie the left takes the whole gradient */
        return HD_APPLY(b, where, apply(s, op == &hd_op_max ? &hd_op_less : &hd_op_greater, left, right), right,
                        left);
    if (op == &hd_op_and || op == &hd_op_or || op == &hd_op_xor) {
        left = hd_b_cast(b, left, HD_BOOL);
        right = hd_b_cast(b, right, HD_BOOL);
    }
    hd_value y = apply(s, op, left, right);
    return hd_b_cast(b, s->node->type->variant & NEGATED ? HD_APPLY(b, not, y) : y, s->from.dtype);
}

/* A variable whose shape nothing tells has that of the other input. */
static hd_value operand(hd_mx_site *s, int index, hd_value other) {
    hd_type like = hd_b_type(s->b, other);
    return other != HD_NONE && hd_mx_is_open(s, index) ? hd_mx_input_like(s, index, &like)
                                                       : hd_mx_input(s, index);
}

static void with_tensor(hd_mx_site *s) {
    hd_value right = hd_mx_is_made(s, 1) ? hd_mx_input(s, 1) : HD_NONE;
    s->x = operand(s, 0, right);
    s->from = hd_b_type(s->b, s->x);
    right = operand(s, 1, s->x);
    hd_type other = hd_b_type(s->b, right);
    HD_MX_NEEDS(s, HD_E_SHAPE,
                hd_starts_with(s->node->op, "broadcast") || hd_mx_allows_broadcasting(s) ||
                    hd_same_shape(&s->from, &other),
                "its inputs are %s and %s, but must have one shape", hd_shape_text(&s->from).text,
                hd_shape_text(&other).text);
    s->out[0] = combine(s, s->x, hd_b_cast(s->b, right, s->from.dtype));
}

/* A maximum and then a minimum are how old nets say ReLU6, and make one Clip. */
static hd_value at_most(const hd_mx_site *s, hd_value limit) {
    const hd_node *before = hd_graph_producer((const hd_graph *)s->b, s->x);
    bool joins = before && before->is.op == &hd_op_clip && before->input_count == 2;
    return HD_APPLY(s->b, clip, joins ? before->in[0] : s->x, joins ? before->in[1] : HD_NONE, limit);
}

static void with_scalar(hd_mx_site *s) {
    const hd_mx_type *type = s->node->type;
    if (!hd_is_float(s->from.dtype) && !hd_mx_flag(s, "is_int", true)) {
        s->x = hd_b_cast(s->b, s->x, HD_FLOAT32);
        s->from.dtype = HD_FLOAT32;
    }
    hd_value scalar = hd_mx_number(s, hd_mx_real(s, "scalar", 1));
    if (type->op == &hd_op_max) /* as a Clip, it joins the layer before it */
        s->out[0] = HD_APPLY(s->b, clip, s->x, scalar);
    else if (type->op == &hd_op_min)
        s->out[0] = at_most(s, scalar);
    else
        s->out[0] = type->variant & REVERSED ? combine(s, scalar, s->x) : combine(s, s->x, scalar);
}

static void add_n(hd_mx_site *s) {
    hd_value *in = hd_mx_inputs(s);
    if (in)
        s->out[0] = hd_b_apply(s->b, (hd_operation){&hd_op_sum, NULL}, in, s->node->in_count);
}

/* A condition of one axis picks whole rows. */
static void where(hd_mx_site *s) {
    hd_builder *b = s->b;
    hd_value yes = hd_mx_input_like(s, 1, &s->from);
    hd_type type = hd_b_type(b, yes);
    hd_value no = hd_mx_input_like(s, 2, &type), condition = hd_b_cast(b, s->x, HD_BOOL);
    s->out[0] =
        HD_APPLY(b, where, s->from.rank == 1 ? hd_b_trail(b, condition, type.rank - 1) : condition, yes, no);
}

#define TENSORS(names, name, how)                                                                              \
    { names, with_tensor, {2, 2}, HD_MX_KEEPS_SHAPE | HD_MX_NO_X, .op = &hd_op_##name, .variant = (how) }
#define SCALAR(names, name, how)                                                                               \
    { names, with_scalar, {1, 1}, HD_MX_KEEPS_SHAPE, .op = &hd_op_##name, .variant = (how) }
#define ALL_FORMS(new, old, name, how)                                                                         \
    TENSORS("_" new " _" old " broadcast_" new, name, how), SCALAR("_" new "_scalar _" old "Scalar", name, how)

const hd_mx_type hd_mx_arithmetic_types[] = {
    TENSORS("elemwise_add _add _grad_add broadcast_add", add, 0),
    TENSORS("elemwise_sub _sub broadcast_sub", sub, 0),
    TENSORS("elemwise_mul", mul, 0),
    TENSORS("elemwise_div", div, 0),
    ALL_FORMS("plus", "Plus", add, 0),
    ALL_FORMS("minus", "Minus", sub, 0),
    ALL_FORMS("mul", "Mul", mul, 0),
    ALL_FORMS("div", "Div", div, 0),
    ALL_FORMS("mod", "Mod", mod, 0),
    ALL_FORMS("power", "Power", pow, 0),
    ALL_FORMS("hypot", "Hypot", hypot, 0),
    ALL_FORMS("maximum", "Maximum", max, 0),
    ALL_FORMS("minimum", "Minimum", min, 0),
    ALL_FORMS("equal", "Equal", equal, 0),
    ALL_FORMS("not_equal", "Not_Equal", equal, NEGATED),
    ALL_FORMS("greater", "Greater", greater, 0),
    ALL_FORMS("greater_equal", "Greater_Equal", greater_or_equal, 0),
    ALL_FORMS("lesser", "Lesser", less, 0),
    ALL_FORMS("lesser_equal", "Lesser_Equal", less_or_equal, 0),
    ALL_FORMS("logical_and", "Logical_And", and, 0),
    ALL_FORMS("logical_or", "Logical_Or", or, 0),
    ALL_FORMS("logical_xor", "Logical_Xor", xor, 0),
    SCALAR("_NotEqualScalar", equal, NEGATED),
    SCALAR("_GreaterEqualScalar", greater_or_equal, 0),
    SCALAR("_LesserEqualScalar", less_or_equal, 0),
    SCALAR("_rminus_scalar _RMinusScalar", sub, REVERSED),
    SCALAR("_rdiv_scalar _RDivScalar", div, REVERSED),
    SCALAR("_rmod_scalar _RModScalar", mod, REVERSED),
    SCALAR("_rpower_scalar _RPowerScalar", pow, REVERSED),
    {"add_n ElementWiseSum", add_n, {1, HD_MX_MANY}, .flags = HD_MX_KEEPS_SHAPE},
    {"where", where, .inputs = {3, 3}},
    {0}};
