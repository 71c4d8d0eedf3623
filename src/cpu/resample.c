/* Resample and ResampleGrad, in the layout of the input. Each slice of the result is a weighted sum of slices
 * of the input, so for the gradient the tables are transposed first. */
#include "ops/resample.h"

#include "cpu/kernels.h"
#include "ops/check.h"

typedef struct resample_plan {
    int64_t outer, inputs, outputs, inner;
    int64_t *starts; /* the terms of output o are starts[o] .. starts[o + 1] - 1 */
    hd_summand terms[];
} resample_plan;

static hd_status prepare(hd_call *call, hd_error **err) {
    const hd_view *x = &call->in[0], *y = &call->out[0];
    int axis = hd_axis_attr(&call->is, x->type.rank);
    int64_t count = hd_type_count(&call->in[HD_RESAMPLE_INDICES].type), outputs = y->type.dims[axis];
    resample_plan *plan = call->state =
        hd_alloc(sizeof *plan + (size_t)count * sizeof(hd_summand) + (size_t)(outputs + 1) * sizeof(int64_t));
    if (!plan)
        return hd_fail_memory(err);
    *plan = (resample_plan){1, x->type.dims[axis], outputs, 1, (int64_t *)(plan->terms + count)};
    plan->inner = plan->inputs > 1 ? x->strides[axis] : y->strides[axis];
    plan->outer = hd_type_count(&y->type) / outputs / plan->inner;
    hd_sort_summands(hd_resample_table(call), outputs, plan->inner, plan->starts, plan->terms);
    return HD_OK;
}

static void resample_slices(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    const hd_call *call = argument;
    const resample_plan *plan = call->state;
    for (int64_t i = first, count; i < end; i += count) {
        count = hd_min(plan->outputs - i % plan->outputs, end - i);
        hd_micro_of(call)->weighted_rows(
            hd_floats(&call->in[0]) + i / plan->outputs * plan->inputs * plan->inner, plan->terms,
            plan->starts + i % plan->outputs, count, plan->inner, hd_floats(&call->out[0]) + i * plan->inner);
    }
}

static hd_status run(const hd_call *call, hd_error **err) {
    (void)err;
    const resample_plan *plan = call->state;
    hd_parallel_ranges(call->pool, plan->outer * plan->outputs, plan->inner + 4, resample_slices, (void *)call);
    return HD_OK;
}

const hd_kernel *hd_choose_resample(hd_call *call) {
    static const hd_kernel kernel = {"resample", prepare, .run = run};
    hd_view *x = &call->in[0];
    if ((call->is.op != &hd_op_resample && call->is.op != &hd_op_resample_grad) ||
        x->type.dtype != HD_FLOAT32 || hd_type_count(&x->type) == 0)
        return NULL;
    const hd_view given = *x;
    hd_set_order_like(x, &given);
    hd_set_order_like(&call->out[0], &given);
    hd_set_contiguous(&call->in[HD_RESAMPLE_INDICES]);
    hd_set_contiguous(&call->in[HD_RESAMPLE_WEIGHTS]);
    return &kernel;
}
