/* Reading images between their pixels. A pixel's channels are one row of a matrix, so a reading is a weighted
 * sum of rows, and autodiff finds the gradient for its position. */
#ifndef HD_OPS_INTERPOLATION_H
#define HD_OPS_INTERPOLATION_H

#include "ops/indexing.h"

enum { HD_NEAREST, HD_LINEAR, HD_CUBIC };
/* What lies outside an image. The last is HD_BORDER for positions from 0 up to the size, and zero for the rest.
 */
enum { HD_ZEROS, HD_BORDER, HD_REFLECTION, HD_INNER_BORDER };

typedef struct hd_interpolation {
    int mode, padding;
    bool align_corners;
    int64_t fields; /* the channels are so many equal groups, and point p reads only group p mod fields */
} hd_interpolation;

/* Each is items x points x taps. */
typedef struct hd_taps {
    hd_value indices, weights;
} hd_taps;

/* Pairs each tap so far, whose weights may be HD_NONE, with each of the next axis, which has `size` pixels. */
hd_taps hd_b_join_taps(hd_builder *b, hd_taps so_far, hd_taps next, int64_t size);
/* The sums of a table's rows, as items x points x columns. */
hd_value hd_b_read_taps(hd_builder *b, hd_value table, hd_taps taps);

/* From N x C x ... images and, for each spatial axis, N x points x 1 positions in pixels, to N x points x
 * C/fields. */
hd_value hd_b_interpolate(hd_builder *b, hd_value images, const hd_value positions[],
                          const hd_interpolation *how);

/* Positions need more bits than a 16-bit float has. */
static inline hd_dtype hd_position_dtype(const hd_type *images, const hd_type *given) {
    return images->dtype == HD_FLOAT64 || given->dtype == HD_FLOAT64 ? HD_FLOAT64 : HD_FLOAT32;
}

#endif
