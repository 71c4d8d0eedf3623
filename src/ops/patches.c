/* The rarer operators on windows of an image, each written in the common ones. */
#include "ops/patches.h"

#include "ops/elementwise.h"
#include "ops/indexing.h"

/* The position along one axis of each place in a space of the window, times a step, as a vector. */
static hd_value steps_in(hd_builder *b, const hd_window *window, hd_window_space space, int axis,
                         int64_t step) {
    hd_type shape = hd_window_type(window, space, HD_INT64);
    shape.dims[0] = shape.dims[1] = 1;
    hd_value line = hd_b_scale(b, hd_b_positions(b, &shape, 2 + axis), (double)step);
    return HD_APPLY(b, reshape, hd_b_expand(b, line, &shape), hd_b_ints(b, &(int64_t){-1}, 1));
}

hd_value hd_b_tap_places(hd_builder *b, const hd_window *window, int axis) {
    const hd_window_axis *a = &window->axes[axis];
    hd_value taps = hd_b_per_channel(b, steps_in(b, window, HD_WINDOW_KERNEL, axis, a->dilation), 3);
    hd_value starts = steps_in(b, window, HD_WINDOW_OUTPUT, axis, a->stride);
    return HD_APPLY(b, add, taps, hd_b_shift(b, starts, (double)-a->pad_before));
}

/* Col2Im. */

static hd_status column_window(const hd_builder *b, const hd_node *node, hd_window *window, hd_type *y,
                               hd_error **err) {
    hd_type x = hd_b_type(b, node->in[0]), image, block;
    HD_TRY(hd_read_shape(hd_b_known(b, node->in[1]), x.dtype, &image, err));
    HD_TRY(hd_read_shape(hd_b_known(b, node->in[2]), x.dtype, &block, err));
    if (x.rank != 3 || block.rank != image.rank || image.rank > HD_MAX_RANK - 2)
        return hd_fail(err, HD_E_SHAPE,
                       "the input must be N x C*block x L, and the image and the block of one rank");
    *y = (hd_type){x.dtype, image.rank + 2, {1, 1}};
    hd_type kernel = *y;
    memcpy(y->dims + 2, image.dims, (size_t)image.rank * sizeof *image.dims);
    memcpy(kernel.dims + 2, block.dims, (size_t)block.rank * sizeof *block.dims);
    HD_TRY(hd_conv_window(&(hd_operation){&hd_op_conv, node->is.attrs}, y, &kernel, window, err));
    hd_type windows = hd_window_type(window, HD_WINDOW_OUTPUT, x.dtype);
    HD_TRY(hd_type_check(&windows, err));
    int64_t taps = hd_type_count(&block);
    y->dims[0] = x.dims[0];
    y->dims[1] = x.dims[1] / taps;
    HD_TRY(hd_check_shape(&x, &HD_TYPE(x.dtype, x.dims[0], y->dims[1] * taps, hd_type_count(&windows)),
                          "the columns", err));
    return hd_type_check(y, err);
}

/* Taps that lie in the padding are added up in one spare pixel, after the image. */
static void col2im_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_window window = {0};
    hd_type y = {0};
    HD_B_TRY(b, column_window(b, node, &window, &y, &b->error));
    hd_value flat = hd_b_scalar(b, HD_INT64, 0), zero = flat, is_inside = hd_b_scalar(b, HD_BOOL, 1);
    for (int axis = 0; axis < window.rank; axis++) {
        hd_value places = hd_b_tap_places(b, &window, axis);
        hd_value last = hd_b_scalar(b, HD_INT64, (double)y.dims[2 + axis] - 1);
        is_inside =
            HD_APPLY(b, and, is_inside, HD_APPLY(b, equal, places, HD_APPLY(b, clip, places, zero, last)));
        flat = HD_APPLY(b, add, hd_b_scale(b, flat, (double)y.dims[2 + axis]), places);
    }
    int64_t pixels = hd_dims_product(&y, 2, y.rank), planes[] = {y.dims[0] * y.dims[1], pixels + 1};
    flat = HD_APPLY(b, where, is_inside, flat, hd_b_scalar(b, HD_INT64, (double)pixels));
    hd_type table = hd_b_type(b, flat);
    hd_value columns = hd_b_reshape(b, node->in[0], &HD_TYPE(y.dtype, planes[0], table.dims[0], table.dims[1]));
    hd_value sums = HD_APPLY_WITH(
        b, gather_grad, HD_ATTRS(HD_INT("axis", 1), HD_INTS("input_shape", planes, 2)), columns, flat);
    out[0] = hd_b_reshape(b, hd_b_slice(b, sums, 1, 0, pixels), &y);
}

static void col2im_sample(hd_sample *s) {
    int64_t image[3], block[3], pads[6], strides[3], taps = 1, windows = 1;
    int rank = (int)hd_draw(s, 1, 3);
    for (int i = 0; i < rank; i++) {
        taps *= block[i] = hd_draw(s, 1, 3);
        image[i] = hd_draw(s, block[i], 4);
        strides[i] = hd_draw(s, 1, 2);
        pads[i] = hd_draw(s, 0, 1);
        pads[rank + i] = hd_draw(s, 0, 1);
        windows *= (pads[i] + image[i] + pads[rank + i] - block[i]) / strides[i] + 1;
    }
    hd_sample_input(s, HD_TYPE(s->real, 2, hd_draw(s, 1, 2) * taps, windows));
    hd_sample_list(s, image, rank);
    hd_sample_list(s, block, rank);
    hd_sample_ints(s, "pads", pads, 2 * rank);
    hd_sample_ints(s, "strides", strides, rank);
}

const hd_op hd_op_col2im = {
    .name = "Col2Im",
    .summary = "From columns, an image's shape and a block's: adds each block into its place in the image.",
    .flags = HD_OP_ONNX,
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs = HD_ATTRS(HD_INTS("dilations", NULL, 0), HD_INTS("pads", NULL, 0), HD_INTS("strides", NULL, 0)),
    .shape_reads = HD_IN(1) | HD_IN(2),
    .expand = col2im_expand,
    .sample = col2im_sample,
};

/* MaxUnpool. */

/* The smallest input that pools to x, which is what a transposed convolution makes of it. */
static hd_status unpooled_type(const hd_operation *is, const hd_type *x, hd_type *y, hd_error **err) {
    const hd_attr *sizes = hd_attr_of(is, "kernel_shape");
    if (x->rank < 3 || sizes->count != x->rank - 2)
        return hd_fail(err, HD_E_SHAPE, "'kernel_shape' must have a size for each spatial axis of %s",
                       hd_shape_text(x).text);
    hd_type plane = *x, kernel = {x->dtype, x->rank, {1, 1}};
    hd_window window;
    plane.dims[1] = 1;
    memcpy(kernel.dims + 2, sizes->ints, (size_t)sizes->count * sizeof *sizes->ints);
    HD_TRY(hd_conv_transpose_window(&(hd_operation){&hd_op_conv_transpose, is->attrs}, &plane, &kernel, &window,
                                    err));
    *y = hd_window_type(&window, HD_WINDOW_INPUT, x->dtype);
    y->dims[1] = x->dims[1];
    return hd_type_check(y, err);
}

static void max_unpool_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]), indices = hd_b_type(b, node->in[1]), y;
    HD_B_TRY(b, hd_check_shape(&indices, &x, "the indices", &b->error));
    HD_B_TRY(b, hd_node_input(node, 2) == HD_NONE
                    ? unpooled_type(&node->is, &x, &y, &b->error)
                    : hd_read_shape(hd_b_known(b, node->in[2]), x.dtype, &y, &b->error));
    hd_type list = HD_TYPE(x.dtype, hd_type_count(&x));
    hd_value places = hd_b_reshape(b, node->in[1], &list), values = hd_b_reshape(b, node->in[0], &list);
    hd_value zeros = hd_b_full(b, &HD_TYPE(x.dtype, hd_type_count(&y)), 0);
    out[0] = hd_b_reshape(b, hd_b_scatter(b, zeros, places, values, 0, "none"), &y);
}

static void max_unpool_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 4, 4), indices = x;
    int64_t window[] = {hd_draw(s, 1, 3), 2};
    indices.dtype = HD_INT64;
    hd_sample_input(s, x);
    hd_sample_between(s, indices, 0, (double)(hd_type_count(&x) * window[0] * window[1] - 1));
    if (hd_draw_flag(s))
        hd_sample_list(s, (int64_t[]){x.dims[0], x.dims[1], x.dims[2] * window[0], x.dims[3] * window[1] + 1},
                       4);
    hd_sample_ints(s, "kernel_shape", window, 2);
    hd_sample_ints(s, "strides", window, 2);
}

const hd_op hd_op_max_unpool = {
    .name = "MaxUnpool",
    .summary = "Zeros, with each element at the flat index that MaxPool gave. Input 3 may give the shape.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 3,
    .attrs = HD_ATTRS(HD_INTS("kernel_shape", NULL, 0), HD_INTS("pads", NULL, 0), HD_INTS("strides", NULL, 0)),
    .shape_reads = HD_IN(2),
    .expand = max_unpool_expand,
    .sample = max_unpool_sample,
};

/* LpPool. */

/* The mean of each window, with the padding made so wide that all have the same divisor, times that. */
static hd_value window_sums(hd_builder *b, const hd_operation *is, hd_value x) {
    hd_type type = hd_b_type(b, x);
    hd_window window;
    if (!hd_b_ok(b) || !hd_b_check(b, hd_pool_window(is, &type, &window, &b->error)))
        return HD_NONE;
    int64_t pads[2 * HD_MAX_RANK];
    double taps = 1;
    for (int i = 0; i < window.rank; i++) {
        const hd_window_axis *a = &window.axes[i];
        int64_t end = (a->output - 1) * a->stride + (a->kernel - 1) * a->dilation + 1;
        pads[i] = a->pad_before;
        pads[window.rank + i] = hd_max(end - a->pad_before - a->input, 0);
        taps *= (double)a->kernel;
    }
    const hd_attr *attrs =
        HD_ATTRS(*hd_attr_of(is, "kernel_shape"), *hd_attr_of(is, "strides"), *hd_attr_of(is, "dilations"),
                 HD_INTS("pads", pads, 2 * window.rank), HD_INT("count_include_pad", 1));
    return hd_b_scale(b, HD_APPLY_WITH(b, average_pool, attrs, x), taps);
}

static void lp_pool_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]);
    double p = (double)hd_int_attr(&node->is, "p");
    if (p < 1)
        hd_b_fail(b, HD_E_ARGUMENT, "'p' is %g; use 1 or more", p);
    HD_B_TRY(b, hd_check_dtype(&x, HD_FLOATS, &b->error));
    HD_B_TRY(b, hd_check_rank(&x, 2, "N x C x ...", &b->error));
    hd_value sizes = HD_APPLY(b, abs, hd_b_widen(b, node->in[0]));
    hd_value powers = HD_APPLY(b, pow, sizes, hd_b_scalar_like(b, sizes, p));
    hd_value sums = node->is.op == &hd_op_lp_pool
                        ? window_sums(b, &node->is, powers)
                        : hd_b_reduce(b, &hd_op_reduce_sum, powers, hd_axis_range(2, x.rank), true);
    hd_value is_positive = hd_b_above(b, sums, 0); /* the root's slope at zero is infinite */
    hd_value safe = HD_APPLY(b, where, is_positive, sums, hd_b_scalar_like(b, sums, 1));
    hd_value roots = HD_APPLY(b, pow, safe, hd_b_scalar_like(b, sums, 1 / p));
    out[0] = hd_b_cast(b, HD_APPLY(b, where, is_positive, roots, sums), x.dtype);
}

static void lp_pool_sample(hd_sample *s) {
    bool is_global = s->op == &hd_op_global_lp_pool;
    hd_sample_between(s, is_global ? hd_draw_type(s, 3, 5) : hd_sample_window(s, 2, true), -2, -0.1);
    hd_sample_int(s, "p", hd_draw(s, 1, 3));
    if (!is_global)
        hd_sample_int(s, "ceil_mode", hd_draw_flag(s));
}

const hd_op hd_op_lp_pool = {
    .name = "LpPool",
    .summary = "The p-norm of each window.",
    .flags = HD_OP_ONNX,
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = HD_ATTRS(HD_POOL_ATTRS, HD_INT("p", 2)),
    .expand = lp_pool_expand,
    .sample = lp_pool_sample,
};

const hd_op hd_op_global_lp_pool = {
    .name = "GlobalLpPool",
    .summary = "The p-norm of each channel of each sample.",
    .flags = HD_OP_ONNX,
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs = HD_ATTRS(HD_INT("p", 2)),
    .expand = lp_pool_expand,
    .sample = lp_pool_sample,
};
