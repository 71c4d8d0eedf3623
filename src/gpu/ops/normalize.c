/* Batch norm, group norm (and so layer and instance norm), and FusedScale. */
#include "ops/normalize.h"

#include "gpu/kernels/normalize.h"
#include "gpu/ops/conv.h"
#include "gpu/ops/fold.h"
#include "gpu/ops/ops.h"

/* A dense tensor as samples x channels x places. `groups` is 0 for batch norm. */
typedef struct geometry {
    int64_t samples, channels, places, groups, channel_stride, place_stride;
} geometry;

static geometry geometry_of(const hd_view *x, int64_t groups) {
    geometry g = {x->type.dims[0], x->type.dims[1], hd_dims_product(&x->type, 2, x->type.rank),
                  .groups = groups};
    g.channel_stride = hd_is_channel_last(x) ? 1 : g.places;
    g.place_stride = hd_is_channel_last(x) ? g.channels : 1;
    return g;
}

static hd_norm_args arguments_of(const geometry *g, double epsilon) {
    int64_t sample = g->channels * g->places;
    return (hd_norm_args){.count = (int32_t)(g->samples * sample),
                          .channels = (int32_t)g->channels,
                          .moments_a_sample = (int32_t)g->groups,
                          .by_channel_stride = hd_gpu_divider(g->channel_stride),
                          .by_channels = hd_gpu_divider(g->channels),
                          .by_sample = hd_gpu_divider(sample),
                          .by_group = hd_gpu_divider(g->groups ? g->channels / g->groups : 1),
                          .epsilon = (float)epsilon,
                          .share = 1 / (float)(g->groups ? sample / g->groups : g->samples * g->places)};
}

static hd_gpu_folding fold_to_channels(const geometry *g) {
    hd_gpu_walk kept = {0}, folded = {0};
    HD_WALK_ADD(&kept, g->channels, g->channel_stride, 1);
    HD_WALK_ADD(&folded, g->places, g->place_stride);
    HD_WALK_ADD(&folded, g->samples, g->channels * g->places);
    return hd_gpu_plan_fold(&kept, &folded, true);
}

static hd_gpu_folding fold_to_moments(const geometry *g) {
    if (!g->groups)
        return fold_to_channels(g);
    int64_t members = g->channels / g->groups;
    hd_gpu_walk kept = {0}, folded = {0};
    HD_WALK_ADD(&kept, g->groups, members * g->channel_stride, 1);
    HD_WALK_ADD(&kept, g->samples, g->channels * g->places, g->groups);
    struct hd_gpu_axis axes[] = {{members, {g->channel_stride}}, {g->places, {g->place_stride}}};
    hd_gpu_walk_add(&folded, axes[g->channel_stride > 1]);
    hd_gpu_walk_add(&folded, axes[g->channel_stride == 1]);
    return hd_gpu_plan_fold(&kept, &folded, true);
}

/* A float for each item of a fold, twice over. */
typedef struct pair {
    hd_gpu_arg first, second;
} pair;

typedef struct norm {
    geometry g;
    hd_norm_args args;
    /* With quads, channel_norm.cl runs `quads`, and `fold` has its parts so that they can be joined as floats.
     */
    bool has_quads;
    hd_gpu_folding fold, quads;
    hd_gpu_arg x, scale, dy, gate, offset;
    pair moments;
} norm;

#define NORM_ARGS(n) (n)->x, (n)->scale, (n)->moments.first, (n)->moments.second
#define QUAD_ARGS(n) NORM_ARGS(n), HD_GPU_VALUE((n)->args), HD_GPU_VALUE((n)->quads.fold)
#define UPSTREAM_ARGS(n) (n)->dy, (n)->gate, (n)->offset

/* A plan moves its buffers only by multiples of a quad, so a rehearsal gets the same answer. */
static bool all_begin_on_quads(const hd_call *call) {
    bool aligned = true;
    for (int i = 0; i < call->input_count; i++)
        aligned &= call->in[i].offset % 4 == 0;
    for (int i = 0; i < call->output_count; i++)
        aligned &= call->out[i].offset % 4 == 0;
    return aligned;
}

/* Batch norm is given its moments, as inputs 3 and 4. The scale follows X. */
static norm norm_of(const hd_gpu_job *job, int x) {
    const hd_operation *is = &job->call->is;
    const hd_attr *groups = hd_attr_of(is, "num_groups"), *epsilon = hd_attr_of(is, "epsilon");
    geometry g = geometry_of(&job->call->in[x], groups ? groups->integer : 0);
    norm n = {g,
              arguments_of(&g, epsilon ? epsilon->real : 0),
              .fold = fold_to_moments(&g),
              .x = hd_gpu_in(job, x),
              .scale = hd_gpu_in(job, x + 1),
              .moments = {hd_gpu_in(job, 3), hd_gpu_in(job, 4)}};
    n.has_quads = g.channel_stride == 1 && g.channels % 4 == 0 && g.groups % g.channels == 0 &&
                  all_begin_on_quads(job->call);
    if (n.has_quads) {
        n.quads =
            fold_to_moments(&(geometry){g.samples, g.channels / 4, g.places, g.groups / 4, 1, g.channels / 4});
        n.fold.grid.y = n.quads.grid.y;
        n.fold.fold.part_size = n.quads.fold.part_size;
    }
    return n;
}

enum { NO_OUTPUT = 8 };

/* The output, or else scratch. */
static hd_gpu_arg room_for(hd_gpu_job *job, int output, const hd_gpu_folding *f) {
    return output < job->call->output_count ? hd_gpu_out(job, output)
                                            : hd_gpu_scratch(job, f->fold.kept, sizeof(float));
}

static pair room_for_pair(hd_gpu_job *job, int first_output, const hd_gpu_folding *f) {
    hd_gpu_arg first = room_for(job, first_output, f);
    return (pair){first, room_for(job, first_output + 1, f)};
}

static pair parts_for(hd_gpu_job *job, const hd_gpu_folding *f, pair results) {
    hd_gpu_arg first = hd_gpu_parts_for(job, f, results.first, sizeof(float));
    return (pair){first, hd_gpu_parts_for(job, f, results.second, sizeof(float))};
}

static void find_moments(hd_gpu_job *job, norm *n, int first_output) {
    const hd_gpu_folding *f = &n->fold;
    n->moments = room_for_pair(job, first_output, f);
    pair parts = parts_for(job, f, n->moments);
    if (n->has_quads)
        HD_GPU_RUN(job, "channel_norm", "moments_of_quads", n->quads.grid, parts.first, parts.second, n->x,
                   HD_GPU_VALUE(n->quads.fold));
    else
        HD_GPU_RUN(job, "normalize", "find_moments", f->grid, parts.first, parts.second, n->x,
                   HD_GPU_VALUE(f->fold));
    if (f->grid.y > 1) {
        hd_gpu_folding joining = hd_gpu_plan_joining(f);
        HD_GPU_RUN(job, "normalize", "join_moments", joining.grid, n->moments.first, n->moments.second,
                   parts.first, parts.second, HD_GPU_VALUE(joining.fold), HD_GPU_VALUE(f->fold.size),
                   HD_GPU_VALUE(f->fold.part_size));
    }
}

static void batch_moments(hd_gpu_job *job) {
    norm n = norm_of(job, 0);
    find_moments(job, &n, 0);
}

static void normalize(hd_gpu_job *job) {
    norm n = norm_of(job, 0);
    if (n.g.groups)
        find_moments(job, &n, NO_OUTPUT);
    if (n.has_quads)
        HD_GPU_RUN(job, "channel_norm", "normalize_quads", n.quads.grid, hd_gpu_out(job, 0), hd_gpu_in(job, 2),
                   QUAD_ARGS(&n));
    else
        HD_GPU_RUN(job, "normalize", "normalize_forward", hd_gpu_each(n.args.count), hd_gpu_out(job, 0),
                   NORM_ARGS(&n), hd_gpu_in(job, 2), HD_GPU_VALUE(n.args));
}

/* The sums of dY z and of dY, which by channel are the gradients of the scale and the bias. */
static pair sum_gradients(hd_gpu_job *job, const norm *n, const hd_gpu_folding *f, int first_output,
                          int32_t is_scaled) {
    pair sums = room_for_pair(job, first_output, f), parts = parts_for(job, f, sums);
    if (n->has_quads)
        HD_GPU_RUN(job, "channel_norm", "sums_of_quads", n->quads.grid, parts.first, parts.second,
                   UPSTREAM_ARGS(n), QUAD_ARGS(n));
    else
        HD_GPU_RUN(job, "normalize", "normalize_sums", f->grid, parts.first, parts.second, NORM_ARGS(n),
                   UPSTREAM_ARGS(n), HD_GPU_VALUE(n->args), HD_GPU_VALUE(f->fold), HD_GPU_VALUE(is_scaled));
    hd_gpu_join_parts(job, f, sums.first, parts.first, HD_FOLD_SUM);
    hd_gpu_join_parts(job, f, sums.second, parts.second, HD_FOLD_SUM);
    return sums;
}

/* Instance norm's sums are by sample and channel, so those by channel need no second pass over the images. */
static void sum_over_samples(hd_gpu_job *job, const geometry *g, pair sums) {
    hd_gpu_folding f = fold_to_channels(&(geometry){g->samples, g->channels, 1, 0, 1, g->channels});
    for (int i = 1; i < job->call->output_count; i++)
        hd_gpu_fold(job, &f, hd_gpu_out(job, i), i == 1 ? sums.first : sums.second, HD_FOLD_SUM);
}

static void normalize_backward(hd_gpu_job *job) {
    bool has_groups = job->call->is.op == &hd_op_group_normalize_grad;
    norm n = norm_of(job, !has_groups);
    n.dy = hd_gpu_in(job, has_groups ? 2 : 0);
    n.gate = hd_gpu_in(job, 5);
    n.offset = hd_gpu_in(job, 6);
    if (has_groups)
        find_moments(job, &n, NO_OUTPUT);
    int32_t mixes_channels = has_groups && n.g.groups < n.g.channels; /* whose scales then go into the sums */
    pair sums = sum_gradients(job, &n, &n.fold, has_groups ? NO_OUTPUT : 1, mixes_channels);
    if (n.has_quads)
        HD_GPU_RUN(job, "channel_norm", "backward_quads", n.quads.grid, hd_gpu_out(job, 0), sums.first,
                   sums.second, UPSTREAM_ARGS(&n), QUAD_ARGS(&n));
    else
        HD_GPU_RUN(job, "normalize", "normalize_backward", hd_gpu_each(n.args.count), hd_gpu_out(job, 0),
                   sums.first, sums.second, NORM_ARGS(&n), UPSTREAM_ARGS(&n), HD_GPU_VALUE(n.args),
                   HD_GPU_VALUE(mixes_channels));
    if (mixes_channels && job->call->output_count > 1) {
        hd_gpu_folding by_channel = fold_to_channels(&n.g);
        sum_gradients(job, &n, &by_channel, 1, false);
    } else if (has_groups) {
        sum_over_samples(job, &n.g, sums);
    }
}

void hd_gpu_apply_finish(hd_gpu_job *job, const hd_view *y, hd_gpu_arg x, hd_gpu_finish finish) {
    geometry g = geometry_of(y, 0);
    hd_norm_args args = arguments_of(&g, 0);
    args.low = finish.low;
    args.high = finish.high;
    bool has_quads = g.channel_stride == 1 && g.channels % 4 == 0 && hd_gpu_is_aligned(hd_gpu_view(y)) &&
                     hd_gpu_is_aligned(x);
    for (int part = 0; part < HD_FINISH_INPUTS; part++)
        has_quads &= hd_gpu_is_aligned(finish.parts[part]);
    HD_GPU_RUN(job, "normalize", has_quads ? "finish_quads" : "finish_elements",
               hd_gpu_each(has_quads ? args.count / 4 : args.count), hd_gpu_view(y), x,
               HD_GPU_FINISH_ARGS(finish), HD_GPU_VALUE(args));
}

static void scale_channels(hd_gpu_job *job) {
    hd_gpu_apply_finish(job, &job->call->out[0], hd_gpu_in(job, 0), hd_gpu_finish_of(job));
}

HD_GPU_KERNEL(moments_kernel, "moments", batch_moments)
HD_GPU_KERNEL(forward_kernel, "normalise", normalize)
HD_GPU_KERNEL(backward_kernel, "normalise backward", normalize_backward)
HD_GPU_KERNEL(scale_kernel, "scale", scale_channels)

/* All images lie alike, and vectors are dense. */
static void ask_for_layout(hd_call *call, void (*lay_out)(hd_view *)) {
    for (int i = 0; i < call->input_count; i++)
        lay_out(&call->in[i]);
    lay_out(&call->out[0]);
}

const hd_kernel *hd_gpu_choose_normalize(hd_call *call) {
    static const struct {
        const hd_op *op;
        const hd_kernel *kernel;
        int x;
    } table[] = {{&hd_op_batch_moments, &moments_kernel, 0},
                 {&hd_op_batch_normalize, &forward_kernel, 0},
                 {&hd_op_group_normalize, &forward_kernel, 0},
                 {&hd_op_batch_norm_grad, &backward_kernel, 1},
                 {&hd_op_fused_batch_norm_grad, &backward_kernel, 1},
                 {&hd_op_group_normalize_grad, &backward_kernel, 0},
                 {&hd_op_fused_scale, &scale_kernel, 0}};
    for (size_t i = 0; i < HD_COUNT(table); i++)
        if (table[i].op == call->is.op && hd_gpu_is_float32(call, 0)) {
            ask_for_layout(call,
                           hd_is_contiguous(&call->in[table[i].x]) ? hd_set_contiguous : hd_set_channel_last);
            return table[i].kernel;
        }
    return NULL;
}
