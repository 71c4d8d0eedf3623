/* A built model as ONNX, for inference. */
#include <string.h>

#include "base/error.h"
#include "formats/mxnet/assembly.h"
#include "formats/onnx/onnx.h"
#include "graph/probe.h"

static void free_open_axes(const hd_mx_net *net, hd_port *port) {
    static const char *const symbols[] = {"W", "H", "D"};
    uint32_t open = hd_mx_open_axes(net, port->name);
    for (int axis = 1; axis < port->type.rank; axis++) {
        size_t from_end = (size_t)(port->type.rank - 1 - axis);
        if (!hd_in_set(open, axis))
            continue;
        port->type.dims[axis] = -1;
        if (port->type.rank > 3 && from_end < HD_COUNT(symbols))
            port->symbols[axis] = symbols[from_end];
    }
}

/* The draft's ports and the copy's metadata have room for the model's. */
static hd_status export_draft(const hd_model *model, hd_graph *draft, hd_model *copy, bool needed[],
                              const char *path, hd_error **err) {
    const hd_graph *graph = model->graph;
    const char *loss = hd_model_metadata(model, HD_METADATA_LOSS);
    json_t *losses = json_loads(loss ? loss : "{}", 0, NULL);
    draft->input_count = draft->output_count = 0;
    for (size_t i = 0; i < graph->output_count; i++) {
        if (json_object_get(losses, graph->outputs[i].name))
            continue;
        needed[graph->outputs[i].value] = true;
        draft->outputs[draft->output_count++] = graph->outputs[i];
    }
    json_decref(losses);
    hd_graph_mark_needed(graph, needed);
    for (size_t i = 0; i < graph->input_count; i++) {
        if (!needed[graph->inputs[i].value])
            continue;
        draft->inputs[draft->input_count] = graph->inputs[i];
        free_open_axes(hd_mx_net_of(model), &draft->inputs[draft->input_count++]);
    }
    for (size_t i = 0; i < model->metadata_count; i++)
        if (strcmp(model->metadata[i].key, HD_METADATA_LOSS) != 0)
            copy->metadata[copy->metadata_count++] = model->metadata[i];
    if (hd_graph_has_free_sizes(draft))
        HD_TRY(hd_graph_declare_outputs(draft, err));
    return hd_onnx_export(copy, path, HD_ONNX_LARGEST_FILE, err);
}

hd_status hd_mxnet_export(const hd_model *model, const char *path, hd_error **err) {
    hd_arena arena = {0};
    hd_graph draft = *model->graph;
    hd_model copy = {.context = model->context, .path = model->path, .graph = &draft};
    draft.inputs = hd_arena_alloc(&arena, draft.input_count, sizeof *draft.inputs);
    draft.outputs = hd_arena_alloc(&arena, draft.output_count, sizeof *draft.outputs);
    copy.metadata = hd_arena_alloc(&arena, model->metadata_count, sizeof *copy.metadata);
    bool *needed = hd_arena_alloc(&arena, draft.value_count, sizeof *needed);
    hd_status status = draft.inputs && draft.outputs && copy.metadata && needed
                           ? export_draft(model, &draft, &copy, needed, path, err)
                           : hd_fail_memory(err);
    hd_arena_free(&arena);
    return status;
}
