#include "graph/model.h"

#include <string.h>

#include "base/error.h"
#include "base/options.h"
#include "base/random.h"
#include "base/text.h"
#include "base/words.h"
#include "graph/context.h"

hd_status hd_model_create(hd_context *context, const char *path, const char *format, hd_model **out,
                          hd_error **err) {
    *out = NULL;
    hd_model *model = hd_alloc(sizeof *model);
    if (!model)
        return hd_fail_memory(err);
    model->references = 1;
    model->context = hd_context_retain(context);
    model->format = format;
    model->path = hd_strdup(path);
    hd_status status = model->path ? hd_graph_create(context, false, &model->graph, err) : hd_fail_memory(err);
    if (status == HD_OK)
        *out = model;
    else
        hd_model_release(model);
    return status;
}

hd_model *hd_model_retain(hd_model *model) {
    model->references++;
    return model;
}

void hd_model_release(hd_model *model) {
    if (!model || --model->references > 0)
        return;
    for (size_t i = 0; i < model->metadata_count; i++) {
        hd_free(model->metadata[i].key);
        hd_free(model->metadata[i].value);
    }
    hd_free(model->metadata);
    if (model->origin)
        model->free_origin(model->origin);
    hd_graph_destroy(model->graph);
    hd_context_release(model->context);
    hd_free(model->path);
    hd_free(model);
}

void hd_model_replace_graph(hd_model *model, hd_graph *graph) {
    hd_graph_destroy(model->graph);
    model->graph = graph;
    model->revision++;
}

const char *hd_model_format(const hd_model *model) {
    return model->format;
}

size_t hd_model_input_count(const hd_model *model) {
    return model->graph->input_count;
}

size_t hd_model_output_count(const hd_model *model) {
    return model->graph->output_count;
}

static hd_status describe_port(const hd_port ports[], size_t count, size_t index, hd_port_info *info,
                               hd_error **err) {
    if (index >= count)
        return hd_fail(err, HD_E_ARGUMENT, "there is no index %zu; the model has %zu of them", index, count);
    const hd_port *port = &ports[index];
    hd_port_info ours = {0, port->type.dtype, port->name, port->type.rank, port->type.dims, port->symbols};
    return hd_options_write(info, &ours, sizeof ours, err);
}

hd_status hd_model_get_input(const hd_model *model, size_t index, hd_port_info *info, hd_error **err) {
    HD_REQUIRE(model, err);
    return describe_port(model->graph->inputs, model->graph->input_count, index, info, err);
}

hd_status hd_model_get_output(const hd_model *model, size_t index, hd_port_info *info, hd_error **err) {
    HD_REQUIRE(model, err);
    return describe_port(model->graph->outputs, model->graph->output_count, index, info, err);
}

hd_status hd_model_find_value(const hd_model *model, const char *name, hd_value *out, hd_error **err) {
    const hd_graph *graph = model->graph;
    *out = hd_graph_find(graph, name);
    for (size_t i = 0; i < graph->output_count; i++)
        if (strcmp(graph->outputs[i].name, name) == 0)
            *out = graph->outputs[i].value;
    /* A layer's name stands for its result. */
    for (size_t n = graph->node_count; *out == HD_NONE && name[0] && n-- > 0;)
        if (strcmp(graph->nodes[n].layer, name) == 0)
            *out = graph->nodes[n].out[0];
    if (*out != HD_NONE)
        return HD_OK;
    hd_nearest nearest = {name, .below = SIZE_MAX};
    hd_nearest_offer(&nearest, graph->outputs[0].name);
    for (size_t v = 1; v < graph->value_count; v++)
        hd_nearest_offer(&nearest, graph->values[v].name);
    return hd_fail(err, HD_E_ARGUMENT, "%s: no value or layer is named '%s'; the nearest is '%s'", model->path,
                   name, nearest.name);
}

hd_status hd_model_parameters(const hd_model *model, hd_bundle **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(model, err);
    hd_status status = hd_bundle_create(out, err);
    for (size_t v = 1; v < model->graph->value_count && status == HD_OK; v++) {
        const hd_value_info *info = &model->graph->values[v];
        if (info->kind == HD_VALUE_VARIABLE)
            status = hd_bundle_set(*out, info->name, info->tensor, err);
    }
    if (status != HD_OK) {
        hd_bundle_release(*out);
        *out = NULL;
    }
    return status;
}

uint64_t hd_model_stamp(const hd_model *model, bool training) {
    uint64_t stamp = hd_mix(model->revision);
    for (size_t v = 1; v < model->graph->value_count; v++) {
        const hd_value_info *info = &model->graph->values[v];
        if (info->kind != HD_VALUE_VARIABLE || (training && !info->role.frozen))
            continue;
        const hd_storage *storage = info->tensor->view.storage;
        stamp = hd_random_bits(stamp, storage->exposed ? 0 : storage->version + 1);
    }
    return stamp;
}

hd_status hd_model_place(hd_model *model, hd_error **err) {
    for (size_t v = 1; v < model->graph->value_count; v++) {
        hd_value_info *info = &model->graph->values[v];
        if (info->kind != HD_VALUE_VARIABLE || info->role.frozen)
            continue;
        hd_tensor *placed;
        HD_TRY(hd_tensor_place(info->tensor, model->context->backend->device, &placed, err));
        model->revision += placed != info->tensor;
        hd_tensor_release(info->tensor);
        info->tensor = placed;
    }
    return HD_OK;
}

static size_t find_metadata(const hd_model *model, const char *key) {
    size_t at = 0;
    while (at < model->metadata_count && strcmp(model->metadata[at].key, key) != 0)
        at++;
    return at;
}

const char *hd_model_metadata(const hd_model *model, const char *key) {
    size_t at = find_metadata(model, key);
    return at < model->metadata_count ? model->metadata[at].value : NULL;
}

hd_status hd_model_set_metadata(hd_model *model, const char *key, const char *value, hd_error **err) {
    HD_REQUIRE(model, err);
    HD_REQUIRE(key, err);
    size_t at = find_metadata(model, key);
    hd_metadata entry = {0};
    if (value) {
        entry = (hd_metadata){hd_strdup(key), hd_strdup(value)};
        if (!entry.key || !entry.value || !HD_RESERVE(model->metadata, model->metadata_capacity, at + 1)) {
            hd_free(entry.key);
            hd_free(entry.value);
            return hd_fail_memory(err);
        }
    }
    if (at < model->metadata_count) {
        hd_free(model->metadata[at].key);
        hd_free(model->metadata[at].value);
        model->metadata[at] = value ? entry : model->metadata[--model->metadata_count];
    } else if (value) {
        model->metadata[model->metadata_count++] = entry;
    }
    return HD_OK;
}
