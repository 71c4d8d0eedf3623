/* Matrix products, and the fused ones of attention. */
#include "formats/mxnet/site.h"

static void fully_connected(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_RANK(s, >= 1, "a batch");
    int rank = s->from.rank;
    bool flattens = hd_mx_flag(s, "flatten", true) || rank == 2;
    int64_t outputs = hd_mx_count(s, "num_hidden", HD_MX_REQUIRED);
    int64_t inputs = hd_dims_product(&s->from, flattens ? 1 : rank - 1, rank);
    hd_value x = flattens ? hd_b_flatten(b, s->x, 1) : s->x;
    hd_value weights = hd_mx_weight(s, 1, "weight", &HD_TYPE(s->from.dtype, outputs, inputs));
    hd_type stored = hd_mx_stored_shape(s, 2); /* MXNet takes a column too */
    bool is_column = stored.rank == 2 && !hd_mx_flag(s, "no_bias", false);
    hd_value bias = is_column
                        ? hd_mx_squeeze(s, hd_mx_weight(s, 2, "bias", &HD_TYPE(s->from.dtype, outputs, 1)), 1)
                        : hd_mx_bias(s, 2, outputs, false);
    if (flattens)
        s->out[0] = hd_b_apply(b, (hd_operation){&hd_op_gemm, HD_ATTRS(HD_INT("transB", 1))},
                               (hd_value[]){x, weights, bias}, bias == HD_NONE ? 2 : 3);
    else
        s->out[0] = hd_b_accumulate(b, HD_APPLY(b, mat_mul, x, HD_APPLY(b, transpose, weights)), bias);
}

/* The last axis of the left meets the first of the right, or under "transpose" the other end. */
static void dot(hd_mx_site *s) {
    hd_builder *b = s->b;
    hd_value left = s->x, right = hd_mx_input(s, 1);
    int left_rank = s->from.rank, right_rank = hd_b_type(b, right).rank;
    HD_MX_NEEDS(s, HD_E_SHAPE, left_rank > 0 && right_rank > 0, "it takes no scalars");
    if (hd_mx_flag(s, "transpose_a", false))
        left = hd_mx_move_axis(s, left, 0, left_rank - 1);
    if (hd_mx_flag(s, "transpose_b", false))
        right = hd_mx_move_axis(s, right, right_rank - 1, 0);
    hd_value y = HD_APPLY(b, mat_mul, left, right_rank > 2 ? hd_b_flatten(b, right, 1) : right);
    if (right_rank > 2) {
        hd_value rows = hd_b_sizes(b, left, 0, left_rank - 1);
        y = HD_RESHAPE(b, y, rows, hd_b_sizes(b, right, 1, right_rank));
    }
    s->out[0] = hd_mx_no_scalar(s, y);
}

static hd_value scaled(const hd_mx_site *s, hd_value x, const char *key) {
    double factor = hd_mx_real(s, key, 1);
    return factor == 1 ? x : hd_b_scale(s->b, x, factor);
}

static void batch_product(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_RANK(s, >= 2, "matrices");
    int rank = s->from.rank, rows = hd_mx_axis(s, "axis", -2);
    hd_value in[3] = {HD_NONE};
    for (int i = 0; i < s->node->in_count; i++) {
        in[i] = hd_mx_input(s, i);
        HD_MX_NEEDS(s, HD_E_SHAPE, hd_b_type(b, in[i]).rank == rank, "its inputs must have as many axes");
        in[i] = hd_mx_move_axis(s, in[i], rows, rank - 2);
        if (i < 2 && hd_mx_flag(s, i ? "transpose_b" : "transpose_a", false))
            in[i] = hd_b_swap_last_axes(b, in[i], rank);
    }
    hd_value y = scaled(s, HD_APPLY(b, mat_mul, in[0], in[1]), "alpha");
    if (in[2] != HD_NONE)
        y = HD_APPLY(b, add, y, scaled(s, in[2], "beta"));
    s->out[0] = hd_mx_move_axis(s, y, rank - 2, rows);
}

static hd_value over_root_of_width(const hd_mx_site *s, hd_value x) {
    hd_builder *b = s->b;
    int rank = hd_b_type(b, x).rank;
    hd_value width = hd_b_cast(b, hd_b_divisor(b, x, rank - 1, rank), s->from.dtype);
    return HD_APPLY(b, div, x, HD_APPLY(b, sqrt, width));
}

static void div_sqrt_dim(hd_mx_site *s) {
    s->out[0] = over_root_of_width(s, s->x);
}

/* From steps x batch x (heads x parts x width), one part as (batch x heads) x steps x width. */
static hd_value projection(const hd_mx_site *s, hd_value x, int part, int parts) {
    hd_builder *b = s->b;
    x = HD_RESHAPE(b, x, HD_SIZES(b, 0, 0, hd_mx_count(s, "heads", HD_MX_REQUIRED), parts, -1));
    x = hd_b_slice(b, x, 3, part, part + 1);
    hd_value leading = HD_SIZES(b, 0, -1);
    return HD_MX_PERMUTE(b, HD_RESHAPE(b, x, leading, hd_mx_size(s, x, 4)), 1, 0, 2);
}

static void attention_scores(hd_mx_site *s) {
    HD_MX_NEEDS_RANK(s, == 3, "steps x batch x features");
    bool is_self = s->node->in_count == 1;
    hd_value queries = over_root_of_width(s, projection(s, s->x, 0, is_self ? 3 : 1));
    hd_value keys = is_self ? projection(s, s->x, 1, 3) : projection(s, hd_mx_input(s, 1), 0, 2);
    s->out[0] = HD_APPLY(s->b, mat_mul, queries, hd_b_swap_last_axes(s->b, keys, 3));
}

static void attention_values(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_RANK(s, == 3, "steps x batch x features");
    int parts = s->node->type->variant;
    hd_value values = projection(s, s->x, parts - 1, parts);
    hd_value y = HD_MX_PERMUTE(b, HD_APPLY(b, mat_mul, hd_mx_input(s, 1), values), 1, 0, 2);
    hd_value steps = HD_SIZES(b, 0), batch = hd_mx_size(s, s->x, 1);
    s->out[0] = HD_RESHAPE(b, y, steps, batch, HD_SIZES(b, -1));
}

const hd_mx_type hd_mx_product_types[] = {
    {"FullyConnected", fully_connected, {2, 3}, .weights = HD_IN(1) | HD_IN(2)},
    {"dot", dot, .inputs = {2, 2}},
    {"batch_dot _linalg_gemm2 linalg_gemm2", batch_product, .inputs = {2, 2}},
    {"_linalg_gemm linalg_gemm", batch_product, .inputs = {3, 3}},
    {"_contrib_div_sqrt_dim", div_sqrt_dim, {1, 1}, .flags = HD_MX_KEEPS_SHAPE},
    {"_contrib_interleaved_matmul_selfatt_qk", attention_scores, .inputs = {1, 1}},
    {"_contrib_interleaved_matmul_encdec_qk", attention_scores, .inputs = {2, 2}},
    {"_contrib_interleaved_matmul_selfatt_valatt", attention_values, {2, 2}, .variant = 3},
    {"_contrib_interleaved_matmul_encdec_valatt", attention_values, {2, 2}, .variant = 2},
    {0}};
