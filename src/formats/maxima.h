/* Maxima whose whole gradient goes to the first of equals, as in Caffe and MXNet. *place is where that is. */
#ifndef HD_FORMATS_MAXIMA_H
#define HD_FORMATS_MAXIMA_H

#include "formats/sizes.h"

/* Along the last axis, which stays. */
hd_value hd_b_first_maximum(hd_builder *b, hd_value rows, hd_value *place);
/* Of each map of N x C x ..., whose axes stay. Its places are N x C x 1. */
hd_value hd_b_first_of_each_map(hd_builder *b, hd_value x, hd_value *place);

#endif
