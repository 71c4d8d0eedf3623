/* A built model's layers and parameters: listing them, giving them new values, and saving. */
#include <string.h>

#include "base/context.h"
#include "base/error.h"
#include "formats/mxnet/assembly.h"
#include "formats/mxnet/params.h"
#include "formats/npy/npy.h"

bool hd_is_mxnet(const hd_model *model) {
    return hd_mx_net_of(model) != NULL;
}

size_t hd_mxnet_layer_count(const hd_model *model) {
    return hd_is_mxnet(model) ? hd_mx_net_of(model)->layer_count : 0;
}

static bool is_in_graph(const hd_model *model, const char *name) {
    return model->graph->values[hd_graph_find(model->graph, name)].kind == HD_VALUE_VARIABLE;
}

static hd_tensor *latest_tensor(const hd_model *model, const hd_mx_parameter *p) {
    return is_in_graph(model, p->name) ? model->graph->values[hd_graph_find(model->graph, p->name)].tensor
                                       : p->tensor;
}

hd_layer_info hd_mxnet_describe_layer(const hd_model *model, size_t index) {
    const hd_mx_net *net = hd_mx_net_of(model);
    const hd_mx_layer *layer = &net->layers[index];
    const hd_mx_node *node = &net->symbol.nodes[layer->node];
    hd_layer_info info = {
        .rank = layer->type.rank, .dims = layer->type.dims, .name = node->name, .type = node->op};
    for (const hd_mx_parameter *p = net->parameters; p < net->parameters + net->parameter_count; p++) {
        if (p->layer != (int)index)
            continue;
        info.parameters += p->is_state ? 0 : hd_tensor_count(latest_tensor(model, p));
        info.lacks_weights |= !p->is_given;
    }
    return info;
}

static hd_status add_parameter(const hd_mx_parameter *p, hd_tensor *tensor, bool as_saved, hd_buffer *name,
                               hd_bundle *to, hd_error **err) {
    name->size = 0;
    hd_buffer_printf(name, "%s%s", !as_saved ? "" : p->is_state ? "aux:" : "arg:", p->name);
    if (name->failed)
        return hd_fail_memory(err);
    hd_tensor *narrowed = NULL;
    if (as_saved && p->narrow != HD_NO_DTYPE)
        HD_TRY(hd_tensor_convert(tensor, p->narrow, &narrowed, err));
    hd_status status = hd_bundle_set(to, hd_buffer_text(name), narrowed ? narrowed : tensor, err);
    hd_tensor_release(narrowed);
    return status;
}

static hd_status list_parameters(const hd_model *model, bool as_saved, hd_bundle **out, hd_error **err) {
    const hd_mx_net *net = hd_mx_net_of(model);
    hd_buffer name = {0};
    hd_status status = hd_bundle_create(out, err);
    for (size_t i = 0; status == HD_OK && i < net->parameter_count; i++)
        status = add_parameter(&net->parameters[i], latest_tensor(model, &net->parameters[i]), as_saved, &name,
                               *out, err);
    hd_buffer_free(&name);
    if (status != HD_OK) {
        hd_bundle_release(*out);
        *out = NULL;
    }
    return status;
}

hd_status hd_mxnet_save_parameters(const hd_model *model, const char *path, hd_error **err) {
    const hd_mx_net *net = hd_mx_net_of(model);
    for (const hd_mx_parameter *p = net->parameters; p < net->parameters + net->parameter_count; p++) {
        const hd_type *type = &latest_tensor(model, p)->view.type;
        if (type->rank > 1 && !hd_same_shape(type, &p->tensor->view.type))
            hd_warn(model->context, "%s: '%s' is now %s; change the size of '%s' in the symbol to suit", path,
                    p->name, hd_shape_text(type).text, net->symbol.nodes[net->layers[p->layer].node].name);
    }
    bool is_params = hd_ends_with(path, ".params");
    hd_bundle *parameters;
    HD_TRY(list_parameters(model, is_params, &parameters, err));
    hd_status status = (is_params ? hd_mxnet_params_save : hd_npz_save)(parameters, path, err);
    hd_bundle_release(parameters);
    return status;
}

hd_status hd_mxnet_parameters(const hd_model *model, hd_bundle **out, hd_error **err) {
    return list_parameters(model, false, out, err);
}

static void repeat_shape(void *user, const char *name, size_t index, int32_t *rank, int64_t *dims) {
    (void)index;
    const hd_mx_net *net = user;
    for (int i = 0; i < net->symbol.node_count; i++) {
        if (net->uses[i].shape.rank >= 0 && strcmp(net->symbol.nodes[i].name, name) == 0) {
            *rank = net->uses[i].shape.rank;
            memcpy(dims, net->uses[i].shape.dims, (size_t)*rank * sizeof *dims);
        }
    }
}

/* What earlier files gave reaches a new build in float32. */
static void keep_narrow_types(const hd_mx_net *old, hd_mx_net *net) {
    for (const hd_mx_parameter *p = old->parameters; p < old->parameters + old->parameter_count; p++)
        for (size_t i = 0; p->narrow != HD_NO_DTYPE && i < net->parameter_count; i++)
            if (net->parameters[i].node == p->node && net->parameters[i].narrow == HD_NO_DTYPE)
                net->parameters[i].narrow = p->narrow;
}

/* `weights` gains the parameters that earlier files gave. */
static hd_status build_again(hd_model *model, hd_bundle *weights, hd_error **err) {
    hd_mx_net *net = hd_mx_net_of(model);
    for (const hd_mx_parameter *p = net->parameters; p < net->parameters + net->parameter_count; p++)
        if (p->is_given && !hd_bundle_find(weights, p->name))
            HD_TRY(hd_bundle_set(weights, p->name, latest_tensor(model, p), err));
    hd_mxnet_options options = net->options;
    options.weights = weights;
    options.needs_all_weights = false;
    options.choose_shape = repeat_shape;
    options.user = net;
    hd_model *fresh;
    HD_TRY(hd_mxnet_build(model->context, net->text, model->path, &options, &fresh, err));
    keep_narrow_types(net, hd_mx_net_of(fresh));
    hd_graph *graph = fresh->graph;
    fresh->graph = NULL;
    hd_model_replace_graph(model, graph);
    model->origin = fresh->origin;
    fresh->origin = net;
    hd_mx_net_of(model)->revision = model->revision;
    hd_model_release(fresh);
    return HD_OK;
}

static bool changes_graph(const hd_model *model, const hd_bundle *weights) {
    const hd_mx_net *net = hd_mx_net_of(model);
    bool changes = net->is_guessed;
    for (size_t i = 0; i < model->graph->input_count; i++)
        changes |= hd_bundle_find(weights, model->graph->inputs[i].name) != NULL;
    for (const hd_mx_parameter *p = net->parameters; p < net->parameters + net->parameter_count; p++) {
        const hd_tensor *array = hd_bundle_find(weights, p->name);
        changes |= array && !hd_same_shape(&array->view.type, &latest_tensor(model, p)->view.type);
    }
    return changes && model->revision == net->revision;
}

hd_status hd_mxnet_fit_weights(hd_model *model, hd_bundle *weights, bool *is_done, hd_error **err) {
    *is_done = changes_graph(model, weights);
    return *is_done ? build_again(model, weights, err) : HD_OK;
}

void hd_mxnet_note_weights(hd_model *model, const hd_bundle *weights) {
    hd_mx_net *net = hd_mx_net_of(model);
    for (hd_mx_parameter *p = net->parameters; p < net->parameters + net->parameter_count; p++) {
        const hd_tensor *array = hd_bundle_find(weights, p->name);
        p->is_given |= array != NULL;
        if (hd_mx_is_narrow(array))
            p->narrow = hd_tensor_dtype(array);
    }
}
