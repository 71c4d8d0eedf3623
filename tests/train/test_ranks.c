/* A trainer on three ranks, against one that each rank runs alone on the whole batch. The program starts itself
 * under mpirun. */
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "graph/model.h"
#include "ops/compose.h"
#include "support/test_device.h"
#include "train/fixture.h"

enum { RANKS = 3, BATCH = 7, FEATURES = 5, CLASSES = 4, STEPS = 3 };

static hd_ranks *ranks;
static int64_t first, count; /* this rank's samples: 1, 2 or 4 of them */

static hd_tensor *own_rows(hd_tensor *whole) {
    hd_view view = whole->view;
    view.type.dims[0] = count, view.offset += first * view.strides[0];
    hd_tensor *rows;
    assert_ok(hd_tensor_from_view(&view, &rows, ERR));
    return rows;
}

static void compare_and_tear_down(fixture *alone, fixture *shared, hd_type samples) {
    hd_tensor *x = random_tensor(samples, 1), *own_x = own_rows(x);
    hd_tensor *labels = tensor_of(HD_TYPE(HD_INT64, BATCH), (double[]){1, 0, 2, 1, 1, 2, 0});
    hd_tensor *own_labels = own_rows(labels);
    assert_ok(hd_context_share(shared->context, ranks, NULL, ERR));
    for (int step = 0; step < STEPS; step++) {
        double wanted, loss;
        assert_ok(hd_trainer_step(alone->trainer, (hd_tensor *[]){x, NULL}, labels, &wanted, ERR));
        assert_ok(hd_trainer_step(shared->trainer, (hd_tensor *[]){own_x, NULL}, own_labels, &loss, ERR));
        assert_near(loss, wanted, 1e-5 * fabs(wanted));
    }
    assert_null(hd_trainer_cpu_fallback(shared->trainer, 0));
    hd_bundle *all;
    assert_ok(hd_model_parameters(alone->model, &all, ERR));
    for (size_t i = 0; i < hd_bundle_count(all); i++) {
        hd_tensor *got;
        assert_ok(hd_tensor_place(parameter(shared, hd_bundle_name(all, i)), NULL, &got, ERR));
        assert_close(got, hd_bundle_tensor(all, i), 1e-4);
        hd_tensor_release(got);
    }
    hd_bundle_release(all);
    hd_tensor *tensors[] = {x, own_x, labels, own_labels};
    for (size_t i = 0; i < HD_COUNT(tensors); i++)
        hd_tensor_release(tensors[i]);
    tear_down(alone);
    tear_down(shared);
}

static void gradients_on_a_device_pass_through_the_host(void **state) {
    (void)state;
    const hd_train_options *options = OPTIONS(.optimizer = "sgd", .lr = 0.1);
    fixture alone = set_up(SMALL_CNN, options, 1), shared = {0};
    assert_ok(test_device_context(NULL, &shared.context, ERR));
    assert_ok(hd_model_load(shared.context, network_file(SMALL_CNN), NULL, &shared.model, ERR));
    assert_ok(hd_trainer_create(shared.model, options, &shared.trainer, ERR));
    compare_and_tear_down(&alone, &shared, HD_TYPE(HD_FLOAT32, BATCH, 1, 6, 6));
}

typedef hd_value loss_rule(hd_builder *b, hd_value scores, hd_value labels);

static hd_value mean_of_squares(hd_builder *b, hd_value scores, hd_value labels) {
    (void)labels;
    return HD_APPLY(b, reduce_mean, HD_APPLY(b, mul, scores, scores));
}

/* The first rank's only label is ignored. */
static hd_value weighted_entropy(hd_builder *b, hd_value scores, hd_value labels) {
    hd_value weights = hd_b_shift(b, hd_b_cast(b, hd_b_indices(b, CLASSES), HD_FLOAT32), 1);
    return HD_APPLY_WITH(b, softmax_cross_entropy_loss, HD_ATTRS(HD_INT("ignore_index", 1)), scores, labels,
                         weights);
}

static hd_value terms_over_the_size(hd_builder *b, hd_value scores, hd_value labels) {
    (void)labels;
    return HD_APPLY(b, div, HD_APPLY(b, exp, scores), hd_b_cast(b, HD_APPLY(b, size, scores), HD_FLOAT32));
}

static hd_value deviations_from_the_batch(hd_builder *b, hd_value scores, hd_value labels) {
    hd_value centred = HD_APPLY(b, sub, scores, hd_b_reduce(b, &hd_op_reduce_mean, scores, 1, true));
    return mean_of_squares(b, HD_APPLY(b, exp, centred), labels);
}

static hd_value softmax_across_samples(hd_builder *b, hd_value scores, hd_value labels) {
    return weighted_entropy(b, HD_APPLY_WITH(b, log_softmax, HD_ATTRS(HD_INT("axis", 0)), scores), labels);
}

static hd_value all_pairs(hd_builder *b, hd_value scores, hd_value labels) {
    return mean_of_squares(b, HD_APPLY(b, mat_mul, scores, HD_APPLY(b, transpose, scores)), labels);
}

static hd_value hardest_sample(hd_builder *b, hd_value scores, hd_value labels) {
    (void)labels;
    return HD_APPLY(b, reduce_max, scores);
}

static hd_value dropout_of_several_rows(hd_builder *b, hd_value scores, hd_value labels) {
    hd_value rows = HD_APPLY(b, reshape, scores, hd_b_ints(b, (int64_t[]){-1, 2}, 2));
    return mean_of_squares(b, HD_APPLY(b, dropout, rows), labels);
}

static hd_value running_sum_of_several_rows(hd_builder *b, hd_value scores, hd_value labels) {
    hd_value rows = HD_APPLY(b, tanh, HD_APPLY(b, reshape, scores, hd_b_ints(b, (int64_t[]){-1, 2}, 2)));
    return mean_of_squares(b, HD_APPLY(b, cum_sum, rows, hd_b_scalar(b, HD_INT64, 0)), labels);
}

static hd_value running_product(hd_builder *b, hd_value scores, hd_value labels) {
    hd_value factors = HD_APPLY(b, sigmoid, scores);
    return weighted_entropy(b, HD_APPLY(b, cum_prod, factors, hd_b_scalar(b, HD_INT64, 0)), labels);
}

static hd_value standardised_across_samples(hd_builder *b, hd_value scores, hd_value labels) {
    const hd_attr *attrs = HD_ATTRS(HD_INTS("axes", (int64_t[]){0}, 1));
    return weighted_entropy(b, HD_APPLY_WITH(b, mean_variance_normalization, attrs, scores), labels);
}

static hd_value normalised_as_one_layer(hd_builder *b, hd_value scores, hd_value labels) {
    hd_value scale = hd_b_full(b, &HD_TYPE(HD_FLOAT32, CLASSES), 1);
    return weighted_entropy(b, HD_APPLY_WITH(b, rms_normalization, HD_ATTRS(HD_INT("axis", 0)), scores, scale),
                            labels);
}

static hd_value reversed_samples(hd_builder *b, hd_value scores, hd_value labels) {
    hd_value back = hd_b_ints(b, (int64_t[]){-1}, 1), end = hd_b_ints(b, (int64_t[]){INT64_MIN}, 1);
    return weighted_entropy(b, HD_APPLY(b, slice, scores, back, end, HD_NONE, back), labels);
}

static hd_value sorted_samples(hd_builder *b, hd_value scores, hd_value labels) {
    hd_value all = HD_APPLY_WITH(b, shape, HD_ATTRS(HD_INT("end", 1)), scores), sorted[2];
    hd_b_emit(b, (hd_operation){&hd_op_top_k, HD_ATTRS(HD_INT("axis", 0))}, HD_VALUES(scores, all), sorted, 2);
    return weighted_entropy(b, sorted[0], labels);
}

static hd_value triangle_of_samples(hd_builder *b, hd_value scores, hd_value labels) {
    return weighted_entropy(b, HD_APPLY(b, trilu, scores), labels);
}

/* A linear layer, whose loss is the rule's and a penalty that no sample has a part in. */
static fixture with_own_loss(loss_rule *rule) {
    fixture f = {.context = test_context(1)};
    assert_ok(hd_model_create(f.context, "own", "onnx", &f.model, ERR));
    hd_graph *graph = f.model->graph;
    hd_builder *b = &graph->builder;
    hd_value x = hd_graph_add_input(graph, &(hd_port){.name = "x", .type = HD_TYPE(HD_FLOAT32, -1, FEATURES)});
    hd_value labels = hd_graph_add_input(graph, &(hd_port){.name = "labels", .type = HD_TYPE(HD_INT64, -1)});
    hd_tensor *start = random_tensor(HD_TYPE(HD_FLOAT32, FEATURES, CLASSES), 2);
    hd_value weights = hd_graph_add_variable(graph, "weights", start, HD_WEIGHT);
    hd_tensor_release(start);
    hd_value terms[] = {rule(b, HD_APPLY(b, mat_mul, x, weights), labels), HD_NONE};
    terms[1] = HD_APPLY(b, reduce_sum_square, weights);
    for (int i = 0; i < 2; i++) {
        hd_graph_name_value(graph, terms[i], i ? "penalty" : "loss");
        hd_graph_add_output(graph, terms[i], &(hd_port){.name = i ? "penalty" : "loss", .type.rank = -1});
    }
    assert_ok(hd_graph_verify(graph, ERR));
    assert_ok(hd_model_set_metadata(f.model, HD_METADATA_LOSS, "{\"loss\": 1, \"penalty\": 0.1}", ERR));
    assert_ok(hd_trainer_create(f.model, OPTIONS(.optimizer = "sgd", .lr = 0.1), &f.trainer, ERR));
    return f;
}

static void a_models_own_loss_is_that_of_the_whole_batch(void **state) {
    (void)state;
    loss_rule *const rules[] = {mean_of_squares,
                                weighted_entropy,
                                terms_over_the_size,
                                deviations_from_the_batch,
                                softmax_across_samples,
                                all_pairs,
                                hardest_sample,
                                dropout_of_several_rows,
                                running_sum_of_several_rows,
                                running_product,
                                standardised_across_samples,
                                normalised_as_one_layer,
                                reversed_samples,
                                sorted_samples,
                                triangle_of_samples};
    for (size_t i = 0; i < HD_COUNT(rules); i++) {
        fixture alone = with_own_loss(rules[i]), shared = with_own_loss(rules[i]);
        compare_and_tear_down(&alone, &shared, HD_TYPE(HD_FLOAT32, BATCH, FEATURES));
    }
}

/* As a file's own may be: a term of the weights over the batch's size, and another that pairs samples. */
static hd_value loss_of_a_file(const hd_model *model, hd_builder *b, const hd_value map[], hd_value targets) {
    hd_value x = map[model->graph->inputs[0].value],
             weights = map[hd_graph_find(model->graph, "linear1.weight")];
    hd_value scores = map[model->graph->outputs[0].value], terms[2];
    terms[0] = hd_b_scale(b, mean_of_squares(b, weights, HD_NONE), 1 / (double)hd_b_type(b, x).dims[0]);
    terms[1] = softmax_across_samples(b, scores, targets);
    return HD_APPLY(b, add, terms[0], terms[1]);
}

static void a_loss_outside_the_graph_sees_the_whole_batch(void **state) {
    (void)state;
    fixture both[2];
    for (int i = 0; i < 2; i++) {
        both[i] = set_up("{'input': [5], 'layers': [{'type': 'linear', 'units': 4, 'bias': false}]}",
                         OPTIONS(.optimizer = "sgd", .lr = 0.1, .loss = "own"), 1);
        both[i].model->emit_loss = loss_of_a_file;
    }
    compare_and_tear_down(&both[0], &both[1], HD_TYPE(HD_FLOAT32, BATCH, FEATURES));
}

static void the_last_layers_are_summed_while_backward_reaches_the_first(void **state) {
    (void)state;
    fixture f =
        set_up("{'input': [1, 6, 6], 'layers': [{'type': 'conv', 'id': 'body', 'channels': 32, 'kernel': 3}, "
               "'tanh', {'type': 'linear', 'units': 1000}]}",
               OPTIONS(.loss = "mean"), 1);
    assert_ok(hd_context_share(f.context, ranks, NULL, ERR));
    hd_tensor *x = random_tensor(HD_TYPE(HD_FLOAT32, count, 1, 6, 6), 1);
    hd_profile *profile;
    assert_ok(hd_trainer_profile(f.trainer, &x, NULL, 1, &profile, ERR));
    int started = 0, under_way_in_body = 0;
    for (size_t i = 0; i < hd_profile_row_count(profile); i++) {
        hd_profile_row row = {.struct_size = sizeof row};
        assert_ok(hd_profile_get_row(profile, i, &row, ERR));
        started += (strcmp(row.operation, "StartSum") == 0) - (strcmp(row.operation, "FinishSum") == 0);
        if (strcmp(row.operation, "ConvWeightGrad") == 0)
            under_way_in_body = started;
    }
    assert_int_equal(under_way_in_body, 1);
    assert_int_equal(started, 0);
    hd_profile_release(profile);
    hd_tensor_release(x);
    tear_down(&f);
}

/* It returns only if this machine lacks MPI. */
static void launch(void) {
    char self[PATH_MAX] = "", folder[PATH_MAX], module[PATH_MAX + 32];
    if (!realpath("/proc/self/exe", self))
        return;
    memcpy(folder, self, sizeof folder);
    snprintf(module, sizeof module, "%s/../hardy-mpi.so", dirname(folder));
    setenv("HARDY_MPI_MODULE", module, 1);
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1); /* MPI keeps much for ever */
    if (access(module, R_OK) == 0)
        execlp("mpirun", "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--timeout",
               "100", "--mca", "mpi_yield_when_idle", "1", "--mca", "pml", "ob1", "--mca", "btl", "self,vader",
               "--mca", "oob_tcp_if_include", "lo", "-n", "3", self, "rank", NULL);
}

int main(int argc, char **argv) {
    (void)argv;
    if (argc == 1) {
        launch();
        puts("skipped: this needs openmpi-bin, and a build with libopenmpi-dev");
        return 0;
    }
    int64_t before = hd_memory_live_blocks();
    hd_ranks_info info = {.struct_size = sizeof info};
    if (hd_ranks_join(&ranks, NULL) != HD_OK || hd_ranks_describe(ranks, &info, NULL) != HD_OK ||
        info.ranks != RANKS)
        return 1;
    count = 1 << info.rank, first = count - 1;
    setenv("CMOCKA_TEST_ABORT", "1",
           1); /* a rank that skipped the rest of a test would leave the others waiting */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_on_a_device_pass_through_the_host),
        cmocka_unit_test(a_models_own_loss_is_that_of_the_whole_batch),
        cmocka_unit_test(a_loss_outside_the_graph_sees_the_whole_batch),
        cmocka_unit_test(the_last_layers_are_summed_while_backward_reaches_the_first)};
    return cmocka_run_group_tests(tests, NULL, NULL) || hd_ranks_leave(ranks, NULL) != HD_OK ||
           hd_memory_live_blocks() != before;
}
