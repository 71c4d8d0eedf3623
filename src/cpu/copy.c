/* Moving elements between layouts. */
#include <string.h>

#include "cpu/loops.h"
#include "ops/check.h"

typedef struct copy_job {
    const hd_micro *micro;
    char *to;
    const char *from;
    int64_t size; /* of an element */
    const hd_loops *loops;
} copy_job;

/* Inlined for each size, so that an element is one move. */
static inline __attribute__((always_inline)) void copy_row(char *to, int64_t to_step, const char *from,
                                                           int64_t from_step, int64_t count, int64_t size) {
    for (int64_t j = 0; j < count; j++)
        memcpy(to + j * to_step * size, from + j * from_step * size, (size_t)size);
}

static void copy_block(void *argument, const int64_t offsets[], int64_t rows, int64_t columns) {
    const copy_job *job = argument;
    const int64_t *row = job->loops->steps[job->loops->rank - 2],
                  *column = job->loops->steps[job->loops->rank - 1], size = job->size;
    for (int64_t i = 0; i < rows; i++) {
        char *to = job->to + (offsets[0] + i * row[0]) * size;
        const char *from = job->from + (offsets[1] + i * row[1]) * size;
        if (size == sizeof(float) && column[0] == 1) {
            job->micro->copy_block((float *)to, row[0], (const float *)from, row[1], column[1], rows, columns);
            return;
        }
        if (column[0] == 1 && column[1] == 1)
            memcpy(to, from, (size_t)(columns * size));
        else if (size == 1)
            copy_row(to, column[0], from, column[1], columns, 1);
        else if (size == 2)
            copy_row(to, column[0], from, column[1], columns, 2);
        else if (size == 4)
            copy_row(to, column[0], from, column[1], columns, 4);
        else
            copy_row(to, column[0], from, column[1], columns, 8);
    }
}

static void swap_axes(hd_loops *loops, int a, int b) {
    const hd_loops before = *loops;
    loops->sizes[a] = before.sizes[b];
    loops->sizes[b] = before.sizes[a];
    memcpy(loops->steps[a], before.steps[b], sizeof loops->steps[a]);
    memcpy(loops->steps[b], before.steps[a], sizeof loops->steps[b]);
}

static void copy_view(const hd_call *call, const hd_view *to, const hd_view *from) {
    enum { TRANSPOSED_COLUMNS = 128 }; /* source lines that stay in L1 until all their elements are used */
    if (hd_type_count(&to->type) == 0)
        return;
    hd_loops loops = hd_loops_over((const hd_view[]){*to, *from}, 2);
    int last = loops.rank - 1;
    bool transposes = false;
    for (int axis = 0; axis < last && !transposes && loops.steps[last][1] > 1; axis++) {
        transposes = loops.steps[axis][1] == 1;
        if (transposes)
            swap_axes(&loops, axis, last - 1);
    }
    copy_job job = {hd_micro_of(call), hd_view_data(to), hd_view_data(from),
                    (int64_t)hd_dtype_size(to->type.dtype), &loops};
    hd_loops_run(&loops, call->pool, transposes ? TRANSPOSED_COLUMNS : HD_GRAIN, copy_block, &job);
}

static hd_status run_copy(const hd_call *call, hd_error **err) {
    (void)err;
    copy_view(call, &call->out[0], &call->in[0]);
    return HD_OK;
}

static hd_status run_concat(const hd_call *call, hd_error **err) {
    (void)err;
    hd_view part = call->out[0];
    int axis = hd_axis_attr(&call->is, part.type.rank);
    for (int i = 0; i < call->input_count; i++) {
        part.type = call->in[i].type;
        copy_view(call, &part, &call->in[i]);
        part.offset += part.type.dims[axis] * part.strides[axis];
    }
    return HD_OK;
}

static void clear_bytes(void *bytes, int64_t first, int64_t end, int worker) {
    (void)worker;
    memset((char *)bytes + first, 0, (size_t)(end - first));
}

static hd_status run_slice_grad(const hd_call *call, hd_error **err) {
    (void)err;
    const hd_view *dx = &call->out[0];
    const hd_view part = hd_slice_grad_window(call);
    hd_parallel_ranges(hd_type_count(&dx->type) > HD_GRAIN ? call->pool : NULL,
                       (int64_t)hd_type_bytes(&dx->type), 1, clear_bytes, hd_view_data(dx));
    copy_view(call, &part, &call->in[0]);
    return HD_OK;
}

const hd_kernel *hd_choose_copy(hd_call *call) {
    static const hd_kernel copy = {"copy", .run = run_copy}, concat = {"copy", .run = run_concat},
                           slice_grad = {"copy", .run = run_slice_grad};
    if (call->is.op == &hd_op_copy)
        return &copy;
    if (call->is.op == &hd_op_concat) {
        hd_set_order_like(&call->out[0], hd_largest_input(call));
        return &concat;
    }
    if (call->is.op != &hd_op_slice_grad)
        return NULL;
    hd_set_order_like(&call->out[0], &call->in[0]);
    for (int i = 1; i < call->input_count; i++)
        hd_set_contiguous(&call->in[i]);
    return &slice_grad;
}
