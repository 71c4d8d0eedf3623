/* Resize becomes a Gather or a Resample for each axis that changes; see resample.h. */
#include "ops/check.h"
#include "ops/compose.h"
#include "ops/loops.h"
#include "ops/sample.h"

enum { ROI = 1, SCALES, SIZES };
enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, TF_NEAREST, CROP };
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
static const char *const mappings[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};

#define LARGEST_SIZE 0x1p31

typedef struct resized_axis {
    int axis;
    int64_t input, output;
    double scale, roi_start, roi_end;
} resized_axis;

typedef struct resizing {
    int mode, mapping, rounding, policy, count;
    bool antialias, exclude_outside;
    double cubic_a;
    resized_axis axes[HD_MAX_RANK];
} resizing;

static hd_status read_attributes(const hd_operation *is, const hd_type *x, resizing *r, hd_error **err) {
    *r = (resizing){.antialias = hd_int_attr(is, "antialias") != 0,
                    .exclude_outside = hd_int_attr(is, "exclude_outside") != 0,
                    .cubic_a = hd_real_attr(is, "cubic_coeff_a")};
    HD_TRY(hd_resolve_choice(is, "mode", modes, &r->mode, err));
    HD_TRY(hd_resolve_choice(is, "coordinate_transformation_mode", mappings, &r->mapping, err));
    HD_TRY(hd_resolve_choice(is, "nearest_mode", roundings, &r->rounding, err));
    HD_TRY(hd_resolve_choice(is, "keep_aspect_ratio_policy", policies, &r->policy, err));
    hd_int_list axes;
    HD_TRY(hd_resolve_axes_or_all(is, x->rank, &axes, err));
    r->count = axes.count;
    for (int i = 0; i < r->count; i++)
        r->axes[i] = (resized_axis){.axis = (int)axes.at[i], .input = x->dims[axes.at[i]], .roi_end = 1};
    return HD_OK;
}

static int64_t length_of(const hd_view *list) {
    return list ? hd_type_count(&list->type) : 0;
}

/* The one scale that keeps the aspect ratio. */
static double common_scale(const resizing *r, const hd_view *sizes) {
    double common = NAN;
    for (int i = 0; i < r->count; i++)
        common =
            (r->policy == NOT_LARGER ? fmin : fmax)(common, hd_get_real(sizes, i) / (double)r->axes[i].input);
    return common;
}

static hd_status read_sizes(const hd_view *roi, const hd_view *scales, const hd_view *sizes, resizing *r,
                            hd_error **err) {
    bool by_size = length_of(sizes) > 0, crops = r->mapping == CROP && length_of(roi) > 0;
    if (length_of(by_size ? sizes : scales) != r->count || (by_size && length_of(scales) > 0))
        return hd_fail(err, HD_E_SHAPE,
                       "it has %" PRId64 " scales and %" PRId64 " sizes; give %d of just one kind",
                       length_of(scales), length_of(sizes), r->count);
    if (crops && length_of(roi) != 2 * r->count)
        return hd_fail(err, HD_E_SHAPE, "'roi' has %" PRId64 " values; give %d", length_of(roi), 2 * r->count);
    for (int i = 0; i < r->count; i++) {
        resized_axis *a = &r->axes[i];
        double input = (double)a->input, output;
        if (crops) {
            a->roi_start = hd_get_real(roi, i);
            a->roi_end = hd_get_real(roi, r->count + i);
        }
        if (!by_size) { /* in float32, as the scales are: 10 times 0.7 must be 7 */
            a->scale = hd_get_real(scales, i);
            output = floorf((float)a->scale * (float)input);
        } else if (r->policy == STRETCH) {
            output = hd_get_real(sizes, i);
            a->scale = output == input ? 1 : output / input;
        } else {
            a->scale = common_scale(r, sizes);
            output = round(a->scale * input);
        }
        if (!(output >= 0 && output <= LARGEST_SIZE) || (output > 0 && input == 0) ||
            !isfinite(a->roi_end - a->roi_start))
            return hd_fail(err, HD_E_SHAPE,
                           "axis %d cannot go from size %g to %g; check the scales, sizes and 'roi'", a->axis,
                           input, output);
        a->output = (int64_t)output;
    }
    return HD_OK;
}

/* Where element o of the result lies in the input. */
static double coordinate(const resizing *r, const resized_axis *a, int64_t o) {
    double at = (double)o, last = (double)a->input - 1, steps = (double)a->output - 1;
    double centred = (at + 0.5) / a->scale - 0.5;
    switch (r->mapping) {
    case SYMMETRIC:
        return centred + ((double)a->input - (double)a->output / a->scale) / 2;
    case PYTORCH:
        return steps > 0 ? centred : 0;
    case ALIGN_CORNERS:
        return steps > 0 ? at * last / steps : 0;
    case ASYMMETRIC:
        return at / a->scale;
    case TF_NEAREST:
        return centred + 0.5;
    case CROP:
        return a->roi_start * last + (a->roi_end - a->roi_start) * (steps > 0 ? at * last / steps : last / 2);
    default:
        return centred;
    }
}

static int64_t nearest_inside(const resized_axis *a, double place) {
    return (int64_t)fmin(fmax(place, 0), (double)a->input - 1);
}

/* A scale is inexact, so the coordinate is first rounded to float32: exact halves and wholes stay so. */
static int64_t nearest(const resizing *r, const resized_axis *a, int64_t o) {
    double x = a->input < 1 << 20 ? (float)coordinate(r, a, o) : coordinate(r, a, o);
    const double rounded[] = {
        [PREFER_FLOOR] = ceil(x - 0.5), [PREFER_CEIL] = floor(x + 0.5), [FLOOR] = floor(x), [CEIL] = ceil(x)};
    return nearest_inside(a, rounded[r->rounding]);
}

static double filter(const resizing *r, double distance) {
    double d = fabs(distance), a = r->cubic_a;
    if (r->mode == LINEAR)
        return fmax(1 - d, 0);
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

/* Antialiasing widens the filter by as much as the axis shrinks. */
static double filter_width(const resizing *r, const resized_axis *a) {
    return r->antialias && a->scale < 1 && a->output > 0 ? 1 / a->scale : 1;
}

static void fill_taps(const resizing *r, const resized_axis *a, int64_t o, int64_t taps, int64_t indices[],
                      double weights[]) {
    int64_t behind = taps / 2 - 1;
    double x = coordinate(r, a, o), first = floor(x) - (double)behind, sum = 0;
    for (int64_t t = 0; t < taps; t++) {
        double place = first + (double)t;
        indices[t] = nearest_inside(a, place);
        weights[t] =
            r->exclude_outside && place != (double)indices[t] ? 0 : filter(r, (place - x) / filter_width(r, a));
        sum += weights[t];
    }
    for (int64_t t = 0; t < taps && sum != 0; t++)
        weights[t] /= sum;
}

static hd_value resize_axis(hd_builder *b, const resizing *r, const resized_axis *a, hd_value x) {
    const hd_attr *along = HD_ATTRS(HD_INT("axis", a->axis));
    if (r->mode == NEAREST && !hd_is_float(hd_b_type(b, x).dtype)) {
        hd_tensor *picks = hd_b_new_tensor(b, &HD_TYPE(HD_INT64, a->output));
        for (int64_t o = 0; picks && o < a->output; o++)
            hd_set_integer(&picks->view, o, nearest(r, a, o));
        return HD_APPLY_WITH(b, gather, along, x, hd_b_give_constant(b, picks));
    }
    int64_t taps = r->mode == NEAREST ? 1 : 2 * (int64_t)ceil((r->mode == CUBIC ? 2 : 1) * filter_width(r, a));
    hd_tensor *indices = hd_b_new_tensor(b, &HD_TYPE(HD_INT64, a->output, taps));
    hd_tensor *weights = hd_b_new_tensor(b, &HD_TYPE(HD_FLOAT64, a->output, taps));
    for (int64_t o = 0; indices && weights && o < a->output; o++) {
        int64_t *places = (int64_t *)hd_view_data(&indices->view) + o * taps;
        double *shares = (double *)hd_view_data(&weights->view) + o * taps;
        if (r->mode == NEAREST) {
            *places = nearest(r, a, o);
            *shares = 1;
        } else {
            fill_taps(r, a, o, taps, places, shares);
        }
    }
    hd_value kept = hd_b_give_constant(b, indices);
    return HD_APPLY_WITH(b, resample, along, x, kept, hd_b_give_constant(b, weights));
}

/* Puts the value wherever a crop reaches beyond the input. */
static hd_value extrapolate(hd_builder *b, const resizing *r, const resized_axis *a, hd_value y, double value) {
    hd_type shape = {HD_BOOL, hd_b_type(b, y).rank - a->axis, {a->output}};
    for (int i = 1; i < shape.rank; i++)
        shape.dims[i] = 1;
    hd_tensor *inside = hd_b_new_tensor(b, &shape);
    for (int64_t o = 0; inside && o < a->output; o++)
        hd_set_integer(&inside->view, o,
                       coordinate(r, a, o) >= 0 && coordinate(r, a, o) <= (double)a->input - 1);
    hd_value mask = hd_b_give_constant(b, inside);
    return HD_APPLY(b, where, mask, y, hd_b_scalar_like(b, y, value));
}

static hd_value back_to_integers(hd_builder *b, hd_value y, hd_dtype dtype) {
    double span = ldexp(1, 8 * (int)hd_dtype_size(dtype)), least = hd_is_signed_integer(dtype) ? -span / 2 : 0;
    return hd_b_cast(b, hd_b_clip_between(b, HD_APPLY(b, round, y), least, least + span - 1), dtype);
}

static void resize_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]);
    resizing r;
    HD_B_TRY(b, read_attributes(&node->is, &x, &r, &b->error));
    HD_B_TRY(b, read_sizes(hd_b_known(b, hd_node_input(node, ROI)), hd_b_known(b, hd_node_input(node, SCALES)),
                           hd_b_known(b, hd_node_input(node, SIZES)), &r, &b->error));
    bool through_reals = r.mode != NEAREST && hd_is_integer(x.dtype);
    hd_value y = through_reals ? hd_b_cast(b, node->in[0], HD_FLOAT64) : node->in[0];
    y = r.mode == NEAREST ? y : hd_b_widen(b, y);
    /* The last axis has the shortest runs, so it goes while there are fewest of them in an enlargement. */
    for (int i = r.count - 1; i >= 0; i--) {
        const resized_axis *a = &r.axes[i];
        if (a->scale != 1 || a->output != a->input || a->roi_start != 0 || a->roi_end != 1)
            y = resize_axis(b, &r, a, y);
    }
    for (int i = 0; i < r.count && hd_b_ok(b); i++)
        if (fmin(r.axes[i].roi_start, r.axes[i].roi_end) < 0 ||
            fmax(r.axes[i].roi_start, r.axes[i].roi_end) > 1)
            y = extrapolate(b, &r, &r.axes[i], y, hd_real_attr(&node->is, "extrapolation_value"));
    out[0] = through_reals ? back_to_integers(b, y, x.dtype) : hd_b_narrow(b, y, node->in[0]);
}

static void resize_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 1, 4);
    int64_t axes[HD_MAX_RANK];
    int count = hd_draw_axes(s, x.rank, axes);
    bool by_size = hd_draw_flag(s);
    double roi[HD_SAMPLE_LIST] = {0}, amounts[HD_SAMPLE_LIST] = {0};
    for (int i = 0; i < count; i++) {
        roi[i] = hd_draw_real(s, -0.2, 0.4);
        roi[count + i] = hd_draw_real(s, 0.6, 1.2);
        amounts[i] = by_size ? (double)hd_draw(s, 1, 7) : hd_draw_real(s, 1, 2.5);
    }
    hd_sample_input(s, x);
    hd_sample_constant(s, HD_TYPE(HD_FLOAT32, 2 * count), roi);
    if (by_size)
        hd_sample_absent(s);
    hd_sample_constant(s, HD_TYPE(by_size ? HD_INT64 : HD_FLOAT32, count), amounts);
    hd_sample_ints(s, "axes", axes, count);
    hd_sample_text(s, "mode", hd_draw_choice(s, modes));
    hd_sample_text(s, "coordinate_transformation_mode", hd_draw_choice(s, mappings));
    hd_sample_text(s, "nearest_mode", hd_draw_choice(s, roundings));
    hd_sample_int(s, "antialias", hd_draw_flag(s));
    hd_sample_int(s, "exclude_outside", hd_draw_flag(s));
}

const hd_op hd_op_resize = {
    .name = "Resize",
    .summary = "Resizes by scales or to sizes, with nearest, linear or cubic interpolation along any axes.",
    .flags = HD_OP_ONNX,
    .min_inputs = 1,
    .max_inputs = 4,
    .attrs = HD_ATTRS(HD_INT("antialias", 0), HD_INTS("axes", NULL, 0),
                      HD_TEXT("coordinate_transformation_mode", "half_pixel"), HD_REAL("cubic_coeff_a", -0.75),
                      HD_INT("exclude_outside", 0), HD_REAL("extrapolation_value", 0),
                      HD_TEXT("keep_aspect_ratio_policy", "stretch"), HD_TEXT("mode", "nearest"),
                      HD_TEXT("nearest_mode", "round_prefer_floor")),
    .shape_reads = HD_IN(ROI) | HD_IN(SCALES) | HD_IN(SIZES),
    .expand = resize_expand,
    .sample = resize_sample,
};
