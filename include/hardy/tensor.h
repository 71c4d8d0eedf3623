/* N-dimensional arrays, and named collections of them. Shapes are logical: images are N x C x H x W. */
#ifndef HARDY_TENSOR_H
#define HARDY_TENSOR_H

#include "hardy/core.h"

HD_BEGIN_C

/* The numbers are ONNX's. */
typedef int32_t hd_dtype;
enum {
    HD_NO_DTYPE = 0,
    HD_FLOAT32 = 1,
    HD_UINT8 = 2,
    HD_INT8 = 3,
    HD_UINT16 = 4,
    HD_INT16 = 5,
    HD_INT32 = 6,
    HD_INT64 = 7,
    HD_BOOL = 9,
    HD_FLOAT16 = 10,
    HD_FLOAT64 = 11,
    HD_UINT32 = 12,
    HD_UINT64 = 13,
    HD_BFLOAT16 = 16
};

/* Bytes an element; 0 for a number that is no element type. */
HD_API size_t hd_dtype_size(hd_dtype dtype);
/* NumPy's name, such as "float32". */
HD_API const char *hd_dtype_name(hd_dtype dtype);

typedef struct hd_tensor hd_tensor;

/* A new tensor of zeros, in host memory. */
HD_API hd_status hd_tensor_create(hd_dtype dtype, const int64_t *dims, size_t rank, hd_tensor **out,
                                  hd_error **err);
/* A tensor over your own C-ordered memory, aligned for its elements. on_release, which may be NULL, is called
 * with user when Hardy needs the memory no longer; it is not called if this fails. */
HD_API hd_status hd_tensor_wrap(hd_dtype dtype, const int64_t *dims, size_t rank, void *data,
                                void (*on_release)(void *user), void *user, hd_tensor **out, hd_error **err);
/* The same for any strides, which count elements and may be NULL. Hardy never writes to it if read_only. */
HD_API hd_status hd_tensor_wrap_strided(hd_dtype dtype, const int64_t *dims, const int64_t *strides,
                                        size_t rank, void *data, bool read_only, void (*on_release)(void *user),
                                        void *user, hd_tensor **out, hd_error **err);
/* A C-ordered copy in host memory, with its elements cast to dtype. */
HD_API hd_status hd_tensor_convert(const hd_tensor *tensor, hd_dtype dtype, hd_tensor **out, hd_error **err);
/* One more handle to the same tensor. */
HD_API hd_tensor *hd_tensor_retain(hd_tensor *tensor);
HD_API void hd_tensor_release(hd_tensor *tensor);

HD_API hd_dtype hd_tensor_dtype(const hd_tensor *tensor);
HD_API size_t hd_tensor_rank(const hd_tensor *tensor);
HD_API const int64_t *hd_tensor_dims(const hd_tensor *tensor);
HD_API int64_t hd_tensor_count(const hd_tensor *tensor);

/* Copy all elements out or in, in C order, on any device. bytes must be exactly their size. */
HD_API hd_status hd_tensor_read(const hd_tensor *tensor, void *to, size_t bytes, hd_error **err);
HD_API hd_status hd_tensor_write(hd_tensor *tensor, const void *from, size_t bytes, hd_error **err);

/* The elements in place, or NULL unless they lie in host memory in C order. Whatever Hardy creates, loads or
 * returns from a session does; a view or the result of an eager operator need not. */
HD_API const void *hd_tensor_data(const hd_tensor *tensor);
/* The same, for writing at any later time. Hardy then keeps nothing derived from the elements, such as packed
 * weights, so prefer hd_tensor_write for a parameter. */
HD_API void *hd_tensor_mutable_data(hd_tensor *tensor);

/* Element i, j, ... lies i * strides[0] + j * strides[1] + ... elements after the address, which is NULL on a
 * device. Strides may be zero or negative. */
HD_API const int64_t *hd_tensor_strides(const hd_tensor *tensor);
HD_API const void *hd_tensor_address(const hd_tensor *tensor);
/* Whether it is neither broadcast nor over memory that was given for reading only. */
HD_API bool hd_tensor_is_writable(const hd_tensor *tensor);
/* The address, for writing until a matching hd_tensor_take_back. Once all loans of its memory have ended, Hardy
 * may keep packed copies of it again. Call neither while another thread uses that memory. */
HD_API void *hd_tensor_lend(hd_tensor *tensor);
HD_API void hd_tensor_take_back(hd_tensor *tensor);
/* Another window on the same memory, which begins `offset` elements after the address of base and must stay
 * inside that memory. strides may be NULL for C order. Operators such as Slice and Transpose give views too. */
HD_API hd_status hd_tensor_view(const hd_tensor *base, const int64_t *dims, const int64_t *strides, size_t rank,
                                int64_t offset, hd_tensor **out, hd_error **err);
/* NumPy's may_share_memory: whether the ranges of memory that they span meet. */
HD_API bool hd_tensor_overlaps(const hd_tensor *a, const hd_tensor *b);
/* NumPy's `to[...] = from`: it broadcasts and casts, and the two may overlap. A broadcast view is refused. */
HD_API hd_status hd_tensor_set(hd_tensor *to, const hd_tensor *from, hd_error **err);

/* DLPack, for host memory and without a copy. The structs are those of dlpack.h, which Hardy does not need. */
struct DLManagedTensor;
struct DLManagedTensorVersioned;

/* If these succeed, Hardy calls the deleter when it needs the memory no longer. If they fail, it stays yours.
 */
HD_API hd_status hd_tensor_from_dlpack(struct DLManagedTensor *managed, hd_tensor **out, hd_error **err);
HD_API hd_status hd_tensor_from_dlpack_versioned(struct DLManagedTensorVersioned *managed, hd_tensor **out,
                                                 hd_error **err);
/* The consumer calls the deleter, on any thread. Lending for writing is like hd_tensor_mutable_data; only the
 * versioned struct can say that it is for reading, as it always is for a broadcast view. */
HD_API hd_status hd_tensor_to_dlpack(hd_tensor *tensor, struct DLManagedTensor **out, hd_error **err);
HD_API hd_status hd_tensor_to_dlpack_versioned(hd_tensor *tensor, bool read_only,
                                               struct DLManagedTensorVersioned **out, hd_error **err);

/* Tensors by name, in the order in which they were added. */
typedef struct hd_bundle hd_bundle;

HD_API hd_status hd_bundle_create(hd_bundle **out, hd_error **err);
HD_API void hd_bundle_release(hd_bundle *bundle);
/* Retains the tensor. It replaces one of the same name. */
HD_API hd_status hd_bundle_set(hd_bundle *bundle, const char *name, hd_tensor *tensor, hd_error **err);
HD_API size_t hd_bundle_count(const hd_bundle *bundle);
/* These three borrow from the bundle, and give NULL for what it lacks. */
HD_API const char *hd_bundle_name(const hd_bundle *bundle, size_t index);
HD_API hd_tensor *hd_bundle_tensor(const hd_bundle *bundle, size_t index);
HD_API hd_tensor *hd_bundle_find(const hd_bundle *bundle, const char *name);

HD_END_C
#endif
