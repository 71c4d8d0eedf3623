/* The self-test runs cases on the device and on the CPU, and credits each verdict to the kernels that ran. */
#ifndef HD_DOCTOR_SELF_TEST_H
#define HD_DOCTOR_SELF_TEST_H

#include "base/memory.h"
#include "base/text.h"
#include "gpu/gpu.h"
#include "hardy/doctor.h"
#include "ops/sample.h"

typedef struct hd_kernel_tally {
    const char *program, *name;
    bool is_in_case, has_failed;
    hd_self_test_row row;
} hd_kernel_tally;

typedef struct hd_tester {
    hd_context *context;
    hd_context *reference, *cpu; /* judge small cases and large ones */
    hd_gpu *gpu;                 /* NULL if the CPU is being tested */
    hd_self_test_options options;
    bool is_warm; /* the case has run before, so the times of its launches count */
    hd_arena arena;
    hd_kernel_tally *kernels;
    size_t kernel_count, kernel_capacity;
    uint64_t cases, failures;
    const char *last_kind; /* of row */
} hd_tester;

/* Ends a case, which has failed if `failure` is set, or if it differs by more than `tolerance`. It releases the
 * failure. The caller is told of a case that has failed or been timed. */
void hd_tester_judge(hd_tester *t, hd_self_test_row row, double tolerance, hd_error *failure);

/* One use of an operator, as a case. A small one is passed over if the device has no kernel for it. */
typedef struct hd_operator_case {
    hd_sample sample;
    bool is_large, is_channel_last;
    const char *note; /* follows its name; may be NULL */
} hd_operator_case;

void hd_test_operator(hd_tester *t, const hd_operator_case *c);
/* Layers of the sizes that networks have. They reach the kernels that small samples do not. */
void hd_test_layers(hd_tester *t);

#endif
