/* A GPU, through CUDA's driver or OpenCL. It is an hd_device, so hd_storage_create(&gpu->device, ...) takes
 * memory from its pool and hd_device_release(&gpu->device) lets go of it.
 *
 * All work goes into one queue and runs in order, so memory may be released while kernels that use it are still
 * waiting. Any thread may call anything here. A fault in a kernel is reported by a later call. */
#ifndef HD_GPU_GPU_H
#define HD_GPU_GPU_H

#include "base/context.h"
#include "ops/backend.h"

/* What every device allows, and so what kernels must keep to. */
enum {
    HD_GPU_MOST_THREADS = 256,
    HD_GPU_MOST_SHARED_BYTES = 32 * 1024,
    HD_GPU_MOST_BLOCKS_X = INT32_MAX,
    HD_GPU_MOST_BLOCKS_YZ = 65535,
    HD_GPU_MOST_ARGS = 32,
    HD_GPU_MOST_ARG_BYTES = 1024, /* a buffer counts 16 */
    HD_GPU_ALIGNMENT = 128        /* of the start of any storage */
};

typedef enum hd_gpu_api { HD_GPU_CUDA, HD_GPU_OPENCL } hd_gpu_api;

/* Is told of each launch, which is then waited for and timed. */
typedef struct hd_gpu_watcher {
    void (*on_launch)(void *user, const char *program, const char *name, double seconds);
    void *user;
} hd_gpu_watcher;

typedef struct hd_gpu {
    hd_device device;
    hd_backend backend; /* its name, "cuda" or "opencl", and its device are set; `choose` is for backend.h */
    hd_gpu_api api;
    char name[128];
    bool is_gpu; /* OpenCL also runs on processors */
    bool has_doubles;
    int compute_units;
    int arch;    /* CUDA's compute capability, as in sm_86 */
    int ordinal; /* CUDA's number for it */
    int64_t memory_bytes;

    /* Its context's wishes. */
    hd_context listener; /* for hd_warn alone */
    bool direct_convolution;

    /* For the self-test, which has the GPU to itself. */
    hd_gpu_watcher *watcher;
    bool avoids_cudnn;
} hd_gpu;

/* The best device of this kind. The error says why there is none. */
hd_status hd_gpu_open(hd_gpu_api api, hd_gpu **out, hd_error **err);
/* NULL unless the back end runs on a GPU. */
hd_gpu *hd_gpu_of(const hd_backend *backend);

/* It lasts as long as its GPU. */
typedef struct hd_gpu_kernel hd_gpu_kernel;

/* A program is a file NAME.cl anywhere under src/. It is compiled when its first kernel is asked for, which may
 * take seconds, so look kernels up in `prepare`. A program that defines HD_DOUBLES needs has_doubles. */
hd_status hd_gpu_find(hd_gpu *gpu, const char *program, const char *name, hd_gpu_kernel **out, hd_error **err);

/* One argument: a place in storage for a kernel's BUFFER(x), or bytes for a number or a struct. */
typedef struct hd_gpu_arg {
    const hd_storage *storage; /* NULL gives the kernel a null pointer */
    int64_t offset;            /* in bytes */
    const void *value;         /* NULL for a buffer. It is copied by the launch */
    size_t size;
} hd_gpu_arg;

#define HD_GPU_VALUE(lvalue) ((hd_gpu_arg){.value = &(lvalue), .size = sizeof(lvalue)})

static inline hd_gpu_arg hd_gpu_bytes(const hd_storage *storage, int64_t offset) {
    return (hd_gpu_arg){.storage = storage, .offset = storage ? offset : 0};
}

/* Element 0 of a view; a null pointer for NULL, or for an absent input. */
static inline hd_gpu_arg hd_gpu_view(const hd_view *view) {
    if (!view || view->type.dtype == HD_NO_DTYPE)
        return hd_gpu_bytes(NULL, 0);
    return hd_gpu_bytes(view->storage, view->offset * (int64_t)hd_dtype_size(view->type.dtype));
}

/* Blocks along three axes, each of as many threads as the kernel's KERNEL(threads) says. If any count of blocks
 * is 0, nothing runs. */
typedef struct hd_gpu_grid {
    int64_t x, y, z;
    int threads;
} hd_gpu_grid;

/* A thread for each of `count` items, and a few more to fill the last block. */
static inline hd_gpu_grid hd_gpu_cover(int64_t count, int threads) {
    return (hd_gpu_grid){hd_ceil_div(count, threads), 1, 1, threads};
}

/* These two only queue their work, and do not allocate. */
hd_status hd_gpu_launch(hd_gpu_kernel *kernel, hd_gpu_grid grid, const hd_gpu_arg args[], size_t count,
                        hd_error **err);
hd_status hd_gpu_zero(hd_gpu *gpu, hd_gpu_arg to, size_t bytes, hd_error **err);

/* HD_GPU_LAUNCH(kernel, hd_gpu_cover(n, 256), err, hd_gpu_view(x), HD_GPU_VALUE(n)) */
#define HD_GPU_LAUNCH(kernel, grid, err, ...)                                                                  \
    hd_gpu_launch(kernel, grid, (const hd_gpu_arg[]){__VA_ARGS__},                                             \
                  HD_COUNT(((const hd_gpu_arg[]){__VA_ARGS__})), err)

/* Returns when all that was queued has run. */
hd_status hd_gpu_wait(hd_gpu *gpu, hd_error **err);

/* New storage that holds a copy of the host's bytes, such as a table that `prepare` computed. */
hd_status hd_gpu_store(hd_gpu *gpu, const void *bytes, size_t count, hd_storage **out, hd_error **err);

/* The most bytes that one more allocation could have. It empties the pool, so it is slow. */
int64_t hd_gpu_room(hd_gpu *gpu);
typedef struct hd_size_text {
    char text[32];
} hd_size_text;
/* "1.5 GiB" */
hd_size_text hd_gpu_size_text(int64_t bytes);

/* Starts cuDNN if that has not been tried, and says whether it is in use. */
bool hd_gpu_has_cudnn(hd_gpu *gpu);

#endif
