#include "formats/mxnet/params.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"
#include "formats/byte_order.h"
#include "tensor/element.h"

static const uint32_t VERSION_1 = 0xF993FAC8, VERSION_2 = 0xF993FAC9, VERSION_3 = 0xF993FACA;
enum { LIST_MARK = 0x112, CPU = 1 };
enum { DENSE = 0, ROW_SPARSE = 1, CSR = 2 };

static const hd_dtype dtypes[] = {HD_FLOAT32, HD_FLOAT64, HD_FLOAT16, HD_UINT8, HD_INT32,
                                  HD_INT8,    HD_INT64,   HD_BOOL,    HD_INT16, HD_UINT16,
                                  HD_UINT32,  HD_UINT64,  HD_BFLOAT16};

hd_dtype hd_mxnet_dtype(int64_t code) {
    return code >= 0 && code < (int64_t)HD_COUNT(dtypes) ? dtypes[code] : HD_NO_DTYPE;
}

const char *hd_mxnet_bare_name(const char *name) {
    return strncmp(name, "arg:", 4) == 0 || strncmp(name, "aux:", 4) == 0 ? name + 4 : name;
}

/* Reading. Past the end it gives zeros, and remembers that. */

typedef struct reader {
    const uint8_t *at;
    size_t left;
    bool ran_out;
} reader;

static const uint8_t *take(reader *r, uint64_t count) {
    r->ran_out = r->ran_out || count > r->left;
    if (r->ran_out)
        return NULL;
    r->at += count;
    r->left -= count;
    return r->at - count;
}

static uint32_t take_32(reader *r) {
    const uint8_t *bytes = take(r, 4);
    return bytes ? hd_load_unsigned(bytes, 4, false) : 0;
}

static uint64_t take_64(reader *r) {
    uint64_t low = take_32(r);
    return (uint64_t)take_32(r) << 32 | low;
}

static hd_status truncated(hd_error **err) {
    return hd_fail(err, HD_E_FORMAT, "the file ends too soon; download or copy it again");
}

static hd_status damaged(hd_error **err, const char *what) {
    return hd_fail(err, HD_E_FORMAT, "%s, so the file is damaged; download or copy it again", what);
}

bool hd_is_mxnet_params(const void *bytes, size_t count) {
    static const uint8_t start[16] = {LIST_MARK & 0xff, LIST_MARK >> 8};
    return count >= sizeof start && memcmp(bytes, start, sizeof start) == 0;
}

static hd_status take_dims(reader *r, int64_t rank, bool wide, hd_type *type, hd_error **err) {
    if (rank < -1 || rank > HD_MAX_RANK)
        return damaged(err, "its number of dimensions is impossible");
    type->rank = (int)rank;
    for (int axis = 0; axis < type->rank; axis++)
        type->dims[axis] = wide ? (int64_t)take_64(r) : take_32(r);
    return r->ran_out ? truncated(err) : HD_OK;
}

static hd_status take_shape(reader *r, hd_type *type, hd_error **err) {
    return take_dims(r, (int32_t)take_32(r), true, type, err);
}

static hd_status take_dtype(reader *r, hd_type *type, hd_error **err) {
    type->dtype = hd_mxnet_dtype(take_32(r));
    if (r->ran_out)
        return truncated(err);
    return type->dtype == HD_NO_DTYPE ? damaged(err, "its element type is unknown") : HD_OK;
}

static hd_status take_elements(reader *r, const hd_type *type, hd_tensor **out, hd_error **err) {
    HD_TRY(hd_type_check(type, err));
    size_t size = hd_type_bytes(type);
    const uint8_t *bytes = take(r, size);
    if (!bytes)
        return truncated(err);
    HD_TRY(hd_tensor_empty(type, out, err));
    uint8_t *elements = memcpy(hd_view_data(&(*out)->view), bytes, size);
    hd_to_host_order(elements, size, hd_dtype_size(type->dtype), false);
    for (size_t i = 0; type->dtype == HD_BOOL && i < size; i++)
        elements[i] = elements[i] != 0;
    return HD_OK;
}

/* Copies `count` stored elements from place `from` to place `to` of the dense array. */
static void place(hd_tensor *dense, int64_t to, const hd_tensor *values, int64_t from, int64_t count) {
    size_t size = hd_dtype_size(hd_tensor_dtype(dense));
    memcpy((char *)hd_view_data(&dense->view) + (size_t)to * size,
           (const char *)hd_view_data(&values->view) + (size_t)from * size, (size_t)count * size);
}

static bool spread_rows(hd_tensor *dense, const hd_tensor *values, const hd_tensor *rows) {
    const hd_type *type = &dense->view.type;
    int64_t width = hd_dims_product(type, 1, type->rank), count = hd_tensor_count(rows), stored;
    if (!hd_checked_mul(count, width, &stored) || stored != hd_tensor_count(values))
        return false;
    for (int64_t i = 0; i < count; i++) {
        int64_t row = hd_get_integer(&rows->view, i);
        if (row < 0 || row >= type->dims[0])
            return false;
        place(dense, row * width, values, i * width, width);
    }
    return true;
}

static bool spread_compressed(hd_tensor *dense, const hd_tensor *values, const hd_tensor *starts,
                              const hd_tensor *columns) {
    const hd_type *type = &dense->view.type;
    int64_t count = hd_tensor_count(values), done = 0;
    if (type->rank != 2 || hd_tensor_count(columns) != count)
        return false;
    if (count > 0 && hd_tensor_count(starts) != type->dims[0] + 1)
        return false;
    for (int64_t row = 0; count > 0 && row < type->dims[0]; row++) {
        int64_t end = hd_get_integer(&starts->view, row + 1);
        if (end < done || end > count)
            return false;
        for (; done < end; done++) {
            int64_t column = hd_get_integer(&columns->view, done);
            if (column < 0 || column >= type->dims[1])
                return false;
            place(dense, row * type->dims[1] + column, values, done, 1);
        }
    }
    return done == count;
}

/* The values come first, and then as many arrays of indices as the number of the storage type. */
static hd_status take_sparse(reader *r, int storage, const hd_type *stored, const hd_type *type,
                             hd_tensor **out, hd_error **err) {
    hd_type types[3] = {*stored};
    types[0].dtype = type->dtype;
    for (int i = 1; i <= storage; i++) {
        HD_TRY(take_dtype(r, &types[i], err));
        HD_TRY(take_shape(r, &types[i], err));
    }
    hd_tensor *parts[3] = {0};
    hd_status status = HD_OK;
    for (int i = 0; i < (storage == CSR ? 3 : 2) && status == HD_OK; i++)
        status = take_elements(r, &types[i], &parts[i], err);
    if (status == HD_OK)
        status = hd_tensor_zeros(type, out, err);
    if (status == HD_OK && !(storage == CSR ? spread_compressed(*out, parts[0], parts[1], parts[2])
                                            : spread_rows(*out, parts[0], parts[1])))
        status = damaged(err, "its sparse indices do not fit its shape");
    for (size_t i = 0; i < HD_COUNT(parts); i++)
        hd_tensor_release(parts[i]);
    return status;
}

static bool is_placeholder(const hd_type *type, uint32_t version) {
    bool unknown = type->rank < (version == VERSION_3 ? 0 : 1);
    for (int axis = 0; version == VERSION_3 && axis < type->rank; axis++)
        unknown = unknown || type->dims[axis] == -1;
    return unknown;
}

/* Leaves *out NULL for a placeholder. The caller releases it, after a failure too. */
static hd_status take_array(reader *r, hd_tensor **out, hd_error **err) {
    uint32_t version = take_32(r);
    bool has_storage = version == VERSION_2 || version == VERSION_3;
    uint32_t storage = has_storage ? take_32(r) : DENSE;
    bool is_sparse = storage == ROW_SPARSE || storage == CSR;
    hd_type stored = {0}, type = {0};
    if (is_sparse)
        HD_TRY(take_shape(r, &stored, err));
    if (has_storage || version == VERSION_1)
        HD_TRY(take_shape(r, &type, err));
    else /* the oldest arrays begin with their rank */
        HD_TRY(take_dims(r, version, false, &type, err));
    if (is_placeholder(&type, version))
        return HD_OK;
    if (storage != DENSE && (!is_sparse || type.rank == 0))
        return damaged(err, "its kind of storage is unknown");
    take_64(r); /* the device that it was on */
    HD_TRY(take_dtype(r, &type, err));
    return is_sparse ? take_sparse(r, (int)storage, &stored, &type, out, err)
                     : take_elements(r, &type, out, err);
}

static hd_status name_arrays(reader *r, hd_tensor *const arrays[], size_t count, hd_buffer *name,
                             hd_bundle *bundle, hd_error **err) {
    uint64_t named = take_64(r);
    if (r->ran_out)
        return truncated(err);
    if (named != 0 && named != count)
        return damaged(err, "it has not as many names as arrays");
    for (size_t i = 0; i < count; i++) {
        uint64_t length = named ? take_64(r) : 0;
        const uint8_t *text = take(r, length);
        if (!text)
            return truncated(err);
        if (memchr(text, 0, length))
            return damaged(err, "a name holds a zero byte");
        name->size = 0;
        hd_buffer_append(name, text, length);
        if (!named && count > 1)
            hd_buffer_printf(name, "%zu", i);
        if (name->failed)
            return hd_fail_memory(err);
        if (arrays[i])
            HD_TRY(hd_bundle_set(bundle, hd_buffer_text(name), arrays[i], err));
    }
    return HD_OK;
}

hd_status hd_mxnet_params_parse(const void *bytes, size_t count, hd_bundle **out, hd_error **err) {
    *out = NULL;
    if (!hd_is_mxnet_params(bytes, count))
        return hd_fail(err, HD_E_FORMAT, "this is not a .params file of MXNet's");
    reader r = {(const uint8_t *)bytes + 16, count - 16, false};
    uint64_t listed = take_64(&r);
    if (r.ran_out || listed > r.left / 4) /* the least that an array takes */
        return truncated(err);
    hd_tensor **arrays = hd_alloc_array(listed, sizeof *arrays);
    hd_status status = arrays ? hd_bundle_create(out, err) : hd_fail_memory(err);
    for (size_t i = 0; i < listed && status == HD_OK; i++) {
        status = take_array(&r, &arrays[i], err);
        status = hd_error_within(err, status, "array %zu of %" PRIu64, i + 1, listed);
    }
    hd_buffer name = {0};
    if (status == HD_OK)
        status = name_arrays(&r, arrays, listed, &name, *out, err);
    hd_buffer_free(&name);
    for (size_t i = 0; arrays && i < listed; i++)
        hd_tensor_release(arrays[i]);
    hd_free(arrays);
    if (status != HD_OK) {
        hd_bundle_release(*out);
        *out = NULL;
    }
    return status;
}

/* Writing. */

static void put(FILE *stream, uint64_t number, size_t size) {
    for (size_t i = 0; i < size; i++)
        fputc((int)(number >> 8 * i & 0xff), stream);
}

static hd_status put_array(FILE *stream, const hd_tensor *tensor, hd_error **err) {
    hd_type type = tensor->view.type;
    hd_tensor *copy;
    HD_TRY(hd_tensor_convert(tensor, type.dtype, &copy, err));
    if (type.rank == 0)
        type = HD_TYPE(type.dtype, 1);
    size_t code = 0;
    while (dtypes[code] != type.dtype)
        code++;
    put(stream, VERSION_2, 4);
    put(stream, DENSE, 4);
    put(stream, (uint64_t)type.rank, 4);
    for (int axis = 0; axis < type.rank; axis++)
        put(stream, (uint64_t)type.dims[axis], 8);
    put(stream, CPU, 8);
    put(stream, code, 4);
    hd_to_host_order(hd_view_data(&copy->view), hd_type_bytes(&type), hd_dtype_size(type.dtype), false);
    fwrite(hd_view_data(&copy->view), 1, hd_type_bytes(&type), stream);
    hd_tensor_release(copy);
    return HD_OK;
}

hd_status hd_mxnet_params_save(const hd_bundle *bundle, const char *path, hd_error **err) {
    hd_output output;
    HD_TRY(hd_output_open(&output, path, err));
    size_t count = hd_bundle_count(bundle);
    put(output.stream, LIST_MARK, 8);
    put(output.stream, 0, 8);
    put(output.stream, count, 8);
    for (size_t i = 0; i < count; i++) {
        hd_status status = put_array(output.stream, hd_bundle_tensor(bundle, i), err);
        if (status != HD_OK) {
            hd_output_discard(&output);
            return status;
        }
    }
    size_t named = count == 1 && !*hd_bundle_name(bundle, 0) ? 0 : count;
    put(output.stream, named, 8);
    for (size_t i = 0; i < named; i++) {
        put(output.stream, strlen(hd_bundle_name(bundle, i)), 8);
        fputs(hd_bundle_name(bundle, i), output.stream);
    }
    return hd_output_commit(&output, err);
}
