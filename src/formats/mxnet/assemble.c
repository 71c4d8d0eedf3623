/* From the needed nodes to one graph: its values' names, its outputs and its loss. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "formats/mxnet/assembly.h"
#include "formats/text/json.h"

enum { USUAL_OUTPUTS = 4 };

/* Takes the text. NULL after an error. */
static const char *kept(const hd_mx_site *s, hd_buffer *text) {
    char *copy = hd_mx_alloc(s, text->size + 1, 1);
    if (copy && text->failed)
        hd_b_check(s->b, hd_fail_memory(&s->b->error));
    else if (copy)
        memcpy(copy, hd_buffer_text(text), text->size);
    hd_buffer_free(text);
    return hd_b_ok(s->b) ? copy : NULL;
}

static const char *output_name(const hd_mx_site *s, const hd_mx_node *node, int output, int count) {
    hd_buffer text = {0};
    hd_buffer_printf(&text, "%s%s", node->name, node->op && *node->name ? "_" : "");
    if (node->op)
        hd_mx_append_ending(&text, node->type, output, count);
    return kept(s, &text);
}

/* Gluon may give two heads one name, and the second then gains a number. */
static const char *add_output(const hd_mx_site *s, hd_value value, const char *wish) {
    hd_graph *graph = s->assembly->model->graph;
    const char *name = wish;
    hd_names *ports = &s->assembly->ports;
    int64_t repeat = wish ? hd_max(hd_names_find(ports, wish), 1) : 1;
    while (name && hd_names_find(ports, name) >= 0) {
        hd_buffer text = {0};
        hd_buffer_printf(&text, "%s_%lld", wish, (long long)++repeat);
        name = kept(s, &text);
    }
    if (name && !(hd_names_set(ports, name, 1) && hd_names_set(ports, wish, repeat)) && hd_b_ok(s->b))
        hd_b_check(s->b, hd_fail_memory(&s->b->error));
    if (name)
        hd_graph_add_output(graph, value, &(hd_port){.name = name, .type = hd_b_type(s->b, value)});
    return name;
}

/* Each output gets a value of its own, for a value keeps only one name through an edit. */
static void name_outputs(hd_mx_site *s, const hd_names *variables) {
    hd_graph *graph = s->assembly->model->graph;
    for (int i = 0; i < s->out_count && hd_b_ok(s->b); i++) {
        const hd_value_info *info = &graph->values[s->out[i]];
        if (info->name || info->kind != HD_VALUE_RESULT)
            s->out[i] = HD_APPLY(s->b, identity, s->out[i]);
        const char *name = output_name(s, s->node, i, s->out_count);
        if (name && hd_graph_find(graph, name) == HD_NONE && hd_names_find(variables, name) < 0)
            hd_graph_name_value(graph, s->out[i], name);
    }
}

static void build_node(hd_mx_site *s, const hd_names *variables) {
    const hd_mx_type *type = s->node->type;
    int given = s->node->in_count;
    HD_MX_NEEDS(s, HD_E_FORMAT, given >= type->inputs[0] && given <= type->inputs[1],
                "it has %d inputs, but takes at %s %d", given, given < type->inputs[0] ? "least" : "most",
                type->inputs[given >= type->inputs[0]]);
    if (given > 0 && !(type->flags & HD_MX_NO_X)) {
        s->x = hd_mx_input(s, 0);
        s->from = hd_b_type(s->b, s->x);
    }
    s->out = hd_mx_alloc(s, USUAL_OUTPUTS, sizeof *s->out);
    s->out_count = 1;
    if (!s->out)
        return;
    type->build(s);
    name_outputs(s, variables);
}

typedef struct losses {
    hd_value *values, *heads; /* for each node: its loss, and its output before that was cut off */
} losses;

static hd_status add_nodes(hd_mx_assembly *a, const hd_names *variables, losses found, hd_error **err) {
    hd_mx_net *net = a->net;
    hd_builder *b = &a->model->graph->builder;
    for (int i = 0; i < net->symbol.node_count; i++) {
        const hd_mx_node *node = &net->symbol.nodes[i];
        if (!node->op || !net->uses[i].is_needed)
            continue;
        hd_mx_site s = {a, node, b, .with_loss = net->options.with_loss};
        a->reached = i;
        b->layer = node->name;
        build_node(&s, variables);
        if (hd_b_ok(b) && s.loss != HD_NONE) { /* it ignores the gradient that later nodes give it */
            found.values[i] = s.loss;
            found.heads[i] = s.out[0];
            s.out[0] = HD_APPLY(b, stop_gradient, s.out[0]);
        }
        hd_status status = hd_b_finish(b, err);
        HD_TRY(hd_error_within(err, status, "layer '%s' (%s)", node->name, node->op));
        if (!s.out)
            return hd_fail_memory(err);
        a->results[i] = (hd_mx_results){s.out, s.out_count};
        net->layers[net->layer_count++] = (hd_mx_layer){i, hd_b_type(b, s.out[0])};
    }
    return HD_OK;
}

static void add_heads(hd_mx_site *s, losses found) {
    const hd_mx_assembly *a = s->assembly;
    for (const hd_mx_head *head = a->net->heads; head < a->net->heads + a->net->head_count; head++) {
        const hd_mx_node *node = s->node = &a->net->symbol.nodes[head->entry.node];
        const hd_mx_results *results = &a->results[head->entry.node];
        if (!node->op)
            hd_mx_variable(s, head->entry.node);
        HD_MX_NEEDS(s, HD_E_FORMAT, head->entry.output < results->count,
                    "output %d of '%s' is asked for, but it has only %d", head->entry.output, node->name,
                    results->count);
        hd_value uncut = found.heads[head->entry.node];
        add_output(s, uncut != HD_NONE ? uncut : results->values[head->entry.output],
                   head->name ? head->name : output_name(s, node, head->entry.output, results->count));
    }
}

/* Module divides all gradients by the batch. */
static void add_losses(hd_mx_site *s, losses found, json_t *weights) {
    const hd_mx_assembly *a = s->assembly;
    hd_builder *b = s->b;
    for (int i = 0; i < a->net->symbol.node_count && hd_b_ok(b); i++) {
        hd_value loss = found.values[i];
        if (loss == HD_NONE)
            continue;
        b->layer = a->net->symbol.nodes[i].name;
        if (hd_b_type(b, a->first_input).rank > 0) {
            hd_value batch = hd_b_divisor(b, a->first_input, 0, 1);
            loss = HD_APPLY(b, div, loss, hd_b_cast(b, batch, hd_b_type(b, loss).dtype));
        }
        hd_buffer text = {0};
        hd_buffer_printf(&text, "%s_loss", b->layer);
        const char *name = add_output(s, loss, kept(s, &text));
        if (name && hd_graph_find(a->model->graph, name) == HD_NONE)
            hd_graph_name_value(a->model->graph, loss, name);
        if (name && hd_b_ok(b) && json_object_set_new(weights, name, json_integer(1)) != 0)
            hd_b_check(b, hd_fail_memory(&b->error));
    }
}

static hd_status sort_inputs(hd_mx_assembly *a, const hd_names *variables, hd_error **err) {
    hd_graph *graph = a->model->graph;
    const hd_port *ports = hd_arena_copy(&a->arena, graph->inputs, graph->input_count, sizeof *ports);
    const hd_port **by_place = hd_arena_alloc(&a->arena, (size_t)a->net->symbol.node_count, sizeof *by_place);
    if (!ports || !by_place)
        return hd_fail_memory(err);
    for (size_t i = 0; i < graph->input_count; i++)
        by_place[a->net->uses[hd_names_find(variables, ports[i].name)].place] = &ports[i];
    for (int place = 0, at = 0; place < a->net->symbol.node_count; place++)
        if (by_place[place])
            graph->inputs[at++] = *by_place[place];
    return HD_OK;
}

static hd_status assemble(hd_mx_assembly *a, hd_names *variables, json_t *weights, hd_error **err) {
    const hd_mx_symbol *symbol = &a->net->symbol;
    size_t count = (size_t)symbol->node_count;
    losses found = {hd_arena_alloc(&a->arena, count, sizeof(hd_value)),
                    hd_arena_alloc(&a->arena, count, sizeof(hd_value))};
    a->results = hd_arena_alloc(&a->arena, count, sizeof *a->results);
    if (!found.values || !found.heads || !a->results || !weights)
        return hd_fail_memory(err);
    for (int i = 0; i < symbol->node_count; i++)
        if (!symbol->nodes[i].op && a->net->uses[i].is_needed &&
            !hd_names_set(variables, symbol->nodes[i].name, i))
            return hd_fail_memory(err);
    a->model->graph->example->decide = hd_assume_one;
    HD_TRY(add_nodes(a, variables, found, err));
    hd_mx_site s = {a, .b = &a->model->graph->builder};
    add_heads(&s, found);
    add_losses(&s, found, weights);
    HD_TRY(hd_graph_verify(a->model->graph, err));
    HD_TRY(sort_inputs(a, variables, err));
    if (json_object_size(weights) == 0)
        return HD_OK;
    return hd_set_json_metadata(a->model, HD_METADATA_LOSS, weights, JSON_COMPACT, err);
}

hd_status hd_mx_assemble(hd_mx_assembly *a, hd_error **err) {
    hd_names variables = {0};
    json_t *weights = json_object();
    hd_status status = assemble(a, &variables, weights, err);
    json_decref(weights);
    hd_names_free(&variables);
    hd_names_free(&a->ports);
    hd_arena_free(&a->arena);
    return status;
}
