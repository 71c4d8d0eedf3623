#include "segment.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "models.h"
#include "report.h"

static struct {
    flag preset, axes, spacing, size, clip, normalize, window, overlap, binary, no_binary;
    flag largest_component, no_largest_component;
    flag foreground, flip, match_histograms, no_match_histograms, warp, warp_chance, warp_mesh;
} flags;

/* Each is the setting of its name. A switch that begins with "no-" turns one off. */
const option preparation_options[] = {
    {"preset", OPTION_CHOICE, &flags.preset, "vnet",
     .help = "all of V-Net's settings (default: for a Caffe model)"},
    {"axes", OPTION_TEXT, &flags.axes, "ORDER",
     .help = "the network's axes, as zyx or RAS (default: xyz, as stored)"},
    {"spacing", OPTION_TEXT, &flags.spacing, "X,Y,Z|none", .help = "resample to voxels of these millimetres"},
    {"size", OPTION_TEXT, &flags.size, "X,Y,Z", .help = "the window, in voxels (default: the model's input)"},
    {"clip", OPTION_TEXT, &flags.clip, "LOW,HIGH|none", .help = "limit the intensities first, as for CT"},
    {"normalize", OPTION_CHOICE, &flags.normalize, "zscore|nonzero|range|vnet|none",
     .help = "(default: zscore)"},
    {"window", OPTION_CHOICE, &flags.window, "sliding|center",
     .help = "cover the whole scan (default), or its middle"},
    {"overlap", OPTION_REAL, &flags.overlap, "FRACTION", "of sliding windows (default: 0.5)", 0, 0.9},
    {"binary", OPTION_SWITCH, &flags.binary, .help = "for two classes, take all of a mask's structures as one"},
    {"no-binary", OPTION_SWITCH, &flags.no_binary, .help = "refuse a mask that has more"},
    {"largest-component", OPTION_SWITCH, &flags.largest_component,
     .help = "keep only the largest part of each class"},
    {"no-largest-component", OPTION_SWITCH, &flags.no_largest_component, .help = "keep all parts"},
    {0}};

const option augmentation_options[] = {
    {"foreground", OPTION_REAL, &flags.foreground, "FRACTION",
     "of the windows are centred on a structure (default: 0.33)", 0, 1},
    {"flip", OPTION_TEXT, &flags.flip, "AXES|none", .help = "mirror at random along these, as x or xyz"},
    {"match-histograms", OPTION_SWITCH, &flags.match_histograms,
     .help = "give each window another scan's histogram"},
    {"no-match-histograms", OPTION_SWITCH, &flags.no_match_histograms, .help = "leave it its own"},
    {"warp", OPTION_TEXT, &flags.warp, "X,Y,Z|none",
     .help = "the deviation, in voxels, of a B-spline warp's control points"},
    {"warp-chance", OPTION_REAL, &flags.warp_chance, "FRACTION", "of the windows are warped (default: 0.5)", 0,
     1},
    {"warp-mesh", OPTION_INTEGER, &flags.warp_mesh, "N", "cells along each axis (default: 2)", 1, 32},
    {0}};

/* One number, or a list of them with commas or an x between. */
static json_t *numbers_json(const option *known) {
    json_t *list = json_array();
    for (char *rest = lasting_text("%s", known->flag->text); rest;) {
        double number;
        if (!parse_real(strsep(&rest, ",xX"), &number))
            usage_error("--%s takes %s, not '%s'", known->name, known->value, known->flag->text);
        push(list, json_real(number));
    }
    json_t *value = json_incref(json_array_size(list) == 1 ? json_array_get(list, 0) : list);
    json_decref(list);
    return value;
}

static json_t *setting_json(const option *known, bool negated) {
    const flag *given = known->flag;
    if (known->kind == OPTION_SWITCH)
        return json_boolean(!negated);
    if (known->kind == OPTION_REAL || known->kind == OPTION_INTEGER)
        return known->kind == OPTION_REAL ? json_real(given->real) : json_integer(given->integer);
    if (known->kind == OPTION_TEXT && strcasecmp(given->text, "none") == 0)
        return json_null();
    return strchr(known->value, ',') ? numbers_json(known) : text_json(given->text);
}

static void add_settings(json_t *settings, const option *options) {
    for (const option *known = options; known->name; known++) {
        if (!known->flag->given)
            continue;
        bool negated = strncmp(known->name, "no-", strlen("no-")) == 0;
        char *key = lasting_text("%s", known->name + (negated ? strlen("no-") : 0));
        if (negated && known[-1].flag->given)
            usage_error("--%s contradicts --%s", known->name, key);
        for (char *dash; (dash = strchr(key, '-'));)
            *dash = '_';
        put(settings, key, setting_json(known, negated));
    }
}

static bool on_window(void *user, int64_t done, int64_t total) {
    if (((const segmenting *)user)->shows_windows && total > 1)
        show_progress("segmenting", done, total, NULL);
    return true;
}

void open_segmenter(segmenting *s, hd_model *model) {
    json_t *settings = json_object();
    add_settings(settings, preparation_options);
    add_settings(settings, augmentation_options);
    hd_segmenter_options options = {sizeof options, lasting_json(settings), on_window, s};
    *s = (segmenting){.model = model, .info.struct_size = sizeof s->info};
    check(hd_segmenter_create(s->model, &options, &s->segmenter, ERR));
    check(hd_segmenter_describe(s->segmenter, &s->info, ERR));
}

void close_segmenter(segmenting *s) {
    free(s->names);
    hd_segmenter_release(s->segmenter);
    hd_model_release(s->model);
}

const char *const *class_names(segmenting *s) {
    if (s->names)
        return s->names;
    hd_labels *labels = model_classes(s->model);
    size_t named = labels ? hd_labels_count(labels) : 0,
           unnamed = named + 1 == s->info.class_count; /* the background */
    s->names = need(calloc(s->info.class_count, sizeof *s->names));
    for (size_t k = 0; k < s->info.class_count; k++)
        s->names[k] = labels && k >= unnamed && k - unnamed < named
                          ? lasting_text("%s", hd_labels_names(labels)[k - unnamed])
                          : lasting_text("class %zu", k);
    hd_labels_release(labels);
    return s->names;
}

hd_cases *open_labelled_cases(const char *folder) {
    if (!folder)
        usage_error("--data is missing");
    hd_cases *cases;
    check(hd_cases_open(folder, &cases, ERR));
    check(hd_cases_require_masks(cases, ERR));
    return cases;
}

hd_case_info case_at(const hd_cases *cases, size_t index) {
    hd_case_info info = {.struct_size = sizeof info};
    check(hd_cases_get(cases, index, &info, ERR));
    return info;
}

void save_slices(segmenting *s, const hd_gallery *gallery, const char *title, const char *path,
                 json_t *report) {
    if (attempt(hd_gallery_save(gallery, title, class_names(s), s->info.class_count, path, ERR),
                "the slices are not drawn"))
        report_file(report, "slices", "slices", path);
}

const command segment_command = {
    .name = "segment",
    .summary = "train, run or test a 3-D network on medical scans",
    .usage = "hardy segment train|run|test|prepare MODEL ...",
    .about =
        "Takes a 3-D network from scans to masks, in MetaImage or NIfTI. A trained model carries the way in\n"
        "which its scans are prepared.",
    .example = "hardy segment run m.onnx scan.nii.gz --out mask.nii.gz",
    .subcommands = (const command *const[]){&segment_train_command, &segment_run_command, &segment_test_command,
                                            &segment_prepare_command, NULL},
};
