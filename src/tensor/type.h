/* An element type with a logical shape. */
#ifndef HD_TENSOR_TYPE_H
#define HD_TENSOR_TYPE_H

#include "base/common.h"
#include "hardy/tensor.h"

enum { HD_MAX_RANK = 16 };

typedef struct hd_type {
    hd_dtype dtype; /* HD_NO_DTYPE marks an absent or unknown value */
    int rank;
    int64_t dims[HD_MAX_RANK];
} hd_type;

/* HD_TYPE(HD_FLOAT32, 64, 10) */
#define HD_TYPE(element, ...)                                                                                  \
    ((hd_type){.dtype = (element), .rank = (int)HD_COUNT(((int64_t[]){__VA_ARGS__})), .dims = {__VA_ARGS__}})

bool hd_is_float(hd_dtype dtype);
bool hd_is_signed_integer(hd_dtype dtype);
bool hd_is_integer(hd_dtype dtype); /* not bool */

/* Refuses an unknown element type, too many or negative dimensions, and a size near overflow. Every type of a
 * tensor or a graph has passed this, so products of its dimensions need no further check. */
hd_status hd_type_check(const hd_type *type, hd_error **err);
hd_status hd_type_make(hd_dtype dtype, size_t rank, const int64_t *dims, hd_type *out, hd_error **err);

/* The product of dimensions first .. end-1. */
int64_t hd_dims_product(const hd_type *type, int first, int end);
int64_t hd_type_count(const hd_type *type);
size_t hd_type_bytes(const hd_type *type);
/* Of a declared type: whether its rank and all its sizes are given. */
bool hd_is_fixed_shape(const hd_type *type);
bool hd_same_shape(const hd_type *a, const hd_type *b);
bool hd_same_type(const hd_type *a, const hd_type *b);

/* NumPy's rule. Sets the shape of out, which may be a or b, and leaves its dtype. */
bool hd_broadcast_shapes(const hd_type *a, const hd_type *b, hd_type *out);
bool hd_broadcasts_to(const hd_type *from, const hd_type *to);

/* For messages, as hd_shape_text(type).text: "64x10" or "scalar", and "float32 64x10". Negative sizes are "?".
 */
typedef struct hd_type_string {
    char text[HD_MAX_RANK * 21 + 16];
} hd_type_string;
hd_type_string hd_shape_text(const hd_type *type);
hd_type_string hd_type_text(const hd_type *type);

/* Steps a C-ordered index through dims. False when it has wrapped round to all zeros. */
static inline bool hd_next_index(int64_t *index, const int64_t *dims, int rank) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++index[axis] < dims[axis])
            return true;
        index[axis] = 0;
    }
    return false;
}

#endif
