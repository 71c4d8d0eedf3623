#include "gpu/backend.h"

#include "gpu/ops/ops.h"

static bool is_within_reach(const hd_view *view) {
    int64_t first, span, count = hd_type_count(&view->type);
    hd_view_span(view, &first, &span);
    return view->type.dtype == HD_NO_DTYPE || (count > 0 && hd_max(count, span) <= HD_GPU_MOST_ELEMENTS);
}

static bool all_are_within_reach(const hd_call *call) {
    for (int i = 0; i < call->input_count; i++)
        if (!hd_in_set(call->is.op->shape_reads, i) && !is_within_reach(&call->in[i]))
            return false;
    for (int i = 0; i < call->output_count; i++)
        if (!is_within_reach(&call->out[i]))
            return false;
    return true;
}

const hd_kernel *hd_gpu_choose(const hd_backend *backend, hd_call *call) {
    static const hd_kernel never_run = {.name = "nothing"};
    static const hd_kernel *(*const choosers[])(hd_call *) = {
        hd_gpu_choose_map,       hd_gpu_choose_whole,          hd_gpu_choose_cudnn,
        hd_gpu_choose_conv,      hd_gpu_choose_mat_mul,        hd_gpu_choose_reduce,
        hd_gpu_choose_normalize, hd_gpu_choose_local_response, hd_gpu_choose_pool,
        hd_gpu_choose_softmax,   hd_gpu_choose_loss,           hd_gpu_choose_indexing,
        hd_gpu_choose_resample,  hd_gpu_choose_recurrent,      hd_gpu_choose_random,
        hd_gpu_choose_update,    hd_gpu_choose_regions,        hd_gpu_choose_weighted_rows,
    };
    (void)backend;
    const hd_kernel *kernel = hd_call_has_work(call) ? hd_gpu_choose_copy(call) : &never_run;
    if (!kernel && !all_are_within_reach(call))
        return NULL;
    for (size_t i = 0; i < HD_COUNT(choosers) && !kernel; i++)
        kernel = choosers[i](call);
    return kernel;
}
