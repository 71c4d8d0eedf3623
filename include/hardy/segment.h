/* Segmenting volumes with a 3-D network: from a scan to a mask, training, and scores. A mask is a volume of
 * class numbers, in which 0 is the background. docs/segment.md has the settings and the formulas. */
#ifndef HARDY_SEGMENT_H
#define HARDY_SEGMENT_H

#include "hardy/train.h"
#include "hardy/volume.h"

HD_BEGIN_C

/* The scans of a folder, each with its mask if it has one. */
typedef struct hd_cases hd_cases;

/* Its pointers are borrowed from the cases. */
typedef struct hd_case_info {
    uint32_t struct_size;
    hd_part part;
    const char *name; /* the file's, without its extension */
    const char *scan_path, *mask_path;
} hd_case_info;

/* The folder holds imagesTr and labelsTr, or else files such as NAME.mhd and NAME_segmentation.mhd. */
HD_API hd_status hd_cases_open(const char *folder, hd_cases **out, hd_error **err);
HD_API void hd_cases_release(hd_cases *cases);
HD_API size_t hd_cases_count(const hd_cases *cases);
HD_API hd_status hd_cases_get(const hd_cases *cases, size_t index, hd_case_info *info, hd_error **err);
/* Fails, naming the scan, unless each has a mask. */
HD_API hd_status hd_cases_require_masks(const hd_cases *cases, hd_error **err);
/* Makes this share of them HD_PART_VALIDATION, and the rest HD_PART_TRAINING. */
HD_API hd_status hd_cases_hold_out(hd_cases *cases, double fraction, uint64_t seed, hd_error **err);

/* A model with the way in which scans are prepared for it. It follows changes to the model's weights, and is
 * for one thread at a time. */
typedef struct hd_segmenter hd_segmenter;

typedef struct hd_segmenter_options {
    uint32_t struct_size;
    /* A JSON object, such as {"spacing": [1, 1, 1.5]}. Its keys replace those in the model's metadata
     * "hardy.segment". */
    const char *settings;
    /* Called before each window of a run. Return false to stop with HD_E_CANCELLED. */
    bool (*on_window)(void *user, int64_t done, int64_t total);
    void *user;
} hd_segmenter_options;

/* Its pointers are borrowed from the segmenter. */
typedef struct hd_segmenter_info {
    uint32_t struct_size;
    size_t channels, class_count; /* the background is a class */
    int64_t size[3];              /* of the window that the network takes */
    const char *settings;         /* all that are in force, as JSON */
} hd_segmenter_info;

/* The model's first input is N x channels x three sizes. Its first output, or what its own loss reads, has a
 * score for each class of each voxel, or one score for two classes. */
HD_API hd_status hd_segmenter_create(hd_model *model, const hd_segmenter_options *options, hd_segmenter **out,
                                     hd_error **err);
HD_API void hd_segmenter_release(hd_segmenter *segmenter);
HD_API hd_status hd_segmenter_describe(const hd_segmenter *segmenter, hd_segmenter_info *info, hd_error **err);

/* Gives a mask on the scan's own grid: uint8, or uint16 for more than 256 classes. */
HD_API hd_status hd_segmenter_run(hd_segmenter *segmenter, const hd_volume *scan, hd_volume **out,
                                  hd_error **err);
/* Reads the true mask of a scan as the network's classes. It refuses one that does not fit them or the scan. */
HD_API hd_status hd_segmenter_load_mask(const hd_segmenter *segmenter, const char *path, const hd_volume *scan,
                                        hd_volume **out, hd_error **err);
/* What windows are cut from: "data", 1 x channels x three sizes, and "label" alike unless mask is NULL. */
HD_API hd_status hd_segmenter_prepare(const hd_segmenter *segmenter, const hd_volume *scan,
                                      const hd_volume *mask, hd_bundle **out, hd_error **err);

/* As hd_trainer_create, with defaults that suit segmentation. It readies the model for batches of windows. */
HD_API hd_status hd_segmenter_create_trainer(hd_segmenter *segmenter, const hd_train_options *options,
                                             hd_trainer **out, hd_error **err);

/* As hd_trainer_load. For a Caffe net the file may also be a .solverstate, which names its weights. */
HD_API hd_status hd_segmenter_resume(const hd_segmenter *segmenter, hd_trainer *trainer, const char *path,
                                     hd_error **err);

typedef struct hd_windows_options {
    uint32_t struct_size;
    int64_t batch;        /* an epoch has a window of each scan, and more to fill batches of this size */
    uint64_t cache_bytes; /* scans beyond this are read again when needed; 0: a third of the memory */
    /* Called before each scan is read. Return false to stop with HD_E_CANCELLED. */
    bool (*on_scan)(void *user, int64_t done, int64_t total);
    void *user;
} hd_windows_options;

/* Reads and checks every case, and gives a data set of augmented windows for hd_trainer_fit. */
HD_API hd_status hd_segmenter_open_dataset(const hd_segmenter *segmenter, const hd_cases *cases,
                                           const hd_windows_options *options, hd_dataset **out, hd_error **err);
/* As hd_model_save. An .onnx holds the network from the scan to the scores, without any loss, and the settings.
 */
HD_API hd_status hd_segmenter_save(hd_segmenter *segmenter, const char *path, hd_error **err);

/* How well one class of a mask agrees with the truth. */
typedef struct hd_mask_score {
    uint32_t struct_size;
    int64_t voxels, true_voxels;
    double dice;                   /* NaN if both lack the class */
    double hausdorff, hausdorff95; /* between the surfaces, in millimetres; NaN if either lacks it */
} hd_mask_score;

/* scores[k] is for class k + 1. Set scores[0].struct_size first. */
HD_API hd_status hd_mask_compare(const hd_volume *mask, const hd_volume *truth, hd_mask_score *scores,
                                 size_t count, hd_error **err);

/* A picture of three slices through each of some scans, with the mask tinted and the truth outlined. */
typedef struct hd_gallery hd_gallery;

HD_API hd_status hd_gallery_create(hd_gallery **out, hd_error **err);
HD_API void hd_gallery_release(hd_gallery *gallery);
/* truth may be NULL. The twelve scans of the lowest rank are kept, and drawn in that order. */
HD_API hd_status hd_gallery_add(hd_gallery *gallery, const char *caption, double rank, const hd_volume *scan,
                                const hd_volume *mask, const hd_volume *truth, hd_error **err);
/* As .png or .svg. names, which may be NULL, has one for each class, the background too. */
HD_API hd_status hd_gallery_save(const hd_gallery *gallery, const char *title, const char *const *names,
                                 size_t classes, const char *path, hd_error **err);

HD_END_C
#endif
