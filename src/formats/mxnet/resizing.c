/* Enlarging, resizing and warping images. */
#include <string.h>

#include "formats/mxnet/site.h"

static hd_value resized(const hd_mx_site *s, hd_value x, hd_value size, const hd_attr *how) {
    hd_value shape = hd_b_concat(s->b, 0, HD_VALUES(hd_b_sizes(s->b, x, 0, 2), size));
    return HD_APPLY_WITH(s->b, resize, how, x, HD_NONE, HD_NONE, shape);
}

/* No interpolation, but a transposed convolution of each channel, whose weights are stored. */
static hd_value enlarge_by_weights(hd_mx_site *s, int64_t scale) {
    int64_t channels = s->from.dims[1], side = 2 * scale - scale % 2, pad = scale / 2;
    hd_value weights = hd_mx_weight(s, 1, "kernel", &HD_TYPE(s->from.dtype, channels, 1, side, side));
    const int64_t strides[] = {scale, scale}, pads[] = {pad, pad, pad, pad};
    const hd_attr *attrs =
        HD_ATTRS(HD_INTS("strides", strides, 2), HD_INTS("pads", pads, 4), HD_INT("group", channels));
    return HD_APPLY_WITH(s->b, conv_transpose, attrs, s->x, weights);
}

static bool is_nearest(const hd_mx_node *node) {
    const char *how = hd_mx_attr(node, "sample_type");
    return how && strcmp(how, "nearest") == 0;
}

static void up_sampling(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_IMAGES(s);
    int64_t scale = hd_mx_count(s, "scale", HD_MX_REQUIRED);
    if (hd_mx_choice(s, "sample_type", "nearest bilinear", NULL) == 1) {
        s->out[0] = enlarge_by_weights(s, scale);
        return;
    }
    const hd_attr *how =
        HD_ATTRS(HD_TEXT("coordinate_transformation_mode", "asymmetric"), HD_TEXT("nearest_mode", "floor"));
    hd_value *in = hd_mx_inputs(s);
    if (!in)
        return;
    in[0] = HD_APPLY_WITH(b, resize, how, s->x, HD_NONE, HD_REALS_OF(b, 1, 1, (double)scale, (double)scale));
    int count = s->node->in_count;
    for (int i = 1; i < count; i++)
        in[i] = resized(s, in[i], hd_b_sizes(b, in[0], 2, 4), how);
    bool adds = hd_mx_choice(s, "multi_input_mode", "concat sum", "concat") == 1;
    s->out[0] = count == 1 ? in[0]
                : adds     ? hd_b_apply(b, (hd_operation){&hd_op_sum, NULL}, in, count)
                           : hd_b_concat(b, 1, in, count);
}

static hd_value scaled_size(const hd_mx_site *s, hd_value size) {
    hd_value factors = HD_REALS_OF(s->b, hd_mx_real(s, "scale_height", NAN), hd_mx_real(s, "scale_width", NAN));
    return hd_mx_as_indices(s, HD_APPLY(s->b, mul, hd_b_cast(s->b, size, HD_FLOAT32), factors));
}

static hd_value wanted_size(hd_mx_site *s) {
    enum { SIZE, LIKE, ODD_SCALE, EVEN_DOWN, EVEN_UP, ODD_DOWN, ODD_UP };
    hd_builder *b = s->b;
    int mode =
        hd_mx_choice(s, "mode", "size like odd_scale to_even_down to_even_up to_odd_down to_odd_up", "size");
    if (mode == LIKE)
        return hd_b_sizes(b, hd_mx_input(s, 1), 2, 4);
    if (mode == SIZE && !hd_mx_attr(s->node, "scale_height"))
        return HD_SIZES(b, hd_mx_count(s, "height", 1), hd_mx_count(s, "width", 1));
    hd_value size = hd_b_sizes(b, s->x, 2, 4), odd = HD_APPLY(b, mod, size, HD_SIZES(b, 2));
    hd_value even = HD_APPLY(b, sub, size, odd);
    if (mode == SIZE)
        return scaled_size(s, size);
    if (mode == ODD_SCALE)
        return HD_APPLY(b, add, scaled_size(s, even), odd);
    hd_value base = mode == EVEN_UP || mode == ODD_DOWN ? HD_APPLY(b, add, size, odd) : even;
    return hd_b_shift(b, base, mode == ODD_UP ? 1 : mode == ODD_DOWN ? -1 : 0);
}

static void bilinear_resize(hd_mx_site *s) {
    HD_MX_NEEDS_IMAGES(s);
    const char *coordinates = hd_mx_flag(s, "align_corners", true) ? "align_corners" : "pytorch_half_pixel";
    s->out[0] =
        resized(s, s->x, wanted_size(s),
                HD_ATTRS(HD_TEXT("mode", "linear"), HD_TEXT("coordinate_transformation_mode", coordinates)));
}

/* For a height and a width: 1 x 2 x H x W, the column and the row of each pixel. */
static hd_value pixel_places(const hd_mx_site *s, hd_value size) {
    hd_builder *b = s->b;
    hd_value planes[2];
    for (int i = 0; i < 2; i++) {
        planes[i] = hd_b_trail(b, hd_b_range(b, hd_b_slice(b, size, 0, 1 - i, 2 - i)), i);
        planes[i] = HD_APPLY(b, expand, planes[i], size);
        planes[i] = HD_APPLY(b, unsqueeze, planes[i], HD_SIZES(b, 0, 1));
    }
    return hd_b_cast(b, hd_b_concat(b, 1, planes, 2), s->from.dtype);
}

/* From pixels to -1 .. 1. */
static hd_value centred(const hd_mx_site *s, hd_value places, hd_value size) {
    hd_builder *b = s->b;
    hd_value sides = hd_b_cast(b, HD_APPLY(b, gather, size, HD_SIZES(b, 1, 0)), s->from.dtype);
    hd_value halves = hd_b_trail(b, hd_b_scale(b, hd_b_shift(b, sides, -1), 0.5), 2);
    return hd_b_shift(b, HD_APPLY(b, div, places, halves), -1);
}

static hd_value affine_grid(const hd_mx_site *s, hd_value matrices) {
    hd_builder *b = s->b;
    hd_mx_tuple target = hd_mx_each(s, "target_shape", 2, 1, HD_MX_REQUIRED);
    hd_value size = hd_b_ints(b, target.at, 2), points = centred(s, pixel_places(s, size), size);
    points = HD_RESHAPE(b, points, HD_SIZES(b, 2, -1));
    hd_value one = hd_mx_number(s, 1);
    points = HD_APPLY(b, pad, points, HD_SIZES(b, 0, 0, 1, 0), one);
    hd_value moved = HD_APPLY(b, mat_mul, HD_RESHAPE(b, matrices, HD_SIZES(b, 0, 2, 3)), points);
    return HD_RESHAPE(b, moved, HD_SIZES(b, 0, 2, target.at[0], target.at[1]));
}

static void grid_generator(hd_mx_site *s) {
    if (hd_mx_choice(s, "transform_type", "affine warp", NULL) == 0) {
        s->out[0] = affine_grid(s, s->x);
        return;
    }
    HD_MX_NEEDS_IMAGES(s);
    hd_value size = hd_b_sizes(s->b, s->x, 2, 4);
    s->out[0] = centred(s, HD_APPLY(s->b, add, s->x, pixel_places(s, size)), size);
}

static void sampler(hd_mx_site *s) {
    HD_MX_NEEDS_IMAGES(s);
    hd_value grid = s->node->type->variant
                        ? affine_grid(s, hd_mx_input_like(s, 1, &HD_TYPE(HD_FLOAT32, s->from.dims[0], 6)))
                        : hd_mx_input(s, 1);
    s->out[0] = HD_APPLY_WITH(s->b, grid_sample, HD_ATTRS(HD_INT("align_corners", 1)), s->x,
                              HD_MX_PERMUTE(s->b, grid, 0, 2, 3, 1));
}

const hd_mx_type hd_mx_resizing_types[] = {
    {"UpSampling", up_sampling, {1, HD_MX_MANY}, .weights = HD_IN(1), .lacks_weights = is_nearest},
    {"_contrib_BilinearResize2D", bilinear_resize, .inputs = {1, 2}},
    {"GridGenerator", grid_generator, .inputs = {1, 1}},
    {"BilinearSampler", sampler, {2, 2}, .variant = 0},
    {"SpatialTransformer", sampler, {2, 2}, .variant = 1},
    {0}};
