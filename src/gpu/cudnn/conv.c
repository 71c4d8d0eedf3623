/* Which convolutions cuDNN takes. Its float32 kernels are written for C order, and transpose anything else. */
#include "gpu/ops/conv.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "gpu/cudnn/cudnn.h"
#include "gpu/ops/ops.h"

_Static_assert((int)HD_CUDNN_X == HD_WINDOW_INPUT && (int)HD_CUDNN_Y == HD_WINDOW_OUTPUT &&
                   (int)HD_CUDNN_W == HD_WINDOW_KERNEL,
               "the parts of a convolution have one order");

/* cuDNN pads both ends alike. That serves whenever it gives the same number of windows. */
static bool can_say(const hd_window_axis *a) {
    int64_t spare = a->input + 2 * a->pad_before - (a->kernel - 1) * a->dilation - 1;
    return a->pad_before >= 0 && spare >= 0 && spare / a->stride + 1 == a->output &&
           hd_max(hd_max(a->stride, a->dilation), a->input + 2 * a->pad_before) < INT32_MAX;
}

/* One axis is given a second, of size 1. Depthwise layers are left out: memory bounds them, not arithmetic. */
static bool describe(const hd_gpu_conv *conv, hd_cudnn_problem *p) {
    const hd_window *w = &conv->window;
    *p = (hd_cudnn_problem){(hd_cudnn_part)conv->result, (int)hd_max(w->rank, 2), .groups = (int)w->groups};
    for (int part = 0; part < HD_CUDNN_PARTS; part++)
        for (int axis = 0; axis < 2 + p->rank; axis++)
            p->dims[part][axis] = axis < 2 + w->rank ? (int)conv->views[part]->type.dims[axis] : 1;
    for (int i = 0; i < p->rank; i++) {
        hd_window_axis a = i < w->rank ? w->axes[i] : (hd_window_axis){1, 1, 1, 1, 1, 0, 0};
        if (!can_say(&a))
            return false;
        p->pads[i] = (int)a.pad_before;
        p->strides[i] = (int)a.stride;
        p->dilations[i] = (int)a.dilation;
    }
    return w->groups == 1 || w->in_channels > w->groups;
}

static const hd_cudnn_verdict *find_verdict(hd_runtime *self, const hd_call *call,
                                            const hd_cudnn_problem *problem) {
    hd_cudnn_start(self);
    if (!self->cudnn)
        return NULL;
    hd_cudnn_verdict **list =
        &self->cudnn->verdicts[hd_hash_bytes(0, problem, sizeof *problem) % HD_CUDNN_BUCKETS];
    for (const hd_cudnn_verdict *known = *list; known; known = known->next)
        if (memcmp(&known->problem, problem, sizeof *problem) == 0)
            return known;
    hd_cudnn_verdict *verdict = self->cudnn->is_usable ? hd_alloc(sizeof *verdict) : NULL;
    if (!verdict)
        return NULL;
    *verdict = (hd_cudnn_verdict){.next = *list, .problem = *problem};
    hd_cudnn_try(self, call, verdict);
    return *list = verdict;
}

/* NULL unless cuDNN is trusted with the call. A verdict never changes. */
static const hd_cudnn_verdict *verdict_on(const hd_call *call) {
    hd_runtime *self = (hd_runtime *)hd_gpu_of(call->backend);
    hd_gpu_conv conv = hd_gpu_conv_of(call);
    hd_cudnn_problem problem;
    if (self->gpu.api != HD_GPU_CUDA || self->gpu.avoids_cudnn || !describe(&conv, &problem) ||
        hd_check_process(HD_GPU_CUDA, NULL) != HD_OK)
        return NULL;
    pthread_mutex_lock(&self->cudnn_lock);
    const hd_cudnn_verdict *verdict = find_verdict(self, call, &problem);
    pthread_mutex_unlock(&self->cudnn_lock);
    return verdict && verdict->is_trusted ? verdict : NULL;
}

static bool does_nothing(const hd_gpu_job *job, hd_gpu_finish finish) {
    for (int part = 0; part < HD_FINISH_INPUTS; part++)
        if (hd_has_input(job->call, job->call->is.op->min_inputs + part))
            return false;
    return finish.low == -INFINITY && finish.high == INFINITY;
}

/* Some of cuDNN's kernels want their workspace aligned as the driver's own blocks are. */
static hd_gpu_arg aligned_scratch(hd_gpu_job *job, size_t bytes) {
    enum { ALIGNMENT = 256 };
    hd_gpu_arg place = hd_gpu_scratch(job, (int64_t)bytes + ALIGNMENT, 1);
    return hd_gpu_bytes(place.storage, hd_round_up(place.offset, ALIGNMENT));
}

static void convolve(hd_gpu_job *job) {
    const hd_cudnn_verdict *verdict = verdict_on(job->call);
    if (!verdict) {
        job->status = hd_check_process(HD_GPU_CUDA, job->err); /* only a fork takes a verdict away */
        return;
    }
    hd_gpu_conv conv = hd_gpu_conv_of(job->call);
    hd_gpu_arg places[HD_CUDNN_PARTS + 1] = {[HD_CUDNN_PARTS] =
                                                 aligned_scratch(job, verdict->algorithm.workspace_bytes)};
    for (int part = 0; part < HD_CUDNN_PARTS; part++)
        places[part] = hd_gpu_view(conv.views[part]);
    if (hd_gpu_is_live(job))
        job->status = hd_cudnn_run((hd_runtime *)job->gpu, verdict, places, job->err);
    hd_gpu_finish finish = hd_gpu_finish_of(job);
    if (!does_nothing(job, finish))
        hd_gpu_apply_finish(job, &job->call->out[0], hd_gpu_out(job, 0), finish);
}

HD_GPU_KERNEL(cudnn_kernel, "cuDNN", convolve)

const hd_kernel *hd_gpu_choose_cudnn(hd_call *call) {
    const hd_op *op = hd_fused_head(call->is.op) ? hd_fused_head(call->is.op) : call->is.op;
    if ((op != &hd_op_conv && op != &hd_op_conv_transpose && op != &hd_op_conv_weight_grad) ||
        !hd_gpu_is_float32(call, 0) || call->in[0].type.rank > 5)
        return NULL;
    /* It was tried on aligned tensors, and its kernels may count on that. */
    if (call->in[0].offset % 4 != 0 || call->in[1].offset % 4 != 0 || !verdict_on(call))
        return NULL;
    hd_gpu_ask_contiguous(call);
    return &cudnn_kernel;
}
