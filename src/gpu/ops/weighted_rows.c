/* WeightedRows and its gradients, which are the work of GridSample and the deformable operators. */
#include "ops/weighted_rows.h"

#include "gpu/kernels/element.h"
#include "gpu/ops/indexing.h"
#include "gpu/ops/ops.h"
#include "gpu/ops/walk.h"

static void weigh_rows(hd_gpu_job *job) {
    const hd_call *call = job->call;
    const hd_type *indices = &call->in[HD_ROWS_INDICES].type;
    const int64_t rows = hd_table_rows(call), columns = call->in[HD_ROWS_SOURCE].type.dims[1];
    const hd_rows_args args = {(int32_t)hd_type_count(&call->out[0].type),
                               (int32_t)columns,
                               (int32_t)indices->dims[1],
                               (int32_t)hd_type_count(indices),
                               hd_gpu_divider(columns),
                               hd_gpu_divider(indices->dims[1])};
    const hd_gpu_survey survey = hd_gpu_survey_indices(job, HD_ROWS_INDICES, 0, rows, NULL);
    if (survey.is_bad)
        job->status = hd_fail_row(survey.bad_index, rows, job->err);
    const bool spreads = call->is.op == &hd_op_spread_rows, multiplies = call->is.op == &hd_op_row_products;
    const hd_gpu_arg places =
        spreads ? hd_gpu_sort_indices(job, &(hd_name_args){args.entries, (int32_t)rows, 1, .type = HD_AS_INT64})
                : hd_gpu_in(job, HD_ROWS_INDICES);
    HD_GPU_RUN(job, "indexing",
               spreads      ? "spread_rows"
               : multiplies ? "row_products"
                            : "weighted_rows",
               hd_gpu_each((int64_t)args.count * (multiplies ? HD_ROW_LANES : 1)), hd_gpu_out(job, 0),
               hd_gpu_in(job, HD_ROWS_SOURCE), places, hd_gpu_in(job, HD_ROWS_FACTORS), HD_GPU_VALUE(args));
}

HD_GPU_KERNEL(rows_kernel, "weighted rows", weigh_rows)

const hd_kernel *hd_gpu_choose_weighted_rows(hd_call *call) {
    if (!hd_is_row_operator(call->is.op) || !hd_gpu_is_float32(call, HD_IN(HD_ROWS_INDICES)))
        return NULL;
    hd_gpu_ask_contiguous(call);
    return &rows_kernel;
}
