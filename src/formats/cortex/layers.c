/* The types of layer: one function and one row each. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "formats/cortex/network.h"

static bool is_flat(hd_cortex_size size) {
    return size.channels == 1 && size.height == 1;
}

hd_value hd_cortex_reshape(hd_builder *b, hd_value x, const int64_t dims[]) {
    hd_type type = hd_b_type(b, x), wanted = {.rank = 1, .dims = {type.dims[0]}};
    for (; dims[wanted.rank - 1] != 0; wanted.rank++)
        wanted.dims[wanted.rank] = dims[wanted.rank - 1];
    if (hd_same_shape(&type, &wanted))
        return x;
    wanted.dims[0] = 0; /* which keeps the batch */
    return HD_APPLY(b, reshape, x, hd_b_ints(b, wanted.dims, wanted.rank));
}

static hd_value flat(const hd_cortex_site *s, hd_value x) {
    return hd_b_type(s->b, x).rank == 2 ? x : HD_APPLY(s->b, flatten, x);
}

static hd_value planar(const hd_cortex_site *s) {
    return HD_CORTEX_RESHAPE(s->b, s->x, s->from.channels, s->from.height, s->from.width);
}

/* Gives the node this size, and y the axes that go with it. */
static hd_value sized(const hd_cortex_site *s, hd_value y, hd_cortex_size size) {
    hd_type type = HD_TYPE(s->net->dtype, size.channels, size.height, size.width);
    if (!hd_b_ok(s->b) || !hd_b_check(s->b, hd_type_check(&type, &s->b->error)))
        return HD_NONE;
    s->node->size = size;
    return is_flat(size) ? flat(s, y) : HD_CORTEX_RESHAPE(s->b, y, size.channels, size.height, size.width);
}

static int64_t integer(hd_cortex_site *s, const char *key, int64_t least, double fallback) {
    return hd_cortex_integer(s, s->node->keys, key, least, fallback);
}

static double real(hd_cortex_site *s, const char *key, double least, double most, double fallback) {
    return hd_cortex_real(s, s->node->keys, key, least, most, fallback);
}

static int choice(hd_cortex_site *s, const char *key, const char *const choices[]) {
    return hd_cortex_choice(s, s->node->keys, key, choices);
}

#define CHOICE(s, key, ...) choice(s, key, (const char *const[]){__VA_ARGS__, NULL})

static hd_cortex_size declared_size(hd_cortex_site *s) {
    if (!hd_nippy_get(s->node->keys, "output-width"))
        return (hd_cortex_size){1, 1, integer(s, "output-size", 1, NAN)};
    hd_cortex_size size = {.channels = integer(s, "output-channels", 1, 1)};
    size.height = integer(s, "output-height", 1, 1);
    size.width = integer(s, "output-width", 1, NAN);
    return size;
}

/* The stream's size comes first, because resize-input changes only that. */
static hd_value input(hd_cortex_site *s) {
    hd_nippy *stream = hd_cortex_stream_of(s->node, "input", s->node->name);
    hd_cortex_size size;
    if (!hd_cortex_stream_size(s, stream->text, &size))
        size = declared_size(s);
    hd_cortex_note_stream(s, stream, size);
    hd_value x = hd_graph_find(s->graph, stream->text);
    hd_port port = {.name = stream->text, .symbols = {"N"}};
    port.type = is_flat(size) ? HD_TYPE(s->net->dtype, -1, size.width)
                              : HD_TYPE(s->net->dtype, -1, size.channels, size.height, size.width);
    return sized(s, s->graph->values[x].kind == HD_VALUE_INPUT ? x : hd_graph_add_input(s->graph, &port), size);
}

static hd_value apply_weighted(hd_cortex_site *s, const hd_attr *attrs, hd_value x, hd_type type) {
    hd_value weights = hd_cortex_add_parameter(s, (hd_cortex_parameter){"weights", type, .is_matrix = true});
    hd_value bias = hd_cortex_add_parameter(s, (hd_cortex_parameter){"bias", .type = HD_TYPE(0, type.dims[0])});
    return hd_b_apply(s->b, (hd_operation){s->node->layer->op, attrs}, HD_VALUES(x, weights, bias));
}

static hd_value linear(hd_cortex_site *s) {
    hd_cortex_size size = declared_size(s);
    hd_type result = HD_TYPE(s->net->dtype, size.channels, size.height, size.width);
    if (!hd_b_ok(s->b) || !hd_b_check(s->b, hd_type_check(&result, &s->b->error)))
        return HD_NONE;
    hd_type weights = HD_TYPE(0, hd_cortex_count(size), hd_cortex_count(s->from));
    return sized(s, apply_weighted(s, HD_ATTRS(HD_INT("transB", 1)), flat(s, s->x), weights), size);
}

/* Rows first, and then columns. */
typedef struct window {
    int64_t input[2], kernel[2], stride[2], pads[4], output[2];
} window;

#define WINDOW_ATTRS(w)                                                                                        \
    HD_INTS("kernel_shape", (w).kernel, 2), HD_INTS("strides", (w).stride, 2), HD_INTS("pads", (w).pads, 4)

static window read_window(hd_cortex_site *s, bool rounds_up) {
    window w = {.input = {s->from.height, s->from.width}};
    for (int i = 0; i < 2; i++) {
        w.kernel[i] = integer(s, i ? "kernel-width" : "kernel-height", 1, NAN);
        w.stride[i] = integer(s, i ? "stride-x" : "stride-y", 1, NAN);
        w.pads[i] = w.pads[2 + i] = integer(s, i ? "pad-x" : "pad-y", 0, 0);
        int64_t travel = w.input[i] + 2 * w.pads[i] - w.kernel[i] + (rounds_up ? w.stride[i] - 1 : 0);
        w.output[i] = hd_max(travel, 0) / w.stride[i] + 1;
        if (travel < 0)
            hd_b_fail(s->b, HD_E_SHAPE,
                      "its kernel is %" PRId64 " %s, but its input only %" PRId64
                      " with the padding; check the "
                      "order of the arguments, which is kernel, pad, stride",
                      w.kernel[i], i ? "wide" : "high", w.input[i] + 2 * w.pads[i]);
    }
    return w;
}

static hd_value convolutional(hd_cortex_site *s) {
    CHOICE(s, "dimension-op", "floor");
    window w = read_window(s, false);
    int64_t kernels = integer(s, "num-kernels", 1, NAN);
    hd_type weights = HD_TYPE(0, kernels, s->from.channels, w.kernel[0], w.kernel[1]);
    hd_value y = apply_weighted(s, HD_ATTRS(WINDOW_ATTRS(w)), planar(s), weights);
    return sized(s, y, (hd_cortex_size){kernels, w.output[0], w.output[1]});
}

/* Rounding up becomes more padding at the end, which :avg counts too. It can give last windows that hold only
 * padding; they are zero. */
static hd_value pooling(hd_cortex_site *s) {
    enum { MAX, AVG, AVG_EXC_PAD };
    int kind = CHOICE(s, "pool-op", "max", "avg", "avg-exc-pad");
    window w = read_window(s, CHOICE(s, "dimension-op", "ceil", "floor") == 0);
    int64_t empty[8] = {0};
    for (int i = 0; i < 2; i++) {
        if (w.pads[i] >= w.kernel[i])
            hd_b_fail(s->b, HD_E_SHAPE,
                      "its pad must be smaller than its kernel; the arguments are kernel, pad, stride");
        int64_t filled = hd_min(w.output[i], hd_ceil_div(w.input[i] + w.pads[i], w.stride[i]));
        w.pads[2 + i] = hd_max((filled - 1) * w.stride[i] + w.kernel[i] - w.input[i] - w.pads[i], 0);
        empty[6 + i] = w.output[i] - filled;
    }
    const hd_attr *attrs = HD_ATTRS(WINDOW_ATTRS(w), HD_INT(kind == AVG ? "count_include_pad" : NULL, 1));
    hd_value y = hd_b_apply(s->b, (hd_operation){kind == MAX ? &hd_op_max_pool : &hd_op_average_pool, attrs},
                            HD_VALUES(planar(s)));
    if (empty[6] > 0 || empty[7] > 0)
        y = HD_APPLY(s->b, pad, y, hd_b_ints(s->b, empty, 8));
    return sized(s, y, (hd_cortex_size){s->from.channels, w.output[0], w.output[1]});
}

static hd_value plain(hd_cortex_site *s) {
    return hd_b_apply(s->b, (hd_operation){s->node->layer->op, NULL}, &s->x, 1);
}

static hd_value swish(hd_cortex_site *s) {
    return HD_APPLY(s->b, mul, s->x, HD_APPLY(s->b, sigmoid, s->x));
}

static hd_value prelu(hd_cortex_site *s) {
    hd_cortex_size from = s->from;
    hd_type slopes = is_flat(from)        ? HD_TYPE(0, from.width)
                     : from.channels == 1 ? HD_TYPE(0, from.height, from.width)
                                          : HD_TYPE(0, from.channels, 1, 1);
    return HD_APPLY(s->b, prelu, s->x,
                    hd_cortex_add_parameter(s, (hd_cortex_parameter){"neg-scale", slopes, .value = 0.25}));
}

/* Over each run of :output-channels neighbours; else over the channels of each pixel, if there are several;
 * else over the whole sample. Its gradient passes unchanged. A loss arranges that itself, so that a last
 * softmax stays one to those who look for it. */
static hd_value softmax(hd_cortex_site *s) {
    int64_t run = integer(s, "output-channels", 1, 1), count = hd_cortex_count(s->from);
    if (count % run != 0)
        hd_b_fail(s->b, HD_E_SHAPE, ":output-channels must divide its %" PRId64 " inputs", count);
    hd_value x = run > 1                ? HD_CORTEX_RESHAPE(s->b, s->x, count / run, run)
                 : s->from.channels > 1 ? s->x
                                        : flat(s, s->x);
    hd_value y = sized(s, HD_APPLY_WITH(s->b, softmax, HD_ATTRS(HD_INT("axis", run > 1 ? 2 : 1)), x), s->from);
    return s->node->is_leaf ? y : HD_APPLY(s->b, borrow_gradient, y, s->x);
}

static hd_value dropout(hd_cortex_site *s) {
    if (CHOICE(s, "distribution", "bernoulli", "gaussian") == 1) {
        double deviation = sqrt(real(s, "variance", 0, DBL_MAX, NAN));
        return HD_APPLY_WITH(s->b, gaussian_dropout, HD_ATTRS(HD_REAL("scale", deviation)), s->x);
    }
    double kept = real(s, "probability", 1e-6, 1, NAN);
    return HD_APPLY(s->b, dropout, s->x, hd_b_scalar_like(s->b, s->x, 1 - kept));
}

static hd_value batch_normalization(hd_cortex_site *s) {
    static const char *const keys[] = {"scale", "bias", "means", "variances"};
    bool is_spatial = CHOICE(s, "mode", "elementwise", "spatial") == 1;
    hd_type type = HD_TYPE(0, is_spatial ? s->from.channels : hd_cortex_count(s->from));
    hd_value in[5] = {is_spatial ? planar(s) : flat(s, s->x)};
    for (int i = 0; i < 4; i++)
        in[1 + i] = hd_cortex_add_parameter(
            s, (hd_cortex_parameter){keys[i], type, .is_statistic = i >= 2, .value = i == 0});
    double epsilon = real(s, "epsilon", 0, DBL_MAX, 1e-4), momentum = 1 - real(s, "average-factor", 0, 1, 0.9);
    const hd_attr *attrs = HD_ATTRS(HD_REAL("epsilon", epsilon), HD_REAL("momentum", momentum));
    return sized(s, hd_b_apply(s->b, (hd_operation){&hd_op_batch_normalization, attrs}, in, 5), s->from);
}

static hd_value local_response(hd_cortex_site *s) {
    hd_attr attrs[5] = {HD_INT("size", integer(s, "n", 1, 5))};
    attrs[1] = (hd_attr)HD_REAL("bias", real(s, "k", 0, DBL_MAX, 2));
    attrs[2] = (hd_attr)HD_REAL("alpha", real(s, "alpha", 0, DBL_MAX, 1e-4));
    attrs[3] = (hd_attr)HD_REAL("beta", real(s, "beta", 0, DBL_MAX, 0.75));
    return sized(s, HD_APPLY_WITH(s->b, lrn, attrs, planar(s)), s->from);
}

static hd_value concatenate(hd_cortex_site *s) {
    size_t count = s->node->parent_count;
    hd_value *parts = hd_arena_alloc(&s->graph->arena, count, sizeof *parts);
    if (!parts) {
        hd_b_check(s->b, hd_fail_memory(&s->b->error));
        return HD_NONE;
    }
    hd_cortex_size size = {1, 1, 0};
    for (size_t i = 0; i < count; i++) {
        parts[i] = flat(s, s->node->parents[i]->value);
        size.width = hd_min(size.width + hd_cortex_count(s->node->parents[i]->size), INT64_MAX / 2);
    }
    return sized(s, hd_b_concat(s->b, 1, parts, (int)count), size);
}

/* Inputs that differ in shape are flattened, and filled up with zeros. */
static hd_value join(hd_cortex_site *s) {
    const hd_op *op = CHOICE(s, "operation", "+", "*") == 0 ? &hd_op_add : &hd_op_mul;
    hd_cortex_node *const *parents = s->node->parents;
    hd_cortex_size size = s->from;
    for (size_t i = 1; i < s->node->parent_count; i++)
        if (memcmp(&parents[i]->size, &size, sizeof size) != 0)
            size = (hd_cortex_size){1, 1, hd_max(hd_cortex_count(size), hd_cortex_count(parents[i]->size))};
    hd_value y = HD_NONE;
    for (size_t i = 0; i < s->node->parent_count; i++) {
        hd_value x = is_flat(size) ? flat(s, parents[i]->value) : parents[i]->value;
        int64_t pads[4] = {0, 0, 0, hd_cortex_count(size) - hd_cortex_count(parents[i]->size)};
        if (pads[3] > 0)
            x = HD_APPLY(s->b, pad, x, hd_b_ints(s->b, pads, 4));
        y = i == 0 ? x : hd_b_apply(s->b, (hd_operation){op, NULL}, HD_VALUES(y, x));
    }
    return sized(s, y, size);
}

static const hd_cortex_layer_type types[] = {
    {"input", .build = input},
    {"linear", linear, .op = &hd_op_gemm},
    {"convolutional", convolutional, .op = &hd_op_conv},
    {"max-pooling", .build = pooling},
    {"relu", plain, &hd_op_relu, .gain = 2},
    {"tanh", plain, &hd_op_tanh, .gain = 1},
    {"logistic", plain, &hd_op_sigmoid, .gain = 1},
    {"selu", plain, &hd_op_selu, .gain = 1},
    {"swish", swish, .gain = 2},
    {"prelu", .build = prelu},
    {"softmax", .build = softmax},
    {"dropout", .build = dropout},
    {"batch-normalization", .build = batch_normalization},
    {"local-response-normalization", .build = local_response},
    {"concatenate", concatenate, .takes_many = true},
    {"join", join, .takes_many = true},
    {"split", plain, .op = &hd_op_identity},
};

const hd_cortex_layer_type *hd_cortex_layer_named(const char *type) {
    for (size_t i = 0; i < HD_COUNT(types); i++)
        if (strcmp(types[i].name, type) == 0)
            return &types[i];
    return NULL;
}
