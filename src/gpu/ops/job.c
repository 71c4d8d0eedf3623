#include "gpu/ops/job.h"

#include "base/memory.h"
#include "gpu/kernels/element.h"

hd_status hd_gpu_rehearse(hd_call *call, hd_gpu_work *work, hd_error **err) {
    hd_gpu_job job = {call, hd_gpu_of(call->backend), .is_rehearsal = true, .err = err};
    work(&job);
    call->scratch_bytes = job.scratch_most;
    return job.status;
}

hd_status hd_gpu_perform(const hd_call *call, hd_gpu_work *work, hd_error **err) {
    hd_gpu_job job = {call, hd_gpu_of(call->backend), .err = err};
    work(&job);
    return job.status;
}

hd_gpu_arg hd_gpu_in(const hd_gpu_job *job, int input) {
    return hd_gpu_view(input < job->call->input_count ? &job->call->in[input] : NULL);
}

hd_gpu_arg hd_gpu_out(const hd_gpu_job *job, int output) {
    return hd_gpu_view(output < job->call->output_count ? &job->call->out[output] : NULL);
}

hd_gpu_arg hd_gpu_scratch(hd_gpu_job *job, int64_t count, size_t size) {
    const hd_view *all = &job->call->scratch;
    hd_gpu_arg part = hd_gpu_bytes(all->storage, all->offset + (int64_t)job->scratch_used);
    job->scratch_used += (size_t)hd_round_up(count * (int64_t)size, HD_ALIGNMENT);
    if (job->scratch_used > job->scratch_most)
        job->scratch_most = job->scratch_used;
    return part;
}

void hd_gpu_run(hd_gpu_job *job, const char *program, const char *name, hd_gpu_grid grid,
                const hd_gpu_arg args[], size_t count) {
    hd_gpu_kernel *kernel = NULL;
    if (job->status == HD_OK)
        job->status = hd_gpu_find(job->gpu, program, name, &kernel, job->err);
    if (hd_gpu_is_live(job))
        job->status = hd_gpu_launch(kernel, grid, args, count, job->err);
}

void hd_gpu_clear(hd_gpu_job *job, const hd_view *view) {
    if (hd_gpu_is_live(job))
        job->status = hd_gpu_zero(job->gpu, hd_gpu_view(view), hd_type_bytes(&view->type), job->err);
}

bool hd_gpu_is_float32(const hd_call *call, uint32_t exempt) {
    for (int i = 0; i < call->input_count; i++)
        if (hd_has_input(call, i) && !hd_in_set(exempt | call->is.op->shape_reads, i) &&
            call->in[i].type.dtype != HD_FLOAT32)
            return false;
    return call->out[0].type.dtype == HD_FLOAT32;
}

int32_t hd_gpu_element(hd_dtype dtype) {
    static const hd_dtype dtypes[] = {
        [HD_AS_FLOAT] = HD_FLOAT32, [HD_AS_BOOL] = HD_BOOL,     [HD_AS_INT8] = HD_INT8,
        [HD_AS_UINT8] = HD_UINT8,   [HD_AS_INT16] = HD_INT16,   [HD_AS_UINT16] = HD_UINT16,
        [HD_AS_INT32] = HD_INT32,   [HD_AS_UINT32] = HD_UINT32, [HD_AS_INT64] = HD_INT64};
    for (size_t i = 0; i < HD_COUNT(dtypes); i++)
        if (dtypes[i] == dtype)
            return (int32_t)i;
    return -1;
}

void hd_gpu_ask_contiguous(hd_call *call) {
    for (int i = 0; i < call->input_count; i++)
        hd_set_contiguous(&call->in[i]);
    for (int i = 0; i < call->output_count; i++)
        hd_set_contiguous(&call->out[i]);
}
