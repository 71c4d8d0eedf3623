/* Looking at a whole image at each scale, and pooling what each is fit to find. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "tasks/detect/detector.h"

static const double least_score = 0.001;

hd_status hd_place_pixels(const hd_detector_settings *settings, const hd_picture *picture, double scale,
                          int64_t height, int64_t width, float *values, hd_error **err) {
    hd_framing framing = {.channels = 3,
                          .rows.resized = hd_resized_side(picture->height, scale),
                          .columns.resized = hd_resized_side(picture->width, scale)};
    const int64_t rows = framing.rows.size = hd_min(framing.rows.resized, height);
    const int64_t columns = framing.columns.size = hd_min(framing.columns.resized, width);
    HD_TRY(hd_picture_prepare(picture, &framing, &settings->pixels, values, err));
    for (int64_t line = 3 * height; line-- > 0 && (rows < height || columns < width);) { /* spreads them out */
        int64_t channel = line / height, row = line % height, filled = row < rows ? columns : 0;
        if (filled)
            memmove(values + line * width, values + (channel * rows + row) * columns,
                    (size_t)filled * sizeof *values);
        memset(values + line * width + filled, 0, (size_t)(width - filled) * sizeof *values);
    }
    return HD_OK;
}

static hd_status open_session(hd_detector *detector, bool has_head, hd_error **err) {
    HD_TRY(hd_detector_follow(detector, err));
    if (detector->sessions[has_head])
        return HD_OK;
    if (hd_bundle_count(detector->weights) == 0)
        return hd_fail(err, HD_E_ARGUMENT,
                       "the detector has no weights; give it some (--weights), or train it");
    int64_t expected = detector->has_own_names ? 0 : detector->settings.class_count;
    hd_network_plan plan = {&detector->settings, detector->name, detector->weights, .has_head = has_head,
                            .class_count = expected ? expected : (int64_t)detector->class_count};
    hd_model *model;
    HD_TRY(hd_build_network(detector->context, &plan, &model, err));
    hd_status status = hd_session_create(model, NULL, &detector->sessions[has_head], err);
    hd_model_release(model);
    return status;
}

typedef struct search {
    hd_detector *detector;
    bool has_head;
    hd_picture picture;
    hd_detection *found;
    size_t count, capacity;

    /* Of the scale at hand. */
    hd_zoom zoom;
    int64_t height, width;
    hd_tensor *inputs[2], *outputs[HD_OUT_COUNT];
} search;

static hd_status add(search *s, hd_rect box, float score, size_t label, hd_error **err) {
    if (!HD_RESERVE(s->found, s->capacity, s->count + 1))
        return hd_fail_memory(err);
    s->found[s->count++] = (hd_detection){box, score, (int64_t)label};
    return HD_OK;
}

static const float *output_row(const search *s, int output, int64_t row) {
    const hd_type *type = &s->outputs[output]->view.type;
    return (const float *)hd_tensor_data(s->outputs[output]) + row * hd_dims_product(type, 1, type->rank);
}

static hd_status take_region(search *s, int64_t row, hd_error **err) {
    const float *region = output_row(s, HD_OUT_REGIONS, row), score = *output_row(s, HD_OUT_REGION_SCORES, row);
    hd_corners seen = {region[1], region[2], region[3], region[4]};
    if (s->has_head)
        seen = hd_changed_corners(seen, output_row(s, HD_OUT_CHANGES, row));
    if (!(score > 0) || isnan(seen.x1) || isnan(seen.y1) || isnan(seen.x2) || isnan(seen.y2))
        return HD_OK; /* a row that no proposal filled */
    hd_rect box = {seen.x1, seen.y1, seen.x2, seen.y2};
    box = hd_rect_divide(hd_rect_clip(box, (double)s->width - 1, (double)s->height - 1), s->zoom.scale);
    if (!s->has_head)
        return add(s, box, score, 0, err);
    double area = (box.x2 - box.x1) * (box.y2 - box.y1), least = s->zoom.least, most = s->zoom.most;
    if ((least > 0 && area <= least * least) || area > most * most || box.x2 < box.x1 || box.y2 < box.y1)
        return HD_OK;
    const float *scores = output_row(s, HD_OUT_CLASS_SCORES, row);
    for (size_t k = 1; k < s->detector->class_count; k++)
        if (scores[k] > least_score)
            HD_TRY(add(s, box, scores[k], k, err));
    return HD_OK;
}

static hd_status search_level(search *s, size_t level, hd_error **err) {
    const hd_detector_settings *settings = &s->detector->settings;
    HD_TRY(hd_pyramid_zoom(&settings->test.pyramid, level, s->picture.width, s->picture.height, &s->zoom, err));
    s->height = hd_resized_side(s->picture.height, s->zoom.scale);
    s->width = hd_resized_side(s->picture.width, s->zoom.scale);
    int64_t height = hd_round_up(s->height, settings->backbone->granule),
            width = hd_round_up(s->width, settings->backbone->granule);
    HD_TRY(hd_tensor_empty(&HD_TYPE(HD_FLOAT32, 1, 3, height, width), &s->inputs[0], err));
    HD_TRY(hd_place_pixels(settings, &s->picture, s->zoom.scale, height, width,
                           hd_view_data(&s->inputs[0]->view), err));
    const float sizes[] = {(float)s->height, (float)s->width, (float)s->zoom.scale};
    HD_TRY(hd_tensor_empty(&HD_TYPE(HD_FLOAT32, 1, 3), &s->inputs[1], err));
    HD_TRY(hd_tensor_write(s->inputs[1], sizes, sizeof sizes, err));
    HD_TRY(hd_session_run(s->detector->sessions[s->has_head], s->inputs, s->outputs, err));
    for (int64_t row = 0; row < hd_tensor_dims(s->outputs[HD_OUT_REGIONS])[0]; row++)
        HD_TRY(take_region(s, row, err));
    return HD_OK;
}

static void release_all(hd_tensor *tensors[], size_t count) {
    for (size_t i = 0; i < count; i++) {
        hd_tensor_release(tensors[i]);
        tensors[i] = NULL;
    }
}

/* Best first, in an order that leaves nothing to the sorting. */
static int by_score(const void *a, const void *b) {
    const hd_detection *x = a, *y = b;
    const double first[] = {-x->score, (double)x->label, x->box.x1, x->box.y1, x->box.x2, x->box.y2};
    const double second[] = {-y->score, (double)y->label, y->box.x1, y->box.y1, y->box.x2, y->box.y2};
    for (size_t i = 0; i < HD_COUNT(first); i++)
        if (first[i] != second[i])
            return first[i] < second[i] ? -1 : 1;
    return 0;
}

static int by_class(const void *a, const void *b) {
    int64_t x = ((const hd_detection *)a)->label, y = ((const hd_detection *)b)->label;
    return x != y ? (x > y) - (x < y) : by_score(a, b);
}

static void thin_out(search *s) {
    const hd_detector_settings *settings = &s->detector->settings;
    hd_suppression how = {settings->test.most_overlap > 0 ? HD_DECAY_HARD : HD_DECAY_GAUSSIAN,
                          settings->test.sigma, settings->test.most_overlap, least_score};
    if (!s->has_head)
        how = (hd_suppression){HD_DECAY_HARD, .most_overlap = 0.7, .least_score = 0x1p-200};
    qsort(s->found, s->count, sizeof *s->found, by_class);
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < s->count; first = end) {
        while (end < s->count && s->found[end].label == s->found[first].label)
            end++;
        size_t left = hd_suppress(&how, s->found + first, end - first);
        memmove(s->found + kept, s->found + first, left * sizeof *s->found);
        kept += left;
    }
    qsort(s->found, kept, sizeof *s->found, by_score);
    size_t most =
        s->has_head && settings->test.most_detections > 0 ? (size_t)settings->test.most_detections : kept;
    while (kept > most && s->found[kept - 1].score < s->found[most - 1].score)
        kept--;
    s->count = kept;
}

static hd_status look_at(hd_detector *detector, const char *image, bool has_head, hd_tensor **out,
                         hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(detector, err);
    HD_REQUIRE(image, err);
    search s = {detector, .has_head = has_head};
    HD_TRY(open_session(detector, has_head, err));
    HD_TRY(hd_picture_load(image, &s.picture, err));

    hd_status status = HD_OK;
    for (size_t level = 0; level < detector->settings.test.pyramid.count && status == HD_OK; level++) {
        status = search_level(&s, level, err);
        release_all(s.inputs, HD_COUNT(s.inputs));
        release_all(s.outputs, HD_COUNT(s.outputs));
    }
    if (status == HD_OK && s.count > 0)
        thin_out(&s);
    if (status == HD_OK)
        status = hd_detections_to_rows(s.found, s.count, HD_FLOAT32, 5 + has_head, out, err);
    hd_free(s.found);
    hd_free(s.picture.memory);
    return hd_error_within(err, status, "%s", image);
}

hd_status hd_detector_run(hd_detector *detector, const char *image, hd_tensor **out, hd_error **err) {
    return look_at(detector, image, true, out, err);
}

hd_status hd_detector_propose(hd_detector *detector, const char *image, hd_tensor **out, hd_error **err) {
    return look_at(detector, image, false, out, err);
}
