/* Copy, and the operators that only put elements in other places. */
#include "gpu/kernels/copy.h"

#include <stdlib.h>

#include "gpu/ops/ops.h"
#include "gpu/ops/walk.h"
#include "ops/check.h"

enum { TO, FROM, WIDEST = 16 };

typedef struct copying {
    hd_gpu_walk walk;
    hd_gpu_arg ends[2];
    int64_t bytes; /* in an element */
} copying;

/* Makes one element of each two that are adjacent and aligned on both sides, for as long as it can. */
static void widen(copying *c) {
    struct hd_gpu_axis *axes = c->walk.axes;
    for (; c->bytes < WIDEST && c->walk.rank > 0 && axes[0].size % 2 == 0; c->bytes *= 2) {
        for (int end = TO; end <= FROM; end++) {
            bool pairs = axes[0].strides[end] == 1 && c->ends[end].offset % (2 * c->bytes) == 0;
            for (int i = 1; i < c->walk.rank; i++)
                pairs &= axes[i].strides[end] % 2 == 0;
            if (!pairs)
                return;
        }
        axes[0].size /= 2;
        for (int i = 1; i < c->walk.rank; i++) {
            axes[i].strides[TO] /= 2;
            axes[i].strides[FROM] /= 2;
        }
    }
}

static hd_copy_axes axes_of(const hd_gpu_walk *walk) {
    return (hd_copy_axes){hd_gpu_radix(walk), hd_gpu_steps(walk, TO), hd_gpu_steps(walk, FROM)};
}

static void copy_strided(hd_gpu_job *job, copying c) {
    widen(&c);
    hd_gpu_walk inner = {0}, outer = {0};
    for (int i = 0; i < c.walk.rank; i++)
        hd_gpu_walk_add(i < HD_DIGITS ? &inner : &outer, c.walk.axes[i]);
    int64_t inner_count = hd_gpu_walk_count(&inner);
    hd_copy_args args = {(int32_t)hd_gpu_walk_count(&c.walk), (int32_t)c.bytes, (int32_t)inner_count,
                         hd_gpu_divider(inner_count),         axes_of(&inner),  axes_of(&outer)};
    HD_GPU_RUN(job, "copy", "copy_strided", hd_gpu_each(args.count), c.ends[TO], c.ends[FROM],
               HD_GPU_VALUE(args));
}

/* Whether it is a transposition whose tiles would be mostly full. If so it is done. */
static bool copy_turned(hd_gpu_job *job, const copying *c) {
    const struct hd_gpu_axis *rows = &c->walk.axes[0], *columns = NULL;
    hd_gpu_walk matrices = {0};
    for (int i = 1; i < c->walk.rank; i++)
        if (!columns && c->walk.axes[i].strides[FROM] == 1)
            columns = &c->walk.axes[i];
        else
            hd_gpu_walk_add(&matrices, c->walk.axes[i]);
    if (c->bytes != sizeof(int32_t) || !columns || rows->strides[TO] != 1 || matrices.rank > HD_DIGITS ||
        hd_min(rows->size, columns->size) < HD_TURN_TILE / 2)
        return false;
    hd_turn_args args = {(int32_t)rows->size, (int32_t)columns->size, (int32_t)rows->strides[FROM],
                         (int32_t)columns->strides[TO], axes_of(&matrices)};
    int64_t tiles = hd_ceil_div(args.rows, HD_TURN_TILE) * hd_ceil_div(args.columns, HD_TURN_TILE);
    hd_gpu_grid grid = {tiles * hd_gpu_walk_count(&matrices), 1, 1, HD_BLOCK};
    HD_GPU_RUN(job, "copy", "copy_turned", grid, c->ends[TO], c->ends[FROM], HD_GPU_VALUE(args));
    return true;
}

/* The axis to cut in two if one launch cannot do it all; else -1. */
static int axis_to_cut(const hd_gpu_walk *walk) {
    int widest = walk->rank - 1;
    int64_t span = 0, most = 0;
    for (int i = 0; i < walk->rank; i++) {
        const struct hd_gpu_axis *axis = &walk->axes[i];
        int64_t reach = (axis->size - 1) * hd_max(llabs(axis->strides[TO]), llabs(axis->strides[FROM]));
        span += reach;
        widest = reach > most ? i : widest;
        most = hd_max(most, reach);
    }
    return span >= HD_GPU_MOST_ELEMENTS ? widest : walk->rank > 2 * HD_DIGITS ? walk->rank - 1 : -1;
}

static void copy_walk(hd_gpu_job *job, const copying *c) {
    int cut = axis_to_cut(&c->walk);
    if (cut < 0 && !copy_turned(job, c))
        copy_strided(job, *c);
    for (int half = 0; cut >= 0 && half < 2; half++) {
        copying part = {.ends = {c->ends[TO], c->ends[FROM]}, .bytes = c->bytes};
        for (int i = 0; i < c->walk.rank; i++) {
            struct hd_gpu_axis axis = c->walk.axes[i];
            for (int end = TO; i == cut && half && end <= FROM; end++)
                part.ends[end].offset += axis.size / 2 * axis.strides[end] * c->bytes;
            axis.size = i == cut ? (axis.size + half) / 2 : axis.size;
            hd_gpu_walk_add(&part.walk, axis);
        }
        copy_walk(job, &part);
    }
}

void hd_gpu_copy_view(hd_gpu_job *job, const hd_view *to, const hd_view *from) {
    copying c = {.ends = {hd_gpu_view(to), hd_gpu_view(from)}, .bytes = (int64_t)hd_dtype_size(to->type.dtype)};
    hd_gpu_walk_views(&c.walk, (const hd_view *[]){to, from}, 2, HD_ALL_AXES);
    if (hd_type_count(&to->type) > 0)
        copy_walk(job, &c);
}

static void copy(hd_gpu_job *job) {
    hd_gpu_copy_view(job, &job->call->out[0], &job->call->in[0]);
}

static void concatenate(hd_gpu_job *job) {
    const hd_call *call = job->call;
    hd_view part = call->out[0];
    int axis = hd_axis_attr(&call->is, part.type.rank);
    for (int i = 0; i < call->input_count; i++) {
        part.type = call->in[i].type;
        hd_gpu_copy_view(job, &part, &call->in[i]);
        part.offset += part.type.dims[axis] * part.strides[axis];
    }
}

static void unslice(hd_gpu_job *job) {
    const hd_call *call = job->call;
    const hd_view window = hd_slice_grad_window(call);
    hd_gpu_clear(job, &call->out[0]);
    hd_gpu_copy_view(job, &window, &call->in[0]);
}

HD_GPU_KERNEL(copying_kernel, "copy", copy)
HD_GPU_KERNEL(concat_kernel, "concat", concatenate)
HD_GPU_KERNEL(slice_grad_kernel, "slice gradient", unslice)

const hd_kernel *hd_gpu_choose_copy(hd_call *call) {
    const hd_op *op = call->is.op;
    if (op == &hd_op_copy)
        return &copying_kernel;
    if (op != &hd_op_concat && op != &hd_op_slice_grad)
        return NULL;
    hd_set_order_like(&call->out[0], op == &hd_op_concat ? hd_largest_input(call) : &call->in[0]);
    return op == &hd_op_concat ? &concat_kernel : &slice_grad_kernel;
}
