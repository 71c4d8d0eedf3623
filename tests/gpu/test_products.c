/* The product behind MatMul and convolution: each tile, each way of reading a factor, and sums cut in parts. */
#include <stdlib.h>

#include "gpu/ops/product.h"
#include "support/gpu_operations.h"

static bool is_brief; /* for a checker, which is slow */

static void check(const hd_op *op, const hd_attr *attrs, layout how, hd_tensor *const in[], size_t count) {
    operation o;
    write_operation(&o, op, attrs, 1, in, count);
    o.layout = how;
    assert_gpu_agrees(&o, 1e-5);
    release_operation(&o);
}

static void check_three_passes(int64_t groups, int64_t ins, int64_t outs, int64_t size) {
    const hd_attr *attrs = HD_ATTRS(HD_INT("group", groups), INTS("kernel_shape", 3, 2), INTS("strides", 2, 1),
                                    INTS("pads", 1, 0, 1, 1));
    int64_t x = groups * ins, y = groups * outs, half = (size + 1) / 2;
    check(&hd_op_fused_conv, attrs, CHANNEL_LAST,
          TENSORS(FLOATS(2, x, size, size), FLOATS(y, ins, 3, 2), FLOATS(y), FLOATS(y),
                  FLOATS(2, y, half, size), FLOATS(y)));
    check(&hd_op_conv_transpose, attrs, CHANNEL_LAST,
          TENSORS(FLOATS(2, y, half, size), FLOATS(y, ins, 3, 2), FLOATS(x)));
    check(&hd_op_conv_weight_grad, attrs, CHANNEL_LAST,
          TENSORS(FLOATS(2, x, size, size), FLOATS(2, y, half, size)));
}

static void every_method_multiplies_rightly(void **state) {
    (void)state;
    shared_gpu_context();
    for (int method = 0; method < HD_GPU_PRODUCT_METHODS; method++)
        for (int parts = 1; parts <= 3; parts += 2) {
            hd_gpu_force_products(method, parts);
            if (is_brief) { /* a tile costs the same however little of it is used */
                check(&hd_op_conv, HD_ATTRS(INTS("pads", 1, 1)), CHANNEL_LAST,
                      TENSORS(FLOATS(1, 2 + parts / 2 * 2, 5), FLOATS(3 + parts / 2, 2 + parts / 2 * 2, 3)));
                if (parts == 1)
                    check(&hd_op_conv_weight_grad, HD_ATTRS(INTS("kernel_shape", 3), INTS("pads", 1, 1)),
                          CHANNEL_LAST, TENSORS(FLOATS(1, 4, 5), FLOATS(1, 4, 5)));
                continue;
            }
            check_three_passes(1, 8, 12, 17);
            check_three_passes(2, 3, 5, 7);
            check_three_passes(3, 4, 4, 3);
            for (layout how = CONTIGUOUS; how <= BROADCAST; how++) {
                check(&hd_op_mat_mul, NULL, how, TENSORS(FLOATS(260, 20), FLOATS(20, 132)));
                check(&hd_op_mat_mul, NULL, how, TENSORS(FLOATS(2, 1, 9, 27), FLOATS(3, 27, 131)));
            }
        }
    hd_gpu_force_products(0, 0);
}

static void the_chosen_methods_do_too(void **state) {
    (void)state;
    shared_gpu_context();
    /* Few rows are transposed, so that the finish's channels run down them. */
    check(&hd_op_fused_mat_mul, HD_ATTRS(HD_REAL("low", 0)), CONTIGUOUS,
          TENSORS(FLOATS(2, is_brief ? 9 : 900), FLOATS(is_brief ? 9 : 900, 300), FLOATS(300), FLOATS(300),
                  FLOATS(2, 300)));
    if (is_brief)
        return;
    check(&hd_op_mat_mul, NULL, CONTIGUOUS, TENSORS(FLOATS(5, 40000), FLOATS(40000, 3)));
    check(&hd_op_mat_mul, NULL, CONTIGUOUS, TENSORS(FLOATS(30, 300), FLOATS(300, 4000)));
    check_three_passes(36, 1, 1, 30);
    check_three_passes(12, 1, 2, 9);
    check_three_passes(1, 1, 16, 70);
    check_three_passes(1, 64, 48, 6);
    const hd_attr *cube = HD_ATTRS(INTS("kernel_shape", 5, 5, 5), INTS("pads", 2, 2, 2, 2, 2, 2));
    check(&hd_op_conv, cube, CHANNEL_LAST, TENSORS(FLOATS(1, 8, 7, 8, 9), FLOATS(4, 8, 5, 5, 5)));
    check(&hd_op_conv_weight_grad, cube, CHANNEL_LAST, TENSORS(FLOATS(1, 8, 7, 8, 9), FLOATS(1, 4, 7, 8, 9)));
}

/* Each field of a place is as narrow as it can be, so sizes around powers of two find an error of one. */
static void padding_is_told_from_the_image_at_every_size(void **state) {
    (void)state;
    shared_gpu_context();
    for (int64_t size = 1; size <= 18 && !is_brief; size++)
        for (int64_t pad = 0; pad <= 9; pad += 1 + pad) {
            const hd_attr *attrs = HD_ATTRS(INTS("pads", pad, 1, 2, pad), INTS("strides", 1, 1 + size % 3));
            check(&hd_op_conv, attrs, CONTIGUOUS, TENSORS(FLOATS(1, 1, size, 19 - size), FLOATS(1, 1, 3, 2)));
            attrs = HD_ATTRS(INTS("dilations", 1 + pad, 2), INTS("strides", 1 + size % 3, 2));
            check(&hd_op_conv_transpose, attrs, CONTIGUOUS, TENSORS(FLOATS(1, 1, size, 3), FLOATS(1, 1, 3, 2)));
        }
}

int main(int argc, char **argv) {
    (void)argv;
    is_brief = argc > 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_method_multiplies_rightly),
        cmocka_unit_test(the_chosen_methods_do_too),
        cmocka_unit_test(padding_is_told_from_the_image_at_every_size),
    };
    return cmocka_run_group_tests(tests, NULL, close_shared_gpu);
}
