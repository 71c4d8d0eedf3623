#include "hardy/updater.h"

#include <math.h>

#include "base/error.h"
#include "graph/eager/tape.h"
#include "tensor/element.h"
#include "train/optimizer.h"
#include "train/schedule.h"
#include "train/settings.h"

typedef struct member {
    hd_variable *parameter;
    hd_tensor *moments[HD_MOST_MOMENTS];
    int64_t updates; /* which Adam's corrections count */
} member;

struct hd_updater {
    hd_train_options options;
    const hd_optimizer *optimizer;
    int64_t step;
    member *members;
    hd_value *gradients; /* during a step */
    size_t count;
};

static hd_status add_member(hd_updater *updater, hd_variable *parameter, hd_error **err) {
    if (hd_variable_get_kind(parameter) != HD_VARIABLE_PARAMETER)
        return hd_fail(err, HD_E_ARGUMENT, "variable %zu is no parameter; create it as HD_VARIABLE_PARAMETER",
                       updater->count + 1);
    for (size_t i = 0; i < updater->count; i++)
        if (updater->members[i].parameter == parameter)
            return hd_fail(err, HD_E_ARGUMENT, "parameters %zu and %zu are the same; list it once", i + 1,
                           updater->count + 1);
    member *m = &updater->members[updater->count++];
    m->parameter = hd_variable_retain(parameter);
    for (int k = 0; k < updater->optimizer->moments; k++)
        HD_TRY(hd_tensor_zeros(&parameter->term.tensor->view.type, &m->moments[k], err));
    return HD_OK;
}

hd_status hd_updater_create(hd_variable *const *parameters, size_t count, const hd_train_options *options,
                            hd_updater **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(parameters, err);
    hd_settings given, none = {0};
    HD_TRY(hd_settings_from_options(options, &given, err));
    hd_updater *updater = hd_alloc(sizeof *updater);
    if (!updater)
        return hd_fail_memory(err);
    updater->options = hd_settings_resolve(&given, &none, &none);
    updater->optimizer = hd_optimizer_named(updater->options.optimizer);
    updater->members = hd_alloc_array(count, sizeof *updater->members);
    updater->gradients = hd_alloc_array(count, sizeof *updater->gradients);
    hd_status status = updater->members && updater->gradients ? HD_OK : hd_fail_memory(err);
    for (size_t i = 0; i < count && status == HD_OK; i++)
        status = add_member(updater, parameters[i], err);
    if (status == HD_OK)
        *out = updater;
    else
        hd_updater_release(updater);
    return status;
}

void hd_updater_release(hd_updater *updater) {
    if (!updater)
        return;
    for (size_t i = 0; updater->members && i < updater->count; i++) {
        hd_variable_release(updater->members[i].parameter);
        for (int k = 0; k < HD_MOST_MOMENTS; k++)
            hd_tensor_release(updater->members[i].moments[k]);
    }
    hd_free(updater->members);
    hd_free(updater->gradients);
    hd_free(updater);
}

int64_t hd_updater_step_count(const hd_updater *updater) {
    return updater->step;
}

hd_status hd_updater_set_lr(hd_updater *updater, double lr, hd_error **err) {
    HD_REQUIRE(updater, err);
    if (!isfinite(lr) || lr < 0)
        return hd_fail(err, HD_E_ARGUMENT, "lr is %g; it must be a number of at least 0", lr);
    updater->options.lr = lr;
    return HD_OK;
}

static hd_value push_rates(hd_tape *tape, const hd_updater *updater, const member *m) {
    const hd_train_options *options = &updater->options;
    double rates[HD_RATE_COUNT];
    hd_optimizer_rates(updater->optimizer, options, hd_schedule_rate(options, updater->step, options->steps),
                       m->updates, rates);
    hd_tensor *tensor = NULL;
    hd_type type = HD_TYPE(hd_tensor_dtype(m->parameter->term.tensor), HD_RATE_COUNT);
    if (hd_b_check(&tape->builder, hd_tensor_empty(&type, &tensor, &tape->builder.error)))
        for (int i = 0; i < HD_RATE_COUNT; i++)
            hd_set_real(&tensor->view, i, rates[i]);
    return hd_tape_push(tape, (hd_term){.tensor = tensor});
}

static void update(hd_tape *tape, const hd_updater *updater, member *m, hd_value gradient) {
    hd_builder *b = &tape->builder;
    int moments = updater->optimizer->moments;
    hd_tensor *places[HD_MOST_MOMENTS + 1] = {m->parameter->term.tensor, m->moments[0], m->moments[1]};
    if (!hd_b_check(b, hd_view_check_writable(&places[0]->view, &b->error)))
        return;
    hd_update u = {.options = &updater->options, .role = HD_WEIGHT};
    u.in[2 + moments] = push_rates(tape, updater, m);
    u.in[0] = hd_tape_push_variable(tape, m->parameter);
    u.in[1] = gradient;
    for (int k = 0; k < moments; k++)
        u.in[2 + k] = hd_b_constant(b, m->moments[k]);
    hd_add_l1_decay(b, &u);
    tape->offers = updater->optimizer->composed ? NULL : places;
    updater->optimizer->emit(b, updater->optimizer, &u);
    tape->offers = NULL;
    for (int k = 0; k <= moments && k <= HD_MOST_MOMENTS; k++)
        hd_tape_store(tape, places[k], u.out[k]);
    m->updates++;
}

void hd_updater_step(hd_tape *tape, hd_updater *updater) {
    if (!hd_tape_ok(tape) || !HD_TAPE_HAS(tape, updater))
        return;
    hd_trace_refuse(tape, "an optimiser's step");
    size_t depth = tape->value_count;
    uint32_t mode = hd_tape_set_mode(tape, tape->mode | HD_MODE_NO_GRADIENT);
    for (size_t i = 0; i < updater->count; i++)
        updater->gradients[i] = hd_tape_push_variable(tape, updater->members[i].parameter->gradient);
    hd_clip_gradients(&tape->builder, &updater->options, false, updater->gradients, updater->count);
    for (size_t i = 0; i < updater->count && hd_tape_ok(tape); i++)
        if (updater->gradients[i] != HD_NONE)
            update(tape, updater, &updater->members[i], updater->gradients[i]);
    hd_tape_set_mode(tape, mode);
    hd_tape_pop(tape, depth);
    if (!hd_tape_ok(tape))
        return;
    for (size_t i = 0; i < updater->count; i++)
        hd_variable_set_gradient(updater->members[i].parameter, NULL, NULL);
    updater->step++;
}
