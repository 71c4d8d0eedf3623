/* Results worked out by hand, and the messages for what does not fit. */
#include <math.h>

#include "graph/autodiff.h"
#include "graph/program.h"
#include "ops/compose.h"
#include "support/operations.h"
#include "support/values.h"

static void element_wise(void **state) {
    (void)state;
    GIVES(VALUES(SHAPE(2, 2), 9, 19, 8, 18), sub, NULL, REALS(10, 20), VALUES(SHAPE(2, 1), 1, 2));
    GIVES(REALS(0, 2, NAN), relu, NULL, REALS(-1, 2, NAN));
    GIVES(REALS(-5, 1, NAN), clip, NULL, REALS(-5, 2, NAN), NULL, SCALAR(1));
    GIVES(REALS(3, NAN), max, NULL, REALS(1, NAN), REALS(2, 0), SCALAR(3));
    GIVES(REALS(0, 0.5, 1), sigmoid, NULL, REALS(-1000, 0, 1000));
    GIVES(REALS(0, M_LN2, 1000), softplus, NULL, REALS(-1000, 0, 1000));
    GIVES(REALS(-0.15865525, 0.84134475), gelu, NULL, REALS(-1, 1));
    GIVES(REALS(-0.15880801, 0.84119199), gelu, HD_ATTRS(HD_TEXT("approximate", "tanh")), REALS(-1, 1));
    GIVES(REALS(0, 2, -2), round, NULL, REALS(0.5, 1.5, -2.5));
    REFUSES(HD_E_SHAPE, "2x3 and 4 do not broadcast", add, NULL, ANY(2, 3), ANY(4));
    REFUSES(HD_E_SHAPE, "cast them to one element type", add, NULL, REALS(1), INTS(1));
    REFUSES(HD_E_SHAPE, "C x 1", prelu, NULL, ANY(1, 3, 4), ANY(3));
}

static void integers_are_exact(void **state) {
    (void)state;
    GIVES(INTS(-3, 3, -0x1p63), div, NULL, INTS(-7, 7, -0x1p63), INTS(2, 2, -1));
    GIVES(INTS(1, -1, 0), mod, NULL, INTS(-7, 7, -0x1p63), INTS(2, -2, -1));
    hd_tensor *got = NULL;
    assert_ok(apply(&got, &hd_op_pow, NULL, INPUTS(INTS(3), INTS(39))));
    assert_int_equal(hd_get_integer(&got->view, 0), 4052555153018976267);
    hd_tensor_release(got);
    assert_ok(apply(&got, &hd_op_reduce_sum, NULL, INPUTS(INTS(0x1p60, 1))));
    assert_int_equal(hd_get_integer(&got->view, 0), ((int64_t)1 << 60) + 1);
    hd_tensor_release(got);
    REFUSES(HD_E_ARGUMENT, "divided by zero", div, NULL, INTS(1), INTS(0));
}

static void windows(void **state) {
    (void)state;
    GIVES(VALUES(SHAPE(1, 1, 2), 210.5, 432.5), conv, HD_ATTRS(LIST("pads", 1, 0), LIST("strides", 2)),
          VALUES(SHAPE(1, 1, 4), 1, 2, 3, 4), VALUES(SHAPE(1, 1, 3), 1, 10, 100), REALS(0.5));
    GIVES(VALUES(SHAPE(1, 1, 6), 1, 10, 102, 20, 200, 0), conv_transpose,
          HD_ATTRS(LIST("strides", 2), LIST("output_padding", 1)), VALUES(SHAPE(1, 1, 2), 1, 2),
          VALUES(SHAPE(1, 1, 3), 1, 10, 100));
    const hd_attr *ceiling = HD_ATTRS(LIST("kernel_shape", 3), LIST("strides", 2), LIST("pads", 1, 1),
                                      HD_INT("ceil_mode", 1), HD_INT("count_include_pad", 1));
    GIVES(VALUES(SHAPE(1, 1, 3), 1, 3, 2), average_pool, ceiling, VALUES(SHAPE(1, 1, 4), 1, 2, 3, 4));
    GIVES(VALUES(SHAPE(1, 1, 3), 1, 2, 0), max_pool_grad, HD_ATTRS(LIST("kernel_shape", 2)),
          VALUES(SHAPE(1, 1, 2), 1, 2), VALUES(SHAPE(1, 1, 3), 5, 5, 5));
    REFUSES(HD_E_SHAPE, "has 1 channels, but the weights (8x3x3x3) take 3", conv, NULL, ANY(1, 1, 5, 5),
            ANY(8, 3, 3, 3));
    REFUSES(HD_E_SHAPE, "give a larger input", conv, NULL, ANY(1, 1, 2), ANY(1, 1, 3));
    REFUSES(HD_E_ARGUMENT, "'strides' holds 0", conv, HD_ATTRS(LIST("strides", 0)), ANY(1, 1, 3), ANY(1, 1, 3));
    REFUSES(HD_E_SHAPE, "nothing but padding", max_pool, HD_ATTRS(LIST("kernel_shape", 2), LIST("pads", 2, 0)),
            ANY(1, 1, 3));
}

static void moving_data(void **state) {
    (void)state;
    GIVES(REALS(5, 3, 1), slice, NULL, REALS(1, 2, 3, 4, 5), INTS(-1), INTS(-0x1p63), NULL, INTS(-2));
    GIVES(REALS(3, 1), gather, NULL, REALS(1, 2, 3), INTS(-1, 0));
    GIVES(REALS(2, 3, 2, 1, 2, 3, 2), pad, HD_ATTRS(HD_TEXT("mode", "reflect")), REALS(1, 2, 3), INTS(3, 1));
    GIVES(REALS(3, 1, 2, 3, 1), pad, HD_ATTRS(HD_TEXT("mode", "wrap")), REALS(1, 2, 3), INTS(1, 1));
    GIVES(REALS(2, 3, 9), pad, NULL, REALS(1, 2, 3), INTS(-1, 1), SCALAR(9));
    GIVES(VALUES(SHAPE(2, 2), 1, 1, 2, 2), tile, NULL, VALUES(SHAPE(2, 1), 1, 2), INTS(1, 2));
    GIVES(VALUES(SHAPE(1, 2, 2, 2), 0, 2, 4, 6, 1, 3, 5, 7), depth_to_space, HD_ATTRS(HD_INT("blocksize", 2)),
          VALUES(SHAPE(1, 8, 1, 1), 0, 1, 2, 3, 4, 5, 6, 7));
    GIVES(REALS(0, 1, 3, 4), resize, HD_ATTRS(HD_TEXT("mode", "linear")), REALS(0, 4), NULL, REALS(2));
    GIVES(REALS(1, 1, 2, 2), resize, NULL, REALS(1, 2), NULL, NULL, INTS(4));
    hd_tensor *long_row = NULL;
    assert_ok(apply(&long_row, &hd_op_resize, NULL,
                    INPUTS(VALUES(SHAPE(2, 2), 1, 2, 3, 4), NULL, NULL, INTS(2, 1200))));
    for (int i = 0; i < 2400; i++)
        assert_int_equal(hd_get_integer(&long_row->view, i), 1 + i / 600);
    hd_tensor_release(long_row);
    GIVES(INTS(5, 3), range, NULL, INTS(5), INTS(1), INTS(-2));
    REFUSES(HD_E_SHAPE, "6 elements of 2x3 do not make the shape 4x?", reshape, NULL, ANY(2, 3), INTS(4, -1));
    REFUSES(HD_E_SHAPE, "2x3 and 3x3 cannot be joined", concat, NULL, ANY(2, 3), ANY(3, 3));
    REFUSES(HD_E_ARGUMENT, "index 3 is outside", gather, NULL, ANY(3), INTS(3));
    REFUSES(HD_E_ARGUMENT, "use nearest, linear or cubic", resize, HD_ATTRS(HD_TEXT("mode", "area")), ANY(2));
    REFUSES(HD_E_UNSUPPORTED, "17 dimensions", unsqueeze, NULL,
            ANY(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1), INTS(0, 1));
}

static void sums_and_losses(void **state) {
    (void)state;
    GIVES(REALS(21, 43), mat_mul, NULL, VALUES(SHAPE(2, 2), 1, 2, 3, 4), REALS(1, 10));
    GIVES(VALUES(SHAPE(1, 2), 2, 3), reduce_mean, NULL, VALUES(SHAPE(2, 2), 1, 2, 3, 4), INTS(0));
    GIVES(REALS(1000 + M_LN2), reduce_log_sum_exp, NULL, REALS(1000, 1000));
    GIVES(REALS(-INFINITY), reduce_max, NULL, ANY(0));
    GIVES(INTS(2), arg_max, HD_ATTRS(HD_INT("select_last_index", 1)), REALS(7, 1, 7));
    GIVES(REALS(0.5, 0.5, 0), softmax, NULL, REALS(1000, 1000, -INFINITY));
    GIVES(SCALAR(3.25), negative_log_likelihood_loss, HD_ATTRS(HD_INT("ignore_index", 9)),
          VALUES(SHAPE(3, 2), -1, -2, -3, -4, -5, -6), INTS(0, 1, 9), REALS(1, 3));
    GIVES(REALS(0.6, -0.8), lp_normalization, NULL, REALS(3, -4));
    GIVES(VALUES(SHAPE(1, 4, 1), -1, 2, -3, 5), group_normalization,
          HD_ATTRS(HD_INT("num_groups", 2), HD_REAL("epsilon", 0)), VALUES(SHAPE(1, 4, 1), 1, 3, 10, 20),
          REALS(1, 2, 3, 4), REALS(0, 0, 0, 1));
    REFUSES(HD_E_SHAPE, "2x3 cannot be multiplied by 4x5", gemm, NULL, ANY(2, 3), ANY(4, 5));
    REFUSES(HD_E_ARGUMENT, "label 10 is out of range for 10 classes", softmax_cross_entropy_loss, NULL,
            ANY(1, 10), INTS(10));
    REFUSES(HD_E_SHAPE, "no axis 2 in 2 dimensions", softmax, HD_ATTRS(HD_INT("axis", 2)), ANY(2, 2));
}

static hd_tensor *run_training(hd_recipe *recipe, void *user, hd_tensor *inputs[], int count) {
    hd_context *context = backend_context(&hd_reference_backend, 1);
    hd_program_spec spec = {recipe, user, (size_t)count, 1, .training = true};
    hd_program *program;
    hd_tensor *output;
    assert_ok(hd_program_create(context, &spec, &program, ERR));
    assert_ok(hd_program_run(program, inputs, &output, ERR));
    hd_program_destroy(program);
    hd_context_release(context);
    for (int i = 0; i < count; i++)
        hd_tensor_release(inputs[i]);
    return output;
}

static void batch_norm_recipe(hd_graph *graph, const hd_value in[], hd_value out[], void *user) {
    hd_tensor **running = user;
    hd_value mean = hd_graph_add_variable(graph, NULL, running[0], HD_STATISTIC);
    hd_value variance = hd_graph_add_variable(graph, NULL, running[1], HD_STATISTIC);
    out[0] = HD_APPLY(&graph->builder, batch_normalization, in[0], in[1], in[2], mean, variance);
}

static void training_updates_running_statistics(void **state) {
    (void)state;
    hd_tensor *got[] = {REALS(10), REALS(1), NULL};
    got[2] = run_training(batch_norm_recipe, got, INPUTS(VALUES(SHAPE(2, 1), 0, 4), REALS(3), REALS(1)));
    hd_tensor *wanted[] = {REALS(9.2), REALS(1.7), VALUES(SHAPE(2, 1), -2, 4)};
    for (int i = 0; i < 3; i++) {
        assert_close(got[i], wanted[i], 1e-5);
        hd_tensor_release(got[i]);
        hd_tensor_release(wanted[i]);
    }
}

static void dropout_recipe(hd_graph *graph, const hd_value in[], hd_value out[], void *user) {
    hd_builder *b = &graph->builder;
    b->random_state = in[0];
    hd_value ones = hd_b_full(b, user, 1);
    out[0] = HD_APPLY(b, dropout, ones, hd_b_scalar(b, HD_FLOAT32, 0.75));
}

static void dropout_follows_the_sample_and_the_step(void **state) {
    (void)state;
    hd_tensor *whole = run_training(dropout_recipe, &SHAPE(2, 2000), INPUTS(INTS(5, 7, 0)));
    hd_tensor *second = run_training(dropout_recipe, &SHAPE(1, 2000), INPUTS(INTS(5, 7, 1)));
    hd_tensor *later = run_training(dropout_recipe, &SHAPE(1, 2000), INPUTS(INTS(5, 8, 1)));
    const float *kept = hd_tensor_data(second);
    assert_memory_equal((const float *)hd_tensor_data(whole) + 2000, kept, 2000 * sizeof *kept);
    assert_memory_not_equal(hd_tensor_data(later), kept, 2000 * sizeof *kept);
    int count = 0;
    for (int i = 0; i < 2000; i++) {
        assert_true(kept[i] == 0 || kept[i] == 4);
        count += kept[i] != 0;
    }
    assert_in_range(count, 430, 570);
    hd_tensor_release(whole);
    hd_tensor_release(second);
    hd_tensor_release(later);
}

#define HALVES(...) HD_TYPE(HD_FLOAT16, __VA_ARGS__)
#define HALF(...) VECTOR(HD_FLOAT16, __VA_ARGS__)

static hd_tensor *filled(hd_type type, double value) {
    hd_tensor *tensor;
    assert_ok(hd_tensor_empty(&type, &tensor, ERR));
    for (int64_t i = 0; i < hd_type_count(&type); i++)
        hd_set_real(&tensor->view, i, value);
    return tensor;
}

static void short_types_do_not_overflow_on_the_way(void **state) {
    (void)state;
    GIVES(VALUES(HALVES(2, 1), -1, 1), batch_normalization, HD_ATTRS(HD_INT("training_mode", 1)),
          VALUES(HALVES(2, 1), -300, 300), HALF(1), HALF(0), HALF(0), HALF(1));
    GIVES(VALUES(HALVES(1, 1), 1. / 3), batch_normalization, HD_ATTRS(HD_REAL("epsilon", 0)),
          VALUES(HALVES(1, 1), 513), HALF(1), HALF(0), HALF(512), HALF(9));
    GIVES(HALF(40000), gelu, NULL, HALF(40000));
    GIVES(REALS(3e38), gelu, NULL, REALS(3e38));
    GIVES(HALF(40000), mean, NULL, HALF(40000), HALF(40000));
    GIVES(HALF(0.5, 0.5), lp_normalization, HD_ATTRS(HD_INT("p", 1)), HALF(60000, 60000));
    GIVES(VECTOR(HD_UINT8, 200), reduce_mean, NULL, filled(HD_TYPE(HD_UINT8, 300), 200));
    GIVES(VECTOR(HD_INT32, 0x1p30), reduce_mean, NULL, filled(HD_TYPE(HD_INT32, 4), 0x1p30));
    GIVES(VALUES(HALVES(1, 1, 1, 1), 1), roi_align, NULL, filled(HALVES(1, 1, 64, 64), 1),
          VALUES(HALVES(1, 4), 0, 0, 64, 64), INTS(0));
    GIVES(HALF(1, 1), resize, HD_ATTRS(HD_TEXT("mode", "linear"), HD_INT("antialias", 1)),
          filled(HALVES(6000), 1), NULL, NULL, INTS(2));
}

typedef struct differentiated {
    hd_operation is;
    int inputs;
} differentiated;

/* For the first input, with ones as the output's. */
static void gradient_recipe(hd_graph *graph, const hd_value in[], hd_value out[], void *user) {
    const differentiated *d = user;
    hd_value y = hd_b_apply(&graph->builder, d->is, in, d->inputs);
    hd_graph_gradients(graph, y, HD_NONE, in, 1, out);
}

static void gradient_is(hd_tensor *wanted, hd_operation is, hd_tensor *inputs[], int count) {
    hd_tensor *got = run_training(gradient_recipe, &(differentiated){is, count}, inputs, count);
    assert_int_equal(hd_tensor_dtype(got), hd_tensor_dtype(wanted));
    assert_close(got, wanted, 1e-6);
    hd_tensor_release(got);
    hd_tensor_release(wanted);
}

static void gradients_survive_the_extremes(void **state) {
    (void)state;
    const hd_type many = HD_TYPE(HD_INT64, 3000);
    gradient_is(HALF(3000), (hd_operation){&hd_op_gather, NULL}, INPUTS(HALF(1), filled(many, 0)));
    gradient_is(HALF(3000), (hd_operation){&hd_op_gather_elements, NULL}, INPUTS(HALF(1), filled(many, 0)));
    gradient_is(filled(HALVES(1 << 16), 0x1p-16), (hd_operation){&hd_op_reduce_max, NULL},
                INPUTS(filled(HALVES(1 << 16), 0)));
    gradient_is(HALF(1, 0), (hd_operation){&hd_op_gelu, HD_ATTRS(HD_TEXT("approximate", "tanh"))},
                INPUTS(HALF(300, -300)));
    gradient_is(REALS(0, 0), (hd_operation){&hd_op_mean_variance_normalization, HD_ATTRS(LIST("axes", 0))},
                INPUTS(REALS(3, 3)));
}

static void what_is_not_used_does_no_harm(void **state) {
    (void)state;
    GIVES(VALUES(SHAPE(1, 1), 6), gemm, HD_ATTRS(HD_REAL("beta", 0)), VALUES(SHAPE(1, 1), 2),
          VALUES(SHAPE(1, 1), 3), REALS(NAN));
    GIVES(VALUES(SHAPE(1, 1, 1, 1), 7), grid_sample, HD_ATTRS(HD_TEXT("padding_mode", "border")),
          VALUES(SHAPE(1, 1, 1, 2), 5, 7), VALUES(SHAPE(1, 1, 1, 2), INFINITY, 0));
    REFUSES(HD_E_ARGUMENT, "must be whole", gemm, HD_ATTRS(HD_REAL("alpha", 0.5)),
            filled(HD_TYPE(HD_INT64, 1, 1), 2), filled(HD_TYPE(HD_INT64, 1, 1), 2));
    REFUSES(HD_E_ARGUMENT, "twice", center_crop_pad, HD_ATTRS(LIST("axes", 0, 0)), ANY(2, 2), INTS(1, 3));
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(element_wise),
                                       TEST(integers_are_exact),
                                       TEST(short_types_do_not_overflow_on_the_way),
                                       TEST(gradients_survive_the_extremes),
                                       TEST(what_is_not_used_does_no_harm),
                                       TEST(windows),
                                       TEST(moving_data),
                                       TEST(sums_and_losses),
                                       TEST(training_updates_running_statistics),
                                       TEST(dropout_follows_the_sample_and_the_step)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
