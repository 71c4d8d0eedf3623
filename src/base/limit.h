/* The limits of hardy/limits.h, for those who keep to them. Check before allocating. */
#ifndef HD_BASE_LIMIT_H
#define HD_BASE_LIMIT_H

#include "base/common.h"

typedef enum hd_limit {
    HD_LIMIT_MEMORY,
    HD_LIMIT_UNPACKED,
    HD_LIMIT_NESTING,
    HD_LIMIT_NODES,
    HD_LIMIT_PORTS,
    HD_LIMIT_PIXELS
} hd_limit;

uint64_t hd_limit_value(hd_limit limit);
/* The error begins with `what`, such as "it has too many layers", and goes on to say how to raise the limit. */
hd_status hd_limit_check(hd_limit limit, uint64_t amount, const char *what, hd_error **err);
/* For data that takes `packed` bytes in its file. */
hd_status hd_limit_check_unpacked(uint64_t unpacked, uint64_t packed, hd_error **err);

/* The machine's bytes, or fewer where a container or `ulimit -v` says so: the default of HD_LIMIT_MEMORY. */
int64_t hd_usable_memory(void);
/* Counts memory that is about to be allocated against its limit, until it is returned. */
hd_status hd_limit_take_memory(size_t bytes, hd_error **err);
void hd_limit_return_memory(size_t bytes);
/* Whether there is room for so many more, for a reader that knows the sum before it makes the first tensor. */
hd_status hd_limit_check_room(double bytes, hd_error **err);

#endif
