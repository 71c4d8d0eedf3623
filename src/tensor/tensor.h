/* A tensor is a counted handle to a view, and keeps the view's storage alive. */
#ifndef HD_TENSOR_TENSOR_H
#define HD_TENSOR_TENSOR_H

#include "tensor/view.h"

struct hd_tensor {
    atomic_int references;
    hd_view view;
};

/* Contiguous, on the host; hd_tensor_empty leaves the elements unset. Both check the type. */
hd_status hd_tensor_empty(const hd_type *type, hd_tensor **out, hd_error **err);
hd_status hd_tensor_zeros(const hd_type *type, hd_tensor **out, hd_error **err);
/* Makes *tensor, which may be NULL, such a tensor that nothing else holds. It stays if it is one already. */
hd_status hd_tensor_renew(hd_tensor **tensor, const hd_type *type, hd_error **err);
/* Another window on existing storage. */
hd_status hd_tensor_from_view(const hd_view *view, hd_tensor **out, hd_error **err);
/* The same, but it takes over the caller's reference to the storage, even if it fails. */
hd_status hd_tensor_adopt(const hd_view *view, hd_tensor **out, hd_error **err);
/* As hd_tensor_wrap, with the type and the strides of `layout`. data is element 0. */
hd_status hd_tensor_borrow(const hd_view *layout, void *data, void (*on_release)(void *user), void *user,
                           hd_tensor **out, hd_error **err);
hd_status hd_check_on_host(const hd_tensor *tensor, hd_error **err);
/* Refuses read-only and broadcast views. */
hd_status hd_view_check_writable(const hd_view *view, hd_error **err);
/* The same elements and strides, in new storage on this device. That is NULL after a failure. */
hd_status hd_view_mirror(const hd_view *view, hd_device *device, hd_view *mirror, hd_error **err);
/* The same elements, contiguous and on this device: the tensor itself, retained, if it is so already. */
hd_status hd_tensor_place(hd_tensor *tensor, hd_device *device, hd_tensor **out, hd_error **err);
/* Sets the elements of `to` from a tensor of the same shape, casting them, and raises its version. */
hd_status hd_tensor_assign(hd_tensor *to, const hd_tensor *from, hd_error **err);

#endif
