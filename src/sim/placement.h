/* LPUs on ranks. Every rank lays the whole circuit out alike, so neither a result nor a checkpoint depends on
 * their number, but it steps only the tiles that hold cells of its own LPUs, and keeps only the events that end
 * in those. What a shared tile computes for another rank's cells is never used. */
#ifndef HD_SIM_PLACEMENT_H
#define HD_SIM_PLACEMENT_H

#include "comm/ranks.h"
#include "sim/engine.h"

/* The output ports that one rank sends another: a double for each graded one, then a byte for each spike. */
typedef struct hd_sim_route {
    hd_transfer transfer;
    const int32_t *slots;
    int64_t graded, spiking;
} hd_sim_route;

typedef struct hd_sim_placement {
    hd_ranks *ranks;
    int32_t rank, *lpu_ranks, *slot_ranks;
    bool *steps_tile;
    hd_sim_route *routes; /* those that arrive come first */
    size_t route_count;
    uint8_t *fired; /* for each slot; zeros between steps */
    hd_buffer parcel;
} hd_sim_placement;

/* placement.c. Sets engine->placement if the context has ranks, and zeroes the costs of the tiles that this one
 * leaves out. */
hd_status hd_sim_place(const hd_sim *sim, hd_sim_engine *engine, double *costs, hd_error **err);
/* Drops from a step the spikes and the NaN of other ranks' cells. */
void hd_sim_keep_own(const hd_sim_engine *engine, const hd_sim_part *part, hd_sim_step *step);
/* Collective. Gives each rank the others' state. */
hd_status hd_sim_gather_state(const hd_sim_engine *engine, hd_error **err);

static inline hd_ranks *hd_sim_ranks(const hd_sim_engine *engine) {
    return engine->placement ? engine->placement->ranks : NULL;
}

static inline bool hd_sim_is_here(const hd_sim_engine *engine, int32_t slot) {
    return !engine->placement || engine->placement->slot_ranks[slot] == engine->placement->rank;
}

/* exchange.c */
hd_status hd_sim_find_routes(const hd_sim *sim, hd_sim_engine *engine, hd_error **err);
/* After a window of one step, while no thread runs. */
hd_status hd_sim_exchange_ports(const hd_sim_engine *engine, int64_t window, int64_t step, hd_error **err);
/* Collective. Brings the spikes and the samples of these steps to rank 0. */
hd_status hd_sim_collect_results(hd_sim_engine *engine, int64_t steps, hd_error **err);

#endif
