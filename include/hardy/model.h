/* Models: loading, looking inside, changing and saving. Threads may share a model while none changes it. */
#ifndef HARDY_MODEL_H
#define HARDY_MODEL_H

#include "hardy/tensor.h"

HD_BEGIN_C

typedef struct hd_model hd_model;

/* Of a Caffe net. HD_PHASE_BY_MODE has the layers of TEST, but its Dropout and BatchNorm train under a trainer,
 * and weights that have no filler are drawn as by `xavier`. For a Cortex network HD_PHASE_TRAIN makes each
 * stream of labels an input "labels:STREAM", and each loss an output. */
enum { HD_PHASE_TEST = 0, HD_PHASE_TRAIN = 1, HD_PHASE_BY_MODE = 2 };

typedef struct hd_load_options {
    uint32_t struct_size;
    uint64_t seed; /* for the weights that the file does not hold */

    /* These are for Caffe's nets; see docs/caffe.md. */
    uint32_t phase;
    int64_t level;
    const char *const *stages; /* they are added to the file's */
    size_t stage_count;
    const char *fork; /* "hed" for that fork's Crop and sigmoid loss */
    /* May be NULL. Called for each input, with the shape that the file tells, or with *rank -1. It may set
     * another, of up to 16 dimensions, for which the layers and their parameters are then made. */
    void (*choose_shape)(void *user, const char *name, size_t index, int32_t *rank, int64_t *dims);
    void *user;
    /* If only these blobs will be asked for, a net may have layers that are not supported beyond them. */
    const char *const *outputs;
    size_t output_count;

    /* Not 0: a Cortex network, whose file names no element type, computes in float64 and not in float32. */
    uint64_t double_precision;

    /* Files for hd_model_load_weights, of which later ones win. An MXNet symbol learns its shapes from them,
     * and in HD_PHASE_TEST is refused if they lack a parameter. See docs/mxnet.md, also for choose_shape. */
    const char *const *weights;
    size_t weight_count;
    /* Not 0: the labels of a symbol's loss layers are inputs, and each layer's loss is an output. */
    uint64_t with_loss;
} hd_load_options;

/* Reads ONNX, a Caffe prototxt, an MXNet symbol, a Cortex network or a JSON list of layers; the format is told
 * from the content. */
HD_API hd_status hd_model_load(hd_context *context, const char *path, const hd_load_options *options,
                               hd_model **out, hd_error **err);
/* The same from a file's bytes. Errors call it by this name. */
HD_API hd_status hd_model_load_bytes(hd_context *context, const char *name, const void *bytes, size_t size,
                                     const hd_load_options *options, hd_model **out, hd_error **err);
/* Whether the file begins as an MXNet symbol does. That tells no shapes, so a caller may want to find them. */
HD_API bool hd_is_mxnet_symbol_file(const char *path);
/* Sets parameters by name from an .npz or .params file, another model or, for a Caffe net, a .caffemodel. On
 * failure none has changed. */
HD_API hd_status hd_model_load_weights(hd_model *model, const char *path, hd_error **err);
/* By extension: .onnx for the model and .npz for its parameters. A Caffe net also takes .caffemodel and .h5, an
 * MXNet symbol .params, and a Cortex network .nippy. The file is replaced whole or not at all. */
HD_API hd_status hd_model_save(const hd_model *model, const char *path, hd_error **err);
HD_API void hd_model_release(hd_model *model);

/* The format that it came from, such as "onnx". */
HD_API const char *hd_model_format(const hd_model *model);

/* An input or output as declared. Its pointers are borrowed until the model changes. */
typedef struct hd_port_info {
    uint32_t struct_size;
    hd_dtype dtype; /* HD_NO_DTYPE if not declared */
    const char *name;
    int32_t rank;               /* -1 if not declared */
    const int64_t *dims;        /* -1 where any size will do */
    const char *const *symbols; /* for each dimension, its name or NULL */
} hd_port_info;

HD_API size_t hd_model_input_count(const hd_model *model);
HD_API size_t hd_model_output_count(const hd_model *model);
HD_API hd_status hd_model_get_input(const hd_model *model, size_t index, hd_port_info *info, hd_error **err);
HD_API hd_status hd_model_get_output(const hd_model *model, size_t index, hd_port_info *info, hd_error **err);

/* The layers as the file names them, for a format in which one may be several operators, such as Caffe's; for
 * other formats there are none. The pointers are borrowed from the model. */
typedef struct hd_layer_info {
    uint32_t struct_size;
    int32_t rank; /* of its first result, for the inputs that it was loaded for; -1 if it has none */
    const int64_t *dims;
    const char *name, *type;
    int64_t parameters; /* learnable numbers that no earlier layer uses */
    bool lacks_weights; /* it has parameters or statistics, to which no file has given values */
} hd_layer_info;

HD_API size_t hd_model_layer_count(const hd_model *model);
HD_API hd_status hd_model_get_layer(const hd_model *model, size_t index, hd_layer_info *info, hd_error **err);

/* Declares an input's shape anew; -1 leaves a dimension free. Fails if the layers cannot take it. */
HD_API hd_status hd_model_set_input_shape(hd_model *model, const char *name, const int64_t *dims, size_t rank,
                                          hd_error **err);
/* Lets a model that was saved for one batch size take any. If its layers tie it to that size, this is
 * HD_E_SHAPE and the model is unchanged. */
HD_API hd_status hd_model_free_batch(hd_model *model, hd_error **err);
/* Frees each axis of the inputs along which the layers take another size. It is for a Caffe net that is to be
 * saved as ONNX: in Hardy that takes other sizes anyway. HD_E_SHAPE if none is freed, or one was free. */
HD_API hd_status hd_model_free_sizes(hd_model *model, hd_error **err);
/* Makes these values, inner ones too, the outputs, and drops whatever they do not need. */
HD_API hd_status hd_model_select_outputs(hd_model *model, const char *const *names, size_t count,
                                         hd_error **err);

/* Weights and running statistics by name. The tensors are the model's own, not copies. */
HD_API hd_status hd_model_parameters(const hd_model *model, hd_bundle **out, hd_error **err);
/* Keeps training from changing the parameters whose own name or whose layer's name matches a shell pattern,
 * such as "layer1*", or lets it again. A pattern that matches nothing is an error. */
HD_API hd_status hd_model_set_frozen(hd_model *model, const char *pattern, bool frozen, hd_error **err);
/* Gives the last linear or convolution layer fresh weights for this many outputs. They are not frozen. */
HD_API hd_status hd_model_replace_head(hd_model *model, int64_t outputs, uint64_t seed, hd_error **err);

/* Text that is saved with the model. The value is borrowed, and NULL if the key is absent. Setting NULL removes
 * a key. Keys that begin with "hardy." are Hardy's. */
HD_API const char *hd_model_metadata(const hd_model *model, const char *key);
HD_API hd_status hd_model_set_metadata(hd_model *model, const char *key, const char *value, hd_error **err);

HD_END_C
#endif
