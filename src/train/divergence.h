/* Stopping a run whose numbers are no longer finite, and naming the layer at fault. */
#ifndef HD_TRAIN_DIVERGENCE_H
#define HD_TRAIN_DIVERGENCE_H

#include "train/trainer.h"

/* Finds the cause of a loss that is not finite, for trainer->blame. That stays empty if this rank's samples do
 * not show it, or if memory is short. `program` has given the loss, in training unless it is the evaluating
 * one.
 */
void hd_blame_batch(hd_trainer *trainer, hd_program *program, hd_tensor *const inputs[], hd_tensor *targets);
/* Collective. Gives HD_E_NUMERIC with the blame of the first rank that has one. `step` counts from 1. */
hd_status hd_fail_for_loss(hd_trainer *trainer, int64_t step, hd_error **err);
/* The same for a loss that was computed elsewhere, for which only a weight can be blamed. */
hd_status hd_fail_for_given_loss(hd_trainer *trainer, hd_error **err);

#endif
