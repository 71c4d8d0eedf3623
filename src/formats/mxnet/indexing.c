/* Operators that take places, which MXNet gives as reals. */
#include "formats/mxnet/site.h"

/* Brings them within an axis of x, by clipping or, as `mode` may say, by wrapping. */
static hd_value places_within(const hd_mx_site *s, hd_value given, hd_value x, int axis) {
    hd_builder *b = s->b;
    hd_value places = hd_mx_as_indices(s, given), size = hd_mx_squeeze(s, hd_mx_size(s, x, axis), 0);
    int mode = hd_mx_choice(s, "mode", "clip wrap raise", "clip");
    if (mode != 0)
        return mode == 1 ? HD_APPLY(b, mod, places, size) : places;
    hd_value first = hd_b_integer(b, 0);
    return HD_APPLY(b, clip, places, first, hd_b_shift(b, size, -1));
}

static void embedding(hd_mx_site *s) {
    hd_type type = HD_TYPE(hd_mx_dtype(s, "dtype", HD_FLOAT32), hd_mx_count(s, "input_dim", HD_MX_REQUIRED),
                           hd_mx_count(s, "output_dim", HD_MX_REQUIRED));
    hd_value table = hd_mx_weight(s, 1, "weight", &type);
    s->out[0] = HD_APPLY(s->b, gather, table, places_within(s, s->x, table, 0));
}

static void take(hd_mx_site *s) {
    int axis = hd_mx_axis(s, "axis", 0);
    s->out[0] =
        HD_APPLY_WITH(s->b, gather, HD_MX_ALONG(axis), s->x, places_within(s, hd_mx_input(s, 1), s->x, axis));
}

static void pick(hd_mx_site *s) {
    hd_builder *b = s->b;
    int axis = hd_mx_axis(s, "axis", -1);
    hd_value one_each = hd_b_slice(b, s->x, axis, 0, 1);
    hd_type usual = hd_b_type(b, hd_mx_no_scalar(s, hd_mx_squeeze(s, one_each, axis)));
    hd_value places =
        hd_b_shaped_like(b, places_within(s, hd_mx_input_like(s, 1, &usual), s->x, axis), one_each);
    hd_value y = HD_APPLY_WITH(b, gather_elements, HD_MX_ALONG(axis), s->x, places);
    s->out[0] = hd_mx_flag(s, "keepdims", false) ? y : hd_mx_no_scalar(s, hd_mx_squeeze(s, y, axis));
}

static void one_hot(hd_mx_site *s) {
    hd_builder *b = s->b;
    hd_dtype dtype = hd_mx_dtype(s, "dtype", HD_FLOAT32);
    hd_value classes = hd_b_indices(b, hd_mx_count(s, "depth", HD_MX_REQUIRED));
    hd_value is_on = HD_APPLY(b, equal, hd_b_trail(b, hd_mx_as_indices(s, s->x), 1), classes);
    hd_value on = hd_b_scalar(b, dtype, hd_mx_real(s, "on_value", 1));
    s->out[0] = HD_APPLY(b, where, is_on, on, hd_b_scalar(b, dtype, hd_mx_real(s, "off_value", 0)));
}

/* MXNet has the coordinates along the first axis, and ONNX along the last. */
static hd_value coordinates(hd_mx_site *s) {
    hd_value given = hd_mx_as_indices(s, hd_mx_input(s, 1));
    int rank = hd_b_type(s->b, given).rank;
    return rank > 1 ? hd_mx_move_axis(s, given, 0, rank - 1) : given;
}

static void gather_nd(hd_mx_site *s) {
    s->out[0] = hd_mx_no_scalar(s, HD_APPLY(s->b, gather_nd, s->x, coordinates(s)));
}

static void scatter_nd(hd_mx_site *s) {
    hd_mx_tuple shape = hd_mx_ints(s, "shape");
    hd_value zeros = hd_mx_full(s, hd_b_ints(s->b, shape.at, shape.count), s->from.dtype, 0);
    s->out[0] = HD_APPLY(s->b, scatter_nd, zeros, coordinates(s), s->x);
}

static void boolean_mask(hd_mx_site *s) {
    hd_value is_kept = hd_b_cast(s->b, hd_mx_input_like(s, 1, &HD_TYPE(HD_FLOAT32, s->from.dims[0])), HD_BOOL);
    s->out[0] = HD_APPLY_WITH(s->b, compress, HD_MX_ALONG(hd_mx_axis(s, "axis", 0)), s->x, is_kept);
}

/* The axis of the steps; the other of the first two is the batch. */
static int time_axis(const hd_mx_site *s) {
    if (s->from.rank < 2)
        hd_b_fail(s->b, HD_E_SHAPE, "its input is %s, but it needs steps and a batch",
                  hd_shape_text(&s->from).text);
    return hd_mx_choice(s, "axis", "0 1", "0");
}

/* HD_NONE unless it uses them. */
static hd_value sequence_lengths(hd_mx_site *s, int time) {
    if (!hd_mx_flag(s, "use_sequence_length", false))
        return HD_NONE;
    return hd_mx_as_indices(s, hd_mx_input_like(s, 1, &HD_TYPE(HD_FLOAT32, s->from.dims[1 - time])));
}

static void sequence_mask(hd_mx_site *s) {
    hd_builder *b = s->b;
    int time = time_axis(s);
    hd_value lengths = sequence_lengths(s, time);
    s->out[0] = s->x;
    if (lengths == HD_NONE)
        return;
    lengths = hd_b_trail(b, lengths, s->from.rank - 2 + time);
    hd_value is_within = HD_APPLY(b, less, hd_mx_places(s, s->x, time), lengths);
    s->out[0] = HD_APPLY(b, where, is_within, s->x, hd_mx_number(s, hd_mx_real(s, "value", 0)));
}

static void sequence_last(hd_mx_site *s) {
    hd_builder *b = s->b;
    int time = time_axis(s);
    hd_value lengths = sequence_lengths(s, time);
    if (lengths == HD_NONE) {
        s->out[0] = HD_APPLY_WITH(b, gather, HD_MX_ALONG(time), s->x, hd_b_integer(b, -1));
        return;
    }
    hd_value last = hd_b_trail(b, hd_b_shift(b, lengths, -1), 1);
    s->out[0] =
        HD_APPLY_WITH(b, gather_nd, HD_ATTRS(HD_INT("batch_dims", 1)), hd_mx_move_axis(s, s->x, time, 1), last);
}

static void sequence_reverse(hd_mx_site *s) {
    hd_builder *b = s->b;
    int time = time_axis(s);
    hd_value lengths = sequence_lengths(s, time);
    if (lengths == HD_NONE) {
        hd_value steps = hd_mx_size(s, s->x, time);
        lengths = HD_APPLY(b, expand, steps, hd_mx_size(s, s->x, 1 - time));
    }
    const hd_attr *attrs = HD_ATTRS(HD_INT("time_axis", time), HD_INT("batch_axis", 1 - time));
    s->out[0] = HD_APPLY_WITH(b, reverse_sequence, attrs, s->x, lengths);
}

const hd_mx_type hd_mx_indexing_types[] = {
    {"Embedding _contrib_SparseEmbedding", embedding, {2, 2}, .weights = HD_IN(1)},
    {"take", take, .inputs = {2, 2}},
    {"pick choose_element_0index batch_take", pick, .inputs = {2, 2}},
    {"one_hot", one_hot, .inputs = {1, 1}},
    {"gather_nd", gather_nd, .inputs = {2, 2}},
    {"scatter_nd", scatter_nd, .inputs = {2, 2}},
    {"_contrib_boolean_mask", boolean_mask, .inputs = {2, 2}},
    {"SequenceMask", sequence_mask, {1, 2}, .flags = HD_MX_KEEPS_SHAPE},
    {"SequenceLast", sequence_last, .inputs = {1, 2}},
    {"SequenceReverse", sequence_reverse, {1, 2}, .flags = HD_MX_KEEPS_SHAPE},
    {0}};
