/* Convolution whose taps are moved: what they read is one side of a matrix product. */
#include "ops/interpolation.h"
#include "ops/patches.h"

enum { IMAGES, WEIGHTS, OFFSETS, BIAS, MASK };

typedef struct deformation {
    hd_window window;
    hd_type y;
    int64_t fields, taps, outputs; /* a field is a group of channels that share their offsets */
} deformation;

static hd_status check_deformation(const hd_builder *b, const hd_node *node, deformation *d, hd_error **err) {
    hd_type x = hd_b_type(b, node->in[IMAGES]), w = hd_b_type(b, node->in[WEIGHTS]);
    int64_t groups = hd_int_attr(&node->is, "offset_group");
    HD_TRY(hd_check_known(&x, err));
    HD_TRY(hd_check_dtype(&x, HD_FLOATS, err));
    HD_TRY(hd_conv_window(&(hd_operation){&hd_op_conv, node->is.attrs}, &x, &w, &d->window, err));
    if (groups < 1 || x.dims[1] % groups != 0)
        return hd_fail(err, HD_E_SHAPE,
                       "'offset_group' is %" PRId64 "; it must divide the %" PRId64 " channels", groups,
                       x.dims[1]);
    d->y = hd_window_type(&d->window, HD_WINDOW_OUTPUT, x.dtype);
    HD_TRY(hd_type_check(&d->y, err));
    d->fields = groups;
    d->taps = hd_window_positions(&d->window, HD_WINDOW_KERNEL);
    d->outputs = hd_window_positions(&d->window, HD_WINDOW_OUTPUT);
    HD_TRY(hd_type_check(&HD_TYPE(x.dtype, hd_max(x.dims[0], 1), x.dims[1], d->taps, d->outputs), err));
    hd_type given = hd_b_type(b, hd_node_input(node, BIAS)), wanted = d->y;
    if (given.dtype != HD_NO_DTYPE)
        HD_TRY(hd_check_per_channel(&given, &d->y, "the bias", err));
    given = hd_b_type(b, hd_node_input(node, MASK));
    wanted.dims[1] = groups * d->taps;
    if (given.dtype != HD_NO_DTYPE)
        HD_TRY(hd_check_shape(&given, &wanted, "the mask", err));
    given = hd_b_type(b, node->in[OFFSETS]);
    wanted.dims[1] *= d->window.rank;
    return hd_check_shape(&given, &wanted, "the offsets", err);
}

/* From N x (fields * taps * depth) x ... to N x points x depth, where a point is an output, a tap and a field.
 */
static hd_value by_points(hd_builder *b, hd_value x, const deformation *d, int64_t depth) {
    x = hd_b_reshape(b, x, &HD_TYPE(d->y.dtype, d->window.batch, d->fields, d->taps, depth, d->outputs));
    x = hd_b_transpose(b, x, (int64_t[]){0, 4, 2, 1, 3}, 5);
    return hd_b_reshape(b, x, &HD_TYPE(d->y.dtype, d->window.batch, d->outputs * d->taps * d->fields, depth));
}

/* What each tap of each window reads, as N x outputs x taps x C in all but shape. */
static hd_value deformed_taps(hd_builder *b, const hd_node *node, const deformation *d) {
    hd_dtype dtype = hd_position_dtype(&d->y, &d->y);
    hd_value offsets = hd_b_cast(b, by_points(b, node->in[OFFSETS], d, d->window.rank), dtype);
    hd_value positions[HD_MAX_RANK] = {HD_NONE};
    for (int axis = 0; axis < d->window.rank; axis++) {
        hd_value plain = hd_b_cast(b, hd_b_swap_last_axes(b, hd_b_tap_places(b, &d->window, axis), 2), dtype);
        plain = hd_b_reshape(b, plain, &HD_TYPE(dtype, d->outputs * d->taps, 1));
        plain = hd_b_expand(b, plain, &HD_TYPE(dtype, d->outputs * d->taps, d->fields));
        plain = hd_b_reshape(b, plain, &HD_TYPE(dtype, d->outputs * d->taps * d->fields, 1));
        positions[axis] = HD_APPLY(b, add, hd_b_slice(b, offsets, 2, axis, axis + 1), plain);
    }
    hd_interpolation how = {HD_LINEAR, node->is.op == &hd_op_deform_conv ? HD_ZEROS : HD_INNER_BORDER,
                            .fields = d->fields};
    hd_value read = hd_b_interpolate(b, node->in[IMAGES], positions, &how);
    return hd_node_input(node, MASK) == HD_NONE ? read
                                                : HD_APPLY(b, mul, read, by_points(b, node->in[MASK], d, 1));
}

static void deform_conv_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    deformation d = {.window.groups = 1, .fields = 1};
    HD_B_TRY(b, check_deformation(b, node, &d, &b->error));
    const hd_window *w = &d.window;
    const hd_dtype dtype = d.y.dtype;
    const int64_t rows = w->batch * d.outputs, sources = w->in_channels / w->groups,
                  targets = w->out_channels / w->groups;
    hd_value columns =
        hd_b_reshape(b, deformed_taps(b, node, &d), &HD_TYPE(dtype, rows, d.taps, w->groups, sources));
    columns = hd_b_reshape(b, hd_b_transpose(b, columns, (int64_t[]){2, 0, 1, 3}, 4),
                           &HD_TYPE(dtype, w->groups, rows, d.taps * sources));
    hd_value filters = hd_b_reshape(b, node->in[WEIGHTS], &HD_TYPE(dtype, w->groups, targets, sources, d.taps));
    filters = hd_b_reshape(b, hd_b_transpose(b, filters, (int64_t[]){0, 3, 2, 1}, 4),
                           &HD_TYPE(dtype, w->groups, d.taps * sources, targets));
    hd_value y = hd_b_transpose(b, HD_APPLY(b, mat_mul, columns, filters), (int64_t[]){1, 0, 2}, 3);
    y = hd_b_reshape(b, y, &HD_TYPE(dtype, w->batch, d.outputs, w->out_channels));
    if (hd_node_input(node, BIAS) != HD_NONE)
        y = HD_APPLY(b, add, y, node->in[BIAS]);
    out[0] = hd_b_reshape(b, hd_b_swap_last_axes(b, y, 3), &d.y);
}

static void deform_conv_sample(hd_sample *s) {
    int64_t groups = hd_draw(s, 1, 2), fields = hd_draw(s, 1, 2), n = hd_draw(s, 1, 2),
            kernel = hd_draw(s, 1, 3);
    int64_t height = hd_draw(s, 1, 3), width = hd_draw(s, 1, 3), reads = fields * kernel * 2;
    hd_sample_input(s, HD_TYPE(s->real, n, 4, height + kernel - 1, 2 * width - 1));
    hd_sample_input(s, HD_TYPE(s->real, 2, 4 / groups, kernel, 2));
    hd_sample_input(s, HD_TYPE(s->real, n, 2 * reads, height, width));
    if (hd_draw_flag(s)) {
        hd_sample_input(s, HD_TYPE(s->real, 2));
        hd_sample_input(s, HD_TYPE(s->real, n, reads, height, width));
    }
    hd_sample_int(s, "group", groups);
    hd_sample_int(s, "offset_group", fields);
    hd_sample_ints(s, "strides", (int64_t[]){1, 2}, 2);
    hd_sample_ints(s, "pads", (int64_t[]){0, 1, 0, 0}, 4);
}

#define DEFORMABLE_CONVOLUTION                                                                                 \
    .min_inputs = 3, .max_inputs = 5,                                                                          \
    .attrs = HD_ATTRS(HD_INTS("dilations", NULL, 0), HD_INT("group", 1), HD_INTS("kernel_shape", NULL, 0),     \
                      HD_INT("offset_group", 1), HD_INTS("pads", NULL, 0), HD_INTS("strides", NULL, 0)),       \
    .weights = HD_IN(WEIGHTS) | HD_IN(BIAS), .expand = deform_conv_expand, .sample = deform_conv_sample

const hd_op hd_op_deform_conv = {
    .name = "DeformConv",
    .summary = "From X, W, offsets, a bias and a mask: a convolution whose taps are moved and weighted.",
    .flags = HD_OP_ONNX,
    DEFORMABLE_CONVOLUTION,
};

const hd_op hd_op_clamped_deform_conv = {
    .name = "ClampedDeformConv",
    .summary =
        "DeformConv with no fading at the borders: a tap outside the image reads zero, and one beyond the last "
        "pixel's centre reads that pixel.",
    .flags = HD_OP_FIXES_SIZES,
    DEFORMABLE_CONVOLUTION,
};
