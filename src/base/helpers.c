#include "base/helpers.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

__attribute__((weak)) const char *hd_installed_helpers;

static bool find_own_folder(char folder[PATH_MAX]) {
    Dl_info own, program;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const void *entry = (const void *)getauxval(AT_ENTRY);
    if (!dladdr(&hd_installed_helpers, &own) || !dladdr(entry, &program))
        return false;
    /* For a program, dladdr gives argv[0], which need not be a path. */
    if (!realpath(own.dli_fbase == program.dli_fbase ? "/proc/self/exe" : own.dli_fname, folder))
        return false;
    *strrchr(folder, '/') = '\0';
    return true;
}

static bool is_in(const char *folder, const char *below, const char *name, char path[PATH_MAX]) {
    return snprintf(path, PATH_MAX, "%s/%s%s", folder, below, name) < PATH_MAX && access(path, F_OK) == 0;
}

bool hd_find_helper(const char *name, char path[PATH_MAX]) {
    char own[PATH_MAX];
    if (find_own_folder(own) && (is_in(own, "", name, path) || is_in(own, "hardy/", name, path)))
        return true;
    return hd_installed_helpers && is_in(hd_installed_helpers, "", name, path);
}
