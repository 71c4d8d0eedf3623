/* Chooses the format of a file of arrays. */
#include "base/error.h"
#include "formats/caffe/caffe.h"
#include "formats/hdf5/hdf5.h"
#include "formats/idx/idx.h"
#include "formats/mxnet/params.h"
#include "formats/npy/npy.h"
#include "formats/onnx/onnx.h"
#include "formats/text/text.h"
#include "hardy/files.h"

static hd_status parse_lone_array(const hd_buffer *bytes, hd_tensor **out, hd_error **err) {
    if (hd_is_npy(bytes->data, bytes->size))
        return hd_npy_parse(bytes->data, bytes->size, out, err);
    if (hd_is_idx(bytes->data, bytes->size))
        return hd_idx_parse(bytes->data, bytes->size, out, err);
    if (bytes->size > 0 && hd_onnx_is_tensor(bytes->data, bytes->size))
        return hd_onnx_read_tensor(bytes->data, bytes->size, out, err);
    return hd_fail(err, HD_E_FORMAT, "%s; give an .npy, .npz, HDF5 or IDX file",
                   bytes->size ? "this is not a file of arrays" : "the file is empty");
}

/* Takes the tensor. */
static hd_status bundle_of_one(hd_tensor *tensor, hd_bundle **out, hd_error **err) {
    hd_status status = hd_bundle_create(out, err);
    if (status == HD_OK)
        status = hd_bundle_set(*out, "", tensor, err);
    hd_tensor_release(tensor);
    if (status != HD_OK) {
        hd_bundle_release(*out);
        *out = NULL;
    }
    return status;
}

static hd_status parse_bundle(const hd_buffer *bytes, hd_bundle **out, hd_error **err) {
    if (hd_is_zip(bytes->data, bytes->size))
        return hd_npz_parse(bytes->data, bytes->size, NULL, out, err);
    if (hd_is_mxnet_params(bytes->data, bytes->size))
        return hd_mxnet_params_parse(bytes->data, bytes->size, out, err);
    hd_tensor *tensor;
    HD_TRY(parse_lone_array(bytes, &tensor, err));
    return bundle_of_one(tensor, out, err);
}

hd_status hd_bundle_load(const char *path, hd_bundle **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(path, err);
    if (hd_ends_with(path, ".binaryproto")) { /* by its content it could be a tensor of ONNX's */
        hd_tensor *blob;
        HD_TRY(hd_caffe_blob_load(path, &blob, err));
        return bundle_of_one(blob, out, err);
    }
    hd_buffer bytes = {0};
    HD_TRY(hd_read_unzipped(path, &bytes, err));
    if (hd_is_hdf5(bytes.data, bytes.size)) {
        hd_buffer_free(&bytes);
        return hd_hdf5_load(path, out, err);
    }
    hd_status status = parse_bundle(&bytes, out, err);
    hd_buffer_free(&bytes);
    if (status != HD_OK) {
        hd_bundle_release(*out);
        *out = NULL;
    }
    return hd_error_within(err, status, "%s", path);
}

hd_status hd_bundle_save(const hd_bundle *bundle, const char *path, hd_error **err) {
    HD_REQUIRE(bundle, err);
    HD_REQUIRE(path, err);
    if (hd_ends_with(path, ".npz"))
        return hd_npz_save(bundle, path, err);
    if (hd_ends_with(path, ".h5"))
        return hd_hdf5_save(bundle, path, err);
    if (hd_ends_with(path, ".params"))
        return hd_mxnet_params_save(bundle, path, err);
    if (!hd_ends_with(path, ".npy"))
        return hd_fail(err, HD_E_ARGUMENT,
                       "%s: arrays are saved as .npz, .npy, .h5 or .params; change the extension", path);
    if (hd_bundle_count(bundle) != 1)
        return hd_fail(err, HD_E_ARGUMENT, "%s: an .npy file holds one array, and there are %zu; use .npz",
                       path, hd_bundle_count(bundle));
    return hd_npy_save(hd_bundle_tensor(bundle, 0), path, err);
}
