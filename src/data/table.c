/* A CSV table: one sample a row, with its target in one column. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/names.h"
#include "base/text.h"
#include "base/words.h"
#include "data/dataset.h"
#include "formats/csv/csv.h"
#include "tensor/element.h"

enum { MOST_HEADERS = 3 };

typedef struct table {
    hd_csv csv;
    hd_arena arena;
    size_t width, label; /* the label is the width if there is none */
    const char **names;  /* NULL without a header */
    hd_names places;     /* of the first column of each name */
    size_t *features, feature_count;
    bool wants_labels;
    hd_dtype dtype;
    hd_buffer values;
    const char **labels;
    int64_t *lines;
    size_t rows, label_capacity, line_capacity;
} table;

/* The more telling come first. */
static const char *const label_names[] = {"label", "labels",  "class",   "target",
                                          "y",     "species", "outcome", NULL};
static const char *const row_number_names[] = {"id", "index", "#", NULL};
static const char *const missing_marks[] = {"", "NA", "N/A", "#N/A", "NaN", "null", "?", NULL};

static bool read_number(const hd_csv *csv, const char *cell, double *value) {
    if (hd_csv_number(cell, csv->decimal, value))
        return true;
    *value = strcasecmp(cell, "true") == 0;
    return *value != 0 || strcasecmp(cell, "false") == 0;
}

typedef enum row_kind { TITLE, SHORT_DATA, HEADER, DATA } row_kind;

static row_kind classify_row(const hd_csv *csv, size_t width) {
    size_t filled = 0, numbers = 0, counting = 0;
    bool names_label = false;
    for (size_t column = 0; column < csv->count; column++) {
        const char *cell = hd_csv_cell(csv, column);
        double value;
        filled += cell[0] != '\0';
        if (read_number(csv, cell, &value))
            counting += value == (double)numbers++ && !strpbrk(cell, ".,");
        else
            names_label |= hd_is_one_of(cell, label_names) && (cell[1] || numbers == counting);
    }
    bool is_comment = hd_csv_cell(csv, 0)[0] == '#';
    if (csv->count < width || filled < (width > 1 ? 2 : 1) || (is_comment && csv->count > width))
        return numbers > 0 && !is_comment ? SHORT_DATA : TITLE;
    /* pandas heads columns that have no names with 0, 1, 2 and so on. */
    bool is_numbered = counting == numbers && numbers >= (hd_csv_cell(csv, 0)[0] ? 4 : 2);
    return numbers == 0 || names_label || is_numbered ? HEADER : DATA;
}

static hd_status keep_header(table *t, hd_error **err) {
    t->width = t->csv.count;
    t->names = hd_arena_alloc(&t->arena, t->width, sizeof *t->names);
    hd_names_free(&t->places);
    for (size_t column = t->width; t->names && column-- > 0;) {
        const char *name = hd_csv_cell(&t->csv, column);
        if (column == 0 && name[0] == '#' && name[1]) /* numpy.savetxt */
            name += strspn(name, "# ");
        if (!(t->names[column] = hd_arena_strdup(&t->arena, name)) ||
            !hd_names_set(&t->places, t->names[column], (int64_t)column))
            return hd_fail_memory(err);
    }
    return t->names ? HD_OK : hd_fail_memory(err);
}

static bool holds_a_number(const hd_csv *csv) {
    double value;
    for (size_t column = 0; column < csv->count; column++)
        if (read_number(csv, hd_csv_cell(csv, column), &value))
            return true;
    return false;
}

/* Leaves the reader on the first row of data. Of several rows of text above it, the last is the header. A short
 * row with numbers, such as "Year,2024", is a title only if a header follows. */
static hd_status find_header(table *t, hd_error **err) {
    size_t rows, width;
    HD_TRY(hd_csv_usual_width(&t->csv, &width, &rows, err));
    if (width == 0 && !t->wants_labels)
        width = 1;
    t->width = width;
    hd_csv_place doubtful = {0};
    for (int headers = 0; headers <= MOST_HEADERS;) {
        hd_csv_place before = t->csv.next;
        HD_TRY(hd_csv_next(&t->csv, err));
        if (t->csv.count == 0 || width == 0)
            break;
        row_kind kind = classify_row(&t->csv, width);
        if (kind == DATA || (t->names && kind != TITLE && holds_a_number(&t->csv))) {
            t->csv.next = doubtful.text ? doubtful : before;
            return hd_csv_next(&t->csv, err);
        }
        if (kind == SHORT_DATA && !doubtful.text)
            doubtful = before;
        if (kind == HEADER) {
            headers++;
            doubtful.text = NULL;
            HD_TRY(keep_header(t, err));
        }
    }
    return hd_fail(
        err, HD_E_FORMAT,
        "there are no rows of numbers here; a table needs a column for each feature and one for the label");
}

/* The width if there is none. An exact match wins. */
static size_t column_named(const table *t, const char *name) {
    if (!t->names || !name)
        return t->width;
    int64_t exact = hd_names_find(&t->places, name);
    size_t column = (size_t)hd_max(exact, 0);
    while (column < t->width && strcasecmp(t->names[column], name) != 0)
        column++;
    return column;
}

static hd_status choose_label(table *t, const hd_data_request *request, hd_error **err) {
    const char *asked = request->options.label_column;
    const json_t *recalled = json_object_get(request->recalled, "label_column");
    t->label = column_named(t, asked ? asked : json_string_value(recalled));
    char *end = NULL;
    long long number = asked ? strtoll(asked, &end, 10) : json_integer_value(recalled);
    if (t->label == t->width && !(end && *end) && number >= 1 && (size_t)number <= t->width)
        t->label = (size_t)number - 1;
    if (t->label == t->width && asked) {
        hd_buffer names = {0};
        for (size_t column = 0; t->names && column < t->width && column < 12; column++)
            hd_buffer_printf(&names, "'%s', ", t->names[column]);
        hd_error_set(err, "there is no column '%s'; give %s%sa number from 1 to %zu", asked,
                     hd_buffer_text(&names),
                     !t->names       ? ""
                     : t->width > 12 ? "another name, or "
                                     : "or ",
                     t->width);
        hd_buffer_free(&names);
        return HD_E_ARGUMENT;
    }
    /* Beside "x", a column "y" is as likely a coordinate. */
    bool has_coordinates = column_named(t, "x") < t->width;
    for (const char *const *name = label_names; *name && t->label == t->width; name++)
        if (!has_coordinates || strcmp(*name, "y") != 0)
            t->label = column_named(t, *name);
    if (t->label == t->width && t->names)
        hd_warn(request->context, "%s: the label column is taken to be the last, '%s'", request->path,
                t->names[t->width - 1]);
    if (!t->names && !asked && json_is_string(recalled))
        hd_warn(request->context, "%s has no header, so the model's label column '%s' is taken to be the last",
                request->path, json_string_value(recalled));
    t->label = t->label < t->width ? t->label : t->width - 1;
    return HD_OK;
}

/* Where no targets are wanted, a table need not have them. */
static bool lacks_label(const table *t, const hd_data_request *request) {
    if (request->options.targets != HD_TARGETS_SAMPLES || request->options.label_column)
        return false;
    if (t->names && json_object_get(request->recalled, "columns"))
        return column_named(t, json_string_value(json_object_get(request->recalled, "label_column"))) ==
               t->width;
    return request->wanted.rank == 0 || hd_type_count(&request->wanted) >= (int64_t)t->width;
}

/* A table that a model is tested on may have its columns in another order. */
static bool recall_features(table *t, const hd_data_request *request) {
    const json_t *columns = json_object_get(request->recalled, "columns");
    t->feature_count = json_array_size(columns);
    if (!t->names || t->feature_count == 0 || t->feature_count > t->width)
        return false;
    for (size_t i = 0; i < t->feature_count; i++) {
        const char *name = json_string_value(json_array_get(columns, i));
        t->features[i] = column_named(t, name);
        if (t->features[i] == t->width || t->features[i] == t->label) {
            hd_warn(request->context, "%s lacks the model's column '%s', so columns are taken in order",
                    request->path, name ? name : "");
            return false;
        }
    }
    return true;
}

static void choose_features(table *t, const hd_data_request *request) {
    size_t first = 0;
    while (first < t->label && !hd_csv_cell(&t->csv, first)[0] && t->names && !t->names[first][0])
        first++; /* a margin */
    int64_t left = (int64_t)(t->width - first) - (t->label < t->width);
    const char *name = t->names && first != t->label ? t->names[first] : "x";
    bool numbers_rows = !name[0] || hd_starts_with(name, "Unnamed:") || hd_is_one_of(name, row_number_names);
    if (numbers_rows && left > 1 && !(request->wanted.rank > 0 && hd_type_count(&request->wanted) == left)) {
        hd_warn(request->context, "%s: column %zu only names the rows, so it is no feature", request->path,
                first + 1);
        first++;
    }
    t->feature_count = 0;
    for (size_t column = first; column < t->width; column++)
        if (column != t->label)
            t->features[t->feature_count++] = column;
}

static bool holds_text(const table *t, size_t column) {
    const char *cell = hd_csv_cell(&t->csv, column);
    double value;
    return !read_number(&t->csv, cell, &value) && !hd_is_one_of(cell, missing_marks);
}

/* Names and remarks are no features, if the model takes just as many as are left without them. */
static void leave_out_text(table *t, const hd_data_request *request) {
    size_t count = t->feature_count, numeric = 0;
    for (size_t i = 0; i < count; i++)
        numeric += !holds_text(t, t->features[i]);
    if (!t->names || request->wanted.rank == 0 || hd_type_count(&request->wanted) != (int64_t)numeric)
        return;
    t->feature_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (holds_text(t, t->features[i]))
            hd_warn(request->context, "%s: column '%.60s' holds text, so it is no feature", request->path,
                    t->names[t->features[i]]);
        else
            t->features[t->feature_count++] = t->features[i];
    }
}

static hd_status note_columns(const table *t, json_t *noted, hd_error **err) {
    json_t *label = t->label == t->width ? json_null()
                    : t->names           ? json_string(t->names[t->label])
                                         : json_integer((json_int_t)t->label + 1);
    bool whole = json_object_set_new(noted, "label_column", label) == 0, distinct = t->names != NULL;
    json_t *columns = json_array();
    for (size_t i = 0; distinct && i < t->feature_count; i++) {
        distinct = column_named(t, t->names[t->features[i]]) == t->features[i];
        whole &= json_array_append_new(columns, json_string(t->names[t->features[i]])) == 0;
    }
    whole &= !distinct || json_object_set(noted, "columns", columns) == 0;
    json_decref(columns);
    return whole ? HD_OK : hd_fail_memory(err);
}

static hd_status fail_cell(const table *t, int64_t line, size_t column, const char *cell, hd_error **err) {
    double value;
    if (hd_is_one_of(cell, missing_marks))
        hd_error_set(err, "the value is missing ('%s'); fill it in or remove the row", cell);
    else if (hd_csv_number(cell, '.', &value) || hd_csv_number(cell, ',', &value))
        hd_error_set(err, "'%.60s' is %s; write all numbers alike, as 1234.5", cell,
                     fabs(value) > 1e38 ? "too large" : "ambiguous");
    else
        hd_error_set(err, "'%.60s' is not a number; correct it%s", cell,
                     column == t->label ? "" : ", or say if this is the label column");
    if (t->names)
        hd_error_prefix(err, "line %" PRId64 ", column %zu ('%.60s')", line, column + 1, t->names[column]);
    else
        hd_error_prefix(err, "line %" PRId64 ", column %zu", line, column + 1);
    return HD_E_FORMAT;
}

static hd_status add_row(table *t, hd_error **err) {
    const hd_csv *csv = &t->csv;
    if (csv->count > t->width)
        return hd_fail(err, HD_E_FORMAT, "line %" PRId64 " has %zu cells where the others have %zu; correct it",
                       csv->line, csv->count, t->width);
    for (size_t i = 0; i < t->feature_count; i++) {
        const char *cell = hd_csv_cell(csv, t->features[i]);
        double value;
        if (!read_number(csv, cell, &value) || (t->dtype == HD_FLOAT32 && isinf((float)value)))
            return fail_cell(t, csv->line, t->features[i], cell, err);
        hd_buffer_append(&t->values, t->dtype == HD_FLOAT32 ? (void *)&(float){(float)value} : &value,
                         hd_dtype_size(t->dtype));
    }
    const char *label = hd_csv_cell(csv, t->label);
    if (t->wants_labels && hd_is_one_of(label, missing_marks))
        return fail_cell(t, csv->line, t->label, label, err);
    if (t->values.failed || !HD_RESERVE(t->labels, t->label_capacity, t->rows + 1) ||
        !HD_RESERVE(t->lines, t->line_capacity, t->rows + 1) || !(label = hd_arena_strdup(&t->arena, label)))
        return hd_fail_memory(err);
    t->labels[t->rows] = label;
    t->lines[t->rows++] = csv->line;
    return HD_OK;
}

/* Tables that were joined repeat their header. */
static bool is_no_sample(const table *t) {
    bool repeats = t->names != NULL;
    for (size_t column = 0; repeats && column < t->width; column++)
        repeats = strcmp(hd_csv_cell(&t->csv, column), t->names[column]) == 0;
    return repeats || (t->csv.count < t->width && hd_csv_cell(&t->csv, 0)[0] == '#');
}

static hd_status read_rows(table *t, const hd_data_request *request, hd_error **err) {
    HD_TRY(find_header(t, err));
    t->label = t->width;
    if (!lacks_label(t, request))
        HD_TRY(choose_label(t, request, err));
    if (!(t->features = hd_arena_alloc(&t->arena, t->width, sizeof *t->features)))
        return hd_fail_memory(err);
    if (!recall_features(t, request)) {
        choose_features(t, request);
        leave_out_text(t, request);
    }
    HD_TRY(note_columns(t, request->noted, err));
    while (t->csv.count > 0) {
        if (!is_no_sample(t))
            HD_TRY(add_row(t, err));
        HD_TRY(hd_csv_next(&t->csv, err));
    }
    return HD_OK;
}

static hd_status read_class_names(const table *t, hd_dataset *dataset, const hd_data_request *request,
                                  hd_tensor **targets, hd_error **err) {
    size_t like_first = 0;
    for (size_t row = 0; row < t->rows; row++)
        like_first += strcmp(t->labels[row], t->labels[0]) == 0;
    if (!t->names && like_first == 1 && t->rows > 10)
        hd_warn(request->context,
                "%s: only the first row has the class '%s'; if it is a header, call that column 'label'",
                request->path, t->labels[0]);
    hd_names index = {0};
    hd_status status = hd_settle_classes(dataset, request, t->labels, t->rows, &index, err);
    if (status == HD_OK)
        status = hd_tensor_empty(&HD_TYPE(HD_INT64, (int64_t)t->rows), targets, err);
    for (size_t row = 0; status == HD_OK && row < t->rows; row++)
        hd_set_integer(&(*targets)->view, (int64_t)row, hd_names_find(&index, t->labels[row]));
    hd_names_free(&index);
    return status;
}

/* Such as "$1,200" or "12.5 %". */
static bool is_amount(const char *cell) {
    return strpbrk(cell, "0123456789") && cell[strspn(cell, "0123456789+-., %$\u20ac\u00a3\u00a5")] == '\0' &&
           strpbrk(cell, "%$\u20ac\u00a3\u00a5");
}

/* Numbers may name some of a model's classes, such as "1" and "2" beside "3+". */
static hd_status all_name_classes(const table *t, const hd_dataset_options *options, bool *all,
                                  hd_error **err) {
    hd_names index = {0};
    hd_status status = hd_index_classes(options->class_names, options->class_count, &index, err);
    *all = options->targets != HD_TARGETS_VALUES;
    for (size_t row = 0; row < t->rows && *all; row++)
        *all = hd_names_find(&index, t->labels[row]) >= 0;
    hd_names_free(&index);
    return status;
}

/* A few words among numbers are mistakes, unless the column is said to hold classes. */
static hd_status read_labels(const table *t, hd_dataset *dataset, const hd_data_request *request,
                             hd_tensor **targets, hd_error **err) {
    const hd_dataset_options *options = &request->options;
    size_t words = 0, first_word = 0;
    double value;
    for (size_t row = 0; row < t->rows; row++)
        if (!hd_csv_number(t->labels[row], t->csv.decimal, &value) && words++ == 0)
            first_word = row;
    bool said = options->targets == HD_TARGETS_CLASSES || options->class_count > 0;
    bool seem_names = 2 * words > t->rows && !is_amount(t->labels[first_word]);
    bool are_known;
    HD_TRY(all_name_classes(t, options, &are_known, err));
    if (are_known || (words > 0 && (said || (seem_names && options->targets == HD_TARGETS_AUTO))))
        return read_class_names(t, dataset, request, targets, err);
    if (words > 0)
        return fail_cell(t, t->lines[first_word], t->label, t->labels[first_word], err);
    HD_TRY(hd_tensor_empty(&HD_TYPE(HD_FLOAT64, (int64_t)t->rows), targets, err));
    for (size_t row = 0; row < t->rows; row++)
        if (hd_csv_number(t->labels[row], t->csv.decimal, &value))
            hd_set_real(&(*targets)->view, (int64_t)row, value);
    return HD_OK;
}

static hd_status read_table(table *t, hd_dataset *dataset, const hd_data_request *request, hd_arrays *arrays,
                            hd_error **err) {
    HD_TRY(read_rows(t, request, err));
    if (t->rows == 0 || t->feature_count == 0)
        return hd_fail(err, HD_E_FORMAT, "the table has no features; add columns of numbers");
    int64_t dims[] = {(int64_t)t->rows, (int64_t)t->feature_count};
    HD_TRY(hd_tensor_wrap(t->dtype, dims, 2, t->values.data, hd_free, t->values.data, arrays->samples, err));
    t->values = (hd_buffer){0};
    if (t->wants_labels)
        HD_TRY(read_labels(t, dataset, request, arrays->targets, err));
    return hd_open_arrays(dataset, request, arrays, err);
}

hd_status hd_open_table(hd_dataset *dataset, const hd_data_request *request, const char *text, hd_error **err) {
    dataset->kind = "csv";
    table t = {.wants_labels = !dataset->samples_are_targets,
               .dtype = request->wanted.dtype == HD_FLOAT32 ? HD_FLOAT32 : HD_FLOAT64};
    hd_arrays arrays = {0};
    hd_status status = hd_csv_open(&t.csv, text, err);
    if (status == HD_OK)
        status = read_table(&t, dataset, request, &arrays, err);
    hd_tensor_release(arrays.samples[0]);
    hd_tensor_release(arrays.targets[0]);
    hd_csv_close(&t.csv);
    hd_buffer_free(&t.values);
    hd_names_free(&t.places);
    hd_arena_free(&t.arena);
    hd_free(t.labels);
    hd_free(t.lines);
    return status;
}
