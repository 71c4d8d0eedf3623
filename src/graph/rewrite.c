/* Copying one graph into another: whole, through a rule, or traced for concrete inputs. */
#include "base/error.h"
#include "graph/model.h"
#include "graph/shard.h"

bool hd_node_is_needed(const hd_node *node, const bool needed[]) {
    for (int i = 0; i < node->output_count; i++)
        if (needed[node->out[i]])
            return true;
    return false;
}

void hd_graph_mark_needed(const hd_graph *graph, bool needed[]) {
    for (size_t n = graph->node_count; n-- > 0;) {
        const hd_node *node = &graph->nodes[n];
        if (hd_node_is_needed(node, needed))
            for (int i = 0; i < node->input_count; i++)
                needed[node->in[i]] = true;
    }
    needed[HD_NONE] = false;
}

static void *scratch_array(hd_graph *graph, size_t count, size_t size) {
    hd_builder *b = &graph->builder;
    void *array = hd_b_ok(b) ? hd_arena_alloc(&graph->arena, count, size) : NULL;
    if (hd_b_ok(b) && !array)
        hd_b_check(b, hd_fail_memory(&b->error));
    return array;
}

void hd_graph_replay_node(hd_graph *to, const hd_node *node, hd_value map[]) {
    hd_builder *b = &to->builder;
    hd_value *in = scratch_array(to, (size_t)node->input_count + (size_t)node->output_count, sizeof *in);
    if (!in)
        return;
    hd_value *out = in + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        in[i] = map[node->in[i]];
    const char *outer = b->layer;
    b->layer = node->layer;
    hd_b_emit(b, node->is, in, node->input_count, out, node->output_count);
    b->layer = outer;
    hd_within_node(node, b->status, &b->error);
    for (int i = 0; i < node->output_count; i++)
        map[node->out[i]] = out[i];
}

static void copy_name(hd_graph *to, const hd_graph *from, hd_value value, const hd_value map[]) {
    const char *name = from->values[value].name;
    if (name && hd_graph_find(to, name) == HD_NONE)
        hd_graph_name_value(to, map[value], name);
}

/* The name of an input that a layer overwrites in place, as Caffe's do, finds the last value. */
static void copy_overwritten_names(hd_graph *to, const hd_graph *from, const hd_value map[]) {
    hd_builder *b = &to->builder;
    for (size_t i = 0; i < from->input_count && hd_b_ok(b); i++) {
        const char *name = to->inputs[i].name;
        hd_value last = name ? hd_graph_find(from, name) : HD_NONE;
        if (last != from->inputs[i].value && map[last] != HD_NONE && !hd_names_set(&to->names, name, map[last]))
            hd_b_check(b, hd_fail_memory(&b->error));
    }
}

static void copy_needed(hd_graph *to, const hd_graph *from, hd_rewrite_rule *rule, void *user,
                        const bool needed[], hd_value map[]) {
    hd_builder *b = &to->builder;
    for (size_t i = 0; i < from->input_count; i++)
        map[from->inputs[i].value] = hd_graph_add_input(to, &from->inputs[i]);
    for (size_t v = 1; v < from->value_count; v++) {
        const hd_value_info *info = &from->values[v];
        if (!needed[v] || !info->tensor)
            continue;
        map[v] = info->kind == HD_VALUE_CONSTANT ? hd_b_constant(b, info->tensor)
                                                 : hd_graph_add_variable(to, NULL, info->tensor, info->role);
        copy_name(to, from, (hd_value)v, map);
    }
    for (const hd_node *node = from->nodes; from->nodes && node < from->nodes + from->node_count && hd_b_ok(b);
         node++) {
        if (!hd_node_is_needed(node, needed))
            continue;
        b->layer = node->layer;
        if (!rule || (!rule(to, from, node, map, user) && hd_b_ok(b)))
            hd_graph_replay_node(to, node, map);
        for (int i = 0; i < node->output_count; i++)
            copy_name(to, from, node->out[i], map);
    }
    copy_overwritten_names(to, from, map);
    for (size_t i = 0; i < from->output_count; i++)
        hd_graph_add_output(to, map[from->outputs[i].value], &from->outputs[i]);
    for (size_t i = 0; i < from->assignment_count; i++)
        hd_b_assign(b, map[from->assignments[i].variable], map[from->assignments[i].value]);
}

hd_status hd_graph_rewrite(const hd_graph *from, hd_rewrite_rule *rule, void *user, hd_graph **out,
                           hd_error **err) {
    HD_TRY(hd_graph_create(from->context, from->concrete, out, err));
    hd_graph *to = *out;
    bool *needed = scratch_array(to, from->value_count, sizeof *needed);
    hd_value *map = scratch_array(to, from->value_count, sizeof *map);
    if (needed && map) {
        for (size_t i = 0; i < from->output_count; i++)
            needed[from->outputs[i].value] = true;
        for (size_t i = 0; i < from->assignment_count; i++)
            needed[from->assignments[i].variable] = needed[from->assignments[i].value] = true;
        hd_graph_mark_needed(from, needed);
        copy_needed(to, from, rule, user, needed, map);
    }
    hd_status status = hd_graph_finish(to, err);
    if (status != HD_OK) {
        hd_graph_destroy(to);
        *out = NULL;
    }
    return status;
}

static hd_value inline_tensor(hd_graph *to, const hd_value_info *info) {
    hd_role role = info->role;
    role.frozen |= !to->builder.training;
    if (info->kind == HD_VALUE_CONSTANT || (role.frozen && !info->tensor->view.storage->exposed))
        return hd_b_constant(&to->builder, info->tensor);
    bool name_is_free = info->name && hd_graph_find(to, info->name) == HD_NONE;
    return hd_graph_add_variable(to, name_is_free ? info->name : NULL, info->tensor, role);
}

static bool lacks_input(const hd_node *node, const hd_value map[]) {
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] != HD_NONE && map[node->in[i]] == HD_NONE)
            return true;
    return false;
}

/* uses counts the readers of each value of the node's graph. */
static void inline_node(hd_graph *to, const hd_node *node, const int uses[], hd_value map[]) {
    (to->sharding ? hd_sharding_replay : hd_graph_replay_node)(to, node, map);
    for (int i = 0; i < node->input_count; i++)
        to->values[map[node->in[i]]].awaited--;
    for (int i = 0; i < node->output_count; i++)
        to->values[map[node->out[i]]].awaited += uses[node->out[i]];
    if (to->shape_is_unknown && to->builder.status == HD_E_UNSUPPORTED)
        hd_b_finish(&to->builder, NULL);
    to->shape_is_unknown = false;
}

const hd_value *hd_graph_inline(hd_graph *to, const hd_graph *from, const hd_value inputs[],
                                const hd_value wanted[], size_t wanted_count) {
    hd_builder *b = &to->builder;
    bool *needed = scratch_array(to, from->value_count, sizeof *needed);
    int *uses = scratch_array(to, from->value_count, sizeof *uses);
    hd_value *map = scratch_array(to, from->value_count, sizeof *map);
    if (!needed || !uses || !map)
        return NULL;
    for (size_t i = 0; i < wanted_count; i++) {
        needed[wanted[i]] = true;
        uses[wanted[i]]++;
    }
    hd_graph_mark_needed(from, needed);
    for (size_t n = 0; n < from->node_count; n++)
        for (int i = 0; i < from->nodes[n].input_count; i++)
            uses[from->nodes[n].in[i]] += hd_node_is_needed(&from->nodes[n], needed);
    for (size_t i = 0; i < from->input_count; i++) {
        const hd_port *port = &from->inputs[i];
        map[port->value] = inputs[i];
        to->values[inputs[i]].awaited += uses[port->value];
        if (needed[port->value] && inputs[i] == HD_NONE)
            hd_b_fail(b, HD_E_ARGUMENT, "input '%s' is needed, but was not given",
                      port->name ? port->name : "");
    }
    for (size_t v = 1; v < from->value_count; v++)
        if (needed[v] && from->values[v].tensor)
            map[v] = inline_tensor(to, &from->values[v]);
    if (to->sharding)
        hd_sharding_begin(to, from, inputs, wanted, wanted_count);
    for (size_t n = 0; n < from->node_count && hd_b_ok(b); n++)
        if (hd_node_is_needed(&from->nodes[n], needed) && !lacks_input(&from->nodes[n], map))
            inline_node(to, &from->nodes[n], uses, map);
    if (to->sharding)
        hd_sharding_end(to, map);
    return hd_b_ok(b) ? map : NULL;
}

hd_status hd_graph_infer(const hd_graph *graph, const hd_type inputs[], hd_type types[], hd_error **err) {
    hd_graph *traced;
    HD_TRY(hd_graph_create(graph->context, true, &traced, err));
    hd_value *given = scratch_array(traced, graph->input_count, sizeof *given);
    hd_value *wanted = scratch_array(traced, graph->output_count, sizeof *wanted);
    if (given && wanted) {
        for (size_t i = 0; i < graph->input_count; i++)
            if (inputs[i].dtype != HD_NO_DTYPE)
                given[i] = hd_graph_add_input(traced, &(hd_port){.type = inputs[i]});
        for (size_t i = 0; i < graph->output_count; i++)
            wanted[i] = graph->outputs[i].value;
        const hd_value *map = hd_graph_inline(traced, graph, given, wanted, graph->output_count);
        for (size_t v = 0; map && v < graph->value_count; v++)
            types[v] = traced->values[map[v]].type;
    }
    hd_status status = hd_graph_finish(traced, err);
    hd_graph_destroy(traced);
    return status;
}
