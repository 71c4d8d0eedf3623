#include "formats/mxnet/suppression.h"

/* n, n-1, ... 1 along the lists. */
static hd_value merits(const hd_mx_site *s, hd_value lists) {
    hd_value length = hd_mx_size(s, lists, 1), whole = hd_b_cast(s->b, length, HD_FLOAT32);
    return HD_APPLY(s->b, sub, whole, hd_b_range(s->b, length));
}

/* Lists x classes x boxes, for the classes that occur. */
static hd_value membership(const hd_mx_site *s, hd_value classes) {
    hd_builder *b = s->b;
    hd_value numbers = hd_mx_unsqueeze(s, hd_mx_as_indices(s, classes), 1);
    return HD_APPLY(b, equal, numbers, hd_b_trail(b, HD_APPLY(b, unique, numbers), 1));
}

hd_value hd_mx_survivors(const hd_mx_site *s, hd_value boxes, hd_value is_candidate, hd_value classes,
                         int64_t most, double overlap) {
    hd_builder *b = s->b;
    hd_value scores = hd_mx_unsqueeze(s, hd_b_mask(b, is_candidate, merits(s, is_candidate)), 1);
    if (classes != HD_NONE)
        scores = hd_b_mask(b, membership(s, hd_b_mask(b, is_candidate, classes)), scores);
    boxes = hd_b_cast(b, hd_b_collapse_inverted(b, boxes), HD_FLOAT32);
    hd_value places = hd_b_suppress(b, boxes, scores, most, fmax(fmin(overlap, 1), 0), 0, 1);
    hd_value none = hd_mx_full(s, hd_b_count(b, is_candidate, 0, 2), HD_FLOAT32, 0);
    hd_value marks = hd_mx_full(s, HD_APPLY(b, shape, places), HD_FLOAT32, 1);
    marks = HD_APPLY(b, scatter_elements, none, places, marks);
    return hd_b_cast(b, hd_b_shaped_like(b, marks, is_candidate), HD_BOOL);
}

hd_value hd_mx_marked_first(const hd_mx_site *s, hd_value is_marked) {
    hd_value best[2];
    hd_b_take_best(s->b, hd_b_cast(s->b, is_marked, HD_FLOAT32), -1, best);
    return best[1];
}

hd_value hd_mx_items_at(const hd_mx_site *s, hd_value lists, hd_value places) {
    return HD_APPLY_WITH(s->b, gather_nd, HD_ATTRS(HD_INT("batch_dims", 1)), lists,
                         hd_b_trail(s->b, places, 1));
}
