#include "tensor/twin.h"

#include <pthread.h>

#include "base/error.h"

/* Threads that only read a tensor may all want it on the other side at once. */
static pthread_mutex_t crossing = PTHREAD_MUTEX_INITIALIZER;

static hd_status download(hd_storage *storage, hd_error **err) {
    if (storage->twin_is_ahead)
        HD_TRY(hd_storage_transfer(storage, 0, storage->twin, 0, storage->bytes, err));
    storage->twin_is_ahead = false;
    return HD_OK;
}

hd_status hd_storage_fetch_now(hd_storage *storage, hd_error **err) {
    pthread_mutex_lock(&crossing);
    hd_status status = download(storage, err);
    pthread_mutex_unlock(&crossing);
    return status;
}

static hd_status make_twin(hd_storage *storage, hd_device *device, bool keeps_bytes, hd_error **err) {
    if (!storage->twin || storage->twin->device != device) {
        HD_TRY(download(storage, err));
        hd_storage_release(storage->twin);
        storage->twin_version = storage->version - 1;
        HD_TRY(hd_storage_create(device, storage->bytes, &storage->twin, err));
    }
    if (keeps_bytes && storage->twin_version != storage->version) {
        HD_TRY(hd_storage_transfer(storage->twin, 0, storage, 0, storage->bytes, err));
        storage->twin_version = storage->version;
    }
    return HD_OK;
}

hd_status hd_storage_twin(hd_storage *storage, hd_device *device, bool keeps_bytes, hd_storage **out,
                          hd_error **err) {
    pthread_mutex_lock(&crossing);
    hd_status status = make_twin(storage, device, keeps_bytes, err);
    *out = status == HD_OK ? hd_storage_retain(storage->twin) : NULL;
    pthread_mutex_unlock(&crossing);
    return status;
}

void hd_storage_twin_written(hd_storage *storage) {
    storage->twin_version = ++storage->version;
    storage->twin_is_ahead = true;
}
