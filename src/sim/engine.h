/* A circuit, laid out for stepping.
 *
 * Nothing that a cell does can matter to another sooner than the shortest lag, so the threads meet only once in
 * a window of that many steps. Each has a part: a run of tiles, and the events that end in them. The layout,
 * and the order of every sum, depend on the circuit alone. */
#ifndef HD_SIM_ENGINE_H
#define HD_SIM_ENGINE_H

#include <stdalign.h>

#include "sim/kernels.h"
#include "sim/sim.h"

enum { HD_SIM_LONGEST_WINDOW = 16, HD_SIM_STEP_BITS = 4 };
enum { HD_SIM_EVENT_SLACK = 16 }; /* events are copied so many at a time, even beyond the last */

/* What a spike does: it adds the weight at (lag - 1) * inbox_width + place, from the next step's row. */
typedef struct __attribute__((packed, aligned(4))) hd_sim_event {
    double weight;
    uint32_t at;
} hd_sim_event;

/* A part's spikes in one window. The first few share a cache line with the news that it is done. */
typedef struct hd_sim_mail {
    _Atomic int64_t window; /* the number of the last one that was posted here, plus 1 */
    uint32_t count;
    atomic_bool has_nan;
    uint32_t spikes[]; /* slot << HD_SIM_STEP_BITS | step within the window, by step and then by slot */
} hd_sim_mail;

typedef struct hd_sim_spike {
    uint32_t step; /* within the run of steps */
    uint32_t slot;
} hd_sim_spike;

/* Columns of an input that go to neighbouring cells of one tile. */
typedef struct hd_sim_feed {
    int32_t tile, at, count, input, column;
} hd_sim_feed;

typedef struct hd_sim_sample {
    int32_t slot, column;
} hd_sim_sample;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the halves must not share a cache line */
typedef struct hd_sim_part {
    /* Fixed, and read by all. */
    alignas(HD_ALIGNMENT) hd_sim_mail *mail[2];
    size_t first_tile, end_tile, first_feed, end_feed, first_sample, end_sample;
    int64_t *event_starts; /* for each slot */
    hd_sim_sums *sums;

    /* For the thread that runs it. */
    alignas(2 * HD_ALIGNMENT) _Atomic int64_t claimed; /* windows */
    hd_sim_step steps[HD_SIM_LONGEST_WINDOW];
    hd_sim_spike *log;
    size_t log_count, log_capacity;
    bool out_of_memory;
    int64_t nan_step;
    int32_t nan_slot;
} hd_sim_part;

typedef struct hd_sim_engine {
    const hd_sim_kernels *kernels;
    struct hd_sim_gpu *gpu; /* NULL unless it steps there; see gpu/circuit.h */
    void **blocks;          /* all that hd_sim_engine_alloc gave */
    size_t block_count, block_capacity;
    uint64_t fingerprint;

    int32_t *slot_of, *cell_of; /* the second is -1 for padding */
    int32_t *tile_of;           /* for each block */
    int64_t slots;
    hd_sim_tile *tiles;
    size_t tile_count;
    hd_sim_part *parts;
    size_t part_count;
    hd_sim_event *events;
    hd_sim_feed *feeds;
    struct hd_sim_placement *placement; /* NULL unless ranks divide the circuit */

    /* All that changes as it runs, and so all that a checkpoint holds. */
    double *state;
    int64_t state_size;
    double *history, *inbox, *currents, *spike_counts; /* within the state; currents are those of hd_sim_set */
    int64_t history_depth, inbox_depth, inbox_width, window;
    double *held; /* the currents and all input that does not change for now */
    bool held_is_stale;

    /* Of each step that is `phase` beyond a multiple of `every`, a row of these samples goes to `rows`. */
    hd_sim_sample *samples;
    int64_t sample_count, every, phase;
    double *rows;

    int64_t step, windows; /* how many are done */
    double cycles;         /* of one step, roughly */
    double seconds;
} hd_sim_engine;

/* layout.c. The samples are cells at first. */
hd_status hd_sim_engine_create(hd_sim *sim, const hd_sim_sample *samples, int64_t sample_count,
                               hd_sim_engine **out, hd_error **err);
void hd_sim_engine_release(hd_sim_engine *engine);
/* Zeroed, aligned, and freed with the engine. */
void *hd_sim_engine_alloc(hd_sim_engine *engine, int64_t count, size_t size);
/* The same for the few blocks in which spikes land anywhere. A large one is made of whole huge pages. */
void *hd_sim_engine_alloc_scattered(hd_sim_engine *engine, int64_t count, size_t size);
/* Where the first state of a slot lies. The others follow at steps of a block. */
double *hd_sim_state_of(const hd_sim_engine *engine, int32_t slot);

/* wiring.c. The stages of laying the links out, between which layout.c does its own. */
typedef struct hd_sim_wiring hd_sim_wiring;
/* Finds what merges, and the lags. */
hd_status hd_sim_wiring_survey(hd_sim *sim, hd_sim_engine *engine, hd_sim_wiring **out, hd_error **err);
/* The rounds that a cell needs. */
int64_t hd_sim_wiring_rounds(const hd_sim_wiring *wiring, int32_t cell);
/* Gives the tiles their channels and batches, but for their states, and adds to each one's cost. */
hd_status hd_sim_wiring_shape(hd_sim_wiring *wiring, double *costs, hd_error **err);
/* Makes the events, once there are parts and states. */
hd_status hd_sim_wiring_connect(hd_sim_wiring *wiring, hd_error **err);
void hd_sim_wiring_release(hd_sim_wiring *wiring);

/* deliver.c. Adds what the spikes of a window bring to the part's cells, by step and then by slot. */
void hd_sim_deliver(const hd_sim_engine *engine, const hd_sim_part *part, int64_t window, int64_t first_step,
                    int64_t steps);

/* step.c. Takes so many steps, or fewer if a part notes a NaN. Each part logs its spikes. */
hd_status hd_sim_engine_run(const hd_sim *sim, int64_t steps, hd_error **err);
/* The rows that the steps before this one give. */
static inline int64_t hd_sim_rows_before(const hd_sim_engine *engine, int64_t step) {
    return step > engine->phase ? (step - engine->phase - 1) / engine->every + 1 : 0;
}

#endif
