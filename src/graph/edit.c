/* Changing a model's inputs, outputs and frozen parameters. */
#include "graph/edit.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "graph/probe.h"

hd_value hd_parameter_behind(const hd_graph *graph, hd_value value) {
    for (const hd_node *node; (node = hd_graph_producer(graph, value)); value = node->in[0]) {
        const hd_op *op = node->is.op;
        if (op != &hd_op_identity && op != &hd_op_transpose && op != &hd_op_reshape && op != &hd_op_cast &&
            op != &hd_op_squeeze && op != &hd_op_unsqueeze)
            return HD_NONE;
    }
    return graph->values[value].kind == HD_VALUE_VARIABLE ? value : HD_NONE;
}

hd_status hd_model_adopt(hd_model *model, hd_graph *edited, hd_error **err) {
    hd_status status = hd_graph_verify(edited, err);
    if (status == HD_OK)
        status = hd_graph_declare_outputs(edited, err);
    if (status == HD_OK)
        hd_model_replace_graph(model, edited);
    else
        hd_graph_destroy(edited);
    return status;
}

static bool has_fixed_batch(const hd_graph *graph) {
    return graph->input_count > 0 && graph->inputs[0].type.rank > 0 && graph->inputs[0].type.dims[0] >= 0;
}

hd_status hd_model_free_batch(hd_model *model, hd_error **err) {
    HD_REQUIRE(model, err);
    if (!has_fixed_batch(model->graph))
        return HD_OK;
    int64_t batch = model->graph->inputs[0].type.dims[0];
    hd_graph *freed;
    hd_status status = hd_graph_free_batch(model->graph, &freed, err);
    if (status == HD_OK)
        status = hd_model_adopt(model, freed, err);
    return hd_error_within(err, status, "%s: the model takes only batches of %" PRId64, model->path, batch);
}

/* The draft's inputs with the axes whose bits are set made free. The first input's free sizes have the usual
 * names. Those of others need not be the same, so they have none. */
static void free_axes(const hd_graph *graph, uint32_t axes, hd_graph *draft) {
    static const char *const symbols[] = {"W", "H", "D"};
    for (size_t i = 0; i < graph->input_count; i++) {
        hd_port *port = &draft->inputs[i];
        *port = graph->inputs[i];
        for (int axis = 0; axis < port->type.rank; axis++) {
            size_t from_end = (size_t)(port->type.rank - 1 - axis);
            if (!hd_in_set(axes, axis))
                continue;
            port->type.dims[axis] = -1;
            if (i == 0 && axis != 1)
                port->symbols[axis] = axis == 0 ? "N" : from_end < HD_COUNT(symbols) ? symbols[from_end] : NULL;
        }
    }
}

/* types has room for the inputs' and then for every value's. */
static hd_status try_doubled(const hd_graph *graph, uint32_t axes, hd_type types[]) {
    for (size_t i = 0; i < graph->input_count; i++) {
        types[i] = graph->inputs[i].type;
        for (int axis = 0; axis < types[i].rank; axis++)
            types[i].dims[axis] *= 1 + hd_in_set(axes, axis);
        HD_TRY(hd_type_check(&types[i], NULL));
    }
    return hd_graph_infer(graph, types, types + graph->input_count, NULL);
}

static hd_status free_sizes(hd_model *model, hd_arena *arena, hd_error **err) {
    const hd_graph *graph = model->graph;
    hd_graph draft = *graph, *edited;
    draft.inputs = hd_arena_alloc(arena, graph->input_count, sizeof *draft.inputs);
    hd_type *types = hd_arena_alloc(arena, graph->input_count + graph->value_count, sizeof *types);
    if (!draft.inputs || !types)
        return hd_fail_memory(err);
    int rank = 0;
    for (size_t i = 0; i < graph->input_count; i++)
        rank = (int)hd_max(rank, graph->inputs[i].type.rank);
    uint32_t freed = 0;
    for (int axis = 0; axis < rank; axis++) {
        hd_status status = try_doubled(graph, 1U << axis, types);
        if (status == HD_E_MEMORY)
            return hd_fail_memory(err);
        freed |= (uint32_t)(status == HD_OK) << axis;
    }
    if (freed == 0)
        return hd_fail(err, HD_E_SHAPE, "its layers tie it to the sizes that its inputs have");
    free_axes(graph, freed, &draft);
    HD_TRY(hd_graph_rewrite(&draft, NULL, NULL, &edited, err));
    return hd_model_adopt(model, edited, err);
}

hd_status hd_model_free_sizes(hd_model *model, hd_error **err) {
    HD_REQUIRE(model, err);
    hd_arena arena = {0};
    hd_status status = free_sizes(model, &arena, err);
    hd_arena_free(&arena);
    return hd_error_within(err, status, "%s", model->path);
}

static hd_status find_input(const hd_graph *graph, const char *name, size_t *index, hd_error **err) {
    hd_buffer names = {0};
    for (*index = 0; *index < graph->input_count; ++*index)
        if (strcmp(graph->inputs[*index].name, name) == 0)
            return HD_OK;
    for (size_t i = 0; i < graph->input_count; i++)
        hd_buffer_printf(&names, "%s'%s'", i ? ", " : "", graph->inputs[i].name);
    hd_error_set(err, "it has no input '%s'; it has %s", name, names.size ? names.data : "none");
    hd_buffer_free(&names);
    return HD_E_ARGUMENT;
}

static void reshape_port(hd_port *port, const hd_type *shape) {
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] >= 0 || shape->rank != port->type.rank)
            port->symbols[axis] = NULL;
        if (axis == 0 && shape->dims[0] < 0 && !port->symbols[0])
            port->symbols[0] = "N";
        port->type.dims[axis] = shape->dims[axis];
    }
    port->type.rank = shape->rank;
}

/* A dimension that was fixed and is now free must take a size other than its old one. */
static hd_status check_freed(const hd_graph *draft, hd_port *port, const hd_type *old, hd_error **err) {
    hd_type declared = port->type;
    bool freed = false;
    for (int axis = 0; axis < declared.rank && declared.rank == old->rank; axis++) {
        if (declared.dims[axis] < 0 && old->dims[axis] >= 0) {
            port->type.dims[axis] = 2 * old->dims[axis];
            freed = true;
        }
    }
    hd_type *inputs = hd_alloc_array(draft->input_count, sizeof *inputs);
    hd_status status = inputs ? HD_OK : hd_fail_memory(err);
    if (inputs && freed && !hd_graph_has_free_sizes(draft))
        status = hd_graph_trial_inputs(draft, inputs, err);
    hd_free(inputs);
    port->type = declared;
    return status;
}

static hd_status adopt_reshaped(hd_model *model, const hd_graph *graph, size_t index, const hd_type *shape,
                                hd_error **err) {
    hd_graph draft = *graph, *edited;
    draft.inputs = hd_alloc_array(draft.input_count, sizeof *draft.inputs);
    if (!draft.inputs)
        return hd_fail_memory(err);
    memcpy(draft.inputs, graph->inputs, draft.input_count * sizeof *draft.inputs);
    reshape_port(&draft.inputs[index], shape);
    hd_status status = check_freed(&draft, &draft.inputs[index], &graph->inputs[index].type, err);
    if (status == HD_OK)
        status = hd_graph_rewrite(&draft, NULL, NULL, &edited, err);
    hd_free(draft.inputs);
    return status == HD_OK ? hd_model_adopt(model, edited, err) : status;
}

static hd_status set_input_shape(hd_model *model, size_t index, const hd_type *shape, hd_error **err) {
    const hd_type *old = &model->graph->inputs[index].type;
    hd_graph *freed = NULL;
    /* Where that fails, the layers as they are may still take the new size; if not, they will say why. */
    if (has_fixed_batch(model->graph) && old->rank > 0 && shape->rank > 0 && old->dims[0] != shape->dims[0] &&
        hd_graph_free_batch(model->graph, &freed, NULL) == HD_E_MEMORY)
        return hd_fail_memory(err);
    hd_status status = adopt_reshaped(model, freed ? freed : model->graph, index, shape, err);
    hd_graph_destroy(freed);
    return status;
}

hd_status hd_model_set_input_shape(hd_model *model, const char *name, const int64_t *dims, size_t rank,
                                   hd_error **err) {
    HD_REQUIRE(model, err);
    HD_REQUIRE(name, err);
    if (rank > 0)
        HD_REQUIRE(dims, err);
    if (rank > HD_MAX_RANK)
        return hd_fail(err, HD_E_ARGUMENT, "a shape has at most %d dimensions", HD_MAX_RANK);
    hd_type shape = {.rank = (int)rank};
    for (size_t axis = 0; axis < rank; axis++) {
        if (dims[axis] < -1)
            return hd_fail(err, HD_E_ARGUMENT, "a size is %" PRId64 "; use -1 to leave it free", dims[axis]);
        shape.dims[axis] = dims[axis];
    }
    size_t index;
    hd_status status = find_input(model->graph, name, &index, err);
    if (status != HD_OK)
        return hd_error_within(err, status, "%s", model->path);
    status = set_input_shape(model, index, &shape, err);
    return hd_error_within(err, status, "%s: input '%s' cannot be %s", model->path, name,
                           hd_shape_text(&shape).text);
}

/* The draft has room for its ports. */
static hd_status choose_ports(const hd_model *model, const char *const *names, hd_graph *draft, bool needed[],
                              hd_error **err) {
    const hd_graph *graph = model->graph;
    for (size_t i = 0; i < draft->output_count; i++) {
        HD_REQUIRE(names[i], err);
        hd_port *port = &draft->outputs[i];
        *port = (hd_port){.name = names[i], .type.rank = -1};
        HD_TRY(hd_model_find_value(model, names[i], &port->value, err));
        needed[port->value] = true;
        for (size_t k = 0; k < graph->output_count; k++)
            if (strcmp(graph->outputs[k].name, names[i]) == 0)
                *port = graph->outputs[k];
        for (size_t k = 0; k < i; k++)
            if (strcmp(names[k], names[i]) == 0)
                return hd_fail(err, HD_E_ARGUMENT, "output '%s' is named twice", names[i]);
    }
    hd_graph_mark_needed(graph, needed);
    draft->input_count = 0;
    for (size_t i = 0; i < graph->input_count; i++)
        if (needed[graph->inputs[i].value])
            draft->inputs[draft->input_count++] = graph->inputs[i];
    return HD_OK;
}

/* The model's own loss has the names of its values as JSON's keys. */
static bool drops_part_of_loss(const hd_model *model, const bool needed[]) {
    const char *loss = hd_model_metadata(model, HD_METADATA_LOSS);
    for (size_t v = 1; loss && *loss && v < model->graph->value_count; v++) {
        const char *name = needed[v] ? NULL : model->graph->values[v].name;
        for (const char *at = loss; name && *name && (at = strstr(at + 1, name));)
            if (at[-1] == '"' && at[strlen(name)] == '"')
                return true;
    }
    return false;
}

hd_status hd_model_select_outputs(hd_model *model, const char *const *names, size_t count, hd_error **err) {
    HD_REQUIRE(model, err);
    HD_REQUIRE(names, err);
    if (count == 0)
        return hd_fail(err, HD_E_ARGUMENT, "name at least one output");
    hd_arena arena = {0};
    hd_graph draft = *model->graph, *edited;
    draft.inputs = hd_arena_alloc(&arena, draft.input_count, sizeof *draft.inputs);
    draft.outputs = hd_arena_alloc(&arena, count, sizeof *draft.outputs);
    draft.output_count = count;
    bool *needed = hd_arena_alloc(&arena, draft.value_count, sizeof *needed);
    hd_status status = draft.inputs && draft.outputs && needed ? choose_ports(model, names, &draft, needed, err)
                                                               : hd_fail_memory(err);
    if (status == HD_OK)
        status = hd_graph_rewrite(&draft, NULL, NULL, &edited, err);
    bool drops_loss = status == HD_OK && drops_part_of_loss(model, needed);
    hd_arena_free(&arena);
    HD_TRY(status);
    HD_TRY(hd_model_adopt(model, edited, err));
    return drops_loss ? hd_model_set_metadata(model, HD_METADATA_LOSS, NULL, err) : HD_OK;
}

/* Names are paths, as in "layer1.0.conv1.weight" or "/layer1/conv1/Conv", and a pattern may match any leading
 * part of one. */
static bool matches(const char *pattern, const char *name, hd_buffer *scratch) {
    if (*name == '/' && *pattern != '/')
        name++;
    scratch->size = 0;
    hd_buffer_append(scratch, name, strlen(name));
    for (size_t end = scratch->size; end > 0 && !scratch->failed; end--) {
        if (name[end] && name[end] != '.' && name[end] != '/')
            continue;
        scratch->data[end] = '\0';
        if (fnmatch(pattern, scratch->data, 0) == 0)
            return true;
    }
    return false;
}

/* Statistics go with their layer's weights, whatever they are called. */
static bool all_weights_chosen(const hd_graph *graph, const hd_node *node, const bool chosen[]) {
    bool any = false, all = true;
    for (int i = 0; i < node->input_count; i++) {
        hd_value parameter = hd_parameter_behind(graph, node->in[i]);
        if (parameter != HD_NONE && !graph->values[parameter].role.is_statistic) {
            any = true;
            all &= chosen[parameter];
        }
    }
    return any && all;
}

static hd_status choose_parameters(const hd_graph *graph, const char *pattern, bool chosen[], hd_error **err) {
    hd_buffer scratch = {0};
    const char *example = NULL;
    for (size_t v = 1; v < graph->value_count; v++) {
        if (graph->values[v].kind != HD_VALUE_VARIABLE)
            continue;
        chosen[v] = matches(pattern, graph->values[v].name, &scratch);
        example = example ? example : graph->values[v].name;
    }
    for (size_t n = 0; n < graph->node_count; n++) {
        const hd_node *node = &graph->nodes[n];
        if (matches(pattern, node->layer, &scratch) || all_weights_chosen(graph, node, chosen))
            for (int i = 0; i < node->input_count; i++)
                chosen[hd_parameter_behind(graph, node->in[i])] = true;
    }
    chosen[HD_NONE] = false;
    bool failed = scratch.failed;
    hd_buffer_free(&scratch);
    if (failed)
        return hd_fail_memory(err);
    if (!example)
        return hd_fail(err, HD_E_ARGUMENT, "'%s' matches nothing, for the model has no parameters", pattern);
    if (!memchr(chosen, true, graph->value_count))
        return hd_fail(err, HD_E_ARGUMENT,
                       "'%s' matches no parameter and no layer that has one; the first parameter is '%s'",
                       pattern, example);
    return HD_OK;
}

hd_status hd_model_set_frozen(hd_model *model, const char *pattern, bool frozen, hd_error **err) {
    HD_REQUIRE(model, err);
    HD_REQUIRE(pattern, err);
    hd_graph *graph = model->graph;
    bool *chosen = hd_alloc_array(graph->value_count, sizeof *chosen);
    if (!chosen)
        return hd_fail_memory(err);
    hd_status status = choose_parameters(graph, pattern, chosen, err);
    for (size_t v = 1; status == HD_OK && v < graph->value_count; v++)
        if (chosen[v])
            graph->values[v].role.frozen = frozen;
    model->revision += status == HD_OK;
    hd_free(chosen);
    return hd_error_within(err, status, "%s", model->path);
}
