/* Faster R-CNN on a backbone: the model that trains on chips, and those that look at whole images. */
#ifndef HD_TASKS_DETECT_NETWORK_H
#define HD_TASKS_DETECT_NETWORK_H

#include "graph/model.h"
#include "tasks/detect/settings.h"

/* The training model takes chips, and for each a vector of what it teaches. That begins with these... */
enum { HD_LESSON_HEIGHT, HD_LESSON_WIDTH, HD_LESSON_SCALE, HD_LESSON_LEAST, HD_LESSON_MOST, HD_LESSON_ANCHORS };
/* ...goes on with rows of an entry for each sampled anchor, and ends with objects: box and class, or -1. */
enum { HD_ROW_INDEX, HD_ROW_LABEL, HD_ROW_TARGETS, HD_ANCHOR_ROWS = HD_ROW_TARGETS + 4, HD_OBJECT_FIELDS = 5 };

static inline int64_t hd_lesson_objects_at(const hd_detector_settings *settings) {
    return HD_LESSON_ANCHORS + HD_ANCHOR_ROWS * settings->train.anchors;
}

/* The others take an image and its height, width and scale. Without the head they give the first two. */
enum { HD_OUT_REGIONS, HD_OUT_REGION_SCORES, HD_OUT_CLASS_SCORES, HD_OUT_CHANGES, HD_OUT_COUNT };

typedef struct hd_network_plan {
    const hd_detector_settings *settings;
    const char *name; /* for messages */
    hd_bundle *weights;
    bool is_for_training, has_head, is_pretrained;
    int64_t class_count, object_rows;
    uint64_t seed;
} hd_network_plan;

/* The model shares the weights. One for training adds those that they lack. */
hd_status hd_build_network(hd_context *context, const hd_network_plan *plan, hd_model **out, hd_error **err);

#endif
