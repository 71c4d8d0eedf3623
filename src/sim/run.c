/* Starting, and running in stretches between which input is read and results are written. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/options.h"
#include "base/random.h"
#include "sim/gpu/circuit.h"
#include "sim/inputs.h"
#include "sim/placement.h"
#include "sim/recording.h"

/* A stretch is at most so much work, and so many buffered numbers. */
static const double STRETCH_CYCLES = 1e8;
enum { STRETCH_VALUES = 1 << 19, STRETCH_STEPS = 4096 };

static hd_status warn_of_unwired_ports(const hd_sim *sim, hd_error **err) {
    bool *fed = hd_alloc_array(sim->cell_count, sizeof *fed);
    if (!fed)
        return hd_fail_memory(err);
    for (const hd_sim_input *input = sim->inputs; input < sim->inputs + sim->input_count; input++)
        for (int64_t i = 0; i < input->columns; i++)
            if (input->cells[i] >= 0)
                fed[input->cells[i]] = true;
    for (size_t lpu = 0; lpu < sim->lpu_count; lpu++) {
        const char *first = NULL;
        size_t count = 0;
        for (const hd_sim_port *port = sim->ports; port < sim->ports + sim->port_count; port++)
            if ((size_t)port->lpu == lpu && port->is_input && !port->spiking && port->wired_from < 0 &&
                !fed[port->cell])
                first = count++ ? first : port->spelling;
        if (count > 0)
            hd_warn(sim->context,
                    "LPU '%s': %zu graded input ports, such as '%s', are unwired and read 0 V, which is above "
                    "the usual thresholds and can saturate their synapses",
                    sim->lpus[lpu].name, count, first);
    }
    hd_free(fed);
    return HD_OK;
}

hd_status hd_sim_start(hd_sim *sim, hd_error **err) {
    HD_REQUIRE(sim, err);
    if (sim->engine)
        return HD_OK;
    HD_TRY(hd_sim_check_building(sim, err));
    HD_TRY(warn_of_unwired_ports(sim, err));
    hd_buffer samples = {0};
    hd_status status = hd_sim_recording_open(sim, &samples, err);
    if (status == HD_OK)
        status = hd_sim_engine_create(sim, (const hd_sim_sample *)samples.data,
                                      (int64_t)(samples.size / sizeof(hd_sim_sample)), &sim->engine, err);
    hd_buffer_free(&samples);
    hd_sim_release_projections(sim);
    hd_free(sim->links);
    sim->links = NULL, sim->link_count = 0;
    if (status == HD_OK)
        status =
            hd_sim_recording_attach(sim, STRETCH_VALUES + sim->engine->sample_count * sim->engine->window, err);
    return hd_sim_built(sim, status);
}

static int64_t longest_stretch(const hd_sim *sim) {
    const hd_sim_engine *engine = sim->engine;
    int64_t steps = (int64_t)fmin(STRETCH_CYCLES / (engine->cycles + 1), STRETCH_STEPS);
    if (engine->sample_count > 0)
        steps = hd_min(steps, STRETCH_VALUES / engine->sample_count * hd_min(engine->every, STRETCH_STEPS));
    for (size_t i = 0; i < sim->input_count; i++)
        if (sim->inputs[i].varies)
            steps = hd_min(steps, STRETCH_VALUES / sim->inputs[i].columns);
    return hd_max(steps - steps % engine->window, engine->window);
}

static void sum_held(const hd_sim *sim) {
    hd_sim_engine *engine = sim->engine;
    memcpy(engine->held, engine->currents, (size_t)engine->slots * sizeof(double));
    for (const hd_sim_input *input = sim->inputs; input < sim->inputs + sim->input_count; input++)
        for (int64_t column = 0; !input->varies && column < input->columns; column++)
            if (input->cells[column] >= 0)
                engine->held[engine->slot_of[input->cells[column]]] += input->rows[column];
    for (hd_sim_tile *tile = engine->tiles; tile < engine->tiles + engine->tile_count; tile++) {
        tile->holds = false;
        for (int32_t i = 0; i < tile->count; i++)
            tile->holds |= engine->held[tile->first + i] != 0;
    }
    engine->held_is_stale = false;
}

/* Shortens *steps to the next stretch, and reads its input. */
static hd_status prepare_stretch(hd_sim *sim, int64_t *steps, hd_error **err) {
    hd_sim_engine *engine = sim->engine;
    for (size_t i = 0; i < sim->input_count; i++)
        *steps = hd_min(*steps, hd_sim_input_span(&sim->inputs[i], engine->step));
    *steps = engine->step == 0 ? 1 : hd_min(*steps, longest_stretch(sim));
    int64_t negated = -*steps;
    HD_TRY(hd_ranks_max(hd_sim_ranks(engine), &negated, 1, err));
    *steps = -negated;
    for (size_t i = 0; i < sim->input_count; i++)
        HD_TRY(hd_sim_input_read(&sim->inputs[i], sim->dt, engine->step, *steps, &engine->held_is_stale, err));
    if (!engine->held_is_stale)
        return HD_OK;
    sum_held(sim);
    return hd_sim_gpu_send_held(engine, err);
}

/* Goes through the parts' logs together, step by step. */
static hd_status report_spikes(hd_sim *sim, int64_t steps, const hd_sim_run_options *options, hd_error **err) {
    hd_sim_engine *engine = sim->engine;
    for (const hd_sim_part *part = engine->parts; part < engine->parts + engine->part_count; part++)
        for (size_t i = 0; i < part->log_count && part->log[i].step < steps; i++)
            engine->spike_counts[part->log[i].slot]++;
    if (!sim->recording && !options->on_spike)
        return HD_OK;
    size_t taken[HD_MAX_THREADS] = {0};
    for (int64_t step = 0; step < steps; step++) {
        for (size_t i = 0; i < engine->part_count; i++)
            for (const hd_sim_part *part = &engine->parts[i];
                 taken[i] < part->log_count && part->log[taken[i]].step == step; taken[i]++) {
                uint32_t slot = part->log[taken[i]].slot;
                const hd_sim_cell *cell = &sim->cells[engine->cell_of[slot]];
                hd_sim_recording_spike(sim->recording, engine->cell_of[slot]);
                if (options->on_spike && cell->model != HD_SIM_RELAY)
                    options->on_spike(options->user, engine->step + step, (size_t)cell->lpu, cell->node);
            }
        HD_TRY(hd_sim_recording_step(sim, engine->step + step, err));
    }
    return HD_OK;
}

/* Of any part and any rank. Shortens *steps to those before it. *slot is -1 if there is none. */
static hd_status find_first_nan(const hd_sim_engine *engine, int64_t *steps, int64_t *slot, hd_error **err) {
    int64_t negated = -(*steps * engine->slots);
    for (const hd_sim_part *part = engine->parts; part < engine->parts + engine->part_count; part++) {
        if (part->out_of_memory)
            return hd_fail_memory(err);
        if (part->nan_slot >= 0)
            negated = hd_max(negated, -((part->nan_step - engine->step) * engine->slots + part->nan_slot));
    }
    HD_TRY(hd_ranks_max(hd_sim_ranks(engine), &negated, 1, err));
    *slot = -negated < *steps * engine->slots ? -negated % engine->slots : -1;
    *steps = *slot >= 0 ? -negated / engine->slots : *steps;
    return HD_OK;
}

static hd_status run_stretch(hd_sim *sim, int64_t steps, const hd_sim_run_options *options, hd_error **err) {
    hd_sim_engine *engine = sim->engine;
    double started = hd_now();
    int64_t nan_slot;
    HD_TRY(engine->gpu ? hd_sim_gpu_steps(sim, steps, err) : hd_sim_engine_run(sim, steps, err));
    HD_TRY(find_first_nan(engine, &steps, &nan_slot, err));
    engine->seconds += hd_now() - started;
    HD_TRY(hd_sim_collect_results(engine, steps, err));
    HD_TRY(report_spikes(sim, steps, options, err));
    engine->step += steps;
    if (nan_slot < 0)
        return HD_OK;
    const hd_sim_cell *cell = &sim->cells[engine->cell_of[nan_slot]];
    const hd_sim_lpu *lpu = &sim->lpus[cell->lpu];
    return hd_fail(err, HD_E_NUMERIC,
                   "LPU '%s': %s '%s' became NaN at step %" PRId64
                   "; check its parameters and its input, or shorten dt",
                   lpu->name, cell->model == HD_SIM_RELAY ? "node" : "neuron",
                   hd_sim_node_id(lpu, (size_t)cell->node).text, engine->step);
}

static hd_status check_ranks_agree(const hd_sim_engine *engine, int64_t steps, hd_error **err) {
    hd_ranks *ranks = hd_sim_ranks(engine);
    if (ranks && !ranks->transport)
        return hd_fail(err, HD_E_ARGUMENT, "the other ranks have left, and their LPUs with them");
    int64_t facts[] = {engine->step, steps, engine->sample_count, engine->every, engine->phase};
    bool same;
    HD_TRY(hd_ranks_agree(ranks, hd_hash_bytes(engine->fingerprint, facts, sizeof facts), &same, err));
    return same ? HD_OK
                : hd_fail(err, HD_E_ARGUMENT,
                          "the ranks differ in their circuits, recordings or steps; give them all the same "
                          "command and the same files");
}

hd_status hd_sim_run(hd_sim *sim, int64_t steps, const hd_sim_run_options *options, hd_error **err) {
    hd_sim_run_options ours;
    HD_TRY(hd_options_read(&ours, sizeof ours, options, err));
    HD_TRY(hd_sim_start(sim, err));
    if (sim->broken)
        return hd_fail(err, HD_E_ARGUMENT, "%s; make a new simulation", sim->broken);
    if (steps < 0 || steps > HD_SIM_LAST_STEP - sim->engine->step)
        return hd_fail(err, HD_E_ARGUMENT, "%" PRId64 " steps cannot be taken; give a count from 0 to 2^50",
                       steps);
    HD_TRY(check_ranks_agree(sim->engine, steps, err));
    for (int64_t stretch = steps; steps > 0; stretch = steps -= stretch) {
        HD_TRY(prepare_stretch(sim, &stretch, err));
        hd_status status = run_stretch(sim, stretch, &ours, err);
        if (status != HD_OK) {
            sim->has_nan = status == HD_E_NUMERIC;
            sim->broken = sim->has_nan ? "a state became NaN" : "the run failed";
            return status;
        }
        int64_t stops = ours.on_progress && !ours.on_progress(ours.user, sim->engine->step);
        HD_TRY(hd_ranks_max(hd_sim_ranks(sim->engine), &stops, 1, err));
        if (stops)
            return hd_fail(err, HD_E_CANCELLED, "the run was stopped after %" PRId64 " steps",
                           sim->engine->step);
    }
    return HD_OK;
}
