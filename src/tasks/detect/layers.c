#include "tasks/detect/layers.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/random.h"
#include "ops/compose.h"

hd_layer_name hd_name_layer(const char *format, ...) {
    hd_layer_name name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name.text, sizeof name.text, format, arguments);
    va_end(arguments);
    return name;
}

static void begin_layer(hd_assembly *a, const char *name) {
    const char *kept = hd_arena_strdup(&a->graph->arena, name);
    if (kept)
        a->b->layer = kept;
    else if (hd_b_ok(a->b))
        hd_b_check(a->b, hd_fail_memory(&a->b->error));
}

static hd_status find_or_draw(hd_assembly *a, const char *name, const hd_type *type, double mean,
                              double deviation, hd_error **err) {
    hd_tensor *tensor = hd_bundle_find(a->weights, name);
    if (tensor && !hd_same_shape(&tensor->view.type, type))
        return hd_fail(err, HD_E_SHAPE,
                       "'%s' is %s, but the settings make it %s; give the settings that it was trained with "
                       "(--cfg)",
                       name, hd_shape_text(&tensor->view.type).text, hd_shape_text(type).text);
    if (tensor)
        return HD_OK;
    if (!a->may_draw)
        return hd_fail(err, HD_E_ARGUMENT, "it has no '%s'; give the weights of a whole %s", name,
                       a->may_zero ? "backbone" : "trained detector");
    HD_TRY(hd_tensor_empty(type, &tensor, err));
    uint64_t key = hd_hash_bytes(a->seed, name, strlen(name));
    float *values = hd_view_data(&tensor->view);
    for (int64_t i = 0, count = hd_type_count(type); i < count; i++)
        values[i] = (float)(deviation > 0 ? mean + deviation * hd_random_normal(key, (uint64_t)i) : mean);
    hd_status status = hd_bundle_set(a->weights, name, tensor, err);
    hd_tensor_release(tensor);
    return status;
}

hd_value hd_add_parameter(hd_assembly *a, const char *name, const char *suffix, hd_type type, hd_role role,
                          double mean, double deviation) {
    hd_layer_name whole = hd_name_layer("%s_%s", name, suffix);
    if (!hd_b_ok(a->b) || !hd_b_check(a->b, find_or_draw(a, whole.text, &type, mean, deviation, &a->b->error)))
        return HD_NONE;
    for (size_t i = 0; i < json_array_size(a->frozen) && !role.is_statistic; i++)
        role.frozen |= strstr(whole.text, json_string_value(json_array_get(a->frozen, i))) != NULL;
    return hd_graph_add_variable(a->graph, whole.text, hd_bundle_find(a->weights, whole.text), role);
}

hd_features hd_add_product(hd_assembly *a, const char *name, hd_features x, hd_product layer) {
    const int64_t k = layer.kernel, stride = hd_max(layer.stride, 1), dilation = hd_max(layer.dilation, 1);
    const int64_t groups = hd_max(layer.groups, 1), pad = k % 2 * (k - 1) / 2 * dilation;
    hd_type type = k ? HD_TYPE(HD_FLOAT32, layer.outputs, x.channels / groups, k, k)
                     : HD_TYPE(HD_FLOAT32, layer.outputs, x.channels);
    double deviation = layer.starts_at_zero   ? 0
                       : layer.deviation != 0 ? layer.deviation
                                              : sqrt(2 / (double)hd_dims_product(&type, 1, type.rank));
    hd_role role = {.rate_multiplier = layer.rate_multiplier != 0 ? layer.rate_multiplier : 1,
                    .decay_multiplier = 1};
    hd_builder *b = a->b;
    const bool may_draw = a->may_draw;
    a->may_draw |= layer.starts_at_zero && a->may_zero;
    begin_layer(a, name);
    hd_value weights = hd_add_parameter(a, name, "weight", type, role, 0, deviation), bias = HD_NONE;
    role.decay_multiplier = 0;
    if (layer.has_bias)
        bias = hd_add_parameter(a, name, "bias", HD_TYPE(HD_FLOAT32, layer.outputs), role, 0, 0);
    a->may_draw = may_draw;
    const int64_t strides[] = {stride, stride}, dilations[] = {dilation, dilation},
                  pads[] = {pad, pad, pad, pad};
    hd_attr attrs[6] = {HD_INTS("strides", strides, 2), HD_INTS("dilations", dilations, 2),
                        HD_INTS("pads", pads, 4), HD_INT("group", groups)};
    if (k == 0)
        x.value = HD_APPLY_WITH(b, gemm, HD_ATTRS(HD_INT("transB", 1)), x.value, weights, bias);
    else if (layer.offsets.channels == 0)
        x.value = HD_APPLY_WITH(b, conv, attrs, x.value, weights, bias);
    else {
        attrs[4] = (hd_attr)HD_INT("offset_group", layer.offsets.channels / (2 * k * k));
        x.value = HD_APPLY_WITH(b, clamped_deform_conv, attrs, x.value, weights, layer.offsets.value, bias);
    }
    return (hd_features){x.value, layer.outputs};
}

static hd_features add_norm(hd_assembly *a, const char *name, hd_features x, bool is_for_pixels) {
    const double variance_of_pixels = 58 * 58;
    hd_type type = HD_TYPE(HD_FLOAT32, x.channels);
    hd_role gain = HD_WEIGHT, statistic = HD_STATISTIC;
    gain.frozen = is_for_pixels;
    statistic.frozen = is_for_pixels || a->keeps_statistics;
    begin_layer(a, name);
    hd_value in[5] = {x.value, hd_add_parameter(a, name, "gamma", type, gain, 1, 0)};
    if (is_for_pixels)
        in[1] = hd_b_full(a->b, &type, 1);
    in[2] = hd_add_parameter(a, name, "beta", type, (hd_role){.rate_multiplier = 1}, 0, 0);
    in[3] = hd_add_parameter(a, name, "moving_mean", type, statistic, 0, 0);
    in[4] = hd_add_parameter(a, name, "moving_var", type, statistic, is_for_pixels ? variance_of_pixels : 1, 0);
    const hd_attr *attrs = HD_ATTRS(HD_REAL("epsilon", a->epsilon), HD_REAL("momentum", a->momentum));
    x.value = hd_b_apply(a->b, (hd_operation){&hd_op_batch_normalization, attrs}, in, 5);
    return x;
}

hd_features hd_add_batch_norm(hd_assembly *a, const char *name, hd_features x) {
    return add_norm(a, name, x, false);
}

hd_features hd_add_pixel_norm(hd_assembly *a, const char *name, hd_features x) {
    return add_norm(a, name, x, true);
}

hd_features hd_add_relu(hd_assembly *a, hd_features x) {
    return (hd_features){HD_APPLY(a->b, relu, x.value), x.channels};
}

hd_features hd_add_sum(hd_assembly *a, hd_features x, hd_features y) {
    return (hd_features){HD_APPLY(a->b, add, x.value, y.value), x.channels};
}
