/* What check.cl and its host code share. */
#ifndef HD_GPU_KERNELS_CHECK_H
#define HD_GPU_KERNELS_CHECK_H

#include <stdint.h>

#define HD_CHECK_THREADS 256

typedef struct hd_check_args {
    float scale, shift;
    int64_t count;
} hd_check_args;

#endif
