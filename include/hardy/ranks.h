/* One job in several processes, which mpirun starts. docs/distributed.md says how the work is divided.
 *
 * A call is *collective* if every rank must make it, in the same order. Use a handle on one thread at a time.
 */
#ifndef HARDY_RANKS_H
#define HARDY_RANKS_H

#include "hardy/tensor.h"

HD_BEGIN_C

/* The processes of the job, as this one sees them. It lasts as long as the process. */
typedef struct hd_ranks hd_ranks;

/* Collective, the first time. A process that no launcher started is the only rank, and loads no MPI. Under a
 * launcher, a build without MPI fails with HD_E_UNSUPPORTED. */
HD_API hd_status hd_ranks_join(hd_ranks **out, hd_error **err);
/* Waits until all have left, as each must before it ends well. Ranks that wait for this one fail. From then on
 * the process is the only rank. */
HD_API hd_status hd_ranks_leave(hd_ranks *ranks, hd_error **err);
/* In place of leaving, after any failure: it makes the calls of the others fail. Gives true if this process
 * should tell the user the cause, and false, after a short wait, if another does. Then end the process. */
HD_API bool hd_ranks_give_up(hd_ranks *ranks);

typedef struct hd_ranks_info {
    uint32_t struct_size;
    uint32_t threads; /* this rank's share of the cores of its machine */
    uint32_t rank, ranks;
    uint32_t local_rank, local_ranks; /* among those on its machine */
    uint32_t machine, machines;
    int64_t bytes, messages; /* that it has passed to sums, broadcasts and sends so far */
    double waiting_seconds;  /* for them */
} hd_ranks_info;

HD_API hd_status hd_ranks_describe(const hd_ranks *ranks, hd_ranks_info *info, hd_error **err);

/* Collective. Replaces each element with its sum over the ranks. dtype is float32, float64 or int64. */
HD_API hd_status hd_ranks_sum(hd_ranks *ranks, hd_dtype dtype, void *elements, size_t count, hd_error **err);
/* Collective. Gives every rank the bytes that the root has. */
HD_API hd_status hd_ranks_broadcast(hd_ranks *ranks, uint32_t root, void *bytes, size_t count, hd_error **err);
/* A message goes to the next receive of the same count and tag, which is below 16384. Sending may wait for it.
 */
HD_API hd_status hd_ranks_send(hd_ranks *ranks, uint32_t to, uint32_t tag, const void *bytes, size_t count,
                               hd_error **err);
HD_API hd_status hd_ranks_receive(hd_ranks *ranks, uint32_t from, uint32_t tag, void *bytes, size_t count,
                                  hd_error **err);

typedef struct hd_sharing_options {
    uint32_t struct_size;
    /* Not 0: in training, each rank normalises by the statistics of its own samples, which spares two waits a
     * layer. The running statistics are then the mean of the ranks'. */
    uint32_t local_batch_norm;
} hd_sharing_options;

/* Divides the work of the context's trainers, solvers and simulations among the ranks. Call it before making
 * any. Their calls are then collective, a callback that stops one rank stops all, and only rank 0 writes
 * checkpoints, snapshots and recordings. */
HD_API hd_status hd_context_share(hd_context *context, hd_ranks *ranks, const hd_sharing_options *options,
                                  hd_error **err);

HD_END_C
#endif
