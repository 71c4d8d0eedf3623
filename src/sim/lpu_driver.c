/* neurodriver's files: every component is a node, and an edge carries one variable. A synapse node becomes one
 * link for each of its targets, with the delays of the edges before and after it added up. */
#include <math.h>
#include <string.h>

#include "sim/lpu_file.h"

enum { CARRIES_NOTHING, IGNORED_DELAY, SECOND_SOURCE };
enum { REVERSE = HD_SIM_SYNAPSE_PARAMETERS, REVERSES = 4 };
static const char *const reverse_names[REVERSES] = {"reverse", "Vr", "VR", "reverse_potential"};

/* Where a node gets a variable from. */
typedef struct supply {
    int32_t node, delay; /* the node is -1 for none */
    hd_sim_variable variable;
} supply;

typedef struct component {
    const char *id, *selector;
    hd_sim_role role;
    int model;
    bool spiking;
    double p[HD_SIM_PARAMETERS]; /* a synapse's reversal potentials follow its parameters */
    supply sources[HD_SIM_VARIABLES];
} component;

/* An edge into a neuron or an Aggregator. */
typedef struct inflow {
    supply from;
    int32_t target;
    double reverse;
} inflow;

static const hd_sim_model *model_of(const component *c) {
    return (c->role == HD_SIM_SYNAPSE ? hd_sim_synapse_models : hd_sim_neuron_models)[c->model];
}

static hd_status read_choice(const hd_gexf_item *item, const char *title, const char *yes, const char *no,
                             bool *out, hd_error **err) {
    const char *text = hd_gexf_text(item, title);
    if (!text)
        return hd_sim_refuse_missing("Port", title, err);
    *out = strcmp(text, yes) == 0;
    return *out || strcmp(text, no) == 0
               ? HD_OK
               : hd_fail(err, HD_E_FORMAT, "its '%s' is '%s'; use %s or %s", title, text, yes, no);
}

static hd_status read_reverses(const hd_gexf_item *item, double *values, hd_error **err) {
    for (int i = 0; i < REVERSES; i++)
        HD_TRY(hd_gexf_number(item, reverse_names[i], &values[i], err));
    return HD_OK;
}

static double first_reverse(const double *values, double otherwise) {
    for (int i = 0; i < REVERSES; i++)
        if (!isnan(values[i]))
            return values[i];
    return otherwise;
}

static hd_status read_class(component *c, const hd_gexf_item *item, hd_error **err) {
    const char *name = hd_gexf_text(item, "class");
    if (!name)
        return hd_sim_refuse_missing("a Driver node", "class", err);
    if (strcmp(name, "Port") == 0) {
        bool is_input = false;
        HD_TRY(read_choice(item, "port_io", "in", "out", &is_input, err));
        c->role = is_input ? HD_SIM_INPUT : HD_SIM_OUTPUT;
        return read_choice(item, "port_type", "spike", "gpot", &c->spiking, err);
    }
    c->role = HD_SIM_AGGREGATOR;
    if (strcmp(name, "Aggregator") == 0)
        return HD_OK;
    c->role = HD_SIM_NEURON, c->model = hd_sim_find_model(hd_sim_neuron_models, HD_SIM_DRIVER, name);
    if (c->model < 0)
        c->role = HD_SIM_SYNAPSE, c->model = hd_sim_find_model(hd_sim_synapse_models, HD_SIM_DRIVER, name);
    if (c->model < 0)
        return hd_sim_refuse_model(hd_sim_neuron_models, hd_sim_synapse_models, HD_SIM_DRIVER, name, err);
    c->spiking = model_of(c)->flags & HD_SIM_SPIKES;
    HD_TRY(c->role == HD_SIM_SYNAPSE ? read_reverses(item, c->p + REVERSE, err) : HD_OK);
    return hd_sim_read_parameters(model_of(c), item, c->p, err);
}

static hd_status read_node(hd_sim_reading *r, const hd_gexf_item *item, hd_error **err) {
    const char *selector = hd_gexf_text(item, "selector");
    component c = {hd_arena_strdup(&r->arena, item->id), selector ? hd_arena_strdup(&r->arena, selector) : "",
                   .model = HD_SIM_RELAY};
    for (int i = 0; i < HD_SIM_VARIABLES; i++)
        c.sources[i].node = -1;
    if (!c.id || !c.selector || !hd_reserve(&r->nodes, &r->node_capacity, r->node_count + 1, sizeof c))
        return hd_fail_memory(err);
    HD_TRY(read_class(&c, item, err));
    ((component *)r->nodes)[r->node_count++] = c;
    return HD_OK;
}

/* An attribute that one node of a class lacks is dropped for them all. */
static void drop_partial_attributes(const hd_sim_reading *r, hd_sim_role role) {
    const char *lacking[HD_SIM_MOST_MODELS][HD_SIM_PARAMETERS] = {0};
    bool warned[HD_SIM_MOST_MODELS][HD_SIM_PARAMETERS] = {0};
    component *first = r->nodes, *end = first + r->node_count;
    for (component *c = first; c < end; c++)
        for (int i = 0; c->role == role && i < HD_SIM_PARAMETERS; i++)
            if (isnan(c->p[i]) && !lacking[c->model][i])
                lacking[c->model][i] = c->id;
    for (component *c = first; c < end; c++)
        for (int i = 0; c->role == role && i < HD_SIM_PARAMETERS; i++) {
            if (!lacking[c->model][i] || isnan(c->p[i]))
                continue;
            if (!warned[c->model][i])
                hd_warn(r->sim->context, "%s: node '%s' has no '%s', so every %s loses it, as in neurodriver",
                        r->path, lacking[c->model][i],
                        role == HD_SIM_SYNAPSE && i >= REVERSE ? reverse_names[(i - REVERSE) % REVERSES]
                                                               : model_of(c)->parameters[i],
                        model_of(c)->name);
            warned[c->model][i] = true, c->p[i] = NAN;
        }
}

static hd_status add_nodes(hd_sim_reading *r, hd_error **err) {
    drop_partial_attributes(r, HD_SIM_NEURON);
    drop_partial_attributes(r, HD_SIM_SYNAPSE);
    for (const component *c = r->nodes, *end = c + r->node_count; c < end; c++) {
        hd_sim_node *node;
        if (c->role == HD_SIM_NEURON || c->role == HD_SIM_INPUT)
            HD_TRY(hd_sim_new_neuron(r->sim, r->lpu, c->id, c->model, c->p, c->spiking, &node, err));
        else
            HD_TRY(hd_sim_new_node(r->sim, r->lpu, c->id, c->role, &node, err));
        if (c->role == HD_SIM_AGGREGATOR)
            HD_TRY(hd_sim_new_relay(r->sim, r->lpu, node, false, &node->cell, err));
    }
    return HD_OK;
}

/* Both give a set of variables. A neuron takes g through its hidden Aggregator. */
static unsigned writes(const component *c) {
    const unsigned by_role[] = {[HD_SIM_NEURON] = 1U << HD_SIM_V | (unsigned)c->spiking << HD_SIM_SPIKE,
                                [HD_SIM_SYNAPSE] = 1U << HD_SIM_G,
                                [HD_SIM_AGGREGATOR] = 1U << HD_SIM_I,
                                [HD_SIM_INPUT] = ~0U,
                                [HD_SIM_OUTPUT] = 0};
    return by_role[c->role];
}

static unsigned reads(const component *c) {
    bool voltage = c->role == HD_SIM_SYNAPSE && (!c->spiking || model_of(c)->flags & HD_SIM_READS_VOLTAGE);
    const unsigned by_role[] = {[HD_SIM_NEURON] = 1U << HD_SIM_I | 1U << HD_SIM_G,
                                [HD_SIM_SYNAPSE] = (unsigned)voltage << HD_SIM_V | (unsigned)c->spiking
                                                                                       << HD_SIM_SPIKE,
                                [HD_SIM_AGGREGATOR] = 1U << HD_SIM_G | 1U << HD_SIM_V,
                                [HD_SIM_INPUT] = 0,
                                [HD_SIM_OUTPUT] = ~0U};
    return by_role[c->role];
}

/* *out is HD_SIM_VARIABLES if the edge has nothing to carry. */
static hd_status find_variable(const component *from, const component *to, const char *named,
                               hd_sim_variable *out, hd_error **err) {
    static const hd_sim_variable by_rank[] = {HD_SIM_I, HD_SIM_SPIKE, HD_SIM_G, HD_SIM_V};
    unsigned possible = writes(from) & reads(to);
    if (from->role == HD_SIM_SYNAPSE && to->role == HD_SIM_NEURON)
        named = NULL;
    *out = HD_SIM_VARIABLES;
    for (size_t i = HD_COUNT(by_rank); i-- > 0;)
        if (possible >> by_rank[i] & 1 && (!named || strcmp(named, hd_sim_variable_names[by_rank[i]]) == 0))
            *out = by_rank[i];
    if (named && possible && *out == HD_SIM_VARIABLES)
        return hd_fail(err, HD_E_FORMAT,
                       "its 'variable' is '%s', which its source does not write or its target does not read",
                       named);
    if (!named && from->role == HD_SIM_NEURON && to->role == HD_SIM_SYNAPSE && possible & (possible - 1))
        return hd_fail(err, HD_E_FORMAT,
                       "it could carry spike_state or V into a %s; give it the attribute 'variable'",
                       model_of(to)->name);
    return HD_OK;
}

static hd_status read_edge(hd_sim_reading *r, const hd_gexf_item *item, int32_t source, int32_t target,
                           hd_error **err) {
    component *from = (component *)r->nodes + source, *to = (component *)r->nodes + target;
    const char *named = hd_gexf_text(item, "variable");
    supply given = {.node = source};
    double delay, reverses[REVERSES];
    HD_TRY(find_variable(from, to, named && *named ? named : NULL, &given.variable, err));
    if (given.variable == HD_SIM_VARIABLES) {
        hd_sim_spring(&r->traps[CARRIES_NOTHING], item);
        return HD_OK;
    }
    HD_TRY(hd_gexf_number(item, "delay", &delay, err));
    HD_TRY(delay > 0 ? hd_sim_delay_steps(r->sim, HD_SIM_DRIVER, delay, &given.delay, err) : HD_OK);
    if (given.delay > 0 &&
        (to->role == HD_SIM_OUTPUT || (to->role == HD_SIM_AGGREGATOR && given.variable == HD_SIM_V)))
        hd_sim_spring(&r->traps[IGNORED_DELAY], item);
    bool sums = to->role == HD_SIM_NEURON || (to->role == HD_SIM_AGGREGATOR && given.variable == HD_SIM_G);
    supply *first = &to->sources[to->role == HD_SIM_OUTPUT ? 0 : given.variable];
    if (first->node < 0)
        *first = given;
    else if (!sums)
        hd_sim_spring(&r->traps[SECOND_SOURCE], item);
    if (!sums)
        return HD_OK;
    HD_TRY(read_reverses(item, reverses, err));
    if (!hd_reserve(&r->edges, &r->edge_capacity, r->edge_count + 1, sizeof(inflow)))
        return hd_fail_memory(err);
    double reverse =
        first_reverse(reverses, from->role == HD_SIM_SYNAPSE ? first_reverse(from->p + REVERSE, 0) : 0);
    ((inflow *)r->edges)[r->edge_count++] = (inflow){given, target, reverse};
    return HD_OK;
}

/* The cell from which a synapse reads a variable: its source, or else a private slot for input. */
static hd_status find_reader(hd_sim_reading *r, size_t index, hd_sim_variable variable, int32_t *lag,
                             hd_error **err) {
    const supply *from = &((component *)r->nodes)[index].sources[variable];
    hd_sim_node *node = &r->lpu->nodes[index];
    *lag = 1 + from->delay;
    if (from->node < 0)
        return hd_sim_new_relay(r->sim, r->lpu, node, variable == HD_SIM_SPIKE, &node->readers[variable], err);
    hd_sim_cell *cell = &r->sim->cells[node->readers[variable] = r->lpu->nodes[from->node].cell];
    if (variable == HD_SIM_SPIKE && cell->model == HD_SIM_RELAY)
        cell->p[0] = 0; /* any value above 0 is a spike, whatever the port's type */
    return HD_OK;
}

static hd_status add_synapse(hd_sim_reading *r, size_t index, hd_error **err) {
    const component *c = (component *)r->nodes + index;
    hd_sim_lpu *lpu = r->lpu;
    hd_sim_node *node = &lpu->nodes[index];
    hd_sim_variable variable = c->spiking ? HD_SIM_SPIKE : HD_SIM_V;
    hd_sim_link link = {(uint8_t)c->model, c->spiking, .onset = 1};
    memcpy(link.p, c->p, sizeof link.p);
    HD_TRY(find_reader(r, index, variable, &link.lag, err));
    if (model_of(c)->flags & HD_SIM_READS_VOLTAGE)
        HD_TRY(find_reader(r, index, HD_SIM_V, &link.voltage_lag, err));
    link.source = node->readers[variable], link.voltage = node->readers[HD_SIM_V];
    if (!HD_RESERVE(lpu->synapses, lpu->synapse_capacity, lpu->synapse_node_count + 1))
        return hd_fail_memory(err);
    node->synapse = (int32_t)lpu->synapse_node_count++;
    lpu->synapses[node->synapse] = link;
    lpu->synapse_count++;
    return HD_OK;
}

static hd_status add_inflow(hd_sim_reading *r, const inflow *edge, hd_error **err) {
    const component *components = r->nodes;
    const hd_sim_node *from = &r->lpu->nodes[edge->from.node];
    hd_sim_node *to = &r->lpu->nodes[edge->target];
    hd_sim_link link = from->role == HD_SIM_SYNAPSE ? r->lpu->synapses[from->synapse]
                                                    : (hd_sim_link){HD_SIM_DUMMY, .source = from->cell};
    int32_t later = 1 + edge->from.delay;
    link.lag += later, link.voltage_lag += later, link.onset += later;
    link.target = to->cell, link.reverse = edge->reverse, link.is_current = edge->from.variable == HD_SIM_I;
    /* Input joins a neuron's first source, which is its hidden Aggregator if it has one. */
    const supply *sources = components[edge->target].sources;
    if (link.is_current && sources[HD_SIM_G].node < 0)
        to->readers[HD_SIM_I] = r->lpu->nodes[sources[HD_SIM_I].node].cell;
    if (from->role == HD_SIM_AGGREGATOR && r->sim->cells[from->cell].voltage < 0)
        r->sim->cells[from->cell].voltage = to->cell;
    return hd_sim_new_link(r->sim, &link, err);
}

static hd_status add_port(hd_sim_reading *r, size_t index, hd_error **err) {
    const component *c = (component *)r->nodes + index;
    hd_sim_port port = {.lpu = (int32_t)(r->lpu - r->sim->lpus),
                        (int32_t)index,
                        r->lpu->nodes[index].cell,
                        c->role == HD_SIM_INPUT,
                        c->spiking};
    if (c->role == HD_SIM_OUTPUT && c->sources[0].node >= 0) {
        hd_sim_node *from = &r->lpu->nodes[c->sources[0].node];
        HD_TRY(hd_sim_probe(r->sim, r->lpu, from, err));
        port.cell = from->cell,
        port.from_spikes = from->role == HD_SIM_NEURON && c->sources[0].variable == HD_SIM_SPIKE;
    }
    hd_status status = hd_sim_new_port(r->sim, c->selector, port, err);
    return hd_error_within(err, status, "node '%s'", c->id);
}

static hd_status add_links(hd_sim_reading *r, hd_error **err) {
    const component *components = r->nodes;
    for (size_t i = 0; i < r->node_count; i++) {
        int32_t voltage = components[i].sources[HD_SIM_V].node;
        if (components[i].role == HD_SIM_SYNAPSE)
            HD_TRY(add_synapse(r, i, err));
        if (components[i].role == HD_SIM_AGGREGATOR && voltage >= 0)
            r->sim->cells[r->lpu->nodes[i].cell].voltage = r->lpu->nodes[voltage].cell;
    }
    for (size_t i = 0; i < r->edge_count; i++)
        HD_TRY(add_inflow(r, (inflow *)r->edges + i, err));
    for (size_t i = 0; i < r->node_count; i++)
        if (components[i].role == HD_SIM_INPUT || components[i].role == HD_SIM_OUTPUT)
            HD_TRY(add_port(r, i, err));
    return HD_OK;
}

const hd_sim_reader hd_sim_reader_driver = {
    read_node,
    add_nodes,
    read_edge,
    add_links,
    {[CARRIES_NOTHING] = "an edge whose target reads nothing that its source writes is dropped",
     [IGNORED_DELAY] = "a 'delay' is ignored on the way to an output port, and on V into an Aggregator",
     [SECOND_SOURCE] =
         "a synapse, an output port and an Aggregator's V have one source, so a second is ignored"}};
