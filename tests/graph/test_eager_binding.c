/* What a binding to another language uses: loans of memory, the unchecked mode, models and histories. */
#include "support/eager.h"

static void memory_is_exposed_until_its_last_loan_ends(void **state) {
    hd_tensor *tensor = hd_variable_tensor(DATA(*state, 1, 2));
    const hd_storage *storage = tensor->view.storage;
    uint64_t version = storage->version;
    assert_ptr_equal(hd_tensor_lend(tensor), hd_tensor_lend(tensor));
    hd_tensor_take_back(tensor);
    assert_true(storage->exposed);
    hd_tensor_take_back(tensor);
    assert_true(!storage->exposed && storage->version > version);

    hd_tensor_lend(tensor);
    hd_tensor_mutable_data(tensor);
    hd_tensor_take_back(tensor);
    assert_true(storage->exposed);
}

static void strided_memory_can_be_for_reading_only(void **state) {
    double elements[] = {1, 2, 3};
    hd_tensor *tensor;
    assert_ok(hd_tensor_wrap_strided(HD_FLOAT64, (int64_t[]){2}, (int64_t[]){-2}, 1, elements + 2, true, NULL,
                                     NULL, &tensor, ERR));
    assert_false(hd_tensor_is_writable(tensor));
    assert_holds(leaf_of(*state, HD_VARIABLE_DATA, tensor), 3, 1);
}

static void unchecked_gradients_read_what_is_there(void **state) {
    hd_tape *t = *state;
    hd_tape_set_mode(t, HD_MODE_UNCHECKED);
    hd_variable *x = PARAMETER(t, 1, 2), *c = DATA(t, 3, 4), *y = hd_mul(t, x, c);
    hd_apply_into(t, "Neg", NULL, HD_VARIABLES(c), (hd_tensor *[]){hd_variable_tensor(c)}, 1);
    hd_apply_into(t, "Neg", NULL, HD_VARIABLES(y), (hd_tensor *[]){hd_variable_tensor(y)}, 1);
    hd_backward(t, hd_add(t, y, y), NULL, 0);
    assert_gradient(x, -6, -8);
}

static void a_model_runs_from_any_of_its_values(void **state) {
    hd_tape *t = *state;
    hd_variable *x = DATA(t, 1, 2), *w = PARAMETER(t, 3, 4), *y;
    hd_trace_begin(t);
    hd_trace_input(t, "x", x, NULL);
    hd_trace_parameter(t, "w", w);
    hd_variable *product = hd_mul(t, x, w);
    hd_trace_output(t, "product", product);
    hd_trace_output(t, "y", hd_add(t, product, w));
    hd_model *model;
    assert_ok(hd_trace_end(t, &model, ERR));
    assert_int_equal(hd_model_parameter_kind(model, "w"), HD_VARIABLE_PARAMETER);
    const char *wanted = "y";

    hd_apply_model(t, model, NULL, (const char *[]){"x", "w"}, HD_VARIABLES(DATA(t, 5, 6), w), &wanted, &y, 1);
    assert_holds(y, 18, 28);
    hd_backward(t, y, NULL, 0);
    assert_gradient(w, 6, 7);
    hd_apply_model(t, model, NULL, (const char *[]){"product"}, HD_VARIABLES(x), &wanted, &y, 1);
    assert_holds(y, 4, 6);
    hd_apply_model(t, model, NULL, NULL, NULL, 0, &wanted, &y, 1);
    assert_null(y);
    assert_tape_refused(t, HD_E_ARGUMENT, "the input 'x' is needed");
    hd_model_release(model);
}

static void count_value(void *counts, const hd_history_value *value) {
    ((int *)counts)[value->is_input ? 1 + (value->source == 0) : 0]++;
}

static void each_step_of_a_history_is_listed_once(void **state) {
    hd_tape *t = *state;
    hd_variable *shared = hd_mul(t, PARAMETER(t, 1), DATA(t, 2)), *sum = hd_add(t, shared, shared);
    int counts[3] = {0}; /* outputs, inputs with a history, and data */
    assert_ok(hd_history_list(HD_VARIABLES(sum, shared), count_value, counts, ERR));
    assert_memory_equal(counts, ((int[]){2, 3, 1}), sizeof counts);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TAPE_TEST(memory_is_exposed_until_its_last_loan_ends),
        TAPE_TEST(strided_memory_can_be_for_reading_only),
        TAPE_TEST(unchecked_gradients_read_what_is_there),
        TAPE_TEST(a_model_runs_from_any_of_its_values),
        TAPE_TEST(each_step_of_a_history_is_listed_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
