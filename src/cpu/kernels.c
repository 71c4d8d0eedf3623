#include "cpu/kernels.h"

#include <math.h>

#include "ops/fused.h"

bool hd_all_float32(const hd_call *call) {
    for (int i = 0; i < call->input_count + call->output_count; i++) {
        const hd_type *type =
            i < call->input_count ? &call->in[i].type : &call->out[i - call->input_count].type;
        if (type->dtype != HD_NO_DTYPE && (type->dtype != HD_FLOAT32 || hd_type_count(type) == 0))
            return false;
    }
    return true;
}

typedef struct ranges {
    int64_t count, length;
    hd_range_task *task;
    void *job;
} ranges;

static void run_range(void *job, int64_t index, int worker) {
    const ranges *r = job;
    r->task(r->job, index * r->length, hd_min((index + 1) * r->length, r->count), worker);
}

void hd_parallel_ranges(hd_pool *pool, int64_t count, int64_t item_size, hd_range_task *task, void *job) {
    /* So many that a thread that is held up leaves little for the others to wait on. */
    enum { RANGES_A_THREAD = 16 };
    int64_t least = hd_ceil_div(HD_GRAIN, hd_max(item_size, 1));
    int64_t most = hd_pool_threads(pool) > 1 ? RANGES_A_THREAD * hd_pool_threads(pool) : 1;
    ranges r = {count, hd_max(least, hd_ceil_div(count, most)), task, job};
    hd_pool_run(pool, hd_ceil_div(count, r.length), run_range, &r);
}

typedef struct sum_job {
    const hd_micro *micro;
    hd_parts parts;
    float *sum;
} sum_job;

static void add_panels(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    const sum_job *job = argument;
    hd_parts some = job->parts;
    some.data += first * HD_WIDEST_PANEL;
    some.columns = hd_min(end * HD_WIDEST_PANEL, some.columns) - first * HD_WIDEST_PANEL;
    job->micro->finish_rows(&(hd_target){job->sum, .origin = first * HD_WIDEST_PANEL}, 0, &some);
}

void hd_add_parts(const hd_call *call, const float *parts, int64_t count, int64_t size, float *sum) {
    sum_job job = {hd_micro_of(call), {parts, 1, size, 0, count, size}, sum};
    hd_parallel_ranges(call->pool, hd_ceil_div(size, HD_WIDEST_PANEL), count * HD_WIDEST_PANEL, add_panels,
                       &job);
}

size_t hd_scratch_add(size_t *total, int64_t count, size_t size) {
    const int64_t too_much = (int64_t)1 << 56; /* no allocation gives this, and sums of it cannot overflow */
    size_t offset = *total;
    int64_t bytes;
    if (!hd_checked_mul(count, (int64_t)size, &bytes) || bytes > too_much)
        bytes = too_much;
    *total = (size_t)hd_min((int64_t)offset + hd_round_up(bytes, HD_ALIGNMENT), too_much);
    return offset;
}

void *hd_scratch_at(const hd_call *call, size_t offset) {
    return call->scratch.storage ? (char *)hd_view_data(&call->scratch) + offset : NULL;
}

void hd_ask_for_finish(hd_call *call, bool channels_on_axis_1) {
    void (*lay_out)(hd_view *) = channels_on_axis_1 ? hd_set_channel_last : hd_set_contiguous;
    lay_out(&call->out[0]);
    for (int i = call->is.op->min_inputs; i < call->input_count; i++)
        lay_out(&call->in[i]);
}

hd_finish hd_clamp_of(const hd_call *call, const char *low, const char *high) {
    hd_finish finish = {.low = (float)hd_real_attr(&call->is, low),
                        .high = (float)hd_real_attr(&call->is, high)};
    finish.clamps = finish.low > -INFINITY || finish.high < INFINITY;
    return finish;
}

hd_finish hd_plan_finish(const hd_call *call) {
    return call->is.op->flags & HD_OP_FUSED ? hd_clamp_of(call, "low", "high") : (hd_finish){0};
}

hd_finish hd_bind_finish(const hd_call *call, hd_finish planned) {
    int first = call->is.op->min_inputs;
    planned.bias = hd_optional_floats(call, first + HD_FINISH_BIAS);
    planned.scale = hd_optional_floats(call, first + HD_FINISH_SCALE);
    planned.residual = hd_optional_floats(call, first + HD_FINISH_RESIDUAL);
    planned.slope = hd_optional_floats(call, first + HD_FINISH_SLOPE);
    return planned;
}
