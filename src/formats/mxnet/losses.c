/* Loss layers. In MXNet they give a prediction and hide their loss in the gradient. Here `loss` is the scalar
 * that has that gradient. */
#include "formats/mxnet/site.h"

enum { NOT_NORMALISED, BY_BATCH, BY_VALID };

static int normalisation(const hd_mx_site *s) {
    return hd_mx_choice(s, "normalization", "null batch valid", "null");
}

static hd_value over(const hd_mx_site *s, hd_value total, hd_value count) {
    return HD_APPLY(s->b, div, total, hd_b_cast(s->b, count, s->from.dtype));
}

static hd_value over_true_ones(const hd_mx_site *s, hd_value total, hd_value truths) {
    hd_value count = hd_b_sum(s->b, hd_b_cast(s->b, truths, s->from.dtype));
    return over(s, total, HD_APPLY(s->b, max, count, hd_mx_number(s, 1)));
}

static void set_loss(hd_mx_site *s, hd_value loss) {
    double scale = hd_mx_real(s, "grad_scale", 1);
    s->loss = scale == 1 ? loss : hd_b_scale(s->b, loss, scale);
}

/* Only their number has to fit, and `like` gives them their shape. */
static hd_value labels_like(hd_mx_site *s, const hd_type *usual, hd_value like) {
    hd_value labels = hd_mx_input_like(s, 1, usual);
    hd_type given = hd_b_type(s->b, labels), wanted = hd_b_type(s->b, like);
    if (hd_type_count(&given) != hd_type_count(&wanted))
        hd_b_fail(s->b, HD_E_SHAPE, "its label is %s, but for an input of %s it must be %s",
                  hd_shape_text(&given).text, hd_shape_text(&s->from).text, hd_shape_text(usual).text);
    return hd_b_shaped_like(s->b, HD_APPLY(s->b, stop_gradient, labels), like);
}

/* For scores whose classes lie along axis 1. */
static hd_value class_labels(hd_mx_site *s, hd_value scores, const hd_type *usual) {
    hd_value one_each = hd_mx_squeeze(s, hd_b_slice(s->b, scores, 1, 0, 1), 1);
    hd_type own = hd_b_type(s->b, one_each);
    return hd_mx_as_indices(s, labels_like(s, usual ? usual : &own, one_each));
}

/* The gradient is probabilities - targets, whatever those add up to. */
static hd_value soft_cross_entropy(hd_mx_site *s, hd_value scores) {
    hd_builder *b = s->b;
    hd_value targets = hd_b_cast(b, labels_like(s, &s->from, scores), s->from.dtype);
    hd_value logs = HD_APPLY_WITH(b, log_softmax, HD_MX_ALONG(1), scores);
    hd_value slope = HD_APPLY(b, stop_gradient, HD_APPLY(b, sub, HD_APPLY(b, exp, logs), targets));
    hd_value value = HD_APPLY(b, neg, hd_b_sum(b, HD_APPLY(b, mul, logs, targets)));
    return HD_APPLY(b, borrow_gradient, value, hd_b_sum(b, HD_APPLY(b, mul, slope, scores)));
}

static hd_value cross_entropy(hd_mx_site *s, hd_value scores, const hd_type *usual, bool is_map) {
    hd_builder *b = s->b;
    hd_value labels = class_labels(s, scores, usual);
    int64_t ignored = (int64_t)fmax(fmin(hd_mx_real(s, "ignore_label", -1), INT32_MAX), INT32_MIN);
    bool ignores = hd_mx_flag(s, "use_ignore", false);
    hd_attr attrs[] = {HD_TEXT("reduction", "sum"), HD_INT("ignore_index", ignored), {0}};
    if (!ignores)
        attrs[1].name = NULL;
    hd_value total = HD_APPLY_WITH(b, softmax_cross_entropy_loss, attrs, scores, labels);
    hd_value is_valid = HD_APPLY(b, not, HD_APPLY(b, equal, labels, hd_b_integer(b, ignored)));
    double smoothing = is_map ? 0 : hd_mx_real(s, "smooth_alpha", 0);
    if (smoothing != 0) { /* that share of the target is spread over the other classes */
        hd_value logs = HD_APPLY_WITH(b, log_softmax, HD_MX_ALONG(1), scores);
        hd_value all = hd_b_sum(b, ignores ? hd_b_mask(b, hd_b_trail(b, is_valid, 1), logs) : logs);
        hd_value others = HD_APPLY(b, neg, HD_APPLY(b, add, all, total));
        others = over(s, hd_b_scale(b, others, smoothing), hd_b_shift(b, hd_b_divisor(b, scores, 1, 2), -1));
        total = HD_APPLY(b, add, others, hd_b_scale(b, total, 1 - smoothing));
    }
    int mode = normalisation(s);
    if (mode == BY_VALID)
        return over_true_ones(s, total, is_valid);
    return over(s, total, hd_b_divisor(b, labels, mode == BY_BATCH ? 0 : 1, hd_b_type(b, labels).rank));
}

static hd_value softmax_of_samples(const hd_mx_site *s) {
    hd_value y = HD_APPLY_WITH(s->b, softmax, HD_MX_ALONG(1), hd_b_flatten(s->b, s->x, 1));
    return s->from.rank == 2 ? y : hd_b_shaped_like(s->b, y, s->x);
}

static void softmax_output(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_RANK(s, >= 2, "N x classes");
    int last = s->from.rank - 1;
    bool is_map = hd_mx_flag(s, "multi_output", false),
         by_last = !is_map && hd_mx_flag(s, "preserve_shape", false);
    s->out[0] = is_map || by_last ? HD_APPLY_WITH(b, softmax, HD_MX_ALONG(is_map ? 1 : last), s->x)
                                  : softmax_of_samples(s);
    if (!s->with_loss)
        return;
    HD_MX_NEEDS(s, HD_E_UNSUPPORTED, !hd_mx_flag(s, "out_grad", false),
                "training with out_grad is not supported");
    hd_value scores = is_map ? s->x : hd_b_flatten(b, s->x, by_last ? last : 1);
    hd_type given = hd_mx_stored_shape(s, 1), leading = s->from;
    leading.rank--;
    given.dims[0] = s->from.dims[0]; /* its batch may be open */
    set_loss(s, hd_same_shape(&given, &s->from) ? soft_cross_entropy(s, scores)
                                                : cross_entropy(s, scores, by_last ? &leading : NULL, is_map));
}

enum { LINEAR, ABSOLUTE, LOGISTIC };

static void regression_output(hd_mx_site *s) {
    hd_builder *b = s->b;
    int kind = s->node->type->variant;
    s->out[0] = kind == LOGISTIC ? HD_APPLY(b, sigmoid, s->x) : s->x;
    if (!s->with_loss)
        return;
    hd_type usual = s->from;
    usual.rank -= usual.rank == 2 && usual.dims[1] == 1;
    hd_value targets = hd_b_cast(b, labels_like(s, &usual, s->x), s->from.dtype), terms;
    if (kind == LOGISTIC) {
        terms = HD_APPLY(b, softplus, s->x);
        terms = HD_APPLY(b, sub, terms, HD_APPLY(b, mul, s->x, targets));
    } else {
        terms = HD_APPLY(b, sub, s->x, targets);
        terms = kind == ABSOLUTE ? HD_APPLY(b, abs, terms) : hd_b_scale(b, HD_APPLY(b, mul, terms, terms), 0.5);
    }
    hd_value total = hd_b_sum(b, terms);
    set_loss(s, over(s, total, hd_b_divisor(b, s->x, 1, s->from.rank)));
}

static void svm_output(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_RANK(s, >= 2, "N x classes");
    s->out[0] = s->x;
    if (!s->with_loss)
        return;
    hd_value scores = hd_b_flatten(b, s->x, 1), labels = hd_b_trail(b, class_labels(s, scores, NULL), 1);
    hd_value is_own = HD_APPLY(b, equal, labels, hd_mx_places(s, scores, 1));
    hd_value against = HD_APPLY(b, where, is_own, HD_APPLY(b, neg, scores), scores);
    hd_value excess = HD_APPLY(b, relu, hd_b_shift(b, against, hd_mx_real(s, "margin", 1)));
    hd_value total =
        hd_b_sum(b, hd_mx_flag(s, "use_linear", false) ? excess : HD_APPLY(b, mul, excess, excess));
    s->loss = hd_b_scale(b, total, hd_mx_real(s, "regularization_coefficient", 1));
}

static void make_loss(hd_mx_site *s) {
    hd_builder *b = s->b;
    s->out[0] = s->x;
    if (!s->with_loss || !hd_is_float(s->from.dtype))
        return;
    hd_value total = hd_b_sum(b, s->x);
    int mode = normalisation(s);
    if (mode == BY_BATCH)
        total = over(s, total, hd_b_divisor(b, s->x, 0, 1));
    if (mode == BY_VALID)
        total = over_true_ones(s, total,
                               HD_APPLY(b, greater, s->x, hd_mx_number(s, hd_mx_real(s, "valid_thresh", 0))));
    set_loss(s, total);
}

/* The last two are plain operators, which MakeLoss makes losses. */

static void softmax_cross_entropy(hd_mx_site *s) {
    HD_MX_NEEDS_RANK(s, == 2, "N x classes");
    s->out[0] = hd_mx_no_scalar(s, cross_entropy(s, s->x, NULL, false));
}

static void ctc_loss(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_RANK(s, == 3, "steps x N x classes");
    bool blank_is_last = hd_mx_choice(s, "blank_label", "first last", "first") == 1;
    hd_type each = HD_TYPE(HD_FLOAT32, s->from.dims[1]);
    hd_value labels = hd_mx_as_indices(s, hd_mx_input_like(s, 1, &HD_TYPE(HD_FLOAT32, each.dims[0], 1)));
    hd_value steps = HD_NONE, lengths;
    int next = 2;
    if (hd_mx_flag(s, "use_data_lengths", false))
        steps = hd_mx_as_indices(s, hd_mx_input_like(s, next++, &each));
    if (hd_mx_flag(s, "use_label_lengths", false)) {
        lengths = hd_mx_as_indices(s, hd_mx_input_like(s, next, &each));
    } else { /* up to the first padding */
        hd_value pads =
            hd_mx_as_indices(s, HD_APPLY(b, equal, labels, hd_b_integer(b, blank_is_last ? -1 : 0)));
        pads = HD_APPLY(b, cum_sum, pads, hd_b_integer(b, 1));
        lengths = hd_mx_as_indices(s, HD_APPLY(b, equal, pads, hd_b_integer(b, 0)));
        lengths = hd_b_reduce(b, &hd_op_reduce_sum, lengths, 1U << 1, false);
    }
    const hd_attr *attrs =
        HD_ATTRS(HD_INT("blank", blank_is_last ? s->from.dims[2] - 1 : 0), HD_REAL("impossible_loss", 0));
    s->out[0] = HD_APPLY_WITH(b, ctc_loss, attrs, s->x, labels, steps, lengths);
}

#define WITH_LABEL {2, 2}, .flags = HD_MX_HAS_LABEL

const hd_mx_type hd_mx_loss_types[] = {
    {"SoftmaxOutput Softmax", softmax_output, WITH_LABEL},
    {"LinearRegressionOutput", regression_output, WITH_LABEL, .variant = LINEAR},
    {"MAERegressionOutput", regression_output, WITH_LABEL, .variant = ABSOLUTE},
    {"LogisticRegressionOutput", regression_output, WITH_LABEL, .variant = LOGISTIC},
    {"SVMOutput", svm_output, WITH_LABEL},
    {"MakeLoss", make_loss, .inputs = {1, 1}},
    {"make_loss", make_loss, {1, 1}, .outputs = "loss"},
    {"softmax_cross_entropy", softmax_cross_entropy, .inputs = {2, 2}},
    {"CTCLoss ctc_loss _contrib_CTCLoss _contrib_ctc_loss", ctc_loss, {2, 4}, .flags = HD_MX_NUMBERED},
    {0}};
