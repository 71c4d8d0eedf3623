/* From the engine's tiles to a GPU's tables. */
#include <string.h>

#include "base/text.h"
#include "sim/gpu/circuit.h"
#include "sim/models.h"

enum { BLOCK = HD_SIM_BLOCK, BURST_VALUES = 1 << 20, LONGEST_BURST = 1024 };
_Static_assert((int)HD_SIM_GPU_LANES == BLOCK && (int)HD_SIM_LONGEST_WINDOW <= HD_SIM_GPU_WORD &&
                   sizeof(hd_sim_event) == 3 * sizeof(uint32_t),
               "the kernels count on these");

#define UPDATE_OF(id, update) HD_SIM_UPDATE_##update,
static const int32_t neuron_updates[] = {HD_SIM_NEURONS(UPDATE_OF)},
                     synapse_updates[] = {HD_SIM_SYNAPSES(UPDATE_OF)};

typedef struct tables {
    const hd_sim_engine *engine;
    hd_buffer constants, integers, blocks, runs;
} tables;

/* Gives the place of the first item. */
static int64_t append(hd_buffer *buffer, const void *items, int64_t count, size_t size) {
    const int64_t place = (int64_t)(buffer->size / size);
    hd_buffer_append(buffer, items, (size_t)count * size);
    return place;
}

static int64_t add_constants(tables *t, const void *values, int64_t count) {
    return append(&t->constants, values, count, sizeof(double));
}

static int64_t add_integers(tables *t, const void *values, int64_t count) {
    return append(&t->integers, values, count, sizeof(int32_t));
}

/* Adds the rounds from *next on that end in this block. */
static void add_run(tables *t, const hd_sim_batch *batch, int64_t block, int64_t *next) {
    const hd_sim_model *model = hd_sim_synapse_models[batch->model];
    const int64_t first = *next, round_size = (int64_t)(model->constant_count + 2) * BLOCK;
    while (*next < batch->rounds && batch->blocks[*next] == block)
        ++*next;
    const int64_t rounds = *next - first;
    const bool is_spike_driven = model->flags & HD_SIM_SPIKES;
    if (rounds == 0)
        return;
    const hd_sim_gpu_run run = {
        {add_constants(t, batch->constants + first * round_size, rounds * round_size),
         batch->states - t->engine->state + first * model->state_count * BLOCK, batch->inbox + first * BLOCK,
         is_spike_driven ? batch->substeps : 1, synapse_updates[batch->model], model->constant_count,
         model->state_count, (int32_t)rounds},
        add_integers(t, batch->taps + first, rounds * (int64_t)(sizeof *batch->taps / sizeof(int32_t))),
        batch->last_onset,
        is_spike_driven || batch->from_spikes,
        is_spike_driven,
        batch->is_current,
        (model->flags & HD_SIM_READS_VOLTAGE) != 0};
    append(&t->runs, &run, 1, sizeof run);
}

/* Gives the place of the first round's entry. Rounds that share a table still do. */
static int64_t add_laws(tables *t, const hd_sim_tile *tile) {
    const int64_t entries = (int64_t)(t->integers.size / sizeof(int32_t)),
                  size = sizeof(hd_sim_kinetics) / sizeof(double);
    const int64_t first = (int64_t)(t->constants.size / sizeof(double));
    int64_t rounds = 0, tables_added = 0;
    for (int block = 0; block < HD_SIM_TILE_BLOCKS; block++)
        rounds += tile->depths[block];
    for (int64_t round = 0; round < rounds; round++) {
        const int64_t table = tile->kinetics[round] - tile->kinetics[0];
        if (table == tables_added)
            add_constants(t, tile->kinetics[round], size), tables_added++;
        add_integers(t, &(int32_t){(int32_t)((first + table * size) / BLOCK)}, 1);
    }
    return entries;
}

static void add_tile(tables *t, const hd_sim_tile *tile) {
    const hd_sim_model *model = hd_sim_neuron_models[tile->model];
    const int64_t blocks = hd_ceil_div(tile->count, BLOCK), laws = add_laws(t, tile);
    const int64_t constants =
        add_constants(t, tile->constants, (tile->constant_step ? blocks : 1) * model->constant_count * BLOCK);
    int64_t next_rounds[4 * HD_SIM_MOST_MODELS] = {0}; /* for each batch */
    for (int64_t i = 0, round = 0; i < blocks; round += tile->depths[i++]) {
        hd_sim_gpu_block block = {{constants + i * tile->constant_step,
                                   tile->states - t->engine->state + i * hd_sim_state_step(model),
                                   tile->inbox + round * BLOCK, tile->substeps, neuron_updates[tile->model],
                                   model->constant_count, model->state_count, tile->depths[i]},
                                  tile->channels - t->engine->state + round * 3 * BLOCK,
                                  tile->channel_substeps,
                                  laws + round,
                                  tile->voltages ? add_integers(t, tile->voltages + i * BLOCK, BLOCK) : -1,
                                  .first_run = (int32_t)(t->runs.size / sizeof(hd_sim_gpu_run)),
                                  .live_lanes = (int32_t)hd_min(tile->count - i * BLOCK, BLOCK),
                                  .has_aggregator = hd_sim_has_aggregator(model),
                                  .is_fused = hd_sim_is_fused(model, tile),
                                  .publishes = tile->publishes};
        for (size_t batch = 0; batch < tile->batch_count; batch++)
            add_run(t, &tile->batches[batch], i, &next_rounds[batch]);
        block.end_run = (int32_t)(t->runs.size / sizeof(hd_sim_gpu_run));
        append(&t->blocks, &block, 1, sizeof block);
    }
}

static void add_feeds_and_samples(tables *t, hd_sim_gpu *copy) {
    const hd_sim_engine *engine = t->engine;
    hd_sim_gpu_window *w = &copy->window;
    memset(copy->feed_columns, -1, (size_t)engine->slots * sizeof(int32_t));
    for (size_t i = 0; i < engine->parts[engine->part_count - 1].end_feed; i++) {
        int32_t *columns =
            copy->feed_columns + engine->tiles[engine->feeds[i].tile].first + engine->feeds[i].at;
        for (int32_t k = 0; k < engine->feeds[i].count; k++)
            columns[k] = columns[k] < 0 ? w->fed_count++ : columns[k];
    }
    w->feeds = add_integers(t, copy->feed_columns, engine->slots);
    w->sample_starts = w->feeds + engine->slots;
    for (int32_t slot = 0, first = 0; slot <= engine->slots; slot++) {
        while (first < engine->sample_count && engine->samples[first].slot < slot)
            first++;
        add_integers(t, &first, 1);
    }
    w->sample_columns = w->sample_starts + engine->slots + 1;
    for (int64_t i = 0; i < engine->sample_count; i++)
        add_integers(t, &engine->samples[i].column, 1);
}

static hd_status send_tables(hd_sim_gpu *copy, const hd_sim_engine *engine, hd_error **err) {
    tables t = {.engine = engine};
    for (size_t i = 0; i < engine->tile_count; i++)
        add_tile(&t, &engine->tiles[i]);
    add_feeds_and_samples(&t, copy);
    hd_buffer *buffers[] = {&t.constants, &t.integers, &t.blocks, &t.runs};
    hd_storage **places[] = {&copy->constants, &copy->integers, &copy->blocks, &copy->runs};
    hd_status status = HD_OK;
    for (size_t i = 0; i < HD_COUNT(buffers); i++) {
        if (status == HD_OK)
            status = buffers[i]->failed
                         ? hd_fail_memory(err)
                         : hd_gpu_store(copy->gpu, buffers[i]->data, buffers[i]->size, places[i], err);
        hd_buffer_free(buffers[i]);
    }
    return status;
}

static hd_status send_events(hd_sim_gpu *copy, const hd_sim_engine *engine, hd_error **err) {
    hd_device *device = &copy->gpu->device;
    const size_t bytes = (size_t)(engine->slots + 1) * sizeof(int64_t);
    const int64_t events = engine->parts[engine->part_count - 1].event_starts[engine->slots];
    copy->has_events = events > 0;
    HD_TRY(hd_gpu_store(copy->gpu, engine->events, (size_t)events * sizeof(hd_sim_event), &copy->events, err));
    HD_TRY(hd_storage_create(device, bytes * engine->part_count, &copy->starts, err));
    for (size_t i = 0; i < engine->part_count; i++)
        HD_TRY(device->upload(device, copy->starts->address, i * bytes, engine->parts[i].event_starts, bytes,
                              err));
    return HD_OK;
}

static hd_status make_room(hd_sim_gpu *copy, hd_sim_engine *engine, hd_error **err) {
    const hd_sim_gpu_window *w = &copy->window;
    const int64_t widest = hd_max(hd_max(w->words, w->fed_count), hd_max(w->sample_count, 1));
    copy->burst = hd_round_up(hd_min(BURST_VALUES / widest + 1, LONGEST_BURST), engine->window);
    hd_storage **places[] = {&copy->state,   &copy->held,   &copy->input,
                             &copy->samples, &copy->spikes, &copy->broken};
    const int64_t bytes[] = {
        (engine->currents - engine->state) * 8, engine->slots * 8,          copy->burst * w->fed_count * 8,
        copy->burst * w->sample_count * 8,      copy->burst * w->words * 4, engine->slots * 4};
    for (size_t i = 0; i < HD_COUNT(places); i++)
        HD_TRY(hd_storage_create(&copy->gpu->device, (size_t)bytes[i], places[i], err));
    if (!(copy->staging = hd_sim_engine_alloc(engine, hd_max(hd_max(bytes[2], bytes[4]), bytes[5]), 1)))
        return hd_fail_memory(err);
    return hd_gpu_zero(copy->gpu, hd_gpu_bytes(copy->broken, 0), copy->broken->bytes, err);
}

hd_status hd_sim_gpu_create(hd_gpu *gpu, hd_sim_engine *engine, hd_error **err) {
    hd_sim_gpu *copy = engine->gpu = hd_sim_engine_alloc(engine, 1, sizeof *copy);
    if (!copy || !(copy->feed_columns = hd_sim_engine_alloc(engine, engine->slots, sizeof(int32_t))))
        return hd_fail_memory(err);
    copy->gpu = gpu, copy->is_behind = true;
    copy->window = (hd_sim_gpu_window){.inbox = engine->inbox - engine->state,
                                       .history = engine->history - engine->state,
                                       .inbox_width = engine->inbox_width,
                                       .sample_count = engine->sample_count,
                                       .slots = (int32_t)engine->slots,
                                       .words = (int32_t)hd_ceil_div(engine->slots, HD_SIM_GPU_WORD),
                                       .inbox_depth = (int32_t)engine->inbox_depth,
                                       .history_depth = (int32_t)engine->history_depth};
    HD_TRY(hd_gpu_find(gpu, "circuit", "advance_cells", &copy->advance, err));
    HD_TRY(hd_gpu_find(gpu, "circuit", "deliver_spikes", &copy->deliver, err));
    HD_TRY(send_tables(copy, engine, err));
    HD_TRY(send_events(copy, engine, err));
    return make_room(copy, engine, err);
}

void hd_sim_gpu_release(hd_sim_gpu *copy) {
    if (!copy)
        return;
    hd_storage *all[] = {copy->constants, copy->integers, copy->blocks, copy->runs,
                         copy->events,    copy->starts,   copy->state,  copy->held,
                         copy->input,     copy->samples,  copy->spikes, copy->broken};
    for (size_t i = 0; i < HD_COUNT(all); i++)
        hd_storage_release(all[i]);
}
