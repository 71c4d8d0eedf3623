#include "ops/backend.h"

#include "base/cpu.h"
#include "tensor/element.h"

int64_t hd_distinct_elements(const hd_view *view) {
    int64_t count = 1;
    for (int axis = 0; axis < view->type.rank; axis++)
        count *= view->strides[axis] == 0 ? 1 : view->type.dims[axis];
    return count;
}

static void suggest_strides(const hd_call *call, hd_view *out) {
    hd_set_contiguous(out);
    if (!(call->is.op->flags & (HD_OP_ELEMENTWISE | HD_OP_UPDATE)))
        return;
    int64_t largest = 1;
    for (int i = 0; i < call->input_count; i++) {
        const hd_view *in = &call->in[i];
        int64_t distinct = hd_distinct_elements(in);
        if (distinct > largest && hd_same_shape(&in->type, &out->type)) {
            largest = distinct;
            hd_set_order_like(out, in);
        }
    }
}

const hd_kernel *hd_call_choose(hd_call *call, const hd_backend *backend) {
    for (int i = 0; i < call->output_count; i++)
        suggest_strides(call, &call->out[i]);
    call->backend = backend;
    return backend->choose(backend, call);
}

bool hd_call_has_work(const hd_call *call) {
    for (int i = 0; i < call->output_count; i++)
        if (hd_type_count(&call->out[i].type) > 0)
            return true;
    return false;
}

hd_status hd_call_prepare(hd_call *call, const hd_kernel *kernel, hd_error **err) {
    return kernel->prepare && hd_call_has_work(call) ? kernel->prepare(call, err) : HD_OK;
}

hd_status hd_call_run(const hd_call *call, const hd_kernel *kernel, hd_error **err) {
    if (!hd_call_has_work(call))
        return HD_OK;
    if (!kernel->flushes_denormals)
        return kernel->run(call, err);
    uint64_t mode = hd_float_mode();
    hd_set_float_mode(hd_float_mode_flushing(mode));
    hd_status status = kernel->run(call, err);
    hd_set_float_mode(mode);
    return status;
}

void hd_call_release(hd_call *call, const hd_kernel *kernel) {
    if (call->state)
        (kernel->release ? kernel->release : hd_free)(call->state);
    call->state = NULL;
}

bool hd_call_view(const hd_call *call) {
    call->out[0].storage = call->in[0].storage;
    call->out[0].offset = call->in[0].offset;
    return call->is.op->view(call);
}

static hd_status prepare_reference(hd_call *call, hd_error **err) {
    (void)err;
    if (call->is.op->scratch_bytes)
        call->scratch_bytes = call->is.op->scratch_bytes(call);
    return HD_OK;
}

static hd_status run_reference(const hd_call *call, hd_error **err) {
    return call->is.op->reference(call, err);
}

static hd_status run_copy(const hd_call *call, hd_error **err) {
    (void)err;
    hd_copy_elements(&call->out[0], &call->in[0]);
    return HD_OK;
}

const hd_kernel *hd_choose_reference(hd_call *call) {
    static const hd_kernel reference = {"reference", prepare_reference, .run = run_reference};
    static const hd_kernel copy = {.name = "reference", .run = run_copy};
    if (call->is.op == &hd_op_copy)
        return &copy;
    if (!call->is.op->reference)
        return NULL;
    for (int i = 0; i < call->input_count; i++)
        hd_set_contiguous(&call->in[i]);
    for (int i = 0; i < call->output_count; i++)
        hd_set_contiguous(&call->out[i]);
    return &reference;
}

static const hd_kernel *choose(const hd_backend *backend, hd_call *call) {
    (void)backend;
    return hd_choose_reference(call);
}

const hd_backend hd_reference_backend = {.name = "reference", .choose = choose};

const hd_view *hd_largest_input(const hd_call *call) {
    const hd_view *largest = &call->in[0];
    for (int i = 1; i < call->input_count; i++)
        if (hd_distinct_elements(&call->in[i]) > hd_distinct_elements(largest))
            largest = &call->in[i];
    return largest;
}

hd_view hd_slice_grad_window(const hd_call *call) {
    hd_view in[5] = {call->out[0]}, window = {.type = call->in[0].type};
    for (int i = 1; i < call->input_count; i++)
        in[i] = call->in[i];
    hd_call_view(&(hd_call){{&hd_op_slice, NULL}, call->input_count, 1, in, .out = &window});
    return window;
}
