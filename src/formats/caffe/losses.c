/* Losses, and Accuracy. Where Caffe's gradient is not that of its value, BorrowGradient says so. */
#include <float.h>
#include <math.h>

#include "formats/caffe/layer.h"

/* Scores as samples x classes x positions, whose axes may be several or none, and a label for each position. */
typedef struct labelled {
    hd_value scores, labels;
    hd_value counts; /* 1 where a label is not ignored, and else 0; HD_NONE if none can be */
    hd_pb_int ignored;
    int64_t classes;
} labelled;

static hd_value not_ignored(const hd_site *s, hd_value labels, hd_pb_int ignored) {
    if (!ignored.present)
        return HD_NONE;
    hd_value is_ignored = HD_APPLY(s->b, equal, labels, hd_b_integer(s->b, ignored.value));
    return hd_b_cast(s->b, HD_APPLY(s->b, not, is_ignored), HD_FLOAT32);
}

static void check_count(hd_site *s, int bottom, int64_t wanted) {
    hd_type type = hd_b_type(s->b, s->in[bottom]);
    HD_SITE_NEEDS(s, hd_type_count(&type) == wanted,
                  "'%s' is %s, but beside '%s' (%s) it must have %" PRId64 " numbers",
                  s->layer->bottom.items[bottom], hd_shape_text(&type).text, s->layer->bottom.items[0],
                  hd_shape_text(&s->from).text, wanted);
}

/* Only the number of labels has to fit, not their shape. */
static labelled pair_with_labels(hd_site *s, hd_value scores, int64_t given_axis, hd_pb_int ignored) {
    int axis = hd_site_axis(s, given_axis), rank = hd_b_type(s->b, scores).rank;
    labelled l = {scores, .ignored = ignored};
    hd_value samples = hd_b_count(s->b, scores, 0, axis);
    if (axis != 1)
        l.scores = HD_RESHAPE(s->b, scores, samples, hd_b_sizes(s->b, scores, axis, rank));
    hd_type type = hd_b_type(s->b, l.scores);
    l.classes = type.dims[1];
    check_count(s, 1, type.dims[0] * hd_dims_product(&type, 2, type.rank));
    l.labels = hd_b_cast(s->b, HD_RESHAPE(s->b, s->in[1], samples, hd_b_sizes(s->b, scores, axis + 1, rank)),
                         HD_INT64);
    l.counts = not_ignored(s, l.labels, ignored);
    return l;
}

/* Minus the score of each label, or 0 where it is ignored. A label that is no class is an error. */
static hd_value minus_labelled(const hd_site *s, const labelled *l, hd_value scores) {
    hd_attr attrs[] = {HD_TEXT("reduction", "none"), HD_INT("ignore_index", l->ignored.value), {0}};
    if (!l->ignored.present)
        attrs[1].name = NULL;
    return HD_APPLY_WITH(s->b, negative_log_likelihood_loss, attrs, scores, l->labels);
}

static hd_value masked(const hd_site *s, hd_value x, hd_value counts) {
    return counts == HD_NONE ? x : HD_APPLY(s->b, mul, x, counts);
}

static hd_value over_count(const hd_site *s, hd_value total, hd_value terms, hd_value counts) {
    if (counts == HD_NONE)
        return HD_APPLY(s->b, div, total, hd_b_divisor(s->b, terms, 0, hd_b_type(s->b, terms).rank));
    hd_value count = hd_b_sum(s->b, counts);
    return HD_APPLY(s->b, div, total, HD_APPLY(s->b, max, count, hd_b_real(s->b, 1)));
}

static hd_value over_batch(const hd_site *s, hd_value terms) {
    hd_value total = hd_b_sum(s->b, terms);
    return HD_APPLY(s->b, div, total, hd_b_divisor(s->b, terms, 0, 1));
}

static hd_value normalised_sum(const hd_site *s, hd_value terms, hd_value counts, int64_t usual) {
    const caffe_loss *p = CAFFE_PARAM(s->layer, loss);
    int64_t mode = p->normalization.present ? p->normalization.value
                   : p->normalize.present   ? (p->normalize.value ? CAFFE_VALID : CAFFE_BATCH_SIZE)
                                            : usual;
    if (mode == CAFFE_BATCH_SIZE)
        return over_batch(s, terms);
    hd_value total = hd_b_sum(s->b, terms);
    return mode == CAFFE_NONE ? total : over_count(s, total, terms, mode == CAFFE_VALID ? counts : HD_NONE);
}

/* The value stops at the limit, but the gradient goes on. */
static hd_value limited(const hd_site *s, const hd_op *bound, hd_value x, double limit) {
    hd_value kept = hd_b_apply(s->b, (hd_operation){bound, NULL}, HD_VALUES(x, hd_b_real(s->b, limit)));
    return HD_APPLY(s->b, borrow_gradient, kept, x);
}

static hd_value log_probabilities(hd_site *s, const labelled *l, int64_t axis) {
    if (s->out_count > 1)
        s->out[1] = HD_APPLY_WITH(s->b, softmax, HD_ATTRS(HD_INT("axis", axis)), s->x);
    return HD_APPLY_WITH(s->b, log_softmax, HD_ATTRS(HD_INT("axis", 1)), l->scores);
}

static void softmax_with_loss(hd_site *s) {
    int64_t axis = CAFFE_PARAM(s->layer, softmax)->axis.value;
    labelled l = pair_with_labels(s, s->x, axis, CAFFE_PARAM(s->layer, loss)->ignore_label);
    hd_value terms = minus_labelled(s, &l, log_probabilities(s, &l, axis));
    terms = limited(s, &hd_op_min, terms, -log((double)FLT_MIN));
    if (s->in_count > 2) { /* 3D-Caffe's weights, which it adds up in an int */
        hd_type labels = hd_b_type(s->b, l.labels);
        check_count(s, 2, hd_type_count(&labels));
        hd_value weights = HD_APPLY(s->b, stop_gradient, hd_b_shaped_like(s->b, s->in[2], terms));
        terms = HD_APPLY(s->b, mul, terms, weights);
        l.counts = masked(s, HD_APPLY(s->b, floor, weights), l.counts);
    }
    s->out[0] = normalised_sum(s, terms, l.counts, CAFFE_VALID);
}

static void multinomial_logistic_loss(hd_site *s) {
    labelled l = pair_with_labels(s, hd_b_flatten(s->b, s->x, 1), 1, (hd_pb_int){0});
    hd_value chosen = HD_APPLY(s->b, neg, minus_labelled(s, &l, l.scores));
    s->out[0] = over_batch(s, HD_APPLY(s->b, neg, HD_APPLY(s->b, log, limited(s, &hd_op_max, chosen, 1e-20))));
}

static hd_value infogain_matrix(hd_site *s, int64_t classes) {
    const char *path = CAFFE_PARAM(s->layer, infogain_loss)->source;
    hd_tensor *matrix = NULL;
    if (s->in_count == 2 && !path)
        hd_b_fail(s->b, HD_E_FORMAT, "it needs its matrix, as a third bottom or as a 'source' file");
    if (s->in_count == 2 && hd_b_ok(s->b))
        hd_b_check(s->b, hd_caffe_blob_load(path, &matrix, &s->b->error));
    hd_value given = s->in_count > 2 ? s->in[2] : hd_b_give_constant(s->b, matrix);
    hd_type type = hd_b_type(s->b, given);
    if (classes > INT32_MAX || hd_type_count(&type) != classes * classes)
        hd_b_fail(s->b, HD_E_SHAPE, "its matrix is %s, but there are %" PRId64 " classes",
                  hd_shape_text(&type).text, classes);
    return HD_RESHAPE(s->b, given, HD_SIZES(s->b, classes, classes));
}

/* For every label that a position might have, the matrix's row times the logarithms; then the one that it has.
 */
static void infogain_loss(hd_site *s) {
    hd_builder *b = s->b;
    int64_t axis = CAFFE_PARAM(s->layer, infogain_loss)->axis.value;
    labelled l = pair_with_labels(s, s->x, axis, CAFFE_PARAM(s->layer, loss)->ignore_label);
    hd_value logs = limited(s, &hd_op_max, log_probabilities(s, &l, axis), log(1e-20));
    hd_value matrix = infogain_matrix(s, l.classes);
    hd_value gains = HD_APPLY(b, mat_mul, matrix, HD_RESHAPE(b, logs, HD_SIZES(b, 0, 0, -1)));
    s->out[0] =
        normalised_sum(s, minus_labelled(s, &l, hd_b_shaped_like(b, gains, logs)), l.counts, CAFFE_VALID);
}

/* Whether each class along axis 1 is the label, or for `greater` comes after it. */
static hd_value compare_classes(const hd_site *s, const labelled *l, const hd_op *comparison) {
    hd_value classes = hd_b_per_channel(s->b, hd_b_indices(s->b, l->classes), hd_b_type(s->b, l->scores).rank);
    hd_value labels = HD_APPLY(s->b, unsqueeze, l->labels, HD_SIZES(s->b, 1));
    return hd_b_apply(s->b, (hd_operation){comparison, NULL}, HD_VALUES(classes, labels));
}

static void hinge_loss(hd_site *s) {
    hd_builder *b = s->b;
    labelled l = pair_with_labels(s, hd_b_flatten(b, s->x, 1), 1, (hd_pb_int){0});
    hd_value is_label = compare_classes(s, &l, &hd_op_equal);
    hd_value against = HD_APPLY(b, where, is_label, HD_APPLY(b, neg, l.scores), l.scores);
    hd_value margins = HD_APPLY(b, relu, hd_b_shift(b, against, 1));
    s->out[0] = over_batch(s, CAFFE_PARAM(s->layer, hinge_loss)->norm.value == CAFFE_L2
                                  ? HD_APPLY(b, mul, margins, margins)
                                  : margins);
}

/* The second bottom in the shape of the first. */
static hd_value counterpart(hd_site *s) {
    hd_site_axis(s, 0);
    check_count(s, 1, hd_type_count(&s->from));
    return hd_b_shaped_like(s->b, s->in[1], s->x);
}

/* HED's fork weighs each class of an image by the other's share of it. */
static hd_value balance(const hd_site *s, hd_value targets) {
    hd_builder *b = s->b;
    hd_value is_class[2], counts[2];
    for (int i = 0; i < 2; i++) {
        is_class[i] = hd_b_cast(b, HD_APPLY(b, equal, targets, hd_b_real(b, i)), HD_FLOAT32);
        counts[i] = hd_b_reduce(b, &hd_op_reduce_sum, is_class[i], hd_axis_range(1, s->from.rank), true);
    }
    hd_value weights = HD_APPLY(b, mul, is_class[0], counts[1]), all = HD_APPLY(b, add, counts[0], counts[1]);
    weights = HD_APPLY(b, add, weights, HD_APPLY(b, mul, is_class[1], counts[0]));
    return HD_APPLY(b, div, weights, HD_APPLY(b, max, all, hd_b_real(b, 1)));
}

static void sigmoid_cross_entropy_loss(hd_site *s) {
    hd_builder *b = s->b;
    hd_value targets = counterpart(s);
    hd_value counts =
        not_ignored(s, hd_b_cast(b, targets, HD_INT64), CAFFE_PARAM(s->layer, loss)->ignore_label);
    /* log(1 + e^x) - t x, in two parts that do not cancel. */
    hd_value if_one = HD_APPLY(b, mul, targets, HD_APPLY(b, softplus, HD_APPLY(b, neg, s->x)));
    hd_value others = hd_b_shift(b, HD_APPLY(b, neg, targets), 1);
    hd_value terms = HD_APPLY(b, add, if_one, HD_APPLY(b, mul, others, HD_APPLY(b, softplus, s->x)));
    if (s->shared->options->hed)
        s->out[0] = over_batch(s, HD_APPLY(b, mul, terms, balance(s, targets)));
    else
        s->out[0] = normalised_sum(s, masked(s, terms, counts), counts, CAFFE_BATCH_SIZE);
}

static void euclidean_loss(hd_site *s) {
    hd_value difference = HD_APPLY(s->b, sub, s->x, counterpart(s));
    s->out[0] = hd_b_scale(s->b, over_batch(s, HD_APPLY(s->b, mul, difference, difference)), 0.5);
}

static void contrastive_loss(hd_site *s) {
    hd_builder *b = s->b;
    const caffe_contrastive_loss *p = CAFFE_PARAM(s->layer, contrastive_loss);
    hd_value difference = hd_b_flatten(b, HD_APPLY(b, sub, s->x, counterpart(s)), 1);
    check_count(s, 2, s->from.dims[0]);
    hd_value squared = hd_b_reduce(b, &hd_op_reduce_sum_square, difference, 1U << 1, false);
    hd_value is_similar = hd_b_cast(b, hd_b_cast(b, hd_b_shaped_like(b, s->in[2], squared), HD_INT64), HD_BOOL);
    hd_value distance = p->legacy_version.value ? squared : HD_APPLY(b, sqrt, squared);
    hd_value apart = HD_APPLY(b, relu, hd_b_shift(b, HD_APPLY(b, neg, distance), p->margin.value));
    if (!p->legacy_version.value) {
        hd_value slope = HD_APPLY(b, stop_gradient,
                                  HD_APPLY(b, neg, HD_APPLY(b, div, apart, hd_b_shift(b, distance, 1e-4))));
        hd_value pushed = HD_APPLY(b, mul, squared, slope);
        apart = HD_APPLY(b, borrow_gradient, HD_APPLY(b, mul, apart, apart), pushed);
    }
    s->out[0] = hd_b_scale(b, over_batch(s, HD_APPLY(b, where, is_similar, squared, apart)), 0.5);
}

/* V-Net's. Its value is the sum of each sample's Dice for the hard choice, and so rises in training. Its
 * gradient is a formula of its own, which ignores loss_weight. Where that divides 0 by 0, this gives 0. */
void hd_caffe_dice_loss(hd_site *s) {
    hd_builder *b = s->b;
    HD_SITE_NEEDS(s, s->from.rank >= 3 && s->from.dims[1] == 2,
                  "its first bottom is %s, but it needs N x 2 x voxels", hd_shape_text(&s->from).text);
    check_count(s, 1, hd_type_count(&s->from) / 2);
    hd_value back = hd_b_slice(b, s->x, 1, 0, 1), fore = hd_b_slice(b, s->x, 1, 1, 2);
    hd_value labels = hd_b_shaped_like(b, s->in[1], fore);
    hd_value truth = hd_b_cast(b, HD_APPLY(b, greater, labels, hd_b_real(b, 0.5)), HD_FLOAT32);
    hd_value chosen = hd_b_cast(b, HD_APPLY(b, greater, fore, back), HD_FLOAT32);
    uint32_t voxels = hd_axis_range(1, s->from.rank);
    hd_value both =
        hd_b_scale(b, hd_b_reduce(b, &hd_op_reduce_sum, HD_APPLY(b, mul, chosen, truth), voxels, true), 2);
    hd_value either = hd_b_reduce(b, &hd_op_reduce_sum, HD_APPLY(b, add, chosen, truth), voxels, true);
    hd_value dice = hd_b_sum(b, HD_APPLY(b, div, both, hd_b_shift(b, either, 0.00001)));

    double weight = s->record->tops.items[0].loss_weight;
    hd_value pull = HD_APPLY(b, mul, truth, either), squared = HD_APPLY(b, mul, either, either);
    pull = HD_APPLY(b, sub, pull, HD_APPLY(b, mul, fore, both));
    pull = HD_APPLY(b, div, pull, HD_APPLY(b, max, squared, hd_b_real(b, 1)));
    pull = HD_APPLY(b, stop_gradient, hd_b_scale(b, pull, weight != 0 ? 2 / weight : 2));
    hd_value descended = hd_b_sum(b, HD_APPLY(b, mul, pull, HD_APPLY(b, sub, back, fore)));
    s->out[0] = hd_b_trail(b, HD_APPLY(b, borrow_gradient, dice, descended), 1);
}

/* Of classes with equal scores, the later ranks higher. */
static void accuracy(hd_site *s) {
    hd_builder *b = s->b;
    const caffe_accuracy *p = CAFFE_PARAM(s->layer, accuracy);
    labelled l = pair_with_labels(s, s->x, p->axis.value, p->ignore_label);
    HD_SITE_NEEDS(s, p->top_k.value <= l.classes, "its top_k is more than its %" PRId64 " classes", l.classes);
    hd_value second_axis = HD_SIZES(b, 1);
    hd_value own = HD_APPLY(b, unsqueeze, HD_APPLY(b, neg, minus_labelled(s, &l, l.scores)), second_axis);
    hd_value wins_tie = compare_classes(s, &l, &hd_op_greater);
    wins_tie = HD_APPLY(b, and, wins_tie, HD_APPLY(b, equal, l.scores, own));
    hd_value is_ahead =
        hd_b_cast(b, HD_APPLY(b, or, wins_tie, HD_APPLY(b, greater, l.scores, own)), HD_FLOAT32);
    hd_value ahead = hd_b_reduce(b, &hd_op_reduce_sum, is_ahead, 1U << 1, false);
    hd_value is_number = HD_APPLY(b, squeeze, HD_APPLY(b, equal, own, own), second_axis);
    hd_value is_right =
        HD_APPLY(b, and, is_number, HD_APPLY(b, less, ahead, hd_b_real(b, (double)p->top_k.value)));
    hd_value right = masked(s, hd_b_cast(b, is_right, HD_FLOAT32), l.counts);
    s->out[0] = over_count(s, hd_b_sum(b, right), right, l.counts);
    if (s->out_count == 1)
        return;
    uint32_t positions = hd_axis_range(0, hd_b_type(b, l.scores).rank) & ~2U;
    hd_value members = hd_b_cast(b, compare_classes(s, &l, &hd_op_equal), HD_FLOAT32);
    hd_value hits = HD_APPLY(b, mul, members, HD_APPLY(b, unsqueeze, right, second_axis));
    hits = hd_b_reduce(b, &hd_op_reduce_sum, hits, positions, false);
    members = hd_b_reduce(b, &hd_op_reduce_sum, members, positions, false);
    s->out[1] = HD_APPLY(b, div, hits, HD_APPLY(b, max, members, hd_b_real(b, 1)));
}

const hd_caffe_type hd_caffe_loss_types[] = {
    {"SoftmaxWithLoss", softmax_with_loss, {2, 3}, {1, 2}, HD_CAFFE_LOSS},
    {"MultinomialLogisticLoss", multinomial_logistic_loss, {2, 2}, {1, 1}, HD_CAFFE_LOSS},
    {"InfogainLoss", infogain_loss, {2, 3}, {1, 2}, HD_CAFFE_LOSS},
    {"HingeLoss", hinge_loss, {2, 2}, {1, 1}, HD_CAFFE_LOSS},
    {"SigmoidCrossEntropyLoss", sigmoid_cross_entropy_loss, {2, 2}, {1, 1}, HD_CAFFE_LOSS},
    {"EuclideanLoss", euclidean_loss, {2, 2}, {1, 1}, HD_CAFFE_LOSS},
    {"ContrastiveLoss", contrastive_loss, {3, 3}, {1, 1}, HD_CAFFE_LOSS},
    {"Accuracy", accuracy, {2, 2}, {1, 2}, 0},
    {0}};
