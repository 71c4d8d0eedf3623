/* The loop over windows, and how threads share it. */
#include <sched.h>
#include <string.h>

#include "base/cpu.h"
#include "sim/inputs.h"
#include "sim/placement.h"

enum { PATIENCE = 2048 };

typedef struct job {
    const hd_sim *sim;
    hd_sim_engine *engine;
    int64_t first_step, end_step, first_window, end_window;
    int64_t window;      /* its length */
    int64_t from, until; /* the windows that the threads take before they return */
} job;

static int64_t first_step_of(const job *j, int64_t window) {
    return j->first_step + (window - j->first_window) * j->window;
}

static int64_t length_of(const job *j, int64_t window) {
    return hd_min(j->window, j->end_step - first_step_of(j, window));
}

static void deliver(const job *j, const hd_sim_part *part, int64_t window) {
    hd_sim_deliver(j->engine, part, window, first_step_of(j, window), length_of(j, window));
}

/* Sets the currents to the input that changes from step to step, if there is any. */
static bool feed(const job *j, const hd_sim_feed *feeds, const hd_sim_feed *end, int64_t step, int count,
                 hd_sim_sums *sums) {
    bool fed = false;
    for (; feeds < end; feeds++) {
        const hd_sim_input *input = &j->sim->inputs[feeds->input];
        for (int k = 0; input->varies && k < count; k++) {
            if (!fed)
                memset(sums[k].current, 0, sizeof sums[k].current);
            const double *from = input->rows + (step + k - j->first_step) * input->columns + feeds->column;
            for (int32_t i = 0; i < feeds->count; i++)
                sums[k].current[feeds->at + i] += from[i];
        }
        fed |= input->varies;
    }
    return fed;
}

static void post(const job *j, hd_sim_part *part, int64_t window, int64_t length) {
    hd_sim_mail *mail = part->mail[window & 1];
    uint32_t count = 0;
    for (uint32_t k = 0; k < length; k++) {
        const hd_sim_step *step = &part->steps[k];
        if (step->first_nan >= 0 && part->nan_slot < 0)
            part->nan_slot = step->first_nan, part->nan_step = step->number;
        if (part->log_count + step->fired_count > part->log_capacity &&
            !HD_RESERVE(part->log, part->log_capacity, part->log_count + step->fired_count))
            part->out_of_memory = true;
        for (uint32_t i = 0; !part->out_of_memory && i < step->fired_count; i++)
            part->log[part->log_count++] =
                (hd_sim_spike){(uint32_t)(step->number - j->first_step), step->fired[i]};
    }
    /* All at once, so that a thread that waits takes the cache line away only once. */
    for (uint32_t k = 0; k < length; k++)
        for (uint32_t i = 0; i < part->steps[k].fired_count; i++)
            mail->spikes[count++] = part->steps[k].fired[i] << HD_SIM_STEP_BITS | k;
    mail->count = count;
    atomic_store_explicit(&mail->has_nan, part->nan_slot >= 0, memory_order_relaxed);
    atomic_store_explicit(&mail->window, window + 1, memory_order_release);
}

static void sample(const job *j, const hd_sim_part *part, const hd_sim_step *step) {
    const hd_sim_engine *engine = j->engine;
    if (step->number % engine->every != engine->phase)
        return;
    double *row =
        engine->rows + (hd_sim_rows_before(engine, step->number) - hd_sim_rows_before(engine, j->first_step)) *
                           engine->sample_count;
    for (size_t i = part->first_sample; i < part->end_sample; i++)
        row[engine->samples[i].column] = step->history[step->row + engine->samples[i].slot];
}

static void run_window(const job *j, hd_sim_part *part, int64_t window) {
    const hd_sim_engine *engine = j->engine;
    if (window > j->first_window)
        deliver(j, part, window - 1);
    int64_t first = first_step_of(j, window), length = length_of(j, window);
    for (int64_t k = 0; k < length; k++) {
        hd_sim_step *step = &part->steps[k];
        step->number = first + k, step->fired_count = 0, step->first_nan = -1;
        step->inbox = engine->inbox + step->number % engine->inbox_depth * engine->inbox_width;
        step->row = (int32_t)(step->number % engine->history_depth * engine->slots);
    }
    const hd_sim_feed *feeds = engine->feeds + part->first_feed, *last_feed = engine->feeds + part->end_feed;
    for (size_t i = part->first_tile; i < part->end_tile; i++) {
        const hd_sim_tile *tile = &engine->tiles[i];
        const hd_sim_feed *first_feed = feeds;
        while (feeds < last_feed && (size_t)feeds->tile == i)
            feeds++;
        if (engine->placement && !engine->placement->steps_tile[i])
            continue;
        /* At step 0 only relays act, to show their input. */
        for (int64_t k = 0; k < length && (first > 0 || tile->model == HD_SIM_RELAY); k += HD_SIM_PAIR) {
            int count = (int)hd_min(HD_SIM_PAIR, length - k);
            bool fed = feed(j, first_feed, feeds, first + k, count, part->sums);
            engine->kernels->advance(tile, &part->steps[k], count, engine->held, part->sums, fed);
        }
    }
    for (int64_t k = 0; part->first_sample < part->end_sample && k < length; k++)
        sample(j, part, &part->steps[k]);
    for (int64_t k = 0; engine->placement && k < length; k++)
        hd_sim_keep_own(engine, part, &part->steps[k]);
    post(j, part, window, length);
}

static bool try_window(const job *j, hd_sim_part *part, int64_t window) {
    int64_t expected = window;
    if (atomic_load_explicit(&part->claimed, memory_order_relaxed) != window ||
        !atomic_compare_exchange_strong(&part->claimed, &expected, window + 1))
        return false;
    run_window(j, part, window);
    return true;
}

/* Each thread runs its own part through all the windows. The pool does not promise that every task has a thread
 * at once, so one that has waited long for a part takes that too, for as long as nobody else does. */
static void run_part(void *argument, int64_t own, int worker) {
    (void)worker;
    const job j = *(const job *)argument;
    hd_sim_part *parts = j.engine->parts;
    size_t count = j.engine->part_count;
    bool adopted[HD_MAX_THREADS] = {0};
    for (int64_t window = j.from; window < j.until; window++) {
        try_window(&j, &parts[own], window);
        bool has_nan = false;
        for (size_t i = 0; i < count; i++) {
            const hd_sim_mail *mail = parts[i].mail[window & 1];
            bool took = false;
            for (unsigned spins = 1; atomic_load_explicit(&mail->window, memory_order_acquire) <= window;
                 spins++) {
                if ((adopted[i] && spins == 1) || spins % PATIENCE == 0)
                    took = try_window(&j, &parts[i], window);
                if (!took && spins % PATIENCE == 0)
                    sched_yield();
                hd_cpu_relax();
            }
            adopted[i] = took;
            has_nan |= atomic_load_explicit(&mail->has_nan, memory_order_relaxed);
        }
        if (has_nan)
            return;
    }
}

static void deliver_last(void *argument, int64_t part, int worker) {
    (void)worker;
    const job *j = argument;
    deliver(j, &j->engine->parts[part], j->end_window - 1);
}

/* A wire makes the windows one step long. A rank with a NaN goes on, for the others wait for its ports. */
static hd_status run_windows(job *j, hd_error **err) {
    const hd_sim_engine *engine = j->engine;
    bool exchanges = engine->placement && engine->placement->route_count > 0;
    for (j->from = j->first_window; j->from < j->end_window; j->from = j->until) {
        j->until = exchanges ? j->from + 1 : j->end_window;
        hd_pool_run(j->sim->context->pool, (int64_t)engine->part_count, run_part, j);
        if (exchanges)
            HD_TRY(hd_sim_exchange_ports(engine, j->from, first_step_of(j, j->from), err));
    }
    hd_pool_run(j->sim->context->pool, (int64_t)engine->part_count, deliver_last, j);
    return HD_OK;
}

hd_status hd_sim_engine_run(const hd_sim *sim, int64_t steps, hd_error **err) {
    hd_sim_engine *engine = sim->engine;
    job j = {sim,
             engine,
             engine->step,
             engine->step + steps,
             engine->windows,
             engine->windows + hd_ceil_div(steps, engine->window),
             .window = engine->window};
    for (size_t i = 0; i < engine->part_count; i++)
        engine->parts[i].log_count = 0;
    uint64_t mode = hd_float_mode();
    hd_set_float_mode(hd_float_mode_flushing(mode));
    hd_status status = run_windows(&j, err);
    hd_set_float_mode(mode);
    engine->windows = j.end_window;
    return status;
}
