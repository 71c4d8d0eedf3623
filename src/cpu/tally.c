#include "cpu/tally.h"

#include <math.h>

#include "ops/fused.h"

enum { GROUP_PATCHES = 64 };

bool hd_wants_moments(const hd_call *call) {
    return call->is.op == &hd_op_fused_conv_moments;
}

/* Makes *call a prepared BatchMoments of the result. It needs no state, and cannot fail. */
static const hd_kernel *become_plain_moments(hd_call *call, hd_view *result) {
    *result = call->out[0];
    *call = (hd_call){{&hd_op_batch_moments, NULL}, 1, 2, result, call->out + 1, call->backend, call->pool,
                      .scratch = call->scratch};
    hd_batch_moments_kernel.prepare(call, NULL);
    return &hd_batch_moments_kernel;
}

static int64_t group_count(const hd_tally *tally) {
    return hd_ceil_div(tally->patches, GROUP_PATCHES);
}

hd_tally hd_plan_tally(hd_call *call, int64_t patches) {
    if (!hd_wants_moments(call))
        return (hd_tally){0};
    hd_tally tally = {patches, .channels = call->out[0].type.dims[1]};
    tally.at = hd_scratch_add(&call->scratch_bytes, patches + group_count(&tally),
                              2 * (size_t)tally.channels * sizeof(float));
    hd_call plain = *call;
    become_plain_moments(&plain, &(hd_view){0});
    if (plain.scratch_bytes > call->scratch_bytes)
        call->scratch_bytes = plain.scratch_bytes;
    return tally;
}

hd_tally hd_bind_tally(const hd_call *call, hd_tally planned) {
    planned.sums = planned.patches > 0 ? hd_scratch_at(call, planned.at) : NULL;
    return planned;
}

typedef struct tally_job {
    const hd_micro *micro;
    const hd_tally *tally;
} tally_job;

/* They follow the patches. */
static float *group_sums(const hd_tally *tally, int64_t group) {
    return tally->sums + 2 * (tally->patches + group) * tally->channels;
}

static void add_groups(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    const tally_job *job = argument;
    const hd_tally *tally = job->tally;
    const int64_t width = 2 * tally->channels;
    for (int64_t group = first; group < end; group++) {
        const int64_t patch = group * GROUP_PATCHES;
        hd_columns block = {hd_min(GROUP_PATCHES, tally->patches - patch), width, width,
                            .x = tally->sums + patch * width};
        job->micro->column_sums(&block, group_sums(tally, group), NULL);
    }
}

/* False if a mean lies so many deviations from zero that rounding in the squares would show in the variance. */
static bool conclude_from_sums(const hd_call *call, const hd_tally *tally) {
    enum { MOST_DEVIATIONS = 8 };
    const int64_t channels = tally->channels, groups = group_count(tally);
    const double pixels = (double)hd_type_count(&call->out[0].type) / (double)channels;
    hd_parallel_ranges(call->pool, groups, 2 * channels * GROUP_PATCHES, add_groups,
                       &(tally_job){hd_micro_of(call), tally});
    for (int64_t c = 0; c < channels; c++) {
        double sum = 0, squares = 0;
        for (int64_t group = 0; group < groups; group++) {
            sum += group_sums(tally, group)[c];
            squares += group_sums(tally, group)[channels + c];
        }
        const double mean = sum / pixels, variance = squares / pixels - mean * mean;
        if (!isfinite(variance) || mean * mean > MOST_DEVIATIONS * MOST_DEVIATIONS * variance)
            return false;
        hd_floats(&call->out[1])[c] = (float)mean;
        hd_floats(&call->out[2])[c] = (float)variance;
    }
    return true;
}

void hd_conclude_tally(const hd_call *call, const hd_tally *tally) {
    if (!hd_wants_moments(call) || (tally->sums && conclude_from_sums(call, tally)))
        return;
    hd_call plain = *call;
    hd_view result;
    become_plain_moments(&plain, &result)->run(&plain, NULL);
}
