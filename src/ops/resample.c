#include "ops/resample.h"

#include "ops/check.h"
#include "ops/compose.h"
#include "ops/loops.h"
#include "ops/sample.h"

#define TABLES (HD_IN(HD_RESAMPLE_INDICES) | HD_IN(HD_RESAMPLE_WEIGHTS))

static bool is_transposed(const hd_operation *is) {
    return is->op == &hd_op_resample_grad;
}

hd_sparse_table hd_resample_table(const hd_call *call) {
    const hd_view *indices = &call->in[HD_RESAMPLE_INDICES];
    return (hd_sparse_table){hd_view_data(indices),
                             hd_view_data(&call->in[HD_RESAMPLE_WEIGHTS]),
                             indices->type.dims[0],
                             indices->type.dims[1],
                             true,
                             is_transposed(&call->is)};
}

static hd_status resample_shape(const hd_call *call, hd_error **err) {
    const hd_view *indices = &call->in[HD_RESAMPLE_INDICES], *weights = &call->in[HD_RESAMPLE_WEIGHTS];
    const hd_type *x = &call->in[0].type;
    int axis;
    HD_TRY(hd_check_dtype(x, HD_FLOATS, err));
    HD_TRY(hd_resolve_axis(hd_int_attr(&call->is, "axis"), x->rank, &axis, err));
    if (indices->type.dtype != HD_INT64 || weights->type.dtype != HD_FLOAT64 || indices->type.rank != 2 ||
        !hd_same_shape(&indices->type, &weights->type) ||
        (is_transposed(&call->is) && x->dims[axis] != indices->type.dims[0]))
        return hd_fail(err, HD_E_SHAPE,
                       "the tables are %s and %s; they must be int64 and float64, both outputs x taps",
                       hd_type_text(&indices->type).text, hd_type_text(&weights->type).text);
    int64_t size = is_transposed(&call->is) ? hd_int_attr(&call->is, "input_size") : x->dims[axis];
    for (int64_t i = 0; i < hd_type_count(&indices->type); i++)
        if (hd_get_integer(indices, i) < 0 || hd_get_integer(indices, i) >= size)
            return hd_fail(err, HD_E_ARGUMENT, "an index is outside the axis; keep them below %" PRId64, size);
    call->out[0].type = *x;
    call->out[0].type.dims[axis] = is_transposed(&call->is) ? size : indices->type.dims[0];
    return HD_OK;
}

static void add_run(const hd_view *y, int64_t to, const hd_view *x, int64_t from, double weight,
                    int64_t count) {
    if (y->type.dtype == HD_FLOAT32) {
        float *sum = (float *)hd_view_data(y) + to;
        const float *term = (const float *)hd_view_data(x) + from;
        for (int64_t i = 0; i < count; i++)
            sum[i] = (float)(sum[i] + weight * term[i]);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        hd_set_real(y, to + i, hd_get_real(y, to + i) + weight * hd_get_real(x, from + i));
}

static hd_status resample_reference(const hd_call *call, hd_error **err) {
    (void)err;
    const hd_view *x = &call->in[0], *y = &call->out[0];
    const int64_t *table = call->in[HD_RESAMPLE_INDICES].type.dims,
                  *indices = hd_view_data(&call->in[HD_RESAMPLE_INDICES]);
    const double *weights = hd_view_data(&call->in[HD_RESAMPLE_WEIGHTS]);
    int axis = hd_axis_attr(&call->is, x->type.rank);
    hd_lanes lanes = hd_lanes_along(&y->type, axis);
    bool transposed = is_transposed(&call->is);
    memset(hd_view_data(y), 0, hd_type_bytes(&y->type));
    for (int64_t outer = 0; outer < lanes.outer; outer++)
        for (int64_t o = 0; o < table[0]; o++)
            for (int64_t at = o * table[1]; at < (o + 1) * table[1]; at++) {
                int64_t to = outer * lanes.size + (transposed ? indices[at] : o);
                int64_t from = outer * x->type.dims[axis] + (transposed ? o : indices[at]);
                if (weights[at] != 0)
                    add_run(y, to * lanes.inner, x, from * lanes.inner, weights[at], lanes.inner);
            }
    return HD_OK;
}

static void resample_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    const hd_node *node = g->node;
    hd_type x = hd_b_type(b, node->in[0]);
    const hd_attr *attrs =
        HD_ATTRS(HD_INT("input_size", x.dims[hd_axis_attr(&node->is, x.rank)]), *hd_attr_of(&node->is, "axis"));
    hd_operation other = is_transposed(&node->is) ? (hd_operation){&hd_op_resample, attrs + 1}
                                                  : (hd_operation){&hd_op_resample_grad, attrs};
    din[0] = hd_b_reapply(b, other, node, g->dout[0]);
}

static double resample_flops(const hd_call *call) {
    const hd_view *resampled = is_transposed(&call->is) ? &call->in[0] : &call->out[0];
    return 2.0 * (double)hd_type_count(&resampled->type) * (double)call->in[HD_RESAMPLE_INDICES].type.dims[1];
}

static void resample_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 1, 4);
    int axis = hd_sample_axis(s, x.rank);
    int64_t outputs = hd_draw(s, 1, 8), taps = hd_draw(s, 1, 4);
    double indices[HD_SAMPLE_LIST], weights[HD_SAMPLE_LIST];
    for (int i = 0; i < HD_SAMPLE_LIST; i++) {
        indices[i] = (double)hd_draw(s, 0, x.dims[axis] - 1);
        weights[i] = hd_draw_real(s, 0, 1);
    }
    if (s->op == &hd_op_resample_grad) {
        hd_sample_int(s, "input_size", x.dims[axis]);
        x.dims[axis] = outputs;
    }
    hd_sample_input(s, x);
    hd_sample_constant(s, HD_TYPE(HD_INT64, outputs, taps), indices);
    hd_sample_constant(s, HD_TYPE(HD_FLOAT64, outputs, taps), weights);
}

#define RESAMPLING                                                                                             \
    .min_inputs = 3, .max_inputs = 3, .shape_reads = TABLES, .shape = resample_shape,                          \
    .reference = resample_reference, .grad = resample_grad, .flops = resample_flops, .sample = resample_sample

const hd_op hd_op_resample = {
    .name = "Resample",
    .summary =
        "Weighted sums of slices along `axis`, from tables of indices and weights. Resize is made of it.",
    RESAMPLING,
    .attrs = HD_ATTRS(HD_INT("axis", 0)),
};

const hd_op hd_op_resample_grad = {
    .name = "ResampleGrad",
    .summary = "From dY and the tables, the gradient of Resample.",
    RESAMPLING,
    .attrs = HD_ATTRS(HD_INT("axis", 0), HD_INT("input_size", 0)),
};
