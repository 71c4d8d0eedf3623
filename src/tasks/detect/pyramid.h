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
    double range_side; /* if not 0, the ranges are for an image of this longer side, and grow with it */
} hd_pyramid;

/* A level for one image. */
typedef struct hd_zoom {
    double scale, least, most;
} hd_zoom;

/* From pairs, as in hd_chip_options. */
hd_status hd_pyramid_make(const double scales[], const double ranges[], size_t count, hd_pyramid *out,
                          hd_error **err);
/* It refuses a scale that makes the image absurdly large. */
hd_status hd_pyramid_zoom(const hd_pyramid *pyramid, size_t index, int64_t width, int64_t height, hd_zoom *out,
                          hd_error **err);

#endif
