/* Starting transfers and waiting for them. MPI's own waits would spin for ever on a rank that has ended. */
#include <sched.h>

#include "base/clock.h"
#include "base/error.h"
#include "comm/ranks.h"

/* In seconds. A wait spins, since most are short and shared memory moves only while both sides ask. Then it
 * naps. What a rank sent before it left has so long to arrive. */
static const double YIELD_AFTER = 20e-6, NAP_AFTER = 0.02, SPIN_FOR_AN_ELEMENT = 4e-8, NAP = 2e-4;
static const double LAST_WORDS = 3;

void hd_ranks_pause(double seconds) {
    time_t whole = (time_t)seconds;
    nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
}

static hd_status call(hd_ranks *ranks, const char *(*function)(hd_transfer *), hd_transfer *transfer,
                      hd_error **err) {
    pthread_mutex_lock(&ranks->lock);
    const char *problem = transfer->done ? NULL : function(transfer);
    ranks->broken |= problem != NULL;
    hd_status status = problem ? hd_fail(err, HD_E_IO, "MPI failed: %s; check the network", problem) : HD_OK;
    pthread_mutex_unlock(&ranks->lock);
    return status;
}

static bool is_collective(const hd_transfer *transfer) {
    return transfer->kind != HD_TRANSFER_SEND && transfer->kind != HD_TRANSFER_RECEIVE;
}

hd_status hd_transfer_start(hd_ranks *ranks, hd_transfer *transfer, hd_error **err) {
    bool is_notice = transfer->channel == HD_CHANNEL_NOTICES;
    if (ranks->broken && !is_notice)
        return hd_fail(err, HD_E_IO, "the ranks are out of step after an earlier failure; end the job");
    transfer->done = false;
    transfer->number = is_collective(transfer) ? ++ranks->own.collectives[transfer->channel] : 0;
    if (!is_notice && transfer->kind != HD_TRANSFER_RECEIVE) {
        ranks->info.bytes += (int64_t)(transfer->count * hd_dtype_size(transfer->dtype));
        ranks->info.messages++;
    }
    return call(ranks, ranks->transport->start, transfer, err);
}

hd_status hd_ranks_listen(hd_ranks *ranks, hd_error **err) {
    ranks->listening = (hd_transfer){HD_TRANSFER_RECEIVE, HD_CHANNEL_NOTICES,     HD_UINT8,
                                     &ranks->incoming,    sizeof ranks->incoming, .peer = HD_ANY_RANK};
    return ranks->notice_count + 1 < ranks->info.ranks ? hd_transfer_start(ranks, &ranks->listening, err)
                                                       : HD_OK;
}

hd_status hd_ranks_hear(hd_ranks *ranks, hd_error **err) {
    while (ranks->notice_count + 1 < ranks->info.ranks) {
        HD_TRY(call(ranks, ranks->transport->test, &ranks->listening, err));
        if (!ranks->listening.done)
            break;
        ranks->notices[ranks->incoming.rank] = ranks->incoming;
        ranks->notice_count++;
        HD_TRY(hd_ranks_listen(ranks, err));
    }
    return HD_OK;
}

/* *deserted is when the transfer's peer was found to have left, or 0. */
static hd_status check_others(hd_ranks *ranks, const hd_transfer *transfer, double *deserted, hd_error **err) {
    HD_TRY(hd_ranks_hear(ranks, err));
    for (uint32_t rank = 0; ranks->notice_count > 0 && rank < ranks->info.ranks; rank++) {
        const hd_notice *notice = &ranks->notices[rank];
        if (notice->rank < 0)
            continue;
        if (notice->failed) {
            ranks->follows_failure = true;
            return hd_fail(err, HD_E_IO, "rank %u has failed; see its message", rank);
        }
        bool is_peer = !is_collective(transfer) && transfer->peer == (int)rank;
        if (is_peer && *deserted == 0)
            *deserted = hd_now();
        if (is_peer ? hd_now() - *deserted > LAST_WORDS
                    : notice->collectives[transfer->channel] < transfer->number)
            return hd_fail(err, HD_E_IO,
                           "rank %u has ended, but rank %u still needs it; give every rank the same work", rank,
                           ranks->info.rank);
    }
    return HD_OK;
}

hd_status hd_transfer_wait(hd_ranks *ranks, hd_transfer *transfer, hd_error **err) {
    double started = hd_now(), deserted = 0;
    hd_status status;
    while ((status = call(ranks, ranks->transport->test, transfer, err)) == HD_OK && !transfer->done) {
        double waited = hd_now() - started;
        if (waited > NAP_AFTER && (status = check_others(ranks, transfer, &deserted, err)) != HD_OK)
            break;
        if (waited > NAP_AFTER + SPIN_FOR_AN_ELEMENT * (double)transfer->count)
            hd_ranks_pause(NAP);
        else if (waited > YIELD_AFTER)
            sched_yield();
    }
    ranks->info.waiting_seconds += hd_now() - started;
    if (status != HD_OK) {
        hd_background_stop(ranks);
        ranks->broken = true;
    }
    return status;
}
