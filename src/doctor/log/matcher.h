/* Finds rules' patterns in one pass over a log, at a cost that does not grow with the number of rules.
 *
 * A pattern is terms with gaps between them: "{a|b} ~40 c" is a or b, and then c within 40 characters. A term
 * is phrases as phrases.h spells them, so case, white space and quotes count for nothing. A phrase may begin
 * with ^ (at the start of a line) or < (of a word, and not within a path), and may end with > (at the end of a
 * word) or # (before a number, which is kept). */
#ifndef HD_DOCTOR_LOG_MATCHER_H
#define HD_DOCTOR_LOG_MATCHER_H

#include "doctor/log/window.h"
#include "doctor/phrases.h"

/* How much a message weighs. */
typedef enum hd_log_level {
    HD_QUOTED,  /* source code or advice, which counts for nothing */
    HD_NOTE,    /* counts only if the GPU then proves unusable, and nothing else says why */
    HD_SETBACK, /* counts unless the run goes on, or fails for another reason */
    HD_WARNING, /* counts unless the GPU works after all, or the run fails for another reason */
    HD_ERROR,
    HD_FATAL /* of a rule: an error even inside a warning; of a line: marked as an error */
} hd_log_level;

typedef struct hd_log_reading hd_log_reading;

typedef struct hd_match {
    const struct hd_rule *rule;
    const char *start, *last, *end; /* `last` is the start of the last term */
    const char *numbers[2];         /* or NULL */
} hd_match;

typedef struct hd_rule {
    /* Returns false to be called again if the last term comes again within its gap. */
    bool (*read)(hd_log_reading *r, const hd_match *match);
    int value;
    hd_log_level level;
    const char *meaning;  /* $1 and $2 stand for the numbers */
    const char *patterns; /* with bars between them */
} hd_rule;

/* Zeroed is empty. Check `phrases.failed` after hd_phrases_link. */
typedef struct hd_matcher {
    hd_phrases phrases;
    struct hd_log_term *terms;
    size_t term_count, term_capacity;
    uint16_t state;
} hd_matcher;

/* The rules end at one with no patterns. */
void hd_matcher_add(hd_matcher *matcher, const hd_rule *rules);
/* Forgets the text so far. */
void hd_matcher_rewind(hd_matcher *matcher);
/* Calls the readers of all that matches in the window's new text. */
void hd_matcher_scan(hd_matcher *matcher, const hd_log_window *window, hd_log_reading *r);
void hd_matcher_free(hd_matcher *matcher);

static inline bool hd_is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool hd_is_letter(char c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static inline bool hd_is_name_character(char c) {
    return hd_is_letter(c) || hd_is_digit(c) || c == '_';
}

static inline bool hd_is_quote(char c) {
    return c == '\'' || c == '"' || c == '`';
}

/* Whether only spaces stand before it on its line. */
bool hd_starts_line(const hd_log_window *window, const char *at);

#endif
