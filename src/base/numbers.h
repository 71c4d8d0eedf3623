/* Numbers in text, whatever locale the host has set. */
#ifndef HD_BASE_NUMBERS_H
#define HD_BASE_NUMBERS_H

#include "base/text.h"

/* snprintf and vsnprintf with a decimal point. */
int hd_format(char *text, size_t size, const char *format, ...) HD_PRINTF(3, 4);
int hd_vformat(char *text, size_t size, const char *format, va_list arguments) HD_PRINTF(3, 0);

/* strtod with a decimal point. */
double hd_parse_double(const char *text, char **end);
/* The same for fields in which a comma separates nothing, so that 0,5 is 0.5. It stops at the comma of
 * 1,234, which can be read in two ways. */
double hd_parse_either_mark(const char *text, char **end);

#endif
