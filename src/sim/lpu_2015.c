/* Neurokernel's files of 2015: a node is a neuron or an input port, and an edge is a synapse. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "sim/lpu_file.h"

enum { IGNORED_DELAY, ENDS_AT_PORT };

typedef struct node_2015 {
    long long number;
    const char *id, *selector;
    int model;
    bool spiking, external, is_public;
    double p[HD_SIM_PARAMETERS];
} node_2015;

static hd_status read_model(node_2015 *node, const hd_gexf_item *item, hd_error **err) {
    const char *name = hd_gexf_text(item, "model");
    if (!name)
        return hd_sim_refuse_missing("a 2015 node", "model", err);
    node->spiking = strcmp(name, "port_in_spk") == 0;
    if (node->spiking || strcmp(name, "port_in_gpot") == 0)
        return HD_OK;
    if ((node->model = hd_sim_find_model(hd_sim_neuron_models, HD_SIM_2015, name)) < 0)
        return hd_sim_refuse_model(hd_sim_neuron_models, NULL, HD_SIM_2015, name, err);
    const hd_sim_model *model = hd_sim_neuron_models[node->model];
    bool said = node->spiking = model->flags & HD_SIM_SPIKES;
    HD_TRY(hd_gexf_boolean(item, "spiking", &said, err));
    if (said != node->spiking)
        return hd_fail(err, HD_E_FORMAT, "its 'spiking' is %s, but %s is %s", said ? "true" : "false", name,
                       said ? "graded" : "spiking");
    HD_TRY(hd_gexf_boolean(item, "public", &node->is_public, err));
    return hd_sim_read_parameters(model, item, node->p, err);
}

static hd_status read_node(hd_sim_reading *r, const hd_gexf_item *item, hd_error **err) {
    char *end;
    node_2015 node = {strtoll(item->id, &end, 10), .model = HD_SIM_RELAY};
    if (end == item->id || *end)
        return hd_fail(err, HD_E_FORMAT, "in the 2015 dialect a node's id is a whole number");
    HD_TRY(read_model(&node, item, err));
    HD_TRY(hd_gexf_boolean(item, "extern", &node.external, err));
    const char *selector = hd_gexf_text(item, "selector");
    node.id = hd_arena_strdup(&r->arena, item->id);
    node.selector = hd_arena_strdup(&r->arena, selector ? selector : "");
    if (!node.id || !node.selector || !hd_reserve(&r->nodes, &r->node_capacity, r->node_count + 1, sizeof node))
        return hd_fail_memory(err);
    ((node_2015 *)r->nodes)[r->node_count++] = node;
    return HD_OK;
}

static int compare_numbers(const void *left, const void *right) {
    long long a = ((const node_2015 *)left)->number, b = ((const node_2015 *)right)->number;
    return (a > b) - (a < b);
}

static hd_status add_node(hd_sim_reading *r, const node_2015 *given, hd_error **err) {
    hd_sim_node *node;
    HD_TRY(hd_sim_new_neuron(r->sim, r->lpu, given->id, given->model, given->p, given->spiking, &node, err));
    node->external = given->external;
    bool is_input = node->role == HD_SIM_INPUT;
    if (!is_input && !given->is_public)
        return HD_OK;
    hd_sim_port port = {.lpu = (int32_t)(r->lpu - r->sim->lpus),
                        (int32_t)(node - r->lpu->nodes),
                        node->cell,
                        is_input,
                        node->spiking,
                        node->spiking};
    return hd_sim_new_port(r->sim, given->selector, port, err);
}

static hd_status add_nodes(hd_sim_reading *r, hd_error **err) {
    node_2015 *nodes = r->nodes;
    qsort(nodes, r->node_count, sizeof *nodes, compare_numbers);
    for (size_t i = 0; i < r->node_count; i++) {
        hd_status status = add_node(r, &nodes[i], err);
        HD_TRY(hd_error_within(err, status, "node '%s'", nodes[i].id));
    }
    return HD_OK;
}

static hd_status read_edge(hd_sim_reading *r, const hd_gexf_item *item, int32_t source, int32_t target,
                           hd_error **err) {
    const char *name = hd_gexf_text(item, "model");
    if (!name)
        return hd_sim_refuse_missing("a 2015 edge", "model", err);
    int index = hd_sim_find_model(hd_sim_synapse_models, HD_SIM_2015, name);
    if (index < 0)
        return hd_sim_refuse_model(hd_sim_synapse_models, NULL, HD_SIM_2015, name, err);
    const hd_sim_model *model = hd_sim_synapse_models[index];
    hd_sim_link link = {(uint8_t)index, .source = r->lpu->nodes[source].cell,
                        .target = r->lpu->nodes[target].cell};
    HD_TRY(hd_sim_read_parameters(model, item, link.p, err));
    bool conductance = true; /* as in Neurokernel, where it is not said */
    double delay;
    HD_TRY(hd_gexf_boolean(item, "conductance", &conductance, err));
    HD_TRY(conductance ? hd_gexf_number(item, "reverse", &link.reverse, err) : HD_OK);
    HD_TRY(hd_gexf_number(item, "delay", &delay, err));
    if (isnan(link.reverse))
        return hd_sim_refuse_missing("a conductance", "reverse", err);
    if (isnan(delay) && model->flags & HD_SIM_NEEDS_DELAY)
        return hd_sim_refuse_missing(name, "delay", err);
    delay = isnan(delay) ? 0 : delay;
    link.is_current = !conductance;
    HD_TRY(hd_sim_time_2015(r->sim, &link, delay, err));
    if (model->flags & HD_SIM_SPIKES && delay != 0)
        hd_sim_spring(&r->traps[IGNORED_DELAY], item);
    r->lpu->synapse_count++;
    if (r->lpu->nodes[target].role == HD_SIM_NEURON)
        return hd_sim_new_link(r->sim, &link, err);
    hd_sim_spring(&r->traps[ENDS_AT_PORT], item);
    return HD_OK;
}

const hd_sim_reader hd_sim_reader_2015 = {
    read_node,
    add_nodes,
    read_edge,
    NULL,
    {[IGNORED_DELAY] = "the 'delay' of an AlphaSynapse or an ExpSynapse is ignored, as it was in Neurokernel",
     [ENDS_AT_PORT] = "a synapse that ends at an input port does nothing"}};
