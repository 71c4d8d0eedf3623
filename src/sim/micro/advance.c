#include <string.h>

#include "sim/kernels.h"
#include "sim/micro/real.h"
#include "sim/models.h"
#include "sim/updates.h"

enum { BLOCK = HD_SIM_BLOCK };

typedef truth neuron_update(const real *c, real *s, real I);
typedef real synapse_update(const real *c, real *s, real x, real V);

HD_INLINE void load_all(real *to, const double *from, int count) {
    HD_UNROLL
    for (int i = 0; i < count; i++)
        to[i] = load(from + i * BLOCK);
}

HD_INLINE void store_all(double *to, const real *from, int count) {
    HD_UNROLL
    for (int i = 0; i < count; i++)
        store(to + i * BLOCK, from[i]);
}

HD_INLINE real take(double *inbox) {
    real arrived = load(inbox);
    store(inbox, splat(0));
    return arrived;
}

HD_INLINE real tap(const double *history, int32_t row, int32_t size, const int32_t *taps) {
    typedef int32_t indices __attribute__((vector_size(LANES * 4), aligned(4)));
    indices at = *(const indices *)taps + row;
    at += (at >> 31) & size;
    real values = {0};
    HD_UNROLL
    for (int lane = 0; lane < LANES; lane++)
        values[lane] = history[at[lane]];
    return values;
}

static real silence_before_onset(real y, const int32_t *onsets, int64_t step) {
    for (int lane = 0; lane < LANES; lane++)
        y[lane] = step < onsets[lane] ? 0 : y[lane];
    return y;
}

HD_INLINE void run_batch(const hd_sim_model *model, synapse_update *update, const hd_sim_batch *given,
                         const hd_sim_step *now, hd_sim_sums *sums) {
    const hd_sim_batch batch = *given;
    const hd_sim_step step = *now;
    const int constants = model->constant_count, states = model->state_count;
    const bool spikes = model->flags & HD_SIM_SPIKES;
    double *driven = batch.is_current ? sums->current : sums->drive;
    for (int64_t round = 0; round < batch.rounds; round++)
        for (int lane = 0; lane < BLOCK; lane += LANES) {
            const hd_sim_taps *taps = &batch.taps[round];
            real c[HD_SIM_CONSTANTS], s[HD_SIM_STATES], V = {0};
            load_all(c, batch.constants + round * (constants + 2) * BLOCK + lane, constants + 2);
            load_all(s, batch.states + round * states * BLOCK + lane, states);
            real x = spikes || batch.from_spikes
                         ? take(step.inbox + batch.inbox + round * BLOCK + lane)
                         : tap(step.history, step.row, step.history_size, taps->source + lane);
            if (model->flags & HD_SIM_READS_VOLTAGE)
                V = tap(step.history, step.row, step.history_size, taps->voltage + lane);
            real y = update(c, s, x, V);
            for (int64_t i = 1; spikes && i < batch.substeps; i++)
                y = update(c, s, splat(0), V);
            store_all(batch.states + round * states * BLOCK + lane, s, states);
            if (!spikes && step.number < batch.last_onset)
                y = silence_before_onset(y, taps->onset + lane, step.number);
            int at = batch.blocks[round] * BLOCK + lane;
            store(driven + at, fused(y, c[constants + 1], load(driven + at)));
            store(sums->conductance + at, fused(y, c[constants], load(sums->conductance + at)));
        }
}

/* Notes the spikes and the NaN among the cells from `at` on. */
static __attribute__((noinline)) void note(const hd_sim_tile *tile, hd_sim_step *step, int at, unsigned fired,
                                           unsigned broken) {
    unsigned live = tile->count - at >= LANES ? ~0U : (1U << hd_max(tile->count - at, 0)) - 1;
    for (fired &= live; fired; fired &= fired - 1)
        step->fired[step->fired_count++] = (uint32_t)(tile->first + at + __builtin_ctz(fired));
    if (broken & live && step->first_nan < 0)
        step->first_nan = tile->first + at + __builtin_ctz(broken);
}

/* `fired` has a byte of lanes for each vector. Spikes are looked for after a pass, so that a mispredicted
 * branch does not stall it. */
HD_INLINE void list_spikes(const hd_sim_tile *tile, hd_sim_step *step, const uint8_t *fired) {
    for (int word = 0; word < HD_SIM_TILE / LANES; word += 8) {
        uint64_t bits;
        memcpy(&bits, &fired[word], sizeof bits);
        for (; bits; bits &= bits - 1) {
            int bit = __builtin_ctzll(bits), at = (word + bit / 8) * LANES + bit % 8;
            if (at < tile->count)
                step->fired[step->fired_count++] = (uint32_t)(tile->first + at);
        }
    }
}

/* Channels, update and threshold in one pass, with the state in registers through `count` steps. `plain` says
 * that there are no sums and nothing to publish. */
HD_INLINE void run_fused(const hd_sim_model *model, neuron_update *update, const hd_sim_tile *tile,
                         hd_sim_step *steps, const int count, const double *held, const hd_sim_sums *sums,
                         const bool plain) {
    const bool aggregates = hd_sim_has_aggregator(model), publishes = !plain && tile->publishes;
    const int states = model->state_count + aggregates, cells = tile->count;
    const int64_t constant_step = tile->constant_step;
    const hd_sim_kinetics **kinetics = tile->kinetics;
    const double *constants = tile->constants;
    double *state = tile->states, *channels = tile->channels, *inbox[HD_SIM_PAIR];
    uint8_t fired[HD_SIM_PAIR][HD_SIM_TILE / LANES] = {0};
    HD_UNROLL
    for (int k = 0; k < count; k++)
        inbox[k] = steps[k].inbox + tile->inbox;
    for (int64_t block = 0, first_round = 0; block * BLOCK < cells; block++) {
        const int64_t end_round = first_round + tile->depths[block];
        HD_UNROLL
        for (int lane = 0; lane < BLOCK; lane += LANES) {
            const int64_t at = block * BLOCK + lane;
            real current[HD_SIM_PAIR], drive[HD_SIM_PAIR], conductance[HD_SIM_PAIR];
            HD_UNROLL
            for (int k = 0; k < count; k++) {
                current[k] = held ? load(held + at) : splat(0);
                drive[k] = aggregates ? splat(0) : current[k], conductance[k] = splat(0);
                if (!plain && sums) {
                    current[k] += load(sums[k].current + at);
                    drive[k] = aggregates ? load(sums[k].drive + at) : current[k] + load(sums[k].drive + at);
                    conductance[k] = load(sums[k].conductance + at);
                }
            }
            for (int64_t round = first_round; round < end_round; round++) {
                real z[3], law[5];
                load_all(z, channels + round * 3 * BLOCK + lane, 3);
                load_all(law, (const double *)kinetics[round] + lane, 5);
                HD_UNROLL
                for (int k = 0; k < count; k++) {
                    real y = cascade(z, law, take(inbox[k] + round * BLOCK + lane));
                    conductance[k] = fused(y, law[3], conductance[k]);
                    drive[k] = fused(y, law[4], drive[k]);
                }
                store_all(channels + round * 3 * BLOCK + lane, z, 3);
            }
            real c[HD_SIM_CONSTANTS], s[HD_SIM_STATES], V[HD_SIM_PAIR];
            load_all(c, constants + lane, model->constant_count);
            load_all(s, state + lane, states);
            HD_UNROLL
            for (int k = 0; k < count; k++) {
                real I = input_of(aggregates, &s[states - 1], s[0], current[k], drive[k], conductance[k]);
                fired[k][at / LANES] = (uint8_t)lanes_of(update(c, s, I));
                V[k] = s[0];
                if (publishes)
                    store(steps[k].history + steps[k].row + tile->first + at, s[0]);
            }
            store_all(state + lane, s, states);
            if (__builtin_expect(lanes_of(is_nan(s[0])) != 0, 0))
                for (int k = 0; k < count; k++)
                    note(tile, &steps[k], (int)at, 0, lanes_of(is_nan(V[k])));
        }
        first_round = end_round, constants += constant_step, state += states * BLOCK;
    }
    for (int k = 0; k < count; k++)
        list_spikes(tile, &steps[k], fired[k]);
}

/* The same two steps, bit for bit, for a plain tile whose blocks are all alike and have one round. Its
 * constants stay in registers, and two blocks go side by side, as each is one long chain of dependent
 * operations. */
HD_INLINE void run_uniform(const hd_sim_model *model, neuron_update *update, const hd_sim_tile *tile,
                           hd_sim_step *steps, const double *held) {
    enum { WAYS = 2 };
    const bool aggregates = hd_sim_has_aggregator(model);
    const int states = model->state_count + aggregates;
    double *const state = tile->states, *const channels = tile->channels;
    double *const inbox[HD_SIM_PAIR] = {steps[0].inbox + tile->inbox, steps[1].inbox + tile->inbox};
    uint8_t fired[HD_SIM_PAIR][HD_SIM_TILE / LANES];
    for (int lane = 0; lane < BLOCK; lane += LANES) {
        real law[5], c[HD_SIM_CONSTANTS];
        load_all(law, (const double *)tile->kinetics[0] + lane, 5);
        load_all(c, tile->constants + lane, model->constant_count);
        for (int64_t first = 0; first < HD_SIM_TILE; first += WAYS * BLOCK) {
            real z[WAYS][3], s[WAYS][HD_SIM_STATES], current[WAYS], V[HD_SIM_PAIR][WAYS];
            HD_UNROLL
            for (int64_t way = 0, at = first; way < WAYS; way++, at += BLOCK) {
                load_all(z[way], channels + at * 3 + lane, 3);
                load_all(s[way], state + at * states + lane, states);
                current[way] = held ? load(held + at + lane) : splat(0);
            }
            HD_UNROLL
            for (int k = 0; k < HD_SIM_PAIR; k++) {
                HD_UNROLL
                for (int64_t way = 0, at = first + lane; way < WAYS; way++, at += BLOCK) {
                    real y = cascade(z[way], law, take(inbox[k] + at));
                    real drive = fused(y, law[4], aggregates ? splat(0) : current[way]);
                    real I =
                        input_of(aggregates, &s[way][states - 1], s[way][0], current[way], drive, y * law[3]);
                    fired[k][at / LANES] = (uint8_t)lanes_of(update(c, s[way], I));
                    V[k][way] = s[way][0];
                }
            }
            HD_UNROLL
            for (int64_t way = 0, at = first; way < WAYS; way++, at += BLOCK) {
                store_all(channels + at * 3 + lane, z[way], 3);
                store_all(state + at * states + lane, s[way], states);
            }
            if (__builtin_expect(lanes_of(is_nan(s[0][0] + s[1][0])) != 0, 0)) {
                HD_UNROLL
                for (int i = 0; i < HD_SIM_PAIR * WAYS; i++)
                    note(tile, &steps[i / WAYS], (int)first + i % WAYS * BLOCK + lane, 0,
                         lanes_of(is_nan(V[i / WAYS][i % WAYS])));
            }
        }
    }
    for (int k = 0; k < HD_SIM_PAIR; k++)
        list_spikes(tile, &steps[k], fired[k]);
}

/* Leaves each cell's input in sums->current. With sub-steps, spikes arrive in a channel's second. */
static void find_inputs(const hd_sim_tile *tile, const hd_sim_step *step, const double *held,
                        hd_sim_sums *sums) {
    const hd_sim_model *model = hd_sim_neuron_models[tile->model];
    const int64_t state_step = hd_sim_state_step(model), substeps = tile->channel_substeps;
    const bool aggregates = hd_sim_has_aggregator(model);
    for (int64_t block = 0, first_round = 0; block * BLOCK < tile->count; first_round += tile->depths[block++])
        for (int lane = 0; lane < BLOCK; lane += LANES) {
            const int64_t at = block * BLOCK + lane;
            real current = load(sums->current + at) + (held ? load(held + at) : splat(0));
            real drive = load(sums->drive + at), conductance = load(sums->conductance + at);
            for (int64_t round = first_round; round < first_round + tile->depths[block]; round++) {
                real z[3], law[5], arrived = take(step->inbox + tile->inbox + round * BLOCK + lane);
                load_all(z, tile->channels + round * 3 * BLOCK + lane, 3);
                load_all(law, (const double *)tile->kinetics[round] + lane, 5);
                for (int64_t i = 0; i < substeps; i++)
                    cascade(z, law, i == (substeps > 1) ? arrived : splat(0));
                store_all(tile->channels + round * 3 * BLOCK + lane, z, 3);
                conductance = fused(z[2], law[3], conductance);
                drive = fused(z[2], law[4], drive);
            }
            double *state = tile->states + block * state_step + lane, *last = state + state_step - BLOCK;
            real V = load(state), aggregated = load(last);
            if (tile->model == HD_SIM_RELAY)
                V = tile->voltages ? tap(step->history, step->row, step->history_size, tile->voltages + at)
                                   : splat(0);
            store(sums->current + at, input_of(aggregates, &aggregated, V, current,
                                               aggregates ? drive : drive + current, conductance));
            store(last, aggregated);
        }
}

/* Each sub-step goes over the whole tile, so that the long chains of different cells overlap. */
HD_INLINE void run_staged(const hd_sim_model *model, neuron_update *update, const hd_sim_tile *tile,
                          hd_sim_step *step, const double *inputs) {
    const int64_t state_step = hd_sim_state_step(model), constant_step = tile->constant_step;
    const int cells = (int)hd_round_up(tile->count, BLOCK);
    const double *constants = tile->constants;
    double *states = tile->states;
    uint8_t fired[HD_SIM_TILE / LANES] = {0};
    for (int64_t i = 0; i < tile->substeps; i++)
        for (int at = 0; at < cells; at += LANES) {
            real c[HD_SIM_CONSTANTS], s[HD_SIM_STATES];
            double *state = states + at / BLOCK * state_step + at % BLOCK;
            load_all(c, constants + at / BLOCK * constant_step + at % BLOCK, model->constant_count);
            load_all(s, state, model->state_count);
            unsigned firing = lanes_of(update(c, s, load(inputs + at)));
            store_all(state, s, model->state_count);
            if (model->flags & HD_SIM_SPIKES || !model->dialect)
                fired[at / LANES] |= (uint8_t)firing;
        }
    for (int at = 0; at < cells; at += LANES) {
        real s[HD_SIM_STATES], sum = {0};
        load_all(s, states + at / BLOCK * state_step + at % BLOCK, model->state_count);
        for (int i = 0; i < model->state_count; i++)
            sum += s[i];
        if (tile->publishes)
            store(step->history + step->row + tile->first + at, s[0]);
        if (fired[at / LANES] | lanes_of(is_nan(sum)))
            note(tile, step, at, fired[at / LANES], lanes_of(is_nan(sum)));
    }
}

HD_INLINE void run_neurons(const hd_sim_model *model, neuron_update *update, const hd_sim_tile *tile,
                           hd_sim_step *steps, int count, const double *held, hd_sim_sums *sums) {
    if (hd_sim_is_fused(model, tile)) {
        if (count == 1)
            run_fused(model, update, tile, steps, 1, held, sums, false);
        else if (sums || tile->publishes)
            run_fused(model, update, tile, steps, HD_SIM_PAIR, held, sums, false);
        else if (!tile->is_uniform)
            run_fused(model, update, tile, steps, HD_SIM_PAIR, held, NULL, true);
        else if (held)
            run_uniform(model, update, tile, steps, held);
        else
            run_uniform(model, update, tile, steps, NULL);
        return;
    }
    for (int k = 0; k < count; k++) {
        find_inputs(tile, &steps[k], held, &sums[k]);
        run_staged(model, update, tile, &steps[k], sums[k].current);
    }
}

#define NEURON_KERNEL(id, update)                                                                              \
    static void id##_kernel(const hd_sim_tile *tile, hd_sim_step *steps, int count, const double *held,        \
                            hd_sim_sums *sums) {                                                               \
        run_neurons(&id##_model, update##_update, tile, steps, count, held, sums);                             \
    }
#define SYNAPSE_KERNEL(id, update)                                                                             \
    static void id##_kernel(const hd_sim_batch *batch, const hd_sim_step *step, hd_sim_sums *sums) {           \
        run_batch(&id##_model, update##_update, batch, step, sums);                                            \
    }
#define KERNEL(id, update) id##_kernel,
HD_SIM_NEURONS(NEURON_KERNEL)
HD_SIM_SYNAPSES(SYNAPSE_KERNEL)

static void advance(const hd_sim_tile *tile, hd_sim_step *steps, int count, const double *held,
                    hd_sim_sums *sums, bool fed) {
    static void (*const neurons[])(const hd_sim_tile *, hd_sim_step *, int, const double *,
                                   hd_sim_sums *) = {HD_SIM_NEURONS(KERNEL)};
    static void (*const synapses[])(const hd_sim_batch *, const hd_sim_step *,
                                    hd_sim_sums *) = {HD_SIM_SYNAPSES(KERNEL)};
    bool summed = fed || tile->batch_count > 0 || !hd_sim_is_fused(hd_sim_neuron_models[tile->model], tile);
    for (int k = 0; summed && k < count; k++) {
        size_t bytes = (size_t)hd_round_up(tile->count, BLOCK) * sizeof(double);
        if (!fed)
            memset(sums[k].current, 0, bytes);
        memset(sums[k].drive, 0, bytes);
        memset(sums[k].conductance, 0, bytes);
        for (size_t i = 0; i < tile->batch_count; i++)
            synapses[tile->batches[i].model](&tile->batches[i], &steps[k], &sums[k]);
    }
    neurons[tile->model](tile, steps, count, tile->holds ? held + tile->first : NULL, summed ? sums : NULL);
}

#define PASTE(a, b) a##b
#define TABLE(suffix) PASTE(hd_sim_kernels_, suffix)
const hd_sim_kernels TABLE(HD_MICRO_SUFFIX) = {advance};
