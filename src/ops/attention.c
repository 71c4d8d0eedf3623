/* The layers of transformers that ONNX has operators for. */
#include "ops/elementwise.h"
#include "ops/indexing.h"

static const int64_t swap_middle[] = {0, 2, 1, 3};

/* As batch x heads x length x size, from that or from batch x length x heads*size. */
static hd_value split_heads(hd_builder *b, hd_value x, int64_t heads) {
    hd_type t = hd_b_type(b, x);
    if (t.rank == 4)
        return x;
    if (t.rank != 3 || heads < 1 || t.dims[2] % heads != 0) {
        hd_b_fail(b, HD_E_SHAPE,
                  "an input is %s; it must be batch x heads x length x size, or batch x length x width with a "
                  "number of heads that divides the width",
                  hd_shape_text(&t).text);
        return HD_NONE;
    }
    x = hd_b_reshape(b, x, &HD_TYPE(t.dtype, t.dims[0], t.dims[1], heads, t.dims[2] / heads));
    return hd_b_transpose(b, x, swap_middle, 4);
}

/* Undoes split_heads, for an input of this rank. */
static hd_value join_heads(hd_builder *b, hd_value x, int rank) {
    hd_type t = hd_b_type(b, x);
    if (rank == 4)
        return x;
    return hd_b_reshape(b, hd_b_transpose(b, x, swap_middle, 4),
                        &HD_TYPE(t.dtype, t.dims[0], t.dims[2], t.dims[1] * t.dims[3]));
}

static hd_value join(hd_builder *b, hd_value first, hd_value second, int axis) {
    return first == HD_NONE ? second : hd_b_concat(b, axis, HD_VALUES(first, second));
}

/* Attention. */

enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, LENGTHS };

static hd_status check_heads(const hd_type *q, const hd_type *k, const hd_type *v, hd_error **err) {
    HD_TRY(hd_check_dtype(q, HD_FLOATS, err));
    HD_TRY(
        hd_check_shape(k, &HD_TYPE(k->dtype, q->dims[0], k->dims[1], k->dims[2], q->dims[3]), "the keys", err));
    HD_TRY(hd_check_shape(v, &HD_TYPE(v->dtype, k->dims[0], k->dims[1], k->dims[2], v->dims[3]), "the values",
                          err));
    if (k->dims[1] == 0 || q->dims[1] % k->dims[1] != 0)
        return hd_fail(err, HD_E_SHAPE, "%" PRId64 " heads of queries cannot share %" PRId64 " of keys equally",
                       q->dims[1], k->dims[1]);
    return HD_OK;
}

/* x times y, where each head of y serves several adjacent heads of x. */
static hd_value grouped_product(hd_builder *b, hd_value x, hd_value y) {
    hd_type left = hd_b_type(b, x), right = hd_b_type(b, y), stacked = left;
    stacked.dims[1] = right.dims[1];
    stacked.dims[2] *= left.dims[1] / hd_max(right.dims[1], 1);
    left.dims[3] = right.dims[3];
    return hd_b_reshape(b, HD_APPLY(b, mat_mul, hd_b_reshape(b, x, &stacked), y), &left);
}

static hd_value forbid_unless(hd_builder *b, hd_value allowed, hd_value bias) {
    return HD_APPLY(b, where, allowed, bias, hd_b_scalar_like(b, bias, -INFINITY));
}

static hd_value bias_of_mask(hd_builder *b, hd_value mask, const hd_type *scores) {
    hd_value bias = hd_b_scalar(b, scores->dtype, 0);
    hd_type type = hd_b_type(b, mask);
    if (mask == HD_NONE)
        return bias;
    bias = type.dtype == HD_BOOL ? forbid_unless(b, mask, bias) : hd_b_cast(b, mask, scores->dtype);
    if (type.rank > 0 && type.dims[type.rank - 1] < scores->dims[3]) {
        type.dtype = scores->dtype;
        type.dims[type.rank - 1] = scores->dims[3] - type.dims[type.rank - 1];
        bias = join(b, bias, hd_b_full(b, &type, -INFINITY), -1);
    }
    type = hd_b_type(b, bias);
    if (!hd_broadcasts_to(&type, scores))
        hd_b_fail(b, HD_E_SHAPE, "the mask (%s) does not broadcast to the scores (%s)",
                  hd_shape_text(&type).text, hd_shape_text(scores).text);
    return bias;
}

/* What is added to the scores; HD_NONE if every query sees every key. */
static hd_value attention_bias(hd_builder *b, const hd_node *node, const hd_type *scores) {
    int64_t left = hd_int_attr(&node->is, "left_window_size");
    int64_t right = hd_int_attr(&node->is, "is_causal") ? 0 : hd_int_attr(&node->is, "right_window_size");
    hd_value mask = hd_node_input(node, MASK), lengths = hd_node_input(node, LENGTHS);
    if (mask == HD_NONE && lengths == HD_NONE && left < 0 && right < 0)
        return HD_NONE;
    hd_value bias = bias_of_mask(b, mask, scores);
    hd_value keys = hd_b_positions(b, scores, 3), queries = hd_b_positions(b, scores, 2);
    if (lengths != HD_NONE) {
        lengths = hd_b_reshape(b, lengths, &HD_TYPE(HD_INT64, scores->dims[0], 1, 1, 1));
        bias = forbid_unless(b, HD_APPLY(b, less, keys, lengths), bias);
    }
    if (hd_node_input(node, PAST_KEYS) != HD_NONE)
        queries = hd_b_shift(b, queries, (double)hd_b_type(b, node->in[PAST_KEYS]).dims[2]);
    else if (lengths != HD_NONE)
        queries = HD_APPLY(b, add, queries, hd_b_shift(b, lengths, (double)-scores->dims[2]));
    if (left >= 0)
        bias = forbid_unless(
            b, HD_APPLY(b, greater_or_equal, keys, hd_b_shift(b, queries, -fmin((double)left, 0x1p50))), bias);
    if (right >= 0)
        bias = forbid_unless(
            b, HD_APPLY(b, less_or_equal, keys, hd_b_shift(b, queries, fmin((double)right, 0x1p50))), bias);
    return bias;
}

/* Sets the stages that follow the plain scores: capped, biased and normalised. A query that sees no key gives
 * zeros. */
static void weigh(hd_builder *b, const hd_node *node, hd_value stages[4]) {
    hd_type scores = hd_b_type(b, stages[0]), precise = scores;
    if (hd_b_ok(b) && hd_int_attr(&node->is, "softmax_precision"))
        hd_b_check(b, hd_resolve_dtype(&node->is, "softmax_precision", &precise.dtype, &b->error));
    double cap = hd_real_attr(&node->is, "softcap");
    stages[1] = cap > 0 ? hd_b_scale(b, HD_APPLY(b, tanh, hd_b_scale(b, stages[0], 1 / cap)), cap) : stages[0];
    hd_value bias = attention_bias(b, node, &scores), logits = stages[1], sees_any = HD_NONE;
    stages[2] = hd_b_accumulate(b, stages[1], bias);
    if (bias != HD_NONE) {
        int rank = hd_b_type(b, bias).rank;
        hd_value best =
            hd_b_reduce(b, &hd_op_reduce_max, bias, hd_axis_range(rank > 0 ? rank - 1 : 0, rank), true);
        sees_any = hd_b_above(b, best, -INFINITY);
        logits = HD_APPLY(b, add, logits, hd_b_mask(b, sees_any, bias));
    }
    stages[3] = hd_b_cast(b, HD_APPLY(b, softmax, hd_b_cast(b, logits, precise.dtype)), scores.dtype);
    if (bias != HD_NONE)
        stages[3] = HD_APPLY(b, mul, stages[3], hd_b_cast(b, sees_any, scores.dtype));
}

static void attention_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    int64_t heads = hd_int_attr(&node->is, "kv_num_heads"),
            stage = hd_int_attr(&node->is, "qk_matmul_output_mode");
    if (stage < 0 || stage > 3)
        hd_b_fail(b, HD_E_ARGUMENT, "'qk_matmul_output_mode' is %" PRId64 "; use 0 to 3", stage);
    hd_value queries = split_heads(b, node->in[QUERIES], hd_int_attr(&node->is, "q_num_heads"));
    hd_value keys = join(b, hd_node_input(node, PAST_KEYS), split_heads(b, node->in[KEYS], heads), 2);
    hd_value values = join(b, hd_node_input(node, PAST_VALUES), split_heads(b, node->in[VALUES], heads), 2);
    hd_type q = hd_b_type(b, queries), k = hd_b_type(b, keys), v = hd_b_type(b, values);
    HD_B_TRY(b, check_heads(&q, &k, &v, &b->error));
    double scale =
        hd_attr_find(node->is.attrs, "scale") ? hd_real_attr(&node->is, "scale") : 1 / sqrt((double)q.dims[3]);
    queries = hd_b_scale(b, queries, scale);
    hd_value stages[4] = {grouped_product(b, queries, hd_b_transpose(b, keys, (int64_t[]){0, 1, 3, 2}, 4))};
    weigh(b, node, stages);
    hd_value mixed = hd_b_cast(b, grouped_product(b, hd_b_cast(b, stages[3], v.dtype), values), q.dtype);
    hd_value results[] = {join_heads(b, mixed, hd_b_type(b, node->in[QUERIES]).rank), keys, values,
                          stages[stage]};
    memcpy(out, results, (size_t)node->output_count * sizeof *out);
}

static void attention_sample(hd_sample *s) {
    hd_type q = hd_draw_type(s, 4, 4), k = q;
    k.dims[1] = hd_draw(s, 1, 2);
    k.dims[2] = hd_draw(s, 1, 5);
    q.dims[1] = k.dims[1] * hd_draw(s, 1, 2);
    hd_sample_input(s, q);
    hd_sample_input(s, k);
    hd_sample_input(s, k);
    if (hd_draw_flag(s))
        hd_sample_input(s, HD_TYPE(hd_draw_flag(s) ? HD_BOOL : s->real, q.dims[2], k.dims[2]));
    hd_sample_int(s, "is_causal", hd_draw_flag(s));
    hd_sample_real(s, "softcap", (double)hd_draw(s, 0, 2));
}

const hd_op hd_op_attention = {
    .name = "Attention",
    .summary =
        "Scaled dot-product attention, with grouped heads, masks, windows and a cache of keys and values. "
        "Unless `scale` is given, it is 1 / sqrt(size).",
    .flags = HD_OP_ONNX,
    .min_inputs = 3,
    .max_inputs = 7,
    .max_outputs = 4,
    .attrs =
        HD_ATTRS(HD_INT("is_causal", 0), HD_INT("kv_num_heads", 0), HD_INT("left_window_size", -1),
                 HD_INT("q_num_heads", 0), HD_INT("qk_matmul_output_mode", 0), HD_INT("right_window_size", -1),
                 HD_REAL("scale", 0), HD_REAL("softcap", 0), HD_INT("softmax_precision", 0)),
    .expand = attention_expand,
    .sample = attention_sample,
};

/* RotaryEmbedding. */

/* The cosines or the sines, shaped to multiply one member of each pair. */
static hd_value angles_of(hd_builder *b, const hd_node *node, int input, const hd_type *pairs, int pair_axis) {
    hd_value table = node->in[input];
    if (hd_node_input(node, 3) != HD_NONE)
        table = HD_APPLY(b, gather, table, node->in[3]);
    hd_type given = hd_b_type(b, table),
            wanted = HD_TYPE(given.dtype, pairs->dims[0], pairs->dims[2], pairs->dims[7 - pair_axis]);
    if (given.rank != 3 || !hd_broadcasts_to(&given, &wanted) || given.dims[2] != wanted.dims[2])
        hd_b_fail(b, HD_E_SHAPE, "the angles for these positions are %s; they must be %s",
                  hd_shape_text(&given).text, hd_shape_text(&wanted).text);
    return HD_APPLY(b, unsqueeze, table, hd_b_ints(b, (int64_t[]){1, pair_axis}, 2));
}

static void rotary_embedding_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value x = split_heads(b, node->in[0], hd_int_attr(&node->is, "num_heads"));
    hd_type turned = hd_b_type(b, x), pairs = turned;
    int64_t size = turned.dims[3], part = hd_int_attr(&node->is, "rotary_embedding_dim");
    turned.dims[3] = part = part ? part : size;
    if (part < 0 || part > size || part % 2 != 0)
        hd_b_fail(b, HD_E_SHAPE, "%" PRId64 " of the %" PRId64 " numbers of a head cannot be turned in pairs",
                  part, size);
    int axis = hd_int_attr(&node->is, "interleaved") ? 4 : 3;
    pairs.rank = 5;
    pairs.dims[axis] = 2;
    pairs.dims[7 - axis] = part / 2;
    hd_value paired = hd_b_reshape(b, hd_b_slice(b, x, 3, 0, part), &pairs);
    hd_value first = hd_b_slice(b, paired, axis, 0, 1), second = hd_b_slice(b, paired, axis, 1, 2);
    hd_value quarter_turned = join(b, HD_APPLY(b, neg, second), first, axis);
    hd_value along = HD_APPLY(b, mul, paired, angles_of(b, node, 1, &pairs, axis));
    hd_value across = HD_APPLY(b, mul, quarter_turned, angles_of(b, node, 2, &pairs, axis));
    hd_value y = hd_b_reshape(b, HD_APPLY(b, add, along, across), &turned);
    if (part < size)
        y = join(b, y, hd_b_slice(b, x, 3, part, size), 3);
    out[0] = join_heads(b, y, hd_b_type(b, node->in[0]).rank);
}

static void rotary_embedding_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 4, 4);
    int64_t half = x.dims[3];
    x.dims[3] = 2 * half + hd_draw(s, 0, 2);
    hd_sample_input(s, x);
    hd_sample_input(s, HD_TYPE(s->real, 6, half));
    hd_sample_input(s, HD_TYPE(s->real, 6, half));
    hd_sample_between(s, HD_TYPE(HD_INT64, x.dims[0], x.dims[2]), 0, 5);
    hd_sample_int(s, "interleaved", hd_draw_flag(s));
    hd_sample_int(s, "rotary_embedding_dim", 2 * half);
}

const hd_op hd_op_rotary_embedding = {
    .name = "RotaryEmbedding",
    .summary =
        "From X, cosines, sines and positions: turns pairs of each head's numbers by their position's angles.",
    .flags = HD_OP_ONNX,
    .min_inputs = 3,
    .max_inputs = 4,
    .attrs = HD_ATTRS(HD_INT("interleaved", 0), HD_INT("num_heads", 0), HD_INT("rotary_embedding_dim", 0)),
    .expand = rotary_embedding_expand,
    .sample = rotary_embedding_sample,
};

/* TensorScatter. */

static const char *const cache_modes[] = {"linear", "circular", NULL};

static void tensor_scatter_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type cache = hd_b_type(b, node->in[0]), update = hd_b_type(b, node->in[1]), wanted = cache;
    int axis, wraps;
    HD_B_TRY(b, hd_resolve_axis(hd_int_attr(&node->is, "axis"), cache.rank, &axis, &b->error));
    HD_B_TRY(b, hd_resolve_choice(&node->is, "mode", cache_modes, &wraps, &b->error));
    wanted.dims[axis] = hd_min(update.dims[axis], cache.dims[axis]);
    HD_B_TRY(b, hd_check_shape(&update, &wanted, "the update", &b->error));
    hd_value places = hd_b_positions(b, &update, axis);
    if (hd_node_input(node, 2) != HD_NONE)
        places = HD_APPLY(b, add, places, hd_b_per_channel(b, node->in[2], cache.rank + 1));
    if (wraps)
        places = HD_APPLY(b, mod, places, hd_b_scalar(b, HD_INT64, (double)cache.dims[axis]));
    out[0] = hd_b_scatter(b, node->in[0], hd_b_expand(b, places, &update), node->in[1], axis, "none");
}

static void tensor_scatter_sample(hd_sample *s) {
    hd_type update = hd_draw_type(s, 3, 4), cache = update;
    cache.dims[cache.rank - 2] += 2;
    hd_sample_input(s, cache);
    hd_sample_input(s, update);
    hd_sample_between(s, HD_TYPE(HD_INT64, cache.dims[0]), 0, 2);
    hd_sample_text(s, "mode", hd_draw_choice(s, cache_modes));
}

const hd_op hd_op_tensor_scatter = {
    .name = "TensorScatter",
    .summary = "Writes an update into a cache along `axis`, from a place that is given for each sample.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 3,
    .attrs = HD_ATTRS(HD_INT("axis", -2), HD_TEXT("mode", "linear")),
    .expand = tensor_scatter_expand,
    .sample = tensor_scatter_sample,
};
