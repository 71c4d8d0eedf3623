/* Data sets: samples with their targets, for training and testing. Threads may share one. */
#ifndef HARDY_DATA_H
#define HARDY_DATA_H

#include "hardy/files.h"

HD_BEGIN_C

typedef struct hd_dataset hd_dataset;

/* Data that is not split is all HD_PART_TRAINING. */
typedef int32_t hd_part;
enum { HD_PART_TRAINING = 0, HD_PART_VALIDATION = 1, HD_PART_TEST = 2 };

typedef int32_t hd_target_kind;
enum {
    HD_TARGETS_AUTO = 0,
    HD_TARGETS_CLASSES = 1, /* int64 indices: one a sample, or a map of them */
    HD_TARGETS_VALUES = 2,  /* real numbers, of rank 1 or more */
    HD_TARGETS_SAMPLES = 3  /* an option only: the values are the prepared samples, as for an autoencoder */
};

/* Bits that vary 8-bit training pictures, by seed, epoch and sample. */
enum { HD_AUGMENT_FLIP = 1, HD_AUGMENT_CROP = 2 };

typedef struct hd_dataset_options {
    uint32_t struct_size;

    /* What the model takes and gives for one sample, without the batch. All may be left out. */
    hd_dtype sample_dtype; /* 0: float32 */
    size_t sample_rank;
    const int64_t *sample_dims; /* -1 where any size will do */
    int64_t outputs;            /* the size of its output's axis 1; it helps to tell classes from values */

    /* From a trained model. Classes are matched by name, and another name is an error. */
    size_t class_count;
    const char *const *class_names;
    const char *preparation; /* as hd_dataset_info gave it */

    const hd_image_options *image; /* replaces what `preparation` says of pixels */
    const char *label_column;      /* of a table: a name, or a number from 1 */
    hd_target_kind targets;
    uint32_t augment;
    double validation_fraction; /* of the training part; it replaces any validation part that the data has */
    uint64_t seed;              /* chooses those samples */

    /* The model's whole output for one sample, if it is known. Targets that are pictures are fitted to it. */
    size_t output_rank;
    const int64_t *output_dims;
} hd_dataset_options;

/* path is a folder of IDX files, a folder of class folders of pictures, an .npz file, a CSV table, or a
 * RecordIO file or a folder of those. */
HD_API hd_status hd_dataset_open(hd_context *context, const char *path, const hd_dataset_options *options,
                                 hd_dataset **out, hd_error **err);
/* Axis 0 of both counts samples. They are read as those of an .npz are. samples may be kept, not copied. */
HD_API hd_status hd_dataset_from_tensors(hd_context *context, hd_tensor *samples, hd_tensor *targets,
                                         const hd_dataset_options *options, hd_dataset **out, hd_error **err);
HD_API void hd_dataset_release(hd_dataset *dataset);

/* 0 for a part that it lacks. */
HD_API int64_t hd_dataset_count(const hd_dataset *dataset, hd_part part);

/* Shapes are of one sample. The pointers are borrowed from the data set. */
typedef struct hd_dataset_info {
    uint32_t struct_size;
    hd_target_kind targets;
    const char *kind; /* "idx", "images", "npz", "csv" or "tensors" */
    hd_dtype sample_dtype, target_dtype;
    size_t sample_rank, target_rank;
    const int64_t *sample_dims, *target_dims;
    size_t class_count;             /* 0 for values */
    const char *const *class_names; /* NULL if the classes are only numbered */
    const char *preparation;        /* JSON that hd_image_options_from_json reads; for the model's metadata */
} hd_dataset_info;

HD_API hd_status hd_dataset_describe(const hd_dataset *dataset, hd_dataset_info *info, hd_error **err);
/* All samples of a part, prepared and in order, as one batch. Open data that has no targets with
 * HD_TARGETS_SAMPLES. */
HD_API hd_status hd_dataset_samples(const hd_dataset *dataset, hd_part part, hd_tensor **out, hd_error **err);

HD_END_C
#endif
