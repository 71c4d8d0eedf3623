/* A window of a circuit's steps: a thread for each cell, and then a block of threads for each part's events.
 * Every sum has the order that micro/advance.c and deliver.c give it. */
#define HD_DOUBLES
#include "gpu/kernels/prelude.h"

#include "sim/gpu/real.h"
#include "sim/gpu/tables.h"
#include "sim/updates.h"

#define LANES HD_SIM_GPU_LANES
#define WORD HD_SIM_GPU_WORD

/* One cell at one step. The three arrays start at its lane. */
typedef struct cell {
    GLOBAL double *state, *inbox;
    GLOBAL const double *constants, *history;
    GLOBAL const int32_t *integers;
    int64_t number;
    int row, history_size;
    double current, drive, conductance;
} cell;

/* As functions, these would be unrolled before they knew the array's size, and so leave it in memory. */
#define LOAD_SOME(array, from, count) \
    UNROLL for (int i = 0; i < (int)(sizeof(array) / sizeof(real)); i++)(array)[i] = i < (count) ? (from)[i * LANES] : 0.0
#define STORE_SOME(to, array, count) \
    UNROLL for (int i = 0; i < (int)(sizeof(array) / sizeof(real)); i++) if (i < (count))(to)[i * LANES] = (array)[i]

FUNCTION real take(GLOBAL double *inbox) {
    real arrived = *inbox;
    if (arrived != 0)
        *inbox = 0;
    return arrived;
}

FUNCTION real tap(const cell *at, int64_t place) {
    int from = at->integers[place] + at->row;
    return at->history[from < 0 ? from + at->history_size : from];
}

FUNCTION real update_synapse(int update, const real *c, real *s, real x, real V) {
#define SYNAPSE_CASE(id)                                                                                       \
    if (update == HD_SIM_UPDATE_##id)                                                                          \
        return id##_update(c, s, x, V);
    HD_SIM_SYNAPSE_UPDATES(SYNAPSE_CASE)
    return 0;
}

FUNCTION truth update_neuron(int update, const real *c, real *s, real I) {
#define NEURON_CASE(id)                                                                                        \
    if (update == HD_SIM_UPDATE_##id)                                                                          \
        return id##_update(c, s, I);
    HD_SIM_NEURON_UPDATES(NEURON_CASE)
    return 0;
}

FUNCTION void add_synapses(cell *at, GLOBAL const hd_sim_gpu_run *run) {
    const hd_sim_gpu_model model = run->model;
    NO_UNROLL
    for (int64_t round = 0; round < model.rounds; round++) {
        GLOBAL const double *constants =
            at->constants + model.constants + round * (model.constant_count + 2) * LANES;
        GLOBAL double *states = at->state + model.states + round * model.state_count * LANES;
        const int64_t taps = run->taps + round * 3 * LANES;
        real c[HD_SIM_GPU_SYNAPSE_CONSTANTS], s[HD_SIM_GPU_SYNAPSE_STATES], y = 0;
        LOAD_SOME(c, constants, model.constant_count);
        LOAD_SOME(s, states, model.state_count);
        real x = run->takes_spikes ? take(at->inbox + model.inbox + round * LANES) : tap(at, taps);
        const real V = run->reads_voltage ? tap(at, taps + LANES) : 0.0;
        NO_UNROLL
        for (int64_t i = 0; i < model.substeps; i++, x = 0)
            y = update_synapse(model.update, c, s, x, V);
        STORE_SOME(states, s, model.state_count);
        if (!run->is_spike_driven && at->number < run->last_onset &&
            at->number < at->integers[taps + 2 * LANES])
            y = 0;
        constants += model.constant_count * LANES;
        const real driven = fma(y, constants[LANES], run->is_current ? at->current : at->drive);
        at->current = run->is_current ? driven : at->current;
        at->drive = run->is_current ? at->drive : driven;
        at->conductance = fma(y, constants[0], at->conductance);
    }
}

FUNCTION void add_channels(cell *at, GLOBAL const hd_sim_gpu_block *block, int lane) {
    const int64_t substeps = block->channel_substeps;
    NO_UNROLL
    for (int64_t round = 0; round < block->model.rounds; round++) {
        GLOBAL double *states = at->state + block->channels + round * 3 * LANES;
        real z[3], law[5];
        const real arrived = take(at->inbox + block->model.inbox + round * LANES);
        LOAD_SOME(z, states, 3);
        LOAD_SOME(law, at->constants + (int64_t)at->integers[block->laws + round - lane] * LANES, 5);
        NO_UNROLL
        for (int64_t i = 0; i < substeps; i++)
            cascade(z, law, i == (substeps > 1) ? arrived : 0.0);
        STORE_SOME(states, z, 3);
        at->conductance = fma(z[2], law[3], at->conductance);
        at->drive = fma(z[2], law[4], at->drive);
    }
}

/* Gives whether it fired, and 2 if it is broken. */
FUNCTION int advance_cell(cell *at, GLOBAL const hd_sim_gpu_block *block, GLOBAL const hd_sim_gpu_run *runs,
                          int lane, real held) {
    NO_UNROLL
    for (int run = block->first_run; run < block->end_run; run++)
        add_synapses(at, runs + run);
    at->current += held;
    if (!block->has_aggregator && block->is_fused)
        at->drive += at->current;
    add_channels(at, block, lane);
    if (!block->has_aggregator && !block->is_fused)
        at->drive += at->current;

    const hd_sim_gpu_model model = block->model;
    GLOBAL double *states = at->state + model.states;
    real c[HD_SIM_GPU_CONSTANTS], s[HD_SIM_GPU_STATES];
    LOAD_SOME(c, at->constants + model.constants, model.constant_count);
    LOAD_SOME(s, states, model.state_count);
    const real V = model.update != HD_SIM_UPDATE_relay ? s[0]
                   : block->voltages < 0               ? 0.0
                                                       : tap(at, block->voltages);
    GLOBAL double *last = states + model.state_count * LANES;
    real aggregated = block->has_aggregator ? *last : 0.0, sum = 0;
    const real I = input_of(block->has_aggregator, &aggregated, V, at->current, at->drive, at->conductance);
    if (block->has_aggregator)
        *last = aggregated;
    truth fired = 0;
    NO_UNROLL
    for (int64_t i = 0; i < model.substeps; i++)
        fired |= update_neuron(model.update, c, s, I);
    STORE_SOME(states, s, model.state_count);
    UNROLL
    for (int i = 0; i < HD_SIM_GPU_STATES; i++)
        sum += s[i];
    return lane < block->live_lanes ? fired | (isnan(block->is_fused ? s[0] : sum) ? 2 : 0) : 0;
}

/* spikes has a row of bits for each step of the burst. broken notes, for each slot, the first step of the burst
 * that gave it a NaN, plus 1. */
KERNEL_FITTING(HD_SIM_GPU_THREADS, 1)
advance_cells(BUFFER(state), BUFFER(constants), BUFFER(integers), BUFFER(blocks), BUFFER(runs), BUFFER(held),
              BUFFER(input), BUFFER(samples), BUFFER(spikes), BUFFER(broken), hd_sim_gpu_window w) {
    SHARED uint32_t fired[HD_SIM_GPU_THREADS];
    const int slot = (int)ITEM, lane = slot % LANES;
    GLOBAL const int32_t *integers = AT(const int32_t, integers);
    GLOBAL double *state = AT(double, state);
    uint32_t steps_fired = 0;
    int inbox_row = w.inbox_row, history_row = w.history_row, sample_row = w.sample_row;
    int64_t steps_to_sample = w.steps_to_sample;
    NO_UNROLL
    for (int k = 0; slot < w.slots && k < w.steps; k++) {
        GLOBAL const hd_sim_gpu_block *block = AT(const hd_sim_gpu_block, blocks) + slot / LANES;
        const int column = w.is_fed ? integers[w.feeds + slot] : -1;
        cell at = {state + lane,
                   state + w.inbox + inbox_row * w.inbox_width + lane,
                   AT(const double, constants) + lane,
                   state + w.history,
                   integers + lane,
                   w.first_step + k,
                   history_row * w.slots,
                   w.history_depth * w.slots,
                   column < 0 ? 0.0
                              : AT(const double, input)[(int64_t)(w.steps_before + k) * w.fed_count + column],
                   0,
                   0};
        GLOBAL double *shown = state + w.history + at.row + slot;
        if (at.number > 0 || block->model.update == HD_SIM_UPDATE_relay) {
            const int news =
                advance_cell(&at, block, AT(const hd_sim_gpu_run, runs), lane, AT(const double, held)[slot]);
            steps_fired |= (uint32_t)(news & 1) << k;
            if (news & 2 && AT(int32_t, broken)[slot] == 0)
                AT(int32_t, broken)[slot] = w.steps_before + k + 1;
            if (block->publishes)
                *shown = at.state[block->model.states];
        }
        if (steps_to_sample-- == 0) {
            GLOBAL double *row = AT(double, samples) + sample_row++ * w.sample_count;
            NO_UNROLL
            for (int i = integers[w.sample_starts + slot]; i < integers[w.sample_starts + slot + 1]; i++)
                row[integers[w.sample_columns + i]] = *shown;
            steps_to_sample = w.every - 1;
        }
        inbox_row = inbox_row + 1 < w.inbox_depth ? inbox_row + 1 : 0;
        history_row = history_row + 1 < w.history_depth ? history_row + 1 : 0;
    }
    fired[THREAD] = steps_fired;
    BARRIER();
    const int k = THREAD % WORD, first = THREAD - k;
    uint32_t bits = 0;
    NO_UNROLL
    for (int i = 0; k < w.steps && i < WORD; i++)
        bits |= (fired[first + i] >> k & 1) << i;
    if (k < w.steps && slot / WORD < w.words)
        AT(uint32_t, spikes)[(int64_t)(w.steps_before + k) * w.words + slot / WORD] = bits;
}

/* Goes through the spikes of some words of a window's rows. */
typedef struct spike_reader {
    GLOBAL const uint32_t *words;
    int word, end;
    uint32_t bits; /* what is left of the word before */
} spike_reader;

/* The next spike's place among the window's bits, or -1. */
FUNCTION int64_t next_spike(spike_reader *reader) {
    NO_UNROLL
    while (reader->bits == 0 && reader->word < reader->end)
        reader->bits = reader->words[reader->word++];
    if (reader->bits == 0)
        return -1;
    const uint32_t lowest = reader->bits & (0U - reader->bits);
    reader->bits ^= lowest;
    return (int64_t)(reader->word - 1) * WORD + (as_int((float)lowest) >> 23) - 127;
}

/* Gives the sum of the counts of the threads before this one, and leaves the sum of all in the last place. */
FUNCTION int64_t count_before(LOCAL int64_t *sums, int64_t count) {
    sums[THREAD] = count;
    NO_UNROLL
    for (int distance = 1; distance < HD_SIM_GPU_THREADS; distance *= 2) {
        BARRIER();
        const int64_t more = THREAD >= distance ? sums[THREAD - distance] : 0;
        BARRIER();
        sums[THREAD] += more;
    }
    BARRIER();
    return sums[THREAD] - count;
}

/* The threads share the spikes out and list their events in order, a chunk at a time. Of the events of a chunk
 * that end in one place, the thread of the first adds them all. An event is three words: its weight, and where
 * it ends. */
KERNEL_FITTING(HD_SIM_GPU_THREADS, 1)
deliver_spikes(BUFFER(state), BUFFER(events), BUFFER(starts), BUFFER(spikes), hd_sim_gpu_window w) {
    SHARED int64_t sums[HD_SIM_GPU_THREADS], listed[HD_SIM_GPU_THREADS];
    SHARED double weights[HD_SIM_GPU_THREADS];
    SHARED uint32_t places[HD_SIM_GPU_THREADS];
    GLOBAL const int64_t *starts = AT(const int64_t, starts) + (int64_t)BLOCK_X * (w.slots + 1);
    GLOBAL double *inbox = AT(double, state) + w.inbox;
    const uint32_t inbox_size = (uint32_t)(w.inbox_width * w.inbox_depth);
    const int words = w.steps * w.words, share = (words + HD_SIM_GPU_THREADS - 1) / HD_SIM_GPU_THREADS;
    const spike_reader own = {AT(const uint32_t, spikes) + (int64_t)w.steps_before * w.words, THREAD * share,
                              min(THREAD * share + share, words), 0};
    spike_reader reader = own;
    int64_t count = 0;
    NO_UNROLL
    for (int64_t spike = next_spike(&reader); spike >= 0; spike = next_spike(&reader)) {
        const int slot = (int)(spike / WORD) % w.words * WORD + (int)(spike % WORD);
        count += starts[slot + 1] - starts[slot];
    }
    int64_t next = count_before(sums, count), event = 0, last_event = 0;
    const int64_t end = next + count, total = sums[HD_SIM_GPU_THREADS - 1];
    uint32_t row = 0;
    reader = own;
    NO_UNROLL
    for (int64_t chunk = 0; chunk < total; chunk += HD_SIM_GPU_THREADS) {
        NO_UNROLL
        for (; next < min(end, chunk + HD_SIM_GPU_THREADS); next++) {
            NO_UNROLL
            while (event == last_event) {
                const int64_t spike = next_spike(&reader);
                const int word = (int)(spike / WORD), slot = word % w.words * WORD + (int)(spike % WORD);
                event = starts[slot], last_event = starts[slot + 1];
                row = (uint32_t)((w.inbox_row + word / w.words + 1) % w.inbox_depth * w.inbox_width);
            }
            listed[next - chunk] = event++;
            places[next - chunk] = row;
        }
        BARRIER();
        const int size = (int)min(total - chunk, (int64_t)HD_SIM_GPU_THREADS);
        if (THREAD < size) {
            GLOBAL const uint32_t *fields = AT(const uint32_t, events) + 3 * listed[THREAD];
            const uint32_t place = places[THREAD] + fields[2];
            weights[THREAD] = as_double((uint64_t)fields[1] << 32 | fields[0]);
            places[THREAD] = place < inbox_size ? place : place - inbox_size;
        }
        BARRIER();
        if (THREAD < size) {
            const uint32_t place = places[THREAD];
            int first = 0;
            NO_UNROLL
            while (places[first] != place)
                first++;
            if (first == THREAD) {
                double sum = inbox[place];
                NO_UNROLL
                for (int i = first; i < size; i++)
                    sum = places[i] == place ? sum + weights[i] : sum;
                inbox[place] = sum;
            }
        }
        BARRIER();
    }
}
