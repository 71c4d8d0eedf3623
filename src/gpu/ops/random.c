/* The operators that draw random numbers. */
#include "gpu/kernels/random.h"

#include <math.h>

#include "gpu/ops/ops.h"

/* -1 for any other operator. */
static int32_t distribution_of(const hd_op *op) {
    return op == &hd_op_dropout_mask    ? HD_DRAW_MASK
           : op == &hd_op_uniform_draws ? HD_DRAW_UNIFORM
           : op == &hd_op_normal_draws  ? HD_DRAW_NORMAL
           : op == &hd_op_integer_draws ? HD_DRAW_INTEGER
                                        : -1;
}

static void draw(hd_gpu_job *job) {
    const hd_operation *is = &job->call->is;
    const hd_type *y = &job->call->out[0].type;
    hd_draw_args args = {(uint64_t)hd_int_attr(is, "stream"),      (uint64_t)hd_int_attr(is, "seed"),
                         (uint64_t)hd_dims_product(y, 1, y->rank), .count = (int32_t)hd_type_count(y),
                         .distribution = distribution_of(is->op),  .type = hd_gpu_element(y->dtype)};
    if (args.distribution == HD_DRAW_MASK) {
        args.least = (uint64_t)ceil(hd_real_attr(is, "ratio") * 0x1p53);
        args.scale = (float)(1 / (1 - hd_real_attr(is, "ratio")));
    } else if (args.distribution == HD_DRAW_UNIFORM) {
        args.offset = (float)hd_real_attr(is, "low");
        args.high = (float)hd_real_attr(is, "high");
        args.scale = (float)(hd_real_attr(is, "high") - hd_real_attr(is, "low"));
    } else if (args.distribution == HD_DRAW_NORMAL) {
        args.offset = (float)hd_real_attr(is, "mean");
        args.scale = (float)hd_real_attr(is, "scale");
    } else {
        args.least = (uint64_t)hd_int_attr(is, "low");
        args.span = (uint64_t)hd_int_attr(is, "high") - args.least;
    }
    HD_GPU_RUN(job, "random", "draw", hd_gpu_each(args.count), hd_gpu_out(job, 0), hd_gpu_in(job, 0),
               HD_GPU_VALUE(args));
}

HD_GPU_KERNEL(random_kernel, "draws", draw)

const hd_kernel *hd_gpu_choose_random(hd_call *call) {
    if (distribution_of(call->is.op) < 0 || call->in[0].type.dtype != HD_INT64 ||
        hd_gpu_element(call->out[0].type.dtype) < 0)
        return NULL;
    hd_gpu_ask_contiguous(call);
    return &random_kernel;
}
