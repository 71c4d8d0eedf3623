#include "support/gpus.h"

#include <stdlib.h>
#include <string.h>

#include "support/testing.h"

hd_gpu *test_gpu(void) {
    const char *wanted = getenv("HARDY_TEST_GPU");
    hd_gpu_api api = wanted && strcmp(wanted, "cuda") == 0 ? HD_GPU_CUDA : HD_GPU_OPENCL;
    setenv("HARDY_GPU_POOL", "0", false); /* so that a checker sees the bounds of each tensor */
    hd_gpu *gpu = NULL;
    if (wanted)
        assert_ok(hd_gpu_open(api, &gpu, ERR));
    else if (hd_gpu_open(api, &gpu, NULL) != HD_OK)
        skip();
    return gpu;
}
