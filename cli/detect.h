/* What the commands of 'hardy detect' share. */
#ifndef HARDY_CLI_DETECT_H
#define HARDY_CLI_DETECT_H

#include "common.h"
#include "report.h"

extern const command detect_train_command, detect_run_command, detect_test_command, detect_chips_command,
    detect_propose_command;
extern const option detector_options[], scene_options[];
extern struct detect_flags { flag cfg, set, backbone, single_scale, weights, data, image_set; } detect_flags;

/* As the flags say. */
hd_detector *open_detector(void);
/* The same. Without --weights it takes those that training saved under the settings' output_path. */
hd_detector *open_trained_detector(void);
hd_detector_info describe_detector(const hd_detector *detector);
/* As JSON, which lasts as long as the program; text is bare. */
const char *setting_of(const hd_detector *detector, const char *key);
/* Where SNIPER keeps the weights of the epoch that this setting names; NULL without an output_path. */
const char *output_weights(const hd_detector *detector, const char *epoch_key);
/* Ends the program if writing path would replace the settings or the weights. */
void check_distinct_from_detector(const char *role, const char *path);

/* From --data and --image-set, or else from the settings. detector may be NULL. */
hd_scenes *open_scenes(const hd_detector *detector, hd_part part);
/* The same without --image-set; NULL if the data has no such set. */
hd_scenes *find_scenes(const hd_detector *detector, hd_part part);
hd_scenes_info describe_scenes(const hd_scenes *scenes);
hd_scene_info scene_at(const hd_scenes *scenes, size_t index);

/* For each scene that is not held out; NULL if Ctrl-C came between. */
hd_bundle *make_proposals(hd_detector *detector, const hd_scenes *scenes);
/* Runs the detector on the scenes of a part. */
hd_results *detect_in_scenes(hd_detector *detector, hd_scenes *scenes, hd_part part);
/* Prints the table of average precision, and adds it to the report. */
void report_precision(const hd_results *results, const hd_scenes *scenes, json_t *report);

#endif
