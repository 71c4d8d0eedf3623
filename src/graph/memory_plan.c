/* Lays a plan's working buffers out in one block for each side, so that those that live at once never overlap.
 */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/random.h"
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

/* The buffers that have their places form a treap by offset, and then by time. A search passes over each branch
 * that lives at another time, so a long chain of layers does not take quadratic time. */
typedef struct placed {
    hd_plan_buffer *buffer;
    struct placed *sides[2];
    uint64_t priority;
    size_t first_step, last_step; /* of the whole branch */
} placed;

static int larger_first(const void *left, const void *right) {
    const hd_plan_buffer *a = ((const placed *)left)->buffer, *b = ((const placed *)right)->buffer;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a < b ? -1 : 1;
}

static void note_life(placed *branch) {
    branch->first_step = branch->buffer->first_step;
    branch->last_step = branch->buffer->last_step;
    for (int side = 0; side < 2; side++) {
        const placed *child = branch->sides[side];
        if (child && child->first_step < branch->first_step)
            branch->first_step = child->first_step;
        if (child && child->last_step > branch->last_step)
            branch->last_step = child->last_step;
    }
}

/* Gives the new root. */
static placed *insert(placed *root, placed *added) {
    if (!root) {
        note_life(added);
        return added;
    }
    const hd_plan_buffer *a = added->buffer, *b = root->buffer;
    int side = a->offset != b->offset ? a->offset > b->offset : a->first_step > b->first_step;
    placed *child = root->sides[side] = insert(root->sides[side], added);
    if (child->priority > root->priority) {
        root->sides[side] = child->sides[!side];
        child->sides[!side] = root;
        note_life(root);
        root = child;
    }
    note_life(root);
    return root;
}

/* Moves *offset past those that are in the buffer's way, lowest first. Gives whether a gap has been found. */
static bool find_gap(const placed *branch, const hd_plan_buffer *buffer, int64_t bytes, int64_t *offset) {
    for (; branch && branch->first_step <= buffer->last_step && buffer->first_step <= branch->last_step;
         branch = branch->sides[1]) {
        const hd_plan_buffer *other = branch->buffer;
        if (find_gap(branch->sides[0], buffer, bytes, offset) || (int64_t)other->offset - *offset >= bytes)
            return true;
        if (other->device == buffer->device && other->first_step <= buffer->last_step &&
            buffer->first_step <= other->last_step)
            *offset = hd_max(*offset, hd_round_up((int64_t)(other->offset + other->bytes), HD_ALIGNMENT));
    }
    return false;
}

/* Gives the buffer the lowest offset that is free while it lives. */
static hd_status place(hd_plan *plan, const placed *others, hd_plan_buffer *buffer, hd_error **err) {
    int64_t offset = 0, bytes = hd_round_up((int64_t)buffer->bytes, HD_ALIGNMENT), end;
    find_gap(others, buffer, bytes, &offset);
    if (!hd_checked_add(offset, bytes, &end) || end > INT64_MAX / 2)
        return hd_fail_memory(err);
    buffer->offset = (size_t)offset;
    hd_storage *block = &plan->working[buffer->device ? HD_ON_DEVICE : HD_ON_HOST];
    block->bytes = (size_t)hd_max((int64_t)block->bytes, end);
    return HD_OK;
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
    placed *buffers = hd_alloc_array(plan->buffer_count, sizeof *buffers), *root = NULL;
    if (!buffers)
        return hd_fail_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < plan->buffer_count; i++)
        if (is_free_standing(&plan->buffers[i]))
            buffers[count++] = (placed){&plan->buffers[i], .priority = hd_mix(i)};
    qsort(buffers, count, sizeof *buffers, larger_first);
    hd_status status = HD_OK;
    for (size_t i = 0; i < count && status == HD_OK; i++) {
        status = place(plan, root, buffers[i].buffer, err);
        root = insert(root, &buffers[i]);
    }
    hd_free(buffers);
    for (size_t s = 0; s < plan->step_count && status == HD_OK; s++) {
        hd_step *step = &plan->steps[s];
        int views = step->call.input_count + step->call.output_count;
        for (int i = 0; i < views; i++)
            bind_view(plan, &step->call.in[i], step->buffers[i]);
        bind_view(plan, &step->call.scratch, step->buffers[views]);
    }
    return status;
}
