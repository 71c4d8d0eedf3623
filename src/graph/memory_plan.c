/* Lays a plan's working buffers out in one block for each side, so that those that live at once never overlap.
 */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "graph/occupancy.h"
#include "graph/plan.h"

bool hd_step_may_overwrite(const hd_step *step, int output, int buffer) {
    const hd_call *call = &step->call;
    const hd_view *out = &call->out[output];
    for (int i = 0; i < call->input_count; i++) {
        const hd_view *in = &call->in[i];
        bool element_for_element = (call->is.op->flags & (HD_OP_ELEMENTWISE | HD_OP_UPDATE)) &&
                                   hd_same_type(&in->type, &out->type) && in->offset == 0 &&
                                   hd_same_strides(in, out);
        if (step->buffers[i] == buffer && !element_for_element)
            return false;
    }
    return true;
}

static hd_plan_buffer *owner(const hd_plan *plan, int buffer) {
    while (plan->buffers[buffer].shares)
        buffer = plan->buffers[buffer].shares;
    return &plan->buffers[buffer];
}

static bool is_free_standing(const hd_plan_buffer *buffer) {
    return buffer->kind == HD_BUFFER_WORKING && !buffer->shares;
}

/* Lets an element-wise step write over an input that it is the last to read. */
static void reuse_inputs(hd_plan *plan, size_t at) {
    const hd_step *step = &plan->steps[at];
    hd_plan_buffer *result = &plan->buffers[step->buffers[step->call.input_count]];
    for (int i = 0; i < step->call.input_count && is_free_standing(result) && !result->has_slots; i++) {
        hd_plan_buffer *source = owner(plan, step->buffers[i]);
        if (source->kind == HD_BUFFER_WORKING && source->last_step == at && source->bytes == result->bytes &&
            hd_step_may_overwrite(step, 0, step->buffers[i])) {
            result->shares = (int)(source - plan->buffers);
            source->last_step = result->last_step;
        }
    }
}

static int larger_first(const void *left, const void *right) {
    const hd_plan_buffer *a = *(hd_plan_buffer *const *)left, *b = *(hd_plan_buffer *const *)right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a < b ? -1 : 1;
}

/* Gives the buffer the lowest offset that is free while it lives. */
static bool place(hd_storage *block, hd_occupancy *taken, hd_plan_buffer *buffer) {
    int64_t bytes = hd_round_up((int64_t)buffer->bytes, HD_ALIGNMENT), end;
    int64_t offset = hd_occupancy_find(taken, buffer->first_step, buffer->last_step, bytes);
    if (!hd_checked_add(offset, bytes, &end) || end > INT64_MAX / 2)
        return false;
    buffer->offset = (size_t)offset;
    block->bytes = (size_t)hd_max((int64_t)block->bytes, end);
    return hd_occupancy_take(taken, buffer->first_step, buffer->last_step, offset, bytes);
}

static bool place_all(hd_plan *plan, hd_arena *arena) {
    hd_plan_buffer **buffers = hd_arena_alloc(arena, plan->buffer_count, sizeof *buffers);
    if (!buffers)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < plan->buffer_count; i++)
        if (is_free_standing(&plan->buffers[i]))
            buffers[count++] = &plan->buffers[i];
    qsort(buffers, count, sizeof *buffers, larger_first);
    hd_occupancy *taken[HD_COUNT(plan->working)] = {0};
    for (size_t i = 0; i < count; i++) {
        int side = buffers[i]->device ? HD_ON_DEVICE : HD_ON_HOST;
        if (!taken[side] && !(taken[side] = hd_occupancy_create(arena, plan->step_count)))
            return false;
        if (!place(&plan->working[side], taken[side], buffers[i]))
            return false;
    }
    return true;
}

static void bind_view(hd_plan *plan, hd_view *view, int index) {
    if (index == 0)
        return;
    const hd_plan_buffer *buffer = owner(plan, index);
    view->storage = buffer->storage;
    if (buffer->kind == HD_BUFFER_BOUND)
        view->storage->bytes = buffer->bytes;
    if (buffer->kind == HD_BUFFER_WORKING) {
        view->storage = &plan->working[buffer->device ? HD_ON_DEVICE : HD_ON_HOST];
        view->offset += (int64_t)(buffer->offset / hd_dtype_size(view->type.dtype));
    }
}

hd_status hd_plan_memory(hd_plan *plan, hd_error **err) {
    for (size_t i = 0; i < plan->step_count; i++)
        reuse_inputs(plan, i);
    hd_arena arena = {0};
    hd_status status = place_all(plan, &arena) ? HD_OK : hd_fail_memory(err);
    hd_arena_free(&arena);
    for (size_t s = 0; s < plan->step_count && status == HD_OK; s++) {
        hd_step *step = &plan->steps[s];
        int views = step->call.input_count + step->call.output_count;
        for (int i = 0; i < views; i++)
            bind_view(plan, &step->call.in[i], step->buffers[i]);
        bind_view(plan, &step->call.scratch, step->buffers[views]);
    }
    return status;
}
