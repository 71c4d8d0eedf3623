#include "report/chart.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "report/canvas.h"

enum { PANEL_WIDTH = 480, PANEL_HEIGHT = 350, MARGIN = 16, TITLE_HEIGHT = 36, PANELS_ACROSS = 2 };
enum { MOST_LINES = 64, MOST_DOTS = 40, MOST_PLAIN_POINTS = 200, TREND_POINTS = 80, TICKS = 6 };
#define LARGEST_VALUE 1e300

typedef struct point {
    double x, y;
} point;

typedef struct series {
    const char *panel, *name;
    size_t panel_index;
    uint32_t colour;
    point *points;
    size_t count, capacity;
} series;

struct hd_chart {
    hd_arena arena;
    const char *title, *x_label;
    series lines[MOST_LINES];
    size_t line_count, panel_count, name_count;
};

typedef struct axis {
    double low, high, step;
} axis;

typedef struct plot {
    hd_canvas *canvas;
    hd_box box;
    axis x, y;
} plot;

hd_status hd_chart_create(const char *title, const char *x_label, hd_chart **out, hd_error **err) {
    HD_REQUIRE(out, err);
    hd_chart *chart = *out = hd_alloc(sizeof *chart);
    if (chart && (chart->title = hd_arena_strdup(&chart->arena, title ? title : "")) &&
        (chart->x_label = hd_arena_strdup(&chart->arena, x_label ? x_label : "")))
        return HD_OK;
    hd_chart_release(chart);
    *out = NULL;
    return hd_fail_memory(err);
}

void hd_chart_release(hd_chart *chart) {
    if (!chart)
        return;
    for (size_t i = 0; i < chart->line_count; i++)
        hd_free(chart->lines[i].points);
    hd_arena_free(&chart->arena);
    hd_free(chart);
}

/* Lines of one name have one colour in all panels. */
static hd_status find_line(hd_chart *chart, const char *panel_name, const char *name, series **out,
                           hd_error **err) {
    static const uint32_t colours[] = {0x2563eb, 0xea580c, 0x059669, 0x9333ea, 0xdb2777, 0x0891b2, 0xca8a04};
    const series *same_panel = NULL, *same_name = NULL;
    for (*out = chart->lines; *out < chart->lines + chart->line_count; ++*out) {
        same_panel = strcmp((*out)->panel, panel_name) == 0 ? *out : same_panel;
        same_name = strcmp((*out)->name, name) == 0 ? *out : same_name;
        if (same_panel == *out && same_name == *out)
            return HD_OK;
    }
    if (chart->line_count == MOST_LINES)
        return hd_fail(err, HD_E_UNSUPPORTED, "a chart has at most %d lines; make another", MOST_LINES);
    series line = {.panel = hd_arena_strdup(&chart->arena, panel_name),
                   .name = hd_arena_strdup(&chart->arena, name)};
    if (!line.panel || !line.name)
        return hd_fail_memory(err);
    line.panel_index = same_panel ? same_panel->panel_index : chart->panel_count++;
    line.colour = same_name ? same_name->colour : colours[chart->name_count++ % HD_COUNT(colours)];
    chart->lines[chart->line_count++] = line;
    return HD_OK;
}

hd_status hd_chart_add(hd_chart *chart, const char *panel, const char *line, double x, double y,
                       hd_error **err) {
    HD_REQUIRE(chart, err);
    series *found;
    HD_TRY(find_line(chart, panel ? panel : "", line ? line : "", &found, err));
    if (!HD_RESERVE(found->points, found->capacity, found->count + 1))
        return hd_fail_memory(err);
    found->points[found->count++] = (point){x, y};
    return HD_OK;
}

static bool is_drawn(point at) {
    return fabs(at.x) < LARGEST_VALUE && fabs(at.y) < LARGEST_VALUE;
}

static void include(axis *range, double value) {
    if (fabs(value) < LARGEST_VALUE) {
        range->low = fmin(range->low, value);
        range->high = fmax(range->high, value);
    }
}

/* Ticks fall on multiples of 1, 2 or 5 times a power of ten. */
static void choose_step(axis *range) {
    if (range->low > range->high)
        *range = (axis){0, 1, 0};
    double size = fmax(fabs(range->low), fabs(range->high));
    if (range->high - range->low <= fmax(size * 1e-9, 1 / LARGEST_VALUE)) {
        double half = size > 1 / LARGEST_VALUE ? size / 10 : 1;
        *range = (axis){range->low - half, range->high + half, 0};
    }
    double least = (range->high - range->low) / TICKS, power = pow(10, floor(log10(least)));
    range->step = power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static point place(const plot *p, point at) {
    return (point){p->box.x + (at.x - p->x.low) / (p->x.high - p->x.low) * p->box.width,
                   p->box.y + (p->y.high - at.y) / (p->y.high - p->y.low) * p->box.height};
}

static void draw_ticks(const plot *p, const axis *range, bool upright) {
    const hd_box *box = &p->box;
    const double slack = 1e-6;
    double first = ceil(range->low / range->step - slack), size = fmax(fabs(range->low), fabs(range->high));
    int exponent = (int)floor(log10(range->step) + slack);
    for (int i = 0; i <= 2 * TICKS && first + i <= range->high / range->step + slack; i++) {
        double value = (first + i) * range->step + 0.0;
        char text[32];
        if (size < 1e7 && exponent >= -5)
            hd_format(text, sizeof text, "%.*f", exponent < 0 ? -exponent : 0, value);
        else
            hd_format(text, sizeof text, "%.*g", (int)floor(log10(size)) - exponent + 1, value);
        point at = place(p, upright ? (point){p->x.low, value} : (point){value, p->y.low});
        hd_lettering style = {.size = 11, .colour = HD_FAINT_INK, .anchor = upright ? 1 : 0.5};
        hd_canvas_line(p->canvas, (hd_box){at.x, at.y, upright ? box->width : 0, upright ? 0 : 4}, 1,
                       upright ? HD_GRID : HD_RULE);
        hd_canvas_text(p->canvas, at.x - (upright ? 8 : 0), at.y + (upright ? 0 : 15), style, text);
    }
}

/* Points that share a column of pixels become one upright stroke, so that the cost does not grow with them. */
static void trace_points(const plot *p, const series *line) {
    for (size_t i = 0; i < line->count;) {
        if (!is_drawn(line->points[i])) {
            i++;
            continue;
        }
        point first = place(p, line->points[i]), last = first;
        hd_canvas_point(p->canvas, first.x, first.y, i > 0 && is_drawn(line->points[i - 1]));
        double top = first.y, bottom = first.y;
        while (++i < line->count && is_drawn(line->points[i]) &&
               fabs(place(p, line->points[i]).x - first.x) < 0.5) {
            last = place(p, line->points[i]);
            top = fmin(top, last.y);
            bottom = fmax(bottom, last.y);
        }
        if (top < bottom) {
            hd_canvas_point(p->canvas, first.x, top, true);
            hd_canvas_point(p->canvas, first.x, bottom, true);
            hd_canvas_point(p->canvas, last.x, last.y, true);
        }
    }
}

/* Means of runs of points. The runs start short, since that is where a learning curve is steep. */
static void trace_trend(const plot *p, const series *line) {
    bool joined = false;
    for (size_t i = 0; i < line->count;) {
        size_t end = i + 1 + (size_t)hd_min((int64_t)i / 4, (int64_t)line->count / TREND_POINTS), count = 0;
        point sum = {0, 0};
        for (; i < end && i < line->count; i++)
            if (is_drawn(line->points[i])) {
                point at = place(p, line->points[i]);
                sum = (point){sum.x + at.x, sum.y + at.y};
                count++;
            }
        if (count > 0)
            hd_canvas_point(p->canvas, sum.x / (double)count, sum.y / (double)count, joined);
        joined = count > 0;
    }
}

static void draw_line(const plot *p, const series *line) {
    trace_points(p, line);
    if (line->count > MOST_PLAIN_POINTS) {
        hd_canvas_stroke(p->canvas, 0.8, hd_blend(line->colour, HD_PAPER, 0.72));
        trace_trend(p, line);
    }
    hd_canvas_stroke(p->canvas, 2, line->colour);
    for (size_t i = 0; line->count <= MOST_DOTS && i < line->count; i++)
        if (is_drawn(line->points[i])) {
            point at = place(p, line->points[i]);
            hd_canvas_dot(p->canvas, at.x, at.y, 4.5, HD_PAPER);
            hd_canvas_dot(p->canvas, at.x, at.y, 3.2, line->colour);
        }
}

/* The name on the left, and the legend on the right. */
static void draw_heading(const plot *p, const hd_chart *chart, size_t index) {
    double y = p->box.y - 20, right = p->box.x + p->box.width, count = 0;
    for (size_t i = 0; i < chart->line_count; i++)
        count += chart->lines[i].panel_index == index;
    hd_lettering style = {.size = 11, .colour = HD_INK, .anchor = 1, .longest = fmax(300 / count - 32, 10)};
    const char *name = "";
    for (size_t i = chart->line_count; i-- > 0;) {
        const series *line = &chart->lines[i];
        name = line->panel_index == index ? line->panel : name;
        if (line->panel_index != index || !line->name[0])
            continue;
        right -= hd_canvas_text(p->canvas, right, y, style, line->name) + 6;
        hd_canvas_line(p->canvas, (hd_box){right - 12, y, 12, 0}, 3, line->colour);
        right -= 26;
    }
    style = (hd_lettering){.size = 13, .colour = HD_INK, .bold = true, .longest = fmax(right - p->box.x, 10)};
    hd_canvas_text(p->canvas, p->box.x, y, style, name);
}

static void draw_panel(hd_canvas *canvas, const hd_chart *chart, size_t index, double left, double top) {
    plot p = {canvas,
              {left + 52, top + 40, PANEL_WIDTH - 72, PANEL_HEIGHT - 90},
              {INFINITY, -INFINITY, 0},
              {INFINITY, -INFINITY, 0}};
    for (const series *line = chart->lines; line < chart->lines + chart->line_count; line++)
        for (size_t i = 0; i < line->count; i++) {
            include(&p.x, line->points[i].x);
            include(&p.y, line->panel_index == index ? line->points[i].y : NAN);
        }
    if (p.x.low > 0 && p.x.low < p.x.high / 20)
        p.x.low = 0;
    choose_step(&p.x);
    choose_step(&p.y);
    p.y.low = floor(p.y.low / p.y.step) * p.y.step;
    p.y.high = ceil(p.y.high / p.y.step) * p.y.step;
    draw_ticks(&p, &p.y, true);
    draw_ticks(&p, &p.x, false);
    double bottom = p.box.y + p.box.height;
    hd_canvas_line(canvas, (hd_box){p.box.x, bottom, p.box.width, 0}, 1, HD_RULE);
    hd_lettering label = {.size = 12, .colour = HD_FAINT_INK, .anchor = 0.5, .longest = p.box.width};
    hd_canvas_text(canvas, p.box.x + p.box.width / 2, bottom + 36, label, chart->x_label);
    draw_heading(&p, chart, index);
    for (const series *line = chart->lines; line < chart->lines + chart->line_count; line++)
        if (line->panel_index == index)
            draw_line(&p, line);
}

static int64_t panels_shown(const hd_chart *chart) {
    return hd_max((int64_t)chart->panel_count, 1);
}

static double chart_width(const hd_chart *chart) {
    return (double)(2 * MARGIN + PANEL_WIDTH * hd_min(panels_shown(chart), PANELS_ACROSS));
}

static double top_of_row(const hd_chart *chart, int64_t row) {
    return (double)(MARGIN + (chart->title[0] ? TITLE_HEIGHT : 0) + row * PANEL_HEIGHT);
}

static void draw_chart(hd_canvas *canvas, const void *user) {
    const hd_chart *chart = user;
    hd_lettering style = {
        .size = 17, .colour = HD_INK, .bold = true, .longest = chart_width(chart) - 4 * MARGIN};
    hd_canvas_text(canvas, 2 * MARGIN, 2 * MARGIN, style, chart->title);
    for (int64_t i = 0; i < panels_shown(chart); i++)
        draw_panel(canvas, chart, (size_t)i, (double)(MARGIN + i % PANELS_ACROSS * PANEL_WIDTH),
                   top_of_row(chart, i / PANELS_ACROSS));
}

hd_status hd_chart_save(const hd_chart *chart, const char *path, hd_error **err) {
    HD_REQUIRE(chart, err);
    HD_REQUIRE(path, err);
    double height = top_of_row(chart, hd_ceil_div(panels_shown(chart), PANELS_ACROSS)) + MARGIN;
    return hd_canvas_save(path, chart_width(chart), height, draw_chart, chart, err);
}
