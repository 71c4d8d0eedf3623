/* Every neuron and synapse model. To add one, write it here, its equations in updates.h, and name it in a list
 * at the end. New equations are also named in gpu/tables.h, whose caps on a model's constants and states are
 * below the CPU's; tests/sim checks both.
 *
 * PREPARE runs once: from the parameters p and the sub-step h it makes the constants c and the first states s.
 */
#ifndef HD_SIM_MODELS_H
#define HD_SIM_MODELS_H

#include <math.h>

#include "sim/model.h"

#define UNUSED __attribute__((unused))
#define MODEL(id, ...) static const hd_sim_model id##_model UNUSED = {__VA_ARGS__}
#define PREPARE(id)                                                                                            \
    static inline void id##_prepare(const double *p UNUSED, double h UNUSED, double *c, double *s UNUSED)

#define HD_SIM_SYNAPSE_STEP 1e-4

static inline double given_or(double parameter, double otherwise) {
    return isnan(parameter) ? otherwise : parameter;
}

/* Ports, Aggregators and recorded conductances: what comes in goes out. */
PREPARE(relay) {
    c[0] = p[0];
}
MODEL(relay, "Port", .parameters = {"threshold"}, .required = 1, .states = {"V"}, .state_count = 1,
      .constant_count = 1, .cost = 4, .prepare = relay_prepare);

/* Leaky integrate-and-fire: V relaxes to resistance * I + rest. */
static inline void set_leak(double *c, double decay, double resistance, double rest, double threshold,
                            double reset) {
    c[0] = decay, c[1] = resistance * (1 - decay), c[2] = rest * (1 - decay), c[3] = threshold, c[4] = reset;
}

PREPARE(leaky_2015) {
    set_leak(c, exp(-h / p[3] / p[4]), p[3], 0, p[2], p[1]);
    s[0] = p[0];
}
MODEL(leaky_2015, "LeakyIAF", .dialect = HD_SIM_2015, .flags = HD_SIM_SPIKES | HD_SIM_LIGHT,
      .parameters = {"V", "Vr", "Vt", "R", "C"}, .required = 5, .states = {"V"}, .state_count = 1,
      .constant_count = 5, .cost = 4, .prepare = leaky_2015_prepare);

PREPARE(leaky_bias) {
    set_leak(c, exp(-h / p[3] / p[4]), p[3], p[3] * p[5] + p[1], p[2], p[1]);
    s[0] = p[0];
}
MODEL(leaky_bias, "LeakyIAF_bias", .dialect = HD_SIM_2015, .flags = HD_SIM_SPIKES | HD_SIM_LIGHT,
      .parameters = {"V", "Vr", "Vt", "R", "C", "b"}, .required = 6, .states = {"V"}, .state_count = 1,
      .constant_count = 5, .cost = 4, .prepare = leaky_bias_prepare);

PREPARE(leaky_driver) {
    set_leak(c, exp(-h / (p[3] * p[4])), p[4], p[0], p[1], p[2]);
    s[0] = given_or(p[5], p[0]);
}
MODEL(leaky_driver, "LeakyIAF", .dialect = HD_SIM_DRIVER,
      .flags = HD_SIM_SPIKES | HD_SIM_LIGHT | HD_SIM_STARTS_AT_REST,
      .parameters = {"resting_potential", "threshold", "reset_potential", "capacitance", "resistance", "initV"},
      .required = 5, .states = {"V"}, .state_count = 1, .constant_count = 5, .longest_step = 1e-4, .cost = 4,
      .prepare = leaky_driver_prepare);

PREPARE(refractory) {
    set_leak(c, exp(-h / p[5]), p[5] / p[3], p[0], p[1], p[2]);
    c[5] = p[6], c[6] = h, c[7] = p[4];
    s[0] = given_or(p[7], p[0]);
}
MODEL(refractory, "LeakyIAFwithRefractoryPeriod", .dialect = HD_SIM_DRIVER,
      .flags = HD_SIM_SPIKES | HD_SIM_LIGHT | HD_SIM_STARTS_AT_REST,
      .parameters = {"resting_potential", "threshold", "reset_potential", "capacitance", "refractory_period",
                     "time_constant", "bias_current", "initV"},
      .required = 7, .states = {"V", "r"}, .state_count = 2, .constant_count = 8, .longest_step = 1e-4,
      .cost = 8, .prepare = refractory_prepare);

/* Morris-Lecar. p begins V1 V2 V3 V4 phi offset, and `channels` is VL VCa VK gL gCa gK. */
static inline void set_morris_lecar(double *c, const double *p, const double *channels, double h) {
    c[0] = p[0], c[1] = -2 / p[1], c[2] = p[2], c[3] = -0.5 / p[3], c[4] = h * p[4] / 2;
    c[5] = p[5] + channels[3] * channels[0], c[6] = h;
    for (int i = 1; i < 6; i++)
        c[6 + i] = channels[i];
}

PREPARE(morris_lecar) {
    set_morris_lecar(c, p, (const double[]){-0.05, 0.1, -0.07, 0.5, 1.1, 2}, h);
    s[0] = p[6], s[1] = p[7];
}
#define MORRIS_LECAR "V1", "V2", "V3", "V4", "phi", "offset"
MODEL(morris_lecar_2015, "MorrisLecar", .dialect = HD_SIM_2015, .parameters = {MORRIS_LECAR, "initV", "initn"},
      .required = 8, .states = {"V", "n"}, .state_count = 2, .constant_count = 12, .longest_step = 1e-5,
      .cost = 60, .prepare = morris_lecar_prepare);
MODEL(morris_lecar_copy, "MorrisLecarCopy", .dialect = HD_SIM_2015,
      .parameters = {MORRIS_LECAR, "initV", "initn"}, .required = 8, .states = {"V", "n"}, .state_count = 2,
      .constant_count = 12, .longest_step = 1e-5, .cost = 60, .prepare = morris_lecar_prepare);

PREPARE(morris_lecar_full) {
    set_morris_lecar(c, p, p + 6, h);
    s[0] = given_or(p[12], -70), s[1] = given_or(p[13], 0.3525);
}
MODEL(morris_lecar_a, "MorrisLecar_a", .dialect = HD_SIM_2015,
      .parameters = {MORRIS_LECAR, "V_l", "V_ca", "V_k", "G_l", "G_ca", "G_k", "initV", "initn"},
      .required = 14, .states = {"V", "n"}, .state_count = 2, .constant_count = 12, .longest_step = 1e-5,
      .cost = 60, .prepare = morris_lecar_full_prepare);
MODEL(morris_lecar_driver, "MorrisLecar", .dialect = HD_SIM_DRIVER,
      .parameters = {MORRIS_LECAR, "V_L", "V_Ca", "V_K", "g_L", "g_Ca", "g_K", "initV", "initn"},
      .required = 12, .states = {"V", "n"}, .state_count = 2, .constant_count = 12, .longest_step = 1e-5,
      .cost = 60, .prepare = morris_lecar_full_prepare);

/* Hodgkin-Huxley and Connor-Stevens. */
PREPARE(hodgkin_huxley2) {
    for (int i = 0; i < 6; i++)
        c[i] = p[i];
    c[6] = h;
    s[0] = s[1] = given_or(p[6], -65), s[2] = given_or(p[7], 0), s[3] = given_or(p[8], 0),
    s[4] = given_or(p[9], 0.92);
}
MODEL(hodgkin_huxley2, "HodgkinHuxley2", .dialect = HD_SIM_DRIVER, .flags = HD_SIM_SPIKES,
      .parameters = {"g_K", "g_Na", "g_L", "E_K", "E_Na", "E_L", "initV", "initn", "initm", "inith"},
      .required = 6, .states = {"V", "V_before", "n", "m", "h"}, .state_count = 5, .constant_count = 7,
      .longest_step = 1e-5, .cost = 150, .prepare = hodgkin_huxley2_prepare);

PREPARE(hodgkin_huxley) {
    hodgkin_huxley2_prepare((const double[]){36, 120, 0.3, -77, 50, -54.387, p[3], p[0], p[1], p[2]}, h, c, s);
}
MODEL(hodgkin_huxley, "HodgkinHuxley", .dialect = HD_SIM_DRIVER, .flags = HD_SIM_SPIKES,
      .parameters = {"n", "m", "h", "initV"}, .required = 3, .states = {"V", "V_before", "n", "m", "h"},
      .state_count = 5, .constant_count = 7, .longest_step = 1e-5, .cost = 150,
      .prepare = hodgkin_huxley_prepare);

PREPARE(connor_stevens) {
    c[0] = h;
    s[0] = s[1] = given_or(p[5], -65);
    for (int i = 0; i < 5; i++)
        s[2 + i] = p[i];
}
MODEL(connor_stevens, "ConnorStevens", .dialect = HD_SIM_DRIVER, .flags = HD_SIM_SPIKES,
      .parameters = {"n", "m", "h", "a", "b", "initV"}, .required = 5,
      .states = {"V", "V_before", "n", "m", "h", "a", "b"}, .state_count = 7, .constant_count = 1,
      .longest_step = 1e-5, .cost = 400, .prepare = connor_stevens_prepare);

/* Synapses. One that spikes drive is given an x of 0 or 1. */

PREPARE(as_given) {
    for (int i = 0; i < HD_SIM_SYNAPSE_PARAMETERS; i++)
        c[i] = p[i];
}

MODEL(dummy, "DummySynapse", .dialect = HD_SIM_2015, .cost = 14, .prepare = as_given_prepare);

PREPARE(alpha) {
    c[0] = h, c[1] = p[0] * p[1], c[2] = p[0] + p[1], c[3] = p[2];
}
/* The recurrence has the poles 1 + u, for the roots of u^3 + u^2 + s u + q. If all are real and in (0, 1), its
 * answer to a spike is never negative, so the clamp never acts. */
static inline bool alpha_linearise(const double *p, double h, hd_sim_cascade *cascade) {
    double s = h * (p[0] + p[1]), q = h * h * p[0] * p[1], u = -1;
    if (!(0 < q && q < s && s < 1.0 / 3 && s * s - 4 * s * s * s - 4 * q - 27 * q * q + 18 * s * q >= 0))
        return false;
    for (double before = -2; u > before;) { /* Newton's method climbs to the lowest root */
        before = u;
        u -= (((u + 1) * u + s) * u + q) / ((3 * u + 2) * u + s);
    }
    double product = -q / u, half_sum = (s - product) / u / 2, gap = half_sum * half_sum - product;
    double middle = half_sum - sqrt(fmax(gap, 0));
    *cascade = (hd_sim_cascade){{1 + u, 1 + middle, 1 + product / middle}, h * p[0] * p[1] * p[2], 1};
    return gap >= 0 && fabs(u + 2 * half_sum + 1) < 1e-14;
}
MODEL(alpha_2015, "AlphaSynapse", .dialect = HD_SIM_2015, .flags = HD_SIM_SPIKES,
      .parameters = {"ar", "ad", "gmax"}, .required = 3, .state_count = 3, .constant_count = 4, .cost = 20,
      .prepare = alpha_prepare, .linearise = alpha_linearise);
MODEL(alpha_driver, "AlphaSynapse", .dialect = HD_SIM_DRIVER, .flags = HD_SIM_SPIKES,
      .parameters = {"ar", "ad", "gmax"}, .required = 3, .state_count = 3, .constant_count = 4,
      .longest_step = HD_SIM_SYNAPSE_STEP, .cost = 20, .prepare = alpha_prepare, .linearise = alpha_linearise);

PREPARE(saturating) {
    c[0] = h, c[1] = 1 / p[0], c[2] = p[1], c[3] = p[2];
}
MODEL(saturating, "ExpSynapse", .dialect = HD_SIM_2015, .flags = HD_SIM_SPIKES,
      .parameters = {"tau", "a", "gmax"}, .required = 3, .state_count = 1, .constant_count = 4, .cost = 16,
      .prepare = saturating_prepare);

PREPARE(decaying) {
    c[0] = exp(-h / p[0]), c[1] = p[1];
}
static inline bool decaying_linearise(const double *p, double h, hd_sim_cascade *cascade) {
    *cascade = (hd_sim_cascade){{exp(-h / p[0])}, p[1], 0};
    return cascade->decay[0] <= 1;
}
MODEL(ampa, "SynapseAMPA", .dialect = HD_SIM_DRIVER, .flags = HD_SIM_SPIKES, .parameters = {"st", "gmax"},
      .required = 2, .state_count = 1, .constant_count = 2, .longest_step = HD_SIM_SYNAPSE_STEP, .cost = 14,
      .prepare = decaying_prepare, .linearise = decaying_linearise);
MODEL(gaba, "SynapseGABA", .dialect = HD_SIM_DRIVER, .flags = HD_SIM_SPIKES, .parameters = {"st", "gmax"},
      .required = 2, .state_count = 1, .constant_count = 2, .longest_step = HD_SIM_SYNAPSE_STEP, .cost = 14,
      .prepare = decaying_prepare, .linearise = decaying_linearise);

PREPARE(nmda) {
    c[0] = exp(-h / p[0]), c[1] = p[2], c[2] = p[1] / 3.57;
}
MODEL(nmda, "SynapseNMDA", .dialect = HD_SIM_DRIVER, .flags = HD_SIM_SPIKES | HD_SIM_READS_VOLTAGE,
      .parameters = {"st", "Mg", "gmax"}, .required = 3, .state_count = 1, .constant_count = 3,
      .longest_step = HD_SIM_SYNAPSE_STEP, .cost = 55, .prepare = nmda_prepare);

MODEL(power_2015, "power_gpot_gpot", .dialect = HD_SIM_2015, .flags = HD_SIM_NEEDS_DELAY,
      .parameters = {"threshold", "slope", "power", "saturation"}, .required = 4, .constant_count = 4,
      .cost = 25, .prepare = as_given_prepare);
MODEL(power_driver, "PowerGPotGPot", .dialect = HD_SIM_DRIVER,
      .parameters = {"threshold", "slope", "power", "saturation"}, .required = 4, .constant_count = 4,
      .cost = 25, .prepare = as_given_prepare);

PREPARE(sigmoid_2015) {
    c[0] = p[0], c[1] = p[1], c[2] = -2 / p[2], c[3] = 0;
}
MODEL(sigmoid_2015, "power_gpot_gpot_sig", .dialect = HD_SIM_2015, .flags = HD_SIM_NEEDS_DELAY,
      .parameters = {"threshold", "slope", "saturation", "power"}, .required = 3, .constant_count = 4,
      .cost = 45, .prepare = sigmoid_2015_prepare);
PREPARE(sigmoid_driver) {
    c[0] = p[0], c[1] = p[3] * p[2], c[2] = -4 * p[1], c[3] = 2;
}
MODEL(sigmoid_driver, "SigmoidSynapse", .dialect = HD_SIM_DRIVER,
      .parameters = {"threshold", "slope", "gmax", "scale"}, .required = 4, .constant_count = 4, .cost = 45,
      .prepare = sigmoid_driver_prepare);

/* Each model and its update. The relay and the dummy come first. */
#define HD_SIM_NEURONS(X)                                                                                      \
    X(relay, relay)                                                                                            \
    X(leaky_2015, leaky)                                                                                       \
    X(leaky_bias, leaky)                                                                                       \
    X(leaky_driver, leaky)                                                                                     \
    X(refractory, refractory)                                                                                  \
    X(morris_lecar_2015, morris_lecar)                                                                         \
    X(morris_lecar_copy, morris_lecar)                                                                         \
    X(morris_lecar_a, morris_lecar)                                                                            \
    X(morris_lecar_driver, morris_lecar)                                                                       \
    X(hodgkin_huxley, hodgkin_huxley)                                                                          \
    X(hodgkin_huxley2, hodgkin_huxley)                                                                         \
    X(connor_stevens, connor_stevens)

#define HD_SIM_SYNAPSES(X)                                                                                     \
    X(dummy, dummy)                                                                                            \
    X(alpha_2015, alpha)                                                                                       \
    X(alpha_driver, alpha)                                                                                     \
    X(saturating, saturating)                                                                                  \
    X(ampa, decaying)                                                                                          \
    X(gaba, decaying)                                                                                          \
    X(nmda, nmda)                                                                                              \
    X(power_2015, power_law)                                                                                   \
    X(power_driver, power_law)                                                                                 \
    X(sigmoid_2015, sigmoid)                                                                                   \
    X(sigmoid_driver, sigmoid)

#endif
