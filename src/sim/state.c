/* Reading and writing the state, by variable or as a checkpoint. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/paths.h"
#include "formats/npy/npy.h"
#include "sim/gpu/circuit.h"
#include "sim/placement.h"

enum { VERSION, FINGERPRINT, HISTORY_DEPTH, STEP, HEADER_SIZE, CURRENT_VERSION = 1 };

/* NULL if the node has no such variable. */
static double *place_of(const hd_sim *sim, const hd_sim_node *node, const char *variable) {
    const hd_sim_engine *engine = sim->engine;
    if (node->cell < 0)
        return NULL;
    int32_t slot = engine->slot_of[node->cell];
    const hd_sim_model *model = hd_sim_neuron_models[sim->cells[node->cell].model];
    if (node->role == HD_SIM_NEURON && strcmp(variable, "I") == 0)
        return &engine->currents[slot];
    if (node->role == HD_SIM_NEURON && strcmp(variable, "spike_count") == 0)
        return &engine->spike_counts[slot];
    for (int i = 0; (node->role == HD_SIM_NEURON || node->role == HD_SIM_INPUT) && i < model->state_count; i++)
        if (strcmp(model->states[i], variable) == 0)
            return hd_sim_state_of(engine, slot) + i * HD_SIM_BLOCK;
    return NULL;
}

static hd_status find_variable(hd_sim *sim, const char *name, const char *variable, hd_sim_lpu **lpu,
                               hd_error **err) {
    HD_REQUIRE(variable, err);
    HD_TRY(hd_sim_start(sim, err));
    HD_TRY(hd_sim_find_lpu(sim, name, lpu, err));
    for (size_t i = 0; i < (*lpu)->node_count; i++)
        if (place_of(sim, &(*lpu)->nodes[i], variable))
            return HD_OK;
    return hd_fail(err, HD_E_ARGUMENT,
                   "no neuron of LPU '%s' has the variable '%s'; all have V, I and spike_count", (*lpu)->name,
                   variable);
}

hd_status hd_sim_get(hd_sim *sim, const char *lpu, const char *variable, hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    hd_sim_lpu *unit;
    HD_TRY(find_variable(sim, lpu, variable, &unit, err));
    HD_TRY(hd_sim_gpu_fetch(sim->engine, false, err));
    HD_TRY(hd_sim_gather_state(sim->engine, err));
    HD_TRY(hd_tensor_empty(&HD_TYPE(HD_FLOAT64, (int64_t)unit->node_count), out, err));
    double *values = hd_view_data(&(*out)->view);
    for (size_t i = 0; i < unit->node_count; i++) {
        const double *place = place_of(sim, &unit->nodes[i], variable);
        values[i] = place ? *place : NAN;
    }
    return HD_OK;
}

/* Its readers see it too. Before the first step it is the initial V, which also stands for all the past. */
static void publish_potential(hd_sim_engine *engine, int32_t slot, double value) {
    if (engine->step > 0)
        engine->history[(engine->step - 1) % engine->history_depth * engine->slots + slot] = value;
    for (int64_t row = 0; engine->step == 0 && row < engine->history_depth; row++)
        engine->history[row * engine->slots + slot] = value;
}

hd_status hd_sim_set(hd_sim *sim, const char *lpu, const char *variable, hd_tensor *values, hd_error **err) {
    HD_REQUIRE(values, err);
    hd_sim_lpu *unit;
    HD_TRY(find_variable(sim, lpu, variable, &unit, err));
    hd_sim_engine *engine = sim->engine;
    int64_t count = hd_tensor_count(values);
    if (count != 1 && count != (int64_t)unit->node_count)
        return hd_fail(err, HD_E_SHAPE, "there are %" PRId64 " values of '%s'; give 1 or %zu", count, variable,
                       unit->node_count);
    if (strcmp(variable, "I") != 0) /* which is held apart */
        HD_TRY(hd_sim_gpu_fetch(engine, true, err));
    hd_tensor *reals;
    HD_TRY(hd_tensor_convert(values, HD_FLOAT64, &reals, err));
    for (size_t i = 0; i < unit->node_count; i++) {
        double *place = unit->nodes[i].role == HD_SIM_NEURON ? place_of(sim, &unit->nodes[i], variable) : NULL;
        if (!place)
            continue;
        *place = ((const double *)hd_tensor_data(reals))[count == 1 ? 0 : i];
        if (strcmp(variable, "V") == 0)
            publish_potential(engine, engine->slot_of[unit->nodes[i].cell], *place);
    }
    engine->held_is_stale = true;
    hd_tensor_release(reals);
    return HD_OK;
}

static hd_status start_whole(hd_sim *sim, const char *path, hd_error **err) {
    HD_REQUIRE(path, err);
    HD_TRY(hd_sim_start(sim, err));
    return sim->broken ? hd_fail(err, HD_E_ARGUMENT, "%s, so there can be no checkpoint", sim->broken) : HD_OK;
}

static hd_status lend(hd_bundle *bundle, const char *name, hd_dtype dtype, int64_t count, void *data,
                      hd_error **err) {
    hd_tensor *tensor;
    HD_TRY(hd_tensor_wrap(dtype, &count, 1, data, NULL, NULL, &tensor, err));
    hd_status status = hd_bundle_set(bundle, name, tensor, err);
    hd_tensor_release(tensor);
    return status;
}

hd_status hd_sim_save(hd_sim *sim, const char *path, hd_error **err) {
    HD_TRY(start_whole(sim, path, err));
    const hd_sim_engine *engine = sim->engine;
    HD_TRY(hd_sim_gpu_fetch(engine, false, err));
    HD_TRY(hd_sim_gather_state(engine, err));
    if (!hd_is_first_rank(hd_sim_ranks(engine)))
        return HD_OK;
    int64_t header[HEADER_SIZE] = {CURRENT_VERSION, (int64_t)engine->fingerprint, engine->history_depth,
                                   engine->step};
    hd_bundle *bundle;
    HD_TRY(hd_bundle_create(&bundle, err));
    hd_status status = lend(bundle, "hardy.sim", HD_INT64, HEADER_SIZE, header, err);
    if (status == HD_OK)
        status = lend(bundle, "state", HD_FLOAT64, engine->state_size, engine->state, err);
    if (status == HD_OK)
        status = hd_npz_save(bundle, path, err);
    hd_bundle_release(bundle);
    return status;
}

static hd_status restore(hd_sim *sim, const hd_bundle *bundle, hd_error **err) {
    hd_sim_engine *engine = sim->engine;
    const hd_tensor *about = hd_bundle_find(bundle, "hardy.sim"), *state = hd_bundle_find(bundle, "state");
    int64_t header[HEADER_SIZE];
    if (!about || !state || hd_tensor_dtype(state) != HD_FLOAT64 ||
        hd_tensor_read(about, header, sizeof header, NULL) != HD_OK || header[VERSION] != CURRENT_VERSION ||
        header[STEP] < 0 || header[STEP] > INT64_MAX / 2)
        return hd_fail(err, HD_E_FORMAT, "this is no checkpoint of a simulation by this version of Hardy");
    if (header[FINGERPRINT] != (int64_t)engine->fingerprint || header[HISTORY_DEPTH] != engine->history_depth ||
        hd_tensor_count(state) != engine->state_size)
        return hd_fail(err, HD_E_FORMAT,
                       "this checkpoint is of another circuit; give the same LPUs, patterns, dt and recorded "
                       "g, in the same order");
    HD_TRY(hd_tensor_read(state, engine->state, (size_t)engine->state_size * sizeof(double), err));
    engine->step = header[STEP], engine->held_is_stale = true;
    return HD_OK;
}

/* A recording of a resumed run lacks the steps before the checkpoint, so it cannot stand for an earlier one. */
static hd_status check_recording_is_new(hd_sim *sim, hd_error **err) {
    const char *path;
    for (size_t i = 0; (path = hd_sim_file(sim, i)); i++)
        if (hd_is_file(path)) {
            sim->broken = "the run would replace an earlier recording";
            return hd_fail(
                err, HD_E_ARGUMENT,
                "%s: it exists, and a resumed run would replace it with the later steps alone; record "
                "under another name (--out), or remove it",
                path);
        }
    return HD_OK;
}

hd_status hd_sim_load(hd_sim *sim, const char *path, hd_error **err) {
    HD_TRY(start_whole(sim, path, err));
    if (sim->engine->step > 0)
        return hd_fail(err, HD_E_ARGUMENT, "%s: a checkpoint is loaded before the first step", path);
    HD_TRY(check_recording_is_new(sim, err));
    hd_bundle *bundle;
    HD_TRY(hd_npz_load(path, &bundle, err));
    hd_status status = restore(sim, bundle, err);
    hd_bundle_release(bundle);
    return hd_error_within(err, status, "%s", path);
}
