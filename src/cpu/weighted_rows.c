/* WeightedRows and its gradients. To spread, the terms are first sorted by the row that they add to, so that
 * threads part the rows and each is summed in one order. */
#include "ops/weighted_rows.h"

#include "base/error.h"
#include "cpu/kernels.h"

typedef struct rows_job {
    const hd_call *call;
    const int64_t *indices;
    const float *source, *factors;
    float *out;
    int64_t sums, terms, columns;
    hd_summand *listed; /* the scratch */
    int64_t *starts;
} rows_job;

static hd_status prepare(hd_call *call, hd_error **err) {
    (void)err;
    const hd_type *indices = &call->in[HD_ROWS_INDICES].type;
    if (call->is.op == &hd_op_weighted_rows)
        hd_scratch_add(&call->scratch_bytes, hd_pool_threads(call->pool) * (indices->dims[1] + HD_ALIGNMENT),
                       sizeof(hd_summand));
    if (call->is.op == &hd_op_spread_rows)
        call->scratch_bytes = (size_t)hd_type_count(indices) * sizeof(hd_summand) +
                              (size_t)(hd_table_rows(call) + 1) * sizeof(int64_t);
    return HD_OK;
}

static int64_t list_terms(const rows_job *job, int64_t sum, hd_summand listed[]) {
    const int64_t *indices = job->indices + sum * job->terms;
    const float *weights = job->factors + sum * job->terms;
    int64_t count = 0;
    for (int64_t t = 0; t < job->terms; t++)
        if (weights[t] != 0)
            listed[count++] = (hd_summand){indices[t] * job->columns, weights[t]};
    return count;
}

static void add_rows(void *argument, int64_t first, int64_t end, int worker) {
    const rows_job *job = argument;
    hd_summand *listed = job->listed + worker * (job->terms + HD_ALIGNMENT);
    for (int64_t sum = first; sum < end; sum++)
        hd_micro_of(job->call)->weighted_rows(job->source, listed, (int64_t[]){0, list_terms(job, sum, listed)},
                                              1, job->columns, job->out + sum * job->columns);
}

static void spread_rows(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    const rows_job *job = argument;
    hd_micro_of(job->call)->weighted_rows(job->source, job->listed, job->starts + first, end - first,
                                          job->columns, job->out + first * job->columns);
}

static void multiply_rows(void *argument, int64_t first, int64_t end, int worker) {
    (void)worker;
    const rows_job *job = argument;
    for (int64_t sum = first; sum < end; sum++)
        hd_micro_of(job->call)->row_products(job->source, job->indices + sum * job->terms, job->terms,
                                             job->factors + sum * job->columns, job->columns,
                                             job->out + sum * job->terms);
}

static hd_status run(const hd_call *call, hd_error **err) {
    HD_TRY(hd_check_row_indices(call, err));
    const hd_view *indices = &call->in[HD_ROWS_INDICES];
    rows_job job = {call,
                    hd_view_data(indices),
                    hd_floats(&call->in[HD_ROWS_SOURCE]),
                    hd_floats(&call->in[HD_ROWS_FACTORS]),
                    hd_floats(call->out),
                    indices->type.dims[0],
                    indices->type.dims[1],
                    call->in->type.dims[1],
                    .listed = hd_scratch_at(call, 0)};
    if (call->is.op != &hd_op_spread_rows) {
        hd_parallel_ranges(call->pool, job.sums, job.terms * job.columns,
                           call->is.op == &hd_op_weighted_rows ? add_rows : multiply_rows, &job);
        return HD_OK;
    }
    const int64_t rows = hd_table_rows(call), count = job.sums * job.terms;
    job.starts = (int64_t *)(job.listed + count);
    hd_sparse_table table = {job.indices, job.factors, job.sums, job.terms, .is_transposed = true};
    hd_sort_summands(table, rows, job.columns, job.starts, job.listed);
    hd_parallel_ranges(call->pool, rows, (count / rows + 1) * job.columns, spread_rows, &job);
    return HD_OK;
}

const hd_kernel *hd_choose_weighted_rows(hd_call *call) {
    static const hd_kernel kernel = {"weighted rows", prepare, .run = run};
    if (!hd_is_row_operator(call->is.op) || call->in->type.dtype != HD_FLOAT32 ||
        hd_type_count(&call->in->type) == 0 || hd_type_count(&call->in[HD_ROWS_INDICES].type) == 0)
        return NULL;
    for (int i = 0; i < call->input_count; i++)
        hd_set_contiguous(&call->in[i]);
    return &kernel;
}
