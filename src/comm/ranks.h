/* The inside of the ranks. join.c begins and ends the job, transfer.c waits and notices failures, collectives.c
 * has what the rest of the library calls, and background.c sums while the caller computes. */
#ifndef HD_COMM_RANKS_H
#define HD_COMM_RANKS_H

#include <pthread.h>

#include "base/context.h"
#include "comm/transport.h"
#include "hardy/ranks.h"

/* What a rank tells all the others as it goes. */
typedef struct hd_notice {
    int64_t rank, failed;
    int64_t collectives[HD_CHANNELS]; /* that it took part in */
} hd_notice;

struct hd_ranks {
    hd_ranks_info info;
    const hd_transport *transport; /* NULL for the only rank */
    pthread_mutex_t lock;          /* around each call of the transport, and over `background` */
    bool broken;                   /* a transfer failed, or was abandoned */

    hd_notice own, incoming;
    hd_transfer listening;
    hd_notice *notices; /* by rank; that of one which is still at work has the rank -1 */
    uint32_t notice_count;
    bool has_told;
    bool follows_failure; /* of another rank, which tells the cause */

    struct {
        hd_transfer *sums;
        size_t count, capacity, waited_for;
        const char *problem;
        pthread_t thread;
        pthread_cond_t wake;
        bool has_thread, stopping;
    } background;
};

/* Those of this process, or NULL if it is alone. */
hd_ranks *hd_ranks_of_process(void);

/* Those that share the context's work, or NULL if it does all itself. The rest of this file takes NULL too. */
static inline hd_ranks *hd_ranks_of(const hd_context *context) {
    return context->ranks && context->ranks->transport ? context->ranks : NULL;
}

static inline bool hd_is_first_rank(const hd_ranks *ranks) {
    return !ranks || ranks->info.rank == 0;
}

/* One rank's samples of a batch. */
typedef struct hd_shard {
    int64_t first, count, whole;
} hd_shard;

/* shards.c. In order of rank, as even as can be. An empty one begins at 0. */
hd_shard hd_shard_of(const hd_ranks *ranks, int64_t whole);

/* For the usual size of a run's batches. */
void hd_warn_of_idle_ranks(const hd_context *context, int64_t batch);

/* A rank with no sample still meets the others within a step, so it computes on the first, and that counts for
 * nothing. */
static inline int64_t hd_shard_rows(hd_shard shard) {
    return hd_max(shard.count, 1);
}

enum { HD_CALLERS_TAGS = 1 << 14 }; /* the library's own messages have higher ones */

/* collectives.c. Starts a transfer of any length, and waits for it. */
hd_status hd_ranks_run(hd_ranks *ranks, hd_transfer whole, hd_error **err);
/* These three are collective. */
hd_status hd_ranks_max(hd_ranks *ranks, int64_t values[], size_t count, hd_error **err);
/* Sets *same if every rank has given this value. */
hd_status hd_ranks_agree(hd_ranks *ranks, uint64_t value, bool *same, hd_error **err);
/* Fills *all, which is yours to free, with the bytes of each rank in turn. count is a multiple of 8. */
hd_status hd_ranks_gather(hd_ranks *ranks, const void *own, size_t count, void **all, hd_error **err);

/* transfer.c. These need several ranks. A transfer's data is MPI's from its start until it is done. */
hd_status hd_transfer_start(hd_ranks *ranks, hd_transfer *transfer, hd_error **err);
/* Fails if the transfer can no longer finish, because another rank has failed or left. */
hd_status hd_transfer_wait(hd_ranks *ranks, hd_transfer *transfer, hd_error **err);
/* Waits to hear from one more rank, if any is left. */
hd_status hd_ranks_listen(hd_ranks *ranks, hd_error **err);
/* Takes in the notices that have come. */
hd_status hd_ranks_hear(hd_ranks *ranks, hd_error **err);
void hd_ranks_pause(double seconds);

/* background.c. Sums are finished in the order in which they were started. */
hd_status hd_background_start(hd_ranks *ranks, hd_dtype dtype, void *elements, size_t count, hd_error **err);
hd_status hd_background_finish(hd_ranks *ranks, hd_error **err);
/* Lets go of any unfinished sums, whose memory may then be freed. If there are some, nothing more can be sent.
 */
void hd_background_stop(hd_ranks *ranks);

/* machines.c. Collective. Fills in what the info says of machines and threads. */
hd_status hd_ranks_survey_machines(hd_ranks *ranks, hd_error **err);

#endif
