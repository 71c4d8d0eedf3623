/* A 1 x 1 convolution joined to a depthwise one, against the reference, at sizes that cross bands and panels.
 */
#include <string.h>

#include "base/random.h"
#include "ops/compose.h"
#include "ops/expansion.h"
#include "support/recipes.h"

typedef struct block {
    int64_t batch, channels, wide, height, width, strides[2], pads[4];
    uint64_t finishes; /* three bits for each layer: a bias, a scale and a clamp */
    int64_t more_taps; /* than three */
    hd_expansion_gate gate;
    bool shows_wide;
} block;

static hd_value finished(hd_graph *graph, hd_value y, uint64_t parts, uint64_t seed) {
    hd_builder *b = &graph->builder;
    const hd_type vector = HD_TYPE(HD_FLOAT32, hd_b_type(b, y).dims[1], 1, 1);
    if (parts & 1)
        y = HD_APPLY(b, add, y, random_constant(graph, vector, seed));
    if (parts & 2)
        y = HD_APPLY(b, mul, y, random_constant(graph, vector, seed + 1));
    if (parts & 4)
        y = HD_APPLY(b, clip, y, hd_b_scalar_like(b, y, -0.5), hd_b_scalar_like(b, y, (double)seed));
    return y;
}

static void recipe(hd_graph *graph, const hd_value inputs[], hd_value outputs[], void *user) {
    const block *k = user;
    hd_builder *b = &graph->builder;
    const int64_t taps = 3 + k->more_taps;
    hd_value points = random_constant(graph, HD_TYPE(HD_FLOAT32, k->wide, k->channels, 1, 1), 5);
    hd_value windows = random_constant(graph, HD_TYPE(HD_FLOAT32, k->wide, 1, taps, taps), 6);
    hd_value wide = finished(graph, HD_APPLY(b, conv, inputs[0], points), k->finishes, 1);
    hd_value gated = k->gate == HD_HARD_GATE      ? HD_APPLY(b, hard_swish, wide)
                     : k->gate == HD_SIGMOID_GATE ? HD_APPLY(b, mul, wide, HD_APPLY(b, sigmoid, wide))
                                                  : wide;
    const hd_attr *attrs =
        HD_ATTRS(HD_INT("group", k->wide), HD_INTS("strides", k->strides, 2), HD_INTS("pads", k->pads, 4));
    outputs[0] = finished(graph, HD_APPLY_WITH(b, conv, attrs, gated, windows), k->finishes >> 3, 3);
    if (k->shows_wide)
        outputs[1] = wide;
}

static void check(block k, bool is_joined) {
    hd_program_spec spec = {recipe, &k, 1, .output_count = 1 + k.shows_wide};
    hd_tensor *x = random_tensor(HD_TYPE(HD_FLOAT32, k.batch, k.channels, k.height, k.width), k.finishes);
    hd_context *context = test_context(2);
    assert_int_equal(strstr(planned_kernels(context, &spec, &x), "FusedExpansion") != NULL, is_joined);
    hd_context_release(context);
    assert_back_ends_agree(&spec, &x, 1e-5);
}

static void drawn_blocks_give_the_reference(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 72; seed++) {
        uint64_t draws = 0;
#define DRAW(least, most) ((least) + hd_random_below(seed, draws++, (most) - (least) + 1))
        block k = {.finishes = hd_random_bits(seed, 99)};
        k.batch = DRAW(1, 2);
        k.channels = DRAW(2, 9);
        k.wide = DRAW(8, 40);
        k.more_taps = 2 * (int64_t)(seed % 3);
        k.gate = (hd_expansion_gate)(seed / 3 % 3);
        k.height = DRAW(3, 15) + 3 * k.more_taps;
        k.width = DRAW(3, 9 + 2 * k.more_taps) + k.more_taps;
        for (int i = 0; i < 2; i++)
            k.strides[i] = DRAW(1, 2);
        for (int i = 0; i < 4; i++)
            k.pads[i] = DRAW(0, 1 + k.more_taps / 2);
        check(k, true);
    }
    check((block){1, 3, 17, 2, 2, {1, 2}, {1, 1, 1, 1}, .finishes = 63}, true);
    check((block){1, 3, 17, 2, 2, {1, 2}, {3, 3, 3, 3}, .finishes = 63, .more_taps = 4}, true);
    check((block){1, 2, 9, 21, 420, {1, 1}, {1, 1, 1, 1}, .finishes = 63}, true);
}

static void other_blocks_stay_apart(void **state) {
    (void)state;
    for (hd_expansion_gate gate = HD_NO_GATE; gate <= HD_HARD_GATE; gate++)
        check((block){1, 4, 8, 6, 6, {1, 1}, {1, 1, 1, 1}, .gate = gate, .shows_wide = true}, false);
    check((block){1, 4, 8, 6, 6, {1, 1}, {1, 1, 1, 1}, .more_taps = 1}, false);
    check((block){1, 4, 8, 6, 6, {1, 1}, {2, 2, 2, 3}, .more_taps = 2}, false);
    check((block){1, 4, 8, 6, 6, {1, 3}, .pads = {1, 1, 1, 1}}, false);
    check((block){1, 4, 8, 6, 6, {1, 1}, .pads = {1, 1, 2, 1}}, false);
    check((block){1, 4, 8, 6, 6, {1, 1}, .pads = {1, 2, 1, 1}}, false);
    check((block){1, 4, 8, 1, 6, {1, 1}, .pads = {1, 1, 1, 1}}, false);
    check((block){1, 257, 8, 3, 3, {1, 1}, .pads = {1, 1, 1, 1}}, false);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(drawn_blocks_give_the_reference), TEST(other_blocks_stay_apart)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
