/* What CUDA and OpenCL each give to the runtime, which checks the arguments and makes one call at a time. */
#ifndef HD_GPU_DRIVER_H
#define HD_GPU_DRIVER_H

#include "gpu/gpu.h"
#include "gpu/programs.h"

/* A driver's block of memory (0 is none), and a count of bytes into it. */
typedef struct hd_gpu_place {
    uint64_t memory;
    int64_t offset;
} hd_gpu_place;

/* A kernel's parameters, as both drivers take them. A buffer is two: its memory and its offset. */
typedef struct hd_gpu_params {
    size_t count;
    const void *values[2 * HD_GPU_MOST_ARGS];
    size_t sizes[2 * HD_GPU_MOST_ARGS];
} hd_gpu_params;

typedef struct hd_driver hd_driver;
struct hd_driver {
    /* HD_E_MEMORY, with no message, if the device has no room. */
    hd_status (*allocate)(hd_driver *driver, size_t bytes, uint64_t *memory, hd_error **err);
    void (*free)(hd_driver *driver, uint64_t memory);
    /* No allocation of more bytes can succeed now. */
    int64_t (*room)(hd_driver *driver);
    hd_status (*upload)(hd_driver *driver, hd_gpu_place to, const void *from, size_t bytes, hd_error **err);
    hd_status (*download)(hd_driver *driver, void *to, hd_gpu_place from, size_t bytes, hd_error **err);
    hd_status (*zero)(hd_driver *driver, hd_gpu_place to, size_t bytes, hd_error **err);
    hd_status (*load)(hd_driver *driver, const hd_gpu_program *program, void **module, hd_error **err);
    void (*unload)(hd_driver *driver, void *module);
    hd_status (*find)(hd_driver *driver, void *module, const char *name, void **function, hd_error **err);
    void (*forget)(hd_driver *driver, void *function); /* may be NULL */
    hd_status (*launch)(hd_driver *driver, void *function, hd_gpu_grid grid, const hd_gpu_params *params,
                        hd_error **err);
    hd_status (*wait)(hd_driver *driver, hd_error **err);
    void (*close)(hd_driver *driver);
    /* CUDA alone: lets this thread call a library that works in the same context. */
    hd_status (*make_current)(hd_driver *driver, hd_error **err);
};

/* Each sets the GPU's name and its other properties. */
hd_status hd_cuda_open(hd_gpu *gpu, hd_driver **out, hd_error **err);
hd_status hd_opencl_open(hd_gpu *gpu, hd_driver **out, hd_error **err);

#endif
