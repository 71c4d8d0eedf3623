#include "ops/elementwise.h"

static const hd_type *shared_type(const hd_call *call) {
    const hd_scalar_rule *rule = call->is.op->family;
    return &call->in[hd_in_set(rule->exempt, 0)].type;
}

hd_status hd_elementwise_shape(const hd_call *call, hd_error **err) {
    const hd_scalar_rule *rule = call->is.op->family;
    if (rule->check)
        HD_TRY(rule->check(call, err));
    if (rule->choices)
        HD_TRY(hd_resolve_choice(&call->is, call->is.op->attrs->name, rule->choices, &(int){0}, err));
    HD_TRY(hd_check_inputs(call, rule->takes, rule->exempt, err));
    hd_type *y = &call->out[0].type;
    *y = (hd_type){.dtype = rule->gives_bool ? HD_BOOL : shared_type(call)->dtype};
    for (int i = 0; i < call->input_count; i++)
        if (hd_has_input(call, i) && !hd_broadcast_shapes(y, &call->in[i].type, y))
            return hd_fail(err, HD_E_SHAPE,
                           "the shapes %s and %s do not broadcast together; counted from the last, their sizes "
                           "must be equal or 1",
                           hd_shape_text(y).text, hd_shape_text(&call->in[i].type).text);
    return HD_OK;
}

hd_scalars hd_blank_scalars(const hd_call *call) {
    const hd_scalar_rule *rule = call->is.op->family;
    hd_scalars x = {.is_uint64 = shared_type(call)->dtype == HD_UINT64, .dtype = shared_type(call)->dtype};
    for (int i = 0; i < 3; i++)
        x.present[i] = hd_has_input(call, i);
    const hd_attr *declared = call->is.op->attrs;
    for (size_t i = 0; declared && declared[i].name && i < HD_COUNT(x.attrs); i++) {
        const hd_attr *attr = hd_attr_of(&call->is, declared[i].name);
        int choice = 0;
        if (attr->kind == HD_ATTR_TEXT)
            hd_resolve_choice(&call->is, attr->name, rule->choices, &choice, NULL);
        x.attrs[i] = attr->kind == HD_ATTR_REAL  ? attr->real
                     : attr->kind == HD_ATTR_INT ? (double)attr->integer
                                                 : choice;
    }
    return x;
}

hd_status hd_fail_zero_divisor(hd_error **err) {
    return hd_fail(err, HD_E_ARGUMENT, "an integer is divided by zero; check the divisor");
}

/* Fills `count` adjacent outputs. Each operand starts at at[i] and moves along its last axis. */
static hd_status compute_row(const hd_call *call, hd_scalars *x, bool is_real, const hd_view in[],
                             const int64_t at[], int64_t first, int64_t count, hd_error **err) {
    const hd_scalar_rule *rule = call->is.op->family;
    int last = (int)hd_max(call->out[0].type.rank - 1, 0);
    for (int64_t k = 0; k < count; k++) {
        for (int i = 0; i < 3; i++) {
            if (x->present[i] && is_real)
                x->real[i] = hd_get_real(&in[i], at[i] + k * in[i].strides[last]);
            else if (x->present[i])
                x->whole[i] = hd_get_integer(&in[i], at[i] + k * in[i].strides[last]);
        }
        if (is_real)
            hd_set_real(&call->out[0], first + k, rule->unary ? rule->unary(x->real[0]) : rule->real(x));
        else if (rule->divides && x->whole[1] == 0)
            return hd_fail_zero_divisor(err);
        else
            hd_set_integer(&call->out[0], first + k, rule->whole(x));
    }
    return HD_OK;
}

static hd_status compute(const hd_call *call, const hd_view operands[], int count, hd_error **err) {
    const hd_type *y = &call->out[0].type;
    hd_scalars x = hd_blank_scalars(call);
    hd_view in[3] = {0};
    bool is_real = false;
    for (int i = 0; i < count; i++) {
        is_real |= hd_is_float(operands[i].type.dtype);
        if (x.present[i])
            in[i] = hd_view_broadcast(&operands[i], y);
    }
    int outer_rank = (int)hd_max(y->rank - 1, 0);
    int64_t index[HD_MAX_RANK] = {0}, row = hd_dims_product(y, outer_rank, y->rank), first = 0;
    do {
        int64_t at[3];
        for (int i = 0; i < 3; i++)
            at[i] = hd_offset_of(index, in[i].strides, outer_rank);
        HD_TRY(compute_row(call, &x, is_real, in, at, first, row, err));
        first += row;
    } while (hd_next_index(index, y->dims, outer_rank));
    return HD_OK;
}

/* The output may be any one input, so with more than two each element is finished before it is stored. */
static void fold_inputs(const hd_call *call) {
    const hd_scalar_rule *rule = call->is.op->family;
    const hd_view *y = &call->out[0];
    hd_scalars x = hd_blank_scalars(call);
    bool is_real = hd_is_float(y->type.dtype);
    int64_t index[HD_MAX_RANK] = {0}, flat = 0;
    do {
        for (int i = 0; i < call->input_count; i++) {
            hd_view in = hd_view_broadcast(&call->in[i], &y->type);
            int64_t at = hd_offset_of(index, in.strides, y->type.rank);
            x.real[1] = hd_get_real(&in, at);
            x.whole[1] = hd_get_integer(&in, at);
            x.real[0] = i ? rule->real(&x) : x.real[1];
            x.whole[0] = i ? rule->whole(&x) : x.whole[1];
        }
        if (is_real)
            hd_set_real(y, flat++, x.real[0]);
        else
            hd_set_integer(y, flat++, x.whole[0]);
    } while (hd_next_index(index, y->type.dims, y->type.rank));
}

hd_status hd_elementwise_reference(const hd_call *call, hd_error **err) {
    if (call->is.op->max_inputs != HD_VARIADIC || call->input_count == 2)
        return compute(call, call->in, call->input_count, err);
    fold_inputs(call);
    return HD_OK;
}

void hd_elementwise_sample(hd_sample *s) {
    const hd_scalar_rule *rule = s->op->family;
    hd_type full = hd_draw_type(s, 0, 4);
    if (rule && rule->takes == HD_BOOLS)
        full.dtype = HD_BOOL;
    else if (rule && (rule->takes == HD_INTEGERS || rule->takes == HD_INTEGERS_OR_BOOLS))
        full.dtype = hd_draw_flag(s) ? HD_UINT8 : HD_INT32;
    else if (rule && rule->whole && hd_draw(s, 0, 4) == 0)
        full.dtype = hd_draw_flag(s) ? HD_INT32 : HD_INT64;
    int count = s->op->max_inputs == HD_VARIADIC ? (int)hd_draw(s, 1, 4) : s->op->min_inputs;
    for (int i = 0; i < count; i++) {
        hd_type type = hd_draw_flag(s) ? full : hd_draw_narrower(s, &full);
        if (rule && hd_in_set(rule->positive, i))
            hd_sample_between(s, type, hd_is_float(type.dtype) ? 0.5 : 1, 3);
        else if (rule && rule->low < rule->high)
            hd_sample_between(s, type, rule->low, rule->high);
        else
            hd_sample_between(s, type, type.dtype == HD_BOOL ? 0 : -4, type.dtype == HD_BOOL ? 1 : 4);
    }
    for (const hd_attr *attr = s->op->attrs; attr && attr->name; attr++) {
        if (attr->kind == HD_ATTR_REAL && hd_draw_flag(s))
            hd_sample_real(s, attr->name, hd_draw_real(s, 0.1, 1.5));
        if (attr->kind == HD_ATTR_INT)
            hd_sample_int(s, attr->name, hd_draw_flag(s));
        if (attr->kind == HD_ATTR_TEXT && rule)
            hd_sample_text(s, attr->name, hd_draw_choice(s, rule->choices));
    }
}

int64_t hd_same_whole(const hd_scalars *x) {
    return x->whole[0];
}

hd_value hd_b_unbroadcast(hd_builder *b, const hd_grad_args *g, int input, hd_value gradient) {
    hd_type type = hd_b_type(b, g->node->in[input]);
    return hd_b_sum_to(b, gradient, &type);
}

hd_value hd_b_above(hd_builder *b, hd_value x, double threshold) {
    return HD_APPLY(b, greater, x, hd_b_scalar_like(b, x, threshold));
}

hd_value hd_b_complement(hd_builder *b, hd_value x) {
    return HD_APPLY(b, sub, hd_b_scalar_like(b, x, 1), x);
}

hd_value hd_b_times_zeros(hd_builder *b, hd_value x, hd_value count, hd_value sum) {
    hd_value is_single = HD_APPLY(b, equal, count, hd_b_scalar_like(b, count, 1));
    is_single = HD_APPLY(b, and, is_single, HD_APPLY(b, is_finite, x)); /* or that product would be NaN */
    hd_value vanishing = HD_APPLY(b, mul, hd_b_mask(b, is_single, x), sum);
    return HD_APPLY(b, where, HD_APPLY(b, equal, count, hd_b_scalar_like(b, count, 0)), x, vanishing);
}

hd_value hd_b_one_for_zero(hd_builder *b, hd_value x) {
    hd_value is_zero = HD_APPLY(b, equal, x, hd_b_scalar_like(b, x, 0));
    return HD_APPLY(b, where, is_zero, hd_b_scalar_like(b, x, 1), x);
}
