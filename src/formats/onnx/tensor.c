/* TensorProto in all its encodings. Sizes are compared with the data before anything is allocated. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/paths.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/schema.h"
#include "tensor/element.h"

hd_status hd_onnx_dtype(int64_t number, hd_dtype *out, hd_error **err) {
    static const char *const lacking[] = {[8] = "string",
                                          [14] = "complex64",
                                          "complex128",
                                          [17] = "float8e4m3fn",
                                          "float8e4m3fnuz",
                                          "float8e5m2",
                                          "float8e5m2fnuz",
                                          "uint4",
                                          "int4",
                                          "float4e2m1",
                                          "float8e8m0",
                                          "uint2",
                                          "int2"};
    bool named = number >= 0 && number < (int64_t)HD_COUNT(lacking);
    *out = named ? (hd_dtype)number : HD_NO_DTYPE;
    if (hd_dtype_size(*out) > 0)
        return HD_OK;
    if (named && lacking[number])
        return hd_fail(err, HD_E_UNSUPPORTED, "Hardy has no element type %s", lacking[number]);
    return hd_fail(err, HD_E_UNSUPPORTED, "Hardy has no element type number %" PRId64, number);
}

static hd_status wrong_size(const hd_type *type, uint64_t held, const char *unit, hd_error **err) {
    return hd_fail(err, HD_E_FORMAT, "it is declared as %s, but holds %" PRIu64 " %s; the file is damaged",
                   hd_type_text(type).text, held, unit);
}

static hd_status from_bytes(const hd_type *type, const void *bytes, size_t size, hd_tensor **out,
                            hd_error **err) {
    if (size != hd_type_bytes(type))
        return wrong_size(type, size, "bytes", err);
    HD_TRY(hd_tensor_empty(type, out, err));
    if (size > 0)
        memcpy(hd_view_data(&(*out)->view), bytes, size);
    return HD_OK;
}

/* Each number holds the bits of one element, those of 16-bit floats too. */
static hd_status from_numbers(const hd_type *type, const int64_t *numbers, size_t count, hd_tensor **out,
                              hd_error **err) {
    if (count != (uint64_t)hd_type_count(type))
        return wrong_size(type, count, "numbers", err);
    HD_TRY(hd_tensor_empty(type, out, err));
    size_t size = hd_dtype_size(type->dtype);
    for (size_t i = 0; i < count; i++)
        memcpy((char *)hd_view_data(&(*out)->view) + i * size, &numbers[i], size);
    return HD_OK;
}

static const char *external_entry(const onnx_tensor *proto, const char *key) {
    for (size_t i = 0; i < proto->external_data.count; i++)
        if (strcmp(onnx_text(proto->external_data.items[i].key), key) == 0)
            return proto->external_data.items[i].value;
    return NULL;
}

static hd_status external_number(const onnx_tensor *proto, const char *key, uint64_t *number, hd_error **err) {
    const char *text = external_entry(proto, key);
    if (text && (!*text || text[strspn(text, "0123456789")]))
        return hd_fail(err, HD_E_FORMAT, "the %s of its external data, '%s', is not a number", key, text);
    if (text)
        *number = strtoull(text, NULL, 10);
    return HD_OK;
}

/* Both paths have their links resolved. */
static bool lies_beside(const char *file, const char *neighbour) {
    return strncmp(file, neighbour, (size_t)hd_folder_length(neighbour)) == 0;
}

/* If the model is itself a link, as in download caches, the folder that really holds it counts too. */
static hd_status resolve_location(const char *location, const char *model_path, char resolved[PATH_MAX],
                                  hd_error **err) {
    char joined[PATH_MAX], folder[PATH_MAX + 1], model[PATH_MAX];
    int length = hd_folder_length(model_path);
    bool inside = false;
    if (location[0] != '/') {
        if (snprintf(joined, sizeof joined, "%.*s%s", length, model_path, location) >= (int)sizeof joined)
            return hd_fail(err, HD_E_FORMAT, "the name of its external data is too long");
        if (!realpath(joined, resolved))
            return hd_fail(err, HD_E_IO,
                           "its external data '%s' cannot be read: %s; keep that file beside the model",
                           location, strerror(errno));
        snprintf(joined, sizeof joined, "%.*s.", length, model_path);
        if (realpath(joined, folder)) {
            memcpy(folder + (strcmp(folder, "/") ? strlen(folder) : 0), "/", 2);
            inside = lies_beside(resolved, folder);
        }
        inside = inside || (realpath(model_path, model) && lies_beside(resolved, model));
    }
    if (!inside)
        return hd_fail(err, HD_E_FORMAT,
                       "its external data '%s' lies outside the model's folder, which is not allowed",
                       location);
    return HD_OK;
}

static hd_status from_external(const hd_type *type, const onnx_tensor *proto, const char *model_path,
                               hd_tensor **out, hd_error **err) {
    const char *location = external_entry(proto, "location");
    if (!location || !model_path)
        return hd_fail(err, HD_E_FORMAT, "its data is external, but there is no file to take it from");
    uint64_t offset = 0, length = hd_type_bytes(type);
    HD_TRY(external_number(proto, "offset", &offset, err));
    HD_TRY(external_number(proto, "length", &length, err));
    if (length != hd_type_bytes(type))
        return wrong_size(type, length, "bytes", err);
    char path[PATH_MAX];
    HD_TRY(resolve_location(location, model_path, path, err));
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode))
        return hd_fail(err, HD_E_FORMAT, "its external data '%s' is not a plain file", location);
    if (offset > (uint64_t)about.st_size || length > (uint64_t)about.st_size - offset)
        return hd_fail(err, HD_E_FORMAT,
                       "its external data '%s' is too short; it is truncated or another model's", location);
    FILE *stream;
    HD_TRY(hd_file_open(path, &stream, err));
    hd_status status = hd_tensor_empty(type, out, err);
    if (status == HD_OK && (fseeko(stream, (off_t)offset, SEEK_SET) != 0 ||
                            fread(hd_view_data(&(*out)->view), 1, length, stream) != length)) {
        hd_tensor_release(*out);
        *out = NULL;
        status = hd_fail(err, HD_E_IO, "reading its external data '%s' failed", location);
    }
    fclose(stream);
    return status;
}

static hd_status read_elements(const hd_type *type, const onnx_tensor *p, const char *model_path,
                               hd_tensor **out, hd_error **err) {
    if (p->data_location.value == ONNX_EXTERNAL)
        return from_external(type, p, model_path, out, err);
    if (p->raw_data.size > 0)
        return from_bytes(type, p->raw_data.data, p->raw_data.size, out, err);
    switch (type->dtype) {
    case HD_FLOAT32:
        return from_bytes(type, p->float_data.items, p->float_data.count * sizeof(float), out, err);
    case HD_FLOAT64:
        return from_bytes(type, p->double_data.items, p->double_data.count * sizeof(double), out, err);
    case HD_INT64:
        return from_numbers(type, p->int64_data.items, p->int64_data.count, out, err);
    case HD_UINT32:
    case HD_UINT64:
        return from_numbers(type, p->uint64_data.items, p->uint64_data.count, out, err);
    default:
        return from_numbers(type, p->int32_data.items, p->int32_data.count, out, err);
    }
}

hd_status hd_onnx_tensor(const onnx_tensor *proto, const char *model_path, hd_tensor **out, hd_error **err) {
    *out = NULL;
    hd_dtype dtype;
    hd_type type;
    HD_TRY(hd_onnx_dtype(proto->data_type.value, &dtype, err));
    HD_TRY(hd_type_make(dtype, proto->dims.count, proto->dims.items, &type, err));
    HD_TRY(read_elements(&type, proto, model_path, out, err));
    uint8_t *truths = hd_view_data(&(*out)->view);
    for (size_t i = 0, count = dtype == HD_BOOL ? hd_type_bytes(&type) : 0; i < count; i++)
        truths[i] = truths[i] != 0;
    return HD_OK;
}

static void release_file(void *file) {
    hd_storage_release(file);
}

hd_status hd_onnx_tensor_in_place(const onnx_tensor *proto, hd_storage *file, hd_tensor **out, hd_error **err) {
    enum { SMALLEST = 1 << 16 };
    *out = NULL;
    size_t size = proto->raw_data.size;
    hd_dtype dtype;
    hd_type type;
    if (size < SMALLEST || proto->data_location.value == ONNX_EXTERNAL)
        return HD_OK;
    HD_TRY(hd_onnx_dtype(proto->data_type.value, &dtype, err));
    HD_TRY(hd_type_make(dtype, proto->dims.count, proto->dims.items, &type, err));
    if (!hd_is_float(dtype) || size != hd_type_bytes(&type))
        return HD_OK;
    /* At this size, the tags and lengths of the field and of the tensor leave eight spent bytes to move into.
     */
    char *aligned =
        (char *)proto->raw_data.data - ((uintptr_t)proto->raw_data.data & (hd_dtype_size(dtype) - 1));
    if (aligned != proto->raw_data.data)
        memmove(aligned, proto->raw_data.data, size);
    hd_view view = hd_view_of_type(&type);
    HD_TRY(hd_storage_borrow(aligned, size, release_file, file, &view.storage, err));
    hd_storage_retain(file);
    hd_status status = hd_tensor_from_view(&view, out, err);
    hd_storage_release(view.storage);
    return status;
}

/* An index is flat, or has one coordinate for each axis. */
static hd_status scatter(const hd_view *values, const hd_view *indices, const hd_view *dense, hd_error **err) {
    int64_t count = hd_type_count(&values->type);
    int width = indices->type.rank == 2 ? dense->type.rank : 1;
    if (indices->type.dtype != HD_INT64 || hd_type_count(&indices->type) != count * width)
        return hd_fail(err, HD_E_FORMAT, "its indices do not fit its values");
    size_t size = hd_dtype_size(values->type.dtype);
    for (int64_t i = 0; i < count; i++) {
        int64_t at = 0;
        for (int axis = 0; axis < width; axis++) {
            int64_t index = hd_get_integer(indices, i * width + axis);
            int64_t extent = width == 1 ? hd_type_count(&dense->type) : dense->type.dims[axis];
            if (index < 0 || index >= extent)
                return hd_fail(err, HD_E_FORMAT, "index %" PRId64 " is out of range", index);
            at = at * extent + index;
        }
        memcpy((char *)hd_view_data(dense) + (size_t)at * size, (char *)hd_view_data(values) + (size_t)i * size,
               size);
    }
    return HD_OK;
}

static hd_status make_dense(const onnx_sparse_tensor *proto, const hd_tensor *values, const hd_tensor *indices,
                            hd_tensor **out, hd_error **err) {
    hd_type type;
    HD_TRY(hd_type_make(values->view.type.dtype, proto->dims.count, proto->dims.items, &type, err));
    if (hd_type_bytes(&type) > HD_ONNX_LARGEST_FILE)
        return hd_fail(err, HD_E_UNSUPPORTED, "a sparse %s is too large to make dense",
                       hd_type_text(&type).text);
    HD_TRY(hd_tensor_zeros(&type, out, err));
    return scatter(&values->view, &indices->view, &(*out)->view, err);
}

hd_status hd_onnx_sparse_tensor(const onnx_sparse_tensor *proto, const char *model_path, hd_tensor **out,
                                hd_error **err) {
    *out = NULL;
    if (!proto->values || !proto->indices)
        return hd_fail(err, HD_E_FORMAT, "it is sparse, but lacks its values or its indices");
    hd_tensor *values, *indices = NULL;
    HD_TRY(hd_onnx_tensor(proto->values, model_path, &values, err));
    hd_status status = hd_onnx_tensor(proto->indices, model_path, &indices, err);
    if (status == HD_OK)
        status = make_dense(proto, values, indices, out, err);
    hd_tensor_release(values);
    hd_tensor_release(indices);
    if (status != HD_OK) {
        hd_tensor_release(*out);
        *out = NULL;
    }
    return status;
}

/* Writers put the dimensions, field 1, first, and then the element type, field 2, as a number. */
bool hd_onnx_is_tensor(const void *bytes, size_t size) {
    const uint8_t *at = bytes, *end = at + size;
    while (end - at > 2 && at[0] == 0x08) {
        at++;
        while (at < end && *at++ >= 0x80)
            continue;
    }
    if (end - at > 2 && at[0] == 0x0a && at[1] < end - at - 2) /* packed */
        at += 2 + at[1];
    return end - at >= 2 && at[0] == 0x10 && at[1] > 0 && at[1] < 64;
}

hd_status hd_onnx_read_tensor(const void *bytes, size_t size, hd_tensor **out, hd_error **err) {
    *out = NULL;
    hd_arena arena = {0};
    onnx_tensor proto = {0};
    hd_status status = hd_pb_decode(&hd_onnx_tensor_table, bytes, size, &arena, &proto, err);
    if (status == HD_OK)
        status = hd_onnx_tensor(&proto, NULL, out, err);
    hd_arena_free(&arena);
    return status;
}
