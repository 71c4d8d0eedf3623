/* Winograd's convolution, for kernels of 2 to 7 taps along any of the axes, with stride and dilation 1.
 *
 * The result is cut into tiles. Each tile of input and each kernel is transformed to the same set of points,
 * and at each point the convolution is one matrix product over the channels. Along an axis, n points give n + 1
 * - taps results, so 8 x 8 x 8 points replace 8,000 multiplications of a 5 x 5 x 5 kernel with 512. */
#ifndef HD_CPU_WINOGRAD_H
#define HD_CPU_WINOGRAD_H

#include "cpu/sweep.h"
#include "cpu/tally.h"

/* An axis with one tap has one point, and is not transformed. */
typedef struct hd_winograd_axis {
    int points, taps, results;
    int64_t tiles, source_first;
} hd_winograd_axis;

typedef struct hd_winograd {
    const hd_micro *micro;
    hd_winograd_axis axes[HD_SWEEP_RANK];
    int64_t points, taps, tiles; /* over all axes, and for tiles over all samples */
    int64_t groups;              /* of channels */
    int64_t sources, targets;    /* channels of one group */
    bool by_tiles;               /* the schedule; see the two kernels */
    bool keeps_weights;          /* transformed, from run to run */
} hd_winograd;

/* Picks the points of each axis and the schedule by a model of the cost, from the shape alone. False if the
 * convolution does not qualify, or if the direct one is cheaper. */
bool hd_winograd_choose(const hd_call *call, hd_winograd *out);

/* Where transformed tiles lie. Channels come in whole panels. */
typedef struct hd_points {
    float *data;
    int64_t point_step, tile_step, panel_step;
} hd_points;

/* Between `count` tiles of a channel-last image and as many slots of the points: inputs (HD_TRANSFORM_INPUT) or
 * gradients of results (HD_TRANSFORM_EXPAND) to the points, or the points to results (HD_TRANSFORM_CONTRACT).
 */
void hd_winograd_transform(const hd_winograd *w, hd_transform transform, const hd_image *image,
                           const hd_target *pixels, int64_t first_tile, int64_t count, const hd_points *points,
                           int64_t first_slot);
/* Sums `count` tiles of results, which are the patches. */
void hd_winograd_tally(const hd_winograd *w, const hd_image *image, const hd_target *pixels, int64_t first_tile,
                       int64_t count, const hd_tally *tally);
/* Stores the gradients of so many source channels, one a slot, and target channels. dw is sources x taps x
 * groups x targets. */
void hd_winograd_store_weights(const hd_winograd *w, hd_target dw, int64_t sources, int64_t targets,
                               const hd_points *from);

/* Weights are transformed a plane of points at a time. There is more than one only in three dimensions. */
int64_t hd_winograd_planes(const hd_winograd *w);
/* From channels x taps x panel_width, to (points of the plane) x channels x panel_width. */
void hd_winograd_load_weights(const hd_winograd *w, const float *weights, bool flipped, int64_t channels,
                              int64_t plane, float *to, int64_t point_step);

#endif
