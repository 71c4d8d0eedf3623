#include "formats/caffe/blob.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "formats/text/text.h"
#include "tensor/half.h"

static const hd_dtype raw_dtypes[] = {HD_FLOAT64, HD_FLOAT32, HD_FLOAT16, HD_INT32, HD_UINT32, HD_UINT8};

typedef struct c3d_blob {
    hd_pb_int num, channels, length, height, width;
    caffe_floats data;
} c3d_blob;

/* clang-format off */
static const hd_pb_message c3d_table = HD_PB_TABLE("BlobProto", c3d_blob,
    HD_PB_FIELD(c3d_blob, num, 1, SINGLE, VARINT),
    HD_PB_FIELD(c3d_blob, channels, 2, SINGLE, VARINT),
    HD_PB_FIELD(c3d_blob, length, 3, SINGLE, VARINT),
    HD_PB_FIELD(c3d_blob, height, 4, SINGLE, VARINT),
    HD_PB_FIELD(c3d_blob, width, 5, SINGLE, VARINT),
    HD_PB_FIELD(c3d_blob, data, 6, PACKED, FLOAT));
static const hd_pb_message c3d_width_table = HD_PB_TABLE("BlobProto", c3d_blob,
    HD_PB_FIELD(c3d_blob, width, 5, SINGLE, VARINT));

typedef struct packed_blob {
    HD_PB_LIST(hd_pb_bytes) data;
} packed_blob;

static const hd_pb_message packed_table = HD_PB_TABLE("BlobProto", packed_blob,
    HD_PB_FIELD(packed_blob, data, 5, REPEATED, BYTES));
static const hd_pb_message shape_table = HD_PB_TABLE("BlobProto", caffe_blob,
    HD_PB_FIELD(caffe_blob, num, 1, SINGLE, VARINT),
    HD_PB_FIELD(caffe_blob, channels, 2, SINGLE, VARINT),
    HD_PB_FIELD(caffe_blob, height, 3, SINGLE, VARINT),
    HD_PB_FIELD(caffe_blob, width, 4, SINGLE, VARINT),
    HD_PB_CHILD(caffe_blob, shape, 7, SINGLE, caffe_blob_shape_table),
    HD_PB_FIELD(caffe_blob, double_data, 8, PACKED, DOUBLE));
/* clang-format on */

static hd_status set_shape(caffe_blob *blob, const int64_t dims[], size_t rank, hd_arena *arena,
                           hd_error **err) {
    blob->shape = hd_arena_alloc(arena, 1, sizeof *blob->shape);
    int64_t *copy = hd_arena_copy(arena, dims, rank, sizeof *dims);
    if (!blob->shape || !copy)
        return hd_fail_memory(err);
    blob->shape->dim = (caffe_ints){copy, rank, rank};
    return HD_OK;
}

hd_status hd_caffe_blob_decode(hd_pb_bytes bytes, hd_arena *arena, caffe_blob *out, hd_error **err) {
    *out = caffe_blob_defaults;
    /* Nearly always the numbers are one packed run, which can be read where it lies, as raw data is. */
    packed_blob packed = {0};
    if (hd_pb_decode(&packed_table, bytes.data, bytes.size, arena, &packed, NULL) == HD_OK &&
        packed.data.count == 1 && packed.data.items[0].size > 0) {
        out->raw_data = packed.data.items[0];
        out->raw_data_type.value = CAFFE_RAW_FLOAT;
        return hd_pb_decode(&shape_table, bytes.data, bytes.size, arena, out, err);
    }
    c3d_blob c3d = {0};
    /* Field 5 gives C3D away: in BVLC's numbering it is no varint. */
    if (hd_pb_decode(&c3d_width_table, bytes.data, bytes.size, arena, &c3d, NULL) != HD_OK ||
        !c3d.width.present)
        return hd_pb_decode(&caffe_blob_table, bytes.data, bytes.size, arena, out, err);
    HD_TRY(hd_pb_decode(&c3d_table, bytes.data, bytes.size, arena, &c3d, err));
    out->data = c3d.data;
    out->num = c3d.num;
    int64_t dims[] = {c3d.num.value, c3d.channels.value, c3d.length.value, c3d.height.value, c3d.width.value};
    return set_shape(out, dims, HD_COUNT(dims), arena, err);
}

static bool is_legacy(const caffe_blob *blob) {
    return blob->num.present || blob->channels.present || blob->height.present || blob->width.present;
}

static hd_status shape_of(const caffe_blob *blob, hd_type *out, hd_error **err) {
    int64_t four[] = {blob->num.value, blob->channels.value, blob->height.value, blob->width.value};
    caffe_ints dims = blob->shape ? blob->shape->dim : (caffe_ints){0};
    bool from_c3d = dims.count == 5 && !blob->width.present;
    if (is_legacy(blob) && !from_c3d)
        dims = (caffe_ints){four, 4, 4};
    return hd_type_make(HD_FLOAT32, dims.count, dims.items, out, err);
}

hd_status hd_caffe_blob_type(const caffe_blob *blob, hd_type *out, hd_error **err) {
    HD_TRY(shape_of(blob, out, err));
    size_t held = blob->double_data.count ? blob->double_data.count : blob->data.count;
    if (held == 0 && blob->raw_data.size > 0) {
        if ((uint64_t)blob->raw_data_type.value >= HD_COUNT(raw_dtypes))
            return hd_fail(err, HD_E_FORMAT, "its raw data is of the unknown type %" PRId64,
                           blob->raw_data_type.value);
        size_t size = hd_dtype_size(raw_dtypes[blob->raw_data_type.value]);
        held = blob->raw_data.size % size ? 0 : blob->raw_data.size / size;
    }
    if ((int64_t)held != hd_type_count(out))
        return hd_fail(err, HD_E_FORMAT, "it is %s, but holds %zu numbers; the file is damaged",
                       hd_shape_text(out).text, held);
    return HD_OK;
}

/* Raw data lies at any address. */
static float raw_element(const char *bytes, hd_dtype dtype) {
    union {
        double f64;
        uint16_t f16;
        int32_t i32;
        uint32_t u32;
    } raw = {0};
    switch (dtype) {
    case HD_FLOAT16:
        memcpy(&raw, bytes, sizeof raw.f16);
        return (float)hd_from_half(raw.f16, dtype);
    case HD_FLOAT64:
        memcpy(&raw, bytes, sizeof raw.f64);
        return (float)raw.f64;
    case HD_UINT8:
        return *bytes ? 1.0F : 0.0F;
    default:
        memcpy(&raw, bytes, sizeof raw.i32);
        return dtype == HD_INT32 ? (float)raw.i32 : (float)raw.u32;
    }
}

void hd_caffe_blob_copy(const caffe_blob *blob, int64_t count, float *to) {
    if (blob->double_data.count > 0) {
        for (int64_t i = 0; i < count; i++)
            to[i] = (float)blob->double_data.items[i];
    } else if (blob->data.count > 0) {
        memcpy(to, blob->data.items, (size_t)count * sizeof *to);
    } else if (count > 0 && blob->raw_data_type.value == CAFFE_RAW_FLOAT) {
        memcpy(to, blob->raw_data.data, (size_t)count * sizeof *to);
    } else if (count > 0) {
        hd_dtype dtype = raw_dtypes[blob->raw_data_type.value];
        size_t size = hd_dtype_size(dtype);
        for (int64_t i = 0; i < count; i++)
            to[i] = raw_element((const char *)blob->raw_data.data + (size_t)i * size, dtype);
    }
}

hd_status hd_caffe_blob_read(const caffe_blob *blob, hd_tensor **out, hd_error **err) {
    *out = NULL;
    hd_type type;
    HD_TRY(hd_caffe_blob_type(blob, &type, err));
    HD_TRY(hd_tensor_empty(&type, out, err));
    hd_caffe_blob_copy(blob, hd_type_count(&type), hd_view_data(&(*out)->view));
    return HD_OK;
}

bool hd_caffe_blob_fits(const caffe_blob *blob, const hd_type *shape) {
    hd_type held;
    if (shape_of(blob, &held, NULL) != HD_OK)
        return false;
    int padding = held.rank - shape->rank;
    if (padding < 0 || (padding > 0 && !is_legacy(blob)))
        return false;
    for (int axis = 0; axis < held.rank; axis++)
        if (held.dims[axis] != (axis < padding ? 1 : shape->dims[axis - padding]))
            return false;
    return true;
}

hd_status hd_caffe_blob_of(const hd_tensor *tensor, hd_arena *arena, caffe_blob *out, hd_error **err) {
    const hd_type *type = &tensor->view.type;
    *out = caffe_blob_defaults;
    out->data = (caffe_floats){hd_view_data(&tensor->view), (size_t)hd_type_count(type), 0};
    return set_shape(out, type->dims, (size_t)type->rank, arena, err);
}

const char *hd_caffe_blob_key(hd_arena *arena, const char *prefix, const hd_caffe_layer *layer, size_t index) {
    return index < layer->blobs.count ? hd_arena_printf(arena, "%s%s", prefix, layer->blobs.items[index].key)
                                      : hd_arena_printf(arena, "%s%s/%zu", prefix, layer->name, index);
}

hd_status hd_caffe_blob_load(const char *path, hd_tensor **out, hd_error **err) {
    *out = NULL;
    hd_buffer bytes = {0};
    HD_TRY(hd_read_unzipped(path, &bytes, err));
    hd_arena arena = {0};
    caffe_blob blob;
    hd_status status = hd_caffe_blob_decode((hd_pb_bytes){bytes.data, bytes.size}, &arena, &blob, err);
    if (status == HD_OK)
        status = hd_caffe_blob_read(&blob, out, err);
    hd_arena_free(&arena);
    hd_buffer_free(&bytes);
    return hd_error_within(err, status, "%s", path);
}
