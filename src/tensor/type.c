#include "tensor/type.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"

/* Far beyond any memory, and far enough below overflow for kernels to pad and scale sizes unchecked. */
#define MOST_ELEMENTS ((int64_t)1 << 48)

typedef struct dtype_facts {
    const char *name;
    size_t size;
    char kind; /* NumPy's letter */
} dtype_facts;

static const dtype_facts *facts(hd_dtype dtype) {
    static const dtype_facts unknown = {"unknown", 0, '?'};
    static const dtype_facts table[] = {
        [HD_FLOAT16] = {"float16", 2, 'f'}, [HD_BFLOAT16] = {"bfloat16", 2, 'f'},
        [HD_FLOAT32] = {"float32", 4, 'f'}, [HD_FLOAT64] = {"float64", 8, 'f'},
        [HD_INT8] = {"int8", 1, 'i'},       [HD_INT16] = {"int16", 2, 'i'},
        [HD_INT32] = {"int32", 4, 'i'},     [HD_INT64] = {"int64", 8, 'i'},
        [HD_UINT8] = {"uint8", 1, 'u'},     [HD_UINT16] = {"uint16", 2, 'u'},
        [HD_UINT32] = {"uint32", 4, 'u'},   [HD_UINT64] = {"uint64", 8, 'u'},
        [HD_BOOL] = {"bool", 1, 'b'},
    };
    return (size_t)dtype < HD_COUNT(table) && table[dtype].name ? &table[dtype] : &unknown;
}

size_t hd_dtype_size(hd_dtype dtype) {
    return facts(dtype)->size;
}

const char *hd_dtype_name(hd_dtype dtype) {
    return facts(dtype)->name;
}

bool hd_is_float(hd_dtype dtype) {
    return facts(dtype)->kind == 'f';
}

bool hd_is_signed_integer(hd_dtype dtype) {
    return facts(dtype)->kind == 'i';
}

bool hd_is_integer(hd_dtype dtype) {
    return facts(dtype)->kind == 'i' || facts(dtype)->kind == 'u';
}

static hd_status check_rank(size_t rank, hd_error **err) {
    if (rank > HD_MAX_RANK)
        return hd_fail(err, HD_E_UNSUPPORTED, "%zu dimensions are too many; Hardy takes %d", rank, HD_MAX_RANK);
    return HD_OK;
}

hd_status hd_type_check(const hd_type *type, hd_error **err) {
    if (hd_dtype_size(type->dtype) == 0)
        return hd_fail(err, HD_E_UNSUPPORTED, "element type %d is not one of Hardy's", type->dtype);
    HD_TRY(check_rank((size_t)type->rank, err));
    int64_t product = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->dims[axis] < 0)
            return hd_fail(err, HD_E_SHAPE, "dimension %d has the negative size %" PRId64, axis,
                           type->dims[axis]);
        if (!hd_checked_mul(product, hd_max(type->dims[axis], 1), &product) || product > MOST_ELEMENTS)
            return hd_fail(err, HD_E_SHAPE, "the shape %s is too large to hold", hd_shape_text(type).text);
    }
    return HD_OK;
}

hd_status hd_type_make(hd_dtype dtype, size_t rank, const int64_t *dims, hd_type *out, hd_error **err) {
    HD_TRY(check_rank(rank, err));
    if (rank > 0)
        HD_REQUIRE(dims, err);
    *out = (hd_type){.dtype = dtype, .rank = (int)rank};
    for (size_t axis = 0; axis < rank; axis++)
        out->dims[axis] = dims[axis];
    return hd_type_check(out, err);
}

int64_t hd_dims_product(const hd_type *type, int first, int end) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= type->dims[axis];
    return product;
}

int64_t hd_type_count(const hd_type *type) {
    return hd_dims_product(type, 0, type->rank);
}

size_t hd_type_bytes(const hd_type *type) {
    return (size_t)hd_type_count(type) * hd_dtype_size(type->dtype);
}

bool hd_is_fixed_shape(const hd_type *type) {
    bool fixed = type->rank >= 0;
    for (int axis = 0; axis < type->rank; axis++)
        fixed &= type->dims[axis] >= 0;
    return fixed;
}

bool hd_same_shape(const hd_type *a, const hd_type *b) {
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] != b->dims[axis])
            return false;
    return true;
}

bool hd_same_type(const hd_type *a, const hd_type *b) {
    return a->dtype == b->dtype && hd_same_shape(a, b);
}

bool hd_broadcast_shapes(const hd_type *a, const hd_type *b, hd_type *out) {
    hd_type both = {.dtype = out->dtype, .rank = a->rank > b->rank ? a->rank : b->rank};
    for (int back = 1; back <= both.rank; back++) {
        int64_t x = back <= a->rank ? a->dims[a->rank - back] : 1;
        int64_t y = back <= b->rank ? b->dims[b->rank - back] : 1;
        if (x != y && x != 1 && y != 1)
            return false;
        both.dims[both.rank - back] = x == 1 ? y : x;
    }
    *out = both;
    return true;
}

bool hd_broadcasts_to(const hd_type *from, const hd_type *to) {
    hd_type both = {0};
    return hd_broadcast_shapes(from, to, &both) && hd_same_shape(&both, to);
}

static void write_shape(const hd_type *type, char *at, const char *end) {
    snprintf(at, (size_t)(end - at), "scalar");
    for (int axis = 0; axis < type->rank && axis < HD_MAX_RANK; axis++) {
        const char *separator = axis ? "x" : "";
        at += type->dims[axis] < 0
                  ? snprintf(at, (size_t)(end - at), "%s?", separator)
                  : snprintf(at, (size_t)(end - at), "%s%" PRId64, separator, type->dims[axis]);
    }
}

hd_type_string hd_shape_text(const hd_type *type) {
    hd_type_string string;
    write_shape(type, string.text, string.text + sizeof string.text);
    return string;
}

hd_type_string hd_type_text(const hd_type *type) {
    hd_type_string string;
    int length = snprintf(string.text, sizeof string.text, "%s ", hd_dtype_name(type->dtype));
    write_shape(type, string.text + length, string.text + sizeof string.text);
    return string;
}
