/* Convolutions: plain, transposed and deformable. */
#include "formats/mxnet/window.h"

hd_mx_window hd_mx_read_window(const hd_mx_site *s) {
    hd_mx_window w = {.rank = s->from.rank - 2};
    if (w.rank < 1 || hd_mx_ints(s, "kernel").count != w.rank) {
        const char *kernel = hd_mx_attr(s->node, "kernel");
        hd_b_fail(s->b, HD_E_SHAPE, "its input is %s, which does not suit the kernel %.80s",
                  hd_shape_text(&s->from).text, kernel ? kernel : "()");
        return (hd_mx_window){0};
    }
    w.kernel = hd_mx_each(s, "kernel", w.rank, 1, HD_MX_REQUIRED);
    w.stride = hd_mx_each(s, "stride", w.rank, 1, 1);
    w.dilation = hd_mx_each(s, "dilate", w.rank, 1, 1);
    w.pads = hd_mx_each(s, "pad", w.rank, 0, 0);
    for (int i = 0; i < w.rank; i++)
        w.pads.at[w.pads.count++] = w.pads.at[i];
    return w;
}

typedef struct filters {
    hd_mx_window window;
    int64_t groups;
    hd_value weights, bias;
} filters;

/* The weights are input `index`, and the bias is the next. */
static filters read_filters(hd_mx_site *s, int index, bool is_transposed) {
    filters f = {.window = hd_mx_read_window(s), .groups = hd_mx_count(s, "num_group", 1)};
    int64_t outputs = hd_mx_count(s, "num_filter", HD_MX_REQUIRED), inputs = s->from.dims[1];
    if (inputs % f.groups != 0 || outputs % f.groups != 0)
        hd_b_fail(s->b, HD_E_SHAPE,
                  "its %" PRId64 " channels and %" PRId64 " filters do not make %" PRId64 " groups", inputs,
                  outputs, f.groups);
    hd_type type = is_transposed ? HD_TYPE(s->from.dtype, inputs, outputs / f.groups)
                                 : HD_TYPE(s->from.dtype, outputs, inputs / f.groups);
    for (int i = 0; i < f.window.rank; i++)
        type.dims[type.rank++] = f.window.kernel.at[i];
    f.weights = hd_mx_weight(s, index, "weight", &type);
    f.bias = hd_mx_bias(s, index + 1, outputs, is_transposed);
    return f;
}

#define FILTER_ATTRS(f)                                                                                        \
    HD_MX_WINDOW_ATTRS(&(f).window), HD_INTS("dilations", (f).window.dilation.at, (f).window.rank),            \
        HD_INT("group", (f).groups)

static hd_value apply_filters(const hd_mx_site *s, const hd_op *op, const hd_attr *attrs, const filters *f) {
    return hd_b_apply(s->b, (hd_operation){op, attrs}, (hd_value[]){s->x, f->weights, f->bias},
                      f->bias == HD_NONE ? 2 : 3);
}

#define NEEDS_CHANNELS_FIRST(s)                                                                                \
    HD_MX_NEEDS(s, HD_E_UNSUPPORTED, !hd_mx_channels_first(s),                                                 \
                "a layout with the channels last is not supported, as on MXNet's own CPU")

static void convolution(hd_mx_site *s) {
    NEEDS_CHANNELS_FIRST(s);
    filters f = read_filters(s, 1, false);
    s->out[0] = apply_filters(s, &hd_op_conv, HD_ATTRS(FILTER_ATTRS(f)), &f);
}

/* Of an odd excess, the larger half is cut from the start. */
static hd_value cut_to_target(const hd_mx_site *s, hd_value y, const hd_mx_tuple *target) {
    hd_builder *b = s->b;
    hd_value sizes = hd_b_ints(b, target->at, target->count), two = HD_SIZES(b, 2);
    hd_value excess = HD_APPLY(b, sub, hd_b_sizes(b, y, 2, s->from.rank), sizes);
    hd_value start = HD_APPLY(b, div, hd_b_shift(b, excess, 1), two), end = HD_APPLY(b, add, start, sizes);
    return HD_APPLY(b, slice, y, start, end, hd_b_shift(b, hd_b_indices(b, target->count), 2));
}

static void deconvolution(hd_mx_site *s) {
    NEEDS_CHANNELS_FIRST(s);
    filters f = read_filters(s, 1, true);
    hd_mx_tuple extra = hd_mx_each(s, "adj", f.window.rank, 0, 0), target = hd_mx_ints(s, "target_shape");
    bool has_target = false;
    for (int i = 0; i < target.count; i++)
        has_target |= target.at[i] != 0;
    if (has_target) {
        target = hd_mx_each(s, "target_shape", f.window.rank, 1, HD_MX_REQUIRED);
        f.window.pads = extra = (hd_mx_tuple){0};
    }
    const hd_attr *attrs = HD_ATTRS(FILTER_ATTRS(f), HD_INTS("output_padding", extra.at, f.window.rank));
    s->out[0] = apply_filters(s, &hd_op_conv_transpose, attrs, &f);
    hd_type whole = hd_b_type(s->b, s->out[0]);
    for (int i = 0; has_target && i < target.count; i++)
        HD_MX_NEEDS(s, HD_E_SHAPE, target.at[i] <= whole.dims[2 + i],
                    "its target_shape is larger than its result, %s", hd_shape_text(&whole).text);
    if (has_target)
        s->out[0] = cut_to_target(s, s->out[0], &target);
}

/* The second version has a mask, and fades at the borders as ONNX's does. */
static void deformable_convolution(hd_mx_site *s) {
    HD_MX_NEEDS_IMAGES(s);
    bool has_mask = s->node->type->op == &hd_op_deform_conv;
    hd_value offsets = hd_mx_input(s, 1), mask = has_mask ? hd_mx_input(s, 2) : HD_NONE;
    filters f = read_filters(s, 2 + has_mask, false);
    const hd_attr *attrs =
        HD_ATTRS(FILTER_ATTRS(f), HD_INT("offset_group", hd_mx_count(s, "num_deformable_group", 1)));
    s->out[0] = hd_b_apply(s->b, (hd_operation){s->node->type->op, attrs},
                           (hd_value[]){s->x, f.weights, offsets, f.bias, mask},
                           has_mask ? 5 : 3 + (f.bias != HD_NONE));
}

const hd_mx_type hd_mx_window_types[] = {
    {"Convolution Convolution_v1", convolution, {2, 3}, .weights = HD_IN(1) | HD_IN(2)},
    {"Deconvolution", deconvolution, {2, 3}, .weights = HD_IN(1) | HD_IN(2)},
    {"_contrib_DeformableConvolution",
     deformable_convolution,
     {3, 4},
     .weights = HD_IN(2) | HD_IN(3),
     .op = &hd_op_clamped_deform_conv},
    {"_contrib_ModulatedDeformableConvolution",
     deformable_convolution,
     {4, 5},
     .weights = HD_IN(3) | HD_IN(4),
     .op = &hd_op_deform_conv},
    {0}};
