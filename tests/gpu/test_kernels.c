/* The kernels other than the product, at the sizes and values that the records' small samples do not reach. */
#include <float.h>
#include <math.h>

#include "base/random.h"
#include "gpu/ops/walk.h"
#include "ops/fused_map.h"
#include "support/gpu_operations.h"
#include "tensor/element.h"

#define LIST(...) tensor_of(HD_TYPE(HD_INT64, HD_COUNT(((double[]){__VA_ARGS__}))), (double[]){__VA_ARGS__})

static bool is_brief; /* for a checker, which is slow */

static void check_within(double tolerance, const hd_op *op, const hd_attr *attrs, int outputs,
                         hd_tensor *const in[], size_t count) {
    operation o;
    write_operation(&o, op, attrs, outputs, in, count);
    for (o.layout = is_brief ? CHANNEL_LAST : CONTIGUOUS; o.layout <= (is_brief ? CHANNEL_LAST : SLICED);
         o.layout++)
        assert_gpu_agrees(&o, tolerance);
    release_operation(&o);
}

#define CHECK(op, attrs, outputs, ...) check_within(1e-5, &hd_op_##op, attrs, outputs, TENSORS(__VA_ARGS__))
#define CHECK_EXACT(op, attrs, outputs, ...) check_within(0, &hd_op_##op, attrs, outputs, TENSORS(__VA_ARGS__))

/* Whole numbers from `low` up to `high`. */
static hd_tensor *wholes(hd_type type, int64_t low, int64_t high) {
    hd_tensor *tensor;
    assert_ok(hd_tensor_empty(&type, &tensor, ERR));
    for (int64_t i = 0; i < hd_type_count(&type); i++)
        hd_set_integer(&tensor->view, i, low + hd_random_below((uint64_t)high, (uint64_t)i, high - low));
    return tensor;
}

static hd_tensor *shifted(hd_tensor *tensor, double shift) {
    for (int64_t i = 0; i < hd_tensor_count(tensor); i++)
        hd_set_real(&tensor->view, i, hd_get_real(&tensor->view, i) + shift);
    return tensor;
}

static void dividers_divide(void **state) {
    (void)state;
    for (uint64_t i = 0; i < 20000; i++) {
        int64_t divisor = 1 + (int64_t)(hd_random_bits(1, i) >> (33 + i % 31)) % INT32_MAX;
        hd_divider by = hd_gpu_divider(divisor);
        const int64_t multiple = INT32_MAX / divisor * divisor;
        const int64_t numbers[] = {0, divisor - 1, divisor, multiple - 1, multiple, INT32_MAX};
        for (size_t k = 0; k < HD_COUNT(numbers); k++) {
            uint32_t n = (uint32_t)numbers[k], high = (uint32_t)((uint64_t)n * by.multiplier >> 32);
            assert_int_equal((high + n) >> by.shift, n / divisor);
        }
    }
}

static void copies_turn_widen_and_have_any_rank(void **state) {
    (void)state;
    shared_gpu_context();
    CHECK_EXACT(copy, NULL, 1, FLOATS(2, 37, 5, 9));
    CHECK_EXACT(copy, NULL, 1, FLOATS(2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3));
    CHECK_EXACT(concat, NULL, 1, FLOATS(2, 8, 6), FLOATS(2, 4, 6), FLOATS(2, 2, 6));
    const hd_dtype dtypes[] = {HD_UINT8, HD_FLOAT16, HD_INT64};
    for (size_t i = 0; i < HD_COUNT(dtypes); i++)
        CHECK_EXACT(concat, NULL, 1, wholes(HD_TYPE(dtypes[i], 3, 16, 2), 0, 99),
                    wholes(HD_TYPE(dtypes[i], 3, 3, 2), 0, 9));
    operation reversed;
    write_operation(&reversed, &hd_op_copy, NULL, 1, TENSORS(FLOATS(2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2)));
    reversed.layout = PERMUTED;
    for (reversed.sample.key = 0; reversed.sample.key < (is_brief ? 1 : 4); reversed.sample.key++)
        assert_gpu_agrees(&reversed, 0);
    release_operation(&reversed);
}

static void long_folds_are_cut_into_parts(void **state) {
    (void)state;
    shared_gpu_context();
    int64_t many = is_brief ? 8500 : 70001;
    CHECK(reduce_sum, NULL, 1, shifted(FLOATS(many), 0.5));
    CHECK_EXACT(reduce_max, NULL, 1, FLOATS(many / 9, 3, 3), LIST(0, 2));
    CHECK_EXACT(reduce_sum, NULL, 1, wholes(HD_TYPE(HD_INT8, many), -100, 100));
    CHECK_EXACT(reduce_min, NULL, 1, wholes(HD_TYPE(HD_INT32, 50, 7), 5, 1000), LIST(0));
    for (int last = 0; last < 2; last++)
        CHECK_EXACT(arg_min, HD_ATTRS(HD_INT("axis", 1), HD_INT("select_last_index", last)), 1,
                    wholes(HD_TYPE(HD_FLOAT32, 2, 700), -9, 9));
    CHECK(log_softmax, HD_ATTRS(HD_INT("axis", 1)), 1, shifted(FLOATS(2, 1500), 100));
    CHECK(softmax_grad, HD_ATTRS(HD_INT("axis", 1)), 1, FLOATS(2, 40, 9), FLOATS(2, 40, 9));
}

static void normalisation_keeps_a_small_variance_beside_a_large_mean(void **state) {
    (void)state;
    shared_gpu_context();
    int64_t places = is_brief ? 4100 : 9001;
    check_within(1e-4, &hd_op_batch_moments, NULL, 2, TENSORS(shifted(FLOATS(2, 4, places), 1000)));
    int64_t some = is_brief ? 300 : places;
    CHECK(fused_batch_norm_grad, NULL, 3, FLOATS(2, 4, some), FLOATS(2, 4, some), FLOATS(4), FLOATS(4),
          shifted(FLOATS(4), 2), FLOATS(2, 4, some));
    CHECK(fused_scale, HD_ATTRS(HD_REAL("low", 0)), 1, FLOATS(2, 8, 70), FLOATS(8), FLOATS(8),
          FLOATS(2, 8, 70));
    const hd_attr *eight = HD_ATTRS(HD_INT("num_groups", 8));
    int64_t few = is_brief ? 5 : places;
    CHECK(group_normalize, eight, 1, FLOATS(3, 8, few), FLOATS(8), FLOATS(8));
    CHECK(group_normalize_grad, eight, 3, FLOATS(3, 8, few), FLOATS(8), FLOATS(3, 8, few));
    CHECK(fused_batch_norm_grad, NULL, 3, FLOATS(2, 12, few), FLOATS(2, 12, few), FLOATS(12), FLOATS(12),
          shifted(FLOATS(12), 2), FLOATS(12), FLOATS(12));
    if (is_brief)
        return;
    CHECK(batch_moments, NULL, 2, shifted(FLOATS(3, 260, 70), 1));
    const hd_attr *two = HD_ATTRS(HD_INT("num_groups", 2));
    CHECK(group_normalize, two, 1, FLOATS(2, 6, places), FLOATS(6), FLOATS(6));
    CHECK(group_normalize_grad, two, 3, FLOATS(2, 6, places), FLOATS(6), FLOATS(2, 6, places));
    CHECK(group_normalize_grad, NULL, 3, FLOATS(600, 70), FLOATS(70), FLOATS(600, 70));
}

static void scatters_take_their_updates_in_order(void **state) {
    (void)state;
    shared_gpu_context();
    int64_t picks = is_brief ? 530 : 2309;
    CHECK_EXACT(gather_grad, HD_ATTRS(INTS("input_shape", 50, 3)), 1, FLOATS(picks, 3),
                wholes(HD_TYPE(HD_INT32, picks), -50, 50));
    if (!is_brief)
        CHECK_EXACT(scatter_elements, NULL, 1, FLOATS(90, 3), wholes(HD_TYPE(HD_INT64, picks, 2), 0, 90),
                    FLOATS(picks, 2));
}

static void assert_refuses(const char *words, const hd_op *op, const hd_attr *attrs, hd_tensor *const in[],
                           size_t count) {
    operation o;
    write_operation(&o, op, attrs, 1, in, count);
    assert_true(gpu_takes(&o));
    hd_tensor *out[1];
    assert_refused(run_operation(shared_gpu_context(), &o, out, ERR), HD_E_ARGUMENT, words);
    release_operation(&o);
}

static hd_tensor *with_two_bad(int64_t count, int64_t first) {
    hd_tensor *indices = wholes(HD_TYPE(HD_INT64, count), 0, 4);
    hd_set_integer(&indices->view, count / 2, first);
    hd_set_integer(&indices->view, count - 1, 77);
    return indices;
}

static void the_first_bad_index_is_an_error(void **state) {
    (void)state;
    shared_gpu_context();
    const int64_t count = 5000, wraps_to_one = ((int64_t)1 << 32) + 1;
    assert_refuses("index 4294967297 is outside an axis of size 4", &hd_op_gather, NULL,
                   TENSORS(FLOATS(4), with_two_bad(count, wraps_to_one)));
    assert_refuses("index -5 is", &hd_op_gather_elements, NULL, TENSORS(FLOATS(4), with_two_bad(9, -5)));
    assert_refuses("index 4 is", &hd_op_scatter_elements, NULL,
                   TENSORS(FLOATS(4), with_two_bad(9, 4), FLOATS(9)));
    assert_refuses("index 4 is", &hd_op_gather_grad, HD_ATTRS(INTS("input_shape", 4)),
                   TENSORS(FLOATS(9), with_two_bad(9, 4)));
    assert_refuses("label -1 is out of range for 4 classes", &hd_op_label_loss, NULL,
                   TENSORS(FLOATS(9, 4), with_two_bad(9, -1)));
    assert_refuses(
        "label 77 is", &hd_op_label_loss_grad,
        HD_ATTRS(INTS("input_shape", 9, 4), HD_INT("ignore_index", -1), HD_TEXT("reduction", "none")),
        TENSORS(FLOATS(9), with_two_bad(9, -1)));
    CHECK(label_loss, HD_ATTRS(HD_INT("ignore_index", 2)), 1, shifted(FLOATS(2, 3, count / 2), 1),
          wholes(HD_TYPE(HD_INT32, 2, count / 2), 0, 3));
    CHECK(label_loss, HD_ATTRS(HD_INT("ignore_index", 0)), 1, FLOATS(3, 2), LIST(0, 0, 0));
}

static void integers_divide_as_on_the_cpu(void **state) {
    (void)state;
    shared_gpu_context();
#define DIVIDENDS tensor_of(HD_TYPE(HD_INT64, 6, 1), (double[]){7, -7, 0, 6, -0x1p63, 0x1p62})
    CHECK_EXACT(div, NULL, 1, DIVIDENDS, LIST(2, -2, -1, 3));
    CHECK_EXACT(floor_div, NULL, 1, DIVIDENDS, LIST(2, -2, -1, 0));
    CHECK_EXACT(mod, NULL, 1, DIVIDENDS, LIST(3, -3, -1, 0));
    CHECK_EXACT(mod, HD_ATTRS(HD_INT("fmod", 1)), 1, DIVIDENDS, LIST(3, -3, -1, 0));
    assert_refuses("divided by zero", &hd_op_div, NULL, TENSORS(DIVIDENDS, LIST(2, 0, 1)));
}

static void masks_integers_and_fractions_are_those_of_the_cpu(void **state) {
    (void)state;
    shared_gpu_context();
    const hd_attr shape = INTS("shape", 3, is_brief ? 30 : 20000);
    CHECK_EXACT(dropout_mask, HD_ATTRS(shape, HD_REAL("ratio", 0.3)), 1, LIST(5, 6, 7));
    CHECK_EXACT(uniform_draws, HD_ATTRS(shape, HD_INT("stream", 2)), 1, LIST(5, 6, 7));
    CHECK_EXACT(integer_draws, HD_ATTRS(shape, HD_INT("dtype", HD_INT64), HD_INT("high", INT64_MAX / 3 * 2)), 1,
                LIST(5, 6, 7));
    check_within(3e-7, &hd_op_normal_draws, HD_ATTRS(shape), 1, TENSORS(LIST(5, 6, 7)));
}

static const double awkward[] = {0,    -0.0, 1,     -1,      2,        -2,       3,         -3,
                                 0.5,  -0.5, 17,    -17,     1e-40,    -1e-40,   FLT_MIN,   88.7,
                                 -103, 1e10, -1e10, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};
enum { AWKWARD = HD_COUNT(awkward) };

/* Every pair of awkward values, and then numbers of every size, most of them moderate. */
static hd_tensor *arguments(int operand, int64_t count) {
    hd_tensor *x = FLOATS(count);
    for (int64_t i = 0; i < count; i++) {
        int exponent = (int)(i % 4 || operand ? hd_random_below(7, (uint64_t)i, 12) - 5
                                              : hd_random_below(8, (uint64_t)i, 270) - 142);
        double drawn = ldexp(2 * hd_random_uniform((uint64_t)operand, (uint64_t)i) - 1, exponent);
        hd_set_real(&x->view, i,
                    i < (int64_t)AWKWARD * AWKWARD ? awkward[operand ? i / AWKWARD : i % AWKWARD] : drawn);
    }
    return x;
}

/* Unlike other tests' tolerances, this one is relative to each result. */
static void assert_within_ulps(const hd_op *op, double ulps) {
    int64_t count = is_brief ? AWKWARD : 40000;
    operation o;
    write_operation(&o, op, NULL, 1,
                    (hd_tensor *[]){arguments(0, count), op->min_inputs > 1 ? arguments(1, count) : NULL},
                    (size_t)op->min_inputs);
    hd_context *judge = backend_context(&hd_reference_backend, 1);
    hd_tensor *got, *want;
    assert_true(gpu_takes(&o));
    assert_ok(run_operation(shared_gpu_context(), &o, &got, ERR));
    assert_ok(run_operation(judge, &o, &want, ERR));
    for (int64_t i = 0; i < count; i++) {
        double a = hd_get_real(&got->view, i), b = hd_get_real(&want->view, i);
        double x = hd_get_real(&o.in[0]->view, i), y = op->min_inputs > 1 ? hd_get_real(&o.in[1]->view, i) : 0;
        double allowed =
            (ulps + (op == &hd_op_pow ? fmin(fabs(y), 128) : 0)) * FLT_EPSILON * fmax(fabs(b), FLT_MIN);
        if (isfinite(b) ? !(fabs(a - b) <= allowed) : isnan(b) ? !isnan(a) : a != b)
            fail_msg("%s of %.9g and %.9g is %.9g, not %.9g", op->name, x, y, a, b);
    }
    hd_tensor_release(got);
    hd_tensor_release(want);
    hd_context_release(judge);
    release_operation(&o);
}

static void functions_are_accurate_over_the_whole_range(void **state) {
    (void)state;
    shared_gpu_context();
    const hd_op *const close[] = {&hd_op_exp,      &hd_op_expm1, &hd_op_log,  &hd_op_log1p,
                                  &hd_op_log2,     &hd_op_log10, &hd_op_tanh, &hd_op_sigmoid,
                                  &hd_op_softplus, &hd_op_elu,   &hd_op_sin,  &hd_op_cos,
                                  &hd_op_erf,      &hd_op_pow,   &hd_op_div,  &hd_op_sqrt};
    const hd_op *const exact[] = {&hd_op_max,   &hd_op_min,  &hd_op_relu,  &hd_op_relu_grad, &hd_op_sign,
                                  &hd_op_round, &hd_op_less, &hd_op_equal, &hd_op_is_inf,    &hd_op_is_nan};
    for (size_t i = 0; i < HD_COUNT(close); i++)
        assert_within_ulps(close[i], 4);
    for (size_t i = 0; i < HD_COUNT(exact); i++)
        assert_within_ulps(exact[i], 0);
    const hd_dtype dtypes[] = {HD_BOOL, HD_UINT8, HD_INT16, HD_INT32, HD_UINT32, HD_INT64};
    for (size_t i = 0; i < HD_COUNT(dtypes); i++)
        CHECK_EXACT(cast, HD_ATTRS(HD_INT("to", dtypes[i])), 1, arguments(0, AWKWARD));
    CHECK_EXACT(arg_max, NULL, 1, arguments(0, AWKWARD + 5));
    CHECK_EXACT(max_pool, HD_ATTRS(INTS("kernel_shape", 2)), 2,
                tensor_of(HD_TYPE(HD_FLOAT32, 1, 1, AWKWARD), awkward));
}

/* Each step reads any earlier values, so that registers are kept and used again. */
static void random_chains_give_what_their_steps_do(void **state) {
    (void)state;
    shared_gpu_context();
    const hd_op *const ops[] = {&hd_op_add,  &hd_op_sub,  &hd_op_max,
                                &hd_op_tanh, &hd_op_clip, &hd_op_leaky_relu};
    int taken = 0, chains = is_brief ? 3 : 60;
    for (uint64_t seed = 0; seed < (uint64_t)chains; seed++) {
        hd_map_program program = {0};
        for (int step = 0, inputs = 4; step < 4 + (int)seed % 17; step++) {
            uint64_t key = hd_random_bits(seed, (uint64_t)step);
            const hd_op *op = ops[key % HD_COUNT(ops)];
            int operands[] = {inputs + step - 1, (int)hd_random_below(key, 1, inputs + step),
                              (int)hd_random_below(key, 2, inputs + step)};
            if (op == &hd_op_clip)
                operands[1 + seed % 2] = HD_MAP_ABSENT, operands[2 - seed % 2] = 2;
            hd_map_program_add(&program, &(hd_operation){op, NULL}, operands, (int)hd_min(op->max_inputs, 3));
        }
        operation o;
        write_operation(&o, &hd_op_fused_map, HD_MAP_PROGRAM_ATTRS(&program), 1,
                        TENSORS(FLOATS(3, 1, 1), FLOATS(8), FLOATS(1), FLOATS(3, 5, 8)));
        if (gpu_takes(&o)) {
            assert_gpu_agrees(&o, 1e-4);
            taken++;
        }
        release_operation(&o);
    }
    assert_true(taken > chains * 2 / 3);
}

int main(int argc, char **argv) {
    (void)argv;
    is_brief = argc > 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dividers_divide),
        cmocka_unit_test(copies_turn_widen_and_have_any_rank),
        cmocka_unit_test(long_folds_are_cut_into_parts),
        cmocka_unit_test(normalisation_keeps_a_small_variance_beside_a_large_mean),
        cmocka_unit_test(scatters_take_their_updates_in_order),
        cmocka_unit_test(the_first_bad_index_is_an_error),
        cmocka_unit_test(integers_divide_as_on_the_cpu),
        cmocka_unit_test(masks_integers_and_fractions_are_those_of_the_cpu),
        cmocka_unit_test(functions_are_accurate_over_the_whole_range),
        cmocka_unit_test(random_chains_give_what_their_steps_do),
    };
    return cmocka_run_group_tests(tests, NULL, close_shared_gpu);
}
