#include "train/optimizer.h"

#include <math.h>
#include <string.h>

#include "ops/compose.h"

static void emit_sgd(hd_builder *b, const hd_optimizer *optimizer, hd_update *update) {
    const hd_attr *attrs =
        HD_ATTRS(HD_REAL("momentum", update->options->momentum),
                 HD_REAL("weight_decay", update->options->weight_decay * update->role.decay_multiplier),
                 HD_REAL("rate_multiplier", update->role.rate_multiplier),
                 HD_INT("nesterov", optimizer->variant), HD_INT("classic", optimizer->classic));
    hd_b_emit(b, (hd_operation){&hd_op_sgd_update, attrs}, update->in, 4, update->out, 2);
}

static void emit_adam(hd_builder *b, const hd_optimizer *optimizer, hd_update *update) {
    const hd_train_options *options = update->options;
    const hd_attr *attrs = HD_ATTRS(
        HD_REAL("beta1", options->momentum), HD_REAL("beta2", options->beta2),
        HD_REAL("epsilon", options->epsilon),
        HD_REAL("weight_decay", options->weight_decay * update->role.decay_multiplier),
        HD_REAL("rate_multiplier", update->role.rate_multiplier), HD_INT("decoupled", optimizer->variant));
    hd_b_emit(b, (hd_operation){&hd_op_adam_update, attrs}, update->in, 5, update->out, 3);
}

static hd_value with_l2_decay(hd_builder *b, const hd_update *update) {
    double decay = update->options->weight_decay * update->role.decay_multiplier;
    return decay == 0 ? update->in[1] : HD_APPLY(b, add, update->in[1], hd_b_scale(b, update->in[0], decay));
}

/* old * keep + x^2 * gain */
static hd_value add_square(hd_builder *b, hd_value old, double keep, hd_value x, double gain) {
    hd_value kept = hd_b_scale(b, old, keep);
    return HD_APPLY(b, add, kept, hd_b_scale(b, HD_APPLY(b, mul, x, x), gain));
}

static hd_value descend(hd_builder *b, const hd_optimizer *optimizer, const hd_update *update,
                        hd_value direction) {
    hd_value rate = hd_b_reshape(b, hd_b_slice(b, update->in[2 + optimizer->moments], 0, 0, 1), &(hd_type){0});
    rate = hd_b_scale(b, rate, update->role.rate_multiplier);
    return HD_APPLY(b, sub, update->in[0], HD_APPLY(b, mul, direction, rate));
}

static void emit_adagrad(hd_builder *b, const hd_optimizer *optimizer, hd_update *update) {
    double keep = optimizer->variant ? update->options->beta2 : 1;
    hd_value gradient = with_l2_decay(b, update);
    update->out[1] = add_square(b, update->in[2], keep, gradient, optimizer->variant ? 1 - keep : 1);
    hd_value root = hd_b_shift(b, HD_APPLY(b, sqrt, update->out[1]), update->options->epsilon);
    update->out[0] = descend(b, optimizer, update, HD_APPLY(b, div, gradient, root));
}

static void emit_adadelta(hd_builder *b, const hd_optimizer *optimizer, hd_update *update) {
    double keep = update->options->beta2, epsilon = update->options->epsilon;
    hd_value gradient = with_l2_decay(b, update);
    update->out[1] = add_square(b, update->in[2], keep, gradient, 1 - keep);
    hd_value moved = hd_b_shift(b, update->in[3], epsilon);
    hd_value ratio = HD_APPLY(b, div, moved, hd_b_shift(b, update->out[1], epsilon));
    hd_value change = HD_APPLY(b, mul, gradient, HD_APPLY(b, sqrt, ratio));
    update->out[2] = add_square(b, update->in[3], keep, change, 1 - keep);
    update->out[0] = descend(b, optimizer, update, change);
}

static const hd_optimizer optimizers[] = {
    {"adam", emit_adam, .moments = 2, .lr = 0.001},
    {"adamw", emit_adam, .moments = 2, .variant = true, .lr = 0.001, .weight_decay = 0.01},
    {"sgd", emit_sgd, .moments = 1, .lr = 0.01},
    {"nesterov", emit_sgd, .moments = 1, .variant = true, .lr = 0.01},
    {"adagrad", emit_adagrad, .moments = 1, .composed = true, .lr = 0.01, .epsilon = 1e-10},
    {"rmsprop", emit_adagrad, .moments = 1, .variant = true, .composed = true, .lr = 0.01, .beta2 = 0.99},
    {"adadelta", emit_adadelta, .moments = 2, .composed = true, .lr = 1, .beta2 = 0.9, .epsilon = 1e-6},
    {"classic_sgd", emit_sgd, .moments = 1, .classic = true, .lr = 0.01},
    {"classic_nesterov", emit_sgd, .moments = 1, .variant = true, .classic = true, .lr = 0.01},
    {"classic_adam", emit_adam, .moments = 2, .classic = true, .lr = 0.001},
};

const char *hd_optimizer_name(size_t index) {
    return index < HD_COUNT(optimizers) ? optimizers[index].name : NULL;
}

const hd_optimizer *hd_optimizer_named(const char *name) {
    size_t index = HD_COUNT(optimizers) - 1;
    while (index > 0 && strcmp(optimizers[index].name, name) != 0)
        index--;
    return &optimizers[index];
}

void hd_optimizer_rates(const hd_optimizer *optimizer, const hd_train_options *options, double rate,
                        int64_t step, double rates[HD_RATE_COUNT]) {
    rates[0] = rate;
    rates[1] = 1 - pow(options->momentum, (double)step + 1);
    rates[2] = 1 - pow(options->beta2, (double)step + 1);
    if (optimizer->classic && optimizer->emit == emit_adam) {
        rates[0] *= sqrt(rates[2]);
        rates[2] = 1;
    }
}

void hd_add_l1_decay(hd_builder *b, hd_update *update) {
    double decay = update->options->l1_decay * update->role.decay_multiplier;
    if (decay != 0)
        update->in[1] = HD_APPLY(b, add, update->in[1], hd_b_scale(b, HD_APPLY(b, sign, update->in[0]), decay));
}

void hd_limit_rows(hd_builder *b, hd_update *update) {
    if (update->role.max_row_norm == 0)
        return;
    hd_value weights = update->out[0], most = hd_b_scalar_like(b, weights, update->role.max_row_norm);
    int rank = hd_b_type(b, weights).rank;
    hd_value norms = hd_b_reduce(b, &hd_op_reduce_l2, weights, hd_axis_range(rank > 1, rank), true);
    update->out[0] = HD_APPLY(b, mul, weights, HD_APPLY(b, div, most, HD_APPLY(b, max, norms, most)));
}

void hd_clip_gradients(hd_builder *b, const hd_train_options *options, bool exactly, hd_value gradients[],
                       size_t count) {
    if (options->clip_norm == 0)
        return;
    hd_value total = HD_NONE;
    for (size_t i = 0; i < count; i++) {
        if (gradients[i] == HD_NONE)
            continue;
        hd_value squares = HD_APPLY_WITH(b, reduce_sum_square, HD_ATTRS(HD_INT("keepdims", 0)), gradients[i]);
        total = hd_b_accumulate(b, total, total ? HD_APPLY(b, cast_like, squares, total) : squares);
    }
    if (total == HD_NONE)
        return;
    hd_value norm = hd_b_shift(b, HD_APPLY(b, sqrt, total), exactly ? 0 : 1e-6);
    hd_value most = hd_b_scalar_like(b, norm, options->clip_norm);
    hd_value factor = HD_APPLY(b, div, most, HD_APPLY(b, max, norm, most));
    for (size_t i = 0; i < count; i++)
        if (gradients[i] != HD_NONE)
            gradients[i] = HD_APPLY(b, mul, gradients[i], HD_APPLY(b, cast_like, factor, gradients[i]));
}
