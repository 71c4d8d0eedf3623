/* What plots draw on. It hides cairo, so that they compile without it. Lengths are in points, from the top
 * left. */
#ifndef HD_REPORT_CANVAS_H
#define HD_REPORT_CANVAS_H

#include "base/common.h"

typedef struct hd_canvas hd_canvas;

typedef struct hd_box {
    double x, y, width, height;
} hd_box;

/* Colours are 0xRRGGBB. */
enum {
    HD_INK = 0x1f2937,
    HD_FAINT_INK = 0x6b7280,
    HD_RULE = 0xc9ced6,
    HD_GRID = 0xeceef2,
    HD_PAPER = 0xffffff
};

typedef struct hd_lettering {
    double size;
    uint32_t colour;
    double anchor;  /* the part of the text that comes before the point: 0 for none, 0.5, or 1 */
    double angle;   /* anticlockwise, in degrees */
    double longest; /* longer text is cut short; 0: no limit */
    bool bold;
} hd_lettering;

/* Calls `draw` on white paper and saves the result by the path's extension. */
hd_status hd_canvas_save(const char *path, double width, double height,
                         void (*draw)(hd_canvas *canvas, const void *user), const void *user, hd_error **err);

/* Any bytes will do as text. y is the middle of its height. Gives its width. */
double hd_canvas_text(hd_canvas *canvas, double x, double y, hd_lettering style, const char *text);
double hd_canvas_text_width(hd_canvas *canvas, hd_lettering style, const char *text);
void hd_canvas_box(hd_canvas *canvas, hd_box box, uint32_t colour);
/* Rows of colours, stretched over the box without smoothing. */
void hd_canvas_pixels(hd_canvas *canvas, hd_box box, const uint32_t *colours, int64_t width, int64_t height);
void hd_canvas_dot(hd_canvas *canvas, double x, double y, double radius, uint32_t colour);
/* Adds a point to the path, joined to the one before or not. */
void hd_canvas_point(hd_canvas *canvas, double x, double y, bool joined);
void hd_canvas_stroke(hd_canvas *canvas, double thickness, uint32_t colour);

static inline void hd_canvas_line(hd_canvas *canvas, hd_box span, double thickness, uint32_t colour) {
    hd_canvas_point(canvas, span.x, span.y, false);
    hd_canvas_point(canvas, span.x + span.width, span.y + span.height, true);
    hd_canvas_stroke(canvas, thickness, colour);
}

/* Bright enough to lie over a picture. Classes count from 1. */
static inline uint32_t hd_class_colour(size_t number) {
    static const uint32_t colours[] = {0xff5a36, 0x1fa2ff, 0x34d058, 0xffd21f,
                                       0xc061ff, 0x14e0d0, 0xff6fb5, 0xa3e635};
    return colours[(number - 1) % HD_COUNT(colours)];
}

/* From `from` at 0 to `to` at 1. */
static inline uint32_t hd_blend(uint32_t from, uint32_t to, double share) {
    uint32_t colour = 0;
    for (int shift = 0; shift < 24; shift += 8)
        colour |= (uint32_t)((from >> shift & 0xff) * (1 - share) + (to >> shift & 0xff) * share + 0x1p-10)
                  << shift;
    return colour;
}

#endif
