/* Matrix products. */
#include <math.h>

#include "ops/check.h"
#include "ops/compose.h"
#include "ops/loops.h"
#include "ops/sample.h"

/* The operands with a vector made a row or a column, and the product of those. */
typedef struct product {
    hd_type a, b, y;
} product;

static hd_status resolve_product(const hd_type *a, const hd_type *b, product *p, hd_error **err) {
    HD_TRY(hd_check_rank(a->rank < b->rank ? a : b, 1, "of a vector or a matrix", err));
    p->a = a->rank == 1 ? HD_TYPE(a->dtype, 1, a->dims[0]) : *a;
    p->b = b->rank == 1 ? HD_TYPE(b->dtype, b->dims[0], 1) : *b;
    int64_t columns = p->a.dims[p->a.rank - 1], rows = p->b.dims[p->b.rank - 2];
    if (columns != rows)
        return hd_fail(err, HD_E_SHAPE,
                       "%s cannot be multiplied by %s; the first has %" PRId64 " columns, but needs %" PRId64,
                       hd_shape_text(a).text, hd_shape_text(b).text, columns, rows);
    hd_type left = p->a, right = p->b;
    left.dims[left.rank - 1] = right.dims[right.rank - 2] = 1;
    p->y.dtype = a->dtype;
    if (!hd_broadcast_shapes(&left, &right, &p->y))
        return hd_fail(err, HD_E_SHAPE,
                       "%s cannot be multiplied by %s; the sizes before the last two must be equal or 1",
                       hd_shape_text(a).text, hd_shape_text(b).text);
    return HD_OK;
}

static hd_status mat_mul_shape(const hd_call *call, hd_error **err) {
    product p;
    HD_TRY(hd_check_inputs(call, HD_ANY_DTYPE, 0, err));
    HD_TRY(resolve_product(&call->in[0].type, &call->in[1].type, &p, err));
    if (call->in[0].type.rank == 1)
        p.y.dims[p.y.rank - 2] = p.y.dims[p.y.rank - 1];
    p.y.rank -= (call->in[0].type.rank == 1) + (call->in[1].type.rank == 1);
    call->out[0].type = p.y;
    return HD_OK;
}

/* The strides with which an operand follows the indices of the product. It does not move along one of them. */
static hd_view along_product(const hd_type *operand, const hd_type *y, int still_axis) {
    hd_view view = hd_view_of_type(operand);
    view = hd_view_broadcast(&view, y);
    view.strides[still_axis] = 0;
    return view;
}

static hd_status mat_mul_reference(const hd_call *call, hd_error **err) {
    const hd_view *a = &call->in[0], *b = &call->in[1], *y = &call->out[0];
    product p = {0};
    HD_TRY(resolve_product(&a->type, &b->type, &p, err));
    int rank = p.y.rank;
    hd_view rows = along_product(&p.a, &p.y, rank - 1), columns = along_product(&p.b, &p.y, rank - 2);
    int64_t depth = p.a.dims[p.a.rank - 1], width = p.y.dims[rank - 1], index[HD_MAX_RANK] = {0}, at = 0;
    do {
        int64_t row = hd_offset_of(index, rows.strides, rank),
                column = hd_offset_of(index, columns.strides, rank);
        if (hd_is_float(y->type.dtype)) {
            double sum = 0;
            for (int64_t k = 0; k < depth; k++)
                sum += hd_get_real(a, row + k) * hd_get_real(b, column + k * width);
            hd_set_real(y, at++, sum);
        } else {
            uint64_t sum = 0;
            for (int64_t k = 0; k < depth; k++)
                sum += (uint64_t)hd_get_integer(a, row + k) * (uint64_t)hd_get_integer(b, column + k * width);
            hd_set_integer(y, at++, (int64_t)sum);
        }
    } while (hd_next_index(index, p.y.dims, rank));
    return HD_OK;
}

static hd_type as_matrix(const hd_type *type) {
    return (hd_type){type->dtype, 2, {hd_dims_product(type, 0, type->rank - 1), type->dims[type->rank - 1]}};
}

static void mat_mul_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_type left = hd_b_type(b, g->node->in[0]), right = hd_b_type(b, g->node->in[1]);
    product p = {0};
    HD_B_TRY(b, resolve_product(&left, &right, &p, &b->error));
    if (p.b.rank == 2) { /* one large product, with no sum over a batch after it */
        p.a = as_matrix(&p.a);
        p.y = as_matrix(&p.y);
    }
    hd_value dy = hd_b_reshape(b, g->dout[0], &p.y);
    if (g->wanted[0]) {
        hd_value turned = hd_b_swap_last_axes(b, hd_b_reshape(b, g->node->in[1], &p.b), p.b.rank);
        din[0] = hd_b_reshape(b, hd_b_sum_to(b, HD_APPLY(b, mat_mul, dy, turned), &p.a), &left);
    }
    if (g->wanted[1] && b->methods->lies_by_columns && b->methods->lies_by_columns(b, g->node->in[1])) {
        /* (dY'A)' lies as a linear layer's weights do, so no optimiser has to turn it. */
        hd_value rows = hd_b_reshape(b, g->node->in[0], &p.a);
        din[1] = hd_b_swap_last_axes(b, HD_APPLY(b, mat_mul, hd_b_swap_last_axes(b, dy, 2), rows), 2);
    } else if (g->wanted[1]) {
        hd_value turned = hd_b_swap_last_axes(b, hd_b_reshape(b, g->node->in[0], &p.a), p.a.rank);
        din[1] = hd_b_reshape(b, hd_b_sum_to(b, HD_APPLY(b, mat_mul, turned, dy), &p.b), &right);
    }
}

static double mat_mul_flops(const hd_call *call) {
    const hd_type *a = &call->in[0].type;
    return 2.0 * (double)hd_type_count(&call->out[0].type) * (double)a->dims[a->rank - 1];
}

static void mat_mul_sample(hd_sample *s) {
    hd_type batch = hd_draw_type(s, 0, hd_draw_flag(s) ? 0 : 2);
    int64_t depth = hd_draw(s, 1, 20);
    for (int i = 0; i < 2; i++) {
        hd_type x = hd_draw_narrower(s, &batch);
        x.dims[x.rank + i] = hd_draw(s, 1, 20);
        x.dims[x.rank + 1 - i] = depth;
        x.rank += 2;
        hd_sample_input(s, hd_draw(s, 0, 5) ? x : HD_TYPE(s->real, depth));
    }
}

const hd_op hd_op_mat_mul = {
    .name = "MatMul",
    .summary = "The matrix product, by NumPy's rules for vectors and batches.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 2,
    .weights = HD_IN(0) | HD_IN(1),
    .shape = mat_mul_shape,
    .reference = mat_mul_reference,
    .grad = mat_mul_grad,
    .flops = mat_mul_flops,
    .sample = mat_mul_sample,
};

static hd_value gemm_operand(hd_builder *b, const hd_node *node, int input, const char *transposed) {
    hd_type type = hd_b_type(b, node->in[input]);
    if (type.rank != 2)
        hd_b_fail(b, HD_E_SHAPE, "input %d is %s, but must be a matrix; flatten it first", input + 1,
                  hd_shape_text(&type).text);
    return hd_int_attr(&node->is, transposed) ? hd_b_swap_last_axes(b, node->in[input], 2) : node->in[input];
}

static void gemm_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value left = gemm_operand(b, node, 0, "transA"), right = gemm_operand(b, node, 1, "transB");
    const double alpha = hd_real_attr(&node->is, "alpha"), beta = hd_real_attr(&node->is, "beta");
    if (hd_is_integer(hd_b_type(b, left).dtype) && (alpha != floor(alpha) || beta != floor(beta)))
        hd_b_fail(b, HD_E_ARGUMENT,
                  "'alpha' and 'beta' must be whole for integers; cast those to a float type");
    out[0] = hd_b_scale(b, HD_APPLY(b, mat_mul, left, right), alpha);
    if (hd_node_input(node, 2) == HD_NONE)
        return;
    hd_type y = hd_b_type(b, out[0]), bias = hd_b_type(b, node->in[2]);
    if (!hd_broadcasts_to(&bias, &y))
        hd_b_fail(b, HD_E_SHAPE,
                  "the bias (%s) does not broadcast to the product (%s); give one for each column",
                  hd_shape_text(&bias).text, hd_shape_text(&y).text);
    if (beta != 0) /* as in BLAS, which then does not read the bias */
        out[0] = HD_APPLY(b, add, out[0], hd_b_scale(b, node->in[2], beta));
}

static void gemm_sample(hd_sample *s) {
    int64_t rows = hd_draw(s, 1, 20), depth = hd_draw(s, 1, 20), columns = hd_draw(s, 1, 20);
    bool turn_a = hd_draw_flag(s), turn_b = hd_draw_flag(s);
    hd_sample_input(s, turn_a ? HD_TYPE(s->real, depth, rows) : HD_TYPE(s->real, rows, depth));
    hd_sample_input(s, turn_b ? HD_TYPE(s->real, columns, depth) : HD_TYPE(s->real, depth, columns));
    if (hd_draw(s, 0, 3))
        hd_sample_input(s, hd_draw_narrower(s, &HD_TYPE(s->real, rows, columns)));
    hd_sample_int(s, "transA", turn_a);
    hd_sample_int(s, "transB", turn_b);
    if (hd_draw_flag(s)) {
        hd_sample_real(s, "alpha", hd_draw_real(s, -2, 2));
        hd_sample_real(s, "beta", hd_draw_real(s, -2, 2));
    }
}

const hd_op hd_op_gemm = {
    .name = "Gemm",
    .summary = "`alpha` A B + `beta` C for matrices, where A and B may be transposed and C is optional.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 3,
    .attrs = HD_ATTRS(HD_REAL("alpha", 1), HD_REAL("beta", 1), HD_INT("transA", 0), HD_INT("transB", 0)),
    .weights = HD_IN(0) | HD_IN(1) | HD_IN(2),
    .expand = gemm_expand,
    .sample = gemm_sample,
};
