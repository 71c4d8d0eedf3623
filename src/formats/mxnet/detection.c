/* The ends of SSD and of GluonCV's detectors. A row that holds no detection is filled with -1. */
#include "formats/mxnet/suppression.h"

enum { MOST_SIZES = 64 };

static hd_value column(const hd_mx_site *s, hd_value rows, int64_t index) {
    return HD_APPLY_WITH(s->b, gather, HD_MX_ALONG(-1), rows, hd_b_integer(s->b, index));
}

static hd_value to_corners(hd_builder *b, hd_value boxes) {
    hd_value centres = hd_b_columns(b, boxes, 0, 2), halves = hd_b_scale(b, hd_b_columns(b, boxes, 2, 4), 0.5);
    hd_value low = HD_APPLY(b, sub, centres, halves);
    return hd_b_beside(b, low, HD_APPLY(b, add, centres, halves));
}

static hd_value to_centres(hd_builder *b, hd_value boxes) {
    hd_value sides = hd_b_sides(b, boxes), halves = hd_b_scale(b, sides, 0.5);
    return hd_b_beside(b, HD_APPLY(b, add, hd_b_columns(b, boxes, 0, 2), halves), sides);
}

static hd_value blank_unless(const hd_mx_site *s, hd_value is_kept, hd_value rows) {
    hd_value blank = hd_mx_number(s, -1);
    return HD_APPLY(s->b, where, hd_b_trail(s->b, is_kept, 1), rows, blank);
}

/* The places of the best valid rows, in order, at most `most` of them if that is positive. */
static hd_value best_places(const hd_mx_site *s, hd_value scores, hd_value is_valid, int64_t most) {
    hd_value best[2], never = hd_mx_number(s, -INFINITY);
    hd_b_take_best(s->b, HD_APPLY(s->b, where, is_valid, scores, never), most > 0 ? most : -1, best);
    return best[1];
}

static hd_value marks_at(const hd_mx_site *s, hd_value marks, hd_value places) {
    return HD_APPLY_WITH(s->b, gather_elements, HD_MX_ALONG(1), marks, places);
}

/* Rows that MXNet takes for blank, by a negative first coordinate, stay as they are. */
static hd_value convert_boxes(const hd_mx_site *s, hd_value rows, int64_t first, bool from_centres) {
    hd_builder *b = s->b;
    hd_value boxes = hd_b_columns(b, rows, first, first + 4), parts[3] = {hd_b_columns(b, rows, 0, first)};
    hd_value is_blank = hd_b_columns(b, boxes, 0, 1);
    is_blank = HD_APPLY(b, less, is_blank, hd_mx_number(s, 0));
    parts[1] = HD_APPLY(b, where, is_blank, boxes, from_centres ? to_corners(b, boxes) : to_centres(b, boxes));
    parts[2] = hd_b_columns(b, rows, first + 4, INT64_MAX);
    return hd_b_concat(b, -1, parts, 3);
}

static void box_nms(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_RANK(s, >= 2, "rows of boxes");
    int rank = s->from.rank;
    int64_t width = s->from.dims[rank - 1], first = hd_mx_int(s, "coord_start", 2),
            id = hd_mx_int(s, "id_index", -1);
    int64_t score = hd_mx_int(s, "score_index", 1);
    HD_MX_NEEDS(s, HD_E_SHAPE, first >= 0 && first + 4 <= width && score >= 0 && score < width && id < width,
                "its rows have %" PRId64 " numbers, too few for its coord_start, score_index and id_index",
                width);
    bool takes_centres = hd_mx_choice(s, "in_format", "corner center", "corner");
    bool gives_centres = hd_mx_choice(s, "out_format", "corner center", "corner");
    hd_value lists = hd_b_count(b, s->x, 0, rank - 2);
    lists = HD_RESHAPE(b, s->x, lists, hd_b_sizes(b, s->x, rank - 2, rank));
    hd_value scores = column(s, lists, score);
    hd_value is_valid = HD_APPLY(b, greater, scores, hd_mx_number(s, hd_mx_real(s, "valid_thresh", 0)));
    if (id >= 0) {
        hd_value background = hd_mx_number(s, (double)hd_mx_int(s, "background_id", -1));
        is_valid =
            HD_APPLY(b, and, is_valid, HD_APPLY(b, not, HD_APPLY(b, equal, column(s, lists, id), background)));
    }
    hd_value places = best_places(s, scores, is_valid, hd_mx_int(s, "topk", -1));
    hd_value rows = hd_mx_items_at(s, lists, places), boxes = hd_b_columns(b, rows, first, first + 4);
    hd_value classes = id >= 0 && !hd_mx_flag(s, "force_suppress", false) ? column(s, rows, id) : HD_NONE;
    is_valid = marks_at(s, is_valid, places);
    hd_value stays = hd_mx_survivors(s, takes_centres ? to_corners(b, boxes) : boxes, is_valid, classes,
                                     INT32_MAX, hd_mx_real(s, "overlap_thresh", 0.5));
    rows = blank_unless(s, stays, rows);
    rows = hd_mx_items_at(s, rows, hd_mx_marked_first(s, stays));
    if (takes_centres != gives_centres)
        rows = convert_boxes(s, rows, first, takes_centres);
    hd_value pads = hd_mx_size(s, lists, 1), blank = hd_mx_number(s, -1), zero = HD_SIZES(b, 0);
    pads = HD_APPLY(b, sub, pads, hd_mx_size(s, rows, 1));
    pads = hd_b_concat(b, 0, HD_VALUES(zero, pads));
    s->out[0] = hd_b_shaped_like(b, HD_APPLY(b, pad, rows, pads, blank, HD_SIZES(b, 1)), s->x);
}

static hd_value decode(const hd_mx_site *s, hd_value corners, hd_value deltas) {
    hd_value low = hd_b_columns(s->b, corners, 0, 2);
    return hd_b_move_and_scale(s->b, low, hd_b_sides(s->b, corners), deltas);
}

static void box_decode(hd_mx_site *s) {
    hd_builder *b = s->b;
    double limit = hd_mx_real(s, "clip", -1);
    hd_value anchors = hd_mx_input(s, 1);
    hd_value deltas = HD_APPLY(b, mul, s->x,
                               HD_REALS_OF(b, hd_mx_real(s, "std0", 1), hd_mx_real(s, "std1", 1),
                                           hd_mx_real(s, "std2", 1), hd_mx_real(s, "std3", 1)));
    if (limit > 0)
        deltas = HD_APPLY(b, min, deltas, HD_REALS_OF(b, INFINITY, INFINITY, limit, limit));
    if (hd_mx_choice(s, "format", "corner center", "center") == 1)
        anchors = to_corners(b, anchors);
    s->out[0] = HD_APPLY(b, stop_gradient, decode(s, anchors, deltas));
}

/* Each size with the first ratio, then the first size with each other ratio. Widths are shares of the height.
 */
static void multi_box_prior(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_IMAGES(s);
    double sizes[MOST_SIZES], ratios[MOST_SIZES], steps[2] = {0}, offsets[2] = {0}, list[8 * MOST_SIZES];
    size_t size_count = hd_mx_reals(s, "sizes", "1", sizes, MOST_SIZES), count = 0;
    size_t ratio_count = hd_mx_reals(s, "ratios", "1", ratios, MOST_SIZES);
    hd_mx_reals(s, "steps", "-1, -1", steps, 2);
    hd_mx_reals(s, "offsets", "0.5, 0.5", offsets, 2);
    for (size_t i = 0; size_count > 0 && ratio_count > 0 && i + 1 < size_count + ratio_count; i++) {
        double size = sizes[i < size_count ? i : 0],
               root = sqrt(ratios[i < size_count ? 0 : i + 1 - size_count]);
        count = hd_add_box(list, count, size * root, size / root);
    }
    hd_value extent = hd_b_extent(b, s->x), fours = HD_SIZES(b, 1, -1, 4);
    hd_value step = steps[0] > 0 && steps[1] > 0 ? HD_REALS_OF(b, steps[1], steps[0], steps[1], steps[0])
                                                 : HD_APPLY(b, reciprocal, extent);
    hd_value boxes = HD_RESHAPE(b, hd_b_reals(b, list, 4 * count), fours);
    boxes = HD_APPLY(b, div, HD_APPLY(b, mul, boxes, hd_b_columns(b, extent, 1, 2)), extent);
    boxes = HD_APPLY(b, add, boxes,
                     HD_APPLY(b, mul, step, HD_REALS_OF(b, offsets[1], offsets[0], offsets[1], offsets[0])));
    boxes = HD_APPLY(b, add, boxes, hd_b_on_each_cell(b, s->x, (const double[4]){0}, 1, 0, step));
    boxes = HD_RESHAPE(b, boxes, fours);
    s->out[0] = hd_mx_flag(s, "clip", false) ? hd_b_within_unit(b, boxes) : boxes;
}

/* N x anchors x 6: each anchor's best class but the background, counted from 0, its score and its box. */
static hd_value candidate_rows(hd_mx_site *s) {
    hd_builder *b = s->b;
    double variances[4] = {0};
    hd_mx_reals(s, "variances", "0.1, 0.1, 0.2, 0.2", variances, 4);
    hd_value deltas = hd_mx_input(s, 1), anchors = hd_mx_input(s, 2), parts[3];
    deltas = HD_RESHAPE(b, deltas, HD_SIZES(b, 0, -1, 4));
    parts[2] = decode(s, anchors, HD_APPLY(b, mul, deltas, hd_b_reals(b, variances, 4)));
    if (hd_mx_flag(s, "clip", true))
        parts[2] = hd_b_within_unit(b, parts[2]);
    hd_value scores = HD_MX_PERMUTE(b, hd_b_slice(b, s->x, 1, 1, INT64_MAX), 0, 2, 1);
    parts[0] = hd_b_cast(b, HD_APPLY_WITH(b, arg_max, HD_MX_ALONG(2), scores), s->from.dtype);
    parts[1] = hd_b_reduce(b, &hd_op_reduce_max, scores, 1U << 2, true);
    return hd_b_concat(b, 2, parts, 3);
}

static hd_value with_classes(const hd_mx_site *s, hd_value rows, hd_value classes) {
    return hd_b_beside(s->b, classes, hd_b_columns(s->b, rows, 1, 6));
}

/* A suppressed row loses only its class. So does one beyond nms_topk, which keeps what it held before the sort.
 */
static void multi_box_detection(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_RANK(s, == 3, "N x classes x anchors");
    double overlap = hd_mx_real(s, "nms_threshold", 0.5);
    hd_value rows = candidate_rows(s), scores = column(s, rows, 1);
    hd_value is_valid =
        HD_APPLY(b, greater_or_equal, scores, hd_mx_number(s, hd_mx_real(s, "threshold", 0.01)));
    rows = blank_unless(s, is_valid, rows);
    hd_value unsorted = hd_mx_items_at(s, rows, hd_mx_marked_first(s, is_valid));
    if (!(overlap > 0 && overlap <= 1)) {
        s->out[0] = HD_APPLY(b, stop_gradient, unsorted);
        return;
    }
    hd_value places = best_places(s, scores, is_valid, hd_mx_int(s, "nms_topk", -1));
    rows = hd_mx_items_at(s, rows, places);
    hd_value classes = hd_mx_flag(s, "force_suppress", false) ? HD_NONE : column(s, rows, 0);
    is_valid = marks_at(s, is_valid, places);
    hd_value stays = hd_mx_survivors(s, hd_b_columns(b, rows, 2, 6), is_valid, classes, INT32_MAX,
                                     nextafterf((float)overlap, 0));
    rows = with_classes(s, rows, blank_unless(s, stays, hd_b_columns(b, rows, 0, 1)));
    hd_value start = hd_mx_size(s, rows, 1), end = HD_SIZES(b, INT64_MAX);
    hd_value rest = HD_APPLY(b, slice, unsorted, start, end, HD_SIZES(b, 1));
    rest = with_classes(s, rest,
                        hd_mx_full(s, HD_APPLY(b, shape, hd_b_columns(b, rest, 0, 1)), s->from.dtype, -1));
    s->out[0] = HD_APPLY(b, stop_gradient, hd_b_concat(b, 1, HD_VALUES(rows, rest)));
}

const hd_mx_type hd_mx_detection_types[] = {
    {"_contrib_box_nms _contrib_box_non_maximum_suppression", box_nms, {1, 1}, .flags = HD_MX_NUMBERED},
    {"_contrib_box_decode", box_decode, .inputs = {2, 2}},
    {"_contrib_MultiBoxPrior MultiBoxPrior", multi_box_prior, .inputs = {1, 1}},
    {"_contrib_MultiBoxDetection MultiBoxDetection", multi_box_detection, .inputs = {3, 3}},
    {0}};
