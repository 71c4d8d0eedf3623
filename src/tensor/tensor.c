#include "tensor/tensor.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "tensor/element.h"
#include "tensor/seal.h"
#include "tensor/twin.h"

hd_status hd_tensor_adopt(const hd_view *view, hd_tensor **out, hd_error **err) {
    hd_tensor *tensor = *out = hd_alloc_unset(sizeof *tensor);
    if (!tensor) {
        hd_storage_release(view->storage);
        return hd_fail_memory(err);
    }
    atomic_init(&tensor->references, 1);
    tensor->view = *view;
    return HD_OK;
}

hd_status hd_tensor_from_view(const hd_view *view, hd_tensor **out, hd_error **err) {
    hd_storage_retain(view->storage);
    return hd_tensor_adopt(view, out, err);
}

/* Fresh storage for the type and the dense strides of `layout`. */
static hd_status allocate(hd_device *device, const hd_view *layout, hd_tensor **out, hd_error **err) {
    *out = NULL;
    hd_view view = *layout;
    view.offset = 0;
    HD_TRY(hd_storage_create(device, hd_type_bytes(&view.type), &view.storage, err));
    return hd_tensor_adopt(&view, out, err);
}

hd_status hd_tensor_empty(const hd_type *type, hd_tensor **out, hd_error **err) {
    *out = NULL;
    HD_TRY(hd_type_check(type, err));
    hd_view layout = hd_view_of_type(type);
    return allocate(NULL, &layout, out, err);
}

hd_status hd_tensor_renew(hd_tensor **tensor, const hd_type *type, hd_error **err) {
    hd_tensor *old = *tensor;
    if (old && old->references == 1 && old->view.storage->references == 1 &&
        !old->view.storage->twin_is_ahead && hd_same_type(&old->view.type, type)) {
        old->view.storage->version++;
        return HD_OK;
    }
    hd_tensor_release(old);
    return hd_tensor_empty(type, tensor, err);
}

hd_status hd_tensor_zeros(const hd_type *type, hd_tensor **out, hd_error **err) {
    HD_TRY(hd_tensor_empty(type, out, err));
    memset(hd_view_data(&(*out)->view), 0, hd_type_bytes(type));
    return HD_OK;
}

hd_status hd_tensor_create(hd_dtype dtype, const int64_t *dims, size_t rank, hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    hd_type type;
    HD_TRY(hd_type_make(dtype, rank, dims, &type, err));
    return hd_tensor_zeros(&type, out, err);
}

hd_status hd_tensor_borrow(const hd_view *layout, void *data, void (*on_release)(void *user), void *user,
                           hd_tensor **out, hd_error **err) {
    hd_view view = *layout;
    int64_t size = (int64_t)hd_dtype_size(view.type.dtype), first, count;
    if ((uintptr_t)data & (uintptr_t)(size - 1))
        return hd_fail(err, HD_E_ARGUMENT, "the memory is not aligned for %s", hd_dtype_name(view.type.dtype));
    view.offset = 0;
    hd_view_span(&view, &first, &count);
    view.offset = -first;
    HD_TRY(
        hd_storage_borrow((char *)data + first * size, (size_t)(count * size), NULL, user, &view.storage, err));
    view.storage->exposed = true;
    HD_TRY(hd_tensor_adopt(&view, out, err));
    view.storage->on_release = on_release;
    return HD_OK;
}

hd_status hd_tensor_wrap(hd_dtype dtype, const int64_t *dims, size_t rank, void *data,
                         void (*on_release)(void *user), void *user, hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(data, err);
    hd_type type;
    HD_TRY(hd_type_make(dtype, rank, dims, &type, err));
    hd_view view = hd_view_of_type(&type);
    return hd_tensor_borrow(&view, data, on_release, user, out, err);
}

hd_status hd_tensor_wrap_strided(hd_dtype dtype, const int64_t *dims, const int64_t *strides, size_t rank,
                                 void *data, bool read_only, void (*on_release)(void *user), void *user,
                                 hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(data, err);
    hd_view view;
    HD_TRY(hd_view_make(dtype, rank, dims, strides, &view, err));
    HD_TRY(hd_tensor_borrow(&view, data, on_release, user, out, err));
    (*out)->view.storage->read_only = read_only;
    return HD_OK;
}

hd_tensor *hd_tensor_retain(hd_tensor *tensor) {
    if (tensor)
        tensor->references++;
    return tensor;
}

void hd_tensor_release(hd_tensor *tensor) {
    if (!tensor || --tensor->references > 0)
        return;
    hd_storage_release(tensor->view.storage);
    hd_free(tensor);
}

hd_status hd_view_mirror(const hd_view *view, hd_device *device, hd_view *mirror, hd_error **err) {
    int64_t first, count;
    hd_view_span(view, &first, &count);
    size_t size = hd_dtype_size(view->type.dtype), bytes = (size_t)count * size;
    *mirror = *view;
    mirror->offset -= first;
    mirror->storage = NULL;
    HD_TRY(hd_storage_create(device, bytes, &mirror->storage, err));
    hd_status status = hd_storage_transfer(mirror->storage, 0, view->storage, (size_t)first * size, bytes, err);
    if (status != HD_OK) {
        hd_storage_release(mirror->storage);
        mirror->storage = NULL;
    }
    return status;
}

/* Its storage is a new reference, and a copy only if the view is on a device. */
static hd_status mirror_on_host(const hd_view *view, hd_view *mirror, hd_error **err) {
    if (view->storage->device)
        return hd_view_mirror(view, NULL, mirror, err);
    *mirror = *view;
    hd_storage_retain(view->storage);
    return HD_OK;
}

/* Copies between views of one shape, on any devices. */
static hd_status copy_view(const hd_view *to, const hd_view *from, hd_error **err) {
    size_t size = hd_dtype_size(to->type.dtype);
    HD_TRY(hd_storage_fetch(from->storage, err));
    if (to->type.dtype == from->type.dtype && hd_is_contiguous(to) && hd_is_contiguous(from) &&
        !(to->storage->device && from->storage->device))
        return hd_storage_transfer(to->storage, (size_t)to->offset * size, from->storage,
                                   (size_t)from->offset * size, hd_type_bytes(&to->type), err);
    hd_view source, target;
    HD_TRY(mirror_on_host(from, &source, err));
    hd_status status = mirror_on_host(to, &target, err);
    if (status == HD_OK) {
        hd_copy_elements(&target, &source);
        if (to->storage->device)
            status = hd_storage_transfer(to->storage, (size_t)(to->offset - target.offset) * size,
                                         target.storage, 0, target.storage->bytes, err);
        hd_storage_release(target.storage);
    }
    hd_storage_release(source.storage);
    return status;
}

static hd_status copy_to(const hd_tensor *tensor, hd_device *device, hd_dtype dtype, hd_tensor **out,
                         hd_error **err) {
    hd_view layout = hd_view_of_type(&tensor->view.type);
    layout.type.dtype = dtype;
    HD_TRY(hd_type_check(&layout.type, err));
    HD_TRY(allocate(device, &layout, out, err));
    hd_status status = copy_view(&(*out)->view, &tensor->view, err);
    if (status != HD_OK) {
        hd_tensor_release(*out);
        *out = NULL;
    }
    return status;
}

hd_status hd_tensor_convert(const hd_tensor *tensor, hd_dtype dtype, hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(tensor, err);
    return copy_to(tensor, NULL, dtype, out, err);
}

hd_status hd_tensor_place(hd_tensor *tensor, hd_device *device, hd_tensor **out, hd_error **err) {
    if (tensor->view.storage->device != device || !hd_is_contiguous(&tensor->view))
        return copy_to(tensor, device, tensor->view.type.dtype, out, err);
    *out = NULL;
    HD_TRY(hd_storage_fetch(tensor->view.storage, err));
    *out = hd_tensor_retain(tensor);
    return HD_OK;
}

hd_status hd_check_on_host(const hd_tensor *tensor, hd_error **err) {
    if (tensor->view.storage->device)
        return hd_fail(err, HD_E_DEVICE, "the tensor is on a device; hd_tensor_convert copies it to the host");
    return HD_OK;
}

hd_status hd_view_check_writable(const hd_view *view, hd_error **err) {
    if (view->storage->read_only)
        return hd_fail(err, HD_E_ARGUMENT, "the tensor's memory was lent for reading only; write to a copy");
    if (hd_is_broadcast(view))
        return hd_fail(
            err, HD_E_ARGUMENT,
            "the tensor is broadcast, so some of its elements are one and the same; write to a copy");
    return HD_OK;
}

hd_status hd_tensor_set(hd_tensor *to, const hd_tensor *from, hd_error **err) {
    HD_REQUIRE(to, err);
    HD_REQUIRE(from, err);
    HD_TRY(hd_view_check_writable(&to->view, err));
    if (!hd_broadcasts_to(&from->view.type, &to->view.type))
        return hd_fail(err, HD_E_SHAPE,
                       "%s does not broadcast to %s; counted from the last, its sizes must be equal or 1",
                       hd_shape_text(&from->view.type).text, hd_shape_text(&to->view.type).text);
    HD_TRY(hd_storage_fetch(to->view.storage, err));
    hd_tensor *apart = NULL;
    if (hd_views_overlap(&to->view, &from->view))
        HD_TRY(copy_to(from, NULL, from->view.type.dtype, &apart, err));
    hd_view wide = hd_view_broadcast(apart ? &apart->view : &from->view, &to->view.type);
    to->view.storage->version++;
    hd_status status = copy_view(&to->view, &wide, err);
    hd_tensor_release(apart);
    return status;
}

hd_status hd_tensor_assign(hd_tensor *to, const hd_tensor *from, hd_error **err) {
    if (!hd_same_shape(&to->view.type, &from->view.type))
        return hd_fail(err, HD_E_SHAPE, "the shape is %s where %s is needed",
                       hd_shape_text(&from->view.type).text, hd_shape_text(&to->view.type).text);
    return hd_tensor_set(to, from, err);
}

/* A contiguous view of the caller's bytes, over a storage on the stack. */
static hd_status view_bytes(const hd_type *type, const void *data, size_t bytes, hd_storage *storage,
                            hd_view *view, hd_error **err) {
    if (bytes != hd_type_bytes(type))
        return hd_fail(err, HD_E_ARGUMENT, "a tensor of %s has %zu bytes, not %zu", hd_type_text(type).text,
                       hd_type_bytes(type), bytes);
    if (bytes > 0)
        HD_REQUIRE(data, err);
    *storage = (hd_storage){.references = 1, .address = (void *)data, .bytes = bytes, .borrowed = true};
    *view = hd_view_of_type(type);
    view->storage = storage;
    return HD_OK;
}

hd_status hd_tensor_read(const hd_tensor *tensor, void *to, size_t bytes, hd_error **err) {
    HD_REQUIRE(tensor, err);
    hd_storage storage;
    hd_view view;
    HD_TRY(view_bytes(&tensor->view.type, to, bytes, &storage, &view, err));
    return copy_view(&view, &tensor->view, err);
}

hd_status hd_tensor_write(hd_tensor *tensor, const void *from, size_t bytes, hd_error **err) {
    HD_REQUIRE(tensor, err);
    hd_storage storage;
    hd_view view;
    HD_TRY(view_bytes(&tensor->view.type, from, bytes, &storage, &view, err));
    return hd_tensor_set(tensor, &(hd_tensor){.view = view}, err);
}

hd_dtype hd_tensor_dtype(const hd_tensor *tensor) {
    return tensor->view.type.dtype;
}

size_t hd_tensor_rank(const hd_tensor *tensor) {
    return (size_t)tensor->view.type.rank;
}

const int64_t *hd_tensor_dims(const hd_tensor *tensor) {
    return tensor->view.type.dims;
}

int64_t hd_tensor_count(const hd_tensor *tensor) {
    return hd_type_count(&tensor->view.type);
}

const void *hd_tensor_data(const hd_tensor *tensor) {
    return hd_is_contiguous(&tensor->view) ? hd_tensor_address(tensor) : NULL;
}

void *hd_tensor_mutable_data(hd_tensor *tensor) {
    void *data = tensor->view.storage->read_only ? NULL : (void *)hd_tensor_data(tensor);
    if (data)
        hd_storage_expose(tensor->view.storage);
    return data;
}

bool hd_tensor_is_writable(const hd_tensor *tensor) {
    return !tensor->view.storage->read_only && !hd_is_broadcast(&tensor->view);
}

void *hd_tensor_lend(hd_tensor *tensor) {
    void *address = (void *)hd_tensor_address(tensor);
    if (address)
        hd_storage_lend(tensor->view.storage);
    return address;
}

void hd_tensor_take_back(hd_tensor *tensor) {
    hd_storage_take_back(tensor->view.storage);
}

const int64_t *hd_tensor_strides(const hd_tensor *tensor) {
    return tensor->view.strides;
}

const void *hd_tensor_address(const hd_tensor *tensor) {
    hd_storage *storage = tensor->view.storage;
    return storage->device || hd_storage_fetch(storage, NULL) != HD_OK ? NULL : hd_view_data(&tensor->view);
}

bool hd_tensor_overlaps(const hd_tensor *a, const hd_tensor *b) {
    return hd_views_overlap(&a->view, &b->view);
}

hd_status hd_tensor_view(const hd_tensor *base, const int64_t *dims, const int64_t *strides, size_t rank,
                         int64_t offset, hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(base, err);
    hd_view view;
    HD_TRY(hd_view_make(base->view.type.dtype, rank, dims, strides, &view, err));
    view.storage = base->view.storage;
    int64_t room = (int64_t)(view.storage->bytes / hd_dtype_size(view.type.dtype)), first = -1, count = 0;
    if (offset >= -room && offset <= room) {
        view.offset = base->view.offset + offset;
        hd_view_span(&view, &first, &count);
    }
    if (first < 0 || first + count > room)
        return hd_fail(err, HD_E_ARGUMENT,
                       "a view of %s with these strides and this offset reaches outside the tensor's memory",
                       hd_shape_text(&view.type).text);
    return hd_tensor_from_view(&view, out, err);
}
