/* Picking elements by index. */
#include "ops/indexing.h"

static hd_status gathered_type(const hd_operation *is, const hd_type *x, const hd_type *indices, hd_type *y,
                               hd_error **err) {
    int axis;
    HD_TRY(hd_check_dtype(indices, HD_INDICES, err));
    HD_TRY(hd_resolve_axis(hd_int_attr(is, "axis"), x->rank, &axis, err));
    int64_t dims[2 * HD_MAX_RANK];
    size_t rank = 0;
    for (int i = 0; i < x->rank; i++) {
        if (i != axis)
            dims[rank++] = x->dims[i];
        for (int j = 0; i == axis && j < indices->rank; j++)
            dims[rank++] = indices->dims[j];
    }
    return hd_type_make(x->dtype, rank, dims, y, err);
}

static hd_status gather_shape(const hd_call *call, hd_error **err) {
    return gathered_type(&call->is, &call->in[0].type, &call->in[1].type, &call->out[0].type, err);
}

/* With the size known, a single float is moved without a call. */
static void move_bytes(char *to, const char *from, size_t bytes) {
    if (bytes == sizeof(float))
        memcpy(to, from, sizeof(float));
    else
        memcpy(to, from, bytes);
}

static hd_status gather_reference(const hd_call *call, hd_error **err) {
    enum { BLOCK = 512 }; /* of indices, read once for all that lies before the axis */
    const hd_view *x = &call->in[0];
    hd_lanes lanes = hd_lanes_along(&x->type, hd_axis_attr(&call->is, x->type.rank));
    int64_t picks = hd_type_count(&call->in[1].type), run = lanes.inner * (int64_t)hd_dtype_size(x->type.dtype);
    for (int64_t first = 0; first < picks; first += BLOCK) {
        int64_t indices[BLOCK], count = hd_min(picks - first, BLOCK);
        for (int64_t i = 0; i < count; i++)
            HD_TRY(hd_read_index(&call->in[1], first + i, lanes.size, &indices[i], err));
        const char *from = hd_view_data(x);
        char *to = hd_view_data(&call->out[0]);
        for (int64_t outer = 0; outer < lanes.outer; outer++)
            for (int64_t i = 0; i < count; i++)
                move_bytes(to + (outer * picks + first + i) * run,
                           from + (outer * lanes.size + indices[i]) * run, (size_t)run);
    }
    return HD_OK;
}

static void gather_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_type x = hd_b_type(b, g->node->in[0]);
    const hd_attr *attrs = HD_ATTRS(*hd_attr_of(&g->node->is, "axis"), HD_INTS("input_shape", x.dims, x.rank));
    din[0] = HD_APPLY_WITH(b, gather_grad, attrs, hd_b_widen(b, g->dout[0]), g->node->in[1]);
    din[0] = hd_b_narrow(b, din[0], g->dout[0]);
}

static void gather_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 1, 3), indices = hd_draw_type(s, 0, 2);
    double size = (double)x.dims[hd_sample_axis(s, x.rank)];
    indices.dtype = hd_draw_flag(s) ? HD_INT32 : HD_INT64;
    hd_sample_input(s, x);
    hd_sample_between(s, indices, -size, size - 1);
}

const hd_op hd_op_gather = {
    .name = "Gather",
    .summary = "The slices along `axis` that the indices name. Negative ones count from the end.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = HD_ATTRS(HD_INT("axis", 0)),
    .weights = HD_IN(0),
    .shape = gather_shape,
    .reference = gather_reference,
    .grad = gather_grad,
    .flops = hd_no_flops,
    .sample = gather_sample,
};

static hd_status gather_grad_shape(const hd_call *call, hd_error **err) {
    hd_type y;
    HD_TRY(hd_check_dtype(&call->in[0].type, HD_FLOATS, err));
    HD_TRY(hd_resolve_shape(&call->is, "input_shape", call->in[0].type.dtype, &call->out[0].type, err));
    HD_TRY(gathered_type(&call->is, &call->out[0].type, &call->in[1].type, &y, err));
    return hd_check_shape(&call->in[0].type, &y, "the gradient", err);
}

static hd_status gather_grad_reference(const hd_call *call, hd_error **err) {
    const hd_view *dy = &call->in[0], *dx = &call->out[0];
    hd_lanes lanes = hd_lanes_along(&dx->type, hd_axis_attr(&call->is, dx->type.rank));
    int64_t picks = hd_type_count(&call->in[1].type), index;
    memset(hd_view_data(dx), 0, hd_type_bytes(&dx->type));
    for (int64_t row = 0; row < lanes.outer * picks; row++) {
        HD_TRY(hd_read_index(&call->in[1], row % picks, lanes.size, &index, err));
        int64_t to = (row / picks * lanes.size + index) * lanes.inner;
        for (int64_t i = 0; i < lanes.inner; i++)
            hd_set_real(dx, to + i, hd_get_real(dx, to + i) + hd_get_real(dy, row * lanes.inner + i));
    }
    return HD_OK;
}

static void gather_grad_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    din[0] = HD_APPLY_WITH(b, gather, HD_ATTRS(*hd_attr_of(&g->node->is, "axis")), g->dout[0], g->node->in[1]);
}

static void gather_grad_sample(hd_sample *s) {
    gather_sample(s);
    hd_type x = s->in[0].type;
    gathered_type(&(hd_operation){s->op, s->attrs}, &x, &s->in[1].type, &s->in[0].type, NULL);
    hd_sample_ints(s, "input_shape", x.dims, x.rank);
}

const hd_op hd_op_gather_grad = {
    .name = "GatherGrad",
    .summary = "Zeros of `input_shape`, with each slice of dY added at its index.",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = HD_ATTRS(HD_INT("axis", 0), HD_INTS("input_shape", NULL, 0)),
    .shape = gather_grad_shape,
    .reference = gather_grad_reference,
    .grad = gather_grad_grad,
    .sample = gather_grad_sample,
};
