/* MaxPool, AveragePool and their gradients, in up to three dimensions. */
#include "gpu/kernels/pool.h"

#include "gpu/ops/ops.h"
#include "gpu/ops/walk.h"
#include "ops/window.h"

enum { AXES = 3 };

static bool is_backward(const hd_op *op) {
    return op == &hd_op_max_pool_grad || op == &hd_op_average_pool_grad;
}

static hd_window window_of(const hd_call *call) {
    hd_window window = {0};
    hd_pool_window(&call->is, is_backward(call->is.op) ? &call->out[0].type : &call->in[0].type, &window, NULL);
    return window;
}

static bool is_set(const hd_operation *is, const char *flag) {
    return hd_attr_find(is->op->attrs, flag) && hd_int_attr(is, flag) != 0;
}

/* For a kernel with a thread for each element of this space. */
static hd_pool_args arguments_of(const hd_call *call, hd_window_space space) {
    hd_window w = window_of(call);
    hd_pool_args args = {(int32_t)(w.batch * w.in_channels * hd_window_positions(&w, space)),
                         (int32_t)w.in_channels, .by_channels = hd_gpu_divider(w.in_channels)};
    hd_pool_axis *axes[AXES] = {&args.z, &args.y, &args.x};
    bool counts_pads = is_set(&call->is, "count_include_pad"),
         column_major = is_set(&call->is, "storage_order");
    int64_t before = 1, positions = hd_window_positions(&w, HD_WINDOW_INPUT);
    for (int i = 0; i < AXES; i++) {
        hd_window_axis a =
            i < AXES - w.rank ? (hd_window_axis){1, 1, 1, 1, 1, 0, 0} : w.axes[i - (AXES - w.rank)];
        *axes[i] =
            (hd_pool_axis){.input = (int32_t)a.input,
                           .output = (int32_t)a.output,
                           .taps = (int32_t)a.kernel,
                           .stride = (int32_t)a.stride,
                           .dilation = (int32_t)a.dilation,
                           .pad = (int32_t)a.pad_before,
                           .counted_from = (int32_t)(counts_pads ? -a.pad_before : 0),
                           .counted_to = (int32_t)(a.input + (counts_pads ? a.pad_after : 0)),
                           .index_stride = (int32_t)(column_major ? before : positions / before / a.input),
                           .by_size = hd_gpu_divider(space == HD_WINDOW_INPUT ? a.input : a.output),
                           .by_stride = hd_gpu_divider(a.stride),
                           .by_dilation = hd_gpu_divider(a.dilation)};
        before *= a.input;
    }
    return args;
}

static void max_pool(hd_gpu_job *job) {
    hd_pool_args args = arguments_of(job->call, HD_WINDOW_OUTPUT);
    HD_GPU_RUN(job, "pool", "pool_maxima", hd_gpu_each(args.count), hd_gpu_out(job, 0), HD_GPU_NOTHING,
               hd_gpu_out(job, 1), hd_gpu_in(job, 0), HD_GPU_VALUE(args));
}

static void max_pool_grad(hd_gpu_job *job) {
    hd_pool_args forward = arguments_of(job->call, HD_WINDOW_OUTPUT),
                 back = arguments_of(job->call, HD_WINDOW_INPUT);
    hd_gpu_arg places = hd_gpu_scratch(job, forward.count, sizeof(int32_t));
    HD_GPU_RUN(job, "pool", "pool_maxima", hd_gpu_each(forward.count), HD_GPU_NOTHING, places, HD_GPU_NOTHING,
               hd_gpu_in(job, 1), HD_GPU_VALUE(forward));
    HD_GPU_RUN(job, "pool", "unpool_maxima", hd_gpu_each(back.count), hd_gpu_out(job, 0), hd_gpu_in(job, 0),
               places, HD_GPU_VALUE(back));
}

static void average_pool(hd_gpu_job *job) {
    bool backward = is_backward(job->call->is.op);
    hd_pool_args args = arguments_of(job->call, backward ? HD_WINDOW_INPUT : HD_WINDOW_OUTPUT);
    HD_GPU_RUN(job, "pool", backward ? "unpool_means" : "pool_means", hd_gpu_each(args.count),
               hd_gpu_out(job, 0), hd_gpu_in(job, 0), HD_GPU_VALUE(args));
}

HD_GPU_KERNEL(max_kernel, "pool", max_pool)
HD_GPU_KERNEL(max_grad_kernel, "pool backward", max_pool_grad)
HD_GPU_KERNEL(average_kernel, "pool", average_pool)

const hd_kernel *hd_gpu_choose_pool(hd_call *call) {
    const hd_op *op = call->is.op;
    if ((op != &hd_op_max_pool && op != &hd_op_average_pool && !is_backward(op)) || !hd_gpu_is_float32(call, 0))
        return NULL;
    hd_window w = window_of(call);
    for (int i = 0; i < w.rank; i++)
        if (i >= AXES || w.axes[i].input + w.axes[i].kernel * w.axes[i].dilation > HD_GPU_MOST_ELEMENTS / 2)
            return NULL;
    for (int i = 0; i < call->input_count; i++)
        hd_set_channel_last(&call->in[i]);
    for (int i = 0; i < call->output_count; i++)
        hd_set_channel_last(&call->out[i]);
    return op == &hd_op_max_pool        ? &max_kernel
           : op == &hd_op_max_pool_grad ? &max_grad_kernel
                                        : &average_kernel;
}
