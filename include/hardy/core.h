/* Statuses, errors and the context. These rules hold for the whole API.
 *
 * Errors: fallible calls return hd_status; none prints, exits or aborts. On failure outputs are NULL and,
 * unless err is NULL, *err (yours to release) names the file, the place and the remedy.
 * Ownership: arguments are borrowed for the call; an out handle is yours; releasing NULL does nothing.
 * Growth: handles are opaque, codes are never renumbered, structs only gain fields at the end, and zero means
 * the default. Set struct_size to the sizeof that you compiled with. A pointer to options may be NULL. A
 * non-zero field that this library is too old to know is HD_E_UNSUPPORTED.
 * Shape of calls: an array comes before its length. _describe, and _get_ with a noun, fill a struct of yours,
 * whose struct_size you set first. Text and paths are UTF-8. */
#ifndef HARDY_CORE_H
#define HARDY_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define HD_BEGIN_C extern "C" {
#define HD_END_C }
#else
#define HD_BEGIN_C
#define HD_END_C
#endif

#define HD_API __attribute__((visibility("default")))

HD_BEGIN_C

typedef int32_t hd_status;
enum {
    HD_OK = 0,
    HD_E_ARGUMENT = 1,    /* a name, an option or a value is wrong */
    HD_E_SHAPE = 2,       /* shapes or element types do not fit together */
    HD_E_FORMAT = 3,      /* a file is damaged or of another kind */
    HD_E_UNSUPPORTED = 4, /* valid, but beyond this version or this build */
    HD_E_MEMORY = 5,
    HD_E_IO = 6,
    HD_E_DEVICE = 7,
    HD_E_CANCELLED = 8, /* a callback asked to stop */
    HD_E_NUMERIC = 9    /* training diverged */
};

/* "MAJOR.MINOR.PATCH" of the library that is loaded. */
HD_API const char *hd_version(void);

typedef struct hd_error hd_error;

/* Borrowed until the error is released. Safe to print: it holds no control character but line feeds. */
HD_API const char *hd_error_message(const hd_error *error);
HD_API void hd_error_release(hd_error *error);

/* A thread pool and a device. Any number of threads may share one. What is made from it keeps it alive. */
typedef struct hd_context hd_context;

typedef struct hd_context_options {
    uint32_t struct_size;
    uint32_t threads;   /* 0: as many as the process has cores */
    const char *device; /* "auto", "cpu", "cuda" or "opencl"; NULL: $HARDY_DEVICE, or else "auto" */
    void (*on_warning)(void *user, const char *message);
    void *user;
    /* Not 0: no Winograd convolution, which is faster but has several times the rounding error. */
    uint64_t direct_convolution;
} hd_context_options;

HD_API hd_status hd_context_create(const hd_context_options *options, hd_context **out, hd_error **err);
HD_API void hd_context_release(hd_context *context);
HD_API uint32_t hd_context_threads(const hd_context *context);
/* The device that was chosen, such as "cpu". */
HD_API const char *hd_context_device(const hd_context *context);
/* The CPU kernels that were chosen, such as "avx2". $HARDY_ISA forces a lower set. */
HD_API const char *hd_context_instruction_set(const hd_context *context);

/* Fails as saving to path would, but changes nothing. Call it before long work. */
HD_API hd_status hd_check_writable(const char *path, hd_error **err);

HD_END_C
#endif
