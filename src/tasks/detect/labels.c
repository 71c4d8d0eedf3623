#include "tasks/detect/labels.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/random.h"

enum { LEAST_SIDE = 10, ANCHOR_OVERHANG = 32 };

static double into_chip(double x, double corner, double scale) {
    float moved = ((float)x - (float)(corner / scale)) * (float)scale;
    return hd_between(rintf(moved), 0, HD_CHIP_SIDE - 1);
}

static bool same_box(hd_rect a, hd_rect b) {
    return a.x1 == b.x1 && a.y1 == b.y1 && a.x2 == b.x2 && a.y2 == b.y2;
}

static void move_objects(const hd_subject *subject, const hd_chips *chips, size_t chip,
                         hd_chip_labels *labels) {
    const hd_rect corner = chips->items[chip].box;
    const double s = chips->items[chip].zoom.scale;
    hd_chip_object *objects = labels->objects;
    size_t count = 0;
    for (size_t i = 0; i < subject->object_count; i++) {
        hd_rect box = subject->boxes[i];
        box = (hd_rect){into_chip(box.x1, corner.x1, s), into_chip(box.y1, corner.y1, s),
                        into_chip(box.x2, corner.x1, s), into_chip(box.y2, corner.y1, s)};
        if (box.x2 - box.x1 + 1 >= LEAST_SIDE && box.y2 - box.y1 + 1 >= LEAST_SIDE)
            objects[count++] = (hd_chip_object){box, i, hd_is_member(chips, chip, i)};
    }
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < count && !objects[i].is_valid; k++)
            objects[i].is_valid = objects[k].is_valid && same_box(objects[i].box, objects[k].box);
    labels->object_count = count;
}

static int64_t cells_a_side(const hd_labelling *how) {
    return hd_ceil_div(HD_CHIP_SIDE, how->anchors.stride);
}

static hd_rect anchor_moved(const hd_labelling *how, hd_corners first, int64_t column, int64_t row) {
    double x = (double)(column * how->anchors.stride), y = (double)(row * how->anchors.stride);
    return (hd_rect){first.x1 + x, first.y1 + y, first.x2 + x, first.y2 + y};
}

/* Cells along one axis. */
typedef struct span {
    int64_t first, last;
} span;

/* Where an anchor from `low` to `high` lies nearly within the chip, and reaches what lies in `from` .. `to`. */
static span reach(const hd_labelling *how, double low, double high, double from, double to) {
    const double stride = (double)how->anchors.stride, last = (double)cells_a_side(how) - 1;
    double least = hd_higher(-ANCHOR_OVERHANG - low, from - 1 - high);
    double end = hd_lower(HD_CHIP_SIDE + ANCHOR_OVERHANG - high, to + 1 - low);
    return (span){(int64_t)hd_between(ceil(least / stride), 0, last + 1),
                  (int64_t)hd_between(ceil(end / stride) - 1, -1, last)};
}

/* Calls `visit` for each anchor that takes part and may overlap the box. */
typedef struct sweep {
    const hd_labelling *how;
    hd_chip_labels *labels;
    double *overlaps; /* for each anchor, the largest with a valid object */
    size_t object;
    double best; /* of that object */
} sweep;

static void sweep_anchors(sweep *s, hd_rect box, void (*visit)(sweep *s, int64_t anchor, double overlap)) {
    const int64_t cells = cells_a_side(s->how);
    for (int64_t shape = 0; shape < hd_anchor_count(&s->how->anchors); shape++) {
        hd_corners first = hd_anchor_at(&s->how->anchors, shape);
        span rows = reach(s->how, first.y1, first.y2, box.y1, box.y2);
        span columns = reach(s->how, first.x1, first.x2, box.x1, box.x2);
        for (int64_t y = rows.first; y <= rows.last; y++)
            for (int64_t x = columns.first; x <= columns.last; x++)
                visit(s, (shape * cells + y) * cells + x, hd_rect_iou(anchor_moved(s->how, first, x, y), box));
    }
}

static void take_part(sweep *s, int64_t anchor, double overlap) {
    (void)overlap;
    s->labels->anchors[anchor] = HD_BACKGROUND;
}

static void weigh_valid(sweep *s, int64_t anchor, double overlap) {
    s->best = hd_higher(s->best, overlap);
    if (!(overlap > s->overlaps[anchor]))
        return;
    s->overlaps[anchor] = overlap;
    s->labels->matches[anchor] = s->object;
    int8_t *label = &s->labels->anchors[anchor];
    if (overlap >= s->how->positive_overlap)
        *label = HD_FOREGROUND;
    else if (overlap >= s->how->negative_overlap && *label == HD_BACKGROUND)
        *label = HD_IGNORED;
}

static void take_best(sweep *s, int64_t anchor, double overlap) {
    if (overlap == s->best)
        s->labels->anchors[anchor] = HD_FOREGROUND;
}

static void avoid_invalid(sweep *s, int64_t anchor, double overlap) {
    if (overlap > 0.3)
        s->labels->anchors[anchor] = HD_IGNORED;
}

static void label_anchors(sweep *s) {
    const hd_chip_labels *labels = s->labels;
    memset(labels->anchors, HD_IGNORED, (size_t)labels->anchor_count);
    sweep_anchors(s, (hd_rect){-HD_CHIP_SIDE, -HD_CHIP_SIDE, 2 * HD_CHIP_SIDE, 2 * HD_CHIP_SIDE}, take_part);
    for (s->object = 0; s->object < labels->object_count; s->object++) {
        if (!labels->objects[s->object].is_valid)
            continue;
        s->best = 0;
        sweep_anchors(s, labels->objects[s->object].box, weigh_valid);
        if (s->best > 0)
            sweep_anchors(s, labels->objects[s->object].box, take_best);
    }
    for (size_t i = 0; i < labels->object_count; i++)
        if (!labels->objects[i].is_valid)
            sweep_anchors(s, labels->objects[i].box, avoid_invalid);
}

hd_status hd_label_chip(const hd_labelling *how, const hd_subject *subject, const hd_chips *chips, size_t chip,
                        hd_chip_labels *labels, hd_error **err) {
    int64_t count = hd_anchor_count(&how->anchors) * cells_a_side(how) * cells_a_side(how);
    *labels = (hd_chip_labels){.objects = hd_alloc_array(subject->object_count, sizeof *labels->objects),
                               .anchor_count = count,
                               .anchors = hd_alloc((size_t)count),
                               .matches = hd_alloc_array((size_t)count, sizeof *labels->matches)};
    sweep s = {how, labels, .overlaps = hd_alloc_array((size_t)count, sizeof *s.overlaps)};
    bool has_room = labels->objects && labels->anchors && labels->matches && s.overlaps;
    if (has_room) {
        move_objects(subject, chips, chip, labels);
        label_anchors(&s);
    }
    hd_free(s.overlaps);
    return has_room ? HD_OK : hd_fail_memory(err);
}

void hd_chip_labels_free(hd_chip_labels *labels) {
    hd_free(labels->objects);
    hd_free(labels->anchors);
    hd_free(labels->matches);
}

void hd_anchor_target(const hd_labelling *how, const hd_chip_labels *labels, int64_t anchor, float deltas[4]) {
    const int64_t cells = cells_a_side(how);
    hd_corners first = hd_anchor_at(&how->anchors, anchor / cells / cells);
    hd_rect_encode(anchor_moved(how, first, anchor % cells, anchor / cells % cells),
                   labels->objects[labels->matches[anchor]].box, deltas);
}

size_t hd_sample_anchors(const hd_chip_labels *labels, int label, size_t most, uint64_t key, int64_t chosen[]) {
    int64_t left = 0;
    for (int64_t i = 0; i < labels->anchor_count; i++)
        left += labels->anchors[i] == label;
    size_t count = 0;
    for (int64_t i = 0; i < labels->anchor_count && count < most; i++)
        if (labels->anchors[i] == label &&
            hd_random_uniform(key, (uint64_t)i) * (double)left-- < (double)(most - count))
            chosen[count++] = i;
    return count;
}
