#include <string.h>

#include "support/models.h"

/* Attention: sequence first, heads merged with the batch, and a linear layer on rows. */
static const char attention[] =
    "input x 1,3,4; Transpose x a perm=[1,0,2]; ints s 3 3,2,2; Reshape a,s b; Transpose b c perm=[1,0,2];"
    "ints t 4 1,2,3,2; Reshape c,t d; Softmax d e axis=2; Transpose e f perm=[2,0,1,3]; ints u 2 3,4;"
    "Reshape f,u g; random w 4,4; Gemm g,w h; ints v 3 3,1,4; Reshape h,v i; Transpose i y perm=[1,0,2]; "
    "output y";

/* As exporters write them, for a batch of one unless they say otherwise. The batch is every output's axis 0. */
static const char *const baked[] = {
    "input x 1,2,3; ints s 2 1,6; Reshape x,s y allowzero=1; output y 1,6",
    "input x 1,2,3; ints s 2 1,-1; Reshape x,s y; output y",
    "input x 2,2,3; ints s 3 2,3,2; Reshape x,s y; output y",
    "input x 1,2,3; ints a 1 1; ints b 1 6; Concat a,b s axis=0; Reshape x,s y; output y",
    "input x 1,2,3; ints s 3 1,2,6; Resize x,_,_,s y mode=linear; output y",
    "input x 2,1,3; ints s 3 2,4,3; Expand x,s y; output y",
    "input x 1,2,3; random token 1,1,3; Concat token,x y axis=1; output y",
    attention,
};

static hd_tensor *rows_of(const hd_tensor *tensor, int64_t first, int64_t count) {
    hd_view view = tensor->view;
    view.offset += first * view.strides[0];
    view.type.dims[0] = count;
    hd_tensor *rows;
    assert_ok(hd_tensor_from_view(&view, &rows, ERR));
    return rows;
}

static void a_freed_batch_gives_each_sample_its_old_result(void **state) {
    (void)state;
    for (size_t i = 0; i < HD_COUNT(baked); i++) {
        hd_model *old = load_model(onnx_file(18, baked[i])), *freed = load_model(old->path);
        assert_ok(hd_model_free_batch(freed, ERR));
        assert_true(freed->revision > old->revision && freed->graph->outputs[0].type.dims[0] == -1);
        hd_type type = old->graph->inputs[0].type;
        int64_t batch = type.dims[0];
        type.dims[0] *= 3;
        hd_tensor *inputs = random_tensor(type, i), *outputs = run_model(freed, hd_tensor_retain(inputs));
        for (int64_t first = 0; first < 3 * batch; first += batch) {
            hd_tensor *want = run_model(old, rows_of(inputs, first, batch)),
                      *got = rows_of(outputs, first, batch);
            assert_close(got, want, 1e-6);
            hd_tensor_release(want);
            hd_tensor_release(got);
        }
        hd_tensor_release(inputs);
        hd_tensor_release(outputs);
        hd_model_release(old);
        hd_model_release(freed);
    }
}

static void a_tied_batch_is_refused(void **state) {
    (void)state;
    static const char *const tied[] = {"input x 2,3; random c 2,3; Add x,c y; output y",
                                       "input x 1,3; Squeeze x y; output y",
                                       "input x 1,3; ints i - 0; Gather x,i y; output y"};
    for (size_t i = 0; i < HD_COUNT(tied); i++) {
        hd_model *model = load_model(onnx_file(18, tied[i]));
        assert_refused(hd_model_free_batch(model, ERR), HD_E_SHAPE, "takes only batches of");
        assert_true(model->revision == 0 && model->graph->inputs[0].type.dims[0] > 0);
        hd_model_release(model);
    }
}

static const char classifier[] =
    "input x 1,2,4,4; random stem.weight 3,2,1,1; floats scale 3 1; floats shift 3 0; floats mean 3 0;"
    "floats variance 3 1; Conv x,stem.weight c; BatchNormalization c,scale,shift,mean,variance /block/norm;"
    "ints s 2 1,-1; Reshape /block/norm,s f; random fc.weight 5,48; random fc.bias 5;"
    "Gemm f,fc.weight,fc.bias y transB=1; output y 1,5";

static void inputs_take_the_shapes_that_layers_allow(void **state) {
    (void)state;
    hd_model *model = load_model(onnx_file(18, classifier));
    assert_refused(hd_model_set_input_shape(model, "z", NULL, 0, ERR), HD_E_ARGUMENT,
                   "no input 'z'; it has 'x'");
    assert_refused(hd_model_set_input_shape(model, "x", (int64_t[]){1, 2, 5, 5}, 4, ERR), HD_E_SHAPE,
                   "input 'x' cannot be 1x2x5x5: layer 'y' (Gemm)");
    assert_refused(hd_model_set_input_shape(model, "x", (int64_t[]){-1, 2, -1, -1}, 4, ERR), HD_E_SHAPE,
                   "(Gemm)");
    assert_int_equal(model->revision, 0);
    assert_ok(hd_model_set_input_shape(model, "x", (int64_t[]){8, 2, 2, 8}, 4, ERR));
    assert_output_shape(model, 0, "8x5");

    assert_ok(hd_model_select_outputs(model, (const char *[]){"c"}, 1, ERR));
    assert_ok(hd_model_set_input_shape(model, "x", (int64_t[]){-1, 2, 7, -1}, 4, ERR));
    assert_output_shape(model, 0, "?x3x7x?");
    assert_string_equal(model->graph->outputs[0].symbols[0], "N");
    hd_model_release(model);
}

static void selecting_outputs_drops_the_rest(void **state) {
    (void)state;
    hd_model *model = load_model(
        onnx_file(18, "input x N,2; input z N,3; random w 2,3; Relu x a; MatMul a,w b; Add b,z y; output y"));
    assert_refused(hd_model_select_outputs(model, (const char *[]){"q"}, 1, ERR), HD_E_ARGUMENT, "named 'q'");
    assert_refused(hd_model_select_outputs(model, (const char *[]){"a", "a"}, 2, ERR), HD_E_ARGUMENT, "twice");
    assert_ok(hd_model_select_outputs(model, (const char *[]){"b", "a"}, 2, ERR));
    assert_int_equal(hd_model_input_count(model), 1);
    assert_int_equal(model->graph->node_count, 2);
    assert_output_shape(model, 0, "?x3");
    assert_output_shape(model, 1, "?x2");
    hd_model_release(model);
}

/* One letter for each parameter, in their order. */
static void assert_frozen(const hd_model *model, const char *want) {
    char got[16] = "";
    for (size_t v = 1, count = 0; v < model->graph->value_count; v++)
        if (model->graph->values[v].kind == HD_VALUE_VARIABLE)
            got[count++] = model->graph->values[v].role.frozen ? 'F' : '.';
    assert_string_equal(got, want);
}

static void patterns_freeze_parameters_and_layers(void **state) {
    (void)state;
    hd_model *model = load_model(onnx_file(18, classifier));
    assert_refused(hd_model_set_frozen(model, "st", true, ERR), HD_E_ARGUMENT,
                   "first parameter is 'stem.weight'");
    assert_ok(hd_model_set_frozen(model, "*.bias", true, ERR));
    assert_frozen(model, "......F");
    assert_ok(hd_model_set_frozen(model, "block", true, ERR));
    assert_frozen(model, ".FFFF.F");
    assert_ok(hd_model_set_frozen(model, "fc", false, ERR));
    assert_frozen(model, ".FFFF..");
    assert_ok(hd_model_set_frozen(model, "s[ch]*", false, ERR));
    assert_frozen(model, ".......");
    assert_ok(hd_model_set_frozen(model, "*", true, ERR));
    assert_ok(hd_model_replace_head(model, 2, 0, ERR));
    assert_frozen(model, "FFFFF..");
    assert_int_equal(model->revision, 6);
    hd_model_release(model);
}

static void heads_of_each_kind_are_replaced(void **state) {
    (void)state;
    static const struct {
        const char *text, *weights, *output;
    } heads[] = {
        {"input x N,4; random w 4,4; random b 1,4; Gemm x,w,b h; Softmax h y; output y N,4", "4x7", "?x7"},
        {"input x 1,3; random w 5,3; random b 5; Transpose w t; MatMul x,t h; Add b,h y; output y", "7x3",
         "1x7"},
        {"input x 1,3,2,2; random w 5,3,1,1; random b 5; Conv x,w,b c; GlobalAveragePool c p; ints s 2 1,5;"
         "Reshape p,s y; output y 1,5",
         "7x3x1x1", "1x7"},
        {"input x 1,3,2,2; random w 1,3,1,1; random b 1; ints s 4 1,1,1,1; Conv x,w c; Reshape b,s r; Add c,r "
         "y;"
         "output y",
         "7x3x1x1", "1x7x2x2"},
        {"input x N,3,2; random w 3,2,2; ConvTranspose x,w y; output y", "3x7x2", "?x7x3"},
    };
    for (size_t i = 0; i < HD_COUNT(heads); i++) {
        hd_model *model = load_model(onnx_file(18, heads[i].text));
        assert_ok(hd_model_set_metadata(model, HD_METADATA_CLASSES, "[\"old\"]", ERR));
        assert_ok(hd_model_replace_head(model, 7, 0, ERR));
        assert_string_equal(hd_shape_text(&value_named(model, "w")->tensor->view.type).text, heads[i].weights);
        assert_output_shape(model, 0, heads[i].output);
        assert_null(hd_model_metadata(model, HD_METADATA_CLASSES));
        hd_model_release(model);
    }
    hd_model *model = load_model(onnx_file(18, "input x N,2; random w 2,2; MatMul x,w h; Mul h,x y; output y"));
    assert_refused(hd_model_replace_head(model, 3, 0, ERR), HD_E_SHAPE,
                   "cannot give it a head of 3: layer 'y'");
    assert_ok(hd_model_select_outputs(model, (const char *[]){"x"}, 1, ERR));
    assert_refused(hd_model_replace_head(model, 3, 0, ERR), HD_E_ARGUMENT, "no linear or convolution layer");
    hd_model_release(model);
}

static hd_status edit_in_turn(hd_model *model, uint64_t *done, hd_error **err) {
    HD_TRY(hd_model_set_input_shape(model, "x", (int64_t[]){2, 2, 4, 4}, 4, err));
    ++*done;
    HD_TRY(hd_model_free_batch(model, err));
    ++*done;
    HD_TRY(hd_model_set_frozen(model, "*", true, err));
    ++*done;
    HD_TRY(hd_model_replace_head(model, 2, 0, err));
    ++*done;
    HD_TRY(hd_model_select_outputs(model, (const char *[]){"f"}, 1, err));
    ++*done;
    assert_output_shape(model, 0, "?x48");
    return HD_OK;
}

static hd_status load_and_edit(void *path, hd_error **err) {
    hd_model *model;
    HD_TRY(try_load(path, &model, err));
    uint64_t done = 0;
    hd_status status = edit_in_turn(model, &done, err);
    assert_int_equal(model->revision, done);
    hd_model_release(model);
    return status;
}

static void want_of_memory_changes_nothing(void **state) {
    (void)state;
    assert_true(fail_each_allocation(load_and_edit, (void *)onnx_file(18, classifier)) > 100);
}

static void an_overwritten_input_keeps_its_meaning(void **state) {
    (void)state;
    hd_model *model = load_model(scratch_text(
        "net.prototxt", "layer { name: 'in' type: 'Input' top: 'x' input_param { shape { dim: 1 dim: 3 } } }"
                        "layer { name: 'relu' type: 'ReLU' bottom: 'x' top: 'x' }"
                        "layer { name: 'y' type: 'TanH' bottom: 'x' top: 'y' }"));
    assert_ok(hd_model_set_input_shape(model, "x", (int64_t[]){2, 3}, 2, ERR));
    assert_ok(hd_model_select_outputs(model, (const char *[]){"x"}, 1, ERR));
    assert_int_equal(model->graph->node_count, 1);
    hd_model_release(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_freed_batch_gives_each_sample_its_old_result),
        TEST(a_tied_batch_is_refused),
        TEST(inputs_take_the_shapes_that_layers_allow),
        TEST(selecting_outputs_drops_the_rest),
        TEST(patterns_freeze_parameters_and_layers),
        TEST(heads_of_each_kind_are_replaced),
        TEST(want_of_memory_changes_nothing),
        TEST(an_overwritten_input_keeps_its_meaning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
