/* Beginning and ending a job of several ranks. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/helpers.h"
#include "base/memory.h"
#include "base/options.h"
#include "comm/ranks.h"

/* In seconds: how long a rank that has failed waits to hear that a lower one has too, and how long one that
 * stays silent gives the other to speak, since the launcher ends all at the first exit. */
static const double HEARING = 0.5, SPEAKING = 1.5, NAP = 1e-3;

/* MPI can be opened only once. */
static hd_ranks world = {.lock = PTHREAD_MUTEX_INITIALIZER, .background.wake = PTHREAD_COND_INITIALIZER};

hd_ranks *hd_ranks_of_process(void) {
    return world.transport ? &world : NULL;
}

/* As Open MPI says it, as MPICH and its kin do, and as Slurm does with PMIx. */
static long launched_ranks(void) {
    static const char *const names[][2] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                           {"PMI_RANK", "PMI_SIZE"},
                                           {"PMIX_RANK", "SLURM_NTASKS"}};
    for (size_t i = 0; i < HD_COUNT(names); i++) {
        const char *count = getenv(names[i][1]);
        if (count && getenv(names[i][0]))
            return strtol(count, NULL, 10);
    }
    return 1;
}

static hd_status load_module(long launched, const hd_transport **out, hd_error **err) {
    char found[PATH_MAX];
    const char *path = secure_getenv("HARDY_MPI_MODULE");
    if (!path || !*path)
        path = hd_find_helper("hardy-mpi.so", found) ? found : NULL;
    /* Global, since Open MPI's plug-ins may expect its symbols to be. */
    void *module = path ? dlopen(path, RTLD_NOW | RTLD_GLOBAL) : NULL;
    *out = module ? dlsym(module, HD_TRANSPORT_SYMBOL) : NULL;
    if (*out)
        return HD_OK;
    return hd_fail(
        err, HD_E_UNSUPPORTED,
        "%ld ranks were started, but Hardy's MPI module cannot be loaded (%s); install libopenmpi-dev "
        "and build again, or run without mpirun",
        launched, path ? dlerror() : "there is no hardy-mpi.so beside the library");
}

static hd_status open_world(long launched, hd_error **err) {
    const hd_transport *transport;
    HD_TRY(load_module(launched, &transport, err));
    int rank, count;
    const char *problem = transport->open(&rank, &count);
    if (problem)
        return hd_fail(err, HD_E_IO, "MPI cannot be used: %s; check its installation", problem);
    if (count != launched)
        return hd_fail(
            err, HD_E_UNSUPPORTED,
            "%ld ranks were started, but MPI sees %d; use the mpirun of the MPI that Hardy was built with",
            launched, count);
    if (!(world.notices = hd_alloc_array((size_t)count, sizeof *world.notices)))
        return hd_fail_memory(err);
    for (int i = 0; i < count; i++)
        world.notices[i].rank = -1;
    world.info.rank = (uint32_t)rank, world.info.ranks = (uint32_t)count;
    world.own.rank = rank;
    world.transport = transport;
    return hd_ranks_listen(&world, err);
}

static hd_status be_alone(hd_ranks *ranks, hd_error **err) {
    hd_free(ranks->notices);
    ranks->notices = NULL, ranks->transport = NULL;
    ranks->info.rank = 0, ranks->info.ranks = 1;
    return hd_ranks_survey_machines(ranks, err);
}

hd_status hd_ranks_join(hd_ranks **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    if (world.info.ranks == 0) {
        long launched = launched_ranks();
        HD_TRY(launched > 1 ? open_world(launched, err) : be_alone(&world, err));
        HD_TRY(launched > 1 ? hd_ranks_survey_machines(&world, err) : HD_OK);
    }
    *out = &world;
    return HD_OK;
}

/* *sends is yours to free. */
static hd_status tell_all(hd_ranks *ranks, bool failed, hd_transfer **sends, hd_error **err) {
    hd_background_stop(ranks);
    ranks->has_told = true;
    ranks->own.failed = failed;
    if (!(*sends = hd_alloc_array(ranks->info.ranks, sizeof **sends)))
        return hd_fail_memory(err);
    for (uint32_t rank = 0; rank < ranks->info.ranks; rank++) {
        (*sends)[rank] = (hd_transfer){HD_TRANSFER_SEND,  HD_CHANNEL_NOTICES, HD_UINT8,    &ranks->own,
                                       sizeof ranks->own, (int)rank,          .done = true};
        if (rank != ranks->info.rank)
            HD_TRY(hd_transfer_start(ranks, &(*sends)[rank], err));
    }
    return HD_OK;
}

/* -1 if none has. */
static int64_t lowest_failed(const hd_ranks *ranks) {
    for (uint32_t rank = 0; rank < ranks->info.ranks; rank++)
        if (ranks->notices[rank].rank >= 0 && ranks->notices[rank].failed)
            return rank;
    return -1;
}

static hd_status wait_for_all(hd_ranks *ranks, hd_transfer *sends, hd_error **err) {
    for (; lowest_failed(ranks) < 0 && ranks->notice_count + 1 < ranks->info.ranks; hd_ranks_pause(NAP))
        HD_TRY(hd_ranks_hear(ranks, err));
    ranks->follows_failure = lowest_failed(ranks) >= 0;
    if (ranks->follows_failure)
        return hd_fail(err, HD_E_IO, "rank %d has failed; see its message", (int)lowest_failed(ranks));
    for (uint32_t rank = 0; rank < ranks->info.ranks; rank++)
        HD_TRY(hd_transfer_wait(ranks, &sends[rank], err));
    return HD_OK;
}

hd_status hd_ranks_leave(hd_ranks *ranks, hd_error **err) {
    HD_REQUIRE(ranks, err);
    if (!ranks->transport)
        return HD_OK;
    if (ranks->broken)
        return hd_fail(err, HD_E_IO, "the ranks are out of step after an earlier failure; end the job");
    hd_transfer *sends = NULL;
    hd_status status = tell_all(ranks, false, &sends, err);
    if (status == HD_OK)
        status = wait_for_all(ranks, sends, err);
    hd_free(sends);
    ranks->broken = status != HD_OK;
    HD_TRY(status);
    const char *problem = ranks->transport->close();
    HD_TRY(be_alone(ranks, err));
    return problem ? hd_fail(err, HD_E_IO, "MPI failed at the end: %s", problem) : HD_OK;
}

static bool another_tells(hd_ranks *ranks) {
    hd_transfer *sends = NULL;
    if (ranks->follows_failure)
        return true;
    if (!ranks->has_told)
        tell_all(ranks, true, &sends, NULL);
    hd_free(sends);
    for (double end = hd_now() + HEARING; ranks->info.rank > 0 && hd_now() < end; hd_ranks_pause(NAP)) {
        int64_t failed = hd_ranks_hear(ranks, NULL) == HD_OK ? lowest_failed(ranks) : -1;
        if (failed >= 0 && failed < ranks->info.rank)
            return true;
    }
    return false;
}

bool hd_ranks_give_up(hd_ranks *ranks) {
    if (!ranks || !ranks->transport)
        return true;
    bool is_silent = another_tells(ranks);
    ranks->broken = true;
    if (is_silent)
        hd_ranks_pause(SPEAKING);
    return !is_silent;
}

hd_status hd_ranks_describe(const hd_ranks *ranks, hd_ranks_info *info, hd_error **err) {
    HD_REQUIRE(ranks, err);
    return hd_options_write(info, &ranks->info, sizeof ranks->info, err);
}

hd_status hd_context_share(hd_context *context, hd_ranks *ranks, const hd_sharing_options *options,
                           hd_error **err) {
    HD_REQUIRE(context, err);
    HD_REQUIRE(ranks, err);
    hd_sharing_options given;
    HD_TRY(hd_options_read(&given, sizeof given, options, err));
    context->ranks = ranks;
    context->local_batch_norm = given.local_batch_norm != 0;
    return HD_OK;
}
