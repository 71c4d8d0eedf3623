/* The window of a convolution or a pooling. */
#ifndef HD_FORMATS_MXNET_WINDOW_H
#define HD_FORMATS_MXNET_WINDOW_H

#include "formats/mxnet/site.h"

typedef struct hd_mx_window {
    int rank; /* 0 after an error */
    hd_mx_tuple kernel, stride, dilation;
    hd_mx_tuple pads; /* as in ONNX: all the starts, then all the ends */
} hd_mx_window;

hd_mx_window hd_mx_read_window(const hd_mx_site *s);

#define HD_MX_WINDOW_ATTRS(w)                                                                                  \
    HD_INTS("kernel_shape", (w)->kernel.at, (w)->rank), HD_INTS("strides", (w)->stride.at, (w)->rank),         \
        HD_INTS("pads", (w)->pads.at, 2 * (w)->rank)

#endif
