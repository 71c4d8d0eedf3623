/* From a region proposal network's scores and changes to a fixed number of regions for each image, and in
 * training to what the head must learn about them. Boxes are worked out in float32 whatever the inputs' type.
 */
#include "ops/proposals.h"

#include "ops/indexing.h"
#include "ops/ranking.h"

enum { SCORES = HD_PROPOSAL_SCORES, CHANGES, IMAGE_SIZES, OBJECTS, SIZE_RANGES };
enum { REGIONS, LABELS, TARGETS, TARGET_WEIGHTS, KEPT_SCORES = 1 };
enum { LEAST_SIDE = HD_PROPOSAL_LEAST_SIDE, MOST_REGIONS = 1 << 20 };

static bool is_for_training(const hd_call *call) {
    return call->is.op == &hd_op_region_targets;
}

static hd_status proposals_shape(const hd_call *call, hd_error **err) {
    const hd_type *scores = &call->in[SCORES].type, *changes = &call->in[CHANGES].type;
    const hd_anchors anchors = hd_anchors_of(&call->is);
    const int64_t images = changes->dims[0], count = hd_int_attr(&call->is, "count");
    const hd_dtype dtype = scores->dtype;
    HD_TRY(hd_check_inputs(call, HD_FLOATS, 0, err));
    if (count < 1 || count > MOST_REGIONS || anchors.stride < 1)
        return hd_fail(err, HD_E_ARGUMENT, "'count' must be 1 to %d, and 'stride' at least 1", MOST_REGIONS);
    if (changes->rank != 4 || hd_dims_product(changes, 1, 4) == 0 ||
        changes->dims[1] != 4 * hd_anchor_count(&anchors))
        return hd_fail(err, HD_E_SHAPE,
                       "the changes to the boxes are %s; for %d scales and %d ratios they must be N x %" PRId64
                       " x H x W",
                       hd_shape_text(changes).text, anchors.scale_count, anchors.ratio_count,
                       4 * hd_anchor_count(&anchors));
    if (scores->rank < 2 || scores->dims[0] != images || 2 * hd_type_count(scores) != hd_type_count(changes))
        return hd_fail(err, HD_E_SHAPE, "the scores are %s; they must be two for each of the boxes in %s",
                       hd_shape_text(scores).text, hd_shape_text(changes).text);
    HD_TRY(hd_check_shape(&call->in[IMAGE_SIZES].type, &HD_TYPE(dtype, images, 3), "the images' sizes", err));
    if (is_for_training(call)) {
        const hd_type *objects = &call->in[OBJECTS].type;
        HD_TRY(hd_check_shape(objects, &HD_TYPE(dtype, images, objects->dims[1], 5), "the objects", err));
        HD_TRY(
            hd_check_shape(&call->in[SIZE_RANGES].type, &HD_TYPE(dtype, images, 2), "the ranges of size", err));
    }
    HD_TRY(hd_type_check(&HD_TYPE(dtype, images, count, 5), err));
    for (int i = 0; i < call->output_count; i++)
        call->out[i].type = i == REGIONS             ? HD_TYPE(dtype, images * count, 5)
                            : !is_for_training(call) ? HD_TYPE(dtype, images * count)
                                                     : HD_TYPE(dtype, images * count, i == LABELS ? 1 : 4);
    return HD_OK;
}

typedef struct candidate {
    hd_corners box;
    float score;
} candidate;

/* The work on one image. */
typedef struct proposer {
    const hd_call *call;
    int64_t image, anchors, count;
    float least_area, most_area;
    int64_t *order;               /* room for all anchors... */
    candidate *candidates, *kept; /* ...and here too, and for `count` */
} proposer;

static size_t proposals_scratch(const hd_call *call) {
    const size_t anchors = (size_t)hd_dims_product(&call->in[CHANGES].type, 1, 4) / 4;
    return anchors * sizeof(int64_t) + (anchors + (size_t)hd_int_attr(&call->is, "count")) * sizeof(candidate);
}

static float input_at(const proposer *p, int input, int64_t place) {
    const hd_view *view = &p->call->in[input];
    return (float)hd_get_real(view, p->image * hd_dims_product(&view->type, 1, view->type.rank) + place);
}

static float area(const hd_corners *box, float extra) {
    return (box->x2 - box->x1 + extra) * (box->y2 - box->y1 + extra);
}

static float between(float x, float least, float most) {
    return x > most ? most : x > least ? x : least;
}

/* Training leaves the last row and column out of each box's area, but not out of what they share. */
static float overlap(const proposer *p, const hd_corners *a, const hd_corners *b) {
    const hd_corners both = {a->x1 > b->x1 ? a->x1 : b->x1, a->y1 > b->y1 ? a->y1 : b->y1,
                             a->x2 < b->x2 ? a->x2 : b->x2, a->y2 < b->y2 ? a->y2 : b->y2};
    if (both.x2 + 1 <= both.x1 || both.y2 + 1 <= both.y1)
        return 0;
    const float extra = is_for_training(p->call) ? 0 : 1, shared = area(&both, 1);
    return shared / (area(a, extra) + area(b, extra) - shared);
}

static bool is_eligible(const proposer *p, const hd_corners *box) {
    const float width = box->x2 - box->x1, height = box->y2 - box->y1;
    if (!is_for_training(p->call))
        return width + 1 >= LEAST_SIDE && height + 1 >= LEAST_SIDE;
    return (width >= LEAST_SIDE || height >= LEAST_SIDE) && area(box, 0) >= p->least_area &&
           area(box, 0) < p->most_area;
}

static int64_t list_candidates(const proposer *p) {
    const hd_anchors anchors = hd_anchors_of(&p->call->is);
    const hd_view *changes = &p->call->in[CHANGES], *scores = &p->call->in[SCORES];
    const int64_t width = changes->type.dims[3], cells = changes->type.dims[2] * width;
    const float bottom = input_at(p, IMAGE_SIZES, 0) - 1, right = input_at(p, IMAGE_SIZES, 1) - 1;
    int64_t listed = 0;
    for (int64_t a = 0; a < hd_anchor_count(&anchors); a++) {
        const hd_corners first = hd_anchor_at(&anchors, a);
        for (int64_t cell = 0; cell < cells; cell++) {
            const int64_t row = cell / width;
            const float x = (float)(cell % width) * (float)anchors.stride,
                        y = (float)row * (float)anchors.stride;
            float change[4];
            for (int i = 0; i < 4; i++)
                change[i] = (float)hd_get_real(changes, 4 * p->image * p->anchors + (4 * a + i) * cells + cell);
            hd_corners box = hd_changed_corners(
                (hd_corners){first.x1 + x, first.y1 + y, first.x2 + x, first.y2 + y}, change);
            box = (hd_corners){between(box.x1, 0, right), between(box.y1, 0, bottom), between(box.x2, 0, right),
                               between(box.y2, 0, bottom)};
            const float score = (float)hd_get_real(scores, (2 * p->image + 1) * p->anchors + a * cells + cell);
            if (is_eligible(p, &box) && !isnan(score))
                p->candidates[listed++] = (candidate){box, score};
        }
    }
    return listed;
}

static int compare_candidates(const void *user, int64_t a, int64_t b) {
    const candidate *all = user;
    return (all[a].score < all[b].score) - (all[a].score > all[b].score);
}

/* Returns how many are kept. The best few candidates mostly fill the list, so more are ranked only as needed.
 */
static int64_t suppress(const proposer *p) {
    const int64_t listed = list_candidates(p), limit = hd_int_attr(&p->call->is, "candidates");
    const int64_t most = limit > 0 ? hd_min(listed, limit) : listed;
    const float threshold = (float)hd_real_attr(&p->call->is, "threshold");
    int64_t kept = 0;
    for (int64_t i = 0, ranked = 0; i < most && kept < p->count; i++) {
        if (i == ranked) {
            ranked = hd_min(4 * hd_max(ranked, p->count), most);
            hd_rank_best(&(hd_ranking){compare_candidates, p->candidates, p->order, 1, ranked}, listed);
        }
        const candidate *next = &p->candidates[p->order[i]];
        int64_t k = 0;
        while (k < kept && !(overlap(p, &next->box, &p->kept[k].box) > threshold))
            k++;
        if (k == kept)
            p->kept[kept++] = *next;
    }
    return kept;
}

static hd_corners object_at(const proposer *p, int64_t number) {
    return (hd_corners){input_at(p, OBJECTS, 5 * number), input_at(p, OBJECTS, 5 * number + 1),
                        input_at(p, OBJECTS, 5 * number + 2), input_at(p, OBJECTS, 5 * number + 3)};
}

/* Puts the objects of a fitting size in the last rows, and returns how many objects there are in all. */
static int64_t add_objects(const proposer *p) {
    int64_t objects = 0;
    while (objects < p->call->in[OBJECTS].type.dims[1] && input_at(p, OBJECTS, 5 * objects + 4) >= 0)
        objects++;
    for (int64_t i = hd_max(objects - p->count, 0); i < objects; i++) {
        const hd_corners box = object_at(p, i);
        if (area(&box, 0) >= p->least_area && area(&box, 0) <= p->most_area)
            p->kept[p->count - objects + i].box = box;
    }
    return objects;
}

static void write_row(const proposer *p, int output, int64_t row, const float values[], int count) {
    for (int i = 0; output < p->call->output_count && i < count; i++)
        hd_set_real(&p->call->out[output], (p->image * p->count + row) * count + i, values[i]);
}

static void write_targets(const proposer *p, int64_t row, int64_t objects) {
    const hd_corners *box = &p->kept[row].box;
    float most = 0.5F, label = 0, targets[4] = {1, 1, 1, 1}, weight = 0;
    for (int64_t i = 0; i < objects; i++) {
        const hd_corners object = object_at(p, i);
        if (!(overlap(p, box, &object) > most))
            continue;
        most = overlap(p, box, &object);
        label = input_at(p, OBJECTS, 5 * i + 4);
        weight = 1;
        const float width = box->x2 - box->x1 + 1, height = box->y2 - box->y1 + 1;
        const float object_width = object.x2 - object.x1 + 1, object_height = object.y2 - object.y1 + 1;
        targets[0] = 10 * (object.x1 + object_width / 2 - (box->x1 + box->x2) / 2) / width;
        targets[1] = 10 * (object.y1 + object_height / 2 - (box->y1 + box->y2) / 2) / height;
        targets[2] = 5 * logf(object_width / width);
        targets[3] = 5 * logf(object_height / height);
    }
    write_row(p, LABELS, row, &label, 1);
    write_row(p, TARGETS, row, targets, 4);
    write_row(p, TARGET_WEIGHTS, row, (float[]){weight, weight, weight, weight}, 4);
}

static hd_status proposals_reference(const hd_call *call, hd_error **err) {
    (void)err;
    proposer p = {call, .anchors = hd_dims_product(&call->in[CHANGES].type, 1, 4) / 4,
                  .count = hd_int_attr(&call->is, "count"), .order = hd_view_data(&call->scratch)};
    p.candidates = (candidate *)(p.order + p.anchors);
    p.kept = p.candidates + p.anchors;
    for (; p.image < call->in[CHANGES].type.dims[0]; p.image++) {
        if (is_for_training(call)) {
            p.least_area = input_at(&p, SIZE_RANGES, 0) * input_at(&p, SIZE_RANGES, 0);
            p.most_area = input_at(&p, SIZE_RANGES, 1) * input_at(&p, SIZE_RANGES, 1);
        }
        for (int64_t row = suppress(&p); row < p.count; row++)
            p.kept[row] =
                (candidate){hd_filler_box(is_for_training(call) ? p.image * p.anchors + row : row), 0};
        const int64_t objects = is_for_training(call) ? add_objects(&p) : 0;
        for (int64_t row = 0; row < p.count; row++) {
            const hd_corners *box = &p.kept[row].box;
            write_row(&p, REGIONS, row, (float[]){(float)p.image, box->x1, box->y1, box->x2, box->y2}, 5);
            if (is_for_training(call))
                write_targets(&p, row, objects);
            else
                write_row(&p, KEPT_SCORES, row, &p.kept[row].score, 1);
        }
    }
    return HD_OK;
}

static void proposals_sample(hd_sample *s) {
    const int64_t images = hd_draw(s, 1, 2), height = hd_draw(s, 1, 4), width = hd_draw(s, 1, 4);
    hd_sample_between(s, HD_TYPE(s->real, images, 8, height, width), 0, 1);
    hd_sample_between(s, HD_TYPE(s->real, images, 16, height, width), -1, 1);
    hd_sample_between(s, HD_TYPE(s->real, images, 3), 8, 32);
    if (s->op == &hd_op_region_targets) {
        hd_sample_constant(s, HD_TYPE(s->real, images, 2, 5),
                           (double[]){1, 2, 9, 12, 1, 8, 8, 15, 20, 2, 0, 0, 7, 7, 3, -1, -1, -1, -1, -1});
        hd_sample_constant(s, HD_TYPE(s->real, images, 2), (double[]){0, 10, 5, 40});
    }
    hd_sample_reals(s, "scales", (double[]){1, 2}, 2);
    hd_sample_reals(s, "ratios", (double[]){0.5, 1}, 2);
    hd_sample_int(s, "stride", 8);
    hd_sample_int(s, "count", hd_draw(s, 1, 12));
    hd_sample_int(s, "candidates", hd_draw(s, 0, 20));
    s->output_count = s->op->max_outputs;
}

static const double usual_scales[] = {2, 4, 7, 10, 13, 16, 24}, usual_ratios[] = {0.5, 1, 2};

#define PROPOSING(most_candidates)                                                                             \
    .attrs = HD_ATTRS(HD_INT("candidates", most_candidates), HD_INT("count", 300),                             \
                      HD_REALS("ratios", usual_ratios, HD_COUNT(usual_ratios)),                                \
                      HD_REALS("scales", usual_scales, HD_COUNT(usual_scales)), HD_INT("stride", 16),          \
                      HD_REAL("threshold", 0.7)),                                                              \
    .shape = proposals_shape, .scratch_bytes = proposals_scratch, .reference = proposals_reference,            \
    .sample = proposals_sample

const hd_op hd_op_region_proposals = {
    .name = "RegionProposals",
    .summary =
        "From anchors' scores (background, then foreground), their changes and rows [height, width, scale]: "
        "`count` rows [image, x1, y1, x2, y2] for each image, and their scores. The best `candidates` (0: all) "
        "enter non-maximum suppression.",
    .flags = HD_OP_NO_GRADIENT | HD_OP_FIXES_SIZES,
    .min_inputs = 3,
    .max_inputs = 3,
    .max_outputs = 2,
    .expand = hd_region_proposals_expand,
    PROPOSING(12000),
};

const hd_op hd_op_region_targets = {
    .name = "RegionTargets",
    .summary =
        "RegionProposals for training. It also takes rows [x1, y1, x2, y2, class] padded with -1, and each "
        "image's range of sizes, and gives regions, their classes, and targets and weights for their boxes.",
    .flags = HD_OP_NO_GRADIENT,
    .min_inputs = 5,
    .max_inputs = 5,
    .max_outputs = 4,
    PROPOSING(0),
};
