/* Element-wise operators on integers, and casts to and from them. */
#include "gpu/kernels/whole.h"

#include "gpu/kernels/element.h"
#include "gpu/ops/indexing.h"
#include "gpu/ops/map.h"
#include "gpu/ops/ops.h"
#include "ops/elementwise.h"

/* -1 if there is none. */
static int32_t function_of(const hd_call *call) {
#define ROW(name, result) &hd_op_##name,
    static const hd_op *const ops[] = {HD_WHOLE_FUNCTIONS(ROW)};
#undef ROW
    if (call->is.op == &hd_op_clip && !hd_has_input(call, 2))
        return HD_WHOLE_max;
    if (call->is.op == &hd_op_clip && !hd_has_input(call, 1))
        return HD_WHOLE_min;
    if (call->is.op == &hd_op_mod && hd_int_attr(&call->is, "fmod"))
        return HD_WHOLE_fmod;
    for (size_t i = 0; i < HD_COUNT(ops); i++)
        if (ops[i] == call->is.op)
            return (int32_t)i;
    return -1;
}

static void map_wholes(hd_gpu_job *job) {
    if (job->call->is.op == &hd_op_div && hd_gpu_survey_indices(job, 1, 0, 0, &(int64_t){0}).ignored > 0)
        job->status = hd_fail_zero_divisor(job->err);
    hd_gpu_walk walk;
    const hd_view *views[HD_WALK_TRACKS] = {NULL};
    int count = hd_gpu_walk_elements(job->call, &walk, views);
    hd_whole_args args = {(int32_t)hd_gpu_walk_count(&walk), function_of(job->call),
                          .radix = hd_gpu_radix(&walk)};
    for (int track = 0; track < count; track++) {
        args.types[track] = hd_gpu_element(views[track]->type.dtype);
        args.steps[track] = hd_gpu_steps(&walk, track);
    }
    HD_GPU_RUN(job, "whole", "map_wholes", hd_gpu_each(args.count), hd_gpu_view(views[0]),
               hd_gpu_view(views[1]), hd_gpu_view(views[2]), hd_gpu_view(views[3]), HD_GPU_VALUE(args));
}

HD_GPU_KERNEL(whole_kernel, "element-wise integers", map_wholes)

const hd_kernel *hd_gpu_choose_whole(hd_call *call) {
    const hd_op *op = call->is.op;
    if (function_of(call) < 0 || call->input_count > (op->max_inputs == HD_VARIADIC ? 2 : 3))
        return NULL;
    int32_t result = hd_gpu_element(call->out[0].type.dtype);
    for (int i = 0; i < call->input_count; i++) {
        int32_t type = hd_gpu_element(call->in[i].type.dtype);
        bool is_cast_to_integer = op == &hd_op_cast && result > HD_AS_BOOL;
        if (hd_has_input(call, i) && type < (is_cast_to_integer ? HD_AS_FLOAT : HD_AS_BOOL))
            return NULL;
    }
    if (op == &hd_op_div) /* whose divisors are searched for a zero as indices are for a bad one */
        return (result == HD_AS_INT32 || result == HD_AS_INT64) && hd_gpu_ask_for_plain_elements(call)
                   ? &whole_kernel
                   : NULL;
    return result >= 0 && hd_gpu_ask_for_elements(call) ? &whole_kernel : NULL;
}
