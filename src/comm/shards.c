/* Dividing a batch among the ranks. */
#include <inttypes.h>

#include "comm/ranks.h"

hd_shard hd_shard_of(const hd_ranks *ranks, int64_t whole) {
    int64_t rank = ranks ? ranks->info.rank : 0, parts = ranks ? ranks->info.ranks : 1;
    int64_t least = whole / parts, larger = whole % parts, count = least + (rank < larger);
    return (hd_shard){count ? rank * least + hd_min(rank, larger) : 0, count, whole};
}

void hd_warn_of_idle_ranks(const hd_context *context, int64_t batch) {
    const hd_ranks *ranks = hd_ranks_of(context);
    if (ranks && batch < ranks->info.ranks)
        hd_warn(context,
                "a batch of %" PRId64
                " has samples for only that many of the %u ranks; make it larger, or start fewer",
                batch, ranks->info.ranks);
}
