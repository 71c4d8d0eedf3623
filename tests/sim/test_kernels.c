/* Each instruction set's simulator kernel against the portable one, for every model and every path through a
 * tile. tests/emulated builds this for the sets that this processor lacks. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "cpu/backend.h"
#include "sim/gpu/tables.h"
#include "sim/kernels.h"
#include "support/testing.h"

enum { BLOCK = HD_SIM_BLOCK, TILE = HD_SIM_TILE, BLOCKS = HD_SIM_TILE_BLOCKS, PASSES = 3, NO_BATCH = -1 };

typedef struct arrangement {
    int neuron, synapse, cells, substeps, steps_a_pass;
} arrangement;

/* All that a kernel writes. */
typedef struct outcome {
    double states[TILE * (HD_SIM_STATES + 1)], channels[TILE * 3], synapses[TILE * HD_SIM_STATES];
    double history[TILE * 3], spikes[TILE];
} outcome;

static void draw(double *values, size_t count, uint64_t key, double low, double high) {
    for (size_t i = 0; i < count; i++)
        values[i] = low + (high - low) * hd_random_uniform(key, i);
}

/* Gives the lanes of a block different parameters, and all blocks the same ones. */
static void prepare(const hd_sim_model *model, int64_t state_step, double *constants, double *states) {
    for (int cell = 0; cell < TILE; cell++) {
        double p[HD_SIM_PARAMETERS], c[HD_SIM_CONSTANTS] = {0}, s[HD_SIM_STATES] = {0};
        int lane = cell % BLOCK;
        draw(p, HD_COUNT(p), (uint64_t)lane, 0.3, 0.9);
        if (model->prepare)
            model->prepare(p, 1e-3, c, s);
        for (int i = 0; i < model->constant_count; i++)
            constants[i * BLOCK + lane] = c[i];
        for (int i = 0; i < model->state_count; i++)
            states[cell / BLOCK * state_step + i * BLOCK + lane] = s[i];
    }
}

static hd_sim_batch make_batch(int model_number, outcome *out) {
    static uint8_t blocks[BLOCKS];
    static hd_sim_taps taps[BLOCKS];
    static double constants[TILE * (HD_SIM_CONSTANTS + 2)];
    const hd_sim_model *model = hd_sim_synapse_models[model_number];
    const size_t each = (size_t)(model->constant_count + 2) * BLOCK;
    draw(constants, each, 1, 0.1, 1);
    prepare(model, model->state_count * BLOCK, constants, out->synapses);
    for (int round = 0; round < BLOCKS; round++) {
        blocks[round] = (uint8_t)round;
        memmove(constants + round * each, constants, each * sizeof *constants);
        for (int lane = 0; lane < BLOCK; lane++) {
            taps[round].source[lane] = (int32_t)hd_random_below(2, round * BLOCK + lane, TILE) - TILE;
            taps[round].voltage[lane] = (int32_t)hd_random_below(3, round * BLOCK + lane, TILE) - TILE;
            taps[round].onset[lane] = lane % 3;
        }
    }
    return (hd_sim_batch){model_number,           .rounds = BLOCKS,        .substeps = 2,
                          .inbox = TILE,          .last_onset = 2,         .blocks = blocks,
                          .constants = constants, .states = out->synapses, .taps = taps};
}

static void simulate(const hd_sim_kernels *kernels, arrangement a, outcome *out) {
    static double constants[BLOCK * HD_SIM_CONSTANTS], held[TILE], inbox[HD_SIM_PAIR][2 * TILE];
    static hd_sim_sums sums[HD_SIM_PAIR];
    uint32_t fired[HD_SIM_PAIR][TILE];
    const hd_sim_model *model = hd_sim_neuron_models[a.neuron];
    memset(out, 0, sizeof *out);
    prepare(model, hd_sim_state_step(model), constants, out->states);
    draw(held, TILE, 4, -2, 2);
    draw(out->history, HD_COUNT(out->history), 5, 0, 2);

    hd_sim_kinetics law;
    const hd_sim_kinetics *laws[BLOCKS];
    draw((double *)&law, sizeof law / sizeof(double), 6, 0.1, 0.5);
    hd_sim_batch batch = a.synapse == NO_BATCH ? (hd_sim_batch){0} : make_batch(a.synapse, out);
    hd_sim_tile tile = {a.neuron,
                        .count = a.cells,
                        .substeps = a.substeps,
                        .channel_substeps = a.substeps,
                        .constants = constants,
                        .states = out->states,
                        .publishes = a.synapse != NO_BATCH,
                        .holds = true,
                        .kinetics = laws,
                        .channels = out->channels,
                        .is_uniform = a.cells == TILE,
                        .batches = &batch,
                        .batch_count = a.synapse != NO_BATCH};
    for (int block = 0; block < BLOCKS; block++)
        tile.depths[block] = 1, laws[block] = &law;

    for (int first = 0; first < PASSES * a.steps_a_pass; first += a.steps_a_pass) {
        hd_sim_step steps[HD_SIM_PAIR];
        for (int k = 0; k < a.steps_a_pass; k++) {
            int number = first + k;
            draw(inbox[k], HD_COUNT(inbox[k]), 7 + (uint64_t)number, 0, 1);
            steps[k] =
                (hd_sim_step){number, inbox[k], out->history, number % 3 * TILE, 3 * TILE, fired[k], 0, -1};
        }
        kernels->advance(&tile, steps, a.steps_a_pass, held, sums, false);
        for (int k = 0; k < a.steps_a_pass; k++) {
            assert_int_equal(steps[k].first_nan, -1);
            for (uint32_t i = 0; i < steps[k].fired_count; i++)
                out->spikes[fired[k][i]] += 1 << (first + k);
        }
    }
}

/* Gives whether any cell fired. */
static bool compare(const char *set, arrangement a) {
    static outcome ours, portable;
    simulate(hd_sim_kernels_for(set), a, &ours);
    simulate(&hd_sim_kernels_portable, a, &portable);
    const double *got = (const double *)&ours, *wanted = (const double *)&portable;
    for (size_t i = 0; i < sizeof ours / sizeof *got; i++)
        if (!(fabs(got[i] - wanted[i]) <= 1e-11 * (1 + fabs(wanted[i]))))
            fail_msg("%s: neuron %d, synapse %d, %d cells: number %zu is %.17g, not %.17g\n", set, a.neuron,
                     a.synapse, a.cells, i, got[i], wanted[i]);
    bool fired = false;
    for (int cell = 0; cell < TILE; cell++)
        fired |= ours.spikes[cell] > 0;
    return fired;
}

static void every_set_agrees(void **state) {
    (void)state;
    static const char *const sets[] = {"avx512", "avx2", "neon", "portable"};
    int firing = 0;
    for (size_t i = 0; i < HD_COUNT(sets); i++) {
        const hd_backend *backend;
        if (hd_cpu_backend(sets[i], &backend, NULL) != HD_OK)
            continue;
        for (int neuron = 0; hd_sim_neuron_models[neuron]; neuron++) {
            firing += compare(sets[i], (arrangement){neuron, NO_BATCH, TILE, 1, 2});
            firing += compare(sets[i], (arrangement){neuron, NO_BATCH, 45, 1, 2});
            firing += compare(sets[i], (arrangement){neuron, NO_BATCH, 45, 3, 1});
            for (int synapse = 0; hd_sim_synapse_models[synapse]; synapse++)
                firing += compare(sets[i], (arrangement){neuron, synapse, 45, 1, 1 + synapse % 2});
        }
    }
    assert_true(firing > 0);
}

static void assert_fit(const hd_sim_model *const models[], int64_t constants, int64_t states) {
    for (; *models; models++)
        if ((*models)->constant_count > hd_min(constants, HD_SIM_CONSTANTS) ||
            (*models)->state_count > hd_min(states, HD_SIM_STATES))
            fail_msg("%s has too many constants or states; raise the caps in gpu/tables.h and model.h",
                     (*models)->name);
}

/* The kernels keep a model's numbers in arrays of a fixed size. */
static void every_model_fits_the_kernels(void **state) {
    (void)state;
    assert_fit(hd_sim_neuron_models, HD_SIM_GPU_CONSTANTS, HD_SIM_GPU_STATES);
    assert_fit(hd_sim_synapse_models, HD_SIM_GPU_SYNAPSE_CONSTANTS, HD_SIM_GPU_SYNAPSE_STATES);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(every_set_agrees), TEST(every_model_fits_the_kernels)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
