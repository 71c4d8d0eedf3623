#include "sim/sim.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "ops/backend.h"
#include "sim/inputs.h"
#include "sim/placement.h"
#include "sim/recording.h"

const char *const hd_sim_variable_names[HD_SIM_VARIABLES] = {"I", "V", "spike_state", "g"};

hd_status hd_sim_create(hd_context *context, double dt, hd_sim **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(context, err);
    if (!(dt > 0 && dt <= 1))
        return hd_fail(err, HD_E_ARGUMENT, "dt is %g; it is in seconds, above 0 and at most 1, as in 1e-4", dt);
    if (!(*out = hd_alloc(sizeof **out)))
        return hd_fail_memory(err);
    **out = (hd_sim){.context = hd_context_retain(context), .dt = dt};
    return HD_OK;
}

void hd_sim_release(hd_sim *sim) {
    if (!sim)
        return;
    hd_sim_recording_release(sim->recording);
    hd_sim_engine_release(sim->engine);
    hd_sim_release_projections(sim);
    for (size_t i = 0; i < sim->input_count; i++)
        hd_sim_input_free(&sim->inputs[i]);
    for (size_t i = 0; i < sim->lpu_count; i++) {
        hd_free(sim->lpus[i].nodes);
        hd_free(sim->lpus[i].synapses);
        hd_names_free(&sim->lpus[i].ids);
    }
    hd_names_free(&sim->port_ids);
    hd_free(sim->inputs);
    hd_free(sim->ports);
    hd_free(sim->links);
    hd_free(sim->cells);
    hd_free(sim->lpus);
    hd_arena_free(&sim->arena);
    hd_context_release(sim->context);
    hd_free(sim);
}

hd_status hd_sim_check_building(const hd_sim *sim, hd_error **err) {
    HD_REQUIRE(sim, err);
    if (sim->broken)
        return hd_fail(err, HD_E_ARGUMENT, "%s; make a new simulation", sim->broken);
    if (sim->engine)
        return hd_fail(err, HD_E_ARGUMENT,
                       "the simulation has started; build all of it before it runs or its state is used");
    return HD_OK;
}

hd_status hd_sim_built(hd_sim *sim, hd_status status) {
    if (status != HD_OK)
        sim->broken = "an earlier failure left the circuit half built";
    return status;
}

hd_status hd_sim_find_lpu(const hd_sim *sim, const char *name, hd_sim_lpu **out, hd_error **err) {
    for (size_t i = 0; i < sim->lpu_count; i++)
        if (name ? strcmp(sim->lpus[i].name, name) == 0 : sim->lpu_count == 1) {
            *out = &sim->lpus[i];
            return HD_OK;
        }
    if (name)
        return hd_fail(err, HD_E_ARGUMENT, "there is no LPU named '%s'; check the name", name);
    return hd_fail(err, HD_E_ARGUMENT, "there are %zu LPUs; name the one that is meant", sim->lpu_count);
}

hd_status hd_sim_new_lpu(hd_sim *sim, const char *name, hd_sim_lpu **out, hd_error **err) {
    HD_TRY(hd_sim_check_building(sim, err));
    HD_REQUIRE(name, err);
    if (!name[0] || strpbrk(name, "/\\"))
        return hd_fail(err, HD_E_ARGUMENT, "'%s' cannot name an LPU; use a word with no slash", name);
    if (hd_sim_find_lpu(sim, name, out, NULL) == HD_OK)
        return hd_fail(err, HD_E_ARGUMENT, "two LPUs are named '%s'; rename one", name);
    const char *copy = hd_arena_strdup(&sim->arena, name);
    if (!copy || !HD_RESERVE(sim->lpus, sim->lpu_capacity, sim->lpu_count + 1))
        return hd_fail_memory(err);
    *out = &sim->lpus[sim->lpu_count++];
    **out = (hd_sim_lpu){.name = copy};
    return HD_OK;
}

static hd_status refuse_size(hd_error **err) {
    return hd_fail(err, HD_E_UNSUPPORTED, "a circuit has at most %d nodes", HD_SIM_MOST_CELLS);
}

hd_status hd_sim_new_node(hd_sim *sim, hd_sim_lpu *lpu, const char *id, hd_sim_role role, hd_sim_node **out,
                          hd_error **err) {
    if (lpu->node_count >= HD_SIM_MOST_CELLS)
        return refuse_size(err);
    if (id && hd_names_find(&lpu->ids, id) >= 0)
        return hd_fail(err, HD_E_FORMAT, "two nodes have the id '%s'; give each its own", id);
    const char *copy = id ? hd_arena_strdup(&sim->arena, id) : NULL;
    if (!HD_RESERVE(lpu->nodes, lpu->node_capacity, lpu->node_count + 1) ||
        (id && (!copy || !hd_names_set(&lpu->ids, copy, (int64_t)lpu->node_count))))
        return hd_fail_memory(err);
    *out = &lpu->nodes[lpu->node_count++];
    **out = (hd_sim_node){copy, role, .cell = -1, .readers = {-1, -1, -1, -1}};
    return HD_OK;
}

static hd_status new_cell(hd_sim *sim, const hd_sim_lpu *lpu, const hd_sim_node *node, int model,
                          const double *p, int32_t *out, hd_error **err) {
    if (sim->cell_count >= HD_SIM_MOST_CELLS)
        return refuse_size(err);
    if (!HD_RESERVE(sim->cells, sim->cell_capacity, sim->cell_count + 1))
        return hd_fail_memory(err);
    hd_sim_cell *cell = &sim->cells[sim->cell_count];
    *cell = (hd_sim_cell){model, (int32_t)(lpu - sim->lpus), (int32_t)(node - lpu->nodes), .voltage = -1};
    for (int i = 0; hd_sim_neuron_models[model]->parameters[i]; i++)
        cell->p[i] = p[i];
    *out = (int32_t)sim->cell_count++;
    return HD_OK;
}

hd_status hd_sim_new_relay(hd_sim *sim, const hd_sim_lpu *lpu, const hd_sim_node *node, bool fires,
                           int32_t *out, hd_error **err) {
    return new_cell(sim, lpu, node, HD_SIM_RELAY, (double[HD_SIM_PARAMETERS]){fires ? 0 : INFINITY}, out, err);
}

hd_status hd_sim_new_neuron(hd_sim *sim, hd_sim_lpu *lpu, const char *id, int model, const double *p,
                            bool spiking, hd_sim_node **out, hd_error **err) {
    bool is_port = model == HD_SIM_RELAY;
    HD_TRY(hd_sim_new_node(sim, lpu, id, is_port ? HD_SIM_INPUT : HD_SIM_NEURON, out, err));
    hd_sim_node *node = *out;
    node->spiking = is_port ? spiking : hd_sim_neuron_models[model]->flags & HD_SIM_SPIKES;
    HD_TRY(is_port ? hd_sim_new_relay(sim, lpu, node, spiking, &node->cell, err)
                   : new_cell(sim, lpu, node, model, p, &node->cell, err));
    node->readers[!is_port ? HD_SIM_I : spiking ? HD_SIM_SPIKE : HD_SIM_V] = node->cell;
    return HD_OK;
}

hd_status hd_sim_new_link(hd_sim *sim, const hd_sim_link *link, hd_error **err) {
    if (!HD_RESERVE(sim->links, sim->link_capacity, sim->link_count + 1))
        return hd_fail_memory(err);
    sim->links[sim->link_count++] = *link;
    return HD_OK;
}

hd_status hd_sim_probe(hd_sim *sim, hd_sim_lpu *lpu, hd_sim_node *node, hd_error **err) {
    if (node->cell >= 0)
        return HD_OK;
    HD_TRY(hd_sim_new_relay(sim, lpu, node, false, &node->cell, err));
    hd_sim_link link = lpu->synapses[node->synapse];
    link.target = node->cell, link.is_current = true;
    return hd_sim_new_link(sim, &link, err);
}

hd_status hd_sim_delay_steps(const hd_sim *sim, hd_sim_dialect dialect, double delay, int32_t *out,
                             hd_error **err) {
    double steps = dialect == HD_SIM_2015 ? rint(delay * 1e-3 / sim->dt) : fmax(rint(delay / sim->dt), 1) - 1;
    if (!(delay >= 0 && steps <= HD_SIM_LONGEST_LAG))
        return hd_fail(err, HD_E_ARGUMENT, "its 'delay' of %g is negative or far too long; it is in %s", delay,
                       dialect == HD_SIM_2015 ? "milliseconds" : "seconds");
    *out = (int32_t)steps;
    return HD_OK;
}

hd_status hd_sim_time_2015(const hd_sim *sim, hd_sim_link *link, double delay, hd_error **err) {
    const hd_sim_model *model = hd_sim_synapse_models[link->model];
    const hd_sim_cell *source = &sim->cells[link->source];
    int32_t steps = 0;
    link->from_spikes = sim->lpus[source->lpu].nodes[source->node].spiking;
    if (!(model->flags & HD_SIM_SPIKES))
        HD_TRY(hd_sim_delay_steps(sim, HD_SIM_2015, delay, &steps, err));
    else if (!link->from_spikes)
        return hd_fail(err, HD_E_FORMAT,
                       "%s needs spikes, but its source, node '%s', is graded; use a graded synapse",
                       model->name, hd_sim_node_id(&sim->lpus[source->lpu], (size_t)source->node).text);
    link->lag = 1 + steps, link->onset = 2; /* step 0 computes nothing, so step 1 still gets 0 */
    return HD_OK;
}

hd_sim_id hd_sim_node_id(const hd_sim_lpu *lpu, size_t node) {
    hd_sim_id id;
    if (lpu->nodes[node].id)
        snprintf(id.text, sizeof id.text, "%s", lpu->nodes[node].id);
    else
        snprintf(id.text, sizeof id.text, "%zu", node);
    return id;
}

int64_t hd_sim_find_node(const hd_sim_lpu *lpu, const char *id) {
    if (!lpu->from_arrays)
        return hd_names_find(&lpu->ids, id);
    char *end;
    long long number = strtoll(id, &end, 10);
    return end != id && !*end && number >= 0 && (size_t)number < lpu->node_count ? number : -1;
}

static int64_t spikes_of(const hd_sim *sim, const hd_sim_lpu *lpu) {
    double sum = 0;
    for (size_t i = 0; sim->engine && i < lpu->node_count; i++)
        if (lpu->nodes[i].role == HD_SIM_NEURON)
            sum += sim->engine->spike_counts[sim->engine->slot_of[lpu->nodes[i].cell]];
    return (int64_t)fmin(fmax(sum, 0), 0x1p53); /* the counts can be set to anything */
}

hd_status hd_sim_describe(const hd_sim *sim, hd_sim_info *info, hd_error **err) {
    HD_REQUIRE(sim, err);
    HD_REQUIRE(info, err);
    hd_sim_info ours = {sizeof ours, .lpus = sim->lpu_count, .wires = sim->wires};
    while (hd_sim_file(sim, ours.files))
        ours.files++;
    for (size_t i = 0; i < sim->lpu_count; i++)
        ours.spikes += spikes_of(sim, &sim->lpus[i]);
    if (sim->engine) {
        ours.threads = sim->engine->gpu ? 1 : (uint32_t)sim->engine->part_count;
        ours.device = (sim->engine->gpu ? sim->context->backend : sim->context->cpu)->name;
        ours.steps = sim->engine->step, ours.sim_seconds = sim->engine->seconds;
    }
    return hd_options_write(info, &ours, sizeof ours, err);
}

hd_status hd_sim_get_lpu(const hd_sim *sim, size_t index, hd_sim_lpu_info *info, hd_error **err) {
    HD_REQUIRE(sim, err);
    HD_REQUIRE(info, err);
    if (index >= sim->lpu_count)
        return hd_fail(err, HD_E_ARGUMENT, "there is no LPU %zu; there are %zu", index, sim->lpu_count);
    const hd_sim_lpu *lpu = &sim->lpus[index];
    hd_sim_lpu_info ours = {sizeof ours,
                            lpu->dialect,
                            lpu->name,
                            0,
                            lpu->synapse_count,
                            lpu->port_count,
                            .spikes = spikes_of(sim, lpu)};
    if (sim->engine && sim->engine->placement)
        ours.rank = sim->engine->placement->lpu_ranks[index];
    for (size_t i = 0; i < lpu->node_count; i++)
        ours.neurons += lpu->nodes[i].role == HD_SIM_NEURON;
    return hd_options_write(info, &ours, sizeof ours, err);
}
