#include "tensor/storage.h"

#include <pthread.h>
#include <string.h>

#include "base/error.h"
#include "base/limit.h"
#include "base/memory.h"
#include "tensor/recycler.h"

typedef struct hd_derived {
    struct hd_derived *next;
    uint64_t key, version;
    hd_storage *storage;
} hd_derived;

void hd_device_release(hd_device *device) {
    if (device && --device->references == 0)
        device->destroy(device);
}

static hd_status allocate_on_host(size_t bytes, void **address, hd_error **err) {
    HD_TRY(hd_limit_take_memory(bytes, err));
    *address = hd_alloc_aligned(bytes);
    if (*address)
        return HD_OK;
    hd_limit_return_memory(bytes);
    return hd_fail(err, HD_E_MEMORY, "out of memory: %zu MiB more are needed; try a smaller batch or input",
                   (bytes >> 20) + 1);
}

hd_status hd_storage_create(hd_device *device, size_t bytes, hd_storage **out, hd_error **err) {
    *out = NULL;
    hd_storage *storage = hd_alloc(sizeof *storage);
    if (!storage)
        return hd_fail_memory(err);
    hd_status status = device ? device->allocate(device, bytes, &storage->address, err)
                              : allocate_on_host(bytes, &storage->address, err);
    if (status != HD_OK) {
        hd_free(storage);
        return status;
    }
    if (device)
        device->references++;
    storage->references = 1;
    storage->device = device;
    storage->bytes = bytes;
    *out = storage;
    return HD_OK;
}

hd_status hd_storage_borrow(void *address, size_t bytes, void (*on_release)(void *user), void *user,
                            hd_storage **out, hd_error **err) {
    hd_storage *storage = *out = hd_alloc(sizeof *storage);
    if (!storage)
        return hd_fail_memory(err);
    storage->references = 1;
    storage->address = address;
    storage->bytes = bytes;
    storage->borrowed = true;
    storage->on_release = on_release;
    storage->user = user;
    return HD_OK;
}

hd_storage *hd_storage_retain(hd_storage *storage) {
    storage->references++;
    return storage;
}

static void free_derived(hd_derived *list) {
    while (list) {
        hd_derived *next = list->next;
        hd_storage_release(list->storage);
        hd_free(list);
        list = next;
    }
}

void hd_storage_release(hd_storage *storage) {
    if (!storage || --storage->references > 0)
        return;
    free_derived(storage->derived);
    storage->derived = NULL;
    if (storage->twin) {
        hd_storage_release(storage->twin);
        storage->twin = NULL;
        storage->twin_is_ahead = false;
    }
    if (storage->recycler) {
        hd_recycler_give_back(storage);
        return;
    }
    if (storage->on_release)
        storage->on_release(storage->user);
    if (storage->device) {
        storage->device->free(storage->device, storage->address);
    } else if (!storage->borrowed) {
        hd_free(storage->address);
        hd_limit_return_memory(storage->bytes);
    }
    hd_device_release(storage->device);
    hd_free(storage);
}

hd_status hd_storage_transfer(hd_storage *to, size_t to_offset, const hd_storage *from, size_t from_offset,
                              size_t bytes, hd_error **err) {
    if (bytes == 0)
        return HD_OK;
    if (to->device && from->device)
        return hd_fail(err, HD_E_DEVICE, "a tensor is on another context's device; copy it through the host");
    if (to->device)
        return to->device->upload(to->device, to->address, to_offset, (char *)from->address + from_offset,
                                  bytes, err);
    if (from->device)
        return from->device->download(from->device, from->address, from_offset, (char *)to->address + to_offset,
                                      bytes, err);
    memmove((char *)to->address + to_offset, (char *)from->address + from_offset, bytes);
    return HD_OK;
}

static pthread_mutex_t derived_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_derived(void) {
    pthread_mutex_lock(&derived_lock);
}

static void unlock_derived(void) {
    pthread_mutex_unlock(&derived_lock);
}

static void hold_lock_across_fork(void) {
    pthread_atfork(lock_derived, unlock_derived, unlock_derived);
}

/* Takes the lock, and detaches what an older version left. All entries of a list have one version. */
static hd_derived *lock_and_expire(hd_storage *source) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hold_lock_across_fork);
    lock_derived();
    hd_derived *list = source->derived;
    if (!list || list->version == source->version)
        return NULL;
    source->derived = NULL;
    return list;
}

hd_storage *hd_storage_recall(hd_storage *source, uint64_t key) {
    hd_derived *expired = lock_and_expire(source);
    hd_storage *found = NULL;
    for (hd_derived *entry = source->derived; entry && !found; entry = entry->next)
        if (entry->key == key)
            found = hd_storage_retain(entry->storage);
    unlock_derived();
    free_derived(expired);
    return found;
}

void hd_storage_remember(hd_storage *source, uint64_t key, hd_storage *derived) {
    hd_derived *entry = source->exposed ? NULL : hd_alloc(sizeof *entry);
    if (!entry)
        return;
    hd_derived *expired = lock_and_expire(source);
    *entry = (hd_derived){source->derived, key, source->version, hd_storage_retain(derived)};
    source->derived = entry;
    unlock_derived();
    free_derived(expired);
}
