/* Parts of detectors, written in ONNX's operators so that those convert whole. A box is x1, y1, x2, y2 along
 * the last axis. */
#ifndef HD_FORMATS_BOXES_H
#define HD_FORMATS_BOXES_H

#include "formats/sizes.h"

/* Parts of the last axis. */
hd_value hd_b_columns(hd_builder *b, hd_value x, int64_t first, int64_t end);
hd_value hd_b_beside(hd_builder *b, hd_value left, hd_value right);
/* Width, height, width, height. */
hd_value hd_b_extent(hd_builder *b, hd_value images);
/* H x W x count x 4: each of the boxes, moved to each cell of the maps. */
hd_value hd_b_on_each_cell(hd_builder *b, hd_value maps, const double boxes[], size_t count, double offset,
                           hd_value step);
/* Appends a box about the origin to a list, and gives the new count. */
size_t hd_add_box(double boxes[], size_t count, double width, double height);
hd_value hd_b_within_unit(hd_builder *b, hd_value x);
/* Moves the centres by deltas 0 and 1 times the sizes, and scales the sizes by the exponentials of 2 and 3. */
hd_value hd_b_move_and_scale(hd_builder *b, hd_value corners, hd_value sizes, hd_value deltas);
/* The width and the height. */
hd_value hd_b_sides(hd_builder *b, hd_value boxes);
/* An inverted box loses its area, where ONNX would turn it round. */
hd_value hd_b_collapse_inverted(hd_builder *b, hd_value boxes);
/* The best of each row and their places, at most `most` of them unless that is negative. */
void hd_b_take_best(hd_builder *b, hd_value scores, int64_t most, hd_value out[2]);
/* Takes lists x boxes x 4 and lists x 1 x boxes, and gives the flat places of the boxes that stay. */
hd_value hd_b_suppress(hd_builder *b, hd_value boxes, hd_value scores, int64_t most, double overlap,
                       double least, double eta);
/* N x C x H x W with the channels last, and then reshaped. */
hd_value hd_b_by_cell(hd_builder *b, hd_value maps, hd_value shape);
/* R-FCN's pooling, of outputs x bins x bins channels. A region is a row of image, x1, y1, x2, y2. */
hd_value hd_b_position_sensitive_pool(hd_builder *b, hd_value x, hd_value regions, int64_t outputs,
                                      int64_t bins, double scale);

#endif
