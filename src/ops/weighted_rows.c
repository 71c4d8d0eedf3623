/* Sparse sums of a table's rows, which is what reading images between their pixels comes to. */
#include "ops/weighted_rows.h"

#include "ops/indexing.h"

static bool spreads(const hd_call *call) {
    return call->is.op == &hd_op_spread_rows;
}

int64_t hd_table_rows(const hd_call *call) {
    return spreads(call) ? hd_int_attr(&call->is, "rows") : call->in[HD_ROWS_SOURCE].type.dims[0];
}

hd_status hd_fail_row(int64_t index, int64_t rows, hd_error **err) {
    return hd_fail(err, HD_E_ARGUMENT,
                   "it reads row %" PRId64 " of %" PRId64 "; if it pools regions, check their images' numbers",
                   index, rows);
}

hd_status hd_check_row_indices(const hd_call *call, hd_error **err) {
    const hd_view *indices = &call->in[HD_ROWS_INDICES];
    const int64_t count = hd_type_count(&indices->type), rows = hd_table_rows(call);
    const int64_t *at = count ? hd_view_data(indices) : NULL;
    for (int64_t i = 0; i < count; i++)
        if ((uint64_t)at[i] >= (uint64_t)rows)
            return hd_fail_row(at[i], rows, err);
    return HD_OK;
}

static hd_status rows_shape(const hd_call *call, hd_error **err) {
    const hd_type *source = &call->in[HD_ROWS_SOURCE].type, *indices = &call->in[HD_ROWS_INDICES].type;
    HD_TRY(hd_check_inputs(call, HD_FLOATS, HD_IN(HD_ROWS_INDICES), err));
    if (source->rank != 2 || indices->rank != 2 || indices->dtype != HD_INT64)
        return hd_fail(err, HD_E_SHAPE, "it takes two matrices, the second of int64, but was given %s and %s",
                       hd_shape_text(source).text, hd_shape_text(indices).text);
    const hd_type sums = HD_TYPE(source->dtype, indices->dims[0], source->dims[1]),
                  weights = HD_TYPE(source->dtype, indices->dims[0], indices->dims[1]);
    const bool multiplies = call->is.op == &hd_op_row_products;
    HD_TRY(
        hd_check_shape(&call->in[HD_ROWS_FACTORS].type, multiplies ? &sums : &weights, "the third input", err));
    if (spreads(call))
        HD_TRY(hd_check_shape(source, &sums, "the sums", err));
    call->out[0].type = multiplies      ? weights
                        : spreads(call) ? HD_TYPE(source->dtype, hd_table_rows(call), source->dims[1])
                                        : sums;
    return hd_type_check(&call->out[0].type, err);
}

static hd_status add_rows_reference(const hd_call *call, hd_error **err) {
    HD_TRY(hd_check_row_indices(call, err));
    const hd_view *indices = &call->in[HD_ROWS_INDICES], *out = call->out;
    const int64_t columns = out->type.dims[1], terms = indices->type.dims[1];
    memset(hd_view_data(out), 0, hd_type_bytes(&out->type));
    for (int64_t i = 0; i < hd_type_count(&indices->type); i++) {
        const double weight = hd_get_real(&call->in[HD_ROWS_FACTORS], i);
        const int64_t row = hd_get_integer(indices, i) * columns, sum = i / terms * columns;
        const int64_t from = spreads(call) ? sum : row, to = spreads(call) ? row : sum;
        for (int64_t c = 0; weight != 0 && c < columns; c++)
            hd_set_real(out, to + c, hd_get_real(out, to + c) + weight * hd_get_real(call->in, from + c));
    }
    return HD_OK;
}

static hd_status row_products_reference(const hd_call *call, hd_error **err) {
    HD_TRY(hd_check_row_indices(call, err));
    const hd_view *indices = &call->in[HD_ROWS_INDICES];
    const int64_t columns = call->in->type.dims[1], terms = indices->type.dims[1];
    for (int64_t i = 0; i < hd_type_count(&indices->type); i++) {
        double product = 0;
        for (int64_t c = 0, row = hd_get_integer(indices, i); c < columns; c++)
            product += hd_get_real(call->in, row * columns + c) *
                       hd_get_real(&call->in[HD_ROWS_FACTORS], i / terms * columns + c);
        hd_set_real(call->out, i, product);
    }
    return HD_OK;
}

static void rows_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    const hd_node *node = g->node;
    const hd_value source = node->in[HD_ROWS_SOURCE], indices = node->in[HD_ROWS_INDICES],
                   factors = node->in[HD_ROWS_FACTORS], dout = g->dout[0];
    const bool is_spread = node->is.op == &hd_op_spread_rows, is_product = node->is.op == &hd_op_row_products;
    const hd_attr *rows = HD_ATTRS(HD_INT("rows", hd_b_type(b, source).dims[0]));
    if (g->wanted[HD_ROWS_SOURCE])
        din[HD_ROWS_SOURCE] = is_spread    ? HD_APPLY(b, weighted_rows, dout, indices, factors)
                              : is_product ? HD_APPLY_WITH(b, spread_rows, rows, factors, indices, dout)
                                           : HD_APPLY_WITH(b, spread_rows, rows, dout, indices, factors);
    if (g->wanted[HD_ROWS_FACTORS])
        din[HD_ROWS_FACTORS] = is_spread    ? HD_APPLY(b, row_products, dout, indices, source)
                               : is_product ? HD_APPLY(b, weighted_rows, source, indices, dout)
                                            : HD_APPLY(b, row_products, source, indices, dout);
}

static double rows_flops(const hd_call *call) {
    return 2 * (double)hd_type_count(&call->in[HD_ROWS_INDICES].type) * (double)call->in->type.dims[1];
}

static void weighted_rows_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value middle = hd_b_ints(b, &(int64_t){1}, 1);
    hd_value rows = HD_APPLY(b, gather, node->in[HD_ROWS_SOURCE], node->in[HD_ROWS_INDICES]);
    hd_value sums = HD_APPLY(b, mat_mul, HD_APPLY(b, unsqueeze, node->in[HD_ROWS_FACTORS], middle), rows);
    out[0] = HD_APPLY(b, squeeze, sums, middle);
}

static void rows_sample(hd_sample *s) {
    const int64_t rows = hd_draw(s, 1, 6), columns = hd_draw(s, 1, hd_draw_flag(s) ? 4 : 90),
                  sums = hd_draw(s, 1, 5), terms = hd_draw(s, 1, 6);
    hd_sample_input(s, HD_TYPE(s->real, s->op == &hd_op_spread_rows ? sums : rows, columns));
    hd_sample_between(s, HD_TYPE(HD_INT64, sums, terms), 0, (double)rows - 1);
    hd_sample_input(s, HD_TYPE(s->real, sums, s->op == &hd_op_row_products ? columns : terms));
    if (s->op == &hd_op_spread_rows)
        hd_sample_int(s, "rows", rows);
}

#define ROW_OPERATOR                                                                                           \
    .min_inputs = 3, .max_inputs = 3, .shape = rows_shape, .grad = rows_grad, .flops = rows_flops,             \
    .sample = rows_sample

const hd_op hd_op_weighted_rows = {
    .name = "WeightedRows",
    .summary = "From a table, indices and weights: for each row of the indices, the weighted sum of the rows "
               "it names.",
    .reference = add_rows_reference,
    .expand = weighted_rows_expand,
    ROW_OPERATOR,
};

const hd_op hd_op_spread_rows = {
    .name = "SpreadRows",
    .summary = "From dY, indices and weights, the gradient of WeightedRows for a table of so many `rows`.",
    .attrs = HD_ATTRS(HD_INT("rows", 0)),
    .reference = add_rows_reference,
    ROW_OPERATOR,
};

const hd_op hd_op_row_products = {
    .name = "RowProducts",
    .summary = "From a table, indices and dY, the gradient of WeightedRows for its weights.",
    .reference = row_products_reference,
    ROW_OPERATOR,
};
