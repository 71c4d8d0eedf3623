/* MatMul and FusedMatMul, which read their factors with whatever strides they have. */
#include "gpu/ops/ops.h"
#include "gpu/ops/product.h"

/* A vector is a row on the left, and a column on the right. */
static hd_view as_matrix(const hd_view *factor, bool is_left) {
    hd_view matrix = *factor;
    if (factor->type.rank > 1)
        return matrix;
    matrix.type.rank = 2;
    matrix.type.dims[is_left] = factor->type.dims[0];
    matrix.strides[is_left] = factor->strides[0];
    matrix.type.dims[!is_left] = 1;
    matrix.strides[!is_left] = 0;
    return matrix;
}

/* The axis this far from the end, which the view may lack. */
static struct hd_gpu_axis axis_from_end(const hd_view *view, int distance) {
    int axis = view->type.rank - distance;
    if (axis < 0 || view->type.dims[axis] == 1)
        return (struct hd_gpu_axis){.size = 1};
    return (struct hd_gpu_axis){view->type.dims[axis], {view->strides[axis]}};
}

/* For a result in C order. False if a walk has too many axes. */
static bool describe(const hd_call *call, hd_gpu_product *p) {
    hd_view a = as_matrix(&call->in[0], true), b = as_matrix(&call->in[1], false);
    struct hd_gpu_axis columns = axis_from_end(&b, 1), depth = axis_from_end(&a, 1);
    *p = (hd_gpu_product){.columns = {columns.size, {0, columns.strides[0], 1}}};
    HD_WALK_ADD(&p->depth, depth.size, depth.strides[0], axis_from_end(&b, 2).strides[0]);
    int64_t y_stride = columns.size;
    for (int distance = 2; distance <= hd_max(a.type.rank, b.type.rank); distance++) {
        struct hd_gpu_axis left = axis_from_end(&a, distance),
                           right = axis_from_end(&b, distance > 2 ? distance : INT8_MAX);
        int64_t size = hd_max(left.size, right.size);
        /* Matrices that share their b are one tall matrix. */
        HD_WALK_ADD(right.size == 1 ? &p->rows : &p->batches, size, left.strides[0], right.strides[0],
                    y_stride);
        y_stride *= size;
    }
    return p->rows.rank <= HD_DIGITS && p->batches.rank <= HD_DIGITS;
}

static void mat_mul(hd_gpu_job *job) {
    hd_gpu_product p;
    describe(job->call, &p);
    p.buffers[HD_IN_A] = hd_gpu_in(job, 0);
    p.buffers[HD_IN_B] = hd_gpu_in(job, 1);
    p.buffers[HD_IN_Y] = hd_gpu_out(job, 0);
    p.finish = hd_gpu_finish_of(job);
    hd_gpu_multiply(job, &p);
}

HD_GPU_KERNEL(mat_mul_kernel, "product", mat_mul)

const hd_kernel *hd_gpu_choose_mat_mul(hd_call *call) {
    hd_gpu_product p;
    if ((call->is.op != &hd_op_mat_mul && call->is.op != &hd_op_fused_mat_mul) || !hd_gpu_is_float32(call, 0) ||
        !describe(call, &p))
        return NULL;
    hd_gpu_ask_for_finish(call);
    return &mat_mul_kernel;
}
