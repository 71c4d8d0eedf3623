/* Boxes, by their first and last pixel, and tensors that have one in each row. */
#ifndef HD_TASKS_DETECT_BOXES_H
#define HD_TASKS_DETECT_BOXES_H

#include "hardy/tensor.h"

typedef struct hd_rect {
    double x1, y1, x2, y2;
} hd_rect;

/* Unlike fmin and fmax these are inlined. They are for numbers that are not NaN. */
static inline double hd_lower(double a, double b) {
    return a < b ? a : b;
}

static inline double hd_higher(double a, double b) {
    return a > b ? a : b;
}

static inline double hd_between(double x, double low, double high) {
    return hd_higher(hd_lower(x, high), low);
}

static inline hd_rect hd_rect_clip(hd_rect r, double last_x, double last_y) {
    return (hd_rect){hd_between(r.x1, 0, last_x), hd_between(r.y1, 0, last_y), hd_between(r.x2, 0, last_x),
                     hd_between(r.y2, 0, last_y)};
}

static inline hd_rect hd_rect_divide(hd_rect r, double by) {
    return (hd_rect){r.x1 / by, r.y1 / by, r.x2 / by, r.y2 / by};
}

/* It is inside out where they do not meet. */
static inline hd_rect hd_rect_meet(hd_rect a, hd_rect b) {
    return (hd_rect){hd_higher(a.x1, b.x1), hd_higher(a.y1, b.y1), hd_lower(a.x2, b.x2), hd_lower(a.y2, b.y2)};
}

/* In pixels. */
static inline double hd_rect_area(hd_rect r) {
    return hd_higher(r.x2 - r.x1 + 1, 0) * hd_higher(r.y2 - r.y1 + 1, 0);
}

static inline double hd_rect_iou(hd_rect a, hd_rect b) {
    double both = hd_rect_area(hd_rect_meet(a, b));
    return both > 0 ? both / (hd_rect_area(a) + hd_rect_area(b) - both) : 0;
}

/* How `to` lies from `from`: the shift of its centre in widths and heights, and the logarithms of its size. */
void hd_rect_encode(hd_rect from, hd_rect to, float deltas[4]);

/* A float64 copy of K rows of finite numbers, `least` to `most` wide, that each begin with a box. A tensor with
 * no elements has no rows. `what` names it in errors. */
hd_status hd_read_rows(const hd_tensor *given, int64_t least, int64_t most, const char *what, hd_tensor **out,
                       hd_error **err);
const double *hd_row_at(const hd_tensor *rows, int64_t index);
hd_rect hd_rect_at(const hd_tensor *rows, int64_t index);
/* Fills a row of a tensor of any element type: the box, and then as many of the others as it has room for. */
void hd_put_row(hd_tensor *rows, int64_t index, hd_rect box, double fifth, double sixth);

#endif
