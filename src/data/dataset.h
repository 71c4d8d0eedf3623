/* The inside of a data set. To add a kind of data, write an opener that fills one in, and a source if its
 * samples do not fit in memory. */
#ifndef HD_DATA_DATASET_H
#define HD_DATA_DATASET_H

#include <jansson.h>

#include "base/context.h"
#include "base/memory.h"
#include "base/names.h"
#include "base/paths.h"
#include "formats/image/image.h"
#include "hardy/data.h"
#include "tensor/tensor.h"

enum { HD_PART_COUNT = 3 };

/* How to vary one sample: HD_AUGMENT_ bits, and the key of its random draws. */
typedef struct hd_variation {
    uint32_t augment;
    uint64_t key;
    uint64_t epoch_key; /* for draws that the samples of an epoch share */
} hd_variation;

/* Numbered samples. Any number of threads may fetch at once. */
typedef struct hd_source hd_source;
struct hd_source {
    int64_t count;
    /* Fills one sample and one target, of the data set's types. target may be NULL. */
    hd_status (*fetch)(const hd_source *source, const hd_dataset *dataset, int64_t index,
                       hd_variation variation, void *sample, void *target, hd_error **err);
    void (*close)(hd_source *source); /* may be NULL; the source itself lies in the data set's arena */
};

struct hd_dataset {
    atomic_int references;
    hd_arena arena;

    /* Set by the opener. */
    const char *kind;
    hd_source *sources[HD_PART_COUNT];
    hd_type sample, target;
    hd_target_kind targets;
    size_t class_count;
    const char *const *class_names;
    hd_image_options image;
    bool channel_last; /* of pictures */

    struct hd_subset {
        const hd_source *source;
        const int64_t *indices; /* NULL: the whole source */
        int64_t count;
    } parts[HD_PART_COUNT];
    uint32_t augment;
    bool samples_are_targets;
    const char *preparation;
};

/* What an opener is asked for. */
typedef struct hd_data_request {
    hd_context *context;
    const char *path;
    hd_dataset_options options;
    hd_type wanted;         /* one sample; the rank is 0 if unknown, and free sizes are -1 */
    const json_t *recalled; /* options.preparation, or NULL */
    json_t *noted;          /* for what the preparation holds beside the image options */
} hd_data_request;

/* The part that a word such as "val" or "t10k" stands for, in any letter case; -1 if none. */
hd_part hd_part_named(const char *word, size_t length);
const char *hd_part_name(hd_part part);
/* Of two samples or more. Any share above zero takes one at least, and leaves one. */
int64_t hd_held_out_count(double fraction, int64_t count);

/* Openers of folders; their errors begin with a path. */
bool hd_lists_idx_files(const hd_listing *listing);
hd_status hd_open_idx_folder(hd_dataset *dataset, const hd_data_request *request, const hd_listing *listing,
                             hd_error **err);
hd_status hd_open_image_folder(hd_dataset *dataset, const hd_data_request *request, const hd_listing *listing,
                               hd_error **err);
bool hd_lists_record_files(const hd_listing *listing);
/* With no listing, the request's path is one RecordIO file. */
hd_status hd_open_record_files(hd_dataset *dataset, const hd_data_request *request, const hd_listing *listing,
                               hd_error **err);

/* The errors of all the rest name no path. */

hd_status hd_open_npz(hd_dataset *dataset, const hd_data_request *request, const hd_buffer *bytes,
                      hd_error **err);
hd_status hd_open_table(hd_dataset *dataset, const hd_data_request *request, const char *text, hd_error **err);

/* Samples and targets in memory, both NULL for a part that is absent. HD_TARGETS_SAMPLES needs no targets. */
typedef struct hd_arrays {
    hd_tensor *samples[HD_PART_COUNT], *targets[HD_PART_COUNT];
    const char *sample_names[HD_PART_COUNT], *target_names[HD_PART_COUNT]; /* for messages; may be NULL */
} hd_arrays;
hd_status hd_open_arrays(hd_dataset *dataset, const hd_data_request *request, const hd_arrays *arrays,
                         hd_error **err);

/* Sets all that the data set says of targets. `ready` gets new contiguous tensors, which are the caller's to
 * release even on failure. If the classes are set already, `given` holds their indices. */
hd_status hd_settle_targets(hd_dataset *dataset, const hd_data_request *request, hd_tensor *const given[],
                            hd_tensor *ready[], hd_error **err);
/* Lets `index` find the place of each name. */
hd_status hd_index_classes(const char *const *names, size_t count, hd_names *index, hd_error **err);
/* Sets the classes to the model's, or else to the distinct names that were found, sorted. `index` finds each.
 */
hd_status hd_settle_classes(hd_dataset *dataset, const hd_data_request *request, const char *const *found,
                            size_t count, hd_names *index, hd_error **err);

/* How a stored sample becomes one that the model takes. */
typedef enum hd_axis_move { HD_AXES_STAY, HD_CHANNELS_TO_FRONT, HD_CHANNELS_TO_BACK } hd_axis_move;
hd_status hd_fit_sample(const hd_type *stored, const hd_type *wanted, hd_type *fitted, hd_axis_move *move,
                        hd_error **err);

/* A contiguous tensor, with the channels of each sample moved. */
hd_status hd_move_channels(hd_tensor *samples, hd_axis_move move, hd_tensor **out, hd_error **err);

/* Completes the image options so that all pictures get one size that fits the model, and sets the sample type.
 */
hd_status hd_settle_pictures(hd_dataset *dataset, const hd_data_request *request, const hd_picture *first,
                             hd_error **err);
hd_status hd_picture_to_sample(const hd_dataset *dataset, const hd_picture *picture, hd_variation variation,
                               void *sample, hd_error **err);

hd_dataset *hd_dataset_retain(hd_dataset *dataset);

#endif
