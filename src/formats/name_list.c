#include "formats/name_list.h"

enum { SHOWN = 6 };

void hd_list_name(hd_buffer *list, const char *name, size_t count) {
    if (count <= SHOWN)
        hd_buffer_printf(list, "%s'%s'", count > 1 ? ", " : "", name);
}

void hd_end_name_list(hd_buffer *list, size_t count) {
    if (count > SHOWN)
        hd_buffer_printf(list, " and %zu more", count - SHOWN);
}
