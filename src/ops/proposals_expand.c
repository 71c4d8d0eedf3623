/* RegionProposals in ONNX's operators, for export. */
#include <float.h>

#include "ops/indexing.h"
#include "ops/proposals.h"

/* A row [x, y, width, height] for each anchor of each cell. */
static hd_value anchor_table(hd_builder *b, const hd_node *node, const hd_type *changes) {
    const hd_anchors anchors = hd_anchors_of(&node->is);
    const int64_t width = changes->dims[3], cells = changes->dims[2] * width;
    hd_tensor *table = hd_b_new_tensor(b, &HD_TYPE(changes->dtype, hd_anchor_count(&anchors) * cells, 4));
    for (int64_t i = 0; table && i < hd_anchor_count(&anchors) * cells; i++) {
        const hd_corners box = hd_anchor_at(&anchors, i / cells);
        const int64_t row = i % cells / width;
        const double values[] = {(box.x1 + box.x2) / 2 + (double)(i % width) * (double)anchors.stride,
                                 (box.y1 + box.y2) / 2 + (double)row * (double)anchors.stride,
                                 box.x2 - box.x1 + 1, box.y2 - box.y1 + 1};
        for (int k = 0; k < 4; k++)
            hd_set_real(&table->view, 4 * i + k, values[k]);
    }
    return hd_b_give_constant(b, table);
}

/* Rows of a box and a score. */
static hd_value filler_table(hd_builder *b, hd_dtype dtype, int64_t count) {
    hd_tensor *table = hd_b_new_tensor(b, &HD_TYPE(dtype, count, 5));
    for (int64_t row = 0; table && row < count; row++) {
        const hd_corners box = hd_filler_box(row);
        for (int k = 0; k < 5; k++)
            hd_set_real(&table->view, 5 * row + k, (float[]){box.x1, box.y1, box.x2, box.y2, 0}[k]);
    }
    return hd_b_give_constant(b, table);
}

/* One image's rows of a box and a score, which is minus infinity if the box is too small. */
static hd_value decode(hd_builder *b, const hd_node *node, const hd_type *type, hd_value anchors,
                       int64_t image) {
    const int64_t cells = type->dims[2] * type->dims[3], total = type->dims[1] / 4 * cells;
    hd_value in[3], corners[3];
    for (int i = 0; i < 3; i++)
        in[i] = hd_b_slice(b, node->in[i], 0, image, image + 1);
    hd_value changes =
        hd_b_reshape(b, in[HD_PROPOSAL_CHANGES], &HD_TYPE(type->dtype, type->dims[1] / 4, 4, cells));
    changes = hd_b_reshape(b, hd_b_swap_last_axes(b, changes, 3), &HD_TYPE(type->dtype, total, 4));
    hd_value size = hd_b_slice(b, anchors, 1, 2, 4),
             centre = HD_APPLY(b, mul, hd_b_slice(b, changes, 1, 0, 2), size);
    centre = HD_APPLY(b, add, centre, hd_b_slice(b, anchors, 1, 0, 2));
    size = HD_APPLY(b, mul, HD_APPLY(b, exp, hd_b_slice(b, changes, 1, 2, 4)), size);
    hd_value half = hd_b_scale(b, hd_b_shift(b, size, -1), 0.5);
    hd_value last = HD_APPLY_WITH(b, gather, HD_ATTRS(HD_INT("axis", 1)), in[HD_PROPOSAL_SIZES],
                                  hd_b_ints(b, (int64_t[]){1, 0}, 2));
    last = hd_b_shift(b, last, -1);
    for (int i = 0; i < 2; i++) {
        hd_value corner =
            hd_b_apply(b, (hd_operation){i ? &hd_op_add : &hd_op_sub, NULL}, HD_VALUES(centre, half));
        corners[i] = HD_APPLY(b, min, HD_APPLY(b, relu, corner), last);
    }
    hd_value side = hd_b_reduce(b, &hd_op_reduce_min, HD_APPLY(b, sub, corners[1], corners[0]), 1U << 1, true);
    hd_value is_small = HD_APPLY(b, less, side, hd_b_scalar(b, type->dtype, HD_PROPOSAL_LEAST_SIDE - 1));
    hd_value scores = hd_b_reshape(b, in[HD_PROPOSAL_SCORES], &HD_TYPE(type->dtype, 2 * total, 1));
    scores = hd_b_slice(b, scores, 0, total, 2 * total);
    corners[2] = HD_APPLY(b, where, is_small, hd_b_scalar(b, type->dtype, -INFINITY), scores);
    return hd_b_concat(b, 1, corners, 3);
}

/* The numbers of the `count` rows that are kept, then -1. */
static hd_value suppress(hd_builder *b, const hd_node *node, hd_value rows, int64_t total, int64_t count) {
    rows = hd_b_cast(b, rows, HD_FLOAT32);
    hd_value inclusive = hd_b_cast(b, hd_b_ints(b, (int64_t[]){0, 0, 1, 1}, 4), HD_FLOAT32), in[5];
    in[0] = hd_b_reshape(b, HD_APPLY(b, add, hd_b_slice(b, rows, 1, 0, 4), inclusive),
                         &HD_TYPE(HD_FLOAT32, 1, total, 4));
    in[1] = hd_b_reshape(b, hd_b_slice(b, rows, 1, 4, 5), &HD_TYPE(HD_FLOAT32, 1, 1, total));
    in[2] = hd_b_scalar(b, HD_INT64, (double)count);
    in[3] = hd_b_scalar(b, HD_FLOAT32, hd_real_attr(&node->is, "threshold"));
    in[4] = hd_b_scalar(b, HD_FLOAT32, -FLT_MAX);
    hd_value kept = hd_b_apply(b, (hd_operation){&hd_op_non_max_suppression, NULL}, in, 5);
    kept = HD_APPLY_WITH(b, gather, HD_ATTRS(HD_INT("axis", 1)), kept, hd_b_scalar(b, HD_INT64, 2));
    kept = hd_b_concat(b, 0, (hd_value[]){kept, hd_b_full(b, &HD_TYPE(HD_INT64, count), -1)}, 2);
    return HD_APPLY(b, gather, kept, hd_b_indices(b, count));
}

static hd_value propose(hd_builder *b, const hd_node *node, const hd_type *type, hd_value anchors,
                        int64_t image) {
    const int64_t count = hd_int_attr(&node->is, "count"), limit = hd_int_attr(&node->is, "candidates");
    int64_t total = hd_dims_product(type, 1, 4) / 4;
    hd_value rows = decode(b, node, type, anchors, image), best[2];
    if (limit > 0 && limit < total) {
        hd_value scores = hd_b_reshape(b, hd_b_slice(b, rows, 1, 4, 5), &HD_TYPE(type->dtype, total));
        hd_b_emit(b, (hd_operation){&hd_op_top_k, NULL}, HD_VALUES(scores, hd_b_ints(b, &limit, 1)), best, 2);
        rows = HD_APPLY(b, gather, rows, best[1]);
        total = limit;
    }
    hd_value kept = suppress(b, node, rows, total, count);
    hd_value is_missing = HD_APPLY(b, less, kept, hd_b_scalar(b, HD_INT64, 0));
    kept = HD_APPLY(b, where, is_missing, hd_b_shift(b, hd_b_indices(b, count), (double)total), kept);
    rows = hd_b_concat(b, 0, (hd_value[]){rows, filler_table(b, type->dtype, count)}, 2);
    hd_value owner = hd_b_full(b, &HD_TYPE(type->dtype, count, 1), (double)image);
    return hd_b_concat(b, 1, (hd_value[]){owner, HD_APPLY(b, gather, rows, kept)}, 2);
}

void hd_region_proposals_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    const hd_type changes = hd_b_type(b, node->in[HD_PROPOSAL_CHANGES]);
    HD_B_TRY(b, hd_check_known(&changes, &b->error));
    hd_value anchors = anchor_table(b, node, &changes), rows = propose(b, node, &changes, anchors, 0);
    for (int64_t image = 1; image < changes.dims[0] && hd_b_ok(b); image++)
        rows = hd_b_concat(b, 0, (hd_value[]){rows, propose(b, node, &changes, anchors, image)}, 2);
    out[0] = hd_b_slice(b, rows, 1, 0, 5);
    if (node->output_count > 1)
        out[1] = HD_APPLY_WITH(b, gather, HD_ATTRS(HD_INT("axis", 1)), rows, hd_b_scalar(b, HD_INT64, 5));
}
