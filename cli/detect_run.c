/* The commands that draw on one picture. */
#include <stdlib.h>
#include <string.h>

#include "detect.h"
#include "paths.h"
#include "report.h"

static flag images, out, no_plots, threshold = {.real = 0.5}, proposals, seed;

static const option run_options[] = {
    {"threshold", OPTION_REAL, &threshold, "SCORE", "list and draw the boxes above this (default: 0.5)", 0, 1},
    {"out", OPTION_TEXT, &out, "FILE",
     .help = "draw the boxes here, as .png or .svg (default: NAME-boxes.png)"},
    {"no-plots", OPTION_SWITCH, &no_plots, .help = "draw them only if --out names a file"},
    {0}};

static const option chip_options[] = {
    {"proposals", OPTION_TEXT, &proposals, "FILE.npz", .help = "for negative chips"},
    {"seed", OPTION_INTEGER, &seed, "N", "of the stride, and of ties between chips (default: 0)", 0, 0},
    {"out", OPTION_TEXT, &out, "FILE",
     .help = "draw the chips here, as .png or .svg (default: NAME-chips.png)"},
    {0}};

enum { ROW = 6 }; /* numbers of a detection and of a chip */

static json_t *box_json(const float *row) {
    return need(json_pack("[ffff]", row[0], row[1], row[2], row[3]));
}

static void draw(const char *image, const hd_tensor *rows, const char *const *captions, const char *what,
                 json_t *report) {
    const char *stem = lasting_text("%s-%s", without_extension(file_name(image)), what);
    const char *path = out.given ? out.text : unused_path(stem, ".png");
    hd_status status = hd_draw_boxes(image, rows, captions, path, ERR);
    if (out.given)
        check(status);
    if (attempt(status, "nothing is drawn"))
        report_file(report, "saved", "picture", path);
}

static json_t *detect_in(hd_detector *detector, const char *image) {
    hd_tensor *found, *shown;
    check(hd_detector_run(detector, image, &found, ERR));
    const char *const *names = describe_detector(detector).class_names;
    const char **captions = need(calloc((size_t)hd_tensor_dims(found)[0] + 1, sizeof *captions));
    hd_table *table;
    check(hd_table_create("lrrrrr", (const char *[]){"class", "score", "x1", "y1", "x2", "y2"}, &table, ERR));
    json_t *entry = json_object(), *list = json_array();
    int64_t count = 0;
    for (const float *row = hd_tensor_data(found); count < hd_tensor_dims(found)[0]; row += ROW) {
        const char *name = names[(size_t)row[5]];
        if (row[4] <= threshold.real)
            break;
        captions[count++] = lasting_text("%s %.2f", name, row[4]);
        push(list, json_pack("{so sI sf so}", "name", text_json(name), "class", (json_int_t)row[5], "score",
                             row[4], "box", box_json(row)));
        hd_table_add(table, "%s", name);
        hd_table_add(table, "%.3f", row[4]);
        for (int i = 0; i < 4; i++)
            hd_table_add(table, "%.1f", row[i]);
    }
    put(entry, "image", text_json(image));
    put(entry, "detections", list);
    if (!common.json.given)
        say("%s: %d above %g", image, (int)count, threshold.real);
    if (!common.json.given && count > 0)
        check(hd_table_print(table, stdout, ERR));
    check(hd_tensor_view(found, (int64_t[]){count, ROW}, NULL, 2, 0, &shown, ERR));
    if (out.given || !no_plots.given)
        draw(image, shown, captions, "boxes", entry);
    hd_table_release(table);
    hd_tensor_release(shown);
    hd_tensor_release(found);
    free(captions);
    return entry;
}

static void run_detector(const char *const operands[]) {
    if (out.given && images.given)
        usage_error("--out is for one image; without it each gets a NAME-boxes.png");
    check_output("--out", out.text, ".png .svg");
    check_distinct("--out", out.text, "the image", operands[0]);
    hd_detector *detector = open_trained_detector();
    json_t *report = json_object(), *list = json_array();
    for (size_t i = 0; i <= images.count; i++)
        push(list, detect_in(detector, i ? images.items[i - 1] : operands[0]));
    put(report, "images", list);
    print_json(report);
    hd_detector_release(detector);
}

static size_t find_scene(const hd_scenes *scenes, const char *wanted) {
    hd_scenes_info data = describe_scenes(scenes);
    for (int by_file = 0; by_file < 2; by_file++) {
        for (size_t i = 0; i < data.count; i++) {
            hd_scene_info scene = scene_at(scenes, i);
            const char *file = file_name(scene.path), *dot = strrchr(file, '.');
            bool is_stem =
                dot && strlen(wanted) == (size_t)(dot - file) && strncmp(file, wanted, strlen(wanted)) == 0;
            if (by_file ? is_stem || strcmp(file, file_name(wanted)) == 0
                        : strcmp(scene.name, wanted) == 0 || strcmp(scene.path, wanted) == 0)
                return i;
        }
    }
    fail("%s is not among the images%s%s, such as %s; name its set (--image-set)", wanted,
         *data.image_set ? " of " : "", data.image_set, scene_at(scenes, 0).name);
}

/* The chips in the colours of their scales, and under them the objects in white. */
static void draw_chips(const char *image, const hd_tensor *chips, const hd_tensor *objects, json_t *report) {
    int64_t chip_count = hd_tensor_dims(chips)[0], count = chip_count + hd_tensor_dims(objects)[0];
    hd_tensor *rows;
    check(hd_tensor_create(HD_FLOAT32, (int64_t[]){count, 5}, 2, &rows, ERR));
    const char **captions = need(calloc((size_t)count + 1, sizeof *captions));
    float *row = hd_tensor_mutable_data(rows);
    const float *chip = hd_tensor_data(chips), *object = hd_tensor_data(objects);
    for (int64_t i = 0; i < count; i++, row += 5) {
        memcpy(row, i < chip_count ? chip + i * ROW : object + (i - chip_count) * 5, 4 * sizeof *row);
        if (i < chip_count) {
            row[4] = chip[i * ROW + 4] + 1;
            captions[i] = lasting_text("scale %g%s", row[4], chip[i * ROW + 5] != 0 ? ", negative" : "");
        }
    }
    draw(image, rows, captions, "chips", report);
    hd_tensor_release(rows);
    free(captions);
}

static void show_chips(const char *const operands[]) {
    check_output("--out", out.text, ".png .svg");
    hd_detector *detector = open_detector();
    hd_scenes *scenes = open_scenes(detector, HD_PART_TRAINING);
    size_t index = find_scene(scenes, operands[0]);
    const char *image = scene_at(scenes, index).path;
    check_distinct("--out", out.text, "the image", image);
    hd_bundle *all = NULL;
    hd_tensor *chips, *objects;
    if (proposals.given)
        check(hd_bundle_load(proposals.text, &all, ERR));
    check(hd_detector_cut_chips(detector, scenes, index, all, (uint64_t)seed.integer, &chips, ERR));
    check(hd_scenes_objects(scenes, index, &objects, ERR));
    json_t *report = json_object(), *list = json_array();
    const float *row = hd_tensor_data(chips);
    for (int64_t i = 0; i < hd_tensor_dims(chips)[0]; i++, row += ROW) {
        push(list, json_pack("{si sb so}", "scale_index", (int)row[4], "negative", row[5] != 0, "box",
                             box_json(row)));
        if (!common.json.given)
            say("scale %g: (%.1f, %.1f) to (%.1f, %.1f)%s", row[4] + 1, row[0], row[1], row[2], row[3],
                row[5] != 0 ? ", negative" : "");
    }
    put(report, "image", text_json(image));
    put(report, "chips", list);
    draw_chips(image, chips, objects, report);
    print_json(report);
    hd_tensor_release(chips);
    hd_tensor_release(objects);
    hd_bundle_release(all);
    hd_scenes_release(scenes);
    hd_detector_release(detector);
}

const command detect_run_command = {
    .name = "detect run",
    .summary = "find the objects in pictures, and draw their boxes",
    .usage = "hardy detect run --weights FILE [--cfg FILE] IMAGE...",
    .about = "Looks at each PNG or JPEG at several scales, and lists the boxes that soft-NMS leaves. Weights "
             "that Hardy\n"
             "saved carry their settings; a checkpoint of SNIPER's own needs its YAML file.",
    .example = "hardy detect run --weights detector.params photo.jpg --out boxes.png",
    .operands = {"IMAGE"},
    .more_operands = &images,
    .groups = {{"Detector", detector_options}, {"Options", run_options}},
    .run = run_detector,
};

const command detect_chips_command = {
    .name = "detect chips",
    .summary = "draw the chips that training cuts from an image",
    .usage = "hardy detect chips IMAGE --data DIR [--cfg FILE]",
    .about = "Lists one epoch's chips of an image of the training set, and draws them with its objects.",
    .example = "hardy detect chips 000005.jpg --data VOCdevkit --out chips.png",
    .operands = {"IMAGE"},
    .groups = {{"Data", scene_options}, {"Detector", detector_options}, {"Options", chip_options}},
    .run = show_chips,
};
