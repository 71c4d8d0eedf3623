#include "formats/text/paths.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static void respell_last_name(const char *path, char *name) {
    char text[PATH_MAX];
    snprintf(text, sizeof text, "%.*s.", (int)(name - path), path);
    DIR *folder = opendir(text);
    if (!folder)
        return;
    int matches = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (strcasecmp(entry->d_name, name) == 0 && ++matches == 1)
            snprintf(text, sizeof text, "%s", entry->d_name);
    closedir(folder);
    if (matches == 1)
        memcpy(name, text, strlen(name) + 1);
}

void hd_respell_path(char *path) {
    if (strlen(path) >= PATH_MAX || access(path, F_OK) == 0)
        return;
    for (char *name = path; *name;) {
        char *end = name + strcspn(name, "/\\");
        int is_last = !*end;
        *end = '\0';
        if (*name && access(path, F_OK) != 0)
            respell_last_name(path, name);
        if (is_last)
            return;
        *end = '/';
        name = end + 1;
    }
}
