#include "graph/model.h"
#include "support/models.h"
#include "train/fixture.h"

#define ONE_WEIGHT "{'input': [1], 'layers': [{'type': 'linear', 'id': 'fc', 'units': 1, 'bias': false}]}"

/* Takes the two tensors. */
static double step_on(const fixture *f, hd_tensor *x, hd_tensor *targets) {
    double loss;
    assert_ok(hd_trainer_step(f->trainer, &x, targets, &loss, ERR));
    hd_tensor_release(x);
    hd_tensor_release(targets);
    return loss;
}

static hd_tensor *single(double value) {
    return tensor_of(HD_TYPE(HD_FLOAT32, 1, 1), &value);
}

/* The loss is w^2, from w = 1. */
static double weight_after(const fixture *f, int steps) {
    assert_ok(hd_tensor_write(parameter(f, "fc.weight"), &(float){1}, sizeof(float), ERR));
    for (int i = 0; i < steps; i++)
        step_on(f, single(1), single(0));
    return hd_get_real(&parameter(f, "fc.weight")->view, 0);
}

/* The values are PyTorch's. */
static void optimizers_have_their_values(void **state) {
    (void)state;
    const struct {
        const hd_train_options *options;
        double weight;
    } cases[] = {
        {OPTIONS(.optimizer = "sgd", .lr = 0.1, .zeros = HD_ZERO_MOMENTUM), 0.512},
        {OPTIONS(.optimizer = "sgd", .lr = 0.1, .weight_decay = 0.5), -0.118125},
        {OPTIONS(.optimizer = "nesterov", .lr = 0.1), -0.108352},
        {OPTIONS(.optimizer = "adam", .lr = 0.3, .weight_decay = 0.5, .epsilon = 0.1), 0.16785569},
        {OPTIONS(.optimizer = "adamw", .lr = 0.3, .weight_decay = 0.5, .momentum = 0.5, .beta2 = 0.9),
         -0.020951459},
        {OPTIONS(.optimizer = "sgd", .lr = 0.1, .clip_norm = 1.6), 0.15520035},
        {OPTIONS(.optimizer = "sgd", .lr = 0.1, .schedule = "cosine", .steps = 3), 0.44125},
        /* These are from the formulas in docs/training.md. */
        {OPTIONS(.optimizer = "adagrad", .lr = 0.2, .weight_decay = 0.5, .epsilon = 0.1), 0.59418891},
        {OPTIONS(.optimizer = "rmsprop"), 0.77998227},
        {OPTIONS(.optimizer = "adadelta", .lr = 0.5, .epsilon = 0.01), 0.56703663},
        {OPTIONS(.optimizer = "classic_sgd", .lr = 0.1, .schedule = "linear", .steps = 3), 0.22111111},
        {OPTIONS(.optimizer = "classic_nesterov", .lr = 0.1, .schedule = "linear", .steps = 3), 0.050055111},
        {OPTIONS(.optimizer = "classic_adam", .lr = 0.3, .epsilon = 0.1), 0.60219656},
        {OPTIONS(.optimizer = "sgd", .lr = 0.1, .l1_decay = 2), -0.476},
    };
    for (size_t i = 0; i < HD_COUNT(cases); i++) {
        fixture f = set_up(ONE_WEIGHT, cases[i].options, 1);
        assert_near(weight_after(&f, 3), cases[i].weight, 1e-6);
        assert_int_equal(hd_trainer_step_count(f.trainer), 3);
        tear_down(&f);
    }
}

static void multipliers_scale_rate_and_decay(void **state) {
    (void)state;
    fixture f = set_up(ONE_WEIGHT, OPTIONS(.optimizer = "sgd", .lr = 0.1, .weight_decay = 0.5), 1);
    f.model->graph->values[hd_graph_find(f.model->graph, "fc.weight")].role =
        (hd_role){.rate_multiplier = 2, .decay_multiplier = 3};
    assert_near(weight_after(&f, 1), 1 - 0.1 * 2 * (2 + 0.5 * 3), 1e-6);
    tear_down(&f);
}

static void accumulated_batches_equal_one_of_them_all(void **state) {
    (void)state;
    const char *network =
        "{'input': [3], 'layers': [{'type': 'linear', 'units': 4}, 'tanh', {'type': 'linear', 'units': 1}]}";
    const hd_train_options *options =
        OPTIONS(.optimizer = "sgd", .lr = 0.1, .weight_decay = 0.1, .clip_norm = 0.3);
    fixture whole = set_up(network, options, 1), parts = set_up(network, options, 1);
    for (uint64_t step = 0; step < 3; step++) {
        hd_tensor *x = random_tensor(HD_TYPE(HD_FLOAT32, 6, 3), step),
                  *y = random_tensor(HD_TYPE(HD_FLOAT32, 6, 1), step + 9);
        int64_t batches = 3 - (int64_t)step, rows = 6 / batches;
        for (int64_t i = 0; i < batches; i++) {
            hd_tensor *some_x, *some_y;
            assert_ok(hd_tensor_view(x, (int64_t[]){rows, 3}, NULL, 2, i * rows * 3, &some_x, ERR));
            assert_ok(hd_tensor_view(y, (int64_t[]){rows, 1}, NULL, 2, i * rows, &some_y, ERR));
            assert_ok((i < batches - 1 ? hd_trainer_accumulate : hd_trainer_step)(parts.trainer, &some_x,
                                                                                  some_y, NULL, ERR));
            hd_tensor_release(some_x);
            hd_tensor_release(some_y);
        }
        step_on(&whole, x, y);
    }
    assert_int_equal(hd_trainer_step_count(parts.trainer), 3);
    hd_bundle *all;
    assert_ok(hd_model_parameters(whole.model, &all, ERR));
    for (size_t i = 0; i < hd_bundle_count(all); i++)
        assert_close(parameter(&parts, hd_bundle_name(all, i)), hd_bundle_tensor(all, i), 1e-6);
    hd_bundle_release(all);
    tear_down(&whole);
    tear_down(&parts);
}

static void a_model_may_weigh_its_own_loss(void **state) {
    (void)state;
    fixture f = set_up(ONE_WEIGHT, NULL, 1);
    hd_trainer_release(f.trainer);
    assert_ok(hd_model_set_metadata(f.model, HD_METADATA_LOSS, "{\"fc\": 0.5}", ERR));
    assert_ok(hd_trainer_create(f.model, OPTIONS(.optimizer = "sgd", .lr = 0.1), &f.trainer, ERR));
    assert_ok(hd_tensor_write(parameter(&f, "fc.weight"), &(float){1}, sizeof(float), ERR));
    assert_near(step_on(&f, tensor_of(HD_TYPE(HD_FLOAT32, 2, 1), (double[]){2, 4}), NULL), 3, 1e-6);
    assert_near(hd_get_real(&parameter(&f, "fc.weight")->view, 0), 0.7, 1e-6);
    tear_down(&f);
}

/* The loss of the given scores, which pass through a PReLU of slope 1 so that there is something to train. */
static double loss_of(const char *shape, const char *ending, const char *loss, hd_tensor *scores,
                      hd_tensor *targets) {
    char network[256];
    snprintf(network, sizeof network, "{'input': %s, 'layers': ['prelu'%s]}", shape, ending);
    fixture f = set_up(network, OPTIONS(.loss = loss), 1);
    hd_bundle *all;
    assert_ok(hd_model_parameters(f.model, &all, ERR));
    for (int64_t i = 0; i < hd_tensor_count(hd_bundle_tensor(all, 0)); i++)
        hd_set_real(&hd_bundle_tensor(all, 0)->view, i, 1);
    hd_bundle_release(all);
    double value = step_on(&f, scores, targets);
    tear_down(&f);
    return value;
}

#define REALS(...) ((const double[]){__VA_ARGS__})

static void cross_entropy_sees_through_the_ending(void **state) {
    (void)state;
    /* The second sample's probability is too small for a float. */
    const double *scores = REALS(0, log(3), -100, 100), want = (log(4.0 / 3) + 200) / 2;
    const char *const endings[] = {"", ", 'softmax'", ", 'log_softmax'", ", 'softmax', 'flatten'"};
    for (size_t i = 0; i < HD_COUNT(endings); i++) {
        assert_near(loss_of("[2]", endings[i], NULL, tensor_of(HD_TYPE(HD_FLOAT32, 2, 2), scores),
                            tensor_of(HD_TYPE(HD_INT64, 2), REALS(1, 0))),
                    want, 1e-4);
        assert_near(loss_of("[2, 1, 1]", endings[i], NULL, tensor_of(HD_TYPE(HD_FLOAT32, 2, 2, 1, 1), scores),
                            tensor_of(HD_TYPE(HD_UINT8, 2, 1), REALS(1, 0))),
                    want, 1e-4);
    }
}

static void classes_may_be_per_pixel_or_last(void **state) {
    (void)state;
    double third = log(3), want = (2 * log(4.0 / 3) + log(4)) / 3;
    assert_near(loss_of("[2, 1, 3]", "", NULL,
                        tensor_of(HD_TYPE(HD_FLOAT32, 1, 2, 1, 3), REALS(0, 0, 0, third, third, third)),
                        tensor_of(HD_TYPE(HD_INT64, 1, 1, 3), REALS(1, 1, 0))),
                want, 1e-6);
    assert_near(loss_of("[3, 2]", "", NULL,
                        tensor_of(HD_TYPE(HD_FLOAT32, 1, 3, 2), REALS(0, third, 0, third, 0, third)),
                        tensor_of(HD_TYPE(HD_INT64, 1, 3), REALS(1, 1, 0))),
                want, 1e-6);
}

static void the_class_axis_is_followed_through_views(void **state) {
    (void)state;
    const char *const endings[] = {
        "Softmax h y axis=-1", "Transpose h t perm=[0,2,1]; LogSoftmax t p axis=1; Transpose p y perm=[0,2,1]",
        "Transpose h t; Softmax t p axis=0; Transpose p y",
        "ints shape 3 -1,2,2; Flatten h t axis=2; Softmax t p axis=1; Reshape p,shape y"};
    for (size_t i = 0; i < HD_COUNT(endings); i++) {
        char text[256];
        snprintf(text, sizeof text, "input x N,2,2; output y; floats w 2,2 1,0,0,1; MatMul x,w h; %s",
                 endings[i]);
        fixture f = {.model = load_model(onnx_file(18, text))};
        assert_ok(hd_trainer_create(f.model, NULL, &f.trainer, ERR));
        assert_near(step_on(&f, tensor_of(HD_TYPE(HD_FLOAT32, 1, 2, 2), REALS(0, log(3), 0, log(3))),
                            tensor_of(HD_TYPE(HD_INT64, 1, 2), REALS(1, 1))),
                    log(4.0 / 3), 1e-6);
        tear_down(&f);
    }
}

static void dice_is_a_mean_over_samples_and_structures(void **state) {
    (void)state;
    /* Each voxel has the probabilities 1/4, 1/2 and 1/4. The second sample lacks class 2. */
    const double half = log(2), *scores = REALS(0, 0, half, half, 0, 0, 0, 0, half, half, 0, 0);
    const double dice = 1 - (2 / 2.5 + 1.5 / 2.125 + 3 / 3.5 + 1 / 1.125) / 4;
    const char *const endings[] = {"", ", 'softmax'"}, *const names[] = {"dice", "dice_cross_entropy"};
    for (size_t i = 0; i < 4; i++)
        assert_near(loss_of("[3, 2]", endings[i % 2], names[i / 2],
                            tensor_of(HD_TYPE(HD_FLOAT32, 2, 3, 2), scores),
                            tensor_of(HD_TYPE(HD_INT64, 2, 2), REALS(1, 2, 1, 1))),
                    dice + (i < 2 ? 0 : 5 * half / 4), 1e-6);
    assert_near(loss_of("[1, 2]", ", 'sigmoid'", "dice",
                        tensor_of(HD_TYPE(HD_FLOAT32, 1, 1, 2), REALS(0, log(3))),
                        tensor_of(HD_TYPE(HD_INT64, 1, 2), REALS(0, 1))),
                1 - 2.5 / (2 + 13.0 / 16), 1e-6);
}

static void other_losses_have_their_values(void **state) {
    (void)state;
    const hd_type column = HD_TYPE(HD_FLOAT32, 2, 1);
    const char *const endings[] = {"", ", 'sigmoid'"};
    for (size_t i = 0; i < HD_COUNT(endings); i++)
        assert_near(loss_of("[1]", endings[i], NULL, tensor_of(column, REALS(log(3), 200)),
                            tensor_of(HD_TYPE(HD_INT64, 2), REALS(1, 0))),
                    (log(4.0 / 3) + 200) / 2, 1e-4);
    assert_near(loss_of("[1]", "", NULL, tensor_of(column, REALS(1, -2)),
                        tensor_of(HD_TYPE(HD_FLOAT64, 2), REALS(2, 1))),
                5, 1e-6);
    assert_near(loss_of("[1]", "", "mse", tensor_of(column, REALS(1, -2)),
                        tensor_of(HD_TYPE(HD_INT64, 2), REALS(2, 1))),
                5, 1e-6);
    assert_near(loss_of("[1]", "", "mean", tensor_of(column, REALS(1, -2)), NULL), -0.5, 1e-6);
}

static hd_tensor *pictures(int64_t count) {
    return random_tensor(HD_TYPE(HD_FLOAT32, count, 1, 6, 6), 1);
}

static hd_tensor *two_labels(void) {
    return tensor_of(HD_TYPE(HD_INT64, 2), REALS(0, 2));
}

static void bad_batches_change_nothing(void **state) {
    (void)state;
    fixture f = set_up(SMALL_CNN, NULL, 1), untouched = set_up(SMALL_CNN, NULL, 1);
    hd_tensor *three = pictures(3), *two = pictures(2), *labels = two_labels(), *flat = single(1);
    assert_refused(hd_trainer_step(f.trainer, &three, labels, NULL, ERR), HD_E_SHAPE,
                   "the targets are int64 2");
    assert_refused(hd_trainer_step(f.trainer, &flat, labels, NULL, ERR), HD_E_SHAPE, "net.json");
    assert_refused(hd_trainer_step(f.trainer, &two, NULL, NULL, ERR), HD_E_ARGUMENT, "no targets");
    assert_ok(hd_model_set_frozen(f.model, "*", true, ERR));
    assert_refused(hd_trainer_step(f.trainer, &two, labels, NULL, ERR), HD_E_ARGUMENT, "frozen");
    assert_int_equal(hd_trainer_step_count(f.trainer), 0);
    assert_same_parameters(&f, &untouched);
    assert_ok(hd_model_set_frozen(f.model, "*", false, ERR));
    hd_set_integer(&labels->view, 1, 3);
    assert_refused(hd_trainer_step(f.trainer, &two, labels, NULL, ERR), HD_E_ARGUMENT, "label 3");
    assert_close(parameter(&f, "head.weight"), parameter(&untouched, "head.weight"), 0);
    hd_tensor *const all[] = {three, two, labels, flat};
    for (size_t i = 0; i < HD_COUNT(all); i++)
        hd_tensor_release(all[i]);
    tear_down(&f);
    tear_down(&untouched);
}

static void frozen_layers_stay_until_thawed(void **state) {
    (void)state;
    fixture f = set_up(SMALL_CNN, OPTIONS(.weight_decay = 0.1), 1), start = set_up(SMALL_CNN, NULL, 1);
    assert_ok(hd_model_set_frozen(f.model, "body", true, ERR));
    step_on(&f, pictures(2), two_labels());
    assert_close(parameter(&f, "body.weight"), parameter(&start, "body.weight"), 0);
    assert_memory_not_equal(hd_tensor_data(parameter(&f, "head.weight")),
                            hd_tensor_data(parameter(&start, "head.weight")), 64);
    assert_ok(hd_model_set_frozen(f.model, "body", false, ERR));
    step_on(&f, pictures(2), two_labels());
    assert_memory_not_equal(hd_tensor_data(parameter(&f, "body.weight")),
                            hd_tensor_data(parameter(&start, "body.weight")), 64);
    tear_down(&f);
    tear_down(&start);
}

static void a_known_step_allocates_nothing(void **state) {
    (void)state;
    fixture f = set_up(SMALL_CNN, OPTIONS(.schedule = "cosine", .steps = 9, .clip_norm = 1), 2);
    hd_tensor *x = pictures(2), *labels = two_labels();
    assert_ok(hd_trainer_step(f.trainer, &x, labels, NULL, ERR));
    int64_t requests = hd_memory_requests();
    for (int i = 0; i < 3; i++)
        assert_ok(hd_trainer_step(f.trainer, &x, labels, NULL, ERR));
    assert_int_equal(hd_memory_requests(), requests);
    assert_null(hd_trainer_cpu_fallback(f.trainer, 0));
    hd_tensor_release(x);
    hd_tensor_release(labels);
    tear_down(&f);
}

typedef struct job {
    hd_context *context;
    const char *network;
    hd_tensor *x, *labels;
} job;

static hd_status load_and_step(void *user, hd_error **err) {
    job *work = user;
    fixture f = {0};
    hd_status status = hd_model_load(work->context, work->network, NULL, &f.model, err);
    if (status == HD_OK)
        status = hd_trainer_create(f.model, OPTIONS(.clip_norm = 1), &f.trainer, err);
    if (status == HD_OK)
        status = hd_trainer_step(f.trainer, &work->x, work->labels, NULL, err);
    tear_down(&f);
    return status;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    job work = {test_context(1), network_file(SMALL_CNN), pictures(2), two_labels()};
    assert_true(fail_each_allocation(load_and_step, &work) > 50);
    hd_tensor_release(work.x);
    hd_tensor_release(work.labels);
    hd_context_release(work.context);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(optimizers_have_their_values),
                                       TEST(multipliers_scale_rate_and_decay),
                                       TEST(accumulated_batches_equal_one_of_them_all),
                                       TEST(a_model_may_weigh_its_own_loss),
                                       TEST(cross_entropy_sees_through_the_ending),
                                       TEST(classes_may_be_per_pixel_or_last),
                                       TEST(the_class_axis_is_followed_through_views),
                                       TEST(dice_is_a_mean_over_samples_and_structures),
                                       TEST(other_losses_have_their_values),
                                       TEST(bad_batches_change_nothing),
                                       TEST(frozen_layers_stay_until_thawed),
                                       TEST(a_known_step_allocates_nothing),
                                       TEST(any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
