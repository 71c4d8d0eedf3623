/* From eager calls to a model. */
#include "hardy/session.h"
#include "support/eager.h"

enum { FILTERS, SCALE, BIAS, MEAN, VARIANCE, HEAD, PARTS };

static void make_network(hd_tape *t, hd_variable *net[PARTS]) {
    const hd_type vector = HD_TYPE(HD_FLOAT32, 4);
    const hd_type types[PARTS] = {HD_TYPE(HD_FLOAT32, 4, 2, 3, 3), vector, vector, vector, vector,
                                  HD_TYPE(HD_FLOAT32, 5, 36)};
    for (int i = 0; i < PARTS; i++)
        net[i] = leaf_of(t, i == MEAN || i == VARIANCE ? HD_VARIABLE_STATISTIC : HD_VARIABLE_PARAMETER,
                         i == VARIANCE ? tensor_of(vector, (double[]){1, 2, 3, 4})
                                       : random_tensor(types[i], (uint64_t)i));
}

static hd_variable *classify(hd_tape *t, hd_variable *const net[PARTS], hd_variable *x) {
    x = hd_convolution(t, x, net[FILTERS], NULL, 1, 1);
    x = hd_relu(t, hd_batch_norm(t, x, net[SCALE], net[BIAS], net[MEAN], net[VARIANCE]));
    x = hd_apply(t, "Flatten", NULL, HD_VARIABLES(hd_max_pool(t, x, 2, 2, 0)));
    x = hd_add(t, hd_mul_scalar(t, hd_dropout(t, x, 0.5), 2), hd_detach(t, x));
    return hd_softmax(t, hd_linear(t, x, net[HEAD], NULL), -1);
}

static hd_variable *pictures(hd_tape *t, int64_t batch) {
    return leaf_of(t, HD_VARIABLE_DATA, random_tensor(HD_TYPE(HD_FLOAT32, batch, 2, 6, 6), (uint64_t)batch));
}

static hd_status trace(hd_tape *t, hd_variable *const net[PARTS], hd_variable *x, hd_model **out,
                       hd_error **err) {
    hd_trace_begin(t);
    hd_trace_input(t, "pictures", x, (const char *[]){"batch", NULL, NULL, NULL});
    hd_trace_parameter(t, "head", net[HEAD]);
    hd_variable *y = classify(t, net, x);
    hd_log(t, y); /* which no output needs */
    hd_trace_output(t, "classes", y);
    return hd_trace_end(t, out, err);
}

static void assert_model_gives(hd_model *model, hd_variable *x, hd_variable *y) {
    hd_session *session;
    hd_tensor *input = hd_variable_tensor(x), *output;
    assert_ok(hd_session_create(model, NULL, &session, ERR));
    assert_ok(hd_session_run(session, &input, &output, ERR));
    assert_close(output, hd_variable_tensor(y), 1e-5);
    hd_tensor_release(output);
    hd_session_release(session);
}

static void a_trace_is_a_model_for_any_batch(void **state) {
    hd_tape *t = *state;
    hd_variable *net[PARTS];
    hd_model *model, *loaded;
    make_network(t, net);
    assert_ok(trace(t, net, pictures(t, 3), &model, ERR));
    hd_port_info info = {.struct_size = sizeof info};
    assert_ok(hd_model_get_output(model, 0, &info, ERR));
    assert_string_equal(info.name, "classes");
    assert_string_equal(info.symbols[0], "batch");
    assert_int_equal(info.dims[1], 5);
    hd_bundle *parameters;
    assert_ok(hd_model_parameters(model, &parameters, ERR));
    assert_int_equal(hd_bundle_count(parameters), PARTS);
    assert_ptr_equal(hd_bundle_find(parameters, "head"), hd_variable_tensor(net[HEAD]));
    hd_bundle_release(parameters);

    hd_context *context = test_context(1);
    assert_ok(hd_model_save(model, scratch_path("traced.onnx"), ERR));
    assert_ok(hd_model_load(context, scratch_path("traced.onnx"), NULL, &loaded, ERR));
    hd_tape_set_mode(t, HD_MODE_TEST);
    hd_variable *x = pictures(t, 7), *y = classify(t, net, x);
    assert_model_gives(model, x, y);
    assert_model_gives(loaded, x, y);
    hd_model_release(loaded);
    hd_model_release(model);
    hd_context_release(context);
}

static void a_trace_copies_its_constants(void **state) {
    hd_tape *t = *state;
    hd_variable *x = DATA(t, 1, 2), *c = DATA(t, 10);
    hd_model *model;
    hd_trace_begin(t);
    hd_trace_input(t, "x", x, (const char *[]){"n"});
    hd_trace_output(t, "y", hd_add(t, x, c));
    assert_ok(hd_trace_end(t, &model, ERR));
    assert_ok(hd_tensor_write(hd_variable_tensor(c), &(double){0}, sizeof(double), ERR));
    assert_model_gives(model, DATA(t, 1, 2, 3), DATA(t, 11, 12, 13));
    hd_model_release(model);
}

static void what_cannot_be_traced_is_refused(void **state) {
    hd_tape *t = *state;
    hd_variable *x = PARAMETER(t, 1, 2, 3, 4, 5, 6, 7);
    hd_model *model;
    assert_refused(hd_trace_end(t, &model, ERR), HD_E_ARGUMENT, "a trace that is on");
    hd_trace_begin(t);
    assert_refused(hd_trace_end(t, &model, ERR), HD_E_ARGUMENT, "no output");
    hd_trace_begin(t);
    hd_backward(t, hd_exp(t, x), NULL, 0);
    assert_tape_refused(t, HD_E_UNSUPPORTED, "a backward pass cannot be traced");
    hd_trace_input(t, "x", x, NULL);
    assert_refused(hd_trace_end(t, &model, ERR), HD_E_ARGUMENT, "before its first use");
    hd_trace_begin(t);
    hd_variable *y = hd_exp(t, x);
    assert_ok(hd_tensor_set(hd_variable_tensor(y), hd_variable_tensor(x), ERR));
    hd_trace_output(t, "y", y);
    assert_refused(hd_trace_end(t, &model, ERR), HD_E_UNSUPPORTED, "a change in place cannot be traced");
    hd_trace_begin(t);
    hd_trace_input(t, "x", x, (const char *[]){"n"});
    hd_trace_output(t, "y", hd_reshape(t, x, HD_LIST(7, 1)));
    assert_refused(hd_trace_end(t, &model, ERR), HD_E_SHAPE, "does not hold for other sizes");
    assert_null(model);
}

typedef struct subject {
    hd_context *context;
    hd_variable *net[PARTS], *x;
} subject;

static hd_status trace_once(void *user, hd_error **err) {
    const subject *s = user;
    hd_tape *t;
    hd_model *model;
    HD_TRY(hd_tape_create(s->context, NULL, &t, err));
    hd_status status = trace(t, s->net, s->x, &model, err);
    hd_model_release(model);
    hd_tape_release(t);
    return status;
}

static void any_allocation_may_fail(void **state) {
    subject s = {test_context(1), .x = pictures(*state, 2)};
    make_network(*state, s.net);
    assert_true(fail_each_allocation(trace_once, &s) > 100);
    hd_context_release(s.context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TAPE_TEST(a_trace_is_a_model_for_any_batch),
        TAPE_TEST(a_trace_copies_its_constants),
        TAPE_TEST(what_cannot_be_traced_is_refused),
        TAPE_TEST(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
