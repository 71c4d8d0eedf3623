/* A tape on a device: what stays there, and that the host never sees stale elements. */
#include <string.h>

#include "base/context.h"
#include "hardy/updater.h"
#include "ops/op.h"
#include "support/eager.h"
#include "support/test_device.h"

static hd_context *use_device(hd_tape *tape, const hd_op *missing) {
    hd_context *device;
    assert_ok(test_device_context(missing, &device, ERR));
    hd_tape_set_context(tape, device);
    hd_context_release(device); /* the tape keeps it */
    return device;
}

static void training_moves_only_the_loss_and_a_few_numbers(void **state) {
    hd_tape *t = *state;
    hd_context *device = use_device(t, NULL);
    hd_variable *x = leaf_of(t, HD_VARIABLE_DATA, random_tensor(HD_TYPE(HD_FLOAT32, 8, 64), 1));
    hd_variable *w = leaf_of(t, HD_VARIABLE_PARAMETER, random_tensor(HD_TYPE(HD_FLOAT32, 32, 64), 2));
    hd_updater *updater;
    assert_ok(hd_updater_create(&w, 1, &(hd_train_options){sizeof(hd_train_options), .optimizer = "adam"},
                                &updater, ERR));
    double losses[3];
    for (int step = 0; step < 3; step++) {
        test_device_counts before = test_device_counts_of(device);
        hd_scope scope = hd_scope_begin(t);
        hd_variable *y = hd_tanh(t, hd_linear(t, x, w, NULL)), *loss = hd_mean(t, hd_mul(t, y, y), NULL, 0);
        hd_backward(t, loss, NULL, 0);
        hd_updater_step(t, updater);
        losses[step] = hd_item(t, loss);
        hd_scope_end(t, scope, NULL);
        assert_tape_ok(t);
        test_device_counts after = test_device_counts_of(device);
        assert_int_equal(after.bytes_downloaded - before.bytes_downloaded, sizeof(float));
        assert_true(step == 0 || after.bytes_uploaded - before.bytes_uploaded < 64);
    }
    assert_true(losses[2] < losses[1] && losses[1] < losses[0]);
    hd_updater_release(updater);
}

static void the_host_sees_what_the_device_wrote(void **state) {
    hd_tape *t = *state;
    use_device(t, NULL);
    hd_variable *x = DATA(t, 1, 2, 3);
    const double want[] = {2, 4, 6};
    double got[3];
    assert_ok(hd_tensor_read(hd_variable_tensor(hd_add(t, x, x)), got, sizeof got, ERR));
    assert_memory_equal(got, want, sizeof want);
    assert_memory_equal(hd_tensor_data(hd_variable_tensor(hd_add(t, x, x))), want, sizeof want);
    assert_memory_equal(hd_tensor_mutable_data(hd_variable_tensor(hd_add(t, x, x))), want, sizeof want);
    hd_variable *y = hd_add(t, x, x);
    hd_context *cpu = test_context(1);
    hd_tape_set_context(t, cpu);
    hd_context_release(cpu);
    assert_holds(hd_add(t, x, x), 2, 4, 6);
    assert_holds(hd_add(t, y, x), 3, 6, 9);
}

static void the_device_sees_what_the_host_wrote(void **state) {
    hd_tape *t = *state;
    use_device(t, NULL);
    hd_variable *x = DATA(t, 1, 2, 3), *y = hd_add(t, x, x);
    assert_ok(hd_tensor_write(hd_variable_tensor(hd_slice(t, y, 0, 1, 2)), &(double){-1}, sizeof(double), ERR));
    assert_holds(hd_add(t, y, x), 3, 1, 9);
    double *lent = hd_tensor_lend(hd_variable_tensor(y));
    lent[0] = 10;
    assert_holds(hd_add(t, y, x), 11, 1, 9);
    hd_apply_into(t, "Add", NULL, (hd_variable *[]){y, x}, 2, (hd_tensor *[]){hd_variable_tensor(y)}, 1);
    assert_true(lent[2] == 9);
    lent[2] = 0;
    hd_tensor_take_back(hd_variable_tensor(y));
    assert_holds(hd_add(t, y, x), 12, 3, 3);
}

static void count_warning(void *count, const char *message) {
    assert_string_equal(message, "Mul on float64 has no kernel for test, so it runs on the CPU");
    ++*(int *)count;
}

static void an_operator_without_a_kernel_is_reported_once(void **state) {
    hd_tape *t = *state;
    hd_context *device = use_device(t, &hd_op_mul);
    int warnings = 0;
    device->on_warning = count_warning;
    device->user = &warnings;
    hd_variable *x = DATA(t, 1, 2), *y = hd_mul(t, hd_add(t, x, x), x);
    assert_holds(hd_mul(t, hd_add(t, y, x), x), 3, 20);
    assert_int_equal(warnings, 1);
}

static void a_renewed_tensor_forgets_what_the_device_wrote(void **state) {
    hd_tape *t = *state;
    use_device(t, NULL);
    hd_variable *x = DATA(t, 1, 2, 3);
    hd_scope scope = hd_scope_begin(t);
    hd_tensor *result = hd_tensor_retain(hd_variable_tensor(hd_add(t, x, x)));
    hd_scope_end(t, scope, NULL);
    assert_ok(hd_tensor_renew(&result, &HD_TYPE(HD_FLOAT64, 3), ERR));
    memset(hd_view_data(&result->view), 0, 3 * sizeof(double));
    assert_holds(hd_data(t, result), 0, 0, 0);
    hd_tensor_release(result);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TAPE_TEST(training_moves_only_the_loss_and_a_few_numbers),
        TAPE_TEST(the_host_sees_what_the_device_wrote),
        TAPE_TEST(the_device_sees_what_the_host_wrote),
        TAPE_TEST(an_operator_without_a_kernel_is_reported_once),
        TAPE_TEST(a_renewed_tensor_forgets_what_the_device_wrote),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
