/* A device's memory pool. Drivers take tens of microseconds to allocate, and wait for the queue to free, so a
 * block that is given back is kept for the next request of about its size. The caller holds the GPU's lock. */
#ifndef HD_GPU_ALLOCATOR_H
#define HD_GPU_ALLOCATOR_H

#include "gpu/driver.h"

/* What the address of a device's storage points to. */
typedef struct hd_gpu_block {
    uint64_t memory;
    int64_t bytes;
    struct hd_gpu_block *next;
} hd_gpu_block;

enum { HD_SIZES_PER_DOUBLING = 8, HD_SIZE_CLASSES = 64 * HD_SIZES_PER_DOUBLING };

typedef struct hd_allocator {
    hd_driver *driver;
    const hd_gpu *gpu;
    bool is_exact; /* nothing is rounded or kept, so that a checking tool sees each tensor's bounds */
    int64_t used_bytes, most_used_bytes, idle_bytes;
    hd_gpu_block *idle[HD_SIZE_CLASSES];
} hd_allocator;

hd_status hd_allocator_take(hd_allocator *pool, size_t bytes, hd_gpu_block **out, hd_error **err);
void hd_allocator_give_back(hd_allocator *pool, hd_gpu_block *block);
/* Returns the idle blocks to the driver. */
void hd_allocator_trim(hd_allocator *pool);
/* The largest request that would succeed now. */
int64_t hd_allocator_room(hd_allocator *pool);

#endif
