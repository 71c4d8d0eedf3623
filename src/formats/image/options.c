/* hd_image_options: checking them, fitting them to a model, and their JSON. */
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/options.h"
#include "formats/image/image.h"

enum { LONGEST_SIDE = 1 << 16 };

typedef enum field_kind { SIZE, FLAG, REAL, PER_CHANNEL } field_kind;

#define FIELD(name, kind)                                                                                      \
    { #name, offsetof(hd_image_options, name), kind }
static const struct field {
    const char *name;
    size_t offset;
    field_kind kind;
} fields[] = {
    FIELD(channels, SIZE),    FIELD(resize, SIZE),      FIELD(resize_height, SIZE), FIELD(resize_width, SIZE),
    FIELD(crop_height, SIZE), FIELD(crop_width, SIZE),  FIELD(cover, FLAG),         FIELD(bgr, FLAG),
    FIELD(divisor, REAL),     FIELD(mean, PER_CHANNEL), FIELD(std, PER_CHANNEL),    FIELD(scale, REAL),
};

static void *field_in(hd_image_options *options, const struct field *field) {
    return (char *)options + field->offset;
}

static size_t real_count(const struct field *field) {
    return field->kind == PER_CHANNEL ? 3 : field->kind == REAL;
}

hd_status hd_image_options_read(hd_image_options *ours, const hd_image_options *theirs, hd_error **err) {
    HD_TRY(hd_options_read(ours, sizeof *ours, theirs, err));
    ours->struct_size = sizeof *ours;
    if (ours->channels == 2 || ours->channels > 3)
        return hd_fail(err, HD_E_ARGUMENT, "a picture has 1 or 3 channels, not %u", ours->channels);
    if (!ours->resize_height != !ours->resize_width || (ours->resize && ours->resize_height))
        return hd_fail(err, HD_E_ARGUMENT, "resize either the shorter side, or both height and width");
    for (const struct field *field = fields; field < fields + HD_COUNT(fields); field++) {
        if (field->kind == SIZE && *(uint32_t *)field_in(ours, field) > LONGEST_SIDE)
            return hd_fail(err, HD_E_ARGUMENT, "%s must be at most %d pixels", field->name, LONGEST_SIDE);
        for (size_t i = 0; i < real_count(field); i++)
            if (!isfinite(((float *)field_in(ours, field))[i]))
                return hd_fail(err, HD_E_ARGUMENT, "the picture's %s must be finite", field->name);
    }
    return HD_OK;
}

hd_status hd_image_options_fit(hd_image_options *options, const int64_t *dims, size_t rank, hd_error **err) {
    HD_REQUIRE(options, err);
    hd_image_options ours;
    HD_TRY(hd_image_options_read(&ours, options, err));
    if (rank != 3)
        return HD_OK;
    HD_REQUIRE(dims, err);
    if ((dims[0] >= 0 && dims[0] != 1 && dims[0] != 3) || dims[1] > LONGEST_SIDE || dims[2] > LONGEST_SIDE)
        return HD_OK;
    if (!ours.channels && dims[0] > 0)
        ours.channels = (uint32_t)dims[0];
    if (!ours.crop_height && !ours.crop_width && (dims[1] > 0 || dims[2] > 0)) {
        ours.crop_height = (uint32_t)hd_max(dims[1], 0);
        ours.crop_width = (uint32_t)hd_max(dims[2], 0);
        ours.cover = true;
    }
    return hd_options_write(options, &ours, sizeof ours, err);
}

/* 0.485, not 0.485000014. */
static json_t *shortest_real(float value) {
    char text[32];
    for (int digits = 1; digits < 9; digits++) {
        hd_format(text, sizeof text, "%.*g", digits, value);
        if ((float)hd_parse_double(text, NULL) == value)
            return json_real(hd_parse_double(text, NULL));
    }
    return json_real(value);
}

/* False if memory ran out. A field that has its default is left out. */
static bool write_field(json_t *object, const struct field *field, const void *value) {
    const float *reals = value;
    bool is_set = real_count(field) == 0 && *(const uint32_t *)value != 0;
    for (size_t i = 0; i < real_count(field); i++)
        is_set |= reals[i] != 0;
    if (!is_set)
        return true;
    json_t *item;
    if (field->kind == PER_CHANNEL)
        item = json_pack("[ooo]", shortest_real(reals[0]), shortest_real(reals[1]), shortest_real(reals[2]));
    else if (field->kind == REAL)
        item = shortest_real(reals[0]);
    else
        item = field->kind == FLAG ? json_true() : json_integer(*(const uint32_t *)value);
    return json_object_set_new(object, field->name, item) == 0;
}

hd_status hd_image_options_to_json(const hd_image_options *options, char *text, size_t capacity,
                                   hd_error **err) {
    HD_REQUIRE(text, err);
    hd_image_options ours;
    HD_TRY(hd_image_options_read(&ours, options, err));
    json_t *object = json_object();
    bool whole = true;
    for (const struct field *field = fields; field < fields + HD_COUNT(fields); field++)
        whole &= write_field(object, field, field_in(&ours, field));
    size_t size = whole ? json_dumpb(object, text, capacity, JSON_REAL_PRECISION(9)) : 0;
    json_decref(object);
    if (size == 0)
        return hd_fail_memory(err);
    if (size >= capacity)
        return hd_fail(err, HD_E_ARGUMENT, "the JSON needs room for %zu bytes, not %zu", size + 1, capacity);
    text[size] = '\0';
    return HD_OK;
}

static bool read_field(const json_t *item, const struct field *field, void *value) {
    if (field->kind == FLAG) {
        *(uint32_t *)value = json_is_true(item);
        return json_is_boolean(item);
    }
    if (field->kind == SIZE) {
        json_int_t size = json_integer_value(item);
        *(uint32_t *)value = (uint32_t)size;
        return json_is_integer(item) && size >= 0 && size <= LONGEST_SIDE;
    }
    for (size_t i = 0; i < real_count(field); i++) {
        const json_t *number = json_array_size(item) == real_count(field) ? json_array_get(item, i) : item;
        if (!json_is_number(number))
            return false;
        ((float *)value)[i] = (float)json_number_value(number);
    }
    return true;
}

hd_status hd_image_options_from_json(const char *text, hd_image_options *options, hd_error **err) {
    HD_REQUIRE(text, err);
    HD_REQUIRE(options, err);
    json_t *object = json_loads(text, 0, NULL);
    const char *wrong = json_is_object(object) ? NULL : "JSON object";
    hd_image_options found = {.struct_size = sizeof found}, checked;
    for (const struct field *field = fields; !wrong && field < fields + HD_COUNT(fields); field++) {
        const json_t *item = json_object_get(object, field->name);
        if (item && !read_field(item, field, field_in(&found, field)))
            wrong = field->name;
    }
    json_decref(object);
    if (wrong)
        return hd_fail(err, HD_E_FORMAT, "the input's preparation has no valid %s: %.200s", wrong, text);
    HD_TRY(hd_image_options_read(&checked, &found, err));
    return hd_options_write(options, &checked, sizeof checked, err);
}
