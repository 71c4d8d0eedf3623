#include "paths.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "common.h"
#include "ranks.h"

const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *without_extension(const char *path) {
    const char *name = file_name(path), *dot = strrchr(name, '.');
    return dot && dot != name ? lasting_text("%.*s", (int)(dot - path), path) : path;
}

bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(file_name(path), '.');
    return dot && strcasecmp(dot, extension) == 0;
}

void check_output(const char *role, const char *path, const char *extensions) {
    if (!path)
        return;
    bool known = !extensions;
    char *rest = extensions ? lasting_text("%s", extensions) : NULL;
    while (rest && !known)
        known = has_extension(path, strsep(&rest, " "));
    if (!known)
        usage_error("%s %s: the extension chooses the format; use one of %s", role, path, extensions);
    if (is_first_rank())
        check(hd_check_writable(path, ERR));
}

static bool same_inode(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static const char *folder_of(const char *path) {
    return lasting_text("%.*s.", (int)(file_name(path) - path), path);
}

void check_distinct(const char *role, const char *path, const char *other_role, const char *other) {
    if (!path || !other)
        return;
    if (same_inode(path, other) ||
        (strcmp(file_name(path), file_name(other)) == 0 && same_inode(folder_of(path), folder_of(other))))
        fail("%s: %s and %s name the same file; give %s another name", path, role, other_role, role);
}

void check_distinct_from_each(const char *role, const char *path, const char *other_role, const flag *others) {
    for (size_t i = 0; i < others->count; i++)
        check_distinct(role, path, other_role, others->items[i]);
}

const char *unused_path(const char *stem, const char *suffix) {
    const char *path = lasting_text("%s%s", stem, suffix);
    struct stat about;
    for (unsigned number = 2; lstat(path, &about) == 0; number++)
        path = lasting_text("%s-%u%s", stem, number, suffix);
    return path;
}
