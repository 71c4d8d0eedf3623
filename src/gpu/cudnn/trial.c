/* Running one convolution on noise, in Hardy's own kernel and in cuDNN's algorithms. */
#include "gpu/kernels/trial.h"

#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "gpu/cudnn/cudnn.h"
#include "gpu/ops/ops.h"
#include "ops/fused.h"

/* Differences as parts of the largest result. TF32, and Winograd's method on large kernels, lie between the
 * two. */
#define ACCURATE 1e-4
#define WRONG 0.05

enum { MOST_BLOCKS = 256, WORKSPACE_PARTS = 32 };

typedef struct trial {
    hd_runtime *runtime;
    hd_call call;     /* of Hardy's kernel, with no bias or finish */
    hd_view views[3]; /* its inputs and its result */
    hd_storage *got, *workspace, *extremes;
    hd_gpu_grid grid; /* of the comparison */
    float *host_extremes;
} trial;

static hd_trial_tensor tensor_of(const hd_view *view) {
    hd_trial_tensor tensor = {.count = (int32_t)hd_type_count(&view->type)};
    for (int axis = 0; axis < HD_TRIAL_AXES; axis++) {
        tensor.dims[axis] = axis < view->type.rank ? (int32_t)view->type.dims[axis] : 1;
        tensor.strides[axis] = axis < view->type.rank ? (int32_t)view->strides[axis] : 0;
    }
    return tensor;
}

static hd_status fill(hd_gpu *gpu, const hd_view *view, uint32_t seed, hd_error **err) {
    hd_trial_tensor tensor = tensor_of(view);
    hd_gpu_kernel *kernel;
    HD_TRY(hd_gpu_find(gpu, "trial", "fill_with_noise", &kernel, err));
    return HD_GPU_LAUNCH(kernel, hd_gpu_cover(tensor.count, HD_TRIAL_THREADS), err, hd_gpu_view(view),
                         HD_GPU_VALUE(tensor), HD_GPU_VALUE(seed));
}

static hd_status fill_inputs(trial *t, hd_error **err) {
    HD_TRY(fill(&t->runtime->gpu, &t->views[0], 1, err));
    return fill(&t->runtime->gpu, &t->views[1], 1U << 31, err);
}

static hd_status run_own_kernel(trial *t, hd_error **err) {
    hd_device *device = &t->runtime->gpu.device;
    const hd_kernel *kernel = hd_gpu_choose_conv(&t->call);
    if (!kernel)
        return hd_fail(err, HD_E_UNSUPPORTED, "Hardy has no kernel to compare it with");
    for (size_t i = 0; i < HD_COUNT(t->views); i++)
        HD_TRY(hd_storage_create(device, hd_type_bytes(&t->views[i].type), &t->views[i].storage, err));
    HD_TRY(fill_inputs(t, err));
    hd_status status = hd_call_prepare(&t->call, kernel, err);
    t->call.scratch = hd_view_of_type(&HD_TYPE(HD_UINT8, (int64_t)t->call.scratch_bytes));
    if (status == HD_OK)
        status = hd_storage_create(device, t->call.scratch_bytes, &t->call.scratch.storage, err);
    if (status == HD_OK)
        status = hd_call_run(&t->call, kernel, err);
    hd_storage_release(t->call.scratch.storage);
    hd_call_release(&t->call, kernel);
    return status;
}

static hd_status set_up(trial *t, hd_error **err) {
    hd_device *device = &t->runtime->gpu.device;
    HD_TRY(run_own_kernel(t, err));
    hd_set_contiguous(&t->views[0]);
    hd_set_contiguous(&t->views[1]);
    HD_TRY(fill_inputs(t, err));
    t->grid = hd_gpu_cover(hd_type_count(&t->views[2].type), HD_TRIAL_THREADS);
    t->grid.x = hd_min(t->grid.x, MOST_BLOCKS);
    size_t bytes = (size_t)t->grid.x * HD_TRIAL_THREADS * 2 * sizeof(float);
    t->host_extremes = hd_alloc(bytes);
    if (!t->host_extremes)
        return hd_fail_memory(err);
    HD_TRY(hd_storage_create(device, bytes, &t->extremes, err));
    return hd_storage_create(device, hd_type_bytes(&t->views[2].type), &t->got, err);
}

static hd_status compare(trial *t, double *error, hd_error **err) {
    hd_gpu *gpu = &t->runtime->gpu;
    hd_trial_tensor tensor = tensor_of(&t->views[2]);
    hd_gpu_kernel *kernel;
    HD_TRY(hd_gpu_find(gpu, "trial", "compare_results", &kernel, err));
    HD_TRY(HD_GPU_LAUNCH(kernel, t->grid, err, hd_gpu_bytes(t->got, 0), hd_gpu_view(&t->views[2]),
                         hd_gpu_bytes(t->extremes, 0), HD_GPU_VALUE(tensor)));
    HD_TRY(
        gpu->device.download(&gpu->device, t->extremes->address, 0, t->host_extremes, t->extremes->bytes, err));
    double extremes[2] = {1, 0}; /* a result of a few elements may be small by chance */
    for (size_t i = 0; i < t->extremes->bytes / sizeof(float); i++)
        extremes[i % 2] = fmax(extremes[i % 2], t->host_extremes[i]);
    *error = extremes[1] / extremes[0];
    return HD_OK;
}

static hd_status try_algorithm(trial *t, hd_cudnn_verdict *verdict, hd_error **err) {
    hd_gpu *gpu = &t->runtime->gpu;
    hd_storage_release(t->workspace);
    HD_TRY(hd_storage_create(&gpu->device, verdict->algorithm.workspace_bytes, &t->workspace, err));
    hd_cudnn_part result = verdict->problem.result;
    hd_gpu_arg places[HD_CUDNN_PARTS + 1] = {[HD_CUDNN_PARTS] = hd_gpu_bytes(t->workspace, 0)};
    places[result] = hd_gpu_bytes(t->got, 0);
    for (int i = 0; i < 2; i++)
        places[hd_cudnn_operand(result, i)] = hd_gpu_view(&t->views[i]);
    /* The pool's block may hold the right answer from an earlier trial. */
    hd_view stale = hd_view_of_type(&t->views[2].type);
    stale.storage = t->got;
    HD_TRY(fill(gpu, &stale, 0, err));
    HD_TRY(hd_cudnn_run(t->runtime, verdict, places, err));
    double error;
    HD_TRY(compare(t, &error, err));
    if (error > WRONG)
        return hd_fail(err, HD_E_DEVICE, "cuDNN %zu gives wrong results for %s of %s; reinstall it",
                       t->runtime->cudnn->calls.version, t->call.is.op->name,
                       hd_shape_text(&t->views[0].type).text);
    verdict->is_trusted = error <= ACCURATE;
    return HD_OK;
}

static int list_algorithms(hd_runtime *self, const hd_cudnn_problem *problem, hd_cudnn_algorithm algorithms[]) {
    if (hd_runtime_enter(self, NULL) != HD_OK)
        return 0;
    bool is_current = self->driver->make_current(self->driver, NULL) == HD_OK;
    int count = is_current ? hd_cudnn_list(&self->cudnn->calls, problem, algorithms) : 0;
    hd_runtime_leave(self, HD_OK);
    return count;
}

/* The limit is not the free memory, so that the choice is the same in every run. */
static bool is_allowed(const hd_gpu *gpu, const hd_cudnn_algorithm *algorithm) {
    return algorithm->workspace_bytes <= (size_t)gpu->memory_bytes / WORKSPACE_PARTS &&
           (algorithm->is_direct || !gpu->direct_convolution);
}

void hd_cudnn_try(hd_runtime *self, const hd_call *call, hd_cudnn_verdict *verdict) {
    hd_cudnn_algorithm algorithms[HD_CUDNN_MOST_ALGORITHMS];
    int count = list_algorithms(self, &verdict->problem, algorithms);
    trial t = {self, .views = {hd_view_of_type(&call->in[0].type), hd_view_of_type(&call->in[1].type),
                               hd_view_of_type(&call->out[0].type)}};
    const hd_op *head = hd_fused_head(call->is.op);
    t.call = (hd_call){
        {head ? head : call->is.op, call->is.attrs}, 2, 1, t.views, &t.views[2], .backend = call->backend};
    hd_status status = count > 0 ? set_up(&t, NULL) : HD_OK;
    bool is_ready = status == HD_OK, lacked_memory = status == HD_E_MEMORY;
    for (int i = 0; is_ready && i < count && !verdict->is_trusted && self->cudnn->is_usable; i++) {
        verdict->algorithm = algorithms[i];
        hd_error *reason = NULL;
        status = is_allowed(&self->gpu, &algorithms[i]) ? try_algorithm(&t, verdict, &reason) : HD_OK;
        lacked_memory |= status == HD_E_MEMORY;
        if (status == HD_E_DEVICE)
            hd_cudnn_give_up(self, reason);
        else
            hd_error_release(reason);
    }
    if (lacked_memory && !self->cudnn->lacked_memory)
        hd_warn(&self->gpu.listener, "too little memory to try cuDNN on a convolution; a run with more may "
                                     "be faster, and round differently");
    self->cudnn->lacked_memory |= lacked_memory;
    for (size_t i = 0; i < HD_COUNT(t.views); i++)
        hd_storage_release(t.views[i].storage);
    hd_storage_release(t.got);
    hd_storage_release(t.workspace);
    hd_storage_release(t.extremes);
    hd_free(t.host_extremes);
}
