/* The learning rate as a pure function of the step. */
#ifndef HD_TRAIN_SCHEDULE_H
#define HD_TRAIN_SCHEDULE_H

#include "hardy/train.h"

/* NULL past the last; the first is the default. */
const char *hd_schedule_name(size_t index);
/* step counts from 0, and length, in steps, includes the warm-up. Past its end the fall begins again, so that a
 * run that goes on still learns. With a length of 0 only a fall by a given step_size happens. */
double hd_schedule_rate(const hd_train_options *options, int64_t step, int64_t length);

enum { HD_MOST_MILESTONES = 8 };

/* A "step" schedule that falls at given places, and not at even distances. Zeroed is none. */
typedef struct hd_milestones {
    double shares[HD_MOST_MILESTONES]; /* of the length */
    size_t count;
    double warmup_share; /* of the rate, at which the warm-up begins */
} hd_milestones;

/* As hd_schedule_rate, which it is for another schedule or for one with a step_size. */
double hd_milestone_rate(const hd_train_options *options, const hd_milestones *milestones, int64_t step,
                         int64_t length);

#endif
