#include "doctor/stack.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

int hd_parse_release(const char *text) {
    char *end;
    long major = strtol(text, &end, 10), minor = *end == '.' ? strtol(end + 1, NULL, 10) : 0;
    return major < 0 || major > 999 || minor < 0 || minor > 99 ? 0 : (int)(major * 100 + minor);
}

hd_label hd_release_text(int release) {
    hd_label label;
    snprintf(label.text, sizeof label.text, "%d.%d", release / 100, release % 100);
    return label;
}

hd_label hd_short_release_text(int release) {
    hd_label label = hd_release_text(release);
    if (release % 100 == 0)
        label.text[strlen(label.text) - 2] = '\0';
    return label;
}

hd_label hd_arch_text(int arch) {
    return hd_release_text(arch / 10 * 100 + arch % 10);
}

const hd_toolkit *hd_find_toolkit(int release) {
    const hd_toolkit *found = NULL;
    for (const hd_toolkit *row = hd_toolkits; row->release && row->release <= release; row++)
        found = row;
    return found;
}

bool hd_toolkit_has_arch(const hd_toolkit *toolkit, int arch) {
    for (const hd_late_arch *late = hd_late_archs; late->arch; late++)
        if (late->arch == arch && toolkit->release < late->first_release)
            return false;
    return arch >= toolkit->oldest_arch && arch <= toolkit->newest_arch;
}

const hd_toolkit *hd_first_toolkit_for(int arch) {
    for (const hd_toolkit *row = hd_toolkits; row->release; row++)
        if (hd_toolkit_has_arch(row, arch))
            return row;
    return NULL;
}

const hd_toolkit *hd_last_toolkit_for(int arch) {
    const hd_toolkit *found = NULL;
    for (const hd_toolkit *row = hd_toolkits; row->release; row++)
        found = hd_toolkit_has_arch(row, arch) ? row : found;
    return found;
}

const hd_toolkit *hd_toolkit_of_ptx(int ptx) {
    for (const hd_toolkit *row = hd_toolkits; row->release; row++)
        if (row->ptx == ptx)
            return row;
    return NULL;
}

bool hd_driver_runs(int driver, int toolkit) {
    return toolkit < 1100 ? driver >= toolkit : driver / 100 >= toolkit / 100;
}

static bool has_library_ending(const char *rest) {
    static const char *const endings[] = {".so", ".a", ".lib", ".dll"};
    for (size_t i = 0; i < HD_COUNT(endings); i++) {
        size_t length = strlen(endings[i]);
        if (strncasecmp(rest, endings[i], length) == 0 && (rest[length] == '\0' || rest[length] == '.'))
            return true;
    }
    return strstr(rest, ".dylib") != NULL;
}

bool hd_library_stem(const char *name, char stem[64]) {
    bool is_option = hd_starts_with(name, "-l"), has_prefix = strncasecmp(name, "lib", 3) == 0;
    name += is_option ? 2 : has_prefix ? 3 : 0;
    size_t length = strcspn(name, ".");
    const char *rest = name + length, *windows = strstr(name, "64_");
    if (windows && windows < rest)
        length = (size_t)(windows - name);
    else if (!(*rest ? has_library_ending(rest) : is_option || has_prefix))
        return false;
    snprintf(stem, 64, "%.*s", (int)length, name);
    return length < 64;
}

/* The release in a library's name, with 99 for a minor that it leaves open: cublas64_80.dll, libcudart.so.12.
 */
static int release_in_name(const char *name) {
    const char *elf = strstr(name, ".so."), *windows = strstr(name, "64_");
    if (elf)
        return hd_parse_release(elf + 4) + (strchr(elf + 4, '.') ? 0 : 99);
    if (strstr(name, ".dylib"))
        return hd_parse_release(strchr(name, '.') + 1);
    int number = windows ? hd_parse_release(windows + 3) / 100 : 0;
    return number >= 60 ? number / 10 * 100 + number % 10 : number * 100 + 99;
}

hd_label hd_release_of_library(const char *name) {
    hd_label label = {""};
    char stem[64];
    int release = release_in_name(name), major = release / 100;
    if (major == 0 || !hd_library_stem(name, stem))
        return label;
    bool follows_toolkit = strcasecmp(stem, "cudart") == 0 || strncasecmp(stem, "cublas", 6) == 0 ||
                           strncasecmp(stem, "nvrtc", 5) == 0 || strcasecmp(stem, "nvJitLink") == 0 ||
                           (release <= 1000 && strncasecmp(stem, "cu", 2) == 0);
    /* The first three releases of cuDNN were named for the CUDA that they ran on. */
    if (strncasecmp(stem, "cudnn", 5) == 0 && (release == 605 || release == 700) && !strstr(name, ".7.dylib"))
        snprintf(label.text, sizeof label.text, "cuDNN %s", release == 605 ? "1 or 2" : "3");
    else if (strncasecmp(stem, "cudnn", 5) == 0)
        snprintf(label.text, sizeof label.text, "cuDNN %d", major);
    else if (follows_toolkit && release == 1099)
        snprintf(label.text, sizeof label.text, "CUDA 10.1 or 10.2");
    else if (follows_toolkit)
        snprintf(label.text, sizeof label.text, major >= 11 ? "CUDA %d" : "CUDA %d.%d", major, release % 100);
    return label;
}
