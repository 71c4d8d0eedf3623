/* Each loss is a mean over the chips, so that any split of a batch gives the same step. */
#include "tasks/detect/network.h"

#include "base/error.h"
#include "ops/compose.h"

enum { POOLED_SIDE = 7 };

typedef struct builder {
    const hd_network_plan *plan;
    const hd_detector_settings *settings;
    hd_assembly a;
    hd_builder *b;
    hd_features features;
    hd_value scores, changes; /* of the anchors: N x 2 x anchors, and N x 4 shapes x H x W */
} builder;

/* 0 keeps a size, and -1 takes what is left. */
#define RESHAPE(b, x, ...)                                                                                     \
    HD_APPLY(b, reshape, x, hd_b_ints(b, (int64_t[]){__VA_ARGS__}, (int)HD_COUNT(((int64_t[]){__VA_ARGS__}))))

static hd_value add_input(builder *n, const char *name, hd_type type) {
    return hd_graph_add_input(n->a.graph, &(hd_port){.name = name, .type = type, .symbols = {"N"}});
}

static void add_output(builder *n, const char *name, hd_value value) {
    hd_graph_name_value(n->a.graph, value, name);
    hd_graph_add_output(n->a.graph, value, &(hd_port){.name = name, .type.rank = -1});
}

/* On a pretrained backbone these start small. Else nothing would get through them. */
static hd_features add_hidden(builder *n, const char *name, hd_features x, int64_t outputs, int64_t kernel) {
    hd_product layer = {outputs, kernel, .has_bias = true, .deviation = n->plan->is_pretrained ? 0.01 : 0};
    return hd_add_relu(&n->a, hd_add_product(&n->a, name, x, layer));
}

static hd_value add_last(builder *n, const char *name, hd_features x, int64_t outputs, int64_t kernel) {
    return hd_add_product(&n->a, name, x, (hd_product){outputs, kernel, .has_bias = true, .deviation = 0.01})
        .value;
}

static void add_proposal_network(builder *n) {
    int64_t shapes = hd_anchor_count(&n->settings->labelling.anchors);
    hd_features x = add_hidden(n, "rpn_conv_3x3", n->features, n->settings->backbone->proposal_channels, 3);
    n->scores = add_last(n, "rpn_cls_score", x, 2 * shapes, 1);
    n->scores = RESHAPE(n->b, n->scores, 0, 2, -1);
    n->changes = add_last(n, "rpn_bbox_pred", x, 4 * shapes, 1);
}

/* in has room for the scores and the changes before the other inputs. */
static void add_regions(builder *n, const hd_op *op, int64_t count, hd_value in[], hd_value out[]) {
    const hd_anchors *anchors = &n->settings->labelling.anchors;
    n->b->layer = "rois";
    hd_value background = hd_b_slice(n->b, n->scores, 1, 0, 1),
             foreground = hd_b_slice(n->b, n->scores, 1, 1, 2);
    foreground = HD_APPLY(n->b, sigmoid, HD_APPLY(n->b, sub, foreground, background));
    in[0] = hd_b_concat(n->b, 1, HD_VALUES(foreground, foreground)); /* the first half is not read */
    in[1] = n->changes;
    const hd_attr *attrs = HD_ATTRS(HD_INT("count", count), HD_INT("stride", anchors->stride),
                                    HD_REALS("scales", anchors->scales, anchors->scale_count),
                                    HD_REALS("ratios", anchors->ratios, anchors->ratio_count));
    hd_b_emit(n->b, (hd_operation){op, attrs}, in, op->min_inputs, out, op->max_outputs);
}

static hd_features pool(builder *n, hd_features x, hd_value regions, hd_value shifts) {
    const hd_backbone *backbone = n->settings->backbone;
    const hd_attr *attrs =
        HD_ATTRS(HD_INT("output_dim", x.channels), HD_INT("pooled_size", POOLED_SIDE),
                 HD_INT("sample_per_part", backbone->pooled_samples), HD_REAL("trans_std", 0.1),
                 HD_REAL("spatial_scale", 1 / (double)backbone->stride));
    n->b->layer = "roi_pool";
    hd_value pooled = HD_APPLY_WITH(n->b, deform_roi_pool, attrs, x.value, regions, shifts);
    return (hd_features){RESHAPE(n->b, pooled, 0, -1), x.channels * POOLED_SIDE * POOLED_SIDE};
}

static hd_features add_head(builder *n, hd_value regions) {
    const hd_backbone *backbone = n->settings->backbone;
    hd_features map = add_hidden(n, "conv_new_1", n->features, backbone->pooled_channels, 1);
    hd_features x = pool(n, map, regions, HD_NONE);
    if (backbone->pools_twice) {
        hd_product layer = {2 * POOLED_SIDE * POOLED_SIDE, .has_bias = true, .starts_at_zero = true,
                            .rate_multiplier = 0.01};
        hd_value shifts = hd_add_product(&n->a, "offset", x, layer).value;
        x = pool(n, map, regions, RESHAPE(n->b, shifts, 0, 2, POOLED_SIDE, POOLED_SIDE));
    }
    x = add_hidden(n, "fc_new_1", x, backbone->hidden_units, 0);
    return add_hidden(n, "fc_new_2", x, backbone->hidden_units, 0);
}

static void finish_for_images(builder *n) {
    const hd_detector_settings *settings = n->settings;
    hd_value in[3] = {[2] = add_input(n, "im_info", HD_TYPE(HD_FLOAT32, -1, 3))}, out[2];
    add_regions(n, &hd_op_region_proposals,
                n->plan->has_head ? settings->test.regions : settings->test.proposals, in, out);
    add_output(n, "rois", out[0]);
    add_output(n, "roi_scores", out[1]);
    if (!n->plan->has_head)
        return;
    hd_features x = add_head(n, out[0]);
    add_output(n, "cls_prob", HD_APPLY(n->b, softmax, add_last(n, "cls_score", x, n->plan->class_count, 0)));
    hd_value weights = hd_add_parameter(&n->a, "bbox_pred", "weight_test", HD_TYPE(HD_FLOAT32, 4, x.channels),
                                        HD_WEIGHT, 0, 0);
    hd_value bias = hd_add_parameter(&n->a, "bbox_pred", "bias_test", HD_TYPE(HD_FLOAT32, 4), HD_WEIGHT, 0, 0);
    add_output(n, "bbox_pred",
               HD_APPLY_WITH(n->b, gemm, HD_ATTRS(HD_INT("transB", 1)), x.value, weights, bias));
}

static hd_value mean_of(hd_builder *b, hd_value x) {
    return HD_APPLY_WITH(b, reduce_mean, HD_ATTRS(HD_INT("keepdims", 0)), x);
}

/* A label of -1 adds nothing. */
static hd_value class_loss(hd_builder *b, hd_value scores, hd_value labels) {
    const hd_attr *attrs = HD_ATTRS(HD_INT("ignore_index", -1), HD_TEXT("reduction", "none"));
    return mean_of(b,
                   HD_APPLY_WITH(b, softmax_cross_entropy_loss, attrs, scores, hd_b_cast(b, labels, HD_INT64)));
}

/* Smooth L1, summed over the four numbers of each box. */
static hd_value box_loss(hd_builder *b, hd_value changes, hd_value targets, hd_value weights, double factor) {
    hd_value error = HD_APPLY(b, sub, changes, targets), least = hd_b_scalar(b, HD_FLOAT32, -1);
    hd_value slope = HD_APPLY(b, clip, error, least, hd_b_scalar(b, HD_FLOAT32, 1));
    hd_value loss = HD_APPLY(b, mul, slope, HD_APPLY(b, sub, error, hd_b_scale(b, slope, 0.5)));
    return hd_b_scale(b, mean_of(b, HD_APPLY(b, mul, loss, weights)), 4 * factor);
}

/* From N x rows x anchors to the sampled ones, whose indices are N x 1 x sampled. */
static hd_value pick_anchors(hd_builder *b, hd_value x, hd_value indices, int64_t rows) {
    indices = hd_b_cast(b, indices, HD_INT64);
    indices = HD_APPLY(b, expand, indices, hd_b_ints(b, (int64_t[]){1, rows, 1}, 3));
    return HD_APPLY_WITH(b, gather_elements, HD_ATTRS(HD_INT("axis", 2)), x, indices);
}

static hd_value proposal_loss(builder *n, hd_value lesson) {
    hd_builder *b = n->b;
    b->layer = "rpn_loss";
    hd_value rows = hd_b_slice(b, lesson, 1, HD_LESSON_ANCHORS, hd_lesson_objects_at(n->settings));
    rows = RESHAPE(b, rows, 0, HD_ANCHOR_ROWS, -1);
    hd_value indices = hd_b_slice(b, rows, 1, HD_ROW_INDEX, HD_ROW_INDEX + 1);
    hd_value labels = hd_b_slice(b, rows, 1, HD_ROW_LABEL, HD_ROW_LABEL + 1);
    hd_value targets = hd_b_slice(b, rows, 1, HD_ROW_TARGETS, HD_ANCHOR_ROWS);
    hd_value scores = pick_anchors(b, n->scores, indices, 2);
    hd_value loss = class_loss(b, scores, RESHAPE(b, labels, 0, -1));
    hd_value changes = RESHAPE(b, n->changes, 0, hd_anchor_count(&n->settings->labelling.anchors), 4, -1);
    changes = hd_b_transpose(b, changes, (int64_t[]){0, 2, 1, 3}, 4);
    changes = pick_anchors(b, RESHAPE(b, changes, 0, 4, -1), indices, 4);
    return HD_APPLY(b, add, loss, box_loss(b, changes, targets, HD_APPLY(b, relu, labels), 3));
}

static hd_value head_loss(builder *n, hd_value lesson, int64_t length) {
    enum { REGIONS, LABELS, TARGETS, WEIGHTS };
    hd_builder *b = n->b;
    hd_value in[5] = {0}, out[4];
    in[2] = hd_b_slice(b, lesson, 1, HD_LESSON_HEIGHT, HD_LESSON_LEAST);
    in[3] = hd_b_slice(b, lesson, 1, hd_lesson_objects_at(n->settings), length);
    in[3] = RESHAPE(b, in[3], 0, -1, HD_OBJECT_FIELDS);
    in[4] = hd_b_slice(b, lesson, 1, HD_LESSON_LEAST, HD_LESSON_ANCHORS);
    add_regions(n, &hd_op_region_targets, n->settings->train.regions, in, out);
    hd_features x = add_head(n, out[REGIONS]);
    hd_value scores = add_last(n, "cls_score", x, n->plan->class_count, 0);
    hd_value changes = add_last(n, "bbox_pred", x, 4, 0);
    b->layer = "head_loss";
    hd_value loss = class_loss(b, scores, RESHAPE(b, out[LABELS], -1));
    return HD_APPLY(b, add, loss, box_loss(b, changes, out[TARGETS], out[WEIGHTS], 300.0 / 188));
}

static void finish_for_training(builder *n) {
    int64_t length = hd_lesson_objects_at(n->settings) + HD_OBJECT_FIELDS * n->plan->object_rows;
    hd_value lesson = add_input(n, "lesson", HD_TYPE(HD_FLOAT32, -1, length)), loss = proposal_loss(n, lesson);
    if (n->plan->has_head)
        loss = HD_APPLY(n->b, add, loss, head_loss(n, lesson, length));
    add_output(n, "loss", loss);
}

hd_status hd_build_network(hd_context *context, const hd_network_plan *plan, hd_model **out, hd_error **err) {
    HD_TRY(hd_model_create(context, plan->name, "detector", out, err));
    hd_graph *graph = (*out)->graph;
    builder n = {plan, plan->settings, .b = &graph->builder,
                 .a = {graph, &graph->builder, plan->weights,
                       .may_draw = plan->is_for_training && !plan->is_pretrained,
                       .may_zero = plan->is_for_training, .seed = plan->seed,
                       .frozen = plan->is_pretrained ? plan->settings->frozen : NULL}};
    int64_t side = plan->is_for_training ? HD_CHIP_SIDE : -1;
    hd_features pixels = {add_input(&n, "data", HD_TYPE(HD_FLOAT32, -1, 3, side, side)), 3};
    n.features = plan->settings->backbone->build(&n.a, pixels, plan->is_pretrained);
    n.a.may_draw = plan->is_for_training;
    add_proposal_network(&n);
    if (plan->is_for_training)
        finish_for_training(&n);
    else
        finish_for_images(&n);
    hd_status status = hd_graph_verify(graph, err);
    if (status != HD_OK) {
        hd_model_release(*out);
        *out = NULL;
    }
    return hd_error_within(err, status, "%s", plan->name);
}
