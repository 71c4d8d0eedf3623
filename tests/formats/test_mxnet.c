#include <string.h>

#include "formats/mxnet/mxnet.h"
#include "formats/mxnet/site.h"
#include "hardy/files.h"
#include "support/files.h"
#include "support/models.h"

#define VARIABLE(name) "{\"op\":\"null\",\"name\":\"" name "\",\"inputs\":[]},"

/* A convolution, a product with a variable that only the weights show to be a parameter, and a classifier. */
static const char *const SYMBOL =
    "{\"nodes\":[" VARIABLE("data") VARIABLE("c_weight") VARIABLE("gain") VARIABLE("f_weight") VARIABLE(
        "label") "{\"op\":\"Convolution\",\"name\":\"c\",\"inputs\":[[0,0],[1,0]],"
                 "\"attrs\":{\"kernel\":\"(2,2)\",\"num_filter\":\"1\",\"no_bias\":\"1\"}},"
                 "{\"op\":\"broadcast_mul\",\"name\":\"m\",\"inputs\":[[5,0],[2,0]]},"
                 "{\"op\":\"FullyConnected\",\"name\":\"f\",\"inputs\":[[6,0],[3,0]],"
                 "\"attrs\":{\"num_hidden\":\"2\",\"no_bias\":\"1\"}},"
                 "{\"op\":\"SoftmaxOutput\",\"name\":\"s\",\"inputs\":[[7,0],[4,0]]}],\"heads\":[[7,0],[8,0]]}";

static void add_array(hd_bundle *arrays, const char *name, hd_type type, const double values[]) {
    hd_tensor *tensor = tensor_of(type, values);
    assert_ok(hd_bundle_set(arrays, name, tensor, ERR));
    hd_tensor_release(tensor);
}

/* For an input of 1 x 1 x 28 x 28, of which only the first pixel counts. */
static const char *write_weights(const char *name, int64_t filters) {
    enum { WIDTH = 27 * 27 };
    static const double matrix[2 * WIDTH] = {[0] = 1, [WIDTH] = -1};
    hd_bundle *arrays;
    assert_ok(hd_bundle_create(&arrays, ERR));
    add_array(arrays, "arg:c_weight", HD_TYPE(HD_FLOAT16, filters, 1, 2, 2), (const double[8]){2});
    add_array(arrays, "arg:gain", HD_TYPE(HD_FLOAT32, 1), (const double[]){3});
    add_array(arrays, "f_weight", HD_TYPE(HD_FLOAT32, 2, WIDTH), matrix);
    const char *path = scratch_path(name);
    assert_ok(hd_bundle_save(arrays, path, ERR));
    hd_bundle_release(arrays);
    return path;
}

static void assert_computes(hd_model *model, int64_t height, int64_t width) {
    static const double pixels[28 * 28 * 2] = {5};
    hd_tensor *got = run_model(model, tensor_of(HD_TYPE(HD_FLOAT32, 1, 1, height, width), pixels));
    hd_tensor *want = tensor_of(HD_TYPE(HD_FLOAT32, 1, 2), (const double[]){30, -30});
    assert_close(got, want, 0);
    hd_tensor_release(got);
    hd_tensor_release(want);
}

static void weights_that_come_later_reshape_the_model(void **state) {
    (void)state;
    hd_model *model = load_model(scratch_text("net-symbol.json", SYMBOL));
    assert_int_equal(hd_model_input_count(model), 2);
    assert_ok(hd_model_load_weights(model, write_weights("net.params", 1), ERR));
    assert_int_equal(hd_model_input_count(model), 1);
    assert_computes(model, 28, 28);
    assert_computes(model, 10, 82);
    assert_refused(hd_model_load_weights(model, write_weights("other.params", 2), ERR), HD_E_SHAPE,
                   "'c_weight' is 2x1x2x2");
    assert_computes(model, 28, 28);
    assert_ok(hd_model_set_frozen(model, "c_weight", true, ERR));
    assert_ok(hd_model_load_weights(model, write_weights("net.params", 1), ERR));
    assert_true(value_named(model, "c_weight")->role.frozen);
    hd_model_release(model);
}

typedef struct job {
    hd_context *context;
    const char *symbol, *weights, *saved;
} job;

static hd_status load_and_save(void *user, hd_error **err) {
    const job *j = user;
    hd_load_options options = {sizeof options, .weights = &j->weights, .weight_count = 1, .with_loss = 1};
    hd_model *model;
    HD_TRY(hd_model_load(j->context, j->symbol, &options, &model, err));
    assert_int_equal(hd_model_input_count(model), 2);
    assert_string_equal(hd_model_metadata(model, HD_METADATA_LOSS), "{\"s_loss\":1}");
    hd_status status = hd_model_save(model, j->saved, err);
    hd_model_release(model);
    return status;
}

static void no_failed_allocation_leaks(void **state) {
    (void)state;
    job j = {test_context(1), scratch_text("net-symbol.json", SYMBOL), write_weights("net.params", 1),
             scratch_path("saved.params")};
    assert_true(fail_each_allocation(load_and_save, &j) > 50);
    hd_context_release(j.context);
}

static hd_status load_small(void *path, hd_error **err) {
    const char *weights = scratch_path("net.params");
    hd_context *context = test_context(1);
    hd_model *model;
    hd_status status = hd_model_load(
        context, path, &(hd_load_options){sizeof(hd_load_options), .weights = &weights, .weight_count = 1},
        &model, err);
    hd_model_release(model);
    hd_context_release(context);
    return status;
}

static void a_damaged_symbol_is_read_or_refused(void **state) {
    (void)state;
    write_weights("net.params", 1);
    const char *path = scratch_text("net-symbol.json", SYMBOL);
    assert_cuts_refused(path, load_small);
    assert_true(flip_bits(path, load_small, 200) > 0);
}

static void choose_shape(void *user, const char *name, size_t index, int32_t *rank, int64_t *dims) {
    const hd_type *shape = user;
    (void)name;
    *rank = index == SIZE_MAX ? -1 : shape->rank;
    memcpy(dims, shape->dims, sizeof shape->dims);
}

static void append_operator(hd_buffer *text, const hd_mx_type *type, int inputs, const char *value) {
    static const char *const keys[] = {"kernel",      "num_filter",    "num_hidden", "axis",       "shape",
                                       "scalar",      "num_outputs",   "begin",      "end",        "scale",
                                       "pooled_size", "spatial_scale", "output_dim", "group_size", "input_dim",
                                       "depth",       "reps",          "repeats",    "heads",      "nsize",
                                       "block_size",  "target_shape",  "state_size", "num_layers", "a_min",
                                       "a_max",       "start",         "size",       "N"};
    hd_buffer_printf(text, "{\"op\":\"%.*s\",\"name\":\"n\",\"inputs\":[", (int)strcspn(type->names, " "),
                     type->names);
    for (int i = 0; i < inputs; i++)
        hd_buffer_printf(text, "%s[%d,0]", i ? "," : "", i);
    hd_buffer_printf(text, "],\"attrs\":{\"transform_type\":\"affine\",\"sample_type\":\"bilinear\"");
    for (size_t i = 0; value && i < HD_COUNT(keys); i++)
        hd_buffer_printf(text, ",\"%s\":\"%s\"", keys[i], value);
    hd_buffer_printf(text, "%s}}", value && strcmp(type->names, "RNN") == 0 ? ",\"mode\":\"lstm\"" : "");
}

/* Under the sanitizers, this finds a builder that trusts a rank or an attribute. */
static void every_operator_is_built_or_refused_whatever_it_is_given(void **state) {
    (void)state;
    static const char *const values[] = {NULL, "1", "2", "0", "-1", "(2,2)", "None", "1099511627776"};
    static const int ranks[] = {0, 1, 2, 3, 4, HD_MAX_RANK};
    hd_context *context = test_context(1);
    int built = 0, refused = 0;
    for (size_t t = 0; hd_mx_type_at(t); t++) {
        for (size_t i = 0; i < HD_COUNT(values) * HD_COUNT(ranks); i++) {
            const hd_mx_type *type = hd_mx_type_at(t);
            hd_type shape = HD_TYPE(HD_FLOAT32, 2, 4, 4, 6, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1);
            shape.rank = ranks[i % HD_COUNT(ranks)];
            hd_buffer text = {0};
            hd_buffer_printf(&text, "{\"nodes\":[" VARIABLE("a") VARIABLE("b") VARIABLE("c") VARIABLE("d")
                                        VARIABLE("e"));
            append_operator(&text, type, (int)hd_min(type->inputs[1], 5), values[i / HD_COUNT(ranks)]);
            hd_buffer_printf(&text, "],\"heads\":[[5,0]]}");
            hd_mxnet_options options = {.with_loss = true, .choose_shape = choose_shape, .user = &shape};
            hd_model *model;
            hd_error *error = NULL;
            hd_status status = hd_mxnet_build(context, text.data, "made-up", &options, &model, &error);
            assert_true(status == HD_OK || strstr(hd_error_message(error), "made-up: "));
            built += status == HD_OK;
            refused += status != HD_OK;
            hd_error_release(error);
            hd_model_release(model);
            hd_buffer_free(&text);
        }
    }
    assert_true(built > 1000 && refused > 1000);
    hd_context_release(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(weights_that_come_later_reshape_the_model),
                                       TEST(no_failed_allocation_leaks),
                                       TEST(a_damaged_symbol_is_read_or_refused),
                                       TEST(every_operator_is_built_or_refused_whatever_it_is_given)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
