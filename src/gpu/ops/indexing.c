/* Gather, GatherElements, and the scatters that are their gradients. */
#include "gpu/ops/indexing.h"

#include "gpu/kernels/element.h"
#include "gpu/ops/ops.h"
#include "gpu/ops/walk.h"
#include "ops/indexing.h"

hd_gpu_survey hd_gpu_survey_indices(hd_gpu_job *job, int input, int64_t least, int64_t end,
                                    const int64_t *ignored) {
    enum { MOST_BLOCKS = 128, LEAST_EACH = 8 };
    const hd_type *type = &job->call->in[input].type;
    hd_survey_args args = {
        least,          end, ignored ? *ignored : 0, (int32_t)hd_type_count(type), hd_gpu_element(type->dtype),
        ignored != NULL};
    hd_gpu_grid grid = hd_gpu_each(hd_ceil_div(args.count, LEAST_EACH));
    grid.x = hd_min(grid.x, MOST_BLOCKS);
    hd_survey found[MOST_BLOCKS];
    hd_gpu_arg surveys = hd_gpu_scratch(job, grid.x, sizeof *found);
    HD_GPU_RUN(job, "indexing", "survey_indices", grid, surveys, hd_gpu_in(job, input), HD_GPU_VALUE(args));
    hd_device *device = &job->gpu->device;
    if (hd_gpu_is_live(job))
        job->status = device->download(device, surveys.storage->address, (size_t)surveys.offset, found,
                                       (size_t)grid.x * sizeof *found, job->err);
    hd_gpu_survey all = {0};
    for (int32_t block = 0, first = args.count; hd_gpu_is_live(job) && block < grid.x; block++) {
        all.ignored += found[block].ignored;
        if (found[block].bad_place < first) {
            first = found[block].bad_place;
            all.is_bad = true;
            all.bad_index = found[block].bad_index;
        }
    }
    return all;
}

/* Those of input 1. */
static void check_indices(hd_gpu_job *job, int64_t size) {
    hd_gpu_survey survey = hd_gpu_survey_indices(job, 1, -size, size, NULL);
    if (survey.is_bad)
        job->status = hd_fail_index(survey.bad_index, size, job->err);
}

hd_pick_args hd_gpu_picking(int64_t count, int64_t middle, int64_t size, int64_t picks, int64_t inner) {
    return (hd_pick_args){(int32_t)count,
                          (int32_t)size,
                          (int32_t)picks,
                          (int32_t)inner,
                          .by_middle = hd_gpu_divider(middle),
                          .by_inner = hd_gpu_divider(inner)};
}

static void gather(hd_gpu_job *job) {
    const hd_call *call = job->call;
    const hd_type *x = &call->in[0].type, *indices = &call->in[1].type;
    hd_lanes lanes = hd_lanes_along(x, hd_axis_attr(&call->is, x->rank));
    int64_t picks = hd_type_count(indices);
    hd_pick_args args =
        hd_gpu_picking(hd_type_count(&call->out[0].type), picks, lanes.size, picks, lanes.inner);
    args.type = hd_gpu_element(indices->dtype);
    args.bytes = (int32_t)hd_dtype_size(x->dtype);
    check_indices(job, lanes.size);
    HD_GPU_RUN(job, "indexing", "gather_slices", hd_gpu_each(args.count), hd_gpu_out(job, 0), hd_gpu_in(job, 0),
               hd_gpu_in(job, 1), HD_GPU_VALUE(args));
}

/* For GatherElements and ScatterElements. False if it takes too many digits. */
static bool name_elements(const hd_call *call, hd_name_args *args) {
    hd_view x = hd_view_of_type(&call->in[0].type);
    const hd_type *indices = &call->in[1].type;
    int axis = hd_axis_attr(&call->is, x.type.rank);
    hd_gpu_walk walk = {0};
    for (int i = x.type.rank - 1; i >= 0; i--)
        HD_WALK_ADD(&walk, indices->dims[i], i == axis ? 0 : x.strides[i]);
    *args = (hd_name_args){
        (int32_t)hd_type_count(indices), (int32_t)x.type.dims[axis],           (int32_t)x.strides[axis],
        hd_gpu_element(indices->dtype),  (int32_t)hd_dtype_size(x.type.dtype), hd_gpu_radix(&walk),
        hd_gpu_steps(&walk, 0)};
    return walk.rank <= HD_DIGITS;
}

static void gather_elements(hd_gpu_job *job) {
    hd_name_args args;
    name_elements(job->call, &args);
    check_indices(job, args.size);
    HD_GPU_RUN(job, "indexing", "gather_elements", hd_gpu_each(args.count), hd_gpu_out(job, 0),
               hd_gpu_in(job, 0), hd_gpu_in(job, 1), HD_GPU_VALUE(args));
}

hd_gpu_arg hd_gpu_sort_indices(hd_gpu_job *job, const hd_name_args *names) {
    hd_gpu_arg keys = hd_gpu_scratch(job, names->count, sizeof(uint64_t));
    hd_gpu_arg spare = hd_gpu_scratch(job, names->count, sizeof(uint64_t));
    hd_gpu_grid each_key = hd_gpu_each(names->count);
    HD_GPU_RUN(job, "indexing", "sort_keys", each_key, keys, hd_gpu_in(job, 1), HD_GPU_VALUE(*names));
    for (int64_t length = HD_BLOCK; length < names->count; length *= 2) {
        int32_t run = (int32_t)length;
        hd_gpu_arg merged = spare;
        HD_GPU_RUN(job, "indexing", "merge_keys", each_key, merged, keys, HD_GPU_VALUE(names->count),
                   HD_GPU_VALUE(run));
        spare = keys;
        keys = merged;
    }
    return keys;
}

static void scatter(hd_gpu_job *job, const hd_name_args *names, hd_pick_args args, hd_gpu_arg x,
                    hd_gpu_arg updates, int32_t how) {
    check_indices(job, names->size);
    hd_gpu_arg keys = hd_gpu_sort_indices(job, names);
    HD_GPU_RUN(job, "indexing", "scatter_sorted", hd_gpu_each(args.count), hd_gpu_out(job, 0), x, updates, keys,
               HD_GPU_VALUE(args), HD_GPU_VALUE(how));
}

static void gather_grad(hd_gpu_job *job) {
    const hd_call *call = job->call;
    const hd_type *dx = &call->out[0].type, *indices = &call->in[1].type;
    hd_lanes lanes = hd_lanes_along(dx, hd_axis_attr(&call->is, dx->rank));
    hd_name_args names = {(int32_t)hd_type_count(indices), (int32_t)lanes.size, 1,
                          .type = hd_gpu_element(indices->dtype)};
    scatter(job, &names, hd_gpu_picking(hd_type_count(dx), lanes.size, lanes.size, names.count, lanes.inner),
            HD_GPU_NOTHING, hd_gpu_in(job, 0), HD_SCATTER_ADD);
}

static void scatter_elements(hd_gpu_job *job) {
    static const char *const reductions[] = {
        [HD_SCATTER_REPLACE] = "none", [HD_SCATTER_ADD] = "add", [HD_SCATTER_MUL] = "mul",
        [HD_SCATTER_MAX] = "max",      [HD_SCATTER_MIN] = "min", NULL};
    int how = 0;
    hd_resolve_choice(&job->call->is, "reduction", reductions, &how, NULL);
    hd_name_args names;
    name_elements(job->call, &names);
    int64_t count = hd_type_count(&job->call->out[0].type);
    scatter(job, &names, hd_gpu_picking(count, count, count, names.count, 1), hd_gpu_in(job, 0),
            hd_gpu_in(job, 2), how);
}

HD_GPU_KERNEL(gather_kernel, "gather", gather)
HD_GPU_KERNEL(gather_elements_kernel, "gather", gather_elements)
HD_GPU_KERNEL(gather_grad_kernel, "sorted scatter", gather_grad)
HD_GPU_KERNEL(scatter_kernel, "sorted scatter", scatter_elements)

const hd_kernel *hd_gpu_choose_indexing(hd_call *call) {
    const hd_op *op = call->is.op;
    const hd_kernel *kernel = NULL;
    hd_name_args names;
    if (op == &hd_op_gather)
        kernel = &gather_kernel;
    else if (op == &hd_op_gather_grad && hd_gpu_is_float32(call, HD_IN(1)))
        kernel = &gather_grad_kernel;
    else if (op == &hd_op_gather_elements && name_elements(call, &names))
        kernel = &gather_elements_kernel;
    else if (op == &hd_op_scatter_elements && hd_gpu_is_float32(call, HD_IN(1)) && name_elements(call, &names))
        kernel = &scatter_kernel;
    if (kernel)
        hd_gpu_ask_contiguous(call);
    return kernel;
}
