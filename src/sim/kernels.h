/* The contract of the simulator's kernels, which micro/ compiles once for each instruction set.
 *
 * Cells of one model lie in blocks of eight, and blocks in tiles. A tile owns the synapses that end in it, laid
 * out in rounds: a round holds at most one synapse for each cell of a block, so summing needs no scatter. Each
 * array is [block or round][variable][8]. */
#ifndef HD_SIM_KERNELS_H
#define HD_SIM_KERNELS_H

#include "sim/model.h"

enum { HD_SIM_BLOCK = 8, HD_SIM_TILE_BLOCKS = 32, HD_SIM_TILE = HD_SIM_BLOCK * HD_SIM_TILE_BLOCKS };
enum { HD_SIM_PAIR = 2 }; /* the most steps in one pass */

/* For a round of merged synapses, or channels. Their output y adds y * (drive - conductance * V). */
typedef struct hd_sim_kinetics {
    double decay[3][HD_SIM_BLOCK], conductance[HD_SIM_BLOCK], drive[HD_SIM_BLOCK];
} hd_sim_kinetics;

/* Where a round reads the history: cell - lag * width, from the current row. Before its onset, y is 0. */
typedef struct hd_sim_taps {
    int32_t source[HD_SIM_BLOCK], voltage[HD_SIM_BLOCK], onset[HD_SIM_BLOCK];
} hd_sim_taps;

/* Rounds of synapses that keep their own state. */
typedef struct hd_sim_batch {
    int model;
    bool from_spikes, is_current;
    int64_t rounds, substeps, inbox, last_onset;
    uint8_t *blocks;
    double *constants; /* the model's, then conductance and drive */
    double *states;
    hd_sim_taps *taps;
} hd_sim_batch;

typedef struct hd_sim_tile {
    int model;
    int32_t first, count; /* its cells' slots */
    int64_t substeps, channel_substeps;
    int64_t constant_step; /* from block to block; 0 if all are alike */
    double *constants;
    double *states;        /* the model's, and for a Driver neuron its hidden Aggregator's current */
    bool publishes, holds; /* whether its potentials go to the history, and whether it has a held current */
    int32_t *voltages;     /* for relays: taps on the V of Aggregators */

    int32_t depths[HD_SIM_TILE_BLOCKS]; /* the rounds of channels in each block */
    const hd_sim_kinetics **kinetics;
    double *channels;
    int64_t inbox;
    bool is_uniform; /* it is full, and its blocks have the same constants and the same one round */

    hd_sim_batch *batches;
    size_t batch_count;
} hd_sim_tile;

/* What reaches a tile in one step. The neuron's input is current + drive - conductance * V. */
typedef struct hd_sim_sums {
    double current[HD_SIM_TILE], drive[HD_SIM_TILE], conductance[HD_SIM_TILE];
} hd_sim_sums;

/* One step, as one thread sees it. */
typedef struct hd_sim_step {
    int64_t number;
    double *inbox;   /* what spikes bring at this step; it is zeroed as it is read */
    double *history; /* a ring of rows of potentials */
    int32_t row, history_size;
    uint32_t *fired; /* slots, ascending */
    uint32_t fired_count;
    int32_t first_nan; /* a slot, or -1 */
} hd_sim_step;

typedef struct hd_sim_kernels {
    /* Advances a tile through one or two steps. held goes by slot. sums has one for each step, of which the
     * caller has set the currents if `fed`. */
    void (*advance)(const hd_sim_tile *tile, hd_sim_step *steps, int count, const double *held,
                    hd_sim_sums *sums, bool fed);
} hd_sim_kernels;

extern const hd_sim_kernels hd_sim_kernels_portable, hd_sim_kernels_avx2, hd_sim_kernels_avx512,
    hd_sim_kernels_neon;
const hd_sim_kernels *hd_sim_kernels_for(const char *instruction_set);

static inline bool hd_sim_has_aggregator(const hd_sim_model *model) {
    return model->dialect == HD_SIM_DRIVER;
}

/* Whether a tile's channels and neurons take one pass, which adds the current to the drive first and not last.
 */
static inline bool hd_sim_is_fused(const hd_sim_model *model, const hd_sim_tile *tile) {
    return model->flags & HD_SIM_LIGHT && tile->substeps == 1 && tile->channel_substeps == 1;
}

static inline int64_t hd_sim_state_step(const hd_sim_model *model) {
    return (model->state_count + hd_sim_has_aggregator(model)) * HD_SIM_BLOCK;
}

#endif
