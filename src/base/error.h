/* Making errors. A message says what is wrong and then, after a semicolon, what to do. Callers further out add
 * the place with hd_error_within, so that it reads "net.onnx: layer 'fc' (Gemm): ...". */
#ifndef HD_BASE_ERROR_H
#define HD_BASE_ERROR_H

#include <stdarg.h>

#include "base/common.h"

/* Stores a new error in *err, unless err is NULL. Control characters other than line feeds and bytes that are
 * not UTF-8 are escaped, so names from files can be passed as they are. */
void hd_error_set(hd_error **err, const char *format, ...) HD_PRINTF(2, 3);
void hd_error_set_v(hd_error **err, const char *format, va_list arguments) HD_PRINTF(2, 0);
/* Puts "PLACE: " before the message in *err. */
void hd_error_prefix(hd_error **err, const char *format, ...) HD_PRINTF(2, 3);
void hd_error_set_memory(hd_error **err);
/* Drops the error in *err, to make way for another. */
void hd_error_clear(hd_error **err);

/* Each of these gives the status, for `return hd_fail(...)`. They are macros so that analysers see that. */
#define hd_fail(err, status, ...) (hd_error_set(err, __VA_ARGS__), (hd_status)(status))
#define hd_fail_memory(err) (hd_error_set_memory(err), (hd_status)HD_E_MEMORY)
/* status is a variable, and may be HD_OK. */
#define hd_error_within(err, status, ...)                                                                      \
    ((status) == HD_OK ? HD_OK : (hd_error_prefix(err, __VA_ARGS__), (status)))

/* Returns from the calling function if the call fails. */
#define HD_TRY(call)                                                                                           \
    do {                                                                                                       \
        hd_status tried_ = (call);                                                                             \
        if (tried_ != HD_OK)                                                                                   \
            return tried_;                                                                                     \
    } while (0)

/* Refuses NULL where a public function needs a pointer. */
#define HD_REQUIRE(pointer, err)                                                                               \
    do {                                                                                                       \
        if (!(pointer))                                                                                        \
            return hd_fail(err, HD_E_ARGUMENT, "%s: %s must not be NULL", __func__, #pointer);                 \
    } while (0)

#endif
