/* What a device must offer to run graphs. For each call, the planner
 *
 *   1. asks the back end to `choose` a kernel, and falls back on the CPU if it has none;
 *   2. moves and copies inputs until they are on the device with the strides that the kernel asked for;
 *   3. lets the kernel `prepare`, once;
 *   4. finds memory for the outputs and the scratch, and from then on only calls `run`.
 *
 * A back end must run Copy, between any strides. View operators never reach it. */
#ifndef HD_OPS_BACKEND_H
#define HD_OPS_BACKEND_H

#include "ops/op.h"

typedef struct hd_kernel {
    const char *name;
    /* May be NULL. Types and strides are final, but only the inputs in call->constant_inputs have their
     * elements, which will not change. It may set call->state and call->scratch_bytes. */
    hd_status (*prepare)(hd_call *call, hd_error **err);
    /* Does not allocate. call->scratch holds call->scratch_bytes, aligned to HD_ALIGNMENT. Some output is not
     * empty. Results must not depend on the number of threads. */
    hd_status (*run)(const hd_call *call, hd_error **err);
    /* Frees call->state, even if `prepare` failed after setting it. NULL means hd_free. */
    void (*release)(void *state);
    bool flushes_denormals;
    /* Where it asks for a channel-last first input or output, a slice of a wider tensor's channels will do,
     * unless the call has a residual. */
    bool takes_channel_slices;
} hd_kernel;

typedef struct hd_backend hd_backend;
struct hd_backend {
    const char *name;
    hd_device *device; /* NULL if it works in host memory; otherwise the device owns the back end */
    /* NULL if it cannot run this call. Inputs come with their present strides, and outputs with a suggestion:
     * the order of the largest input for an element-wise operator, else C order. Only with a kernel may it set
     * other dense strides for either. It reads no elements but those of shape_reads, and call->pool is not set.
     * A planned call has its constant_inputs.
     */
    const hd_kernel *(*choose)(const hd_backend *backend, hd_call *call);
};

/* Counts a broadcast element once. */
int64_t hd_distinct_elements(const hd_view *view);
/* The input with the most of those, which a broadcast margin has not. */
const hd_view *hd_largest_input(const hd_call *call);
/* The part of a SliceGrad's output that its first input goes to. */
hd_view hd_slice_grad_window(const hd_call *call);
/* Makes the suggestions, and asks the back end. */
const hd_kernel *hd_call_choose(hd_call *call, const hd_backend *backend);
/* Whether some output is not empty. */
bool hd_call_has_work(const hd_call *call);
/* Runs the kernel in its floating-point mode, if the call has work. */
hd_status hd_call_run(const hd_call *call, const hd_kernel *kernel, hd_error **err);
hd_status hd_call_prepare(hd_call *call, const hd_kernel *kernel, hd_error **err);
void hd_call_release(hd_call *call, const hd_kernel *kernel);
/* Makes out[0] the window on in[0] that a view operator gives. False if in[0] must be made contiguous first. */
bool hd_call_view(const hd_call *call);

/* For a `choose` that settles on the operator's reference kernel; NULL if there is none. Host memory only. */
const hd_kernel *hd_choose_reference(hd_call *call);
/* Reference kernels and nothing else: the judge in tests. */
extern const hd_backend hd_reference_backend;

#endif
