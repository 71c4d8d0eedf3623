/* Position-sensitive pooling of regions into bins, each of which may be shifted. A bin is the mean of a grid of
 * samples, so its taps are the pairs of those down and across. The regions count as constants. */
#include "ops/interpolation.h"

enum { IMAGES, REGIONS, SHIFTS };
enum { MOST_BINS = 1024, MOST_SAMPLES = 64 }; /* along a side */

typedef struct pooling {
    hd_type x;
    hd_dtype dtype; /* of positions */
    int64_t regions, channels, bins, groups, parts, samples;
    int64_t classes; /* equal groups of the output's channels, each with shifts of its own */
} pooling;

static hd_status check_pooling(const hd_builder *b, const hd_node *node, pooling *p, hd_error **err) {
    const hd_type x = hd_b_type(b, node->in[IMAGES]), regions = hd_b_type(b, node->in[REGIONS]),
                  shifts = hd_b_type(b, hd_node_input(node, SHIFTS));
    HD_TRY(hd_check_known(&x, err));
    HD_TRY(hd_check_known(&regions, err));
    HD_TRY(hd_check_dtype(&x, HD_FLOATS, err));
    HD_TRY(hd_check_dtype(&regions, HD_FLOATS, err));
    HD_TRY(hd_check_shape(&regions, &HD_TYPE(regions.dtype, regions.dims[0], 5), "the regions", err));
    *p = (pooling){x,
                   hd_position_dtype(&x, &regions),
                   regions.dims[0],
                   hd_int_attr(&node->is, "output_dim"),
                   hd_int_attr(&node->is, "pooled_size"),
                   hd_int_attr(&node->is, "group_size"),
                   hd_int_attr(&node->is, "part_size"),
                   hd_int_attr(&node->is, "sample_per_part"),
                   1};
    p->parts = p->parts ? p->parts : p->bins;
    if (hd_min(hd_min(p->bins, p->groups), hd_min(p->parts, p->samples)) < 1 ||
        hd_max(hd_max(p->bins, p->groups), p->parts) > MOST_BINS || p->samples > MOST_SAMPLES)
        return hd_fail(
            err, HD_E_ARGUMENT,
            "'pooled_size', 'group_size' and 'part_size' must be 1 to %d, and 'sample_per_part' 1 to %d",
            MOST_BINS, MOST_SAMPLES);
    if (x.rank != 4 || hd_dims_product(&x, 1, 4) == 0 || x.dims[1] % (p->groups * p->groups) != 0 ||
        x.dims[1] / (p->groups * p->groups) != p->channels)
        return hd_fail(err, HD_E_SHAPE,
                       "the images are %s; they must be N x C x H x W, where C is 'output_dim' (%" PRId64
                       ") times the square of 'group_size' (%" PRId64 ")",
                       hd_shape_text(&x).text, p->channels, p->groups);
    if (hd_node_input(node, SHIFTS) != HD_NONE) {
        p->classes = hd_max(shifts.rank == 4 ? shifts.dims[1] / 2 : 1, 1);
        HD_TRY(hd_check_shape(&shifts, &HD_TYPE(x.dtype, p->regions, 2 * p->classes, p->parts, p->parts),
                              "the shifts", err));
    }
    if (p->channels % p->classes != 0)
        return hd_fail(err, HD_E_SHAPE,
                       "the %" PRId64 " pairs of shifts must divide 'output_dim', which is %" PRId64,
                       p->classes, p->channels);
    return hd_type_check(
        &HD_TYPE(x.dtype, hd_max(p->regions, 1), p->bins * p->bins, p->channels, 4 * p->samples * p->samples),
        err);
}

/* Values below are regions x bins down x bins across x classes x samples, or broadcast to that. */
static hd_type all_samples(const pooling *p) {
    return HD_TYPE(p->dtype, p->regions, p->bins, p->bins, p->classes, p->samples);
}

static hd_value count_along(hd_builder *b, const pooling *p, int axis) {
    hd_type all = all_samples(p);
    return hd_b_positions(b, &all, axis);
}

static hd_value divided(hd_builder *b, hd_value x, int64_t divisor) {
    return HD_APPLY(b, div, x, hd_b_scalar_like(b, x, (double)divisor));
}

static hd_value region_column(hd_builder *b, const hd_node *node, const pooling *p, int column) {
    hd_value values = hd_b_slice(b, HD_APPLY(b, stop_gradient, node->in[REGIONS]), 1, column, column + 1);
    return hd_b_cast(b, hd_b_reshape(b, values, &HD_TYPE(p->dtype, p->regions, 1, 1, 1, 1)), p->dtype);
}

/* A corner, rounded half away from zero to whole pixels of the picture, as an edge in the map. */
static hd_value edge(hd_builder *b, const hd_node *node, hd_value corner, int extra) {
    hd_value whole = HD_APPLY(b, floor, hd_b_shift(b, HD_APPLY(b, abs, corner), 0.5));
    whole = hd_b_shift(b, HD_APPLY(b, mul, whole, HD_APPLY(b, sign, corner)), extra);
    return hd_b_shift(b, hd_b_scale(b, whole, hd_real_attr(&node->is, "spatial_scale")), -0.5);
}

/* As a share of the region's size. `axis` is 0 for down and 1 for across. */
static hd_value shift_of_bins(hd_builder *b, const hd_node *node, const pooling *p, int axis) {
    hd_value shifts = hd_b_cast(b, node->in[SHIFTS], p->dtype);
    shifts = hd_b_reshape(b, shifts, &HD_TYPE(p->dtype, p->regions, p->classes, 2, p->parts, p->parts));
    shifts = hd_b_transpose(b, hd_b_slice(b, shifts, 2, 1 - axis, 2 - axis), (int64_t[]){0, 3, 4, 1, 2}, 5);
    hd_value part = divided(b, hd_b_scale(b, hd_b_indices(b, p->bins), (double)p->parts), p->bins);
    for (int i = 1; p->parts != p->bins && i <= 2; i++)
        shifts = HD_APPLY_WITH(b, gather, HD_ATTRS(HD_INT("axis", i)), shifts, part);
    return hd_b_scale(b, shifts, hd_real_attr(&node->is, "trans_std"));
}

static hd_value sample_positions(hd_builder *b, const hd_node *node, const pooling *p, int axis) {
    hd_value start = edge(b, node, region_column(b, node, p, 2 - axis), 0);
    hd_value length = HD_APPLY(b, sub, edge(b, node, region_column(b, node, p, 4 - axis), 1), start);
    length = HD_APPLY(b, max, length, hd_b_scalar(b, p->dtype, 0.1));
    hd_value bin = divided(b, length, p->bins), number = hd_b_cast(b, count_along(b, p, 1 + axis), p->dtype);
    start = HD_APPLY(b, add, HD_APPLY(b, mul, number, bin), start);
    if (hd_node_input(node, SHIFTS) != HD_NONE)
        start = HD_APPLY(b, add, start, HD_APPLY(b, mul, shift_of_bins(b, node, p, axis), length));
    number = hd_b_cast(b, count_along(b, p, 4), p->dtype);
    return HD_APPLY(b, add, start, HD_APPLY(b, mul, number, divided(b, bin, p->samples)));
}

static hd_value by_bins(hd_builder *b, const pooling *p, hd_value x) {
    hd_type all = all_samples(p);
    all.dims[4] = hd_b_type(b, x).dims[4];
    return hd_b_reshape(b, hd_b_expand(b, x, &all),
                        &HD_TYPE(p->dtype, p->regions, p->bins * p->bins * p->classes, all.dims[4]));
}

/* A sample over half a pixel outside the image does not count. One on a pixel's centre has that pixel twice,
 * and so no slope. */
static hd_taps taps_along(hd_builder *b, const hd_node *node, const pooling *p, int axis) {
    const double last = (double)p->x.dims[2 + axis] - 1;
    hd_value position = sample_positions(b, node, p, axis);
    hd_value counts = HD_APPLY(b, equal, hd_b_clip_between(b, position, -0.5, last + 0.5), position);
    position = hd_b_mask(b, counts, hd_b_clip_between(b, position, 0, last));
    hd_value share = hd_b_cast(b, counts, p->dtype);
    hd_value total = hd_b_reduce(b, &hd_op_reduce_sum, share, 1U << 4, true);
    share = HD_APPLY(b, div, share, HD_APPLY(b, max, total, hd_b_scalar(b, p->dtype, 1)));
    hd_value pixels[2] = {HD_APPLY(b, floor, position)}, weights[2];
    pixels[1] = HD_APPLY(b, ceil, position);
    weights[1] = HD_APPLY(b, mul, HD_APPLY(b, sub, position, pixels[0]), share);
    weights[0] = HD_APPLY(b, sub, share, weights[1]);
    hd_value indices = by_bins(b, p, hd_b_cast(b, hd_b_concat(b, 4, pixels, 2), HD_INT64));
    return (hd_taps){indices, by_bins(b, p, hd_b_concat(b, 4, weights, 2))};
}

/* The maps are ordered by image, class, group down and group across. */
static hd_value map_of_bins(hd_builder *b, const hd_node *node, const pooling *p) {
    hd_value image = hd_b_clip_between(b, region_column(b, node, p, 0), -1, (double)p->x.dims[0]);
    hd_value map = hd_b_scale(b, hd_b_cast(b, image, HD_INT64), (double)p->classes);
    map = HD_APPLY(b, add, map, count_along(b, p, 3));
    for (int axis = 1; axis <= 2; axis++) {
        hd_value group = divided(b, hd_b_scale(b, count_along(b, p, axis), (double)p->groups), p->bins);
        map = HD_APPLY(b, add, hd_b_scale(b, map, (double)p->groups), group);
    }
    return by_bins(b, p, map);
}

static void deform_roi_pool_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    pooling p = {.classes = 1};
    HD_B_TRY(b, check_pooling(b, node, &p, &b->error));
    hd_taps taps = {.indices = map_of_bins(b, node, &p)};
    for (int axis = 0; axis < 2; axis++)
        taps = hd_b_join_taps(b, taps, taps_along(b, node, &p, axis), p.x.dims[2 + axis]);
    const int64_t maps = p.x.dims[0] * p.classes, columns = p.channels / p.classes,
                  pixels = p.groups * p.groups * p.x.dims[2] * p.x.dims[3];
    hd_value table = hd_b_reshape(b, node->in[IMAGES], &HD_TYPE(p.x.dtype, maps, columns, pixels));
    table = hd_b_reshape(b, hd_b_swap_last_axes(b, table, 3), &HD_TYPE(p.x.dtype, maps * pixels, columns));
    hd_value bins = hd_b_reshape(b, hd_b_read_taps(b, table, taps),
                                 &HD_TYPE(p.x.dtype, p.regions, p.bins, p.bins, p.channels));
    out[0] = hd_b_transpose(b, bins, (int64_t[]){0, 3, 1, 2}, 4);
}

static void deform_roi_pool_sample(hd_sample *s) {
    const int64_t images = hd_draw(s, 1, 2), classes = hd_draw(s, 1, 2), channels = classes * hd_draw(s, 1, 3),
                  groups = hd_draw(s, 1, 2), parts = hd_draw(s, 1, 3);
    double regions[15];
    for (int i = 0; i < 15; i++)
        regions[i] =
            i % 5 == 0 ? (double)hd_draw(s, 0, images - 1) : hd_draw_real(s, -2, 4) + (i % 5 > 2 ? 4 : 0);
    hd_sample_input(s, HD_TYPE(s->real, images, channels * groups * groups, hd_draw(s, 1, 5), 4));
    hd_sample_constant(s, HD_TYPE(s->real, 3, 5), regions);
    if (hd_draw_flag(s))
        hd_sample_input(s, HD_TYPE(s->real, 3, 2 * classes, parts, parts));
    hd_sample_int(s, "output_dim", channels);
    hd_sample_int(s, "group_size", groups);
    hd_sample_int(s, "pooled_size", hd_draw(s, 1, 3));
    hd_sample_int(s, "part_size", parts);
    hd_sample_int(s, "sample_per_part", hd_draw(s, 1, 3));
    hd_sample_real(s, "spatial_scale", hd_draw_real(s, 0.5, 1));
    hd_sample_real(s, "trans_std", 0.1);
}

const hd_op hd_op_deform_roi_pool = {
    .name = "DeformRoiPool",
    .summary =
        "From images, rows [image, x1, y1, x2, y2] and optional shifts of the bins: position-sensitive means "
        "of interpolated samples.",
    .flags = HD_OP_FIXES_SIZES,
    .min_inputs = 2,
    .max_inputs = 3,
    .attrs = HD_ATTRS(HD_INT("group_size", 1), HD_INT("output_dim", 0), HD_INT("part_size", 0),
                      HD_INT("pooled_size", 1), HD_INT("sample_per_part", 1), HD_REAL("spatial_scale", 1),
                      HD_REAL("trans_std", 0)),
    .expand = deform_roi_pool_expand,
    .sample = deform_roi_pool_sample,
};
