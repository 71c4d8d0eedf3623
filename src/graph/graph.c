#include "graph/graph.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/random.h"
#include "graph/context.h"
#include "graph/evaluate.h"
#include "tensor/twin.h"

static hd_status add_value(hd_graph *graph, hd_value_info info, hd_value *out, hd_error **err) {
    if (graph->value_count >= INT32_MAX ||
        !HD_RESERVE(graph->values, graph->value_capacity, graph->value_count + 1))
        return hd_fail_memory(err);
    hd_tensor_retain(info.tensor);
    *out = (hd_value)graph->value_count;
    graph->values[graph->value_count++] = info;
    return HD_OK;
}

static hd_status add_constant(hd_builder *b, hd_tensor *tensor, hd_value *out, hd_error **err) {
    hd_graph *graph = (hd_graph *)b;
    hd_value_info info = {.kind = HD_VALUE_CONSTANT, .type = tensor->view.type};
    if (graph->example)
        HD_TRY(add_constant(&graph->example->builder, tensor, &info.example, err));
    HD_TRY(hd_storage_fetch(tensor->view.storage, err));
    if (tensor->view.storage->device)
        HD_TRY(hd_tensor_place(tensor, NULL, &info.tensor, err));
    else
        info.tensor = hd_tensor_retain(tensor);
    hd_status status = add_value(graph, info, out, err);
    hd_tensor_release(info.tensor);
    return status;
}

/* Appends the node with untyped results. */
static hd_status append_node(hd_graph *graph, const hd_node *node, hd_value out[], hd_error **err) {
    for (int i = 0; i < node->output_count; i++) {
        hd_value_info info = {.kind = HD_VALUE_RESULT, .producer = (int)graph->node_count};
        HD_TRY(add_value(graph, info, &out[i], err));
    }
    hd_node kept = *node;
    kept.is.attrs = hd_attrs_merge(&graph->arena, node->is.attrs, NULL);
    kept.in = hd_arena_copy(&graph->arena, node->in, (size_t)node->input_count, sizeof *node->in);
    kept.out = hd_arena_copy(&graph->arena, out, (size_t)node->output_count, sizeof *out);
    kept.layer = hd_arena_strdup(&graph->arena, node->layer);
    if (!kept.is.attrs || !kept.in || !kept.out || !kept.layer ||
        !HD_RESERVE(graph->nodes, graph->node_capacity, graph->node_count + 1))
        return hd_fail_memory(err);
    graph->nodes[graph->node_count++] = kept;
    return HD_OK;
}

hd_status hd_graph_call(const hd_graph *graph, const hd_node *node, hd_call *call, hd_error **err) {
    *call = (hd_call){.is = node->is, .input_count = node->input_count, .output_count = node->output_count};
    call->in = hd_alloc_array((size_t)node->input_count + (size_t)node->output_count, sizeof *call->in);
    if (!call->in)
        return hd_fail_memory(err);
    call->out = call->in + node->input_count;
    for (int i = 0; i < node->input_count; i++) {
        const hd_value_info *info = &graph->values[node->in[i]];
        call->in[i] = info->kind == HD_VALUE_CONSTANT ? info->tensor->view : hd_view_of_type(&info->type);
    }
    hd_status status = hd_call_infer(call, err);
    if (status != HD_OK) {
        hd_free(call->in);
        call->in = NULL;
    }
    return status;
}

static hd_status fold(hd_graph *graph, const hd_node *node, hd_value out[], hd_error **err) {
    hd_tensor **tensors =
        hd_alloc_array((size_t)node->input_count + (size_t)node->output_count, sizeof *tensors);
    if (!tensors)
        return hd_fail_memory(err);
    hd_tensor **results = tensors + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        tensors[i] = graph->values[node->in[i]].tensor;
    hd_status status =
        hd_evaluate(graph->context, node->is, tensors, node->input_count, results, node->output_count, err);
    for (int i = 0; i < node->output_count; i++) {
        if (status == HD_OK)
            status = add_constant(&graph->builder, results[i], &out[i], err);
        hd_tensor_release(results[i]);
    }
    hd_free(tensors);
    return status;
}

/* Makes the elements of an input that decides a shape known, and contiguous. */
static hd_status reveal(hd_graph *graph, const hd_node *node, int input, hd_error **err) {
    hd_value value = node->in[input], stand_in;
    hd_value_info *info = &graph->values[value];
    hd_tensor *elements;
    if (info->kind == HD_VALUE_CONSTANT) {
        HD_TRY(hd_tensor_place(info->tensor, NULL, &elements, err));
        hd_tensor_release(info->tensor);
        info->tensor = elements;
        return HD_OK;
    }
    if (info->stand_in != HD_NONE)
        return HD_OK;
    graph->shape_is_unknown = !graph->decide;
    if (!graph->decide)
        return hd_fail(err, HD_E_UNSUPPORTED, "input %d decides a shape, but is known only while running",
                       input + 1);
    HD_TRY(graph->decide(graph, value, graph->decide_user, &elements, err));
    graph->decision_count++;
    hd_status status = add_constant(&graph->builder, elements, &stand_in, err);
    hd_tensor_release(elements);
    if (status == HD_OK)
        graph->values[value].stand_in = stand_in;
    return status;
}

/* Gives the node constants for its inputs that decide shapes. Integers that have decided one are replaced
 * wherever they are read, so that arithmetic on them folds; reals stay, since they may carry a gradient. */
static hd_status ready_inputs(hd_graph *graph, hd_node *node, hd_error **err) {
    hd_value *replaced = NULL;
    for (int i = 0; i < node->input_count; i++) {
        bool decides = node->in[i] != HD_NONE && hd_in_set(node->is.op->shape_reads, i);
        if (decides)
            HD_TRY(reveal(graph, node, i, err));
        const hd_value_info *info = &graph->values[node->in[i]];
        if (info->stand_in == HD_NONE || (!decides && hd_is_float(info->type.dtype)))
            continue;
        if (!replaced)
            replaced = hd_arena_copy(&graph->arena, node->in, (size_t)node->input_count, sizeof *node->in);
        if (!replaced)
            return hd_fail_memory(err);
        replaced[i] = info->stand_in;
        node->in = replaced;
    }
    return HD_OK;
}

static hd_status emit_concrete(hd_builder *b, const hd_node *given, hd_value out[], hd_error **err) {
    hd_graph *graph = (hd_graph *)b;
    hd_node ready = *given, *node = &ready;
    HD_TRY(ready_inputs(graph, node, err));
    if (hd_is_composite(node->is.op)) {
        memset(out, 0, (size_t)node->output_count * sizeof *out);
        node->is.op->expand(b, node, out);
        return b->status;
    }
    bool constant = true;
    for (int i = 0; i < node->input_count; i++)
        constant &= node->in[i] == HD_NONE || graph->values[node->in[i]].kind == HD_VALUE_CONSTANT;
    if (constant)
        return fold(graph, node, out, err);
    hd_call call;
    HD_TRY(hd_graph_call(graph, node, &call, err));
    hd_status status = append_node(graph, node, out, err);
    for (int i = 0; status == HD_OK && i < node->output_count; i++)
        graph->values[out[i]].type = call.out[i].type;
    hd_free(call.in);
    return status;
}

/* Repeats the latest node in the example. values has room for its inputs and its outputs. */
static hd_status type_by_example(hd_graph *graph, hd_value values[], hd_error **err) {
    const hd_node *node = &graph->nodes[graph->node_count - 1];
    for (int i = 0; i < node->input_count; i++) {
        values[i] = graph->values[node->in[i]].example;
        if (values[i] == HD_NONE && node->in[i] != HD_NONE)
            return HD_OK;
    }
    hd_graph *example = graph->example;
    hd_value *results = values + node->input_count;
    example->shape_is_unknown = false;
    hd_b_emit(&example->builder, node->is, values, node->input_count, results, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        graph->values[node->out[i]].example = results[i];
        graph->values[node->out[i]].type = example->values[results[i]].type;
    }
    bool misfit = !hd_b_ok(&example->builder) && !example->shape_is_unknown;
    if (example->builder.status == HD_E_MEMORY || (misfit && !graph->has_free_sizes))
        return hd_b_finish(&example->builder, err);
    graph->example_failed |= misfit;
    hd_b_finish(&example->builder, NULL);
    return HD_OK;
}

static hd_status emit_symbolic(hd_builder *b, const hd_node *node, hd_value out[], hd_error **err) {
    hd_graph *graph = (hd_graph *)b;
    HD_TRY(append_node(graph, node, out, err));
    if (!graph->example)
        return HD_OK;
    hd_value *values = hd_alloc_array((size_t)node->input_count + (size_t)node->output_count, sizeof *values);
    hd_status status = values ? type_by_example(graph, values, err) : hd_fail_memory(err);
    hd_free(values);
    return status;
}

static hd_type type_of(const hd_builder *b, hd_value value) {
    return ((const hd_graph *)b)->values[value].type;
}

static const hd_view *known(const hd_builder *b, hd_value value) {
    const hd_value_info *info = &((const hd_graph *)b)->values[value];
    return info->kind == HD_VALUE_CONSTANT ? &info->tensor->view : NULL;
}

/* Only a trace assigns. What expands in a symbolic graph does so for export, which keeps no state. */
static bool is_mutable(const hd_builder *b, hd_value value) {
    const hd_graph *graph = (const hd_graph *)b;
    const hd_value_info *info = &graph->values[value];
    return graph->concrete && info->kind == HD_VALUE_VARIABLE && !info->role.frozen;
}

static hd_status assign(hd_builder *b, hd_value variable, hd_value value, hd_error **err) {
    hd_graph *graph = (hd_graph *)b;
    const hd_type *held = &graph->values[variable].type, *given = &graph->values[value].type;
    if (!is_mutable(b, variable))
        return hd_fail(err, HD_E_ARGUMENT, "only a variable that is not frozen can be assigned to");
    if (!hd_same_type(held, given))
        return hd_fail(err, HD_E_SHAPE, "a variable of %s cannot take %s", hd_type_text(held).text,
                       hd_type_text(given).text);
    /* The last assignment wins, as for a layer that is used twice. */
    size_t at = graph->values[variable].assignment;
    if (at >= graph->assignment_count || graph->assignments[at].variable != variable)
        at = graph->values[variable].assignment = graph->assignment_count;
    if (!HD_RESERVE(graph->assignments, graph->assignment_capacity, at + 1))
        return hd_fail_memory(err);
    graph->assignments[at] = (hd_assignment){variable, value};
    graph->assignment_count += at == graph->assignment_count;
    return HD_OK;
}

/* Each shape has a state of its own. */
static hd_status recall(hd_builder *b, const char *name, const hd_type *type, hd_value *out, hd_error **err) {
    hd_graph *graph = (hd_graph *)b;
    if (!graph->recalled)
        return HD_OK;
    if (!*graph->recalled)
        HD_TRY(hd_bundle_create(graph->recalled, err));
    char key[sizeof(hd_type_string) + 20];
    snprintf(key, sizeof key, "%" PRIx64 " %s", hd_hash_bytes(0, name, strlen(name)), hd_shape_text(type).text);
    hd_tensor *state = hd_bundle_find(*graph->recalled, key), *zeros;
    if (!state) {
        HD_TRY(hd_tensor_zeros(type, &zeros, err));
        hd_status status = hd_tensor_place(zeros, graph->context->backend->device, &state, err);
        hd_tensor_release(zeros);
        HD_TRY(status);
        status = hd_bundle_set(*graph->recalled, key, state, err);
        hd_tensor_release(state);
        HD_TRY(status);
    }
    hd_value_info info = {.kind = HD_VALUE_VARIABLE, .type = *type, .tensor = state, .role = HD_STATISTIC};
    return add_value(graph, info, out, err);
}

hd_status hd_graph_create(hd_context *context, bool concrete, hd_graph **out, hd_error **err) {
    static const hd_builder_methods methods[] = {
        {emit_symbolic, add_constant, assign, type_of, known, is_mutable, NULL, NULL},
        {emit_concrete, add_constant, assign, type_of, known, is_mutable, recall, NULL}};
    *out = NULL;
    hd_graph *graph = hd_alloc(sizeof *graph);
    if (!graph)
        return hd_fail_memory(err);
    graph->builder = (hd_builder){.methods = &methods[concrete], .layer = ""};
    graph->context = context;
    graph->concrete = concrete;
    hd_value blank;
    hd_status status = add_value(graph, (hd_value_info){0}, &blank, err);
    if (status == HD_OK && !concrete)
        status = hd_graph_create(context, true, &graph->example, err);
    if (status == HD_OK)
        *out = graph;
    else
        hd_graph_destroy(graph);
    return status;
}

hd_status hd_graph_finish(hd_graph *graph, hd_error **err) {
    hd_graph_destroy(graph->example);
    graph->example = NULL;
    graph->builder.layer = "";
    return hd_b_finish(&graph->builder, err);
}

void hd_graph_destroy(hd_graph *graph) {
    if (!graph)
        return;
    hd_graph_finish(graph, NULL);
    for (size_t i = 0; i < graph->value_count; i++)
        hd_tensor_release(graph->values[i].tensor);
    hd_free(graph->values);
    hd_free(graph->nodes);
    hd_free(graph->inputs);
    hd_free(graph->outputs);
    hd_free(graph->assignments);
    hd_names_free(&graph->names);
    hd_arena_free(&graph->arena);
    hd_free(graph);
}

static hd_status name_value(hd_graph *graph, hd_value value, const char *name, hd_error **err) {
    if (!name)
        return HD_OK;
    if (hd_graph_find(graph, name) != HD_NONE)
        return hd_fail(err, HD_E_ARGUMENT, "two values are named '%s'; rename one", name);
    const char *kept = hd_arena_strdup(&graph->arena, name);
    if (!kept || !hd_names_set(&graph->names, kept, value))
        return hd_fail_memory(err);
    if (!graph->values[value].name)
        graph->values[value].name = kept;
    return HD_OK;
}

void hd_graph_name_value(hd_graph *graph, hd_value value, const char *name) {
    if (hd_b_ok(&graph->builder) && value != HD_NONE)
        hd_b_check(&graph->builder, name_value(graph, value, name, &graph->builder.error));
}

static hd_status keep_port(hd_graph *graph, hd_value value, const hd_port *port, hd_port *kept,
                           hd_error **err) {
    *kept = (hd_port){.value = value, .type = port->type, .is_nominal = port->is_nominal};
    bool copied = !port->name || (kept->name = hd_arena_strdup(&graph->arena, port->name));
    for (int axis = 0; axis < port->type.rank; axis++)
        if (port->symbols[axis])
            copied &= (kept->symbols[axis] = hd_arena_strdup(&graph->arena, port->symbols[axis])) != NULL;
    return copied ? HD_OK : hd_fail_memory(err);
}

/* Gives a value of a symbolic graph its counterpart, whose elements are not known. */
static hd_status add_example_input(hd_graph *graph, hd_value_info *info, hd_error **err) {
    if (!graph->example || info->type.dtype == HD_NO_DTYPE)
        return HD_OK;
    return add_value(graph->example, (hd_value_info){.kind = HD_VALUE_INPUT, .type = info->type},
                     &info->example, err);
}

static hd_status add_input(hd_graph *graph, const hd_port *port, hd_value *out, hd_error **err) {
    hd_value_info info = {.kind = HD_VALUE_INPUT, .type = port->type};
    bool typed = port->type.rank >= 0;
    for (int axis = 0; axis < port->type.rank; axis++) {
        if (port->type.dims[axis] >= 0)
            continue;
        info.type.dims[axis] = 1;
        graph->has_free_sizes = true;
        typed &= axis == 0;
    }
    info.type.rank = (int)hd_max(info.type.rank, 0);
    HD_TRY(hd_type_check(&info.type, err));
    if (!typed)
        info.type = (hd_type){0};
    if (!HD_RESERVE(graph->inputs, graph->input_capacity, graph->input_count + 1))
        return hd_fail_memory(err);
    HD_TRY(add_example_input(graph, &info, err));
    HD_TRY(add_value(graph, info, out, err));
    HD_TRY(name_value(graph, *out, port->name, err));
    return keep_port(graph, *out, port, &graph->inputs[graph->input_count++], err);
}

hd_value hd_graph_add_input(hd_graph *graph, const hd_port *port) {
    hd_builder *b = &graph->builder;
    hd_value value = HD_NONE;
    return hd_b_ok(b) && hd_b_check(b, add_input(graph, port, &value, &b->error)) ? value : HD_NONE;
}

void hd_graph_add_output(hd_graph *graph, hd_value value, const hd_port *port) {
    hd_builder *b = &graph->builder;
    if (value == HD_NONE)
        hd_b_fail(b, HD_E_ARGUMENT, "nothing computes output '%s'", port->name ? port->name : "");
    if (hd_b_ok(b) && !HD_RESERVE(graph->outputs, graph->output_capacity, graph->output_count + 1))
        hd_b_check(b, hd_fail_memory(&b->error));
    if (hd_b_ok(b))
        hd_b_check(b, keep_port(graph, value, port, &graph->outputs[graph->output_count++], &b->error));
}

hd_value hd_graph_add_variable(hd_graph *graph, const char *name, hd_tensor *tensor, hd_role role) {
    hd_builder *b = &graph->builder;
    if (!hd_b_ok(b))
        return HD_NONE;
    hd_value_info info = {.kind = HD_VALUE_VARIABLE, .type = tensor->view.type, .tensor = tensor, .role = role};
    hd_value value = HD_NONE;
    if (hd_b_check(b, add_example_input(graph, &info, &b->error)) &&
        hd_b_check(b, add_value(graph, info, &value, &b->error)))
        hd_graph_name_value(graph, value, name);
    return hd_b_ok(b) ? value : HD_NONE;
}

hd_value hd_graph_find(const hd_graph *graph, const char *name) {
    return (hd_value)hd_max(hd_names_find(&graph->names, name), HD_NONE);
}

const hd_node *hd_graph_producer(const hd_graph *graph, hd_value value) {
    const hd_value_info *info = &graph->values[value];
    return info->kind == HD_VALUE_RESULT ? &graph->nodes[info->producer] : NULL;
}

hd_status hd_within_node(const hd_node *node, hd_status status, hd_error **err) {
    if (node->layer[0] == '\0')
        return hd_error_within(err, status, "%s", node->is.op->name);
    return hd_error_within(err, status, "layer '%s' (%s)", node->layer, node->is.op->name);
}
