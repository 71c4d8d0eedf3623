#include "sim/selector.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/limit.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define SIGNS "+*/[]():,."
enum { MOST_DIGITS = 18, BYTES_A_PORT = 64 }; /* a longer identifier counts for several */

typedef struct parser {
    const char *start, *at;
    uint64_t depth;
    hd_error **err;
} parser;

const char *hd_selection_next(const char *id) {
    return id + strlen(id) + 1;
}

static hd_status expected(const parser *p, const char *what) {
    return hd_fail(p->err, HD_E_FORMAT, "at character %td it needs %s", p->at - p->start + 1, what);
}

/* Before this much more is added. */
static hd_status check_room(const parser *p, const hd_selection *to, double ids, double bytes) {
    double ports = fmax((double)to->count + ids, ((double)to->text.size + bytes) / BYTES_A_PORT);
    return hd_limit_check(HD_LIMIT_PORTS, (uint64_t)fmin(ports, 0x1p62), "it lists too many ports", p->err);
}

static hd_status end_id(const parser *p, hd_selection *to) {
    hd_buffer_append(&to->text, "", 1);
    to->count++;
    return to->text.failed ? hd_fail_memory(p->err) : HD_OK;
}

static bool skip(parser *p, const char *sign) {
    bool found = hd_starts_with(p->at, sign);
    p->at += found ? strlen(sign) : 0;
    return found;
}

static bool at_digit(const parser *p) {
    return *p->at >= '0' && *p->at <= '9';
}

static hd_status parse_integer(parser *p, int64_t *out) {
    if (!at_digit(p) || strspn(p->at + strspn(p->at, "0"), DIGITS) > MOST_DIGITS)
        return expected(p, "a whole number of at most 18 digits");
    for (*out = 0; at_digit(p); p->at++)
        *out = *out * 10 + (*p->at - '0');
    return HD_OK;
}

static hd_status add_integer(const parser *p, int64_t value, const char *suffix, hd_selection *to) {
    hd_buffer_printf(&to->text, "/%" PRId64 "%s", value, suffix);
    return end_id(p, to);
}

static hd_status parse_word(parser *p, bool is_integer, hd_selection *to) {
    if (is_integer) {
        int64_t value;
        HD_TRY(parse_integer(p, &value));
        return add_integer(p, value, "", to);
    }
    size_t length = strcspn(p->at, SIGNS);
    if (length == 0 || at_digit(p))
        return expected(p, "a name, which does not begin with a digit");
    hd_buffer_append(&to->text, "/", 1);
    hd_buffer_append(&to->text, p->at, length);
    p->at += length;
    return end_id(p, to);
}

static hd_status check_after_comma(const parser *p) {
    return *p->at == ' ' ? expected(p, "no space, since it follows a comma") : HD_OK;
}

static hd_status parse_brackets(parser *p, hd_selection *to) {
    if (p->at[strspn(p->at, DIGITS)] == ':') {
        int64_t first = 0, end = 0;
        HD_TRY(at_digit(p) ? parse_integer(p, &first) : HD_OK);
        p->at++;
        HD_TRY(*p->at == ']' ? add_integer(p, first, ":", to) : parse_integer(p, &end));
        HD_TRY(check_room(p, to, (double)(end - first), 0));
        for (; first < end; first++)
            HD_TRY(add_integer(p, first, "", to));
    } else {
        bool integers = at_digit(p);
        HD_TRY(parse_word(p, integers, to));
        while (skip(p, ",")) {
            HD_TRY(check_after_comma(p));
            HD_TRY(parse_word(p, integers, to));
        }
    }
    return skip(p, "]") ? HD_OK : expected(p, "']'");
}

static hd_status parse_level(parser *p, hd_selection *to) {
    if (skip(p, "/[") || skip(p, "["))
        return parse_brackets(p, to);
    if (!skip(p, "/"))
        return expected(p, "'/', '[' or '('");
    if (!skip(p, "*"))
        return parse_word(p, at_digit(p), to);
    hd_buffer_append(&to->text, "/*", 2);
    return end_id(p, to);
}

static hd_status add_joined(const parser *p, const char *left, const char *right, hd_selection *to) {
    hd_buffer_append(&to->text, left, strlen(left));
    hd_buffer_append(&to->text, right, strlen(right));
    return end_id(p, to);
}

static hd_status join(const parser *p, const hd_selection *left, const hd_selection *right, bool pairwise,
                      hd_selection *to) {
    if (pairwise && left->count != right->count)
        return hd_fail(p->err, HD_E_FORMAT,
                       "'.+' has %" PRId64 " on its left and %" PRId64 " on its right; they must be as many",
                       left->count, right->count);
    double lefts = pairwise ? 1 : (double)left->count, rights = pairwise ? 1 : (double)right->count;
    HD_TRY(check_room(p, to, (double)left->count * rights,
                      (double)left->text.size * rights + (double)right->text.size * lefts));
    const char *a = left->text.data, *b = right->text.data;
    for (int64_t i = 0; i < left->count; i++, a = hd_selection_next(a)) {
        b = pairwise ? b : right->text.data;
        for (int64_t j = 0; j < (pairwise ? 1 : right->count); j++, b = hd_selection_next(b))
            HD_TRY(add_joined(p, a, b, to));
    }
    return HD_OK;
}

static hd_status parse_list(parser *p, hd_selection *to);

/* Levels side by side, perhaps after a parenthesis. `product` is empty at first. */
static hd_status parse_product(parser *p, hd_selection *product) {
    if (skip(p, "(")) {
        HD_TRY(parse_list(p, product));
        HD_TRY(skip(p, ")") ? HD_OK : expected(p, "')'"));
    } else {
        HD_TRY(parse_level(p, product));
    }
    for (const char *next; next = p->at + (*p->at == '+'), *next == '/' || *next == '[';) {
        hd_selection level = {0}, longer = {0};
        p->at = next;
        hd_status status = parse_level(p, &level);
        if (status == HD_OK)
            status = join(p, product, &level, false, &longer);
        hd_buffer_free(&level.text);
        hd_buffer_free(&product->text);
        *product = longer;
        HD_TRY(status);
    }
    return HD_OK;
}

/* The operators group to the right, so a join takes all the rest as its operand. */
static hd_status parse_term(parser *p, hd_selection *left, hd_selection *right, hd_selection *to) {
    HD_TRY(parse_product(p, left));
    bool pairwise = skip(p, ".+");
    if (pairwise || skip(p, "+"))
        HD_TRY(parse_list(p, right));
    else
        HD_TRY(end_id(p, right));
    return join(p, left, right, pairwise, to);
}

static hd_status parse_list(parser *p, hd_selection *to) {
    HD_TRY(hd_limit_check(HD_LIMIT_NESTING, ++p->depth, "it is nested too deeply", p->err));
    for (bool more = true; more;) {
        hd_selection left = {0}, right = {0};
        hd_status status = parse_term(p, &left, &right, to);
        hd_buffer_free(&left.text);
        hd_buffer_free(&right.text);
        HD_TRY(status);
        more = skip(p, ",");
        HD_TRY(more ? check_after_comma(p) : HD_OK);
    }
    p->depth--;
    return HD_OK;
}

hd_status hd_select(const char *selector, hd_selection *into, hd_error **err) {
    parser p = {selector, selector, 0, err};
    hd_status status = *selector ? parse_list(&p, into) : HD_OK;
    if (status == HD_OK && *p.at)
        status = expected(&p, "an operator, or its end");
    return hd_error_within(err, status, "the selector '%s' is bad", selector);
}

bool hd_is_open_id(const char *id) {
    return strpbrk(id, "*:") != NULL;
}

bool hd_id_matches(const char *open, const char *id) {
    while (*open++ == '/') {
        if (*id++ != '/')
            return false;
        size_t wanted = strcspn(open, "/"), length = strcspn(id, "/");
        if (strcmp(open, "*") == 0)
            return true;
        if (wanted > 0 && open[wanted - 1] == ':'
                ? strspn(id, DIGITS) != length || strtoll(id, NULL, 10) < strtoll(open, NULL, 10)
                : *open != '*' && (wanted != length || strncmp(open, id, length) != 0))
            return false;
        open += wanted, id += length;
    }
    return *id == '\0';
}

void hd_append_level(hd_buffer *id, const char *level) {
    /* A column of integers that has gaps is often saved as 2.0. */
    size_t digits = strspn(level, DIGITS);
    if (digits > 0 && digits <= MOST_DIGITS && (!level[digits] || strcmp(level + digits, ".0") == 0))
        hd_buffer_printf(id, "/%lld", strtoll(level, NULL, 10));
    else
        hd_buffer_printf(id, "/%s", level);
}
