/* What the commands of 'hardy segment' share. */
#ifndef HARDY_CLI_SEGMENT_H
#define HARDY_CLI_SEGMENT_H

#include "common.h"
#include "report.h"

extern const command segment_train_command, segment_run_command, segment_test_command, segment_prepare_command;
extern const option preparation_options[], augmentation_options[];

typedef struct segmenting {
    hd_model *model;
    hd_segmenter *segmenter;
    hd_segmenter_info info;
    const char **names;
    bool shows_windows; /* in a progress bar */
} segmenting;

/* Takes the model, and adds the settings that the flags give. */
void open_segmenter(segmenting *s, hd_model *model);
void close_segmenter(segmenting *s);
/* One for each class: the model's, or else its number. */
const char *const *class_names(segmenting *s);

/* Each has a mask. folder is the text of --data. */
hd_cases *open_labelled_cases(const char *folder);
hd_case_info case_at(const hd_cases *cases, size_t index);

/* Segments the cases of one part, prints their scores and adds them to the report. picture may be NULL. */
void score_cases(segmenting *s, const hd_cases *cases, hd_part part, const char *picture, json_t *report);
/* Adds the file to the report, or warns that it cannot be drawn. */
void save_slices(segmenting *s, const hd_gallery *gallery, const char *title, const char *path, json_t *report);

#endif
