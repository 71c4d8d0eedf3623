#include "cpu/kernels.h"
#include "ops/check.h"

static int axis_of(const hd_call *call) {
    return hd_axis_attr(&call->is, call->in[0].type.rank);
}

static void softmax_rows(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    const hd_call *call = argument;
    int64_t columns = call->in[0].type.dims[axis_of(call)];
    const float *x = hd_floats(&call->in[0]) + first * columns;
    float *y = hd_floats(&call->out[0]) + first * columns;
    if (call->input_count == 1)
        hd_micro_of(call)->softmax_rows(x, end - first, columns, call->is.op == &hd_op_log_softmax, y);
    else
        hd_micro_of(call)->softmax_grad_rows(x, hd_floats(&call->in[1]) + first * columns, end - first, columns,
                                             call->is.op == &hd_op_log_softmax_grad, y);
}

static hd_status run(const hd_call *call, hd_error **err) {
    (void)err;
    int64_t columns = call->in[0].type.dims[axis_of(call)];
    hd_parallel_ranges(call->pool, hd_type_count(&call->in[0].type) / columns, 4 * (columns + 16), softmax_rows,
                       (void *)call);
    return HD_OK;
}

const hd_kernel *hd_choose_softmax(hd_call *call) {
    static const hd_kernel kernel = {"softmax", .run = run, .flushes_denormals = true};
    const hd_op *op = call->is.op;
    if ((op != &hd_op_softmax && op != &hd_op_log_softmax && op != &hd_op_softmax_grad &&
         op != &hd_op_log_softmax_grad) ||
        !hd_all_float32(call))
        return NULL;
    for (int i = 0; i < call->input_count; i++)
        hd_set_axis_fastest(&call->in[i], axis_of(call));
    hd_set_axis_fastest(&call->out[0], axis_of(call));
    return &kernel;
}
