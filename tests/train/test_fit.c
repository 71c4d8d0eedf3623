#include <unistd.h>

#include "base/file.h"
#include "support/test_device.h"
#include "train/fixture.h"

/* 36 training samples in batches of 8: five steps an epoch, of which the last is short. */
#define RECIPE(...) OPTIONS(.batch = 8, .schedule = "cosine", .lr = 0.02, .seed = 5, __VA_ARGS__)

static hd_evaluation evaluate(const fixture *f, hd_part part) {
    hd_evaluation result = {.struct_size = sizeof result};
    assert_ok(hd_trainer_evaluate(f->trainer, f->data, part, NULL, &result, ERR));
    return result;
}

static void every_optimizer_learns(void **state) {
    (void)state;
    const char *const names[] = {"sgd", "nesterov", "adam", "adamw"};
    for (size_t i = 0; i < HD_COUNT(names); i++) {
        fixture f = set_up_cnn(RECIPE(.optimizer = names[i], .epochs = 10), 2);
        double before = evaluate(&f, HD_PART_VALIDATION).loss;
        assert_ok(hd_trainer_fit(f.trainer, f.data, NULL, ERR));
        hd_evaluation after = evaluate(&f, HD_PART_VALIDATION);
        assert_true(after.loss < before / 4 && after.accuracy == 1);
        assert_int_equal(hd_trainer_step_count(f.trainer), 50);
        tear_down(&f);
    }
}

static void evaluation_is_a_mean_over_samples(void **state) {
    (void)state;
    fixture whole = set_up_cnn(OPTIONS(.batch = 100), 1), ragged = set_up_cnn(OPTIONS(.batch = 7), 1);
    hd_evaluation a = evaluate(&whole, HD_PART_TRAINING), b = evaluate(&ragged, HD_PART_TRAINING);
    assert_near(a.loss, b.loss, 1e-6);
    assert_int_equal(b.class_count, 3);
    assert_memory_equal(a.confusion, b.confusion, 9 * sizeof(int64_t));
    int64_t total = 0;
    for (int i = 0; i < 9; i++)
        total += b.confusion[i];
    assert_true(total == 36 && b.samples == 36);
    assert_near(b.accuracy, (double)(b.confusion[0] + b.confusion[4] + b.confusion[8]) / 36, 0);
    assert_refused(hd_trainer_evaluate(whole.trainer, whole.data, HD_PART_TEST, NULL, &a, ERR), HD_E_ARGUMENT,
                   "test part");
    tear_down(&whole);
    tear_down(&ragged);
}

static void spare_outputs_count_as_one_class(void **state) {
    (void)state;
    fixture f = set_up(SMALL_CNN, NULL, 1);
    add_stripes(&f, 10, 2);
    assert_ok(hd_tensor_write(parameter(&f, "head.bias"), (float[]){0, 0, 100}, 3 * sizeof(float), ERR));
    hd_evaluation result = evaluate(&f, HD_PART_TRAINING);
    assert_true(result.accuracy == 0 && result.class_count == 3);
    assert_int_equal(result.confusion[2] + result.confusion[5], 8);
    tear_down(&f);
}

static void too_many_classes_are_refused(void **state) {
    (void)state;
    fixture f = set_up(SMALL_CNN, OPTIONS(.steps = 1), 1);
    add_stripes(&f, 20, 4);
    assert_refused(hd_trainer_fit(f.trainer, f.data, NULL, ERR), HD_E_SHAPE, "--replace-head");
    assert_ok(hd_model_replace_head(f.model, 4, 0, ERR));
    assert_ok(hd_trainer_fit(f.trainer, f.data, NULL, ERR));
    tear_down(&f);
}

static bool count_down(void *events_left, const hd_train_event *event) {
    (void)event;
    return (*(int *)events_left)-- > 0;
}

static void assert_same_file(const char *a, const char *b) {
    hd_buffer first = {0}, second = {0};
    assert_ok(hd_file_read(a, &first, ERR));
    assert_ok(hd_file_read(b, &second, ERR));
    assert_int_equal(first.size, second.size);
    assert_true(memcmp(first.data, second.data, first.size) == 0);
    hd_buffer_free(&first);
    hd_buffer_free(&second);
}

/* The final checkpoints hold the weights, the moments and the curve, so they must be the same bytes. */
static void a_run_cancelled_anywhere_resumes_exactly(void **state) {
    (void)state;
    const char *unbroken = scratch_path("unbroken"), *broken = scratch_path("broken");
    fixture whole = set_up_cnn(RECIPE(.optimizer = "nesterov", .epochs = 2), 1);
    int events = 1000;
    assert_ok(hd_trainer_fit(whole.trainer, whole.data, WATCH(count_down, &events, unbroken), ERR));
    assert_int_equal(1000 - events, 1 + 2 * (5 + 2 + 1));
    for (int stop = 0; stop < 1000 - events; stop++) {
        fixture first = set_up_cnn(RECIPE(.optimizer = "nesterov", .epochs = 2), 1 + stop % 3);
        assert_refused(hd_trainer_fit(first.trainer, first.data, WATCH(count_down, &(int){stop}, broken), ERR),
                       HD_E_CANCELLED, "cancelled");
        fixture second = set_up_cnn(NULL, 3 - stop % 3);
        assert_ok(hd_trainer_load(second.trainer, broken, ERR));
        assert_ok(hd_trainer_fit(second.trainer, second.data, WATCH(.checkpoint = broken), ERR));
        assert_same_parameters(&whole, &second);
        assert_same_file(unbroken, broken);
        tear_down(&first);
        tear_down(&second);
    }
    tear_down(&whole);
}

static fixture trained(const hd_train_options *options, const char *resume, const char *checkpoint) {
    fixture f = set_up_cnn(options, 2);
    if (resume)
        assert_ok(hd_trainer_load(f.trainer, resume, ERR));
    assert_ok(hd_trainer_fit(f.trainer, f.data, WATCH(.checkpoint = checkpoint), ERR));
    return f;
}

static int64_t steps_of(fixture f) {
    int64_t steps = hd_trainer_step_count(f.trainer);
    tear_down(&f);
    return steps;
}

static fixture fashion_on(hd_context *context) {
    fixture f = {.context = context};
    assert_ok(hd_model_load(context, HD_SOURCE_DIR "/examples/fashion/net.json", NULL, &f.model, ERR));
    assert_ok(hd_trainer_create(f.model, OPTIONS(.optimizer = "sgd", .lr = 0.001, .batch = 2, .epochs = 2),
                                &f.trainer, ERR));
    hd_tensor *samples = random_tensor(HD_TYPE(HD_FLOAT32, 4, 1, 28, 28), 3);
    hd_tensor *targets = tensor_of(HD_TYPE(HD_INT64, 4), (double[]){9, 0, 4, 4});
    assert_ok(hd_dataset_from_tensors(context, samples, targets, NULL, &f.data, ERR));
    hd_tensor_release(samples);
    hd_tensor_release(targets);
    return f;
}

static fixture fashion_on_a_device(void) {
    hd_context *context;
    assert_ok(test_device_context(&hd_op_max_pool, &context, ERR));
    return fashion_on(context);
}

static void a_device_trains_and_resumes_as_the_cpu_does(void **state) {
    (void)state;
    const char *path = scratch_path("device");
    fixture cpu = fashion_on(test_context(2)), first = fashion_on_a_device(), second = fashion_on_a_device();
    assert_ok(hd_trainer_fit(cpu.trainer, cpu.data, NULL, ERR));
    assert_refused(hd_trainer_fit(first.trainer, first.data, WATCH(count_down, &(int){1}, path), ERR),
                   HD_E_CANCELLED, "step 1");
    assert_ok(hd_trainer_load(second.trainer, path, ERR));
    assert_ok(hd_trainer_fit(second.trainer, second.data, NULL, ERR));
    assert_string_equal(hd_trainer_cpu_fallback(second.trainer, 0), "MaxPool");
    assert_null(hd_trainer_cpu_fallback(second.trainer, 1));
    assert_null(hd_tensor_data(parameter(&second, "conv1.weight")));
    for (int64_t step = 1; step <= 4; step++)
        assert_near(hd_trainer_loss(second.trainer, step), hd_trainer_loss(cpu.trainer, step), 1e-4);
    assert_near(evaluate(&second, HD_PART_TRAINING).loss, evaluate(&cpu, HD_PART_TRAINING).loss, 1e-4);
    tear_down(&cpu);
    tear_down(&first);
    tear_down(&second);
}

static void steps_are_a_stopping_point(void **state) {
    (void)state;
    const char *path = scratch_path("stop");
    assert_int_equal(steps_of(trained(RECIPE(.epochs = 3, .steps = 7), NULL, path)), 7);
    fixture resumed = trained(OPTIONS(.steps = 12), path, NULL);
    fixture whole = trained(RECIPE(.epochs = 3, .steps = 12), NULL, NULL);
    assert_same_parameters(&resumed, &whole);
    assert_int_equal(steps_of(resumed), steps_of(whole));
    assert_int_equal(steps_of(trained(NULL, path, NULL)), 15);
    assert_int_equal(steps_of(trained(OPTIONS(.epochs = 4), path, NULL)), 20);
    assert_int_equal(steps_of(trained(OPTIONS(.steps = 3), path, NULL)), 7);
    assert_int_equal(steps_of(trained(RECIPE(.epochs = 1, .steps = 99), NULL, NULL)), 5);
}

/* Takes the fixture, which is fresh. */
static void assert_load_refused(fixture f, const char *network, const char *path, hd_status status,
                                const char *words) {
    fixture untouched = set_up(network, NULL, 1);
    assert_refused(hd_trainer_load(f.trainer, path, ERR), status, words);
    assert_int_equal(hd_trainer_step_count(f.trainer), 0);
    assert_same_parameters(&f, &untouched);
    tear_down(&f);
    tear_down(&untouched);
}

static void a_checkpoint_of_another_run_is_refused(void **state) {
    (void)state;
    const char *path = scratch_path("other");
    steps_of(trained(RECIPE(.steps = 2), NULL, path));
    const char *const changes[][3] = {{"'units': 3", "'units': 4", "'head.weight' is float32 3x64 there"},
                                      {"'head'", "'tail'", "a parameter 'tail.weight'"},
                                      {"'relu'", "'tanh'", "other layers"}};
    for (size_t i = 0; i < HD_COUNT(changes); i++) {
        char network[] = SMALL_CNN;
        memcpy(strstr(network, changes[i][0]), changes[i][1], strlen(changes[i][1]));
        assert_load_refused(set_up(network, NULL, 1), network, path, i ? HD_E_ARGUMENT : HD_E_SHAPE,
                            changes[i][2]);
    }
    assert_load_refused(set_up(SMALL_CNN, OPTIONS(.batch = 9), 1), SMALL_CNN, path, HD_E_ARGUMENT, "batch 8");
    assert_load_refused(set_up(SMALL_CNN, OPTIONS(.zeros = HD_ZERO_SEED), 1), SMALL_CNN, path, HD_E_ARGUMENT,
                        "seed 5");
    fixture frozen = set_up(SMALL_CNN, NULL, 1);
    assert_ok(hd_model_set_frozen(frozen.model, "body", true, ERR));
    assert_load_refused(frozen, SMALL_CNN, path, HD_E_ARGUMENT, "--freeze");

    fixture more_data = set_up(SMALL_CNN, NULL, 1);
    add_stripes(&more_data, 60, 3);
    assert_ok(hd_trainer_load(more_data.trainer, path, ERR));
    assert_refused(hd_trainer_fit(more_data.trainer, more_data.data, NULL, ERR), HD_E_ARGUMENT,
                   "36 training samples");
    tear_down(&more_data);
}

static void a_damaged_or_newer_checkpoint_is_refused(void **state) {
    (void)state;
    const char *path = scratch_path("good.npz");
    steps_of(trained(RECIPE(.steps = 2), NULL, path));
    hd_buffer bytes = {0};
    assert_ok(hd_file_read(path, &bytes, ERR));
    for (size_t size = 0; size < bytes.size; size += bytes.size / 7 + 1)
        assert_load_refused(set_up(SMALL_CNN, NULL, 1), SMALL_CNN, scratch_file("cut", bytes.data, size),
                            HD_E_FORMAT, "cut");
    hd_buffer_free(&bytes);

    hd_bundle *members;
    assert_ok(hd_bundle_load(path, &members, ERR));
    hd_tensor *header = hd_bundle_find(members, "header");
    char *version =
        memmem(hd_tensor_mutable_data(header), (size_t)hd_tensor_count(header), "\"version\": 1", 12);
    assert_non_null(version);
    version[11] = '2';
    assert_ok(hd_bundle_save(members, path, ERR));
    hd_bundle_release(members);
    assert_load_refused(set_up(SMALL_CNN, NULL, 1), SMALL_CNN, path, HD_E_UNSUPPORTED, "version 2");
}

static void a_run_may_begin_at_any_step(void **state) {
    (void)state;
    const int64_t first = (int64_t)5 << 40;
    fixture late = set_up_cnn(RECIPE(.steps = first + 2), 1);
    assert_ok(hd_trainer_set_step_count(late.trainer, first, ERR));
    assert_ok(hd_trainer_fit(late.trainer, late.data, WATCH(.checkpoint = scratch_path("late")), ERR));
    fixture resumed = set_up_cnn(NULL, 1);
    assert_ok(hd_trainer_load(resumed.trainer, scratch_path("late"), ERR));
    assert_true(isnan(hd_trainer_loss(resumed.trainer, first)) &&
                isnan(hd_trainer_loss(resumed.trainer, first + 3)));
    for (int64_t step = first + 1; step <= first + 2; step++)
        assert_near(hd_trainer_loss(resumed.trainer, step), hd_trainer_loss(late.trainer, step), 0);
    tear_down(&late);
    tear_down(&resumed);
}

static hd_status resume_and_fit(void *user, hd_error **err) {
    const fixture *shared = user;
    fixture f = {0};
    hd_status status = hd_model_load(shared->context, scratch_path("net.json"), NULL, &f.model, err);
    if (status == HD_OK)
        status = hd_trainer_create(f.model, OPTIONS(.steps = 2), &f.trainer, err);
    if (status == HD_OK)
        status = hd_trainer_load(f.trainer, scratch_path("from"), err);
    if (status == HD_OK)
        status = hd_trainer_fit(f.trainer, shared->data, WATCH(.checkpoint = scratch_path("to")), err);
    tear_down(&f);
    return status;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    fixture f =
        set_up("{'input': [1, 6, 6], 'layers': [{'type': 'linear', 'units': 3}]}", OPTIONS(.steps = 1), 1);
    add_stripes(&f, 15, 3);
    assert_ok(hd_trainer_fit(f.trainer, f.data, WATCH(.checkpoint = scratch_path("from")), ERR));
    assert_true(fail_each_allocation(resume_and_fit, &f) > 50);
    tear_down(&f);
}

static hd_status standardize_and_reload(void *user, hd_error **err) {
    const fixture *shared = user;
    fixture f = {0};
    hd_status status = hd_model_load(shared->context, scratch_path("net.json"), NULL, &f.model, err);
    if (status == HD_OK)
        status = hd_trainer_create(f.model, OPTIONS(.loss = "mse"), &f.trainer, err);
    if (status == HD_OK)
        status = hd_trainer_standardize(f.trainer, shared->data, err);
    if (status == HD_OK)
        status = hd_model_save(f.model, scratch_path("w.npz"), err);
    if (status == HD_OK)
        status = hd_model_replace_head(f.model, 1, 0, err);
    if (status == HD_OK)
        status = hd_model_load_weights(f.model, scratch_path("w.npz"), err);
    tear_down(&f);
    return status;
}

static void standardising_survives_failed_allocations(void **state) {
    (void)state;
    fixture f = set_up("{'input': 2, 'layers': [{'type': 'linear', 'units': 1}]}", NULL, 1);
    hd_tensor *x = random_tensor(HD_TYPE(HD_FLOAT32, 5, 2), 1), *y = random_tensor(HD_TYPE(HD_FLOAT32, 5), 2);
    assert_ok(hd_dataset_from_tensors(f.context, x, y, NULL, &f.data, ERR));
    assert_true(fail_each_allocation(standardize_and_reload, &f) > 50);
    hd_tensor_release(x);
    hd_tensor_release(y);
    tear_down(&f);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(every_optimizer_learns),
                                       TEST(evaluation_is_a_mean_over_samples),
                                       TEST(spare_outputs_count_as_one_class),
                                       TEST(too_many_classes_are_refused),
                                       TEST(a_run_cancelled_anywhere_resumes_exactly),
                                       TEST(a_device_trains_and_resumes_as_the_cpu_does),
                                       TEST(steps_are_a_stopping_point),
                                       TEST(a_checkpoint_of_another_run_is_refused),
                                       TEST(a_damaged_or_newer_checkpoint_is_refused),
                                       TEST(a_run_may_begin_at_any_step),
                                       TEST(any_allocation_may_fail),
                                       TEST(standardising_survives_failed_allocations)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
