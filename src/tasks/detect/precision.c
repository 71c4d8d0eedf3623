/* Average precision. COCO and Pascal VOC differ in how they match detections to objects, and in where they read
 * the curve of precision against recall. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/options.h"
#include "tasks/detect/results.h"

enum { COCO_THRESHOLDS = 10, COCO_MOST_OF_AN_IMAGE = 100 };
typedef enum outcome { WRONG, RIGHT, NEITHER } outcome;

/* The detections of one class. */
typedef struct scorer {
    const hd_results *results;
    size_t label, count;
    struct entry {
        const hd_result *result;
        int64_t image_id;
        outcome outcome;
    } * entries, **ranked; /* scene by scene, best first; and best first over all of them */
    bool *taken;           /* for each object of the scenes */
    double *recalls, *precisions;
    double least_area, most_area; /* of the objects to find */
} scorer;

static double iou(const hd_extent *found, const hd_object *object, bool crowds_hold) {
    const hd_extent *e = &object->extent;
    double width = hd_lower(found->x + found->width, e->x + e->width) - hd_higher(found->x, e->x);
    double height = hd_lower(found->y + found->height, e->y + e->height) - hd_higher(found->y, e->y);
    if (width <= 0 || height <= 0)
        return 0;
    double both = width * height, own = found->width * found->height;
    return both / (crowds_hold && object->is_crowd ? own : own + e->width * e->height - both);
}

static bool is_wanted(const scorer *s, const hd_object *object) {
    return !object->is_crowd && !object->is_difficult && object->area >= s->least_area &&
           object->area <= s->most_area;
}

static bool *taken(const scorer *s, const hd_object *object) {
    return &s->taken[object - s->results->scenes->objects];
}

/* The best free object that is wanted, or else the best that is not. A crowd is always free. */
static outcome match_as_coco(const scorer *s, const hd_result *found, size_t rank, double threshold) {
    const hd_scene *scene = &s->results->scenes->items[found->scene];
    for (int wanted = 1; wanted >= 0 && rank < COCO_MOST_OF_AN_IMAGE; wanted--) {
        const hd_object *best = NULL;
        for (const hd_object *o = scene->objects; o < scene->objects + scene->object_count; o++) {
            if (o->label != s->label || is_wanted(s, o) != wanted || (*taken(s, o) && !o->is_crowd))
                continue;
            double overlap = iou(&found->extent, o, true);
            if (overlap >= threshold)
                threshold = overlap, best = o;
        }
        if (best) {
            *taken(s, best) = true;
            return wanted ? RIGHT : NEITHER;
        }
    }
    double area = found->extent.width * found->extent.height;
    return rank < COCO_MOST_OF_AN_IMAGE && area >= s->least_area && area <= s->most_area ? WRONG : NEITHER;
}

/* The best object, free or not. */
static outcome match_as_voc(const scorer *s, const hd_result *found, size_t rank, double threshold) {
    (void)rank;
    const hd_scene *scene = &s->results->scenes->items[found->scene];
    const hd_object *best = NULL;
    for (const hd_object *o = scene->objects; o < scene->objects + scene->object_count; o++) {
        double overlap = o->label == s->label ? iou(&found->extent, o, false) : 0;
        if (overlap > threshold)
            threshold = overlap, best = o;
    }
    if (!best || !is_wanted(s, best))
        return best ? NEITHER : WRONG;
    outcome result = *taken(s, best) ? WRONG : RIGHT;
    *taken(s, best) = true;
    return result;
}

static int64_t count_wanted(const scorer *s) {
    const hd_scenes *scenes = s->results->scenes;
    int64_t count = 0;
    for (const hd_object *o = scenes->objects; o < scenes->objects + scenes->object_count; o++)
        count += o->label == s->label && s->results->counts[o->scene] && is_wanted(s, o);
    return count;
}

typedef outcome matcher(const scorer *s, const hd_result *found, size_t rank, double threshold);

/* Fills the recalls, and for each the best precision at that recall or beyond. Gives how many there are. */
static size_t trace_curve(const scorer *s, matcher *match, double threshold, int64_t wanted) {
    memset(s->taken, 0, s->results->scenes->object_count * sizeof *s->taken);
    for (size_t i = 0, rank = 0; i < s->count; i++, rank++) {
        rank = i > 0 && s->entries[i].result->scene == s->entries[i - 1].result->scene ? rank : 0;
        s->entries[i].outcome = match(s, s->entries[i].result, rank, threshold);
    }
    size_t length = 0, right = 0;
    for (size_t i = 0; i < s->count; i++) {
        if (s->ranked[i]->outcome == NEITHER)
            continue;
        right += s->ranked[i]->outcome == RIGHT;
        s->recalls[length] = (double)right / (double)wanted;
        s->precisions[length] = (double)right / (double)(length + 1);
        length++;
    }
    for (size_t i = length; i-- > 1;)
        s->precisions[i - 1] = hd_higher(s->precisions[i - 1], s->precisions[i]);
    return length;
}

static double mean_at_points(const scorer *s, size_t length, int intervals) {
    double sum = 0;
    size_t at = 0;
    for (int point = 0; point <= intervals; point++) {
        while (at < length && s->recalls[at] < point * (1.0 / intervals)) /* rounded as in both originals */
            at++;
        sum += at < length ? s->precisions[at] : 0;
    }
    return sum / (intervals + 1);
}

/* Over all thresholds. `each` may be NULL. */
static double score_as_coco(scorer *s, double least_side, double most_side, double each[COCO_THRESHOLDS]) {
    s->least_area = least_side * least_side, s->most_area = most_side * most_side;
    int64_t wanted = count_wanted(s);
    double sum = 0;
    for (int i = 0; i < COCO_THRESHOLDS; i++) {
        double threshold = i == COCO_THRESHOLDS - 1 ? 0.95 : i * ((0.95 - 0.5) / (COCO_THRESHOLDS - 1)) + 0.5;
        double score = wanted ? mean_at_points(s, trace_curve(s, match_as_coco, threshold, wanted), 100) : NAN;
        sum += score;
        if (each)
            each[i] = score;
    }
    return sum / COCO_THRESHOLDS;
}

static void score_as_voc(const scorer *s, double threshold, int64_t wanted, double *area, double *eleven) {
    size_t length = wanted ? trace_curve(s, match_as_voc, threshold, wanted) : 0;
    *eleven = wanted ? mean_at_points(s, length, 10) : NAN;
    *area = wanted ? 0 : NAN;
    for (size_t i = 0; i < length; i++)
        *area += (s->recalls[i] - (i ? s->recalls[i - 1] : 0)) * s->precisions[i];
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int by_scene(const void *a, const void *b) {
    const hd_result *x = ((const struct entry *)a)->result, *y = ((const struct entry *)b)->result;
    return x->scene != y->scene   ? ORDER(x->scene, y->scene)
           : x->score != y->score ? ORDER(y->score, x->score)
                                  : ORDER(x, y);
}

static int by_score(const void *a, const void *b) {
    const struct entry *x = *(struct entry *const *)a, *y = *(struct entry *const *)b;
    if (x->result->score != y->result->score)
        return ORDER(y->result->score, x->result->score);
    return x->image_id != y->image_id ? ORDER(x->image_id, y->image_id) : ORDER(x, y);
}

static hd_average_precision score_class(scorer *s) {
    const hd_results *results = s->results;
    s->count = 0;
    for (size_t i = 0; i < results->count; i++)
        if (results->items[i].label == s->label)
            s->entries[s->count++] =
                (struct entry){&results->items[i], results->scenes->items[results->items[i].scene].id, WRONG};
    qsort(s->entries, s->count, sizeof *s->entries, by_scene);
    for (size_t i = 0; i < s->count; i++)
        s->ranked[i] = &s->entries[i];
    qsort(s->ranked, s->count, sizeof *s->ranked, by_score);
    double each[COCO_THRESHOLDS];
    hd_average_precision p = {.detections = (int64_t)s->count};
    p.coco_small = score_as_coco(s, 0, 32, NULL);
    p.coco_medium = score_as_coco(s, 32, 96, NULL);
    p.coco_large = score_as_coco(s, 96, 1e5, NULL);
    p.coco = score_as_coco(s, 0, 1e5, each);
    p.coco50 = each[0], p.coco75 = each[5];
    p.objects = count_wanted(s);
    score_as_voc(s, 0.5, p.objects, &p.voc50, &p.voc50_eleven);
    score_as_voc(s, 0.7, p.objects, &p.voc70, &p.voc70_eleven);
    return p;
}

#define MEASURE(field) offsetof(hd_average_precision, field)
static const size_t measures[] = {
    MEASURE(coco),       MEASURE(coco50), MEASURE(coco75), MEASURE(coco_small),   MEASURE(coco_medium),
    MEASURE(coco_large), MEASURE(voc50),  MEASURE(voc70),  MEASURE(voc50_eleven), MEASURE(voc70_eleven)};

static double *measure(hd_average_precision *p, size_t index) {
    return (double *)(void *)((char *)p + measures[index]);
}

static hd_status score_classes(scorer *s, hd_average_precision *scores, hd_error **err) {
    const uint32_t size = scores->struct_size;
    hd_average_precision mean = {0};
    double counted[HD_COUNT(measures)] = {0};
    HD_TRY(hd_options_write(scores, &mean, sizeof mean, err));
    for (s->label = 1; s->label < s->results->scenes->class_count; s->label++) {
        hd_average_precision own = score_class(s);
        mean.objects += own.objects;
        mean.detections += own.detections;
        for (size_t i = 0; i < HD_COUNT(measures); i++) {
            *measure(&mean, i) += isnan(*measure(&own, i)) ? 0 : *measure(&own, i);
            counted[i] += !isnan(*measure(&own, i));
        }
        void *theirs = (char *)scores + s->label * size;
        memcpy(theirs, &size, sizeof size);
        HD_TRY(hd_options_write(theirs, &own, sizeof own, err));
    }
    for (size_t i = 0; i < HD_COUNT(measures); i++)
        *measure(&mean, i) = counted[i] > 0 ? *measure(&mean, i) / counted[i] : NAN;
    return hd_options_write(scores, &mean, sizeof mean, err);
}

hd_status hd_results_score(const hd_results *results, hd_average_precision *scores, size_t count,
                           hd_error **err) {
    HD_REQUIRE(results, err);
    HD_REQUIRE(scores, err);
    if (count != results->scenes->class_count)
        return hd_fail(err, HD_E_ARGUMENT, "there is room for %zu scores, but the scenes have %zu classes",
                       count, results->scenes->class_count);
    hd_arena arena = {0};
    scorer s = {results,
                .entries = hd_arena_alloc(&arena, results->count, sizeof *s.entries),
                .ranked = hd_arena_alloc(&arena, results->count, sizeof *s.ranked),
                .taken = hd_arena_alloc(&arena, results->scenes->object_count, sizeof *s.taken),
                .recalls = hd_arena_alloc(&arena, results->count, sizeof *s.recalls),
                .precisions = hd_arena_alloc(&arena, results->count, sizeof *s.precisions)};
    hd_status status = s.entries && s.ranked && s.taken && s.recalls && s.precisions
                           ? score_classes(&s, scores, err)
                           : hd_fail_memory(err);
    hd_arena_free(&arena);
    return status;
}
