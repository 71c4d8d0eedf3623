/* Soft non-maximum suppression (Bodla and others, 2017). */
#ifndef HD_TASKS_DETECT_SUPPRESS_H
#define HD_TASKS_DETECT_SUPPRESS_H

#include "tasks/detect/boxes.h"

typedef struct hd_detection {
    hd_rect box;
    double score;
    int64_t label;
} hd_detection;

typedef enum hd_decay { HD_DECAY_GAUSSIAN, HD_DECAY_LINEAR, HD_DECAY_HARD } hd_decay;

typedef struct hd_suppression {
    hd_decay decay;
    double sigma, most_overlap, least_score;
} hd_suppression;

/* Moves those that stay to the front, best first, and counts them. */
size_t hd_suppress(const hd_suppression *how, hd_detection found[], size_t count);
/* Rows of box and score, and with a width of 6 the label. */
hd_status hd_detections_to_rows(const hd_detection found[], size_t count, hd_dtype dtype, int64_t width,
                                hd_tensor **out, hd_error **err);

#endif
