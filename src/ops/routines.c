/* NumPy's routines on whole arrays that ONNX lacks. */
#include "ops/check.h"
#include "ops/compose.h"
#include "ops/loops.h"
#include "ops/sample.h"

static hd_status resolve_own_axis(const hd_node *node, const hd_type *x, int *axis, hd_error **err) {
    HD_TRY(hd_check_known(x, err));
    return hd_resolve_axis(hd_int_attr(&node->is, "axis"), x->rank, axis, err);
}

static void roll_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]);
    int axis = 0;
    HD_B_TRY(b, resolve_own_axis(node, &x, &axis, &b->error));
    int64_t size = hd_max(x.dims[axis], 1), cut = (size - hd_int_attr(&node->is, "shift") % size) % size;
    hd_value tail = hd_b_slice(b, node->in[0], axis, cut, size),
             head = hd_b_slice(b, node->in[0], axis, 0, cut);
    out[0] = hd_b_concat(b, axis, HD_VALUES(tail, head));
}

static void roll_sample(hd_sample *s) {
    hd_sample_input(s, hd_draw_type(s, 1, 4));
    hd_sample_axis(s, s->in[0].type.rank);
    hd_sample_int(s, "shift", hd_draw(s, -9, 9));
}

const hd_op hd_op_roll = {
    .name = "Roll",
    .summary =
        "Moves the elements by `shift` places along `axis`. Those that leave one end enter at the other.",
    .flags = HD_OP_FIXES_SIZES,
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = HD_ATTRS(HD_INT("shift", 0), HD_INT("axis", 0)),
    .expand = roll_expand,
    .sample = roll_sample,
};

static int64_t repeats_at(const hd_view *repeats, int64_t place) {
    return hd_get_integer(repeats, hd_type_count(&repeats->type) == 1 ? 0 : place);
}

/* For each place of the result, the one that it repeats. */
static hd_status repeated_places(const hd_view *repeats, int64_t size, hd_tensor **out, hd_error **err) {
    HD_TRY(hd_check_dtype(&repeats->type, HD_INTEGERS, err));
    if (hd_type_count(&repeats->type) != 1)
        HD_TRY(hd_check_shape(&repeats->type, &HD_TYPE(HD_INT64, size), "'repeats'", err));
    hd_type places = HD_TYPE(HD_INT64, 0);
    for (int64_t i = 0; i < size; i++)
        if (repeats_at(repeats, i) < 0 || !hd_checked_add(places.dims[0], repeats_at(repeats, i), places.dims))
            return hd_fail(err, HD_E_ARGUMENT, "it cannot repeat an element %" PRId64 " times; check 'repeats'",
                           repeats_at(repeats, i));
    HD_TRY(hd_type_check(&places, err));
    HD_TRY(hd_tensor_empty(&places, out, err));
    int64_t *place = hd_view_data(&(*out)->view);
    for (int64_t i = 0; i < size; i++)
        for (int64_t left = repeats_at(repeats, i); left > 0; left--)
            *place++ = i;
    return HD_OK;
}

static void repeat_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]);
    const hd_view *repeats = hd_b_known(b, node->in[1]);
    hd_tensor *places = NULL;
    int axis = 0;
    HD_B_TRY(b, resolve_own_axis(node, &x, &axis, &b->error));
    if (!repeats) {
        hd_b_fail(b, HD_E_UNSUPPORTED, "ONNX has no operator for it; make 'repeats' a constant");
        return;
    }
    HD_B_TRY(b, repeated_places(repeats, x.dims[axis], &places, &b->error));
    out[0] = HD_APPLY_WITH(b, gather, HD_ATTRS(HD_INT("axis", axis)), node->in[0], hd_b_constant(b, places));
    hd_tensor_release(places);
}

static void repeat_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 1, 4);
    int64_t size = x.dims[hd_sample_axis(s, x.rank)], repeats[HD_SAMPLE_LIST];
    for (int i = 0; i < HD_SAMPLE_LIST; i++)
        repeats[i] = hd_draw(s, 0, 3);
    hd_sample_input(s, x);
    hd_sample_list(s, repeats, hd_draw_flag(s) ? (int)size : 1);
}

const hd_op hd_op_repeat = {
    .name = "Repeat",
    .summary = "Repeats each element along `axis`, by one count for all or by one for each.",
    .flags = HD_OP_FIXES_SIZES,
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = HD_ATTRS(HD_INT("axis", 0)),
    .shape_reads = HD_IN(1),
    .expand = repeat_expand,
    .sample = repeat_sample,
};

static void linspace_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    double start = hd_real_attr(&node->is, "start"), stop = hd_real_attr(&node->is, "stop");
    int64_t count = hd_int_attr(&node->is, "num");
    hd_dtype dtype;
    HD_B_TRY(b, hd_resolve_dtype(&node->is, "dtype", &dtype, &b->error));
    HD_B_TRY(b, hd_type_check(&HD_TYPE(HD_FLOAT64, count), &b->error));
    bool ends_at_stop = hd_int_attr(&node->is, "endpoint") && count > 1;
    int64_t steps = count - ends_at_stop;
    hd_value y = hd_b_cast(b, hd_b_indices(b, steps), HD_FLOAT64);
    y = hd_b_shift(b, hd_b_scale(b, y, (stop - start) / (double)hd_max(steps, 1)), start);
    if (ends_at_stop)
        y = hd_b_concat(b, 0, HD_VALUES(y, hd_b_full(b, &HD_TYPE(HD_FLOAT64, 1), stop)));
    out[0] = hd_b_cast(b, hd_is_integer(dtype) ? HD_APPLY(b, floor, y) : y, dtype);
}

static void linspace_sample(hd_sample *s) {
    hd_sample_real(s, "start", hd_draw_real(s, -9, 9));
    hd_sample_int(s, "num", hd_draw(s, 0, 9));
    hd_sample_int(s, "endpoint", hd_draw_flag(s));
    hd_sample_int(s, "dtype", hd_draw_flag(s) ? s->real : HD_INT32);
}

const hd_op hd_op_linspace = {
    .name = "Linspace",
    .summary =
        "`num` evenly spaced numbers from `start` to `stop`, which is left out unless `endpoint` is set.",
    .attrs = HD_ATTRS(HD_REAL("start", 0), HD_REAL("stop", 1), HD_INT("num", 50), HD_INT("endpoint", 1),
                      HD_INT("dtype", HD_FLOAT64)),
    .expand = linspace_expand,
    .sample = linspace_sample,
};

/* One operand of TensorDot: its free axes, and those that are summed. */
typedef struct factor {
    hd_type free, summed;
    int64_t order[HD_MAX_RANK]; /* that brings the summed axes next to the other operand */
} factor;

static hd_status resolve_factor(const hd_type *x, const hd_attr *axes, bool summed_first, factor *f,
                                hd_error **err) {
    HD_TRY(hd_check_known(x, err));
    *f = (factor){.free.dtype = x->dtype};
    hd_int_list summed;
    HD_TRY(hd_resolve_axes(axes, x->rank, &summed, err));
    const uint32_t listed = hd_axis_bits(&summed);
    for (int i = 0; i < summed.count; i++) {
        f->order[(summed_first ? 0 : x->rank - summed.count) + i] = summed.at[i];
        f->summed.dims[f->summed.rank++] = x->dims[summed.at[i]];
    }
    for (int axis = 0; axis < x->rank; axis++)
        if (!hd_in_set(listed, axis)) {
            f->order[(summed_first ? axes->count : 0) + f->free.rank] = axis;
            f->free.dims[f->free.rank++] = x->dims[axis];
        }
    return HD_OK;
}

static void tensor_dot_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    factor f[2] = {0};
    hd_value matrices[2];
    for (int i = 0; i < 2; i++) {
        hd_type x = hd_b_type(b, node->in[i]), matrix = {x.dtype, 2, {0}};
        HD_B_TRY(b, resolve_factor(&x, hd_attr_of(&node->is, i ? "axes_b" : "axes_a"), i, &f[i], &b->error));
        matrix.dims[i] = hd_type_count(&f[i].free);
        matrix.dims[1 - i] = hd_type_count(&f[i].summed);
        matrices[i] = hd_b_reshape(b, hd_b_transpose(b, node->in[i], f[i].order, x.rank), &matrix);
    }
    HD_B_TRY(b, hd_check_shape(&f[1].summed, &f[0].summed, "the summed axes of B", &b->error));
    hd_type y = f[0].free;
    if (y.rank + f[1].free.rank > HD_MAX_RANK)
        hd_b_fail(b, HD_E_SHAPE, "the result would have more than %d axes; merge some first", HD_MAX_RANK);
    for (int axis = 0; axis < f[1].free.rank && hd_b_ok(b); axis++)
        y.dims[y.rank++] = f[1].free.dims[axis];
    out[0] = hd_b_reshape(b, HD_APPLY(b, mat_mul, matrices[0], matrices[1]), &y);
}

static void tensor_dot_sample(hd_sample *s) {
    hd_type x[2] = {hd_draw_type(s, 0, 3)};
    x[1] = hd_draw_type(s, 0, 3);
    int64_t axes[2][HD_MAX_RANK];
    int count = hd_draw_axes(s, x[0].rank, axes[0]);
    count = (int)hd_min(count, hd_draw_axes(s, x[1].rank, axes[1]));
    for (int i = 0; i < count; i++)
        x[1].dims[axes[1][i] + (axes[1][i] < 0) * x[1].rank] =
            x[0].dims[axes[0][i] + (axes[0][i] < 0) * x[0].rank];
    for (int i = 0; i < 2; i++) {
        hd_sample_input(s, x[i]);
        hd_sample_ints(s, i ? "axes_b" : "axes_a", axes[i], count);
    }
}

const hd_op hd_op_tensor_dot = {
    .name = "TensorDot",
    .summary = "Sums of products over `axes_a` of A and `axes_b` of B. It has the other axes of A, then of B.",
    .flags = HD_OP_FIXES_SIZES,
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = HD_ATTRS(HD_INTS("axes_a", NULL, 0), HD_INTS("axes_b", NULL, 0)),
    .expand = tensor_dot_expand,
    .sample = tensor_dot_sample,
};

static hd_status bin_count_shape(const hd_call *call, hd_error **err) {
    const hd_type *x = &call->in[0].type;
    HD_TRY(hd_check_dtype(x, HD_INTEGERS_OR_BOOLS, err));
    call->out[0].type = HD_TYPE(HD_INT64, hd_int_attr(&call->is, "length"));
    if (!hd_has_input(call, 1))
        return HD_OK;
    call->out[0].type.dtype = call->in[1].type.dtype;
    HD_TRY(hd_check_dtype(&call->in[1].type, HD_FLOATS, err));
    return hd_check_shape(&call->in[1].type, x, "the weights", err);
}

static hd_status bin_count_reference(const hd_call *call, hd_error **err) {
    const hd_view *x = &call->in[0], *weights = hd_optional_input(call, 1), *y = &call->out[0];
    memset(hd_view_data(y), 0, hd_type_bytes(&y->type));
    for (int64_t i = 0, count = hd_type_count(&x->type); i < count; i++) {
        int64_t bin = hd_get_integer(x, i);
        if (bin < 0 || bin >= y->type.dims[0])
            return hd_fail(err, HD_E_ARGUMENT,
                           "an element is %" PRId64 "; each must be at least 0 and below 'length', %" PRId64,
                           bin, y->type.dims[0]);
        hd_set_real(y, bin, hd_get_real(y, bin) + (weights ? hd_get_real(weights, i) : 1));
    }
    return HD_OK;
}

/* A mask with a column for each bin. */
static void bin_count_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value column = hd_b_ints(b, (int64_t[]){-1, 1}, 2), weights = hd_node_input(node, 1);
    hd_value bins = HD_APPLY(b, reshape, hd_b_cast(b, node->in[0], HD_INT64), column);
    hd_value hits = HD_APPLY(b, equal, bins, hd_b_indices(b, hd_int_attr(&node->is, "length")));
    hd_value terms = weights == HD_NONE ? hd_b_cast(b, hits, HD_INT64)
                                        : hd_b_mask(b, hits, HD_APPLY(b, reshape, weights, column));
    out[0] = hd_b_reduce(b, &hd_op_reduce_sum, terms, 1, false);
}

static void bin_count_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    din[1] = HD_APPLY(b, gather, g->dout[0], hd_b_cast(b, g->node->in[0], HD_INT64));
}

static void bin_count_sample(hd_sample *s) {
    int64_t count = hd_draw(s, 1, 20), length = hd_draw(s, 1, 9);
    hd_sample_between(s, HD_TYPE(HD_INT32, count), 0, (double)length - 1);
    if (hd_draw_flag(s))
        hd_sample_input(s, HD_TYPE(s->real, count));
    hd_sample_int(s, "length", length);
}

const hd_op hd_op_bin_count = {
    .name = "BinCount",
    .summary =
        "How often X holds each integer below `length`, or the sum of the optional weights where it does.",
    .min_inputs = 1,
    .max_inputs = 2,
    .attrs = HD_ATTRS(HD_INT("length", 1)),
    .shape = bin_count_shape,
    .reference = bin_count_reference,
    .expand = bin_count_expand,
    .grad = bin_count_grad,
    .sample = bin_count_sample,
};
