/* A detector's settings, under the keys of SNIPER's YAML files. They are kept as one flat JSON object, with
 * keys such as "TRAIN.lr", and read from there into a struct. */
#ifndef HD_TASKS_DETECT_SETTINGS_H
#define HD_TASKS_DETECT_SETTINGS_H

#include <jansson.h>

#include "hardy/files.h"
#include "tasks/detect/backbones.h"
#include "tasks/detect/labels.h"
#include "train/schedule.h"

enum { HD_MOST_ANCHOR_SIZES = 32 };

/* It points into itself and into the JSON, so it is never copied. */
typedef struct hd_detector_settings {
    const hd_backbone *backbone;
    const json_t *frozen; /* parts of names */
    const char *pretrained;
    int64_t pretrained_epoch, class_count;
    hd_image_options pixels;
    double anchor_scales[HD_MOST_ANCHOR_SIZES], anchor_ratios[HD_MOST_ANCHOR_SIZES];
    hd_labelling labelling;

    struct {
        hd_pyramid pyramid;
        bool negative_chips, only_proposals, flips, half_precision, warms_up;
        int64_t anchors, regions; /* that each chip teaches */
        double foreground_share;
        int64_t devices, batch; /* of each device */
        const char *optimizer, *schedule;
        double lr, lr_factor, momentum, decay, warmup_lr, clip_norm;
        int64_t warmup_steps, first_epoch, epochs, least_chips;
        hd_milestones milestones;
    } train;

    struct {
        hd_pyramid pyramid;
        int64_t regions, proposals, most_detections;
        double most_overlap, sigma;
    } test;
} hd_detector_settings;

/* Lays the keys of an object over the flat settings. Those within a section get its name and a dot. */
hd_status hd_settings_lay_over(json_t *flat, json_t *more, hd_error **err);
/* Gives known keys their usual letter case. */
hd_status hd_settings_respell(json_t *flat, hd_error **err);
/* The defaults of the backbone that `symbol` names. The keys that they lack are not Hardy's to read. */
hd_status hd_default_settings(const json_t *symbol, json_t **out, hd_error **err);
/* flat has every key of the defaults. */
hd_status hd_detector_settings_read(const json_t *flat, hd_detector_settings *out, hd_error **err);

#endif
