/* A recording as panels over one axis of time: its input, and a raster or traces for each of its arrays. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "base/options.h"
#include "report/canvas.h"
#include "sim/inputs.h"
#include "tensor/element.h"

enum {
    WIDTH = 1000,
    LEFT = 84,
    RIGHT = 28,
    TOP = 52,
    GAP = 44,
    BOTTOM = 56,
    MOST_PANELS = 40,
    MOST_MARKS = 20000
};
enum {
    RASTER_HEIGHT = 170,
    TRACE_HEIGHT = 120,
    INPUT_HEIGHT = 70,
    PLOT_WIDTH = WIDTH - LEFT - RIGHT,
    USUAL_TRACES = 5
};

typedef struct panel {
    char name[160];
    double height;
    hd_tensor *values; /* float64 rows x columns, for traces */
    int64_t first_step, every;
    /* A raster: where any spike falls, in cells of a point's width and of one or more neurons. */
    uint32_t *cells;
    int64_t neurons, bands, marks;
} panel;

typedef struct figure {
    hd_sim_plot_options options;
    double dt;
    int64_t first_step, end_step, every, phase; /* traces have the steps that leave `phase` over `every` */
    bool counts_rows;                           /* the file does not tell the time */
    panel panels[MOST_PANELS];
    size_t count;
} figure;

static double across(const figure *f, double step) {
    return (step - (double)f->first_step) / (double)hd_max(f->end_step - f->first_step, 1) * PLOT_WIDTH;
}

static void mark(const figure *f, panel *p, int64_t step, int64_t neuron) {
    if (step < f->first_step || step >= f->end_step || neuron < 0 || neuron >= p->neurons)
        return;
    int64_t band = p->bands - 1 - neuron * p->bands / p->neurons;
    uint32_t *cell = &p->cells[band * PLOT_WIDTH + hd_min((int64_t)across(f, (double)step), PLOT_WIDTH - 1)];
    p->marks += *cell != HD_INK;
    *cell = HD_INK;
}

static hd_status fill_raster(const figure *f, panel *p, const hd_tensor *given, bool as_events,
                             hd_error **err) {
    hd_tensor *tensor;
    HD_TRY(hd_tensor_convert(given, as_events ? HD_INT64 : HD_BOOL, &tensor, err));
    int64_t rows = hd_tensor_dims(tensor)[0], columns = hd_tensor_dims(tensor)[1],
            spikes = as_events ? rows : 0;
    const int64_t *events = hd_tensor_data(tensor);
    const bool *fired = hd_tensor_data(tensor);
    p->neurons = as_events ? 1 : hd_max(columns, 1);
    for (int64_t i = 0; as_events && i < rows; i++)
        p->neurons = hd_max(p->neurons, hd_min(events[2 * i + 1], HD_SIM_MOST_CELLS) + 1);
    p->height = RASTER_HEIGHT, p->bands = hd_min(p->neurons, RASTER_HEIGHT);
    p->cells = hd_alloc_array((size_t)p->bands * PLOT_WIDTH, sizeof *p->cells);
    for (int64_t i = 0; p->cells && i < p->bands * PLOT_WIDTH; i++)
        p->cells[i] = HD_PAPER;
    for (int64_t i = 0; p->cells && i < (as_events ? rows : rows * columns); i++)
        if (as_events)
            mark(f, p, events[2 * i], events[2 * i + 1]);
        else if (fired[i])
            mark(f, p, f->first_step + i / columns, i % columns), spikes++;
    size_t length = strlen(p->name);
    snprintf(p->name + length, sizeof p->name - length, ": %" PRId64 " spikes", spikes);
    hd_tensor_release(tensor);
    return p->cells ? HD_OK : hd_fail_memory(err);
}

static int64_t first_row_step(const figure *f) {
    return hd_round_up(hd_max(f->first_step - f->phase, 0), f->every) + f->phase;
}

static hd_status add_array(figure *f, const char *name, const hd_tensor *tensor, hd_error **err) {
    bool as_events = hd_ends_with(name, "spike_events");
    if (hd_tensor_rank(tensor) != 2 || (as_events && hd_tensor_dims(tensor)[1] != 2))
        return HD_OK;
    if (f->count == MOST_PANELS)
        return hd_fail(err, HD_E_UNSUPPORTED, "a plot has at most %d panels; record fewer LPUs", MOST_PANELS);
    panel *p = &f->panels[f->count++];
    *p = (panel){.height = TRACE_HEIGHT, .first_step = first_row_step(f), .every = f->every};
    snprintf(p->name, sizeof p->name, "%.100s", name);
    if (as_events || hd_ends_with(name, "spike"))
        return fill_raster(f, p, tensor, as_events, err);
    return hd_tensor_convert(tensor, HD_FLOAT64, &p->values, err);
}

static hd_status add_input(figure *f, const char *path, hd_error **err) {
    hd_hdf5 *file;
    hd_bundle *arrays;
    HD_TRY(hd_sim_open_input(path, &file, &arrays, err));
    panel *p = &f->panels[f->count++];
    *p = (panel){"input, column 0", INPUT_HEIGHT, .every = 1};
    hd_status status = HD_OK;
    if (file)
        status =
            hd_hdf5_read(file, hd_hdf5_has(file, "I/data") ? "I/data" : "array", HD_FLOAT64, &p->values, err);
    else if (hd_bundle_count(arrays) > 0)
        status = hd_tensor_convert(hd_bundle_tensor(arrays, 0), HD_FLOAT64, &p->values, err);
    if (status == HD_OK && (!p->values || hd_tensor_rank(p->values) < 1 || hd_tensor_rank(p->values) > 2))
        status = hd_fail(err, HD_E_SHAPE, "%s: it has no array of steps x columns", path);
    hd_hdf5_close(file);
    hd_bundle_release(arrays);
    return status;
}

static hd_status refuse_file(const char *path, hd_error **err) {
    return hd_fail(err, HD_E_FORMAT, "%s: this is no recording; make one with 'hardy sim --out FILE.npz'",
                   path);
}

static hd_status add_panels(figure *f, const char *path, const hd_bundle *arrays, hd_error **err) {
    if (!(f->dt > 1e-100 && f->dt <= 1) || f->first_step < 0 || f->end_step < f->first_step ||
        f->end_step > HD_SIM_LAST_STEP || f->every < 1)
        return refuse_file(path, err);
    f->every = hd_min(f->every, HD_SIM_LAST_STEP);
    HD_TRY(f->options.input ? add_input(f, f->options.input, err) : HD_OK);
    for (size_t i = 0; i < hd_bundle_count(arrays); i++)
        HD_TRY(add_array(f, hd_bundle_name(arrays, i), hd_bundle_tensor(arrays, i), err));
    return HD_OK;
}

static hd_status gather(figure *f, const char *path, const hd_bundle *arrays, hd_error **err) {
    const char *names[] = {"dt", "first_step", "steps", "every"};
    void *fields[] = {&f->dt, &f->first_step, &f->end_step, &f->every};
    bool whole = true;
    for (size_t i = 0; whole && i < HD_COUNT(names); i++)
        whole = hd_bundle_find(arrays, names[i]) &&
                hd_tensor_read(hd_bundle_find(arrays, names[i]), fields[i], sizeof(double), NULL) == HD_OK;
    return whole ? add_panels(f, path, arrays, err) : refuse_file(path, err);
}

static int64_t nearest_step(double steps) {
    return steps >= 0 && steps < (double)HD_SIM_LAST_STEP ? llround(steps) : -1;
}

/* The Driver's spikes are a list of times and one of columns. */
static hd_status add_events(figure *f, const hd_bundle *stored, hd_bundle *arrays, hd_error **err) {
    const hd_tensor *times = hd_bundle_find(stored, "spike_state/data/time");
    const hd_tensor *columns = hd_bundle_find(stored, "spike_state/data/index");
    if (!times || !columns)
        return HD_OK;
    hd_tensor *events;
    int64_t count = hd_min(hd_tensor_count(times), hd_tensor_count(columns));
    HD_TRY(hd_tensor_empty(&HD_TYPE(HD_INT64, count, 2), &events, err));
    for (int64_t i = 0; i < count; i++) {
        int64_t step = nearest_step(hd_get_real(&times->view, i) / f->dt);
        hd_set_integer(&events->view, 2 * i, step);
        hd_set_integer(&events->view, 2 * i + 1, hd_get_integer(&columns->view, i));
        f->end_step = hd_max(f->end_step, step + 1);
    }
    hd_status status = hd_bundle_set(arrays, "spike_events", events, err);
    hd_tensor_release(events);
    return status;
}

static hd_status add_driver_arrays(figure *f, hd_hdf5 *file, const hd_bundle *stored, hd_bundle *arrays,
                                   hd_error **err) {
    f->dt = hd_hdf5_read_note(file, "metadata", "dt");
    f->every = hd_max(nearest_step(hd_hdf5_read_note(file, "metadata", "sample_interval")), 1);
    f->phase = f->every - 1;
    f->first_step = f->end_step =
        hd_max(nearest_step(hd_hdf5_read_note(file, "metadata", "start_time") / f->dt), 0);
    HD_TRY(add_events(f, stored, arrays, err));
    for (size_t i = 0; i < hd_bundle_count(stored); i++) {
        hd_tensor *rows = hd_bundle_tensor(stored, i);
        if (!hd_ends_with(hd_bundle_name(stored, i), "/data") || hd_tensor_rank(rows) != 2)
            continue;
        double span = (double)(hd_tensor_dims(rows)[0] - 1) * (double)f->every + 1;
        f->end_step = hd_max(f->end_step, nearest_step((double)first_row_step(f) + span));
        HD_TRY(hd_bundle_set(arrays, hd_bundle_name(stored, i), rows, err));
    }
    return HD_OK;
}

/* The 2015 layout is one array and nothing else, so its name or its values must tell spikes from potentials. */
static hd_status add_2015_array(figure *f, const char *path, hd_tensor *rows, hd_bundle *arrays,
                                hd_error **err) {
    if (!rows || hd_tensor_rank(rows) != 2)
        return refuse_file(path, err);
    bool are_spikes = !strstr(path, "_gpot.") && !strstr(path, "_V.");
    for (int64_t i = 0, count = hd_tensor_count(rows); i < count && are_spikes; i++)
        are_spikes = hd_get_real(&rows->view, i) == 0 || hd_get_real(&rows->view, i) == 1;
    f->counts_rows = true;
    f->dt = 1, f->every = 1, f->end_step = hd_tensor_dims(rows)[0];
    return hd_bundle_set(arrays, are_spikes ? "spike" : "array", rows, err);
}

static hd_status gather_hdf5(figure *f, const char *path, hd_hdf5 *file, hd_error **err) {
    hd_bundle *stored, *arrays = NULL;
    HD_TRY(hd_hdf5_load(path, &stored, err));
    hd_status status = hd_bundle_create(&arrays, err);
    if (status == HD_OK)
        status = hd_hdf5_has(file, "metadata")
                     ? add_driver_arrays(f, file, stored, arrays, err)
                     : add_2015_array(f, path, hd_bundle_find(stored, "array"), arrays, err);
    if (status == HD_OK)
        status = add_panels(f, path, arrays, err);
    hd_bundle_release(arrays);
    hd_bundle_release(stored);
    return status;
}

static void label(hd_canvas *canvas, double x, double y, double anchor, double value) {
    char text[32];
    hd_format(text, sizeof text, "%.4g", value + 0.0);
    hd_canvas_text(canvas, x, y, (hd_lettering){.size = 11, .colour = HD_FAINT_INK, .anchor = anchor}, text);
}

static void draw_raster(hd_canvas *canvas, const panel *p, hd_box box) {
    double band = box.height / (double)p->bands;
    if (p->marks > MOST_MARKS)
        hd_canvas_pixels(canvas, box, p->cells, PLOT_WIDTH, p->bands);
    for (int64_t row = 0; p->marks <= MOST_MARKS && row < p->bands; row++)
        for (int64_t x = 0; x < PLOT_WIDTH; x++)
            if (p->cells[row * PLOT_WIDTH + x] == HD_INK) {
                hd_canvas_point(canvas, box.x + (double)x + 0.5, box.y + ((double)row + 0.1) * band, false);
                hd_canvas_point(canvas, box.x + (double)x + 0.5, box.y + ((double)row + 0.9) * band, true);
            }
    hd_canvas_stroke(canvas, 1.2, HD_INK);
    label(canvas, box.x - 8, box.y + box.height - 4, 1, 0);
    label(canvas, box.x - 8, box.y + 4, 1, (double)(p->neurons - 1));
}

/* The samples that share half a point become one upright stroke. */
static void draw_trace(hd_canvas *canvas, const figure *f, const panel *p, hd_box box, const double *values,
                       int64_t stride, const double range[2]) {
    int64_t rows =
        hd_min(hd_tensor_dims(p->values)[0], hd_ceil_div(hd_max(f->end_step - p->first_step, 0), p->every));
    bool joined = false;
    for (int64_t row = hd_max(f->first_step - p->first_step, 0); row < rows;) {
        double x = across(f, (double)(p->first_step + row * p->every)), least = INFINITY, most = -INFINITY,
               last = 0;
        for (; row < rows && across(f, (double)(p->first_step + row * p->every)) <= x + 0.5; row++)
            if (isfinite(values[row * stride])) {
                last = box.y + box.height * (range[1] - values[row * stride]) / (range[1] - range[0]);
                least = fmin(least, last), most = fmax(most, last);
            }
        if (least < most) {
            hd_canvas_point(canvas, box.x + x, last == least ? most : least, joined);
            hd_canvas_point(canvas, box.x + x, last == least ? least : most, joined = true);
        }
        if (least <= most)
            hd_canvas_point(canvas, box.x + x, last, joined);
        joined = least <= most;
    }
}

static void draw_traces(hd_canvas *canvas, const figure *f, const panel *p, hd_box box, int64_t most) {
    static const uint32_t colours[] = {0x2563eb, 0xea580c, 0x059669, 0x9333ea, 0xdb2777, 0x0891b2, 0xca8a04};
    const double *values = hd_tensor_data(p->values);
    int64_t rows = hd_tensor_dims(p->values)[0],
            columns = hd_tensor_rank(p->values) == 2 ? hd_tensor_dims(p->values)[1] : 1;
    int64_t shown = hd_min(columns, most);
    double range[2] = {INFINITY, -INFINITY}, right = box.x + box.width;
    for (int64_t i = 0; i < rows * shown; i++) {
        double value = values[i / shown * columns + i % shown];
        if (isfinite(value))
            range[0] = fmin(range[0], value), range[1] = fmax(range[1], value);
    }
    if (!(range[0] <= range[1]))
        return;
    label(canvas, box.x - 8, box.y + box.height - 4, 1, range[0]);
    label(canvas, box.x - 8, box.y + 4, 1, range[1]);
    double margin = range[0] < range[1] ? (range[1] - range[0]) * 4 / (box.height - 8) : 1 + fabs(range[0]);
    range[0] -= margin, range[1] += margin;
    for (int64_t column = shown; column-- > 0;) {
        hd_lettering style = {.size = 11, .colour = colours[(size_t)column % HD_COUNT(colours)], .anchor = 1};
        draw_trace(canvas, f, p, box, values + column, columns, range);
        hd_canvas_stroke(canvas, 1.1, style.colour);
        char text[32];
        snprintf(text, sizeof text, "column %" PRId64, column);
        if (shown > 1 && shown <= (int64_t)HD_COUNT(colours))
            right -= hd_canvas_text(canvas, right, box.y - 13, style, text) + 12;
    }
}

static void draw_frame(hd_canvas *canvas, const figure *f, hd_box box, bool with_times) {
    double first = (double)f->first_step * f->dt, span = (double)hd_max(f->end_step - f->first_step, 1) * f->dt;
    double power = pow(10, floor(log10(span / 12))), least = span / 12 / power,
           gap = power * (least <= 2   ? 2
                          : least <= 5 ? 5
                                       : 10);
    for (int i = 0; i <= 12; i++) {
        double time = (ceil(first / gap) + i) * gap, x = box.x + (time - first) / span * box.width;
        if (x > box.x + box.width + 0.5)
            break;
        hd_canvas_line(canvas, (hd_box){x, box.y, 0, box.height + 4}, 1, HD_GRID);
        if (with_times)
            label(canvas, x, box.y + box.height + 16, 0.5, time);
    }
    hd_canvas_line(canvas, (hd_box){box.x, box.y + box.height, box.width, 0}, 1, HD_RULE);
    if (with_times)
        hd_canvas_text(canvas, box.x + box.width / 2, box.y + box.height + 38,
                       (hd_lettering){.size = 12, .colour = HD_FAINT_INK, .anchor = 0.5},
                       f->counts_rows ? "row" : "time (s)");
}

static void draw_figure(hd_canvas *canvas, const void *user) {
    const figure *f = user;
    hd_lettering style = {.size = 17, .colour = HD_INK, .bold = true, .longest = PLOT_WIDTH};
    hd_canvas_text(canvas, LEFT, 30, style, f->options.title ? f->options.title : "");
    hd_box box = {LEFT, TOP - 8, PLOT_WIDTH, 0};
    style.size = 13, style.longest = PLOT_WIDTH / 2.0;
    for (size_t i = 0; i < f->count; i++) {
        const panel *p = &f->panels[i];
        box.y += box.height + GAP, box.height = p->height;
        hd_canvas_text(canvas, LEFT, box.y - 13, style, p->name);
        draw_frame(canvas, f, box, i + 1 == f->count);
        if (p->cells)
            draw_raster(canvas, p, box);
        else
            draw_traces(canvas, f, p, box,
                        i == 0 && f->options.input ? 1
                        : f->options.traces        ? f->options.traces
                                                   : USUAL_TRACES);
    }
}

hd_status hd_sim_plot(const char *recording, const char *path, const hd_sim_plot_options *options,
                      hd_error **err) {
    HD_REQUIRE(recording, err);
    HD_REQUIRE(path, err);
    figure f = {0};
    hd_bundle *arrays;
    HD_TRY(hd_options_read(&f.options, sizeof f.options, options, err));
    hd_hdf5 *file;
    HD_TRY(hd_sim_open_input(recording, &file, &arrays, err));
    hd_status status = file ? gather_hdf5(&f, recording, file, err) : gather(&f, recording, arrays, err);
    hd_hdf5_close(file);
    hd_bundle_release(arrays);
    double height = TOP + BOTTOM;
    for (size_t i = 0; i < f.count; i++)
        height += GAP + f.panels[i].height;
    if (status == HD_OK)
        status = hd_canvas_save(path, WIDTH, height, draw_figure, &f, err);
    for (size_t i = 0; i < f.count; i++) {
        hd_tensor_release(f.panels[i].values);
        hd_free(f.panels[i].cells);
    }
    return status;
}
