#ifndef HD_GPU_CHECK_H
#define HD_GPU_CHECK_H

#include "gpu/gpu.h"

/* Compiles and runs one small kernel, and fails unless its results are exact. */
hd_status hd_gpu_check(hd_gpu *gpu, hd_error **err);

#endif
