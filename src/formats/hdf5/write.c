/* Writing datasets and attributes. */
#include "formats/hdf5/hdf5.h"

#if HD_HAVE_HDF5

#include "formats/hdf5/library.h"

static hd_status written(const hd_hdf5 *file, const char *name, bool well, hd_error **err) {
    return well ? HD_OK
                : hd_fail(err, HD_E_IO, "%s: '%s' cannot be written; is the name taken?", file->path, name);
}

hd_status hd_hdf5_add_group(hd_hdf5 *file, const char *name, hd_error **err) {
    visit v = enter();
    hd_status status = hd_hdf5_make_room(file, 0, err);
    if (status != HD_OK)
        return leave(&v, status);
    bool well = held(&v, H5(H5Gopen2)(file->id, name, H5P_DEFAULT)) >= 0 ||
                held(&v, H5(H5Gcreate2)(file->id, name, file->with_groups, H5P_DEFAULT, H5P_DEFAULT)) >= 0;
    return leave(&v, written(file, name, well, err));
}

static hd_status write_dataset(visit *v, const hd_hdf5 *file, const char *name, hid_t type, hid_t space,
                               const void *elements, hd_error **err) {
    HD_TRY(
        hd_hdf5_make_room(file, (size_t)H5(H5Sget_simple_extent_npoints)(space) * H5(H5Tget_size)(type), err));
    hid_t dataset =
        held(v, H5(H5Dcreate2)(file->id, name, type, space, file->with_groups, H5P_DEFAULT, H5P_DEFAULT));
    return written(file, name, H5(H5Dwrite)(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, elements) >= 0, err);
}

hd_status hd_hdf5_write(hd_hdf5 *file, const char *name, hd_tensor *tensor, hd_error **err) {
    if (native_type(tensor->view.type.dtype) < 0)
        return hd_fail(err, HD_E_UNSUPPORTED, "%s: '%s' is %s, which HDF5 lacks; convert it, or use .npz",
                       file->path, name, hd_dtype_name(tensor->view.type.dtype));
    hd_tensor *host;
    HD_TRY(hd_tensor_place(tensor, NULL, &host, err));
    hsize_t sizes[HD_MAX_RANK];
    visit v = enter();
    hid_t space = space_of(&v, &host->view.type, sizes);
    hd_status status = write_dataset(&v, file, name, native_type(host->view.type.dtype), space,
                                     hd_view_data(&host->view), err);
    hd_tensor_release(host);
    return leave(&v, status);
}

hd_status hd_hdf5_write_text(hd_hdf5 *file, const char *name, const char *text, hd_error **err) {
    visit v = enter();
    hid_t type = held(&v, H5(H5Tcopy)(H5(H5T_C_S1_g)));
    H5(H5Tset_size)(type, strlen(text) + 1);
    return leave(&v, write_dataset(&v, file, name, type, held(&v, H5(H5Screate)(H5S_SCALAR)), text, err));
}

static hid_t text_type(visit *v, size_t size) {
    hid_t type = held(v, H5(H5Tcopy)(H5(H5T_C_S1_g)));
    H5(H5Tset_size)(type, size);
    H5(H5Tset_strpad)(type, H5T_STR_NULLPAD);
    return type;
}

hd_status hd_hdf5_write_texts(hd_hdf5 *file, const char *name, const char *texts, int64_t count,
                              hd_error **err) {
    size_t longest = 1;
    const char *text = texts;
    for (int64_t i = 0; i < count; i++, text += strlen(text) + 1)
        longest = strlen(text) > longest ? strlen(text) : longest;
    char *padded = hd_alloc_array((size_t)count, longest);
    if (!padded)
        return hd_fail_memory(err);
    for (int64_t i = 0; i < count; i++, texts += strlen(texts) + 1)
        strncpy(padded + (size_t)i * longest, texts, longest);
    visit v = enter();
    hid_t type = text_type(&v, longest),
          space = held(&v, H5(H5Screate_simple)(1, &(hsize_t){(hsize_t)count}, NULL));
    hd_status status = write_dataset(&v, file, name, type, space, padded, err);
    hd_free(padded);
    return leave(&v, status);
}

hd_status hd_hdf5_annotate(hd_hdf5 *file, const char *name, const char *key, const char *text, hd_dtype dtype,
                           double number, hd_error **err) {
    visit v = enter();
    hd_status status = hd_hdf5_make_room(file, text ? strlen(text) : 0, err);
    if (status != HD_OK)
        return leave(&v, status);
    hid_t type = text ? text_type(&v, strlen(text) + !*text) : native_type(dtype),
          space = held(&v, H5(H5Screate)(H5S_SCALAR));
    hid_t attribute = held(
        &v, H5(H5Acreate_by_name)(file->id, name, key, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    herr_t wrote =
        text ? H5(H5Awrite)(attribute, type, text) : H5(H5Awrite)(attribute, H5(H5T_NATIVE_DOUBLE_g), &number);
    return leave(&v, written(file, key, wrote >= 0, err));
}

static hid_t create_growing(visit *v, const hd_hdf5 *file, const char *name, const hd_type *rows,
                            int64_t chunk_rows, bool sparse) {
    hsize_t sizes[HD_MAX_RANK] = {0}, most[HD_MAX_RANK] = {H5S_UNLIMITED},
            chunk[HD_MAX_RANK] = {(hsize_t)chunk_rows};
    for (int axis = 1; axis < rows->rank; axis++)
        sizes[axis] = most[axis] = chunk[axis] = (hsize_t)rows->dims[axis];
    hid_t layout = held(v, H5(H5Pcreate)(H5(H5P_CLS_DATASET_CREATE_ID_g)));
    H5(H5Pset_chunk)(layout, rows->rank, chunk);
    if (sparse)
        H5(H5Pset_deflate)(layout, 1);
    hid_t space = held(v, H5(H5Screate_simple)(rows->rank, sizes, most));
    return held(v, H5(H5Dcreate2)(file->id, name, native_type(rows->dtype), space, file->with_groups, layout,
                                  H5P_DEFAULT));
}

hd_status hd_hdf5_append(hd_hdf5 *file, const char *name, const hd_type *rows, const void *elements,
                         int64_t chunk_rows, bool sparse, hd_error **err) {
    /* Chunks are stored whole, the rows may begin within one, and deflating may lengthen them. */
    hd_type chunks = *rows;
    chunks.dims[0] = hd_round_up(rows->dims[0], chunk_rows) + chunk_rows;
    visit v = enter();
    hd_status status = hd_hdf5_make_room(file, hd_type_bytes(&chunks) + hd_type_bytes(&chunks) / 64, err);
    if (status != HD_OK)
        return leave(&v, status);
    hid_t dataset = held(&v, H5(H5Dopen2)(file->id, name, H5P_DEFAULT));
    dataset = dataset >= 0 ? dataset : create_growing(&v, file, name, rows, chunk_rows, sparse);
    hsize_t added[HD_MAX_RANK], sizes[H5S_MAX_RANK] = {0}, start[HD_MAX_RANK] = {0};
    hid_t given = space_of(&v, rows, added);
    bool well = H5(H5Sget_simple_extent_dims)(held(&v, H5(H5Dget_space)(dataset)), sizes, NULL) == rows->rank;
    if (well && rows->dims[0] > 0) {
        start[0] = sizes[0], sizes[0] += (hsize_t)rows->dims[0];
        hid_t stored = H5(H5Dset_extent)(dataset, sizes) >= 0 ? held(&v, H5(H5Dget_space)(dataset)) : -1;
        well = H5(H5Sselect_hyperslab)(stored, H5S_SELECT_SET, start, NULL, added, NULL) >= 0 &&
               H5(H5Dwrite)(dataset, native_type(rows->dtype), given, stored, H5P_DEFAULT, elements) >= 0 &&
               H5(H5Dflush)(dataset) >= 0;
    }
    return leave(&v, well ? HD_OK : refuse_full(file, err));
}

#endif
