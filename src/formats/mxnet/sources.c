/* Operators whose results depend on attributes and shapes alone. */
#include "formats/mxnet/site.h"

/* A size of 0 is a batch that MXNet would infer from the nodes that follow, as for a first recurrent state. */
static hd_mx_tuple wanted_shape(const hd_mx_site *s) {
    hd_mx_tuple shape = hd_mx_ints(s, "shape");
    if (shape.count == 0)
        shape = (hd_mx_tuple){.count = 1};
    for (int i = 0; i < shape.count; i++) {
        if (shape.at[i] <= 0)
            hd_mx_allow_broadcasting(s);
        shape.at[i] = hd_max(shape.at[i], 1);
    }
    return shape;
}

static void filled(hd_mx_site *s) {
    hd_mx_tuple shape = wanted_shape(s);
    s->out[0] = hd_mx_full(s, hd_b_ints(s->b, shape.at, shape.count), hd_mx_dtype(s, "dtype", HD_FLOAT32),
                           hd_mx_real(s, "value", s->node->type->variant));
}

static void filled_like(hd_mx_site *s) {
    s->out[0] = hd_mx_full(s, HD_APPLY(s->b, shape, s->x), s->from.dtype, s->node->type->variant);
}

static void shape_array(hd_mx_site *s) {
    s->out[0] = s->node->type->variant ? hd_b_count(s->b, s->x, 0, s->from.rank) : HD_APPLY(s->b, shape, s->x);
}

/* As many numbers as an int64 vector of one says. */
static hd_value progression(const hd_mx_site *s, hd_value count, double start, double step, hd_dtype dtype) {
    hd_builder *b = s->b;
    hd_value zero = hd_b_integer(b, 0), one = hd_b_integer(b, 1);
    hd_value places = HD_APPLY(b, range, zero, hd_mx_squeeze(s, count, 0), one);
    places = HD_APPLY(b, div, places, HD_SIZES(b, hd_mx_count(s, "repeat", 1)));
    places = hd_b_cast(b, places, dtype == HD_FLOAT32 ? dtype : HD_FLOAT64);
    return hd_b_cast(b, hd_b_shift(b, hd_b_scale(b, places, step), start), dtype);
}

static void arange(hd_mx_site *s) {
    bool has_stop = hd_mx_attr(s->node, "stop") != NULL, is_closed = s->node->type->variant;
    HD_MX_NEEDS(s, HD_E_UNSUPPORTED, has_stop || !hd_mx_flag(s, "infer_range", false),
                "infer_range is not supported; use arange_like");
    double start = has_stop ? hd_mx_real(s, "start", 0) : 0,
           stop = hd_mx_real(s, has_stop ? "stop" : "start", NAN);
    double step = hd_mx_real(s, "step", 1), count = ceil((stop - start) / step);
    if (is_closed) {
        count = (double)hd_mx_count(s, "num", HD_MX_REQUIRED);
        step = (stop - start) / fmax(count - hd_mx_flag(s, "endpoint", true), 1);
    }
    count *= (double)hd_mx_count(s, "repeat", 1);
    HD_MX_NEEDS(s, HD_E_FORMAT, count >= 0 && count <= INT32_MAX,
                "its start, stop and step give no sensible range");
    s->out[0] =
        progression(s, HD_SIZES(s->b, (int64_t)count), start, step, hd_mx_dtype(s, "dtype", HD_FLOAT32));
}

static void arange_like(hd_mx_site *s) {
    bool is_whole = !hd_mx_attr(s->node, "axis");
    hd_value count =
        is_whole ? hd_b_count(s->b, s->x, 0, s->from.rank) : hd_mx_size(s, s->x, hd_mx_axis(s, "axis", 0));
    hd_value y = progression(s, count, hd_mx_real(s, "start", 0), hd_mx_real(s, "step", 1), s->from.dtype);
    s->out[0] = is_whole ? hd_b_shaped_like(s->b, y, s->x) : y;
}

static void eye(hd_mx_site *s) {
    hd_builder *b = s->b;
    int64_t rows = hd_mx_count(s, "N", HD_MX_REQUIRED), columns = hd_mx_int(s, "M", 0);
    hd_value diagonal = hd_b_shift(b, hd_b_trail(b, hd_b_indices(b, rows), 1), (double)hd_mx_int(s, "k", 0));
    hd_value is_on = HD_APPLY(b, equal, diagonal, hd_b_indices(b, columns > 0 ? columns : rows));
    s->out[0] = hd_b_cast(b, is_on, hd_mx_dtype(s, "dtype", HD_FLOAT32));
}

static void draws(hd_mx_site *s) {
    const hd_op *op = s->node->type->op;
    bool is_normal = op == &hd_op_random_normal_like;
    if (s->node->in_count == 0) {
        hd_mx_tuple shape = hd_mx_ints(s, "shape");
        s->x = hd_mx_full(s, shape.count ? hd_b_ints(s->b, shape.at, shape.count) : HD_SIZES(s->b, 1),
                          hd_mx_dtype(s, "dtype", HD_FLOAT32), 0);
    }
    const hd_attr *attrs =
        HD_ATTRS(HD_REAL(is_normal ? "mean" : "low", hd_mx_real(s, is_normal ? "loc" : "low", 0)),
                 HD_REAL(is_normal ? "scale" : "high", hd_mx_real(s, is_normal ? "scale" : "high", 1)));
    s->out[0] = hd_b_apply(s->b, (hd_operation){op, attrs}, &s->x, 1);
}

const hd_mx_type hd_mx_source_types[] = {
    {"_zeros _zeros_without_dtype _full", filled, {0, 0}, .variant = 0},
    {"_ones", filled, {0, 0}, .variant = 1},
    {"zeros_like", filled_like, {1, 1}, HD_MX_KEEPS_SHAPE, .variant = 0},
    {"ones_like", filled_like, {1, 1}, HD_MX_KEEPS_SHAPE, .variant = 1},
    {"shape_array", shape_array, {1, 1}, .variant = 0},
    {"size_array", shape_array, {1, 1}, .variant = 1},
    {"_arange", arange, {0, 0}, .variant = 0},
    {"_linspace", arange, {0, 0}, .variant = 1},
    {"_contrib_arange_like", arange_like, .inputs = {1, 1}},
    {"_eye", eye, .inputs = {0, 0}},
    {"_random_uniform _random_uniform_like random_uniform uniform",
     draws,
     {0, 1},
     .op = &hd_op_random_uniform_like},
    {"_random_normal _random_normal_like random_normal normal", draws, {0, 1}, .op = &hd_op_random_normal_like},
    {0}};
