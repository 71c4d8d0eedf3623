/* Limits on what a file may ask for. They hold for the whole process; docs/limits.md has their defaults.
 *
 *     "memory"    bytes of all tensors on the host together, and of a file that is read whole
 *     "unpacked"  bytes that compressed data may give beyond 100 times its own size
 *     "nesting"   levels of messages, lists, parentheses or calls within each other
 *     "nodes"     operators, layers or values that a file stands for without spelling them out
 *     "ports"     identifiers that one selector lists
 *     "pixels"    of one picture
 *
 * What is past "memory" is refused with HD_E_MEMORY, and what is past another with HD_E_UNSUPPORTED. */
#ifndef HARDY_LIMITS_H
#define HARDY_LIMITS_H

#include "hardy/core.h"

HD_BEGIN_C

/* Raises or lowers a limit; 0 restores its default. Any thread may call it at any time. */
HD_API hd_status hd_set_limit(const char *name, uint64_t value, hd_error **err);
/* The value in force, or 0 if no limit has this name. */
HD_API uint64_t hd_get_limit(const char *name);

HD_END_C
#endif
