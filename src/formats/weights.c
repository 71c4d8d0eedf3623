#include "formats/weights.h"

#include "base/context.h"
#include "base/error.h"
#include "formats/caffe/caffe.h"
#include "formats/mxnet/mxnet.h"
#include "formats/name_list.h"
#include "graph/edit.h"
#include "graph/standardize.h"

/* Counts the names of `these` that `those` lacks, and lists the first few. */
static size_t list_unmatched(const hd_bundle *these, const hd_bundle *those, hd_buffer *list) {
    size_t count = 0;
    for (size_t i = 0; i < hd_bundle_count(these); i++) {
        const char *name = hd_bundle_name(these, i);
        /* PyTorch's count of batches is no parameter, and every state_dict has it. */
        if (hd_bundle_find(those, name) || hd_ends_with(name, ".num_batches_tracked"))
            continue;
        hd_list_name(list, name, ++count);
    }
    hd_end_name_list(list, count);
    return count;
}

/* Sets ready[i] to the new elements of parameter i, of its type and on its device. */
static hd_status prepare(const hd_bundle *parameters, const hd_bundle *given, hd_tensor *ready[],
                         hd_error **err) {
    for (size_t i = 0; i < hd_bundle_count(parameters); i++) {
        const char *name = hd_bundle_name(parameters, i);
        const hd_type *type = &hd_bundle_tensor(parameters, i)->view.type;
        hd_tensor *source = hd_bundle_find(given, name);
        if (!source)
            continue;
        /* Vectors for each channel are C in one framework and C x 1 x 1 in another. */
        bool same_vector = source->view.type.rank == 1 && type->dims[0] == hd_tensor_count(source) &&
                           hd_type_count(type) == type->dims[0];
        if (!same_vector && !hd_same_shape(type, &source->view.type))
            return hd_fail(err, HD_E_SHAPE, "'%s' is %s in this file, but %s in the model", name,
                           hd_shape_text(&source->view.type).text, hd_shape_text(type).text);
        if (hd_tensor_dtype(source) == type->dtype)
            HD_TRY(hd_tensor_place(source, NULL, &ready[i], err));
        else
            HD_TRY(hd_tensor_convert(source, type->dtype, &ready[i], err));
    }
    return HD_OK;
}

/* All that can be refused is, before any parameter changes. */
static hd_status assign(const hd_bundle *parameters, const hd_bundle *given, hd_error **err) {
    size_t count = hd_bundle_count(parameters);
    hd_tensor **ready = hd_alloc_array(count, sizeof *ready);
    if (!ready)
        return hd_fail_memory(err);
    hd_status status = prepare(parameters, given, ready, err);
    for (size_t i = 0; i < count; i++) {
        if (status == HD_OK && ready[i])
            status = hd_tensor_write(hd_bundle_tensor(parameters, i), hd_tensor_data(ready[i]),
                                     hd_type_bytes(&ready[i]->view.type), err);
        hd_tensor_release(ready[i]);
    }
    hd_free(ready);
    return status;
}

static hd_status set_parameters(const hd_model *model, const hd_bundle *parameters, const hd_bundle *given,
                                const char *path, hd_error **err) {
    hd_buffer unset = {0}, unused = {0};
    size_t unset_count = list_unmatched(parameters, given, &unset);
    size_t unused_count = list_unmatched(given, parameters, &unused);
    hd_status status;
    if (unset.failed || unused.failed)
        status = hd_fail_memory(err);
    else if (unset_count == hd_bundle_count(parameters))
        status =
            hd_fail(err, HD_E_ARGUMENT, "no name in it matches a parameter; it has %s, and the model has %s",
                    unused_count ? unused.data : "none", unset_count ? unset.data : "none");
    else
        status = assign(parameters, given, err);
    if (status == HD_OK && unset_count > 0)
        hd_warn(model->context, "%s: it has nothing for %s, so they keep their values", path, unset.data);
    if (status == HD_OK && unused_count > 0)
        hd_warn(model->context, "%s: the model has no use for %s", path, unused.data);
    hd_buffer_free(&unset);
    hd_buffer_free(&unused);
    return hd_error_within(err, status, "%s", path);
}

/* Weights that were trained on standardised data bring their standardisation along. */
static hd_status take_weights(hd_model *model, const hd_bundle *given, const char *path, hd_error **err) {
    hd_graph *scaled;
    hd_status status = hd_graph_standardize(model->graph, given, &scaled, err);
    HD_TRY(hd_error_within(err, status, "%s: its standardisation does not fit the model", path));
    hd_model draft = {.context = model->context, .path = model->path, .graph = scaled};
    hd_bundle *parameters;
    status = hd_model_parameters(scaled ? &draft : model, &parameters, err);
    if (status == HD_OK) {
        status = set_parameters(model, parameters, given, path, err);
        hd_bundle_release(parameters);
    }
    if (status == HD_OK && scaled)
        return hd_model_adopt(model, scaled, err);
    hd_graph_destroy(scaled);
    return status;
}

static hd_status take_symbol_weights(hd_model *model, hd_bundle *given, const char *path, hd_error **err) {
    bool is_done;
    hd_status status = hd_mxnet_fit_weights(model, given, &is_done, err);
    if (status != HD_OK || is_done)
        return hd_error_within(err, status, "%s", path);
    hd_bundle *parameters;
    HD_TRY(hd_mxnet_parameters(model, &parameters, err));
    status = set_parameters(model, parameters, given, path, err);
    hd_bundle_release(parameters);
    if (status == HD_OK)
        hd_mxnet_note_weights(model, given);
    return status;
}

hd_status hd_give_weights(hd_model *model, hd_bundle *given, const char *path, hd_error **err) {
    return hd_caffe_net_of(model) ? hd_caffe_take_weights(model, path, given, err)
           : hd_is_mxnet(model)   ? take_symbol_weights(model, given, path, err)
                                  : take_weights(model, given, path, err);
}
