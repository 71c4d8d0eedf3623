/* Between a scan's grid and the network's. Here a block is a contiguous tensor of channels x three sizes:
 * float32 for intensities and probabilities, and uint16 with one channel for classes. */
#ifndef HD_TASKS_SEGMENT_GRID_H
#define HD_TASKS_SEGMENT_GRID_H

#include "base/pool.h"
#include "formats/volume/volume.h"
#include "tasks/segment/settings.h"

static inline const int64_t *hd_block_dims(const hd_tensor *block) {
    return block->view.type.dims + 1;
}

static inline int64_t hd_voxel_count(const int64_t size[3]) {
    return size[0] * size[1] * size[2];
}

typedef struct hd_grid {
    hd_axis_order axes;
    bool centred;
    struct hd_grid_axis {
        int64_t scan_size, size;
        double scan_spacing, spacing;
        int64_t cropped; /* voxels that a centred grid leaves out at its start */
    } along[3];
} hd_grid;

hd_status hd_grid_plan(const hd_segment_settings *settings, const hd_volume *scan, hd_grid *out,
                       hd_error **err);
/* A block of a volume's voxels, with its axes in the grid's order. */
hd_status hd_grid_turn(const hd_grid *grid, const hd_volume *volume, hd_dtype dtype, hd_tensor **out,
                       hd_error **err);
/* Replaces such a block by one on the grid. On failure it stays. */
hd_status hd_grid_resample(const hd_grid *grid, hd_pool *pool, hd_tensor **block, hd_error **err);
/* Fills a uint16 mask on the scan's grid with the likeliest classes. */
hd_status hd_grid_restore(const hd_grid *grid, hd_pool *pool, const hd_tensor *probabilities, hd_volume *mask,
                          hd_error **err);

/* A place on one axis, between two voxels. */
typedef struct hd_grid_tap {
    int64_t low, high; /* offsets in elements */
    double share;      /* of the high one; negative if the place is outside */
} hd_grid_tap;

/* The edge's value holds for half a voxel beyond its centre. */
static inline hd_grid_tap hd_grid_tap_at(double place, int64_t size, int64_t stride) {
    if (!(place >= -0.5 && place < (double)size - 0.5))
        return (hd_grid_tap){.share = -1};
    int64_t low = (int64_t)place;
    bool between = place > (double)low && low < size - 1;
    return (hd_grid_tap){low * stride, (low + between) * stride, between ? place - (double)low : 0};
}

/* The voxels around a place that have any weight; none outside. */
typedef struct hd_neighbours {
    int count;
    int64_t offsets[8];
    double weights[8];
} hd_neighbours;

void hd_neighbours_at(const hd_grid_tap *a, const hd_grid_tap *b, const hd_grid_tap *c, hd_neighbours *out);
float hd_interpolate(const hd_neighbours *corners, const float *values);
/* The class of the most weight, and the lower of two equals. For two classes this is a cut at one half. */
uint16_t hd_vote(const hd_neighbours *corners, const uint16_t *classes);

/* Fills `to`, a view of any type and strides, from the block at `start`, with zeros beyond the block. */
void hd_cut_window(const hd_view *to, const hd_tensor *block, const int64_t start[3]);

#endif
