/* The axes that one index of a kernel runs over, with the strides of several tensors, or tracks, along them. */
#ifndef HD_GPU_OPS_WALK_H
#define HD_GPU_OPS_WALK_H

#include "gpu/kernels/index.h"
#include "tensor/view.h"

enum { HD_WALK_TRACKS = 7 };

/* Zeroed, it has one place. */
typedef struct hd_gpu_walk {
    int rank;
    struct hd_gpu_axis {
        int64_t size, strides[HD_WALK_TRACKS];
    } axes[HD_MAX_RANK]; /* the fastest first */
} hd_gpu_walk;

/* Adds a slower axis, which joins the last one if every track allows. */
void hd_gpu_walk_add(hd_gpu_walk *walk, struct hd_gpu_axis axis);
#define HD_WALK_ADD(walk, size, ...) hd_gpu_walk_add(walk, (struct hd_gpu_axis){size, {__VA_ARGS__}})

/* Over the axes in the bits of `axes`, in the memory order of the first view. Each view is a track, and
 * broadcasts to the first. */
void hd_gpu_walk_views(hd_gpu_walk *walk, const hd_view *const views[], int count, uint32_t axes);
#define HD_ALL_AXES UINT32_MAX

int64_t hd_gpu_walk_count(const hd_gpu_walk *walk);
/* Whether the track's places come in runs of four that are adjacent and aligned. */
bool hd_gpu_walk_has_quads(const hd_gpu_walk *walk, int track);
/* Whether the track's strides are multiples of four, from this axis on. */
bool hd_gpu_walk_keeps_quads(const hd_gpu_walk *walk, int track, int first_axis);

/* For 1 to 2^31 - 1. */
hd_divider hd_gpu_divider(int64_t divisor);
/* These two are for a walk of up to HD_DIGITS axes. */
hd_radix hd_gpu_radix(const hd_gpu_walk *walk);
hd_steps hd_gpu_steps(const hd_gpu_walk *walk, int track);

#endif
