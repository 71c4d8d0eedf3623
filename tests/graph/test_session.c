#include <pthread.h>

#include "graph/model.h"
#include "ops/compose.h"
#include "support/models.h"
#include "support/recipes.h"

#define FLOATS(...) HD_TYPE(HD_FLOAT32, __VA_ARGS__)

/* y = relu(x * w), for x of N x 2; `product` is the inner value. */
static hd_model *new_model(void) {
    hd_context *context = test_context(2);
    hd_model *model;
    assert_ok(hd_model_create(context, "tiny", "test", &model, ERR));
    hd_context_release(context);
    hd_graph *graph = model->graph;
    hd_tensor *weights = tensor_of(FLOATS(2, 3), (double[]){1, 2, 3, -4, -5, -6});
    hd_value x = hd_graph_add_input(graph, &(hd_port){.name = "x", .type = FLOATS(-1, 2)});
    graph->builder.layer = "linear";
    hd_value product =
        HD_APPLY(&graph->builder, mat_mul, x, hd_graph_add_variable(graph, "w", weights, HD_WEIGHT));
    hd_graph_name_value(graph, product, "product");
    graph->builder.layer = "rectifier";
    hd_graph_add_output(graph, HD_APPLY(&graph->builder, relu, product),
                        &(hd_port){.name = "y", .type = FLOATS(-1, 3)});
    hd_tensor_release(weights);
    assert_ok(hd_graph_verify(graph, ERR));
    return model;
}

/* For the input (3, 1). It asserts nothing, so that threads can call it. */
static bool gives(hd_session *session, float first, float second, float third) {
    hd_tensor *x = NULL, *y = NULL;
    float values[] = {3, 1};
    bool ran = hd_tensor_wrap(HD_FLOAT32, (int64_t[]){1, 2}, 2, values, NULL, NULL, &x, NULL) == HD_OK &&
               hd_session_run(session, &x, &y, NULL) == HD_OK;
    const float *got = ran ? hd_tensor_data(y) : NULL;
    bool right = got && got[0] == first && got[1] == second && got[2] == third;
    hd_tensor_release(x);
    hd_tensor_release(y);
    return right;
}

static void a_session_follows_its_weights(void **state) {
    (void)state;
    hd_model *model = new_model();
    hd_session *session;
    hd_bundle *parameters;
    assert_ok(hd_session_create(model, NULL, &session, ERR));
    assert_ok(hd_model_parameters(model, &parameters, ERR));
    hd_model_release(model);
    assert_true(gives(session, 0, 1, 3));
    hd_tensor *w = hd_bundle_find(parameters, "w");
    assert_ok(hd_tensor_write(w, (float[]){1, 1, 1, 0, 1, 2}, 6 * sizeof(float), ERR));
    assert_true(gives(session, 3, 4, 5));
    float *exposed = hd_tensor_mutable_data(w);
    for (int i = 1; i <= 2; i++) {
        exposed[3] = (float)i;
        assert_true(gives(session, 3 + (float)i, 4, 5));
    }
    hd_bundle_release(parameters);
    hd_session_release(session);
}

static void inner_values_are_reached_by_name(void **state) {
    (void)state;
    hd_model *model = new_model();
    hd_session *session;
    const char *const names[] = {"product", "linear", "prodcut"};
    for (int i = 0; i < 2; i++) {
        assert_ok(hd_session_create(model, &(hd_session_options){sizeof(hd_session_options), 1, &names[i]},
                                    &session, ERR));
        assert_true(gives(session, -1, 1, 3));
        hd_session_release(session);
    }
    assert_refused(hd_session_create(model, &(hd_session_options){sizeof(hd_session_options), 1, &names[2]},
                                     &session, ERR),
                   HD_E_ARGUMENT, "the nearest is 'product'");
    hd_model_release(model);
}

static void wrong_inputs_are_named(void **state) {
    (void)state;
    hd_model *model = new_model();
    hd_session *session;
    assert_ok(hd_session_create(model, NULL, &session, ERR));
    hd_tensor *wide = random_tensor(FLOATS(4, 3), 0), *precise = random_tensor(HD_TYPE(HD_FLOAT64, 1, 2), 0),
              *y;
    assert_refused(hd_session_run(session, &wide, &y, ERR), HD_E_SHAPE,
                   "tiny: input 'x' has the shape 4x3, but the model takes ?x2");
    assert_refused(hd_session_run(session, &precise, &y, ERR), HD_E_SHAPE, "is float64");
    assert_refused(hd_session_run(session, (hd_tensor *[]){NULL}, &y, ERR), HD_E_ARGUMENT, "'x' is needed");
    assert_null(y);
    assert_true(gives(session, 0, 1, 3));
    hd_tensor_release(wide);
    hd_tensor_release(precise);
    hd_session_release(session);
    hd_model_release(model);
}

static void layers_are_described(void **state) {
    (void)state;
    hd_model *model = new_model();
    hd_session *session;
    hd_profile *profile;
    hd_tensor *x = random_tensor(FLOATS(5, 2), 0);
    assert_ok(hd_session_create(model, NULL, &session, ERR));
    assert_ok(hd_session_list_layers(session, &x, &profile, ERR));
    hd_profile_row row = {.struct_size = sizeof row};
    assert_int_equal(hd_profile_row_count(profile), 2);
    assert_ok(hd_profile_get_row(profile, 0, &row, ERR));
    assert_string_equal(row.name, "linear");
    assert_true(row.parameters == 6 && row.flops == 2 * 5 * 2 * 3 && row.rank == 2 && row.dims[0] == 5);
    hd_profile_release(profile);
    hd_tensor_release(x);
    hd_session_release(session);
    hd_model_release(model);
}

static void *run_many_sessions(void *model) {
    bool right = true;
    for (int i = 0; i < 50 && right; i++) {
        hd_session *session;
        right = hd_session_create(model, NULL, &session, NULL) == HD_OK && gives(session, 0, 1, 3) &&
                gives(session, 0, 1, 3);
        hd_session_release(session);
    }
    return right ? model : NULL;
}

static void threads_share_a_model(void **state) {
    (void)state;
    hd_model *model = new_model();
    pthread_t threads[4];
    for (size_t i = 0; i < HD_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_many_sessions, model), 0);
    for (size_t i = 0; i < HD_COUNT(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_ptr_equal(result, model);
    }
    hd_model_release(model);
}

enum { SHARERS = 4, SIZES = 3 };

typedef struct sharer {
    hd_model *model;
    hd_tensor **inputs;
    pthread_barrier_t *start;
    int first;
    hd_tensor *outputs[SIZES];
} sharer;

static void *run_each_size(void *user) {
    sharer *s = user;
    hd_session *session;
    pthread_barrier_wait(s->start);
    if (hd_session_create(s->model, NULL, &session, NULL) != HD_OK)
        return NULL;
    for (int turn = s->first; turn < s->first + 2 * SIZES; turn++) {
        hd_tensor_release(s->outputs[turn % SIZES]);
        hd_session_run(session, &s->inputs[turn % SIZES], &s->outputs[turn % SIZES], NULL);
    }
    hd_session_release(session);
    return NULL;
}

/* They begin together on a model that has never run, so they pack its weights and fold its constants at once.
 */
static void threads_share_a_loaded_model(void **state) {
    (void)state;
    const char *path = onnx_file(
        18,
        "input x N,16,H,W; output y; random a 32,16,3,3; random b 32; random c 32,1,3,3; random d 16,32,1,1;"
        "random e 16,10; random f 10; Mul b,b variance; Conv x,a,b p pads=[1,1,1,1];"
        "BatchNormalization p,b,b,b,variance q; Relu q r; Conv r,c s group=32 strides=[2,2]; Conv s,d t;"
        "GlobalAveragePool t u; Flatten u v; Gemm v,e,f y");
    hd_tensor *inputs[SIZES] = {random_tensor(FLOATS(1, 16, 5, 5), 1), random_tensor(FLOATS(2, 16, 24, 24), 2),
                                random_tensor(FLOATS(5, 16, 9, 14), 3)};
    hd_context *context = test_context(2);
    hd_model *shared, *alone = load_model(path);
    assert_ok(hd_model_load(context, path, NULL, &shared, ERR));
    pthread_barrier_t start;
    pthread_t threads[SHARERS];
    sharer sharers[SHARERS];
    pthread_barrier_init(&start, NULL, SHARERS);
    for (int i = 0; i < SHARERS; i++) {
        sharers[i] = (sharer){shared, inputs, &start, .first = i};
        assert_int_equal(pthread_create(&threads[i], NULL, run_each_size, &sharers[i]), 0);
    }
    for (int i = 0; i < SHARERS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&start);
    for (int size = 0; size < SIZES; size++) {
        hd_tensor *want = run_model(alone, inputs[size]);
        for (int i = 0; i < SHARERS; i++) {
            assert_non_null(sharers[i].outputs[size]);
            assert_close(sharers[i].outputs[size], want, 0);
            hd_tensor_release(sharers[i].outputs[size]);
        }
        hd_tensor_release(want);
    }
    hd_model_release(alone);
    hd_model_release(shared);
    hd_context_release(context);
}

static void weights_that_are_lent_in_turn_are_followed(void **state) {
    (void)state;
    hd_model *model = new_model();
    hd_graph *graph = model->graph;
    hd_tensor *w = graph->values[hd_graph_find(graph, "w")].tensor, *other = random_tensor(FLOATS(1), 0);
    hd_graph_add_variable(graph, "other", other, HD_WEIGHT);
    hd_session *session;
    assert_ok(hd_session_create(model, NULL, &session, ERR));
    hd_tensor_lend(w);
    hd_tensor_take_back(w);
    hd_tensor_lend(other);
    assert_true(gives(session, 0, 1, 3));
    hd_tensor_take_back(other);
    ((float *)hd_tensor_lend(w))[3] = 1;
    assert_true(gives(session, 4, 1, 3));
    hd_tensor_take_back(w);
    hd_tensor_release(other);
    hd_session_release(session);
    hd_model_release(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_session_follows_its_weights),
        TEST(inner_values_are_reached_by_name),
        TEST(wrong_inputs_are_named),
        TEST(layers_are_described),
        TEST(threads_share_a_model),
        TEST(threads_share_a_loaded_model),
        TEST(weights_that_are_lent_in_turn_are_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
