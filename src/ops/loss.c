/* Losses for class labels. LabelLoss is linear in its scores, so it and LabelLossGrad are each other's
 * gradients, and class weights are only a factor on the scores. */
#include "ops/indexing.h"

enum { NONE, SUM, MEAN };
static const char *const reductions[] = {"none", "sum", "mean", NULL};

/* No label is as low as the default, so none is ignored. */
#define LOSS_ATTRS HD_INT("ignore_index", INT64_MIN), HD_TEXT("reduction", "mean")
#define LOSS_ATTRS_OF(is) *hd_attr_of(is, "ignore_index"), *hd_attr_of(is, "reduction")

static hd_status loss_type(const hd_operation *is, const hd_type *scores, const hd_type *labels, hd_type *loss,
                           hd_error **err) {
    int reduction;
    HD_TRY(hd_resolve_choice(is, "reduction", reductions, &reduction, err));
    HD_TRY(hd_check_dtype(scores, HD_FLOATS, err));
    HD_TRY(hd_check_dtype(labels, HD_INDICES, err));
    HD_TRY(hd_check_rank(scores, 2, "N x classes x ...", err));
    *loss = (hd_type){scores->dtype, scores->rank - 1, {scores->dims[0]}};
    for (int axis = 2; axis < scores->rank; axis++)
        loss->dims[axis - 1] = scores->dims[axis];
    if (!hd_same_shape(labels, loss))
        return hd_fail(err, HD_E_SHAPE, "the labels are %s; scores of %s need %s", hd_shape_text(labels).text,
                       hd_shape_text(scores).text, hd_shape_text(loss).text);
    if (reduction != NONE)
        loss->rank = 0;
    return HD_OK;
}

typedef struct labelling {
    const hd_view *labels;
    hd_lanes lanes; /* of the scores: one for each label */
    int64_t count, ignored;
    int reduction;
    double divisor;
} labelling;

static hd_status read_labels(const hd_call *call, const hd_type *scores, labelling *out, hd_error **err) {
    *out = (labelling){.labels = &call->in[1],
                       .lanes = hd_lanes_along(scores, 1),
                       .count = hd_type_count(&call->in[1].type),
                       .ignored = hd_int_attr(&call->is, "ignore_index")};
    HD_TRY(hd_resolve_choice(&call->is, "reduction", reductions, &out->reduction, err));
    int64_t counted = 0, classes = out->lanes.size;
    for (int64_t i = 0; i < out->count; i++) {
        int64_t label = hd_get_integer(out->labels, i);
        if (label != out->ignored && (label < 0 || label >= classes))
            return hd_fail_label(label, classes, err);
        counted += label != out->ignored;
    }
    out->divisor = out->reduction == MEAN ? (double)counted : 1;
    return HD_OK;
}

/* Where the score of a label lies, or -1 if it is ignored. */
static int64_t score_at(const labelling *l, int64_t i) {
    int64_t label = hd_get_integer(l->labels, i);
    return label == l->ignored ? -1 : hd_lane_at(&l->lanes, i, label);
}

static hd_status label_loss_shape(const hd_call *call, hd_error **err) {
    return loss_type(&call->is, &call->in[0].type, &call->in[1].type, &call->out[0].type, err);
}

static hd_status label_loss_reference(const hd_call *call, hd_error **err) {
    labelling l;
    HD_TRY(read_labels(call, &call->in[0].type, &l, err));
    double sum = 0;
    for (int64_t i = 0; i < l.count; i++) {
        int64_t at = score_at(&l, i);
        double loss = at < 0 ? 0 : -hd_get_real(&call->in[0], at);
        if (l.reduction == NONE)
            hd_set_real(&call->out[0], i, loss);
        sum += loss;
    }
    if (l.reduction != NONE)
        hd_set_real(&call->out[0], 0, l.divisor > 0 ? sum / l.divisor : NAN);
    return HD_OK;
}

static void label_loss_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    hd_type x = hd_b_type(b, g->node->in[0]);
    const hd_attr *attrs = HD_ATTRS(LOSS_ATTRS_OF(&g->node->is), HD_INTS("input_shape", x.dims, x.rank));
    din[0] = HD_APPLY_WITH(b, label_loss_grad, attrs, g->dout[0], g->node->in[1]);
}

static void loss_sample(hd_sample *s) {
    hd_type scores = hd_draw_type(s, 2, 4), labels = scores;
    labels.dtype = hd_draw_flag(s) ? HD_INT32 : HD_INT64;
    labels.rank--;
    memmove(labels.dims + 1, scores.dims + 2, (size_t)(scores.rank - 2) * sizeof *scores.dims);
    bool ignores = hd_type_count(&labels) > 12 && hd_draw_flag(s);
    hd_sample_input(s, scores);
    hd_sample_between(s, labels, -ignores, (double)scores.dims[1] - 1);
    if (s->op->max_inputs > 2 && hd_draw_flag(s))
        hd_sample_between(s, HD_TYPE(s->real, scores.dims[1]), 0.5, 2);
    if (ignores)
        hd_sample_int(s, "ignore_index", -1);
    hd_sample_text(s, "reduction", hd_draw_choice(s, reductions));
    s->output_count = (int)hd_draw(s, 1, hd_max(s->op->max_outputs, 1));
}

const hd_op hd_op_label_loss = {
    .name = "LabelLoss",
    .summary = "Minus the score of each label: NegativeLogLikelihoodLoss with no class weights.",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = HD_ATTRS(LOSS_ATTRS),
    .shape = label_loss_shape,
    .reference = label_loss_reference,
    .grad = label_loss_grad,
    .sample = loss_sample,
};

static hd_status label_loss_grad_shape(const hd_call *call, hd_error **err) {
    hd_type loss;
    HD_TRY(hd_resolve_shape(&call->is, "input_shape", call->in[0].type.dtype, &call->out[0].type, err));
    HD_TRY(loss_type(&call->is, &call->out[0].type, &call->in[1].type, &loss, err));
    return hd_check_shape(&call->in[0].type, &loss, "the gradient", err);
}

static hd_status label_loss_grad_reference(const hd_call *call, hd_error **err) {
    const hd_view *dx = &call->out[0];
    labelling l;
    HD_TRY(read_labels(call, &dx->type, &l, err));
    memset(hd_view_data(dx), 0, hd_type_bytes(&dx->type));
    for (int64_t i = 0; i < l.count; i++) {
        int64_t at = score_at(&l, i);
        if (at >= 0)
            hd_set_real(dx, at, -hd_get_real(&call->in[0], l.reduction == NONE ? i : 0) / l.divisor);
    }
    return HD_OK;
}

static void label_loss_grad_grad(hd_builder *b, const hd_grad_args *g, hd_value din[]) {
    din[0] = HD_APPLY_WITH(b, label_loss, HD_ATTRS(LOSS_ATTRS_OF(&g->node->is)), g->dout[0], g->node->in[1]);
}

static void label_loss_grad_sample(hd_sample *s) {
    loss_sample(s);
    hd_type scores = s->in[0].type;
    loss_type(&(hd_operation){s->op, s->attrs}, &scores, &s->in[1].type, &s->in[0].type, NULL);
    hd_sample_ints(s, "input_shape", scores.dims, scores.rank);
}

const hd_op hd_op_label_loss_grad = {
    .name = "LabelLossGrad",
    .summary = "From dY and the labels, the gradient of LabelLoss.",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = HD_ATTRS(LOSS_ATTRS, HD_INTS("input_shape", NULL, 0)),
    .shape = label_loss_grad_shape,
    .reference = label_loss_grad_reference,
    .grad = label_loss_grad_grad,
    .sample = label_loss_grad_sample,
};

static void likelihood_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_value scores = node->in[0], labels = node->in[1], weights = hd_node_input(node, 2);
    if (weights == HD_NONE) {
        out[0] = HD_APPLY_WITH(b, label_loss, node->is.attrs, scores, labels);
        return;
    }
    hd_type x = hd_b_type(b, scores), w = hd_b_type(b, weights);
    HD_B_TRY(b, hd_check_per_channel(&w, &x, "the class weights", &b->error));
    weights = hd_b_per_channel(b, weights, x.rank);
    out[0] = HD_APPLY_WITH(b, label_loss, node->is.attrs, HD_APPLY(b, mul, scores, weights), labels);
    if (strcmp(hd_text_attr(&node->is, "reduction"), "mean") == 0) {
        hd_value negated = hd_b_expand(b, HD_APPLY(b, neg, weights), &x);
        out[0] = HD_APPLY(b, div, out[0], HD_APPLY_WITH(b, label_loss, node->is.attrs, negated, labels));
    }
}

const hd_op hd_op_negative_log_likelihood_loss = {
    .name = "NegativeLogLikelihoodLoss",
    .summary = "Minus the score of each label, times the optional weight of its class.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 3,
    .attrs = HD_ATTRS(LOSS_ATTRS),
    .expand = likelihood_expand,
    .sample = loss_sample,
};

static void cross_entropy_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]);
    HD_B_TRY(b, hd_check_rank(&x, 2, "N x classes x ...", &b->error));
    hd_value logs = HD_APPLY_WITH(b, log_softmax, HD_ATTRS(HD_INT("axis", 1)), node->in[0]);
    out[0] = hd_b_reapply(b, (hd_operation){&hd_op_negative_log_likelihood_loss, node->is.attrs}, node, logs);
    if (node->output_count > 1)
        out[1] = logs;
}

const hd_op hd_op_softmax_cross_entropy_loss = {
    .name = "SoftmaxCrossEntropyLoss",
    .summary = "NegativeLogLikelihoodLoss of the LogSoftmax along axis 1, which is its second output.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 3,
    .max_outputs = 2,
    .attrs = HD_ATTRS(LOSS_ATTRS),
    .expand = cross_entropy_expand,
    .sample = loss_sample,
};
