/* The anchors of a region proposal network, and boxes as changes to them. Corners are inclusive pixels. */
#ifndef HD_OPS_ANCHORS_H
#define HD_OPS_ANCHORS_H

#include <math.h>

#include "ops/op.h"

typedef struct hd_corners {
    float x1, y1, x2, y2;
} hd_corners;

/* Each cell of a map has an anchor for each ratio and, varying faster, each scale. */
typedef struct hd_anchors {
    int64_t stride;
    int scale_count, ratio_count;
    const double *scales, *ratios;
} hd_anchors;

static inline int64_t hd_anchor_count(const hd_anchors *anchors) {
    return (int64_t)anchors->scale_count * anchors->ratio_count;
}

/* Of the first cell. Those of the others are moved by the stride. */
static inline hd_corners hd_anchor_at(const hd_anchors *anchors, int64_t number) {
    const double stride = (double)anchors->stride, centre = (stride - 1) / 2;
    const double ratio = anchors->ratios[number / anchors->scale_count],
                 scale = anchors->scales[number % anchors->scale_count];
    const double width = round(sqrt(stride * stride / ratio)), height = round(width * ratio);
    const double across = (width * scale - 1) / 2, down = (height * scale - 1) / 2;
    return (hd_corners){(float)(centre - across), (float)(centre - down), (float)(centre + across),
                        (float)(centre + down)};
}

/* The change is dx, dy, dw and dh: the centre moves by shares of the size, and the size grows exponentially. */
static inline hd_corners hd_changed_corners(hd_corners box, const float change[4]) {
    const float width = box.x2 - box.x1 + 1, height = box.y2 - box.y1 + 1;
    const float x = change[0] * width + (box.x1 + box.x2) / 2, y = change[1] * height + (box.y1 + box.y2) / 2;
    const float across = (expf(change[2]) * width - 1) / 2, down = (expf(change[3]) * height - 1) / 2;
    return (hd_corners){x - across, y - down, x + across, y + down};
}

#endif
