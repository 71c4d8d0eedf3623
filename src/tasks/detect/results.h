/* The inside of results. results.c gathers, reads and writes them, and precision.c scores them. */
#ifndef HD_TASKS_DETECT_RESULTS_H
#define HD_TASKS_DETECT_RESULTS_H

#include "tasks/detect/scenes.h"

typedef struct hd_result {
    size_t scene, label;
    hd_extent extent;
    double score;
} hd_result;

struct hd_results {
    hd_scenes *scenes;
    bool *counts; /* for each scene, whether it is scored */
    hd_result *items;
    size_t count, capacity;
    bool has_warned;
};

#endif
