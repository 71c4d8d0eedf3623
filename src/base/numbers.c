#include "base/numbers.h"

#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

static locale_t opened;

static void open_c_locale(void) {
    opened = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

static locale_t c_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_c_locale);
    return opened;
}

int hd_vformat(char *text, size_t size, const char *format, va_list arguments) {
    locale_t hosts = uselocale(c_locale()); /* of this thread alone */
    int length = vsnprintf(text, size, format, arguments);
    uselocale(hosts);
    return length;
}

int hd_format(char *text, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = hd_vformat(text, size, format, arguments);
    va_end(arguments);
    return length;
}

double hd_parse_double(const char *text, char **end) {
    locale_t locale = c_locale();
    return locale ? strtod_l(text, end, locale) : strtod(text, end);
}

double hd_parse_either_mark(const char *text, char **end) {
    double number = hd_parse_double(text, end);
    if (**end != ',')
        return number;
    char copy[64], *stop;
    size_t start = strspn(text, " \t+-"), whole = strspn(text + start, DIGITS), comma = start + whole;
    size_t fraction = strspn(*end + 1, DIGITS), length = comma + 1 + strspn(*end + 1, DIGITS "eE+-");
    bool may_group = whole <= 3 && text[start] != '0' && fraction == 3 && length == comma + 4;
    if (text + comma != *end || fraction == 0 || may_group || length >= sizeof copy)
        return number;
    memcpy(copy, text, length);
    copy[comma] = '.';
    copy[length] = '\0';
    number = hd_parse_double(copy, &stop);
    *end += stop - (copy + comma);
    return number;
}
