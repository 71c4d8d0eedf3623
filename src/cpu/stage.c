#include "cpu/stage.h"

#include <string.h>

enum { BLOCK_CHANNELS = 8 };

hd_stage hd_stage_begin(const hd_view *source, int64_t groups) {
    hd_stage stage = {.source = hd_image_of(source), .groups = groups};
    memcpy(stage.high, stage.source.sizes, sizeof stage.high);
    return stage;
}

/* A picture as it comes, with a plane for each of a few channels, already has neighbouring taps side by side.
 */
static bool has_few_planes(const hd_stage *stage) {
    return stage->source.steps[2] == 1 && stage->source.channels < BLOCK_CHANNELS * stage->groups;
}

static bool has_taps(const hd_sweep *sweep) {
    return sweep->axes[0].taps > 0 && sweep->axes[1].taps > 0 && sweep->axes[2].taps > 0;
}

void hd_stage_include(hd_stage *stage, const hd_sweep *sweep) {
    for (int i = 0; has_taps(sweep) && i < HD_SWEEP_RANK; i++) {
        const hd_sweep_axis *axis = &sweep->axes[i];
        int64_t reach = (axis->taps - 1) * axis->tap_reach;
        stage->low[i] = hd_min(stage->low[i], axis->source_first + hd_min(reach, 0));
        stage->high[i] = hd_max(stage->high[i], axis->source_first + (axis->windows - 1) * axis->source_step +
                                                    hd_max(reach, 0) + 1);
        stage->copies |= stage->low[i] < 0 || stage->high[i] > stage->source.sizes[i] ||
                         (axis->taps > axis->source_step && axis->windows > 1 && !has_few_planes(stage));
    }
}

/* A size that no scratch can have stops growing, and is refused when the scratch is allocated. */
static int64_t capped_product(int64_t a, int64_t b) {
    const int64_t cap = (int64_t)1 << 46;
    int64_t product;
    return hd_checked_mul(a, b, &product) ? hd_min(product, cap) : cap;
}

void hd_stage_lay_out(hd_stage *stage, size_t *scratch_bytes) {
    const hd_image *source = &stage->source;
    int64_t group_channels = source->channels / stage->groups;
    if (!stage->copies) {
        stage->block = group_channels;
        stage->channel_step = source->channel_step;
        stage->group_step = group_channels * source->channel_step;
        stage->batch_step = source->batch_step;
        memcpy(stage->steps, source->steps, sizeof stage->steps);
        return;
    }
    int64_t size = stage->block = has_few_planes(stage) ? 1 : hd_min(group_channels, BLOCK_CHANNELS);
    stage->channel_step = 1;
    for (int i = HD_SWEEP_RANK - 1; i >= 0; i--) {
        stage->steps[i] = size;
        stage->origin += capped_product(-stage->low[i], size);
        size = capped_product(size, stage->high[i] - stage->low[i]);
    }
    stage->block_step = hd_spread_step(size);
    stage->group_step = capped_product(stage->block_step, hd_ceil_div(group_channels, stage->block));
    stage->batch_step = capped_product(stage->group_step, stage->groups);
    stage->scratch_at =
        hd_scratch_add(scratch_bytes, capped_product(stage->batch_step, source->batch), sizeof(float));
}

int64_t hd_stage_walks(const hd_stage *stage, const hd_sweep *sweep, hd_walk *windows, hd_walk *taps) {
    int64_t first = stage->origin;
    hd_walk_add(windows, stage->source.batch, stage->batch_step);
    hd_walk_add(taps, hd_ceil_div(stage->source.channels / stage->groups, stage->block), stage->block_step);
    hd_walk_add(taps, stage->block, stage->channel_step);
    for (int i = 0; i < HD_SWEEP_RANK; i++) {
        const hd_sweep_axis *axis = &sweep->axes[i];
        hd_walk_add(windows, axis->windows, axis->source_step * stage->steps[i]);
        hd_walk_add(taps, axis->taps, axis->tap_reach * stage->steps[i]);
        first += axis->source_first * stage->steps[i];
    }
    return has_taps(sweep) ? first : 0;
}

typedef struct stage_job {
    const hd_stage *stage;
    const hd_micro *micro;
    const float *source;
    float *copy;
} stage_job;

/* One row of every block. from is NULL for a row of padding. */
static void copy_row(const stage_job *job, const float *from, float *to) {
    const hd_stage *s = job->stage;
    const hd_image *source = &s->source;
    int64_t group_channels = source->channels / s->groups;
    int64_t before = -s->low[2] * s->block, body = source->sizes[2] * s->block,
            after = s->steps[1] - before - body;
    for (int64_t group = 0; group < s->groups; group++)
        for (int64_t channel = 0; channel < group_channels; channel += s->block, to += s->block_step) {
            if (!from) {
                memset(to, 0, (size_t)s->steps[1] * sizeof *to);
                continue;
            }
            const float *first = from + (group * group_channels + channel) * source->channel_step;
            memset(to, 0, (size_t)before * sizeof *to);
            if (s->block == 1)
                job->micro->copy_block(to + before, 0, first, 0, source->steps[2], 1, source->sizes[2]);
            else
                job->micro->copy_block(to + before, s->block, first, source->steps[2], source->channel_step,
                                       source->sizes[2], hd_min(s->block, group_channels - channel));
            memset(to + before + body, 0, (size_t)after * sizeof *to);
        }
}

static void copy_rows(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    const stage_job *job = argument;
    const hd_stage *s = job->stage;
    const hd_image *source = &s->source;
    int64_t planes = s->high[0] - s->low[0], rows = s->high[1] - s->low[1];
    for (int64_t i = first; i < end; i++) {
        int64_t sample = i / rows / planes, plane = i / rows % planes, row = i % rows;
        int64_t z = plane + s->low[0], y = row + s->low[1];
        bool inside = z >= 0 && z < source->sizes[0] && y >= 0 && y < source->sizes[1];
        copy_row(job,
                 inside
                     ? job->source + sample * source->batch_step + z * source->steps[0] + y * source->steps[1]
                     : NULL,
                 job->copy + sample * s->batch_step + plane * s->steps[0] + row * s->steps[1]);
    }
}

const float *hd_stage_run(const hd_stage *stage, const hd_call *call, const float *source) {
    if (!stage->copies)
        return source;
    stage_job job = {stage, hd_micro_of(call), source, hd_scratch_at(call, stage->scratch_at)};
    int64_t rows = stage->source.batch * (stage->high[0] - stage->low[0]) * (stage->high[1] - stage->low[1]);
    hd_parallel_ranges(call->pool, rows, (stage->high[2] - stage->low[2]) * stage->source.channels, copy_rows,
                       &job);
    return job.copy;
}
