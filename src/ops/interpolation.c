#include "ops/interpolation.h"

/* The coefficients start with the highest. */
static hd_value cubic(hd_builder *b, hd_value x, const double coefficients[4]) {
    hd_value y = hd_b_scale(b, x, coefficients[0]);
    for (int i = 1; i < 3; i++)
        y = HD_APPLY(b, mul, hd_b_shift(b, y, coefficients[i]), x);
    return hd_b_shift(b, y, coefficients[3]);
}

/* The taps along one axis, whose places are not yet held to the image. */
static hd_taps taps_around(hd_builder *b, hd_value position, int mode) {
    static const int64_t offsets[] = {-1, 0, 1, 2}, sides[] = {1, 1, -1, -1};
    static const double a = -0.75;
    hd_type type = hd_b_type(b, position);
    position = hd_b_clip_between(b, position, -0x1p48, 0x1p48);
    hd_value base =
        hd_b_apply(b, (hd_operation){mode == HD_NEAREST ? &hd_op_round : &hd_op_floor, NULL}, &position, 1);
    hd_value whole = hd_b_cast(b, base, HD_INT64);
    if (mode == HD_NEAREST)
        return (hd_taps){whole, hd_b_full(b, &type, 1)};
    int first = mode == HD_LINEAR, count = mode == HD_LINEAR ? 2 : 4;
    hd_value steps = hd_b_ints(b, offsets + first, count), fraction = HD_APPLY(b, sub, position, base);
    hd_value distance = HD_APPLY(b, sub, fraction, hd_b_cast(b, steps, type.dtype));
    distance = HD_APPLY(b, mul, distance, hd_b_cast(b, hd_b_ints(b, sides + first, count), type.dtype));
    hd_taps t = {.indices = HD_APPLY(b, add, whole, steps)};
    if (mode == HD_LINEAR) {
        t.weights = HD_APPLY(b, sub, hd_b_scalar(b, type.dtype, 1), distance);
        return t;
    }
    hd_value is_near = hd_b_cast(b, hd_b_ints(b, (int64_t[]){0, 1, 1, 0}, 4), HD_BOOL);
    hd_value near = cubic(b, distance, (double[]){a + 2, -a - 3, 0, 1});
    t.weights = HD_APPLY(b, where, is_near, near, cubic(b, distance, (double[]){a, -5 * a, 8 * a, -4 * a}));
    return t;
}

static hd_taps hold_inside(hd_builder *b, hd_taps t, int64_t size, const hd_interpolation *how) {
    if (how->padding == HD_REFLECTION && size > 1) {
        int64_t period = 2 * (size - how->align_corners);
        hd_value phase = HD_APPLY(b, mod, t.indices, hd_b_scalar(b, HD_INT64, (double)period));
        hd_value mirror = hd_b_scalar(b, HD_INT64, (double)(period - !how->align_corners));
        return (hd_taps){HD_APPLY(b, min, phase, HD_APPLY(b, sub, mirror, phase)), t.weights};
    }
    hd_value inside = hd_b_clip_between(b, t.indices, 0, (double)size - 1);
    if (how->padding == HD_ZEROS)
        t.weights = hd_b_mask(b, HD_APPLY(b, equal, inside, t.indices), t.weights);
    return (hd_taps){inside, t.weights};
}

static hd_value pair_up(hd_builder *b, const hd_op *op, hd_value so_far, hd_value next) {
    hd_type x = hd_b_type(b, so_far), y = hd_b_type(b, next);
    so_far = hd_b_reshape(b, so_far, &HD_TYPE(x.dtype, x.dims[0], x.dims[1], x.dims[2], 1));
    next = hd_b_reshape(b, next, &HD_TYPE(y.dtype, y.dims[0], y.dims[1], 1, y.dims[2]));
    hd_value pairs = hd_b_apply(b, (hd_operation){op, NULL}, HD_VALUES(so_far, next));
    hd_type both = hd_b_type(b, pairs);
    return hd_b_reshape(b, pairs, &HD_TYPE(y.dtype, both.dims[0], both.dims[1], x.dims[2] * y.dims[2]));
}

hd_taps hd_b_join_taps(hd_builder *b, hd_taps so_far, hd_taps next, int64_t size) {
    hd_value indices = pair_up(b, &hd_op_add, hd_b_scale(b, so_far.indices, (double)size), next.indices);
    return (hd_taps){indices, so_far.weights == HD_NONE ? next.weights
                                                        : pair_up(b, &hd_op_mul, so_far.weights, next.weights)};
}

hd_value hd_b_read_taps(hd_builder *b, hd_value table, hd_taps taps) {
    hd_type rows = hd_b_type(b, table), t = hd_b_type(b, taps.weights);
    hd_type listed = HD_TYPE(t.dtype, t.dims[0] * t.dims[1], t.dims[2]);
    hd_value indices = hd_b_reshape(b, taps.indices, &listed), weights = hd_b_reshape(b, taps.weights, &listed);
    hd_value sums = HD_APPLY(b, weighted_rows, hd_b_cast(b, table, t.dtype), indices, weights);
    return hd_b_cast(b, hd_b_reshape(b, sums, &HD_TYPE(t.dtype, t.dims[0], t.dims[1], rows.dims[1])),
                     rows.dtype);
}

static hd_value is_inside(hd_builder *b, hd_value position, int64_t size) {
    hd_value has_begun = HD_APPLY(b, greater_or_equal, position, hd_b_scalar_like(b, position, 0));
    hd_value end = hd_b_scalar_like(b, position, (double)size);
    return HD_APPLY(b, and, has_begun, HD_APPLY(b, less, position, end));
}

hd_value hd_b_interpolate(hd_builder *b, hd_value images, const hd_value positions[],
                          const hd_interpolation *how) {
    hd_type x = hd_b_type(b, images), points = hd_b_type(b, positions[0]);
    hd_taps all = {.indices = hd_b_positions(b, &points, 0)};
    for (int axis = 2; axis < x.rank; axis++) {
        hd_value position = positions[axis - 2];
        hd_taps t = hold_inside(b, taps_around(b, position, how->mode), x.dims[axis], how);
        if (how->padding == HD_INNER_BORDER)
            t.weights = hd_b_mask(b, is_inside(b, position, x.dims[axis]), t.weights);
        all = hd_b_join_taps(b, all, t, x.dims[axis]);
    }
    if (how->fields > 1) {
        hd_value fields = hd_b_scalar(b, HD_INT64, (double)how->fields);
        hd_value field = HD_APPLY(b, mod, hd_b_positions(b, &points, 1), fields);
        all.indices = HD_APPLY(b, add, HD_APPLY(b, mul, all.indices, fields), field);
    }
    int64_t pixels = hd_dims_product(&x, 2, x.rank);
    hd_value rows =
        hd_b_swap_last_axes(b, hd_b_reshape(b, images, &HD_TYPE(x.dtype, x.dims[0], x.dims[1], pixels)), 3);
    rows = hd_b_reshape(b, rows, &HD_TYPE(x.dtype, x.dims[0] * pixels * how->fields, x.dims[1] / how->fields));
    return hd_b_read_taps(b, rows, all);
}
