/* What the commands that train share: the recipe's flags, the progress lines, Ctrl-C and the report. */
#ifndef HARDY_CLI_FITTING_H
#define HARDY_CLI_FITTING_H

#include "common.h"
#include "report.h"

extern struct fit_flags {
    flag epochs, steps, batch, optimizer, lr, momentum, weight_decay, clip_norm, seed;
    flag schedule, warmup, step_size, gamma;
    flag save, checkpoint, checkpoint_every, resume, curve, no_plots;
} fit_flags;
extern const option recipe_options[], fit_file_options[];

/* The command sets the first four fields. */
/* Sums over the steps that were timed. */
typedef struct pace {
    int64_t count, bytes, messages;
    double seconds, waiting;
    double began; /* when the step at hand did, with so much sent; 0 if it is not timed */
    hd_ranks_info sent;
} pace;

typedef struct training {
    const char *model_path;
    hd_model *model;
    hd_trainer *trainer;
    hd_dataset *dataset;
    int64_t first_step;
    double started, epoch_started;
    double mean_loss; /* of the latest epoch */
    hd_evaluation evaluation;
    int64_t evaluated_at; /* the step, or -1 */
    pace pace;
} training;

/* Checks the files that the flags name. Call it before any work. */
void check_fit_flags(const char *model_path, const char *save_extensions);
void check_distinct_from_fit_files(const char *role, const char *path);
hd_train_options recipe_from_flags(void);

/* Loads --resume, if it was given. */
void resume_training(const training *run);
/* Starts the clock and catches Ctrl-C. The options are for hd_trainer_fit. */
hd_fit_options watch_training(training *run);
/* Returns only for HD_OK. An interrupted run saves a checkpoint first. */
void end_training(const training *run, hd_status status);
/* As `check`, but a model that the format cannot hold leaves a checkpoint. */
void check_saved(const training *run, hd_status status);
/* Prints the results and draws the curve, once --save is written. Gives the object for --json. */
json_t *report_training(const training *run);

/* For files that no flag names: beside --save, or else in the working folder. */
const char *default_stem(const training *run);
/* NULL if the picture is not wanted. Those beside --save belong to the model, and are replaced with it. */
const char *plot_path(const training *run, const flag *named, const char *name);

#endif
