/* The result that the three examinations fill, and the causes that they can name. */
#ifndef HD_DOCTOR_DIAGNOSIS_H
#define HD_DOCTOR_DIAGNOSIS_H

#include "base/memory.h"
#include "hardy/doctor.h"

/* Reasons come before their symptoms: of two findings that are equally grave, the earlier here is the root. */
typedef enum hd_cause {
    HD_DRIVER_MISMATCH,
    HD_DRIVER_MISSING,
    HD_DRIVER_TOO_OLD,
    HD_CUDNN_MISMATCH,
    HD_TOOLKIT_MISMATCH,
    HD_COMPILER_TOO_NEW,
    HD_ARCH_DROPPED,
    HD_TOOLKIT_TOO_OLD,
    HD_TOOLKIT_MISSING,
    HD_HEADER_MISSING,
    HD_TOOLKIT_TOO_NEW,
    HD_CUDNN_TOO_NEW,
    HD_CUDNN_TOO_OLD,
    HD_LIBRARY_MISSING,
    HD_LIBRARY_BROKEN,
    HD_GPU_TOO_OLD,
    HD_NO_KERNEL_IMAGE,
    HD_NO_DEVICE,
    HD_OUT_OF_MEMORY,
    HD_LAYER_SETUP_CRASH,
    HD_DOUBLE_DEMOTED,
    HD_CAUSE_COUNT
} hd_cause;

/* After one failed allocation it takes nothing more, so only hd_diagnosis_finish needs a check. */
struct hd_diagnosis {
    hd_arena arena;
    hd_finding *findings;
    hd_component *components;
    size_t finding_count, finding_capacity, component_count, component_capacity;
    const char *verdict, *framework, *alternative;
    bool failed;
};

hd_status hd_diagnosis_create(hd_diagnosis **out, hd_error **err);
/* Hands the diagnosis over, or releases it if `status` or an allocation was a failure. */
hd_status hd_diagnosis_finish(hd_diagnosis *d, hd_status status, hd_diagnosis **out, hd_error **err);

/* Text that lasts as long as the diagnosis; empty on failure. */
const char *hd_text(hd_diagnosis *d, const char *format, ...) HD_PRINTF(2, 3) __attribute__((returns_nonnull));
/* A copy that is safe to print. */
const char *hd_printable(hd_diagnosis *d, const char *text);
/* These two copy their texts, and make them safe to print. A fix of NULL is the cause's usual one. */
void hd_add_finding(hd_diagnosis *d, hd_cause cause, const char *evidence, uint64_t line, const char *meaning,
                    const char *fix);
void hd_add_component(hd_diagnosis *d, hd_component component);
/* Puts the findings in the order of their causes. */
void hd_sort_findings(hd_diagnosis *d);
/* The root cause, or that there is none. */
const char *hd_summary(hd_diagnosis *d);

#endif
