/* Noting clues, and choosing the findings among them. */
#include "doctor/log/reading.h"

bool hd_note_clue(const hd_log_reading *r, const hd_match *match, hd_clue *clue) {
    clue->last = hd_log_window_offset(&r->window, match->end);
    if (clue->first)
        return false;
    clue->first = clue->last;
    clue->line = hd_log_window_line(&r->window, match->start);
    hd_log_window_quote(&r->window, match->start, match->end, clue->evidence, sizeof clue->evidence);
    return true;
}

hd_clue *hd_blame(hd_log_reading *r, const hd_match *match, hd_cause cause, hd_log_level level) {
    /* Allocators complain and then try again with less. */
    if (cause == HD_OUT_OF_MEMORY && level == HD_WARNING)
        level = HD_SETBACK;
    hd_clue *clue = &r->clues[cause][level];
    return level > HD_QUOTED && hd_note_clue(r, match, clue) ? clue : NULL;
}

static bool is_word_character(char c) {
    return hd_is_name_character(c) || c == '.' || c == '/' || c == '\\' || c == '-' || c == '+' || c == '@';
}

/* Bytes outside ASCII are here too, because quotes come out of a wrong encoding as anything. */
static bool is_padding(char c) {
    return c == ' ' || c == '\n' || c == ':' || c == '?' || c == '{' || c == '[' || hd_is_quote(c) ||
           (c & 0x80);
}

static void copy_word(const char *start, const char *end, char word[HD_WORD]) {
    size_t length = 0;
    for (; start < end; start++)
        if (*start != '\n')
            word[length++] = *start;
    while (length > 0 && word[length - 1] == '.')
        length--;
    word[length] = '\0';
}

enum { MOST_PADDING = 16 };

const char *hd_word_before(const hd_log_window *window, const char *at, bool join, char word[HD_WORD]) {
    for (int skipped = 0; skipped < MOST_PADDING && at > window->text && is_padding(at[-1]); skipped++)
        at--;
    const char *start = at;
    for (; start > window->text && at - start < HD_WORD - 1; start--) {
        if (start[-1] == '\n' && join)
            join = false;
        else if (!is_word_character(start[-1]))
            break;
    }
    copy_word(start, at, word);
    return start;
}

const char *hd_word_after(const char *at, bool join, char word[HD_WORD]) {
    for (int skipped = 0; skipped < MOST_PADDING && is_padding(*at); skipped++)
        at++;
    const char *end = at;
    for (; end - at < HD_WORD - 1; end++) {
        if (*end == '\n' && join)
            join = false;
        else if (!is_word_character(*end))
            break;
    }
    copy_word(at, end, word);
    return end;
}

#define BIT(cause) (1U << (cause))

/* The findings that follow from each cause, and add nothing to it. */
static const uint32_t consequences[HD_CAUSE_COUNT] = {
    [HD_DRIVER_MISMATCH] = BIT(HD_DRIVER_MISSING) | BIT(HD_DRIVER_TOO_OLD) | BIT(HD_NO_DEVICE),
    [HD_DRIVER_MISSING] = BIT(HD_DRIVER_TOO_OLD) | BIT(HD_NO_DEVICE),
    [HD_DRIVER_TOO_OLD] = BIT(HD_NO_DEVICE) | BIT(HD_NO_KERNEL_IMAGE),
    [HD_CUDNN_MISMATCH] = BIT(HD_CUDNN_TOO_OLD) | BIT(HD_CUDNN_TOO_NEW) | BIT(HD_LAYER_SETUP_CRASH),
    [HD_TOOLKIT_MISMATCH] = BIT(HD_LIBRARY_MISSING),
    [HD_COMPILER_TOO_NEW] = BIT(HD_TOOLKIT_MISSING),
    [HD_HEADER_MISSING] = BIT(HD_CUDNN_TOO_OLD) | BIT(HD_CUDNN_TOO_NEW),
    [HD_CUDNN_TOO_NEW] = BIT(HD_CUDNN_TOO_OLD),
    [HD_LIBRARY_MISSING] = BIT(HD_NO_DEVICE),
    [HD_GPU_TOO_OLD] = BIT(HD_NO_KERNEL_IMAGE) | BIT(HD_NO_DEVICE),
};

static bool stands(const hd_log_reading *r, const hd_clue *clue, hd_log_level level) {
    if (!clue->first)
        return false;
    if (level == HD_ERROR || r->symptom > clue->first)
        return true;
    return level > HD_NOTE && r->unrelated <= clue->last && (level == HD_WARNING || r->progress <= clue->last);
}

/* The level of the weightiest clue for a cause that still counts. */
static hd_log_level weight_of(const hd_log_reading *r, size_t cause) {
    bool explains_error = false;
    for (size_t effect = 0; effect < HD_CAUSE_COUNT; effect++)
        explains_error |= (consequences[cause] & BIT(effect)) && r->clues[effect][HD_ERROR].first;
    hd_log_level level = HD_ERROR;
    while (level > HD_QUOTED && !stands(r, &r->clues[cause][level], level) &&
           !(explains_error && level > HD_NOTE && r->clues[cause][level].first))
        level--;
    return level;
}

static void report(hd_diagnosis *d, size_t cause, const hd_clue *clue) {
    hd_add_finding(d, (hd_cause)cause, clue->evidence, clue->line, clue->meaning,
                   clue->fix[0] ? clue->fix : NULL);
}

void hd_weigh_clues(const hd_log_reading *r, hd_diagnosis *d) {
    hd_log_level levels[HD_CAUSE_COUNT], ranks[HD_CAUSE_COUNT];
    for (size_t cause = 0; cause < HD_CAUSE_COUNT; cause++)
        ranks[cause] = levels[cause] = weight_of(r, cause);
    /* A reason takes the place of its symptom, and is as grave. */
    for (size_t cause = 0; cause < HD_CAUSE_COUNT; cause++)
        for (size_t effect = cause + 1; effect < HD_CAUSE_COUNT && ranks[cause] > HD_NOTE; effect++)
            if (consequences[cause] & BIT(effect)) {
                ranks[cause] = ranks[effect] > ranks[cause] ? ranks[effect] : ranks[cause];
                ranks[effect] = HD_QUOTED;
            }
    for (hd_log_level rank = HD_ERROR; rank > HD_QUOTED; rank--)
        for (size_t cause = 0; cause < HD_CAUSE_COUNT; cause++)
            if (ranks[cause] == rank && (rank >= HD_WARNING || d->finding_count == 0))
                report(d, cause, &r->clues[cause][levels[cause]]);
}
