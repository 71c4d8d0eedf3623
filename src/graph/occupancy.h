/* Which bytes of a block are taken at which steps of a plan. */
#ifndef HD_GRAPH_OCCUPANCY_H
#define HD_GRAPH_OCCUPANCY_H

#include "base/memory.h"

typedef struct hd_occupancy hd_occupancy;

/* It lives in the arena. NULL if memory ran out. */
hd_occupancy *hd_occupancy_create(hd_arena *arena, size_t last_step);
/* The lowest offset at which so many bytes are free from the first step to the last. */
int64_t hd_occupancy_find(const hd_occupancy *taken, size_t first_step, size_t last_step, int64_t bytes);
/* False if memory ran out. */
bool hd_occupancy_take(hd_occupancy *taken, size_t first_step, size_t last_step, int64_t offset, int64_t bytes);

#endif
