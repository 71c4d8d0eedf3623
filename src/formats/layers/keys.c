#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/words.h"
#include "formats/layers/layer.h"

const char *const hd_common_keys[] = {"type", "id", "parents", "comment", NULL};

static json_t *find(const hd_layer *layer, const char *key, bool required) {
    json_t *value = json_object_get(layer->json, key);
    if (!value && required)
        hd_b_fail(layer->b, HD_E_FORMAT, "\"%s\" is missing", key);
    return value;
}

static int64_t whole_number(const hd_layer *layer, const char *key, const json_t *value, int64_t least) {
    double number = json_number_value(value);
    if (json_is_number(value) && number == floor(number) && number >= (double)least && number <= INT32_MAX)
        return (int64_t)number;
    hd_b_fail(layer->b, HD_E_FORMAT, "\"%s\" must be a whole number from %" PRId64 " to %d", key, least,
              INT32_MAX);
    return 1;
}

int64_t hd_key_integer(const hd_layer *layer, const char *key, int64_t least, int64_t fallback) {
    const json_t *value = find(layer, key, fallback == HD_KEY_REQUIRED);
    if (value)
        return whole_number(layer, key, value, least);
    return fallback == HD_KEY_REQUIRED ? 1 : fallback;
}

double hd_key_real(const hd_layer *layer, const char *key, double least, double most, double fallback) {
    const json_t *value = find(layer, key, false);
    double number = value ? json_number_value(value) : fallback;
    if (value && (!json_is_number(value) || number < least || number > most))
        hd_b_fail(layer->b, HD_E_FORMAT, "\"%s\" must be a number from %g to %g", key, least, most);
    /* As ONNX will hold it, so that saving changes nothing. */
    return (float)(hd_b_ok(layer->b) ? number : fallback);
}

bool hd_key_flag(const hd_layer *layer, const char *key, bool fallback) {
    const json_t *value = find(layer, key, false);
    if (value && !json_is_boolean(value))
        hd_b_fail(layer->b, HD_E_FORMAT, "\"%s\" must be true or false", key);
    return value ? json_is_true(value) : fallback;
}

int hd_key_choice(const hd_layer *layer, const char *key, const char *const choices[]) {
    const json_t *value = find(layer, key, false);
    if (!value)
        return 0;
    hd_choices known = {.word = json_is_string(value) ? json_string_value(value) : ""};
    for (int i = 0; choices[i]; i++)
        if (strcasecmp(choices[i], known.word) == 0)
            return i;
    for (int i = 0; choices[i]; i++)
        hd_choices_offer(&known, choices[i]);
    hd_choices_refuse(&known, layer->b, key);
    return 0;
}

void hd_key_per_axis(const hd_layer *layer, const char *key, int64_t least, int64_t fallback, int count,
                     int64_t values[]) {
    const json_t *value = find(layer, key, false);
    bool listed = json_is_array(value);
    if (listed && json_array_size(value) != (size_t)count)
        hd_b_fail(layer->b, HD_E_SHAPE, "\"%s\" has %zu numbers, but the input has %d spatial axes", key,
                  json_array_size(value), count);
    for (int i = 0; i < count; i++)
        values[i] = listed ? whole_number(layer, key, json_array_get(value, (size_t)i), least)
                           : hd_key_integer(layer, key, least, fallback);
}

int hd_key_shape(const hd_layer *layer, const char *key, int64_t least, int64_t dims[HD_MAX_RANK]) {
    const json_t *value = find(layer, key, true);
    bool listed = json_is_array(value);
    size_t count = listed ? json_array_size(value) : 1;
    if (count < 1 || count >= HD_MAX_RANK) {
        hd_b_fail(layer->b, HD_E_FORMAT, "\"%s\" must list 1 to %d sizes, without the batch", key,
                  HD_MAX_RANK - 1);
        return 1;
    }
    for (size_t i = 0; i < count; i++)
        dims[i + 1] = whole_number(layer, key, listed ? json_array_get(value, i) : value, least);
    return (int)count + 1;
}

void hd_choices_offer(hd_choices *choices, const char *candidate) {
    enum { LONGEST_LIST = 600 };
    size_t distance = hd_edit_distance(choices->word, candidate), length = strlen(candidate);
    bool near = distance <= (length + 2) / 3 || (length > 2 && strcasestr(choices->word, candidate));
    if (near && (!choices->nearest || distance < choices->distance)) {
        choices->nearest = candidate;
        choices->distance = distance;
    }
    if (choices->all.size < LONGEST_LIST)
        hd_buffer_printf(&choices->all, "%s%s", choices->all.size ? ", " : "", candidate);
    else if (!hd_ends_with(choices->all.data, "..."))
        hd_buffer_printf(&choices->all, ", ...");
}

void hd_choices_refuse(hd_choices *choices, hd_builder *b, const char *kind) {
    if (choices->nearest)
        hd_b_fail(b, HD_E_FORMAT, "unknown %s '%s'; did you mean '%s'?", kind, choices->word, choices->nearest);
    else
        hd_b_fail(b, HD_E_FORMAT, "unknown %s '%s'; the choices are %s", kind, choices->word,
                  hd_buffer_text(&choices->all));
    hd_buffer_free(&choices->all);
}

bool hd_key_is_listed(const char *const keys[], const char *key) {
    while (*keys && strcmp(*keys, key) != 0)
        keys++;
    return *keys != NULL;
}

void hd_check_keys(hd_builder *b, json_t *object, const char *const keys[], const char *const more_keys[]) {
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        hd_choices known = {.word = json_object_iter_key(at)};
        if (hd_key_is_listed(keys, known.word) || hd_key_is_listed(more_keys, known.word))
            continue;
        for (size_t i = 0; keys[i]; i++)
            hd_choices_offer(&known, keys[i]);
        for (size_t i = 0; more_keys[i]; i++)
            hd_choices_offer(&known, more_keys[i]);
        hd_choices_refuse(&known, b, "key");
        return;
    }
}
