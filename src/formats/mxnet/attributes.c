/* Attributes, all of which are text in the manner of Python. */
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "base/words.h"
#include "formats/mxnet/params.h"
#include "formats/mxnet/site.h"

static const double LARGEST = 0x1p40;

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t");
}

bool hd_mx_parse_numbers(const char *text, double values[], size_t room, size_t *count) {
    text = skip_spaces(text);
    const char *closing = *text == '(' ? ")" : *text == '[' ? "]" : "";
    text = skip_spaces(text + strlen(closing));
    for (*count = 0; *text && *text != *closing; ++*count) {
        char *end = (char *)text + strlen("None");
        if (*count == room)
            return false;
        values[*count] = hd_starts_with(text, "None") ? NAN : hd_parse_double(text, &end);
        if (end == text)
            return false;
        text = skip_spaces(end + (*end == 'L')); /* Python 2's long integers */
        if (*text != ',' && *text != *closing)
            return false;
        text = skip_spaces(text + (*text == ','));
    }
    return *text == *closing && !*skip_spaces(text + strlen(closing));
}

static void refuse(const hd_mx_site *s, const char *key, const char *wanted) {
    const char *text = hd_mx_attr(s->node, key);
    if (text)
        hd_b_fail(s->b, HD_E_FORMAT, "its %s is '%.80s', but must be %s", key, text, wanted);
    else
        hd_b_fail(s->b, HD_E_FORMAT, "it lacks the attribute %s, which must be %s", key, wanted);
}

static bool is_whole(double value) {
    return value == floor(value) && fabs(value) <= LARGEST;
}

static bool read_number(const char *text, double *value) {
    size_t count;
    return text && hd_mx_parse_numbers(text, value, 1, &count) && count == 1;
}

int64_t hd_mx_int(const hd_mx_site *s, const char *key, int64_t fallback) {
    const char *text = hd_mx_attr(s->node, key);
    double value;
    if (!text && fallback != HD_MX_REQUIRED)
        return fallback;
    if (read_number(text, &value) && is_whole(value))
        return (int64_t)value;
    refuse(s, key, "a whole number");
    return 1;
}

int64_t hd_mx_count(const hd_mx_site *s, const char *key, int64_t fallback) {
    int64_t value = hd_mx_int(s, key, fallback);
    if (value >= 1 && value <= INT32_MAX)
        return value;
    refuse(s, key, "a count of 1 or more");
    return 1;
}

double hd_mx_real(const hd_mx_site *s, const char *key, double fallback) {
    const char *text = hd_mx_attr(s->node, key);
    double value;
    if (!text && !isnan(fallback))
        return fallback;
    if (text && hd_mx_word_index("False True", text) >= 0)
        return *text == 'T';
    if (read_number(text, &value))
        return value;
    refuse(s, key, "a number");
    return 1;
}

bool hd_mx_flag(const hd_mx_site *s, const char *key, bool fallback) {
    const char *text = hd_mx_attr(s->node, key);
    if (!text)
        return fallback;
    bool is_true;
    if (!hd_parse_truth(text, &is_true))
        refuse(s, key, "True or False");
    return is_true;
}

int hd_mx_choice(const hd_mx_site *s, const char *key, const char *words, const char *fallback) {
    const char *text = hd_mx_attr(s->node, key);
    int index = hd_mx_word_index(words, text ? text : fallback ? fallback : "");
    if (index >= 0)
        return index;
    char wanted[200];
    snprintf(wanted, sizeof wanted, "one of: %s", words);
    refuse(s, key, wanted);
    return 0;
}

static hd_mx_tuple read_ints(const hd_mx_site *s, const char *key, bool takes_none) {
    const char *text = hd_mx_attr(s->node, key);
    hd_mx_tuple tuple = {0};
    double values[HD_COUNT(tuple.at)];
    size_t count = 0;
    bool is_valid = !text || hd_mx_parse_numbers(text, values, HD_COUNT(values), &count);
    for (size_t i = 0; is_valid && i < count; i++) {
        is_valid = isnan(values[i]) ? takes_none : is_whole(values[i]);
        tuple.at[tuple.count++] = is_whole(values[i]) ? (int64_t)values[i] : HD_MX_NONE;
    }
    if (!is_valid)
        refuse(s, key, "a short tuple of whole numbers");
    return is_valid ? tuple : (hd_mx_tuple){0};
}

hd_mx_tuple hd_mx_ints(const hd_mx_site *s, const char *key) {
    return read_ints(s, key, false);
}

hd_mx_tuple hd_mx_ints_or_none(const hd_mx_site *s, const char *key) {
    return read_ints(s, key, true);
}

hd_mx_tuple hd_mx_each(const hd_mx_site *s, const char *key, int count, int64_t least, int64_t fallback) {
    hd_mx_tuple tuple = hd_mx_ints(s, key);
    bool is_absent = tuple.count == 0 && fallback != HD_MX_REQUIRED, is_valid = tuple.count == count;
    for (int i = 0; i < tuple.count; i++)
        is_valid &= tuple.at[i] >= least && tuple.at[i] <= INT32_MAX;
    if (!is_absent && !is_valid) {
        char wanted[80];
        snprintf(wanted, sizeof wanted, "%d numbers of %" PRId64 " or more", count, least);
        refuse(s, key, wanted);
    }
    for (tuple.count = 0; tuple.count < count; tuple.count++)
        if (!is_valid)
            tuple.at[tuple.count] = is_absent ? fallback : 1;
    return tuple;
}

size_t hd_mx_reals(const hd_mx_site *s, const char *key, const char *fallback, double values[], size_t room) {
    const char *text = hd_mx_attr(s->node, key);
    size_t count;
    if (hd_mx_parse_numbers(text ? text : fallback, values, room, &count) && count > 0)
        return count;
    refuse(s, key, "a short tuple of numbers");
    return 0;
}

hd_dtype hd_mx_dtype(const hd_mx_site *s, const char *key, hd_dtype fallback) {
    const char *text = hd_mx_attr(s->node, key);
    double code = 0;
    hd_dtype dtype = !text ? fallback : HD_NO_DTYPE;
    if (read_number(text, &code) && is_whole(code))
        dtype = code < 0 ? fallback : hd_mxnet_dtype((int64_t)code);
    for (int i = 0; text && hd_mxnet_dtype(i) != HD_NO_DTYPE; i++)
        if (strcmp(text, hd_dtype_name(hd_mxnet_dtype(i))) == 0)
            dtype = hd_mxnet_dtype(i);
    if (dtype == HD_NO_DTYPE)
        refuse(s, key, "an element type, such as float32");
    return dtype == HD_NO_DTYPE || dtype == HD_FLOAT16 || dtype == HD_BFLOAT16 ? HD_FLOAT32 : dtype;
}

int hd_mx_axis_in(const hd_mx_site *s, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    hd_b_fail(s->b, HD_E_SHAPE, "its input is %s, which has no axis %" PRId64, hd_shape_text(&s->from).text,
              axis);
    return 0;
}

int hd_mx_axis(const hd_mx_site *s, const char *key, int64_t fallback) {
    return hd_mx_axis_in(s, hd_mx_int(s, key, fallback), s->from.rank);
}
