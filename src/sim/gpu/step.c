/* Queues bursts of windows on the GPU, and reads back their spikes and samples. */
#include <string.h>

#include "sim/gpu/circuit.h"
#include "sim/inputs.h"

static hd_status send(const hd_storage *to, const void *from, size_t bytes, hd_error **err) {
    return bytes ? to->device->upload(to->device, to->address, 0, from, bytes, err) : HD_OK;
}

static hd_status receive(const hd_storage *from, void *to, size_t bytes, hd_error **err) {
    return bytes ? from->device->download(from->device, from->address, 0, to, bytes, err) : HD_OK;
}

hd_status hd_sim_gpu_fetch(const hd_sim_engine *engine, bool will_change, hd_error **err) {
    hd_sim_gpu *copy = engine->gpu;
    if (!copy)
        return HD_OK;
    if (copy->is_ahead)
        HD_TRY(receive(copy->state, engine->state, copy->state->bytes, err));
    copy->is_ahead = false, copy->is_behind |= will_change;
    return HD_OK;
}

hd_status hd_sim_gpu_send_held(const hd_sim_engine *engine, hd_error **err) {
    return engine->gpu ? send(engine->gpu->held, engine->held, engine->gpu->held->bytes, err) : HD_OK;
}

/* `first` counts from the start of the stretch, here and below. */
static hd_status send_input(const hd_sim *sim, int64_t first, int64_t steps, hd_error **err) {
    const hd_sim_engine *engine = sim->engine;
    hd_sim_gpu *copy = engine->gpu;
    const int64_t width = copy->window.fed_count;
    double *rows = copy->staging;
    copy->window.is_fed = false;
    for (size_t i = 0; i < engine->parts[engine->part_count - 1].end_feed; i++) {
        const hd_sim_feed *feed = &engine->feeds[i];
        const hd_sim_input *input = &sim->inputs[feed->input];
        const int32_t *columns = copy->feed_columns + engine->tiles[feed->tile].first + feed->at;
        if (input->varies && !copy->window.is_fed)
            memset(rows, 0, (size_t)(steps * width) * sizeof *rows), copy->window.is_fed = true;
        for (int64_t step = 0; input->varies && step < steps; step++)
            for (int32_t k = 0; k < feed->count; k++)
                rows[step * width + columns[k]] +=
                    input->rows[(first + step) * input->columns + feed->column + k];
    }
    return copy->window.is_fed ? send(copy->input, rows, (size_t)(steps * width) * sizeof *rows, err) : HD_OK;
}

static hd_status queue_window(const hd_sim_engine *engine, int64_t burst_start, int64_t before, int64_t steps,
                              hd_error **err) {
    const hd_sim_gpu *copy = engine->gpu;
    hd_sim_gpu_window w = copy->window;
    w.first_step = burst_start + before, w.steps_before = (int32_t)before, w.steps = (int32_t)steps;
    w.inbox_row = (int32_t)(w.first_step % engine->inbox_depth);
    w.history_row = (int32_t)(w.first_step % engine->history_depth);
    const int64_t rows = hd_sim_rows_before(engine, w.first_step);
    w.every = engine->every, w.steps_to_sample = engine->phase + rows * engine->every - w.first_step;
    w.sample_row = (int32_t)(rows - hd_sim_rows_before(engine, burst_start));
#define WHOLE(storage) hd_gpu_bytes(copy->storage, 0)
    HD_TRY(HD_GPU_LAUNCH(copy->advance, hd_gpu_cover(engine->slots, HD_SIM_GPU_THREADS), err, WHOLE(state),
                         WHOLE(constants), WHOLE(integers), WHOLE(blocks), WHOLE(runs), WHOLE(held),
                         WHOLE(input), WHOLE(samples), WHOLE(spikes), WHOLE(broken), HD_GPU_VALUE(w)));
    const hd_gpu_grid parts = {copy->has_events ? (int64_t)engine->part_count : 0, 1, 1, HD_SIM_GPU_THREADS};
    return HD_GPU_LAUNCH(copy->deliver, parts, err, WHOLE(state), WHOLE(events), WHOLE(starts), WHOLE(spikes),
                         HD_GPU_VALUE(w));
}

static hd_status log_spikes(const hd_sim_engine *engine, int64_t first, int64_t steps, hd_error **err) {
    const hd_sim_gpu *copy = engine->gpu;
    const int64_t words = copy->window.words;
    const uint32_t *rows = copy->staging;
    hd_sim_part *part = engine->parts;
    HD_TRY(receive(copy->spikes, copy->staging, (size_t)(steps * words) * sizeof *rows, err));
    for (int64_t i = 0; i < steps * words; i++)
        for (uint32_t bits = rows[i]; bits; bits &= bits - 1) {
            if (part->log_count == part->log_capacity &&
                !HD_RESERVE(part->log, part->log_capacity, part->log_count + 1))
                return hd_fail_memory(err);
            part->log[part->log_count++] = (hd_sim_spike){
                (uint32_t)(first + i / words), (uint32_t)(i % words * HD_SIM_GPU_WORD + __builtin_ctz(bits))};
        }
    return HD_OK;
}

static hd_status find_nan(const hd_sim_engine *engine, int64_t burst_start, hd_error **err) {
    const int32_t *after = engine->gpu->staging;
    hd_sim_part *part = engine->parts;
    HD_TRY(receive(engine->gpu->broken, engine->gpu->staging, engine->gpu->broken->bytes, err));
    for (int32_t slot = 0; slot < engine->slots; slot++)
        if (after[slot] > 0 && (part->nan_slot < 0 || burst_start + after[slot] - 1 < part->nan_step))
            part->nan_slot = slot, part->nan_step = burst_start + after[slot] - 1;
    return HD_OK;
}

static hd_status run_burst(const hd_sim *sim, int64_t first, int64_t steps, hd_error **err) {
    const hd_sim_engine *engine = sim->engine;
    const int64_t start = engine->step + first, rows_before = hd_sim_rows_before(engine, start);
    HD_TRY(send_input(sim, first, steps, err));
    for (int64_t done = 0; done < steps; done += engine->window)
        HD_TRY(queue_window(engine, start, done, hd_min(engine->window, steps - done), err));
    const int64_t values = (hd_sim_rows_before(engine, start + steps) - rows_before) * engine->sample_count;
    if (values > 0)
        HD_TRY(receive(engine->gpu->samples,
                       engine->rows +
                           (rows_before - hd_sim_rows_before(engine, engine->step)) * engine->sample_count,
                       (size_t)values * sizeof(double), err));
    HD_TRY(log_spikes(engine, first, steps, err));
    return find_nan(engine, start, err);
}

hd_status hd_sim_gpu_steps(const hd_sim *sim, int64_t steps, hd_error **err) {
    const hd_sim_engine *engine = sim->engine;
    hd_sim_gpu *copy = engine->gpu;
    if (copy->is_behind)
        HD_TRY(send(copy->state, engine->state, copy->state->bytes, err));
    copy->is_behind = false, copy->is_ahead = true;
    engine->parts->log_count = 0;
    for (int64_t done = 0; done < steps && engine->parts->nan_slot < 0; done += copy->burst)
        HD_TRY(run_burst(sim, done, hd_min(copy->burst, steps - done), err));
    return HD_OK;
}
