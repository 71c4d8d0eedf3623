/* Cells into tiles, and tiles into parts. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/limit.h"
#include "base/random.h"
#include "sim/gpu/circuit.h"
#include "sim/inputs.h"
#include "sim/placement.h"

enum { BLOCK = HD_SIM_BLOCK, HEAVY_TILE = 8 * BLOCK };
/* A window of less work than this is over before another core has heard of it. */
static const double LEAST_CYCLES_A_PART = 4000;
/* A thread does so much in the time that it takes to launch a window's two kernels, about 10 microseconds. */
static const double CYCLES_OF_A_LAUNCH = 30000;

static void *allocate(hd_sim_engine *engine, int64_t count, size_t size, bool in_huge_pages) {
    int64_t bytes;
    if (!hd_checked_mul(count, (int64_t)size, &bytes) ||
        !HD_RESERVE(engine->blocks, engine->block_capacity, engine->block_count + 1))
        return NULL;
    /* Slack on both sides keeps what two threads write out of one pair of cache lines. */
    const int64_t line = 2 * HD_ALIGNMENT, huge_page = 2 << 20;
    size_t whole =
        (size_t)hd_round_up(bytes + 2 * line, in_huge_pages && bytes >= huge_page / 8 ? huge_page : line);
    char *block = engine->blocks[engine->block_count] = hd_alloc_aligned(whole);
    if (!block)
        return NULL;
    engine->block_count++;
    return (char *)memset(block, 0, whole) + (line - (int64_t)((uintptr_t)block % line));
}

void *hd_sim_engine_alloc(hd_sim_engine *engine, int64_t count, size_t size) {
    return allocate(engine, count, size, false);
}

void *hd_sim_engine_alloc_scattered(hd_sim_engine *engine, int64_t count, size_t size) {
    return allocate(engine, count, size, true);
}

void hd_sim_engine_release(hd_sim_engine *engine) {
    if (!engine)
        return;
    hd_sim_gpu_release(engine->gpu);
    for (size_t i = 0; i < engine->part_count; i++)
        hd_free(engine->parts[i].log);
    if (engine->placement)
        hd_buffer_free(&engine->placement->parcel);
    for (size_t i = 0; i < engine->block_count; i++)
        hd_free(engine->blocks[i]);
    hd_free(engine->blocks);
    hd_free(engine);
}

double *hd_sim_state_of(const hd_sim_engine *engine, int32_t slot) {
    const hd_sim_tile *tile = &engine->tiles[engine->tile_of[slot / BLOCK]];
    return tile->states + (slot - tile->first) / BLOCK * hd_sim_state_step(hd_sim_neuron_models[tile->model]) +
           slot % BLOCK;
}

typedef struct ranked {
    int32_t model, cell;
    int64_t rounds;
} ranked;

/* Cells with as many rounds share a block, so that few lanes are idle. */
static int compare_ranks(const void *left, const void *right) {
    const ranked *a = left, *b = right;
    return a->model != b->model     ? a->model - b->model
           : a->rounds != b->rounds ? (a->rounds < b->rounds ? -1 : 1)
                                    : a->cell - b->cell;
}

static hd_status make_tiles(const hd_sim *sim, hd_sim_engine *engine, const ranked *order, hd_error **err) {
    int64_t cells = (int64_t)sim->cell_count, most_slots = cells + HD_SIM_MOST_MODELS * BLOCK;
    engine->slot_of = hd_sim_engine_alloc(engine, cells, sizeof(int32_t));
    engine->cell_of = hd_sim_engine_alloc(engine, most_slots, sizeof(int32_t));
    engine->tile_of = hd_sim_engine_alloc(engine, most_slots / BLOCK, sizeof(int32_t));
    engine->tiles = hd_sim_engine_alloc(engine, cells / HEAVY_TILE + HD_SIM_MOST_MODELS, sizeof(hd_sim_tile));
    if (!engine->slot_of || !engine->cell_of || !engine->tile_of || !engine->tiles)
        return hd_fail_memory(err);
    memset(engine->cell_of, -1, (size_t)most_slots * sizeof(int32_t));
    hd_sim_tile *tile = NULL;
    for (int64_t i = 0; i < cells; i++) {
        const hd_sim_model *model = hd_sim_neuron_models[order[i].model];
        if (!tile || tile->model != order[i].model ||
            tile->count == (model->flags & HD_SIM_LIGHT ? HD_SIM_TILE : HEAVY_TILE)) {
            tile = &engine->tiles[engine->tile_count++];
            *tile = (hd_sim_tile){
                order[i].model, (int32_t)engine->slots, .substeps = hd_sim_substeps(model, sim->dt),
                .channel_substeps = model->dialect == HD_SIM_2015 ? 1 : hd_sim_synapse_substeps(sim->dt)};
        }
        int32_t slot = tile->first + tile->count++;
        engine->slot_of[order[i].cell] = slot, engine->cell_of[slot] = order[i].cell;
        engine->tile_of[slot / BLOCK] = (int32_t)(tile - engine->tiles);
        engine->slots = hd_round_up(slot + 1, BLOCK);
        tile->publishes |= sim->cells[order[i].cell].published;
    }
    return HD_OK;
}

static hd_status place_cells(const hd_sim *sim, hd_sim_engine *engine, const hd_sim_wiring *wiring,
                             hd_error **err) {
    ranked *order = hd_alloc_array(sim->cell_count, sizeof *order);
    if (!order)
        return hd_fail_memory(err);
    for (int32_t i = 0; i < (int32_t)sim->cell_count; i++)
        order[i] = (ranked){sim->cells[i].model, i, hd_sim_wiring_rounds(wiring, i)};
    qsort(order, sim->cell_count, sizeof *order, compare_ranks);
    hd_status status = make_tiles(sim, engine, order, err);
    hd_free(order);
    if (status == HD_OK && engine->slots * engine->history_depth > INT32_MAX)
        return hd_fail(err, HD_E_UNSUPPORTED,
                       "a delay of %lld steps is too long for a circuit of this size; check its unit",
                       (long long)(engine->history_depth - engine->window));
    return status;
}

/* With no state yet, it only counts. */
static double *carve(hd_sim_engine *engine, int64_t count) {
    engine->state_size += count;
    return engine->state ? engine->state + engine->state_size - count : NULL;
}

static void carve_state(hd_sim_engine *engine) {
    engine->state_size = 0;
    for (hd_sim_tile *tile = engine->tiles; tile < engine->tiles + engine->tile_count; tile++)
        tile->states = carve(engine, hd_ceil_div(tile->count, BLOCK) *
                                         hd_sim_state_step(hd_sim_neuron_models[tile->model]));
    for (hd_sim_tile *tile = engine->tiles; tile < engine->tiles + engine->tile_count; tile++) {
        int64_t rounds = 0;
        for (int block = 0; block < HD_SIM_TILE_BLOCKS; block++)
            rounds += tile->depths[block];
        tile->channels = carve(engine, rounds * 3 * BLOCK);
        for (hd_sim_batch *batch = tile->batches; batch < tile->batches + tile->batch_count; batch++)
            batch->states =
                carve(engine, batch->rounds * hd_sim_synapse_models[batch->model]->state_count * BLOCK);
    }
    engine->inbox = carve(engine, engine->inbox_depth * engine->inbox_width);
    engine->history = carve(engine, engine->history_depth * engine->slots);
    engine->currents = carve(engine, engine->slots);
    engine->spike_counts = carve(engine, engine->slots);
}

/* A Driver neuron without initV shows 0 until its first step, whatever it starts from. */
static bool hides_first_potential(const hd_sim_model *model, const double *p) {
    return model->dialect == HD_SIM_DRIVER && !(model->flags & HD_SIM_STARTS_AT_REST) &&
           isnan(p[model->required]);
}

static hd_status fill_tile(const hd_sim *sim, hd_sim_engine *engine, hd_sim_tile *tile, hd_error **err) {
    const hd_sim_model *model = hd_sim_neuron_models[tile->model];
    int64_t padded = hd_round_up(tile->count, BLOCK), step = model->constant_count * BLOCK;
    if (!(tile->constants = hd_sim_engine_alloc(engine, padded / BLOCK * step, sizeof(double))))
        return hd_fail_memory(err);
    for (int32_t i = 0; i < padded; i++) {
        int32_t slot = tile->first + i; /* padding repeats the last cell */
        const hd_sim_cell *cell = &sim->cells[engine->cell_of[hd_min(slot, tile->first + tile->count - 1)]];
        double c[HD_SIM_CONSTANTS] = {0}, s[HD_SIM_STATES] = {0};
        model->prepare(cell->p, hd_sim_substep(model, sim->dt), c, s);
        for (int j = 0; j < model->constant_count; j++)
            tile->constants[i / BLOCK * step + j * BLOCK + i % BLOCK] = c[j];
        for (int j = 0; j < model->state_count; j++)
            hd_sim_state_of(engine, slot)[j * BLOCK] = s[j];
        for (int64_t row = 0; row < engine->history_depth; row++)
            engine->history[row * engine->slots + slot] = hides_first_potential(model, cell->p) ? 0 : s[0];
        engine->fingerprint = hd_hash_bytes(engine->fingerprint + (uint64_t)tile->model, c, sizeof c);
        if (cell->voltage < 0)
            continue;
        if (!tile->voltages) {
            if (!(tile->voltages = hd_sim_engine_alloc(engine, padded, sizeof(int32_t))))
                return hd_fail_memory(err);
            for (int j = 0; j < padded; j++) /* a relay with no conductance may read anything that is at rest */
                tile->voltages[j] = engine->slot_of[cell->voltage] - (int32_t)engine->slots;
        }
        tile->voltages[i] = engine->slot_of[cell->voltage] - (int32_t)engine->slots;
    }
    for (int64_t block = 1; block < padded / BLOCK; block++)
        if (memcmp((char *)tile->constants, (char *)(tile->constants + block * step),
                   (size_t)step * sizeof(double)) != 0)
            tile->constant_step = step;
    tile->is_uniform = tile->count == HD_SIM_TILE && tile->constant_step == 0;
    for (int block = 0; tile->is_uniform && block < HD_SIM_TILE_BLOCKS; block++)
        tile->is_uniform = tile->depths[block] == 1 && tile->kinetics[block] == tile->kinetics[0];
    return HD_OK;
}

static hd_status equip_part(hd_sim_engine *engine, hd_sim_part *part, hd_error **err) {
    int64_t cells = 0;
    for (size_t i = part->first_tile; i < part->end_tile; i++)
        cells += engine->tiles[i].count;
    part->nan_slot = -1;
    part->sums = hd_sim_engine_alloc(engine, HD_SIM_PAIR, sizeof *part->sums);
    uint32_t *fired = hd_sim_engine_alloc(engine, cells * engine->window, sizeof *fired);
    for (int i = 0; i < 2; i++)
        part->mail[i] = hd_sim_engine_alloc(engine, cells * engine->window + (int64_t)sizeof(hd_sim_mail),
                                            sizeof(uint32_t));
    if (!part->sums || !fired || !part->mail[0] || !part->mail[1])
        return hd_fail_memory(err);
    for (int64_t i = 0; i < engine->window; i++)
        part->steps[i] = (hd_sim_step){.history = engine->history,
                                       .history_size = (int32_t)(engine->history_depth * engine->slots),
                                       .fired = fired + i * cells};
    return HD_OK;
}

/* NULL if the circuit steps on the CPU. */
static hd_gpu *gpu_for(const hd_context *context, const hd_sim_engine *engine) {
    hd_gpu *gpu = engine->placement ? NULL : hd_gpu_of(context->backend);
    bool repays = engine->cycles * (double)engine->window > CYCLES_OF_A_LAUNCH * hd_pool_threads(context->pool);
    return gpu && gpu->has_doubles && engine->slots > 0 && (repays || !context->device_is_automatic) ? gpu
                                                                                                     : NULL;
}

static hd_status make_parts(const hd_sim *sim, hd_sim_engine *engine, double *costs, hd_error **err) {
    for (size_t i = 0; i < engine->tile_count; i++) {
        const hd_sim_tile *tile = &engine->tiles[i];
        costs[i] += (double)(hd_ceil_div(tile->count, BLOCK) * tile->substeps *
                             hd_sim_neuron_models[tile->model]->cost);
    }
    HD_TRY(hd_sim_place(sim, engine, costs, err));
    for (size_t i = 0; i < engine->tile_count; i++)
        engine->cycles += costs[i];
    double worthwhile =
        fmin(engine->cycles * (double)engine->window / LEAST_CYCLES_A_PART, (double)engine->tile_count);
    const hd_gpu *gpu = gpu_for(sim->context, engine);
    int64_t workers = gpu ? hd_min(gpu->compute_units, HD_MAX_THREADS) : hd_pool_threads(sim->context->pool);
    size_t count = (size_t)hd_max(hd_min((int64_t)worthwhile, workers), 1), tile = 0;
    if (!(engine->parts = hd_sim_engine_alloc(engine, (int64_t)count, sizeof *engine->parts)))
        return hd_fail_memory(err);
    engine->part_count = count;
    double given = 0;
    for (size_t i = 0; i < count; i++) {
        engine->parts[i].first_tile = tile;
        while (tile < engine->tile_count &&
               (i + 1 == count || given + costs[tile] / 2 <= engine->cycles * (double)(i + 1) / (double)count))
            given += costs[tile++];
        engine->parts[i].end_tile = tile;
        HD_TRY(equip_part(engine, &engine->parts[i], err));
    }
    return HD_OK;
}

static int compare_feeds(const void *left, const void *right) {
    const hd_sim_feed *a = left, *b = right;
    return a->tile != b->tile     ? a->tile - b->tile
           : a->input != b->input ? a->input - b->input
                                  : a->column - b->column;
}

static hd_status make_feeds(const hd_sim *sim, hd_sim_engine *engine, hd_error **err) {
    int64_t columns = 0;
    for (size_t i = 0; i < sim->input_count; i++)
        columns += sim->inputs[i].columns;
    hd_sim_feed *feeds = engine->feeds = hd_sim_engine_alloc(engine, columns, sizeof *feeds);
    if (!feeds)
        return hd_fail_memory(err);
    size_t count = 0, at = 0;
    for (int32_t i = 0; i < (int32_t)sim->input_count; i++)
        for (int32_t column = 0; column < sim->inputs[i].columns; column++) {
            if (sim->inputs[i].cells[column] < 0)
                continue;
            int32_t slot = engine->slot_of[sim->inputs[i].cells[column]], tile = engine->tile_of[slot / BLOCK];
            hd_sim_feed next = {tile, slot - engine->tiles[tile].first, 1, i, column},
                        *last = count ? &feeds[count - 1] : NULL;
            if (last && last->tile == tile && last->input == i && last->at + last->count == next.at &&
                last->column + last->count == column)
                last->count++;
            else
                feeds[count++] = next;
        }
    qsort(feeds, count, sizeof *feeds, compare_feeds);
    for (hd_sim_part *part = engine->parts; part < engine->parts + engine->part_count; part++) {
        for (part->first_feed = at; at < count && (size_t)feeds[at].tile < part->end_tile;)
            at++;
        part->end_feed = at;
    }
    return HD_OK;
}

static int compare_samples(const void *left, const void *right) {
    return ((const hd_sim_sample *)left)->slot - ((const hd_sim_sample *)right)->slot;
}

static hd_status make_samples(hd_sim_engine *engine, const hd_sim_sample *given, int64_t count,
                              hd_error **err) {
    hd_sim_sample *samples = engine->samples = hd_sim_engine_alloc(engine, count, sizeof *samples);
    if (!samples)
        return hd_fail_memory(err);
    engine->sample_count = count;
    for (int64_t i = 0; i < count; i++) {
        samples[i] = (hd_sim_sample){engine->slot_of[given[i].slot], given[i].column};
        engine->tiles[engine->tile_of[samples[i].slot / BLOCK]].publishes = true;
    }
    qsort(samples, (size_t)count, sizeof *samples, compare_samples);
    size_t at = 0;
    for (hd_sim_part *part = engine->parts; part < engine->parts + engine->part_count; part++) {
        for (part->first_sample = at;
             at < (size_t)count && (size_t)engine->tile_of[samples[at].slot / BLOCK] < part->end_tile;)
            at++;
        part->end_sample = at;
    }
    return HD_OK;
}

static hd_status lay_out(hd_sim *sim, hd_sim_engine *engine, hd_sim_wiring *wiring, hd_error **err) {
    HD_TRY(place_cells(sim, engine, wiring, err));
    double *costs = hd_sim_engine_alloc(engine, (int64_t)engine->tile_count, sizeof *costs);
    if (!costs)
        return hd_fail_memory(err);
    HD_TRY(hd_sim_wiring_shape(wiring, costs, err));
    carve_state(engine);
    HD_TRY(hd_limit_check(HD_LIMIT_MEMORY, (uint64_t)engine->state_size * sizeof(double),
                          "the circuit and what its delays hold take too much memory", err));
    engine->state = hd_sim_engine_alloc_scattered(engine, engine->state_size, sizeof(double));
    engine->held = hd_sim_engine_alloc(engine, engine->slots, sizeof(double));
    if (!engine->state || !engine->held)
        return hd_fail_memory(err);
    carve_state(engine);
    for (size_t i = 0; i < engine->tile_count; i++)
        HD_TRY(fill_tile(sim, engine, &engine->tiles[i], err));
    HD_TRY(make_parts(sim, engine, costs, err));
    HD_TRY(make_feeds(sim, engine, err));
    return hd_sim_wiring_connect(wiring, err);
}

static hd_status move_to_gpu(const hd_context *context, hd_sim_engine *engine, hd_error **err) {
    hd_gpu *gpu = hd_gpu_of(context->backend);
    if (gpu && !gpu->has_doubles)
        hd_warn(context, "the circuit steps on the CPU, since %s has no double precision", gpu->name);
    else if (gpu && engine->placement && !context->device_is_automatic)
        hd_warn(context, "the circuit steps on the CPU, since ranks divide it; run it in one process to use %s",
                gpu->name);
    return gpu_for(context, engine) ? hd_sim_gpu_create(gpu, engine, err) : HD_OK;
}

hd_status hd_sim_engine_create(hd_sim *sim, const hd_sim_sample *samples, int64_t sample_count,
                               hd_sim_engine **out, hd_error **err) {
    hd_sim_engine *engine = hd_alloc(sizeof *engine);
    if (!engine)
        return hd_fail_memory(err);
    engine->kernels = hd_sim_kernels_for(hd_context_instruction_set(sim->context));
    engine->fingerprint = hd_hash_bytes(0, &sim->dt, sizeof sim->dt);
    engine->every = 1, engine->held_is_stale = true;
    hd_sim_wiring *wiring = NULL;
    hd_status status = hd_sim_wiring_survey(sim, engine, &wiring, err);
    if (status == HD_OK)
        status = lay_out(sim, engine, wiring, err);
    if (status == HD_OK)
        status = make_samples(engine, samples, sample_count, err);
    hd_sim_wiring_release(wiring);
    if (status == HD_OK)
        status = move_to_gpu(sim->context, engine, err);
    if (status == HD_OK)
        *out = engine;
    else
        hd_sim_engine_release(engine);
    return status;
}
