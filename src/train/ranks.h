/* A trainer as one of several ranks, each of which has all the weights and a shard of every batch. In a process
 * that works alone, none of this changes anything. */
#ifndef HD_TRAIN_RANKS_H
#define HD_TRAIN_RANKS_H

#include "graph/shard.h"
#include "train/trainer.h"

static inline hd_ranks *hd_trainer_ranks(const hd_trainer *trainer) {
    return hd_ranks_of(trainer->model->context);
}

/* Says which samples of the whole batch the next ones are. */
hd_status hd_trainer_set_shard(hd_trainer *trainer, hd_shard shard, hd_error **err);
/* Collective. The same for a caller who brings each rank its own samples. */
hd_status hd_trainer_find_shard(hd_trainer *trainer, hd_tensor *const inputs[], hd_error **err);
/* Collective. Fails unless all ranks give one key, and says that they differ in their `what`. */
hd_status hd_trainer_require_same(const hd_trainer *trainer, uint64_t key, const char *what, hd_error **err);
/* Collective. Refuses ranks that would take different steps, and gives them all the state of rank 0. */
hd_status hd_trainer_align(hd_trainer *trainer, hd_error **err);

/* As hd_inline_with_loss, for the shard that the marker stands for. The ranks' losses add up to the batch's. */
hd_scored_model hd_inline_shard(hd_graph *graph, hd_trainer *trainer, hd_value marker, const hd_value inputs[],
                                hd_value targets);
/* Replaces the loss and the learners' gradients with their sums over the ranks. With a map, from
 * hd_inline_shard, statistics that each rank has moved by itself become their means. Any may be NULL. */
void hd_sum_step_over_ranks(hd_graph *graph, const hd_trainer *trainer, const hd_value map[], hd_value *loss,
                            hd_value gradients[]);

#endif
