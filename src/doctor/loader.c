#include "doctor/loader.h"

#include <elf.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"

static void append_path(hd_diagnosis *d, hd_paths *list, const char *path) {
    if (list->count == list->capacity) {
        const char **items = hd_arena_alloc(&d->arena, 2 * list->count + 8, sizeof *items);
        d->failed |= !items;
        if (!items)
            return;
        if (list->count)
            memcpy(items, list->items, list->count * sizeof *items);
        *list = (hd_paths){items, list->count, 2 * list->count + 8};
    }
    list->items[list->count++] = hd_text(d, "%s", path);
}

void hd_add_path(hd_diagnosis *d, hd_paths *list, const char *path) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], path) == 0)
            return;
    append_path(d, list, path);
}

void hd_add_matches(hd_diagnosis *d, hd_paths *list, const char *folder, const char *pattern) {
    if (!folder)
        return;
    hd_buffer whole = {0};
    for (; *folder; folder++)
        hd_buffer_printf(&whole, "%s%c", strchr("*?[]{},\\", *folder) ? "\\" : "", *folder);
    hd_buffer_printf(&whole, "/%s", pattern);
    glob_t found = {0};
    d->failed |= whole.failed || glob(whole.data, GLOB_BRACE, NULL, &found) == GLOB_NOSPACE;
    for (size_t i = 0; i < found.gl_pathc; i++)
        hd_add_path(d, list, found.gl_pathv[i]);
    globfree(&found);
    hd_buffer_free(&whole);
}

static const char *with_origin(hd_diagnosis *d, const char *folder, const char *origin) {
    static const char *const spellings[] = {"$ORIGIN", "${ORIGIN}"};
    for (size_t i = 0; origin && i < HD_COUNT(spellings); i++) {
        const char *at = strstr(folder, spellings[i]);
        if (at)
            return hd_text(d, "%.*s%s%s", (int)(at - folder), folder, origin, at + strlen(spellings[i]));
    }
    return folder;
}

void hd_add_search_path(hd_diagnosis *d, hd_paths *list, const char *text, const char *origin) {
    enum { MOST_FOLDERS = 1024 };
    for (bool more = text && *text; more && list->count < MOST_FOLDERS;) {
        int length = (int)strcspn(text, ":");
        hd_add_path(d, list, length ? with_origin(d, hd_text(d, "%.*s", length, text), origin) : ".");
        more = text[length] != '\0';
        text += length + more;
    }
}

static bool is_file(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

const char *hd_first_file(hd_diagnosis *d, const char *folder, const char *pattern) {
    hd_paths found = {0};
    hd_add_matches(d, &found, folder, pattern);
    for (size_t i = 0; i < found.count; i++)
        if (is_file(found.items[i]))
            return found.items[i];
    return NULL;
}

const char *hd_real_path(hd_diagnosis *d, const char *path) {
    char real[PATH_MAX];
    return realpath(path, real) ? hd_text(d, "%s", real) : path;
}

const char *hd_folder_of(hd_diagnosis *d, const char *path) {
    int length = hd_folder_length(path);
    return length == 0 ? "." : hd_text(d, "%.*s", length - (length > 1), path);
}

const char *hd_file_text(hd_diagnosis *d, const char *path) {
    enum { MOST_TEXT = 1 << 16 };
    char *text = hd_alloc(MOST_TEXT);
    d->failed |= !text;
    const char *kept = text && hd_file_start(path, text, MOST_TEXT - 1) ? hd_text(d, "%s", text) : "";
    hd_free(text);
    return kept;
}

static bool read_target(const char *path, unsigned char target[3]) {
    unsigned char header[offsetof(Elf64_Ehdr, e_version)];
    if (hd_file_start(path, header, sizeof header) != sizeof header || memcmp(header, ELFMAG, SELFMAG) != 0)
        return false;
    target[0] = header[EI_CLASS];
    memcpy(target + 1, header + offsetof(Elf64_Ehdr, e_machine), 2);
    return true;
}

bool hd_is_loadable(const hd_dynamic_loader *loader, const char *path) {
    unsigned char target[3];
    return read_target(path, target) && memcmp(target, loader->target, sizeof target) == 0;
}

/* glibc's cache is a header, entries of 24 bytes, and strings. An older table may stand before it. */
static void read_cache(hd_dynamic_loader *loader) {
    enum { MOST_CACHE = 1 << 22, HEADER = 48, ENTRY = 24, COUNT_AT = 20, PATH_AT = 8 };
    static const char magic[] = "glibc-ld.so.cache1.1";
    hd_diagnosis *d = loader->d;
    char *bytes = hd_alloc(MOST_CACHE + 1);
    d->failed |= !bytes;
    size_t size = bytes ? hd_file_start(hd_text(d, "%s/etc/ld.so.cache", loader->root), bytes, MOST_CACHE) : 0;
    const char *table = size ? memmem(bytes, size, magic, sizeof magic - 1) : NULL;
    size = table ? size - (size_t)(table - bytes) : 0;
    uint32_t count = 0, offset;
    if (table && size >= HEADER)
        memcpy(&count, table + COUNT_AT, sizeof count);
    for (size_t i = 0; i < count && HEADER + (i + 1) * ENTRY <= size; i++) {
        memcpy(&offset, table + HEADER + i * ENTRY + PATH_AT, sizeof offset);
        if (offset < size && strnlen(table + offset, PATH_MAX) < PATH_MAX)
            append_path(d, &loader->cached, hd_text(d, "%s%s", loader->root, table + offset));
    }
    hd_free(bytes);
}

void hd_dynamic_loader_init(hd_dynamic_loader *loader, hd_diagnosis *d, const char *like) {
    const char *root = secure_getenv("HARDY_DOCTOR_ROOT");
    *loader = (hd_dynamic_loader){.d = d, .root = root ? root : ""};
    read_target(like, loader->target);
    hd_add_search_path(d, &loader->environment, getenv("LD_LIBRARY_PATH"), NULL);
    read_cache(loader);
    hd_add_matches(d, &loader->system, loader->root,
                   "{lib/*-linux-gnu*,usr/lib/*-linux-gnu*,lib64,usr/lib64,lib,usr/lib}");
}

static const char *search(const hd_dynamic_loader *loader, const hd_paths *folders, const char *soname) {
    char path[PATH_MAX];
    for (size_t i = 0; folders && i < folders->count; i++)
        if (snprintf(path, sizeof path, "%s/%s", folders->items[i], soname) < PATH_MAX &&
            hd_is_loadable(loader, path))
            return hd_text(loader->d, "%s", path);
    return NULL;
}

hd_resolution hd_resolve(const hd_dynamic_loader *loader, const char *soname, const hd_paths *rpath,
                         const hd_paths *runpath) {
    if (strchr(soname, '/'))
        return (hd_resolution){hd_is_loadable(loader, soname) ? soname : NULL, "its own path"};
    const char *path;
    if (!(runpath && runpath->count) && (path = search(loader, rpath, soname)))
        return (hd_resolution){path, "RPATH"};
    if ((path = search(loader, &loader->environment, soname)))
        return (hd_resolution){path, "LD_LIBRARY_PATH"};
    if ((path = search(loader, runpath, soname)))
        return (hd_resolution){path, "RUNPATH"};
    for (size_t i = 0; i < loader->cached.count; i++) {
        path = loader->cached.items[i];
        if (strcmp(hd_base_name(path), soname) == 0 && hd_is_loadable(loader, path))
            return (hd_resolution){path, "ld.so.cache"};
    }
    return (hd_resolution){search(loader, &loader->system, soname), "the system's folders"};
}
