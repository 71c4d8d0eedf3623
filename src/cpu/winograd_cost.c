/* Costs are in steps of the micro-kernel: one row times one panel, at one depth. The constants were fitted to
 * timings of single layers with AVX2. */
#include <math.h>

#include "cpu/winograd.h"

/* More results, along an axis or in a tile, would lose too much to rounding. */
enum { MOST_TAPS = 7, MOST_RESULTS = 6, MOST_TILE_RESULTS = 100 };

static int transformed_axes(const hd_winograd *w) {
    return (w->axes[0].taps > 1) + (w->axes[1].taps > 1) + (w->axes[2].taps > 1);
}

static double panels_of(const hd_winograd *w, int64_t channels) {
    return (double)hd_ceil_div(channels, w->micro->panel_width);
}

/* Rows that a panel of weights must meet for the products to hide its way from memory. */
static const double STREAMING_ROWS = 14;

static void set_schedule(hd_winograd *w, const hd_call *call) {
    const double cached = 640 << 10, nearly_cached = 2560 << 10, worth_keeping = 10 << 20; /* floats */
    double tiles = (double)w->tiles, panels = panels_of(w, w->targets);
    double weights = (double)(w->points * w->sources * w->micro->panel_width) * panels;
    if (call->is.op == &hd_op_conv_weight_grad) {
        w->by_tiles =
            weights <= cached && tiles >= 48 * panels * (double)hd_ceil_div(w->sources, 96) && tiles >= 96;
        return;
    }
    bool constant = call->is_planned && (call->constant_inputs & HD_IN(1));
    w->by_tiles = weights <= nearly_cached && tiles >= (constant && weights <= cached ? 6 : 32) * panels;
    w->keeps_weights = constant && (w->by_tiles || (weights <= worth_keeping && tiles >= 9 && w->points <= 64));
}

static double winograd_cost(const hd_winograd *w, const hd_call *call) {
    const double call_steps = 14, pass_steps = 3, traffic_steps = w->by_tiles ? 5 : 20;
    double tiles = (double)w->tiles, sources = (double)w->sources, panels = panels_of(w, w->targets);
    double rows = tiles < 4 ? 4 : tiles; /* fewer wait on the multipliers' latency */
    if (call->is.op == &hd_op_conv_weight_grad)
        rows = 1.05 * tiles + 20;
    else if (!w->keeps_weights)
        rows += (transformed_axes(w) == 3 ? 18 : 8) * (w->by_tiles ? 1.5 : (double)hd_ceil_div(w->tiles, 96));
    else if (!w->by_tiles)
        rows = 2 + (rows < STREAMING_ROWS ? STREAMING_ROWS : rows);
    double images =
        tiles * (panels_of(w, w->sources) + panels) * (traffic_steps + pass_steps * transformed_axes(w));
    return (double)w->points * (rows * (sources + call_steps) * panels * (w->by_tiles ? 1.05 : 1.2) + images);
}

static bool describe(const hd_call *call, hd_winograd *w, hd_sweep *sweep) {
    hd_window window;
    if (!hd_tuned_conv_window(call, &window) || !hd_has_unit_strides(&window))
        return false;
    for (int i = 0; i < window.rank; i++) {
        const hd_window_axis *axis = &window.axes[i];
        if (axis->kernel != 1 && (axis->kernel > MOST_TAPS || axis->dilation != 1))
            return false;
    }
    bool transposed = hd_is_transposed_conv(call);
    *sweep = hd_sweep_of(&window, transposed, 0);
    *w = (hd_winograd){.micro = hd_micro_of(call),
                       .taps = hd_window_taps(&window),
                       .groups = window.groups,
                       .sources = (transposed ? window.out_channels : window.in_channels) / window.groups,
                       .targets = (transposed ? window.in_channels : window.out_channels) / window.groups};
    return w->taps > 1;
}

/* Narrow groups repay the method only if they all run at once, fill over half a panel, and keep few weights. */
static bool suits_groups(const hd_winograd *w) {
    enum { WIDE = 32, LEAST = 16, MOST_POINTS = 36 };
    const int64_t channels = hd_min(w->sources, w->targets);
    return w->groups == 1 || channels >= WIDE ||
           (channels >= LEAST && 2 * channels > w->micro->panel_width && w->by_tiles && w->keeps_weights &&
            w->points <= MOST_POINTS);
}

/* `choice` has a digit in base 3 for each axis. False if it names a form that does not exist. */
static bool set_points(hd_winograd *w, const hd_sweep *sweep, int64_t batch, int choice) {
    w->points = 1;
    w->tiles = batch;
    for (int i = 0; i < HD_SWEEP_RANK; i++, choice /= 3) {
        const hd_sweep_axis *axis = &sweep->axes[i];
        int taps = (int)axis->taps, points = taps == 1 ? 1 : 4 + 2 * (choice % 3), results = points + 1 - taps;
        if (taps == 1 ? choice % 3 != 0 : results < 2 || results > MOST_RESULTS)
            return false;
        w->axes[i] = (hd_winograd_axis){points, taps, results, hd_ceil_div(axis->windows, results),
                                        axis->source_first + hd_min((taps - 1) * axis->tap_reach, 0)};
        w->points *= points;
        w->tiles *= w->axes[i].tiles;
    }
    return w->axes[0].results * w->axes[1].results * w->axes[2].results <= MOST_TILE_RESULTS;
}

/* The direct kernels have shortcuts for few targets. */
static double direct_share(const hd_call *call, const hd_winograd *w) {
    if (call->is.op != &hd_op_conv_weight_grad)
        return hd_few_targets_cost(call);
    return fmin(1, (double)w->targets * panels_of(w, w->sources) /
                       ((double)w->sources * panels_of(w, w->targets)));
}

bool hd_winograd_choose(const hd_call *call, hd_winograd *out) {
    hd_winograd candidate;
    hd_sweep sweep;
    if (hd_keeps_to_direct_convolution(call) || !describe(call, &candidate, &sweep))
        return false;
    int64_t batch = call->in[0].type.dims[0];
    double pixels = (double)hd_sweep_rows(&sweep, batch) * (double)sweep.axes[2].windows;
    double direct = pixels * (double)(candidate.taps * candidate.sources) *
                    panels_of(&candidate, candidate.targets) * direct_share(call, &candidate);
    double least = direct;
    for (int choice = 0; choice < 27; choice++) {
        if (!set_points(&candidate, &sweep, batch, choice))
            continue;
        set_schedule(&candidate, call);
        if (suits_groups(&candidate) && winograd_cost(&candidate, call) < least) {
            least = winograd_cost(&candidate, call);
            *out = candidate;
        }
    }
    return least < direct;
}
