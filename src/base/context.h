/* The inside of a context. graph/context.c makes one, because that needs the back ends. */
#ifndef HD_BASE_CONTEXT_H
#define HD_BASE_CONTEXT_H

#include <stdatomic.h>

#include "base/pool.h"

struct hd_context {
    atomic_int references;
    hd_pool *pool;
    const struct hd_backend *backend; /* the chosen device; may be the CPU */
    const struct hd_backend *cpu;     /* runs whatever the device cannot */
    bool device_is_automatic; /* nobody named it, so work that would not gain from it may stay on the CPU */
    void (*on_warning)(void *user, const char *message);
    void *user;
    struct hd_ranks *ranks; /* see comm/ranks.h */
    bool local_batch_norm;
};

hd_context *hd_context_retain(hd_context *context);
/* Escaped like an error. context may be NULL. Call it on the thread that entered the library. */
void hd_warn(const hd_context *context, const char *format, ...) HD_PRINTF(2, 3);

#endif
