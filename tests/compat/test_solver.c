/* Solvers and nets through the C API, on HDF5 files. tests/cli/test_solver.py checks the update rules. */
#include <math.h>
#include <stdio.h>

#include "compat/solver_file.h"
#include "formats/hdf5/hdf5.h"
#include "hardy/hardy.h"
#include "support/testing.h"

/* Sample i is the number first + i, twice; and so is its target, once. */
static const char *rows_file(const char *name, int64_t first, int64_t rows, int64_t targets) {
    const char *path = scratch_path(name);
    hd_tensor *x, *y;
    hd_hdf5 *file;
    assert_ok(hd_tensor_zeros(&HD_TYPE(HD_FLOAT64, rows, 2), &x, ERR));
    assert_ok(hd_tensor_zeros(&HD_TYPE(HD_INT16, targets, 1), &y, ERR));
    for (int64_t i = 0; i < 2 * rows; i++)
        hd_set_integer(&x->view, i, first + i / 2);
    for (int64_t i = 0; i < targets; i++)
        hd_set_integer(&y->view, i, first + i);
    assert_ok(hd_hdf5_create(path, &file, ERR));
    assert_ok(hd_hdf5_write(file, "x", x, ERR));
    assert_ok(hd_hdf5_write(file, "y", y, ERR));
    assert_ok(hd_hdf5_commit(file, ERR));
    hd_hdf5_close(file);
    hd_tensor_release(x);
    hd_tensor_release(y);
    return path;
}

#define REGRESSION                                                                                             \
    "layer { name: 'fc' type: 'InnerProduct' bottom: 'x' top: 'fc' inner_product_param { num_output: 1 } }"    \
    "layer { name: 'loss' type: 'EuclideanLoss' bottom: 'fc' bottom: 'y' top: 'loss' }"

/* Two files, of the samples 0 .. 2 and 3 .. 4, in batches of four. */
static const char *net_file(const char *fields) {
    char text[2048];
    snprintf(text, sizeof text, "%s\r\n %s\n", rows_file("a.h5", 0, 3, 3), rows_file("b.h5", 3, 2, 2));
    const char *list = scratch_text("list.txt", text);
    snprintf(text, sizeof text,
             "layer { name: 'in' type: 'HDF5Data' top: 'x' top: 'y' hdf5_data_param { source: '%s' batch_size: "
             "4 %s } }" REGRESSION,
             list, fields);
    return scratch_text("net.prototxt", text);
}

static const char *solver_file(const char *net, const char *fields) {
    char text[2048];
    snprintf(text, sizeof text,
             "net: '%s' snapshot_prefix: '%s' base_lr: 0.01 momentum: 0.5 lr_policy: 'fixed' %s", net,
             scratch_path("run"), fields);
    return scratch_text("solver.prototxt", text);
}

static double element(const hd_net *net, const char *blob, int64_t index) {
    const hd_tensor *tensor = hd_net_blob(net, blob);
    assert_non_null(tensor);
    return hd_get_real(&tensor->view, index);
}

static void batches_run_across_files(void **state) {
    (void)state;
    hd_context *context = test_context(1);
    for (int shuffles = 0; shuffles < 2; shuffles++) {
        hd_net *net;
        assert_ok(hd_net_open(context, net_file(shuffles ? "shuffle: true" : ""), NULL, &net, ERR));
        int seen = 0, out_of_turn = 0;
        for (int64_t sample = 0; sample < 40; sample++) {
            if (sample % 4 == 0)
                assert_ok(hd_net_forward(net, NULL, ERR));
            double target = element(net, "y", sample % 4);
            assert_true(element(net, "x", sample % 4 * 2 + 1) == target);
            out_of_turn += target != (double)(sample % 5);
            seen = (sample % 5 ? seen : 0) | 1 << (int)target;
            assert_true(sample % 5 < 4 || seen == 31);
        }
        assert_int_equal(out_of_turn > 0, shuffles);
        hd_net_release(net);
    }
    hd_context_release(context);
}

static void bad_files_are_named(void **state) {
    (void)state;
    hd_context *context = test_context(1);
    const char *path = net_file("");
    hd_net *net;
    rows_file("b.h5", 3, 2, 1);
    assert_ok(hd_net_open(context, path, NULL, &net, ERR));
    assert_refused(hd_net_forward(net, NULL, ERR), HD_E_SHAPE, "b.h5: dataset 'y' has 1 rows");
    assert_refused(hd_net_forward(net, NULL, ERR), HD_E_SHAPE, "b.h5: dataset 'y' has 1 rows");
    hd_net_release(net);
    remove(scratch_path("b.h5"));
    assert_refused(hd_net_open(context, path, NULL, &net, ERR), HD_E_IO, "b.h5");
    rows_file("list.txt", 0, 1, 1);
    assert_refused(hd_net_open(context, path, NULL, &net, ERR), HD_E_FORMAT, "must be a text file");
    hd_context_release(context);
}

/* As V-Net's script does it. */
static void a_caller_feeds_inputs_and_reads_blobs(void **state) {
    (void)state;
    hd_context *context = test_context(1);
    const char *path = scratch_text(
        "fed.prototxt",
        "input: 'x' input_shape { dim: [1, 1] } input: 'y' input_shape { dim: [1, 1] }" REGRESSION);
    hd_solver *solver;
    assert_ok(
        hd_solver_open(context, solver_file(path, "test_iter: 1 test_interval: 100"), NULL, &solver, ERR));
    hd_net *net = hd_solver_net(solver), *test = hd_solver_test_net(solver, 0);
    assert_null(hd_solver_test_net(solver, 1));
    assert_string_equal(hd_net_unfed_input(net), "x");
    hd_tensor *three = tensor_of(HD_TYPE(HD_FLOAT32, 1, 1), (double[]){3});
    assert_refused(hd_net_set_input(net, "fc", three, ERR), HD_E_ARGUMENT, "cannot be fed");
    assert_ok(hd_net_set_input(net, "x", three, ERR));
    assert_ok(hd_net_set_input(net, "y", three, ERR));
    assert_null(hd_net_unfed_input(net));
    assert_ok(hd_solver_step(solver, 1, ERR));
    assert_true(hd_solver_loss(solver) == 4.5 && element(net, "loss", 0) == 4.5);
    assert_null(hd_net_blob(net, "fc"));

    /* The weight is now 0.09 and the bias 0.03, in both nets. */
    assert_ok(hd_net_set_input(test, "x", three, ERR));
    assert_ok(hd_net_keep(test, "fc", ERR));
    assert_ok(hd_net_forward(test, NULL, ERR));
    assert_true(fabs(element(test, "fc", 0) - 0.3) < 1e-6);
    assert_ok(hd_net_keep(net, "fc", ERR));
    assert_ok(hd_solver_step(solver, 1, ERR));
    assert_true(fabs(element(net, "fc", 0) - 0.3) < 1e-6);

    int64_t requests = hd_memory_requests();
    assert_ok(hd_solver_step(solver, 2, ERR));
    assert_int_equal(hd_memory_requests(), requests);
    hd_tensor_release(three);
    hd_solver_release(solver);
    hd_context_release(context);
}

static hd_solver_request stop_when_due(void *user) {
    return --*(int *)user == 0 ? HD_SOLVER_STOP : HD_SOLVER_GO_ON;
}

static void a_stopped_solver_goes_on_as_if_unbroken(void **state) {
    (void)state;
    hd_context *context = test_context(1);
    const char *path = solver_file(net_file(""), "max_iter: 5 test_iter: 2 test_interval: 2");
    double losses[3];
    for (int run = 0; run < 3; run++) {
        int polls = (int[]){0, 3, 5}[run]; /* never, after an iteration, and within a test */
        hd_solver_options options = {.struct_size = sizeof options, .on_poll = stop_when_due, .user = &polls};
        hd_solver *solver;
        assert_ok(hd_solver_open(context, path, &options, &solver, ERR));
        if (run > 0) {
            assert_refused(hd_solver_solve(solver, ERR), HD_E_CANCELLED,
                           run == 1 ? "iteration 1" : "iteration 2");
            assert_non_null(hd_solver_latest_snapshot(solver));
        }
        assert_ok(hd_solver_solve(solver, ERR));
        assert_int_equal(hd_trainer_step_count(hd_solver_trainer(solver)), 5);
        losses[run] = hd_solver_loss(solver);
        hd_solver_release(solver);
    }
    assert_true(losses[1] == losses[0] && losses[2] == losses[0]);
    hd_context_release(context);
}

typedef struct job {
    hd_context *context;
    const char *path;
} job;

static hd_status solve_and_restore(void *user, hd_error **err) {
    const job *work = user;
    hd_solver *solver;
    HD_TRY(hd_solver_open(work->context, work->path, NULL, &solver, err));
    hd_status status = hd_solver_solve(solver, err);
    if (status == HD_OK)
        status = hd_solver_restore(solver, hd_solver_latest_snapshot(solver), err);
    hd_solver_release(solver);
    return status;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    job work = {test_context(1),
                solver_file(net_file(""), "max_iter: 1 iter_size: 2 test_iter: 1 test_interval: 2")};
    assert_true(fail_each_allocation(solve_and_restore, &work) > 50);
    hd_context_release(work.context);
}

static void a_resumed_run_can_go_on_where_its_data_was(void **state) {
    (void)state;
    enum { LAST = 12 };
    hd_context *context = test_context(1);
    const char *path = solver_file(net_file("shuffle: true"), "snapshot: 1 max_iter: 12");
    hd_solver *unbroken, *resumed;
    assert_ok(hd_solver_open(context, path, NULL, &unbroken, ERR));
    assert_ok(hd_solver_step(unbroken, LAST, ERR));
    for (int step = 1; step < LAST; step++) {
        char name[48];
        snprintf(name, sizeof name, "run_iter_%d.solverstate", step);
        hd_solver_options options = {sizeof options, .snapshot = scratch_path(name), .resumes_data = 1};
        assert_ok(hd_solver_open(context, path, &options, &resumed, ERR));
        assert_ok(hd_solver_step(resumed, LAST - step, ERR));
        assert_true(hd_solver_loss(resumed) == hd_solver_loss(unbroken));
        hd_solver_release(resumed);
    }
    hd_solver_release(unbroken);
    hd_context_release(context);
}

static void blobs_outlast_a_change_of_the_model(void **state) {
    (void)state;
    hd_context *context = test_context(1);
    hd_solver *solver;
    assert_ok(hd_solver_open(context, solver_file(net_file(""), ""), NULL, &solver, ERR));
    hd_net *net = hd_solver_net(solver);
    for (int turn = 0; turn < 2; turn++) {
        assert_ok(hd_solver_step(solver, 1, ERR));
        double loss = element(net, "loss", 0);
        assert_ok(hd_model_set_frozen(hd_net_model(net), "fc", false, ERR));
        assert_ok(hd_solver_snapshot(solver, ERR));
        assert_true(loss > 0 && element(net, "loss", 0) == loss);
    }
    hd_solver_release(solver);
    hd_context_release(context);
}

static void no_policy_starts_again_past_max_iter(void **state) {
    (void)state;
    const struct {
        const char *name;
        double at_seven;
    } policies[] = {{"fixed", 1},
                    {"step", 0.125},
                    {"exp", 1. / 128},
                    {"inv", 1 / 4.5},
                    {"multistep", 0.5},
                    {"poly", 0},
                    {"sigmoid", 1 / (1 + exp(-2.5))}};
    for (size_t i = 0; i < HD_COUNT(policies); i++) {
        char text[256];
        snprintf(text, sizeof text,
                 "net: 'n' base_lr: 1 max_iter: 3 gamma: 0.5 power: 1 stepsize: 2 stepvalue: 2 lr_policy: '%s'",
                 policies[i].name);
        hd_arena arena = {0};
        hd_solver_file file;
        assert_ok(hd_solver_file_read(NULL, scratch_text("rates.prototxt", text), NULL, &arena, &file, ERR));
        assert_true(fabs(hd_solver_file_rate(&file, 7, &(int64_t){0}) - policies[i].at_seven) < 1e-12);
        hd_arena_free(&arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(batches_run_across_files),
                                       TEST(a_resumed_run_can_go_on_where_its_data_was),
                                       TEST(bad_files_are_named),
                                       TEST(no_policy_starts_again_past_max_iter),
                                       TEST(blobs_outlast_a_change_of_the_model),
                                       TEST(a_caller_feeds_inputs_and_reads_blobs),
                                       TEST(a_stopped_solver_goes_on_as_if_unbroken),
                                       TEST(any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
