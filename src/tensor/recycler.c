#include "tensor/recycler.h"

#include "base/error.h"
#include "base/memory.h"

/* Each doubling of the size has four classes, so a block is at most a quarter too large. */
enum { STEP_BITS = 2, LEAST_BITS = 6, CLASSES = (64 - LEAST_BITS) << STEP_BITS };

struct hd_recycler {
    atomic_int references;          /* its owner, and each storage that it has made */
    _Atomic(hd_storage *) returned; /* a stack that any thread pushes on, and only the owner empties */
    hd_storage *spare[CLASSES];
    size_t spare_bytes, used_bytes, most_used_bytes;
};

/* Stands at the top of `returned` once the owner has gone. */
static hd_storage closed;

static int class_of(size_t bytes) {
    if (bytes <= 1 << LEAST_BITS)
        return 0;
    int top = 63 - __builtin_clzll(bytes - 1),
        step = (int)((bytes - 1) >> (top - STEP_BITS)) - (1 << STEP_BITS);
    return ((top - LEAST_BITS) << STEP_BITS) + step + 1;
}

static size_t class_bytes(int size_class) {
    size_t steps = (1 << STEP_BITS) + (size_t)size_class % (1 << STEP_BITS);
    return steps << (LEAST_BITS - STEP_BITS + (size_class >> STEP_BITS));
}

hd_status hd_recycler_create(hd_recycler **out, hd_error **err) {
    *out = hd_alloc(sizeof **out);
    if (!*out)
        return hd_fail_memory(err);
    (*out)->references = 1;
    return HD_OK;
}

static void release(hd_recycler *recycler) {
    if (--recycler->references == 0)
        hd_free(recycler);
}

static void discard(hd_storage *storage) {
    storage->recycler = NULL;
    storage->bytes = class_bytes(class_of(storage->bytes)); /* as it was counted against the limit */
    storage->references = 1;
    hd_storage_release(storage);
}

void hd_recycler_give_back(hd_storage *storage) {
    hd_recycler *recycler = storage->recycler;
    storage->next_spare = atomic_load_explicit(&recycler->returned, memory_order_relaxed);
    while (storage->next_spare != &closed)
        if (atomic_compare_exchange_weak(&recycler->returned, &storage->next_spare, storage))
            return;
    discard(storage);
    release(recycler);
}

/* Sorts what has come back into the classes, and leaves `top` in its place. */
static void collect(hd_recycler *recycler, hd_storage *top) {
    for (hd_storage *storage = atomic_exchange(&recycler->returned, top), *next; storage; storage = next) {
        int size_class = class_of(storage->bytes);
        next = storage->next_spare;
        storage->next_spare = recycler->spare[size_class];
        recycler->spare[size_class] = storage;
        recycler->spare_bytes += class_bytes(size_class);
        recycler->used_bytes -= class_bytes(size_class);
    }
}

static void discard_spares(hd_recycler *recycler) {
    for (int size_class = 0; size_class < CLASSES; size_class++)
        while (recycler->spare[size_class]) {
            hd_storage *storage = recycler->spare[size_class];
            recycler->spare[size_class] = storage->next_spare;
            discard(storage);
            recycler->references--;
        }
    recycler->spare_bytes = 0;
}

void hd_recycler_trim(hd_recycler *recycler) {
    collect(recycler, NULL);
    discard_spares(recycler);
    recycler->most_used_bytes = recycler->used_bytes;
}

void hd_recycler_close(hd_recycler *recycler) {
    if (!recycler)
        return;
    collect(recycler, &closed);
    discard_spares(recycler);
    release(recycler);
}

static hd_status make(hd_recycler *recycler, size_t bytes, hd_storage **out, hd_error **err) {
    if (recycler->spare_bytes > 2 * recycler->most_used_bytes)
        discard_spares(recycler); /* the sizes in use have moved on */
    if (recycler->spare_bytes == 0 || hd_storage_create(NULL, bytes, out, NULL) != HD_OK) {
        discard_spares(recycler);
        HD_TRY(hd_storage_create(NULL, bytes, out, err));
    }
    (*out)->recycler = recycler;
    recycler->references++;
    return HD_OK;
}

static hd_storage *reuse(hd_recycler *recycler, int size_class) {
    hd_storage *storage = recycler->spare[size_class];
    recycler->spare[size_class] = storage->next_spare;
    recycler->spare_bytes -= class_bytes(size_class);
    atomic_init(&storage->references, 1);
    atomic_init(&storage->version, storage->version + 1);
    atomic_init(&storage->exposed, false);
    atomic_init(&storage->sealed, false);
    storage->loans = 0;
    return storage;
}

hd_status hd_recycler_take(hd_recycler *recycler, size_t bytes, hd_storage **out, hd_error **err) {
    if (!recycler || bytes > PTRDIFF_MAX / 4)
        return hd_storage_create(NULL, bytes, out, err);
    int size_class = class_of(bytes);
    /* What came back last is the likeliest to be in the cache. */
    if (atomic_load_explicit(&recycler->returned, memory_order_relaxed))
        collect(recycler, NULL);
    if (recycler->spare[size_class])
        *out = reuse(recycler, size_class);
    else
        HD_TRY(make(recycler, class_bytes(size_class), out, err));
    (*out)->bytes = bytes;
    recycler->used_bytes += class_bytes(size_class);
    if (recycler->used_bytes > recycler->most_used_bytes)
        recycler->most_used_bytes = recycler->used_bytes;
    return HD_OK;
}
