/* A random circuit that has every kind of equation, by which a device is compared with the CPU. */
#ifndef HD_SIM_TRIAL_H
#define HD_SIM_TRIAL_H

#include "hardy/sim.h"

/* So many neurons of each model. The caller releases *out, even after a failure. */
hd_status hd_sim_trial_create(hd_context *context, int64_t neurons, hd_sim **out, hd_error **err);
/* The largest difference between two trials' potentials and counts of spikes, over the largest of those values.
 */
hd_status hd_sim_trial_difference(hd_sim *a, hd_sim *b, double *difference, hd_error **err);

#endif
