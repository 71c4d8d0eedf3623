#include "sim/placement.h"

#include <math.h>

enum { BLOCK = HD_SIM_BLOCK };

/* The costliest LPU that is left goes to the rank with the least work. */
static hd_status deal_lpus(const hd_sim *sim, hd_sim_engine *engine, const double *costs, hd_error **err) {
    hd_sim_placement *p = engine->placement;
    size_t ranks = p->ranks->info.ranks;
    double *work = hd_sim_engine_alloc(engine, (int64_t)(sim->lpu_count + ranks), sizeof *work);
    if (!work)
        return hd_fail_memory(err);
    double *loads = work + sim->lpu_count;
    for (size_t i = 0; i < sim->cell_count; i++) {
        int32_t tile = engine->tile_of[engine->slot_of[i] / BLOCK];
        work[sim->cells[i].lpu] += costs[tile] / engine->tiles[tile].count;
    }
    for (size_t dealt = 0; dealt < sim->lpu_count; dealt++) {
        size_t lpu = 0, rank = 0;
        for (size_t i = 1; i < sim->lpu_count; i++)
            lpu = work[i] > work[lpu] ? i : lpu;
        for (size_t i = 1; i < ranks; i++)
            rank = loads[i] < loads[rank] ? i : rank;
        p->lpu_ranks[lpu] = (int32_t)rank;
        loads[rank] += work[lpu], work[lpu] = -1;
    }
    if (ranks > sim->lpu_count)
        hd_warn(sim->context, "an LPU runs on one rank, so %zu of the %zu ranks have none; start fewer",
                ranks - sim->lpu_count, ranks);
    return HD_OK;
}

hd_status hd_sim_place(const hd_sim *sim, hd_sim_engine *engine, double *costs, hd_error **err) {
    hd_ranks *ranks = hd_ranks_of(sim->context);
    if (!ranks)
        return HD_OK;
    hd_sim_placement *p = engine->placement = hd_sim_engine_alloc(engine, 1, sizeof *p);
    if (!p)
        return hd_fail_memory(err);
    p->ranks = ranks, p->rank = (int32_t)ranks->info.rank;
    p->lpu_ranks = hd_sim_engine_alloc(engine, (int64_t)sim->lpu_count, sizeof *p->lpu_ranks);
    p->slot_ranks = hd_sim_engine_alloc(engine, engine->slots, sizeof *p->slot_ranks);
    p->steps_tile = hd_sim_engine_alloc(engine, (int64_t)engine->tile_count, sizeof *p->steps_tile);
    p->fired = hd_sim_engine_alloc(engine, engine->slots, sizeof *p->fired);
    if (!p->lpu_ranks || !p->slot_ranks || !p->steps_tile || !p->fired)
        return hd_fail_memory(err);
    HD_TRY(deal_lpus(sim, engine, costs, err));
    for (int64_t slot = 0; slot < engine->slots; slot++) {
        int32_t cell = engine->cell_of[slot]; /* padding goes with the cell before it */
        p->slot_ranks[slot] = cell >= 0 ? p->lpu_ranks[sim->cells[cell].lpu] : p->slot_ranks[slot - 1];
        p->steps_tile[engine->tile_of[slot / BLOCK]] |= p->slot_ranks[slot] == p->rank;
    }
    for (size_t i = 0; i < engine->tile_count; i++)
        costs[i] *= p->steps_tile[i];
    return hd_sim_find_routes(sim, engine, err);
}

/* A kernel notes only the first, so another rank's cell may have hidden one of these. -1 if there is none. */
static int32_t first_own_nan(const hd_sim_engine *engine, const hd_sim_part *part) {
    for (const hd_sim_tile *tile = engine->tiles + part->first_tile; tile < engine->tiles + part->end_tile;
         tile++)
        for (int32_t slot = tile->first; slot < tile->first + tile->count; slot++) {
            double sum = 0;
            for (int64_t i = 0; i < hd_sim_neuron_models[tile->model]->state_count; i++)
                sum += hd_sim_state_of(engine, slot)[i * BLOCK];
            if (isnan(sum) && hd_sim_is_here(engine, slot))
                return slot;
        }
    return -1;
}

void hd_sim_keep_own(const hd_sim_engine *engine, const hd_sim_part *part, hd_sim_step *step) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < step->fired_count; i++)
        if (hd_sim_is_here(engine, (int32_t)step->fired[i]))
            step->fired[kept++] = step->fired[i];
    step->fired_count = kept;
    if (step->first_nan >= 0 && !hd_sim_is_here(engine, step->first_nan))
        step->first_nan = first_own_nan(engine, part);
}

/* Of so many rows, `stride` apart, with a lane for each cell of the block that begins at this slot. */
static void clear_lanes(const hd_sim_engine *engine, int64_t slot, double *rows, int64_t count,
                        int64_t stride) {
    for (int lane = 0; lane < BLOCK; lane++)
        for (int64_t row = 0; row < count && !hd_sim_is_here(engine, (int32_t)slot + lane); row++)
            rows[row * stride + lane] = 0;
}

static void clear_others_in_tile(const hd_sim_engine *engine, const hd_sim_tile *tile) {
    int64_t step = hd_sim_state_step(hd_sim_neuron_models[tile->model]), round = 0;
    for (int64_t block = 0; block < hd_ceil_div(tile->count, BLOCK); block++) {
        int64_t slot = tile->first + block * BLOCK;
        clear_lanes(engine, slot, tile->states + block * step, step / BLOCK, BLOCK);
        clear_lanes(engine, slot, engine->history + slot, engine->history_depth, engine->slots);
        clear_lanes(engine, slot, engine->currents + slot, 1, 0);
        clear_lanes(engine, slot, engine->spike_counts + slot, 1, 0);
        for (int64_t end = round + tile->depths[block]; round < end; round++) {
            clear_lanes(engine, slot, tile->channels + round * 3 * BLOCK, 3, BLOCK);
            clear_lanes(engine, slot, engine->inbox + tile->inbox + round * BLOCK, engine->inbox_depth,
                        engine->inbox_width);
        }
    }
    for (const hd_sim_batch *batch = tile->batches; batch < tile->batches + tile->batch_count; batch++)
        for (int64_t i = 0, states = hd_sim_synapse_models[batch->model]->state_count; i < batch->rounds; i++) {
            int64_t slot = tile->first + batch->blocks[i] * BLOCK;
            clear_lanes(engine, slot, batch->states + i * states * BLOCK, states, BLOCK);
            if (batch->from_spikes)
                clear_lanes(engine, slot, engine->inbox + batch->inbox + i * BLOCK, engine->inbox_depth,
                            engine->inbox_width);
        }
}

/* Each number has one owner, so a sum of the bits moves it exactly. */
hd_status hd_sim_gather_state(const hd_sim_engine *engine, hd_error **err) {
    if (!engine->placement)
        return HD_OK;
    if (!engine->placement->ranks->transport)
        return hd_fail(err, HD_E_ARGUMENT, "the other ranks have left, and their LPUs' state with them");
    for (size_t i = 0; i < engine->tile_count; i++)
        clear_others_in_tile(engine, &engine->tiles[i]);
    return hd_ranks_sum(engine->placement->ranks, HD_INT64, engine->state, (size_t)engine->state_size, err);
}
