/* The kernel with which a transposed convolution interpolates. */
#ifndef HD_FORMATS_BILINEAR_H
#define HD_FORMATS_BILINEAR_H

#include "tensor/tensor.h"

/* Element `index` of weights of four axes, with the centre that Caffe 1.0 and MXNet give it. */
double hd_bilinear_weight(const hd_type *type, int64_t index);

#endif
