#include "graph/offload.h"

#include "base/context.h"
#include "base/error.h"
#include "tensor/tensor.h"
#include "tensor/twin.h"

static hd_status run(hd_call *call, const hd_kernel *kernel, hd_error **err) {
    hd_status status = hd_call_prepare(call, kernel, err);
    if (status == HD_OK && call->scratch_bytes > 0) {
        call->scratch = hd_view_of_type(&HD_TYPE(HD_UINT8, (int64_t)call->scratch_bytes));
        status = hd_storage_create(call->backend->device, call->scratch_bytes, &call->scratch.storage, err);
    }
    if (status == HD_OK)
        status = hd_call_run(call, kernel, err);
    hd_storage_release(call->scratch.storage);
    hd_call_release(call, kernel);
    return status;
}

/* The same elements and strides on the device. Its storage is a new reference, or NULL. */
static hd_status reach(const hd_view *given, hd_device *device, hd_view *out, hd_error **err) {
    if (given->storage->exposed)
        return hd_view_mirror(given, device, out, err);
    *out = *given;
    out->storage = NULL;
    return hd_storage_twin(given->storage, device, true, &out->storage, err);
}

/* `wanted` comes with the strides that the kernel asked for, and no storage. */
static hd_status bring_input(const hd_backend *backend, const hd_view *given, hd_view *wanted, hd_error **err) {
    if (hd_same_strides(given, wanted))
        return reach(given, backend->device, wanted, err);
    hd_view as_given;
    hd_status status = reach(given, backend->device, &as_given, err);
    wanted->offset = 0;
    if (status == HD_OK)
        status = hd_storage_create(backend->device, hd_type_bytes(&wanted->type), &wanted->storage, err);
    hd_call copy = {{&hd_op_copy, NULL}, 1, 1, &as_given, wanted, .backend = backend};
    if (status == HD_OK)
        status = run(&copy, backend->choose(backend, &copy), err);
    hd_storage_release(as_given.storage);
    return status;
}

/* The host's side of a new result is not touched, so it costs only addresses. */
static hd_status place_output(const hd_evaluator *e, hd_view *view, hd_tensor **out, hd_error **err) {
    bool is_offered = *out != NULL;
    if (!is_offered) {
        hd_view on_host = *view;
        on_host.offset = 0;
        HD_TRY(hd_recycler_take(e->recycler, hd_type_bytes(&view->type), &on_host.storage, err));
        HD_TRY(hd_tensor_adopt(&on_host, out, err));
    }
    view->offset = (*out)->view.offset;
    return hd_storage_twin((*out)->view.storage, e->context->backend->device, is_offered, &view->storage, err);
}

static bool is_read_on_device(const hd_call *call, int input) {
    return hd_has_input(call, input) && !hd_in_set(call->is.op->shape_reads, input);
}

hd_status hd_offload(const hd_evaluator *e, hd_call *call, const hd_kernel *kernel, hd_tensor *const in[],
                     hd_tensor *out[], hd_error **err) {
    hd_status status = HD_OK;
    call->pool = e->context->pool;
    for (int i = 0; i < call->input_count; i++)
        if (is_read_on_device(call, i)) {
            call->in[i].storage = NULL;
            if (status == HD_OK)
                status = bring_input(call->backend, &in[i]->view, &call->in[i], err);
        }
    for (int i = 0; i < call->output_count; i++) {
        call->out[i].storage = NULL;
        if (status == HD_OK)
            status = place_output(e, &call->out[i], &out[i], err);
    }
    if (status == HD_OK)
        status = run(call, kernel, err);
    for (int i = 0; i < call->input_count; i++)
        if (is_read_on_device(call, i))
            hd_storage_release(call->in[i].storage);
    for (int i = 0; i < call->output_count; i++) {
        if (status == HD_OK)
            hd_storage_twin_written(out[i]->view.storage);
        hd_storage_release(call->out[i].storage);
    }
    return status;
}

hd_status hd_offload_copy(const hd_evaluator *e, hd_tensor *from, const hd_view *layout, hd_tensor **out,
                          hd_error **err) {
    const hd_backend *backend = e->context->backend;
    hd_view in = from->view, to = *layout;
    hd_call call = {{&hd_op_copy, NULL}, 1, 1, &in, &to, .backend = backend};
    return hd_offload(e, &call, backend->choose(backend, &call), &from, out, err);
}
