#include "formats/volume/volume.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/options.h"
#include "formats/byte_order.h"
#include "formats/text/text.h"
#include "tensor/element.h"

static hd_status create(const char *name, hd_volume **out, hd_error **err) {
    *out = hd_alloc(sizeof **out);
    if (*out)
        (*out)->name = hd_strdup(name);
    return *out && (*out)->name ? HD_OK : hd_fail_memory(err);
}

static hd_status keep_or_release(hd_status status, hd_volume **out) {
    if (status != HD_OK) {
        hd_volume_release(*out);
        *out = NULL;
    }
    return status;
}

void hd_volume_release(hd_volume *volume) {
    if (!volume)
        return;
    hd_tensor_release(volume->voxels);
    hd_free(volume->name);
    hd_free(volume->data_path);
    hd_free(volume);
}

/* Fills in the defaults, and refuses what places no voxel. */
static hd_status settle_geometry(hd_geometry *geometry, hd_error **err) {
    bool has_axes = false;
    for (int i = 0; i < 9; i++)
        has_axes |= geometry->axes[i / 3][i % 3] != 0;
    for (int i = 0; i < 3; i++) {
        double *axis = geometry->axes[i], *spacing = &geometry->spacing[i];
        axis[i] += !has_axes;
        *spacing += *spacing == 0;
        double length = hypot(hypot(axis[0], axis[1]), axis[2]);
        if (!isnormal(*spacing) || !isnormal(length) || !isfinite(geometry->origin[i]))
            return hd_fail(err, HD_E_FORMAT,
                           "the spacing, origin or direction along %c is no usable number; repair the header",
                           "xyz"[i]);
        for (int k = 0; k < 3 && *spacing < 0; k++)
            axis[k] = -axis[k];
        *spacing = fabs(*spacing);
    }
    geometry->struct_size = sizeof *geometry;
    return HD_OK;
}

hd_status hd_volume_fill(hd_volume *volume, const hd_type *type, const char *bytes, size_t count,
                         bool big_endian, bool interleaved, hd_error **err) {
    HD_TRY(hd_type_check(type, err));
    size_t needed = hd_type_bytes(type);
    if (count < needed)
        return hd_fail(err, HD_E_FORMAT,
                       "the header calls for %zu bytes of voxels, but there are %zu; copy the file again",
                       needed, count);
    HD_TRY(hd_tensor_empty(type, &volume->voxels, err));
    void *voxels = hd_view_data(&volume->voxels->view);
    memcpy(voxels, bytes, needed);
    hd_to_host_order(voxels, needed, hd_dtype_size(type->dtype), big_endian);
    if (!interleaved || type->dims[0] == 1)
        return HD_OK;
    hd_tensor *stored = volume->voxels;
    hd_set_axis_fastest(&stored->view, 0);
    hd_status status = hd_tensor_convert(stored, type->dtype, &volume->voxels, err);
    hd_tensor_release(stored);
    return status;
}

hd_status hd_volume_rescale(hd_volume *volume, double slope, double intercept, hd_error **err) {
    if (slope == 1 && intercept == 0)
        return HD_OK;
    hd_tensor *stored = volume->voxels, *scaled;
    hd_type type = stored->view.type;
    type.dtype = HD_FLOAT32;
    HD_TRY(hd_tensor_empty(&type, &scaled, err));
    float *values = hd_view_data(&scaled->view);
    for (int64_t i = 0, count = hd_type_count(&type); i < count; i++)
        values[i] = (float)(slope * hd_get_real(&stored->view, i) + intercept);
    volume->voxels = scaled;
    hd_tensor_release(stored);
    return HD_OK;
}

static hd_status decode(hd_buffer *bytes, hd_volume *volume, hd_error **err) {
    enum { DICOM_MAGIC_AT = 128 };
    if (bytes->size >= 2 && memcmp(bytes->data, "\x1f\x8b", 2) == 0)
        HD_TRY(hd_inflate(bytes, err));
    if (hd_is_nifti(bytes))
        HD_TRY(hd_nifti_read(bytes, volume, err));
    else if (hd_is_metaimage(bytes))
        HD_TRY(hd_metaimage_read(bytes, volume, err));
    else if (bytes->size > DICOM_MAGIC_AT + 4 && memcmp(bytes->data + DICOM_MAGIC_AT, "DICM", 4) == 0)
        return hd_fail(err, HD_E_FORMAT, "this is a DICOM file; convert its series to NIfTI, as dcm2niix does");
    else if (hd_ends_with(volume->name, "raw"))
        return hd_fail(err, HD_E_FORMAT, "these are bare voxels; name the .mhd file that describes them");
    else
        return hd_fail(err, HD_E_FORMAT, "this is neither NIfTI nor MetaImage; convert it to one of them");
    return settle_geometry(&volume->geometry, err);
}

hd_status hd_volume_load(const char *path, hd_volume **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(path, err);
    hd_buffer bytes = {0};
    HD_TRY(hd_file_read(path, &bytes, err));
    hd_status status = create(path, out, err);
    if (status == HD_OK)
        status = decode(&bytes, *out, err);
    hd_buffer_free(&bytes);
    return keep_or_release(hd_error_within(err, status, "%s", path), out);
}

static hd_status take_voxels(hd_volume *volume, const hd_tensor *voxels, hd_error **err) {
    const hd_type *given = &voxels->view.type;
    if (given->rank < 3 || given->rank > 4 || hd_type_count(given) == 0)
        return hd_fail(err, HD_E_SHAPE, "voxels are Z x Y x X or C x Z x Y x X, not %s",
                       hd_shape_text(given).text);
    hd_dtype dtype = given->dtype == HD_BOOL                                     ? HD_UINT8
                     : given->dtype == HD_FLOAT16 || given->dtype == HD_BFLOAT16 ? HD_FLOAT32
                                                                                 : given->dtype;
    HD_TRY(hd_tensor_convert(voxels, dtype, &volume->voxels, err));
    hd_view *view = &volume->voxels->view;
    if (given->rank == 3)
        view->type = HD_TYPE(dtype, 1, given->dims[0], given->dims[1], given->dims[2]);
    hd_set_contiguous(view);
    return HD_OK;
}

hd_status hd_volume_create(const hd_tensor *voxels, const hd_geometry *geometry, hd_volume **out,
                           hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(voxels, err);
    hd_geometry given;
    HD_TRY(hd_options_read(&given, sizeof given, geometry, err));
    HD_TRY(settle_geometry(&given, err));
    hd_status status = create("the volume", out, err);
    if (status == HD_OK) {
        (*out)->geometry = given;
        status = take_voxels(*out, voxels, err);
    }
    return keep_or_release(status, out);
}

hd_status hd_volume_like(const hd_volume *like, hd_dtype dtype, hd_volume **out, hd_error **err) {
    const int64_t *dims = like->voxels->view.type.dims;
    hd_status status = create(like->name, out, err);
    if (status == HD_OK && like->data_path && !((*out)->data_path = hd_strdup(like->data_path)))
        status = hd_fail_memory(err);
    if (status == HD_OK) {
        (*out)->geometry = like->geometry;
        (*out)->nifti = like->nifti;
        status = hd_tensor_empty(&HD_TYPE(dtype, 1, dims[1], dims[2], dims[3]), &(*out)->voxels, err);
    }
    return keep_or_release(status, out);
}

const char *hd_volume_extension(const char *path) {
    static const char *const extensions[] = {".nii.gz", ".nii", ".mhd", ".mha"};
    for (size_t i = 0; path && i < HD_COUNT(extensions); i++)
        if (hd_ends_with(path, extensions[i]))
            return path + strlen(path) - strlen(extensions[i]);
    return NULL;
}

hd_status hd_volume_save(const hd_volume *volume, const char *path, hd_error **err) {
    HD_REQUIRE(volume, err);
    HD_REQUIRE(path, err);
    if (!hd_volume_extension(path))
        return hd_fail(err, HD_E_ARGUMENT, "%s: end the name in .nii.gz, .nii, .mhd or .mha", path);
    if (hd_ends_with(path, ".mhd") || hd_ends_with(path, ".mha"))
        return hd_metaimage_save(volume, path, err);
    hd_buffer bytes = {0};
    hd_status status = hd_nifti_encode(volume, &bytes, err);
    if (status == HD_OK && hd_ends_with(path, ".gz"))
        status = hd_deflate(&bytes, true, err);
    status = status == HD_OK ? hd_file_write(path, bytes.data, bytes.size, err)
                             : hd_error_within(err, status, "%s", path);
    hd_buffer_free(&bytes);
    return status;
}

const hd_tensor *hd_volume_voxels(const hd_volume *volume) {
    return volume->voxels;
}

hd_status hd_volume_get_geometry(const hd_volume *volume, hd_geometry *geometry, hd_error **err) {
    HD_REQUIRE(volume, err);
    return hd_options_write(geometry, &volume->geometry, sizeof volume->geometry, err);
}

hd_type_string hd_volume_size_text(const hd_volume *volume) {
    const int64_t *dims = volume->voxels->view.type.dims;
    return hd_shape_text(&HD_TYPE(HD_UINT8, dims[3], dims[2], dims[1]));
}

hd_view hd_volume_view(const hd_volume *volume, const hd_axis_order *axes) {
    const hd_view *stored = &volume->voxels->view;
    hd_view view = *stored;
    for (int i = 0; i < 3; i++) {
        int64_t size = stored->type.dims[3 - axes->order[i]], stride = stored->strides[3 - axes->order[i]];
        view.type.dims[1 + i] = size;
        view.strides[1 + i] = axes->reversed[i] ? -stride : stride;
        view.offset += axes->reversed[i] ? (size - 1) * stride : 0;
    }
    return view;
}

hd_axis_order hd_volume_orient(const hd_volume *volume, const char *directions) {
    static const char ends[] = "LRPASI";
    static const int orders[6][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    hd_axis_order best = {.order = {0, 1, 2}};
    double most = 0;
    for (size_t n = 0; n < HD_COUNT(orders); n++) {
        hd_axis_order tried;
        double agreement = 0;
        for (int i = 0; i < 3; i++) {
            ptrdiff_t end = strchr(ends, directions[i]) - ends;
            double cosine = volume->geometry.axes[orders[n][i]][end / 2];
            tried.order[i] = orders[n][i];
            tried.reversed[i] = (cosine < 0) != end % 2;
            agreement += fabs(cosine);
        }
        if (agreement > most) {
            most = agreement;
            best = tried;
        }
    }
    return best;
}
