/* Sums, broadcasts and messages that return when they are done. */
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "comm/ranks.h"

enum { LONGEST_PIECE = 1 << 26 };

static bool is_alone(const hd_ranks *ranks) {
    return !ranks || !ranks->transport;
}

/* MPI counts in int, so long data goes in pieces. */
hd_status hd_ranks_run(hd_ranks *ranks, hd_transfer whole, hd_error **err) {
    for (size_t done = 0; !is_alone(ranks) && done < whole.count; done += LONGEST_PIECE) {
        hd_transfer piece = whole;
        piece.data = (char *)whole.data + done * hd_dtype_size(whole.dtype);
        piece.count = whole.count - done < LONGEST_PIECE ? whole.count - done : LONGEST_PIECE;
        HD_TRY(hd_transfer_start(ranks, &piece, err));
        HD_TRY(hd_transfer_wait(ranks, &piece, err));
    }
    return HD_OK;
}

hd_status hd_ranks_sum(hd_ranks *ranks, hd_dtype dtype, void *elements, size_t count, hd_error **err) {
    HD_REQUIRE(elements || count == 0, err);
    if (dtype != HD_FLOAT32 && dtype != HD_FLOAT64 && dtype != HD_INT64)
        return hd_fail(err, HD_E_ARGUMENT, "ranks cannot sum %s; use float32, float64 or int64",
                       hd_dtype_name(dtype));
    return hd_ranks_run(ranks, (hd_transfer){HD_TRANSFER_SUM, .dtype = dtype, elements, count}, err);
}

hd_status hd_ranks_max(hd_ranks *ranks, int64_t values[], size_t count, hd_error **err) {
    return hd_ranks_run(ranks, (hd_transfer){HD_TRANSFER_MAX, .dtype = HD_INT64, values, count}, err);
}

hd_status hd_ranks_agree(hd_ranks *ranks, uint64_t value, bool *same, hd_error **err) {
    int64_t bounds[] = {(int64_t)value, (int64_t)~value};
    HD_TRY(hd_ranks_max(ranks, bounds, 2, err));
    *same = bounds[0] == ~bounds[1];
    return HD_OK;
}

hd_status hd_ranks_gather(hd_ranks *ranks, const void *own, size_t count, void **all, hd_error **err) {
    size_t parts = ranks ? ranks->info.ranks : 1;
    if (!(*all = hd_alloc_array(parts, count)))
        return hd_fail_memory(err);
    memcpy((char *)*all + (ranks ? ranks->info.rank : 0) * count, own, count);
    hd_status status = hd_ranks_sum(ranks, HD_INT64, *all, parts * count / sizeof(int64_t), err);
    if (status != HD_OK) {
        hd_free(*all);
        *all = NULL;
    }
    return status;
}

static hd_status run_with(hd_ranks *ranks, hd_transfer_kind kind, uint32_t peer, uint32_t tag, void *bytes,
                          size_t count, hd_error **err) {
    HD_REQUIRE(ranks, err);
    HD_REQUIRE(bytes || count == 0, err);
    if (peer >= ranks->info.ranks)
        return hd_fail(err, HD_E_ARGUMENT, "there is no rank %u; they are 0 to %u", peer,
                       ranks->info.ranks - 1);
    if (kind != HD_TRANSFER_BROADCAST && peer == ranks->info.rank)
        return hd_fail(err, HD_E_ARGUMENT, "rank %u would wait for itself; name another", peer);
    if (tag >= HD_CALLERS_TAGS)
        return hd_fail(err, HD_E_ARGUMENT, "the tag is %u; it must be below %d", tag, HD_CALLERS_TAGS);
    return hd_ranks_run(ranks, (hd_transfer){kind, .dtype = HD_UINT8, bytes, count, (int)peer, (int)tag}, err);
}

hd_status hd_ranks_broadcast(hd_ranks *ranks, uint32_t root, void *bytes, size_t count, hd_error **err) {
    return run_with(ranks, HD_TRANSFER_BROADCAST, root, 0, bytes, count, err);
}

hd_status hd_ranks_send(hd_ranks *ranks, uint32_t to, uint32_t tag, const void *bytes, size_t count,
                        hd_error **err) {
    return run_with(ranks, HD_TRANSFER_SEND, to, tag, (void *)bytes, count, err);
}

hd_status hd_ranks_receive(hd_ranks *ranks, uint32_t from, uint32_t tag, void *bytes, size_t count,
                           hd_error **err) {
    return run_with(ranks, HD_TRANSFER_RECEIVE, from, tag, bytes, count, err);
}
