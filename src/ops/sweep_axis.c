#include "ops/sweep_axis.h"

static int64_t common_divisor(int64_t a, int64_t b) {
    return b == 0 ? a : common_divisor(b, a % b);
}

/* The results at phase, phase + stride, ... meet only the taps that land on a whole window. */
static hd_sweep_axis transposed_axis(const hd_window_axis *axis, int64_t phase) {
    int64_t period = axis->stride / common_divisor(axis->stride, axis->dilation), tap = 0;
    while (tap < axis->kernel && (phase + axis->pad_before - tap * axis->dilation) % axis->stride != 0)
        tap++;
    return (hd_sweep_axis){.windows = hd_ceil_div(axis->input - phase, axis->stride),
                           .target_first = phase,
                           .target_step = axis->stride,
                           .source_first = (phase + axis->pad_before - tap * axis->dilation) / axis->stride,
                           .source_step = 1,
                           .taps = hd_ceil_div(axis->kernel - tap, period),
                           .tap_reach = -(period * axis->dilation / axis->stride),
                           .weight_first = tap,
                           .weight_step = period};
}

hd_sweep_axis hd_sweep_along(const hd_window_axis *axis, bool transposed, int64_t phase) {
    hd_sweep_axis s = {axis->output, 0, 1, -axis->pad_before, axis->stride, axis->kernel, axis->dilation, 0, 1};
    if (transposed)
        s = transposed_axis(axis, phase);
    /* Steps that are never taken may be vast, and must not overflow when they become offsets. */
    if (s.windows == 1)
        s.source_step = s.target_step = 1;
    if (s.taps <= 1)
        s.tap_reach = s.weight_step = 1;
    if (s.taps == 0)
        s.source_first = s.weight_first = 0;
    return s;
}
