/* The tuned kernels against the reference, at sizes that cross their blocks, parts and tasks. tests/ops covers
 * small shapes of every operator. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "graph/autodiff.h"
#include "graph/evaluate.h"
#include "ops/compose.h"
#include "support/recipes.h"

#define FLOATS(...) HD_TYPE(HD_FLOAT32, __VA_ARGS__)

typedef struct use {
    hd_operation is;
    int inputs;
    bool constant_weights; /* the second input is a constant of this type */
    hd_type weights;
    int fastest_axis; /* of the first input; 0 leaves it in C order */
} use;

/* The same values, seen through a view on memory in which this axis varies fastest. */
static hd_value with_axis_fastest(hd_builder *b, hd_value x, int axis) {
    int rank = hd_b_type(b, x).rank;
    int64_t there[HD_MAX_RANK], back[HD_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        there[i] = i + 1 < rank ? i + (i >= axis) : axis;
        back[there[i]] = i;
    }
    x = HD_APPLY(b, copy, HD_APPLY_WITH(b, transpose, HD_ATTRS(HD_INTS("perm", there, rank)), x));
    return HD_APPLY_WITH(b, transpose, HD_ATTRS(HD_INTS("perm", back, rank)), x);
}

/* The result, and the gradient of each input. */
static void with_gradients(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    const use *u = user;
    hd_builder *b = &graph->builder;
    hd_value in[MOST_RECIPE_VALUES];
    memcpy(in, inputs, (size_t)u->inputs * sizeof *in);
    if (u->fastest_axis)
        in[0] = with_axis_fastest(b, in[0], u->fastest_axis);
    if (u->constant_weights)
        in[1] = random_constant(graph, u->weights, 9);
    outputs[0] = hd_b_apply(b, u->is, in, u->inputs + u->constant_weights);
    if (!hd_b_ok(b))
        return;
    /* With a trace of the result in it, so that the backward pass is not folded away. */
    hd_value dy = HD_APPLY(b, add, random_constant(graph, hd_b_type(b, outputs[0]), 7),
                           hd_b_scale(b, outputs[0], 0x1p-60));
    hd_graph_gradients(graph, outputs[0], dy, inputs, (size_t)u->inputs, outputs + 1);
}

static void check(use u, const hd_type types[]) {
    hd_tensor *inputs[MOST_RECIPE_VALUES];
    for (int i = 0; i < u.inputs; i++)
        inputs[i] = random_tensor(types[i], (uint64_t)i);
    hd_program_spec spec = {with_gradients, &u, (size_t)u.inputs, (size_t)u.inputs + 1, .training = true};
    assert_back_ends_agree(&spec, inputs, 1e-5);
}

typedef struct draws {
    uint64_t seed, count;
} draws;

static int64_t draw(draws *d, int64_t low, int64_t high) {
    return low + hd_random_below(d->seed, d->count++, high - low + 1);
}

/* `in` and `out` are the channels of one group. */
static void check_random_geometry(draws *d, int rank, int64_t groups, int64_t in, int64_t out) {
    bool transposed = d->seed % 2, constant = d->seed % 3 == 0;
    hd_type types[2] = {FLOATS(draw(d, 1, 2), groups * in),
                        FLOATS(groups * (transposed ? in : out), transposed ? out : in)};
    int64_t strides[3], dilations[3], pads[6];
    for (int i = 0; i < rank; i++) {
        int64_t kernel = draw(d, 1, 5 - rank + (rank == 3));
        strides[i] = d->seed % 7 < 2 ? 1 : draw(d, 1, 3);
        dilations[i] = draw(d, 1, 2);
        pads[i] = draw(d, 0, transposed ? kernel / 2 : 3);
        pads[rank + i] = draw(d, 0, transposed ? (kernel - 1) / 2 : 2);
        types[0].dims[types[0].rank++] =
            (transposed ? 0 : (kernel - 1) * dilations[i]) + draw(d, 1, 18 / rank / rank + 1);
        types[1].dims[types[1].rank++] = kernel;
    }
    const hd_attr *attrs = HD_ATTRS(HD_INT("group", groups), HD_INTS("strides", strides, rank),
                                    HD_INTS("dilations", dilations, rank), HD_INTS("pads", pads, 2 * rank));
    check((use){{transposed ? &hd_op_conv_transpose : &hd_op_conv, attrs},
                constant ? 1 : 2,
                constant,
                types[1],
                (int)draw(d, 0, 1)},
          types);
}

static void convolutions_of_random_geometry(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 120; seed++) {
        draws d = {seed, 0};
        int rank = (int)draw(&d, 1, 3);
        int64_t groups = draw(&d, 1, 2), in = draw(&d, 1, 24 / rank), out = draw(&d, 1, 36 / rank);
        check_random_geometry(&d, rank, groups, in, out);
    }
}

static void depthwise_and_narrow_groups(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 70; seed++) {
        draws d = {seed, 0};
        int64_t channels = (int64_t)1 << seed % 5, groups = draw(&d, 1, 2 + 36 / channels);
        check_random_geometry(&d, (int)draw(&d, 1, channels > 4 ? 2 : 3), groups, channels, channels);
    }
}

/* Each side's padding and each stride, on rows from two pixels to more than one block. */
static void sliding_depthwise_windows(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 64; seed++) {
        draws d = {seed, 0};
        int64_t pads[4], strides[] = {1 + (int64_t)(seed >> 4 & 1), 1 + (int64_t)(seed >> 5)};
        for (int i = 0; i < 4; i++)
            pads[i] = (int64_t)(seed >> i & 1);
        int64_t channels = draw(&d, 2, 20), height = draw(&d, 3 - pads[0] - pads[2], 5);
        int64_t width = draw(&d, 3 - pads[1] - pads[3], draw(&d, 0, 2) ? 6 : 70);
        hd_operation is = {&hd_op_conv, HD_ATTRS(HD_INTS("pads", pads, 4), HD_INTS("strides", strides, 2),
                                                 HD_INT("group", channels))};
        check((use){is, .inputs = 3},
              (hd_type[]){FLOATS(2, channels, height, width), FLOATS(channels, 1, 3, 3), FLOATS(channels)});
    }
}

/* Rows that end in each part of a tile, and more of them than one band. */
static void large_depthwise_windows(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 48; seed++) {
        draws d = {seed, 0};
        const int64_t taps = seed % 3 ? 5 : 7;
        int64_t pads[4], strides[] = {draw(&d, 1, 3), 1 + (seed % 4 == 3)};
        for (int i = 0; i < 4; i++)
            pads[i] = hd_min(draw(&d, 0, taps), taps / 2);
        int64_t channels = draw(&d, 2, 20), height = draw(&d, taps - pads[0] - pads[2], 14);
        int64_t width = taps - pads[1] - pads[3] + (int64_t)seed / 2;
        hd_operation is = {&hd_op_conv, HD_ATTRS(HD_INTS("pads", pads, 4), HD_INTS("strides", strides, 2),
                                                 HD_INT("group", channels))};
        check((use){is, .inputs = 3}, (hd_type[]){FLOATS(2, channels, height, width),
                                                  FLOATS(channels, 1, taps, taps), FLOATS(channels)});
    }
}

/* With as much dilation as stride, a phase has all the taps, and here only one result. */
static void depthwise_phases_of_one_pixel(void **state) {
    (void)state;
    for (int64_t taps = 3; taps <= 7; taps += 2) {
        const int64_t twos[] = {2, 2}, before = 2 * taps - 3, pads[] = {before, before, before + 1, before + 1};
        hd_operation is = {&hd_op_conv_transpose,
                           HD_ATTRS(HD_INTS("pads", pads, 4), HD_INTS("strides", twos, 2),
                                    HD_INTS("dilations", twos, 2), HD_INT("group", 8))};
        check((use){is, .inputs = 2}, (hd_type[]){FLOATS(1, 8, taps, taps), FLOATS(8, 1, taps, taps)});
    }
}

/* These are copied into blocks first, the last of which is not full. */
static void many_planes_for_many_targets(void **state) {
    (void)state;
    check((use){{&hd_op_conv, NULL}, .inputs = 2}, (hd_type[]){FLOATS(2, 67, 3, 5), FLOATS(131, 67, 1, 1)});
    check((use){{&hd_op_conv_transpose, HD_ATTRS(HD_INTS("strides", ((int64_t[]){3, 2}), 2))}, .inputs = 2},
          (hd_type[]){FLOATS(1, 67, 2, 3), FLOATS(67, 131, 2, 2)});
}

/* Few inputs make few targets for the input's gradient. */
static void few_channels_on_one_side(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 70; seed++) {
        draws d = {seed, 0};
        int64_t few = draw(&d, 1, 5), many = draw(&d, 14, 70);
        check_random_geometry(&d, (int)draw(&d, 1, 3), 1, seed % 4 < 3 ? many : few, seed % 4 < 3 ? few : many);
    }
}

static void convolutions_that_span_blocks_and_parts(void **state) {
    (void)state;
    hd_operation padded = {&hd_op_conv, HD_ATTRS(HD_INTS("pads", ((int64_t[]){1, 1, 1, 1}), 4))};
    check((use){padded, .inputs = 3}, (hd_type[]){FLOATS(5, 3, 31, 33), FLOATS(17, 3, 3, 3), FLOATS(17)});
    check((use){padded, .inputs = 3}, (hd_type[]){FLOATS(1, 130, 5, 4), FLOATS(35, 130, 3, 3), FLOATS(35)});
    check((use){{&hd_op_conv, NULL}, .inputs = 2, .fastest_axis = 1},
          (hd_type[]){FLOATS(1, 21, 13, 14), FLOATS(270, 21, 1, 1)});
    hd_operation depthwise = {&hd_op_conv,
                              HD_ATTRS(HD_INTS("pads", ((int64_t[]){1, 1, 1, 1}), 4), HD_INT("group", 43))};
    check((use){depthwise, .inputs = 3}, (hd_type[]){FLOATS(2, 43, 35, 19), FLOATS(43, 1, 3, 3), FLOATS(43)});
}

/* Says whether the cost model chose it for any pass. */
static bool check_winograd(hd_operation is, const hd_type types[], bool constant) {
    use u = {is, constant ? 1 : 2, constant, types[1], 1};
    hd_tensor *inputs[] = {random_tensor(types[0], 0), constant ? NULL : random_tensor(types[1], 1)};
    hd_program_spec spec = {with_gradients, &u, (size_t)u.inputs, (size_t)u.inputs + 1, .training = true};
    hd_context *context = test_context(1);
    bool chosen = strstr(planned_kernels(context, &spec, inputs), "winograd");
    hd_context_release(context);
    assert_ok(hd_context_create(&(hd_context_options){sizeof(hd_context_options), .direct_convolution = 1},
                                &context, ERR));
    assert_null(strstr(planned_kernels(context, &spec, inputs), "winograd"));
    hd_context_release(context);
    assert_agrees_with("direct", &spec, inputs, 1e-4);
    return chosen;
}

/* The direct kernels judge these, because the reference would take minutes. */
static void winograd_of_random_geometry(void **state) {
    (void)state;
    int chosen = 0;
    for (uint64_t seed = 0; seed < 36; seed++) {
        draws d = {seed, 0};
        int rank = (int)(seed % 3) + 1;
        hd_type types[2] = {FLOATS(draw(&d, 2, 3), draw(&d, 57, 80)), FLOATS(0, draw(&d, 57, 80))};
        types[1].dims[0] = types[1].dims[1];
        types[1].dims[seed % 2 == 0] = types[0].dims[1];
        int64_t pads[6];
        for (int i = 0; i < rank; i++) {
            int64_t kernel = draw(&d, i == (int)(seed / 3) % rank ? 3 : 1, rank < 3 ? 7 : 5);
            pads[i] = draw(&d, 0, kernel / 2 + 1);
            pads[rank + i] = draw(&d, 0, kernel / 2 + 1);
            types[0].dims[types[0].rank++] =
                kernel + 2 + draw(&d, 1, 2) * (rank == 1 ? 101 : 9 / (rank * rank - 3));
            types[1].dims[types[1].rank++] = kernel;
        }
        chosen += check_winograd((hd_operation){seed % 2 ? &hd_op_conv_transpose : &hd_op_conv,
                                                HD_ATTRS(HD_INTS("pads", pads, 2 * rank))},
                                 types, seed % 5 == 0);
    }
    assert_in_range(chosen, 30, 36);
}

static void winograd_in_every_schedule(void **state) {
    (void)state;
    hd_operation padded = {&hd_op_conv, HD_ATTRS(HD_INTS("pads", ((int64_t[]){1, 1, 1, 1}), 4))};
    assert_true(check_winograd(padded, (hd_type[]){FLOATS(5, 35, 57, 61), FLOATS(41, 35, 3, 3)}, false));
    assert_true(check_winograd(padded, (hd_type[]){FLOATS(70, 290, 7, 7), FLOATS(150, 290, 3, 3)}, false));
    assert_true(check_winograd(padded, (hd_type[]){FLOATS(1, 270, 14, 15), FLOATS(100, 270, 3, 3)}, true));
    hd_operation grouped = {&hd_op_conv,
                            HD_ATTRS(HD_INTS("pads", ((int64_t[]){1, 1, 1, 1}), 4), HD_INT("group", 2))};
    assert_true(check_winograd(grouped, (hd_type[]){FLOATS(3, 114, 37, 31), FLOATS(118, 57, 3, 3)}, false));
    assert_true(check_winograd(grouped, (hd_type[]){FLOATS(6, 380, 13, 13), FLOATS(250, 190, 3, 3)}, false));
    assert_true(check_winograd(grouped, (hd_type[]){FLOATS(1, 250, 14, 15), FLOATS(120, 125, 3, 3)}, true));
    hd_operation narrow = {&hd_op_conv,
                           HD_ATTRS(HD_INTS("pads", ((int64_t[]){1, 1, 1, 1}), 4), HD_INT("group", 5))};
    assert_true(check_winograd(narrow, (hd_type[]){FLOATS(2, 115, 27, 30), FLOATS(135, 23, 3, 3)}, true));
    assert_false(check_winograd(narrow, (hd_type[]){FLOATS(1, 115, 13, 14), FLOATS(135, 23, 3, 3)}, false));
    hd_operation mostly_padding = {&hd_op_conv,
                                   HD_ATTRS(HD_INTS("pads", ((int64_t[]){2, 11, 1, 0, 1, 12}), 6))};
    assert_true(
        check_winograd(mostly_padding, (hd_type[]){FLOATS(2, 40, 2, 3, 4), FLOATS(48, 40, 1, 3, 3)}, false));
}

static void matrix_products(void **state) {
    (void)state;
    const hd_type pairs[][2] = {
        {FLOATS(1, 2100), FLOATS(2100, 19)}, {FLOATS(151, 330), FLOATS(330, 33)},
        {FLOATS(7, 40), FLOATS(40, 300)},    {FLOATS(3, 1, 9, 20), FLOATS(4, 20, 17)},
        {FLOATS(5000), FLOATS(5000)},        {FLOATS(2, 13, 30), FLOATS(30)},
        {FLOATS(30), FLOATS(3, 30, 11)},     {FLOATS(2, 90, 11), FLOATS(11, 8)},
    };
    for (size_t i = 0; i < HD_COUNT(pairs); i++) {
        check((use){{&hd_op_mat_mul, NULL}, .inputs = 2}, pairs[i]);
        check((use){{&hd_op_mat_mul, NULL}, 1, true, pairs[i][1], 0}, pairs[i]);
    }
    hd_operation linear = {&hd_op_gemm, HD_ATTRS(HD_INT("transB", 1))};
    check((use){linear, .inputs = 3}, (hd_type[]){FLOATS(150, 70), FLOATS(45, 70), FLOATS(45)});
}

static void pooling_of_random_geometry(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 120; seed++) {
        draws d = {seed, 0};
        int rank = (int)draw(&d, 1, 3);
        hd_type x = FLOATS(draw(&d, 1, 3), draw(&d, 1, 40));
        int64_t kernel[3], strides[3], dilations[3], pads[6];
        for (int i = 0; i < rank; i++) {
            kernel[i] = draw(&d, 1, 3);
            strides[i] = seed % 3 ? draw(&d, 1, 3) : kernel[i];
            dilations[i] = seed % 3 ? draw(&d, 1, 2) : 1;
            pads[i] = draw(&d, 0, kernel[i] - 1);
            pads[rank + i] = draw(&d, 0, kernel[i] - 1);
            x.dims[x.rank++] =
                (kernel[i] - 1) * dilations[i] + draw(&d, 1, 45 / rank / rank + (rank == 2) * 15);
        }
        const hd_attr *attrs =
            HD_ATTRS(HD_INT("count_include_pad", seed % 4 == 1), HD_INTS("kernel_shape", kernel, rank),
                     HD_INTS("strides", strides, rank), HD_INTS("dilations", dilations, rank),
                     HD_INTS("pads", pads, 2 * rank), HD_INT("ceil_mode", draw(&d, 0, 1)));
        check((use){seed % 2 ? (hd_operation){&hd_op_average_pool, attrs}
                             : (hd_operation){&hd_op_max_pool, attrs + 1},
                    .inputs = 1},
              &x);
    }
}

static void normalise_far_from_zero(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    (void)user;
    hd_builder *b = &graph->builder;
    hd_b_emit(b, (hd_operation){&hd_op_batch_moments, NULL}, HD_VALUES(hd_b_shift(b, inputs[0], 1000)), outputs,
              2);
}

static void batch_statistics(void **state) {
    (void)state;
    hd_tensor *x = random_tensor(FLOATS(9, 21, 23, 25), 0);
    assert_back_ends_agree(&(hd_program_spec){normalise_far_from_zero, .input_count = 1, .output_count = 2}, &x,
                           1e-5);
}

static void sum_over_axes(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    hd_builder *b = &graph->builder;
    int64_t axes[4], set = *(int64_t *)user;
    int count = 0;
    for (int axis = 0; axis < 4; axis++)
        if ((set >> axis) & 1)
            axes[count++] = axis;
    hd_value x = HD_APPLY(b, abs, set & 16 ? with_axis_fastest(b, inputs[0], 1) : inputs[0]);
    outputs[0] =
        HD_APPLY_WITH(b, reduce_sum, HD_ATTRS(HD_INT("keepdims", set % 3 == 0)), x, hd_b_ints(b, axes, count));
}

static void sums_over_every_set_of_axes(void **state) {
    (void)state;
    for (int64_t set = 0; set < 32; set++) {
        hd_tensor *x = random_tensor(FLOATS(3, 19, 37, 29), 0);
        assert_back_ends_agree(&(hd_program_spec){sum_over_axes, &set, 1, .output_count = 1}, &x, 1e-6);
    }
}

static void layouts_and_broadcasts(void **state) {
    (void)state;
    const hd_type x = FLOATS(2, 27, 25, 41),
                  others[] = {x, FLOATS(27, 1, 1), FLOATS(2, 1, 25, 41), FLOATS(41), FLOATS(1)};
    for (int axis = 0; axis < 3; axis++) {
        for (size_t i = 0; i < HD_COUNT(others); i++)
            check((use){{&hd_op_prelu, NULL}, .inputs = 2, .fastest_axis = axis}, (hd_type[]){x, others[i]});
        hd_operation join = {&hd_op_concat, HD_ATTRS(HD_INT("axis", 1))};
        check((use){join, .inputs = 3, .fastest_axis = axis},
              (hd_type[]){x, FLOATS(2, 1, 25, 41), FLOATS(2, 9, 25, 41)});
        check((use){{&hd_op_log_softmax, HD_ATTRS(HD_INT("axis", axis))}, .inputs = 1, .fastest_axis = 1}, &x);
    }
}

static void softmax_of_short_rows(void **state) {
    (void)state;
    for (int64_t columns = 1; columns <= 17; columns++)
        check((use){{columns % 2 ? &hd_op_softmax : &hd_op_log_softmax, NULL}, .inputs = 1},
              &FLOATS(29 + columns, columns));
}

/* SiLU, a gate on another value, and a sigmoid that is also read elsewhere, from -120 to 120. */
static void gates(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    (void)user;
    hd_builder *b = &graph->builder;
    hd_value wide = hd_b_scale(b, inputs[0], 120), shared = HD_APPLY(b, sigmoid, inputs[1]);
    outputs[0] = HD_APPLY(b, mul, inputs[0], HD_APPLY(b, sigmoid, inputs[0]));
    outputs[1] = HD_APPLY(b, mul, HD_APPLY(b, sigmoid, wide), inputs[1]);
    outputs[2] = HD_APPLY(b, add, HD_APPLY(b, mul, shared, inputs[0]), shared);
}

static void products_with_a_sigmoid(void **state) {
    (void)state;
    hd_tensor *inputs[] = {random_tensor(FLOATS(5003), 0), random_tensor(FLOATS(5003), 1)};
    assert_back_ends_agree(&(hd_program_spec){gates, .input_count = 2, .output_count = 3}, inputs, 1e-6);
}

static double logistic(double x) {
    return 1 / (1 + exp(-x));
}

static void transcendental_functions_are_close_everywhere(void **state) {
    (void)state;
    enum { POINTS = 40000 };
    const struct {
        const hd_op *op;
        double (*exact)(double);
    } functions[] = {{&hd_op_exp, exp}, {&hd_op_tanh, tanh}, {&hd_op_erf, erf}, {&hd_op_sigmoid, logistic}};
    const float special[] = {0, INFINITY, -INFINITY, NAN, FLT_MAX, -FLT_MAX, 88.7F, 88.8F, -103};
    hd_tensor *x = random_tensor(FLOATS(POINTS), 0), *y;
    float *points = hd_view_data(&x->view);
    for (int i = 0; i < POINTS; i++)
        points[i] = i < (int)HD_COUNT(special) ? special[i] : ldexpf(points[i], 7 - i % 24);
    for (size_t run = 0; run < 2 * HD_COUNT(functions); run++) {
        hd_context *context = context_with_kernels(run % 2 ? "portable" : NULL, 1);
        assert_ok(hd_evaluate(context, (hd_operation){functions[run / 2].op, NULL}, &x, 1, &y, 1, ERR));
        for (int i = 0; i < POINTS; i++) {
            double want = (float)functions[run / 2].exact(points[i]), got = hd_get_real(&y->view, i);
            if (got != want && !(isnan(got) && isnan(want)) &&
                !(fabs(got - want) <= 6 * FLT_EPSILON * fabs(want) + 0x1p-148))
                fail_msg("%s(%.9g) is %.9g, not %.9g", functions[run / 2].op->name, points[i], got, want);
        }
        hd_tensor_release(y);
        hd_context_release(context);
    }
    hd_tensor_release(x);
}

static void relu_and_pool_a_convolution(hd_graph *graph, const hd_value inputs[], hd_value outputs[],
                                        void *user) {
    (void)user;
    hd_builder *b = &graph->builder;
    hd_value y = HD_APPLY(b, relu, HD_APPLY(b, conv, inputs[0], random_constant(graph, FLOATS(9, 1, 1), 1)));
    outputs[0] = HD_APPLY_WITH(b, max_pool, HD_ATTRS(HD_INTS("kernel_shape", (int64_t[]){2}, 1)), y);
}

static void nan_is_not_hidden(void **state) {
    (void)state;
    hd_tensor *x = tensor_of(FLOATS(1, 1, 5), (double[]){1, 2, NAN, -1, 3});
    assert_back_ends_agree(&(hd_program_spec){relu_and_pool_a_convolution, .input_count = 1, .output_count = 1},
                           &x, 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(convolutions_of_random_geometry),
        TEST(depthwise_and_narrow_groups),
        TEST(sliding_depthwise_windows),
        TEST(large_depthwise_windows),
        TEST(depthwise_phases_of_one_pixel),
        TEST(many_planes_for_many_targets),
        TEST(few_channels_on_one_side),
        TEST(softmax_of_short_rows),
        TEST(products_with_a_sigmoid),
        TEST(convolutions_that_span_blocks_and_parts),
        TEST(winograd_of_random_geometry),
        TEST(winograd_in_every_schedule),
        TEST(matrix_products),
        TEST(pooling_of_random_geometry),
        TEST(batch_statistics),
        TEST(sums_over_every_set_of_axes),
        TEST(layouts_and_broadcasts),
        TEST(transcendental_functions_are_close_everywhere),
        TEST(nan_is_not_hidden),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
