/* A whole HDF5 file as a bundle. */
#include <string.h>

#include "base/error.h"
#include "base/limit.h"
#include "formats/hdf5/hdf5.h"

typedef struct reading {
    const char *path;
    hd_hdf5 *file;
    hd_bundle *bundle;
    double bytes;
} reading;

static hd_status read_as_bytes(hd_hdf5 *file, const char *name, hd_tensor **out, hd_error **err) {
    hd_buffer text = {0};
    hd_status status = hd_hdf5_read_text(file, name, &text, NULL);
    if (status == HD_E_MEMORY)
        status = hd_fail_memory(err);
    else
        status = hd_tensor_empty(&HD_TYPE(HD_UINT8, (int64_t)text.size), out, err);
    if (status == HD_OK && text.size)
        memcpy(hd_view_data(&(*out)->view), text.data, text.size);
    hd_buffer_free(&text);
    return status;
}

/* A dataset that was never written, or that is compressed, takes next to no room in its file. */
static hd_status count_dataset(void *user, const char *name, hd_error **err) {
    reading *r = user;
    hd_type type;
    if (hd_hdf5_describe(r->file, name, &type, NULL) == HD_OK)
        r->bytes += (double)hd_type_bytes(&type);
    hd_status status = hd_limit_check_room(r->bytes, err);
    return hd_error_within(err, status, "%s", r->path);
}

static hd_status add_dataset(void *user, const char *name, hd_error **err) {
    const reading *r = user;
    hd_type type;
    hd_tensor *tensor = NULL;
    if (hd_hdf5_describe(r->file, name, &type, NULL) == HD_OK)
        HD_TRY(hd_hdf5_read(r->file, name, HD_NO_DTYPE, &tensor, err));
    else
        HD_TRY(read_as_bytes(r->file, name, &tensor, err));
    hd_status status = hd_bundle_set(r->bundle, name, tensor, err);
    hd_tensor_release(tensor);
    return status;
}

hd_status hd_hdf5_load(const char *path, hd_bundle **out, hd_error **err) {
    reading r = {.path = path};
    hd_status status = hd_hdf5_open(path, &r.file, err);
    if (status == HD_OK)
        status = hd_hdf5_each(r.file, "/", count_dataset, &r, err);
    if (status == HD_OK)
        status = hd_bundle_create(&r.bundle, err);
    if (status == HD_OK)
        status = hd_hdf5_each(r.file, "/", add_dataset, &r, err);
    hd_hdf5_close(r.file);
    if (status != HD_OK)
        hd_bundle_release(r.bundle);
    *out = status == HD_OK ? r.bundle : NULL;
    return status;
}

hd_status hd_hdf5_save(const hd_bundle *bundle, const char *path, hd_error **err) {
    hd_hdf5 *file;
    hd_status status = hd_hdf5_create(path, &file, err);
    for (size_t i = 0; status == HD_OK && i < hd_bundle_count(bundle); i++)
        status = hd_hdf5_write(file, hd_bundle_name(bundle, i), hd_bundle_tensor(bundle, i), err);
    if (status == HD_OK)
        status = hd_hdf5_commit(file, err);
    hd_hdf5_close(file);
    return status;
}
