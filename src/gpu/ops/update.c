/* SgdUpdate and AdamUpdate. */
#include "gpu/kernels/update.h"

#include "gpu/ops/ops.h"

static float attr(const hd_gpu_job *job, const char *name) {
    return (float)hd_real_attr(&job->call->is, name);
}

static void step_sgd(hd_gpu_job *job) {
    const hd_operation *is = &job->call->is;
    int64_t classic = hd_int_attr(is, "classic");
    hd_sgd_args args = {(int32_t)hd_type_count(&job->call->in[0].type),
                        hd_int_attr(is, "nesterov") != 0,
                        (classic > 0) - (classic < 0),
                        attr(job, "rate_multiplier"),
                        attr(job, "weight_decay"),
                        attr(job, "momentum")};
    HD_GPU_RUN(job, "update", "step_sgd", hd_gpu_each(args.count), hd_gpu_out(job, 0), hd_gpu_out(job, 1),
               hd_gpu_in(job, 0), hd_gpu_in(job, 1), hd_gpu_in(job, 2), hd_gpu_in(job, 3), HD_GPU_VALUE(args));
}

static void step_adam(hd_gpu_job *job) {
    const hd_operation *is = &job->call->is;
    hd_adam_args args = {.count = (int32_t)hd_type_count(&job->call->in[0].type),
                         .decoupled = hd_int_attr(is, "decoupled") != 0,
                         .rate_multiplier = attr(job, "rate_multiplier"),
                         .decay = attr(job, "weight_decay"),
                         .beta1 = attr(job, "beta1"),
                         .beta2 = attr(job, "beta2"),
                         .gain1 = (float)(1 - hd_real_attr(is, "beta1")),
                         .gain2 = (float)(1 - hd_real_attr(is, "beta2")),
                         .epsilon = attr(job, "epsilon")};
    HD_GPU_RUN(job, "update", "step_adam", hd_gpu_each(args.count), hd_gpu_out(job, 0), hd_gpu_out(job, 1),
               hd_gpu_out(job, 2), hd_gpu_in(job, 0), hd_gpu_in(job, 1), hd_gpu_in(job, 2), hd_gpu_in(job, 3),
               hd_gpu_in(job, 4), HD_GPU_VALUE(args));
}

HD_GPU_KERNEL(sgd_kernel, "update", step_sgd)
HD_GPU_KERNEL(adam_kernel, "update", step_adam)

const hd_kernel *hd_gpu_choose_update(hd_call *call) {
    if ((call->is.op != &hd_op_sgd_update && call->is.op != &hd_op_adam_update) || !hd_gpu_is_float32(call, 0))
        return NULL;
    hd_gpu_ask_contiguous(call);
    return call->is.op == &hd_op_sgd_update ? &sgd_kernel : &adam_kernel;
}
