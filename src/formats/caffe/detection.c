/* The layers of SSD, Faster R-CNN and R-FCN, all in ONNX's operators, so that detectors convert whole. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "formats/boxes.h"
#include "formats/caffe/layer.h"

static size_t list_ratios(const caffe_prior_box *p, double ratios[]) {
    size_t count = 1;
    ratios[0] = 1;
    for (size_t i = 0; i < p->aspect_ratio.count; i++) {
        double ratio = p->aspect_ratio.items[i];
        bool is_new = true;
        for (size_t k = 0; k < count; k++)
            is_new &= fabs(ratio - ratios[k]) >= 1e-6;
        if (is_new)
            ratios[count++] = ratio;
        if (is_new && p->flip.value)
            ratios[count++] = 1 / ratio;
    }
    return count;
}

/* About the origin. SSD cuts the sizes to whole numbers. */
static size_t list_priors(const caffe_prior_box *p, double ratios[], double boxes[]) {
    size_t ratio_count = list_ratios(p, ratios), count = 0;
    for (size_t i = 0; i < p->min_size.count; i++) {
        double size = truncf(p->min_size.items[i]);
        count = hd_add_box(boxes, count, size, size);
        if (p->max_size.count > 0) {
            double larger = sqrt(size * truncf(p->max_size.items[i]));
            count = hd_add_box(boxes, count, larger, larger);
        }
        for (size_t k = 1; k < ratio_count; k++)
            if (fabs(ratios[k] - 1) >= 1e-6)
                count = hd_add_box(boxes, count, size * sqrt(ratios[k]), size / sqrt(ratios[k]));
    }
    return count;
}

static void prior_box(hd_site *s) {
    hd_builder *b = s->b;
    const caffe_prior_box *p = CAFFE_PARAM(s->layer, prior_box);
    HD_SITE_NEEDS_IMAGES(s);
    HD_SITE_NEEDS(s, hd_b_type(b, s->in[1]).rank == 4, "its second bottom must be the images");
    HD_SITE_NEEDS(s,
                  p->min_size.count > 0 && (p->max_size.count == 0 || p->max_size.count == p->min_size.count),
                  "it needs a min_size, and one max_size for each or none");
    HD_SITE_NEEDS(s, p->variance.count <= 1 || p->variance.count == 4, "give it one variance, or four");
    size_t most = 2 + 2 * p->aspect_ratio.count;
    double *ratios = hd_site_alloc(s, most, sizeof *ratios), variances[4];
    double *boxes = hd_site_alloc(s, most * p->min_size.count, 4 * sizeof *boxes);
    if (!ratios || !boxes)
        return;
    double height = (double)(p->img_h.present ? p->img_h : p->img_size).value,
           down = (p->step_h.present ? p->step_h : p->step).value;
    double width = (double)(p->img_w.present ? p->img_w : p->img_size).value,
           across = (p->step_w.present ? p->step_w : p->step).value;
    hd_value image =
        height > 0 && width > 0 ? HD_REALS_OF(b, width, height, width, height) : hd_b_extent(b, s->in[1]);
    hd_value step = down > 0 && across > 0 ? HD_REALS_OF(b, across, down, across, down)
                                           : HD_APPLY(b, div, image, hd_b_extent(b, s->x));
    hd_value priors = HD_APPLY(
        b, div, hd_b_on_each_cell(b, s->x, boxes, list_priors(p, ratios, boxes), p->offset.value, step), image);
    priors = p->clip.value ? hd_b_within_unit(b, priors) : priors;
    for (size_t i = 0; i < 4; i++)
        variances[i] = p->variance.count == 0 ? 0.1 : p->variance.items[i % p->variance.count];
    hd_value spread = hd_b_reals(b, variances, 4);
    spread = HD_APPLY(b, expand, spread, HD_APPLY(b, shape, priors));
    hd_value both = hd_b_concat(b, 0, HD_VALUES(priors, spread));
    s->out[0] = HD_RESHAPE(b, both, HD_SIZES(b, 1, 2, -1));
}

/* N x priors * sets x 4, where there is one set of offsets, or one for each class. */
static hd_value decode_boxes(const hd_site *s, const caffe_detection_output *p, int64_t sets) {
    hd_builder *b = s->b;
    hd_value given = hd_b_slice(b, s->in[2], 0, 0, 1);
    given = HD_RESHAPE(b, given, HD_SIZES(b, 2, -1, 1, 4));
    hd_value priors = hd_b_slice(b, given, 0, 0, 1), sizes = hd_b_sides(b, priors);
    hd_value deltas = HD_RESHAPE(b, s->x, HD_SIZES(b, 0, -1, sets, 4)), boxes;
    if (!p->variance_encoded_in_target.value)
        deltas = HD_APPLY(b, mul, deltas, hd_b_slice(b, given, 0, 1, 2));
    if (p->code_type.value == CAFFE_CENTER_SIZE)
        boxes = hd_b_move_and_scale(b, hd_b_columns(b, priors, 0, 2), sizes, deltas);
    else
        boxes = HD_APPLY(b, add, priors,
                         p->code_type.value == CAFFE_CORNER
                             ? deltas
                             : HD_APPLY(b, mul, deltas, hd_b_beside(b, sizes, sizes)));
    boxes = p->clip.value ? hd_b_within_unit(b, boxes) : boxes;
    return HD_RESHAPE(b, boxes, HD_SIZES(b, 0, -1, 4));
}

/* The values at some places along the last axis, and -inf at all others. */
static hd_value only_at(const hd_site *s, hd_value values, hd_value places) {
    hd_builder *b = s->b;
    const hd_attr *last = HD_ATTRS(HD_INT("axis", -1));
    hd_value none =
        HD_APPLY_WITH(b, constant_of_shape, HD_ATTRS(HD_REAL("value", -INFINITY)), HD_APPLY(b, shape, values));
    return HD_APPLY_WITH(b, scatter_elements, last, none, places,
                         HD_APPLY_WITH(b, gather_elements, last, values, places));
}

/* Whether each of the N x classes x best candidates is a detection, as a flat list. */
static hd_value choose_detections(const hd_site *s, const caffe_detection_output *p, hd_value boxes,
                                  hd_value scores) {
    hd_builder *b = s->b;
    const caffe_nms *nms = p->nms_param ? p->nms_param : &caffe_nms_defaults;
    hd_value flat = HD_SIZES(b, -1), lists = hd_b_count(b, scores, 0, 2), best[2];
    boxes = hd_b_collapse_inverted(b, boxes);
    boxes = HD_RESHAPE(b, boxes, lists, HD_SIZES(b, -1, 4));
    hd_value places = hd_b_suppress(
        b, boxes, HD_RESHAPE(b, scores, lists, HD_SIZES(b, 1, -1)), INT32_MAX, nms->nms_threshold.value,
        p->confidence_threshold.present ? p->confidence_threshold.value : -FLT_MAX, nms->eta.value);
    hd_value kept = only_at(s, HD_RESHAPE(b, scores, flat), places);
    if (p->keep_top_k.value >= 0) {
        kept = HD_RESHAPE(b, kept, hd_b_sizes(b, scores, 0, 1), flat);
        hd_b_take_best(b, kept, p->keep_top_k.value, best);
        kept = HD_RESHAPE(b, only_at(s, kept, best[1]), flat);
    }
    return HD_APPLY(b, greater, kept, hd_b_real(b, -INFINITY));
}

/* A row for each candidate, and then for each image the row that stands in if nothing is detected at all. */
static hd_value list_detections(const hd_site *s, hd_value boxes, hd_value scores, hd_value is_chosen) {
    hd_builder *b = s->b;
    hd_value batch = hd_b_sizes(b, scores, 0, 1), images = hd_b_range(b, batch), parts[4], rows[2],
             wanted[2] = {is_chosen};
    parts[2] = hd_b_trail(b, scores, 1);
    parts[3] = boxes;
    hd_value shape = HD_APPLY(b, shape, parts[2]), seven = HD_SIZES(b, -1, 7);
    parts[0] = HD_APPLY(b, expand, hd_b_trail(b, images, 3), shape);
    parts[1] = HD_APPLY(b, expand, hd_b_trail(b, hd_b_range(b, hd_b_sizes(b, scores, 1, 2)), 2), shape);
    rows[0] = HD_RESHAPE(b, hd_b_concat(b, 3, parts, 4), seven);
    hd_value pads = HD_SIZES(b, 0, 0, 0, 6), blank = hd_b_real(b, -1);
    rows[1] = HD_APPLY(b, pad, hd_b_trail(b, images, 1), pads, blank);
    hd_value count = hd_b_sum(b, hd_b_cast(b, is_chosen, HD_FLOAT32));
    wanted[1] = HD_APPLY(b, expand, HD_APPLY(b, equal, count, hd_b_real(b, 0)), batch);
    hd_value all = hd_b_concat(b, 0, rows, 2);
    hd_value chosen =
        HD_APPLY_WITH(b, compress, HD_ATTRS(HD_INT("axis", 0)), all, hd_b_concat(b, 0, wanted, 2));
    return HD_RESHAPE(b, chosen, HD_SIZES(b, 1, 1, -1, 7));
}

static void detection_output(hd_site *s) {
    hd_builder *b = s->b;
    const caffe_detection_output *p = CAFFE_PARAM(s->layer, detection_output);
    const caffe_nms *nms = p->nms_param ? p->nms_param : &caffe_nms_defaults;
    hd_type confidences = hd_b_type(b, s->in[1]), priors = hd_b_type(b, s->in[2]);
    int64_t classes = p->num_classes.value, sets = p->share_location.value ? 1 : classes;
    HD_SITE_NEEDS(s, classes > 0 && classes <= 1 << 14, "it needs a num_classes of 1 to %d", 1 << 14);
    HD_SITE_NEEDS(s, nms->eta.value > 0 && nms->eta.value <= 1, "its eta must be above 0 and at most 1");
    HD_SITE_NEEDS(s, priors.rank >= 3 && priors.dims[1] == 2,
                  "its third bottom is %s, but priors are 1 x 2 x 4 * their number",
                  hd_shape_text(&priors).text);
    int64_t count = hd_dims_product(&priors, 2, priors.rank) / 4;
    HD_SITE_NEEDS(s,
                  s->from.rank >= 2 && hd_dims_product(&s->from, 1, s->from.rank) == count * sets * 4 &&
                      hd_dims_product(&confidences, 1, confidences.rank) == count * classes,
                  "its offsets are %s and its scores %s, which does not suit %" PRId64 " priors and %" PRId64
                  " classes",
                  hd_shape_text(&s->from).text, hd_shape_text(&confidences).text, count, classes);
    hd_value scores = HD_RESHAPE(b, s->in[1], HD_SIZES(b, 0, -1, classes)), best[2];
    hd_value class = hd_b_trail(b, hd_b_indices(b, classes), 1), never = hd_b_real(b, -INFINITY);
    hd_value is_background = HD_APPLY(b, equal, class, hd_b_integer(b, p->background_label_id.value));
    scores = HD_APPLY(b, where, is_background, never, hd_b_transpose(b, scores, (const int64_t[]){0, 2, 1}, 3));
    hd_b_take_best(b, scores, nms->top_k.present ? nms->top_k.value : -1, best);
    hd_value places = sets == 1 ? best[1] : HD_APPLY(b, add, hd_b_scale(b, best[1], (double)sets), class);
    hd_value boxes = decode_boxes(s, p, sets);
    boxes = HD_APPLY_WITH(b, gather_nd, HD_ATTRS(HD_INT("batch_dims", 1)), boxes, hd_b_trail(b, places, 1));
    s->out[0] =
        HD_APPLY(b, stop_gradient, list_detections(s, boxes, best[0], choose_detections(s, p, boxes, best[0])));
}

/* param_str is YAML. This reads the numbers after a key, up to the next one. */
static size_t read_setting(const char *text, const char *key, double values[], size_t room) {
    const char *at = text ? strstr(text, key) : NULL;
    size_t count = 0;
    at = at ? strchr(at, ':') : NULL;
    while (at && *++at && *at != ':' && count < room) {
        char *end = NULL;
        if (*at >= '0' && *at <= '9')
            values[count++] = hd_parse_double(at, &end);
        at = end ? end - 1 : at;
    }
    return count;
}

enum { ANCHOR_BASE = 16, ANCHOR_RATIOS = 3, MOST_SCALES = 32 };

/* Their last pixel is within them, so a side is x2 - x1 + 1. */
static size_t list_anchors(const char *settings, double boxes[]) {
    double scales[MOST_SCALES] = {8, 16, 32};
    size_t given = read_setting(settings, "scales", scales, MOST_SCALES), count = 0;
    for (int i = 0; i < ANCHOR_RATIOS; i++) {
        double ratio = ldexp(1, i - 1), width = rint(ANCHOR_BASE / sqrt(ratio)), height = rint(width * ratio);
        for (size_t k = 0; k < (given ? given : 3); k++)
            count = hd_add_box(boxes, count, width * scales[k] - 1, height * scales[k] - 1);
    }
    for (size_t i = 0; i < 4 * count; i++)
        boxes[i] += (ANCHOR_BASE - 1) / 2.0;
    return count;
}

void hd_caffe_proposals(hd_site *s) {
    hd_builder *b = s->b;
    const char *settings = CAFFE_PARAM(s->layer, python)->param_str;
    double stride, list[4 * ANCHOR_RATIOS * MOST_SCALES];
    int64_t count = (int64_t)list_anchors(settings, list);
    hd_type deltas = hd_b_type(b, s->in[1]),
            wanted = HD_TYPE(HD_FLOAT32, 1, 4 * count, s->from.dims[2], s->from.dims[3]);
    HD_SITE_NEEDS_IMAGES(s);
    HD_SITE_NEEDS(s, read_setting(settings, "feat_stride", &stride, 1) == 1,
                  "its param_str needs a feat_stride");
    HD_SITE_NEEDS(s, s->from.dims[0] == 1 && s->from.dims[1] == 2 * count && hd_same_shape(&deltas, &wanted),
                  "its scores are %s and its deltas %s, but it takes one image, with 2 and 4 channels for each "
                  "of %" PRId64 " anchors",
                  hd_shape_text(&s->from).text, hd_shape_text(&deltas).text, count);
    hd_value flat = HD_SIZES(b, -1), fours = HD_SIZES(b, -1, 4), image = HD_RESHAPE(b, s->in[2], flat), best[2];
    hd_value anchors =
        HD_RESHAPE(b, hd_b_on_each_cell(b, s->x, list, (size_t)count, 0, hd_b_real(b, stride)), fours);
    hd_value corners = hd_b_columns(b, anchors, 0, 2), sizes = hd_b_shift(b, hd_b_sides(b, anchors), 1);
    hd_value boxes = hd_b_move_and_scale(b, corners, sizes, hd_b_by_cell(b, s->in[1], fours));
    hd_value last_pixel = hd_b_shift(b, HD_APPLY(b, gather, image, HD_SIZES(b, 1, 0, 1, 0)), -1);
    boxes = HD_APPLY(b, relu, HD_APPLY(b, min, boxes, last_pixel));

    hd_value shorter =
        hd_b_reduce(b, &hd_op_reduce_min, hd_b_shift(b, hd_b_sides(b, boxes), 1), 1U << 1, false);
    hd_value is_small = HD_APPLY(b, less, shorter, hd_b_scale(b, hd_b_columns(b, image, 2, 3), 16)),
             never = hd_b_real(b, -INFINITY);
    hd_value scores =
        HD_APPLY(b, where, is_small, never, hd_b_by_cell(b, hd_b_slice(b, s->x, 1, count, 2 * count), flat));
    hd_b_take_best(b, scores, s->training ? 12000 : 6000, best);
    boxes = HD_APPLY(b, gather, boxes, best[1]);
    hd_value areas = HD_APPLY(b, add, boxes, HD_REALS_OF(b, 0, 0, 1, 1));
    areas = HD_RESHAPE(b, areas, HD_SIZES(b, 1, -1, 4));
    hd_value kept = hd_b_suppress(b, areas, HD_RESHAPE(b, best[0], HD_SIZES(b, 1, 1, -1)),
                                  s->training ? 2000 : 300, 0.7, -FLT_MAX, 1);
    boxes = HD_APPLY(b, gather, boxes, kept);
    s->out[0] = HD_APPLY(b, stop_gradient, HD_APPLY(b, pad, boxes, HD_SIZES(b, 0, 1, 0, 0)));
    s->out[1] = HD_APPLY(b, stop_gradient, hd_b_trail(b, HD_APPLY(b, gather, best[0], kept), 1));
}

static hd_value regions_of(const hd_site *s) {
    hd_type type = hd_b_type(s->b, s->in[1]);
    if (type.rank < 2 || hd_dims_product(&type, 1, type.rank) != 5)
        hd_b_fail(s->b, HD_E_SHAPE, "its regions are %s, but each must be a row of 5: image, x1, y1, x2, y2",
                  hd_shape_text(&type).text);
    return hd_b_flatten(s->b, s->in[1], 1);
}

static void roi_pooling(hd_site *s) {
    const caffe_roi_pooling *p = CAFFE_PARAM(s->layer, roi_pooling);
    const int64_t bins[] = {p->pooled_h.value, p->pooled_w.value};
    HD_SITE_NEEDS_IMAGES(s);
    HD_SITE_NEEDS(s, bins[0] > 0 && bins[1] > 0, "it needs a pooled_h and a pooled_w");
    s->out[0] = HD_APPLY_WITH(
        s->b, max_roi_pool,
        HD_ATTRS(HD_INTS("pooled_shape", bins, 2), HD_REAL("spatial_scale", p->spatial_scale.value)), s->x,
        regions_of(s));
}

static void psroi_pooling(hd_site *s) {
    const caffe_psroi_pooling *p = CAFFE_PARAM(s->layer, psroi_pooling);
    int64_t bins = p->group_size.value, outputs = p->output_dim.value;
    HD_SITE_NEEDS_IMAGES(s);
    HD_SITE_NEEDS(s, p->spatial_scale.present && bins > 0 && outputs > 0,
                  "it needs a spatial_scale, an output_dim and a group_size");
    HD_SITE_NEEDS(s, s->from.dims[1] % outputs == 0 && s->from.dims[1] / outputs == bins * bins,
                  "its %" PRId64 " channels are not output_dim x group_size x group_size", s->from.dims[1]);
    s->out[0] = hd_b_position_sensitive_pool(s->b, s->x, regions_of(s), outputs, bins, p->spatial_scale.value);
}

const hd_caffe_type hd_caffe_detection_types[] = {{"PriorBox", prior_box, {2, 2}, {1, 1}, 0},
                                                  {"DetectionOutput", detection_output, {3, 4}, {1, 1}, 0},
                                                  {"ROIPooling", roi_pooling, {2, 2}, {1, 1}, 0},
                                                  {"PSROIPooling", psroi_pooling, {2, 2}, {1, 1}, 0},
                                                  {0}};
