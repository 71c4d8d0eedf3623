/* Links into channels, batches and events.
 *
 * Linear synapses onto one cell that share their kinetics and their reversal potential are one channel, to
 * which a spike adds its synapse's weight. All others get a lane of their own. Synapses in the caller's arrays
 * are walked where they lie, so that a merged one costs 12 bytes and no more at any time. */
#include <stdlib.h>

#include "sim/keys.h"
#include "sim/placement.h"

enum { BLOCK = HD_SIM_BLOCK, CHANNELS = 0, CYCLES_A_CHANNEL = 8 };

typedef struct law {
    double decay[3], conductance, drive;
} law;

typedef struct channel {
    int32_t target, law;
} channel;

/* A channel, or a link that keeps its own state. */
typedef struct lane {
    int32_t slot, kind, rank; /* lanes of a kind share rounds, and one cell's go by rank */
    uint32_t index;           /* among the channels or among the links that are kept */
} lane;

struct hd_sim_wiring {
    hd_sim *sim;
    hd_sim_engine *engine;
    hd_sim_keys laws, channels, kinetics;
    hd_sim_link *kept;
    size_t kept_count, kept_capacity, kept_seen;
    struct recent {
        int32_t law, channel;   /* the law is counted from 1 */
    } * recent;                 /* each cell's last channel */
    int64_t *rounds, *arrivals; /* for each cell */
    int64_t shortest_lag, longest_tap;
    uint32_t *channel_places, *kept_places; /* in a row of the inbox */
    int64_t **cursors;                      /* the starts of the events that end in each tile */

    /* The last kinetics that were looked at, with a weight of 1. */
    hd_sim_link last;
    int64_t last_law; /* -1 if it is not linear */
    double last_gain;
    int32_t last_latency;
};

/* How a link takes part. */
typedef struct use {
    int64_t channel; /* -1 if it is kept */
    int32_t lag;
    double weight;
} use;

typedef hd_status link_visitor(hd_sim_wiring *w, const hd_sim_link *link, use u, hd_error **err);

static hd_status find_law(hd_sim_wiring *w, const hd_sim_link *unit, hd_error **err) {
    const hd_sim_model *model = hd_sim_synapse_models[unit->model];
    hd_sim_cascade cascade;
    w->last = *unit, w->last_law = -1;
    if (!model->linearise(unit->p, hd_sim_substep(model, w->sim->dt), &cascade))
        return HD_OK;
    /* With sub-steps a spike enters in the second; without, the latency lengthens the lag. */
    bool divided = hd_sim_substeps(model, w->sim->dt) > 1;
    w->last_gain = cascade.gain * (divided && cascade.latency == 0 ? cascade.decay[0] : 1);
    w->last_latency = divided ? 0 : cascade.latency;
    law key = {{cascade.decay[0], cascade.decay[1], cascade.decay[2]},
               !unit->is_current,
               unit->is_current ? 1 : unit->reverse};
    w->last_law = hd_sim_keys_add(&w->laws, &key, sizeof key);
    return w->last_law < 0 ? hd_fail_memory(err) : HD_OK;
}

static inline hd_status classify(hd_sim_wiring *w, const hd_sim_link *link, use *u, hd_error **err) {
    const hd_sim_model *model = hd_sim_synapse_models[link->model];
    *u = (use){-1, link->lag, 1};
    if (!model->linearise)
        return HD_OK;
    int weight = model->required - 1;
    bool same = link->model == w->last.model && link->is_current == w->last.is_current &&
                link->reverse == w->last.reverse;
    for (int i = 0; i < weight; i++)
        same &= link->p[i] == w->last.p[i];
    if (!same) {
        hd_sim_link unit = *link;
        unit.p[weight] = 1;
        HD_TRY(find_law(w, &unit, err));
    }
    if (w->last_law < 0)
        return HD_OK;
    struct recent *recent = &w->recent[link->target];
    if (recent->law != w->last_law + 1) {
        channel key = {link->target, (int32_t)w->last_law};
        *recent = (struct recent){key.law + 1, (int32_t)hd_sim_keys_add(&w->channels, &key, sizeof key)};
    }
    *u = (use){recent->channel, link->lag + w->last_latency, link->p[weight] * w->last_gain};
    return u->channel < 0 ? hd_fail_memory(err) : HD_OK;
}

static hd_status each_link(hd_sim_wiring *w, link_visitor *visit, hd_error **err) {
    const hd_sim *sim = w->sim;
    use u;
    w->kept_seen = 0;
    for (size_t i = 0; i < sim->link_count; i++) {
        HD_TRY(classify(w, &sim->links[i], &u, err));
        HD_TRY(visit(w, &sim->links[i], u, err));
    }
    for (size_t i = 0; i < sim->projection_count; i++)
        for (int64_t j = 0; j < sim->projections[i].count; j++) {
            hd_sim_link link;
            HD_TRY(hd_sim_projection_link(sim, &sim->projections[i], j, &link, err));
            HD_TRY(classify(w, &link, &u, err));
            HD_TRY(visit(w, &link, u, err));
        }
    return HD_OK;
}

static void note_tap(hd_sim_wiring *w, int32_t cell, int32_t lag) {
    w->sim->cells[cell].published = true;
    w->shortest_lag = hd_min(w->shortest_lag, lag), w->longest_tap = hd_max(w->longest_tap, lag);
}

static hd_status survey_link(hd_sim_wiring *w, const hd_sim_link *link, use u, hd_error **err) {
    struct {
        int32_t source, target, lag, kind;
        double weight;
    } print = {link->source, link->target, u.lag, u.channel < 0 ? -1 - link->model : (int32_t)w->last_law,
               u.weight};
    w->engine->fingerprint = hd_mix(w->engine->fingerprint + hd_sim_hash(0, &print, sizeof print));
    if (link->from_spikes) {
        w->shortest_lag = hd_min(w->shortest_lag, u.lag);
        w->engine->inbox_depth = hd_max(w->engine->inbox_depth, u.lag);
        w->arrivals[link->target]++;
    } else {
        note_tap(w, link->source, link->lag);
    }
    if (hd_sim_synapse_models[link->model]->flags & HD_SIM_READS_VOLTAGE)
        note_tap(w, link->voltage, link->voltage_lag);
    if (u.channel >= 0)
        return HD_OK;
    if (w->kept_count == INT32_MAX || !HD_RESERVE(w->kept, w->kept_capacity, w->kept_count + 1))
        return hd_fail_memory(err);
    w->kept[w->kept_count++] = *link;
    w->rounds[link->target]++;
    return HD_OK;
}

hd_status hd_sim_wiring_survey(hd_sim *sim, hd_sim_engine *engine, hd_sim_wiring **out, hd_error **err) {
    hd_sim_wiring *w = *out = hd_alloc(sizeof *w);
    if (!w)
        return hd_fail_memory(err);
    *w = (hd_sim_wiring){sim, engine, .shortest_lag = HD_SIM_LONGEST_WINDOW,
                         .rounds = hd_alloc_array(sim->cell_count, sizeof(int64_t)),
                         .arrivals = hd_alloc_array(sim->cell_count, sizeof(int64_t))};
    w->recent = hd_alloc_array(sim->cell_count, sizeof *w->recent);
    if (!w->rounds || !w->arrivals || !w->recent)
        return hd_fail_memory(err);
    engine->inbox_depth = 1;
    HD_TRY(each_link(w, survey_link, err));
    for (size_t i = 0; i < sim->cell_count; i++)
        if (sim->cells[i].voltage >= 0)
            note_tap(w, sim->cells[i].voltage, 1);
    for (size_t i = 0; i < w->channels.count; i++)
        w->rounds[((channel *)w->channels.keys)[i].target]++;
    engine->fingerprint = hd_sim_hash(engine->fingerprint, w->laws.keys, w->laws.count * sizeof(law));
    engine->window = w->shortest_lag;
    engine->history_depth = w->longest_tap + engine->window;
    return HD_OK;
}

int64_t hd_sim_wiring_rounds(const hd_sim_wiring *wiring, int32_t cell) {
    return wiring->rounds[cell];
}

void hd_sim_wiring_release(hd_sim_wiring *wiring) {
    if (!wiring)
        return;
    hd_sim_keys_free(&wiring->laws);
    hd_sim_keys_free(&wiring->channels);
    hd_sim_keys_free(&wiring->kinetics);
    void *blocks[] = {wiring->recent,         wiring->kept,        wiring->rounds,  wiring->arrivals,
                      wiring->channel_places, wiring->kept_places, wiring->cursors, wiring};
    for (size_t i = 0; i < HD_COUNT(blocks); i++)
        hd_free(blocks[i]);
}

static int compare_lanes(const void *left, const void *right, void *tile_of) {
    const lane *a = left, *b = right;
    int32_t tiles = ((int32_t *)tile_of)[a->slot / BLOCK] - ((int32_t *)tile_of)[b->slot / BLOCK];
    return tiles                ? tiles
           : a->kind != b->kind ? a->kind - b->kind
           : a->slot != b->slot ? a->slot - b->slot
                                : a->rank - b->rank;
}

/* Finds the depth of each block, for the lanes of one kind in one tile. Each rank becomes its lane's round. */
static int64_t deal_rounds(const hd_sim_tile *tile, lane *lanes, size_t count, int32_t depths[]) {
    int32_t firsts[HD_SIM_TILE_BLOCKS], rounds = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t *depth = &depths[(lanes[i].slot - tile->first) / BLOCK];
        lanes[i].rank = i > 0 && lanes[i - 1].slot == lanes[i].slot ? lanes[i - 1].rank + 1 : 0;
        *depth = (int32_t)hd_max(*depth, lanes[i].rank + 1);
    }
    for (int block = 0; block < HD_SIM_TILE_BLOCKS; block++)
        firsts[block] = rounds, rounds += depths[block];
    for (size_t i = 0; i < count; i++)
        lanes[i].rank += firsts[(lanes[i].slot - tile->first) / BLOCK];
    return rounds;
}

static hd_status shape_channels(hd_sim_wiring *w, hd_sim_tile *tile, lane *lanes, size_t count, double *cost,
                                hd_error **err) {
    hd_sim_engine *engine = w->engine;
    int64_t rounds = deal_rounds(tile, lanes, count, tile->depths), used = 0;
    hd_sim_kinetics *table = hd_sim_engine_alloc(engine, rounds, sizeof *table);
    tile->kinetics = hd_sim_engine_alloc(engine, rounds, sizeof *tile->kinetics);
    if (!table || !tile->kinetics)
        return hd_fail_memory(err);
    tile->inbox = engine->inbox_width, engine->inbox_width += rounds * BLOCK;
    for (const lane *each = lanes; each < lanes + count; each++) {
        const law *given = (law *)w->laws.keys + ((channel *)w->channels.keys)[each->index].law;
        hd_sim_kinetics *round = &table[each->rank];
        /* Idle lanes repeat their neighbours, so that more rounds are alike. */
        for (int at = tile->kinetics[each->rank] ? each->slot % BLOCK : 0; at < BLOCK; at++) {
            for (int i = 0; i < 3; i++)
                round->decay[i][at] = given->decay[i];
            round->conductance[at] = given->conductance, round->drive[at] = given->drive;
        }
        tile->kinetics[each->rank] = round;
        w->channel_places[each->index] = (uint32_t)(tile->inbox + each->rank * BLOCK + each->slot % BLOCK);
    }
    /* Rounds that are alike share one table, which then stays in the nearest cache. */
    hd_sim_keys_free(&w->kinetics);
    w->kinetics = (hd_sim_keys){0};
    for (int64_t round = 0; round < rounds; round++) {
        int64_t number = hd_sim_keys_add(&w->kinetics, &table[round], sizeof *table);
        if (number < 0)
            return hd_fail_memory(err);
        if (number == used)
            memmove(&table[used++], &table[round], sizeof *table);
        tile->kinetics[round] = &table[number];
    }
    *cost += (double)(rounds * tile->channel_substeps * CYCLES_A_CHANNEL);
    return HD_OK;
}

static int32_t tap_of(const hd_sim_engine *engine, int32_t cell, int32_t lag) {
    return (int32_t)(engine->slot_of[cell] - lag * engine->slots);
}

static void fill_lane(const hd_sim_wiring *w, hd_sim_batch *batch, const lane *each, bool is_first) {
    const hd_sim_model *model = hd_sim_synapse_models[batch->model];
    const hd_sim_link *link = &w->kept[each->index];
    hd_sim_taps *taps = &batch->taps[each->rank];
    double c[HD_SIM_CONSTANTS] = {0},
           *to = batch->constants + each->rank * (int64_t)(model->constant_count + 2) * BLOCK;
    model->prepare(link->p, hd_sim_substep(model, w->sim->dt), c, (double[HD_SIM_STATES]){0});
    int own = each->slot % BLOCK;
    /* Idle lanes repeat the first, and give nothing. */
    for (int at = is_first ? 0 : own; at < (is_first ? BLOCK : own + 1); at++) {
        for (int i = 0; i < model->constant_count; i++)
            to[i * BLOCK + at] = c[i];
        taps->source[at] = link->from_spikes ? 0 : tap_of(w->engine, link->source, link->lag);
        taps->voltage[at] =
            model->flags & HD_SIM_READS_VOLTAGE ? tap_of(w->engine, link->voltage, link->voltage_lag) : 0;
        taps->onset[at] = link->onset;
    }
    to[model->constant_count * BLOCK + own] = !link->is_current;
    to[(model->constant_count + 1) * BLOCK + own] = link->is_current ? 1 : link->reverse;
    batch->last_onset = hd_max(batch->last_onset, link->onset);
}

static hd_status shape_batch(hd_sim_wiring *w, hd_sim_tile *tile, lane *lanes, size_t count, double *cost,
                             hd_error **err) {
    hd_sim_engine *engine = w->engine;
    const hd_sim_link *first = &w->kept[lanes->index];
    const hd_sim_model *model = hd_sim_synapse_models[first->model];
    int64_t rounds = deal_rounds(tile, lanes, count, (int32_t[HD_SIM_TILE_BLOCKS]){0});
    int64_t constants = rounds * (model->constant_count + 2) * BLOCK;
    hd_sim_batch *batch = &tile->batches[tile->batch_count++];
    *batch = (hd_sim_batch){first->model,
                            first->from_spikes,
                            first->is_current,
                            rounds,
                            hd_sim_substeps(model, w->sim->dt),
                            engine->inbox_width,
                            .blocks = hd_sim_engine_alloc(engine, rounds, 1),
                            .constants = hd_sim_engine_alloc(engine, constants, sizeof(double)),
                            .taps = hd_sim_engine_alloc(engine, rounds, sizeof(hd_sim_taps))};
    if (!batch->blocks || !batch->constants || !batch->taps)
        return hd_fail_memory(err);
    engine->inbox_width += batch->from_spikes ? rounds * BLOCK : 0;
    memset(batch->blocks, UINT8_MAX, (size_t)rounds);
    for (const lane *each = lanes; each < lanes + count; each++) {
        fill_lane(w, batch, each, batch->blocks[each->rank] == UINT8_MAX);
        batch->blocks[each->rank] = (uint8_t)((each->slot - tile->first) / BLOCK);
        w->kept_places[each->index] =
            (uint32_t)(batch->inbox + each->rank * (int64_t)BLOCK + each->slot % BLOCK);
    }
    engine->fingerprint =
        hd_sim_hash(engine->fingerprint, batch->constants, (size_t)constants * sizeof(double));
    *cost += (double)(rounds * batch->substeps * model->cost);
    return HD_OK;
}

static hd_status shape_tiles(hd_sim_wiring *w, lane *lanes, size_t count, double *costs, hd_error **err) {
    hd_sim_engine *engine = w->engine;
    for (size_t at = 0; at < count;) {
        int32_t index = engine->tile_of[lanes[at].slot / BLOCK];
        hd_sim_tile *tile = &engine->tiles[index];
        size_t end = at;
        int64_t kinds = 0;
        for (; end < count && engine->tile_of[lanes[end].slot / BLOCK] == index; end++)
            kinds += end == at || lanes[end].kind != lanes[end - 1].kind;
        if (!(tile->batches = hd_sim_engine_alloc(engine, kinds, sizeof *tile->batches)))
            return hd_fail_memory(err);
        for (size_t next = at; at < end; at = next) {
            while (next < end && lanes[next].kind == lanes[at].kind)
                next++;
            HD_TRY((lanes[at].kind == CHANNELS ? shape_channels : shape_batch)(w, tile, lanes + at, next - at,
                                                                               &costs[index], err));
        }
    }
    if (engine->inbox_width * engine->inbox_depth > INT32_MAX)
        return hd_fail(err, HD_E_UNSUPPORTED,
                       "a delay of %lld steps is too long for a circuit of this size; check its unit",
                       (long long)engine->inbox_depth);
    return HD_OK;
}

hd_status hd_sim_wiring_shape(hd_sim_wiring *wiring, double *costs, hd_error **err) {
    const double spikes_a_second = 15, cycles_an_event = 5;
    hd_sim_wiring *w = wiring;
    const hd_sim_engine *engine = w->engine;
    for (size_t i = 0; i < w->sim->cell_count; i++)
        costs[engine->tile_of[engine->slot_of[i] / BLOCK]] +=
            (double)w->arrivals[i] * spikes_a_second * w->sim->dt * cycles_an_event;
    size_t channels = w->channels.count, count = channels + w->kept_count;
    w->channel_places = hd_alloc_array(channels, sizeof(uint32_t));
    w->kept_places = hd_alloc_array(w->kept_count, sizeof(uint32_t));
    lane *lanes = w->channel_places && w->kept_places ? hd_alloc_array(count, sizeof *lanes) : NULL;
    if (!lanes)
        return hd_fail_memory(err);
    for (uint32_t i = 0; i < channels; i++) {
        const channel *each = (channel *)w->channels.keys + i;
        lanes[i] = (lane){engine->slot_of[each->target], CHANNELS, each->law, i};
    }
    for (uint32_t i = 0; i < w->kept_count; i++) {
        const hd_sim_link *link = &w->kept[i];
        lanes[channels + i] =
            (lane){engine->slot_of[link->target],
                   1 + 4 * link->model + 2 * link->from_spikes + link->is_current, (int32_t)i, i};
    }
    qsort_r(lanes, count, sizeof *lanes, compare_lanes, engine->tile_of);
    hd_status status = shape_tiles(w, lanes, count, costs, err);
    hd_free(lanes);
    return status;
}

static int64_t *cursor_of(const hd_sim_wiring *w, const hd_sim_link *link) {
    const hd_sim_engine *engine = w->engine;
    return &w->cursors[engine->tile_of[engine->slot_of[link->target] / BLOCK]]
                      [engine->slot_of[link->source] + 1];
}

static bool makes_event(const hd_sim_wiring *w, const hd_sim_link *link) {
    return link->from_spikes && hd_sim_is_here(w->engine, w->engine->slot_of[link->target]);
}

static hd_status count_event(hd_sim_wiring *w, const hd_sim_link *link, use u, hd_error **err) {
    (void)u, (void)err;
    *cursor_of(w, link) += makes_event(w, link);
    return HD_OK;
}

static hd_status place_event(hd_sim_wiring *w, const hd_sim_link *link, use u, hd_error **err) {
    (void)err;
    uint32_t place = u.channel >= 0 ? w->channel_places[u.channel] : w->kept_places[w->kept_seen++];
    if (makes_event(w, link))
        w->engine->events[(*cursor_of(w, link))++] =
            (hd_sim_event){u.weight, (uint32_t)((u.lag - 1) * w->engine->inbox_width + place)};
    return HD_OK;
}

hd_status hd_sim_wiring_connect(hd_sim_wiring *wiring, hd_error **err) {
    hd_sim_engine *engine = wiring->engine;
    wiring->cursors = hd_alloc_array(engine->tile_count, sizeof *wiring->cursors);
    if (!wiring->cursors)
        return hd_fail_memory(err);
    for (hd_sim_part *part = engine->parts; part < engine->parts + engine->part_count; part++) {
        if (!(part->event_starts = hd_sim_engine_alloc_scattered(engine, engine->slots + 1, sizeof(int64_t))))
            return hd_fail_memory(err);
        for (size_t i = part->first_tile; i < part->end_tile; i++)
            wiring->cursors[i] = part->event_starts;
    }
    HD_TRY(each_link(wiring, count_event, err));
    /* Entry slot + 1 is that slot's cursor, and so ends as the next one's start. */
    int64_t total = 0;
    for (hd_sim_part *part = engine->parts; part < engine->parts + engine->part_count; part++)
        for (int64_t i = 0; i <= engine->slots; i++) {
            int64_t count = part->event_starts[i];
            part->event_starts[i] = total, total += count;
        }
    engine->events = hd_sim_engine_alloc_scattered(engine, total + HD_SIM_EVENT_SLACK, sizeof *engine->events);
    return engine->events ? each_link(wiring, place_event, err) : hd_fail_memory(err);
}
