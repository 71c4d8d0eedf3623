/* What a chip teaches: its objects, and the anchors that the proposal network must take or leave. */
#ifndef HD_TASKS_DETECT_LABELS_H
#define HD_TASKS_DETECT_LABELS_H

#include "ops/anchors.h"
#include "tasks/detect/chips.h"

enum { HD_IGNORED = -1, HD_BACKGROUND = 0, HD_FOREGROUND = 1 };

typedef struct hd_labelling {
    hd_anchors anchors;
    double negative_overlap, positive_overlap;
} hd_labelling;

typedef struct hd_chip_object {
    hd_rect box; /* in the chip's pixels */
    size_t index;
    bool is_valid; /* it has the size that this chip is for */
} hd_chip_object;

typedef struct hd_chip_labels {
    hd_chip_object *objects;
    size_t object_count;
    int64_t anchor_count; /* they run along a row, then down, and then through the shapes */
    int8_t *anchors;
    size_t *matches; /* for each anchor, the valid object that it overlaps most */
} hd_chip_labels;

/* Free the labels even on failure. */
hd_status hd_label_chip(const hd_labelling *how, const hd_subject *subject, const hd_chips *chips, size_t chip,
                        hd_chip_labels *labels, hd_error **err);
void hd_chip_labels_free(hd_chip_labels *labels);
/* From a foreground anchor to its object. */
void hd_anchor_target(const hd_labelling *how, const hd_chip_labels *labels, int64_t anchor, float deltas[4]);
/* Lists up to `most` of the anchors that have this label, at random but in order, and counts them. */
size_t hd_sample_anchors(const hd_chip_labels *labels, int label, size_t most, uint64_t key, int64_t chosen[]);

#endif
