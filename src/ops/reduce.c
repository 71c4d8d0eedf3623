/* Folding axes away. */
#include "ops/reduce.h"

#include "ops/elementwise.h"

static hd_status resolve_axes(const hd_operation *is, const hd_view *listed, int rank, uint32_t *out,
                              hd_error **err) {
    hd_int_list axes;
    HD_TRY(hd_read_axes(listed, rank, &axes, err));
    *out = axes.count || hd_int_attr(is, "noop_with_empty_axes") ? hd_axis_bits(&axes) : hd_axis_range(0, rank);
    return HD_OK;
}

uint32_t hd_reduced_axes(const hd_call *call) {
    uint32_t axes = 0;
    resolve_axes(&call->is, hd_optional_input(call, 1), call->in[0].type.rank, &axes, NULL);
    return axes;
}

static uint32_t axes_of_node(hd_builder *b, const hd_node *node) {
    uint32_t axes = 0;
    if (hd_b_ok(b))
        hd_b_check(b, resolve_axes(&node->is, hd_b_known(b, hd_node_input(node, 1)),
                                   hd_b_type(b, node->in[0]).rank, &axes, &b->error));
    return axes;
}

static hd_type reduced_type(const hd_type *x, uint32_t axes, bool keep_dims) {
    hd_type y = {.dtype = x->dtype};
    for (int axis = 0; axis < x->rank; axis++)
        if (keep_dims || !hd_in_set(axes, axis))
            y.dims[y.rank++] = hd_in_set(axes, axis) ? 1 : x->dims[axis];
    return y;
}

/* The `family` of a computed reduction. */
typedef struct folding {
    const hd_op *pairwise; /* element-wise */
    double of_nothing;
    hd_dtypes takes;
} folding;

static hd_status reduce_shape(const hd_call *call, hd_error **err) {
    const hd_type *x = &call->in[0].type;
    uint32_t axes;
    HD_TRY(hd_check_dtype(x, ((const folding *)call->is.op->family)->takes, err));
    HD_TRY(resolve_axes(&call->is, hd_optional_input(call, 1), x->rank, &axes, err));
    call->out[0].type = reduced_type(x, axes, hd_int_attr(&call->is, "keepdims"));
    return HD_OK;
}

/* An infinity becomes the last integer that the type has on that side. */
static void set_saturated(const hd_view *y, int64_t at, double value) {
    if (hd_is_float(y->type.dtype) || isfinite(value)) {
        hd_set_real(y, at, value);
    } else if (hd_is_signed_integer(y->type.dtype)) {
        int64_t largest = INT64_MAX >> (64 - 8 * hd_dtype_size(y->type.dtype));
        hd_set_integer(y, at, value > 0 ? largest : -largest - 1);
    } else {
        hd_set_integer(y, at, value > 0 ? -1 : 0);
    }
}

/* Folds all of `part`, which is not empty, into one element of y. */
static void fold(const hd_scalar_rule *rule, const hd_view *part, const hd_view *y, int64_t at) {
    hd_scalars x = {.real = {hd_get_real(part, 0)},
                    .whole = {hd_get_integer(part, 0)},
                    .is_uint64 = y->type.dtype == HD_UINT64};
    bool is_real = hd_is_float(y->type.dtype);
    int64_t index[HD_MAX_RANK] = {0};
    while (hd_next_index(index, part->type.dims, part->type.rank)) {
        int64_t from = hd_offset_of(index, part->strides, part->type.rank);
        if (is_real) {
            x.real[1] = hd_get_real(part, from);
            x.real[0] = rule->real(&x);
        } else {
            x.whole[1] = hd_get_integer(part, from);
            x.whole[0] = rule->whole(&x);
        }
    }
    if (is_real)
        hd_set_real(y, at, x.real[0]);
    else
        hd_set_integer(y, at, x.whole[0]);
}

static hd_status reduce_reference(const hd_call *call, hd_error **err) {
    (void)err;
    const folding *how = call->is.op->family;
    const hd_view *x = &call->in[0];
    uint32_t axes = hd_reduced_axes(call);
    hd_type kept = reduced_type(&x->type, axes, true);
    hd_view part = *x;
    part.type = reduced_type(&x->type, ~axes, true);
    int64_t index[HD_MAX_RANK] = {0}, at = 0;
    do {
        part.offset = x->offset + hd_offset_of(index, x->strides, kept.rank);
        if (hd_type_count(&part.type) == 0)
            set_saturated(&call->out[0], at++, how->of_nothing);
        else
            fold(how->pairwise->family, &part, &call->out[0], at++);
    } while (hd_next_index(index, kept.dims, kept.rank));
    return HD_OK;
}

static double reduce_flops(const hd_call *call) {
    return (double)hd_type_count(&call->in[0].type);
}

/* A value of the output's shape, with ones for the folded axes so that it broadcasts with the input. */
static hd_value with_kept_dims(hd_builder *b, const hd_node *node, hd_value y) {
    hd_type x = hd_b_type(b, node->in[0]), kept = reduced_type(&x, axes_of_node(b, node), true);
    return hd_b_reshape(b, y, &kept);
}

static hd_value fold_again(hd_builder *b, const hd_node *node, const hd_op *op, hd_value x) {
    return hd_b_reduce(b, op, x, axes_of_node(b, node), true);
}

static void reduce_sum_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_type x = hd_b_type(b, g->node->in[0]);
    din[0] = hd_b_expand(b, with_kept_dims(b, g->node, g->dout[0]), &x);
}

/* Elements that tie share the gradient equally. */
static void reduce_extreme_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_value x = g->node->in[0], dy = hd_b_widen(b, with_kept_dims(b, g->node, g->dout[0]));
    hd_value wins =
        HD_APPLY(b, cast_like, HD_APPLY(b, equal, x, with_kept_dims(b, g->node, g->node->out[0])), dy);
    hd_value share = HD_APPLY(b, div, dy, fold_again(b, g->node, &hd_op_reduce_sum, wins));
    din[0] = hd_b_narrow(b, HD_APPLY(b, mul, wins, share), x);
}

/* The product of the others, found with ones in the place of zeros. */
static void reduce_prod_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    const hd_node *node = g->node;
    hd_value x = node->in[0], dy = with_kept_dims(b, node, g->dout[0]), one = hd_b_scalar_like(b, x, 1);
    hd_value zero = hd_b_scalar_like(b, x, 0), is_zero = HD_APPLY(b, equal, x, zero);
    hd_value safe = HD_APPLY(b, where, is_zero, one, x), zeros = HD_APPLY(b, where, is_zero, x, zero);
    hd_value others =
        HD_APPLY(b, mul, dy, HD_APPLY(b, div, fold_again(b, node, &hd_op_reduce_prod, safe), safe));
    hd_value marks = HD_APPLY(b, cast_like, is_zero, x);
    hd_value count = HD_APPLY(b, sub, fold_again(b, node, &hd_op_reduce_sum, marks), marks);
    hd_value other_zero = HD_APPLY(b, sub, fold_again(b, node, &hd_op_reduce_sum, zeros), zeros);
    din[0] = hd_b_times_zeros(b, others, count, other_zero);
}

static void reduce_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 0, 4);
    if (s->op == &hd_op_reduce_prod || s->op == &hd_op_reduce_log_sum)
        hd_sample_between(s, x, 0.8, 1.2);
    else
        hd_sample_input(s, x);
    int64_t axes[HD_MAX_RANK];
    if (hd_draw(s, 0, 4))
        hd_sample_list(s, axes, hd_draw_axes(s, x.rank, axes));
    hd_sample_int(s, "keepdims", hd_draw_flag(s));
    hd_sample_int(s, "noop_with_empty_axes", hd_draw_flag(s));
}

#define REDUCTION                                                                                              \
    .flags = HD_OP_ONNX, .min_inputs = 1, .max_inputs = 2,                                                     \
    .attrs = HD_ATTRS(HD_INT("keepdims", 1), HD_INT("noop_with_empty_axes", 0)), .shape_reads = HD_IN(1),      \
    .sample = reduce_sample
#define FOLDING(...)                                                                                           \
    REDUCTION, .shape = reduce_shape, .reference = reduce_reference, .flops = reduce_flops,                    \
               .family = &(const folding) {                                                                    \
        __VA_ARGS__                                                                                            \
    }

const hd_op hd_op_reduce_sum = {
    .name = "ReduceSum",
    .summary = "The sum along the listed axes, or else along all.",
    FOLDING(&hd_op_add, 0, HD_NUMBERS),
    .grad = reduce_sum_grad,
};

const hd_op hd_op_reduce_prod = {
    .name = "ReduceProd",
    .summary = "The product along the listed axes, or else along all.",
    FOLDING(&hd_op_mul, 1, HD_NUMBERS),
    .grad = reduce_prod_grad,
};

const hd_op hd_op_reduce_max = {
    .name = "ReduceMax",
    .summary = "The largest element along the listed axes, or else along all.",
    FOLDING(&hd_op_max, -INFINITY, HD_ANY_DTYPE),
    .grad = reduce_extreme_grad,
};

const hd_op hd_op_reduce_min = {
    .name = "ReduceMin",
    .summary = "The smallest element along the listed axes, or else along all.",
    FOLDING(&hd_op_min, INFINITY, HD_ANY_DTYPE),
    .grad = reduce_extreme_grad,
};

/* The other reductions are functions of a sum. The `family` of each points to one of these. */
typedef hd_value sum_formula(hd_builder *b, const hd_node *node, hd_value x);

static hd_value sum_of(hd_builder *b, const hd_node *node, hd_value x) {
    return hd_b_reapply(b, (hd_operation){&hd_op_reduce_sum, node->is.attrs}, node, x);
}

/* Sums of short types overflow soon, and roots and logarithms need reals. */
static void formula_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    sum_formula *const *formula = node->is.op->family;
    hd_type x = hd_b_type(b, node->in[0]);
    HD_B_TRY(b, hd_check_known(&x, &b->error));
    HD_B_TRY(b, hd_check_dtype(&x, HD_NUMBERS, &b->error));
    const hd_op *op = node->is.op;
    hd_value wide = node->in[0];
    if (hd_is_float(x.dtype))
        wide = hd_b_widen(b, wide);
    else if (op == &hd_op_reduce_l2 || op == &hd_op_reduce_log_sum || op == &hd_op_reduce_log_sum_exp)
        wide = hd_b_cast(b, wide, HD_FLOAT64);
    else if (op == &hd_op_reduce_mean && hd_dtype_size(x.dtype) < 8)
        wide = hd_b_cast(b, wide, HD_INT64);
    out[0] = hd_b_cast(b, (*formula)(b, node, wide), x.dtype);
}

#define FORMULA(function)                                                                                      \
    REDUCTION, .expand = formula_expand, .family = (sum_formula *const[]) {                                    \
        function                                                                                               \
    }

static hd_value mean_of(hd_builder *b, const hd_node *node, hd_value x) {
    hd_type type = hd_b_type(b, x), folded = reduced_type(&type, ~axes_of_node(b, node), true);
    hd_value sum = sum_of(b, node, x);
    return HD_APPLY(b, div, sum, hd_b_scalar_like(b, x, (double)hd_type_count(&folded)));
}

const hd_op hd_op_reduce_mean = {
    .name = "ReduceMean",
    .summary = "The mean along the listed axes, or else along all.",
    FORMULA(mean_of),
};

static hd_value size_of(hd_builder *b, hd_value x) {
    return hd_b_cast(b, HD_APPLY(b, size, x), HD_FLOAT64);
}

/* It reads no size, so that its export holds for any. */
static hd_value variance_of(hd_builder *b, const hd_node *node, hd_value x) {
    hd_type type = hd_b_type(b, x);
    if (hd_b_ok(b))
        hd_b_check(b, hd_check_dtype(&type, HD_FLOATS, &b->error));
    const hd_attr *attrs =
        HD_ATTRS(*hd_attr_of(&node->is, "keepdims"), *hd_attr_of(&node->is, "noop_with_empty_axes"));
    hd_value deviation =
        HD_APPLY(b, sub, x, hd_b_reapply(b, (hd_operation){&hd_op_reduce_mean, attrs + 1}, node, x));
    hd_value y = hd_b_reapply(b, (hd_operation){&hd_op_reduce_mean, attrs}, node,
                              HD_APPLY(b, mul, deviation, deviation));
    double ddof = hd_real_attr(&node->is, "ddof");
    if (ddof == 0)
        return y;
    hd_value all = size_of(b, x), count = HD_APPLY(b, div, all, size_of(b, y));
    hd_value factor = HD_APPLY(b, div, count, HD_APPLY(b, relu, hd_b_shift(b, count, -ddof)));
    return HD_APPLY(b, mul, y, hd_b_cast(b, factor, type.dtype));
}

static void variance_sample(hd_sample *s) {
    reduce_sample(s);
    hd_sample_real(s, "ddof", hd_draw_real(s, 0, 0.9));
}

const hd_op hd_op_reduce_variance = {
    .name = "ReduceVariance",
    .summary =
        "The sum of squared deviations along the listed axes, or else along all, over the count less `ddof`.",
    .min_inputs = 1,
    .max_inputs = 2,
    .attrs = HD_ATTRS(HD_INT("keepdims", 1), HD_INT("noop_with_empty_axes", 0), HD_REAL("ddof", 0)),
    .shape_reads = HD_IN(1),
    .expand = formula_expand,
    .family = (sum_formula *const[]){variance_of},
    .sample = variance_sample,
};

static hd_value l1_of(hd_builder *b, const hd_node *node, hd_value x) {
    return sum_of(b, node, HD_APPLY(b, abs, x));
}

const hd_op hd_op_reduce_l1 = {
    .name = "ReduceL1",
    .summary = "The sum of absolute values along the listed axes, or else along all.",
    FORMULA(l1_of),
};

static hd_value sum_square_of(hd_builder *b, const hd_node *node, hd_value x) {
    return sum_of(b, node, HD_APPLY(b, mul, x, x));
}

const hd_op hd_op_reduce_sum_square = {
    .name = "ReduceSumSquare",
    .summary = "The sum of squares along the listed axes, or else along all.",
    FORMULA(sum_square_of),
};

/* Relu changes no sum of squares, but makes the gradient of a zero vector zero and not NaN. */
static hd_value l2_of(hd_builder *b, const hd_node *node, hd_value x) {
    return HD_APPLY(b, sqrt, HD_APPLY(b, relu, sum_square_of(b, node, x)));
}

const hd_op hd_op_reduce_l2 = {
    .name = "ReduceL2",
    .summary = "The Euclidean length along the listed axes, or else along all.",
    FORMULA(l2_of),
};

static hd_value log_sum_of(hd_builder *b, const hd_node *node, hd_value x) {
    return HD_APPLY(b, log, sum_of(b, node, x));
}

const hd_op hd_op_reduce_log_sum = {
    .name = "ReduceLogSum",
    .summary = "The logarithm of the sum along the listed axes, or else along all.",
    FORMULA(log_sum_of),
};

/* The result does not depend on the shift, so any near the largest element does, and Floor's has no gradient.
 */
static hd_value log_sum_exp_of(hd_builder *b, const hd_node *node, hd_value x) {
    hd_value top = HD_APPLY(b, floor, fold_again(b, node, &hd_op_reduce_max, x));
    hd_value finite = HD_APPLY(b, not, HD_APPLY(b, is_inf, top)), shift = hd_b_mask(b, finite, top);
    hd_value rest = log_sum_of(b, node, HD_APPLY(b, exp, HD_APPLY(b, sub, x, shift)));
    hd_type y = hd_b_type(b, rest);
    return HD_APPLY(b, add, rest, hd_b_reshape(b, shift, &y));
}

const hd_op hd_op_reduce_log_sum_exp = {
    .name = "ReduceLogSumExp",
    .summary = "The logarithm of the sum of exponentials along the listed axes, or else along all.",
    FORMULA(log_sum_exp_of),
};

static hd_status arg_shape(const hd_call *call, hd_error **err) {
    const hd_type *x = &call->in[0].type;
    int axis;
    HD_TRY(hd_resolve_axis(hd_int_attr(&call->is, "axis"), x->rank, &axis, err));
    if (x->dims[axis] == 0)
        return hd_fail(err, HD_E_SHAPE, "axis %d of %s is empty; give it an element to choose", axis,
                       hd_shape_text(x).text);
    call->out[0].type = reduced_type(x, 1U << axis, hd_int_attr(&call->is, "keepdims"));
    call->out[0].type.dtype = HD_INT64;
    return HD_OK;
}

static hd_status arg_reference(const hd_call *call, hd_error **err) {
    (void)err;
    const hd_view *x = &call->in[0];
    hd_lanes lanes = hd_lanes_along(&x->type, hd_axis_attr(&call->is, x->type.rank));
    int direction = *(const int *)call->is.op->family;
    bool last_wins = hd_int_attr(&call->is, "select_last_index") != 0;
    for (int64_t lane = 0; lane < lanes.outer * lanes.inner; lane++) {
        int64_t best = 0;
        for (int64_t i = 1; i < lanes.size; i++) {
            int64_t at = hd_lane_at(&lanes, lane, i), holder = hd_lane_at(&lanes, lane, best);
            if (last_wins ? !hd_outranks(x, holder, at, direction) : hd_outranks(x, at, holder, direction))
                best = i;
        }
        hd_set_integer(&call->out[0], lane, best);
    }
    return HD_OK;
}

static void arg_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 1, 4);
    x.dtype = hd_draw_flag(s) ? s->real : HD_INT32;
    hd_sample_input(s, x);
    hd_sample_axis(s, x.rank);
    hd_sample_int(s, "keepdims", hd_draw_flag(s));
    hd_sample_int(s, "select_last_index", hd_draw_flag(s));
}

#define ARG_EXTREME(direction)                                                                                 \
    .flags = HD_OP_ONNX | HD_OP_NO_GRADIENT, .min_inputs = 1, .max_inputs = 1,                                 \
    .attrs = HD_ATTRS(HD_INT("axis", 0), HD_INT("keepdims", 1), HD_INT("select_last_index", 0)),               \
    .shape = arg_shape, .reference = arg_reference, .flops = reduce_flops, .family = &(const int){direction},  \
    .sample = arg_sample

const hd_op hd_op_arg_max = {
    .name = "ArgMax",
    .summary = "The index of the largest element along `axis`.",
    ARG_EXTREME(1),
};

const hd_op hd_op_arg_min = {
    .name = "ArgMin",
    .summary = "The index of the smallest element along `axis`.",
    ARG_EXTREME(-1),
};
