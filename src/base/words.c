#include "base/words.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

bool hd_begins_as_one_of(const char *text, size_t length, const char *const choices[]) {
    for (; *choices; choices++) {
        size_t same = 0;
        while (same < length && (*choices)[same] &&
               hd_lower_case(text[same]) == hd_lower_case((*choices)[same]))
            same++;
        if (same == length && !(*choices)[same])
            return true;
    }
    return false;
}

bool hd_is_one_of(const char *word, const char *const choices[]) {
    return hd_begins_as_one_of(word, strlen(word), choices);
}

bool hd_parse_truth(const char *word, bool *value) {
    *value = hd_is_one_of(word, (const char *[]){"true", "1", NULL});
    return *value || hd_is_one_of(word, (const char *[]){"false", "0", NULL});
}

size_t hd_edit_distance(const char *a, const char *b) {
    enum { LONGEST = 127 }; /* beyond this, names are compared by their beginnings */
    size_t row[LONGEST + 1], a_length = strnlen(a, LONGEST), b_length = strnlen(b, LONGEST);
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            size_t replace = diagonal + (hd_lower_case(a[i]) != hd_lower_case(b[j]));
            size_t skip = (row[j] < row[j + 1] ? row[j] : row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = replace < skip ? replace : skip;
        }
    }
    return row[b_length];
}

void hd_nearest_offer(hd_nearest *nearest, const char *name) {
    size_t distance = name ? hd_edit_distance(nearest->word, name) : SIZE_MAX;
    if (distance < nearest->below) {
        nearest->below = distance;
        nearest->name = name;
    }
}

hd_status hd_find_name(const char *what, const char *(*name_at)(size_t index), const char *name,
                       hd_letter_case letters, size_t *index, hd_error **err) {
    hd_nearest nearest = {name, .below = 3};
    const char *known, *shorter = NULL; /* too far for a slip, as "batch" is from "batch_size" */
    char all[256] = "";
    for (*index = 0; (known = name_at(*index)); ++*index) {
        snprintf(all + strlen(all), sizeof all - strlen(all), "%s%s", *index ? ", " : "", known);
        if (!name)
            continue;
        const char *const only[] = {known, NULL};
        if (letters == HD_EXACT_CASE ? strcmp(name, known) == 0 : hd_is_one_of(name, only))
            return HD_OK;
        hd_nearest_offer(&nearest, known);
        if (!shorter && hd_begins_as_one_of(name, strnlen(name, strlen(known)), only))
            shorter = known;
    }
    if (!name)
        return hd_fail(err, HD_E_ARGUMENT, "it has no %s; give one of %s", what, all);
    if (nearest.name || shorter)
        return hd_fail(err, HD_E_ARGUMENT, "unknown %s '%s'; did you mean '%s'?", what, name,
                       nearest.name ? nearest.name : shorter);
    return hd_fail(err, HD_E_ARGUMENT, "unknown %s '%s'; use one of %s", what, name, all);
}
