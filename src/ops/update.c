/* The optimisers' updates, with PyTorch's formulas. Each takes the weights, their gradient, its state and last
 * the vector {rate, 1 - beta1^t, 1 - beta2^t}, and gives the new weights and state. What changes from step to
 * step is all in that vector, so one plan serves every step. An output may lie on the input that it replaces.
 */
#include <math.h>

#include "base/error.h"
#include "ops/sample.h"
#include "tensor/element.h"

enum { RATE, FIRST_CORRECTION, SECOND_CORRECTION, RATE_COUNT };

static hd_status update_shape(const hd_call *call, hd_error **err) {
    int last = call->input_count - 1;
    const hd_type *weights = &call->in[0].type, *rates = &call->in[last].type;
    if (!hd_is_float(weights->dtype))
        return hd_fail(err, HD_E_SHAPE, "the weights are %s; they must be floating-point",
                       hd_dtype_name(weights->dtype));
    for (int i = 1; i < last; i++)
        if (!hd_same_type(&call->in[i].type, weights))
            return hd_fail(err, HD_E_SHAPE, "input %d is %s; it must be %s, as the weights are", i + 1,
                           hd_type_text(&call->in[i].type).text, hd_type_text(weights).text);
    if (!hd_same_type(rates, &HD_TYPE(weights->dtype, RATE_COUNT)))
        return hd_fail(err, HD_E_SHAPE, "the rates are %s; they must be %d numbers of type %s",
                       hd_type_text(rates).text, RATE_COUNT, hd_dtype_name(weights->dtype));
    for (int i = 0; i < call->output_count; i++)
        call->out[i].type = *weights;
    return HD_OK;
}

static double rate_of(const hd_call *call) {
    return hd_get_real(&call->in[call->input_count - 1], RATE) * hd_real_attr(&call->is, "rate_multiplier");
}

static void set_outputs(const hd_call *call, int64_t at, const double values[], int count) {
    for (int i = 0; i < count && i < call->output_count; i++)
        hd_set_real(&call->out[i], at, values[i]);
}

static void sample_update(hd_sample *s, int moments) {
    hd_type type = hd_draw_type(s, 0, 4);
    for (int i = 0; i < 3; i++)
        hd_sample_input(s, type);
    if (moments == 2)
        hd_sample_between(s, type, 0.01, 2); /* a mean of squares */
    hd_sample_between(s, HD_TYPE(s->real, RATE_COUNT), 0.01, 1);
    hd_sample_real(s, "weight_decay", hd_draw_flag(s) ? hd_draw_real(s, 0, 0.5) : 0);
    hd_sample_real(s, "rate_multiplier", hd_draw_real(s, 0.5, 2));
    s->output_count = 1 + moments;
}

static hd_status sgd_reference(const hd_call *call, hd_error **err) {
    (void)err;
    double momentum = hd_real_attr(&call->is, "momentum"), decay = hd_real_attr(&call->is, "weight_decay");
    bool nesterov = hd_int_attr(&call->is, "nesterov") != 0;
    int64_t classic = hd_int_attr(&call->is, "classic");
    double sign = classic < 0 ? -1 : 1;
    double rate = classic ? sign : rate_of(call), gain = classic ? sign * rate_of(call) : 1;
    for (int64_t i = 0, count = hd_type_count(&call->in[0].type); i < count; i++) {
        double w = hd_get_real(&call->in[0], i);
        double g = gain * (hd_get_real(&call->in[1], i) + decay * w);
        double v = momentum * hd_get_real(&call->in[2], i) + g;
        set_outputs(call, i, (double[]){w - rate * (nesterov ? g + momentum * v : v), v}, 2);
    }
    return HD_OK;
}

static double sgd_flops(const hd_call *call) {
    return 6 * (double)hd_type_count(&call->in[0].type);
}

static void sgd_sample(hd_sample *s) {
    sample_update(s, 1);
    hd_sample_real(s, "momentum", hd_draw_flag(s) ? hd_draw_real(s, 0, 1) : 0);
    hd_sample_int(s, "nesterov", hd_draw_flag(s));
    hd_sample_int(s, "classic", hd_draw_flag(s) ? 0 : hd_draw_flag(s) ? 1 : -1);
}

const hd_op hd_op_sgd_update = {
    .name = "SgdUpdate",
    .summary = "One step of SGD with momentum: (W, G, V, rates) gives the new W and V. If `classic`, V holds "
               "the rate, as Caffe's does; if it is -1, minus the rate, as Chainer's does.",
    .flags = HD_OP_UPDATE | HD_OP_NO_GRADIENT,
    .min_inputs = 4,
    .max_inputs = 4,
    .max_outputs = 2,
    .attrs = HD_ATTRS(HD_REAL("momentum", 0), HD_REAL("weight_decay", 0), HD_REAL("rate_multiplier", 1),
                      HD_INT("nesterov", 0), HD_INT("classic", 0)),
    .shape = update_shape,
    .reference = sgd_reference,
    .flops = sgd_flops,
    .sample = sgd_sample,
};

static hd_status adam_reference(const hd_call *call, hd_error **err) {
    (void)err;
    double beta1 = hd_real_attr(&call->is, "beta1"), beta2 = hd_real_attr(&call->is, "beta2");
    double epsilon = hd_real_attr(&call->is, "epsilon"), decay = hd_real_attr(&call->is, "weight_decay");
    bool decoupled = hd_int_attr(&call->is, "decoupled") != 0;
    double rate = rate_of(call), step = rate / hd_get_real(&call->in[4], FIRST_CORRECTION);
    double root = sqrt(hd_get_real(&call->in[4], SECOND_CORRECTION));
    for (int64_t i = 0, count = hd_type_count(&call->in[0].type); i < count; i++) {
        double w = hd_get_real(&call->in[0], i), g = hd_get_real(&call->in[1], i);
        if (decoupled)
            w *= 1 - rate * decay;
        else
            g += decay * w;
        double m = beta1 * hd_get_real(&call->in[2], i) + (1 - beta1) * g;
        double v = beta2 * hd_get_real(&call->in[3], i) + (1 - beta2) * g * g;
        set_outputs(call, i, (double[]){w - step * m / (sqrt(v) / root + epsilon), m, v}, 3);
    }
    return HD_OK;
}

static double adam_flops(const hd_call *call) {
    return 15 * (double)hd_type_count(&call->in[0].type);
}

static void adam_sample(hd_sample *s) {
    sample_update(s, 2);
    hd_sample_real(s, "beta1", hd_draw_real(s, 0, 1));
    hd_sample_real(s, "beta2", hd_draw_real(s, 0.5, 1));
    hd_sample_real(s, "epsilon", hd_draw_real(s, 0, 0.1));
    hd_sample_int(s, "decoupled", hd_draw_flag(s));
}

const hd_op hd_op_adam_update = {
    .name = "AdamUpdate",
    .summary = "One step of Adam or AdamW: (W, G, M, V, rates) gives the new W, M and V.",
    .flags = HD_OP_UPDATE | HD_OP_NO_GRADIENT,
    .min_inputs = 5,
    .max_inputs = 5,
    .max_outputs = 3,
    .attrs = HD_ATTRS(HD_REAL("beta1", 0.9), HD_REAL("beta2", 0.999), HD_REAL("epsilon", 1e-8),
                      HD_REAL("weight_decay", 0), HD_REAL("rate_multiplier", 1), HD_INT("decoupled", 0)),
    .shape = update_shape,
    .reference = adam_reference,
    .flops = adam_flops,
    .sample = adam_sample,
};
