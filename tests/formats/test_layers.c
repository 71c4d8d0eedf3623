#include <math.h>
#include <string.h>

#include "formats/layers/layer.h"
#include "support/models.h"

#define JSON(...) #__VA_ARGS__

static int64_t learnable_numbers(const hd_model *model) {
    int64_t count = 0;
    for (size_t v = 1; v < model->graph->value_count; v++) {
        const hd_value_info *info = &model->graph->values[v];
        if (info->kind == HD_VALUE_VARIABLE && !info->role.is_statistic)
            count += hd_tensor_count(info->tensor);
    }
    return count;
}

static void the_fashion_network_is_as_described(void **state) {
    (void)state;
    hd_model *model = load_model(HD_SOURCE_DIR "/examples/fashion/net.json");
    const hd_port *input = model->graph->inputs, *output = model->graph->outputs;
    assert_string_equal(hd_model_format(model), "json");
    assert_string_equal(input->name, "input");
    assert_string_equal(hd_type_text(&input->type).text, "float32 ?x1x28x28");
    assert_string_equal(hd_type_text(&output->type).text, "float32 ?x10");
    assert_string_equal(output->symbols[0], "N");
    assert_int_equal(learnable_numbers(model), 320 + 64 + 18496 + 128 + 401536 + 1290);
    assert_true(value_named(model, "batch_norm2.running_var")->role.is_statistic);
    assert_non_null(strstr(hd_model_metadata(model, HD_METADATA_TRAINING), "\"schedule\":\"cosine\""));

    const hd_view *weights = &value_named(model, "conv2.weight")->tensor->view;
    double largest = 0, squares = 0, bound = 1 / sqrt(32 * 9), count = (double)hd_type_count(&weights->type);
    for (int64_t i = 0; i < hd_type_count(&weights->type); i++) {
        largest = fmax(largest, fabs(hd_get_real(weights, i)));
        squares += pow(hd_get_real(weights, i), 2);
    }
    assert_true(largest <= bound && fabs(3 * squares / count / (bound * bound) - 1) < 0.03);
    hd_model_release(model);
}

/* clang-format off */
static const struct { const char *input, *layers, *output; } shapes[] = {
    {"[2, 9]", JSON({"type": "conv", "channels": 4, "kernel": 3, "stride": 2, "groups": 2, "bias": false}), "3x4x4"},
    {"[2, 7, 6]", JSON({"type": "conv", "channels": 1, "kernel": [4, 3], "dilation": 2, "pad": "same"}), "3x1x7x6"},
    {"[1, 5, 6, 7]", JSON({"type": "conv", "channels": 2, "kernel": 3, "stride": 2, "pad": "SAME"}), "3x2x3x3x4"},
    {"[2, 3, 3, 3]", JSON({"type": "conv_transpose", "channels": 4, "kernel": [3, 2, 1], "stride": 2, "pad": "same",
                           "groups": 2}), "3x4x6x6x6"},
    {"[2, 3]", JSON({"type": "conv_transpose", "channels": 1, "kernel": 3, "stride": 2, "output_pad": 1}), "3x1x8"},
    {"[2, 3, 3]", JSON({"type": "linear", "units": 5}, "batch_norm", "prelu", "dropout", "softmax"), "3x5"},
    {"6", JSON({"type": "reshape", "shape": [2, -1]}, "instance_norm", {"type": "layer_norm", "axis": -1}), "3x2x3"},
    {"[1, 5, 5]", JSON({"type": "max_pool", "ceil": true}, "layer_norm", "prelu"), "3x1x3x3"},
    {"[1, 5, 5]", JSON({"type": "average_pool", "kernel": 3, "stride": 1, "pad": 1}, "flatten"), "3x25"},
    {"[2, 4]", JSON("global_average_pool", "global_max_pool", "log_softmax"), "3x2x1"},
    {"[1, 2, 3]", JSON("upsample", {"type": "upsample", "scale": [1, 3], "mode": "linear"}), "3x1x4x18"},
    {"4", JSON("relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "hard_swish", "softplus", "sigmoid",
               "tanh"), "3x4"},
    {"[2, 4]", JSON("relu", {"type": "tanh", "id": "b", "parents": "input"}, {"type": "add", "parents": ["relu1", "b"]},
                    {"type": "multiply", "parents": ["add1", "b", "b"]},
                    {"type": "concat", "parents": ["multiply1", "input"]}), "3x4x4"},
    {"[2, 4]", JSON({"type": "repeat", "times": 2, "layers": [{"type": "residual",
                     "layers": [{"type": "conv", "channels": 3, "kernel": 3, "pad": 1, "stride": 2}],
                     "shortcut": [{"type": "conv", "channels": 3, "kernel": 1, "stride": 2}]}]}), "3x3x1"},
    {"[3, 8, 8]", JSON({"type": "Conv2d", "out_channels": 4, "kernel_size": 3, "padding": 1}, "BatchNorm2d", "ReLU",
                       {"type": "AvgPool2d", "kernel_size": 4}, {"type": "Dropout", "p": 0.1},
                       {"type": "Linear", "out_features": 5}, "BatchNorm1d"), "3x5"},
    {"[3, 8, 8]", JSON({"type": "repeat", "times": 2, "layers": [{"type": "MaxPooling2D", "name": "p", "pool_size": 2}]},
                       {"type": "Conv2DTranspose", "filters": 2, "kernel_size": 1, "use_bias": false},
                       {"type": "Concatenate", "inputs": ["p2", "conv_transpose1"]},
                       {"type": "UpSampling2D", "size": 3, "mode": "bilinear"}), "3x5x6x6"},
    {"2", JSON({"type": "input", "shape": 2, "id": "unused"}, {"type": "relu", "parents": "input"}), NULL},
};

static const struct { const char *text; hd_status status; const char *words; } mistakes[] = {
    {JSON({"input": 4, "layers": ["relu", "sigmod"]}), HD_E_FORMAT,
     "layer 2: unknown type 'sigmod'; did you mean 'sigmoid'?"},
    {JSON({"input": 4, "layers": ["ConvLayer"]}), HD_E_FORMAT, "did you mean 'conv'?"},
    {JSON({"input": [1, 4], "layers": ["MaxPool2d"]}), HD_E_SHAPE, "for 2 spatial axes, but its input has 1"},
    {JSON({"input": [1, 4, 4], "layers": ["Dropout2d"]}), HD_E_FORMAT, "did you mean 'dropout'?"},
    {JSON({"input": 4, "layers": [{"type": "fc", "units": 2, "size": 3}]}), HD_E_FORMAT, "\"size\" means \"units\""},
    {JSON({"input": [1, 4], "layers": [{"type": "Upsample", "size": 8}]}), HD_E_FORMAT, "unknown key 'size'"},
    {JSON({"input": 4, "layers": ["xyzzy"]}), HD_E_FORMAT, "the choices are input, conv,"},
    {JSON({"input": 4, "layers": [{"type": "linear", "id": "fc", "unit": 3}]}), HD_E_FORMAT,
     "layer 1 (fc): unknown key 'unit'; did you mean 'units'?"},
    {JSON({"input": 4, "layer": []}), HD_E_FORMAT, "did you mean 'layers'?"},
    {JSON({"input": 4, "layers": ["linear"]}), HD_E_FORMAT, "layer 1 (linear1): \"units\" is missing"},
    {JSON({"input": 4, "layers": [{"type": "linear", "units": 2.5}]}), HD_E_FORMAT, "must be a whole number"},
    {JSON({"input": 4, "layers": [{"type": "dropout", "rate": "half"}]}), HD_E_FORMAT, "must be a number from 0"},
    {JSON({"input": [4, 0], "layers": ["relu"]}), HD_E_FORMAT, "\"input\" must be a whole number from 1"},
    {JSON({"input": 4, "layers": ["max_pool"]}), HD_E_SHAPE, "its input is flat"},
    {JSON({"input": [1, 4], "layers": [{"type": "max_pool", "kernel": [2, 2]}]}), HD_E_SHAPE, "1 spatial axes"},
    {JSON({"input": [1, 4], "layers": [{"type": "conv", "channels": 1, "kernel": 5}, "relu"]}), HD_E_SHAPE, "conv1"},
    {JSON({"input": [3, 4], "layers": [{"type": "conv", "channels": 2, "kernel": 1, "groups": 2}]}), HD_E_SHAPE,
     "must divide"},
    {JSON({"input": 6, "layers": [{"type": "reshape", "shape": [4]}]}), HD_E_SHAPE, "reshape1"},
    {JSON({"input": 4, "layers": [{"type": "residual", "layers": [{"type": "linear", "units": 3}]}]}), HD_E_SHAPE,
     "layer 1 (residual1): the shapes 1x3 and 1x4"},
    {JSON({"input": 4, "layers": [{"type": "softmax", "axis": 0}]}), HD_E_SHAPE, "0 is the batch"},
    {JSON({"input": 4, "layers": ["relu", "add"]}), HD_E_FORMAT, "it needs \"parents\""},
    {JSON({"input": 4, "layers": ["relu", {"type": "tanh", "parents": "relu2"}]}), HD_E_FORMAT,
     "unknown earlier layer 'relu2'; did you mean 'relu1'?"},
    {JSON({"input": 4, "layers": ["relu", {"type": "tanh", "id": "relu1"}]}), HD_E_FORMAT, "named 'relu1' too"},
    {JSON({"input": 4, "layers": [{"type": "repeat", "times": 2000000, "layers": ["relu"]}]}), HD_E_UNSUPPORTED,
     "--limit nodes="},
    {JSON({"input": 4, "layers": ["relu"], "train": 3}), HD_E_FORMAT, "\"train\" must be an object"},
    {JSON({"input": 4, "layers": ["relu"], "outputs": []}), HD_E_FORMAT, "no output"},
    {JSON({"input": 4, "input": 5}), HD_E_FORMAT, "duplicate"},
    {JSON(["relu"]), HD_E_FORMAT, "no input comes before it"},
    {JSON([7]), HD_E_FORMAT, "layer 1: it has no type"},
    {JSON([]), HD_E_FORMAT, "one or more layers"},
    {"[\r\n  \"relu\"\r\n  \"tanh\"]", HD_E_FORMAT, "net.json: line 3, column 8"},
};

static const char branching[] = JSON(
    [{"type": "input", "shape": [1, 4]},
     {"type": "repeat", "times": 2, "layers": [{"type": "conv", "id": "c", "channels": 2, "kernel": 3, "pad": "same"},
                                               "batch_norm", {"type": "add", "parents": ["c", "input"]}]},
     "upsample", {"type": "linear", "id": "scores", "units": 3}]);

static const char with_settings[] = JSON(
    {"input": 2, "layers": [{"type": "LINEAR", "id": "scores", "units": 3}, "Leaky-ReLU"],
     "outputs": ["scores", "leaky_relu1"], "classes": ["a", "b", "c"], "train": {"lr": 0.5}});
/* clang-format on */

/* It is saved and loaded again too. */
static void check_shape(hd_model *model, const char *shape) {
    hd_type type = model->graph->inputs[0].type;
    type.dims[0] = 3;
    hd_tensor *output = run_model(model, random_tensor(type, 1));
    assert_string_equal(hd_shape_text(&output->view.type).text, shape);
    assert_ok(hd_model_save(model, scratch_path("net.onnx"), ERR));
    hd_model *saved = load_model(scratch_path("net.onnx"));
    hd_tensor *again = run_model(saved, random_tensor(type, 1));
    assert_close(again, output, 1e-6);
    assert_int_equal(learnable_numbers(saved), learnable_numbers(model));
    hd_tensor_release(again);
    hd_tensor_release(output);
    hd_model_release(saved);
}

static void every_type_infers_its_sizes(void **state) {
    (void)state;
    hd_buffer all = {0};
    for (size_t i = 0; i < HD_COUNT(shapes); i++) {
        size_t start = all.size;
        hd_buffer_printf(&all, "{\"input\": %s, \"layers\": [%s]}", shapes[i].input, shapes[i].layers);
        hd_model *model = json_model(all.data + start);
        if (shapes[i].output)
            check_shape(model, shapes[i].output);
        else
            assert_int_equal(hd_model_input_count(model), 2);
        hd_model_release(model);
    }
    for (const hd_layer_type *type = hd_layer_types; type->name; type++)
        assert_non_null(strstr(all.data, type->name));
    hd_buffer_free(&all);
}

static void mistakes_are_explained(void **state) {
    (void)state;
    for (size_t i = 0; i < HD_COUNT(mistakes); i++)
        assert_refused(load_status(scratch_text("net.json", mistakes[i].text)), mistakes[i].status,
                       mistakes[i].words);
}

static void weights_follow_seed_and_name_alone(void **state) {
    (void)state;
    hd_model *a = json_model(with_settings), *other_seed;
    assert_ok(hd_model_load(a->context, a->path, &(hd_load_options){sizeof(hd_load_options), .seed = 1},
                            &other_seed, ERR));
    hd_model *b = json_model("{\"input\": 5, \"layers\": [{\"type\": \"linear\", \"units\": 2},"
                             "{\"type\": \"linear\", \"id\": \"scores\", \"units\": 3}]}");
    const hd_tensor *weights = value_named(a, "scores.weight")->tensor;
    assert_close(value_named(b, "scores.weight")->tensor, weights, 0);
    assert_memory_not_equal(hd_tensor_data(value_named(other_seed, "scores.weight")->tensor),
                            hd_tensor_data(weights), 24);
    assert_string_equal(a->graph->outputs[1].name, "leaky_relu1");
    assert_string_equal(hd_model_metadata(a, HD_METADATA_CLASSES), "[\"a\",\"b\",\"c\"]");
    hd_model_release(a);
    hd_model_release(b);
    hd_model_release(other_seed);
}

static void encodings_read_alike(void **state) {
    (void)state;
    hd_buffer marked = {0}, little = {0}, big = {0};
    hd_buffer_printf(&marked, "\xef\xbb\xbf\r\n %s\r\n", branching);
    hd_buffer_append(&little, "\xff\xfe", 2);
    hd_buffer_append(&big, "\xfe\xff", 2);
    for (const char *c = marked.data + 3; *c; c++) {
        hd_buffer_append(&little, (char[]){*c, 0}, 2);
        hd_buffer_append(&big, (char[]){0, *c}, 2);
    }
    hd_buffer *files[] = {&marked, &little, &big};
    for (size_t i = 0; i < HD_COUNT(files); i++) {
        hd_model *model = load_model(scratch_file("net.txt", files[i]->data, files[i]->size));
        assert_string_equal(model->graph->outputs[0].name, "scores");
        assert_string_equal(hd_shape_text(&value_named(model, "c2.weight")->type).text, "2x2x3");
        hd_model_release(model);
        hd_buffer_free(files[i]);
    }
}

static void damage_and_want_of_memory_are_survived(void **state) {
    (void)state;
    abuse_model_file(scratch_text("branching.json", branching));
    abuse_model_file(scratch_text("settings.json", with_settings));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_fashion_network_is_as_described),
        TEST(every_type_infers_its_sizes),
        TEST(mistakes_are_explained),
        TEST(weights_follow_seed_and_name_alone),
        TEST(encodings_read_alike),
        TEST(damage_and_want_of_memory_are_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
