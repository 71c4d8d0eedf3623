#include "doctor/log/matcher.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Offsets in the log of a pattern's latest match up to some term. `end` is 0 while there is none. */
typedef struct progress {
    int64_t start, end, numbers[2];
} progress;

typedef struct hd_log_term {
    const hd_rule *rule;
    int gap; /* after the term before it in the array; -1 for the first of a pattern */
    bool is_last;
    progress reached;
} term;

static void add_pattern(hd_matcher *matcher, const hd_rule *rule, const char *at, const char *end) {
    for (int gap = -1; at < end;) {
        if (!HD_RESERVE(matcher->terms, matcher->term_capacity, matcher->term_count + 1)) {
            matcher->phrases.failed = true;
            return;
        }
        const char *tilde = memmem(at, (size_t)(end - at), " ~", 2);
        hd_phrases_add(&matcher->phrases, at, (size_t)((tilde ? tilde : end) - at),
                       (uint32_t)matcher->term_count);
        matcher->terms[matcher->term_count++] = (term){.rule = rule, .gap = gap, .is_last = !tilde};
        if (!tilde)
            return;
        char *after;
        gap = (int)strtol(tilde + 2, &after, 10);
        at = after + 1;
    }
}

void hd_matcher_add(hd_matcher *matcher, const hd_rule *rules) {
    for (; rules->patterns; rules++)
        for (const char *at = rules->patterns, *end; *at; at = end + (*end != '\0')) {
            end = hd_end_of_choice(at, at + strlen(at));
            add_pattern(matcher, rules, at, end);
        }
}

void hd_matcher_rewind(hd_matcher *matcher) {
    matcher->state = 0;
    for (size_t i = 0; i < matcher->term_count; i++)
        matcher->terms[i].reached = (progress){0};
}

void hd_matcher_free(hd_matcher *matcher) {
    hd_phrases_free(&matcher->phrases);
    hd_free(matcher->terms);
}

bool hd_starts_line(const hd_log_window *window, const char *at) {
    for (int spaces = 0; at > window->text && at[-1] == ' ' && spaces < 32; spaces++)
        at--;
    return at == window->text || at[-1] == '\n';
}

static const char *number_after(const char *at) {
    for (int skipped = 0; skipped < 8 && !hd_is_digit(*at); skipped++, at++)
        if (*at == '\0' || !strchr(" \n:=(['\"vV", *at))
            return NULL;
    return hd_is_digit(*at) ? at : NULL;
}

static bool opens_well(const hd_log_window *window, const hd_phrase *phrase, const char *start) {
    if (phrase->opening == '^')
        return hd_starts_line(window, start);
    if (phrase->opening == 0 || start == window->text)
        return true;
    char before = start[-1];
    return !hd_is_name_character(before) && before != '/' && before != '\\' && before != '-' && before != '.';
}

static void on_phrase(hd_matcher *matcher, const hd_log_window *window, const hd_phrase *phrase,
                      const char *end, hd_log_reading *r) {
    term *current = &matcher->terms[phrase->value];
    progress *before = current->gap < 0 ? NULL : &current[-1].reached;
    if (before && before->end == 0)
        return;
    const char *number = phrase->closing == '#' ? number_after(end) : NULL, *start = end;
    if (phrase->closing == '#' ? !number : phrase->closing && (hd_is_name_character(*end) || *end == '-'))
        return;
    for (size_t left = phrase->length; left > 0 && start > window->text;)
        left -= matcher->phrases.symbols[(unsigned char)*--start] != HD_IGNORED;
    int64_t offset = hd_log_window_offset(window, start);
    if (before && offset - before->end > current->gap)
        before->end = 0;
    if ((before && (before->end == 0 || offset < before->end)) || !opens_well(window, phrase, start))
        return;

    progress now = before ? *before : (progress){.start = offset};
    now.end = hd_log_window_offset(window, end);
    if (number)
        now.numbers[now.numbers[0] != 0] = hd_log_window_offset(window, number);
    if (!current->is_last) {
        current->reached = now;
        return;
    }
    hd_match match = {current->rule, hd_log_window_at(window, now.start), start, end, {NULL}};
    for (size_t i = 0; i < 2 && now.numbers[i]; i++)
        match.numbers[i] = hd_log_window_at(window, now.numbers[i]);
    if (current->rule->read(r, &match) && before)
        before->end = 0;
}

void hd_matcher_scan(hd_matcher *matcher, const hd_log_window *window, hd_log_reading *r) {
    const hd_phrases *set = &matcher->phrases;
    uint16_t(*moves)[HD_SYMBOLS] = set->moves;
    const uint32_t *endings = set->endings;
    size_t state = matcher->state;
    for (const char *at = window->scan, *limit = window->limit; at < limit; at++) {
        uint8_t symbol = set->symbols[(unsigned char)*at];
        state = moves[state][symbol];
        if (endings[state] == 0 || symbol == HD_IGNORED)
            continue;
        for (uint32_t i = endings[state]; i; i = set->phrases[i].next)
            on_phrase(matcher, window, &set->phrases[i], at + 1, r);
    }
    matcher->state = (uint16_t)state;
}
