/* Optimiser steps on eager variables. */
#include <math.h>

#include "hardy/updater.h"
#include "support/eager.h"

static hd_updater *updater_for(hd_variable *const parameters[], size_t count, hd_train_options options) {
    hd_updater *updater;
    options.struct_size = sizeof options;
    assert_ok(hd_updater_create(parameters, count, &options, &updater, ERR));
    return updater;
}

static void sgd_works_in_place_and_clears_gradients(void **state) {
    hd_tape *t = *state;
    hd_variable *w = leaf_of(t, HD_VARIABLE_PARAMETER, tensor_of(HD_TYPE(HD_FLOAT32, 2), (double[]){1, -2}));
    hd_variable *idle = PARAMETER(t, 5), *stale = hd_mul(t, w, w);
    const void *address = hd_tensor_data(hd_variable_tensor(w));
    hd_updater *updater =
        updater_for(HD_VARIABLES(w, idle), (hd_train_options){.optimizer = "sgd", .lr = 0.25});
    hd_backward(t, stale, NULL, 0);
    hd_updater_step(t, updater);
    assert_holds(w, 0.5, -1);
    assert_null(hd_variable_gradient(w));
    assert_ok(hd_updater_set_lr(updater, 0.1, ERR));
    hd_backward(t, hd_mul(t, w, w), NULL, 0);
    hd_updater_step(t, updater);
    assert_holds(w, 0.5 - 0.1 * 2.8, -1 + 0.1 * 5.6);
    assert_holds(idle, 5);
    assert_ptr_equal(hd_tensor_data(hd_variable_tensor(w)), address);
    assert_int_equal(hd_updater_step_count(updater), 2);
    hd_backward(t, stale, NULL, 0);
    assert_tape_refused(t, HD_E_ARGUMENT, "changed in place");
    hd_updater_release(updater);
}

static void clipping_uses_the_joint_norm(void **state) {
    hd_tape *t = *state;
    hd_variable *a = PARAMETER(t, 0), *b = PARAMETER(t, 0);
    hd_updater *updater =
        updater_for(HD_VARIABLES(a, b), (hd_train_options){.optimizer = "sgd", .lr = 1, .clip_norm = 1});
    assert_ok(hd_variable_set_gradient(a, DATA(t, 3), ERR));
    assert_ok(hd_variable_set_gradient(b, DATA(t, 4), ERR));
    hd_updater_step(t, updater);
    assert_holds(a, -3 / (5 + 1e-6));
    assert_holds(b, -4 / (5 + 1e-6));
    hd_updater_release(updater);
}

static void adam_corrects_each_parameter_by_its_own_steps(void **state) {
    hd_tape *t = *state;
    hd_variable *rows = hd_detach(t, hd_reshape(t, DATA(t, 1, 2, 3, 4), HD_LIST(2, 2))),
                *late = PARAMETER(t, 1);
    hd_variable *turned =
        leaf_of(t, HD_VARIABLE_PARAMETER, hd_tensor_retain(hd_variable_tensor(hd_transpose(t, rows, NULL, 0))));
    hd_updater *updater =
        updater_for(HD_VARIABLES(turned, late), (hd_train_options){.lr = 0.5, .epsilon = 1e-30});
    hd_backward(t, turned, NULL, 0);
    hd_updater_step(t, updater);
    hd_backward(t, late, DATA(t, -7), 0);
    hd_updater_step(t, updater);
    assert_holds(rows, 0.5, 1.5, 2.5, 3.5);
    assert_holds(late, 1.5);
    hd_updater_release(updater);
}

static void wrong_lists_are_refused(void **state) {
    hd_variable *w = PARAMETER(*state, 1);
    hd_updater *updater;
    assert_refused(hd_updater_create(HD_VARIABLES(w, w), NULL, &updater, ERR), HD_E_ARGUMENT, "list it once");
    assert_refused(hd_updater_create(HD_VARIABLES(DATA(*state, 1)), NULL, &updater, ERR), HD_E_ARGUMENT,
                   "no parameter");
}

static hd_status step_once(void *context, hd_error **err) {
    hd_tape *t;
    HD_TRY(hd_tape_create(context, NULL, &t, err));
    hd_variable *w = PARAMETER(t, 1, 2);
    hd_backward(t, hd_exp(t, w), NULL, 0);
    hd_train_options options = {.struct_size = sizeof options, .clip_norm = 1};
    hd_updater *updater = NULL;
    hd_status status = hd_tape_check(t, err);
    if (status == HD_OK)
        status = hd_updater_create(&w, 1, &options, &updater, err);
    if (status == HD_OK) {
        hd_updater_step(t, updater);
        status = hd_tape_check(t, err);
    }
    hd_updater_release(updater);
    hd_tape_release(t);
    return status;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    hd_context *context = test_context(1);
    assert_true(fail_each_allocation(step_once, context) > 20);
    hd_context_release(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TAPE_TEST(sgd_works_in_place_and_clears_gradients),
        TAPE_TEST(clipping_uses_the_joint_norm),
        TAPE_TEST(adam_corrects_each_parameter_by_its_own_steps),
        TAPE_TEST(wrong_lists_are_refused),
        TAPE_TEST(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
