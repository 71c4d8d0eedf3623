/* All of Hardy's allocation, so that tests can count it and make any one request fail. */
#ifndef HD_BASE_MEMORY_H
#define HD_BASE_MEMORY_H

#include "base/common.h"

enum { HD_ALIGNMENT = 64 };

/* Each gives NULL only on failure, even for a size of zero. hd_free releases them all. */
void *hd_alloc(size_t bytes);                    /* zeroed */
void *hd_alloc_array(size_t count, size_t size); /* zeroed */
void *hd_alloc_unset(size_t bytes);              /* not zeroed; for small blocks on hot paths */
void *hd_alloc_aligned(size_t bytes);            /* not zeroed; for tensors and scratch */
void *hd_realloc(void *block, size_t bytes);     /* leaves the block alone on failure */
char *hd_strdup(const char *text);
void hd_free(void *block);

/* Makes room for `count` items in a growing array; new items are zeroed. items points to the array's pointer.
 */
bool hd_reserve(void *items, size_t *capacity, size_t count, size_t size);
#define HD_RESERVE(items, capacity, count)                                                                     \
    hd_reserve(&(items), &(capacity), count, sizeof(__typeof__(*(items))))

/* Many small blocks that are freed together. Zeroed is empty. */
typedef struct hd_arena {
    struct hd_arena_block *blocks;
} hd_arena;

void *hd_arena_alloc(hd_arena *arena, size_t count, size_t size); /* zeroed */
void *hd_arena_copy(hd_arena *arena, const void *items, size_t count, size_t size);
char *hd_arena_strdup(hd_arena *arena, const char *text);
char *hd_arena_strndup(hd_arena *arena, const char *text, size_t length);
void hd_arena_free(hd_arena *arena);

/* For tests. */
int64_t hd_memory_live_blocks(void);
int64_t hd_memory_requests(void);
void hd_memory_fail_request(int64_t number); /* as counted by hd_memory_requests; -1 for none */
/* From now on each piece of an arena is a request too, as in a larger file any may need a new block. */
void hd_memory_count_pieces(void);

#endif
