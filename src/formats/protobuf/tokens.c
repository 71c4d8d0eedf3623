#include "formats/protobuf/tokens.h"

#include <string.h>

#include "formats/text/text.h"

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
    return c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static bool is_among(char c, const char *set) {
    return c != '\0' && strchr(set, c);
}

/* Columns count characters, not the bytes of their UTF-8. */
static char take(hd_tokens *t) {
    char c = *t->at++;
    t->lines_passed += c == '\n';
    t->columns_passed = c == '\n' ? 0 : t->columns_passed + ((c & 0xc0) != 0x80);
    return c;
}

static void keep(hd_tokens *t, char c) {
    hd_buffer_append(&t->text, &c, 1);
}

static void skip_blanks(hd_tokens *t) {
    for (bool in_comment = false; *t->at; take(t)) {
        in_comment = *t->at == '#' || (in_comment && *t->at != '\n');
        if (!in_comment && !is_among(*t->at, " \t\r\n\v\f"))
            return;
    }
}

/* Up to `most` digits. False if there are fewer than `least`. */
static bool take_digits(hd_tokens *t, uint32_t base, int least, int most, uint32_t *value) {
    int count = 0;
    for (*value = 0; count < most; count++, take(t)) {
        char c = *t->at;
        uint32_t digit = is_digit(c)    ? (uint32_t)(c - '0')
                         : is_letter(c) ? (uint32_t)((c | 0x20) - 'a' + 10)
                                        : base;
        if (digit >= base)
            break;
        *value = *value * base + digit;
    }
    return count >= least;
}

/* What follows a backslash. */
static bool read_escape(hd_tokens *t) {
    static const char letters[] = "abfnrtv\\?'\"", meanings[] = "\a\b\f\n\r\t\v\\?'\"";
    uint32_t code;
    if (is_among(*t->at, letters)) {
        keep(t, meanings[strchr(letters, take(t)) - letters]);
        return true;
    }
    if (is_among(*t->at, "uU")) {
        int digits = take(t) == 'u' ? 4 : 8;
        if (!take_digits(t, 16, digits, digits, &code) || code > 0x10ffff)
            return false;
        hd_append_code_point(&t->text, code);
        return true;
    }
    bool hexadecimal = is_among(*t->at, "xX");
    if (hexadecimal)
        take(t);
    if (!take_digits(t, hexadecimal ? 16 : 8, 1, hexadecimal ? 2 : 3, &code))
        return false;
    keep(t, (char)code);
    return true;
}

static hd_status read_strings(hd_tokens *t) {
    for (; is_among(*t->at, "\"'"); skip_blanks(t)) {
        for (char quote = take(t); *t->at != quote;) {
            if (*t->at == '\0' || *t->at == '\n')
                return HD_FAIL_AT(t, "this text does not end on its line; close it with %c", quote);
            char c = take(t);
            if (c != '\\')
                keep(t, c);
            else if (!read_escape(t))
                return HD_FAIL_AT(t, "this text holds an unknown escape; write a backslash as %s", "\\\\");
        }
        take(t);
    }
    return HD_OK;
}

static void read_number(hd_tokens *t) {
    bool hexadecimal = t->at[0] == '0' && is_among(t->at[1], "xX");
    do
        keep(t, take(t));
    while (is_digit(*t->at) || is_letter(*t->at) || *t->at == '.' ||
           (!hexadecimal && is_among(*t->at, "+-") && is_among(t->at[-1], "eE")));
}

hd_status hd_next_token(hd_tokens *t) {
    skip_blanks(t);
    t->line = t->lines_passed + 1;
    t->column = t->columns_passed + 1;
    t->text.size = 0;
    if (!hd_buffer_reserve(&t->text, 1))
        return hd_fail_memory(t->err);
    t->text.data[0] = '\0';
    if (*t->at == '\0') {
        t->kind = HD_TOKEN_END;
    } else if (is_among(*t->at, "\"'")) {
        t->kind = HD_TOKEN_STRING;
        HD_TRY(read_strings(t));
    } else if (is_digit(*t->at) || (*t->at == '.' && is_digit(t->at[1]))) {
        t->kind = HD_TOKEN_NUMBER;
        read_number(t);
    } else if (is_letter(*t->at)) {
        t->kind = HD_TOKEN_WORD;
        while (is_letter(*t->at) || is_digit(*t->at))
            keep(t, take(t));
    } else {
        t->kind = HD_TOKEN_SYMBOL;
        do
            keep(t, take(t));
        while ((*t->at & 0xc0) == 0x80);
    }
    return t->text.failed ? hd_fail_memory(t->err) : HD_OK;
}
