/* Turns nodes into steps: picks a kernel for each, and adds the copies and transfers that it needs. */
#include "graph/plan.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/random.h"
#include "gpu/gpu.h"
#include "graph/concat_slots.h"
#include "graph/context.h"
#include "graph/evaluate.h"
#include "graph/fault.h"
#include "ops/fused.h"
#include "ops/ranks.h"
#include "tensor/twin.h"

/* Somewhere that a value can be read. Only a constant's view has its storage yet. */
typedef struct location {
    hd_view view;
    int buffer;
    struct location *other; /* the same elements with other strides, or on the other side */
} location;

typedef struct planner {
    hd_plan *plan;
    const hd_graph *graph;
    hd_context *context;
    hd_arena arena;
    location **where; /* for each value */
    hd_slot *slots;
    int *slot_buffers; /* for each whole of some slots, once one is written */
    const char *layer;
    size_t guarded_steps; /* so many come before a guard has passed, and may change no variable */
} planner;

static hd_device *device_of(const planner *p, const location *at) {
    return p->plan->buffers[at->buffer].device;
}

static hd_status add_buffer(planner *p, hd_plan_buffer buffer, int *out, hd_error **err) {
    hd_plan *plan = p->plan;
    if (!HD_RESERVE(plan->buffers, plan->buffer_capacity, plan->buffer_count + 1))
        return hd_fail_memory(err);
    if (buffer.kind == HD_BUFFER_FIXED)
        hd_storage_retain(buffer.storage);
    buffer.first_step = buffer.last_step = plan->step_count;
    *out = (int)plan->buffer_count;
    plan->buffers[plan->buffer_count++] = buffer;
    return HD_OK;
}

static hd_status add_location(planner *p, const hd_view *view, int buffer, location **out, hd_error **err) {
    *out = hd_arena_copy(&p->arena, &(location){*view, buffer, NULL}, 1, sizeof **out);
    return *out ? HD_OK : hd_fail_memory(err);
}

static hd_status locate_fixed(planner *p, const hd_view *view, location **out, hd_error **err) {
    hd_plan_buffer buffer = {HD_BUFFER_FIXED, view->storage->device, view->storage->bytes,
                             .storage = view->storage};
    int index;
    HD_TRY(add_buffer(p, buffer, &index, err));
    return add_location(p, view, index, out, err);
}

/* A working buffer just large enough for the span of a view with these strides. */
static hd_status locate_working(planner *p, const hd_view *layout, hd_device *device, location **out,
                                hd_error **err) {
    hd_view view = *layout;
    view.storage = NULL;
    int64_t first, count;
    hd_view_span(&view, &first, &count);
    view.offset -= first;
    size_t bytes = (size_t)count * hd_dtype_size(view.type.dtype);
    int index;
    HD_TRY(add_buffer(p, (hd_plan_buffer){HD_BUFFER_WORKING, device, .bytes = bytes}, &index, err));
    return add_location(p, &view, index, out, err);
}

/* Appends the call, on the inputs and then the outputs in `at`, where an absent input is NULL. */
static hd_status add_step(planner *p, const hd_call *call, const hd_kernel *kernel, location *const at[],
                          hd_error **err) {
    hd_plan *plan = p->plan;
    int count = call->input_count + call->output_count;
    hd_step step = {kernel, *call, .layer = hd_arena_strdup(&plan->arena, p->layer)};
    step.call.is.attrs = hd_attrs_merge(&plan->arena, call->is.attrs, NULL);
    step.call.in = hd_arena_alloc(&plan->arena, (size_t)count, sizeof(hd_view));
    step.buffers = hd_arena_alloc(&plan->arena, (size_t)count + 1, sizeof(int));
    if (!step.layer || !step.call.is.attrs || !step.call.in || !step.buffers ||
        !HD_RESERVE(plan->steps, plan->step_capacity, plan->step_count + 1))
        return hd_fail_memory(err);
    step.call.out = step.call.in + call->input_count;
    step.call.pool = p->context->pool;
    for (int i = 0; i < count; i++) {
        if (!at[i])
            continue;
        step.call.in[i] = at[i]->view;
        step.buffers[i] = at[i]->buffer;
        plan->buffers[at[i]->buffer].last_step = plan->step_count;
    }
    hd_status status = kernel ? hd_call_prepare(&step.call, kernel, err) : HD_OK;
    if (status == HD_OK && step.call.scratch_bytes > 0) {
        hd_plan_buffer scratch = {HD_BUFFER_WORKING, call->backend->device, .bytes = step.call.scratch_bytes};
        step.call.scratch = hd_view_of_type(&HD_TYPE(HD_UINT8, (int64_t)scratch.bytes));
        status = add_buffer(p, scratch, &step.buffers[count], err);
    }
    plan->steps[plan->step_count++] = step;
    return status;
}

/* Copies within one side, or transfers between the two with the strides unchanged. */
static hd_status add_copy(planner *p, location *from, location *to, hd_error **err) {
    hd_view in = from->view, out = to->view;
    const hd_backend *backend = device_of(p, to) ? p->context->backend : p->context->cpu;
    hd_call call = {{&hd_op_copy, NULL}, 1, 1, &in, &out, .backend = backend}, asked = call;
    const hd_kernel *kernel = device_of(p, from) == device_of(p, to) ? backend->choose(backend, &asked) : NULL;
    return add_step(p, &call, kernel, (location *const[]){from, to}, err);
}

static hd_status copy_to_working(planner *p, location *from, const hd_view *layout, hd_device *device,
                                 location **out, hd_error **err) {
    HD_TRY(locate_working(p, layout, device, out, err));
    return add_copy(p, from, *out, err);
}

/* Gives `view` a new reference to its span on the device. All plans share it, under the source's storage. */
static hd_status upload_constant(hd_view *view, hd_device *device, hd_error **err) {
    int64_t span[2];
    hd_view_span(view, &span[0], &span[1]);
    size_t size = hd_dtype_size(view->type.dtype), bytes = (size_t)span[1] * size;
    uint64_t key = hd_hash_bytes((uintptr_t)device + size, span, sizeof span);
    hd_storage *source = view->storage;
    view->offset -= span[0];
    view->storage = hd_storage_recall(source, key);
    if (view->storage)
        return HD_OK;
    HD_TRY(hd_storage_create(device, bytes, &view->storage, err));
    HD_TRY(hd_storage_transfer(view->storage, 0, source, (size_t)span[0] * size, bytes, err));
    hd_storage_remember(source, key, view->storage);
    return HD_OK;
}

/* A constant is brought into shape now, not in every run. */
static hd_status convert_constant(planner *p, const hd_view *source, const hd_view *layout, hd_device *device,
                                  location **out, hd_error **err) {
    hd_tensor *whole, *laid_out;
    HD_TRY(hd_tensor_from_view(source, &whole, err));
    hd_status status = hd_relayout(p->context, whole, layout, &laid_out, err);
    hd_tensor_release(whole);
    HD_TRY(status);
    hd_view view = laid_out->view;
    if (device)
        status = upload_constant(&view, device, err);
    if (status == HD_OK)
        status = locate_fixed(p, &view, out, err);
    if (device)
        hd_storage_release(view.storage);
    hd_tensor_release(laid_out);
    return status;
}

/* Finds or makes a location of the same elements on this device with these strides. */
static hd_status require(planner *p, location *home, const hd_view *layout, hd_device *device, location **out,
                         hd_error **err) {
    location *source = home, *at = home;
    do {
        if (device_of(p, at) != device)
            continue;
        source = *out = at;
        if (hd_same_strides(&at->view, layout))
            return HD_OK;
    } while ((at = at->other));
    if (home->view.storage) {
        HD_TRY(convert_constant(p, &home->view, layout, device, out, err));
    } else {
        *out = source;
        if (device_of(p, source) != device)
            HD_TRY(copy_to_working(p, source, &source->view, device, out, err));
        if (!hd_same_strides(&(*out)->view, layout))
            HD_TRY(copy_to_working(p, *out, layout, device, out, err));
    }
    (*out)->other = home->other;
    home->other = *out;
    return HD_OK;
}

static hd_status require_contiguous(planner *p, location *home, hd_device *device, location **out,
                                    hd_error **err) {
    hd_view layout = hd_view_of_type(&home->view.type);
    return require(p, home, &layout, device, out, err);
}

static hd_status plan_view(planner *p, const hd_node *node, hd_call *call, hd_error **err) {
    location *source = p->where[node->in[0]];
    if (!hd_call_view(call)) {
        HD_TRY(require_contiguous(p, source, device_of(p, source), &source, err));
        call->in[0] = source->view;
        hd_call_view(call);
    }
    return add_location(p, &call->out[0], source->buffer, &p->where[node->out[0]], err);
}

static void note_fallback(hd_plan *plan, const hd_op *op) {
    for (size_t i = 0; i < plan->cpu_fallback_count; i++)
        if (plan->cpu_fallbacks[i] == op->name)
            return;
    plan->cpu_fallbacks[plan->cpu_fallback_count++] = op->name;
}

static hd_status locate_slot(planner *p, hd_slot slot, hd_value value, location **out, hd_error **err) {
    int *buffer = &p->slot_buffers[slot.whole];
    size_t bytes = hd_type_bytes(&p->graph->values[slot.whole].type);
    if (*buffer == 0)
        HD_TRY(
            add_buffer(p, (hd_plan_buffer){HD_BUFFER_WORKING, .bytes = bytes, .has_slots = true}, buffer, err));
    hd_view view = hd_slot_view(p->graph, slot, value);
    return add_location(p, &view, *buffer, out, err);
}

static bool is_among(const location *wanted, const location *at) {
    return (at->buffer == wanted->buffer && at->view.offset == wanted->view.offset &&
            hd_same_strides(&at->view, &wanted->view)) ||
           (at->other && is_among(wanted, at->other));
}

/* Copies the inputs that were not written in their slots. */
static hd_status plan_concat(planner *p, const hd_node *node, hd_error **err) {
    hd_slot slot = p->slots[node->out[0]];
    HD_TRY(locate_slot(p, slot, node->out[0], &p->where[node->out[0]], err));
    for (int i = 0; i < node->input_count; i++) {
        location *home = p->where[node->in[i]], *wanted;
        HD_TRY(locate_slot(p, slot, node->in[i], &wanted, err));
        slot.channel += wanted->view.type.dims[1];
        if (is_among(wanted, home))
            continue;
        HD_TRY(add_copy(p, home, wanted, err));
        wanted->other = home->other;
        home->other = wanted;
    }
    return HD_OK;
}

static bool takes_slices(const hd_call *call, const hd_kernel *kernel) {
    const hd_op *op = call->is.op;
    return kernel->takes_channel_slices &&
           !(hd_fused_head(op) && hd_has_input(call, op->min_inputs + HD_FINISH_RESIDUAL));
}

static hd_status plan_kernel(planner *p, const hd_node *node, hd_call *call, hd_error **err) {
    call->is_planned = true;
    for (int i = 0; i < call->input_count && i < 31; i++)
        call->constant_inputs |= call->in[i].storage ? HD_IN(i) : 0;
    bool needs_host = hd_spans_ranks(node->is.op) || node->is.op == &hd_op_guard;
    const hd_backend *first_choice = needs_host ? p->context->cpu : p->context->backend;
    const hd_kernel *kernel = hd_call_choose(call, first_choice);
    if (!kernel && first_choice != p->context->cpu) {
        kernel = hd_call_choose(call, p->context->cpu);
        note_fallback(p->plan, node->is.op);
    }
    if (!kernel)
        return hd_fail(err, HD_E_UNSUPPORTED, "no kernel runs it on these inputs");
    hd_device *device = call->backend->device;
    location **at =
        hd_arena_alloc(&p->arena, (size_t)node->input_count + (size_t)node->output_count, sizeof *at);
    if (!at)
        return hd_fail_memory(err);
    if (takes_slices(call, kernel) && hd_is_channel_slice(&p->where[node->in[0]]->view))
        call->in[0] = p->where[node->in[0]]->view;
    for (int i = 0; i < node->input_count; i++) {
        hd_device *side = hd_in_set(node->is.op->shape_reads, i) ? NULL : device;
        if (node->in[i] != HD_NONE)
            HD_TRY(require(p, p->where[node->in[i]], &call->in[i], side, &at[i], err));
    }
    for (int i = 0; i < node->output_count; i++) {
        hd_value value = node->out[i];
        if (p->slots[value].whole != HD_NONE && takes_slices(call, kernel))
            HD_TRY(locate_slot(p, p->slots[value], value, &p->where[value], err));
        else
            HD_TRY(locate_working(p, &call->out[i], device, &p->where[value], err));
        at[node->input_count + i] = p->where[value];
    }
    return add_step(p, call, kernel, at, err);
}

static hd_status plan_node(planner *p, const hd_node *node, hd_error **err) {
    p->layer = node->layer;
    if (hd_joins_channels(p->graph, node) && p->slot_buffers[p->slots[node->out[0]].whole])
        return plan_concat(p, node, err);
    hd_call call;
    HD_TRY(hd_graph_call(p->graph, node, &call, err));
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] != HD_NONE)
            call.in[i] = p->where[node->in[i]]->view;
    hd_status status = node->is.op->view ? plan_view(p, node, &call, err) : plan_kernel(p, node, &call, err);
    hd_free(call.in);
    if (node->is.op == &hd_op_guard)
        p->guarded_steps = p->plan->step_count;
    return status;
}

static hd_status locate_sources(planner *p, hd_error **err) {
    const hd_graph *graph = p->graph;
    for (size_t i = 0; i < graph->input_count; i++) {
        hd_value value = graph->inputs[i].value;
        hd_view view = hd_view_of_type(&graph->values[value].type);
        hd_plan_buffer buffer = {HD_BUFFER_BOUND, .bytes = hd_type_bytes(&view.type),
                                 .storage = &p->plan->inputs[i]};
        int index;
        HD_TRY(add_buffer(p, buffer, &index, err));
        HD_TRY(add_location(p, &view, index, &p->where[value], err));
    }
    for (size_t v = 1; v < graph->value_count; v++) {
        const hd_value_info *info = &graph->values[v];
        if (!info->tensor)
            continue;
        hd_device *device = info->tensor->view.storage->device;
        if (device && device != p->context->backend->device)
            return hd_fail(err, HD_E_DEVICE, "a variable is on another context's device");
        HD_TRY(locate_fixed(p, &info->tensor->view, &p->where[v], err));
        if (info->kind == HD_VALUE_VARIABLE)
            p->where[v]->view.storage = NULL;
    }
    return HD_OK;
}

/* The value, contiguous on the device, as the whole of a working buffer that nothing else has claimed. */
static hd_status claim(planner *p, hd_value value, hd_device *device, location **out, hd_error **err) {
    const hd_node *producer = hd_graph_producer(p->graph, value);
    p->layer = producer ? producer->layer : "";
    HD_TRY(require_contiguous(p, p->where[value], device, out, err));
    const hd_plan_buffer *buffer = &p->plan->buffers[(*out)->buffer];
    hd_view layout = hd_view_of_type(&(*out)->view.type);
    if (buffer->kind != HD_BUFFER_WORKING || buffer->storage || buffer->has_slots ||
        buffer->bytes != hd_type_bytes(&layout.type))
        return copy_to_working(p, *out, &layout, device, out, err);
    return HD_OK;
}

static hd_status bind_outputs(planner *p, hd_error **err) {
    for (size_t i = 0; i < p->graph->output_count; i++) {
        location *at;
        HD_TRY(claim(p, p->graph->outputs[i].value, NULL, &at, err));
        p->plan->buffers[at->buffer].kind = HD_BUFFER_BOUND;
        p->plan->buffers[at->buffer].storage = &p->plan->outputs[i];
        p->plan->output_types[i] = at->view.type;
    }
    return HD_OK;
}

/* Whether the step that makes `from` can write it straight into the variable: no later step reads the old
 * value. */
static bool writes_in_place(const planner *p, const location *from, const location *variable) {
    const hd_plan *plan = p->plan;
    size_t made = plan->buffers[from->buffer].first_step;
    const hd_step *step = &plan->steps[made];
    int output = 0;
    while (step->buffers[step->call.input_count + output] != from->buffer)
        output++;
    return made >= p->guarded_steps && variable->view.offset == 0 &&
           plan->buffers[variable->buffer].last_step <= made &&
           hd_step_may_overwrite(step, output, variable->buffer);
}

static hd_status bind_assignments(planner *p, hd_error **err) {
    hd_plan *plan = p->plan;
    const hd_assignment *assignments = p->graph->assignments;
    location **fresh = hd_arena_alloc(&p->arena, p->graph->assignment_count, sizeof *fresh);
    if (!fresh)
        return hd_fail_memory(err);
    /* All new values first, since one may be read from a variable that another replaces. */
    for (size_t i = 0; i < p->graph->assignment_count; i++) {
        hd_storage *target = p->graph->values[assignments[i].variable].tensor->view.storage;
        HD_TRY(claim(p, assignments[i].value, target->device, &fresh[i], err));
        plan->buffers[fresh[i]->buffer].storage = plan->assigned[plan->assigned_count++] = target;
    }
    for (size_t i = 0; i < p->graph->assignment_count; i++) {
        location *variable = p->where[assignments[i].variable];
        if (writes_in_place(p, fresh[i], variable))
            plan->buffers[fresh[i]->buffer].shares = variable->buffer;
        else
            HD_TRY(add_copy(p, fresh[i], variable, err));
    }
    return HD_OK;
}

static hd_status build(planner *p, hd_error **err) {
    hd_plan *plan = p->plan;
    const hd_graph *graph = p->graph;
    p->where = hd_arena_alloc(&p->arena, graph->value_count, sizeof *p->where);
    p->slots = hd_arena_alloc(&p->arena, graph->value_count, sizeof *p->slots);
    p->slot_buffers = hd_arena_alloc(&p->arena, graph->value_count, sizeof *p->slot_buffers);
    plan->inputs = hd_arena_alloc(&plan->arena, graph->input_count, sizeof *plan->inputs);
    plan->outputs = hd_arena_alloc(&plan->arena, graph->output_count, sizeof *plan->outputs);
    plan->output_types = hd_arena_alloc(&plan->arena, graph->output_count, sizeof *plan->output_types);
    plan->assigned = hd_arena_alloc(&plan->arena, graph->assignment_count, sizeof *plan->assigned);
    plan->cpu_fallbacks = hd_arena_alloc(&plan->arena, hd_op_count(), sizeof *plan->cpu_fallbacks);
    if (!p->where || !p->slots || !p->slot_buffers || !plan->inputs || !plan->outputs || !plan->output_types ||
        !plan->assigned || !plan->cpu_fallbacks)
        return hd_fail_memory(err);
    plan->working[HD_ON_DEVICE].device = p->context->backend->device;
    if (!p->context->backend->device)
        hd_find_concat_slots(graph, p->slots);
    int blank;
    HD_TRY(add_buffer(p, (hd_plan_buffer){0}, &blank, err));
    HD_TRY(locate_sources(p, err));
    for (size_t n = 0; n < graph->node_count; n++)
        HD_TRY(hd_within_node(&graph->nodes[n], plan_node(p, &graph->nodes[n], err), err));
    HD_TRY(bind_outputs(p, err));
    HD_TRY(bind_assignments(p, err));
    return hd_plan_memory(plan, err);
}

hd_status hd_plan_create(const hd_graph *graph, hd_plan **out, hd_error **err) {
    planner p = {.plan = hd_alloc(sizeof(hd_plan)), .graph = graph, .context = graph->context, .layer = ""};
    hd_status status = p.plan ? build(&p, err) : hd_fail_memory(err);
    hd_arena_free(&p.arena);
    if (status != HD_OK)
        hd_plan_destroy(p.plan);
    *out = status == HD_OK ? p.plan : NULL;
    return status;
}

void hd_plan_destroy(hd_plan *plan) {
    if (!plan)
        return;
    for (size_t i = 0; i < plan->step_count; i++)
        hd_call_release(&plan->steps[i].call, plan->steps[i].kernel);
    for (size_t i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i].kind == HD_BUFFER_FIXED)
            hd_storage_release(plan->buffers[i].storage);
    hd_free(plan->steps);
    hd_free(plan->buffers);
    hd_arena_free(&plan->arena);
    hd_free(plan);
}

static hd_status transfer(const hd_view *to, const hd_view *from, hd_error **err) {
    int64_t to_first, from_first, count;
    hd_view_span(to, &to_first, &count);
    hd_view_span(from, &from_first, &count);
    size_t size = hd_dtype_size(to->type.dtype);
    return hd_storage_transfer(to->storage, (size_t)to_first * size, from->storage, (size_t)from_first * size,
                               (size_t)count * size, err);
}

hd_status hd_plan_run(const hd_plan *plan, double seconds[], hd_error **err) {
    for (size_t i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i].kind == HD_BUFFER_FIXED)
            HD_TRY(hd_storage_fetch(plan->buffers[i].storage, err));
    for (size_t i = 0; i < plan->assigned_count; i++)
        plan->assigned[i]->version++;
    for (size_t i = 0; i < plan->step_count; i++) {
        const hd_step *step = &plan->steps[i];
        double start = seconds ? hd_now() : 0;
        hd_status status = step->kernel ? hd_call_run(&step->call, step->kernel, err)
                                        : transfer(&step->call.out[0], &step->call.in[0], err);
        hd_gpu *gpu = seconds ? hd_gpu_of(step->call.backend) : NULL;
        if (gpu && status == HD_OK)
            status = hd_gpu_wait(gpu, err); /* a launch only queues the work */
        if (status != HD_OK)
            return hd_within_node(&(hd_node){.is = step->call.is, .layer = step->layer}, status, err);
        double took = seconds ? hd_now() - start : 0;
        if (seconds && took < seconds[i])
            seconds[i] = took;
    }
    return HD_OK;
}
