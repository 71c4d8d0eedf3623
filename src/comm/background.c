/* Sums that go on while the caller computes. MPI moves data only within its calls, so a thread keeps asking. It
 * sleeps between, since a rank may have just one core. */
#include <signal.h>

#include "base/error.h"
#include "base/memory.h"
#include "comm/ranks.h"

static const double INTERVAL = 1e-3;
enum { TESTS_A_TURN = 8 };

/* Any test advances them all. */
static hd_transfer *oldest_unfinished(hd_ranks *ranks) {
    for (size_t i = ranks->background.waited_for; i < ranks->background.count; i++)
        if (!ranks->background.sums[i].done)
            return &ranks->background.sums[i];
    return NULL;
}

static void *keep_asking(void *argument) {
    hd_ranks *ranks = argument;
    pthread_mutex_lock(&ranks->lock);
    while (!ranks->background.stopping && !ranks->background.problem) {
        if (!oldest_unfinished(ranks)) {
            pthread_cond_wait(&ranks->background.wake, &ranks->lock);
            continue;
        }
        hd_transfer *sum;
        for (int i = 0; i < TESTS_A_TURN && !ranks->background.problem && (sum = oldest_unfinished(ranks)); i++)
            ranks->background.problem = ranks->transport->test(sum);
        pthread_mutex_unlock(&ranks->lock);
        hd_ranks_pause(INTERVAL);
        pthread_mutex_lock(&ranks->lock);
    }
    pthread_mutex_unlock(&ranks->lock);
    return NULL;
}

/* Without it the sums still finish, when they are waited for. */
static void start_thread(hd_ranks *ranks) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    ranks->background.stopping = false;
    ranks->background.has_thread = pthread_create(&ranks->background.thread, NULL, keep_asking, ranks) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

hd_status hd_background_start(hd_ranks *ranks, hd_dtype dtype, void *elements, size_t count, hd_error **err) {
    if (!ranks)
        return HD_OK;
    pthread_mutex_lock(&ranks->lock);
    bool has_room = HD_RESERVE(ranks->background.sums, ranks->background.capacity, ranks->background.count + 1);
    pthread_mutex_unlock(&ranks->lock);
    if (!has_room)
        return hd_fail_memory(err);
    hd_transfer sum = {HD_TRANSFER_SUM, HD_CHANNEL_BACKGROUND, dtype, elements, .count = count};
    HD_TRY(hd_transfer_start(ranks, &sum, err));
    if (!ranks->background.has_thread)
        start_thread(ranks);
    pthread_mutex_lock(&ranks->lock);
    ranks->background.sums[ranks->background.count++] = sum;
    pthread_cond_signal(&ranks->background.wake);
    pthread_mutex_unlock(&ranks->lock);
    return HD_OK;
}

hd_status hd_background_finish(hd_ranks *ranks, hd_error **err) {
    if (!ranks)
        return HD_OK;
    if (ranks->background.waited_for == ranks->background.count)
        return hd_fail(err, HD_E_ARGUMENT, "no sum has been started");
    pthread_mutex_lock(&ranks->lock);
    const char *problem = ranks->background.problem;
    hd_transfer sum = ranks->background.sums[ranks->background.waited_for++];
    if (ranks->background.waited_for == ranks->background.count)
        ranks->background.waited_for = ranks->background.count = 0;
    pthread_mutex_unlock(&ranks->lock);
    return problem ? hd_fail(err, HD_E_IO, "MPI failed: %s; check the network", problem)
                   : hd_transfer_wait(ranks, &sum, err);
}

void hd_background_stop(hd_ranks *ranks) {
    if (!ranks)
        return;
    pthread_mutex_lock(&ranks->lock);
    ranks->background.stopping = true;
    pthread_cond_signal(&ranks->background.wake);
    pthread_mutex_unlock(&ranks->lock);
    if (ranks->background.has_thread)
        pthread_join(ranks->background.thread, NULL);
    ranks->broken |= ranks->background.count > 0;
    hd_free(ranks->background.sums);
    ranks->background.sums = NULL;
    ranks->background.count = ranks->background.capacity = ranks->background.waited_for = 0;
    ranks->background.has_thread = false;
}
