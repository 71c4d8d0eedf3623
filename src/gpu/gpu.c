#include "gpu/gpu.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "gpu/cudnn/cudnn.h"

/* A driver's threads do not survive fork, so a child may call none that its parent has started. */
static atomic_bool has_started[2], is_inherited[2];

static void note_fork(void) {
    for (size_t api = 0; api < HD_COUNT(has_started); api++)
        is_inherited[api] = has_started[api];
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

hd_status hd_check_process(hd_gpu_api api, hd_error **err) {
    if (!is_inherited[api])
        return HD_OK;
    return hd_fail(
        err, HD_E_DEVICE,
        "a GPU does not work in a process that was forked after it was opened; spawn the process, or "
        "fork first");
}

hd_status hd_runtime_enter(hd_runtime *self, hd_error **err) {
    HD_TRY(hd_check_process(self->gpu.api, err));
    pthread_mutex_lock(&self->lock);
    return HD_OK;
}

hd_status hd_runtime_leave(hd_runtime *self, hd_status status) {
    pthread_mutex_unlock(&self->lock);
    return status;
}

static hd_status allocate(hd_device *device, size_t bytes, void **address, hd_error **err) {
    hd_runtime *self = (hd_runtime *)device;
    hd_gpu_block *block = NULL;
    hd_status status = HD_LOCKED(self, err, hd_allocator_take(&self->pool, bytes, &block, err));
    *address = block;
    return status;
}

static void release(hd_device *device, void *address) {
    hd_runtime *self = (hd_runtime *)device;
    if (hd_runtime_enter(self, NULL) != HD_OK)
        return;
    hd_allocator_give_back(&self->pool, address);
    hd_runtime_leave(self, HD_OK);
}

static hd_status upload(hd_device *device, void *address, size_t offset, const void *from, size_t bytes,
                        hd_error **err) {
    hd_runtime *self = (hd_runtime *)device;
    hd_gpu_place to = {((hd_gpu_block *)address)->memory, (int64_t)offset};
    return bytes ? HD_LOCKED(self, err, self->driver->upload(self->driver, to, from, bytes, err)) : HD_OK;
}

static hd_status download(hd_device *device, void *address, size_t offset, void *to, size_t bytes,
                          hd_error **err) {
    hd_runtime *self = (hd_runtime *)device;
    hd_gpu_place from = {((hd_gpu_block *)address)->memory, (int64_t)offset};
    return bytes ? HD_LOCKED(self, err, self->driver->download(self->driver, to, from, bytes, err)) : HD_OK;
}

/* In a forked child it is all left as it is, since another thread may have been changing it. */
static void destroy(hd_device *device) {
    hd_runtime *self = (hd_runtime *)device;
    if (hd_check_process(self->gpu.api, NULL) != HD_OK)
        return;
    self->driver->wait(self->driver, NULL);
    hd_cudnn_stop(self);
    hd_runtime_unload(self);
    hd_allocator_trim(&self->pool);
    self->driver->close(self->driver);
    pthread_mutex_destroy(&self->lock);
    pthread_mutex_destroy(&self->cudnn_lock);
    hd_free(self);
}

hd_status hd_gpu_open(hd_gpu_api api, hd_gpu **out, hd_error **err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *out = NULL;
    pthread_once(&once, watch_forks);
    HD_TRY(hd_check_process(api, err));
    has_started[api] = true;
    hd_runtime *self = hd_alloc(sizeof *self + hd_gpu_program_count() * sizeof *self->programs);
    if (!self)
        return hd_fail_memory(err);
    hd_gpu *gpu = &self->gpu;
    gpu->device = (hd_device){1, allocate, release, upload, download, destroy};
    gpu->backend = (hd_backend){.name = api == HD_GPU_CUDA ? "cuda" : "opencl", .device = &gpu->device};
    gpu->api = api;
    hd_status status = (api == HD_GPU_CUDA ? hd_cuda_open : hd_opencl_open)(gpu, &self->driver, err);
    if (status != HD_OK) {
        hd_free(self);
        return status;
    }
    const char *pooled = getenv("HARDY_GPU_POOL");
    self->pool = (hd_allocator){self->driver, gpu, .is_exact = pooled && strcmp(pooled, "0") == 0};
    pthread_mutex_init(&self->lock, NULL);
    pthread_mutex_init(&self->cudnn_lock, NULL);
    *out = gpu;
    return HD_OK;
}

hd_gpu *hd_gpu_of(const hd_backend *backend) {
    return backend->device && backend->device->destroy == destroy ? (hd_gpu *)backend->device : NULL;
}

int64_t hd_gpu_room(hd_gpu *gpu) {
    hd_runtime *self = (hd_runtime *)gpu;
    if (hd_runtime_enter(self, NULL) != HD_OK)
        return 0;
    int64_t room = hd_allocator_room(&self->pool);
    hd_runtime_leave(self, HD_OK);
    return room;
}

hd_status hd_gpu_zero(hd_gpu *gpu, hd_gpu_arg to, size_t bytes, hd_error **err) {
    hd_runtime *self = (hd_runtime *)gpu;
    return bytes ? HD_LOCKED(self, err, self->driver->zero(self->driver, hd_place_of(to), bytes, err)) : HD_OK;
}

hd_status hd_gpu_wait(hd_gpu *gpu, hd_error **err) {
    hd_runtime *self = (hd_runtime *)gpu;
    return HD_LOCKED(self, err, self->driver->wait(self->driver, err));
}

hd_status hd_gpu_store(hd_gpu *gpu, const void *bytes, size_t count, hd_storage **out, hd_error **err) {
    HD_TRY(hd_storage_create(&gpu->device, count, out, err));
    hd_status status = upload(&gpu->device, (*out)->address, 0, bytes, count, err);
    if (status != HD_OK) {
        hd_storage_release(*out);
        *out = NULL;
    }
    return status;
}
