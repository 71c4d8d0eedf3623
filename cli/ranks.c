#include "ranks.h"

#include "common.h"

flag local_batch_norm;

static hd_ranks *ranks; /* between joining and leaving */
static hd_ranks_info latest = {.struct_size = sizeof latest, .ranks = 1};

hd_ranks_info describe_ranks(void) {
    if (ranks)
        check(hd_ranks_describe(ranks, &latest, ERR));
    return latest;
}

bool is_first_rank(void) {
    return latest.rank == 0;
}

void join_ranks(void) {
    check(hd_ranks_join(&ranks, ERR));
    if (describe_ranks().rank > 0 && !freopen("/dev/null", "w", stdout))
        fail("cannot silence standard output");
}

void leave_ranks(void) {
    describe_ranks();
    if (ranks)
        check(hd_ranks_leave(ranks, ERR));
    ranks = NULL;
    if (!is_first_rank())
        quit(0);
}

void share_context(hd_context *shared) {
    hd_sharing_options options = {sizeof options, local_batch_norm.given};
    if (ranks)
        check(hd_context_share(shared, ranks, &options, ERR));
}

void announce_ranks(void) {
    uint32_t threads = hd_context_threads(context());
    if (latest.ranks > 1)
        note("ranks: %u on %u machine%s; the first has %u thread%s", latest.ranks, latest.machines,
             latest.machines == 1 ? "" : "s", threads, threads == 1 ? "" : "s");
}

const char *begin_failure(int status) {
    if (!hd_ranks_give_up(ranks))
        quit(status);
    return is_first_rank() ? "hardy: " : lasting_text("hardy: rank %u: ", latest.rank);
}
