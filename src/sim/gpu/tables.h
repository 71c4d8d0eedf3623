/* The engine's layout as a GPU's kernels read it. Pointers have become places in three arrays: the state, which
 * is the engine's own, the constants, and the integers. */
#ifndef HD_SIM_GPU_TABLES_H
#define HD_SIM_GPU_TABLES_H

#include <stdint.h>

/* The equations of updates.h. Models that share them share a kernel's code. */
#define HD_SIM_NEURON_UPDATES(X)                                                                               \
    X(relay) X(leaky) X(refractory) X(morris_lecar) X(hodgkin_huxley) X(connor_stevens)
#define HD_SIM_SYNAPSE_UPDATES(X) X(dummy) X(alpha) X(saturating) X(decaying) X(nmda) X(power_law) X(sigmoid)
#define HD_SIM_UPDATE_NUMBER(update) HD_SIM_UPDATE_##update,
enum { HD_SIM_NEURON_UPDATES(HD_SIM_UPDATE_NUMBER) HD_SIM_SYNAPSE_UPDATES(HD_SIM_UPDATE_NUMBER) };

enum { HD_SIM_GPU_THREADS = 128, HD_SIM_GPU_LANES = 8, HD_SIM_GPU_WORD = 32 };
enum {
    HD_SIM_GPU_CONSTANTS = 12,
    HD_SIM_GPU_STATES = 7,
    HD_SIM_GPU_SYNAPSE_CONSTANTS = 4,
    HD_SIM_GPU_SYNAPSE_STATES = 3
};

/* What neurons and synapses both have. */
typedef struct hd_sim_gpu_model {
    int64_t constants, states, inbox, substeps;
    int32_t update, constant_count, state_count, rounds;
} hd_sim_gpu_model;

/* A block of cells. Its rounds are those of its channels. */
typedef struct hd_sim_gpu_block {
    hd_sim_gpu_model model;
    int64_t channels, channel_substeps;
    int64_t laws; /* for each round, where its hd_sim_kinetics lie in the constants, in units of their lanes */
    int64_t voltages; /* or -1 */
    int32_t first_run, end_run, live_lanes, has_aggregator, is_fused, publishes;
} hd_sim_gpu_block;

/* The rounds of one batch that end in one block. */
typedef struct hd_sim_gpu_run {
    hd_sim_gpu_model model;
    int64_t taps, last_onset;
    int32_t takes_spikes, is_spike_driven, is_current, reads_voltage;
} hd_sim_gpu_run;

/* One window. A burst is the run of windows between two waits for the GPU. */
typedef struct hd_sim_gpu_window {
    int64_t first_step, inbox, history, inbox_width, every;
    int64_t feeds;         /* for each slot, its column of the varying input, or -1 */
    int64_t sample_starts; /* for each slot, where its columns of the samples begin */
    int64_t sample_columns, sample_count;
    int64_t steps_to_sample;     /* from first_step to the next step that is sampled... */
    int32_t sample_row;          /* ...which goes to this row of the burst's */
    int32_t steps, steps_before; /* the second in this burst */
    int32_t slots, words, fed_count, is_fed;
    int32_t inbox_row, inbox_depth, history_row, history_depth;
} hd_sim_gpu_window;

#endif
