#include "base/memory.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __has_feature
#define IS_SANITIZED __has_feature(address_sanitizer)
#else
#define IS_SANITIZED 0
#endif

/* AddressSanitizer is told where an arena's pieces end, and they lie apart. */
#if IS_SANITIZED || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
enum { ARENA_GAP = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
enum { ARENA_GAP = 0 };
#endif

enum { HUGE_PAGE = 2 << 20, ARENA_BLOCK = 16 << 10 };

static _Atomic int64_t live_blocks, requests, failing_request = -1;
static bool counts_pieces;

int64_t hd_memory_live_blocks(void) {
    return live_blocks;
}

int64_t hd_memory_requests(void) {
    return requests;
}

void hd_memory_fail_request(int64_t number) {
    failing_request = number;
}

void hd_memory_count_pieces(void) {
    counts_pieces = true;
}

static bool granted(size_t bytes) {
    int64_t number = atomic_fetch_add_explicit(&requests, 1, memory_order_relaxed);
    return number != failing_request && bytes <= PTRDIFF_MAX / 2;
}

static void *counted(void *block) {
    if (block)
        atomic_fetch_add_explicit(&live_blocks, 1, memory_order_relaxed);
    return block;
}

void *hd_alloc(size_t bytes) {
    return granted(bytes) ? counted(calloc(1, bytes ? bytes : 1)) : NULL;
}

void *hd_alloc_array(size_t count, size_t size) {
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? NULL : hd_alloc(bytes);
}

void *hd_alloc_unset(size_t bytes) {
    return granted(bytes) ? counted(malloc(bytes ? bytes : 1)) : NULL;
}

void *hd_alloc_aligned(size_t bytes) {
    void *block = NULL;
    bool huge = bytes >= HUGE_PAGE;
    if (!granted(bytes) || posix_memalign(&block, huge ? HUGE_PAGE : HD_ALIGNMENT, bytes ? bytes : 1) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    /* Strided walks over large tensors otherwise miss the TLB at every row. */
    if (huge)
        madvise(block, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return counted(block);
}

void *hd_realloc(void *block, size_t bytes) {
    if (!block)
        return hd_alloc_unset(bytes);
    return granted(bytes) ? realloc(block, bytes ? bytes : 1) : NULL;
}

char *hd_strdup(const char *text) {
    size_t bytes = strlen(text) + 1;
    char *copy = hd_alloc(bytes);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

void hd_free(void *block) {
    if (block)
        atomic_fetch_sub_explicit(&live_blocks, 1, memory_order_relaxed);
    free(block);
}

bool hd_reserve(void *items, size_t *capacity, size_t count, size_t size) {
    if (count <= *capacity)
        return true;
    size_t grown = *capacity * 2 + 8, bytes;
    if (grown < count)
        grown = count;
    char *array;
    memcpy(&array, items, sizeof array);
    if (__builtin_mul_overflow(grown, size, &bytes))
        return false;
    array = hd_realloc(array, bytes);
    if (!array)
        return false;
    memset(array + *capacity * size, 0, bytes - *capacity * size);
    memcpy(items, &array, sizeof array);
    *capacity = grown;
    return true;
}

struct hd_arena_block {
    struct hd_arena_block *next;
    size_t used, size;
    max_align_t bytes[];
};

void *hd_arena_alloc(hd_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 4)
        return NULL;
    if (counts_pieces && !granted(bytes))
        return NULL;
    bytes = (size_t)hd_round_up((int64_t)bytes + ARENA_GAP, alignof(max_align_t));
    struct hd_arena_block *block = arena->blocks;
    if (!block || block->size - block->used < bytes) {
        size_t room = bytes > ARENA_BLOCK ? bytes : ARENA_BLOCK;
        block = hd_alloc(sizeof *block + room);
        if (!block)
            return NULL;
        block->size = room;
        block->next = arena->blocks;
        arena->blocks = block;
        ASAN_POISON_MEMORY_REGION(block->bytes, room);
    }
    char *piece = (char *)block->bytes + block->used;
    block->used += bytes;
    ASAN_UNPOISON_MEMORY_REGION(piece, count * size);
    return piece;
}

void *hd_arena_copy(hd_arena *arena, const void *items, size_t count, size_t size) {
    void *copy = hd_arena_alloc(arena, count, size);
    return copy && count > 0 ? memcpy(copy, items, count * size) : copy;
}

char *hd_arena_strndup(hd_arena *arena, const char *text, size_t length) {
    char *copy = hd_arena_alloc(arena, length + 1, 1);
    return copy && length > 0 ? memcpy(copy, text, length) : copy;
}

char *hd_arena_strdup(hd_arena *arena, const char *text) {
    return hd_arena_strndup(arena, text, strlen(text));
}

void hd_arena_free(hd_arena *arena) {
    while (arena->blocks) {
        struct hd_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        hd_free(block);
    }
}
