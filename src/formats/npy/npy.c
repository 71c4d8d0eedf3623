#include "formats/npy/npy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/byte_order.h"

#define MAGIC "\x93NUMPY"
enum { MAGIC_SIZE = 6, LONGEST_HEADER = 1 << 20, HEADER_ALIGNMENT = 64 };

static const char *const type_codes[] = {
    [HD_FLOAT16] = "f2", [HD_FLOAT32] = "f4", [HD_FLOAT64] = "f8", [HD_INT8] = "i1",
    [HD_INT16] = "i2",   [HD_INT32] = "i4",   [HD_INT64] = "i8",   [HD_UINT8] = "u1",
    [HD_UINT16] = "u2",  [HD_UINT32] = "u4",  [HD_UINT64] = "u8",  [HD_BOOL] = "b1",
};

typedef struct npy_header {
    hd_type type;
    bool big_endian, fortran_order;
} npy_header;

bool hd_is_npy(const void *bytes, size_t count) {
    return count >= MAGIC_SIZE && memcmp(bytes, MAGIC, MAGIC_SIZE) == 0;
}

static hd_status fail_header(hd_error **err, const char *key) {
    return hd_fail(err, HD_E_FORMAT, "the .npy header has no valid '%s'; save the array again", key);
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\n");
}

/* The header is a Python dictionary with three fixed keys. Gives "" for one that is absent. */
static const char *value_of(const char *dictionary, const char *key) {
    const char *at = strstr(dictionary, key);
    if (!at || !at[strlen(key)])
        return "";
    at = skip_spaces(at + strlen(key) + 1);
    return *at == ':' ? skip_spaces(at + 1) : "";
}

static hd_status parse_element_type(const char *text, npy_header *header, hd_error **err) {
    if (*text == '[')
        return hd_fail(err, HD_E_UNSUPPORTED, "the array holds records; save each field as a plain array");
    const char *end = *text == '\'' || *text == '"' ? strchr(text + 1, *text) : NULL;
    if (!end)
        return fail_header(err, "descr");
    const char *code = text + 1 + (strchr("<>|=", text[1]) != NULL);
    header->big_endian = text[1] == '>' || (text[1] != '<' && HD_HOST_IS_BIG_ENDIAN);
    for (size_t dtype = 0; dtype < HD_COUNT(type_codes); dtype++)
        if (type_codes[dtype] && end - code == 2 && memcmp(code, type_codes[dtype], 2) == 0) {
            header->type.dtype = (hd_dtype)dtype;
            return HD_OK;
        }
    if (*code == 'O')
        return hd_fail(err, HD_E_UNSUPPORTED,
                       "the array holds pickled Python objects, which Hardy never loads; save it as numbers");
    return hd_fail(err, HD_E_UNSUPPORTED, "the array holds %s ('%.*s'); save it as real numbers or integers",
                   *code == 'U' || *code == 'S' ? "text" : "an element type that Hardy lacks",
                   (int)hd_min(end - text - 1, 32), text + 1);
}

static hd_status parse_shape(const char *text, hd_type *type, hd_error **err) {
    if (*text != '(')
        return fail_header(err, "shape");
    for (text = skip_spaces(text + 1); *text != ')';) {
        if (*text < '0' || *text > '9')
            return fail_header(err, "shape");
        if (type->rank == HD_MAX_RANK)
            return hd_fail(err, HD_E_UNSUPPORTED, "the array has over %d dimensions; reshape it", HD_MAX_RANK);
        char *end;
        type->dims[type->rank++] = strtoll(text, &end, 10);
        text = skip_spaces(end + (*end == 'L')); /* Python 2's long */
        if (*text == ',')
            text = skip_spaces(text + 1);
        else if (*text != ')')
            return fail_header(err, "shape");
    }
    return hd_type_check(type, err);
}

static hd_status parse_header(const char *text, npy_header *header, hd_error **err) {
    HD_TRY(parse_element_type(value_of(text, "descr"), header, err));
    const char *order = value_of(text, "fortran_order");
    header->fortran_order = hd_starts_with(order, "True");
    if (!header->fortran_order && !hd_starts_with(order, "False"))
        return fail_header(err, "fortran_order");
    return parse_shape(value_of(text, "shape"), &header->type, err);
}

static hd_status take(hd_npy_stream *stream, void *to, size_t count, hd_error **err) {
    if (count > stream->left)
        return hd_fail(err, HD_E_FORMAT, "the .npy header is truncated; copy the file again");
    stream->left -= count;
    return count > 0 ? stream->read(stream->user, to, count, err) : HD_OK;
}

static hd_status read_header(hd_npy_stream *stream, npy_header *header, hd_error **err) {
    uint8_t start[MAGIC_SIZE + 2] = {0}, length_bytes[4] = {0};
    HD_TRY(take(stream, start, sizeof start, err));
    if (!hd_is_npy(start, sizeof start))
        return hd_fail(err, HD_E_FORMAT, "this is not an .npy array; save it with numpy.save");
    int version = start[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return hd_fail(err, HD_E_UNSUPPORTED, "this is version %d of .npy; Hardy reads 1 to 3", version);
    HD_TRY(take(stream, length_bytes, version == 1 ? 2 : 4, err));
    uint32_t length = hd_load_unsigned(length_bytes, 4, false);
    if (length > LONGEST_HEADER)
        return fail_header(err, "length");
    char *text = hd_alloc((size_t)length + 1);
    hd_status status = text ? take(stream, text, length, err) : hd_fail_memory(err);
    if (status == HD_OK)
        status = parse_header(text, header, err);
    hd_free(text);
    return status;
}

static hd_status read_elements(hd_npy_stream *stream, const npy_header *header, hd_view *view, hd_error **err) {
    uint8_t *data = hd_view_data(view);
    size_t bytes = hd_type_bytes(&view->type);
    HD_TRY(take(stream, data, bytes, err));
    hd_to_host_order(data, bytes, hd_dtype_size(view->type.dtype), header->big_endian);
    for (size_t i = 0; view->type.dtype == HD_BOOL && i < bytes; i++)
        data[i] = data[i] != 0;
    for (int axis = 0; header->fortran_order && axis < view->type.rank; axis++)
        view->strides[axis] = hd_dims_product(&view->type, 0, axis);
    return HD_OK;
}

hd_status hd_npy_read(hd_npy_stream *stream, hd_tensor **out, hd_error **err) {
    *out = NULL;
    npy_header header = {0};
    HD_TRY(read_header(stream, &header, err));
    size_t bytes = hd_type_bytes(&header.type);
    if (stream->left != bytes)
        return hd_fail(err, HD_E_FORMAT,
                       "the array is %s: %s takes %zu bytes, and it has %" PRIu64 "; copy it again",
                       stream->left < bytes ? "truncated" : "damaged", hd_type_text(&header.type).text, bytes,
                       stream->left);
    hd_tensor *stored;
    HD_TRY(hd_tensor_empty(&header.type, &stored, err));
    hd_status status = read_elements(stream, &header, &stored->view, err);
    if (status == HD_OK)
        status = hd_tensor_place(stored, NULL, out, err);
    hd_tensor_release(stored);
    return status;
}

static hd_status read_memory(void *user, void *to, size_t count, hd_error **err) {
    (void)err;
    const char **from = user;
    memcpy(to, *from, count);
    *from += count;
    return HD_OK;
}

hd_status hd_npy_parse(const void *bytes, size_t count, hd_tensor **out, hd_error **err) {
    const char *next = bytes;
    return hd_npy_read(&(hd_npy_stream){read_memory, &next, count}, out, err);
}

void hd_npy_append_header(hd_buffer *header, const hd_type *type) {
    enum { PREAMBLE = MAGIC_SIZE + 4 };
    size_t start = header->size;
    const char *order = hd_dtype_size(type->dtype) == 1 ? "|" : HD_HOST_IS_BIG_ENDIAN ? ">" : "<";
    hd_buffer_append(header, MAGIC "\1\0\0\0", PREAMBLE);
    hd_buffer_printf(header, "{'descr': '%s%s', 'fortran_order': False, 'shape': (", order,
                     type_codes[type->dtype]);
    for (int axis = 0; axis < type->rank; axis++)
        hd_buffer_printf(header, "%s%" PRId64, axis ? ", " : "", type->dims[axis]);
    hd_buffer_printf(header, "%s), }", type->rank == 1 ? "," : "");
    int64_t used = (int64_t)(header->size - start) + 1, total = hd_round_up(used, HEADER_ALIGNMENT);
    hd_buffer_printf(header, "%*s\n", (int)(total - used), "");
    if (header->failed)
        return;
    header->data[start + PREAMBLE - 2] = (char)((total - PREAMBLE) & 0xff);
    header->data[start + PREAMBLE - 1] = (char)((total - PREAMBLE) >> 8);
}

hd_status hd_npy_encode(hd_tensor *tensor, hd_buffer *header, hd_tensor **elements, hd_error **err) {
    *elements = NULL;
    hd_type type = tensor->view.type;
    bool widen = type.dtype == HD_BFLOAT16;
    if (widen)
        type.dtype = HD_FLOAT32;
    hd_npy_append_header(header, &type);
    if (header->failed)
        return hd_fail_memory(err);
    return widen ? hd_tensor_convert(tensor, HD_FLOAT32, elements, err)
                 : hd_tensor_place(tensor, NULL, elements, err);
}

hd_status hd_npy_save(hd_tensor *tensor, const char *path, hd_error **err) {
    hd_buffer header = {0};
    hd_tensor *elements;
    hd_output output;
    hd_status status = hd_npy_encode(tensor, &header, &elements, err);
    status = hd_error_within(err, status, "%s", path);
    if (status == HD_OK)
        status = hd_output_open(&output, path, err);
    if (status == HD_OK) {
        fwrite(header.data, 1, header.size, output.stream);
        fwrite(hd_view_data(&elements->view), 1, hd_type_bytes(&elements->view.type), output.stream);
        status = hd_output_commit(&output, err);
    }
    hd_tensor_release(elements);
    hd_buffer_free(&header);
    return status;
}
