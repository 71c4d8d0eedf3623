/* Loading programs, and launching their kernels. */
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"
#include "gpu/runtime.h"

struct hd_gpu_kernel {
    hd_gpu_kernel *next;
    hd_runtime *owner;
    void *function;
    const char *program;
    char name[];
};

void hd_runtime_unload(hd_runtime *self) {
    hd_driver *driver = self->driver;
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
}

static hd_status find_in(hd_runtime *self, size_t index, const char *name, hd_gpu_kernel **out,
                         hd_error **err) {
    const hd_gpu_program *source = hd_gpu_program_at(index);
    hd_loaded_program *program = &self->programs[index];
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
    kernel->program = source->name;
    kernel->next = program->kernels;
    *out = program->kernels = kernel;
    return HD_OK;
}

hd_status hd_gpu_find(hd_gpu *gpu, const char *program, const char *name, hd_gpu_kernel **out, hd_error **err) {
    hd_runtime *self = (hd_runtime *)gpu;
    *out = NULL;
    for (size_t i = 0; i < hd_gpu_program_count(); i++) {
        if (strcmp(hd_gpu_program_at(i)->name, program) != 0)
            continue;
        hd_status status = HD_LOCKED(self, err, find_in(self, i, name, out, err));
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
        places[i] = hd_place_of(args[i]);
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

static hd_status launch(const hd_gpu_kernel *kernel, hd_gpu_grid grid, const hd_gpu_params *params,
                        hd_error **err) {
    hd_driver *driver = kernel->owner->driver;
    const hd_gpu_watcher *watcher = kernel->owner->gpu.watcher;
    if (!watcher)
        return driver->launch(driver, kernel->function, grid, params, err);
    HD_TRY(driver->wait(driver, err));
    double start = hd_now();
    HD_TRY(driver->launch(driver, kernel->function, grid, params, err));
    hd_status status = driver->wait(driver, err);
    watcher->on_launch(watcher->user, kernel->program, kernel->name, hd_now() - start);
    return status;
}

hd_status hd_gpu_launch(hd_gpu_kernel *kernel, hd_gpu_grid grid, const hd_gpu_arg args[], size_t count,
                        hd_error **err) {
    hd_runtime *self = kernel->owner;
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
        status = HD_LOCKED(self, err, launch(kernel, grid, &params, err));
    return hd_error_within(err, status, "kernel %s", kernel->name);
}
