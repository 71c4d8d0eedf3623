/* Words that people have typed. Unless asked for, the case of ASCII letters is ignored, whatever the locale. */
#ifndef HD_BASE_WORDS_H
#define HD_BASE_WORDS_H

#include "base/common.h"

/* The choices end at a NULL. */
bool hd_is_one_of(const char *word, const char *const choices[]);
/* The same for the first bytes of a text. */
bool hd_begins_as_one_of(const char *text, size_t length, const char *const choices[]);
/* Takes true, false, 1 and 0. Anything else gives false, and sets false. */
bool hd_parse_truth(const char *word, bool *value);

/* The fewest letters to add, drop or change. */
size_t hd_edit_distance(const char *a, const char *b);

/* For "did you mean": of the names that are offered, the first that is nearest to a word. */
typedef struct hd_nearest {
    const char *word;
    size_t below;     /* the edit distance that a name must be under; SIZE_MAX takes any */
    const char *name; /* NULL until one is */
} hd_nearest;
/* name may be NULL. */
void hd_nearest_offer(hd_nearest *nearest, const char *name);

typedef enum hd_letter_case { HD_ANY_CASE, HD_EXACT_CASE } hd_letter_case;
/* The place of a name in a list that ends at a NULL. The error calls it a `what`, and gives the nearest name,
 * or else all of them. name is NULL if none was given. */
hd_status hd_find_name(const char *what, const char *(*name_at)(size_t index), const char *name,
                       hd_letter_case letters, size_t *index, hd_error **err);

#endif
