/* Chooses the format when a model or its weights are loaded. */
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/options.h"
#include "base/text.h"
#include "formats/caffe/caffe.h"
#include "formats/cortex/cortex.h"
#include "formats/hdf5/hdf5.h"
#include "formats/layers/layers.h"
#include "formats/mxnet/mxnet.h"
#include "formats/mxnet/params.h"
#include "formats/nippy/nippy.h"
#include "formats/npy/npy.h"
#include "formats/onnx/onnx.h"
#include "formats/text/text.h"
#include "formats/weights.h"
#include "graph/model.h"

static const struct {
    const char *name;
    bool (*recognise)(const hd_buffer *contents);
    hd_importer *import;
    bool holds_weights;
} formats[] = {
    {"json", hd_layers_recognise, hd_layers_import, false},
    {HD_CORTEX_FORMAT, hd_is_nippy, hd_cortex_import, true},
    {"onnx", hd_onnx_recognise, hd_onnx_import, true},
};

static bool holds(const hd_buffer *contents, const char *text) {
    return memmem(contents->data, contents->size, text, strlen(text)) != NULL;
}

/* What to say of a file that people take for a model; NULL for any other. */
static const char *explain_impostor(const hd_buffer *contents) {
    const char *data = hd_buffer_text(contents), *text = data + strspn(data, "\xef\xbb\xbf \t\r\n");
    if (contents->size == 0 || text == data + contents->size)
        return "the file is empty; download or save it again";
    if (hd_starts_with(data, "version https://git-lfs"))
        return "this is a Git LFS pointer, not the file that it stands for; run `git lfs pull`";
    if (contents->size > 9 && memcmp(data + 4, "\0\0\0\0{\"", 6) == 0)
        return "this is a safetensors file, which holds weights alone; export the model to ONNX";
    if (*text == '<')
        return "this is a web page or XML, not a model; if it was downloaded, use the link to the raw file";
    bool zip = hd_is_zip(data, contents->size);
    if ((zip && holds(contents, "data.pkl")) || (data[0] == '\x80' && data[1] >= 2 && data[1] <= 5))
        return "this is a PyTorch or pickle file, which only Python can read safely; export the model with "
               "torch.onnx.export, or save its weights with numpy.savez";
    if (zip)
        return "this is a zip archive, not a model; unpack it, or give an .npz file as the weights of a model";
    if (hd_is_hdf5(data, contents->size))
        return "this is an HDF5 file. If Keras saved it, convert the model to ONNX; if Caffe did, give it as "
               "the weights of its prototxt";
    if (hd_is_npy(data, contents->size) || hd_onnx_is_tensor(data, contents->size))
        return "this is a single array, not a model";
    return NULL;
}

static hd_status import(hd_context *context, hd_model_source *source, bool for_weights, hd_model **out,
                        hd_error **err) {
    if (hd_caffe_is_weights(&source->contents))
        return hd_fail(
            err, HD_E_FORMAT,
            "this is a .caffemodel, which holds weights alone; name its prototxt as the model, and give "
            "this with --weights");
    if (hd_is_mxnet_params(source->contents.data, source->contents.size))
        return hd_fail(
            err, HD_E_FORMAT,
            "this is a .params file, which holds weights alone; name its -symbol.json as the model, and "
            "give this with --weights. Gluon writes a symbol with export, but not with save_parameters");
    const char *impostor = explain_impostor(&source->contents);
    if (impostor)
        return hd_fail(err, HD_E_FORMAT, "%s", impostor);
    for (size_t i = 0; i < HD_COUNT(formats); i++) {
        if (!formats[i].recognise(&source->contents))
            continue;
        if (for_weights && !formats[i].holds_weights)
            return hd_fail(err, HD_E_FORMAT, "this format holds no weights; name an .npz or an ONNX file");
        HD_TRY(hd_model_create(context, source->path, formats[i].name, out, err));
        HD_TRY(formats[i].import(*out, source, err));
        return hd_graph_verify((*out)->graph, err);
    }
    return hd_fail(err, HD_E_FORMAT,
                   "this is neither an ONNX model, a Caffe prototxt, an MXNet symbol, a Cortex network nor a "
                   "JSON list of layers");
}

/* The name speaks only for a text that begins as no format does, so that the error can say where. */
static bool is_prototxt(const hd_model_source *source) {
    const hd_buffer *contents = &source->contents;
    return hd_caffe_is_text(contents) ||
           (hd_ends_with(source->path, ".prototxt") && !explain_impostor(contents) &&
            !memchr(contents->data, 0, contents->size) && !hd_layers_recognise(contents));
}

/* Frees the source's contents. */
static hd_status load_source(hd_context *context, hd_model_source *source, bool for_weights, hd_model **out,
                             hd_error **err) {
    bool is_caffe = !for_weights && is_prototxt(source); /* whose errors have the path, and a line */
    hd_status status =
        is_caffe ? hd_caffe_import(context, source, out, err) : import(context, source, for_weights, out, err);
    hd_buffer_free(&source->contents);
    if (status != HD_OK) {
        hd_model_release(*out);
        *out = NULL;
    }
    return is_caffe ? status : hd_error_within(err, status, "%s", source->path);
}

static hd_status read_weights(hd_context *context, const char *path, hd_buffer contents, hd_bundle **out,
                              hd_error **err);

/* Adds the arrays without MXNet's prefixes, and releases them. */
static hd_status add_bare(hd_bundle *given, hd_bundle *to, hd_error **err) {
    hd_status status = HD_OK;
    for (size_t i = 0; status == HD_OK && i < hd_bundle_count(given); i++)
        status =
            hd_bundle_set(to, hd_mxnet_bare_name(hd_bundle_name(given, i)), hd_bundle_tensor(given, i), err);
    hd_bundle_release(given);
    return status;
}

/* The caller releases *weights, after a failure too. */
static hd_status load_symbol(hd_context *context, hd_model_source *source, hd_bundle **weights, hd_model **out,
                             hd_error **err) {
    if (source->options.weight_count > 0)
        HD_TRY(hd_bundle_create(weights, err));
    for (size_t i = 0; i < source->options.weight_count; i++) {
        hd_buffer contents = {0};
        hd_bundle *given;
        HD_REQUIRE(source->options.weights[i], err);
        HD_TRY(hd_read_unzipped(source->options.weights[i], &contents, err));
        HD_TRY(read_weights(context, source->options.weights[i], contents, &given, err));
        HD_TRY(add_bare(given, *weights, err));
    }
    return hd_mxnet_import(context, source, *weights, out, err);
}

/* Frees the source's contents. */
static hd_status load_with_weights(hd_context *context, hd_model_source *source, hd_model **out,
                                   hd_error **err) {
    if (!source->options.weights)
        source->options.weight_count = 0;
    if (hd_mxnet_is_symbol(&source->contents)) {
        hd_bundle *weights = NULL;
        hd_status status = load_symbol(context, source, &weights, out, err);
        hd_bundle_release(weights);
        hd_buffer_free(&source->contents);
        return status;
    }
    hd_status status = load_source(context, source, false, out, err);
    for (size_t i = 0; status == HD_OK && i < source->options.weight_count; i++)
        status = hd_model_load_weights(*out, source->options.weights[i], err);
    if (status != HD_OK) {
        hd_model_release(*out);
        *out = NULL;
    }
    return status;
}

hd_status hd_model_load(hd_context *context, const char *path, const hd_load_options *options, hd_model **out,
                        hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(context, err);
    HD_REQUIRE(path, err);
    hd_load_options known;
    HD_TRY(hd_options_read(&known, sizeof known, options, err));
    hd_model_source source = {.path = path, .options = known};
    HD_TRY(hd_read_unzipped(path, &source.contents, err));
    return load_with_weights(context, &source, out, err);
}

hd_status hd_model_load_bytes(hd_context *context, const char *name, const void *bytes, size_t size,
                              const hd_load_options *options, hd_model **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(context, err);
    HD_REQUIRE(name, err);
    HD_REQUIRE(bytes, err);
    hd_model_source source = {.path = name};
    HD_TRY(hd_options_read(&source.options, sizeof source.options, options, err));
    hd_buffer_append(&source.contents, bytes, size);
    return source.contents.failed ? hd_fail_memory(err) : load_with_weights(context, &source, out, err);
}

/* Frees the contents. */
static hd_status read_weights(hd_context *context, const char *path, hd_buffer contents, hd_bundle **out,
                              hd_error **err) {
    hd_model_source source = {.path = path, .contents = contents};
    bool is_symbol = hd_mxnet_is_symbol(&contents),
         is_params = hd_is_mxnet_params(contents.data, contents.size);
    if (is_symbol || hd_caffe_is_text(&contents)) {
        hd_buffer_free(&contents);
        return hd_fail(err, HD_E_FORMAT, "%s: this is a %s, which holds no weights; name its %s", path,
                       is_symbol ? "symbol" : "prototxt", is_symbol ? ".params" : ".caffemodel");
    }
    if (is_params || (hd_is_zip(contents.data, contents.size) && !holds(&contents, "data.pkl"))) {
        hd_status status = is_params ? hd_mxnet_params_parse(contents.data, contents.size, out, err)
                                     : hd_npz_parse(contents.data, contents.size, NULL, out, err);
        hd_buffer_free(&source.contents);
        return hd_error_within(err, status, "%s", path);
    }
    hd_model *donor = NULL;
    HD_TRY(load_source(context, &source, true, &donor, err));
    hd_status status = hd_model_parameters(donor, out, err);
    hd_model_release(donor);
    return status;
}

/* A .caffemodel has no mark, so what is nothing else is taken for one, and its reader says what is wrong. */
static bool is_for_caffe(const hd_buffer *contents) {
    return hd_is_hdf5(contents->data, contents->size) || hd_caffe_is_weights(contents) ||
           (!explain_impostor(contents) && contents->data[0] != 0x08 && !hd_caffe_is_text(contents));
}

hd_status hd_model_load_weights(hd_model *model, const char *path, hd_error **err) {
    HD_REQUIRE(model, err);
    HD_REQUIRE(path, err);
    hd_buffer contents = {0};
    HD_TRY(hd_read_unzipped(path, &contents, err));
    if (hd_caffe_net_of(model) && is_for_caffe(&contents)) {
        hd_status status = hd_caffe_load_weights(model, path, &contents, err);
        hd_buffer_free(&contents);
        return status;
    }
    hd_bundle *stored, *given;
    HD_TRY(read_weights(model->context, path, contents, &stored, err));
    hd_status status = hd_bundle_create(&given, err);
    if (status == HD_OK)
        status = add_bare(stored, given, err);
    else
        hd_bundle_release(stored);
    if (status == HD_OK)
        status = hd_give_weights(model, given, path, err);
    hd_bundle_release(given);
    return status;
}
