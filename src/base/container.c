#include "base/container.h"

#include <stdio.h>
#include <stdlib.h>

/* Reads up to two leading numbers; what is missing, or "max", leaves zero. */
static void read_numbers(const char *path, int64_t *first, int64_t *second) {
    char line[64], *rest;
    FILE *stream = fopen(path, "re");
    if (stream && fgets(line, sizeof line, stream)) {
        *first = strtoll(line, &rest, 10);
        if (second)
            *second = strtoll(rest, NULL, 10);
    }
    if (stream)
        fclose(stream);
}

int64_t hd_container_cores(void) {
    int64_t quota = 0, period = 0;
    read_numbers("/sys/fs/cgroup/cpu.max", &quota, &period);
    if (period <= 0) {
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", &quota, NULL);
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", &period, NULL);
    }
    return quota > 0 && period > 0 ? hd_ceil_div(quota, period) : INT64_MAX;
}

int64_t hd_container_memory(void) {
    int64_t bytes = 0;
    read_numbers("/sys/fs/cgroup/memory.max", &bytes, NULL);
    if (bytes <= 0)
        read_numbers("/sys/fs/cgroup/memory/memory.limit_in_bytes", &bytes, NULL);
    return bytes > 0 ? bytes : INT64_MAX;
}
