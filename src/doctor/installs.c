/* Each toolkit and cuDNN on the machine, with its header held against its library. */
#include <string.h>

#include "base/paths.h"
#include "doctor/machine.h"

#define INCLUDES "{include,include/*-linux-gnu,targets/*/include}/"

static const char *product_name(hd_stack_part product) {
    return product == HD_CUDNN ? "cuDNN" : "CUDA";
}

static int read_header(hd_diagnosis *d, const hd_place *place, hd_stack_part product, const char **header) {
    /* A cudnn.h that states its version is cuDNN 7's or earlier, whatever lies beside it. */
    static const char *const names[][2] = {
        [HD_CUDNN] = {INCLUDES "cudnn.h", INCLUDES "cudnn_version{,_v[0-9]}.h"},
        [HD_TOOLKIT] = {INCLUDES "cuda_runtime_api.h", INCLUDES "cuda.h"}};
    for (size_t i = 0; i < 2; i++) {
        const char *path = hd_first_file(d, place->prefix, names[product][i]), *text = hd_file_text(d, path);
        long major = hd_number_after(text, "#define CUDNN_MAJOR"),
             minor = hd_number_after(text, "#define CUDNN_MINOR");
        int release =
            product == HD_CUDNN
                ? hd_parse_release(hd_text(d, "%ld.%ld", major, minor))
                : hd_cuda_release(hd_number_after(text, i ? "#define CUDA_VERSION" : "#define CUDART_VERSION"));
        if (path && release) {
            *header = hd_real_path(d, path);
            return release;
        }
    }
    return 0;
}

static const char *version_in_name(const char *library) {
    const char *at = strstr(hd_base_name(library), ".so.");
    return at ? at + 4 : "";
}

/* A file's name tells its release if it is longer than a soname: libcudart.so.11.8.89, but not .so.11.0. */
static int release_in_name(const char *library) {
    const char *version = version_in_name(library), *dot = strchr(version, '.');
    return dot && strchr(dot + 1, '.') ? hd_parse_release(version) : 0;
}

/* The shortest of the library's versioned names in its folder. */
static const char *soname_of(hd_diagnosis *d, const hd_paths *files, const char *library) {
    const char *soname = hd_base_name(library);
    for (size_t i = 0; i < files->count; i++) {
        const char *name = hd_base_name(files->items[i]);
        if (*version_in_name(name) && strlen(name) < strlen(soname) &&
            strcmp(hd_real_path(d, files->items[i]), library) == 0)
            soname = name;
    }
    return soname;
}

/* Gives its version as text, which may be empty, and what went wrong in *trouble. */
static const char *examine(hd_machine *m, hd_install *install, const char **trouble) {
    hd_diagnosis *d = m->d;
    hd_probe probe = {0};
    const char *version = version_in_name(install->library);
    install->library_release = release_in_name(install->library);
    if (install->product == HD_TOOLKIT) {
        if (!install->library_release && hd_examine_library(m, HD_PROBE_RUNTIME, install->library, &probe))
            install->library_release = hd_cuda_release(probe.version);
        *trouble = probe.reason[0] ? hd_text(d, "%s", probe.reason) : NULL;
        return install->library_release ? hd_text(d, "%s", hd_release_text(install->library_release).text) : "";
    }
    if (!hd_check_cudnn_parts(&m->loader, install->library, hd_parse_release(version) / 100))
        *trouble = "parts of it are missing";
    else if (!hd_examine_library(m, HD_PROBE_CUDNN, install->library, &probe))
        *trouble = hd_text(d, "%s", probe.reason);
    if (probe.version <= 0)
        return version;
    long scale = probe.version < 10000 ? 1000 : 10000;
    version =
        hd_text(d, "%ld.%ld.%ld", probe.version / scale, probe.version % scale / 100, probe.version % 100);
    install->library_release = hd_parse_release(version);
    install->cuda_release = hd_cuda_release(probe.cuda_version);
    return version;
}

static const hd_install *find_install(const hd_machine *m, const char *library, const char *header) {
    for (const hd_install *other = m->installs; other; other = other->next)
        if (library ? other->library && strcmp(other->library, library) == 0
                    : other->header && strcmp(other->header, header) == 0)
            return other;
    return NULL;
}

static void compare_with_header(hd_machine *m, const hd_install *install) {
    hd_diagnosis *d = m->d;
    int library = install->library_release, header = install->header_release;
    /* Where the library did not answer, its soname still gives the major release. */
    int major = install->library ? hd_parse_release(version_in_name(install->library)) / 100 : 0;
    bool differ = library ? header != library : major && header / 100 != major;
    const char *name = product_name(install->product);
    if (header && differ)
        hd_add_finding(d, install->product == HD_CUDNN ? HD_CUDNN_MISMATCH : HD_TOOLKIT_MISMATCH,
                       hd_text(d, "%s is %s %s, and %s is %s", install->header, name,
                               hd_release_text(header).text, install->library,
                               hd_short_release_text(library ? library : major * 100).text),
                       0, "Code is compiled for one release, and then linked and run with another.",
                       hd_text(d, "Remove the stale files, and install one %s whole in %s.", name,
                               install->place->prefix));
}

static void describe(hd_machine *m, const hd_install *install, const char *version, const char *trouble) {
    hd_diagnosis *d = m->d;
    hd_label header = hd_release_text(install->header_release);
    const char *note = hd_text(d, "%s, %s%s", install->place->origin, install->header ? "header " : "no header",
                               install->header ? header.text : "");
    if (install->cuda_release)
        note = hd_text(d, "%s, for CUDA %s", note, hd_release_text(install->cuda_release).text);
    if (install->is_chosen)
        note = hd_text(d, "%s, the loader's %s by %s", note, install->soname, install->taken.how);
    if (!install->library || trouble)
        note = hd_text(d, "%s, %s", note, trouble ? trouble : "no library");
    hd_add_component(d, (hd_component){.kind = install->product == HD_CUDNN ? "cudnn" : "toolkit",
                                       .name = product_name(install->product),
                                       .version = *version || !install->header ? version : header.text,
                                       .path = install->library ? install->library : install->header,
                                       .note = note,
                                       .found = true,
                                       .chosen = install->is_chosen});
}

static void add_install(hd_machine *m, hd_install found) {
    hd_diagnosis *d = m->d;
    const hd_install *same = find_install(m, found.library, found.header);
    if (same) {
        /* Another folder links to the same library, perhaps beside a header of its own. */
        found.library_release = same->library_release;
        if (found.header && !find_install(m, NULL, found.header))
            compare_with_header(m, &found);
        return;
    }
    const char *trouble = NULL, *version = "";
    if (found.library) {
        version = examine(m, &found, &trouble);
        found.taken = hd_resolve(&m->loader, found.soname, NULL, NULL);
        found.taken.path = found.taken.path ? hd_real_path(d, found.taken.path) : NULL;
        found.is_chosen = found.taken.path && strcmp(found.taken.path, found.library) == 0;
    }
    describe(m, &found, version, trouble);
    compare_with_header(m, &found);
    hd_install **link = &m->installs;
    while (*link)
        link = &(*link)->next;
    *link = hd_arena_copy(&d->arena, &found, 1, sizeof found);
    d->failed |= !*link;
}

/* The header goes with the library that -lNAME links, or else with the one of its own major release. */
static size_t partner_of_header(const hd_paths *files, int header_release) {
    size_t partner = 0;
    for (size_t i = 0; i < files->count; i++) {
        const char *version = version_in_name(files->items[i]);
        if (!*version)
            return i;
        partner = hd_parse_release(version) / 100 == header_release / 100 ? i : partner;
    }
    return partner;
}

static void survey_place(hd_machine *m, const hd_place *place, hd_stack_part product) {
    hd_diagnosis *d = m->d;
    hd_install install = {.product = product, .place = place};
    install.header_release = read_header(d, place, product, &install.header);
    hd_paths names = {0}, files = {0};
    for (size_t i = 0; i < place->libraries.count; i++)
        hd_add_matches(d, &names, place->libraries.items[i],
                       product == HD_CUDNN ? "libcudnn.so{,.[0-9]*}" : "libcudart.so{,.[0-9]*}");
    for (size_t i = 0; i < names.count; i++)
        if (hd_first_file(d, hd_folder_of(d, names.items[i]), hd_base_name(names.items[i])))
            hd_add_path(d, &files, names.items[i]);
    if (files.count == 0 && install.header)
        add_install(m, install);
    for (size_t i = 0, first = partner_of_header(&files, install.header_release); i < files.count; i++) {
        install.library = hd_real_path(d, files.items[(first + i) % files.count]);
        install.soname = soname_of(d, &files, install.library);
        add_install(m, install);
        install.header = NULL;
        install.header_release = 0;
    }
}

void hd_survey_installs(hd_machine *m) {
    static const hd_stack_part products[] = {HD_TOOLKIT, HD_CUDNN};
    const hd_place *places = hd_find_places(&m->loader);
    for (size_t i = 0; i < HD_COUNT(products); i++) {
        size_t before = m->d->component_count;
        for (const hd_place *place = places; place; place = place->next)
            survey_place(m, place, products[i]);
        if (m->d->component_count == before)
            hd_add_component(m->d, (hd_component){.kind = products[i] == HD_CUDNN ? "cudnn" : "toolkit",
                                                  .name = product_name(products[i])});
    }
}
