#include "train/schedule.h"

#include <math.h>
#include <string.h>

#include "base/common.h"

/* Where a step lies after the warm-up. */
typedef struct position {
    double share;   /* of the length: 0 .. 1 */
    double periods; /* of step_size */
    double steps, step_size, gamma, power;
} position;

static double constant(position at) {
    (void)at;
    return 1;
}

static double cosine(position at) {
    return (1 + cos(M_PI * at.share)) / 2;
}

static double linear(position at) {
    return 1 - at.share;
}

static double stepped(position at) {
    return pow(at.gamma, floor(at.periods));
}

static double exponential(position at) {
    return pow(at.gamma, at.periods);
}

static double polynomial(position at) {
    return pow(1 - at.share, at.power);
}

static double inverse(position at) {
    return pow(1 + at.gamma * at.steps, -at.power);
}

static double sigmoid(position at) {
    return 1 / (1 + exp(-at.gamma * (at.steps - at.step_size)));
}

static const struct {
    const char *name;
    double (*factor)(position at);
} schedules[] = {
    {"constant", constant},       {"cosine", cosine},         {"linear", linear},   {"step", stepped},
    {"exponential", exponential}, {"polynomial", polynomial}, {"inverse", inverse}, {"sigmoid", sigmoid},
};

const char *hd_schedule_name(size_t index) {
    return index < HD_COUNT(schedules) ? schedules[index].name : NULL;
}

double hd_schedule_rate(const hd_train_options *options, int64_t step, int64_t length) {
    if (step < options->warmup)
        return options->lr * (double)(step + 1) / (double)options->warmup;
    step -= options->warmup;
    length -= options->warmup;
    position at = {.steps = (double)step,
                   .step_size = (double)options->step_size,
                   .gamma = options->gamma,
                   .power = options->power};
    if (length > 0) {
        at.share = (double)(step % length) / (double)length;
        at.periods = (double)(step % length) / (double)hd_ceil_div(length, 3);
    }
    if (options->step_size > 0)
        at.periods = (double)step / (double)options->step_size;
    size_t index = HD_COUNT(schedules) - 1;
    while (index > 0 && strcmp(schedules[index].name, options->schedule) != 0)
        index--;
    return options->lr * schedules[index].factor(at);
}

double hd_milestone_rate(const hd_train_options *options, const hd_milestones *milestones, int64_t step,
                         int64_t length) {
    if (milestones->count == 0 || strcmp(options->schedule, "step") != 0 || options->step_size > 0)
        return hd_schedule_rate(options, step, length);
    double rate = options->lr, start = milestones->warmup_share;
    if (step < options->warmup)
        return rate * (start + (1 - start) * (double)(step + 1) / (double)options->warmup);
    for (size_t i = 0; i < milestones->count; i++)
        if ((double)step >= milestones->shares[i] * (double)length)
            rate *= options->gamma;
    return rate;
}
