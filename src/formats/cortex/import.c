/* From a file to a model. */
#include <string.h>

#include "base/context.h"
#include "base/error.h"
#include "formats/cortex/network.h"

static void free_network(void *origin) {
    hd_cortex_network *net = origin;
    hd_names_free(&net->node_places);
    hd_names_free(&net->buffer_places);
    hd_names_free(&net->matrices);
    hd_arena_free(&net->tree.arena);
    hd_free(net);
}

hd_cortex_network *hd_cortex_network_of(const hd_model *model) {
    return model->free_origin == free_network ? model->origin : NULL;
}

static void check_parents(hd_builder *b, const hd_cortex_node *node) {
    bool is_input = strcmp(node->type, "input") == 0;
    if (is_input && node->parent_count > 0)
        hd_b_fail(b, HD_E_FORMAT, "an input cannot follow another layer; give it :parents []");
    if (!is_input && node->parent_count == 0)
        hd_b_fail(b, HD_E_FORMAT, "it has no parent; begin the network with an input");
    if (node->parent_count > (node->layer->takes_many ? HD_VARIADIC : 1))
        hd_b_fail(b, HD_E_FORMAT, "it has too many parents; concatenate or join them first");
}

static void build_layer(hd_cortex_site *s) {
    hd_cortex_node *node = s->node;
    hd_builder *b = s->b;
    b->layer = node->id;
    check_parents(b, node);
    if (node->parent_count > 0) {
        s->x = node->parents[0]->value;
        s->from = node->size = node->parents[0]->size;
    }
    node->value = hd_b_ok(b) ? node->layer->build(s) : HD_NONE;
    const char *name = s->graph->values[node->value].name;
    if (!name || strcmp(name, node->id) != 0) {
        node->value = name ? HD_APPLY(b, identity, node->value) : node->value;
        hd_graph_name_value(s->graph, node->value, node->id);
    }
    node->shape = hd_b_type(b, node->value);
    hd_port port = {.name = node->id, .type = node->shape, .symbols = {"N"}};
    port.type.dims[0] = -1;
    if (node->is_leaf)
        hd_graph_add_output(s->graph, node->value, &port);
    hd_cortex_note_sizes(s);
    if (!hd_b_ok(b))
        hd_error_prefix(&b->error, "layer :%s (%s)", node->id, node->type);
}

hd_status hd_cortex_import(hd_model *model, hd_model_source *source, hd_error **err) {
    hd_cortex_network *net = model->origin = hd_alloc(sizeof *net);
    if (!net)
        return hd_fail_memory(err);
    model->free_origin = free_network;
    net->dtype = source->options.double_precision ? HD_FLOAT64 : HD_FLOAT32;
    net->seed = source->options.seed;
    HD_TRY(hd_nippy_parse(&source->contents, &net->tree, err));
    HD_TRY(hd_cortex_connect(net, err));
    hd_cortex_site s = {net, .graph = model->graph, .b = &model->graph->builder};
    for (size_t i = 0; i < net->layer_count && hd_b_ok(s.b); i++) {
        s.node = net->order[i];
        build_layer(&s);
    }
    if (hd_b_ok(s.b))
        hd_cortex_add_losses(&s, model, source->options.phase == HD_PHASE_TRAIN);
    HD_TRY(hd_fill_now(&net->unfilled, hd_b_finish(s.b, err), err));
    if (net->fresh_count > 0)
        hd_warn(model->context,
                "%s: it holds no values for %zu of its parameters, so they are as yet untrained", source->path,
                net->fresh_count);
    hd_nippy_detach(&net->tree);
    return net->tree.failed ? hd_fail_memory(err) : HD_OK;
}

size_t hd_cortex_layer_count(const hd_model *model) {
    const hd_cortex_network *net = hd_cortex_network_of(model);
    return net ? net->layer_count : 0;
}

hd_layer_info hd_cortex_describe_layer(const hd_model *model, size_t index) {
    const hd_cortex_node *node = hd_cortex_network_of(model)->order[index];
    return (hd_layer_info){.rank = node->shape.rank,
                           .dims = node->shape.dims,
                           .name = node->id,
                           .type = node->type,
                           .parameters = node->parameters};
}
