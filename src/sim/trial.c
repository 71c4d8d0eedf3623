#include "sim/trial.h"

#include <math.h>
#include <stdio.h>

#include "base/random.h"
#include "sim/sim.h"

enum { SYNAPSES_A_NEURON = 3 };
static const double DT = 2e-4; /* which gives the Driver's models sub-steps */

/* The values are those of the model's required parameters, and for a synapse then its reversal potential and
 * delay. */
typedef struct population {
    const char *model;
    double values[HD_SIM_PARAMETERS];
} population;

/* Synapses come from the first population if spikes drive them, and else from the second. */
static const struct design {
    const char *lpu;
    hd_sim_dialect dialect;
    double current;
    population neurons[6], synapses[6];
} designs[] = {
    {"2015",
     HD_SIM_2015,
     0.05,
     {{"LeakyIAF", {-0.03, -0.067, -0.025, 1, 0.02}},
      {"MorrisLecar", {0.03, 0.015, 0, 0.03, 0.025, 0, -0.05, 0.03}}},
     {{"AlphaSynapse", {110, 190, 0.003, 0.065, 0}},
      {"ExpSynapse", {0.005, 200, 0.01, -0.08, 0}},
      {"power_gpot_gpot", {-0.06, 0.4, 1.5, 0.03, -0.08, 0.6}},
      {"power_gpot_gpot_sig", {-0.05, 0.02, 0.03, 0, 0.8}}}},
    {"driver",
     HD_SIM_DRIVER,
     30,
     {{"LeakyIAF", {-65, -55, -70, 1, 20}},
      {"MorrisLecar", {-1.2, 18, 2, 30, 0.04, 0, -60, 120, -84, 2, 4.4, 8}},
      {"LeakyIAFwithRefractoryPeriod", {-65, -55, -70, 1, 1, 16, 0}},
      {"HodgkinHuxley", {0.32, 0.05, 0.6}},
      {"ConnorStevens", {0.15, 0.01, 0.9, 0.5, 0.3}}},
     {{"SynapseAMPA", {2, 0.05, 0, 0.0004}},
      {"AlphaSynapse", {4, 5, 0.05, 0, 0.0004}},
      {"SynapseNMDA", {100, 1, 0.05, 0, 0.0004}},
      {"PowerGPotGPot", {-70, 0.001, 2, 0.1, -80, 0.0004}},
      {"SigmoidSynapse", {-50, 0.05, 0.1, 1, -80, 0.0006}}}},
};

/* Names the values in order: the model's required parameters, then those of `more`, which ends with NULL. */
static hd_status name_values(const hd_sim_model *model, const char *const more[], const double values[],
                             hd_bundle *parameters, hd_error **err) {
    for (int i = 0; i < model->required || more[i - model->required]; i++) {
        hd_tensor *value;
        HD_TRY(hd_tensor_empty(&HD_TYPE(HD_FLOAT64, 1), &value, err));
        *(double *)hd_view_data(&value->view) = values[i];
        hd_status status = hd_bundle_set(
            parameters, i < model->required ? model->parameters[i] : more[i - model->required], value, err);
        hd_tensor_release(value);
        HD_TRY(status);
    }
    return HD_OK;
}

static hd_status draw_neurons(int64_t count, int64_t first, int64_t choices, uint64_t key, hd_tensor **out,
                              hd_error **err) {
    HD_TRY(hd_tensor_empty(&HD_TYPE(HD_INT64, count), out, err));
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)hd_view_data(&(*out)->view))[i] = first + hd_random_below(key, (uint64_t)i, choices);
    return HD_OK;
}

static hd_status add_neurons(hd_sim *sim, const struct design *d, const population *p, int64_t count,
                             hd_error **err) {
    const hd_sim_model *model =
        hd_sim_neuron_models[hd_sim_find_model(hd_sim_neuron_models, d->dialect, p->model)];
    hd_bundle *parameters;
    HD_TRY(hd_bundle_create(&parameters, err));
    hd_status status = name_values(model, (const char *[]){NULL}, p->values, parameters, err);
    if (status == HD_OK)
        status = hd_sim_add_neurons(sim, d->lpu, p->model, count, parameters, NULL, err);
    hd_bundle_release(parameters);
    return status;
}

static hd_status add_synapses(hd_sim *sim, const struct design *d, const population *p, int64_t each,
                              int64_t all, hd_error **err) {
    const hd_sim_model *model =
        hd_sim_synapse_models[hd_sim_find_model(hd_sim_synapse_models, d->dialect, p->model)];
    const uint64_t key = 2 * (uint64_t)(p - d->synapses);
    hd_tensor *sources = NULL, *targets = NULL;
    hd_bundle *parameters;
    HD_TRY(hd_bundle_create(&parameters, err));
    const bool has_delay = d->dialect != HD_SIM_2015 || !(model->flags & HD_SIM_SPIKES);
    hd_status status = name_values(model, (const char *[]){"reverse", has_delay ? "delay" : NULL, NULL},
                                   p->values, parameters, err);
    if (status == HD_OK)
        status = draw_neurons(SYNAPSES_A_NEURON * all, model->flags & HD_SIM_SPIKES ? 0 : each, each, key,
                              &sources, err);
    if (status == HD_OK)
        status = draw_neurons(SYNAPSES_A_NEURON * all, 0, all, key + 1, &targets, err);
    if (status == HD_OK)
        status = hd_sim_add_synapses(sim, d->lpu, p->model, sources, targets, parameters, err);
    hd_tensor_release(sources);
    hd_tensor_release(targets);
    hd_bundle_release(parameters);
    return status;
}

hd_status hd_sim_trial_create(hd_context *context, int64_t neurons, hd_sim **out, hd_error **err) {
    HD_TRY(hd_sim_create(context, DT, out, err));
    char first_population[32];
    snprintf(first_population, sizeof first_population, "0:%lld", (long long)neurons);
    for (const struct design *d = designs; d < designs + HD_COUNT(designs); d++) {
        const hd_stimulus steady = {sizeof steady, HD_STIMULUS_STEP, .value = d->current, .stop = INFINITY},
                          noise = {sizeof noise, HD_STIMULUS_BERNOULLI, .neurons = first_population,
                                   .value = 0.5, .stop = INFINITY};
        int64_t all = 0;
        HD_TRY(hd_sim_add_lpu(*out, d->lpu, d->dialect, err));
        for (const population *p = d->neurons; p->model; p++, all += neurons)
            HD_TRY(add_neurons(*out, d, p, neurons, err));
        for (const population *p = d->synapses; p->model; p++)
            HD_TRY(add_synapses(*out, d, p, neurons, all, err));
        HD_TRY(hd_sim_add_stimulus(*out, d->lpu, &steady, err));
        HD_TRY(hd_sim_add_stimulus(*out, d->lpu, &noise, err));
    }
    return HD_OK;
}

hd_status hd_sim_trial_difference(hd_sim *a, hd_sim *b, double *difference, hd_error **err) {
    *difference = 0;
    for (size_t i = 0; i < 2 * HD_COUNT(designs); i++) {
        const char *lpu = designs[i / 2].lpu, *variable = i % 2 ? "spike_count" : "V";
        hd_tensor *x, *y;
        HD_TRY(hd_sim_get(a, lpu, variable, &x, err));
        hd_status status = hd_sim_get(b, lpu, variable, &y, err);
        double largest = 0, gap = 0;
        for (int64_t k = 0; status == HD_OK && k < hd_tensor_count(x); k++) {
            const double ours = ((const double *)hd_tensor_data(x))[k],
                         theirs = ((const double *)hd_tensor_data(y))[k];
            largest = fmax(largest, fabs(theirs));
            gap = isnan(ours - theirs) ? INFINITY : fmax(gap, fabs(ours - theirs));
        }
        *difference = fmax(*difference, gap > 0 ? gap / largest : 0);
        hd_tensor_release(x);
        hd_tensor_release(y);
        HD_TRY(status);
    }
    return HD_OK;
}
