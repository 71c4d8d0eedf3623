/* Convolutions that measure their own results for batch norm, against the reference, in each kernel. */
#include <string.h>

#include "base/random.h"
#include "ops/compose.h"
#include "support/recipes.h"

typedef struct layer {
    hd_type input;
    int64_t channels, groups, kernel, stride;
    double bias;
    bool is_concatenated;
} layer;

static void recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    const layer *l = user;
    hd_builder *b = &graph->builder;
    hd_type weights = l->input;
    const int axes = weights.rank - 2;
    int64_t strides[3], pads[6];
    weights.dims[0] = l->channels;
    weights.dims[1] /= l->groups;
    for (int i = 0; i < axes; i++) {
        weights.dims[2 + i] = l->kernel;
        strides[i] = l->stride;
        pads[i] = pads[axes + i] = l->kernel / 2;
    }
    const hd_attr *attrs = HD_ATTRS(HD_INT("group", l->groups), HD_INTS("strides", strides, axes),
                                    HD_INTS("pads", pads, 2 * axes));
    hd_value y = HD_APPLY_WITH(b, conv, attrs, inputs[0], random_constant(graph, weights, 5));
    if (l->bias != 0)
        y = hd_b_shift(b, y, l->bias);
    hd_b_emit(b, (hd_operation){&hd_op_batch_moments, NULL}, &y, 1, outputs + 1, 2);
    outputs[0] = l->is_concatenated ? HD_APPLY_WITH(b, concat, HD_ATTRS(HD_INT("axis", 1)), y, inputs[0]) : y;
}

static void check(layer l, const char *kernel) {
    hd_program_spec spec = {recipe, &l, 1, .output_count = 3};
    hd_tensor *x = random_tensor(l.input, 1);
    hd_context *context = context_with_kernels(NULL, 2);
    const char *plan = planned_kernels(context, &spec, &x);
    if (!strstr(plan, kernel) || (strstr(plan, "BatchMoments") != NULL) != l.is_concatenated)
        fail_msg("%s is not in %s", kernel, plan);
    hd_context_release(context);
    assert_back_ends_agree(&spec, &x, 1e-4);
}

#define FLOATS(...) HD_TYPE(HD_FLOAT32, __VA_ARGS__)

static void each_kernel_gives_the_moments(void **state) {
    (void)state;
    check((layer){FLOATS(2, 3, 45, 41), 70, 1, 3, .stride = 2}, "FusedConvMoments:implicit gemm");
    check((layer){FLOATS(2, 6, 9, 7), 46, 2, 1, .stride = 1}, "FusedConvMoments:implicit gemm");
    check((layer){FLOATS(1, 1100, 3, 3), 9, 1, 1, .stride = 1},
          "FusedConvMoments:implicit gemm"); /* in parts */
    check((layer){FLOATS(2, 32, 19, 17), 40, 1, 3, .stride = 1}, "FusedConvMoments:winograd");
    check((layer){FLOATS(1, 64, 13, 11), 64, 2, 3, .stride = 1}, "FusedConvMoments:winograd");
    check((layer){FLOATS(2, 160, 7, 7), 150, 1, 3, .stride = 1}, "FusedConvMoments:winograd");
    check((layer){FLOATS(1, 16, 7, 9, 10), 16, 1, 3, .stride = 1}, "FusedConvMoments:winograd");
    check((layer){FLOATS(3, 21, 30, 13), 21, 21, 3, .stride = 1}, "FusedConvMoments:depthwise");
    check((layer){FLOATS(2, 21, 9, 13), 21, 21, 5, .stride = 2}, "FusedConvMoments:depthwise");
    check((layer){FLOATS(2, 5, 700), 5, 5, 3, .stride = 1}, "FusedConvMoments:depthwise"); /* long rows */
    check((layer){FLOATS(2, 24, 9, 8), 24, 12, 3, .stride = 2}, "FusedConvMoments:grouped");
    check((layer){FLOATS(2, 80, 9, 8), 2, 1, 1, .stride = 1}, "FusedConvMoments:few targets");
}

static void drawn_layers_give_the_moments(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 30; seed++) {
        uint64_t draws = 0;
#define DRAW(least, most) ((least) + hd_random_below(seed, draws++, (most) - (least) + 1))
        layer l = {.input = FLOATS(2, 1, 1, 1, 1)};
        l.input.rank = (int)DRAW(3, 5);
        l.groups = DRAW(1, 3);
        l.input.dims[1] = l.groups * DRAW(1, 12);
        for (int i = 2; i < l.input.rank; i++)
            l.input.dims[i] = DRAW(1, 8);
        l.channels = l.groups * DRAW(1, 20);
        l.kernel = DRAW(1, 3);
        l.stride = DRAW(1, 2);
        l.bias = (double)DRAW(0, 2);
        check(l, "FusedConvMoments");
    }
}

static void a_large_mean_does_not_swamp_the_variance(void **state) {
    (void)state;
    for (int bias = 1; bias < 2000; bias *= 3)
        check((layer){FLOATS(2, 8, 30, 30), 8, 1, 1, 1, .bias = bias}, "FusedConvMoments");
}

static void a_part_of_a_concatenation_is_measured_apart(void **state) {
    (void)state;
    check((layer){FLOATS(2, 8, 6, 5), 16, 1, 1, 1, .is_concatenated = true}, "Conv:");
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(each_kernel_gives_the_moments), TEST(drawn_layers_give_the_moments),
                                       TEST(a_large_mean_does_not_swamp_the_variance),
                                       TEST(a_part_of_a_concatenation_is_measured_apart)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
