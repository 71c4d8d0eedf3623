/* The names of files, and the folders that hold them. */
#ifndef HD_BASE_PATHS_H
#define HD_BASE_PATHS_H

#include "base/memory.h"

/* What follows the last slash. */
const char *hd_base_name(const char *path);
/* The bytes before that, for "%.*s". */
int hd_folder_length(const char *path);
/* NULL if memory ran out. */
const char *hd_join_path(hd_arena *arena, const char *folder, const char *name);
/* Whether something is there that is no folder. */
bool hd_is_file(const char *path);

/* The names in a folder that are not hidden, sorted by their bytes. Errors begin with the path. */
typedef struct hd_listing {
    const char **names;
    size_t count;
} hd_listing;
hd_status hd_list_folder(const char *path, hd_arena *arena, hd_listing *listing, hd_error **err);

#endif
