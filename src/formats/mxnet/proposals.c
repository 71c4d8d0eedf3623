/* Region proposals: those of MXNet's Faster R-CNN, and those of SNIPER's fork. */
#include "formats/mxnet/suppression.h"

enum { MOST_SCALES = 32 };

static hd_value image_sizes(hd_mx_site *s) {
    return hd_mx_input_like(s, 2, &HD_TYPE(HD_FLOAT32, s->from.dims[0], 3));
}

/* 1 x anchors x 4, by row, column, ratio and scale. Their last pixel is within them. */
static hd_value list_anchors(const hd_mx_site *s, int64_t stride, int64_t *each) {
    hd_builder *b = s->b;
    double scales[MOST_SCALES], ratios[MOST_SCALES], side = (double)stride;
    size_t scale_count = hd_mx_reals(s, "scales", "4, 8, 16, 32", scales, MOST_SCALES), count = 0;
    size_t ratio_count = hd_mx_reals(s, "ratios", "0.5, 1, 2", ratios, MOST_SCALES);
    double *list = hd_mx_alloc(s, 4 * scale_count * ratio_count, sizeof *list);
    for (size_t i = 0; list && i < ratio_count; i++) {
        double width = floor(sqrt(floor(side * side / ratios[i])) + 0.5),
               height = floor(width * ratios[i] + 0.5);
        for (size_t k = 0; k < scale_count; k++)
            count = hd_add_box(list, count, width * scales[k] - 1, height * scales[k] - 1);
    }
    *each = (int64_t)count;
    hd_value anchors = hd_b_on_each_cell(b, s->x, list, count, 0, hd_b_real(b, side));
    anchors = hd_b_shift(b, anchors, (side - 1) / 2);
    return HD_RESHAPE(b, anchors, HD_SIZES(b, 1, -1, 4));
}

/* The foreground scores, with -1 for cells that lie in the padding of their image. */
static hd_value scores_of(const hd_mx_site *s, hd_value images, int64_t stride, int64_t each) {
    hd_builder *b = s->b;
    hd_value scores = hd_b_slice(b, s->x, 1, each, 2 * each), never = hd_b_real(b, -1);
    hd_value cells = hd_mx_as_indices(s, HD_APPLY(b, div, images, hd_b_real(b, (double)stride)));
    for (int axis = 2; axis < 4; axis++) {
        hd_value end = hd_b_trail(b, hd_b_columns(b, cells, axis - 2, axis - 1), 2);
        scores = HD_APPLY(b, where, HD_APPLY(b, less, hd_mx_places(s, scores, axis), end), scores, never);
    }
    return hd_b_by_cell(b, scores, HD_SIZES(b, 0, -1));
}

static hd_value boxes_of(hd_mx_site *s, hd_value anchors, hd_value images) {
    hd_builder *b = s->b;
    hd_value deltas = hd_mx_input(s, 1), boxes;
    deltas = hd_b_by_cell(b, deltas, HD_SIZES(b, 0, -1, 4));
    if (hd_mx_flag(s, "iou_loss", false)) {
        boxes = HD_APPLY(b, add, anchors, deltas);
    } else {
        hd_value corners = hd_b_columns(b, anchors, 0, 2);
        boxes = hd_b_move_and_scale(b, corners, hd_b_shift(b, hd_b_sides(b, anchors), 1), deltas);
        boxes = HD_APPLY(b, sub, boxes, HD_REALS_OF(b, 0, 0, 1, 1));
    }
    hd_value extent = HD_APPLY_WITH(b, gather, HD_MX_ALONG(1), images, HD_SIZES(b, 1, 0, 1, 0));
    return HD_APPLY(b, relu, HD_APPLY(b, min, boxes, hd_mx_unsqueeze(s, hd_b_shift(b, extent, -1), 1)));
}

/* If too few boxes stay, they are repeated. */
static hd_value choose_proposals(const hd_mx_site *s, hd_value boxes, hd_value scores) {
    hd_builder *b = s->b;
    int64_t wanted = hd_mx_count(s, "rpn_post_nms_top_n", 300), most = hd_mx_int(s, "rpn_pre_nms_top_n", 6000);
    hd_value best[2];
    hd_b_take_best(b, scores, most > 0 ? most : -1, best);
    hd_value areas = hd_mx_items_at(s, boxes, best[1]);
    areas = HD_APPLY(b, add, areas, HD_REALS_OF(b, 0, 0, 1, 1));
    hd_value all = hd_mx_full(s, HD_APPLY(b, shape, best[0]), HD_BOOL, 1);
    hd_value stays = hd_mx_survivors(s, areas, all, HD_NONE, wanted, hd_mx_real(s, "threshold", 0.7));
    hd_value count = hd_b_reduce(b, &hd_op_reduce_sum, hd_mx_as_indices(s, stays), 1U << 1, true);
    hd_value turns = HD_APPLY(b, mod, hd_b_indices(b, wanted), count);
    hd_value places = HD_APPLY_WITH(b, gather_elements, HD_MX_ALONG(1), hd_mx_marked_first(s, stays), turns);
    return HD_APPLY_WITH(b, gather_elements, HD_MX_ALONG(1), best[1], places);
}

static void proposal(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_IMAGES(s);
    int64_t stride = hd_mx_count(s, "feature_stride", 16), each;
    hd_value anchors = list_anchors(s, stride, &each), images = image_sizes(s);
    HD_MX_NEEDS(s, HD_E_SHAPE, s->from.dims[1] == 2 * each,
                "its scores are %s, but it needs 2 channels for each of %" PRId64 " anchors",
                hd_shape_text(&s->from).text, each);
    hd_value boxes = boxes_of(s, anchors, images), scores = scores_of(s, images, stride, each);
    /* A small box gets the score -1, and grows by the least size. */
    hd_value least = hd_b_scale(b, hd_b_columns(b, images, 2, 3), (double)hd_mx_int(s, "rpn_min_size", 16));
    hd_value shorter =
        hd_b_reduce(b, &hd_op_reduce_min, hd_b_shift(b, hd_b_sides(b, boxes), 1), 1U << 2, false);
    hd_value is_small = HD_APPLY(b, less, shorter, least),
             growth = hd_b_trail(b, hd_b_mask(b, is_small, least), 1);
    boxes = HD_APPLY(b, add, boxes, HD_APPLY(b, mul, growth, HD_REALS_OF(b, -0.5, -0.5, 0.5, 0.5)));
    scores = HD_APPLY(b, where, is_small, hd_b_real(b, -1), scores);
    hd_value places = choose_proposals(s, boxes, scores),
             image = hd_b_cast(b, hd_mx_places(s, places, 0), HD_FLOAT32);
    image = hd_b_trail(b, HD_APPLY(b, expand, image, HD_APPLY(b, shape, places)), 1);
    s->out[0] = hd_b_beside(b, image, hd_mx_items_at(s, boxes, places));
    s->out[1] = hd_mx_items_at(s, scores, places);
    for (int i = 0; i < 2; i++)
        s->out[i] = HD_APPLY(b, stop_gradient, HD_RESHAPE(b, s->out[i], HD_SIZES(b, -1, i ? 1 : 5)));
    s->out_count = 2;
}

/* The fork accepts rpn_pre_nms_top_n, threshold and rpn_min_size, and ignores them. */
static void fork_proposal(hd_mx_site *s) {
    bool has_targets = s->node->type->op == &hd_op_region_targets;
    double scales[MOST_SCALES], ratios[MOST_SCALES];
    size_t scale_count = hd_mx_reals(s, "scales", "2, 4, 7, 10, 13, 16, 24", scales, MOST_SCALES);
    size_t ratio_count = hd_mx_reals(s, "ratios", "0.5, 1, 2", ratios, MOST_SCALES);
    const hd_attr *attrs =
        HD_ATTRS(HD_REALS("scales", scales, scale_count), HD_REALS("ratios", ratios, ratio_count),
                 HD_INT("stride", hd_mx_count(s, "feature_stride", 16)),
                 HD_INT("count", hd_mx_count(s, "rpn_post_nms_top_n", 300)));
    hd_value in[5] = {s->x, hd_mx_input(s, 1)};
    in[2] = image_sizes(s);
    if (has_targets) {
        in[3] = hd_mx_input_like(s, 3, &HD_TYPE(HD_FLOAT32, s->from.dims[0], 100, 5));
        in[4] = hd_mx_input_like(s, 4, &HD_TYPE(HD_FLOAT32, s->from.dims[0], 2));
    }
    s->out_count = has_targets ? 4 : 2;
    hd_b_emit(s->b, (hd_operation){s->node->type->op, attrs}, in, s->node->in_count, s->out, s->out_count);
}

const hd_mx_type hd_mx_proposal_types[] = {
    {"_contrib_Proposal _contrib_MultiProposal", proposal, {3, 3}, .outputs = "output score"},
    {"MultiProposal", fork_proposal, {3, 3}, .outputs = "output score", .op = &hd_op_region_proposals},
    {"MultiProposalTarget",
     fork_proposal,
     {5, 5},
     .outputs = "rois label bbox_target bbox_weight",
     .op = &hd_op_region_targets},
    {0}};
