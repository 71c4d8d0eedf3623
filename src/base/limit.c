#include "base/limit.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/container.h"
#include "base/error.h"
#include "hardy/limits.h"

#define LARGEST ((uint64_t)1 << 60)
enum { FREE_RATIO = 100 };

static const struct {
    const char *name;
    uint64_t usual, largest;
    bool is_bytes;
} limits[] = {
    [HD_LIMIT_MEMORY] = {"memory", 0, LARGEST, true},
    [HD_LIMIT_UNPACKED] = {"unpacked", 1 << 30, LARGEST, true},
    [HD_LIMIT_NESTING] = {"nesting", 100, 1000, false}, /* the readers recurse, on the caller's stack */
    [HD_LIMIT_NODES] = {"nodes", 1 << 18, 1 << 30, false},
    [HD_LIMIT_PORTS] = {"ports", 1 << 24, 1 << 30, false},
    [HD_LIMIT_PIXELS] = {"pixels", 1 << 28, (uint64_t)1 << 40, false},
};

static _Atomic uint64_t chosen[HD_COUNT(limits)], machine_memory, memory_in_use;

int64_t hd_usable_memory(void) {
    int64_t bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    bytes = hd_min(bytes > 0 ? bytes : (int64_t)LARGEST, hd_container_memory());
    struct rlimit space;
    bool is_capped = getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur < (rlim_t)bytes;
    return is_capped ? (int64_t)space.rlim_cur : bytes;
}

uint64_t hd_limit_value(hd_limit limit) {
    uint64_t value = atomic_load_explicit(&chosen[limit], memory_order_relaxed);
    if (value || limit != HD_LIMIT_MEMORY)
        return value ? value : limits[limit].usual;
    if (!machine_memory)
        machine_memory = (uint64_t)hd_usable_memory();
    return machine_memory;
}

static size_t index_of(const char *name) {
    size_t i = 0;
    while (i < HD_COUNT(limits) && strcmp(limits[i].name, name) != 0)
        i++;
    return i;
}

uint64_t hd_get_limit(const char *name) {
    return name && index_of(name) < HD_COUNT(limits) ? hd_limit_value((hd_limit)index_of(name)) : 0;
}

hd_status hd_set_limit(const char *name, uint64_t value, hd_error **err) {
    HD_REQUIRE(name, err);
    size_t i = index_of(name);
    if (i == HD_COUNT(limits))
        return hd_fail(err, HD_E_ARGUMENT,
                       "no limit is named '%s'; use memory, unpacked, nesting, nodes, ports or pixels", name);
    if (value > limits[i].largest)
        return hd_fail(err, HD_E_ARGUMENT, "the limit '%s' can be at most %" PRIu64, name, limits[i].largest);
    chosen[i] = value;
    return HD_OK;
}

static hd_status refuse(hd_limit limit, const char *what, const char *remedy, hd_error **err) {
    uint64_t value = hd_limit_value(limit);
    bool in_mebibytes = limits[limit].is_bytes && value >= 1 << 20;
    const char *unit = in_mebibytes ? " MiB" : limits[limit].is_bytes ? " bytes" : "";
    return hd_fail(err, limit == HD_LIMIT_MEMORY ? HD_E_MEMORY : HD_E_UNSUPPORTED,
                   "%s (the limit is %" PRIu64 "%s); %s raise the limit with --limit %s=N", what,
                   in_mebibytes ? value >> 20 : value, unit, remedy, limits[limit].name);
}

hd_status hd_limit_check(hd_limit limit, uint64_t amount, const char *what, hd_error **err) {
    return amount <= hd_limit_value(limit) ? HD_OK : refuse(limit, what, "if the file is sound,", err);
}

hd_status hd_limit_check_unpacked(uint64_t unpacked, uint64_t packed, hd_error **err) {
    uint64_t free = packed * FREE_RATIO;
    return hd_limit_check(HD_LIMIT_UNPACKED, unpacked > free ? unpacked - free : 0,
                          "it unpacks to far over 100 times its size", err);
}

hd_status hd_limit_take_memory(size_t bytes, hd_error **err) {
    uint64_t most = hd_limit_value(HD_LIMIT_MEMORY);
    if (bytes <= most) {
        if (atomic_fetch_add_explicit(&memory_in_use, bytes, memory_order_relaxed) <= most - bytes)
            return HD_OK;
        hd_limit_return_memory(bytes);
    }
    char what[64];
    snprintf(what, sizeof what, "out of memory: %zu MiB more are needed", (bytes >> 20) + 1);
    return refuse(HD_LIMIT_MEMORY, what, "check the sizes, try a smaller batch or input, or", err);
}

void hd_limit_return_memory(size_t bytes) {
    atomic_fetch_sub_explicit(&memory_in_use, bytes, memory_order_relaxed);
}

hd_status hd_limit_check_room(double bytes, hd_error **err) {
    size_t whole = bytes < (double)(SIZE_MAX / 2) ? (size_t)bytes : SIZE_MAX / 2;
    HD_TRY(hd_limit_take_memory(whole, err));
    hd_limit_return_memory(whole);
    return HD_OK;
}
