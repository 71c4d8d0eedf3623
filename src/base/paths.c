#include "base/paths.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/sorting.h"
#include "base/text.h"

const char *hd_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int hd_folder_length(const char *path) {
    return (int)(hd_base_name(path) - path);
}

const char *hd_join_path(hd_arena *arena, const char *folder, const char *name) {
    return hd_arena_printf(arena, "%s%s%s", folder, hd_ends_with(folder, "/") ? "" : "/", name);
}

bool hd_is_file(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && !S_ISDIR(facts.st_mode);
}

static bool is_hidden(const char *name) {
    return name[0] == '.' || strcmp(name, "__MACOSX") == 0;
}

hd_status hd_list_folder(const char *path, hd_arena *arena, hd_listing *listing, hd_error **err) {
    *listing = (hd_listing){0};
    DIR *folder = opendir(path);
    int code = folder ? 0 : errno;
    const char **names = NULL;
    size_t count = 0, capacity = 0;
    while (folder && code == 0) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            code = errno;
            break;
        }
        if (is_hidden(entry->d_name))
            continue;
        const char *name = hd_arena_strdup(arena, entry->d_name);
        if (name && HD_RESERVE(names, capacity, count + 1))
            names[count++] = name;
        else
            code = ENOMEM;
    }
    if (folder)
        closedir(folder);
    hd_sort_names(names, count);
    *listing = (hd_listing){hd_arena_copy(arena, names, count, sizeof *names), count};
    hd_free(names);
    if (code == ENOMEM || !listing->names)
        return hd_fail_memory(err);
    if (code != 0)
        return hd_fail(err, HD_E_IO, "%s: cannot list the folder: %s; check the permissions", path,
                       strerror(code));
    return HD_OK;
}
