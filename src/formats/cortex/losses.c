/* The terms of a network's loss. For several of them Cortex descends a gradient that is not that of the value
 * which it reports, so a term gives both. */
#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "base/context.h"
#include "formats/cortex/network.h"

/* x and the labels have a row for each sample. A parameter is one row. */
typedef struct term {
    hd_value x, labels;
    hd_value value;    /* of each row */
    hd_value gradient; /* for x; HD_NONE if it is that of the value */
} term;

struct hd_cortex_loss_type {
    const char *name;
    void (*build)(hd_cortex_site *s, term *t);
    double lambda;
    enum { NO_LABELS, ONE_EACH, CLASSES } labels;
};

static hd_value along_rows(hd_builder *b, const hd_op *op, hd_value x) {
    return hd_b_reduce(b, op, x, 2, true);
}

static hd_value mean_square(hd_builder *b, hd_value x) {
    return along_rows(b, &hd_op_reduce_mean, HD_APPLY(b, mul, x, x));
}

static void mse(hd_cortex_site *s, term *t) {
    t->value = mean_square(s->b, HD_APPLY(s->b, sub, t->x, t->labels));
}

static void censor(hd_cortex_site *s, term *t) {
    hd_builder *b = s->b;
    hd_value is_known = HD_APPLY(b, equal, t->labels, t->labels);
    t->value = mean_square(b, hd_b_mask(b, is_known, HD_APPLY(b, sub, t->x, t->labels)));
}

static void softmax(hd_cortex_site *s, term *t) {
    hd_builder *b = s->b;
    int64_t count = hd_b_type(b, t->x).dims[1],
            run = hd_cortex_integer(s, s->node->keys, "output-channels", 1, 1);
    run = run > 1 ? run : hd_max(count, 1);
    if (count % run != 0)
        hd_b_fail(b, HD_E_SHAPE, ":output-channels must divide the %" PRId64 " outputs", count);
    hd_value chosen = HD_CORTEX_RESHAPE(b, HD_APPLY(b, mul, t->x, t->labels), count / run, run);
    chosen = hd_b_shift(b, hd_b_reduce(b, &hd_op_reduce_sum, chosen, 4, false), FLT_MIN);
    t->value = HD_APPLY(b, neg, along_rows(b, &hd_op_reduce_mean, HD_APPLY(b, log, chosen)));
    t->gradient = HD_APPLY(b, sub, t->x, t->labels);
}

static void l1(hd_cortex_site *s, term *t) {
    t->value = along_rows(s->b, &hd_op_reduce_l1, t->x);
}

static void pull_back(hd_builder *b, term *t, hd_value offset) {
    t->value = hd_b_scale(b, along_rows(b, &hd_op_reduce_l2, offset), 0.5);
    t->gradient = offset;
}

static void l2(hd_cortex_site *s, term *t) {
    pull_back(s->b, t, t->x);
}

/* Each centre moves by 1 - alpha of the way to the mean of its class in the batch. */
static void center(hd_cortex_site *s, term *t) {
    hd_builder *b = s->b;
    hd_value centres = hd_cortex_parameter_of(s, s->node, "centers");
    if (centres == HD_NONE) {
        if (!atomic_exchange(&s->net->has_warned, true))
            hd_warn(s->graph->context,
                    "the model has been changed and has lost its centres, so :%s is left out", s->node->id);
        t->value = hd_b_scalar_like(b, t->x, 0);
        return;
    }
    double alpha = hd_cortex_real(s, s->node->keys, "alpha", 0, 1, 0.5);
    hd_value classes = HD_APPLY(b, hardmax, t->labels);
    pull_back(b, t, HD_APPLY(b, sub, t->x, HD_APPLY(b, mat_mul, classes, centres)));
    hd_value counts = hd_b_reduce(b, &hd_op_reduce_sum, classes, 1, true);
    hd_value shares = HD_APPLY(b, div, classes, HD_APPLY(b, max, counts, hd_b_scalar_like(b, counts, 1)));
    hd_value moves = HD_APPLY(b, mat_mul, hd_b_swap_last_axes(b, shares, 2), t->gradient);
    hd_value moved = HD_APPLY(b, add, centres, hd_b_scale(b, moves, 1 - alpha));
    t->value = HD_APPLY(b, remember, t->value, centres, moved);
}

static void yolo(hd_cortex_site *s, term *t) {
    t->value = hd_cortex_yolo_loss(s, t->x, t->labels);
}

static const hd_cortex_loss_type types[] = {
    {"mse-loss", mse, 1, ONE_EACH},
    {"softmax-loss", softmax, 1, ONE_EACH},
    {"censor-loss", censor, 1, ONE_EACH},
    {"yolo2", yolo, 1, ONE_EACH},
    {"center-loss", center, 0.1, CLASSES},
    {"l1-regularization", l1, 0.001, NO_LABELS},
    {"l2-regularization", l2, 0.001, NO_LABELS},
};

const hd_cortex_loss_type *hd_cortex_loss_named(const char *type) {
    for (size_t i = 0; i < HD_COUNT(types); i++)
        if (strcmp(types[i].name, type) == 0)
            return &types[i];
    return NULL;
}

bool hd_cortex_takes_labels(const hd_cortex_node *loss) {
    const hd_cortex_loss_type *type = hd_cortex_loss_named(loss->type);
    return type ? type->labels != NO_LABELS : hd_nippy_get(loss->keys, "labels") != NULL;
}

hd_cortex_node *hd_cortex_judged(hd_cortex_site *s) {
    const char *id = hd_nippy_name(hd_nippy_get(hd_nippy_get(s->node->keys, "output"), "node-id"));
    hd_cortex_node *judged =
        id || s->node->parent_count != 1 ? hd_cortex_find_node(s->net, id) : s->node->parents[0];
    if (!judged || !judged->layer)
        hd_b_fail(s->b, HD_E_FORMAT, "its :output needs the :node-id of a layer");
    return hd_b_ok(s->b) ? judged : NULL;
}

static const char *judged_parameter(const hd_cortex_site *s) {
    return hd_nippy_name(hd_nippy_get(hd_nippy_get(s->node->keys, "output"), "argument"));
}

/* From the value and not the node, because the model may have been given another head. */
static int64_t judged_size(hd_cortex_site *s) {
    const hd_cortex_node *judged = hd_cortex_judged(s);
    hd_type type = hd_b_type(s->b, judged ? hd_cortex_value_named(s, judged->id) : HD_NONE);
    return hd_dims_product(&type, 1, type.rank);
}

int64_t hd_cortex_labels_needed(hd_cortex_site *s) {
    const hd_cortex_loss_type *type = hd_cortex_loss_named(s->node->type);
    return type && type->labels == ONE_EACH ? judged_size(s) : 0;
}

void hd_cortex_prepare_loss(hd_cortex_site *s, int64_t labels) {
    const hd_cortex_loss_type *type = hd_cortex_loss_named(s->node->type);
    if (!type || type->labels != CLASSES)
        return;
    if (labels == 0)
        hd_b_fail(s->b, HD_E_FORMAT, "its classes are unknown; give it another loss's :labels {:stream ID}");
    hd_cortex_parameter centres = {"centers", HD_TYPE(0, labels, judged_size(s)), true, .is_statistic = true};
    hd_cortex_add_parameter(s, centres);
}

static hd_value judged_rows(hd_cortex_site *s) {
    hd_builder *b = s->b;
    const hd_cortex_node *judged = hd_cortex_judged(s);
    const char *parameter = judged_parameter(s);
    if (!judged)
        return HD_NONE;
    hd_value x =
        parameter ? hd_cortex_parameter_of(s, judged, parameter) : hd_cortex_value_named(s, judged->id);
    if (x == HD_NONE)
        hd_b_fail(b, HD_E_ARGUMENT, "the model has no %s%s of :%s for it; name a loss of Hardy's own (--loss)",
                  parameter ? ":" : "output", parameter ? parameter : "", judged->id);
    if (!parameter && strcmp(judged->type, "softmax") == 0)
        x = HD_APPLY(b, borrow_gradient, x, hd_cortex_value_named(s, judged->parents[0]->id));
    return HD_APPLY_WITH(b, flatten, HD_ATTRS(HD_INT("axis", !parameter)), x);
}

static hd_value batch_size(const hd_cortex_site *s, hd_value like) {
    hd_value first = hd_cortex_value_named(s, s->graph->inputs[0].name);
    hd_value size = HD_APPLY(s->b, squeeze, HD_APPLY_WITH(s->b, shape, HD_ATTRS(HD_INT("end", 1)), first));
    return HD_APPLY(s->b, cast_like, size, like);
}

/* Cortex sums all gradients over the batch, adds those of the parameters' terms once, and then divides by the
 * batch's size. */
hd_value hd_cortex_emit_loss(hd_cortex_site *s, hd_value labels) {
    hd_builder *b = s->b;
    const hd_cortex_loss_type *type = hd_cortex_loss_named(s->node->type);
    if (!type) {
        hd_b_fail(b, HD_E_UNSUPPORTED,
                  "this is none of Cortex's own losses; replace it, or name another (--loss)");
        return HD_NONE;
    }
    term t = {.x = judged_rows(s), .labels = labels};
    int64_t given = hd_b_type(b, labels).dims[1], outputs = hd_b_type(b, t.x).dims[1];
    if (type->labels == ONE_EACH && given != outputs)
        hd_b_fail(b, HD_E_SHAPE,
                  "a sample has %" PRId64 " labels, but it needs one for each of %" PRId64 " outputs", given,
                  outputs);
    if (!hd_b_ok(b))
        return HD_NONE;
    type->build(s, &t);
    hd_value descended =
        t.gradient == HD_NONE ? t.value : HD_APPLY(b, mul, t.x, HD_APPLY(b, stop_gradient, t.gradient));
    const hd_attr *whole = HD_ATTRS(HD_INT("keepdims", 0));
    descended = HD_APPLY_WITH(b, reduce_sum, whole, descended);
    descended = HD_APPLY(b, div, descended, batch_size(s, descended));
    hd_value loss = HD_APPLY(b, borrow_gradient, HD_APPLY_WITH(b, reduce_mean, whole, t.value), descended);
    return hd_b_scale(b, loss, hd_cortex_real(s, s->node->keys, "lambda", -DBL_MAX, DBL_MAX, type->lambda));
}
