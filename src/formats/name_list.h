/* Names in a message: 'a', 'b' and 3 more. */
#ifndef HD_FORMATS_NAME_LIST_H
#define HD_FORMATS_NAME_LIST_H

#include "base/text.h"

/* `count` is of the names so far, with this one. Only the first few are shown. */
void hd_list_name(hd_buffer *list, const char *name, size_t count);
void hd_end_name_list(hd_buffer *list, size_t count);

#endif
