/* The inside of an hd_gpu. gpu.c has its life and its memory, launch.c its kernels, and cudnn/ its cuDNN. */
#ifndef HD_GPU_RUNTIME_H
#define HD_GPU_RUNTIME_H

#include <pthread.h>

#include "gpu/allocator.h"

typedef struct hd_loaded_program {
    void *module;
    hd_gpu_kernel *kernels;
} hd_loaded_program;

typedef struct hd_runtime {
    hd_gpu gpu;
    pthread_mutex_t cudnn_lock; /* is taken first */
    struct hd_cudnn *cudnn;     /* NULL until the first convolution */
    pthread_mutex_t lock;       /* over all that follows */
    hd_driver *driver;
    hd_allocator pool;
    hd_loaded_program programs[];
} hd_runtime;

/* Fails if this process was forked from one that had started the driver. */
hd_status hd_check_process(hd_gpu_api api, hd_error **err);
/* Takes the lock, if that check passes. */
hd_status hd_runtime_enter(hd_runtime *self, hd_error **err);
/* Frees the lock, and gives `status`. */
hd_status hd_runtime_leave(hd_runtime *self, hd_status status);
/* The status of a call that is made under the lock. */
#define HD_LOCKED(self, err, call)                                                                             \
    (hd_runtime_enter(self, err) == HD_OK ? hd_runtime_leave(self, call) : (hd_status)HD_E_DEVICE)

static inline hd_gpu_place hd_place_of(hd_gpu_arg arg) {
    return (hd_gpu_place){arg.storage ? ((const hd_gpu_block *)arg.storage->address)->memory : 0, arg.offset};
}

void hd_runtime_unload(hd_runtime *self);

#endif
