#include "doctor/places.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "doctor/stack.h"

typedef struct search {
    hd_diagnosis *d;
    hd_place *first;
} search;

static hd_place *add_place(search *s, const char *folder, bool is_active) {
    if (!folder || !hd_is_folder(folder))
        return NULL;
    const char *prefix = hd_real_path(s->d, folder);
    hd_place **link = &s->first;
    while (*link && strcmp((*link)->prefix, prefix) != 0)
        link = &(*link)->next;
    hd_place *place = *link ? *link : hd_arena_alloc(&s->d->arena, 1, sizeof *place);
    s->d->failed |= !place;
    if (place && !*link) {
        *link = place;
        place->prefix = prefix;
        place->origin = strstr(prefix, "-packages/")                           ? "pip"
                        : hd_is_folder(hd_text(s->d, "%s/conda-meta", prefix)) ? "conda"
                                                                               : "system";
        hd_add_matches(s->d, &place->libraries, prefix, "{lib64,lib,lib/*-linux-gnu,targets/*/lib}");
    }
    if (place)
        place->is_active |= is_active;
    return place;
}

static void add_places(search *s, const char *folder, const char *pattern, bool is_active) {
    hd_paths found = {0};
    hd_add_matches(s->d, &found, folder, pattern);
    for (size_t i = 0; i < found.count; i++)
        add_place(s, found.items[i], is_active);
}

#define WHEELS "{nvidia/{cu[0-9]*,cuda_runtime,cudnn},torch}"

static void add_python(search *s, const char *prefix, bool is_active) {
    if (!prefix || !*prefix)
        return;
    add_place(s, prefix, is_active && hd_is_folder(hd_text(s->d, "%s/conda-meta", prefix)));
    add_places(s, prefix, "lib{,64}/python*/{site,dist}-packages/" WHEELS, is_active);
}

static void add_pythons(search *s, const char *root) {
    hd_diagnosis *d = s->d;
    add_python(s, getenv("VIRTUAL_ENV"), true);
    add_python(s, getenv("CONDA_PREFIX"), true);
    hd_paths programs = hd_find_programs(d, "python3"), prefixes = {0}, packages = {0};
    for (size_t i = 0; i < programs.count; i++)
        add_python(s, hd_folder_of(d, hd_folder_of(d, programs.items[i])), i == 0);
    hd_add_search_path(d, &packages, getenv("PYTHONPATH"), NULL);
    for (size_t i = 0; i < packages.count; i++)
        add_places(s, packages.items[i], WHEELS, true);
    hd_add_matches(d, &prefixes, getenv("HOME"),
                   "{.local,{miniconda*,anaconda*,miniforge*,mambaforge,micromamba,.conda}{,/envs/*},"
                   ".pyenv/versions/*,.virtualenvs/*}");
    hd_add_matches(d, &prefixes, root, "{usr,usr/local,opt/conda,opt/conda/envs/*}");
    for (size_t i = 0; i < prefixes.count; i++)
        add_python(s, prefixes.items[i], false);
}

/* The folder may have any name, so it is added to the place above it. */
static void add_library_folder(search *s, const char *folder) {
    const char *real = hd_real_path(s->d, folder), *targets = strstr(real, "/targets/");
    const char *prefix =
        targets ? hd_text(s->d, "%.*s", (int)(targets - real), real) : hd_folder_of(s->d, real);
    hd_place *place = hd_first_file(s->d, real, "lib{cudart,cudnn}.so*") ? add_place(s, prefix, false) : NULL;
    if (place)
        hd_add_path(s->d, &place->libraries, real);
}

hd_place *hd_find_places(const hd_dynamic_loader *loader) {
    static const char *const variables[] = {"CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDNN_PATH", "CUDNN_ROOT"};
    search s = {.d = loader->d};
    for (size_t i = 0; i < HD_COUNT(variables); i++)
        add_place(&s, getenv(variables[i]), true);
    hd_paths compilers = hd_find_programs(s.d, "nvcc");
    for (size_t i = 0; i < compilers.count; i++)
        add_place(&s, hd_folder_of(s.d, hd_folder_of(s.d, hd_real_path(s.d, compilers.items[i]))), i == 0);
    add_places(&s, loader->root,
               "{usr/local/cuda*,opt/cuda*,opt/nvidia/hpc_sdk/*/*/cuda/[0-9]*,usr,usr/lib/cuda}", false);
    add_pythons(&s, loader->root);
    for (size_t i = 0; i < loader->environment.count; i++)
        add_library_folder(&s, loader->environment.items[i]);
    for (size_t i = 0; i < loader->cached.count; i++)
        if (strstr(loader->cached.items[i], "/libcudart.so.") ||
            strstr(loader->cached.items[i], "/libcudnn.so."))
            add_library_folder(&s, hd_folder_of(s.d, hd_real_path(s.d, loader->cached.items[i])));
    return s.first;
}

hd_paths hd_find_programs(hd_diagnosis *d, const char *name) {
    hd_paths folders = {0}, programs = {0}, seen = {0};
    hd_add_search_path(d, &folders, getenv("PATH"), NULL);
    for (size_t i = 0; i < folders.count; i++) {
        /* What is in the current folder is not the machine's, and is not to be run unasked. */
        const char *path = hd_text(d, "%s/%s", folders.items[i], name);
        if (path[0] != '/' || access(path, X_OK) != 0 || hd_is_folder(path))
            continue;
        size_t before = seen.count;
        hd_add_path(d, &seen, hd_real_path(d, path));
        if (seen.count > before)
            hd_add_path(d, &programs, path);
    }
    return programs;
}

bool hd_check_cudnn_parts(const hd_dynamic_loader *loader, const char *library, int major) {
    hd_diagnosis *d = loader->d;
    hd_paths beside = {0};
    hd_add_path(d, &beside, hd_folder_of(d, library));
    hd_add_path(d, &beside, hd_folder_of(d, hd_real_path(d, library)));
    const char *missing = "";
    for (const char *const *part = hd_cudnn_parts(major); *part; part++) {
        const char *soname = hd_text(d, "lib%s.so.%d", *part, major);
        if (!hd_resolve(loader, soname, NULL, &beside).path)
            missing = hd_text(d, "%s%s%s", missing, *missing ? ", " : "", soname);
    }
    if (*missing)
        hd_add_finding(d, HD_LIBRARY_MISSING, hd_text(d, "%s lacks %s", library, missing), 0,
                       "cuDNN loads its parts as it runs, so ldd does not show this. It aborts the program at "
                       "the first call that needs one.",
                       "Install cuDNN again, with all of its libcudnn*.so* files in one folder.");
    return !*missing;
}
