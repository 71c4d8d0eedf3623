/* Where files are, and which of them the dynamic loader would take. Nothing here loads one. */
#ifndef HD_DOCTOR_LOADER_H
#define HD_DOCTOR_LOADER_H

#include "base/text.h"
#include "doctor/diagnosis.h"

/* A list in the diagnosis's arena, with no path twice. Zeroed is empty. */
typedef struct hd_paths {
    const char **items;
    size_t count, capacity;
} hd_paths;

void hd_add_path(hd_diagnosis *d, hd_paths *list, const char *path);
/* Adds what a pattern with *, [] and {} matches in a folder, which is taken as it is and may be NULL. */
void hd_add_matches(hd_diagnosis *d, hd_paths *list, const char *folder, const char *pattern);
/* Adds the folders of a list such as $PATH, which may be NULL. $ORIGIN stands for `origin`, unless NULL. */
void hd_add_search_path(hd_diagnosis *d, hd_paths *list, const char *text, const char *origin);
/* The first regular file that matches, or NULL. */
const char *hd_first_file(hd_diagnosis *d, const char *folder, const char *pattern);
/* With its links followed; as it is if that fails. */
const char *hd_real_path(hd_diagnosis *d, const char *path);
const char *hd_folder_of(hd_diagnosis *d, const char *path);
/* The text of a small regular file; empty if there is none, or if path is NULL. */
const char *hd_file_text(hd_diagnosis *d, const char *path);

typedef struct hd_dynamic_loader {
    hd_diagnosis *d;
    /* What stands before /etc, /usr, /proc and the other fixed places: $HARDY_DOCTOR_ROOT, or nothing. */
    const char *root;
    hd_paths environment, cached, system; /* folders of $LD_LIBRARY_PATH, files of ld.so.cache, last folders */
    unsigned char target[3];              /* an ELF header's class, and its two bytes for the machine */
} hd_dynamic_loader;

/* For programs of the same kind as the ELF file `like`. It needs no release. */
void hd_dynamic_loader_init(hd_dynamic_loader *loader, hd_diagnosis *d, const char *like);

typedef struct hd_resolution {
    const char *path; /* NULL if the loader finds none */
    const char *how;  /* such as "LD_LIBRARY_PATH" */
} hd_resolution;

/* rpath and runpath are those of the file that needs the library, and may be NULL. */
hd_resolution hd_resolve(const hd_dynamic_loader *loader, const char *soname, const hd_paths *rpath,
                         const hd_paths *runpath) __attribute__((nonnull(1, 2)));
/* Whether it is an ELF file that the loader would not pass over as foreign. */
bool hd_is_loadable(const hd_dynamic_loader *loader, const char *path);

#endif
