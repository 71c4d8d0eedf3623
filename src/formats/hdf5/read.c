/* Listing and reading datasets. */
#include "formats/hdf5/hdf5.h"

#if HD_HAVE_HDF5

#include <math.h>

#include "formats/hdf5/library.h"

static herr_t note_dataset(hid_t group, const char *name, const H5L_info_t *link, void *names) {
    hid_t object = link->type == H5L_TYPE_EXTERNAL ? -1 : H5(H5Oopen)(group, name, H5P_DEFAULT);
    if (object < 0)
        return link->type == H5L_TYPE_HARD ? -1 : 0;
    if (H5(H5Iget_type)(object) == H5I_DATASET)
        hd_buffer_append(names, name, strlen(name) + 1);
    return H5(H5Oclose)(object);
}

hd_status hd_hdf5_each(hd_hdf5 *file, const char *group, hd_hdf5_visitor *visitor, void *user, hd_error **err) {
    hd_buffer names = {0};
    visit v = enter();
    herr_t listed =
        H5(H5Lvisit_by_name)(file->id, group, H5_INDEX_NAME, H5_ITER_INC, note_dataset, &names, H5P_DEFAULT);
    hd_status status = leave(&v, HD_OK);
    if (listed < 0)
        status = hd_fail(err, HD_E_FORMAT, "%s: it has no group '%s', or that is damaged", file->path, group);
    else if (names.failed)
        status = hd_fail_memory(err);
    for (size_t at = 0; status == HD_OK && at < names.size; at += strlen(names.data + at) + 1)
        status = visitor(user, names.data + at, err);
    hd_buffer_free(&names);
    return status;
}

double hd_hdf5_read_note(hd_hdf5 *file, const char *name, const char *key) {
    visit v = enter();
    double number;
    hid_t attribute = held(&v, H5(H5Aopen_by_name)(file->id, name, key, H5P_DEFAULT, H5P_DEFAULT));
    if (attribute < 0 || H5(H5Sget_simple_extent_npoints)(held(&v, H5(H5Aget_space)(attribute))) != 1 ||
        H5(H5Aread)(attribute, native_type(HD_FLOAT64), &number) < 0)
        number = NAN;
    leave(&v, HD_OK);
    return number;
}

/* h5py's booleans are an enum of one byte. */
static hd_dtype dtype_of(hid_t type) {
    static const hd_dtype integers[][2] = {
        {HD_UINT8, HD_INT8}, {HD_UINT16, HD_INT16}, {HD_UINT32, HD_INT32}, {HD_UINT64, HD_INT64}};
    size_t size = H5(H5Tget_size)(type);
    H5T_class_t kind = H5(H5Tget_class)(type);
    if (kind == H5T_FLOAT)
        return size > 4 ? HD_FLOAT64 : HD_FLOAT32;
    if (kind != H5T_INTEGER && kind != H5T_ENUM)
        return HD_NO_DTYPE;
    return integers[(size > 1) + (size > 2) + (size > 4)][H5(H5Tget_sign)(type) == H5T_SGN_2];
}

static hd_status open_dataset(visit *v, const hd_hdf5 *file, const char *name, hid_t *out, hd_error **err) {
    *out = held(v, H5(H5Dopen2)(file->id, name, H5P_DEFAULT));
    return *out >= 0 ? HD_OK : hd_fail(err, HD_E_FORMAT, "%s: it has no dataset '%s'", file->path, name);
}

static hd_status open_numbers(visit *v, const hd_hdf5 *file, const char *name, hid_t *dataset, hd_type *type,
                              hd_error **err) {
    HD_TRY(open_dataset(v, file, name, dataset, err));
    hid_t space = held(v, H5(H5Dget_space)(*dataset));
    hsize_t sizes[H5S_MAX_RANK];
    int64_t dims[H5S_MAX_RANK];
    int rank = H5(H5Sget_simple_extent_dims)(space, sizes, NULL);
    hd_dtype dtype = dtype_of(held(v, H5(H5Dget_type)(*dataset)));
    if (rank < 0 || dtype == HD_NO_DTYPE || H5(H5Sget_simple_extent_type)(space) == H5S_NULL)
        return hd_fail(err, HD_E_FORMAT, "%s: dataset '%s' is no array of numbers", file->path, name);
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = (int64_t)sizes[axis];
    hd_status status = hd_type_make(dtype, (size_t)rank, dims, type, err);
    return hd_error_within(err, status, "%s: dataset '%s'", file->path, name);
}

hd_status hd_hdf5_describe(hd_hdf5 *file, const char *name, hd_type *out, hd_error **err) {
    visit v = enter();
    hid_t dataset;
    return leave(&v, open_numbers(&v, file, name, &dataset, out, err));
}

static hd_status refuse_unreadable(const hd_hdf5 *file, const char *name, hd_error **err) {
    return hd_fail(err, HD_E_FORMAT,
                   "%s: dataset '%s' cannot be read; it is damaged, or compressed by other means than gzip",
                   file->path, name);
}

static hd_status read_rows(visit *v, const hd_hdf5 *file, const char *name, int64_t first, int64_t count,
                           hd_dtype dtype, void *to, hd_error **err) {
    hid_t dataset;
    hd_type type;
    HD_TRY(open_numbers(v, file, name, &dataset, &type, err));
    if (first < 0 || count < 0 || count > (type.rank ? type.dims[0] : 1) - first)
        return hd_fail(err, HD_E_SHAPE, "%s: dataset '%s' has too few rows", file->path, name);
    type.dims[0] = count;
    if (count == 0 || hd_type_count(&type) == 0)
        return HD_OK;
    hsize_t sizes[HD_MAX_RANK], start[HD_MAX_RANK] = {(hsize_t)first};
    hid_t wanted = space_of(v, &type, sizes), stored = held(v, H5(H5Dget_space)(dataset));
    if ((type.rank > 0 && H5(H5Sselect_hyperslab)(stored, H5S_SELECT_SET, start, NULL, sizes, NULL) < 0) ||
        H5(H5Dread)(dataset, native_type(dtype), wanted, stored, H5P_DEFAULT, to) < 0)
        return refuse_unreadable(file, name, err);
    return HD_OK;
}

hd_status hd_hdf5_read_rows(hd_hdf5 *file, const char *name, int64_t first, int64_t count, hd_dtype dtype,
                            void *to, hd_error **err) {
    visit v = enter();
    return leave(&v, read_rows(&v, file, name, first, count, dtype, to, err));
}

static hd_status read_text(visit *v, const hd_hdf5 *file, const char *name, hd_buffer *text, hd_error **err) {
    hid_t dataset;
    HD_TRY(open_dataset(v, file, name, &dataset, err));
    hid_t type = held(v, H5(H5Dget_type)(dataset));
    if (H5(H5Tget_class)(type) != H5T_STRING ||
        H5(H5Sget_simple_extent_npoints)(held(v, H5(H5Dget_space)(dataset))) != 1)
        return hd_fail(err, HD_E_FORMAT, "%s: dataset '%s' is not one string", file->path, name);
    bool variable = H5(H5Tis_variable_str)(type) > 0;
    char *fixed = hd_alloc(H5(H5Tget_size)(type) + 1), *lent = NULL;
    if (!fixed)
        return hd_fail_memory(err);
    herr_t read = H5(H5Dread)(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, variable ? (void *)&lent : fixed);
    hd_buffer_printf(text, "%s", lent ? lent : fixed);
    H5(H5free_memory)(lent);
    hd_free(fixed);
    return read < 0 ? refuse_unreadable(file, name, err) : text->failed ? hd_fail_memory(err) : HD_OK;
}

hd_status hd_hdf5_read_text(hd_hdf5 *file, const char *name, hd_buffer *text, hd_error **err) {
    visit v = enter();
    return leave(&v, read_text(&v, file, name, text, err));
}

static hd_status read_texts(visit *v, const hd_hdf5 *file, const char *name, hd_buffer *texts, int64_t *count,
                            hd_error **err) {
    hid_t dataset;
    HD_TRY(open_dataset(v, file, name, &dataset, err));
    hid_t type = held(v, H5(H5Dget_type)(dataset));
    *count = H5(H5Sget_simple_extent_npoints)(held(v, H5(H5Dget_space)(dataset)));
    if (*count < 0 || (*count > 0 && H5(H5Tget_class)(type) != H5T_STRING))
        return hd_fail(err, HD_E_FORMAT, "%s: dataset '%s' is no array of strings", file->path, name);
    bool variable = H5(H5Tis_variable_str)(type) > 0;
    size_t size = variable ? sizeof(char *) : H5(H5Tget_size)(type);
    void *all = hd_alloc_array((size_t)*count, size);
    if (!all)
        return hd_fail_memory(err);
    herr_t read = H5(H5Dread)(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, all);
    for (int64_t i = 0; read >= 0 && i < *count; i++) {
        char *text = variable ? ((char **)all)[i] : (char *)all + (size_t)i * size;
        hd_buffer_append(texts, text ? text : "", !text ? 0 : variable ? strlen(text) : strnlen(text, size));
        hd_buffer_append(texts, "", 1);
        H5(H5free_memory)(variable ? text : NULL);
    }
    hd_free(all);
    return read < 0 ? refuse_unreadable(file, name, err) : texts->failed ? hd_fail_memory(err) : HD_OK;
}

hd_status hd_hdf5_read_texts(hd_hdf5 *file, const char *name, hd_buffer *texts, int64_t *count,
                             hd_error **err) {
    visit v = enter();
    return leave(&v, read_texts(&v, file, name, texts, count, err));
}

#endif
