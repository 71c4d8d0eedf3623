/* MXNet's symbols as models. A model that is built here has the format "mxnet". In its graph:
 *   - Values have MXNet's names, such as "fc1_output", and each node's operators carry the node's name.
 *   - The inputs are the variables that are no parameters: the data, and after them any labels.
 *   - A parameter is a variable of the same name, with Module's multipliers in its role. It is frozen if its
 *     lr_mult is 0. Auxiliary states are statistics, which a training step updates.
 *   - What the files have in float16 or bfloat16 is held and computed in float32.
 *   - Without `with_loss`, a loss layer only computes its output, and what only its label needs is left out.
 *     With it, each also gives a scalar "NAME_loss" with the layer's gradient. These are outputs after the
 *     symbol's own, and HD_METADATA_LOSS adds them up. */
#ifndef HD_FORMATS_MXNET_MXNET_H
#define HD_FORMATS_MXNET_MXNET_H

#include "formats/source.h"

typedef struct hd_mxnet_options {
    uint64_t seed; /* for the parameters that `weights` lacks; they are drawn as their __init__ says */
    /* May be NULL. Names may begin with "arg:" or "aux:". The float32 tensors become the model's own. */
    const hd_bundle *weights;
    const char *weights_name; /* for messages; may be NULL */
    bool needs_all_weights;   /* refuse `weights` that lack a parameter */
    bool warns_of_missing;    /* or else warn of that */
    bool with_loss;
    /* As in hd_load_options, with *rank -1. Sizes that it leaves at -1 come from __shape__ or from the layers.
     * It is also called, with the index SIZE_MAX, for each other variable that has no array. A shape makes that
     * an input, if the outputs need it. */
    void (*choose_shape)(void *user, const char *name, size_t index, int32_t *rank, int64_t *dims);
    void *user;
    /* If there are any, these are the outputs, and whatever they do not need is left out. */
    const char *const *outputs;
    size_t output_count;
} hd_mxnet_options;

/* A verified model of the UTF-8 text of a symbol. Errors begin with the path, which may be any name. */
hd_status hd_mxnet_build(hd_context *context, const char *text, const char *path,
                         const hd_mxnet_options *options, hd_model **out, hd_error **err);

/* For hd_model_load. weights may be NULL. */
bool hd_mxnet_is_symbol(const hd_buffer *contents);
hd_status hd_mxnet_import(hd_context *context, hd_model_source *source, const hd_bundle *weights,
                          hd_model **out, hd_error **err);

/* The nodes that were built; 0 for a model of another format, which the functions below do not take. */
size_t hd_mxnet_layer_count(const hd_model *model);
bool hd_is_mxnet(const hd_model *model);
hd_layer_info hd_mxnet_describe_layer(const hd_model *model, size_t index);

/* For hd_model_load_weights, with arrays by their bare names. Only weights tell some shapes, and which
 * variables are inputs, so if they may differ from what an unedited model assumed, it is built again and
 * *is_done is set. Otherwise the caller assigns them to hd_mxnet_parameters, and then notes that. */
hd_status hd_mxnet_fit_weights(hd_model *model, hd_bundle *weights, bool *is_done, hd_error **err);
void hd_mxnet_note_weights(hd_model *model, const hd_bundle *weights);

/* Every parameter of the symbol, also one that the graph has no use for. */
hd_status hd_mxnet_parameters(const hd_model *model, hd_bundle **out, hd_error **err);
/* Those, by the path's ending as .npz, or as .params: named "arg:" or "aux:", and in 16 bits if they came so.
 */
hd_status hd_mxnet_save_parameters(const hd_model *model, const char *path, hd_error **err);
/* As ONNX, without the labels and the losses. Sizes that nobody chose are left free. */
hd_status hd_mxnet_export(const hd_model *model, const char *path, hd_error **err);

#endif
