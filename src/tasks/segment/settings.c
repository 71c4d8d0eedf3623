#include "tasks/segment/settings.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/text.h"
#include "base/words.h"

enum { LARGEST_SIDE = 4096, LARGEST_MESH = 32 };

/* Every key is here. */
static const char defaults[] =
    "{\"axes\": \"xyz\", \"spacing\": null, \"size\": null, \"clip\": null, \"normalize\": \"zscore\","
    " \"window\": \"sliding\", \"overlap\": 0.5, \"binary\": false, \"largest_component\": false,"
    " \"foreground\": 0.33, \"flip\": null, \"match_histograms\": false, \"warp\": null, \"warp_chance\": 0.5,"
    " \"warp_mesh\": 2}";

static const char vnet[] =
    "{\"spacing\": [1, 1, 1.5], \"normalize\": \"vnet\", \"window\": \"center\", \"binary\": true,"
    " \"largest_component\": true, \"match_histograms\": true, \"warp\": [15, 15, 0]}";

static hd_status parse(const char *text, json_t **out, hd_error **err) {
    json_error_t error = {0};
    *out = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    if (!*out && json_error_code(&error) == json_error_out_of_memory)
        return hd_fail_memory(err);
    return json_is_object(*out) ? HD_OK : hd_fail(err, HD_E_FORMAT, "they must be a JSON object of settings");
}

static hd_status fail_unknown(json_t *all, const char *key, hd_error **err) {
    hd_nearest nearest = {key, .below = SIZE_MAX};
    hd_nearest_offer(&nearest, "preset");
    const char *known;
    json_t *value;
    json_object_foreach(all, known, value) {
        hd_nearest_offer(&nearest, known);
    }
    return hd_fail(err, HD_E_ARGUMENT, "unknown key '%s'; the nearest is '%s'", key, nearest.name);
}

static hd_status lay_over(json_t **all, json_t *given, hd_error **err) {
    const char *key, *preset = json_string_value(json_object_get(given, "preset"));
    if (json_object_get(given, "preset") && (!preset || strcasecmp(preset, "vnet") != 0))
        return hd_fail(err, HD_E_ARGUMENT, "the only preset is \"vnet\"");
    if (preset)
        HD_TRY(hd_segment_settings_merge(all, vnet, err));
    json_object_del(given, "preset");
    json_t *value;
    json_object_foreach(given, key, value) {
        if (!json_object_get(*all, key))
            return fail_unknown(*all, key, err);
    }
    return json_object_update(*all, given) == 0 ? HD_OK : hd_fail_memory(err);
}

hd_status hd_segment_settings_merge(json_t **all, const char *text, hd_error **err) {
    if (!*all)
        HD_TRY(parse(defaults, all, err));
    if (!text)
        return HD_OK;
    json_t *given;
    hd_status status = parse(text, &given, err);
    if (status == HD_OK)
        status = lay_over(all, given, err);
    json_decref(given);
    return status;
}

static bool is_within(const json_t *json, double least, double most) {
    return json_is_number(json) && json_number_value(json) >= least && json_number_value(json) <= most;
}

static hd_status read_number(const json_t *all, const char *key, double least, double most, double *out,
                             hd_error **err) {
    *out = json_number_value(json_object_get(all, key));
    if (!is_within(json_object_get(all, key), least, most))
        return hd_fail(err, HD_E_ARGUMENT, "%s must be a number from %g to %g", key, least, most);
    return HD_OK;
}

/* One number for all axes or one for each; null is zeros. */
static hd_status read_triple(const json_t *all, const char *key, double least, double most, double out[3],
                             hd_error **err) {
    const json_t *json = json_object_get(all, key);
    for (size_t i = 0; i < 3 && !json_is_null(json); i++) {
        const json_t *each = json_array_size(json) == 3 ? json_array_get(json, i) : json;
        if (!is_within(each, least, most))
            return hd_fail(err, HD_E_ARGUMENT, "%s must be one or three numbers from %g to %g", key, least,
                           most);
        out[i] = json_number_value(each);
    }
    return HD_OK;
}

static hd_status read_flag(const json_t *all, const char *key, bool *out, hd_error **err) {
    const json_t *json = json_object_get(all, key);
    *out = json_is_true(json);
    return json_is_boolean(json) ? HD_OK : hd_fail(err, HD_E_ARGUMENT, "%s must be true or false", key);
}

/* The words have bars between them. */
static hd_status read_choice(const json_t *all, const char *key, const char *words, int *out, hd_error **err) {
    const char *word = json_string_value(json_object_get(all, key)), *at = words;
    for (*out = 0; word && *at; ++*out) {
        size_t length = strcspn(at, "|");
        if (strlen(word) == length && strncasecmp(word, at, length) == 0)
            return HD_OK;
        at += length + (at[length] != '\0');
    }
    return hd_fail(err, HD_E_ARGUMENT, "%s must be one of %s", key, words);
}

/* Whether the three letters take one from each third of the alphabet. */
static bool spans(const char *letters, const char *alphabet) {
    unsigned seen = 0;
    for (int i = 0; i < 3 && strchr(alphabet, letters[i]); i++)
        seen |= 1U << (size_t)(strchr(alphabet, letters[i]) - alphabet) * 3 / strlen(alphabet);
    return seen == 7;
}

static hd_status read_axes(const json_t *all, char axes[4], hd_error **err) {
    const char *text = json_string_value(json_object_get(all, "axes"));
    for (int way = 0; text && strlen(text) == 3 && way < 2; way++) {
        for (int i = 0; i < 3; i++)
            axes[i] = (char)(way ? toupper((unsigned char)text[i]) : tolower((unsigned char)text[i]));
        if (spans(axes, way ? "LRPASI" : "xyz"))
            return HD_OK;
    }
    return hd_fail(err, HD_E_ARGUMENT, "axes must be an order such as \"zyx\", or directions such as \"RAS\"");
}

static hd_status read_flips(const json_t *all, bool flip[3], hd_error **err) {
    const json_t *json = json_object_get(all, "flip");
    const char *text = json_is_null(json) ? "" : json_string_value(json);
    if (!text || text[strspn(text, "xyzXYZ, ")])
        return hd_fail(err, HD_E_ARGUMENT, "flip must name axes, as \"x\" or \"xyz\" do");
    for (int i = 0; i < 3; i++)
        flip[i] = strchr(text, 'x' + i) || strchr(text, 'X' + i);
    return HD_OK;
}

static hd_status read_clip(const json_t *all, double clip[2], hd_error **err) {
    const json_t *json = json_object_get(all, "clip");
    const json_t *low = json_array_get(json, 0), *high = json_array_get(json, 1);
    clip[0] = json_is_null(json) ? -INFINITY : json_number_value(low);
    clip[1] = json_is_null(json) ? INFINITY : json_number_value(high);
    if (json_is_null(json) || (json_array_size(json) == 2 && is_within(low, -1e30, 1e30) &&
                               is_within(high, -1e30, 1e30) && clip[0] < clip[1]))
        return HD_OK;
    return hd_fail(err, HD_E_ARGUMENT, "clip must be a low and a higher number, such as [-200, 250]");
}

static hd_status read_sizes(const json_t *all, hd_segment_settings *out, hd_error **err) {
    double size[3] = {0}, mesh;
    HD_TRY(read_triple(all, "size", 1, LARGEST_SIDE, size, err));
    HD_TRY(read_number(all, "warp_mesh", 1, LARGEST_MESH, &mesh, err));
    out->warp_mesh = (int64_t)mesh;
    for (int i = 0; i < 3; i++) {
        out->size[i] = (int64_t)size[i];
        if (size[i] != floor(size[i]) || mesh != floor(mesh))
            return hd_fail(err, HD_E_ARGUMENT, "size and warp_mesh take whole numbers");
    }
    return HD_OK;
}

hd_status hd_segment_settings_read(const json_t *all, hd_segment_settings *out, hd_error **err) {
    *out = (hd_segment_settings){0};
    int normalization, window;
    HD_TRY(read_axes(all, out->axes, err));
    HD_TRY(read_triple(all, "spacing", 1e-6, 1e6, out->spacing, err));
    HD_TRY(read_sizes(all, out, err));
    HD_TRY(read_clip(all, out->clip, err));
    HD_TRY(read_choice(all, "normalize", "zscore|nonzero|range|vnet|none", &normalization, err));
    HD_TRY(read_choice(all, "window", "sliding|center", &window, err));
    out->normalization = (hd_normalization)normalization;
    out->centred = window == 1;
    HD_TRY(read_number(all, "overlap", 0, 0.9, &out->overlap, err));
    HD_TRY(read_flag(all, "binary", &out->binary, err));
    HD_TRY(read_flag(all, "largest_component", &out->largest_component, err));
    HD_TRY(read_number(all, "foreground", 0, 1, &out->foreground, err));
    HD_TRY(read_flips(all, out->flip, err));
    HD_TRY(read_flag(all, "match_histograms", &out->match_histograms, err));
    HD_TRY(read_triple(all, "warp", 0, LARGEST_SIDE, out->warp, err));
    return read_number(all, "warp_chance", 0, 1, &out->warp_chance, err);
}
