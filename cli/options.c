#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common.h"
#include "ranks.h"
#include "suggestion.h"

struct common_flags common;

const option common_options[] = {
    {"threads", OPTION_INTEGER, &common.threads, "N", "threads to use (default: every core)", 1, 1024},
    {"device", OPTION_CHOICE, &common.device, "auto|cpu|cuda|opencl",
     .help = "where to compute (default: $HARDY_DEVICE, else auto)"},
    {"direct-convolution", OPTION_SWITCH, &common.direct_convolution,
     .help = "use no Winograd convolution: slower, with less rounding error"},
    {"limit", OPTION_LIST, &common.limit, "NAME=N",
     .help = "raise memory, unpacked, nesting, nodes, ports or pixels; N may end in K, M, G or T"},
    {"quiet", OPTION_SWITCH, &common.quiet, .help = "print no progress and no notes"},
    {"json", OPTION_SWITCH, &common.json, .help = "print the results as one JSON object"},
    {"help", OPTION_SWITCH, &common.help, .help = "print this help"},
    {0}};

static const command *current;

void usage_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(begin_failure(EXIT_USAGE), format, arguments);
    va_end(arguments);
    if (current)
        fprintf(stderr, "usage: %s\nSee 'hardy %s --help'.\n", current->usage, current->name);
    else
        fputs("See 'hardy --help'.\n", stderr);
    quit(EXIT_USAGE);
}

bool parse_integer(const char *text, int64_t *value) {
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !*end && errno == 0 && !isspace((unsigned char)text[0]);
}

bool parse_real(const char *text, double *value) {
    if (text[strspn(text, "0123456789+-.eE/")] != '\0')
        return false;
    char *end;
    errno = 0;
    *value = strtod(text, &end);
    if (end != text && *end == '/') {
        text = end + 1;
        *value /= strtod(text, &end);
    }
    return end != text && !*end && errno == 0 && isfinite(*value);
}

static const option *find_in(const option *options, suggestion *search) {
    for (; options && options->name; options++) {
        if (strcmp(options->name, search->typed) == 0)
            return options;
        consider(search, options->name);
    }
    return NULL;
}

static const option *find_option(const char *argument) {
    if (strcmp(argument, "-h") == 0)
        argument = "--help";
    int length = (int)strcspn(argument, "="), dashes = argument[1] == '-' ? 2 : 1;
    char name[64];
    snprintf(name, sizeof name, "%.*s", length - dashes, argument + dashes);
    suggestion search = {.typed = name};
    const option *found = find_in(common_options, &search);
    for (size_t i = 0; i < MOST_GROUPS && !found; i++)
        found = find_in(current->groups[i].options, &search);
    if (found && (dashes == 2 || current->takes_one_dash))
        return found;
    if (found || search.best)
        usage_error("unknown option '%.*s'; did you mean --%s?", length, argument,
                    found ? found->name : search.best);
    usage_error("unknown option '%.*s'", length, argument);
}

static void append(flag *list, const char *text) {
    list->items = need(realloc(list->items, (list->count + 1) * sizeof *list->items));
    list->items[list->count++] = text;
    list->given = true;
}

void split_at_commas(flag *list) {
    flag parts = {0};
    for (size_t i = 0; i < list->count; i++) {
        char *rest = lasting_text("%s", list->items[i]);
        for (char *part = strsep(&rest, ","); part; part = strsep(&rest, ","))
            append(&parts, part);
    }
    free(list->items);
    *list = parts;
}

static const char *choose(const option *known, const char *text) {
    suggestion search = {.typed = text};
    char *rest = lasting_text("%s", known->value);
    for (char *word = strsep(&rest, "|"); word; word = strsep(&rest, "|")) {
        if (strcasecmp(word, text) == 0)
            return word;
        consider(&search, word);
    }
    if (search.best)
        usage_error("--%s takes %s, not '%s'; did you mean %s?", known->name, known->value, text, search.best);
    usage_error("--%s takes %s, not '%s'", known->name, known->value, text);
}

static void set_number(const option *known, const char *text) {
    flag *target = known->flag;
    bool whole = known->kind != OPTION_REAL;
    bool valid = whole ? parse_integer(text, &target->integer) : parse_real(text, &target->real);
    double value = whole ? (double)target->integer : target->real;
    if (valid && value >= known->least && (known->most == 0 || value <= known->most))
        return;
    const char *kind = whole ? "a whole number" : "a number";
    if (known->most == 0)
        usage_error("--%s takes %s of %g or more, not '%s'", known->name, kind, known->least, text);
    usage_error("--%s takes %s from %g to %g, not '%s'", known->name, kind, known->least, known->most, text);
}

static bool parse_truth(const char *text, bool *value) {
    *value = strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
    return *value || strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0;
}

/* Returns whether it used the next argument, which may be NULL. */
static bool take_option(const char *argument, const char *next) {
    const option *known = find_option(argument);
    const char *equals = strchr(argument, '='), *text = equals ? equals + 1 : next;
    known->flag->given = true;
    if (known->kind == OPTION_SWITCH && equals &&
        !(current->takes_one_dash && parse_truth(text, &known->flag->given)))
        usage_error("--%s takes no value", known->name);
    int64_t number;
    if (known->kind == OPTION_SWITCH ||
        (known->kind == OPTION_MAYBE_INTEGER && !equals && !(next && parse_integer(next, &number))))
        return false;
    if (!text || !*text || (!equals && strncmp(text, "--", 2) == 0))
        usage_error("--%s needs a value: %s", known->name, known->value);
    known->flag->text = known->kind == OPTION_CHOICE ? choose(known, text) : text;
    if (known->kind == OPTION_LIST)
        append(known->flag, text);
    else if (known->kind != OPTION_TEXT && known->kind != OPTION_CHOICE && known->kind != OPTION_PAIRS)
        set_number(known, text);
    return !equals;
}

/* For an option whose first key has been taken. Further keys end at an option, a file or a last word. Returns
 * how many of the words it used. */
static int take_pairs(const option *known, int count, char *const words[]) {
    for (int used = 0;; known->flag->text = words[used++]) {
        const char *key = known->flag->text, *equals = strchr(key, '=');
        if (!equals && (used == count || strncmp(words[used], "--", 2) == 0))
            usage_error("--%s %s needs a value", known->name, key);
        append(known->flag, lasting_text("%.*s", (int)strcspn(key, "="), key));
        append(known->flag, equals ? equals + 1 : words[used++]);
        if (used == count || words[used][0] == '-' || access(words[used], F_OK) == 0 ||
            (!strchr(words[used], '=') && (used + 1 == count || strncmp(words[used + 1], "--", 2) == 0)))
            return used;
    }
}

static void set_limit(const char *text) {
    static const char units[] = "KMGT";
    char *number = lasting_text("%s", text), *name = strsep(&number, "=");
    char *last = number && *number ? number + strlen(number) - 1 : NULL;
    const char *unit = last ? strchr(units, toupper((unsigned char)*last)) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    if (unit)
        *last = '\0';
    int64_t value;
    if (!last || !parse_integer(number, &value) || value < 1 || value > INT64_MAX >> shift)
        usage_error("--limit takes a name and a whole number above 0, such as unpacked=4G, not '%s'", text);
    if (hd_set_limit(name, (uint64_t)value << shift, ERR) != HD_OK)
        usage_error("--limit: %s", hd_error_message(last_error));
}

void parse_arguments(const command *chosen, int count, char *const arguments[], const char *operands[]) {
    current = chosen;
    size_t filled = 0;
    bool options_ended = false;
    for (int i = 0; i < count && !common.help.given; i++) {
        const char *argument = arguments[i];
        if (!options_ended && strcmp(argument, "--") == 0)
            options_ended = true;
        else if (!options_ended && argument[0] == '-' && argument[1]) {
            i += take_option(argument, i + 1 < count ? arguments[i + 1] : NULL);
            if (find_option(argument)->kind == OPTION_PAIRS)
                i += take_pairs(find_option(argument), count - i - 1, arguments + i + 1);
        } else if (filled < MOST_OPERANDS && chosen->operands[filled])
            operands[filled++] = argument;
        else if (chosen->more_operands)
            append(chosen->more_operands, argument);
        else
            usage_error("unexpected argument '%s'", argument);
    }
    if (!common.help.given && filled < MOST_OPERANDS && chosen->operands[filled])
        usage_error("%s is missing", chosen->operands[filled]);
    split_at_commas(&common.limit);
    for (size_t i = 0; i < common.limit.count; i++)
        set_limit(common.limit.items[i]);
}
