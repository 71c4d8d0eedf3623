/* Cortex's files in memory, as the Clojure library passes them. hd_model_load_bytes is the way in. */
#ifndef HARDY_CORTEX_H
#define HARDY_CORTEX_H

#include "hardy/model.h"

HD_BEGIN_C

/* The bytes of the .nippy file that hd_model_save would write, not compressed, as a uint8 vector. */
HD_API hd_status hd_model_to_nippy(const hd_model *model, hd_tensor **out, hd_error **err);
/* Checks the bytes of a Nippy file, and gives them as a uint8 vector: with LZ4 where Nippy would use it if
 * `compress` is set, and else uncompressed. It refuses deep nesting, and Java objects but arrays of numbers. */
HD_API hd_status hd_nippy_recode(const void *bytes, size_t size, bool compress, hd_tensor **out,
                                 hd_error **err);

HD_END_C
#endif
