/* Running sums and products along an axis. */
#include "ops/indexing.h"

static hd_status read_axis(const hd_call *call, int *axis, hd_error **err) {
    hd_int_list list;
    HD_TRY(hd_read_list(&call->in[1], "'axis'", &list, err));
    if (list.count != 1)
        return hd_fail(err, HD_E_SHAPE, "'axis' has %d values; give one", list.count);
    return hd_resolve_axis(list.at[0], call->in[0].type.rank, axis, err);
}

static hd_status cumulative_shape(const hd_call *call, hd_error **err) {
    int axis;
    HD_TRY(hd_check_dtype(&call->in[0].type, HD_NUMBERS, err));
    call->out[0].type = call->in[0].type;
    return read_axis(call, &axis, err);
}

static hd_status cumulative_reference(const hd_call *call, hd_error **err) {
    const hd_view *x = &call->in[0], *y = &call->out[0];
    int axis;
    HD_TRY(read_axis(call, &axis, err));
    hd_lanes lanes = hd_lanes_along(&x->type, axis);
    bool exclusive = hd_int_attr(&call->is, "exclusive"), reverse = hd_int_attr(&call->is, "reverse");
    bool multiplies = call->is.op == &hd_op_cum_prod, is_real = hd_is_float(x->type.dtype);
    int64_t step = reverse ? -lanes.inner : lanes.inner;
    for (int64_t lane = 0; lane < lanes.outer * lanes.inner; lane++) {
        double real = multiplies;
        uint64_t whole = multiplies;
        int64_t at = hd_lane_at(&lanes, lane, reverse ? lanes.size - 1 : 0);
        for (int64_t i = 0; i < lanes.size; i++, at += step) {
            if (is_real) {
                double before = real, next = hd_get_real(x, at);
                real = multiplies ? real * next : real + next;
                hd_set_real(y, at, exclusive ? before : real);
            } else {
                uint64_t before = whole, next = (uint64_t)hd_get_integer(x, at);
                whole = multiplies ? whole * next : whole + next;
                hd_set_integer(y, at, (int64_t)(exclusive ? before : whole));
            }
        }
    }
    return HD_OK;
}

/* For each element, the sum of dy over the results that it went into. */
static hd_value sum_backwards(hd_builder *b, const hd_node *node, hd_value dy) {
    const hd_attr *attrs =
        HD_ATTRS(*hd_attr_of(&node->is, "exclusive"), HD_INT("reverse", !hd_int_attr(&node->is, "reverse")));
    return HD_APPLY_WITH(b, cum_sum, attrs, dy, node->in[1]);
}

static void cum_sum_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    din[0] = sum_backwards(b, g->node, g->dout[0]);
}

/* A factor that is not zero can be divided out. A lane's first zero is left out of another product. So is its
 * second, whose gradient is zero but varies with the first. Later ones have no effect. */
static void cum_prod_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    const hd_node *node = g->node;
    hd_value x = node->in[0], dy = g->dout[0];
    hd_value is_zero = HD_APPLY(b, equal, x, hd_b_scalar_like(b, x, 0)), one = hd_b_scalar_like(b, x, 1);
    hd_value zeros = HD_APPLY_WITH(b, cum_sum, HD_ATTRS(*hd_attr_of(&node->is, "reverse")),
                                   hd_b_cast(b, is_zero, HD_INT64), node->in[1]);
    hd_value sums = sum_backwards(b, node, HD_APPLY(b, mul, dy, node->out[0]));
    din[0] = HD_APPLY(b, div, sums, HD_APPLY(b, where, is_zero, one, x));
    for (int nth = 1; nth <= 2; nth++) {
        hd_value is_nth = HD_APPLY(b, equal, zeros, hd_b_scalar(b, HD_INT64, nth));
        is_nth = HD_APPLY(b, and, is_zero, is_nth);
        hd_value without = hd_b_reapply(b, node->is, node, HD_APPLY(b, where, is_nth, one, x));
        din[0] = HD_APPLY(b, where, is_nth, sum_backwards(b, node, HD_APPLY(b, mul, dy, without)), din[0]);
    }
}

static void cumulative_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 1, 4);
    double axis = (double)hd_draw(s, -x.rank, x.rank - 1);
    hd_sample_input(s, x);
    hd_sample_constant(s, (hd_type){.dtype = hd_draw_flag(s) ? HD_INT32 : HD_INT64}, &axis);
    hd_sample_int(s, "exclusive", hd_draw_flag(s));
    hd_sample_int(s, "reverse", hd_draw_flag(s));
}

#define CUMULATIVE                                                                                             \
    .flags = HD_OP_ONNX, .min_inputs = 2, .max_inputs = 2,                                                     \
    .attrs = HD_ATTRS(HD_INT("exclusive", 0), HD_INT("reverse", 0)), .shape_reads = HD_IN(1),                  \
    .shape = cumulative_shape, .reference = cumulative_reference, .sample = cumulative_sample

const hd_op hd_op_cum_sum = {
    .name = "CumSum",
    .summary = "The running sum along the axis that input 2 names.",
    .grad = cum_sum_grad,
    CUMULATIVE,
};

const hd_op hd_op_cum_prod = {
    .name = "CumProd",
    .summary = "The running product along the axis that input 2 names.",
    .grad = cum_prod_grad,
    CUMULATIVE,
};
