/* Sums and the like along axes, and sorting. Places are given as reals. */
#include "formats/mxnet/site.h"

/* With no axes it is all of them, with or without `exclude`. */
static uint32_t chosen_axes(const hd_mx_site *s, const char *key) {
    hd_mx_tuple listed = hd_mx_ints(s, key);
    uint32_t all = hd_axis_range(0, s->from.rank), axes = 0;
    for (int i = 0; i < listed.count; i++)
        axes |= 1U << hd_mx_axis_in(s, listed.at[i], s->from.rank);
    return listed.count == 0 ? all : hd_mx_flag(s, "exclude", false) ? all & ~axes : axes;
}

static hd_value reduced(const hd_mx_site *s, const hd_op *op, hd_value x, uint32_t axes) {
    return hd_mx_no_scalar(s, hd_b_reduce(s->b, op, x, axes, hd_mx_flag(s, "keepdims", false)));
}

static void reduce(hd_mx_site *s) {
    hd_builder *b = s->b;
    const hd_mx_type *type = s->node->type;
    uint32_t axes = chosen_axes(s, "axis");
    hd_value x = s->x;
    if (type->variant) { /* NaN counts for nothing */
        hd_value neutral = hd_mx_number(s, type->op == &hd_op_reduce_prod);
        x = HD_APPLY(b, where, HD_APPLY(b, is_nan, x), neutral, x);
    }
    s->out[0] = reduced(s, type->op, x, axes);
    if (!s->with_loss || !hd_is_float(s->from.dtype) ||
        (type->op != &hd_op_reduce_max && type->op != &hd_op_reduce_min))
        return;
    /* Each of several equals takes the whole gradient. */
    hd_value is_chosen = HD_APPLY(b, equal, x, hd_b_reduce(b, type->op, x, axes, true));
    s->out[0] = HD_APPLY(b, borrow_gradient, s->out[0],
                         reduced(s, &hd_op_reduce_sum, hd_b_mask(b, is_chosen, x), axes));
}

static void norm(hd_mx_site *s) {
    const hd_op *op = hd_mx_choice(s, "ord", "1 2", "2") == 0 ? &hd_op_reduce_l1 : &hd_op_reduce_l2;
    s->out[0] = hd_b_cast(s->b, reduced(s, op, s->x, chosen_axes(s, "axis")),
                          hd_mx_dtype(s, "out_dtype", s->from.dtype));
}

static void moments(hd_mx_site *s) {
    hd_builder *b = s->b;
    uint32_t axes = chosen_axes(s, "axes");
    hd_value deviation = HD_APPLY(b, sub, s->x, hd_b_reduce(b, &hd_op_reduce_mean, s->x, axes, true));
    s->out[0] = reduced(s, &hd_op_reduce_mean, s->x, axes);
    s->out[1] = reduced(s, &hd_op_reduce_mean, HD_APPLY(b, mul, deviation, deviation), axes);
    s->out_count = 2;
}

/* An axis of None makes the input flat. */
static int axis_or_flat(hd_mx_site *s, bool is_flat, int64_t fallback) {
    if (!is_flat)
        return hd_mx_axis(s, "axis", fallback);
    s->x = HD_RESHAPE(s->b, s->x, HD_SIZES(s->b, -1));
    return 0;
}

static void place_of_extreme(hd_mx_site *s) {
    hd_builder *b = s->b;
    bool is_channel = s->node->type->variant, keeps = hd_mx_flag(s, "keepdims", false);
    bool is_flat = !is_channel &&
                   (!hd_mx_attr(s->node, "axis") || (hd_mx_is_before(s, 905) && hd_mx_int(s, "axis", 0) == -1));
    const hd_attr *attrs = HD_ATTRS(HD_INT("axis", axis_or_flat(s, is_flat, -1)), HD_INT("keepdims", keeps));
    hd_value place =
        hd_b_cast(b, hd_b_apply(b, (hd_operation){s->node->type->op, attrs}, &s->x, 1), s->from.dtype);
    s->out[0] = hd_mx_no_scalar(s, is_flat && keeps ? hd_b_trail(b, place, s->from.rank - 1) : place);
}

static void cumulative_sum(hd_mx_site *s) {
    int axis = axis_or_flat(s, !hd_mx_attr(s->node, "axis"), 0);
    hd_value x = hd_b_cast(s->b, s->x, hd_mx_dtype(s, "dtype", s->from.dtype));
    s->out[0] = HD_APPLY(s->b, cum_sum, x, hd_b_integer(s->b, axis));
}

/* What a ranking gives; under TOP its ret_typ tells. */
enum { VALUES, PLACES, BOTH, MASK, TOP };

static void rank_elements(hd_mx_site *s) {
    hd_builder *b = s->b;
    bool is_top = s->node->type->variant == TOP;
    int wanted =
        is_top ? hd_mx_choice(s, "ret_typ", "value indices both mask", "indices") : s->node->type->variant;
    hd_value original = s->x, best[2];
    int axis = axis_or_flat(s, json_object_get(s->node->attrs, "axis") && !hd_mx_attr(s->node, "axis"), -1);
    int64_t count = is_top ? hd_mx_int(s, "k", 1) : 0;
    const hd_attr *attrs =
        HD_ATTRS(HD_INT("axis", axis), HD_INT("largest", !hd_mx_flag(s, "is_ascend", !is_top)));
    hd_value k = count > 0 ? HD_SIZES(b, count) : hd_mx_size(s, s->x, axis);
    hd_b_emit(b, (hd_operation){&hd_op_top_k, attrs}, HD_VALUES(s->x, k), best, 2);
    if (wanted == MASK) {
        hd_value zeros = hd_mx_full(s, HD_APPLY(b, shape, s->x), s->from.dtype, 0);
        hd_value ones = hd_mx_full(s, HD_APPLY(b, shape, best[1]), s->from.dtype, 1);
        s->out[0] = hd_b_shaped_like(
            b, HD_APPLY_WITH(b, scatter_elements, HD_MX_ALONG(axis), zeros, best[1], ones), original);
        return;
    }
    s->out[0] = best[0];
    s->out[wanted != PLACES] = hd_b_cast(b, best[1], hd_mx_dtype(s, "dtype", HD_FLOAT32));
    s->out_count = wanted == PLACES ? 1 : 2;
}

const hd_mx_type hd_mx_reducing_types[] = {
    {"sum sum_axis", reduce, {1, 1}, .op = &hd_op_reduce_sum},
    {"mean", reduce, {1, 1}, .op = &hd_op_reduce_mean},
    {"prod", reduce, {1, 1}, .op = &hd_op_reduce_prod},
    {"max max_axis", reduce, {1, 1}, .op = &hd_op_reduce_max},
    {"min min_axis", reduce, {1, 1}, .op = &hd_op_reduce_min},
    {"nansum", reduce, {1, 1}, .op = &hd_op_reduce_sum, .variant = 1},
    {"nanprod", reduce, {1, 1}, .op = &hd_op_reduce_prod, .variant = 1},
    {"norm", norm, .inputs = {1, 1}},
    {"moments", moments, .inputs = {1, 1}},
    {"argmax", place_of_extreme, {1, 1}, .op = &hd_op_arg_max},
    {"argmin", place_of_extreme, {1, 1}, .op = &hd_op_arg_min},
    {"argmax_channel", place_of_extreme, {1, 1}, .op = &hd_op_arg_max, .variant = 1},
    {"cumsum _np_cumsum", cumulative_sum, .inputs = {1, 1}},
    {"sort", rank_elements, {1, 1}, .variant = VALUES},
    {"argsort", rank_elements, {1, 1}, .variant = PLACES},
    {"topk", rank_elements, {1, 1}, .variant = TOP},
    {0}};
