/* The inside of a detector. detector.c settles its settings, weights.c reads and writes its files, training.c
 * and samples.c teach it, and run.c looks at images. */
#ifndef HD_TASKS_DETECT_DETECTOR_H
#define HD_TASKS_DETECT_DETECTOR_H

#include "formats/image/image.h"
#include "tasks/detect/network.h"
#include "tasks/detect/scenes.h"
#include "tasks/detect/suppress.h"

struct hd_detector {
    hd_context *context;
    hd_arena arena;
    const char *name; /* for messages: the file of its weights, or else its backbone */
    json_t *flat;
    char *flat_text;
    hd_detector_settings settings;
    hd_buffer adjustments;

    hd_bundle *weights;
    bool is_pretrained;
    const char *const *class_names;
    size_t class_count;
    bool has_own_names; /* they came with its data, and are no guess */

    /* The latest trainer's model. */
    hd_model *trained;
    bool trains_head;
    int64_t object_rows;
    uint64_t followed_stamp;

    hd_session *sessions[2]; /* without and with the head; made on first use */
};

/* Adds a line to the adjustments, unless they have it. */
void hd_note_adjustment(hd_detector *detector, const char *format, ...) HD_PRINTF(2, 3);
hd_status hd_detector_name_classes(hd_detector *detector, const char *const names[], size_t count,
                                   hd_error **err);

/* For a detector that has none yet. *carried is what the file holds beside them, or NULL; it is yours even on
 * failure. */
hd_status hd_detector_load_weights(hd_detector *detector, const char *path, json_t **carried, hd_error **err);
/* Refuses weights that are of another backbone than the settings'. */
hd_status hd_detector_check_backbone(const hd_detector *detector, hd_error **err);
/* Forgets the weights whose names begin so. */
hd_status hd_detector_drop_weights(hd_detector *detector, const char *prefix, hd_error **err);
/* Brings the weights up to date with training. */
hd_status hd_detector_follow(hd_detector *detector, hd_error **err);

/* The positive chips of an epoch. */
hd_status hd_count_chips(const hd_detector *detector, const hd_scenes *scenes, int64_t *count, hd_error **err);
/* How many rows a lesson needs for the objects of any of the scenes. */
int64_t hd_count_object_rows(const hd_detector *detector, const hd_scenes *scenes);

/* The side of a picture that is resized by this factor. */
static inline int64_t hd_resized_side(int64_t side, double scale) {
    return hd_max(llrint((double)side * scale), 1);
}

/* Fills 3 x height x width values with the resized picture, from the top left, and the rest with zeros. */
hd_status hd_place_pixels(const hd_detector_settings *settings, const hd_picture *picture, double scale,
                          int64_t height, int64_t width, float *values, hd_error **err);

/* The names that SNIPER's data sets give to so many classes, or NULL. */
const char *const *hd_usual_class_names(const char *dataset, size_t count);

#endif
