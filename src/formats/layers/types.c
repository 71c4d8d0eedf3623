/* The types of layer: one function and one row each. */
#include <float.h>
#include <inttypes.h>

#include "base/error.h"
#include "formats/layers/layer.h"
#include "tensor/element.h"

enum { MAX_AXES = HD_MAX_RANK - 2 };

/* Drawn at random if there is a fan-in, and otherwise filled with `value`. */
static hd_value add_parameter(const hd_layer *l, const char *suffix, hd_type type, int64_t fan_in, double value,
                              hd_role role) {
    hd_buffer name = {0};
    hd_buffer_printf(&name, "%s.%s", l->name, suffix);
    hd_tensor *tensor = NULL;
    hd_error **err = &l->b->error;
    if (hd_b_ok(l->b))
        hd_b_check(l->b, name.failed ? hd_fail_memory(err) : hd_tensor_empty(&type, &tensor, err));
    if (tensor)
        hd_b_check(l->b, hd_fill_fresh_later(l->unfilled, tensor, fan_in, value, l->seed, name.data, err));
    hd_value parameter = tensor ? hd_graph_add_variable(l->graph, name.data, tensor, role) : HD_NONE;
    hd_tensor_release(tensor);
    hd_buffer_free(&name);
    return parameter;
}

static hd_value filled(const hd_layer *l, const char *suffix, hd_type type, double value, hd_role role) {
    return add_parameter(l, suffix, type, 0, value, role);
}

/* The layer's operator on x, fresh weights and, unless it is turned off, a bias. */
static hd_value apply_weighted(const hd_layer *l, const hd_attr *attrs, hd_value x, const hd_type *weight_type,
                               int64_t outputs) {
    if (!hd_b_ok(l->b) || !hd_b_check(l->b, hd_type_check(weight_type, &l->b->error)))
        return HD_NONE;
    int64_t fan_in = hd_dims_product(weight_type, 1, weight_type->rank);
    hd_value in[3] = {x, add_parameter(l, "weight", *weight_type, fan_in, 0, HD_WEIGHT)};
    bool biased = hd_key_flag(l, "bias", true);
    if (biased)
        in[2] = add_parameter(l, "bias", HD_TYPE(HD_FLOAT32, outputs), fan_in, 0, HD_WEIGHT);
    return hd_b_apply(l->b, (hd_operation){l->type->op, attrs}, in, biased ? 3 : 2);
}

static hd_value apply(const hd_layer *l, const hd_attr *attrs) {
    return hd_b_apply(l->b, (hd_operation){l->type->op, attrs}, l->parents, l->parent_count);
}

static int spatial_axes(const hd_layer *l) {
    if (l->from.rank < 3)
        hd_b_fail(l->b, HD_E_SHAPE,
                  "it needs channels and at least one spatial axis, but its input is flat; give the input a "
                  "shape such as [1, 28, 28], or put a reshape before it");
    return l->from.rank - 2;
}

static hd_value input(const hd_layer *l) {
    hd_port port = {.name = l->name, .type = {.dtype = HD_FLOAT32, .dims = {-1}}, .symbols = {"N"}};
    port.type.rank = hd_key_shape(l, "shape", 1, port.type.dims);
    return hd_graph_add_input(l->graph, &port);
}

typedef struct window {
    int rank;
    int64_t kernel[MAX_AXES], stride[MAX_AXES], dilation[MAX_AXES], pads[2 * MAX_AXES], extra[MAX_AXES];
} window;

#define WINDOW_ATTRS(w)                                                                                        \
    HD_INTS("kernel_shape", (w).kernel, (w).rank), HD_INTS("strides", (w).stride, (w).rank),                   \
        HD_INTS("pads", (w).pads, 2 * (w).rank)

/* The output is the input divided by the stride, rounded up, or multiplied by it, whatever the input's size. */
static void pad_same(window *w, bool transposed) {
    for (int i = 0; i < w->rank; i++) {
        int64_t total = (w->kernel[i] - 1) * w->dilation[i] - (transposed ? w->stride[i] - 1 : 0);
        w->extra[i] = hd_max(-total, 0);
        total = hd_max(total, 0);
        w->pads[i] = (total + transposed) / 2;
        w->pads[w->rank + i] = total - w->pads[i];
    }
}

static window read_window(const hd_layer *l, bool pooling) {
    window w = {.rank = spatial_axes(l)};
    hd_key_per_axis(l, "kernel", 1, pooling ? 2 : HD_KEY_REQUIRED, w.rank, w.kernel);
    hd_key_per_axis(l, "dilation", 1, 1, w.rank, w.dilation);
    if (pooling && !json_object_get(l->json, "stride"))
        hd_key_per_axis(l, "kernel", 1, 2, w.rank, w.stride);
    else
        hd_key_per_axis(l, "stride", 1, 1, w.rank, w.stride);
    if (!json_is_string(json_object_get(l->json, "pad"))) {
        hd_key_per_axis(l, "pad", 0, 0, w.rank, w.pads);
        hd_key_per_axis(l, "pad", 0, 0, w.rank, w.pads + w.rank);
    } else if (hd_key_choice(l, "pad", (const char *const[]){"valid", "same", NULL})) {
        pad_same(&w, l->type->op == &hd_op_conv_transpose);
    }
    if (json_object_get(l->json, "output_pad"))
        hd_key_per_axis(l, "output_pad", 0, 0, w.rank, w.extra);
    return w;
}

static hd_value convolution(const hd_layer *l) {
    int64_t in = l->from.dims[1], out = hd_key_integer(l, "channels", 1, HD_KEY_REQUIRED);
    int64_t groups = hd_key_integer(l, "groups", 1, 1);
    window w = read_window(l, false);
    if (in % groups != 0 || out % groups != 0)
        hd_b_fail(l->b, HD_E_SHAPE,
                  "\"groups\" is %" PRId64 ", but must divide both the %" PRId64 " input and the %" PRId64
                  " output channels",
                  groups, in, out);
    bool transposed = l->type->op == &hd_op_conv_transpose;
    hd_type weights = {HD_FLOAT32, l->from.rank, {transposed ? in : out, (transposed ? out : in) / groups}};
    for (int i = 0; i < w.rank; i++)
        weights.dims[2 + i] = w.kernel[i];
    const hd_attr *attrs =
        HD_ATTRS(WINDOW_ATTRS(w), HD_INTS("dilations", w.dilation, w.rank), HD_INT("group", groups),
                 HD_INTS(transposed ? "output_padding" : NULL, w.extra, w.rank));
    return apply_weighted(l, attrs, l->x, &weights, out);
}

static hd_value flatten(const hd_layer *l) {
    return HD_APPLY(l->b, flatten, l->x);
}

static hd_value linear(const hd_layer *l) {
    int64_t units = hd_key_integer(l, "units", 1, HD_KEY_REQUIRED);
    hd_type weights = HD_TYPE(HD_FLOAT32, units, hd_dims_product(&l->from, 1, l->from.rank));
    return apply_weighted(l, HD_ATTRS(HD_INT("transB", 1)), l->from.rank == 2 ? l->x : flatten(l), &weights,
                          units);
}

static hd_value pool(const hd_layer *l) {
    window w = read_window(l, true);
    const char *counts_pads = l->type->op == &hd_op_average_pool ? "count_include_pad" : NULL;
    return apply(l, HD_ATTRS(WINDOW_ATTRS(w), HD_INT("ceil_mode", hd_key_flag(l, "ceil", false)),
                             HD_INT(counts_pads, 1)));
}

static hd_value global_pool(const hd_layer *l) {
    spatial_axes(l);
    return apply(l, NULL);
}

static double epsilon(const hd_layer *l) {
    return hd_key_real(l, "epsilon", FLT_MIN, 1, 1e-5);
}

static hd_value batch_norm(const hd_layer *l) {
    hd_type channels = HD_TYPE(HD_FLOAT32, l->from.dims[1]);
    hd_value weight = filled(l, "weight", channels, 1, HD_WEIGHT);
    hd_value bias = filled(l, "bias", channels, 0, HD_WEIGHT);
    hd_value mean = filled(l, "running_mean", channels, 0, HD_STATISTIC);
    hd_value variance = filled(l, "running_var", channels, 1, HD_STATISTIC);
    double momentum = hd_key_real(l, "momentum", 0, 1, 0.9);
    return HD_APPLY_WITH(l->b, batch_normalization,
                         HD_ATTRS(HD_REAL("epsilon", epsilon(l)), HD_REAL("momentum", momentum)), l->x, weight,
                         bias, mean, variance);
}

static hd_value normalise(const hd_layer *l, const hd_attr *attrs, hd_type parameters) {
    hd_value weight = filled(l, "weight", parameters, 1, HD_WEIGHT);
    hd_value bias = filled(l, "bias", parameters, 0, HD_WEIGHT);
    return hd_b_apply(l->b, (hd_operation){l->type->op, attrs}, HD_VALUES(l->x, weight, bias));
}

static hd_value instance_norm(const hd_layer *l) {
    spatial_axes(l);
    return normalise(l, HD_ATTRS(HD_REAL("epsilon", epsilon(l))), HD_TYPE(HD_FLOAT32, l->from.dims[1]));
}

/* Counted as in the tensor, from either end; never the batch. */
static int read_axis(const hd_layer *l) {
    int rank = l->from.rank;
    int64_t axis = hd_key_integer(l, "axis", -HD_MAX_RANK, 1);
    if (axis != 0 && axis > -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    hd_b_fail(l->b, HD_E_SHAPE, "\"axis\" must be from 1 to %d; 0 is the batch", rank - 1);
    return 1;
}

static hd_value layer_norm(const hd_layer *l) {
    int axis = read_axis(l);
    hd_type trailing = {.dtype = HD_FLOAT32};
    for (int i = axis; i < l->from.rank; i++)
        trailing.dims[trailing.rank++] = l->from.dims[i];
    return normalise(l, HD_ATTRS(HD_INT("axis", axis), HD_REAL("epsilon", epsilon(l))), trailing);
}

static hd_value dropout(const hd_layer *l) {
    double rate = hd_key_real(l, "rate", 0, 0.999, 0.5);
    return HD_APPLY(l->b, dropout, l->x, hd_b_scalar(l->b, HD_FLOAT32, rate));
}

static hd_value plain(const hd_layer *l) {
    return apply(l, NULL);
}

static hd_value with_alpha(const hd_layer *l) {
    double usual = hd_attr_find(l->type->op->attrs, "alpha")->real;
    return apply(l, HD_ATTRS(HD_REAL("alpha", hd_key_real(l, "alpha", -100, 100, usual))));
}

static hd_value along_axis(const hd_layer *l) {
    return apply(l, HD_ATTRS(HD_INT("axis", read_axis(l))));
}

static hd_value relu6(const hd_layer *l) {
    hd_value least = hd_b_scalar(l->b, HD_FLOAT32, 0);
    return HD_APPLY(l->b, clip, l->x, least, hd_b_scalar(l->b, HD_FLOAT32, 6));
}

static hd_value silu(const hd_layer *l) {
    return HD_APPLY(l->b, mul, l->x, HD_APPLY(l->b, sigmoid, l->x));
}

static hd_value prelu(const hd_layer *l) {
    hd_type slopes = {.dtype = HD_FLOAT32, .rank = l->from.rank - 1};
    for (int i = 0; i < slopes.rank; i++)
        slopes.dims[i] = i == 0 ? l->from.dims[1] : 1;
    hd_value slope = filled(l, "weight", slopes, 0.25, HD_WEIGHT);
    return hd_b_apply(l->b, (hd_operation){l->type->op, NULL}, HD_VALUES(l->x, slope));
}

static hd_value combine(const hd_layer *l, hd_value x, hd_value y) {
    hd_type a = hd_b_type(l->b, x), b = hd_b_type(l->b, y), both;
    /* Broadcasting across ranks would line up the batch with another axis. */
    if (a.rank != b.rank || !hd_broadcast_shapes(&a, &b, &both))
        hd_b_fail(l->b, HD_E_SHAPE, "the shapes %s and %s, for a batch of one, do not match",
                  hd_shape_text(&a).text, hd_shape_text(&b).text);
    return hd_b_apply(l->b, (hd_operation){l->type->op, NULL}, HD_VALUES(x, y));
}

static hd_value combine_parents(const hd_layer *l) {
    hd_value result = l->x;
    for (int i = 1; i < l->parent_count; i++)
        result = combine(l, result, l->parents[i]);
    return result;
}

static hd_value reshape(const hd_layer *l) {
    int64_t dims[HD_MAX_RANK] = {0}; /* a zero keeps the batch */
    int rank = hd_key_shape(l, "shape", -1, dims);
    return HD_APPLY(l->b, reshape, l->x, hd_b_ints(l->b, dims, rank));
}

static hd_value upsample(const hd_layer *l) {
    static const char *const modes[] = {"nearest", "linear", "bilinear", "trilinear", NULL};
    int64_t factors[HD_MAX_RANK] = {1, 1};
    hd_key_per_axis(l, "scale", 1, 2, spatial_axes(l), factors + 2);
    const char *mode = modes[hd_key_choice(l, "mode", modes) > 0];
    hd_tensor *tensor;
    if (!hd_b_ok(l->b) ||
        !hd_b_check(l->b, hd_tensor_empty(&HD_TYPE(HD_FLOAT32, l->from.rank), &tensor, &l->b->error)))
        return HD_NONE;
    for (int i = 0; i < l->from.rank; i++)
        hd_set_integer(&tensor->view, i, factors[i]);
    hd_value scales = hd_b_constant(l->b, tensor);
    hd_tensor_release(tensor);
    return HD_APPLY_WITH(l->b, resize, HD_ATTRS(HD_TEXT("mode", mode)), l->x, HD_NONE, scales);
}

static hd_value repeat(const hd_layer *l) {
    hd_value x = l->x;
    for (int64_t left = hd_key_integer(l, "times", 1, HD_KEY_REQUIRED); left > 0 && hd_b_ok(l->b); left--)
        x = hd_layer_build_list(l, "layers", x);
    return x;
}

static hd_value residual(const hd_layer *l) {
    hd_value body = hd_layer_build_list(l, "layers", l->x);
    return combine(l, body,
                   json_object_get(l->json, "shortcut") ? hd_layer_build_list(l, "shortcut", l->x) : l->x);
}

#define CONVOLUTION_KEYS "channels", "kernel", "stride", "pad", "dilation", "groups", "bias"

const hd_layer_type hd_layer_types[] = {
    {"input", input, {"shape"}, .parents = HD_NO_PARENT},
    {"conv", convolution, {CONVOLUTION_KEYS}, .op = &hd_op_conv},
    {"conv_transpose", convolution, {CONVOLUTION_KEYS, "output_pad"}, .op = &hd_op_conv_transpose},
    {"linear", linear, {"units", "bias"}, .op = &hd_op_gemm},
    {"batch_norm", batch_norm, .keys = {"epsilon", "momentum"}},
    {"instance_norm", instance_norm, {"epsilon"}, .op = &hd_op_instance_normalization},
    {"layer_norm", layer_norm, {"epsilon", "axis"}, .op = &hd_op_layer_normalization},
    {"max_pool", pool, {"kernel", "stride", "pad", "ceil"}, .op = &hd_op_max_pool},
    {"average_pool", pool, {"kernel", "stride", "pad", "ceil"}, .op = &hd_op_average_pool},
    {"global_max_pool", global_pool, .op = &hd_op_global_max_pool},
    {"global_average_pool", global_pool, .op = &hd_op_global_average_pool},
    {"dropout", dropout, .keys = {"rate"}},
    {"relu", plain, .op = &hd_op_relu},
    {"relu6", .build = relu6},
    {"leaky_relu", with_alpha, {"alpha"}, .op = &hd_op_leaky_relu},
    {"prelu", prelu, .op = &hd_op_prelu},
    {"elu", with_alpha, {"alpha"}, .op = &hd_op_elu},
    {"selu", plain, .op = &hd_op_selu},
    {"gelu", plain, .op = &hd_op_gelu},
    {"silu", .build = silu},
    {"hard_swish", plain, .op = &hd_op_hard_swish},
    {"softplus", plain, .op = &hd_op_softplus},
    {"sigmoid", plain, .op = &hd_op_sigmoid},
    {"tanh", plain, .op = &hd_op_tanh},
    {"softmax", along_axis, {"axis"}, .op = &hd_op_softmax},
    {"log_softmax", along_axis, {"axis"}, .op = &hd_op_log_softmax},
    {"add", combine_parents, .op = &hd_op_add, HD_MANY_PARENTS},
    {"multiply", combine_parents, .op = &hd_op_mul, HD_MANY_PARENTS},
    {"concat", along_axis, {"axis"}, &hd_op_concat, HD_MANY_PARENTS},
    {"flatten", .build = flatten},
    {"reshape", reshape, .keys = {"shape"}},
    {"upsample", upsample, .keys = {"scale", "mode"}},
    {"repeat", repeat, .keys = {"times", "layers"}},
    {"residual", residual, {"layers", "shortcut"}, .op = &hd_op_add},
    {0},
};
