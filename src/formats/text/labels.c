/* Lists of class names. */
#include <ctype.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "formats/csv/csv.h"
#include "formats/text/json.h"
#include "formats/text/text.h"
#include "hardy/files.h"

enum { MOST_LABELS = 1 << 22, MOST_TITLES = 4 };

struct hd_labels {
    hd_arena arena;
    const char **names;
    size_t count, capacity;
};

static hd_status set_name(hd_labels *labels, size_t index, const char *name, hd_error **err) {
    if (index >= MOST_LABELS)
        return hd_fail(err, HD_E_FORMAT, "the index of '%.80s' is too large; number the classes from 0", name);
    if (!HD_RESERVE(labels->names, labels->capacity, index + 1))
        return hd_fail_memory(err);
    if (labels->names[index])
        return hd_fail(err, HD_E_FORMAT, "class %zu is named twice, '%.80s' and '%.80s'; remove one", index,
                       labels->names[index], name);
    labels->names[index] = hd_arena_strdup(&labels->arena, name);
    labels->count = index < labels->count ? labels->count : index + 1;
    return labels->names[index] ? HD_OK : hd_fail_memory(err);
}

static size_t count_digits(const char *text) {
    return strspn(text, "0123456789");
}

/* Keras's map gives each class as ["n01440764", "tench"]. */
static hd_status set_json_name(hd_labels *labels, size_t index, const json_t *name, hd_error **err) {
    if (json_is_array(name))
        name = json_array_get(name, json_array_size(name) - 1);
    char number[32];
    snprintf(number, sizeof number, "%" JSON_INTEGER_FORMAT, json_integer_value(name));
    if (!json_is_string(name) && !json_is_integer(name))
        return hd_fail(err, HD_E_FORMAT, "the name of class %zu is not text; put it in quotes", index);
    return set_name(labels, index, json_is_string(name) ? json_string_value(name) : number, err);
}

static hd_status read_json(hd_labels *labels, json_t *root, hd_error **err) {
    json_t *list = json_object_get(root, "id2label"), *value;
    list = list ? list : root;
    for (size_t i = 0; i < json_array_size(list); i++)
        HD_TRY(set_json_name(labels, i, json_array_get(list, i), err));
    const char *key;
    json_object_foreach(list, key, value) {
        if (key[0] && !key[count_digits(key)])
            HD_TRY(set_json_name(labels, strtoul(key, NULL, 10), value, err));
        else
            return hd_fail(err, HD_E_FORMAT,
                           "the key '%.80s' is no class index; give a list, {\"0\": \"name\"}, or an object "
                           "with \"id2label\"",
                           key);
    }
    return HD_OK;
}

/* The name in "12 name", "12: name" or "12,name"; NULL for other lines. */
static char *after_index(char *line) {
    size_t digits = count_digits(line), gap = strspn(line + digits, " \t:,;");
    return digits > 0 && gap > 0 && line[digits + gap] ? line + digits + gap : NULL;
}

static const char *after_wordnet_id(const char *line) {
    bool has_id = line[0] == 'n' && count_digits(line + 1) == 8 && isblank((unsigned char)line[9]);
    return has_id ? line + 9 + strspn(line + 9, " \t") : line;
}

/* Names may begin with numbers, as "20 km/h" does, so the numbers must also look like indices. */
static bool look_like_indices(double least, double most, size_t count) {
    return least <= 1 && most <= 2 * (double)count;
}

static bool lines_are_indexed(char *const *lines, size_t count) {
    size_t least = SIZE_MAX, most = 0, alike = 0;
    for (size_t i = 0; i < count; i++) {
        if (!after_index(lines[i]))
            return false;
        size_t index = strtoul(lines[i], NULL, 10);
        least = index < least ? index : least;
        most = index > most ? index : most;
    }
    /* In "1 star", "2 stars" and "3 stars", only the numbers tell the classes apart. */
    for (size_t i = 0; i < count; i++)
        alike += strcmp(after_index(lines[i]), after_index(lines[count - 1])) == 0;
    return look_like_indices((double)least, (double)most, count) && (alike < 2 || 2 * alike <= count);
}

/* Writes a spreadsheet's two columns, without its titles, as lines "12 name". Other text is HD_E_FORMAT. */
static hd_status list_columns(hd_csv *csv, const char *text, hd_buffer *lines) {
    hd_status status = hd_csv_open(csv, text, NULL);
    size_t rows = 0, titles = 0;
    double least = INFINITY, most = 0, index;
    while (status == HD_OK && csv->separator != ' ' && (status = hd_csv_next(csv, NULL)) == HD_OK &&
           csv->count) {
        bool has_index = hd_csv_number(hd_csv_cell(csv, 0), csv->decimal, &index);
        if (!has_index && rows == 0 && ++titles <= MOST_TITLES)
            continue;
        if (!has_index || index < 0 || index != floor(index) || csv->count != 2 ||
            strchr(hd_csv_cell(csv, 1), '\n'))
            return HD_E_FORMAT;
        hd_buffer_printf(lines, "%.0f %s\n", index + 0.0, hd_csv_cell(csv, 1));
        least = fmin(least, index);
        most = fmax(most, index);
        rows++;
    }
    if (status != HD_OK || lines->failed)
        return lines->failed ? HD_E_MEMORY : status;
    return rows > 1 && look_like_indices(least, most, rows) ? HD_OK : HD_E_FORMAT;
}

static hd_status read_lines(hd_labels *labels, char *text, hd_error **err) {
    size_t count = 0, most = 1;
    for (const char *at = text; *at; at++)
        most += *at == '\n';
    char **lines = hd_arena_alloc(&labels->arena, most, sizeof *lines);
    if (!lines)
        return hd_fail_memory(err);
    while (text) {
        lines[count] = hd_trim(strsep(&text, "\n"));
        count += lines[count][0] != '\0';
    }
    bool indexed = lines_are_indexed(lines, count);
    for (size_t i = 0; i < count; i++)
        HD_TRY(set_name(labels, indexed ? strtoul(lines[i], NULL, 10) : i,
                        after_wordnet_id(hd_unquote(indexed ? after_index(lines[i]) : lines[i])), err));
    return HD_OK;
}

static hd_status read_columns_or_lines(hd_labels *labels, char *text, hd_error **err) {
    hd_csv csv;
    hd_buffer lines = {0};
    hd_status status = list_columns(&csv, text, &lines);
    hd_csv_close(&csv);
    status = status == HD_E_MEMORY ? hd_fail_memory(err)
                                   : read_lines(labels, status == HD_OK ? lines.data : text, err);
    hd_buffer_free(&lines);
    return status;
}

/* A Python dictionary, {0: 'tench', 1: 'goldfish'}: the commonest list of ImageNet's classes. */
static hd_status read_dictionary(hd_labels *labels, char *at, hd_error **err) {
    for (at++; *(at += strspn(at, " \t\n,")) != '}';) {
        char *name = at + count_digits(at);
        name += strspn(name, ": ");
        char *end = count_digits(at) > 0 && (*name == '\'' || *name == '"') ? strchr(name + 1, *name) : NULL;
        if (!end)
            return hd_fail(err, HD_E_FORMAT, "'%.20s' is no index with a name in quotes; correct it", at);
        *end = '\0';
        HD_TRY(set_name(labels, strtoul(at, NULL, 10), name + 1, err));
        at = end + 1;
    }
    return HD_OK;
}

static hd_status read_labels(hd_labels *labels, char *text, hd_error **err) {
    char *start = text + strspn(text, " \t\n");
    if (*start == '{' && count_digits(start + 1 + strspn(start + 1, " \t\n")) > 0)
        return read_dictionary(labels, start, err);
    /* A list of lines may well begin with "[PAD]". */
    bool is_json = *start == '{' || (*start == '[' && !isalpha((unsigned char)start[1]));
    if (!is_json)
        return read_columns_or_lines(labels, text, err);
    json_t *root;
    HD_TRY(hd_parse_json(text, JSON_REJECT_DUPLICATES, "correct it", &root, err));
    hd_status status = read_json(labels, root, err);
    json_decref(root);
    return status;
}

static hd_status number_the_gaps(hd_labels *labels, hd_error **err) {
    if (labels->count == 0)
        return hd_fail(err, HD_E_FORMAT, "it names no class; write one name a line");
    for (size_t i = 0; i < labels->count; i++) {
        char number[32];
        snprintf(number, sizeof number, "%zu", i);
        if (!labels->names[i])
            HD_TRY(set_name(labels, i, number, err));
    }
    return HD_OK;
}

/* Frees the text. */
static hd_status labels_from_text(hd_buffer *text, hd_labels **out, hd_error **err) {
    hd_labels *labels = hd_alloc(sizeof *labels);
    hd_status status = labels ? read_labels(labels, text->data, err) : hd_fail_memory(err);
    if (status == HD_OK)
        status = number_the_gaps(labels, err);
    hd_buffer_free(text);
    if (status == HD_OK)
        *out = labels;
    else
        hd_labels_release(labels);
    return status;
}

hd_status hd_labels_load(const char *path, hd_labels **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(path, err);
    hd_buffer text = {0};
    HD_TRY(hd_read_text(path, &text, err));
    hd_status status = labels_from_text(&text, out, err);
    return hd_error_within(err, status, "%s", path);
}

hd_status hd_labels_parse(const char *text, hd_labels **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(text, err);
    hd_buffer copy = {0};
    hd_buffer_append(&copy, text, strlen(text));
    HD_TRY(hd_decode_text(&copy, err));
    return labels_from_text(&copy, out, err);
}

void hd_labels_release(hd_labels *labels) {
    if (!labels)
        return;
    hd_arena_free(&labels->arena);
    hd_free(labels->names);
    hd_free(labels);
}

size_t hd_labels_count(const hd_labels *labels) {
    return labels->count;
}

const char *const *hd_labels_names(const hd_labels *labels) {
    return labels->names;
}
