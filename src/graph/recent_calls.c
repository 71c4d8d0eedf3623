#include "graph/recent_calls.h"

#include <string.h>

#include "base/random.h"

hd_recent_call *hd_recent_entry(hd_recent_call table[], hd_operation is, hd_tensor *const in[], int input_count,
                                int output_count) {
    if (!table || is.attrs || !(is.op->flags & HD_OP_ELEMENTWISE) || is.op->shape_reads ||
        input_count > HD_RECENT_INPUTS || output_count != 1)
        return NULL;
    uint64_t hash = (uintptr_t)is.op;
    for (int i = 0; i < input_count; i++) {
        if (!in[i] || in[i]->view.storage->device || in[i]->view.storage->twin_is_ahead)
            return NULL;
        const hd_view *view = &in[i]->view;
        hash = hash * 31 + (uint64_t)view->type.dtype;
        for (int axis = 0; axis < view->type.rank; axis++)
            hash = (hash * 31 + (uint64_t)view->type.dims[axis]) * 31 + (uint64_t)view->strides[axis];
    }
    return &table[hd_mix(hash) % HD_RECENT_CALLS];
}

static bool has_same_layout(const hd_view *a, const hd_view *b) {
    if (a->type.dtype != b->type.dtype || a->type.rank != b->type.rank)
        return false;
    for (int axis = 0; axis < a->type.rank; axis++)
        if (a->type.dims[axis] != b->type.dims[axis] || a->strides[axis] != b->strides[axis])
            return false;
    return true;
}

bool hd_recent_recall(hd_recent_call *entry, const hd_op *op, hd_tensor *const in[], int input_count) {
    if (entry->call.is.op != op || entry->call.input_count != input_count)
        return false;
    for (int i = 0; i < input_count; i++) {
        if (!has_same_layout(&entry->views[i], &in[i]->view))
            return false;
        entry->views[i].storage = in[i]->view.storage;
        entry->views[i].offset = in[i]->view.offset;
    }
    return true;
}

void hd_recent_remember(hd_recent_call *entry, const hd_call *call, const hd_kernel *kernel) {
    if (kernel->prepare)
        return;
    int inputs = call->input_count;
    memcpy(entry->views, call->in, (size_t)inputs * sizeof *entry->views);
    entry->views[inputs] = call->out[0];
    entry->call = (hd_call){call->is, inputs, 1, entry->views, entry->views + inputs, .backend = call->backend};
    entry->kernel = kernel;
}
