/* The oddities here, such as candidates that are 513 wide, are SNIPER's: its chips are matched exactly. */
#include "tasks/detect/chips.h"

#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "base/random.h"
#include "hardy/detect.h"
#include "tensor/tensor.h"

/* The cutting of one scale. */
typedef struct cutter {
    const hd_subject *subject;
    hd_cut cut;
    hd_chip model; /* what its chips share */
    bool is_last;
    int64_t width, height; /* of the resized image */
    size_t *owners;
    hd_chips *chips;
} cutter;

typedef struct candidate {
    hd_rect box;
    size_t uncovered; /* boxes within it */
} candidate;

static hd_status start_level(cutter *c, const hd_pyramid *pyramid, size_t index, hd_error **err) {
    c->is_last = index + 1 == pyramid->count;
    c->model = (hd_chip){.level = index, .width = HD_CHIP_SIDE, .height = HD_CHIP_SIDE};
    HD_TRY(hd_pyramid_zoom(pyramid, index, c->subject->width, c->subject->height, &c->model.zoom, err));
    c->width = hd_max((int64_t)((double)c->subject->width * c->model.zoom.scale), 1);
    c->height = hd_max((int64_t)((double)c->subject->height * c->model.zoom.scale), 1);
    if (c->is_last) {
        c->model.width = hd_min(c->width, HD_CHIP_SIDE);
        c->model.height = hd_min(c->height, HD_CHIP_SIDE);
    }
    c->owners = c->chips->owners + index * c->subject->box_count;
    return HD_OK;
}

static hd_status add_chip(const cutter *c, hd_rect box, hd_error **err) {
    hd_chips *chips = c->chips;
    if (!HD_RESERVE(chips->items, chips->capacity, chips->count + 1))
        return hd_fail_memory(err);
    chips->items[chips->count] = c->model;
    chips->items[chips->count++].box = box;
    return HD_OK;
}

/* Whether a box may be a member, or with must_cover, whether it needs a chip. */
static bool suits(const cutter *c, hd_rect box, bool must_cover) {
    double width = trunc(box.x2 - box.x1), height = trunc(box.y2 - box.y1), size = sqrt(width * height);
    if (c->is_last)
        return size >= c->model.zoom.least;
    if (!(size < c->model.zoom.most) ||
        hd_higher(width, height) >= (double)(HD_CHIP_SIDE - c->cut.stride - 1) / c->model.zoom.scale)
        return false;
    return must_cover && c->model.level > 0 ? size >= c->model.zoom.least : width >= 2 && height >= 2;
}

static size_t count_places(int64_t side, int64_t stride) {
    return (size_t)hd_ceil_div(hd_max(side - HD_CHIP_SIDE, 0), stride);
}

static hd_rect candidate_at(const cutter *c, size_t index) {
    const double side = HD_CHIP_SIDE, w = (double)c->width, h = (double)c->height, step = (double)c->cut.stride;
    size_t across = count_places(c->width, c->cut.stride), down = count_places(c->height, c->cut.stride);
    const hd_rect corners[] = {{hd_higher(w - side, 0), 0, w - 1, hd_lower(side, h - 1)},
                               {0, hd_higher(h - side, 0), hd_lower(side, w - 1), h - 1},
                               {hd_higher(w - side, 0), hd_higher(h - side, 0), w - 1, h - 1}};
    if (index < HD_COUNT(corners))
        return corners[index];
    index -= HD_COUNT(corners);
    if (index < across * down) {
        size_t column = index / down;
        double x = (double)column * step, y = (double)(index % down) * step;
        return (hd_rect){x, y, x + side - 1, y + side - 1};
    }
    index -= across * down;
    if (index < down)
        return (hd_rect){hd_higher(w - side - 1, 0), (double)index * step, w - 1,
                         (double)index * step + side - 1};
    double x = (double)(index - down) * step;
    return (hd_rect){x, hd_higher(h - side - 1, 0), x + side - 1, h - 1};
}

static bool contains(const hd_rect *chip, const hd_rect *box) {
    return (box->x1 >= chip->x1) & (box->y1 >= chip->y1) & (box->x2 <= chip->x2) & (box->y2 <= chip->y2);
}

static hd_status choose_greedily(const cutter *c, candidate list[], size_t count, hd_rect boxes[], size_t left,
                                 hd_error **err) {
    while (count > 0) {
        const candidate *best = list;
        for (size_t i = 1; i < count; i++)
            best = list[i].uncovered > best->uncovered ? &list[i] : best;
        if (best->uncovered == 0)
            break;
        HD_TRY(add_chip(c, best->box, err));
        for (size_t k = left; k-- > 0;) {
            if (!contains(&best->box, &boxes[k]))
                continue;
            for (size_t i = 0; i < count; i++)
                list[i].uncovered -= contains(&list[i].box, &boxes[k]);
            boxes[k] = boxes[--left];
        }
    }
    return HD_OK;
}

/* Adds chips until each of the boxes, which are in the resized image, lies in one if it can. */
static hd_status cover(const cutter *c, hd_rect boxes[], size_t box_count, hd_error **err) {
    if (box_count == 0)
        return HD_OK;
    size_t total =
        (count_places(c->width, c->cut.stride) + 1) * (count_places(c->height, c->cut.stride) + 1) + 2;
    candidate *list = hd_alloc_array(total, sizeof *list);
    int64_t *order = hd_alloc_array(total, sizeof *order);
    hd_status status = list && order ? HD_OK : hd_fail_memory(err);
    if (status == HD_OK) {
        if (c->cut.shuffles)
            hd_random_permutation(hd_random_bits(c->cut.key, 2 * c->model.level + c->model.is_negative), order,
                                  (int64_t)total);
        size_t count = 0;
        for (size_t i = 0; i < total; i++) {
            candidate next = {candidate_at(c, c->cut.shuffles ? (size_t)order[i] : i), 0};
            for (size_t k = 0; k < box_count; k++)
                next.uncovered += contains(&next.box, &boxes[k]);
            if (next.uncovered > 0)
                list[count++] = next;
        }
        status = choose_greedily(c, list, count, boxes, box_count, err);
    }
    hd_free(list);
    hd_free(order);
    return status;
}

/* 1 + the chip, from `first` on, that holds most of a box, if that part is of a suitable size; or 0. */
static size_t find_owner(const cutter *c, size_t first, hd_rect box) {
    size_t owner = 0;
    hd_rect held = {0};
    double largest = 0;
    for (size_t i = first; i < c->chips->count; i++) {
        hd_rect part = hd_rect_meet(hd_rect_divide(c->chips->items[i].box, c->model.zoom.scale), box);
        if (hd_rect_area(part) > largest) {
            largest = hd_rect_area(held = part);
            owner = i + 1;
        }
    }
    double width = held.x2 - held.x1, height = held.y2 - held.y1;
    if (width < 1 || height < 1)
        return 0;
    double size = sqrt(width * height), most = c->model.zoom.most;
    return (c->is_last             ? size >= c->model.zoom.least
            : c->model.is_negative ? size < most
                                   : size <= most)
               ? owner
               : 0;
}

static void keep_crowded_chips(const cutter *c, size_t first) {
    size_t kept = first, too_few = c->model.level == 0 ? 25 : 10, box_count = c->subject->box_count;
    for (size_t chip = first; chip < c->chips->count; chip++) {
        size_t members = 0;
        for (size_t i = 0; i < box_count; i++)
            members += c->owners[i] == chip + 1;
        for (size_t i = 0; i < box_count; i++)
            if (c->owners[i] == chip + 1)
                c->owners[i] = members > too_few ? kept + 1 : 0;
        if (members > too_few)
            c->chips->items[kept++] = c->chips->items[chip];
    }
    c->chips->count = kept;
}

/* room has a place for each box. */
static hd_status cut_level(const cutter *c, hd_rect room[], hd_error **err) {
    const hd_subject *subject = c->subject;
    const double s = c->model.zoom.scale;
    bool is_negative = c->model.is_negative;
    size_t count = 0, first = c->chips->count;
    for (size_t i = 0; i < (is_negative ? subject->box_count : subject->object_count); i++) {
        hd_rect box = subject->boxes[i];
        if (c->owners[i] || !suits(c, box, !is_negative))
            continue;
        box = hd_rect_clip((hd_rect){box.x1 * s, box.y1 * s, box.x2 * s, box.y2 * s}, (double)c->width - 2,
                           (double)c->height - 2);
        room[count++] = (hd_rect){(float)box.x1, (float)box.y1, (float)box.x2, (float)box.y2};
    }
    HD_TRY(cover(c, room, count, err));
    for (size_t i = 0; i < subject->box_count; i++)
        if (!c->owners[i] && suits(c, subject->boxes[i], false))
            c->owners[i] = find_owner(c, first, subject->boxes[i]);
    if (is_negative)
        keep_crowded_chips(c, first);
    return HD_OK;
}

static hd_status cut_levels(cutter *c, const hd_pyramid *pyramid, hd_rect room[], hd_error **err) {
    bool has_proposals = c->subject->box_count > c->subject->object_count;
    for (int is_negative = 0; is_negative <= has_proposals; is_negative++) {
        for (size_t level = 0; level < pyramid->count; level++) {
            HD_TRY(start_level(c, pyramid, level, err));
            c->model.is_negative = is_negative;
            HD_TRY(cut_level(c, room, err));
        }
        if (!is_negative)
            c->chips->positive_count = c->chips->count;
    }
    return HD_OK;
}

hd_cut hd_draw_cut(uint64_t key) {
    return (hd_cut){56 + hd_random_below(key, 0, 4), true, hd_random_bits(key, 1)};
}

hd_status hd_cut_chips(const hd_subject *subject, const hd_pyramid *pyramid, hd_cut cut, hd_chips *chips,
                       hd_error **err) {
    *chips = (hd_chips){.box_count = subject->box_count,
                        .owners = hd_alloc_array(pyramid->count * subject->box_count, sizeof *chips->owners)};
    hd_rect *room = hd_alloc_array(subject->box_count, sizeof *room);
    cutter c = {.subject = subject, .cut = cut, .chips = chips};
    hd_status status = room && chips->owners ? cut_levels(&c, pyramid, room, err) : hd_fail_memory(err);
    hd_free(room);
    return status;
}

hd_status hd_add_plain_chip(const hd_subject *subject, const hd_pyramid *pyramid, hd_chips *chips,
                            hd_error **err) {
    cutter c = {.subject = subject, .chips = chips};
    HD_TRY(start_level(&c, pyramid, pyramid->count - 1, err));
    c.model.is_negative = true;
    return add_chip(&c, (hd_rect){0, 0, (double)c.model.width - 1, (double)c.model.height - 1}, err);
}

void hd_chips_free(hd_chips *chips) {
    hd_free(chips->items);
    hd_free(chips->owners);
}

static hd_status read_options(const hd_chip_options *options, hd_pyramid *pyramid, hd_cut *cut,
                              hd_error **err) {
    static const double usual_scales[] = {1400, 2000, 800, 1280, -1, 512};
    static const double usual_ranges[] = {-1, 80, 32, 150, 120, -1};
    hd_chip_options given;
    HD_TRY(hd_options_read(&given, sizeof given, options, err));
    if (given.stride < 0 || given.stride > HD_CHIP_SIDE - 4)
        return hd_fail(err, HD_E_ARGUMENT, "the stride is %" PRId64 "; it must be 1 to %d", given.stride,
                       HD_CHIP_SIDE - 4);
    *cut = hd_draw_cut(given.seed);
    cut->shuffles = given.shuffle;
    cut->stride = given.stride ? given.stride : cut->stride;
    if (given.scale_count == 0)
        return hd_pyramid_make(usual_scales, usual_ranges, HD_COUNT(usual_scales) / 2, pyramid, err);
    HD_REQUIRE(given.scales && given.valid_ranges, err);
    return hd_pyramid_make(given.scales, given.valid_ranges, given.scale_count, pyramid, err);
}

static hd_status list_chips(const hd_chips *chips, hd_tensor **out, hd_error **err) {
    HD_TRY(hd_tensor_empty(&HD_TYPE(HD_INT64, (int64_t)chips->count, 5), out, err));
    int64_t *row = hd_view_data(&(*out)->view);
    for (size_t i = 0; i < chips->count; i++, row += 5) {
        const hd_rect *box = &chips->items[i].box;
        row[0] = (int64_t)chips->items[i].level;
        row[1] = (int64_t)box->x1, row[2] = (int64_t)box->y1;
        row[3] = (int64_t)box->x2, row[4] = (int64_t)box->y2;
    }
    return HD_OK;
}

hd_status hd_positive_chips(int64_t width, int64_t height, const hd_tensor *boxes,
                            const hd_chip_options *options, hd_tensor **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(boxes, err);
    if (width < 1 || height < 1)
        return hd_fail(err, HD_E_ARGUMENT, "an image of %" PRId64 "x%" PRId64 " has no pixels", width, height);
    hd_pyramid pyramid;
    hd_cut cut;
    hd_tensor *rows;
    HD_TRY(read_options(options, &pyramid, &cut, err));
    HD_TRY(hd_read_rows(boxes, 4, 4, "the boxes", &rows, err));
    size_t count = (size_t)hd_tensor_dims(rows)[0];
    hd_subject subject = {width, height, hd_tensor_data(rows), count, count};
    hd_status status = HD_OK;
    for (size_t i = 0; i < count && status == HD_OK; i++)
        if (subject.boxes[i].x2 < subject.boxes[i].x1 || subject.boxes[i].y2 < subject.boxes[i].y1)
            status = hd_fail(err, HD_E_ARGUMENT, "box %zu ends before it begins; give x1, y1, x2, y2", i);
    hd_chips chips = {0};
    if (status == HD_OK)
        status = hd_cut_chips(&subject, &pyramid, cut, &chips, err);
    if (status == HD_OK)
        status = list_chips(&chips, out, err);
    hd_chips_free(&chips);
    hd_tensor_release(rows);
    return status;
}
