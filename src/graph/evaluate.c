#include "graph/evaluate.h"

#include "base/error.h"
#include "base/random.h"
#include "graph/context.h"
#include "graph/offload.h"
#include "tensor/tensor.h"
#include "tensor/twin.h"

static bool has_device(const hd_evaluator *e) {
    return e->fallbacks && e->context->backend->device;
}

static bool is_on_device(const hd_evaluator *e, const hd_tensor *tensor) {
    return has_device(e) && tensor->view.storage->twin_is_ahead;
}

static bool is_same_window(const hd_view *a, const hd_view *b) {
    return a->storage == b->storage && a->offset == b->offset && hd_same_type(&a->type, &b->type) &&
           hd_same_strides(a, b);
}

/* Whether output `index` can be computed in out[index]. Those before it are NULL, or have been taken. */
static bool can_take_output(const hd_call *call, hd_tensor *const out[], int index) {
    const hd_view *place = &out[index]->view;
    if (place->storage->device || !hd_same_type(&place->type, &call->out[index].type) ||
        !hd_same_strides(place, &call->out[index]))
        return false;
    bool works_in_place = call->is.op->flags & (HD_OP_ELEMENTWISE | HD_OP_UPDATE);
    for (int i = 0; i < call->input_count; i++)
        if (hd_has_input(call, i) && hd_views_overlap(place, &call->in[i]) &&
            !(works_in_place && is_same_window(place, &call->in[i])))
            return false;
    for (int i = 0; i < index; i++)
        if (out[i] && hd_views_overlap(place, &out[i]->view))
            return false;
    return true;
}

/* out[i] comes as an offer, which may be NULL, and leaves as a reference. */
static hd_status place_output(const hd_evaluator *e, const hd_call *call, int i, hd_tensor *out[],
                              hd_error **err) {
    hd_view *view = &call->out[i];
    if (out[i] && can_take_output(call, out, i)) {
        HD_TRY(hd_storage_fetch(out[i]->view.storage, err));
        view->storage = out[i]->view.storage;
        view->offset = out[i]->view.offset;
        view->storage->version++;
        return HD_OK;
    }
    hd_tensor_release(out[i]);
    out[i] = NULL;
    view->offset = 0;
    HD_TRY(hd_recycler_take(e->recycler, hd_type_bytes(&view->type), &view->storage, err));
    return hd_tensor_adopt(view, &out[i], err);
}

static uint32_t inputs_seen_before(const hd_evaluator *e, const hd_call *call) {
    enum { LEAST_ELEMENTS = 1 << 10, MOST_INPUTS = 31 };
    uint32_t seen = 0;
    for (int i = 0; i < call->input_count && i < MOST_INPUTS; i++) {
        const hd_view *in = &call->in[i];
        if (!hd_has_input(call, i) || in->storage->exposed || hd_type_count(&in->type) < LEAST_ELEMENTS)
            continue;
        const uint64_t facts[] = {(uintptr_t)call->is.op, (uint64_t)i, (uintptr_t)in->storage,
                                  (uint64_t)in->offset};
        uint64_t where = hd_hash_bytes(hd_hash_bytes(0, facts, sizeof facts), in->strides,
                                       (size_t)in->type.rank * sizeof *in->strides);
        uint64_t sighting = hd_random_bits(where, in->storage->version);
        if (e->sightings[where % HD_SIGHTINGS] == sighting)
            seen |= HD_IN(i);
        e->sightings[where % HD_SIGHTINGS] = sighting;
    }
    return seen;
}

static hd_status run_once(const hd_evaluator *e, hd_call *call, const hd_kernel *kernel, hd_tensor *out[],
                          hd_error **err) {
    call->pool = e->context->pool;
    for (int i = 0; i < call->output_count; i++)
        HD_TRY(place_output(e, call, i, out, err));
    if (!kernel->prepare)
        return hd_call_run(call, kernel, err);
    if (e->sightings)
        call->constant_inputs = inputs_seen_before(e, call);
    hd_status status = hd_call_prepare(call, kernel, err);
    if (status == HD_OK && call->scratch_bytes > 0) {
        call->scratch = hd_view_of_type(&HD_TYPE(HD_UINT8, (int64_t)call->scratch_bytes));
        status = hd_recycler_take(e->recycler, call->scratch_bytes, &call->scratch.storage, err);
    }
    if (status == HD_OK)
        status = hd_call_run(call, kernel, err);
    hd_storage_release(call->scratch.storage);
    hd_call_release(call, kernel);
    return status;
}

static hd_status copy_into_layout(const hd_evaluator *e, hd_tensor *tensor, const hd_view *layout,
                                  hd_tensor **out, hd_error **err) {
    const hd_backend *cpu = e->context->cpu;
    hd_view from = tensor->view, to = *layout;
    hd_call call = {{&hd_op_copy, NULL}, 1, 1, &from, &to, .backend = cpu};
    *out = NULL;
    hd_status status = is_on_device(e, tensor) ? hd_offload_copy(e, tensor, layout, out, err)
                                               : hd_storage_fetch(from.storage, err);
    if (status == HD_OK && !*out)
        status = run_once(e, &call, cpu->choose(cpu, &call), out, err);
    if (status != HD_OK) {
        hd_tensor_release(*out);
        *out = NULL;
    }
    return status;
}

hd_status hd_relayout(hd_context *context, hd_tensor *tensor, const hd_view *layout, hd_tensor **out,
                      hd_error **err) {
    HD_TRY(hd_storage_fetch(tensor->view.storage, err));
    if (!hd_same_strides(&tensor->view, layout))
        return copy_into_layout(&(hd_evaluator){.context = context}, tensor, layout, out, err);
    *out = hd_tensor_retain(tensor);
    return HD_OK;
}

/* The inputs of one evaluation. Where the caller's tensor will not do, a copy stands in for it. */
typedef struct inputs {
    hd_tensor *const *given;
    hd_tensor **copies;
    hd_recent_call *entry; /* where to remember the call; NULL once an input has been copied */
} inputs;

static hd_tensor *input_at(const inputs *in, int i) {
    return in->copies[i] ? in->copies[i] : in->given[i];
}

/* Gives input i the strides that call->in[i] asks for. */
static hd_status conform(const hd_evaluator *e, hd_call *call, inputs *in, int i, hd_error **err) {
    if (hd_same_strides(&input_at(in, i)->view, &call->in[i]))
        return HD_OK;
    hd_tensor *copy;
    HD_TRY(copy_into_layout(e, input_at(in, i), &call->in[i], &copy, err));
    hd_tensor_release(in->copies[i]);
    in->copies[i] = copy;
    in->entry = NULL;
    call->in[i] = copy->view;
    return HD_OK;
}

static hd_status bind_inputs(hd_call *call, const inputs *in, hd_error **err) {
    static const hd_view absent;
    for (int i = 0; i < call->input_count; i++) {
        hd_tensor *given = in->given[i];
        if (given && (given->view.storage->device || hd_in_set(call->is.op->shape_reads, i)))
            HD_TRY(hd_tensor_place(given, NULL, &in->copies[i], err));
        call->in[i] = given ? input_at(in, i)->view : absent;
    }
    for (int i = 0; i < call->output_count; i++)
        call->out[i] = absent;
    return HD_OK;
}

/* Integers that are on the host stay there, as they mostly are shapes. No result depends on where that is. */
static bool is_host_arithmetic(const hd_evaluator *e, const hd_call *call, const inputs *in) {
    for (int i = 0; i < call->input_count; i++)
        if (in->given[i] && (hd_is_float(call->in[i].type.dtype) || is_on_device(e, in->given[i])))
            return false;
    return !hd_is_float(call->out[0].type.dtype);
}

static void report_fallback(const hd_evaluator *e, const hd_call *call) {
    size_t index = 0;
    while (hd_op_at(index) != call->is.op)
        index++;
    if (!e->fallbacks[index])
        hd_warn(e->context, "%s on %s has no kernel for %s, so it runs on the CPU", call->is.op->name,
                hd_dtype_name(call->in[0].type.dtype), e->context->backend->name);
    e->fallbacks[index] = true;
}

/* NULL if the call is to run on the CPU. */
static const hd_kernel *choose_on_device(const hd_evaluator *e, hd_call *call, const inputs *in) {
    if (!has_device(e) || is_host_arithmetic(e, call, in))
        return NULL;
    const hd_kernel *kernel = hd_call_choose(call, e->context->backend);
    if (!kernel)
        report_fallback(e, call);
    return kernel;
}

static hd_status evaluate_on_device(const hd_evaluator *e, hd_call *call, const hd_kernel *kernel,
                                    const inputs *in, hd_tensor *out[], hd_error **err) {
    for (int i = 0; i < call->output_count; i++)
        if (out[i] && (out[i]->view.storage->exposed || !can_take_output(call, out, i))) {
            hd_tensor_release(out[i]);
            out[i] = NULL;
        }
    for (int i = 0; i < call->input_count; i++)
        if (!in->copies[i])
            in->copies[i] = hd_tensor_retain(in->given[i]);
    return hd_offload(e, call, kernel, in->copies, out, err);
}

static hd_status evaluate_view(const hd_evaluator *e, hd_call *call, inputs *in, hd_tensor *out[],
                               hd_error **err) {
    if (!hd_call_view(call)) {
        hd_set_contiguous(&call->in[0]);
        HD_TRY(conform(e, call, in, 0, err));
        hd_call_view(call);
    }
    hd_tensor_release(out[0]);
    return hd_tensor_from_view(&call->out[0], &out[0], err);
}

static hd_status evaluate(const hd_evaluator *e, hd_call *call, inputs *in, hd_tensor *out[], hd_error **err) {
    HD_TRY(bind_inputs(call, in, err));
    HD_TRY(hd_call_infer(call, err));
    if (call->is.op->view)
        return evaluate_view(e, call, in, out, err);
    const hd_kernel *kernel = choose_on_device(e, call, in);
    if (kernel)
        return evaluate_on_device(e, call, kernel, in, out, err);
    for (int i = 0; i < call->input_count; i++)
        if (in->given[i])
            HD_TRY(hd_storage_fetch(in->given[i]->view.storage, err));
    kernel = hd_call_choose(call, e->context->cpu);
    if (!kernel)
        return hd_fail(err, HD_E_UNSUPPORTED, "no kernel runs %s on these inputs", call->is.op->name);
    for (int i = 0; i < call->input_count; i++)
        if (in->given[i])
            HD_TRY(conform(e, call, in, i, err));
    if (in->entry)
        hd_recent_remember(in->entry, call, kernel);
    return run_once(e, call, kernel, out, err);
}

/* The call has no views yet. */
static hd_status evaluate_anew(const hd_evaluator *e, hd_call call, inputs in, hd_tensor *out[],
                               hd_error **err) {
    enum { FEW = 8 };
    hd_view few_views[FEW];
    hd_tensor *few_copies[FEW] = {NULL};
    size_t count = (size_t)call.input_count + (size_t)call.output_count;
    hd_view *views = count <= FEW ? few_views : hd_alloc_array(count, sizeof *views);
    in.copies = count <= FEW ? few_copies : hd_alloc_array(count, sizeof *in.copies);
    hd_status status;
    if (views && in.copies) {
        call.in = views;
        call.out = views + call.input_count;
        status = evaluate(e, &call, &in, out, err);
    } else {
        status = hd_fail_memory(err);
    }
    for (int i = 0; in.copies && i < call.input_count; i++)
        hd_tensor_release(in.copies[i]);
    if (count > FEW) {
        hd_free(in.copies);
        hd_free(views);
    }
    return status;
}

hd_status hd_evaluate_with(const hd_evaluator *evaluator, hd_operation is, hd_tensor *const in[],
                           int input_count, hd_tensor *out[], int output_count, hd_error **err) {
    for (int i = 0; i < output_count; i++)
        hd_tensor_retain(out[i]);
    hd_recent_call *table = has_device(evaluator) ? NULL : evaluator->recent;
    hd_recent_call *entry = hd_recent_entry(table, is, in, input_count, output_count);
    hd_status status;
    if (entry && hd_recent_recall(entry, is.op, in, input_count))
        status = run_once(evaluator, &entry->call, entry->kernel, out, err);
    else
        status = evaluate_anew(evaluator, (hd_call){is, input_count, .output_count = output_count},
                               (inputs){in, .entry = entry}, out, err);
    for (int i = 0; status != HD_OK && i < output_count; i++) {
        hd_tensor_release(out[i]);
        out[i] = NULL;
    }
    return status;
}

hd_status hd_evaluate_store(const hd_evaluator *evaluator, hd_tensor *to, hd_tensor *from, hd_error **err) {
    const hd_view *place = &to->view;
    if (!is_on_device(evaluator, from) || place->storage->device || place->storage->exposed ||
        !hd_same_type(&place->type, &from->view.type) || hd_views_overlap(place, &from->view))
        return hd_tensor_set(to, from, err);
    HD_TRY(hd_view_check_writable(place, err));
    return hd_offload_copy(evaluator, from, place, &to, err);
}

hd_status hd_evaluate(hd_context *context, hd_operation is, hd_tensor *const in[], int input_count,
                      hd_tensor *out[], int output_count, hd_error **err) {
    for (int i = 0; i < output_count; i++)
        out[i] = NULL;
    return hd_evaluate_with(&(hd_evaluator){.context = context}, is, in, input_count, out, output_count, err);
}
