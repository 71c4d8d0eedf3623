/* Finding a layer's type, and saying why there is none. */
#include <string.h>

#include "base/text.h"
#include "base/words.h"
#include "formats/caffe/layer.h"

/* Python has no builder of its own, but its fields are known. */
static void no_builder(hd_site *s) {
    (void)s;
}

static const hd_caffe_type other_types[] = {{"Python", .build = no_builder}, {.name = "WindowData"},
                                            {.name = "HDF5Output"},          {.name = "AnnotatedData"},
                                            {.name = "MultiBoxLoss"},        {.name = "SmoothL1Loss"},
                                            {.name = "DetectionEvaluate"},   {0}};

static const hd_caffe_type *const families[] = {hd_caffe_window_types,
                                                hd_caffe_activation_types,
                                                hd_caffe_normalising_types,
                                                hd_caffe_pooling_types,
                                                hd_caffe_product_types,
                                                hd_caffe_arranging_types,
                                                hd_caffe_input_types,
                                                hd_caffe_loss_types,
                                                hd_caffe_recurrent_types,
                                                hd_caffe_detection_types,
                                                other_types};

const hd_caffe_type *hd_caffe_type_at(size_t index) {
    for (size_t i = 0; i < HD_COUNT(families); i++)
        for (const hd_caffe_type *type = families[i]; type->name; type++)
            if (index-- == 0)
                return type;
    return NULL;
}

const hd_caffe_type *hd_caffe_type_named(const char *name) {
    for (size_t i = 0; name && i < HD_COUNT(families); i++)
        for (const hd_caffe_type *type = families[i]; type->name; type++)
            if (strcmp(type->name, name) == 0)
                return type;
    return NULL;
}

static const hd_caffe_type *python_type(const caffe_python *python, hd_buffer *why_not) {
    static const hd_caffe_type built_in[] = {
        {"pyLayer.DiceLoss", hd_caffe_dice_loss, {2, 2}, {1, 1}, 0},
        {"rpn.proposal_layer.ProposalLayer", hd_caffe_proposals, {3, 3}, {1, 2}, 0}};
    const char *module = python->module ? python->module : "", *name = python->layer ? python->layer : "";
    size_t length = strlen(module);
    for (const hd_caffe_type *type = built_in; type < built_in + HD_COUNT(built_in); type++)
        if (strncmp(type->name, module, length) == 0 && type->name[length] == '.' &&
            strcmp(type->name + length + 1, name) == 0)
            return type;
    hd_buffer_printf(why_not, "is the Python layer %s.%s; only %s and %s are built in", module, name,
                     built_in[0].name, built_in[1].name);
    return NULL;
}

static void explain_unknown(const char *name, hd_buffer *why_not) {
    const hd_caffe_type *type;
    hd_nearest nearest = {name, .below = strlen(name) / 5 + 2};
    for (size_t i = 0; (type = hd_caffe_type_at(i)); i++)
        hd_nearest_offer(&nearest, type->name);
    hd_buffer_printf(why_not, "has the unknown type '%s'", name);
    if (nearest.name)
        hd_buffer_printf(why_not, "; did you mean '%s'?", nearest.name);
}

static bool is_stochastic(const caffe_layer *layer) {
    if (strcmp(layer->type, "SPP") == 0)
        return CAFFE_PARAM(layer, spp)->pool.value == CAFFE_POOL_STOCHASTIC;
    const caffe_pooling *pooling =
        layer->pooling3d_param ? layer->pooling3d_param : CAFFE_PARAM(layer, pooling);
    return hd_starts_with(layer->type, "Pooling") && pooling->pool.value == CAFFE_POOL_STOCHASTIC;
}

const hd_caffe_type *hd_caffe_type_of(const caffe_layer *layer, const hd_caffe_options *options,
                                      hd_buffer *why_not) {
    const hd_caffe_type *type = hd_caffe_type_named(layer->type);
    if (!type)
        explain_unknown(layer->type, why_not);
    else if (!type->build)
        hd_buffer_printf(why_not, "has the type '%s', which Hardy does not support", layer->type);
    else if (type->build == no_builder && options && options->shape_python)
        return &hd_caffe_callers_layer;
    else if (type->build == no_builder)
        return python_type(CAFFE_PARAM(layer, python), why_not);
    else if (is_stochastic(layer))
        hd_buffer_printf(why_not, "is STOCHASTIC pooling, which Hardy does not support; use MAX or AVE");
    else
        return type;
    return NULL;
}
