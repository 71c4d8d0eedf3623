/* The inside of a trainer. trainer.c follows the model, step.c takes steps, evaluate.c measures, fit.c loops,
 * divergence.c finds faults, curve.c remembers and checkpoint.c saves. */
#ifndef HD_TRAIN_TRAINER_H
#define HD_TRAIN_TRAINER_H

#include "graph/model.h"
#include "graph/program.h"
#include "train/curve.h"
#include "train/loss.h"
#include "train/optimizer.h"
#include "train/schedule.h"
#include "train/settings.h"

/* A parameter that learns. */
typedef struct hd_learner {
    char *name;
    hd_value value;                      /* in the model's graph */
    hd_tensor *moments[HD_MOST_MOMENTS]; /* on the context's device */
    hd_tensor *sum;                      /* of the gradients that wait for a step, once there have been any */
    bool reached;                        /* by a gradient, so that `sum` counts */
} hd_learner;

typedef struct hd_learners {
    hd_learner *items;
    size_t count;
} hd_learners;

/* What the steps so far were taken on; zeroes if that is not known. */
typedef struct hd_data_mark {
    int64_t samples;
    uint64_t fingerprint;
} hd_data_mark;

/* Where frameworks differ. A compatibility layer sets these before the first step. */
typedef struct hd_conventions {
    bool
        updates_unreached; /* a parameter that the loss does not depend on has a gradient of zero, and decays */
    bool clips_exactly;    /* nothing is added to the norm */
    hd_milestones milestones;
} hd_conventions;

struct hd_trainer {
    hd_model *model;
    hd_settings given, from_model;
    hd_train_options options;
    const hd_optimizer *optimizer;
    int64_t step;
    int64_t waiting; /* batches, whose gradients are in the learners' sums */
    hd_conventions conventions;
    hd_data_mark data;
    hd_curve curve;
    bool has_warned_of_axis;

    /* These follow the model, in hd_trainer_bind. */
    hd_learners learners;
    hd_program *stepping;
    hd_program *gathering, *applying; /* the two halves of a step of several batches */
    uint64_t bound_revision;
    hd_tensor **feed;                   /* the stepping program's inputs, borrowed during a step */
    hd_tensor *random_state, *rates[2]; /* the rates as float32 and as float64, if a learner has that type */
    hd_tensor *batch_count;

    /* See ranks.h. */
    hd_tensor *shard_marker; /* NULL for a whole batch */
    int64_t first_sample;
    bool is_aligned;

    /* See hd_trainer_watch. */
    const hd_value *watched;
    size_t watched_count;
    hd_tensor **results; /* of the latest batch: the loss, and then the watched values */

    /* See divergence.h. While the latest loss or a weight is known not to be finite, nothing is saved. */
    bool diverged;
    int64_t diverged_at;
    char blame[1024];

    hd_program *evaluating;
    int64_t *confusion;
};

/* Whether training changes this value of a model by its gradient. */
bool hd_learns(const hd_value_info *info);
/* Readies the learners and the stepping program for the model as it now is. Parameters keep their moments. */
hd_status hd_trainer_bind(hd_trainer *trainer, hd_error **err);
/* Drops what was built on the options, after they have changed. */
void hd_trainer_unbind(hd_trainer *trainer);
/* Makes each batch leave these values of the model's graph in trainer->results. They are borrowed, and the loss
 * is "own" or needs them. */
void hd_trainer_watch(hd_trainer *trainer, const hd_value values[], size_t count);
/* A step at this rate, on this batch and those that are waiting. Its errors name the model. */
hd_status hd_trainer_advance(hd_trainer *trainer, hd_tensor *const inputs[], hd_tensor *targets, double rate,
                             double *loss, hd_error **err);
/* Makes this batch wait for the next step. Both keep the shard that hd_trainer_set_shard has given. */
hd_status hd_trainer_gather(hd_trainer *trainer, hd_tensor *const inputs[], hd_tensor *targets, double *loss,
                            hd_error **err);
/* Collective. Whether the weights give a finite loss on this batch, in training. It changes nothing. */
hd_status hd_trainer_try_loss(hd_trainer *trainer, hd_tensor *const inputs[], hd_tensor *targets,
                              bool *is_finite, hd_error **err);
/* Adds a batch whose gradients, by the parameters' names, were found elsewhere. The last one takes the step. */
hd_status hd_trainer_take_gradients(hd_trainer *trainer, const hd_bundle *gradients, double loss, bool is_last,
                                    double rate, hd_error **err);
/* Goes on from this step, with the moments as they are, and forgets the run so far. */
void hd_trainer_restart(hd_trainer *trainer, int64_t step);
/* The last part of binding. */
hd_status hd_trainer_prepare_steps(hd_trainer *trainer, hd_error **err);
hd_status hd_zeros_on(hd_device *device, const hd_type *type, hd_tensor **out, hd_error **err);
/* HD_E_NUMERIC if the latest loss or any weight is not finite. */
hd_status hd_trainer_check_finite(hd_trainer *trainer, hd_error **err);
/* Refuses a part whose batches do not fit the model; otherwise gives their loss. */
hd_status hd_trainer_check_data(const hd_trainer *trainer, const hd_dataset *dataset, hd_part part,
                                hd_loss *loss, hd_error **err);
/* Tells the caller; HD_E_CANCELLED if the caller of any rank says stop. */
hd_status hd_announce(const hd_trainer *trainer, const hd_fit_options *watch, hd_event_kind kind,
                      hd_train_event event, hd_error **err);

#endif
