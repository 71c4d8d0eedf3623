#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "data/loader.h"
#include "formats/yaml/yaml.h"
#include "support/files.h"
#include "tasks/detect/detector.h"
#include "train/trainer.h"

#define REALS(...) ((const double[]){__VA_ARGS__})

enum { MOST_BOXES = 400 };

static hd_pyramid usual_pyramid(void) {
    hd_pyramid pyramid;
    assert_ok(
        hd_pyramid_make(REALS(3, 0, 1.667, 0, 512, 0), REALS(-1, 80, 32, 150, 120, -1), 3, &pyramid, ERR));
    return pyramid;
}

/* Objects of all sizes, and after them as many proposals. */
static hd_subject random_subject(uint64_t seed, hd_rect boxes[MOST_BOXES]) {
    hd_subject s = {40 + hd_random_below(seed, 0, 700), 40 + hd_random_below(seed, 1, 700), boxes,
                    .object_count = (size_t)hd_random_below(seed, 2, seed % 4 ? 12 : MOST_BOXES / 2)};
    s.box_count = 2 * s.object_count;
    for (size_t i = 0; i < s.box_count; i++) {
        uint64_t key = hd_random_bits(seed, 3 + i);
        double x = (double)hd_random_below(key, 0, s.width), y = (double)hd_random_below(key, 1, s.height);
        double side = 3 * pow(100, hd_random_uniform(key, 2));
        boxes[i] =
            hd_rect_clip((hd_rect){x, y, x + floor(side), y + floor(side * (0.5 + hd_random_uniform(key, 3)))},
                         (double)s.width - 1, (double)s.height - 1);
    }
    return s;
}

static void each_object_lies_whole_in_a_chip_of_its_scale(void **state) {
    (void)state;
    hd_pyramid pyramid = usual_pyramid();
    size_t checked = 0;
    for (uint64_t seed = 0; seed < 60; seed++) {
        hd_rect boxes[MOST_BOXES];
        hd_subject s = random_subject(seed, boxes);
        hd_chips chips;
        assert_ok(hd_cut_chips(&s, &pyramid, hd_draw_cut(seed), &chips, ERR));
        for (size_t i = 0; i < s.object_count; i++) {
            double w = boxes[i].x2 - boxes[i].x1, h = boxes[i].y2 - boxes[i].y1, size = sqrt(w * h);
            size_t level = size < 80 && fmax(w, h) < 150 ? 0 : size >= 120 ? 2 : 1;
            if (fmin(w, h) < 4 || (level == 1 && (size < 32 || fmax(w, h) > 270)))
                continue;
            size_t owner = chips.owners[level * s.box_count + i];
            assert_in_range(owner, 1, chips.positive_count);
            hd_rect part = hd_rect_meet(
                hd_rect_divide(chips.items[owner - 1].box, chips.items[owner - 1].zoom.scale), boxes[i]);
            assert_true(part.x2 - part.x1 > w - 3 && part.y2 - part.y1 > h - 3);
            checked++;
        }
        for (size_t chip = chips.positive_count; chip < chips.count; chip++) {
            size_t members = 0;
            for (size_t i = 0; i < s.box_count; i++)
                members += hd_is_member(&chips, chip, i);
            assert_true(chips.items[chip].is_negative && members > (chips.items[chip].level ? 10 : 25));
        }
        hd_chips_free(&chips);
    }
    assert_true(checked > 1000);
}

static hd_rect anchor_at(const hd_labelling *how, int64_t index) {
    int64_t stride = how->anchors.stride, cells = HD_CHIP_SIDE / stride, row = index / cells % cells;
    hd_corners a = hd_anchor_at(&how->anchors, index / (cells * cells));
    double x = (double)(index % cells * stride), y = (double)(row * stride);
    return (hd_rect){a.x1 + x, a.y1 + y, a.x2 + x, a.y2 + y};
}

static bool takes_part(hd_rect a) {
    return a.x1 >= -32 && a.y1 >= -32 && a.x2 < 544 && a.y2 < 544;
}

/* The rule as it is stated, with every anchor against every object. */
static void assert_labels(const hd_labelling *how, const hd_chip_labels *labels) {
    double best[MOST_BOXES] = {0};
    for (int64_t i = 0; i < labels->anchor_count; i++)
        for (size_t k = 0; k < labels->object_count && takes_part(anchor_at(how, i)); k++)
            best[k] = fmax(best[k], hd_rect_iou(anchor_at(how, i), labels->objects[k].box));
    for (int64_t i = 0; i < labels->anchor_count; i++) {
        hd_rect anchor = anchor_at(how, i);
        double overlaps[2] = {0};
        bool ties = false;
        for (size_t k = 0; k < labels->object_count; k++) {
            double overlap = hd_rect_iou(anchor, labels->objects[k].box);
            overlaps[labels->objects[k].is_valid] = fmax(overlaps[labels->objects[k].is_valid], overlap);
            ties |= labels->objects[k].is_valid && overlap == best[k];
        }
        int want = !takes_part(anchor) || overlaps[0] > 0.3 ? -1
                   : ties || overlaps[1] >= 0.5             ? 1
                   : overlaps[1] < 0.4                      ? 0
                                                            : -1;
        assert_int_equal(labels->anchors[i], want);
        if (want < 1)
            continue;
        float d[4];
        hd_anchor_target(how, labels, i, d);
        hd_corners moved = hd_changed_corners(
            (hd_corners){(float)anchor.x1, (float)anchor.y1, (float)anchor.x2, (float)anchor.y2}, d);
        assert_float_equal(hd_rect_iou(anchor, (hd_rect){moved.x1, moved.y1, moved.x2, moved.y2}), overlaps[1],
                           1e-4);
    }
}

static void anchors_are_labelled_by_the_plain_rule(void **state) {
    (void)state;
    hd_pyramid pyramid = usual_pyramid();
    for (uint64_t seed = 1; seed < 12; seed++) {
        hd_labelling how = {{seed % 2 ? 32 : 16, 3, 2, REALS(1, 3.5, 12), REALS(0.5, 2)}, 0.4, 0.5};
        hd_rect boxes[MOST_BOXES];
        hd_subject s = random_subject(seed, boxes);
        hd_chips chips;
        assert_ok(hd_cut_chips(&s, &pyramid, hd_draw_cut(seed), &chips, ERR));
        for (size_t chip = 0; chip < chips.count; chip += 1 + chips.count / 3) {
            hd_chip_labels labels;
            assert_ok(hd_label_chip(&how, &s, &chips, chip, &labels, ERR));
            assert_labels(&how, &labels);
            hd_chip_labels_free(&labels);
        }
        hd_chips_free(&chips);
    }
}

static void sampling_favours_no_anchor(void **state) {
    (void)state;
    int8_t anchors[] = {0, 1, 0, -1, 0, 0, 1, 0};
    hd_chip_labels labels = {.anchor_count = 8, .anchors = anchors};
    int64_t chosen[8], times[8] = {0};
    for (uint64_t key = 0; key < 5000; key++) {
        assert_int_equal(hd_sample_anchors(&labels, HD_BACKGROUND, 2, key, chosen), 2);
        times[chosen[0]]++, times[chosen[1]]++;
    }
    for (int i = 0; i < 8; i++)
        assert_in_range(times[i], anchors[i] ? 0 : 1880, anchors[i] ? 0 : 2120);
    assert_int_equal(hd_sample_anchors(&labels, HD_FOREGROUND, 5, 0, chosen), 2);
}

static void the_rate_falls_at_milestones(void **state) {
    (void)state;
    hd_train_options options = {.schedule = "step", .lr = 2, .gamma = 0.1, .warmup = 10};
    hd_milestones milestones = {{0.5, 0.6}, 2, .warmup_share = 0.5};
    const double steps[] = {0, 9, 49, 50, 60, 99}, rates[] = {1.1, 2, 2, 0.2, 0.02, 0.02};
    for (size_t i = 0; i < HD_COUNT(steps); i++)
        assert_float_equal(hd_milestone_rate(&options, &milestones, (int64_t)steps[i], 100), rates[i], 1e-6);
}

#if HD_HAVE_PNG

enum { WIDTH = 420, HEIGHT = 300 };

/* A COCO file of one black image, in which an object of class k fills channel k - 1. */
static const char *paint_scene(const hd_rect boxes[], size_t count) {
    hd_tensor *pixels;
    assert_ok(hd_tensor_zeros(&HD_TYPE(HD_UINT8, 3, HEIGHT, WIDTH), &pixels, ERR));
    hd_buffer text = {0};
    hd_buffer_printf(
        &text, "{\"images\": [{\"id\": 5, \"file_name\": \"a.png\"}], \"categories\": [{\"id\": 0, \"name\": "
               "\"r\"}, {\"id\": 1, \"name\": \"g\"}, {\"id\": 2, \"name\": \"b\"}], \"annotations\": [");
    for (size_t i = 0; i < count; i++) {
        hd_rect r = boxes[i];
        for (int64_t y = (int64_t)r.y1; y <= (int64_t)r.y2; y++)
            for (int64_t x = (int64_t)r.x1; x <= (int64_t)r.x2; x++)
                hd_set_integer(&pixels->view, ((int64_t)i % 3 * HEIGHT + y) * WIDTH + x, 255);
        hd_buffer_printf(&text, "%s{\"image_id\": 5, \"category_id\": %zu, \"bbox\": [%g, %g, %g, %g]}",
                         i ? "," : "", i % 3, r.x1, r.y1, r.x2 - r.x1 + 1, r.y2 - r.y1 + 1);
    }
    hd_buffer_printf(&text, "]}");
    assert_ok(hd_image_save(pixels, scratch_path("a.png"), ERR));
    const char *path = scratch_text("a.json", text.data);
    hd_buffer_free(&text);
    hd_tensor_release(pixels);
    return path;
}

static const hd_rect three_sizes[] = {{10, 20, 49, 69}, {300, 190, 409, 279}, {60, 80, 279, 289}};

typedef struct lessons {
    hd_context *context;
    hd_scenes *scenes;
    hd_detector *detector;
    hd_trainer *trainer;
    hd_dataset *dataset;
    hd_loader *loader;
} lessons;

static lessons open_lessons(const char *path, const char *settings) {
    lessons l = {.context = test_context(1)};
    assert_ok(hd_scenes_open(l.context, path, NULL, &l.scenes, ERR));
    assert_ok(hd_detector_create(l.context,
                                 &(hd_detector_options){sizeof(hd_detector_options), .settings = settings},
                                 &l.detector, ERR));
    assert_ok(hd_detector_create_trainer(l.detector, l.scenes, HD_STAGE_DETECTION,
                                         &(hd_train_options){sizeof(hd_train_options), .batch = 1}, &l.trainer,
                                         ERR));
    assert_ok(hd_detector_open_dataset(l.detector, l.scenes, l.trainer, NULL, &l.dataset, ERR));
    assert_ok(hd_loader_create(l.dataset, &(hd_loader_settings){.batch = 1, .training = true}, &l.loader, ERR));
    return l;
}

static void close_lessons(const lessons *l) {
    hd_loader_destroy(l->loader);
    hd_dataset_release(l->dataset);
    hd_trainer_release(l->trainer);
    hd_detector_release(l->detector);
    hd_scenes_release(l->scenes);
    hd_context_release(l->context);
}

/* Where a channel of a chip is bright. The padding is 0, and black is below that. */
static hd_rect bright_part(const float *plane) {
    hd_rect r = {HD_CHIP_SIDE, HD_CHIP_SIDE, 0, 0};
    for (int y = 0; y < HD_CHIP_SIDE; y++)
        for (int x = 0; x < HD_CHIP_SIDE; x++)
            if (plane[y * HD_CHIP_SIDE + x] > 10)
                r = (hd_rect){hd_lower(r.x1, x), hd_lower(r.y1, y), hd_higher(r.x2, x), hd_higher(r.y2, y)};
    return r;
}

static void a_chips_boxes_lie_on_its_pixels(void **state) {
    (void)state;
    lessons l = open_lessons(paint_scene(three_sizes, 3), "{\"TRAIN.SCALES\": [3, 1.667, 512]}");
    int64_t count = hd_dataset_count(l.dataset, HD_PART_TRAINING), coarse = 0, mirrored = 0;
    for (int64_t step = 0; step < 3 * count; step++) {
        hd_batch batch;
        assert_ok(hd_loader_next(l.loader, &batch, ERR));
        const float *lesson = hd_tensor_data(batch.targets), *pixels = hd_tensor_data(batch.samples);
        const float *row = lesson + hd_lesson_objects_at(&l.detector->settings);
        assert_true(row[4] > 0);
        if (lesson[HD_LESSON_HEIGHT] < HD_CHIP_SIDE) {
            coarse++;
            mirrored += row[0] > 256;
            assert_float_equal(lesson[HD_LESSON_LEAST], 120.0 * 512 / WIDTH, 1e-3);
            assert_true(pixels[HD_CHIP_SIDE * HD_CHIP_SIDE - 1] == 0 && pixels[0] == -123.68F);
        }
        for (int i = 0; i < 3 && row[4] > 0; i++, row += HD_OBJECT_FIELDS) {
            hd_rect seen = bright_part(pixels + ((int64_t)row[4] - 1) * HD_CHIP_SIDE * HD_CHIP_SIDE);
            const double sides[] = {seen.x1, seen.y1, seen.x2, seen.y2};
            for (int k = 0; k < 4; k++)
                assert_float_equal(row[k], sides[k], 2 * lesson[HD_LESSON_SCALE]);
        }
    }
    assert_int_equal(coarse, 2 * 3); /* the whole image, each way round, once an epoch */
    assert_int_equal(mirrored, 3);
    close_lessons(&l);
}

static void a_crowd_leaves_the_head_half_of_its_regions(void **state) {
    (void)state;
    hd_rect boxes[300];
    for (size_t i = 0; i < HD_COUNT(boxes); i++) {
        size_t row = i / 20;
        boxes[i] = (hd_rect){(double)(i % 20 * 20), (double)(row * 20), (double)(i % 20 * 20 + 14),
                             (double)(row * 20 + 14)};
    }
    lessons l = open_lessons(
        paint_scene(boxes, HD_COUNT(boxes)),
        "{\"TRAIN\": {\"SCALES\": [420], \"VALID_RANGES\": [[-1, -1]], \"RPN_POST_NMS_TOP_N\": 20}}");
    hd_batch batch;
    assert_ok(hd_loader_next(l.loader, &batch, ERR));
    const float *rows =
        (const float *)hd_tensor_data(batch.targets) + hd_lesson_objects_at(&l.detector->settings);
    assert_int_equal(l.detector->object_rows, 310);
    for (int i = 0; i < 310; i++, rows += HD_OBJECT_FIELDS)
        assert_true(i >= 290 && i < 300 ? rows[4] == 0 && rows[2] < rows[0] : rows[4] > 0 && rows[2] > rows[0]);
    double loss;
    assert_ok(hd_trainer_step(l.trainer, (hd_tensor *[]){batch.samples, NULL}, batch.targets, &loss, ERR));
    assert_true(loss > 0 && loss < 20);
    close_lessons(&l);
}

static hd_status score_file(void *path, hd_error **err) {
    hd_context *context = NULL;
    hd_scenes *scenes = NULL;
    hd_results *results = NULL;
    hd_detector *detector = NULL;
    hd_tensor *chips = NULL;
    hd_average_precision scores[4] = {{.struct_size = sizeof *scores}};
    hd_status status =
        hd_context_create(&(hd_context_options){sizeof(hd_context_options), 1, .device = "cpu"}, &context, err);
    status = status ? status : hd_scenes_open(context, path, NULL, &scenes, err);
    status = status ? status : hd_results_create(scenes, &results, err);
    status = status ? status : hd_results_load(results, scratch_path("results.json"), err);
    status = status ? status : hd_results_score(results, scores, 4, err);
    assert_true(status != HD_OK || (scores[2].coco == 1 && scores[0].voc50 == 1.0 / 3));
    status = status ? status : hd_detector_create(context, NULL, &detector, err);
    status = status ? status : hd_detector_cut_chips(detector, scenes, 0, NULL, 0, &chips, err);
    hd_tensor_release(chips);
    hd_detector_release(detector);
    hd_results_release(results);
    hd_scenes_release(scenes);
    hd_context_release(context);
    return status;
}

static void a_lack_of_memory_is_reported(void **state) {
    (void)state;
    scratch_text("results.json",
                 "[{\"image_id\": 5, \"category_id\": 1, \"bbox\": [300, 190, 110, 90], \"score\": 1}]");
    assert_true(fail_each_allocation(score_file, (void *)paint_scene(three_sizes, 3)) > 20);
}

#endif
#if HD_HAVE_YAML

static hd_status read_yaml(void *path, hd_error **err) {
    json_t *json;
    HD_TRY(hd_yaml_load(path, &json, err));
    json_decref(json);
    return HD_OK;
}

static void yaml_becomes_json(void **state) {
    (void)state;
    const char *path =
        scratch_text("a.yml", "---\nbase: &b {lr: 1e-2, on: True} # a remark\r\nT:\n  <<: *b\n  lr: 3\n"
                              "  s:\n  - !!python/tuple [-1,80]\n  - '5.33'\n  - ~\n  - 0,1\n");
    json_t *got, *want = json_loads("{\"base\": {\"lr\": 0.01, \"on\": true}, \"T\": {\"lr\": 3, \"on\": true, "
                                    "\"s\": [[-1, 80], \"5.33\", null, \"0,1\"]}}",
                                    0, NULL);
    assert_ok(hd_yaml_load(path, &got, ERR));
    assert_true(json_equal(got, want));
    json_decref(got);
    json_decref(want);
    assert_true(flip_bits(path, read_yaml, 300) > 0);
    assert_refused(read_yaml((void *)scratch_text("b.yml", "a: &a [*a]"), ERR), HD_E_UNSUPPORTED, "too deeply");
    assert_refused(read_yaml((void *)scratch_text("c.yml", "a: 1\n\tb: 2"), ERR), HD_E_FORMAT, "c.yml: line 2");
}

#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_object_lies_whole_in_a_chip_of_its_scale),
        TEST(anchors_are_labelled_by_the_plain_rule),
        TEST(sampling_favours_no_anchor),
        TEST(the_rate_falls_at_milestones),
#if HD_HAVE_PNG
        TEST(a_chips_boxes_lie_on_its_pixels),
        TEST(a_crowd_leaves_the_head_half_of_its_regions),
        TEST(a_lack_of_memory_is_reported),
#endif
#if HD_HAVE_YAML
        TEST(yaml_becomes_json),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
