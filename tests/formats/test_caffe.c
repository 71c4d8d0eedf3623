/* Caffe's nets from C. tests/cli/test_caffe*.py check the layers' values. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "formats/caffe/caffe.h"
#include "formats/hdf5/hdf5.h"
#include "graph/edit.h"
#include "graph/standardize.h"
#include "hardy/session.h"
#include "support/files.h"

static hd_model *load_text(const char *text) {
    hd_context *context = test_context(1);
    hd_model *model;
    assert_ok(hd_model_load(context, scratch_text("net.prototxt", text), NULL, &model, ERR));
    hd_context_release(context);
    return model;
}

static double first_output(hd_session *session, hd_tensor *x, hd_tensor *goes_on) {
    hd_tensor *y;
    assert_ok(hd_session_run(session, (hd_tensor *[]){x, goes_on}, &y, ERR));
    double value = hd_get_real(&y->view, 0);
    hd_tensor_release(y);
    return value;
}

static void each_session_carries_its_own_recurrent_state(void **state) {
    (void)state;
    hd_model *model = load_text("input: ['x', 'c'] input_shape {dim: [1, 1, 1]} input_shape {dim: [1, 1]}"
                                "layer {name: 'r' type: 'RNN' bottom: ['x', 'c'] top: 'y'"
                                "       recurrent_param {num_output: 1 weight_filler {value: 1}}}");
    hd_tensor *x = tensor_of(HD_TYPE(HD_FLOAT32, 1, 1, 1), (double[]){0.5});
    hd_tensor *yes = tensor_of(HD_TYPE(HD_FLOAT32, 1, 1), (double[]){1}),
              *no = tensor_of(HD_TYPE(HD_FLOAT32, 1, 1), (double[]){0});
    hd_session *sessions[2];
    for (int i = 0; i < 2; i++)
        assert_ok(hd_session_create(model, NULL, &sessions[i], ERR));
    double first = tanh(0.5), second = tanh(0.5 + first);
    assert_float_equal(first_output(sessions[0], x, yes), tanh(first), 1e-6);
    assert_float_equal(first_output(sessions[1], x, yes), tanh(first), 1e-6);
    assert_float_equal(first_output(sessions[0], x, yes), tanh(second), 1e-6);
    assert_float_equal(first_output(sessions[0], x, no), tanh(first), 1e-6);
    for (int i = 0; i < 2; i++)
        hd_session_release(sessions[i]);
    hd_tensor_release(x);
    hd_tensor_release(yes);
    hd_tensor_release(no);
    hd_model_release(model);
}

static const char small_net[] =
    "input: 'x' input_dim: [1, 2, 4, 4]"
    "layer {name: 'a' type: 'Convolution' bottom: 'x' top: 'y' param {name: 'w' lr_mult: 2} param {lr_mult: 0}"
    "       convolution_param {num_output: 2 kernel_size: 3 pad: 1 weight_filler {type: 'msra'}}}"
    "layer {name: 'n' type: 'BatchNorm' bottom: 'y' top: 'y'}"
    "layer {name: 'b' type: 'Convolution' bottom: 'y' top: 'z' param {name: 'w' decay_mult: 3}"
    "       convolution_param {num_output: 2 kernel_size: 3 pad: 1}}"
    "layer {name: 'p' type: 'PReLU' bottom: 'z' top: 'z' blobs {shape {dim: 2} data: [3, 4]}}"
    "layer {name: 'l' type: 'EuclideanLoss' bottom: ['z', 'x'] loss_weight: 0.5}";

static void names_roles_and_losses_are_kept(void **state) {
    (void)state;
    hd_model *model = load_text(small_net);
    const hd_graph *graph = model->graph;
    const hd_caffe_net *net = hd_caffe_net_of(model);
    const hd_caffe_layer *a = hd_caffe_layer_named(net, "a"), *b = hd_caffe_layer_named(net, "b");
    assert_string_equal(a->tops.items[0].value, "a/top0");
    assert_string_equal(hd_caffe_layer_named(net, "n")->tops.items[0].value, "y");
    assert_string_equal(b->blobs.items[0].variable, "a/0");
    assert_true(a->blobs.items[0].is_owner && !b->blobs.items[0].is_owner);
    hd_role shared = graph->values[hd_graph_find(graph, "a/0")].role;
    assert_true(shared.rate_multiplier == 2 && shared.decay_multiplier == 3 && !shared.frozen);
    assert_true(graph->values[hd_graph_find(graph, "a/1")].role.frozen);
    assert_true(graph->values[hd_graph_find(graph, "n/2")].role.is_statistic);
    assert_true(hd_get_real(&graph->values[hd_graph_find(graph, "p/0")].tensor->view, 1) == 4);
    assert_string_equal(hd_model_metadata(model, HD_METADATA_LOSS), "{\"l/top0\":0.5}");
    hd_layer_info info = {.struct_size = sizeof info};
    assert_ok(hd_model_get_layer(model, 3, &info, ERR));
    assert_true(info.parameters == 2 && info.lacks_weights && info.rank == 4);
    assert_ok(hd_model_get_layer(model, 4, &info, ERR));
    assert_false(info.lacks_weights);
    assert_refused(hd_model_get_layer(model, 6, &info, ERR), HD_E_ARGUMENT, "has 6");
    hd_model_release(model);
}

static hd_model *loaded;

static hd_status load_weights(void *path, hd_error **err) {
    return hd_model_load_weights(loaded, path, err);
}

static void damaged_weights_change_nothing(void **state) {
    (void)state;
    loaded = load_text(small_net);
    const char *path = scratch_path("w.caffemodel");
    assert_ok(hd_model_save(loaded, path, ERR));
    assert_true(flip_bits(path, load_weights, 300) > 0);
    hd_model_release(loaded);

    /* The last blob does not fit, after several that do. */
    char text[sizeof small_net];
    snprintf(text, sizeof text, "%.*s prelu_param {channel_shared: 1}}",
             (int)(strstr(small_net, "blobs {") - small_net), small_net);
    loaded = load_text(small_net);
    assert_ok(hd_model_save(loaded, path, ERR));
    hd_model_release(loaded);
    loaded = load_text(text);
    uint64_t stamp = hd_model_stamp(loaded, false);
    assert_refused(load_weights((void *)path, ERR), HD_E_SHAPE,
                   "layer 'p': blob 0 is 2 in this file, but scalar");
    assert_true(hd_model_stamp(loaded, false) == stamp);
    hd_model_release(loaded);
}

static void weights_must_fit_a_new_head(void **state) {
    (void)state;
    static const char *const names[][2] = {{"old.caffemodel", "new.caffemodel"}, {"old.npz", "new.npz"}};
    for (int i = 0; i < 6; i++) {
        const char *const *name = names[i % 2];
        loaded = load_text("input: 'x' input_shape {dim: [1, 100]}"
                           "layer {name: 'fc' type: 'InnerProduct' bottom: 'x' top: 'y' inner_product_param "
                           "{num_output: 10}}");
        assert_ok(hd_model_save(loaded, scratch_path(name[0]), ERR));
        assert_ok(hd_model_replace_head(loaded, (int64_t[]){1, 3, 2000}[i / 2], 0, ERR));
        assert_ok(hd_model_save(loaded, scratch_path(name[1]), ERR));
        assert_ok(hd_model_load_weights(loaded, scratch_path(name[1]), ERR));
        assert_refused(hd_model_load_weights(loaded, scratch_path(name[0]), ERR), HD_E_SHAPE,
                       "is 10x100 in this file");
        hd_model_release(loaded);
    }
}

static void a_standardisation_is_not_lost_in_saving(void **state) {
    (void)state;
    static const char *const pairs[][2] = {{HD_INPUT_MEAN, HD_INPUT_STD}, {HD_OUTPUT_MEAN, HD_OUTPUT_STD}};
    hd_tensor *one = tensor_of(HD_TYPE(HD_FLOAT32, 1), (double[]){1});
    for (size_t i = 0; i < HD_COUNT(pairs); i++) {
        hd_model *model = load_text(
            "input: 'x' input_shape {dim: [1, 1]} layer {name: 'r' type: 'PReLU' bottom: 'x' top: 'y'}");
        hd_bundle *statistics;
        hd_graph *scaled;
        assert_ok(hd_bundle_create(&statistics, ERR));
        for (int k = 0; k < 2; k++)
            assert_ok(hd_bundle_set(statistics, pairs[i][k], one, ERR));
        assert_ok(hd_graph_standardize(model->graph, statistics, &scaled, ERR));
        assert_ok(hd_model_adopt(model, scaled, ERR));
        assert_refused(hd_model_save(model, scratch_path(i ? "w.npz" : "w.caffemodel"), ERR), HD_E_UNSUPPORTED,
                       "no place for the standardisation");
        hd_bundle_release(statistics);
        hd_model_release(model);
    }
    hd_tensor_release(one);
}

static hd_status load_save_and_reload(void *context, hd_error **err) {
    static const char *const names[] = {"w.caffemodel", "w.npz", HD_HAVE_HDF5 ? "w.h5" : "w.npz"};
    hd_model *model;
    hd_status status = hd_model_load(context, scratch_path("net.prototxt"), NULL, &model, err);
    for (size_t i = 0; i < HD_COUNT(names) && status == HD_OK; i++) {
        status = hd_model_save(model, scratch_path(names[i]), err);
        if (status == HD_OK)
            status = hd_model_load_weights(model, scratch_path(names[i]), err);
    }
    hd_model_release(model);
    return status;
}

static void lack_of_memory_is_reported(void **state) {
    (void)state;
    hd_context *context = test_context(1);
    scratch_text("net.prototxt", small_net);
    assert_true(fail_each_allocation(load_save_and_reload, context) > 50);
    hd_context_release(context);
}

/* Each type, with any bottoms and with odd values in its fields, is built or refused. The sanitizers judge. */
static void odd_layers_are_built_or_refused(void **state) {
    (void)state;
    static const char *const layers[] = {
        "'Convolution' convolution_param {num_output: $ kernel_size: $ stride: $ pad: $ group: $ axis: $}",
        "'Deconvolution' convolution_param {num_output: 2 kernel_size: $ weight_filler {type: 'bilinear'}}",
        "'Deconvolution' convolution_param {num_output: 2 kernel_size: $ dilation: $ pad: $}",
        "'Convolution3D' convolution_param {num_output: 2 kernel_size: 1 kernel_depth: $ temporal_stride: $}",
        "'Im2col' convolution_param {kernel_h: $ kernel_w: $}",
        "'Pooling' pooling_param {pool: AVE kernel_size: $ stride: $ pad: $ axis: $}",
        "'Pooling' pooling_param {global_pooling: 1 axis: $}",
        "'SPP' spp_param {pyramid_height: $}",
        "'Upsample' upsample_param {scale: $ pad_out_h: 1}",
        "'Interp' interp_param {shrink_factor: $ pad_beg: $ pad_end: $}",
        "'InnerProduct' inner_product_param {num_output: $ axis: $ weight_filler {type: 'positive_unitball'}}",
        "'Embed' embed_param {num_output: $ input_dim: $}",
        "'Scale' scale_param {axis: $ num_axes: $ bias_term: 1}",
        "'Reduction' reduction_param {axis: $}",
        "'Eltwise' eltwise_param {operation: MAX}",
        "'Slice' slice_param {axis: $ slice_point: $}",
        "'Reshape' reshape_param {axis: $ num_axes: $ shape {dim: [$, $]}}",
        "'Flatten' flatten_param {axis: $ end_axis: $}",
        "'Crop' crop_param {axis: $ offset: $}",
        "'Tile' tile_param {axis: $ tiles: $}",
        "'Permute' permute_param {order: [$, $]}",
        "'ShuffleChannel' shuffle_channel_param {group: $}",
        "'ArgMax' argmax_param {top_k: $}",
        "'SoftmaxWithLoss' softmax_param {axis: $} loss_param {ignore_label: $}",
        "'Accuracy' accuracy_param {axis: $ top_k: $}",
        "'LSTM' recurrent_param {num_output: $}",
        "'RNN' recurrent_param {num_output: $ expose_hidden: 1}",
        "'PriorBox' prior_box_param {min_size: $ aspect_ratio: $}",
        "'DetectionOutput' detection_output_param {num_classes: $ keep_top_k: $}",
        "'PSROIPooling' psroi_pooling_param {spatial_scale: 1 output_dim: $ group_size: $}",
        "'Python' python_param {module: 'pyLayer' layer: 'DiceLoss'}",
        ("'Python' python_param {module: 'rpn.proposal_layer' layer: 'ProposalLayer' "
         "param_str: 'feat_stride: $'}"),
        "'LRN' lrn_param {local_size: $ norm_region: 1}",
        "'BatchNorm' batch_norm_param {use_global_stats: 0}",
        "'BN'",
        "'MVN'",
        "'Normalize'",
        "'PReLU'",
        "'Axpy'",
        "'Crop'",
        "'Filter'",
        "'BatchReindex'",
        "'Concat'",
        "'InfogainLoss'",
        "'HingeLoss'",
        "'ContrastiveLoss'",
        "'SigmoidCrossEntropyLoss'",
        "'MultinomialLogisticLoss'"};
    static const char *const shapes[] = {"",        "2",          "2, 2",       "0, 2",       "2, 0, 2",
                                         "2, 2, 2", "2, 2, 3, 3", "2, 2, 3, 3", "1, 2, 0, 3", "1, 2, 2, 2, 2"};
    static const int values[] = {1, 1, 1, 1, 2, 2, 2, 0, 0, 3, -1, -5, 40};
    hd_context *context = test_context(1);
    int built = 0;
    for (uint64_t trial = 0; trial < 200 * HD_COUNT(layers); trial++) {
        uint64_t draws = 0;
        hd_buffer text = {0};
        for (int i = 0; i < 2; i++)
            hd_buffer_printf(&text, "input: '%d' input_shape {dim: [%s]}", i,
                             shapes[hd_random_below(trial, draws++, HD_COUNT(shapes))]);
        hd_buffer_printf(&text, "layer {top: 'y' %s", hd_random_below(trial, draws++, 4) ? "" : "top: 'z'");
        for (int64_t i = hd_max(hd_random_below(trial, draws++, 4), 1); i > 0; i--)
            hd_buffer_printf(&text, " bottom: '%d'", (int)hd_random_below(trial, draws++, 2));
        hd_buffer_printf(&text, " type: ");
        for (const char *at = layers[trial % HD_COUNT(layers)]; *at; at++)
            if (*at == '$')
                hd_buffer_printf(&text, "%d", values[hd_random_below(trial, draws++, HD_COUNT(values))]);
            else
                hd_buffer_append(&text, at, 1);
        hd_buffer_printf(&text, "}");
        hd_model_source source = {"odd.prototxt", .contents = text};
        hd_model *model;
        hd_error *error = NULL;
        if (hd_caffe_import(context, &source, &model, &error) != HD_OK)
            assert_memory_equal(hd_error_message(error), "odd.prototxt:1:", 15);
        built += model != NULL;
        hd_error_release(error);
        hd_model_release(model);
        hd_buffer_free(&source.contents);
    }
    assert_true(built > 500);
    hd_context_release(context);
}

static hd_status note_name(void *names, const char *name, hd_error **err) {
    (void)err;
    hd_buffer_printf(names, "%s ", name);
    return HD_OK;
}

static void hdf5_files_hold_arrays_and_text(void **state) {
    (void)state;
    const char *path = scratch_path("a.h5");
    hd_hdf5 *file;
    if (!HD_HAVE_HDF5) {
        assert_refused(hd_hdf5_create(path, &file, ERR), HD_E_UNSUPPORTED, "libhdf5-dev");
        return;
    }
    hd_tensor *rows = tensor_of(HD_TYPE(HD_INT16, 3, 2), (double[]){1, 2, 3, -4, 5, 6}), *read;
    assert_ok(hd_hdf5_create(path, &file, ERR));
    assert_ok(hd_hdf5_write(file, "g/h/rows", rows, ERR));
    assert_refused(hd_hdf5_write(file, "g/h/rows", rows, ERR), HD_E_IO, "taken");
    assert_ok(hd_hdf5_write_text(file, "g/note", "hello", ERR));
    assert_ok(hd_hdf5_commit(file, ERR));
    hd_hdf5_close(file);

    hd_buffer text = {0};
    float middle[2];
    assert_ok(hd_hdf5_open(path, &file, ERR));
    assert_ok(hd_hdf5_each(file, "g", note_name, &text, ERR));
    assert_ok(hd_hdf5_read_text(file, "g/note", &text, ERR));
    assert_string_equal(text.data, "h/rows note hello");
    assert_ok(hd_hdf5_read(file, "g/h/rows", HD_NO_DTYPE, &read, ERR));
    assert_int_equal(hd_tensor_dtype(read), HD_INT16);
    assert_close(read, rows, 0);
    hd_tensor_release(read);
    assert_ok(hd_hdf5_read_rows(file, "g/h/rows", 1, 1, HD_FLOAT32, middle, ERR));
    assert_true(middle[0] == 3 && middle[1] == -4);
    assert_refused(hd_hdf5_read_rows(file, "g/h/rows", 3, 1, HD_FLOAT32, middle, ERR), HD_E_SHAPE,
                   "too few rows");
    assert_refused(hd_hdf5_read(file, "g/note", HD_FLOAT32, &read, ERR), HD_E_FORMAT, "no array of numbers");
    assert_refused(hd_hdf5_read(file, "x/y", HD_FLOAT32, &read, ERR), HD_E_FORMAT,
                   "a.h5: it has no dataset 'x/y'");
    hd_hdf5_close(file);
    assert_refused(hd_hdf5_open(scratch_text("cut.h5", "\x89HDF\r\n\x1a\n"), &file, ERR), HD_E_FORMAT,
                   "truncated");
    hd_buffer_free(&text);
    hd_tensor_release(rows);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_session_carries_its_own_recurrent_state),
        TEST(names_roles_and_losses_are_kept),
        TEST(damaged_weights_change_nothing),
        TEST(weights_must_fit_a_new_head),
        TEST(a_standardisation_is_not_lost_in_saving),
        TEST(lack_of_memory_is_reported),
        TEST(odd_layers_are_built_or_refused),
        TEST(hdf5_files_hold_arrays_and_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
