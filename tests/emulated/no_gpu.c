/* What src/graph asks of src/gpu, for a static build that has only the CPU. */
#include "gpu/backend.h"
#include "gpu/select.h"

hd_status hd_gpu_select(const char *device, const hd_context *context, hd_gpu **out, hd_error **err) {
    (void)device, (void)context, (void)err;
    *out = NULL;
    return HD_OK;
}

hd_gpu *hd_gpu_of(const hd_backend *backend) {
    (void)backend;
    return NULL;
}

/* The rest is called only with a GPU. */

const hd_kernel *hd_gpu_choose(const hd_backend *backend, hd_call *call) {
    (void)backend, (void)call;
    __builtin_trap();
}

hd_status hd_gpu_wait(hd_gpu *gpu, hd_error **err) {
    (void)gpu, (void)err;
    __builtin_trap();
}

int64_t hd_gpu_room(hd_gpu *gpu) {
    (void)gpu;
    __builtin_trap();
}

hd_size_text hd_gpu_size_text(int64_t bytes) {
    (void)bytes;
    __builtin_trap();
}
