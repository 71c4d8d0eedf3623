/* Which ranks share a machine, and its cores. */
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/cpu.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/random.h"
#include "comm/ranks.h"

enum { MASK_WORDS = 16 };

typedef struct place {
    uint64_t machine;
    uint64_t cores[MASK_WORDS];
} place;

/* Containers have host names of their own, but one kernel has one boot. */
static uint64_t machine_key(void) {
    char name[256] = "";
    FILE *stream = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!stream || !fgets(name, sizeof name, stream))
        gethostname(name, sizeof name - 1);
    if (stream)
        fclose(stream);
    return hd_hash_bytes(0, name, strlen(name));
}

static place own_place(void) {
    place own = {.machine = machine_key()};
    memset(own.cores, UINT8_MAX, sizeof own.cores);
#ifdef CPU_COUNT
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask) == 0)
        memcpy(own.cores, &mask, sizeof mask < sizeof own.cores ? sizeof mask : sizeof own.cores);
#endif
    return own;
}

static bool share_a_core(const place *a, const place *b) {
    uint64_t both = 0;
    for (int i = 0; i < MASK_WORDS; i++)
        both |= a->cores[i] & b->cores[i];
    return a->machine == b->machine && both != 0;
}

static uint32_t first_on_machine(const place *all, uint32_t rank) {
    uint32_t first = 0;
    while (all[first].machine != all[rank].machine)
        first++;
    return first;
}

hd_status hd_ranks_survey_machines(hd_ranks *ranks, hd_error **err) {
    hd_ranks_info *info = &ranks->info;
    place own = own_place(), *all;
    HD_TRY(hd_ranks_gather(ranks, &own, sizeof own, (void **)&all, err));
    uint32_t rivals = 0, leader = first_on_machine(all, info->rank);
    info->local_rank = info->local_ranks = info->machine = info->machines = 0;
    for (uint32_t rank = 0; rank < info->ranks; rank++) {
        bool is_here = all[rank].machine == own.machine, leads = first_on_machine(all, rank) == rank;
        info->local_ranks += is_here;
        info->local_rank += is_here && rank < info->rank;
        info->machines += leads;
        info->machine += leads && rank < leader;
        rivals += share_a_core(&own, &all[rank]);
    }
    info->threads = (uint32_t)hd_min(hd_max(hd_usable_cores() / hd_max(rivals, 1), 1), HD_MAX_THREADS);
    hd_free(all);
    return HD_OK;
}
