/* The commands that go through a set of scenes. */
#include <math.h>
#include <stdlib.h>

#include "detect.h"
#include "figures.h"
#include "interrupt.h"
#include "paths.h"
#include "report.h"

static flag results_file, detections, out;

static const option test_options[] = {
    {"results", OPTION_TEXT, &results_file, "FILE.json", .help = "write the detections as COCO's results"},
    {"detections", OPTION_TEXT, &detections, "FILE.json", .help = "score such a file, and run no detector"},
    {0}};

static const option propose_options[] = {
    {"out", OPTION_TEXT, &out, "FILE.npz", .help = "for rows of box and score, under each image's name"}, {0}};

hd_bundle *make_proposals(hd_detector *detector, const hd_scenes *scenes) {
    hd_bundle *all;
    check(hd_bundle_create(&all, ERR));
    size_t count = describe_scenes(scenes).count;
    for (size_t i = 0; i < count && !interrupted(); i++) {
        hd_scene_info scene = scene_at(scenes, i);
        hd_tensor *rows;
        show_progress_in("images", "proposing", (int64_t)i, (int64_t)count, NULL);
        if (scene.part == HD_PART_VALIDATION)
            continue;
        check(hd_detector_propose(detector, scene.path, &rows, ERR));
        check(hd_bundle_set(all, scene.name, rows, ERR));
        hd_tensor_release(rows);
    }
    end_progress();
    if (!interrupted())
        return all;
    hd_bundle_release(all);
    return NULL;
}

hd_results *detect_in_scenes(hd_detector *detector, hd_scenes *scenes, hd_part part) {
    hd_results *results;
    check(hd_results_create(scenes, &results, ERR));
    size_t count = describe_scenes(scenes).count;
    for (size_t i = 0; i < count; i++) {
        show_progress_in("images", "testing", (int64_t)i, (int64_t)count, NULL);
        if (interrupted())
            quit_interrupted(interrupted());
        if (scene_at(scenes, i).part == part)
            check(hd_results_add(results, detector, i, ERR));
    }
    end_progress();
    return results;
}

static json_t *precision_json(const hd_average_precision *p) {
    return need(json_pack(
        "{sI sI so so so so so so so so so so}", "objects", (json_int_t)p->objects, "detections",
        (json_int_t)p->detections, "voc50", real_json(p->voc50), "voc70", real_json(p->voc70), "voc50_eleven",
        real_json(p->voc50_eleven), "voc70_eleven", real_json(p->voc70_eleven), "coco", real_json(p->coco),
        "coco50", real_json(p->coco50), "coco75", real_json(p->coco75), "coco_small", real_json(p->coco_small),
        "coco_medium", real_json(p->coco_medium), "coco_large", real_json(p->coco_large)));
}

static void add_row(hd_table *table, const char *name, const hd_average_precision *p, bool has_eleven_points) {
    const double values[] = {has_eleven_points ? p->voc50_eleven : p->voc50,
                             has_eleven_points ? p->voc70_eleven : p->voc70,
                             p->coco,
                             p->coco50,
                             p->coco75,
                             p->coco_small,
                             p->coco_medium,
                             p->coco_large};
    hd_table_add(table, "%s", name);
    hd_table_add(table, "%s", count_text(p->objects).text);
    for (size_t i = 0; i < COUNT(values); i++)
        if (isnan(values[i]))
            hd_table_add(table, "-");
        else
            hd_table_add(table, "%.3f", values[i]);
}

void report_precision(const hd_results *results, const hd_scenes *scenes, json_t *report) {
    hd_scenes_info data = describe_scenes(scenes);
    bool eleven = data.year > 0 && data.year < 2010;
    const char *const headings[] = {
        "class",  "objects", eleven ? "VOC07 0.5" : "VOC 0.5", "0.7", "COCO", "0.5", "0.75", "small",
        "medium", "large"};
    hd_average_precision *scores = need(calloc(data.class_count, sizeof *scores));
    scores->struct_size = sizeof *scores;
    check(hd_results_score(results, scores, data.class_count, ERR));
    hd_table *table;
    check(hd_table_create("lrrrrrrrrr", headings, &table, ERR));
    json_t *classes = json_array();
    for (size_t k = 1; k < data.class_count; k++) {
        json_t *entry = precision_json(&scores[k]);
        put(entry, "name", text_json(data.class_names[k]));
        push(classes, entry);
        add_row(table, data.class_names[k], &scores[k], eleven);
    }
    add_row(table, "mean", scores, eleven);
    put(report, "map50",
        real_json(eleven                ? scores->voc50_eleven
                  : data.kind[0] == 'v' ? scores->voc50
                                        : scores->coco50));
    put(report, "mean", precision_json(scores));
    put(report, "classes", classes);
    if (scores->objects == 0)
        note("the images have no annotated objects, so there is no average precision");
    else if (!common.json.given)
        check(hd_table_print(table, stdout, ERR));
    hd_table_release(table);
    free(scores);
}

static void test_detector(const char *const operands[]) {
    (void)operands;
    check_output("--results", results_file.text, ".json");
    check_distinct_from_detector("--results", results_file.text);
    if (detections.given && (detect_flags.weights.given || results_file.given))
        usage_error("--detections runs no detector, so it takes neither --weights nor --results");
    hd_detector *detector = detections.given ? open_detector() : open_trained_detector();
    hd_scenes *scenes = open_scenes(detector, HD_PART_TEST);
    hd_scenes_info data = describe_scenes(scenes);
    note("images: %s%s%s", count_text((int64_t)data.count).text, *data.image_set ? " of " : "", data.image_set);
    hd_results *results;
    if (detections.given) {
        check(hd_results_create(scenes, &results, ERR));
        check(hd_results_load(results, detections.text, ERR));
    } else {
        results = detect_in_scenes(detector, scenes, HD_PART_TEST);
    }
    if (results_file.given)
        check(hd_results_save(results, results_file.text, ERR));
    json_t *report = json_object();
    put(report, "samples", json_integer((json_int_t)data.count));
    report_precision(results, scenes, report);
    if (results_file.given)
        report_file(report, "results", "results", results_file.text);
    print_json(report);
    hd_results_release(results);
    hd_scenes_release(scenes);
    hd_detector_release(detector);
}

static void propose(const char *const operands[]) {
    (void)operands;
    if (!out.given)
        usage_error("--out is missing");
    check_output("--out", out.text, ".npz");
    check_distinct_from_detector("--out", out.text);
    hd_detector *detector = open_trained_detector();
    hd_scenes *scenes = open_scenes(detector, HD_PART_TRAINING);
    hd_bundle *proposals = make_proposals(detector, scenes);
    check(hd_bundle_save(proposals, out.text, ERR));
    json_t *report = json_object();
    report_file(report, "saved", "proposals", out.text);
    print_json(report);
    hd_bundle_release(proposals);
    hd_scenes_release(scenes);
    hd_detector_release(detector);
}

const command detect_test_command = {
    .name = "detect test",
    .summary = "measure average precision, and write COCO's results",
    .usage = "hardy detect test --weights FILE --data DIR [--cfg FILE] [--results FILE.json]",
    .about = "Runs the detector on each image of the test set, and prints average precision by Pascal VOC's "
             "rule and\n"
             "by COCO's.",
    .example = "hardy detect test --weights detector.params --data VOCdevkit --results results.json",
    .groups = {{"Data", scene_options}, {"Detector", detector_options}, {"Options", test_options}},
    .run = test_detector,
};

const command detect_propose_command = {
    .name = "detect propose",
    .summary = "save a detector's proposals, for negative chips",
    .usage = "hardy detect propose --weights FILE --data DIR --out FILE.npz",
    .about = "Runs the proposal network on each image of the training set. 'detect train' does that by itself, "
             "unless\n"
             "its --proposals names such a file.",
    .example = "hardy detect propose --weights detector.params --data VOCdevkit --out proposals.npz",
    .groups = {{"Data", scene_options}, {"Detector", detector_options}, {"Options", propose_options}},
    .run = propose,
};
