#include "train/loss.h"

#include <float.h>
#include <string.h>

#include "base/error.h"
#include "graph/standardize.h"
#include "ops/check.h"
#include "ops/compose.h"
#include "train/own_loss.h"

const char *hd_loss_name(size_t index) {
    static const char *const names[] = {
        "cross_entropy", "binary_cross_entropy", "mse", "dice", "dice_cross_entropy", "mean", "own"};
    return index < HD_COUNT(names) ? names[index] : NULL;
}

static bool is_named(const char *name, hd_loss_kind kind) {
    return name && strcmp(name, hd_loss_name(kind)) == 0;
}

static bool is_dice(hd_loss_kind kind) {
    return kind == HD_LOSS_DICE || kind == HD_LOSS_DICE_CROSS_ENTROPY;
}

bool hd_is_own_loss(const char *name) {
    return is_named(name, HD_LOSS_OWN);
}

static hd_type without_axis(const hd_type *type, int axis) {
    hd_type rest = {.dtype = type->dtype};
    for (int i = 0; i < type->rank; i++)
        if (i != axis)
            rest.dims[rest.rank++] = type->dims[i];
    return rest;
}

static hd_type squeezed(hd_type type) {
    for (int axis = type.rank - 1; axis >= 0; axis--)
        if (type.dims[axis] == 1)
            type = without_axis(&type, axis);
    return type;
}

static bool same_but_for_ones(hd_type a, hd_type b) {
    a = squeezed(a);
    b = squeezed(b);
    return hd_same_shape(&a, &b);
}

static bool may_hold_classes(const hd_type *output, int axis, const hd_type *targets) {
    return output->dims[axis] > 1 && same_but_for_ones(without_axis(output, axis), *targets);
}

/* Axis 1, as for pictures, or else the last, as for sequences; -1 if neither leaves the targets' shape. */
static int find_class_axis(const hd_type *output, const hd_type *targets) {
    const int axes[] = {1, output->rank - 1};
    for (size_t i = 0; i < HD_COUNT(axes) && output->rank > 1; i++)
        if (may_hold_classes(output, axes[i], targets))
            return axes[i];
    return -1;
}

hd_status hd_loss_choose(const char *name, const hd_type *output, const hd_type *targets, hd_loss *out,
                         hd_error **err) {
    *out = (hd_loss){.kind = hd_is_own_loss(name) ? HD_LOSS_OWN : HD_LOSS_MEAN};
    if (is_named(name, out->kind))
        return HD_OK;
    if (targets->dtype == HD_NO_DTYPE)
        return hd_fail(err, HD_E_ARGUMENT, "there are no targets; give some, or use the loss 'mean'");
    if (!hd_is_float(output->dtype))
        return hd_fail(err, HD_E_SHAPE,
                       "the first output is %s, but a loss needs real scores; cut the model "
                       "before it with 'hardy convert --outputs'",
                       hd_type_text(output).text);
    bool classes = !hd_is_float(targets->dtype), one_each = same_but_for_ones(*output, *targets);
    out->kind = !classes ? HD_LOSS_MSE : one_each ? HD_LOSS_BINARY_CROSS_ENTROPY : HD_LOSS_CROSS_ENTROPY;
    for (hd_loss_kind kind = 0; kind < HD_LOSS_MEAN; kind++)
        if (is_named(name, kind))
            out->kind = kind;
    out->binary = out->kind == HD_LOSS_BINARY_CROSS_ENTROPY || (is_dice(out->kind) && one_each);
    if (out->binary || out->kind == HD_LOSS_MSE) {
        out->classes = classes && out->binary ? 2 : 0;
        if (one_each)
            return HD_OK;
        return hd_fail(err, HD_E_SHAPE,
                       "the output is %s and the targets are %s, but %s needs one output for "
                       "each target; replace the head (--replace-head), or choose another loss",
                       hd_shape_text(output).text, hd_type_text(targets).text, hd_loss_name(out->kind));
    }
    out->class_axis = find_class_axis(output, targets);
    if (!classes || out->class_axis < 0)
        return hd_fail(err, HD_E_SHAPE,
                       "the output is %s and the targets are %s, but %s needs integer "
                       "targets, and a score for each class of each; check the data, choose another loss, or "
                       "make the samples the targets (--autoencoder)",
                       hd_shape_text(output).text, hd_type_text(targets).text, hd_loss_name(out->kind));
    out->classes = output->dims[out->class_axis];
    return HD_OK;
}

static bool is_one_of(const hd_node *node, const char *const names[]) {
    for (; node && *names; names++)
        if (strcmp(node->is.op->name, *names) == 0)
            return true;
    return false;
}

static const char *const views[] = {"Identity",  "Reshape",   "Flatten", "Squeeze",
                                    "Unsqueeze", "Transpose", NULL};

/* The node that squashes scores into an output, if the model ends in one. */
typedef struct ending {
    const hd_node *node;
    bool transposed; /* on the way to the output; otherwise it is at most reshaped */
} ending;

static ending find_ending(const hd_graph *model, size_t output) {
    static const char *const squashing[] = {"Softmax", "LogSoftmax", "Sigmoid", NULL};
    ending end = {.node = hd_graph_producer(model, model->outputs[output].value)};
    for (; is_one_of(end.node, views); end.node = hd_graph_producer(model, end.node->in[0]))
        end.transposed |= end.node->is.op == &hd_op_transpose;
    return is_one_of(end.node, squashing) ? end : (ending){0};
}

bool hd_gives_probabilities(const hd_graph *model) {
    const hd_node *last = find_ending(model, 0).node;
    return last && last->is.op != &hd_op_log_softmax;
}

hd_port *hd_squashed_output(const hd_graph *model) {
    for (size_t i = 0; i < model->output_count; i++)
        if (find_ending(model, i).node)
            return &model->outputs[i];
    return NULL;
}

hd_value hd_loss_widen(hd_builder *b, hd_value x) {
    return hd_b_type(b, x).dtype == HD_FLOAT64 ? x : hd_b_cast(b, x, HD_FLOAT32);
}

static hd_value mean_of(hd_builder *b, hd_value x) {
    return HD_APPLY_WITH(b, reduce_mean, HD_ATTRS(HD_INT("keepdims", 0)), x);
}

static hd_value guarded_log(hd_builder *b, hd_value probability) {
    return HD_APPLY(b, log, hd_b_shift(b, probability, FLT_MIN));
}

/* The axis of `to` that this one of `from` becomes in a reshape; -1 if it is split or merged. */
static int reshaped_axis(const hd_type *from, int axis, const hd_type *to) {
    for (int i = 0; i < to->rank; i++)
        if (to->dims[i] == from->dims[axis] && hd_dims_product(to, 0, i) == hd_dims_product(from, 0, axis))
            return i;
    return -1;
}

/* Whether a value of the model comes from a Softmax or a LogSoftmax along this axis of its own. */
static bool is_normalised(hd_builder *b, const hd_graph *model, const hd_value map[], hd_value value,
                          int axis) {
    hd_type type = hd_b_type(b, map[value]);
    const hd_node *node = hd_graph_producer(model, value);
    for (; is_one_of(node, views); value = node->in[0], node = hd_graph_producer(model, value)) {
        if (node->is.op != &hd_op_transpose)
            continue;
        hd_type moved = hd_b_type(b, map[value]);
        const hd_attr *perm = hd_attr_of(&node->is, "perm");
        if ((axis = reshaped_axis(&type, axis, &moved)) < 0)
            return false;
        axis = perm->count ? (int)(perm->ints[axis] + moved.rank) % moved.rank : moved.rank - 1 - axis;
        type = hd_b_type(b, map[node->in[0]]);
    }
    hd_type scores = hd_b_type(b, map[value]);
    return is_one_of(node, (const char *[]){"Softmax", "LogSoftmax", NULL}) &&
           reshaped_axis(&type, axis, &scores) == hd_axis_attr(&node->is, scores.rank);
}

bool hd_loss_follow_ending(hd_builder *b, const hd_graph *model, const hd_value map[], hd_value output,
                           const hd_type *targets, hd_loss *loss) {
    if (loss->binary || loss->classes == 0)
        return true;
    hd_type type = hd_b_type(b, map[output]);
    for (int axis = 1; axis < type.rank; axis++)
        if (may_hold_classes(&type, axis, targets) && is_normalised(b, model, map, output, axis)) {
            loss->class_axis = axis;
            return true;
        }
    /* With more axes it is a picture, whose sides may equal its count of classes by chance. */
    return type.rank != 3 || loss->class_axis != 1 || !may_hold_classes(&type, 2, targets);
}

/* The scores before the model's own squashing, whose logarithm would lose the small probabilities. */
static hd_value logits_of(hd_builder *b, const hd_loss *loss, const hd_graph *model, const hd_value map[]) {
    ending end = find_ending(model, 0);
    hd_value output = map[model->outputs[0].value];
    bool binary = loss->binary;
    if (!end.node || binary != (end.node->is.op == &hd_op_sigmoid))
        return hd_loss_widen(b, output);
    hd_value scores = map[end.node->in[0]];
    hd_type type = hd_b_type(b, output);
    if (!end.transposed && (binary || is_normalised(b, model, map, model->outputs[0].value, loss->class_axis)))
        return hd_loss_widen(b, hd_b_reshape(b, scores, &type));
    output = hd_loss_widen(b, output);
    if (end.node->is.op == &hd_op_log_softmax)
        return output;
    hd_value logarithm = guarded_log(b, output);
    if (!binary)
        return logarithm;
    return HD_APPLY(b, sub, logarithm, guarded_log(b, hd_b_shift(b, hd_b_scale(b, output, -1), 1)));
}

static void emit_cross_entropy(hd_builder *b, const hd_loss *loss, hd_value logits, hd_value targets,
                               hd_scored_model *scored) {
    hd_type type = hd_b_type(b, logits);
    int64_t before = hd_dims_product(&type, 0, loss->class_axis),
            after = hd_dims_product(&type, loss->class_axis + 1, type.rank);
    if (after == 1)
        type = HD_TYPE(type.dtype, before, loss->classes);
    else if (loss->class_axis > 1)
        type = HD_TYPE(type.dtype, before, loss->classes, after);
    hd_type positions = without_axis(&type, 1);
    logits = hd_b_reshape(b, logits, &type);
    targets = hd_b_reshape(b, hd_b_cast(b, targets, HD_INT64), &positions);
    scored->loss = HD_APPLY(b, softmax_cross_entropy_loss, logits, targets);
    if (!b->training)
        scored->chosen = HD_APPLY_WITH(b, arg_max, HD_ATTRS(HD_INT("axis", 1), HD_INT("keepdims", 0)), logits);
}

static void emit_squared_error(hd_builder *b, hd_value x, hd_value targets, hd_value unit,
                               hd_scored_model *scored) {
    hd_type type = hd_b_type(b, x);
    hd_value error = HD_APPLY(b, sub, x, hd_b_reshape(b, hd_b_cast(b, targets, type.dtype), &type));
    scored->loss = mean_of(b, HD_APPLY(b, mul, error, error));
    if (unit != HD_NONE && b->training) {
        error = HD_APPLY(b, div, error, hd_loss_widen(b, unit));
        scored->objective = mean_of(b, HD_APPLY(b, mul, error, error));
    }
}

static void emit_binary(hd_builder *b, const hd_loss *loss, hd_value x, hd_value targets,
                        hd_scored_model *scored) {
    hd_type type = hd_b_type(b, x);
    targets = hd_b_reshape(b, hd_b_cast(b, targets, type.dtype), &type);
    hd_value soft = HD_APPLY(b, softplus, x);
    scored->loss = mean_of(b, HD_APPLY(b, sub, soft, HD_APPLY(b, mul, x, targets)));
    if (!b->training && loss->classes)
        scored->chosen = HD_APPLY(b, greater, x, hd_b_scalar_like(b, x, 0));
}

/* One minus the mean soft Dice coefficient, 2 sum(p g) / (sum p^2 + sum g^2), of each sample and each class but
 * the background. The term in both halves rewards predicting nothing for a class that a sample lacks. */
static hd_value dice_loss(hd_builder *b, const hd_loss *loss, hd_value logits, hd_value targets) {
    const double smoothing = 1;
    hd_type type = hd_b_type(b, logits), places = type;
    int axis = loss->class_axis;
    hd_value p, truth;
    if (loss->binary) {
        p = HD_APPLY(b, sigmoid, logits);
        truth = hd_b_reshape(b, targets, &type);
    } else {
        hd_type each_class = {.rank = type.rank};
        for (int i = 0; i < type.rank; i++)
            each_class.dims[i] = i == axis ? loss->classes : 1;
        places.dims[axis] = 1;
        hd_value classes = hd_b_reshape(b, hd_b_indices(b, loss->classes), &each_class);
        p = HD_APPLY_WITH(b, softmax, HD_ATTRS(HD_INT("axis", axis)), logits);
        truth = HD_APPLY(b, equal, hd_b_reshape(b, hd_b_cast(b, targets, HD_INT64), &places), classes);
    }
    truth = hd_b_cast(b, truth, type.dtype);
    uint32_t within = hd_axis_range(1, type.rank) & ~(1U << axis);
    hd_value overlap = hd_b_reduce(b, &hd_op_reduce_sum, HD_APPLY(b, mul, p, truth), within, true);
    hd_value squares = HD_APPLY(b, mul, p, p);
    squares = HD_APPLY(b, add, squares, HD_APPLY(b, mul, truth, truth));
    hd_value total = hd_b_shift(b, hd_b_reduce(b, &hd_op_reduce_sum, squares, within, true), smoothing);
    hd_value dice = HD_APPLY(b, div, hd_b_shift(b, hd_b_scale(b, overlap, 2), smoothing), total);
    if (!loss->binary)
        dice = hd_b_slice(b, dice, axis, 1, loss->classes);
    return hd_b_shift(b, hd_b_scale(b, mean_of(b, dice), -1), 1);
}

static hd_scored_model inline_with_mean(hd_graph *to, const hd_graph *model, const hd_value inputs[]) {
    hd_builder *b = &to->builder;
    hd_value *wanted = hd_arena_alloc(&to->arena, model->output_count, sizeof *wanted);
    if (!wanted) {
        hd_b_check(b, hd_fail_memory(&b->error));
        return (hd_scored_model){0};
    }
    for (size_t i = 0; i < model->output_count; i++)
        wanted[i] = model->outputs[i].value;
    hd_scored_model scored = {.map = hd_graph_inline(to, model, inputs, wanted, model->output_count)};
    b->layer = "loss";
    for (size_t i = 0; scored.map && i < model->output_count; i++) {
        hd_value output = scored.map[wanted[i]];
        if (!hd_is_float(hd_b_type(b, output).dtype))
            continue;
        hd_value mean = mean_of(b, hd_loss_widen(b, output));
        if (scored.loss != HD_NONE)
            mean = hd_b_cast(b, mean, hd_b_type(b, scored.loss).dtype);
        scored.loss = hd_b_accumulate(b, scored.loss, mean);
    }
    if (scored.loss == HD_NONE)
        hd_b_fail(b, HD_E_SHAPE, "no output holds real numbers, so there is no loss to train by");
    return scored;
}

hd_scored_model hd_inline_with_loss(hd_graph *to, const hd_model *source, const char *name,
                                    const hd_value inputs[], hd_value targets) {
    hd_builder *b = &to->builder;
    const hd_graph *model = source->graph;
    if (hd_is_own_loss(name))
        return hd_inline_with_own_loss(to, source, inputs, targets);
    for (size_t i = 0; i < model->input_count && hd_b_ok(b); i++) {
        hd_type given = hd_b_type(b, inputs[i]);
        if (inputs[i] != HD_NONE)
            hd_b_check(b, hd_port_check(&model->inputs[i], &given, &b->error));
    }
    if (!hd_b_ok(b))
        return (hd_scored_model){0};
    if (is_named(name, HD_LOSS_MEAN))
        return inline_with_mean(to, model, inputs);
    hd_scored_model scored = {.map = hd_graph_inline(to, model, inputs, &model->outputs[0].value, 1)};
    if (!scored.map)
        return scored;
    b->layer = "loss";
    hd_value output = scored.map[model->outputs[0].value];
    hd_type output_type = hd_b_type(b, output), targets_type = hd_b_type(b, targets);
    hd_loss loss;
    if (!hd_b_check(b, hd_loss_choose(name, &output_type, &targets_type, &loss, &b->error)))
        return scored;
    scored.guesses_axis =
        !hd_loss_follow_ending(b, model, scored.map, model->outputs[0].value, &targets_type, &loss);
    hd_value x = loss.kind == HD_LOSS_MSE ? hd_loss_widen(b, output) : logits_of(b, &loss, model, scored.map);
    if (hd_b_ok(b) && loss.kind == HD_LOSS_MSE)
        emit_squared_error(b, x, targets, scored.map[hd_graph_find(model, HD_OUTPUT_STD)], &scored);
    else if (hd_b_ok(b))
        (loss.binary ? emit_binary : emit_cross_entropy)(b, &loss, x, targets, &scored);
    if (hd_b_ok(b) && is_dice(loss.kind))
        scored.loss = hd_b_accumulate(b, loss.kind == HD_LOSS_DICE ? HD_NONE : scored.loss,
                                      dice_loss(b, &loss, x, targets));
    return scored;
}
