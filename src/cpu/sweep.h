/* Windows moving over an image, as the tuned kernels see them: always in three dimensions, the first ones of
 * size one if there are fewer. A transposed convolution is one sweep for each phase. */
#ifndef HD_CPU_SWEEP_H
#define HD_CPU_SWEEP_H

#include "cpu/kernels.h"
#include "ops/sweep_axis.h"

enum { HD_SWEEP_RANK = 3 };

/* Sizes and strides of an N x C x ... view. */
typedef struct hd_image {
    int64_t batch, channels, sizes[HD_SWEEP_RANK];
    int64_t batch_step, channel_step, steps[HD_SWEEP_RANK];
} hd_image;

hd_image hd_image_of(const hd_view *view);

typedef struct hd_sweep {
    hd_sweep_axis axes[HD_SWEEP_RANK]; /* whose weights count elements of the whole kernel */
} hd_sweep;

/* The window of any convolution, plain or fused. False for other operators, beyond three dimensions, and
 * where nearly all the work would be on padding. */
bool hd_tuned_conv_window(const hd_call *call, hd_window *window);
bool hd_is_transposed_conv(const hd_call *call);

int64_t hd_window_taps(const hd_window *window);
bool hd_has_unit_strides(const hd_window *window);
int64_t hd_sweep_phases(const hd_window *window, bool transposed);
hd_sweep hd_sweep_of(const hd_window *window, bool transposed, int64_t phase);

/* A row is all the windows along the last axis, for one sample. */
int64_t hd_sweep_rows(const hd_sweep *sweep, int64_t batch);

/* One hd_run, with the offsets of its first pixel and that pixel's window along each axis. */
typedef struct hd_run_place {
    hd_run run;
    int64_t source, target, windows[HD_SWEEP_RANK];
} hd_run_place;

typedef struct hd_run_walker {
    hd_sweep sweep;
    hd_image source, target; /* channel-last */
    void (*visit)(void *job, const hd_run_place *place);
    void *job;
    hd_run weights; /* only the fields that describe those */
} hd_run_walker;

/* Entries of scratch that hd_walk_runs needs. */
int64_t hd_run_scratch(const hd_window *window, const hd_image *source);
/* Visits the runs of rows first .. end-1, in order. */
void hd_walk_runs(const hd_run_walker *walker, int64_t first, int64_t end, int64_t scratch[]);

#endif
