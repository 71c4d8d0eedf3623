#include "detect.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "paths.h"
#include "report.h"

struct detect_flags detect_flags;

const option detector_options[] = {
    {"cfg", OPTION_TEXT, &detect_flags.cfg, "FILE", .help = "settings, as in SNIPER's YAML files"},
    {"set", OPTION_PAIRS, &detect_flags.set, "KEY VALUE...",
     .help = "change settings, as in --set TEST.NMS 0.3"},
    {"backbone", OPTION_CHOICE, &detect_flags.backbone, "small|mobilenetv2|resnet50|resnet101",
     .help = "the setting 'symbol' (default: that of the weights, else small)"},
    {"single-scale", OPTION_INTEGER, &detect_flags.single_scale, "PIXELS",
     "one scale for all objects, with this shorter side", 16, 16384},
    {"weights", OPTION_TEXT, &detect_flags.weights, "FILE", .help = "a .params or .npz file"},
    {0}};

const option scene_options[] = {{"data", OPTION_TEXT, &detect_flags.data, "DIR",
                                 .help = "in COCO's or Pascal VOC's layout, or a COCO .json"},
                                {"image-set", OPTION_TEXT, &detect_flags.image_set, "NAME",
                                 .help = "such as val2017, or 2007_train+2012_train"},
                                {0}};

/* As Python or JSON writes a value; anything else is text. */
static json_t *value_json(const char *text) {
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        return json_boolean(strcasecmp(text, "true") == 0);
    if (strcmp(text, "None") == 0)
        return json_null();
    char *spelt = lasting_text("%s", text);
    for (char *at = spelt; (at = strpbrk(at, "()'")); at++)
        *at = (char)(*at == '(' ? '[' : *at == ')' ? ']' : '"');
    for (char *comma = spelt; (comma = strstr(comma, ",]"));)
        *comma = ' ';
    double number;
    json_t *value = json_loads(spelt, JSON_DECODE_ANY, NULL);
    return value ? value : parse_real(text, &number) ? json_real(number) : text_json(text);
}

static const char *settings_from_flags(void) {
    json_t *settings = json_object();
    if (detect_flags.backbone.given)
        put(settings, "symbol", json_string(detect_flags.backbone.text));
    for (int i = 0; i < 2 && detect_flags.single_scale.given; i++) {
        const char *section = i ? "TEST" : "TRAIN";
        json_int_t shorter = detect_flags.single_scale.integer;
        put(settings, lasting_text("%s.SCALES", section), json_pack("[[II]]", shorter, shorter * 5 / 3));
        put(settings, lasting_text("%s.VALID_RANGES", section), json_pack("[[ii]]", -1, -1));
    }
    for (size_t i = 0; i < detect_flags.set.count; i += 2)
        put(settings, detect_flags.set.items[i], value_json(detect_flags.set.items[i + 1]));
    return lasting_json(settings);
}

hd_detector *open_detector(void) {
    hd_detector_options options = {sizeof options, detect_flags.cfg.text, settings_from_flags(),
                                   detect_flags.weights.text};
    hd_detector *detector;
    check(hd_detector_create(context(), &options, &detector, ERR));
    return detector;
}

hd_detector *open_trained_detector(void) {
    if (!detect_flags.weights.given) {
        hd_detector *blank = open_detector();
        const char *path = output_weights(blank, "TEST.TEST_EPOCH");
        hd_detector_release(blank);
        if (!path || access(path, F_OK) != 0)
            usage_error("--weights is missing%s%s", path ? ", and there is no " : "", path ? path : "");
        note("weights: %s", detect_flags.weights.text = path);
    }
    return open_detector();
}

hd_detector_info describe_detector(const hd_detector *detector) {
    hd_detector_info info = {.struct_size = sizeof info};
    check(hd_detector_describe(detector, &info, ERR));
    return info;
}

const char *setting_of(const hd_detector *detector, const char *key) {
    json_t *all = need(json_loads(describe_detector(detector).settings, 0, NULL)),
           *value = json_object_get(all, key);
    char *dumped = json_dumps(value, JSON_ENCODE_ANY);
    const char *text = lasting_text("%s", json_is_string(value)            ? json_string_value(value)
                                          : dumped && !json_is_null(value) ? dumped
                                                                           : "");
    free(dumped);
    json_decref(all);
    return text;
}

const char *output_weights(const hd_detector *detector, const char *epoch_key) {
    const char *folder = setting_of(detector, "output_path");
    if (!*folder || !detect_flags.cfg.given)
        return NULL;
    const char *set = setting_of(detector, "dataset.image_set");
    return lasting_text("%s/%s/%s%sSNIPER-%04ld.params", folder,
                        without_extension(file_name(detect_flags.cfg.text)), set, *set ? "/" : "",
                        strtol(setting_of(detector, epoch_key), NULL, 10));
}

void check_distinct_from_detector(const char *role, const char *path) {
    check_distinct(role, path, "--cfg", detect_flags.cfg.text);
    check_distinct(role, path, "--weights", detect_flags.weights.text);
    check_distinct(role, path, "--data", detect_flags.data.text);
}

static hd_status try_scenes(const hd_detector *detector, hd_part part, const char *sets, hd_scenes **out) {
    const char *path = detect_flags.data.given || !detector ? detect_flags.data.text
                                                            : setting_of(detector, "dataset.dataset_path");
    if (!path || !*path)
        usage_error("--data is missing");
    const char *key = part == HD_PART_TRAINING ? "dataset.image_set" : "dataset.test_image_set";
    hd_scenes_options options = {sizeof options, part, sets || !detector ? sets : setting_of(detector, key)};
    hd_status status = hd_scenes_open(context(), path, &options, out, ERR);
    bool is_from_file = !sets && options.image_set && *options.image_set;
    for (size_t i = 0; i < detect_flags.set.count; i += 2)
        is_from_file &= strcmp(detect_flags.set.items[i], key) != 0;
    if (status != HD_E_ARGUMENT || !is_from_file || !detect_flags.data.given)
        return status;
    attempt(status, NULL); /* the file is about other data */
    note("%s: %s has no %s, so its usual set is taken", key, path, options.image_set);
    options.image_set = NULL;
    return hd_scenes_open(context(), path, &options, out, ERR);
}

hd_scenes *open_scenes(const hd_detector *detector, hd_part part) {
    hd_scenes *scenes;
    check(try_scenes(detector, part, detect_flags.image_set.text, &scenes));
    return scenes;
}

hd_scenes *find_scenes(const hd_detector *detector, hd_part part) {
    hd_scenes *scenes;
    hd_status status = try_scenes(detector, part, NULL, &scenes);
    attempt(status, status == HD_E_ARGUMENT ? NULL : "there is no test");
    return scenes;
}

hd_scenes_info describe_scenes(const hd_scenes *scenes) {
    hd_scenes_info info = {.struct_size = sizeof info};
    check(hd_scenes_describe(scenes, &info, ERR));
    return info;
}

hd_scene_info scene_at(const hd_scenes *scenes, size_t index) {
    hd_scene_info info = {.struct_size = sizeof info};
    check(hd_scenes_get(scenes, index, &info, ERR));
    return info;
}

const command detect_command = {
    .name = "detect",
    .summary = "train, run or test a detector of objects in pictures",
    .usage = "hardy detect train|run|test|chips|propose ...",
    .about =
        "Trains Faster R-CNN as SNIPER does, on chips of an image pyramid, and runs it at several scales. It\n"
        "reads SNIPER's YAML files and checkpoints, and data in COCO's or Pascal VOC's layout.",
    .example = "hardy detect run --weights detector.params photo.jpg",
    .subcommands = (const command *const[]){&detect_train_command, &detect_run_command, &detect_test_command,
                                            &detect_chips_command, &detect_propose_command, NULL},
};
