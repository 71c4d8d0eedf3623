/* LabelLoss and its gradient. */
#include "gpu/ops/fold.h"
#include "gpu/ops/indexing.h"
#include "gpu/ops/ops.h"
#include "ops/indexing.h"

/* Checks the labels, and counts them. The scores are channel-last or in C order. */
static hd_label_args read_labels(hd_gpu_job *job, const hd_view *scores) {
    static const char *const reductions[] = {"none", "sum", "mean", NULL};
    enum { NONE, SUM, MEAN };
    const hd_call *call = job->call;
    int reduction = NONE;
    hd_resolve_choice(&call->is, "reduction", reductions, &reduction, NULL);
    int64_t classes = scores->type.dims[1], places = hd_dims_product(&scores->type, 2, scores->type.rank);
    int64_t count = hd_type_count(&call->in[1].type), ignored = hd_int_attr(&call->is, "ignore_index");
    hd_gpu_survey survey = hd_gpu_survey_indices(job, 1, 0, classes, &ignored);
    if (survey.is_bad)
        job->status = hd_fail_label(survey.bad_index, classes, job->err);
    bool is_channel_last = hd_is_channel_last(scores);
    return (hd_label_args){.ignored = ignored,
                           .count = (int32_t)count,
                           .classes = (int32_t)classes,
                           .places = (int32_t)places,
                           .type = hd_gpu_element(call->in[1].type.dtype),
                           .sample_stride = (int32_t)(classes * places),
                           .class_stride = (int32_t)(is_channel_last ? 1 : places),
                           .place_stride = (int32_t)(is_channel_last ? classes : 1),
                           .is_reduced = reduction != NONE,
                           .divisor = reduction == MEAN ? (float)(count - survey.ignored) : 1,
                           .by_places = hd_gpu_divider(places),
                           .by_classes = hd_gpu_divider(classes)};
}

static void label_loss(hd_gpu_job *job) {
    hd_label_args args = read_labels(job, &job->call->in[0]);
    hd_gpu_arg losses = args.is_reduced ? hd_gpu_scratch(job, args.count, sizeof(float)) : hd_gpu_out(job, 0);
    HD_GPU_RUN(job, "indexing", "pick_losses", hd_gpu_each(args.count), losses, hd_gpu_in(job, 0),
               hd_gpu_in(job, 1), HD_GPU_VALUE(args));
    if (!args.is_reduced)
        return;
    hd_gpu_walk nothing = {0}, all = {0};
    HD_WALK_ADD(&all, args.count, 1);
    hd_gpu_folding sum = hd_gpu_plan_fold(&nothing, &all, true);
    hd_gpu_fold(job, &sum, hd_gpu_out(job, 0), losses, HD_FOLD_SUM);
}

static void label_loss_grad(hd_gpu_job *job) {
    hd_label_args args = read_labels(job, &job->call->out[0]);
    HD_GPU_RUN(job, "indexing", "spread_losses", hd_gpu_each((int64_t)args.count * args.classes),
               hd_gpu_out(job, 0), hd_gpu_in(job, 0), hd_gpu_in(job, 1), HD_GPU_VALUE(args));
}

HD_GPU_KERNEL(loss_kernel, "label loss", label_loss)
HD_GPU_KERNEL(loss_grad_kernel, "label loss backward", label_loss_grad)

const hd_kernel *hd_gpu_choose_loss(hd_call *call) {
    bool is_backward = call->is.op == &hd_op_label_loss_grad;
    if ((!is_backward && call->is.op != &hd_op_label_loss) || !hd_gpu_is_float32(call, HD_IN(1)))
        return NULL;
    bool wants_channel_last = is_backward || hd_is_channel_last(&call->in[0]);
    hd_gpu_ask_contiguous(call);
    if (wants_channel_last)
        hd_set_channel_last(is_backward ? &call->out[0] : &call->in[0]);
    return is_backward ? &loss_grad_kernel : &loss_kernel;
}
