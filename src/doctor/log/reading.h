/* What is remembered of a log as it goes by. Rules gather clues into it, and hd_weigh_clues then judges them.
 */
#ifndef HD_DOCTOR_LOG_READING_H
#define HD_DOCTOR_LOG_READING_H

#include "doctor/diagnosis.h"
#include "doctor/log/matcher.h"

enum { HD_WORD = 256, HD_REMEMBERED_LAYERS = 1024 };

/* The first message of its kind. Offsets are those of the ends of messages, so 0 means none. */
typedef struct hd_clue {
    int64_t first, last;
    uint64_t line;
    char evidence[320], meaning[400], fix[200]; /* an empty fix is the cause's usual one */
} hd_clue;

/* What the errors about one product's API have shown. The numbers are releases. */
typedef struct hd_api_errors {
    hd_clue too_new, too_old;
    int code_from;         /* the code uses what this release added */
    int code_below;        /* the code uses what this release changed or removed */
    int header_from;       /* for certain, from a changed signature */
    int header_below;      /* for certain, from a name that was never removed */
    int removed_from;      /* if the removed names are gone and not yet to come, the header is at least this */
    int removed_added;     /* and if they are yet to come, it is below this */
    bool lacks_basics;     /* so the header was not included, or the library not linked */
    bool is_about_library; /* the linker or the loader complained, and not the compiler */
} hd_api_errors;

struct hd_log_reading {
    hd_log_window window;
    const hd_phrases *names, *files; /* the reader's */
    hd_clue clues[HD_CAUSE_COUNT][HD_ERROR + 1];

    /* How the latest marker, such as "warning:", colours the text after it. */
    hd_log_level tone;
    int64_t tone_from, tone_until, quoted_until;
    /* The latest sign that the run went on, that its fate lay elsewhere, and that it could not use the GPU. */
    int64_t progress, unrelated, symptom;

    hd_api_errors apis[HD_DRIVER];
    int cudnn_release, toolkit_release, toolkit_certainty, oldest_arch, newest_arch;
    hd_clue refused_arch;
    int arch; /* the one that was refused */

    /* Of the network that is being set up. */
    int64_t convolution_setup;
    uint32_t layer_name, convolutions[HD_REMEMBERED_LAYERS]; /* hashes of names */
    bool five_axes;
    int framework; /* a row of the table in frameworks.c, from 1 */
};

/* The rules made ready, which takes far longer than a short log does. It serves any number of logs in turn. */
typedef struct hd_log_reader {
    hd_matcher matcher;
    hd_phrases names, files;
} hd_log_reader;

/* Of a zeroed reader. Free it whether or not this succeeds. */
hd_status hd_log_reader_prepare(hd_log_reader *reader, hd_error **err);
/* Errors name no file. */
hd_status hd_log_reader_diagnose(hd_log_reader *reader, int fd, hd_diagnosis **out, hd_error **err);
void hd_log_reader_free(hd_log_reader *reader);

/* The tables of rules. */
extern const hd_rule hd_tone_rules[], hd_message_rules[], hd_file_rules[], hd_api_rules[], hd_arch_rules[],
    hd_layer_rules[], hd_framework_rules[];

/* What a match weighs where it stands, up to HD_ERROR. */
hd_log_level hd_level_of(const hd_log_reading *r, const hd_match *match);
/* Notes the match. True if it is the first, whose meaning the caller is to write. */
bool hd_note_clue(const hd_log_reading *r, const hd_match *match, hd_clue *clue);
/* Notes it for a cause, and gives the clue if it is the first at that level; else NULL. */
hd_clue *hd_blame(hd_log_reading *r, const hd_match *match, hd_cause cause, hd_log_level level);
#define HD_WRITE(field, ...) snprintf(field, sizeof(field), __VA_ARGS__)

/* The name or path next to a place, past quotes and punctuation. With `join`, it may span a line break, as in a
 * wrapped paste. Each gives the word's far end; the word is empty if there is none. */
const char *hd_word_before(const hd_log_window *window, const char *at, bool join, char word[HD_WORD]);
const char *hd_word_after(const char *at, bool join, char word[HD_WORD]);

/* These turn what has been gathered into clues, at the end of the log. */
void hd_conclude_apis(hd_log_reading *r);
void hd_conclude_arch(hd_log_reading *r);
void hd_weigh_clues(const hd_log_reading *r, hd_diagnosis *d);
void hd_offer_alternative(const hd_log_reading *r, hd_diagnosis *d);

#endif
