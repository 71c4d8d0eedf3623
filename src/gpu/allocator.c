#include "gpu/allocator.h"

#include <stdio.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"

enum { LEAST_BYTES = 512, PAGE_BYTES = 2 << 20, ALWAYS_KEPT_BYTES = 64 << 20 };

/* The width of the class of sizes that ends at or after `bytes`. */
static int64_t class_width(int64_t bytes) {
    return ((int64_t)1 << (63 - __builtin_clzll((uint64_t)bytes - 1))) / HD_SIZES_PER_DOUBLING;
}

static hd_gpu_block **list_for(hd_allocator *pool, int64_t bytes) {
    int64_t width = class_width(bytes);
    return &pool->idle[__builtin_ctzll((uint64_t)width) * HD_SIZES_PER_DOUBLING + (bytes - 1) / width];
}

static hd_gpu_block *take_idle(hd_allocator *pool, int64_t bytes) {
    hd_gpu_block **link = list_for(pool, bytes);
    while (*link && (*link)->bytes < bytes)
        link = &(*link)->next;
    hd_gpu_block *block = *link;
    if (block) {
        *link = block->next;
        pool->idle_bytes -= block->bytes;
    }
    return block;
}

static void destroy_block(hd_allocator *pool, hd_gpu_block *block) {
    pool->driver->free(pool->driver, block->memory);
    hd_free(block);
}

void hd_allocator_trim(hd_allocator *pool) {
    for (size_t i = 0; i < HD_COUNT(pool->idle); i++)
        for (hd_gpu_block *block; (block = pool->idle[i]);) {
            pool->idle[i] = block->next;
            destroy_block(pool, block);
        }
    pool->idle_bytes = 0;
}

int64_t hd_allocator_room(hd_allocator *pool) {
    hd_allocator_trim(pool);
    int64_t room = hd_min(pool->driver->room(pool->driver), pool->gpu->memory_bytes - pool->used_bytes);
    return hd_max(room, 0) / PAGE_BYTES * PAGE_BYTES;
}

hd_size_text hd_gpu_size_text(int64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double size = (double)bytes / 1024;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < HD_COUNT(units); unit++)
        size /= 1024;
    hd_size_text result;
    hd_format(result.text, sizeof result.text, "%.1f %s", size, units[unit]);
    return result;
}

/* OpenCL's drivers promise more than the device has, and fail only when a kernel needs it. */
static hd_status ask_driver(hd_allocator *pool, hd_gpu_block *block, hd_error **err) {
    if (block->bytes > pool->gpu->memory_bytes - pool->used_bytes - pool->idle_bytes)
        return HD_E_MEMORY;
    return pool->driver->allocate(pool->driver, (size_t)block->bytes, &block->memory, err);
}

static hd_status create_block(hd_allocator *pool, int64_t bytes, hd_gpu_block **out, hd_error **err) {
    hd_gpu_block *block = hd_alloc(sizeof *block);
    if (!block)
        return hd_fail_memory(err);
    block->bytes = pool->is_exact ? bytes : hd_round_up(bytes, hd_min(class_width(bytes), PAGE_BYTES));
    /* Inputs that keep growing would otherwise leave a block of every size behind. */
    if (pool->idle_bytes > hd_max(2 * pool->most_used_bytes, ALWAYS_KEPT_BYTES))
        hd_allocator_trim(pool);
    hd_status status = ask_driver(pool, block, err);
    if (status == HD_E_MEMORY && pool->idle_bytes > 0) {
        hd_allocator_trim(pool);
        status = ask_driver(pool, block, err);
    }
    if (status == HD_OK) {
        *out = block;
        return HD_OK;
    }
    hd_free(block);
    if (status != HD_E_MEMORY)
        return status;
    return hd_fail(
        err, status, "out of memory on %s: %s more is needed, and %s is free; try a smaller batch or input",
        pool->gpu->name, hd_gpu_size_text(bytes).text, hd_gpu_size_text(hd_allocator_room(pool)).text);
}

hd_status hd_allocator_take(hd_allocator *pool, size_t bytes, hd_gpu_block **out, hd_error **err) {
    int64_t wanted = bytes > INT64_MAX / 4 ? INT64_MAX / 4 : (int64_t)bytes;
    wanted = hd_max(wanted, pool->is_exact ? (int64_t)sizeof(uint32_t) : LEAST_BYTES);
    *out = pool->is_exact ? NULL : take_idle(pool, wanted);
    if (!*out)
        HD_TRY(create_block(pool, wanted, out, err));
    pool->used_bytes += (*out)->bytes;
    pool->most_used_bytes = hd_max(pool->most_used_bytes, pool->used_bytes);
    return HD_OK;
}

void hd_allocator_give_back(hd_allocator *pool, hd_gpu_block *block) {
    pool->used_bytes -= block->bytes;
    if (pool->is_exact) {
        destroy_block(pool, block);
        return;
    }
    hd_gpu_block **list = list_for(pool, block->bytes);
    block->next = *list;
    *list = block;
    pool->idle_bytes += block->bytes;
}
