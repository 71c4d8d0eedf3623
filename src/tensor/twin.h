/* Host storage may have a twin on a device, so that the results of eager operators stay there, and yet are host
 * tensors to whoever asks for their elements. Bytes cross only when the other side needs them. */
#ifndef HD_TENSOR_TWIN_H
#define HD_TENSOR_TWIN_H

#include "tensor/storage.h"

hd_status hd_storage_fetch_now(hd_storage *storage, hd_error **err);

/* Brings the host's bytes up to date. Call it before touching storage that a tape may have written. */
static inline hd_status hd_storage_fetch(hd_storage *storage, hd_error **err) {
    return storage->twin_is_ahead ? hd_storage_fetch_now(storage, err) : HD_OK;
}

/* A new reference to the twin of host storage that is not exposed. If `keeps_bytes` it has the present bytes;
 * otherwise the caller is to write them all. */
hd_status hd_storage_twin(hd_storage *storage, hd_device *device, bool keeps_bytes, hd_storage **out,
                          hd_error **err);
/* Says that a kernel has written to the twin, and raises the version. */
void hd_storage_twin_written(hd_storage *storage);

#endif
