/* The folders where a toolkit or cuDNN may be installed. */
#ifndef HD_DOCTOR_PLACES_H
#define HD_DOCTOR_PLACES_H

#include "doctor/loader.h"

typedef struct hd_place {
    struct hd_place *next;
    const char *prefix;
    const char *origin; /* "system", "pip" or "conda" */
    hd_paths libraries; /* its folders of libraries */
    bool is_active;     /* the environment names it, or it is in the Python that the shell runs */
} hd_place;

/* A list in the diagnosis's arena, with each folder once. */
hd_place *hd_find_places(const hd_dynamic_loader *loader);
/* Each program of this name on $PATH, in order. */
hd_paths hd_find_programs(hd_diagnosis *d, const char *name);
/* Reports any part of this cuDNN that is neither beside it nor on the loader's path. True if it is whole. */
bool hd_check_cudnn_parts(const hd_dynamic_loader *loader, const char *library, int major);

#endif
