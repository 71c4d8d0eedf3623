/* Sums over the ranks of a job. In a process that is alone they give their input. */
#include "ops/ranks.h"

#include <string.h>

#include "comm/ranks.h"
#include "ops/check.h"
#include "ops/compose.h"
#include "ops/sample.h"
#include "tensor/element.h"

static hd_status sum_shape(const hd_call *call, hd_error **err) {
    hd_dtype dtype = call->in[0].type.dtype;
    if (dtype != HD_FLOAT32 && dtype != HD_FLOAT64 && dtype != HD_INT64)
        return hd_fail(err, HD_E_SHAPE, "the input is %s; cast it to float32, float64 or int64",
                       hd_dtype_name(dtype));
    call->out[0].type = call->in[0].type;
    return HD_OK;
}

static void *copy_to_output(const hd_call *call) {
    void *from = hd_view_data(&call->in[0]), *to = hd_view_data(&call->out[0]);
    return from == to ? to : memcpy(to, from, hd_type_bytes(&call->out[0].type));
}

static hd_status sum_reference(const hd_call *call, hd_error **err) {
    const hd_type *type = &call->out[0].type;
    return hd_ranks_sum(hd_ranks_of_process(), type->dtype, copy_to_output(call), (size_t)hd_type_count(type),
                        err);
}

/* Each rank has its own part of the gradient of the sum. */
static void sum_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    /* A constant would be folded. The output is read in any case, as a tape decides beforehand what to keep. */
    hd_value dy = HD_APPLY(b, add, g->dout[0], hd_b_scale(b, g->node->out[0], 0));
    din[0] = HD_APPLY(b, sum_over_ranks, dy);
}

const hd_op hd_op_sum_over_ranks = {
    .name = "SumOverRanks",
    .summary = "The sum of the input of every rank of the job.",
    .min_inputs = 1,
    .max_inputs = 1,
    .shape = sum_shape,
    .reference = sum_reference,
    .grad = sum_grad,
    .sample = hd_sample_any_tensor,
};

static hd_status moments_shape(const hd_call *call, hd_error **err) {
    HD_TRY(hd_check_inputs(call, HD_FLOATS, 0, err));
    HD_TRY(hd_check_shape(&call->in[1].type, &call->in[0].type, "the variance", err));
    for (int i = 0; i < call->output_count; i++)
        call->out[i].type = call->in[0].type;
    return HD_OK;
}

static size_t moments_scratch(const hd_call *call) {
    return 2 * (size_t)hd_type_count(&call->in[0].type) * sizeof(double);
}

/* In float64, where the mean of the squares keeps a variance that is small beside the mean. */
static hd_status moments_reference(const hd_call *call, hd_error **err) {
    int64_t count = hd_type_count(&call->in[0].type);
    double share = hd_real_attr(&call->is, "share"), *means = hd_view_data(&call->scratch),
           *squares = means + count;
    for (int64_t i = 0; i < count; i++) {
        double mean = hd_get_real(&call->in[0], i);
        means[i] = share * mean;
        squares[i] = share * (hd_get_real(&call->in[1], i) + mean * mean);
    }
    HD_TRY(hd_ranks_sum(hd_ranks_of_process(), HD_FLOAT64, means, 2 * (size_t)count, err));
    for (int64_t i = 0; i < count; i++) {
        double variance = squares[i] - means[i] * means[i];
        hd_set_real(&call->out[0], i, means[i]);
        if (call->output_count > 1)
            hd_set_real(&call->out[1], i, variance < 0 ? 0 : variance);
    }
    return HD_OK;
}

static void moments_sample(hd_sample *s) {
    hd_type vector = hd_draw_type(s, 1, 1);
    hd_sample_input(s, vector);
    hd_sample_between(s, vector, 0.5, 2);
    hd_sample_real(s, "share", hd_draw_real(s, 0, 1));
    s->output_count = 2;
}

const hd_op hd_op_moments_over_ranks = {
    .name = "MomentsOverRanks",
    .summary = "From the mean and the variance of each rank's `share` of a batch, those of the whole.",
    .flags = HD_OP_NO_GRADIENT,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 2,
    .attrs = HD_ATTRS(HD_REAL("share", 1)),
    .shape = moments_shape,
    .reference = moments_reference,
    .scratch_bytes = moments_scratch,
    .sample = moments_sample,
};

/* Both work in place, so that a large gradient is never copied. */
#define HALF_OF_A_SUM(kernel)                                                                                  \
    .flags = HD_OP_UPDATE | HD_OP_NO_GRADIENT, .min_inputs = 1, .max_inputs = 1, .shape = sum_shape,           \
    .reference = (kernel), .sample = hd_sample_any_tensor

static hd_status start_reference(const hd_call *call, hd_error **err) {
    const hd_type *type = &call->out[0].type;
    return hd_background_start(hd_ranks_of_process(), type->dtype, copy_to_output(call),
                               (size_t)hd_type_count(type), err);
}

const hd_op hd_op_start_sum = {
    .name = "StartSum",
    .summary = "Begins SumOverRanks, which goes on beside other work. Only FinishSum may read the output.",
    HALF_OF_A_SUM(start_reference),
};

static hd_status finish_reference(const hd_call *call, hd_error **err) {
    HD_TRY(hd_background_finish(hd_ranks_of_process(), err));
    copy_to_output(call);
    return HD_OK;
}

const hd_op hd_op_finish_sum = {
    .name = "FinishSum",
    .summary = "Waits for the oldest StartSum, whose output it takes, and gives the sum.",
    HALF_OF_A_SUM(finish_reference),
};

void hd_b_sum_both_over_ranks(hd_builder *b, hd_value pair[2]) {
    hd_type types[2];
    hd_value flat[2];
    for (int i = 0; i < 2; i++) {
        types[i] = hd_b_type(b, pair[i]);
        flat[i] = hd_b_reshape(b, pair[i], &HD_TYPE(types[i].dtype, hd_type_count(&types[i])));
    }
    hd_value sums = HD_APPLY(b, sum_over_ranks, hd_b_concat(b, 0, flat, 2));
    for (int64_t i = 0, at = 0; i < 2; at += hd_type_count(&types[i++]))
        pair[i] = hd_b_reshape(b, hd_b_slice(b, sums, 0, at, at + hd_type_count(&types[i])), &types[i]);
}
