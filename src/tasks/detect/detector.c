/* Settings come from the backbone's defaults, then the weights' file, the YAML file and the caller. */
#include "tasks/detect/detector.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/options.h"
#include "base/words.h"
#include "formats/yaml/yaml.h"

void hd_note_adjustment(hd_detector *detector, const char *format, ...) {
    hd_buffer line = {0};
    va_list arguments;
    va_start(arguments, format);
    hd_buffer_vprintf(&line, format, arguments);
    va_end(arguments);
    if (!strstr(hd_buffer_text(&detector->adjustments), hd_buffer_text(&line)))
        hd_buffer_printf(&detector->adjustments, "%s\n", hd_buffer_text(&line));
    hd_buffer_free(&line);
}

hd_status hd_detector_name_classes(hd_detector *detector, const char *const names[], size_t count,
                                   hd_error **err) {
    const char **kept = hd_arena_alloc(&detector->arena, count, sizeof *kept);
    for (size_t k = 0; k < count; k++) {
        hd_layer_name numbered = hd_name_layer(k ? "class %zu" : "background", k);
        if (!kept || !(kept[k] = hd_arena_strdup(&detector->arena, names ? names[k] : numbered.text)))
            return hd_fail_memory(err);
    }
    detector->class_names = kept;
    detector->class_count = count;
    return HD_OK;
}

/* The flat settings of each source, and the rest of what the weights carry. */
typedef struct sources {
    hd_detector_options options;
    json_t *carried, *from_weights, *from_file, *from_caller;
} sources;

/* Takes `nested`. */
static hd_status flatten(json_t *nested, json_t **flat, hd_error **err) {
    *flat = json_object();
    hd_status status = hd_settings_lay_over(*flat, nested, err);
    if (status == HD_OK)
        status = hd_settings_respell(*flat, err);
    json_decref(nested);
    return status;
}

static hd_status read_sources(hd_detector *detector, sources *s, hd_error **err) {
    json_t *nested;
    if (s->options.cfg) {
        HD_TRY(hd_yaml_load(s->options.cfg, &nested, err));
        hd_status status = flatten(nested, &s->from_file, err);
        HD_TRY(hd_error_within(err, status, "%s", s->options.cfg));
    }
    hd_status status =
        flatten(json_loads(s->options.settings ? s->options.settings : "{}", 0, NULL), &s->from_caller, err);
    HD_TRY(hd_error_within(err, status, "the settings as JSON"));
    if (s->options.weights)
        HD_TRY(hd_detector_load_weights(detector, s->options.weights, &s->carried, err));
    s->from_weights = json_object_get(s->carried, "settings");
    return HD_OK;
}

static const json_t *given(const sources *s, const char *key) {
    const json_t *value = json_object_get(s->from_caller, key);
    return value ? value : json_object_get(s->from_file, key);
}

/* The known key that an unknown one is a slip for, or NULL. */
static const char *meant_by(const char *key, json_t *known, size_t most_edits) {
    const char *name, *nearest = NULL;
    json_t *value;
    json_object_foreach(known, name, value) {
        size_t edits = hd_edit_distance(key, name);
        const char *dot = strchr(name, '.');
        if (most_edits > 1 && dot && hd_edit_distance(key, dot + 1) == 0)
            edits = 1;
        if (edits <= most_edits)
            most_edits = edits, nearest = name;
    }
    return nearest;
}

/* SNIPER's files have many keys that do not reach training, so only a likely slip is worth a word. */
static hd_status check_keys(const hd_detector *detector, const sources *s, hd_error **err) {
    const char *key, *meant;
    json_t *value;
    json_object_foreach(s->from_file, key, value) {
        if (!json_object_get(detector->flat, key) && (meant = meant_by(key, detector->flat, 1)))
            hd_warn(detector->context, "%s: %s has no effect; did you mean %s?", s->options.cfg, key, meant);
    }
    json_object_foreach(s->from_caller, key, value) {
        if (json_object_get(detector->flat, key))
            continue;
        if ((meant = meant_by(key, detector->flat, 2)))
            return hd_fail(err, HD_E_ARGUMENT, "unknown setting '%s'; did you mean %s?", key, meant);
        hd_warn(detector->context, "the setting %s has no effect", key);
    }
    return HD_OK;
}

static const char *text_setting(const hd_detector *detector, const char *key) {
    return json_string_value(json_object_get(detector->flat, key));
}

/* SNIPER's training script does this whatever the file says. Here, scales that were chosen stand. */
static bool scale_for_coco(hd_detector *detector, const sources *s, const json_t *usual_scales) {
    if (!hd_usual_class_names(text_setting(detector, "dataset.dataset"), 81) ||
        json_number_value(json_object_get(detector->flat, "dataset.NUM_CLASSES")) != 81 ||
        json_object_get(s->from_caller, "TRAIN.SCALES") ||
        !json_equal(json_object_get(detector->flat, "TRAIN.SCALES"), usual_scales))
        return true;
    hd_note_adjustment(detector, "TRAIN.SCALES: 3, 1.667 and 512, as SNIPER takes for COCO");
    return json_object_set_new(detector->flat, "TRAIN.SCALES", json_pack("[fff]", 3.0, 1.667, 512.0)) == 0;
}

/* These fit a default to the data. A value that was chosen means what it does in SNIPER. */
static const struct {
    const char *key, *of;
} softeners[] = {{"TRAIN.least_chips", "TRAIN.end_epoch"},
                 {"TRAIN.range_side", "TRAIN.SCALES"},
                 {"TEST.range_side", "TEST.SCALES"},
                 {"TRAIN.range_side", "TRAIN.VALID_RANGES"},
                 {"TEST.range_side", "TEST.VALID_RANGES"}};

static hd_status merge(hd_detector *detector, const sources *s, hd_error **err) {
    const hd_backbone *told = hd_backbone_of(detector->weights);
    json_t *fallback = json_string(told ? told->symbol : "small");
    const json_t *symbol = given(s, "symbol") ? given(s, "symbol") : fallback;
    hd_status status = fallback ? hd_default_settings(symbol, &detector->flat, err) : hd_fail_memory(err);
    if (status == HD_OK && json_object_set(detector->flat, "symbol", (json_t *)symbol) != 0)
        status = hd_fail_memory(err);
    json_decref(fallback);
    HD_TRY(status);
    HD_TRY(check_keys(detector, s, err));
    json_t *usual_scales = json_incref(json_object_get(detector->flat, "TRAIN.SCALES"));
    json_t *const layers[] = {s->from_weights, s->from_file, s->from_caller};
    bool whole = true;
    for (size_t i = 0; i < HD_COUNT(layers); i++)
        whole &= !json_is_object(layers[i]) || json_object_update_existing(detector->flat, layers[i]) == 0;
    for (size_t i = 0; i < HD_COUNT(softeners); i++)
        if (given(s, softeners[i].of) && !given(s, softeners[i].key))
            whole &= json_object_set_new(detector->flat, softeners[i].key, json_integer(0)) == 0;
    whole &= scale_for_coco(detector, s, usual_scales);
    json_decref(usual_scales);
    detector->flat_text = whole ? json_dumps(detector->flat, JSON_REAL_PRECISION(15)) : NULL;
    return detector->flat_text ? hd_detector_settings_read(detector->flat, &detector->settings, err)
                               : hd_fail_memory(err);
}

static hd_status find_classes(hd_detector *detector, const json_t *carried_names, hd_error **err) {
    const hd_tensor *scorer = hd_bundle_find(detector->weights, "cls_score_weight");
    size_t count = scorer && hd_tensor_rank(scorer) == 2 && hd_tensor_count(scorer) > 0
                       ? (size_t)hd_tensor_dims(scorer)[0]
                       : 0;
    const char **names = hd_arena_alloc(&detector->arena, count, sizeof *names);
    if (!names)
        return hd_fail_memory(err);
    detector->has_own_names = count > 0 && json_array_size(carried_names) == count;
    for (size_t k = 0; k < count && detector->has_own_names; k++)
        detector->has_own_names = (names[k] = json_string_value(json_array_get(carried_names, k))) != NULL;
    const char *const *usual = hd_usual_class_names(text_setting(detector, "dataset.dataset"), count);
    return hd_detector_name_classes(detector, detector->has_own_names ? names : usual, count, err);
}

static hd_status set_up(hd_detector *detector, sources *s, hd_error **err) {
    static const char *const out_of_scope[] = {"TRAIN.WITH_MASK", "TRAIN.AUTO_FOCUS", "TEST.AUTO_FOCUS"};
    HD_TRY(hd_bundle_create(&detector->weights, err));
    HD_TRY(read_sources(detector, s, err));
    hd_status status = merge(detector, s, err);
    HD_TRY(s->options.cfg ? hd_error_within(err, status, "%s", s->options.cfg) : status);
    if (!s->options.weights)
        detector->name = detector->settings.backbone->name;
    HD_TRY(hd_detector_check_backbone(detector, err));
    for (size_t i = 0; i < HD_COUNT(out_of_scope); i++)
        if (json_is_true(json_object_get(detector->flat, out_of_scope[i])))
            hd_warn(detector->context,
                    "%s is on, but Hardy has neither masks nor AutoFocus; it finds boxes, in whole images",
                    out_of_scope[i]);
    return find_classes(detector, json_object_get(s->carried, "classes"), err);
}

hd_status hd_detector_create(hd_context *context, const hd_detector_options *options, hd_detector **out,
                             hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(context, err);
    sources s = {0};
    HD_TRY(hd_options_read(&s.options, sizeof s.options, options, err));
    hd_detector *detector = hd_alloc(sizeof *detector);
    if (!detector)
        return hd_fail_memory(err);
    detector->context = hd_context_retain(context);
    hd_status status = set_up(detector, &s, err);
    json_decref(s.carried);
    json_decref(s.from_file);
    json_decref(s.from_caller);
    if (status == HD_OK)
        *out = detector;
    else
        hd_detector_release(detector);
    return status;
}

void hd_detector_release(hd_detector *detector) {
    if (!detector)
        return;
    hd_session_release(detector->sessions[0]);
    hd_session_release(detector->sessions[1]);
    hd_model_release(detector->trained);
    hd_bundle_release(detector->weights);
    hd_context_release(detector->context);
    hd_buffer_free(&detector->adjustments);
    hd_arena_free(&detector->arena);
    json_decref(detector->flat);
    free(detector->flat_text);
    hd_free(detector);
}

hd_status hd_detector_describe(const hd_detector *detector, hd_detector_info *info, hd_error **err) {
    HD_REQUIRE(detector, err);
    hd_detector_info ours = {.settings = detector->flat_text,
                             .class_count = detector->class_count,
                             .class_names = detector->class_names,
                             .adjustments = hd_buffer_text(&detector->adjustments)};
    return hd_options_write(info, &ours, sizeof ours, err);
}
