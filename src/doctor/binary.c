/* Follows a binary's needs as the loader would, and says where each CUDA library and symbol resolves. */
#include <string.h>

#include "base/error.h"
#include "base/paths.h"
#include "base/text.h"
#include "doctor/elf_file.h"
#include "doctor/phrases.h"
#include "doctor/places.h"

enum { MOST_OBJECTS = 2048 };

/* The binary, or a library that it needs directly or through others. */
typedef struct object {
    const char *soname;
    const struct object *parent; /* the first that needs it */
    const hd_stack_file *role;   /* NULL unless it is NVIDIA's */
    hd_resolution found;
    hd_elf_file elf;
    bool is_read, is_blamed;
} object;

typedef struct survey {
    hd_diagnosis *d;
    hd_dynamic_loader loader;
    hd_phrases files, names;
    object *objects;
    size_t count;
} survey;

static object *find_object(const survey *s, const char *soname) {
    for (size_t i = 1; i < s->count; i++)
        if (strcmp(s->objects[i].soname, soname) == 0)
            return &s->objects[i];
    return NULL;
}

/* RPATH, unlike RUNPATH, also serves the libraries below the file that has it. */
static hd_paths inherited_rpath(const survey *s, const object *from) {
    hd_paths folders = {0};
    for (; from; from = from->parent)
        for (size_t i = 0; from->elf.runpath.count == 0 && i < from->elf.rpath.count; i++)
            hd_add_path(s->d, &folders, from->elf.rpath.items[i]);
    return folders;
}

static void follow_needs(survey *s, const object *parent) {
    hd_paths rpath = inherited_rpath(s, parent);
    for (size_t i = 0; i < parent->elf.needed.count && s->count < MOST_OBJECTS; i++) {
        const char *soname = parent->elf.needed.items[i];
        if (find_object(s, soname))
            continue;
        object *library = &s->objects[s->count++];
        *library = (object){.soname = soname,
                            .parent = parent,
                            .role = hd_find_library(&s->files, hd_base_name(soname)),
                            .found = hd_resolve(&s->loader, soname, &rpath, &parent->elf.runpath)};
        library->is_read = library->found.path &&
                           hd_read_elf(s->d, library->found.path, library->role, &library->elf, NULL) == HD_OK;
        if (!library->is_read)
            library->elf = (hd_elf_file){0};
    }
}

/* Every release of a library that is on the loader's path or in a known place, by its shortest name. */
static hd_paths find_releases(const survey *s, const object *library) {
    hd_diagnosis *d = s->d;
    const char *name = hd_base_name(library->soname);
    const char *stem = hd_text(d, "%.*s.so.", (int)strcspn(name, "."), name),
               *pattern = hd_text(d, "%s[0-9]*", stem);
    hd_paths rpath = inherited_rpath(s, library->parent), files = {0}, seen = {0}, releases = {0};
    const hd_paths lists[] = {rpath, s->loader.environment, library->parent->elf.runpath, s->loader.system};
    for (size_t list = 0; list < HD_COUNT(lists); list++)
        for (size_t i = 0; i < lists[list].count; i++)
            hd_add_matches(d, &files, lists[list].items[i], pattern);
    for (size_t i = 0; i < s->loader.cached.count; i++)
        if (hd_starts_with(hd_base_name(s->loader.cached.items[i]), stem))
            hd_add_path(d, &files, s->loader.cached.items[i]);
    for (const hd_place *place = hd_find_places(&s->loader); place; place = place->next)
        for (size_t i = 0; i < place->libraries.count; i++) {
            hd_add_matches(d, &files, place->libraries.items[i], pattern);
            if (strcmp(place->origin, "pip") == 0)
                hd_add_matches(d, &files, hd_folder_of(d, place->prefix), hd_text(d, "*/lib/%s", pattern));
        }
    for (size_t i = 0; i < files.count; i++) {
        size_t before = seen.count;
        hd_add_path(d, &seen, hd_real_path(d, files.items[i]));
        if (seen.count > before && hd_is_loadable(&s->loader, files.items[i]))
            hd_add_path(d, &releases, files.items[i]);
    }
    return releases;
}

/* Gives the note for its component. */
static const char *report_missing(const survey *s, const object *library) {
    hd_diagnosis *d = s->d;
    const char *evidence = hd_text(d, "%s needs %s", library->parent->found.path, library->soname);
    if (library->role->role == HD_DRIVER_LIBRARY) {
        hd_add_finding(d, HD_DRIVER_MISSING, evidence, 0,
                       "That is part of the driver, and the loader does not find it.", NULL);
        return "part of the driver";
    }
    hd_paths releases = find_releases(s, library);
    const char *others = "";
    for (size_t i = 0; i < releases.count; i++) {
        const char *path = releases.items[i];
        if (strcmp(hd_base_name(path), library->soname) == 0) {
            hd_add_finding(d, HD_LIBRARY_MISSING, evidence, 0,
                           hd_text(d, "It is at %s, where the loader does not look.", path),
                           hd_text(d, "Add %s to LD_LIBRARY_PATH.", hd_folder_of(d, path)));
            return hd_text(d, "off the loader's path, at %s", path);
        }
        others = hd_text(d, "%s%s%s", others, i ? ", " : "", path);
    }
    hd_label release = hd_release_of_library(hd_base_name(library->soname));
    hd_add_finding(d, HD_LIBRARY_MISSING, evidence, 0,
                   *others ? hd_text(d, "Only other versions are installed: %s.", others)
                           : "No version of it is installed.",
                   release.text[0] ? hd_text(d,
                                             "Install %s, beside any other, or rebuild the binary. Never link "
                                             "one major version to another's name.",
                                             release.text)
                                   : NULL);
    return *others ? hd_text(d, "there instead: %s", others) : "";
}

static void report_library(const survey *s, const object *library) {
    hd_diagnosis *d = s->d;
    const char *path = library->found.path;
    const char *note = !library->role ? "not part of the GPU stack"
                       : path         ? hd_text(d, "by %s", library->found.how)
                                      : report_missing(s, library);
    if (library->parent != s->objects)
        note = hd_text(d, "for %s%s%s", library->parent->soname, *note ? ", " : "", note);
    const char *file = path ? hd_base_name(hd_real_path(d, path)) : library->soname;
    const char *version = strcmp(file, library->soname) != 0 ? strstr(file, ".so.") : NULL;
    hd_add_component(d, (hd_component){.kind = "library",
                                       .name = library->soname,
                                       .version = version ? version + 4 : "",
                                       .path = path,
                                       .note = note,
                                       .found = path != NULL,
                                       .chosen = path != NULL});
    if (path && !library->is_read)
        hd_add_finding(d, HD_LIBRARY_BROKEN, path, 0, "The file is damaged or cut short.", NULL);
    else if (path && hd_starts_with(library->soname, "libcudnn.so."))
        hd_check_cudnn_parts(&s->loader, path, hd_parse_release(library->soname + 12) / 100);
    else if (path && library->role->role == HD_DRIVER_LIBRARY && strstr(hd_real_path(d, path), "/stubs/"))
        hd_add_finding(d, HD_DRIVER_MISSING, hd_text(d, "%s resolves to %s", library->soname, path), 0,
                       "That is the toolkit's stub, which is only for linking.",
                       "Take its folder off the search path.");
}

/* The library that should have a symbol: the one that its version names, or else the one that it is named for.
 */
static object *expected_library(const survey *s, const object *user, const hd_symbol *symbol) {
    if (symbol->library)
        return find_object(s, symbol->library);
    const hd_phrase *known = hd_phrases_find(&s->names, symbol->name);
    if (!known)
        return NULL;
    const char *prefix = hd_api_changes[known->value].product == HD_DRIVER ? "libcuda."
                         : hd_starts_with(symbol->name, "cudnn")           ? "libcudnn."
                         : strstr(symbol->name, "cuda")                    ? "libcudart."
                                                        : hd_text(s->d, "lib%.6s", symbol->name);
    for (size_t i = 0; i < user->elf.needed.count; i++)
        if (hd_starts_with(user->elf.needed.items[i], prefix))
            return find_object(s, user->elf.needed.items[i]);
    return NULL;
}

static void report_lacking(const survey *s, const object *user, const object *library,
                           const hd_symbol *symbol) {
    hd_diagnosis *d = s->d;
    const hd_phrase *known = hd_phrases_find(&s->names, symbol->name);
    const hd_api_change *change = known ? &hd_api_changes[known->value] : NULL;
    bool is_cudnn = library->role->role == HD_CUDNN_LIBRARY;
    hd_cause cause = library->role->role == HD_DRIVER_LIBRARY ? HD_DRIVER_TOO_OLD
                     : is_cudnn                               ? HD_CUDNN_MISMATCH
                                                              : HD_TOOLKIT_MISMATCH;
    const char *meaning = "The binary was built against another release of that library.";
    if (hd_elf_offers(&library->elf, &(hd_symbol){.name = symbol->name}))
        meaning = "It has the symbol under another version, so it is another release under this one's name.";
    else if (change && (change->removed || change->added))
        meaning = hd_text(d, "That %s in %s %s.", change->removed ? "was removed" : "came",
                          is_cudnn ? "cuDNN" : "CUDA",
                          hd_short_release_text(change->removed ? change->removed : change->added).text);
    hd_add_finding(d, cause,
                   hd_text(d, "%s needs %s%s%s, which %s lacks", user->found.path, symbol->name,
                           symbol->version ? "@" : "", symbol->version ? symbol->version : "",
                           library->found.path),
                   0, meaning, NULL);
}

/* What NVIDIA's libraries need of each other is listed only where it is missing. */
static void report_symbols(const survey *s, const object *user) {
    for (size_t i = 0; i < user->elf.wanted_count; i++) {
        const hd_symbol *symbol = &user->elf.wanted[i];
        object *library = expected_library(s, user, symbol);
        if (!library || !library->role)
            continue;
        const object *source = hd_elf_offers(&library->elf, symbol) ? library : NULL;
        for (size_t k = 1; !source && k < s->count; k++)
            source = hd_elf_offers(&s->objects[k].elf, symbol) ? &s->objects[k] : NULL;
        if (user == s->objects || (!source && library->is_read))
            hd_add_component(
                s->d, (hd_component){.kind = "symbol",
                                     .name = symbol->name,
                                     .version = symbol->version,
                                     .path = source ? source->found.path : NULL,
                                     .found = source != NULL,
                                     .note = user == s->objects ? "" : hd_text(s->d, "for %s", user->soname)});
        if (!source && library->is_read && !library->is_blamed) {
            report_lacking(s, user, library, symbol);
            library->is_blamed = true;
        }
    }
}

static hd_status examine(survey *s, const char *path, hd_error **err) {
    hd_phrases_add_files(&s->files);
    hd_phrases_add_apis(&s->names);
    s->objects = hd_arena_alloc(&s->d->arena, MOST_OBJECTS, sizeof *s->objects);
    if (!s->objects || s->files.failed || s->names.failed)
        return hd_fail_memory(err);
    s->objects[s->count++] = (object){.soname = hd_base_name(path), .found = {path, ""}};
    HD_TRY(hd_read_elf(s->d, path, false, &s->objects[0].elf, err));
    hd_dynamic_loader_init(&s->loader, s->d, path);
    bool needs_cuda = false;
    for (size_t i = 0; i < s->count; i++)
        follow_needs(s, &s->objects[i]);
    for (size_t i = 1; i < s->count; i++) {
        needs_cuda |= s->objects[i].role != NULL;
        if (s->objects[i].role || !s->objects[i].found.path)
            report_library(s, &s->objects[i]);
    }
    for (size_t i = 0; i < s->count; i++)
        report_symbols(s, &s->objects[i]);
    hd_sort_findings(s->d);
    s->d->verdict =
        needs_cuda ? hd_summary(s->d)
        : s->objects[0].elf.has_kernels
            ? "no GPU-stack problem found: it has CUDA kernels but names no CUDA library, so its runtime is "
              "linked in and it needs only the driver"
            : "no GPU-stack problem found: it names no CUDA library, though it may load one as it runs";
    return HD_OK;
}

hd_status hd_diagnose_binary(const char *path, hd_diagnosis **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(path, err);
    survey s = {0};
    HD_TRY(hd_diagnosis_create(&s.d, err));
    hd_status status = examine(&s, path, err);
    hd_phrases_free(&s.files);
    hd_phrases_free(&s.names);
    return hd_diagnosis_finish(s.d, hd_error_within(err, status, "%s", path), out, err);
}
