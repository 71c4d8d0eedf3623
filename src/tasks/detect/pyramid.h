/* The scales at which an image is seen, and the sizes of object that each is for. */
#ifndef HD_TASKS_DETECT_PYRAMID_H
#define HD_TASKS_DETECT_PYRAMID_H

#include "hardy/core.h"

enum { HD_MOST_LEVELS = 16 };

typedef struct hd_level {
    double factor;          /* or 0, and then: */
    double shorter, longer; /* the sides of the resized image; not above 0 where there is no limit */
    double least, most;     /* in the image's own pixels; 0 and infinity where there is no limit */
} hd_level;

typedef struct hd_pyramid {
    hd_level levels[HD_MOST_LEVELS];
    size_t count;
} hd_pyramid;

/* From pairs, as in hd_chip_options. */
hd_status hd_pyramid_make(const double scales[], const double ranges[], size_t count, hd_pyramid *out,
                          hd_error **err);
/* The factor by which an image is resized. It refuses one that makes the image absurdly large. */
hd_status hd_level_scale(const hd_level *level, int64_t width, int64_t height, double *scale, hd_error **err);

#endif
