#include "formats/boxes.h"

#include <string.h>

#include "ops/selection.h"

hd_value hd_b_columns(hd_builder *b, hd_value x, int64_t first, int64_t end) {
    return hd_b_slice(b, x, -1, first, end);
}

hd_value hd_b_beside(hd_builder *b, hd_value left, hd_value right) {
    return hd_b_concat(b, -1, HD_VALUES(left, right));
}

hd_value hd_b_extent(hd_builder *b, hd_value images) {
    hd_value sizes = hd_b_cast(b, hd_b_sizes(b, images, 2, 4), HD_FLOAT32);
    return HD_APPLY(b, gather, sizes, HD_SIZES(b, 1, 0, 1, 0));
}

hd_value hd_b_on_each_cell(hd_builder *b, hd_value maps, const double boxes[], size_t count, double offset,
                           hd_value step) {
    hd_value cells = HD_NONE;
    for (int axis = 2; axis < 4; axis++) {
        hd_value places = hd_b_trail(b, hd_b_range(b, hd_b_sizes(b, maps, axis, axis + 1)), 5 - axis);
        cells = hd_b_accumulate(
            b, cells, HD_APPLY(b, mul, places, HD_REALS_OF(b, axis == 3, axis == 2, axis == 3, axis == 2)));
    }
    hd_value list = hd_b_reals(b, boxes, 4 * count);
    list = HD_RESHAPE(b, list, HD_SIZES(b, -1, 4));
    return HD_APPLY(b, add, HD_APPLY(b, mul, hd_b_shift(b, cells, offset), step), list);
}

size_t hd_add_box(double boxes[], size_t count, double width, double height) {
    memcpy(boxes + 4 * count, (double[]){-width / 2, -height / 2, width / 2, height / 2}, 4 * sizeof *boxes);
    return count + 1;
}

hd_value hd_b_within_unit(hd_builder *b, hd_value x) {
    hd_value zero = hd_b_real(b, 0);
    return HD_APPLY(b, clip, x, zero, hd_b_real(b, 1));
}

hd_value hd_b_move_and_scale(hd_builder *b, hd_value corners, hd_value sizes, hd_value deltas) {
    hd_value centres =
        HD_APPLY(b, add, corners, HD_APPLY(b, mul, sizes, hd_b_shift(b, hd_b_columns(b, deltas, 0, 2), 0.5)));
    hd_value halves =
        hd_b_scale(b, HD_APPLY(b, mul, sizes, HD_APPLY(b, exp, hd_b_columns(b, deltas, 2, 4))), 0.5);
    hd_value low = HD_APPLY(b, sub, centres, halves);
    return hd_b_beside(b, low, HD_APPLY(b, add, centres, halves));
}

hd_value hd_b_sides(hd_builder *b, hd_value boxes) {
    hd_value high = hd_b_columns(b, boxes, 2, 4);
    return HD_APPLY(b, sub, high, hd_b_columns(b, boxes, 0, 2));
}

hd_value hd_b_collapse_inverted(hd_builder *b, hd_value boxes) {
    hd_value low = hd_b_columns(b, boxes, 0, 2);
    return hd_b_beside(b, low, HD_APPLY(b, max, low, hd_b_columns(b, boxes, 2, 4)));
}

void hd_b_take_best(hd_builder *b, hd_value scores, int64_t most, hd_value out[2]) {
    int rank = hd_b_type(b, scores).rank;
    hd_value count = hd_b_sizes(b, scores, rank - 1, rank);
    if (most >= 0)
        count = HD_APPLY(b, min, count, HD_SIZES(b, most));
    hd_b_emit(b, (hd_operation){&hd_op_top_k, NULL}, HD_VALUES(scores, count), out, 2);
}

hd_value hd_b_suppress(hd_builder *b, hd_value boxes, hd_value scores, int64_t most, double overlap,
                       double least, double eta) {
    hd_value in[5] = {boxes, scores, HD_SIZES(b, most)}, listed[2];
    in[3] = HD_REALS_OF(b, overlap);
    in[4] = HD_REALS_OF(b, least);
    if (eta < 1 && overlap > 0.5) { /* which ONNX cannot say */
        hd_b_emit(b, (hd_operation){&hd_op_list_boxes, HD_ATTRS(HD_REAL("eta", eta))}, in, 5, listed, 2);
        return hd_b_filled_part(b, listed[0], listed[1]);
    }
    hd_value rows = hd_b_apply(b, (hd_operation){&hd_op_non_max_suppression, NULL}, in, 5);
    const hd_attr *column = HD_ATTRS(HD_INT("axis", 1));
    hd_value list = HD_APPLY_WITH(b, gather, column, rows, hd_b_integer(b, 0));
    list = HD_APPLY(b, mul, list, hd_b_sizes(b, boxes, 1, 2));
    return HD_APPLY(b, add, list, HD_APPLY_WITH(b, gather, column, rows, hd_b_integer(b, 2)));
}

hd_value hd_b_by_cell(hd_builder *b, hd_value maps, hd_value shape) {
    return HD_RESHAPE(b, hd_b_transpose(b, maps, (const int64_t[]){0, 2, 3, 1}, 4), shape);
}

/* Bins x places along one axis x regions: what share of a bin's mean each place has. */
static hd_value bin_shares(hd_builder *b, hd_value x, int64_t count_of_bins, double scale, hd_value rows,
                           int axis) {
    hd_value ends[2], half = hd_b_real(b, 0.5), bins = hd_b_real(b, (double)count_of_bins);
    for (int i = 0; i < 2; i++) { /* halves are rounded away from zero */
        hd_value corner = hd_b_slice(b, rows, 0, 4 - axis + 2 * i, 5 - axis + 2 * i),
                 sign = HD_APPLY(b, sign, corner);
        corner = HD_APPLY(b, mul, sign, HD_APPLY(b, floor, HD_APPLY(b, add, HD_APPLY(b, abs, corner), half)));
        ends[i] = hd_b_scale(b, hd_b_shift(b, corner, i), scale);
    }
    hd_value length = HD_APPLY(b, sub, ends[1], ends[0]);
    length = HD_APPLY(b, div, HD_APPLY(b, max, length, hd_b_real(b, 0.1)), bins);
    hd_value bin = hd_b_trail(b, hd_b_range(b, HD_SIZES(b, count_of_bins)), 2);
    hd_value first = HD_APPLY(b, floor, HD_APPLY(b, add, HD_APPLY(b, mul, bin, length), ends[0]));
    hd_value end =
        HD_APPLY(b, ceil, HD_APPLY(b, add, HD_APPLY(b, mul, hd_b_shift(b, bin, 1), length), ends[0]));
    hd_value places = hd_b_trail(b, hd_b_range(b, hd_b_sizes(b, x, axis, axis + 1)), 1);
    hd_value has_begun = HD_APPLY(b, greater_or_equal, places, first);
    hd_value is_inside = hd_b_cast(b, HD_APPLY(b, and, has_begun, HD_APPLY(b, less, places, end)), HD_FLOAT32);
    hd_value count = hd_b_reduce(b, &hd_op_reduce_sum, is_inside, 1U << 1, true);
    return HD_APPLY(b, div, is_inside, HD_APPLY(b, max, count, hd_b_real(b, 1)));
}

/* A bin's mean is separable: a matrix product sums its columns, and a weighted sum its rows and its image. */
hd_value hd_b_position_sensitive_pool(hd_builder *b, hd_value x, hd_value regions, int64_t outputs,
                                      int64_t bins, double scale) {
    hd_value rows = HD_APPLY(b, transpose, HD_APPLY(b, stop_gradient, regions));
    hd_value down = bin_shares(b, x, bins, scale, rows, 2), across = bin_shares(b, x, bins, scale, rows, 3);
    hd_value grouped = HD_SIZES(b, 0, outputs, bins, bins);
    hd_value maps = HD_RESHAPE(b, x, grouped, hd_b_sizes(b, x, 2, 4));
    /* Bin across, image, output, bin down, row, and last the column, which becomes the region. */
    maps = hd_b_transpose(b, maps, (const int64_t[]){3, 0, 1, 2, 4, 5}, 6);
    hd_value leading = hd_b_sizes(b, maps, 0, 5), lines = HD_SIZES(b, bins, -1);
    hd_value sums = HD_APPLY(b, mat_mul, HD_RESHAPE(b, maps, lines, hd_b_sizes(b, maps, 5, 6)), across);
    hd_value shape = hd_b_concat(b, 0, HD_VALUES(leading, hd_b_sizes(b, rows, 1, 2)));
    sums = HD_APPLY_WITH(b, reshape, HD_ATTRS(HD_INT("allowzero", 1)), sums, shape);
    sums = hd_b_reduce(b, &hd_op_reduce_sum, HD_APPLY(b, mul, sums, down), 1U << 4, false);
    hd_value images = hd_b_trail(b, hd_b_range(b, hd_b_sizes(b, x, 0, 1)), 3);
    hd_value is_own = HD_APPLY(b, equal, images, HD_APPLY(b, floor, hd_b_slice(b, rows, 0, 0, 1)));
    sums = hd_b_reduce(b, &hd_op_reduce_sum, hd_b_mask(b, is_own, sums), 1U << 1, false);
    return hd_b_transpose(b, sums, (const int64_t[]){3, 1, 2, 0}, 4);
}
