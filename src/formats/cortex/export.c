/* From a model back to a file: its tree, with the present weights as buffers. */
#include <string.h>

#include "base/error.h"
#include "formats/cortex/network.h"

/* A copy of the model's tree, since other threads may be saving the model too. */
typedef struct draft {
    const hd_model *model;
    const hd_cortex_network *net;
    hd_buffer bytes;
    hd_nippy_tree tree;
    hd_nippy *nodes, *buffers;
    bool is_incomplete; /* it has been edited, so sizes and buffers must be found again */
} draft;

static hd_tensor *variable_named(const hd_model *model, const char *name) {
    const hd_value_info *info = &model->graph->values[name ? hd_graph_find(model->graph, name) : HD_NONE];
    return info->kind == HD_VALUE_VARIABLE ? info->tensor : NULL;
}

static hd_status check_layers(const draft *d, hd_error **err) {
    const hd_graph *graph = d->model->graph;
    const char *misfit = NULL;
    for (size_t v = 1; v < graph->value_count; v++)
        if (graph->values[v].kind == HD_VALUE_VARIABLE &&
            hd_names_find(&d->net->matrices, graph->values[v].name) < 0)
            misfit = graph->values[v].name;
    for (size_t i = 0; i < d->net->layer_count; i++)
        if (hd_graph_find(graph, d->net->order[i]->id) == HD_NONE)
            misfit = d->net->order[i]->id;
    if (misfit)
        return hd_fail(
            err, HD_E_UNSUPPORTED,
            "the model no longer has the layers of its Cortex network, for '%s' is new or gone; save "
            "it as .onnx",
            misfit);
    return HD_OK;
}

/* A new head changes the size of its layer, and leaves a centre loss without centres. */
static void follow_edits(draft *d, hd_nippy *node, const hd_cortex_node *read) {
    const char *id =
        hd_nippy_name(hd_nippy_get(hd_nippy_get(node, read->layer ? "weights" : "centers"), "buffer-id"));
    const hd_tensor *tensor = variable_named(d->model, id);
    if (!read->layer && id && !tensor && hd_names_find(&d->net->matrices, id) >= 0) {
        hd_nippy_remove(hd_nippy_get(node, "centers"), "buffer-id");
        d->is_incomplete = true;
    }
    bool is_linear = strcmp(read->type, "linear") == 0;
    if (!tensor || (!is_linear && strcmp(read->type, "convolutional") != 0) ||
        hd_tensor_dims(tensor)[0] == (is_linear ? hd_cortex_count(read->size) : read->size.channels))
        return;
    hd_nippy_put(&d->tree, node, is_linear ? "output-size" : "num-kernels",
                 hd_nippy_integer(&d->tree, hd_tensor_dims(tensor)[0]));
    d->is_incomplete = true;
}

/* A matrix is a vector of rows, but one row is a bare array. */
static hd_status put_buffer(draft *d, hd_nippy *entry, hd_tensor *tensor, bool is_matrix, hd_error **err) {
    hd_tensor *host;
    HD_TRY(hd_tensor_place(tensor, NULL, &host, err));
    int64_t rows = is_matrix ? hd_tensor_dims(host)[0] : 1, columns = hd_tensor_count(host) / rows;
    hd_nippy *buffer = rows > 1 ? hd_nippy_collection(&d->tree, HD_NIPPY_SEQUENCE)
                                : hd_nippy_doubles(&d->tree, &host->view, 0, columns);
    for (int64_t row = 0; rows > 1 && row < rows; row++)
        hd_nippy_append(&d->tree, buffer, hd_nippy_doubles(&d->tree, &host->view, row * columns, columns));
    hd_nippy_put(&d->tree, entry, "buffer", buffer);
    hd_tensor_release(host);
    return HD_OK;
}

static hd_status put_buffers(draft *d, hd_error **err) {
    hd_nippy **items = d->buffers->items;
    size_t kept = 0;
    for (size_t i = 0; i < d->buffers->count; i += 2) {
        const char *id = hd_nippy_name(items[i]);
        int64_t is_matrix = id ? hd_names_find(&d->net->matrices, id) : -1;
        hd_tensor *tensor = variable_named(d->model, id);
        if (is_matrix >= 0 && (!tensor || items[i + 1]->kind != HD_NIPPY_MAP))
            continue;
        if (is_matrix >= 0)
            HD_TRY(put_buffer(d, items[i + 1], tensor, is_matrix, err));
        items[kept++] = items[i];
        items[kept++] = items[i + 1];
    }
    d->buffers->count = kept;
    return HD_OK;
}

static hd_status fill(draft *d, hd_buffer *contents, hd_error **err) {
    HD_TRY(check_layers(d, err));
    HD_TRY(hd_nippy_encode(&d->net->tree, &d->bytes, err));
    HD_TRY(hd_nippy_parse(&d->bytes, &d->tree, err));
    const hd_nippy *graph = hd_nippy_get(d->tree.root, "compute-graph");
    d->nodes = hd_nippy_get(graph, "nodes");
    d->buffers = hd_nippy_get(graph, "buffers");
    for (size_t i = 0; i < d->nodes->count; i += 2)
        follow_edits(d, d->nodes->items[i + 1], hd_cortex_find_node(d->net, d->nodes->items[i]->text));
    HD_TRY(put_buffers(d, err));
    return hd_nippy_encode(&d->tree, contents, err);
}

/* Only the importer knows how. It runs in a context that passes no warnings on. */
static hd_status complete(const hd_model *model, hd_buffer *contents, hd_error **err) {
    hd_model_source source = {model->path, *contents, {.double_precision = true}};
    hd_context *quiet;
    hd_model *again = NULL;
    *contents = (hd_buffer){0};
    hd_context_options options = {sizeof options, .threads = 1, .device = "cpu"};
    hd_status status = hd_context_create(&options, &quiet, err);
    if (status == HD_OK)
        status = hd_model_create(quiet, model->path, HD_CORTEX_FORMAT, &again, err);
    if (status == HD_OK)
        status = hd_cortex_import(again, &source, err);
    if (status == HD_OK)
        status = hd_cortex_export(again, contents, err);
    hd_model_release(again);
    hd_context_release(quiet);
    hd_buffer_free(&source.contents);
    return status;
}

hd_status hd_cortex_export(const hd_model *model, hd_buffer *contents, hd_error **err) {
    draft d = {model, .net = hd_cortex_network_of(model)};
    if (!d.net)
        return hd_fail(err, HD_E_UNSUPPORTED,
                       "only a network that came from Cortex can be saved as .nippy; save this one as .onnx");
    hd_status status = fill(&d, contents, err);
    hd_arena_free(&d.tree.arena);
    hd_buffer_free(&d.bytes);
    return status == HD_OK && d.is_incomplete ? complete(model, contents, err) : status;
}
