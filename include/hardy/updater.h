/* An optimiser for eager variables: the trainer's updates and schedules, applied in place. */
#ifndef HARDY_UPDATER_H
#define HARDY_UPDATER_H

#include "hardy/eager.h"
#include "hardy/train.h"

HD_BEGIN_C

typedef struct hd_updater hd_updater;

/* It retains the parameters. Of the options it ignores loss, batch, epochs and seed; the schedule's length is
 * options.steps. */
HD_API hd_status hd_updater_create(hd_variable *const *parameters, size_t count,
                                   const hd_train_options *options, hd_updater **out, hd_error **err);
HD_API void hd_updater_release(hd_updater *updater);

/* Updates each parameter that has a gradient, and clears that gradient. Errors stay in the tape. */
HD_API void hd_updater_step(hd_tape *tape, hd_updater *updater);
HD_API int64_t hd_updater_step_count(const hd_updater *updater);
/* Replaces options.lr from the next step on. */
HD_API hd_status hd_updater_set_lr(hd_updater *updater, double lr, hd_error **err);

HD_END_C
#endif
