/* What train and test share: opening a data set for a model, and reporting on an evaluation. */
#ifndef HARDY_CLI_DATASETS_H
#define HARDY_CLI_DATASETS_H

#include "common.h"
#include "figures.h"

extern struct data_flags { flag path, label_column, autoencoder, loss, confusion; } data_flags;
extern const option data_options[];

/* Checks --data and --confusion. Call it before any work. */
void check_data_flags(const char *model_path);
/* As load_model, for a trainer that --data will feed. batch is the one that was asked for, or 0. */
hd_model *load_model_for_data(const char *path, uint64_t seed, int64_t batch, bool is_for_training);
/* Lets the model take any batch size. If its layers allow one size alone, returns that; else 0. */
int64_t free_batch(hd_model *model);
hd_train_options recipe_of(const hd_trainer *trainer);
/* Fills in what the model and the flags say; `options` has the rest. With a new head, the model's classes and
 * outputs do not count. */
hd_dataset *open_dataset(const hd_model *model, const hd_trainer *trainer, hd_dataset_options options,
                         bool new_head);
hd_dataset_info describe_dataset(const hd_dataset *dataset);

const char *part_name(hd_part part);
/* "test loss 0.2301, accuracy 91.60%". */
short_text evaluation_text(const hd_evaluation *evaluation);
hd_status save_confusion(const hd_evaluation *evaluation, const hd_dataset *dataset, const char *path,
                         hd_error **err);

#endif
