/* Finding objects in pictures with Faster R-CNN, trained on chips of an image pyramid and run at several
 * scales. A box is x1, y1, x2, y2: its first and last pixel, counted from 0. Class 0 is the background.
 * docs/detect.md has the settings and the rules. */
#ifndef HARDY_DETECT_H
#define HARDY_DETECT_H

#include "hardy/train.h"

HD_BEGIN_C

typedef struct hd_soft_nms_options {
    uint32_t struct_size;
    const char *method;     /* "gaussian" (default), "linear" or "hard" */
    double sigma;           /* of "gaussian"; 0.55 */
    double iou_threshold;   /* the other two spare overlaps up to this; 0.3, and none if negative */
    double score_threshold; /* a box that overlaps a better one goes below this; 0.001, and never if negative */
} hd_soft_nms_options;

/* From rows of box and score to the rows that stay, best first, with their new scores. The result is float64 if
 * the rows are, and else float32. */
HD_API hd_status hd_soft_nms(const hd_tensor *rows, const hd_soft_nms_options *options, hd_tensor **out,
                             hd_error **err);

typedef struct hd_chip_options {
    uint32_t struct_size;
    uint32_t shuffle; /* not 0: the seed breaks ties between chips, and not their order */
    uint64_t seed;
    int64_t stride; /* between the chips to choose from; 0: the seed draws one of 56 .. 59 */
    /* Both have two numbers for each scale, from fine to coarse. A scale is the shorter and the longer side, of
     * which one may be -1, or a factor and 0; but last of all, a number and 0 is the longer side. A range is
     * the least and the largest size of the scale's objects, or -1. No scales means the usual three. */
    size_t scale_count;
    const double *scales, *valid_ranges;
} hd_chip_options;

/* The chips of 512 x 512 that cover the K x 4 boxes of an image: int64 rows of the scale's index and the chip's
 * box in the resized image. */
HD_API hd_status hd_positive_chips(int64_t width, int64_t height, const hd_tensor *boxes,
                                   const hd_chip_options *options, hd_tensor **out, hd_error **err);

/* Images, each with its annotated objects. */
typedef struct hd_scenes hd_scenes;

typedef struct hd_scenes_options {
    uint32_t struct_size;
    hd_part part;          /* HD_PART_TRAINING or HD_PART_TEST */
    const char *image_set; /* such as "2007_train+2012_train"; NULL: the usual set of that part */
} hd_scenes_options;

/* The pointers of both are borrowed from the scenes. */
typedef struct hd_scenes_info {
    uint32_t struct_size;
    uint32_t year;         /* that the sets' names tell, or 0 */
    const char *kind;      /* "coco" or "voc" */
    const char *image_set; /* that were read; "" for data that has none */
    size_t count, object_count, class_count;
    const char *const *class_names; /* the background first */
} hd_scenes_info;

typedef struct hd_scene_info {
    uint32_t struct_size;
    hd_part part;
    const char *name; /* unique */
    const char *path;
    int64_t id, width, height;
} hd_scene_info;

/* path is a folder in COCO's or Pascal VOC's layout, or a COCO annotation file. An annotation whose image is
 * missing or whose box is degenerate is skipped, with a warning. HD_E_ARGUMENT if the data lacks the sets. */
HD_API hd_status hd_scenes_open(hd_context *context, const char *path, const hd_scenes_options *options,
                                hd_scenes **out, hd_error **err);
HD_API void hd_scenes_release(hd_scenes *scenes);
HD_API hd_status hd_scenes_describe(const hd_scenes *scenes, hd_scenes_info *info, hd_error **err);
HD_API hd_status hd_scenes_get(const hd_scenes *scenes, size_t index, hd_scene_info *info, hd_error **err);
/* float32 rows of box and class, for the objects that training learns: none that is a crowd or difficult. */
HD_API hd_status hd_scenes_objects(const hd_scenes *scenes, size_t index, hd_tensor **out, hd_error **err);
/* Makes this share of them HD_PART_VALIDATION, and the rest HD_PART_TRAINING. */
HD_API hd_status hd_scenes_hold_out(hd_scenes *scenes, double fraction, uint64_t seed, hd_error **err);

/* A network's settings and weights. It follows its latest trainer, and is for one thread at a time. */
typedef struct hd_detector hd_detector;

typedef struct hd_detector_options {
    uint32_t struct_size;
    const char *cfg;      /* a YAML file; its keys replace those that the weights carry */
    const char *settings; /* a JSON object, such as {"TEST.NMS": 0.3}; its keys replace the file's */
    const char *weights;  /* .params or .npz; training may start from a part of them, or from none */
} hd_detector_options;

/* Its pointers are borrowed until the detector gets a trainer. */
typedef struct hd_detector_info {
    uint32_t struct_size;
    const char *settings; /* all that are in force, as such a JSON object */
    size_t class_count;   /* 0 while neither weights nor data have told it */
    const char *const *class_names;
    const char *adjustments; /* a line for each setting that was fitted to the machine or the data */
} hd_detector_info;

HD_API hd_status hd_detector_create(hd_context *context, const hd_detector_options *options, hd_detector **out,
                                    hd_error **err);
HD_API void hd_detector_release(hd_detector *detector);
HD_API hd_status hd_detector_describe(const hd_detector *detector, hd_detector_info *info, hd_error **err);
/* The weights with the settings and the classes' names, as .params or .npz. */
HD_API hd_status hd_detector_save(hd_detector *detector, const char *path, hd_error **err);

/* For a PNG or JPEG file, float32 rows of box, score and class, best first. */
HD_API hd_status hd_detector_run(hd_detector *detector, const char *image, hd_tensor **out, hd_error **err);
/* The same from the proposal network alone: rows of box and score. */
HD_API hd_status hd_detector_propose(hd_detector *detector, const char *image, hd_tensor **out, hd_error **err);

typedef int32_t hd_detector_stage;
enum {
    HD_STAGE_DETECTION = 0,
    HD_STAGE_PROPOSALS = 1 /* the short run before that, which teaches the proposal network alone */
};

/* As hd_trainer_create, with the detector's recipe for defaults. The detector takes the scenes' classes. For
 * HD_STAGE_PROPOSALS the options are those of the whole run, and *out is NULL if that has no negative chips. */
HD_API hd_status hd_detector_create_trainer(hd_detector *detector, const hd_scenes *scenes,
                                            hd_detector_stage stage, const hd_train_options *options,
                                            hd_trainer **out, hd_error **err);
/* Chips of the training part, cut anew each epoch, for hd_trainer_fit with the latest trainer. proposals has
 * rows that begin with a box under each scene's name; without it there are no negative chips. */
HD_API hd_status hd_detector_open_dataset(const hd_detector *detector, hd_scenes *scenes,
                                          const hd_trainer *trainer, const hd_bundle *proposals,
                                          hd_dataset **out, hd_error **err);
/* One such cutting of a scene: float32 rows of box, the scale's index, and 1 for a negative chip or else 0. */
HD_API hd_status hd_detector_cut_chips(const hd_detector *detector, const hd_scenes *scenes, size_t index,
                                       const hd_bundle *proposals, uint64_t seed, hd_tensor **out,
                                       hd_error **err);

/* What was detected in scenes, to be scored against their objects. */
typedef struct hd_results hd_results;

/* Each is NaN where there is no object to find. */
typedef struct hd_average_precision {
    uint32_t struct_size;
    int64_t objects, detections;
    /* By COCO's rule: over IoU 0.5 to 0.95, at 0.5, at 0.75, and for small, medium and large objects. */
    double coco, coco50, coco75, coco_small, coco_medium, coco_large;
    /* By Pascal VOC's rule at IoU 0.5 and 0.7: the area under the curve, and the 11 points of before 2010. */
    double voc50, voc70, voc50_eleven, voc70_eleven;
} hd_average_precision;

HD_API hd_status hd_results_create(hd_scenes *scenes, hd_results **out, hd_error **err);
HD_API void hd_results_release(hd_results *results);
/* Runs the detector on a scene, which then counts in the scores. Classes are matched by name, if it has any. */
HD_API hd_status hd_results_add(hd_results *results, hd_detector *detector, size_t index, hd_error **err);
/* In COCO's JSON for results. Loading makes all the scenes count. */
HD_API hd_status hd_results_load(hd_results *results, const char *path, hd_error **err);
HD_API hd_status hd_results_save(const hd_results *results, const char *path, hd_error **err);
/* Average precision. scores[k] is for class k of the scenes, and scores[0] the mean; count is the number of
 * their classes. Set scores[0].struct_size first. */
HD_API hd_status hd_results_score(const hd_results *results, hd_average_precision *scores, size_t count,
                                  hd_error **err);

/* Draws boxes on a picture, as .png or .svg. Each row begins with a box and ends with the number of its colour.
 * captions, and any of them, may be NULL. */
HD_API hd_status hd_draw_boxes(const char *image, const hd_tensor *rows, const char *const *captions,
                               const char *path, hd_error **err);

HD_END_C
#endif
