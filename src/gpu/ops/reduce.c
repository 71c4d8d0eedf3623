/* Reductions, ArgMax and ArgMin, and softmax with its gradients. */
#include "ops/reduce.h"

#include "gpu/kernels/element.h"
#include "gpu/ops/fold.h"
#include "gpu/ops/ops.h"
#include "ops/check.h"

/* -1 for any other operator. */
static int32_t fold_of(const hd_op *op) {
    static const hd_op *const ops[] = {[HD_FOLD_SUM] = &hd_op_reduce_sum,
                                       [HD_FOLD_PRODUCT] = &hd_op_reduce_prod,
                                       [HD_FOLD_MAX] = &hd_op_reduce_max,
                                       [HD_FOLD_MIN] = &hd_op_reduce_min};
    for (size_t i = 0; i < HD_COUNT(ops); i++)
        if (ops[i] == op)
            return (int32_t)i;
    return -1;
}

static uint32_t folded_axes(const hd_call *call) {
    return fold_of(call->is.op) >= 0 ? hd_reduced_axes(call)
                                     : 1U << hd_axis_attr(&call->is, call->in[0].type.rank);
}

/* For a result in C order. False if a walk has too many axes. */
static bool plan(const hd_call *call, const hd_view *x, bool may_cut, hd_gpu_folding *out) {
    uint32_t axes = folded_axes(call);
    hd_view y = {.type = x->type};
    for (int axis = 0; axis < y.type.rank; axis++)
        y.type.dims[axis] = axes >> axis & 1 ? 1 : y.type.dims[axis];
    hd_set_contiguous(&y);
    hd_gpu_walk kept, folded;
    hd_gpu_walk_views(&kept, (const hd_view *[]){x, &y}, 2, ~axes);
    hd_gpu_walk_views(&folded, &x, 1, axes);
    if (out)
        *out = hd_gpu_plan_fold(&kept, &folded, may_cut);
    return kept.rank <= HD_DIGITS && folded.rank <= HD_DIGITS;
}

static void fold_wholes(hd_gpu_job *job, const hd_gpu_folding *f, hd_gpu_arg x, int32_t how, int32_t type) {
    hd_gpu_arg parts = hd_gpu_parts_for(job, f, hd_gpu_out(job, 0), sizeof(int64_t));
    HD_GPU_RUN(job, "reduce", "fold_wholes", f->grid, parts, x, HD_GPU_VALUE(f->fold), HD_GPU_VALUE(how),
               HD_GPU_VALUE(type));
    if (f->grid.y > 1) {
        hd_gpu_folding joining = hd_gpu_plan_joining(f);
        fold_wholes(job, &joining, parts, how, type);
    }
}

static void reduce(hd_gpu_job *job) {
    const hd_call *call = job->call;
    hd_gpu_folding f;
    plan(call, &call->in[0], true, &f);
    int32_t how = fold_of(call->is.op), type = hd_gpu_element(call->in[0].type.dtype);
    if (type == HD_AS_FLOAT)
        hd_gpu_fold(job, &f, hd_gpu_out(job, 0), hd_gpu_in(job, 0), how);
    else
        fold_wholes(job, &f, hd_gpu_in(job, 0), how, type);
}

static void find_extreme(hd_gpu_job *job) {
    const hd_call *call = job->call;
    hd_gpu_folding f;
    plan(call, &call->in[0], false, &f);
    float direction = call->is.op == &hd_op_arg_max ? 1 : -1;
    uint32_t flip = hd_int_attr(&call->is, "select_last_index") ? 0 : UINT32_MAX;
    HD_GPU_RUN(job, "reduce", "find_extreme", f.grid, hd_gpu_out(job, 0), hd_gpu_in(job, 0),
               HD_GPU_VALUE(f.fold), HD_GPU_VALUE(direction), HD_GPU_VALUE(flip));
}

HD_GPU_KERNEL(reduce_kernel, "fold", reduce)
HD_GPU_KERNEL(extreme_kernel, "fold", find_extreme)

const hd_kernel *hd_gpu_choose_reduce(hd_call *call) {
    bool finds = call->is.op == &hd_op_arg_max || call->is.op == &hd_op_arg_min;
    if (!finds && fold_of(call->is.op) < 0)
        return NULL;
    int32_t type = hd_gpu_element(call->in[0].type.dtype);
    hd_view x = call->in[0];
    if (!plan(call, &x, false, NULL))
        hd_set_contiguous(&x);
    if (type < 0 || (finds && type != HD_AS_FLOAT) || !plan(call, &x, false, NULL))
        return NULL;
    call->in[0] = x;
    return finds ? &extreme_kernel : &reduce_kernel;
}

static void softmax(hd_gpu_job *job) {
    const hd_call *call = job->call;
    uint32_t axis = folded_axes(call);
    hd_gpu_walk kept, folded;
    hd_gpu_walk_views(&kept, (const hd_view *[]){&call->out[0]}, 1, ~axis);
    hd_gpu_walk_views(&folded, (const hd_view *[]){&call->out[0]}, 1, axis);
    hd_gpu_folding f = hd_gpu_plan_fold(&kept, &folded, false);
    int32_t in_logs = call->is.op == &hd_op_log_softmax || call->is.op == &hd_op_log_softmax_grad;
    if (call->input_count == 1)
        HD_GPU_RUN(job, "reduce", "softmax_forward", f.grid, hd_gpu_out(job, 0), hd_gpu_in(job, 0),
                   HD_GPU_VALUE(f.fold), HD_GPU_VALUE(in_logs));
    else
        HD_GPU_RUN(job, "reduce", "softmax_backward", f.grid, hd_gpu_out(job, 0), hd_gpu_in(job, 0),
                   hd_gpu_in(job, 1), HD_GPU_VALUE(f.fold), HD_GPU_VALUE(in_logs));
}

HD_GPU_KERNEL(softmax_kernel, "softmax", softmax)

const hd_kernel *hd_gpu_choose_softmax(hd_call *call) {
    const hd_op *op = call->is.op;
    if ((op != &hd_op_softmax && op != &hd_op_log_softmax && op != &hd_op_softmax_grad &&
         op != &hd_op_log_softmax_grad) ||
        !hd_gpu_is_float32(call, 0))
        return NULL;
    hd_set_order_like(&call->out[0], &call->in[call->input_count - 1]);
    for (int i = 0; i < call->input_count; i++)
        hd_set_order_like(&call->in[i], &call->out[0]);
    return &softmax_kernel;
}
