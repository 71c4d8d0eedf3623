/* What is known of NVIDIA's releases. The facts are all in stack_tables.c.
 * A release is major * 100 + minor, so 1108 is 11.8. A compute capability is as in sm_86. 0 is unknown. */
#ifndef HD_DOCTOR_STACK_H
#define HD_DOCTOR_STACK_H

#include "base/common.h"

typedef struct hd_toolkit {
    int release;
    const char *driver; /* released with it; from 11.0 on, the first of the major release is enough */
    int oldest_arch, newest_arch, newest_gcc, ptx;
} hd_toolkit;

/* An architecture that came later than a newer one did. */
typedef struct hd_late_arch {
    int arch, first_release;
} hd_late_arch;

typedef enum hd_stack_part { HD_CUDNN, HD_TOOLKIT, HD_DRIVER } hd_stack_part;

/* Names, with {a|b} for a choice and a final * for any ending. The longest match counts. */
typedef struct hd_api_change {
    hd_stack_part product;
    int added, removed; /* added is 0 for what was always there, and removed for what still is */
    const char *names;
} hd_api_change;

/* A cuDNN call whose arguments changed in number. */
typedef struct hd_signature_change {
    const char *name;
    int release, before, after;
} hd_signature_change;

typedef enum hd_file_role {
    HD_TOOLKIT_LIBRARY,
    HD_CUDNN_LIBRARY,
    HD_DRIVER_LIBRARY,
    HD_EXTRA_LIBRARY, /* that frameworks can do without */
    HD_HEADER,
    HD_COMPILER
} hd_file_role;

/* A library goes by its stem: "cudart" for libcudart.so.12, -lcudart and cudart64_12.dll. */
typedef struct hd_stack_file {
    hd_file_role role;
    const char *names;
} hd_stack_file;

/* Each ends at a row of zeros. */
extern const hd_toolkit hd_toolkits[];
extern const hd_late_arch hd_late_archs[];
extern const hd_api_change hd_api_changes[];
extern const hd_signature_change hd_signature_changes[];
extern const hd_stack_file hd_stack_files[];
/* The stems of the libraries that this major release of cuDNN loads as it runs, up to a NULL. */
const char *const *hd_cudnn_parts(int major);
/* The least compute capability that this release of cuDNN runs on. */
int hd_cudnn_oldest_arch(int release);

/* From "11.8.89" or "8". */
int hd_parse_release(const char *text);
typedef struct hd_label {
    char text[64];
} hd_label;
/* "11.8"; the short form leaves out ".0". */
hd_label hd_release_text(int release);
hd_label hd_short_release_text(int release);
hd_label hd_arch_text(int arch);

/* The newest known toolkit that is no later than this release, or NULL. */
const hd_toolkit *hd_find_toolkit(int release);
bool hd_toolkit_has_arch(const hd_toolkit *toolkit, int arch);
/* The first and the last toolkit that compile for it, and the first that writes this PTX; or NULL. */
const hd_toolkit *hd_first_toolkit_for(int arch);
const hd_toolkit *hd_last_toolkit_for(int arch);
const hd_toolkit *hd_toolkit_of_ptx(int ptx);
/* Whether a driver that supports CUDA up to `driver` runs programs of this toolkit. */
bool hd_driver_runs(int driver, int toolkit);

/* Writes the stem of a library's file name or linker option. False if it has no such form. */
bool hd_library_stem(const char *name, char stem[64]);
/* What must be installed to have this library, such as "cuDNN 5"; empty if its name does not say. */
hd_label hd_release_of_library(const char *name);

#endif
