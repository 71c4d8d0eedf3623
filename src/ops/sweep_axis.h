/* One axis of a convolution as tuned kernels take it: always gathering. A transposed one has a phase for each
 * step of its stride, so that it never multiplies by the zeros in between. */
#ifndef HD_OPS_SWEEP_AXIS_H
#define HD_OPS_SWEEP_AXIS_H

#include "ops/window.h"

/* Window j has its result at target_first + j * target_step. Its tap t reads the source at source_first +
 * j * source_step + t * tap_reach, unless that is outside, with weight weight_first + t * weight_step. */
typedef struct hd_sweep_axis {
    int64_t windows, target_first, target_step, source_first, source_step;
    int64_t taps, tap_reach, weight_first, weight_step;
} hd_sweep_axis;

hd_sweep_axis hd_sweep_along(const hd_window_axis *axis, bool transposed, int64_t phase);

#endif
