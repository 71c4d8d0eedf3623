/* Shapes that depend on data. */
#include <string.h>

#include "graph/autodiff.h"
#include "graph/context.h"
#include "graph/model.h"
#include "ops/elementwise.h"
#include "support/recipes.h"
#include "support/test_device.h"

#define FLOATS(...) HD_TYPE(HD_FLOAT32, __VA_ARGS__)

enum { SIZE = 24 };

/* SIZE numbers, of which the first are positive. */
static hd_tensor *with_positives(int64_t count) {
    double values[SIZE];
    for (int i = 0; i < SIZE; i++)
        values[i] = (i < count ? 1 : -1) * (i + 1) / 16.0;
    return tensor_of(FLOATS(SIZE), values);
}

static hd_value above(hd_builder *b, hd_value x, double threshold) {
    return HD_APPLY(b, compress, x, hd_b_above(b, x, threshold));
}

static hd_value total(hd_builder *b, hd_value x) {
    return hd_b_reduce(b, &hd_op_reduce_sum, x, 1, false);
}

/* The positive elements of tanh(x), and the sum of them all. It counts its traces. */
static void select_recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    hd_builder *b = &graph->builder;
    hd_value y = HD_APPLY(b, tanh, inputs[0]);
    outputs[1] = total(b, y);
    outputs[0] = above(b, y, 0);
    ++*(int *)user;
}

static void run_selection(hd_program *program, int64_t count) {
    hd_tensor *x = with_positives(count), *y[2];
    assert_ok(hd_program_run(program, &x, y, ERR));
    assert_int_equal(hd_tensor_count(y[0]), count);
    for (int64_t i = 0; i < count; i++)
        assert_float_equal(hd_get_real(&y[0]->view, i), tanh(hd_get_real(&x->view, i)), 1e-6);
    hd_tensor_release(x);
    hd_tensor_release(y[0]);
    hd_tensor_release(y[1]);
}

static void the_rest_is_planned_once_for_each_shape_within_a_bound(void **state) {
    (void)state;
    int traces = 0;
    hd_context *context = test_context(1);
    hd_program *program;
    assert_ok(hd_program_create(context, &(hd_program_spec){select_recipe, &traces, 1, .output_count = 2},
                                &program, ERR));
    for (int round = 0; round < 3; round++)
        for (int64_t count = 0; count < 16; count++)
            run_selection(program, count);
    assert_int_equal(traces, 16);
    int64_t blocks = hd_memory_live_blocks();
    for (int64_t count = 16; count <= SIZE; count++)
        run_selection(program, count);
    assert_in_range(hd_memory_live_blocks(), 0, blocks + 9);
    run_selection(program, 0);
    assert_int_equal(traces, SIZE + 2);

    hd_tensor *x = with_positives(0), *y[2];
    int64_t requests = hd_memory_requests();
    assert_ok(hd_program_run(program, &x, y, ERR));
    assert_int_equal(hd_memory_requests(), requests);
    hd_tensor_release(x);
    hd_tensor_release(y[0]);
    hd_tensor_release(y[1]);
    hd_program_destroy(program);
    hd_context_release(context);
}

/* One step of descent on the sum of the squares of those elements of w * x, through two cuts, that are above
 * 0.5. */
static void descent_recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    hd_builder *b = &graph->builder;
    hd_value w = hd_graph_add_variable(graph, NULL, user, HD_WEIGHT), slope;
    hd_value y = HD_APPLY(b, relu, HD_APPLY(b, mul, w, inputs[0]));
    y = HD_APPLY(b, gather_nd, y, HD_APPLY(b, transpose, HD_APPLY(b, non_zero, y)));
    y = above(b, y, 0.5);
    outputs[0] = total(b, HD_APPLY(b, mul, y, y));
    hd_graph_gradients(graph, outputs[0], HD_NONE, &w, 1, &slope);
    hd_b_assign(b, w, HD_APPLY(b, sub, w, hd_b_scale(b, slope, 0.01)));
}

static hd_status descend(hd_context *context, hd_tensor *w, hd_tensor *const xs[], int steps, hd_error **err) {
    hd_program *program;
    HD_TRY(hd_program_create(context, &(hd_program_spec){descent_recipe, w, 1, 1, .training = true}, &program,
                             err));
    hd_status status = HD_OK;
    for (int step = 0; step < steps && status == HD_OK; step++) {
        hd_tensor *loss;
        status = hd_program_run(program, &xs[step], &loss, err);
        hd_tensor_release(loss);
    }
    hd_program_destroy(program);
    return status;
}

static void gradients_cross_the_cuts_and_each_step_updates_once(void **state) {
    (void)state;
    static const int64_t counts[] = {20, 0, 12, 20, 3, 24};
    enum { STEPS = HD_COUNT(counts) };
    hd_tensor *xs[STEPS];
    double ones[SIZE], wanted[SIZE];
    for (int i = 0; i < SIZE; i++)
        ones[i] = wanted[i] = 1.01;
    for (int step = 0; step < STEPS; step++) {
        xs[step] = with_positives(counts[step]);
        for (int i = 0; i < SIZE; i++) {
            double x = hd_get_real(&xs[step]->view, i), y = wanted[i] * x;
            wanted[i] -= y > 0.5 ? 0.02 * y * x : 0;
        }
    }
    hd_tensor *start = tensor_of(FLOATS(SIZE), ones), *want = tensor_of(FLOATS(SIZE), wanted);
    for (int on_device = 1; on_device >= 0; on_device--) {
        hd_context *context = on_device ? NULL : test_context(2);
        if (on_device)
            assert_ok(test_device_context(NULL, &context, ERR));
        hd_tensor *w, *got;
        assert_ok(hd_tensor_place(start, context->backend->device, &w, ERR));
        assert_ok(descend(context, w, xs, STEPS, ERR));
        assert_ok(hd_tensor_place(w, NULL, &got, ERR));
        assert_close(got, want, 1e-6);
        hd_tensor_release(got);
        hd_tensor_release(w);
        hd_context_release(context);
    }
    for (int step = 0; step < STEPS; step++)
        hd_tensor_release(xs[step]);
    hd_tensor_release(start);
    hd_tensor_release(want);
}

typedef struct descent {
    hd_context *context;
    hd_tensor *w, *x;
} descent;

static hd_status descend_once(void *user, hd_error **err) {
    descent *d = user;
    return descend(d->context, d->w, &d->x, 1, err);
}

static void planning_survives_each_failed_allocation(void **state) {
    (void)state;
    descent d = {test_context(1), with_positives(SIZE), with_positives(20)};
    assert_true(fail_each_allocation(descend_once, &d) > 0);
    hd_tensor_release(d.w);
    hd_tensor_release(d.x);
    hd_context_release(d.context);
}

/* A small detector: features, a choice among them, and a head on those chosen. */
static hd_model *detector(hd_context *context) {
    hd_model *model;
    assert_ok(hd_model_create(context, "detector", "test", &model, ERR));
    hd_graph *graph = model->graph;
    hd_builder *b = &graph->builder;
    hd_value x = hd_graph_add_input(graph, &(hd_port){.name = "x", .type = FLOATS(1, 3, 8, 8)});
    hd_value features = HD_APPLY(b, relu, HD_APPLY(b, conv, x, random_constant(graph, FLOATS(4, 3, 3, 3), 1)));
    hd_value scores = HD_APPLY(b, conv, features, random_constant(graph, FLOATS(1, 4, 1, 1), 2));
    hd_value chosen = hd_b_above(b, hd_b_reshape(b, scores, &FLOATS(36)), 0);
    hd_value rows = HD_APPLY(b, transpose, hd_b_reshape(b, features, &FLOATS(4, 36)));
    rows = HD_APPLY_WITH(b, compress, HD_ATTRS(HD_INT("axis", 0)), rows, chosen);
    hd_value y = HD_APPLY(b, mat_mul, rows, random_constant(graph, FLOATS(4, 5), 3));
    hd_graph_add_output(graph, y, &(hd_port){.name = "y", .type.rank = -1});
    hd_graph_add_output(graph, scores, &(hd_port){.name = "scores", .type.rank = -1});
    assert_ok(hd_graph_verify(graph, ERR));
    return model;
}

static void detector_recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    const hd_graph *model = user;
    const hd_value *map = hd_graph_inline(graph, model, inputs, &model->outputs[0].value, 1);
    outputs[0] = map ? map[model->outputs[0].value] : HD_NONE;
}

static void a_model_runs_each_layer_once_on_tuned_kernels(void **state) {
    (void)state;
    hd_context *context = test_context(1);
    hd_model *model = detector(context);
    hd_tensor *x = random_tensor(FLOATS(1, 3, 8, 8), 0);
    hd_program_spec spec = {detector_recipe, model->graph, 1, .output_count = 1};
    const char *kernels = planned_kernels(context, &spec, &x), *fused = strstr(kernels, "FusedConv:");
    assert_ptr_equal(fused, kernels);
    assert_null(strstr(fused + 1, "FusedConv:"));
    assert_null(strstr(kernels, "Conv:reference"));
    assert_null(strstr(kernels, "MatMul:reference"));
    assert_back_ends_agree(&spec, &x, 1e-5);
    hd_model_release(model);
    hd_context_release(context);
}

static void inference_leaves_out_what_depends_on_data_and_a_description_has_it(void **state) {
    (void)state;
    hd_context *context = test_context(1);
    hd_model *model = detector(context);
    const hd_graph *graph = model->graph;
    hd_type types[64];
    assert_in_range(graph->value_count, 0, HD_COUNT(types));
    assert_ok(hd_graph_infer(graph, &graph->inputs[0].type, types, ERR));
    assert_int_equal(types[graph->outputs[0].value].dtype, HD_NO_DTYPE);
    assert_true(hd_same_type(&types[graph->outputs[1].value], &FLOATS(1, 1, 6, 6)));

    hd_session *session;
    hd_profile *profile;
    hd_tensor *x = random_tensor(FLOATS(1, 3, 8, 8), 0), *y[2];
    hd_profile_row row = {.struct_size = sizeof row};
    assert_ok(hd_session_create(model, NULL, &session, ERR));
    assert_ok(hd_session_list_layers(session, &x, &profile, ERR));
    assert_ok(hd_profile_get_row(profile, hd_profile_row_count(profile) - 1, &row, ERR));
    assert_ok(hd_session_run(session, &x, y, ERR));
    assert_in_range(row.dims[0], 1, 35);
    assert_int_equal(row.dims[0], y[0]->view.type.dims[0]);
    hd_tensor_release(x);
    hd_tensor_release(y[0]);
    hd_tensor_release(y[1]);
    hd_profile_release(profile);
    hd_session_release(session);
    hd_model_release(model);
    hd_context_release(context);
}

static void bad_index_recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    (void)user;
    hd_builder *b = &graph->builder;
    b->layer = "pick";
    hd_value picked = HD_APPLY(b, gather, inputs[0], hd_b_ints(b, &(int64_t){SIZE}, 1));
    b->layer = "choose";
    outputs[0] = above(b, picked, 0);
}

static void a_failure_before_a_cut_names_its_own_layer(void **state) {
    (void)state;
    hd_context *context = test_context(1);
    hd_program *program;
    hd_tensor *x = with_positives(1), *y;
    assert_ok(hd_program_create(context, &(hd_program_spec){bad_index_recipe, NULL, 1, .output_count = 1},
                                &program, ERR));
    for (int run = 0; run < 2; run++)
        assert_refused(hd_program_run(program, &x, &y, ERR), HD_E_ARGUMENT, "layer 'pick' (Gather): index 24");
    hd_tensor_release(x);
    hd_program_destroy(program);
    hd_context_release(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_rest_is_planned_once_for_each_shape_within_a_bound),
        TEST(gradients_cross_the_cuts_and_each_step_updates_once),
        TEST(planning_survives_each_failed_allocation),
        TEST(a_model_runs_each_layer_once_on_tuned_kernels),
        TEST(inference_leaves_out_what_depends_on_data_and_a_description_has_it),
        TEST(a_failure_before_a_cut_names_its_own_layer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
