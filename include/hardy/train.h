/* Training and evaluating a model. docs/training.md has the formulas and the defaults. */
#ifndef HARDY_TRAIN_H
#define HARDY_TRAIN_H

#include "hardy/data.h"
#include "hardy/session.h"

HD_BEGIN_C

/* An optimiser with its state and its count of steps. It changes the model's weights in place, and follows
 * changes to the model, such as freezing. It is for one thread at a time, and no other may use the model. */
typedef struct hd_trainer hd_trainer;

/* Bits for hd_train_options.zeros. */
enum {
    HD_ZERO_SEED = 1 << 0,
    HD_ZERO_LR = 1 << 1,
    HD_ZERO_MOMENTUM = 1 << 2,
    HD_ZERO_WEIGHT_DECAY = 1 << 3,
    HD_ZERO_CLIP_NORM = 1 << 4,
    HD_ZERO_WARMUP = 1 << 5,
    HD_ZERO_BETA2 = 1 << 6,
    HD_ZERO_EPSILON = 1 << 7,
    HD_ZERO_L1_DECAY = 1 << 8
};

/* A field left at zero comes from a checkpoint that is loaded, else from the key of the same name in the
 * model's metadata "hardy.training", else from the default given here. */
typedef struct hd_train_options {
    uint32_t struct_size;
    uint32_t zeros; /* the fields in which zero means zero */

    /* "adam" (default), "adamw", "sgd", "nesterov", "adagrad", "rmsprop", "adadelta", "classic_sgd",
     * "classic_nesterov" or "classic_adam" */
    const char *optimizer;
    /* "constant" (default), "cosine", "linear", "step", "exponential", "polynomial", "inverse" or "sigmoid" */
    const char *schedule;
    /* "cross_entropy", "binary_cross_entropy" or "mse", on the first output, and by default chosen from the
     * targets; "dice" or "dice_cross_entropy", for masks; "mean", of all outputs, which needs no targets; or
     * "own", which the model computes itself. */
    const char *loss;

    int64_t batch;  /* 32 */
    int64_t epochs; /* the length of the run and of the schedule; 10, unless steps is set */
    int64_t steps;  /* stop at this step; it is the schedule's length only where there are no epochs */
    uint64_t seed;  /* of shuffling, augmentation and dropout */

    double lr;           /* 0.001 for Adam, 1 for AdaDelta, else 0.01 */
    double momentum;     /* 0.9; Adam's beta1 */
    double beta2;        /* the decay of the mean of squares: 0.999; 0.99 for RMSProp, 0.9 for AdaDelta */
    double epsilon;      /* 1e-8; 1e-10 for AdaGrad, 1e-6 for AdaDelta */
    double weight_decay; /* 0; 0.01 for AdamW */
    double clip_norm;    /* scales all gradients down to this joint norm; none */

    int64_t warmup;    /* steps over which the rate rises; none */
    int64_t step_size; /* "step" and "exponential" multiply by gamma over this many steps; a third of the run */
    double gamma;      /* 0.1 */
    double power;      /* of "polynomial" and "inverse"; 1 */

    double l1_decay; /* adds this times the sign of each weight to its gradient; 0 */
} hd_train_options;

HD_API hd_status hd_trainer_create(hd_model *model, const hd_train_options *options, hd_trainer **out,
                                   hd_error **err);
HD_API void hd_trainer_release(hd_trainer *trainer);
/* The options in force. Their text lasts for ever. loss is NULL while it is still to be chosen. */
HD_API hd_status hd_trainer_get_options(const hd_trainer *trainer, hd_train_options *options, hd_error **err);
/* The steps taken, those of a loaded checkpoint included. */
HD_API int64_t hd_trainer_step_count(const hd_trainer *trainer);
/* These two let a caller carry an optimiser's state to another trainer without a checkpoint. The moments are
 * named "moment1.PARAMETER" and "moment2.PARAMETER". They are the trainer's own tensors, not copies. */
HD_API hd_status hd_trainer_moments(hd_trainer *trainer, hd_bundle **out, hd_error **err);
HD_API hd_status hd_trainer_set_step_count(hd_trainer *trainer, int64_t steps, hd_error **err);

/* One step on a batch: a tensor for each input of the model, and integer classes or real values. *loss, if loss
 * is not NULL, is the batch's mean before the update. A step of a known shape allocates nothing. Here the
 * schedule's length is options.steps; without it the rate does not fall. A loss that is not finite is
 * HD_E_NUMERIC, which names the first layer at fault. Such a step changes nothing, nor does one with a class
 * that is out of range, so you may go on with another batch; but until a step succeeds, no checkpoint is saved.
 */
HD_API hd_status hd_trainer_step(hd_trainer *trainer, hd_tensor *const *inputs, hd_tensor *targets,
                                 double *loss, hd_error **err);
/* Adds a batch to the next step, which then descends the mean of the gradients of all its batches. They need
 * the working memory of one. A checkpoint does not hold the batches that are waiting. */
HD_API hd_status hd_trainer_accumulate(hd_trainer *trainer, hd_tensor *const *inputs, hd_tensor *targets,
                                       double *loss, hd_error **err);
/* Takes this many steps on one batch, at one rate, and times each kernel. With none it only plans. */
HD_API hd_status hd_trainer_profile(hd_trainer *trainer, hd_tensor *const *inputs, hd_tensor *targets,
                                    uint32_t runs, hd_profile **out, hd_error **err);
/* As hd_session_cpu_fallback, for the latest step. */
HD_API const char *hd_trainer_cpu_fallback(const hd_trainer *trainer, size_t index);

/* Means over all the samples of a part, in test mode. */
typedef struct hd_evaluation {
    uint32_t struct_size;
    hd_part part;
    int64_t samples;
    double loss;
    double accuracy; /* 0 .. 1, over samples or pixels; NaN unless the targets are classes */
    /* class_count x class_count counts, a row for each true class, borrowed until the trainer evaluates again.
     * If the model chose outputs that are no class of the data, one more class stands for them. There is no
     * matrix for values, or for more than 4096 classes. */
    size_t class_count;
    const int64_t *confusion;
} hd_evaluation;

typedef int32_t hd_event_kind;
enum {
    HD_EVENT_START = 1,      /* the data fits the model, and the first step is next */
    HD_EVENT_STEP = 2,       /* a step is done */
    HD_EVENT_EVALUATING = 3, /* a batch is evaluated; of the fields, only done and total are set */
    HD_EVENT_EPOCH = 4       /* an epoch is done, and evaluated */
};

/* Ignore kinds that you do not know. */
typedef struct hd_train_event {
    uint32_t struct_size;
    hd_event_kind kind;
    int64_t step, last_step;   /* steps taken, and to be taken in all */
    int64_t epoch, last_epoch; /* counted from 1 */
    int64_t done, total;       /* samples of this epoch, as far as the run goes */
    double loss, lr;           /* of the latest step */
    double mean_loss;          /* over the samples of this epoch so far */
    /* At an epoch's end: of the validation part, else of the test part, else NULL. */
    const hd_evaluation *evaluation;
} hd_train_event;

typedef struct hd_fit_options {
    uint32_t struct_size;
    /* Return false to stop with HD_E_CANCELLED. The trainer stays whole, so you can save it or go on. */
    bool (*on_event)(void *user, const hd_train_event *event);
    void *user;
    const char *checkpoint;   /* saved on the way, at the end and on cancelling */
    int64_t checkpoint_every; /* steps; 0: after each epoch */
} hd_fit_options;

/* Puts layers into the model that bring each feature or channel of the training part to mean 0 and deviation 1,
 * and that give a last linear layer the mean and the deviation of real targets. The model goes on taking and
 * giving the data's own units. Layers that it has already are kept. Call it before the first step. */
HD_API hd_status hd_trainer_standardize(hd_trainer *trainer, hd_dataset *dataset, hd_error **err);
/* Trains from the present step to the last. The model takes the data's class names and preparation into its
 * metadata. Data that does not fit the model is refused before anything changes. */
HD_API hd_status hd_trainer_fit(hd_trainer *trainer, hd_dataset *dataset, const hd_fit_options *options,
                                hd_error **err);
/* Of the options it uses only the callback. Set result->struct_size first. */
HD_API hd_status hd_trainer_evaluate(hd_trainer *trainer, hd_dataset *dataset, hd_part part,
                                     const hd_fit_options *options, hd_evaluation *result, hd_error **err);

/* The loss of a step that hd_trainer_fit took, counted from 1, and else NaN. A checkpoint keeps them. */
HD_API double hd_trainer_loss(const hd_trainer *trainer, int64_t step);
/* Draws those losses and each epoch's evaluation, as .png or .svg. */
HD_API hd_status hd_trainer_save_curve(const hd_trainer *trainer, const char *path, hd_error **err);

/* A checkpoint holds all that a run needs to go on as if it had never stopped. Loading one of another model, or
 * one that an option contradicts, fails and changes nothing. */
HD_API hd_status hd_trainer_save(hd_trainer *trainer, const char *path, hd_error **err);
HD_API hd_status hd_trainer_load(hd_trainer *trainer, const char *path, hd_error **err);

HD_END_C
#endif
