#ifndef HD_TESTS_GPUS_H
#define HD_TESTS_GPUS_H

#include "gpu/gpu.h"

/* The device for a test of kernels: CUDA if $HARDY_TEST_GPU is "cuda", else OpenCL. The test is skipped if
 * there is none, unless that variable is set. Release it with hd_device_release(&gpu->device). */
hd_gpu *test_gpu(void);

#endif
