#include "formats/csv/csv.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"

enum { SAMPLE_ROWS = 64, LONGEST_NUMBER = 400 };

#define NO_BREAK_SPACE "\xc2\xa0"
#define NARROW_SPACE "\xe2\x80\xaf"
#define MINUS_SIGN "\xe2\x88\x92"

static size_t prefix(const char *text, const char *start) {
    size_t length = strlen(start);
    return text[0] == start[0] && strncmp(text, start, length) == 0 ? length : 0;
}

static const char *skip_blanks(const char *at, char separator) {
    for (;;) {
        size_t length = *at == ' ' || (*at == '\t' && separator != '\t') ? 1 : prefix(at, NO_BREAK_SPACE);
        if (length == 0)
            return at;
        at += length;
    }
}

static void trim_end(hd_buffer *cells, size_t start) {
    while (cells->size > start) {
        const char *end = cells->data + cells->size;
        if (end[-1] == ' ' || end[-1] == '\t')
            cells->size--;
        else if (cells->size - start >= 2 && prefix(end - 2, NO_BREAK_SPACE))
            cells->size -= 2;
        else
            break;
    }
}

/* Gives what follows the closing quote, or NULL if there is none. */
static const char *read_quoted(hd_csv *csv, const char *at) {
    for (at = skip_blanks(at + 1, 0); *at != '"' || at[1] == '"'; at += *at == '"' ? 2 : 1) {
        if (!*at)
            return NULL;
        csv->next.line += *at == '\n';
        hd_buffer_append(&csv->cells, at, 1);
    }
    return at + 1;
}

static hd_status read_row(hd_csv *csv, hd_error **err) {
    const char ends[] = {'\n', csv->separator, csv->separator == ' ' ? '\t' : '\0', '\0'}, *at = csv->next.text;
    csv->line = csv->next.line++;
    csv->cells.size = 0;
    for (size_t column = 0;; column++, at++) {
        size_t start = csv->cells.size;
        at = skip_blanks(at, csv->separator);
        int64_t line = csv->next.line;
        /* A stray quote would take in the rows up to the next cell that opens one. */
        if (*at == '"' && (!(at = read_quoted(csv, at)) || (csv->next.line > line && !strchr(ends, *at) &&
                                                            !strchr(ends, *skip_blanks(at, csv->separator)))))
            return hd_fail(err, HD_E_FORMAT, "line %" PRId64 ", column %zu: a quote is never closed; close it",
                           csv->line, column + 1);
        size_t length = strcspn(at, ends);
        hd_buffer_append(&csv->cells, at, length);
        at += length;
        trim_end(&csv->cells, start);
        if (csv->cells.size > start)
            csv->count = column + 1;
        hd_buffer_append(&csv->cells, "", 1);
        if (csv->cells.failed || !HD_RESERVE(csv->starts, csv->capacity, column + 1))
            return hd_fail_memory(err);
        csv->starts[column] = start;
        if (*at == '\n' || !*at)
            break;
    }
    csv->next.text = at + (*at == '\n');
    return HD_OK;
}

hd_status hd_csv_next(hd_csv *csv, hd_error **err) {
    csv->count = 0;
    while (csv->count == 0 && *csv->next.text)
        HD_TRY(read_row(csv, err));
    return HD_OK;
}

const char *hd_csv_cell(const hd_csv *csv, size_t column) {
    return column < csv->count ? csv->cells.data + csv->starts[column] : "";
}

void hd_csv_close(hd_csv *csv) {
    hd_buffer_free(&csv->cells);
    hd_free(csv->starts);
    *csv = (hd_csv){0};
}

static size_t count_digits(const char *text) {
    size_t count = 0;
    while (text[count] >= '0' && text[count] <= '9')
        count++;
    return count;
}

static size_t group_mark(const char *at, char decimal) {
    if (*at == (decimal == '.' ? ',' : '.') || *at == ' ' || *at == '\'')
        return 1;
    return prefix(at, NO_BREAK_SPACE) + prefix(at, NARROW_SPACE);
}

/* Rewrites a number as C writes it. */
static bool to_plain(const char *at, char decimal, char *plain) {
    size_t sign = *at == '-' || *at == '+' ? 1 : prefix(at, MINUS_SIGN);
    *plain++ = sign && *at != '+' ? '-' : '+';
    at += sign;
    size_t digits = count_digits(at);
    bool may_group = digits >= 1 && digits <= 3 && *at != '0';
    plain = mempcpy(plain, at, digits);
    at += digits;
    for (size_t mark; may_group && (mark = group_mark(at, decimal)) && count_digits(at + mark) == 3;
         at += mark + 3)
        plain = mempcpy(plain, at + mark, 3);
    if (*at == decimal) {
        size_t fraction = count_digits(++at);
        *plain++ = '.';
        plain = mempcpy(plain, at, fraction);
        at += fraction;
        digits += fraction;
    }
    memcpy(plain, at, strlen(at) + 1);
    return digits > 0 && (!*at || *at == 'e' || *at == 'E');
}

bool hd_csv_number(const char *cell, char decimal, double *value) {
    if (!decimal)
        return !strchr(cell, ',') && hd_csv_number(cell, '.', value);
    char plain[LONGEST_NUMBER + 2], *end;
    if (strlen(cell) > LONGEST_NUMBER || !to_plain(cell, decimal, plain))
        return false;
    *value = hd_parse_double(plain, &end);
    return !*end && isfinite(*value);
}

hd_status hd_csv_usual_width(hd_csv *csv, size_t *width, size_t *rows, hd_error **err) {
    hd_csv_place start = csv->next;
    size_t widths[SAMPLE_ROWS], count = 0;
    hd_status status = HD_OK;
    while (count < SAMPLE_ROWS && (status = hd_csv_next(csv, NULL)) == HD_OK && csv->count > 0)
        widths[count++] = csv->count;
    csv->next = start;
    *width = *rows = 0;
    for (size_t i = 0; i < count; i++) {
        size_t alike = 0;
        for (size_t j = 0; j < count; j++)
            alike += widths[j] == widths[i];
        if (widths[i] > 1 && (alike > *rows || (alike == *rows && widths[i] > *width))) {
            *width = widths[i];
            *rows = alike;
        }
    }
    return status == HD_E_MEMORY ? hd_fail_memory(err) : HD_OK; /* the real reading reports an open quote */
}

typedef struct numbers_seen {
    bool any;
    size_t rows; /* of nothing but numbers, with no blanks in them */
} numbers_seen;

/* In the next few dozen rows. Does not move. */
static hd_status look_for_numbers(hd_csv *csv, numbers_seen *seen, hd_error **err) {
    hd_csv_place start = csv->next;
    hd_status status = HD_OK;
    *seen = (numbers_seen){0};
    for (int row = 0; row < SAMPLE_ROWS && (status = hd_csv_next(csv, NULL)) == HD_OK && csv->count > 0;
         row++) {
        bool are_all_plain = true;
        for (size_t column = 0; column < csv->count; column++) {
            const char *cell = hd_csv_cell(csv, column);
            double value;
            bool is_number = hd_csv_number(cell, '.', &value) || hd_csv_number(cell, ',', &value);
            seen->any |= is_number;
            are_all_plain &= is_number && !strchr(cell, ' ');
        }
        seen->rows += are_all_plain;
    }
    csv->next = start;
    return status == HD_E_MEMORY ? hd_fail_memory(err) : HD_OK;
}

/* Commas and spaces also occur inside cells, so they must split clearly more rows alike to be chosen. One more
 * row, the header, is enough if they alone bring out numbers. Blanks beat commas that are decimal ones. */
static hd_status find_separator(hd_csv *csv, hd_error **err) {
    const char *at = csv->next.text;
    if (strncasecmp(at, "sep=", 4) == 0 && at[4] && at[4] != '\n' && at[5] == '\n') { /* Excel's hint */
        *csv = (hd_csv){.next = {at + 6, 2}, .separator = at[4]};
        return HD_OK;
    }
    char best = ',';
    size_t best_rows = 0;
    numbers_seen best_numbers = {0}, numbers;
    for (const char *candidate = "\t;|, "; *candidate; candidate++) {
        size_t width, rows;
        csv->separator = *candidate;
        HD_TRY(hd_csv_usual_width(csv, &width, &rows, err));
        HD_TRY(look_for_numbers(csv, &numbers, err));
        bool has_decimal_commas =
            *candidate == ' ' && best == ',' && rows >= best_rows && numbers.rows > best_numbers.rows;
        if (2 * rows > 3 * best_rows || (rows > best_rows && numbers.any && !best_numbers.any) ||
            (rows > 0 && has_decimal_commas)) {
            best_numbers = numbers;
            best = *candidate;
            best_rows = rows;
        }
    }
    csv->separator = best;
    return HD_OK;
}

/* "1,234" and "1.234" can be read either way, so the cells that cannot decide it for the whole table. */
static hd_status find_decimal_mark(hd_csv *csv, hd_error **err) {
    hd_csv_place start = csv->next;
    int64_t for_point = 0, for_comma = 0, open_commas = 0;
    bool has_commas = strchr(start.text, csv->separator == ',' ? '"' : ',') != NULL;
    while (has_commas && *csv->next.text) {
        HD_TRY(hd_csv_next(csv, err));
        for (size_t column = 0; column < csv->count; column++) {
            const char *cell = hd_csv_cell(csv, column);
            double value;
            if (!strpbrk(cell, ".,"))
                continue;
            bool by_point = hd_csv_number(cell, '.', &value), by_comma = hd_csv_number(cell, ',', &value);
            for_point += by_point && !by_comma;
            for_comma += by_comma && !by_point;
            open_commas += by_point && by_comma && strchr(cell, ',');
        }
    }
    csv->next = start;
    if (for_point + for_comma > 0)
        csv->decimal = for_comma > for_point ? ',' : '.';
    else if (open_commas > 0 && csv->separator == ';') /* which is why it has semicolons */
        csv->decimal = ',';
    return HD_OK;
}

hd_status hd_csv_open(hd_csv *csv, const char *text, hd_error **err) {
    *csv = (hd_csv){.next = {text, 1}};
    HD_TRY(find_separator(csv, err));
    return find_decimal_mark(csv, err);
}
