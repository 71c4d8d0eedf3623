#include "cpu/sweep.h"

#include <stdlib.h>

#include "ops/fused.h"

hd_image hd_image_of(const hd_view *view) {
    hd_image image = {view->type.dims[0], view->type.dims[1], {1, 1, 1},
                      view->strides[0],   view->strides[1],   {0}};
    for (int axis = 2; axis < view->type.rank; axis++) {
        image.sizes[HD_SWEEP_RANK - view->type.rank + axis] = view->type.dims[axis];
        image.steps[HD_SWEEP_RANK - view->type.rank + axis] = view->strides[axis];
    }
    return image;
}

bool hd_is_transposed_conv(const hd_call *call) {
    return call->is.op == &hd_op_conv_transpose || call->is.op == &hd_op_fused_conv_transpose;
}

/* A sweep multiplies by the padding too, which the reference kernel passes over. Where windows are vastly
 * larger than what they move on, that outweighs all tuning. */
static bool is_nearly_all_padding(const hd_call *call, const hd_window *window) {
    enum { MOST_WASTE = 1000 };
    double forward = 1, backward = 1;
    for (int i = 0; i < window->rank; i++) {
        const hd_window_axis *axis = &window->axes[i];
        forward *= (double)axis->kernel / (double)hd_max(axis->input, 1);
        backward *= (double)axis->input / (double)hd_max(axis->output, 1) / (double)axis->stride;
    }
    return (hd_is_transposed_conv(call) ? backward : forward) > MOST_WASTE;
}

bool hd_tuned_conv_window(const hd_call *call, hd_window *window) {
    const hd_op *op = call->is.op;
    hd_status (*resolve)(const hd_operation *, const hd_type *, const hd_type *, hd_window *, hd_error **);
    if (op == &hd_op_conv || hd_fused_head(op) == &hd_op_conv)
        resolve = hd_conv_window;
    else if (hd_is_transposed_conv(call))
        resolve = hd_conv_transpose_window;
    else if (op == &hd_op_conv_weight_grad)
        resolve = hd_conv_weight_grad_window;
    else
        return false;
    return hd_all_float32(call) &&
           resolve(&call->is, &call->in[0].type, &call->in[1].type, window, NULL) == HD_OK &&
           window->rank <= HD_SWEEP_RANK && !is_nearly_all_padding(call, window);
}

int64_t hd_window_taps(const hd_window *window) {
    int64_t taps = 1;
    for (int i = 0; i < window->rank; i++)
        taps *= window->axes[i].kernel;
    return taps;
}

bool hd_has_unit_strides(const hd_window *window) {
    for (int i = 0; i < window->rank; i++)
        if (window->axes[i].stride != 1)
            return false;
    return true;
}

static int64_t axis_phases(const hd_window_axis *axis) {
    return hd_min(axis->stride, axis->input);
}

int64_t hd_sweep_phases(const hd_window *window, bool transposed) {
    int64_t phases = 1;
    for (int i = 0; transposed && i < window->rank; i++)
        phases *= axis_phases(&window->axes[i]);
    return phases;
}

hd_sweep hd_sweep_of(const hd_window *window, bool transposed, int64_t phase) {
    static const hd_window_axis unit = {1, 1, 1, 1, 1, 0, 0};
    hd_sweep sweep;
    int64_t weights = 1;
    for (int i = HD_SWEEP_RANK - 1, given = window->rank - 1; i >= 0; i--, given--) {
        const hd_window_axis *axis = given >= 0 ? &window->axes[given] : &unit;
        hd_sweep_axis *s = &sweep.axes[i];
        const int64_t phases = transposed ? axis_phases(axis) : 1;
        *s = hd_sweep_along(axis, transposed, phase % phases);
        phase /= phases;
        s->weight_first *= weights;
        s->weight_step *= weights;
        weights *= axis->kernel;
    }
    return sweep;
}

int64_t hd_sweep_rows(const hd_sweep *sweep, int64_t batch) {
    return batch * sweep->axes[0].windows * sweep->axes[1].windows;
}

int64_t hd_run_scratch(const hd_window *window, const hd_image *source) {
    int64_t taps = 1;
    for (int i = 0; i < window->rank; i++)
        taps *= hd_min(window->axes[i].kernel, source->sizes[HD_SWEEP_RANK - window->rank + i]);
    return hd_round_up(2 * taps, HD_ALIGNMENT / sizeof(int64_t));
}

typedef struct tap_range {
    int64_t first, end;
} tap_range;

/* The taps of a window that lie inside a source of this size. */
static tap_range inside(const hd_sweep_axis *axis, int64_t window, int64_t size) {
    int64_t start = axis->source_first + window * axis->source_step, reach = llabs(axis->tap_reach);
    if (axis->tap_reach < 0)
        start = size - 1 - start;
    if (start >= 0 && start + (axis->taps - 1) * reach < size)
        return (tap_range){0, axis->taps};
    return (tap_range){hd_ceil_div(hd_max(-start, 0), reach),
                       hd_min(hd_ceil_div(hd_max(size - start, 0), reach), axis->taps)};
}

static void list_taps(const hd_run_walker *walker, const tap_range ranges[], hd_run *run, int64_t scratch[]) {
    const hd_sweep_axis *axes = walker->sweep.axes;
    const int64_t *steps = walker->source.steps;
    run->tap_count = 1;
    for (int i = 0; i < HD_SWEEP_RANK; i++)
        run->tap_count *= hd_max(ranges[i].end - ranges[i].first, 0);
    int64_t *taps = scratch, *weights = scratch + run->tap_count;
    run->taps = taps;
    run->weights = weights;
    int64_t first_weight = axes[0].weight_first + axes[1].weight_first + axes[2].weight_first;
    for (int64_t z = ranges[0].first; z < ranges[0].end; z++)
        for (int64_t y = ranges[1].first; y < ranges[1].end; y++)
            for (int64_t x = ranges[2].first; x < ranges[2].end; x++) {
                *taps++ = z * axes[0].tap_reach * steps[0] + y * axes[1].tap_reach * steps[1] +
                          x * axes[2].tap_reach * steps[2];
                *weights++ = (first_weight + z * axes[0].weight_step + y * axes[1].weight_step +
                              x * axes[2].weight_step) *
                             run->tap_step;
            }
}

/* How many windows from this one on have all their taps inside, given that it has. */
static int64_t whole_windows(const hd_sweep_axis *axis, int64_t window, int64_t size) {
    int64_t farthest =
        axis->source_first + window * axis->source_step + hd_max((axis->taps - 1) * axis->tap_reach, 0);
    return axis->taps == 0 ? axis->windows - window
                           : hd_min((size - 1 - farthest) / axis->source_step + 1, axis->windows - window);
}

void hd_walk_runs(const hd_run_walker *walker, int64_t first, int64_t end, int64_t scratch[]) {
    const hd_sweep_axis *axes = walker->sweep.axes;
    const hd_image *source = &walker->source, *target = &walker->target;
    hd_run_place place = {.run = walker->weights};
    place.run.channels = source->channels;
    place.run.source_step = axes[2].source_step * source->steps[2];
    place.run.target_step = axes[2].target_step * target->steps[2];
    int64_t *window = place.windows;
    for (int64_t row = first; row < end; row++) {
        int64_t sample = row / axes[1].windows / axes[0].windows;
        window[0] = row / axes[1].windows % axes[0].windows;
        window[1] = row % axes[1].windows;
        for (window[2] = 0; window[2] < axes[2].windows; window[2] += place.run.pixels) {
            tap_range ranges[HD_SWEEP_RANK];
            place.source = sample * source->batch_step;
            place.target = sample * target->batch_step;
            for (int i = 0; i < HD_SWEEP_RANK; i++) {
                ranges[i] = inside(&axes[i], window[i], source->sizes[i]);
                place.source += (axes[i].source_first + window[i] * axes[i].source_step) * source->steps[i];
                place.target += (axes[i].target_first + window[i] * axes[i].target_step) * target->steps[i];
            }
            bool whole = ranges[2].first == 0 && ranges[2].end == axes[2].taps;
            place.run.pixels = whole ? whole_windows(&axes[2], window[2], source->sizes[2]) : 1;
            list_taps(walker, ranges, &place.run, scratch);
            walker->visit(walker->job, &place);
        }
    }
}
