#include "train/fixture.h"
#include "train/schedule.h"

#define LINE(defaults) "{'input': [1], 'layers': [{'type': 'linear', 'units': 1}], 'train': {" defaults "}}"

static hd_train_options resolved(const char *network, const hd_train_options *given) {
    fixture f = set_up(network, given, 1);
    hd_train_options options = {.struct_size = sizeof options};
    assert_ok(hd_trainer_get_options(f.trainer, &options, ERR));
    tear_down(&f);
    return options;
}

static void defaults_follow_the_optimizer(void **state) {
    (void)state;
    hd_train_options adam = resolved(LINE(""), NULL), sgd = resolved(LINE(""), OPTIONS(.optimizer = "SGD"));
    assert_string_equal(adam.optimizer, "adam");
    assert_true(adam.lr == 0.001 && adam.batch == 32 && adam.epochs == 10 && adam.weight_decay == 0);
    assert_string_equal(sgd.schedule, "constant");
    assert_true(sgd.lr == 0.01 && sgd.momentum == 0.9);
    assert_true(resolved(LINE(""), OPTIONS(.optimizer = "adamw")).weight_decay == 0.01);
    assert_int_equal(resolved(LINE(""), OPTIONS(.steps = 5)).epochs, 0);
}

static void the_caller_comes_before_the_model(void **state) {
    (void)state;
    const char *network = LINE("'optimizer': 'sgd', 'lr': 0.5, 'momentum': 0.8, 'batch': 7, 'seed': 3");
    hd_train_options own = resolved(network, OPTIONS(.lr = 0.25));
    assert_true(own.lr == 0.25 && own.momentum == 0.8 && own.batch == 7 && own.seed == 3);
    hd_train_options zeros = resolved(network, OPTIONS(.zeros = HD_ZERO_LR | HD_ZERO_MOMENTUM | HD_ZERO_SEED));
    assert_true(zeros.lr == 0 && zeros.momentum == 0 && zeros.seed == 0);
    assert_true(resolved(LINE("'momentum': 0"), NULL).momentum == 0);
    /* A rate that was tuned for SGD would wreck Adam. */
    hd_train_options other = resolved(network, OPTIONS(.optimizer = "adam"));
    assert_true(other.lr == 0.001 && other.batch == 7);
    assert_true(resolved(network, OPTIONS(.optimizer = "nesterov")).lr == 0.5);
}

static void bad_settings_are_refused(void **state) {
    (void)state;
    fixture f = set_up(LINE(""), NULL, 1);
    hd_trainer *trainer;
    assert_refused(hd_trainer_create(f.model, OPTIONS(.optimizer = "adma"), &trainer, ERR), HD_E_ARGUMENT,
                   "'adam'");
    assert_refused(hd_trainer_create(f.model, OPTIONS(.momentum = 1), &trainer, ERR), HD_E_ARGUMENT, "below 1");
    assert_refused(hd_trainer_create(f.model, OPTIONS(.lr = NAN), &trainer, ERR), HD_E_ARGUMENT, "lr is nan");
    assert_refused(hd_trainer_create(f.model, OPTIONS(.batch = -1), &trainer, ERR), HD_E_ARGUMENT, "batch");
    static const struct {
        const char *json, *words;
        hd_status status;
    } cases[] = {{"{\"epoch\": 3}", "did you mean 'epochs'", HD_E_ARGUMENT},
                 {"{\"batch_size\": 3}", "did you mean 'batch'", HD_E_ARGUMENT},
                 {"{\"batch\": 0}", "above 0", HD_E_ARGUMENT},
                 {"{\"batch\": 2.5}", "whole number", HD_E_FORMAT},
                 {"{\"lr\": \"fast\"}", "must be a number", HD_E_FORMAT},
                 {"[", "training defaults", HD_E_FORMAT}};
    for (size_t i = 0; i < HD_COUNT(cases); i++) {
        assert_ok(hd_model_set_metadata(f.model, "hardy.training", cases[i].json, ERR));
        assert_refused(hd_trainer_create(f.model, NULL, &trainer, ERR), cases[i].status, cases[i].words);
    }
    tear_down(&f);
}

static void schedules_have_their_values(void **state) {
    (void)state;
    static const struct {
        const char *schedule;
        int64_t warmup, step_size, step, length;
        double factor;
    } cases[] = {{"constant", 0, 0, 50, 60, 1},        {"cosine", 0, 0, 0, 60, 1},
                 {"cosine", 0, 0, 20, 60, 0.75},       {"cosine", 0, 0, 30, 60, 0.5},
                 {"cosine", 0, 0, 80, 60, 0.75},       {"cosine", 0, 0, 30, 0, 1},
                 {"linear", 0, 0, 45, 60, 0.25},       {"step", 0, 0, 19, 60, 1},
                 {"step", 0, 0, 20, 60, 0.25},         {"step", 0, 0, 59, 60, 0.0625},
                 {"step", 0, 7, 15, 0, 0.0625},        {"exponential", 0, 10, 5, 0, 0.5},
                 {"cosine", 4, 0, 0, 64, 0.25},        {"cosine", 4, 0, 3, 64, 1},
                 {"cosine", 4, 0, 34, 64, 0.5},        {"linear", 100, 0, 49, 60, 0.5},
                 {"exponential", 0, 0, 30, 60, 0.125}, {"linear", 60, 0, 70, 60, 1},
                 {"polynomial", 0, 0, 30, 60, 0.25},   {"inverse", 0, 0, 12, 0, 0.0625},
                 {"sigmoid", 0, 9, 9, 0, 0.5}};
    for (size_t i = 0; i < HD_COUNT(cases); i++) {
        const hd_train_options *options =
            OPTIONS(.schedule = cases[i].schedule, .lr = 2, .gamma = 0.25, .power = 2,
                    .warmup = cases[i].warmup, .step_size = cases[i].step_size);
        assert_near(hd_schedule_rate(options, cases[i].step, cases[i].length), 2 * cases[i].factor, 1e-12);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(defaults_follow_the_optimizer),
                                       TEST(the_caller_comes_before_the_model), TEST(bad_settings_are_refused),
                                       TEST(schedules_have_their_values)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
