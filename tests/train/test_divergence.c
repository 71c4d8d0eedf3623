#include <unistd.h>

#include "support/test_device.h"
#include "train/fixture.h"

#define THREE_LAYERS                                                                                           \
    "{'input': [2], 'layers': [{'type': 'linear', 'id': 'a', 'units': 2}, 'relu', "                            \
    "{'type': 'linear', 'id': 'b', 'units': 2}, 'relu', {'type': 'linear', 'id': 'c', 'units': 2}]}"
#define DESCENT(...) OPTIONS(.optimizer = "sgd", __VA_ARGS__)

static void fill(hd_tensor *tensor, double value) {
    hd_tensor *number = tensor_of((hd_type){.dtype = HD_FLOAT32}, &value);
    assert_ok(hd_tensor_set(tensor, number, ERR));
    hd_tensor_release(number);
}

static hd_status step_on_pair(const fixture *f, double x, double target, hd_error **err) {
    hd_tensor *samples = tensor_of(HD_TYPE(HD_FLOAT32, 1, 2), (double[]){x, 1});
    hd_tensor *targets = tensor_of(HD_TYPE(HD_FLOAT32, 1, 2), (double[]){target, 1});
    hd_status status = hd_trainer_step(f->trainer, &samples, targets, NULL, err);
    hd_tensor_release(samples);
    hd_tensor_release(targets);
    return status;
}

static void the_first_layer_at_fault_is_named(void **state) {
    (void)state;
    const struct {
        double a, b, c, x, target;
        const char *blame;
    } cases[] = {
        {3e38, 1, 1, 1, 0, "at step 1: layer 'a' (MatMul) is the first at fault: it gives infinity from"},
        {1e20, 1e20, 1, 1, 0, "layer 'b' (MatMul) is the first at fault: it gives infinity from"},
        {1e10, 1e10, -1e20, 1, 0, "layer 'c' (MatMul) is the first at fault: it gives minus infinity from"},
        {1e10, 1e10, 1, 1, 0, "layer 'loss'"},
        {1, NAN, NAN, 1, 0, "layer 'b' (Gemm) is the first at fault: the weight 'b.weight' holds NaN"},
        {1, 1, 1, NAN, 0, "layer 'a' (MatMul) is the first at fault: the input 'input' holds NaN"},
        {1, 1, 1, 1, INFINITY, "the targets hold infinity"},
        /* The ReLU after a turns its minus infinity into zero, so that is not the cause. */
        {-3e38, 1, INFINITY, 1, 0, "layer 'c' (Gemm) is the first at fault: the weight 'c.weight' holds"},
    };
    for (size_t i = 0; i < HD_COUNT(cases); i++) {
        fixture f = set_up(THREE_LAYERS, DESCENT(), 1);
        fill(parameter(&f, "a.weight"), cases[i].a);
        fill(parameter(&f, "b.weight"), cases[i].b);
        fill(parameter(&f, "c.weight"), cases[i].c);
        assert_refused(step_on_pair(&f, cases[i].x, cases[i].target, ERR), HD_E_NUMERIC, cases[i].blame);
        tear_down(&f);
    }
}

typedef hd_variable *middle_part(hd_tape *tape, hd_variable *x);

/* x * first, the middle part, and * last. Both weights are ones. */
static fixture set_up_traced(middle_part *middle) {
    fixture f = {.context = test_context(1)};
    hd_tape *tape;
    assert_ok(hd_tape_create(f.context, NULL, &tape, ERR));
    hd_variable *x = hd_array(tape, HD_FLOAT32, HD_LIST(1, 2), (float[]){1, 1});
    hd_variable *first = hd_leaf(tape, HD_VARIABLE_PARAMETER, x),
                *last = hd_leaf(tape, HD_VARIABLE_PARAMETER, x);
    hd_trace_begin(tape);
    hd_trace_input(tape, "x", x, NULL);
    hd_trace_parameter(tape, "first", first);
    hd_trace_parameter(tape, "last", last);
    hd_trace_output(tape, "y", hd_mul(tape, middle(tape, hd_mul(tape, x, first)), last));
    assert_ok(hd_trace_end(tape, &f.model, ERR));
    hd_tape_release(tape);
    assert_ok(hd_trainer_create(f.model, DESCENT(), &f.trainer, ERR));
    return f;
}

static hd_variable *root_of_masked_softmax(hd_tape *tape, hd_variable *x) {
    hd_variable *mask = hd_array(tape, HD_FLOAT32, HD_LIST(2), (float[]){0, -INFINITY});
    return hd_sqrt(tape, hd_add(tape, hd_softmax(tape, hd_add(tape, x, mask), 1), x));
}

static hd_variable *logarithm_of_chosen(hd_tape *tape, hd_variable *x) {
    hd_variable *places = hd_apply(tape, "NonZero", NULL, HD_VARIABLES(x));
    hd_variable *chosen = hd_embed(tape, hd_reshape(tape, x, HD_LIST(-1)), places);
    return hd_add(tape, x, hd_sum(tape, hd_log(tape, chosen), NULL, 0));
}

static void masks_fusion_and_decided_shapes_do_not_mislead(void **state) {
    (void)state;
    middle_part *const middles[] = {root_of_masked_softmax, logarithm_of_chosen};
    const char *const culprits[] = {"Sqrt", "Log"};
    for (size_t i = 0; i < HD_COUNT(middles); i++) {
        fixture f = set_up_traced(middles[i]);
        assert_ok(step_on_pair(&f, 1, 0, ERR));
        assert_refused(step_on_pair(&f, -5, 0, ERR), HD_E_NUMERIC, culprits[i]);
        tear_down(&f);
    }
}

static void a_failed_gradient_is_placed_between_weights(void **state) {
    (void)state;
    fixture f = set_up_traced(hd_sqrt);
    assert_ok(step_on_pair(&f, 0, 1, ERR)); /* the root of zero is finite, and its slope is not */
    assert_refused(step_on_pair(&f, 1, 1, ERR), HD_E_NUMERIC, "Those after 'first' are finite");
    tear_down(&f);
}

/* With and without batches that wait, on the CPU and on a device. */
static void a_refused_step_changes_nothing(void **state) {
    (void)state;
    hd_tensor *good = random_tensor(HD_TYPE(HD_FLOAT32, 2, 1, 6, 6), 1),
              *bad = random_tensor(good->view.type, 2);
    hd_tensor *classes = tensor_of(HD_TYPE(HD_INT64, 2), (double[]){0, 2});
    hd_tensor *unknown = tensor_of(HD_TYPE(HD_INT64, 2), (double[]){0, 3});
    hd_set_real(&bad->view, 40, NAN);
    for (int variant = 0; variant < 4; variant++) {
        fixture runs[2];
        for (int disturbed = 0; disturbed < 2; disturbed++) {
            fixture *f = &runs[disturbed];
            *f = (fixture){.context = variant < 2 ? test_context(2) : NULL};
            if (!f->context)
                assert_ok(test_device_context(NULL, &f->context, ERR));
            assert_ok(hd_model_load(f->context, network_file(SMALL_CNN), NULL, &f->model, ERR));
            assert_ok(hd_trainer_create(f->model, NULL, &f->trainer, ERR));
            assert_ok(
                (variant % 2 ? hd_trainer_accumulate : hd_trainer_step)(f->trainer, &good, classes, NULL, ERR));
            if (disturbed) {
                assert_int_not_equal(hd_trainer_step(f->trainer, &good, unknown, NULL, NULL), HD_OK);
                assert_refused(hd_trainer_step(f->trainer, &bad, classes, NULL, ERR), HD_E_NUMERIC, "'body'");
                assert_refused(hd_trainer_save(f->trainer, scratch_path("saved"), ERR), HD_E_NUMERIC, "'body'");
            }
            assert_ok(hd_trainer_step(f->trainer, &good, classes, NULL, ERR));
            assert_ok(hd_trainer_save(f->trainer, scratch_path("saved"), ERR));
        }
        assert_same_parameters(&runs[0], &runs[1]);
        tear_down(&runs[0]);
        tear_down(&runs[1]);
    }
    hd_tensor_release(good);
    hd_tensor_release(bad);
    hd_tensor_release(classes);
    hd_tensor_release(unknown);
}

static hd_status step_on_ones(const fixture *f) {
    return step_on_pair(f, 1, 1, NULL);
}

/* At these rates the weights explode over one to many steps, and are mostly finite when the loss is not. */
static void the_checkpoint_that_stays_is_good(void **state) {
    (void)state;
    const char *path = scratch_path("checkpoint");
    hd_tensor *ones = tensor_of(HD_TYPE(HD_FLOAT32, 1, 2), (double[]){1, 1});
    for (int power = 1; power < 40; power++) {
        fixture f = set_up("{'input': [2], 'layers': [{'type': 'linear', 'id': 'only', 'units': 2}]}",
                           DESCENT(.lr = pow(10, power), .steps = 200), 1);
        assert_ok(hd_dataset_from_tensors(f.context, ones, ones, NULL, &f.data, ERR));
        assert_ok(hd_trainer_save(f.trainer, path, ERR));
        assert_refused(hd_trainer_fit(f.trainer, f.data, WATCH(.checkpoint = path), ERR), HD_E_NUMERIC,
                       "is the first at fault");
        int64_t spoilt = hd_trainer_step_count(f.trainer);
        assert_refused(hd_trainer_save(f.trainer, path, ERR), HD_E_NUMERIC, "diverged");
        assert_ok(hd_trainer_load(f.trainer, path, ERR));
        assert_int_equal(hd_trainer_step_count(f.trainer), spoilt - 1);
        assert_int_equal(step_on_ones(&f), HD_OK);
        tear_down(&f);
    }
    hd_tensor_release(ones);
}

/* No loss of the run has failed, so its weights are the caller's to save. */
static void last_weights_that_overflow_replace_no_checkpoint(void **state) {
    (void)state;
    const char *path = scratch_path("unwritten");
    fixture f = set_up_cnn(DESCENT(.lr = 1e30, .batch = 8, .steps = 1), 1);
    assert_ok(hd_trainer_fit(f.trainer, f.data, WATCH(.checkpoint = path), ERR));
    assert_int_not_equal(access(path, F_OK), 0);
    tear_down(&f);
}

static void a_fault_in_evaluation_is_named(void **state) {
    (void)state;
    fixture f = set_up_cnn(OPTIONS(.batch = 36, .epochs = 1), 1);
    fill(parameter(&f, "batch_norm1.running_var"), -100); /* training does not read it */
    assert_refused(hd_trainer_fit(f.trainer, f.data, WATCH(.checkpoint = scratch_path("never")), ERR),
                   HD_E_NUMERIC, "in evaluation");
    assert_int_not_equal(access(scratch_path("never"), F_OK), 0);
    tear_down(&f);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(the_first_layer_at_fault_is_named),
                                       TEST(masks_fusion_and_decided_shapes_do_not_mislead),
                                       TEST(a_failed_gradient_is_placed_between_weights),
                                       TEST(a_refused_step_changes_nothing),
                                       TEST(the_checkpoint_that_stays_is_good),
                                       TEST(last_weights_that_overflow_replace_no_checkpoint),
                                       TEST(a_fault_in_evaluation_is_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
