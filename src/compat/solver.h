/* The inside of a solver. solver.c sets it up and takes its snapshots, and solving.c drives the trainer. */
#ifndef HD_COMPAT_SOLVER_H
#define HD_COMPAT_SOLVER_H

#include "compat/net.h"
#include "compat/solver_file.h"
#include "train/trainer.h"

typedef struct hd_solver_test {
    hd_net *net;
    hd_bundle *means; /* of its latest test */
} hd_solver_test;

struct hd_solver {
    hd_arena arena;
    const char *path;
    hd_solver_file file;
    hd_solver_options options; /* of their pointers, only the callbacks' and `fork` last */
    hd_net *net;
    caffe_net net_text; /* what that was built from */
    caffe_net_state net_state;
    hd_trainer *trainer;
    hd_ranks *ranks;          /* that divide the batches of `net`; each runs the test nets whole */
    uint64_t watched_edition; /* of the net's values, which the trainer keeps */
    HD_PB_LIST(hd_solver_test) tests;

    int64_t current_step;      /* of the policy `multistep` */
    hd_solver_request request; /* that is still to be met */
    const char *prefix;
    hd_buffer snapshot;  /* the path of the latest state */
    int64_t snapshot_at; /* its iteration, or -1 */

    /* The latest losses, as a ring of at most average_loss. */
    double *losses, mean_loss;
    size_t loss_capacity;
    int64_t loss_count;

    double displayed_when;
    int64_t displayed_at; /* the iteration */
};

void hd_solver_log(const hd_solver *solver, const char *format, ...) HD_PRINTF(2, 3);
/* Refuses a solver whose snapshots could not be written. */
hd_status hd_solver_check_prefix(const hd_solver *solver, hd_error **err);

#endif
