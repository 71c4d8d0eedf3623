/* From a net's layers to a model: its outputs, its loss, and what is named what; and asking it later. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "formats/caffe/assembly.h"
#include "formats/caffe/choice.h"
#include "formats/text/json.h"

static hd_status name_values(assembly *a, hd_error **err) {
    hd_graph *graph = a->shared.model->graph;
    for (size_t i = 0; i < a->versions.count; i++) {
        const version *v = &a->versions.items[i];
        hd_caffe_top *top = top_of(a, v);
        bool is_last = top->blob && find_blob(a, top->blob) == v;
        hd_value input = is_last ? hd_graph_find(graph, top->blob) : HD_NONE;
        if (is_last && (input == HD_NONE || input == v->value))
            top->value = top->blob;
        if (input != v->value)
            hd_graph_name_value(graph, v->value, top->value);
        /* An input that is overwritten in place keeps its port's name, but the name finds the last value. */
        if (input != HD_NONE && !hd_names_set(&graph->names, graph->values[input].name, v->value))
            return hd_fail_memory(err);
    }
    for (size_t i = 0; i < a->versions.count; i++) {
        const version *v = &a->versions.items[i];
        if (v->top == 0 && *v->writer && hd_graph_find(graph, v->writer) == HD_NONE)
            hd_graph_name_value(graph, v->value, v->writer);
    }
    return HD_OK;
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const hd_port *)left)->name, ((const hd_port *)right)->name);
}

/* A net whose every top is swallowed or has no name would have no outputs, so those stand in. */
static void add_outputs(const assembly *a) {
    hd_graph *graph = a->shared.model->graph;
    for (int attempt = 0; attempt < 2 && graph->output_count == 0; attempt++) {
        for (size_t i = 0; i < a->versions.count; i++) {
            const version *v = &a->versions.items[i];
            const hd_caffe_top *top = top_of(a, v);
            if (attempt == 0 ? !top->blob || v->reader : top->blob && !v->is_silenced)
                continue;
            hd_port port = {.name = top->blob ? top->blob : top->value, .type = top->type};
            for (int axis = 0; v->size_varies && axis < port.type.rank; axis++)
                port.type.dims[axis] = -1;
            hd_graph_add_output(graph, v->value, &port);
        }
    }
    if (hd_b_ok(&graph->builder) && graph->output_count > 1)
        qsort(graph->outputs, graph->output_count, sizeof *graph->outputs, by_name);
}

static hd_status note_losses(const assembly *a, hd_error **err) {
    json_t *weights = json_object();
    bool failed = !weights;
    for (size_t i = 0; i < a->versions.count && !failed; i++) {
        const hd_caffe_top *top = top_of(a, &a->versions.items[i]);
        if (top->loss_weight != 0)
            failed = json_object_set_new(weights, top->value, json_real(top->loss_weight)) != 0;
    }
    hd_model *model = a->shared.model;
    hd_status status =
        failed ? hd_fail(err, HD_E_FORMAT, "a loss_weight is not finite, or its top's name is not UTF-8")
        : json_object_size(weights) > 0
            ? hd_set_json_metadata(model, HD_METADATA_LOSS, weights, JSON_COMPACT, err)
            : hd_model_set_metadata(model, HD_METADATA_LOSS, NULL, err);
    json_decref(weights);
    return status;
}

static hd_status finish(assembly *a, hd_error **err) {
    hd_caffe_net *net = a->shared.net;
    for (size_t i = net->layers.count; i-- > 0;) {
        hd_caffe_layer *layer = &net->layers.items[i];
        layer->namesake = hd_caffe_layer_named(net, layer->name);
        if (!hd_names_set(&net->places, layer->name, (int64_t)i))
            return hd_fail_memory(err);
    }
    HD_TRY(name_values(a, err));
    add_outputs(a);
    HD_TRY(hd_graph_verify(a->shared.model->graph, err));
    return note_losses(a, err);
}

static void free_net(void *origin) {
    hd_names_free(&((hd_caffe_net *)origin)->places);
    hd_arena_free(&((hd_caffe_net *)origin)->arena);
    hd_free(origin);
}

static hd_status assemble(assembly *a, const caffe_net *net, const caffe_net_state *state, hd_error **err) {
    hd_model *model = a->shared.model;
    hd_builder *b = &model->graph->builder;
    hd_caffe_net *kept = model->origin = a->shared.net = hd_alloc(sizeof *kept);
    model->free_origin = free_net;
    if (!kept || !(kept->name = hd_arena_strdup(&kept->arena, net->name ? net->name : "")))
        return hd_fail_memory(err);
    kept->phase = (int)state->phase.value;
    hd_caffe_choice chosen = {.path = a->path, .arena = &a->shared.arena};
    HD_TRY(hd_caffe_choose_layers(net, state, a->shared.options, &chosen, err));
    for (size_t i = 0; i < net->layer.count; i++)
        for (size_t k = 0; k < net->layer.items[i].top.count; k++)
            if (!hd_names_set(&a->shared.taken, net->layer.items[i].top.items[k], 0))
                return hd_fail_memory(err);
    model->graph->example->decide = hd_assume_one;
    for (size_t i = 0; i < chosen.kept.count; i++) {
        const caffe_layer *layer = chosen.kept.items[i];
        b->layer = layer->name;
        hd_caffe_add_layer(a, &(hd_site){layer, .shared = &a->shared, .b = b},
                           hd_caffe_type_of(layer, a->shared.options, &(hd_buffer){0}));
        if (!hd_b_ok(b))
            return hd_caffe_within_layer(a->path, layer, hd_b_finish(b, err), err);
    }
    hd_status status = finish(a, err);
    return hd_error_within(err, status, "%s", a->path);
}

hd_status hd_caffe_build(hd_context *context, const caffe_net *net, const char *path,
                         const hd_caffe_options *options, hd_model **out, hd_error **err) {
    HD_TRY(hd_model_create(context, path, "caffe", out, err));
    caffe_net_state usual = {.phase.value = CAFFE_TEST,
                             .stage = net->state ? net->state->stage : (caffe_strings){0}};
    assembly a = {.shared = {.options = options, .model = *out}, .path = path};
    hd_status status = assemble(&a, net, options->state ? options->state : &usual, err);
    status = hd_fill_now(&a.shared.unfilled, status, err);
    hd_names_free(&a.latest);
    hd_names_free(&a.shared.taken);
    hd_names_free(&a.shared.owners);
    hd_arena_free(&a.shared.arena);
    if (status != HD_OK) {
        hd_model_release(*out);
        *out = NULL;
    }
    return status;
}

const hd_caffe_net *hd_caffe_net_of(const hd_model *model) {
    return strcmp(model->format, "caffe") == 0 ? model->origin : NULL;
}

hd_tensor *hd_caffe_blob_tensor(const hd_model *model, const hd_caffe_blob *blob) {
    return model->graph->values[hd_graph_find(model->graph, blob->variable)].tensor;
}

const hd_type *hd_caffe_blob_shape(const hd_model *model, const hd_caffe_blob *blob) {
    const hd_tensor *tensor = hd_caffe_blob_tensor(model, blob);
    /* A layer that shares a blob may see the same elements in a shape of its own. */
    if (!tensor || (!blob->is_owner && hd_tensor_count(tensor) == hd_type_count(&blob->type)))
        return &blob->type;
    return &tensor->view.type;
}

const hd_caffe_layer *hd_caffe_layer_named(const hd_caffe_net *net, const char *name) {
    int64_t place = hd_names_find(&net->places, name);
    return place < 0 ? NULL : &net->layers.items[place];
}

hd_layer_info hd_caffe_describe_layer(const hd_model *model, size_t index) {
    const hd_caffe_layer *layer = &hd_caffe_net_of(model)->layers.items[index];
    const hd_type *first = layer->tops.count ? &layer->tops.items[0].type : NULL;
    hd_layer_info info = {0, first ? first->rank : -1, first ? first->dims : NULL, layer->name,
                          .type = layer->type};
    for (size_t i = 0; i < layer->blobs.count; i++) {
        const hd_value_info *blob =
            &model->graph->values[hd_graph_find(model->graph, layer->blobs.items[i].variable)];
        if (blob->tensor && layer->blobs.items[i].is_owner && !blob->role.is_statistic)
            info.parameters += hd_tensor_count(blob->tensor);
        info.lacks_weights |= blob->tensor && !layer->has_weights;
    }
    return info;
}
