/* The self-test's large cases. The full sizes are those of ResNet and V-Net. */
#include <stdio.h>

#include "doctor/self_test/self_test.h"
#include "gpu/ops/product.h"

typedef struct sizes {
    int64_t batch, side, wide, matrix; /* `wide` counts the channels of a deep layer */
} sizes;

/* Inputs are between 0.5 and 1.5 if `positive` has their bit, and else between -2 and 2. */
static void test_layer(hd_tester *t, const hd_op *op, const hd_attr *attrs, int outputs, uint32_t positive,
                       const hd_type types[], size_t count) {
    hd_operator_case c = {
        {op, HD_FLOAT32, .key = t->cases, .output_count = outputs}, true, .is_channel_last = true};
    for (; attrs && attrs->name; attrs++)
        c.sample.attrs[c.sample.attr_count++] = *attrs;
    for (size_t i = 0; i < count; i++)
        hd_sample_between(&c.sample, types[i], hd_in_set(positive, (int)i) ? 0.5 : -2,
                          hd_in_set(positive, (int)i) ? 1.5 : 2);
    hd_test_operator(t, &c);
}

#define F(...) HD_TYPE(HD_FLOAT32, __VA_ARGS__)
#define TYPES(...) (const hd_type[]){__VA_ARGS__}, HD_COUNT(((const hd_type[]){__VA_ARGS__}))
#define LAYER(op, attrs, ...) test_layer(t, &hd_op_##op, attrs, 1, 0, TYPES(__VA_ARGS__))
#define LIST(name, ...)                                                                                        \
    HD_INTS(name, ((const int64_t[]){__VA_ARGS__}), HD_COUNT(((const int64_t[]){__VA_ARGS__})))

/* The three passes of a layer with a square kernel and the padding that keeps the size. */
static void test_convolution(hd_tester *t, hd_type x, int64_t outs, int64_t kernel, int64_t stride,
                             int64_t groups) {
    int rank = x.rank - 2;
    hd_type w = {HD_FLOAT32, x.rank, {outs, x.dims[1] / groups}}, y = {HD_FLOAT32, x.rank, {x.dims[0], outs}};
    const int64_t half = kernel / 2, strides[] = {stride, stride, stride},
                  pads[] = {half, half, half, half, half, half};
    for (int axis = 2; axis < x.rank; axis++) {
        w.dims[axis] = kernel;
        y.dims[axis] = hd_ceil_div(x.dims[axis], stride);
    }
    const hd_attr *attrs =
        HD_ATTRS(HD_INTS("kernel_shape", w.dims + 2, rank), HD_INTS("strides", strides, rank),
                 HD_INTS("pads", pads, 2 * rank), HD_INT("group", groups));
    LAYER(conv, attrs, x, w);
    LAYER(conv_transpose, attrs, y, w);
    LAYER(conv_weight_grad, attrs, x, y);
}

static void test_convolutions(hd_tester *t, sizes n) {
    test_convolution(t, F(n.batch, 3, 4 * n.side, 4 * n.side), n.wide / 4, 7, 2, 1);
    test_convolution(t, F(n.batch, n.wide / 4, n.side, n.side), n.wide / 4, 3, 1, 1);
    test_convolution(t, F(n.batch, n.wide, n.side / 4, n.side / 4), n.wide, 3, 1, 1);
    test_convolution(t, F(1, 16, n.side, n.side, n.side / 2), 16, 5, 1, 1);
}

/* Which tile a shape gets is a matter of tuning, so each is asked for. */
static void test_each_tile(hd_tester *t, sizes n) {
    for (int method = 0; method < HD_GPU_PRODUCT_METHODS; method++) {
        char note[32];
        snprintf(note, sizeof note, "method %d", method + 1);
        hd_operator_case c = {{&hd_op_mat_mul, HD_FLOAT32, .output_count = 1}, true, .note = note};
        hd_sample_input(&c.sample, F(n.matrix, n.wide * 2));
        hd_sample_input(&c.sample, F(n.wide * 2, n.matrix));
        hd_gpu_force_products(method, 1);
        hd_test_operator(t, &c);
    }
    hd_gpu_force_products(0, 0);
}

void hd_test_layers(hd_tester *t) {
    const sizes n = t->options.quick ? (sizes){1, 4, 16, 136} : (sizes){32, 56, 256, 2048};
    test_convolutions(t, n);
    if (t->gpu && hd_gpu_has_cudnn(t->gpu)) {
        t->gpu->avoids_cudnn = false;
        test_convolutions(t, n);
        t->gpu->avoids_cudnn = true;
    }
    const hd_type image = F(n.batch, 64, n.side, n.side), channels = F(64), weights = F(n.matrix, n.matrix);
    test_convolution(t, image, 64, 3, 1, 64);
    LAYER(mat_mul, NULL, weights, weights);
    if (t->gpu)
        test_each_tile(t, n);
    test_layer(t, &hd_op_batch_moments, NULL, 2, HD_IN(0),
               TYPES(F(n.batch + 7, 16, 2 * n.side + 25, 2 * n.side + 25)));
    test_layer(t, &hd_op_batch_normalize, NULL, 1, HD_IN(4),
               TYPES(image, channels, channels, channels, channels));
    test_layer(t, &hd_op_batch_norm_grad, NULL, 3, HD_IN(4), TYPES(image, image, channels, channels, channels));
    LAYER(group_normalize, HD_ATTRS(HD_INT("num_groups", 64)), image, channels, channels);
    LAYER(max_pool, HD_ATTRS(LIST("kernel_shape", 3, 3), LIST("strides", 2, 2)), image);
    LAYER(add, NULL, image, image);
    LAYER(tanh, NULL, image);
    test_layer(t, &hd_op_reduce_sum, NULL, 1, HD_IN(0), TYPES(image));
    LAYER(reduce_sum, NULL, HD_TYPE(HD_INT32, n.matrix, n.matrix));
    LAYER(softmax, NULL, F(8 * n.batch, 1000));
    LAYER(gather_grad, HD_ATTRS(LIST("input_shape", 5, 8)), F(1024 * n.batch + 1, 8),
          HD_TYPE(HD_INT64, 1024 * n.batch + 1));
    test_layer(t, &hd_op_sgd_update, HD_ATTRS(HD_REAL("momentum", 0.9)), 2, HD_IN(3),
               TYPES(weights, weights, weights, F(3)));
}
