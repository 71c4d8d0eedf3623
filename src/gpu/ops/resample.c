/* Resample and its gradient. Both become lists of the weighted slices that make each slice of the result. */
#include "ops/resample.h"

#include "base/error.h"
#include "base/memory.h"
#include "gpu/ops/indexing.h"
#include "gpu/ops/ops.h"
#include "ops/indexing.h"

static int axis_of(const hd_call *call) {
    return hd_axis_attr(&call->is, call->in[0].type.rank);
}

/* The state is one storage: where each result's list starts, then the positions, then the weights. */
static void resample(hd_gpu_job *job) {
    const hd_call *call = job->call;
    const hd_view *y = &call->out[0];
    int axis = axis_of(call);
    int64_t results = y->type.dims[axis], entries = hd_type_count(&call->in[HD_RESAMPLE_INDICES].type);
    hd_pick_args args = hd_gpu_picking(hd_type_count(&y->type), results, call->in[0].type.dims[axis], results,
                                       y->strides[axis]);
    hd_gpu_arg starts = hd_gpu_bytes(call->state, 0), positions = hd_gpu_floats_on(starts, results + 1);
    HD_GPU_RUN(job, "indexing", "resample_slices", hd_gpu_each(args.count), hd_gpu_out(job, 0),
               hd_gpu_in(job, 0), starts, positions, hd_gpu_floats_on(positions, entries), HD_GPU_VALUE(args));
}

/* Fills the state's words. False if memory ran out. */
static bool list_entries(const hd_call *call, int64_t results, int64_t entries, int32_t *words) {
    hd_summand *sorted = hd_alloc((size_t)entries * sizeof *sorted + (size_t)(results + 1) * sizeof(int64_t));
    if (!sorted)
        return false;
    int64_t *starts = (int64_t *)(sorted + entries);
    hd_sort_summands(hd_resample_table(call), results, 1, starts, sorted);
    for (int64_t result = 0; result <= results; result++)
        *words++ = (int32_t)starts[result];
    for (int64_t at = 0; at < entries; at++) {
        words[at] = (int32_t)sorted[at].offset;
        memcpy(&words[entries + at], &sorted[at].weight, sizeof *words);
    }
    hd_free(sorted);
    return true;
}

static hd_status prepare(hd_call *call, hd_error **err) {
    int64_t results = call->out[0].type.dims[axis_of(call)];
    int64_t entries = hd_type_count(&call->in[HD_RESAMPLE_INDICES].type);
    size_t bytes = (size_t)(results + 1 + 2 * entries) * sizeof(int32_t);
    int32_t *words = hd_alloc(bytes);
    hd_storage *lists = NULL;
    hd_status status = words && list_entries(call, results, entries, words)
                           ? hd_gpu_store(hd_gpu_of(call->backend), words, bytes, &lists, err)
                           : hd_fail_memory(err);
    hd_free(words);
    call->state = lists;
    return status == HD_OK ? hd_gpu_rehearse(call, resample, err) : status;
}

static hd_status run(const hd_call *call, hd_error **err) {
    return hd_gpu_perform(call, resample, err);
}

static void release(void *lists) {
    hd_storage_release(lists);
}

const hd_kernel *hd_gpu_choose_resample(hd_call *call) {
    static const hd_kernel kernel = {"resample", prepare, run, .release = release};
    if ((call->is.op != &hd_op_resample && call->is.op != &hd_op_resample_grad) || !hd_gpu_is_float32(call, 0))
        return NULL;
    void (*lay_out)(hd_view *) = hd_is_channel_last(&call->in[0]) ? hd_set_channel_last : hd_set_contiguous;
    lay_out(&call->in[0]);
    lay_out(&call->out[0]);
    return &kernel;
}
