/* Batch statistics, their use and their gradient. A channel-last tensor is a matrix whose columns are channels.
 * Its rows are summed in parts of a fixed size, and the parts are combined in order, in double precision. */
#include <math.h>

#include "cpu/kernels.h"

enum { PART_ELEMENTS = 1 << 15, LEAST_PART_ROWS = 32 };
enum { GRAD_DY, GRAD_X, GRAD_SCALE, GRAD_MEAN, GRAD_VARIANCE, GRAD_Y, GRAD_OFFSET };

typedef struct columns_job {
    const hd_micro *micro;
    hd_columns whole;
    int64_t part_rows, parts;
    float *sums; /* two rows for each part, then the three of `coefficients` */
    float *dx;
} columns_job;

static columns_job cut_rows(const hd_call *call) {
    const hd_type *type = &call->in[0].type;
    int64_t channels = type->dims[1], rows = hd_type_count(type) / channels;
    int64_t part_rows = hd_max(hd_round_up(PART_ELEMENTS / channels, 8), LEAST_PART_ROWS);
    return (columns_job){hd_micro_of(call),
                         {rows, channels, .row_step = channels},
                         part_rows,
                         .parts = hd_ceil_div(rows, part_rows)};
}

static hd_status prepare(hd_call *call, hd_error **err) {
    (void)err;
    columns_job job = cut_rows(call);
    hd_scratch_add(&call->scratch_bytes, (2 * job.parts + 3) * job.whole.columns, sizeof(float));
    return HD_OK;
}

/* Without a centre, a part is measured from its own first row, which keeps a large mean from swamping the
 * variance. */
static hd_columns part_of(const columns_job *job, int64_t part) {
    hd_columns block = job->whole;
    int64_t first = part * job->part_rows * block.columns;
    block.rows = hd_min(job->part_rows, block.rows - part * job->part_rows);
    block.x += first;
    block.centre = block.centre ? block.centre : block.x;
    block.dy = block.dy ? block.dy + first : NULL;
    block.y = block.y && !block.offset ? block.y + first : block.y;
    return block;
}

static float *sums_of(const columns_job *job, int64_t part) {
    return job->sums + 2 * part * job->whole.columns;
}

static void sum_part(void *argument, int64_t part, int worker) {
    (void)worker;
    const columns_job *job = argument;
    hd_columns block = part_of(job, part);
    job->micro->column_sums(&block, sums_of(job, part), sums_of(job, part) + block.columns);
}

/* Leaves the part's means, and its sums of squared deviations from them. */
static void measure_part(void *argument, int64_t part, int worker) {
    const columns_job *job = argument;
    sum_part(argument, part, worker);
    hd_columns block = part_of(job, part);
    float *first = sums_of(job, part), *second = first + block.columns;
    for (int64_t c = 0; c < block.columns; c++) {
        float shift = first[c] / (float)block.rows;
        second[c] -= shift * first[c];
        first[c] = shift;
    }
}

static hd_status run_moments(const hd_call *call, hd_error **err) {
    (void)err;
    columns_job job = cut_rows(call);
    job.whole.x = hd_floats(&call->in[0]);
    job.sums = hd_scratch_at(call, 0);
    hd_pool_run(call->pool, job.parts, measure_part, &job);
    const int64_t channels = job.whole.columns;
    for (int64_t c = 0; c < channels; c++) {
        double origin = job.whole.x[c], sum = 0, squares = 0;
        for (int64_t part = 0; part < job.parts; part++) {
            double rows = (double)hd_min(job.part_rows, job.whole.rows - part * job.part_rows);
            double mean = job.whole.x[part * job.part_rows * channels + c] - origin + sums_of(&job, part)[c];
            sum += rows * mean;
            squares += rows * mean * mean + sums_of(&job, part)[channels + c];
        }
        double mean = sum / (double)job.whole.rows, variance = squares / (double)job.whole.rows - mean * mean;
        hd_floats(&call->out[0])[c] = (float)(origin + mean);
        if (call->output_count > 1)
            hd_floats(&call->out[1])[c] = variance < 0 ? 0 : (float)variance;
    }
    return HD_OK;
}

static void write_gradient(void *argument, int64_t part, int worker) {
    (void)worker;
    const columns_job *job = argument;
    hd_columns block = part_of(job, part);
    job->micro->batch_norm_grad(&block, sums_of(job, job->parts), job->dx + (block.x - job->whole.x));
}

static hd_status run_gradient(const hd_call *call, hd_error **err) {
    (void)err;
    columns_job job = cut_rows(call);
    job.whole.x = hd_floats(&call->in[GRAD_X]);
    job.whole.dy = hd_floats(&call->in[GRAD_DY]);
    job.whole.centre = hd_floats(&call->in[GRAD_MEAN]);
    job.whole.y = hd_optional_floats(call, GRAD_Y);
    job.whole.offset = hd_optional_floats(call, GRAD_OFFSET);
    job.sums = hd_scratch_at(call, 0);
    job.dx = hd_floats(&call->out[0]);
    hd_pool_run(call->pool, job.parts, sum_part, &job);
    const int64_t channels = job.whole.columns;
    double epsilon = hd_real_attr(&call->is, "epsilon"), rows = (double)job.whole.rows;
    float *coefficients = sums_of(&job, job.parts);
    for (int64_t c = 0; c < channels; c++) {
        double sum = 0, weighted = 0;
        for (int64_t part = 0; part < job.parts; part++) {
            sum += sums_of(&job, part)[c];
            weighted += sums_of(&job, part)[channels + c];
        }
        double inverse = 1 / sqrt(hd_floats(&call->in[GRAD_VARIANCE])[c] + epsilon);
        double gain = hd_floats(&call->in[GRAD_SCALE])[c] * inverse;
        coefficients[c] = (float)gain;
        coefficients[channels + c] = (float)(-gain * inverse * inverse * weighted / rows);
        coefficients[2 * channels + c] = (float)(-gain * sum / rows);
        if (call->output_count > 1)
            hd_floats(&call->out[1])[c] = (float)(weighted * inverse);
        if (call->output_count > 2)
            hd_floats(&call->out[2])[c] = (float)sum;
    }
    hd_pool_run(call->pool, job.parts, write_gradient, &job);
    return HD_OK;
}

/* A graph fuses this operator away, but a tape runs it. It is the gradient's last pass, with no dY. */
static hd_status run_normalize(const hd_call *call, hd_error **err) {
    (void)err;
    enum { X, SCALE, BIAS, MEAN, VARIANCE };
    columns_job job = cut_rows(call);
    job.whole.x = hd_floats(&call->in[X]);
    job.whole.centre = hd_floats(&call->in[MEAN]);
    job.sums = hd_scratch_at(call, 0);
    job.dx = hd_floats(&call->out[0]);
    const int64_t channels = job.whole.columns;
    double epsilon = hd_real_attr(&call->is, "epsilon");
    float *coefficients = sums_of(&job, job.parts);
    for (int64_t c = 0; c < channels; c++) {
        double deviation = sqrt(hd_floats(&call->in[VARIANCE])[c] + epsilon);
        coefficients[channels + c] = (float)(hd_floats(&call->in[SCALE])[c] / deviation);
        coefficients[2 * channels + c] = hd_floats(&call->in[BIAS])[c];
    }
    hd_pool_run(call->pool, job.parts, write_gradient, &job);
    return HD_OK;
}

const hd_kernel hd_batch_moments_kernel = {"column sums", prepare, run_moments, .flushes_denormals = true};

const hd_kernel *hd_choose_batch_norm(hd_call *call) {
    static const hd_kernel gradient = {"column sums", prepare, run_gradient, .flushes_denormals = true};
    static const hd_kernel normalize = {"columns", prepare, run_normalize, .flushes_denormals = true};
    const hd_op *op = call->is.op;
    bool is_gradient = op == &hd_op_batch_norm_grad || op == &hd_op_fused_batch_norm_grad;
    const hd_kernel *kernel = is_gradient                    ? &gradient
                              : op == &hd_op_batch_moments   ? &hd_batch_moments_kernel
                              : op == &hd_op_batch_normalize ? &normalize
                                                             : NULL;
    if (!kernel || !hd_all_float32(call) || call->in[0].type.rank < 2)
        return NULL;
    for (int i = 0; i < call->input_count; i++)
        hd_set_channel_last(&call->in[i]);
    hd_set_channel_last(&call->out[0]);
    return kernel;
}
