/* The confusion matrix. A cell's shade is its share of its row. With too many classes to name them all, a list
 * of the commonest mistakes stands beside it. */
#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "base/numbers.h"
#include "hardy/report.h"
#include "report/canvas.h"

enum { MOST_COUNTED = 24, MOST_NAMED = 60, MISTAKES = 25, MOST_CLASSES = 1 << 15 };
enum { MARGIN = 24, TOP = 78, LEGEND_WIDTH = 130, LIST_WIDTH = 340, NUMBER_SIZE = 48 };
enum { RIGHT_COLOUR = 0x1e40af, WRONG_COLOUR = 0xc2410c, EMPTY_COLOUR = 0xf6f7f9 };

typedef struct matrix {
    const int64_t *counts;
    size_t classes;
    const char *const *names;
    const char *title;
    double cell, side, left, name_room;
    double name_size;
} matrix;

static const char *name_of(const matrix *m, size_t index, char number[NUMBER_SIZE]) {
    snprintf(number, NUMBER_SIZE, "%zu", index);
    return m->names && m->names[index] ? m->names[index] : number;
}

static double row_total(const matrix *m, size_t row) {
    double total = 0;
    for (size_t column = 0; column < m->classes; column++)
        total += (double)m->counts[row * m->classes + column];
    return total;
}

/* The root lets rare mistakes show. */
static uint32_t shade(bool right, double share) {
    return hd_blend(EMPTY_COLOUR, right ? RIGHT_COLOUR : WRONG_COLOUR, right ? share : sqrt(share));
}

static void draw_cell(hd_canvas *canvas, const matrix *m, size_t row, size_t column, double total) {
    int64_t count = m->counts[row * m->classes + column];
    bool named = m->classes <= MOST_NAMED, right = row == column;
    if (count == 0 && !named)
        return;
    double share = count > 0 ? (double)count / total : 0, size = named ? m->cell - 1 : fmax(m->cell, 1.5);
    double x = m->left + ((double)column + 0.5) * m->cell, y = TOP + ((double)row + 0.5) * m->cell;
    hd_canvas_box(canvas, (hd_box){x - size / 2, y - size / 2, size, size},
                  shade(right, named ? share : fmax(share, 0.1)));
    if (count == 0 || m->classes > MOST_COUNTED)
        return;
    char text[NUMBER_SIZE];
    int digits = snprintf(text, sizeof text, "%" PRId64, count);
    hd_lettering style = {.size = fmin(fmin(m->cell * 0.3 + 1, 20), m->cell * 1.35 / digits),
                          .colour = share > (right ? 0.55 : 0.45) ? HD_PAPER : HD_INK,
                          .anchor = 0.5};
    hd_canvas_text(canvas, x, y, style, text);
}

static void draw_names(hd_canvas *canvas, const matrix *m) {
    hd_lettering style = {.size = m->name_size, .colour = HD_INK, .anchor = 1, .longest = m->name_room};
    char number[NUMBER_SIZE];
    bool named = m->classes <= MOST_NAMED, level = true;
    size_t step = named ? 1 : (size_t)pow(10, ceil(log10((double)m->classes / 20)));
    for (size_t i = 0; named && i < m->classes; i++)
        level &= hd_canvas_text_width(canvas, style, name_of(m, i, number)) < m->cell - 4;
    hd_lettering below = style;
    below.anchor = level ? 0.5 : 1;
    below.angle = level ? 0 : m->cell > 20 ? 45 : 90;
    for (size_t i = 0; i < m->classes; i += step) {
        const char *name = name_of(m, i, number);
        double along = ((double)i + 0.5) * m->cell;
        hd_canvas_text(canvas, m->left - 8, TOP + along, style, named ? name : number);
        hd_canvas_text(canvas, m->left + along, TOP + m->side + (level ? 14 : 9), below, named ? name : number);
    }
    double depth = level ? 40 : 28 + m->name_room * sin(below.angle * M_PI / 180);
    hd_lettering label = {.size = 12, .colour = HD_FAINT_INK, .anchor = 0.5};
    hd_canvas_text(canvas, m->left + m->side / 2, TOP + m->side + depth, label, "Predicted class");
    label.angle = 90;
    hd_canvas_text(canvas, MARGIN + 6, TOP + m->side / 2, label, "True class");
}

static void draw_legend(hd_canvas *canvas, const matrix *m) {
    enum { STEPS = 50, STEP = 3, BAR = 12 };
    double x = m->left + m->side + MARGIN, top = TOP + 36;
    hd_lettering style = {.size = 10, .colour = HD_FAINT_INK};
    hd_canvas_text(canvas, x, TOP + 6, style, "Share of the");
    hd_canvas_text(canvas, x, TOP + 19, style, "true class");
    for (int bar = 0; bar < 2; bar++) {
        double left = x + bar * (BAR + 4);
        for (int i = 0; i < STEPS; i++)
            hd_canvas_box(canvas, (hd_box){left, top + i * STEP, BAR, STEP},
                          shade(bar == 0, 1 - i / (STEPS - 1.0)));
        hd_lettering upright = {.size = 10, .colour = HD_FAINT_INK, .anchor = 1, .angle = 90};
        hd_canvas_text(canvas, left + BAR / 2.0, top + STEPS * STEP + 6, upright, bar == 0 ? "right" : "wrong");
    }
    const char *const marks[] = {"100%", "50%", "0%"};
    for (int i = 0; i < 3; i++)
        hd_canvas_text(canvas, x + 2 * BAR + 10, top + 4 + i * (STEPS * STEP - 8) / 2.0, style, marks[i]);
}

static size_t find_mistakes(const matrix *m, size_t worst[MISTAKES + 1]) {
    size_t found = 0;
    for (size_t cell = 0; cell < m->classes * m->classes; cell++) {
        if (m->counts[cell] == 0 || cell % (m->classes + 1) == 0)
            continue;
        size_t at = found;
        for (; at > 0 && m->counts[worst[at - 1]] < m->counts[cell]; at--)
            worst[at] = worst[at - 1];
        worst[at] = cell;
        found += found < MISTAKES;
    }
    return found;
}

static void draw_mistakes(hd_canvas *canvas, const matrix *m) {
    size_t worst[MISTAKES + 1], count = find_mistakes(m, worst);
    double x = m->left + m->side + LEGEND_WIDTH, y = TOP + 6;
    hd_canvas_text(canvas, x, y, (hd_lettering){.size = 13, .colour = HD_INK, .bold = true},
                   count ? "Commonest mistakes" : "No mistakes");
    for (size_t i = 0; count > 0 && i <= count; i++) {
        char number[NUMBER_SIZE];
        hd_lettering style = {.size = 11, .colour = i ? HD_INK : HD_FAINT_INK, .longest = 125};
        y += 22;
        hd_canvas_text(canvas, x, y, style, i ? name_of(m, worst[i - 1] / m->classes, number) : "True");
        hd_canvas_text(canvas, x + 135, y, style,
                       i ? name_of(m, worst[i - 1] % m->classes, number) : "Predicted");
        snprintf(number, sizeof number, "%" PRId64, i ? m->counts[worst[i - 1]] : 0);
        style.anchor = 1;
        hd_canvas_text(canvas, x + LIST_WIDTH - MARGIN, y, style, i ? number : "Count");
        hd_canvas_line(canvas, (hd_box){x, y + 11, LIST_WIDTH - MARGIN, 0}, 1, HD_GRID);
    }
}

static double matrix_width(const matrix *m) {
    return m->left + m->side + LEGEND_WIDTH + (m->classes > MOST_NAMED ? LIST_WIDTH : 0);
}

static void draw_matrix(hd_canvas *canvas, const void *user) {
    const matrix *m = user;
    if (m->classes > MOST_NAMED) {
        hd_canvas_box(canvas, (hd_box){m->left, TOP, m->side, m->side}, EMPTY_COLOUR);
        draw_mistakes(canvas, m);
    }
    double right = 0, all = 0;
    for (size_t row = 0; row < m->classes; row++) {
        double total = row_total(m, row);
        for (size_t column = 0; column < m->classes; column++)
            draw_cell(canvas, m, row, column, total);
        right += (double)m->counts[row * (m->classes + 1)];
        all += total;
    }
    draw_names(canvas, m);
    draw_legend(canvas, m);
    hd_lettering style = {.size = 17, .colour = HD_INK, .bold = true, .longest = matrix_width(m) - 2 * MARGIN};
    hd_canvas_text(canvas, MARGIN, 30, style, m->title);
    char summary[128];
    hd_format(summary, sizeof summary, "%.0f of %.0f right (%.2f%%)", right, all, 100 * right / fmax(all, 1));
    hd_canvas_text(canvas, MARGIN, 53, (hd_lettering){.size = 12, .colour = HD_FAINT_INK}, summary);
}

static void lay_out(matrix *m) {
    double classes = (double)m->classes, longest = 3;
    bool named = m->classes <= MOST_NAMED;
    m->cell =
        named ? floor(fmax(fmin(140, 460 / classes), m->classes <= MOST_COUNTED ? 30 : 13)) : 700 / classes;
    m->cell = m->classes == 1 ? 240 : m->cell;
    m->side = m->cell * classes;
    m->name_size = named ? fmin(m->cell * 0.75, 12) : 11;
    for (size_t i = 0; i < m->classes; i++) {
        char number[NUMBER_SIZE];
        const char *name = name_of(m, i, number);
        longest = fmax(longest, snprintf(NULL, 0, "%s", named ? name : number));
    }
    m->name_room = ceil(fmin(longest * m->name_size * 0.68, 150));
    m->left = MARGIN + 28 + m->name_room;
}

hd_status hd_confusion_save(const int64_t *counts, size_t classes, const char *const *names, const char *title,
                            const char *path, hd_error **err) {
    HD_REQUIRE(counts, err);
    HD_REQUIRE(path, err);
    if (classes < 1 || classes > MOST_CLASSES)
        return hd_fail(err, HD_E_ARGUMENT, "%s: a confusion matrix has 1 to %d classes, not %zu", path,
                       MOST_CLASSES, classes);
    for (size_t i = 0; i < classes * classes; i++)
        if (counts[i] < 0)
            return hd_fail(err, HD_E_ARGUMENT, "%s: a count of the confusion matrix is negative", path);
    matrix m = {
        .counts = counts, .classes = classes, .names = names, .title = title ? title : "Confusion matrix"};
    lay_out(&m);
    double below = m.cell > 20 ? m.name_room * M_SQRT1_2 : m.name_room;
    return hd_canvas_save(path, matrix_width(&m), TOP + m.side + below + 28 + MARGIN, draw_matrix, &m, err);
}
