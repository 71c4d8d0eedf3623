#include "gpu/gpu.h"

#include <pthread.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "gpu/driver.h"

struct hd_gpu_kernel {
    hd_gpu_kernel *next;
    struct runtime *owner;
    void *function;
    char name[];
};

typedef struct loaded {
    void *module;
    hd_gpu_kernel *kernels;
} loaded;

typedef struct runtime {
    hd_gpu gpu;
    hd_driver *driver;
    pthread_mutex_t lock;
    loaded programs[];
} runtime;

#define LOCKED(self, call) (pthread_mutex_lock(&(self)->lock), unlock(self, call))

static hd_status unlock(runtime *self, hd_status status) {
    pthread_mutex_unlock(&self->lock);
    return status;
}

static hd_gpu_place place_of(hd_gpu_arg arg) {
    return (hd_gpu_place){arg.storage ? (uintptr_t)arg.storage->address : 0, arg.offset};
}

static hd_status allocate(hd_device *device, size_t bytes, void **address, hd_error **err) {
    runtime *self = (runtime *)device;
    uint64_t memory = 0;
    hd_status status = LOCKED(self, self->driver->allocate(self->driver, bytes < 4 ? 4 : bytes, &memory, err));
    *address = (void *)(uintptr_t)memory;
    return status == HD_E_MEMORY ? hd_fail(err, status, "out of device memory") : status;
}

static void release(hd_device *device, void *address) {
    runtime *self = (runtime *)device;
    self->driver->free(self->driver, (uintptr_t)address);
}

static hd_status upload(hd_device *device, void *address, size_t offset, const void *from, size_t bytes,
                        hd_error **err) {
    runtime *self = (runtime *)device;
    hd_gpu_place to = {(uintptr_t)address, (int64_t)offset};
    return bytes ? LOCKED(self, self->driver->upload(self->driver, to, from, bytes, err)) : HD_OK;
}

static hd_status download(hd_device *device, void *address, size_t offset, void *to, size_t bytes,
                          hd_error **err) {
    runtime *self = (runtime *)device;
    hd_gpu_place from = {(uintptr_t)address, (int64_t)offset};
    return bytes ? LOCKED(self, self->driver->download(self->driver, to, from, bytes, err)) : HD_OK;
}

static void destroy(hd_device *device) {
    runtime *self = (runtime *)device;
    hd_driver *driver = self->driver;
    driver->wait(driver, NULL);
    for (size_t i = 0; i < hd_gpu_program_count(); i++) {
        for (hd_gpu_kernel *kernel = self->programs[i].kernels, *next; kernel; kernel = next) {
            next = kernel->next;
            if (driver->forget)
                driver->forget(driver, kernel->function);
            hd_free(kernel);
        }
        if (self->programs[i].module)
            driver->unload(driver, self->programs[i].module);
    }
    driver->close(driver);
    pthread_mutex_destroy(&self->lock);
    hd_free(self);
}

hd_status hd_gpu_open(hd_gpu_api api, hd_gpu **out, hd_error **err) {
    *out = NULL;
    if (api == HD_GPU_CUDA)
        return hd_fail(err, HD_E_DEVICE, "this build cannot use CUDA");
    runtime *self = hd_alloc(sizeof *self + hd_gpu_program_count() * sizeof(loaded));
    if (!self)
        return hd_fail_memory(err);
    self->gpu.device = (hd_device){1, allocate, release, upload, download, destroy};
    self->gpu.backend = (hd_backend){.name = "opencl", .device = &self->gpu.device};
    self->gpu.api = api;
    hd_status status = hd_opencl_open(&self->gpu, &self->driver, err);
    if (status != HD_OK) {
        hd_free(self);
        return status;
    }
    pthread_mutex_init(&self->lock, NULL);
    *out = &self->gpu;
    return HD_OK;
}

hd_gpu *hd_gpu_of(const hd_backend *backend) {
    return backend->device && backend->device->destroy == destroy ? (hd_gpu *)backend->device : NULL;
}

static hd_status find_in(runtime *self, size_t index, const char *name, hd_gpu_kernel **out, hd_error **err) {
    const hd_gpu_program *source = hd_gpu_program_at(index);
    loaded *program = &self->programs[index];
    for (*out = program->kernels; *out; *out = (*out)->next)
        if (strcmp((*out)->name, name) == 0)
            return HD_OK;
    if (source->needs_doubles && !self->gpu.has_doubles)
        return hd_fail(err, HD_E_UNSUPPORTED, "%s has no float64 arithmetic; use the CPU", self->gpu.name);
    if (!program->module)
        HD_TRY(self->driver->load(self->driver, source, &program->module, err));
    hd_gpu_kernel *kernel = hd_alloc(sizeof *kernel + strlen(name) + 1);
    if (!kernel)
        return hd_fail_memory(err);
    hd_status status = self->driver->find(self->driver, program->module, name, &kernel->function, err);
    if (status != HD_OK) {
        hd_free(kernel);
        return status;
    }
    memcpy(kernel->name, name, strlen(name) + 1);
    kernel->owner = self;
    kernel->next = program->kernels;
    *out = program->kernels = kernel;
    return HD_OK;
}

hd_status hd_gpu_find(hd_gpu *gpu, const char *program, const char *name, hd_gpu_kernel **out, hd_error **err) {
    runtime *self = (runtime *)gpu;
    *out = NULL;
    for (size_t i = 0; i < hd_gpu_program_count(); i++) {
        if (strcmp(hd_gpu_program_at(i)->name, program) != 0)
            continue;
        hd_status status = LOCKED(self, find_in(self, i, name, out, err));
        return hd_error_within(err, status, "kernel %s of %s.cl", name, program);
    }
    return hd_fail(err, HD_E_ARGUMENT, "there is no GPU program named '%s'", program);
}

static hd_status gather(const hd_gpu *gpu, const hd_gpu_arg args[], size_t count, hd_gpu_place places[],
                        hd_gpu_params *params, hd_error **err) {
    size_t bytes = params->count = 0;
    for (size_t i = 0; i < count && i < HD_GPU_MOST_ARGS; i++) {
        if (args[i].storage && args[i].storage->device != &gpu->device)
            return hd_fail(err, HD_E_ARGUMENT, "argument %zu is not on its device", i);
        places[i] = place_of(args[i]);
        params->values[params->count] = args[i].value ? args[i].value : &places[i].memory;
        bytes += params->sizes[params->count++] = args[i].value ? args[i].size : sizeof places[i].memory;
        if (args[i].value)
            continue;
        params->values[params->count] = &places[i].offset;
        bytes += params->sizes[params->count++] = sizeof places[i].offset;
    }
    if (count > HD_GPU_MOST_ARGS || bytes > HD_GPU_MOST_ARG_BYTES)
        return hd_fail(err, HD_E_ARGUMENT, "its %zu arguments of %zu bytes are too many", count, bytes);
    return HD_OK;
}

hd_status hd_gpu_launch(hd_gpu_kernel *kernel, hd_gpu_grid grid, const hd_gpu_arg args[], size_t count,
                        hd_error **err) {
    runtime *self = kernel->owner;
    if (grid.x == 0 || grid.y == 0 || grid.z == 0)
        return HD_OK;
    hd_gpu_place places[HD_GPU_MOST_ARGS];
    hd_gpu_params params;
    hd_status status = gather(&self->gpu, args, count, places, &params, err);
    bool fits = grid.x > 0 && grid.y > 0 && grid.z > 0 && grid.threads > 0 && grid.x <= HD_GPU_MOST_BLOCKS_X &&
                hd_max(grid.y, grid.z) <= HD_GPU_MOST_BLOCKS_YZ && grid.threads <= HD_GPU_MOST_THREADS;
    if (status == HD_OK && !fits)
        status =
            hd_fail(err, HD_E_UNSUPPORTED, "%lld x %lld x %lld blocks of %d threads are more than a GPU takes",
                    (long long)grid.x, (long long)grid.y, (long long)grid.z, grid.threads);
    if (status == HD_OK)
        status = LOCKED(self, self->driver->launch(self->driver, kernel->function, grid, &params, err));
    return hd_error_within(err, status, "kernel %s", kernel->name);
}

hd_status hd_gpu_zero(hd_gpu *gpu, hd_gpu_arg to, size_t bytes, hd_error **err) {
    runtime *self = (runtime *)gpu;
    return bytes ? LOCKED(self, self->driver->zero(self->driver, place_of(to), bytes, err)) : HD_OK;
}

hd_status hd_gpu_copy(hd_gpu *gpu, hd_gpu_arg to, hd_gpu_arg from, size_t bytes, hd_error **err) {
    runtime *self = (runtime *)gpu;
    return bytes ? LOCKED(self, self->driver->copy(self->driver, place_of(to), place_of(from), bytes, err))
                 : HD_OK;
}

hd_status hd_gpu_wait(hd_gpu *gpu, hd_error **err) {
    runtime *self = (runtime *)gpu;
    return LOCKED(self, self->driver->wait(self->driver, err));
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
