/* Loading a model, and the shapes of its inputs. */
#ifndef HARDY_CLI_MODELS_H
#define HARDY_CLI_MODELS_H

#include "common.h"

enum { MOST_AXES = 16 };

/* Options that several commands list. */
extern struct model_flags { flag weights, shapes, outputs, phase, level, stages, fork; } model_flags;
/* clang-format off */
#define WEIGHTS_OPTION {"weights", OPTION_LIST, &model_flags.weights, "FILE", \
    .help = "take parameters by name from .npz, .caffemodel, .params or another model; may repeat"}
#define SHAPE_OPTION {"input", OPTION_LIST, &model_flags.shapes, "[NAME=]SHAPE", \
    .help = "an input's shape, as 1x3x224x224; N leaves a size free; may repeat"}
#define OUTPUTS_OPTION {"outputs", OPTION_LIST, &model_flags.outputs, "A,B", \
    .help = "the values to compute, inner ones too"}
/* clang-format on */

/* A group of options for the last four flags. */
extern const option caffe_options[];

/* Applies the flags above. */
hd_model *load_model(const char *path, uint64_t seed);
/* The same, for a trainer. */
hd_model *load_model_to_train(const char *path, uint64_t seed);

/* Shapes to try in turn, for a model whose file tells none. A size of -1 is left to its layers. */
typedef struct shape_hint {
    int32_t rank, target_rank; /* of the first input, and of a second if that is not 0 */
    int64_t dims[MOST_AXES], target_dims[MOST_AXES];
} shape_hint;
enum { MOST_HINTS = 4 };

typedef struct load_request {
    uint64_t seed;
    bool is_for_training, with_loss;
    const flag *files; /* an input whose shape the model does not tell takes that of its array in these */
    flag *outputs;     /* it is split at its commas, and the model need support only what those take */
    size_t (*find_hints)(const struct load_request *request, shape_hint hints[MOST_HINTS]); /* may be NULL */
    int64_t batch;                                                                          /* for that */
} load_request;

/* The same, with more to go by. */
hd_model *load_model_for(const char *path, const load_request *request);
void warn_if_untrained(const hd_model *model, const char *path);
hd_port_info input_port(const hd_model *model, size_t index);
hd_port_info output_port(const hd_model *model, size_t index);
hd_layer_info layer_at(const hd_model *model, size_t index);
hd_profile_row profile_row(const hd_profile *profile, size_t index);
/* "float32 N x 3 x 224 x 224". */
const char *port_text(const hd_port_info *port);
/* "'a', 'b'". */
const char *input_names(const hd_model *model);
/* The input that text names before an '=', which *rest then follows; or -1, and *rest is all the text. */
ptrdiff_t named_input(const hd_model *model, const char *text, const char **rest);
/* Whether an item of --input names a variable of a symbol, such as a label, that its outputs do not need. */
bool is_spare_input(const hd_model *model, const char *item);
/* From the model's metadata, or NULL. */
hd_labels *model_classes(const hd_model *model);

bool is_caffe(const hd_model *model);
bool is_cortex(const hd_model *model);
bool is_mxnet(const hd_model *model);
bool is_real_type(hd_dtype dtype);
/* Whether some input leaves a size free, other than its first. */
bool has_free_sizes(const hd_model *model);
/* A contiguous copy on the host. */
hd_tensor *converted(const hd_tensor *tensor, hd_dtype dtype);
/* Frees the array too. */
void release_tensors(hd_tensor **tensors, size_t count);

#endif
