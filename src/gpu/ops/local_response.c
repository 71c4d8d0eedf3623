#include "gpu/kernels/normalize.h"
#include "gpu/ops/ops.h"
#include "gpu/ops/walk.h"
#include "ops/normalize.h"

static void respond_locally(hd_gpu_job *job) {
    hd_response r = hd_response_of(job->call);
    int64_t count = hd_type_count(&job->call->out[0].type);
    hd_response_args args = {
        (int32_t)count, (int32_t)r.channels, (int32_t)r.before, (int32_t)r.after, hd_gpu_divider(r.channels),
        (float)r.bias,  (float)r.factor,     (float)r.beta};
    bool is_backward = job->call->is.op == &hd_op_lrn_grad;
    hd_gpu_arg pulls = is_backward ? hd_gpu_scratch(job, count, sizeof(float)) : HD_GPU_NOTHING;
    HD_GPU_RUN(job, "normalize", "respond_locally", hd_gpu_each(count), hd_gpu_out(job, 0), pulls,
               hd_gpu_in(job, 0), hd_gpu_in(job, is_backward), HD_GPU_VALUE(args));
    if (is_backward)
        HD_GPU_RUN(job, "normalize", "subtract_pulls", hd_gpu_each(count), hd_gpu_out(job, 0), pulls,
                   hd_gpu_in(job, 0), HD_GPU_VALUE(args));
}

HD_GPU_KERNEL(response_kernel, "local response", respond_locally)

const hd_kernel *hd_gpu_choose_local_response(hd_call *call) {
    if ((call->is.op != &hd_op_lrn && call->is.op != &hd_op_lrn_grad) || !hd_gpu_is_float32(call, 0))
        return NULL;
    for (int i = 0; i < call->input_count; i++)
        hd_set_channel_last(&call->in[i]);
    hd_set_channel_last(&call->out[0]);
    return &response_kernel;
}
