/* The program as one of the ranks that mpirun starts. Only the first speaks, unless another has failed. */
#ifndef HARDY_CLI_RANKS_H
#define HARDY_CLI_RANKS_H

#include <hardy/hardy.h>

#include "options.h"

extern flag local_batch_norm;
#define LOCAL_BATCH_NORM_OPTION                                                                                \
    {                                                                                                          \
        "local-batch-norm", OPTION_SWITCH, &local_batch_norm,                                                  \
            .help = "under mpirun, normalise by each rank's own samples"                                       \
    }

void join_ranks(void);
/* The first rank goes on alone, to save and report. For the others this is the end. */
void leave_ranks(void);
/* As they were before leaving. Without joining there is one. */
hd_ranks_info describe_ranks(void);
bool is_first_rank(void);

/* Gives the context its part in the job, if the program has joined one. */
void share_context(hd_context *shared);
/* A note of where the ranks run, if there are several. */
void announce_ranks(void);
/* What a failure's message begins with. If another rank tells the cause, it ends the program instead. */
const char *begin_failure(int status);

#endif
