/* Blocks of memory, on the host or on a device. */
#ifndef HD_TENSOR_STORAGE_H
#define HD_TENSOR_STORAGE_H

#include <stdatomic.h>

#include "base/common.h"

/* Memory that the host cannot touch. An address is an opaque handle, so offsets travel beside it. The host
 * itself is the NULL device. */
typedef struct hd_device hd_device;
struct hd_device {
    atomic_int references;
    hd_status (*allocate)(hd_device *device, size_t bytes, void **address, hd_error **err);
    void (*free)(hd_device *device, void *address);
    /* Both are ordered after the kernels that were run before, and return when the host's bytes are done with.
     */
    hd_status (*upload)(hd_device *device, void *address, size_t offset, const void *from, size_t bytes,
                        hd_error **err);
    hd_status (*download)(hd_device *device, void *address, size_t offset, void *to, size_t bytes,
                          hd_error **err);
    void (*destroy)(hd_device *device);
};

void hd_device_release(hd_device *device);

typedef struct hd_storage hd_storage;
struct hd_storage {
    atomic_int references;
    hd_device *device;
    void *address;
    size_t bytes;
    _Atomic uint64_t version; /* raised by whoever changes the bytes of storage that others may have seen */
    atomic_bool exposed;      /* code outside Hardy may write at any time, so nothing derived is kept */
    int loans;                /* not 0: it is exposed only until so many loans have ended */
    bool borrowed, read_only;
    void (*on_release)(void *user);
    void *user;
    struct hd_derived *derived;

    atomic_bool sealed; /* see seal.h */
    uint64_t digest_when_exposed;

    hd_storage *twin; /* see twin.h */
    uint64_t twin_version;
    atomic_bool twin_is_ahead;

    struct hd_recycler *recycler; /* takes it back after its last release; see recycler.h */
    hd_storage *next_spare;
};

/* The bytes are not zeroed. */
hd_status hd_storage_create(hd_device *device, size_t bytes, hd_storage **out, hd_error **err);
hd_status hd_storage_borrow(void *address, size_t bytes, void (*on_release)(void *user), void *user,
                            hd_storage **out, hd_error **err);
hd_storage *hd_storage_retain(hd_storage *storage);
void hd_storage_release(hd_storage *storage);

/* At most one of the two may be on a device. */
hd_status hd_storage_transfer(hd_storage *to, size_t to_offset, const hd_storage *from, size_t from_offset,
                              size_t bytes, hd_error **err);

/* What is computed from a storage's bytes, such as packed weights or a copy on a device, is kept with it until
 * its version changes, so that plans and sessions share it. The key is a hash of all else that went into it.
 * hd_storage_recall gives a new reference, or NULL. Remembering may silently do nothing. */
hd_storage *hd_storage_recall(hd_storage *source, uint64_t key);
void hd_storage_remember(hd_storage *source, uint64_t key, hd_storage *derived);

#endif
