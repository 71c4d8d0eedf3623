/* Diagonals of matrices. A positive `offset` is above the main one. */
#include "ops/check.h"
#include "ops/compose.h"
#include "ops/sample.h"

typedef struct diagonal {
    int axes[2];      /* of the rows and the columns */
    int64_t first[2]; /* the row and the column where it starts */
    int64_t length;
    int64_t order[HD_MAX_RANK]; /* the other axes, and then these two */
    hd_type type;
} diagonal;

static hd_status resolve_diagonal(const hd_operation *is, const hd_type *x, diagonal *d, hd_error **err) {
    *d = (diagonal){.type.dtype = x->dtype};
    HD_TRY(hd_check_known(x, err));
    HD_TRY(hd_check_rank(x, 2, "of a matrix, or of a stack of them", err));
    HD_TRY(hd_resolve_axis(hd_int_attr(is, "axis1"), x->rank, &d->axes[0], err));
    HD_TRY(hd_resolve_axis(hd_int_attr(is, "axis2"), x->rank, &d->axes[1], err));
    if (d->axes[0] == d->axes[1])
        return hd_fail(err, HD_E_ARGUMENT, "'axis1' and 'axis2' are both %d; they must differ", d->axes[0]);
    int64_t rows = x->dims[d->axes[0]], columns = x->dims[d->axes[1]];
    int64_t offset = hd_max(-rows, hd_min(hd_int_attr(is, "offset"), columns));
    d->length = hd_min(rows + hd_min(offset, 0), columns - hd_max(offset, 0));
    d->first[offset > 0] = d->length == 0 ? 0 : offset > 0 ? offset : -offset;
    for (int axis = 0; axis < x->rank; axis++)
        if (axis != d->axes[0] && axis != d->axes[1]) {
            d->order[d->type.rank] = axis;
            d->type.dims[d->type.rank++] = x->dims[axis];
        }
    d->order[x->rank - 2] = d->axes[0];
    d->order[x->rank - 1] = d->axes[1];
    d->type.dims[d->type.rank++] = d->length;
    return HD_OK;
}

static hd_status diagonal_shape(const hd_call *call, hd_error **err) {
    diagonal d;
    HD_TRY(resolve_diagonal(&call->is, &call->in[0].type, &d, err));
    call->out[0].type = d.type;
    return HD_OK;
}

static bool diagonal_view(const hd_call *call) {
    const int64_t *strides = call->in[0].strides;
    hd_view *y = &call->out[0];
    diagonal d;
    if (resolve_diagonal(&call->is, &call->in[0].type, &d, NULL) != HD_OK)
        return false;
    for (int axis = 0; axis < y->type.rank; axis++)
        y->strides[axis] = strides[d.order[axis]];
    y->strides[y->type.rank - 1] += strides[d.axes[1]];
    if (hd_type_count(&y->type) > 0)
        y->offset += d.first[0] * strides[d.axes[0]] + d.first[1] * strides[d.axes[1]];
    return true;
}

/* With each matrix flattened, a diagonal is a slice. This gives that type, and sets inputs 1 to 4 of Slice. */
static hd_type as_slice(hd_builder *b, const diagonal *d, const hd_type *x, hd_value in[5]) {
    int64_t columns = x->dims[d->axes[1]], start = d->first[0] * columns + d->first[1];
    const int64_t bounds[] = {start, start + d->length * (columns + 1), -1, columns + 1};
    for (int i = 0; i < 4; i++)
        in[i + 1] = hd_b_ints(b, &bounds[i], 1);
    hd_type flat = d->type;
    flat.dims[flat.rank - 1] = x->dims[d->axes[0]] * columns;
    return flat;
}

static void diagonal_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]);
    diagonal d;
    HD_B_TRY(b, resolve_diagonal(&node->is, &x, &d, &b->error));
    hd_value in[5];
    hd_type flat = as_slice(b, &d, &x, in);
    in[0] = hd_b_reshape(b, hd_b_transpose(b, node->in[0], d.order, x.rank), &flat);
    out[0] = hd_b_apply(b, (hd_operation){&hd_op_slice, NULL}, in, 5);
}

static void diagonal_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_type x = hd_b_type(b, g->node->in[0]), turned = x;
    diagonal d;
    HD_B_TRY(b, resolve_diagonal(&g->node->is, &x, &d, &b->error));
    int64_t back[HD_MAX_RANK] = {0};
    for (int axis = 0; axis < x.rank; axis++) {
        turned.dims[axis] = x.dims[d.order[axis]];
        back[d.order[axis]] = axis;
    }
    hd_value in[5] = {g->dout[0]};
    hd_type flat = as_slice(b, &d, &x, in);
    hd_operation spread = {&hd_op_slice_grad, HD_ATTRS(HD_INTS("input_shape", flat.dims, flat.rank))};
    din[0] = hd_b_transpose(b, hd_b_reshape(b, hd_b_apply(b, spread, in, 5), &turned), back, x.rank);
}

static void diagonal_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 2, 4);
    int64_t axis = hd_draw(s, 0, x.rank - 1);
    hd_sample_input(s, x);
    hd_sample_int(s, "offset", hd_draw(s, -2, 2));
    hd_sample_int(s, "axis1", hd_draw_spelling(s, axis, x.rank));
    hd_sample_int(s, "axis2", (axis + hd_draw(s, 1, x.rank - 1)) % x.rank);
}

#define OF_A_DIAGONAL                                                                                          \
    .min_inputs = 1, .max_inputs = 1,                                                                          \
    .attrs = HD_ATTRS(HD_INT("offset", 0), HD_INT("axis1", 0), HD_INT("axis2", 1)), .sample = diagonal_sample

const hd_op hd_op_diagonal = {
    .name = "Diagonal",
    .summary = "The diagonal at `offset` in the plane of two axes, as a new last axis.",
    .flags = HD_OP_FIXES_SIZES,
    OF_A_DIAGONAL,
    .shape = diagonal_shape,
    .view = diagonal_view,
    .expand = diagonal_expand,
    .grad = diagonal_grad,
};

static void trace_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value elements = HD_APPLY_WITH(b, diagonal, node->is.attrs, node->in[0]);
    out[0] = HD_APPLY_WITH(b, reduce_sum, HD_ATTRS(HD_INT("keepdims", 0)), elements,
                           hd_b_ints(b, &(int64_t){-1}, 1));
}

const hd_op hd_op_trace = {
    .name = "Trace",
    .summary = "The sum along a diagonal.",
    OF_A_DIAGONAL,
    .expand = trace_expand,
};

/* Above the main diagonal the elements go by row, and below it by column. */
static hd_value on_diagonal(hd_builder *b, hd_value vector, int64_t offset, int64_t distance) {
    hd_type x = hd_b_type(b, vector), line = HD_TYPE(x.dtype, x.dims[0] + distance);
    hd_value places = hd_b_indices(b, line.dims[0]), zeros = hd_b_full(b, &HD_TYPE(x.dtype, distance), 0);
    hd_value padded = hd_b_concat(b, 0, HD_VALUES(vector, zeros));
    hd_type column = HD_TYPE(x.dtype, line.dims[0], 1);
    hd_value wanted = hd_b_shift(b, hd_b_reshape(b, places, &column), (double)offset);
    hd_value is_on_it = HD_APPLY(b, equal, places, wanted);
    return hd_b_mask(b, is_on_it, hd_b_reshape(b, padded, offset > 0 ? &column : &line));
}

static void diag_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]);
    int64_t offset = hd_int_attr(&node->is, "offset");
    HD_B_TRY(b, hd_check_known(&x, &b->error));
    if (x.rank == 2)
        out[0] = HD_APPLY_WITH(b, diagonal, node->is.attrs, node->in[0]);
    else if (x.rank != 1)
        hd_b_fail(b, HD_E_SHAPE, "the input is %s; give a vector or a matrix", hd_shape_text(&x).text);
    else if (offset < -INT32_MAX || offset > INT32_MAX)
        hd_b_fail(b, HD_E_ARGUMENT, "'offset' is %" PRId64 ", which no matrix has room for; use a smaller one",
                  offset);
    else
        out[0] = on_diagonal(b, node->in[0], offset, offset < 0 ? -offset : offset);
}

static void diag_sample(hd_sample *s) {
    hd_sample_input(s, hd_draw_type(s, 1, 2));
    hd_sample_int(s, "offset", hd_draw(s, -2, 2));
}

const hd_op hd_op_diag = {
    .name = "Diag",
    .summary = "The diagonal at `offset` of a matrix, or the square matrix that has a vector there.",
    .flags = HD_OP_FIXES_SIZES,
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = HD_ATTRS(HD_INT("offset", 0)),
    .expand = diag_expand,
    .sample = diag_sample,
};
