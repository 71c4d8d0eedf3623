/* Diagnosis of a broken GPU stack, from this machine, a binary or a log, and the self-test of a device. Nothing
 * is changed, and no network is used. All text in a diagnosis is safe to print, is never NULL, and lasts until
 * the diagnosis is released. */
#ifndef HARDY_DOCTOR_H
#define HARDY_DOCTOR_H

#include "hardy/core.h"

HD_BEGIN_C

typedef struct hd_diagnosis hd_diagnosis;

typedef struct hd_doctor_options {
    uint32_t struct_size;
    double probe_seconds; /* the time that one vendor library or compiler has to answer; 0: 20 */
} hd_doctor_options;

/* Vendors' libraries are loaded only in child processes, so a broken one is a finding and not a crash. */
HD_API hd_status hd_diagnose_machine(const hd_context *context, const hd_doctor_options *options,
                                     hd_diagnosis **out, hd_error **err);
/* An ELF program or library, which is read and never loaded. HD_E_UNSUPPORTED in a build without libelf. */
HD_API hd_status hd_diagnose_binary(const char *path, hd_diagnosis **out, hd_error **err);
/* A log of any length, perhaps gzipped. The result depends on the log alone, and never on this machine. */
HD_API hd_status hd_diagnose_log(const char *path, hd_diagnosis **out, hd_error **err);
/* The same from a file descriptor, which is read to its end and left open. name is for messages. */
HD_API hd_status hd_diagnose_log_fd(int fd, const char *name, hd_diagnosis **out, hd_error **err);
HD_API void hd_diagnosis_release(hd_diagnosis *diagnosis);

/* The outcome in a sentence or two. */
HD_API const char *hd_diagnosis_verdict(const hd_diagnosis *diagnosis);
/* The framework that wrote a log, such as "Caffe", and how Hardy does its job. Both are empty unless the
 * framework is one that Hardy stands in for. */
HD_API const char *hd_diagnosis_framework(const hd_diagnosis *diagnosis);
HD_API const char *hd_diagnosis_alternative(const hd_diagnosis *diagnosis);

typedef struct hd_finding {
    uint32_t struct_size;
    const char *cause;    /* a lasting identifier, such as "cudnn-too-new" */
    const char *title;    /* the cause in words */
    const char *evidence; /* the line of the log, or the files, that show it */
    uint64_t line;        /* of the evidence in a log, from 1; else 0 */
    const char *meaning;  /* what follows from the evidence */
    const char *fix;
} hd_finding;

/* The root cause is first. */
HD_API size_t hd_diagnosis_finding_count(const hd_diagnosis *diagnosis);
HD_API hd_status hd_diagnosis_get_finding(const hd_diagnosis *diagnosis, size_t index, hd_finding *finding,
                                          hd_error **err);

/* One thing that was looked for on the machine, or that a binary needs. */
typedef struct hd_component {
    uint32_t struct_size;
    /* "cpu", "driver", "gpu", "toolkit", "cudnn", "compiler", "opencl", "feature"; "library", "symbol" */
    const char *kind;
    const char *name, *version, *path, *note; /* each empty where it is unknown */
    bool found;
    bool chosen; /* among several, the one that the loader or the shell takes */
} hd_component;

HD_API size_t hd_diagnosis_component_count(const hd_diagnosis *diagnosis);
HD_API hd_status hd_diagnosis_get_component(const hd_diagnosis *diagnosis, size_t index,
                                            hd_component *component, hd_error **err);

/* One result of a self-test. Its texts last until the callback returns. */
typedef struct hd_self_test_row {
    uint32_t struct_size;
    /* In this order: the "device"; each "case" that was timed or has failed; and on a GPU each "kernel". */
    const char *kind;
    const char *name;
    const char *failure;       /* empty if it has passed */
    const char *text;          /* all this as a line of a table, after any heading that is due */
    uint64_t cases;            /* in which a kernel ran */
    double difference;         /* the largest from the CPU's results, over the largest of those */
    double seconds;            /* of a case, or of a kernel's longest launch; 0 if it was not timed */
    double cpu_seconds, flops; /* of a case */
} hd_self_test_row;

typedef struct hd_self_test_options {
    uint32_t struct_size;
    uint32_t quick; /* not 0: small layers, as any device but a real GPU gets */
    void (*on_row)(void *user, const hd_self_test_row *row);
    void *user;
} hd_self_test_options;

/* Checks every kernel of the context's device against the CPU's, and times it. HD_E_DEVICE if any row has
 * failed. No other thread may use the context meanwhile. */
HD_API hd_status hd_self_test(hd_context *context, const hd_self_test_options *options, hd_error **err);

HD_END_C
#endif
