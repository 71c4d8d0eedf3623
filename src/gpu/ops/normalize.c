/* Batch norm, group norm (and so layer and instance norm), FusedScale and LRN. */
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

static hd_gpu_grid grid_of(const hd_norm_args *args) {
    return hd_gpu_each(hd_ceil_div(args->count, HD_NORM_EACH));
}

static hd_gpu_folding fold_to_channels(const geometry *g) {
    hd_gpu_walk kept = {0}, folded = {0};
    HD_WALK_ADD(&kept, g->channels, g->channel_stride, 1);
    HD_WALK_ADD(&folded, g->places, g->place_stride);
    HD_WALK_ADD(&folded, g->samples, g->channels * g->places);
    return hd_gpu_plan_fold(&kept, &folded, true);
}

static hd_gpu_folding fold_to_groups(const geometry *g) {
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

/* The output, or else scratch. */
static hd_gpu_arg room_for(hd_gpu_job *job, int output, const hd_gpu_folding *f) {
    return output < job->call->output_count ? hd_gpu_out(job, output)
                                            : hd_gpu_scratch(job, f->fold.kept, sizeof(float));
}

enum { NO_OUTPUT = 8 };

static pair room_for_pair(hd_gpu_job *job, int first_output, const hd_gpu_folding *f) {
    hd_gpu_arg first = room_for(job, first_output, f);
    return (pair){first, room_for(job, first_output + 1, f)};
}

static pair parts_for(hd_gpu_job *job, const hd_gpu_folding *f, pair results) {
    hd_gpu_arg first = hd_gpu_parts_for(job, f, results.first, sizeof(float));
    return (pair){first, hd_gpu_parts_for(job, f, results.second, sizeof(float))};
}

/* Of input 0. */
static pair find_moments(hd_gpu_job *job, const hd_gpu_folding *f, int first_output) {
    pair moments = room_for_pair(job, first_output, f), parts = parts_for(job, f, moments);
    HD_GPU_RUN(job, "normalize", "find_moments", f->grid, parts.first, parts.second, hd_gpu_in(job, 0),
               HD_GPU_VALUE(f->fold));
    if (f->grid.y > 1) {
        hd_gpu_folding joining = hd_gpu_plan_joining(f);
        HD_GPU_RUN(job, "normalize", "join_moments", joining.grid, moments.first, moments.second, parts.first,
                   parts.second, HD_GPU_VALUE(joining.fold), HD_GPU_VALUE(f->fold.size),
                   HD_GPU_VALUE(f->fold.part_size));
    }
    return moments;
}

static void batch_moments(hd_gpu_job *job) {
    geometry g = geometry_of(&job->call->in[0], 0);
    hd_gpu_folding f = fold_to_channels(&g);
    find_moments(job, &f, 0);
}

typedef struct norm {
    geometry g;
    hd_norm_args args;
    hd_gpu_arg x, scale;
    pair moments;
    hd_gpu_arg dy, gate, offset;
} norm;

#define NORM_ARGS(n) (n).x, (n).scale, (n).moments.first, (n).moments.second
#define UPSTREAM_ARGS(n) (n).dy, (n).gate, (n).offset

/* Batch norm is given its moments, as inputs 3 and 4. The scale follows X. */
static norm norm_of(hd_gpu_job *job, int x, bool has_groups) {
    const hd_operation *is = &job->call->is;
    norm n = {geometry_of(&job->call->in[x], has_groups ? hd_int_attr(is, "num_groups") : 0),
              .x = hd_gpu_in(job, x), .scale = hd_gpu_in(job, x + 1),
              .moments = {hd_gpu_in(job, 3), hd_gpu_in(job, 4)}};
    n.args = arguments_of(&n.g, hd_real_attr(is, "epsilon"));
    if (has_groups) {
        hd_gpu_folding f = fold_to_groups(&n.g);
        n.moments = find_moments(job, &f, NO_OUTPUT);
    }
    return n;
}

static void normalize(hd_gpu_job *job) {
    norm n = norm_of(job, 0, job->call->is.op == &hd_op_group_normalize);
    HD_GPU_RUN(job, "normalize", "normalize_forward", grid_of(&n.args), hd_gpu_out(job, 0), NORM_ARGS(n),
               hd_gpu_in(job, 2), HD_GPU_VALUE(n.args));
}

/* By channel they are the gradients of the scale and the bias. By group they are scaled. */
static pair sum_gradients(hd_gpu_job *job, const norm *n, int32_t by_group) {
    hd_gpu_folding f = by_group ? fold_to_groups(&n->g) : fold_to_channels(&n->g);
    pair sums = room_for_pair(job, by_group ? NO_OUTPUT : 1, &f), parts = parts_for(job, &f, sums);
    HD_GPU_RUN(job, "normalize", "normalize_sums", f.grid, parts.first, parts.second, NORM_ARGS(*n),
               UPSTREAM_ARGS(*n), HD_GPU_VALUE(n->args), HD_GPU_VALUE(f.fold), HD_GPU_VALUE(by_group));
    hd_gpu_join_parts(job, &f, sums.first, parts.first, HD_FOLD_SUM);
    hd_gpu_join_parts(job, &f, sums.second, parts.second, HD_FOLD_SUM);
    return sums;
}

static void normalize_backward(hd_gpu_job *job) {
    int32_t has_groups = job->call->is.op == &hd_op_group_normalize_grad;
    norm n = norm_of(job, !has_groups, has_groups);
    n.dy = hd_gpu_in(job, has_groups ? 2 : 0);
    n.gate = hd_gpu_in(job, 5);
    n.offset = hd_gpu_in(job, 6);
    if (has_groups && job->call->output_count > 1)
        sum_gradients(job, &n, false);
    pair sums = sum_gradients(job, &n, has_groups);
    HD_GPU_RUN(job, "normalize", "normalize_backward", grid_of(&n.args), hd_gpu_out(job, 0), sums.first,
               sums.second, NORM_ARGS(n), UPSTREAM_ARGS(n), HD_GPU_VALUE(n.args), HD_GPU_VALUE(has_groups));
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
    HD_GPU_RUN(job, "normalize", has_quads ? "finish_quads" : "finish_elements", grid_of(&args), hd_gpu_view(y),
               x, HD_GPU_FINISH_ARGS(finish), HD_GPU_VALUE(args));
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

static void respond_locally(hd_gpu_job *job) {
    hd_response r = hd_response_of(job->call);
    int64_t count = hd_type_count(&job->call->out[0].type);
    hd_response_args args = {
        (int32_t)count, (int32_t)r.channels, (int32_t)r.before, (int32_t)r.after, hd_gpu_divider(r.channels),
        (float)r.bias,  (float)r.factor,     (float)r.beta};
    bool is_backward = job->call->is.op == &hd_op_lrn_grad;
    hd_gpu_arg pulls = is_backward ? hd_gpu_scratch(job, count, sizeof(float)) : HD_GPU_NOTHING;
    HD_GPU_RUN(job, "normalize", "respond_locally", hd_gpu_each(count), hd_gpu_out(job, 0), pulls,
               hd_gpu_in(job, 0), hd_gpu_in(job, is_backward), HD_GPU_VALUE(args));
    if (is_backward)
        HD_GPU_RUN(job, "normalize", "subtract_pulls", hd_gpu_each(count), hd_gpu_out(job, 0), pulls,
                   hd_gpu_in(job, 0), HD_GPU_VALUE(args));
}

HD_GPU_KERNEL(response_kernel, "local response", respond_locally)

const hd_kernel *hd_gpu_choose_local_response(hd_call *call) {
    if ((call->is.op != &hd_op_lrn && call->is.op != &hd_op_lrn_grad) || !hd_gpu_is_float32(call, 0))
        return NULL;
    ask_for_layout(call, hd_set_channel_last);
    return &response_kernel;
}
