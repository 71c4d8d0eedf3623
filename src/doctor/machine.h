/* The survey of this machine, which machine.c begins, installs.c goes on with, and fit.c judges. */
#ifndef HD_DOCTOR_MACHINE_H
#define HD_DOCTOR_MACHINE_H

#include "doctor/places.h"
#include "doctor/stack.h"
#include "gpu/probe.h"

/* One toolkit or one cuDNN. Paths are NULL, and releases 0, where there is no such part. */
typedef struct hd_install {
    struct hd_install *next;
    hd_stack_part product;
    const hd_place *place;
    const char *header, *library; /* with links followed */
    const char *soname;
    hd_resolution taken; /* what the loader takes for that soname, with links followed */
    int header_release, library_release;
    int cuda_release; /* that a cuDNN was built for */
    bool is_chosen;   /* the loader takes this library */
} hd_install;

typedef struct hd_machine {
    hd_diagnosis *d;
    hd_dynamic_loader loader;
    uint32_t milliseconds;
    hd_probe driver;
    int driver_release;     /* the newest CUDA that it supports */
    const char *opencl_gpu; /* the name of the first, or NULL */
    hd_install *installs;
    const char *nvcc; /* the one that the shell takes */
    int nvcc_release;
} hd_machine;

/* From CUDA's own number, such as 11080. */
static inline int hd_cuda_release(long number) {
    return number < 0 || number > 999999 ? 0 : (int)(number / 1000 * 100 + number % 1000 / 10);
}

static inline int hd_install_release(const hd_install *install) {
    return install->library_release ? install->library_release : install->header_release;
}

/* The number after `words` in a text, or 0. */
long hd_number_after(const char *text, const char *words);
/* Probes the library, and reports it if it crashes, hangs or does not load. True if it answered. */
bool hd_examine_library(hd_machine *m, hd_probe_kind kind, const char *library, hd_probe *probe);
void hd_survey_installs(hd_machine *m);
void hd_survey_compilers(hd_machine *m);
/* Reports the parts that do not fit together. */
void hd_check_fit(hd_machine *m);

#endif
