#include "tensor/dlpack.h"

#include "base/error.h"
#include "base/memory.h"
#include "tensor/seal.h"
#include "tensor/tensor.h"
#include "tensor/twin.h"

static uint8_t code_of(hd_dtype dtype) {
    if (dtype == HD_BOOL || dtype == HD_BFLOAT16)
        return dtype == HD_BOOL ? HD_DL_BOOL : HD_DL_BFLOAT;
    if (hd_is_float(dtype))
        return HD_DL_FLOAT;
    return hd_is_signed_integer(dtype) ? HD_DL_INT : HD_DL_UINT;
}

static hd_status dtype_of(const hd_dl_tensor *from, hd_dtype *out, hd_error **err) {
    for (*out = HD_FLOAT32; *out <= HD_BFLOAT16 && from->lanes == 1 && from->bits > 0; ++*out)
        if (hd_dtype_size(*out) * 8 == from->bits && code_of(*out) == from->code)
            return HD_OK;
    return hd_fail(err, HD_E_UNSUPPORTED,
                   "the DLPack type with code %d, %d bits and %d lanes is not one of Hardy's; cast it first",
                   from->code, from->bits, from->lanes);
}

static hd_status borrow(const hd_dl_tensor *from, void (*on_release)(void *user), void *user, hd_tensor **out,
                        hd_error **err) {
    static max_align_t nothing;
    if (from->device_type != HD_DL_CPU && from->device_type != HD_DL_CUDA_HOST &&
        from->device_type != HD_DL_ROCM_HOST)
        return hd_fail(err, HD_E_DEVICE,
                       "the DLPack tensor is on a device of type %d; move it to the CPU first",
                       from->device_type);
    if (from->rank < 0)
        return hd_fail(err, HD_E_ARGUMENT, "the DLPack tensor has the negative rank %d", from->rank);
    hd_dtype dtype;
    hd_view layout;
    HD_TRY(dtype_of(from, &dtype, err));
    HD_TRY(hd_view_make(dtype, (size_t)from->rank, from->dims, from->strides, &layout, err));
    if (hd_type_count(&layout.type) == 0)
        return hd_tensor_borrow(&layout, &nothing, on_release, user, out, err);
    if (!from->data)
        return hd_fail(err, HD_E_ARGUMENT, "the DLPack tensor has elements, but no memory");
    return hd_tensor_borrow(&layout, (char *)from->data + from->byte_offset, on_release, user, out, err);
}

static void return_legacy(void *user) {
    struct DLManagedTensor *managed = user;
    if (managed->deleter)
        managed->deleter(managed);
}

static void return_versioned(void *user) {
    struct DLManagedTensorVersioned *managed = user;
    if (managed->deleter)
        managed->deleter(managed);
}

hd_status hd_tensor_from_dlpack(struct DLManagedTensor *managed, hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(managed, err);
    return borrow(&managed->tensor, return_legacy, managed, out, err);
}

hd_status hd_tensor_from_dlpack_versioned(struct DLManagedTensorVersioned *managed, hd_tensor **out,
                                          hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(managed, err);
    if (managed->major != HD_DL_MAJOR)
        return hd_fail(err, HD_E_UNSUPPORTED, "the tensor is of DLPack %u.%u; ask its producer for version %d",
                       managed->major, managed->minor, HD_DL_MAJOR);
    HD_TRY(borrow(&managed->tensor, return_versioned, managed, out, err));
    (*out)->view.storage->read_only = managed->flags & HD_DL_READ_ONLY;
    return HD_OK;
}

/* The result points into the tensor, whose view never changes. */
static hd_dl_tensor lend(hd_tensor *tensor, bool read_only) {
    hd_view *view = &tensor->view;
    if (!read_only)
        hd_storage_expose(view->storage);
    return (hd_dl_tensor){.data = hd_view_data(view),
                          .device_type = HD_DL_CPU,
                          .rank = view->type.rank,
                          .code = code_of(view->type.dtype),
                          .bits = (uint8_t)(8 * hd_dtype_size(view->type.dtype)),
                          .lanes = 1,
                          .dims = view->type.dims,
                          .strides = view->strides};
}

static void delete_legacy(struct DLManagedTensor *self) {
    hd_tensor_release(self->manager);
    hd_free(self);
}

static void delete_versioned(struct DLManagedTensorVersioned *self) {
    hd_tensor_release(self->manager);
    hd_free(self);
}

hd_status hd_tensor_to_dlpack(hd_tensor *tensor, struct DLManagedTensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(tensor, err);
    HD_TRY(hd_check_on_host(tensor, err));
    HD_TRY(hd_storage_fetch(tensor->view.storage, err));
    if (tensor->view.storage->read_only)
        return hd_fail(
            err, HD_E_ARGUMENT,
            "the tensor is read-only, which only DLPack's versioned struct can say; use that, or a copy");
    *out = hd_alloc(sizeof **out);
    if (!*out)
        return hd_fail_memory(err);
    **out = (struct DLManagedTensor){lend(tensor, false), hd_tensor_retain(tensor), delete_legacy};
    return HD_OK;
}

hd_status hd_tensor_to_dlpack_versioned(hd_tensor *tensor, bool read_only,
                                        struct DLManagedTensorVersioned **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(tensor, err);
    HD_TRY(hd_check_on_host(tensor, err));
    HD_TRY(hd_storage_fetch(tensor->view.storage, err));
    *out = hd_alloc(sizeof **out);
    if (!*out)
        return hd_fail_memory(err);
    read_only |= hd_view_check_writable(&tensor->view, NULL) != HD_OK;
    **out = (struct DLManagedTensorVersioned){.major = HD_DL_MAJOR,
                                              .minor = HD_DL_MINOR,
                                              .manager = hd_tensor_retain(tensor),
                                              .deleter = delete_versioned,
                                              .flags = read_only ? HD_DL_READ_ONLY : 0,
                                              .tensor = lend(tensor, read_only)};
    return HD_OK;
}
