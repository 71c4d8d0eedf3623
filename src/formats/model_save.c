/* Chooses the format when a model or its weights are saved. */
#include "base/error.h"
#include "base/file.h"
#include "formats/caffe/caffe.h"
#include "formats/cortex/cortex.h"
#include "formats/mxnet/mxnet.h"
#include "formats/nippy/nippy.h"
#include "formats/npy/npy.h"
#include "formats/onnx/onnx.h"
#include "graph/standardize.h"
#include "hardy/cortex.h"

hd_status hd_model_to_nippy(const hd_model *model, hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(model, err);
    hd_buffer contents = {0};
    hd_status status = hd_cortex_export(model, &contents, err);
    if (status == HD_OK)
        status = hd_nippy_give_bytes(&contents, out, err);
    hd_buffer_free(&contents);
    return hd_error_within(err, status, "%s", model->path);
}

static hd_status save_nippy(const hd_model *model, const char *path, hd_error **err) {
    hd_buffer contents = {0};
    hd_status status = hd_cortex_export(model, &contents, err);
    if (status == HD_OK)
        status = hd_nippy_compress(&contents, err);
    status = status == HD_OK ? hd_file_write(path, contents.data, contents.size, err)
                             : hd_error_within(err, status, "%s", path);
    hd_buffer_free(&contents);
    return status;
}

/* Such weights go with a prototxt or a symbol, so they hold only what that has. */
static hd_status save_for_own_net(const hd_model *model, const char *path, hd_error **err) {
    if (hd_graph_find(model->graph, HD_INPUT_MEAN) != HD_NONE ||
        hd_graph_find(model->graph, HD_OUTPUT_MEAN) != HD_NONE)
        return hd_fail(err, HD_E_UNSUPPORTED,
                       "%s: %s has no place for the standardisation; save the model as .onnx", path,
                       model->path);
    return (hd_is_mxnet(model) ? hd_mxnet_save_parameters : hd_caffe_save_weights)(model, path, err);
}

hd_status hd_model_save(const hd_model *model, const char *path, hd_error **err) {
    HD_REQUIRE(model, err);
    HD_REQUIRE(path, err);
    if (hd_ends_with(path, ".onnx"))
        return hd_is_mxnet(model) ? hd_mxnet_export(model, path, err)
                                  : hd_onnx_export(model, path, HD_ONNX_LARGEST_FILE, err);
    if (hd_is_mxnet(model) && (hd_ends_with(path, ".npz") || hd_ends_with(path, ".params")))
        return save_for_own_net(model, path, err);
    if (hd_ends_with(path, ".nippy"))
        return save_nippy(model, path, err);
    if (hd_caffe_net_of(model) &&
        (hd_ends_with(path, ".npz") || hd_ends_with(path, ".caffemodel") || hd_ends_with(path, ".h5")))
        return save_for_own_net(model, path, err);
    if (!hd_ends_with(path, ".npz"))
        return hd_fail(err, HD_E_ARGUMENT,
                       "%s: end the name in .onnx for the model, or .npz for its parameters", path);
    hd_bundle *parameters;
    HD_TRY(hd_model_parameters(model, &parameters, err));
    hd_status status = hd_npz_save(parameters, path, err);
    hd_bundle_release(parameters);
    return status;
}
