/* Cortex's YOLOv2 loss. Predictions and labels are cells x anchors x (x, y, w, h, confidence, classes...). It
 * is a weighted squared error. In each cell the anchors whose boxes overlap their labels most answer for an
 * object, and the others only for their confidence. */
#include <float.h>
#include <inttypes.h>

#include "formats/cortex/network.h"
#include "tensor/element.h"

enum { ANCHOR_AXIS = 2, FIELD_AXIS = 3, CONFIDENCE = 4, CLASSES = 5 };

static hd_value fields(hd_builder *b, hd_value x, int64_t first, int64_t end) {
    return hd_b_slice(b, x, FIELD_AXIS, first, end);
}

/* anchors x 2: the root of each anchor's sides as a share of the grid's. */
static hd_value anchor_roots(hd_cortex_site *s, const int64_t grid[2]) {
    static const double usual[] = {1.08, 1.19, 3.42, 4.41, 6.63, 11.38, 9.42, 5.11, 16.62, 10.52};
    const hd_nippy *given = hd_nippy_get(s->node->keys, "anchors");
    int64_t count = given ? hd_cortex_numbers(given, NULL, 0) : (int64_t)HD_COUNT(usual);
    if (count < 2 || count % 2 != 0)
        hd_b_fail(s->b, HD_E_FORMAT, ":anchors must be pairs of a width and a height");
    hd_tensor *roots = hd_b_new_tensor(s->b, &HD_TYPE(s->net->dtype, count / 2, 2));
    if (roots && given)
        hd_cortex_numbers(given, &roots->view, 0);
    for (int64_t i = 0; roots && i < count; i++)
        hd_set_real(&roots->view, i,
                    sqrt((given ? hd_get_real(&roots->view, i) : usual[i]) / (double)grid[i % 2]));
    return hd_b_give_constant(s->b, roots);
}

static hd_value squash(hd_builder *b, hd_value x, hd_value roots, int64_t size) {
    hd_value parts[4] = {HD_APPLY(b, sigmoid, fields(b, x, 0, 2))};
    parts[1] = HD_APPLY(b, mul, HD_APPLY(b, exp, hd_b_scale(b, fields(b, x, 2, 4), 0.5)), roots);
    parts[2] = HD_APPLY(b, sigmoid, fields(b, x, CONFIDENCE, CLASSES));
    parts[3] = HD_APPLY(b, softmax, fields(b, x, CLASSES, size));
    return hd_b_concat(b, FIELD_AXIS, parts, 4);
}

static hd_value area(hd_builder *b, hd_value sides) {
    return hd_b_reduce(b, &hd_op_reduce_prod, sides, 1U << FIELD_AXIS, true);
}

static hd_value overlap(hd_builder *b, const hd_value boxes[2]) {
    hd_value low[2], high[2], areas[2];
    for (int i = 0; i < 2; i++) {
        hd_value centre = fields(b, boxes[i], 0, 2), sides = fields(b, boxes[i], 2, 4);
        hd_value half = hd_b_scale(b, sides, 0.5);
        low[i] = HD_APPLY(b, sub, centre, half);
        high[i] = HD_APPLY(b, add, centre, half);
        areas[i] = area(b, sides);
    }
    hd_value start = HD_APPLY(b, max, low[0], low[1]), end = HD_APPLY(b, min, high[0], high[1]);
    hd_value shared = area(b, HD_APPLY(b, relu, HD_APPLY(b, sub, end, start)));
    hd_value joint = HD_APPLY(b, sub, HD_APPLY(b, add, areas[0], areas[1]), shared);
    return HD_APPLY(b, div, shared, HD_APPLY(b, max, joint, hd_b_scalar_like(b, joint, FLT_MIN)));
}

static hd_value field_weights(hd_cortex_site *s, int64_t size, bool has_object) {
    const hd_nippy *keys = s->node->keys;
    double box = hd_cortex_real(s, keys, "scale-coord", 0, DBL_MAX, 5);
    double class = hd_cortex_real(s, keys, "scale-prob", 0, DBL_MAX, 1);
    double confidence =
        hd_cortex_real(s, keys, has_object ? "scale-conf" : "scale-noob", 0, DBL_MAX, has_object ? 5 : 0.5);
    hd_tensor *weights = hd_b_new_tensor(s->b, &HD_TYPE(s->net->dtype, size));
    for (int64_t i = 0; weights && i < size; i++)
        hd_set_real(&weights->view, i,
                    i == CONFIDENCE ? confidence : has_object * (i < CONFIDENCE ? box : class));
    return hd_b_give_constant(s->b, weights);
}

hd_value hd_cortex_yolo_loss(hd_cortex_site *s, hd_value x, hd_value labels) {
    hd_builder *b = s->b;
    int64_t grid[2] = {hd_cortex_integer(s, s->node->keys, "grid-x", 1, 13)};
    grid[1] = hd_cortex_integer(s, s->node->keys, "grid-y", 1, 13);
    hd_value roots = anchor_roots(s, grid);
    if (!hd_b_ok(b))
        return HD_NONE;
    int64_t cells = grid[0] * grid[1], anchors = hd_b_type(b, roots).dims[0], count = hd_b_type(b, x).dims[1];
    int64_t size = count / cells / anchors;
    if (size <= CLASSES || size * anchors * cells != count) {
        hd_b_fail(b, HD_E_SHAPE,
                  "%" PRId64 " outputs are not 5 numbers and the classes for %" PRId64 " anchors in %" PRId64
                  " cells; check :grid-x, :grid-y and :anchors",
                  count, anchors, cells);
        return HD_NONE;
    }
    hd_value boxes[2] = {squash(b, HD_CORTEX_RESHAPE(b, x, cells, anchors, size), roots, size)};
    boxes[1] = HD_CORTEX_RESHAPE(b, labels, cells, anchors, size);
    hd_value overlaps = overlap(b, boxes), least = hd_b_scalar_like(b, x, FLT_MIN);
    hd_value best =
        HD_APPLY(b, max, hd_b_reduce(b, &hd_op_reduce_max, overlaps, 1U << ANCHOR_AXIS, true), least);
    hd_value answers = HD_APPLY(b, greater_or_equal, overlaps, best), of_object = field_weights(s, size, true);
    hd_value weights = HD_APPLY(b, where, answers, of_object, field_weights(s, size, false));
    hd_value error = HD_APPLY(b, sub, boxes[0], boxes[1]);
    hd_value weighted = HD_APPLY(b, mul, weights, HD_APPLY(b, mul, error, error));
    return hd_b_reduce(b, &hd_op_reduce_sum, weighted, hd_axis_range(1, 4), false);
}
