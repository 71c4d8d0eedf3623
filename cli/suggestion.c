#include "suggestion.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "common.h"

/* The fewest letters to add, drop, change or swap, or more than `budget` if that is too few. */
static size_t edits_between(const char *a, const char *b, size_t budget) {
    while (*a && tolower((unsigned char)*a) == *b)
        a++, b++;
    if (!*a || !*b)
        return strlen(a) + strlen(b);
    if (budget == 0)
        return 1;
    size_t ways[] = {edits_between(a + 1, b, budget - 1), edits_between(a, b + 1, budget - 1),
                     edits_between(a + 1, b + 1, budget - 1),
                     a[0] == b[1] && a[1] == b[0] ? edits_between(a + 2, b + 2, budget - 1) : budget};
    size_t least = budget;
    for (size_t i = 0; i < COUNT(ways); i++)
        least = ways[i] < least ? ways[i] : least;
    return least + 1;
}

void consider(suggestion *search, const char *name) {
    size_t typed = strlen(search->typed), length = strlen(name), budget = typed > 4 ? 2 : 1;
    size_t distance = edits_between(search->typed, name, budget), shorter = typed < length ? typed : length;
    if (distance > budget) {
        if (shorter < 3 || strncasecmp(search->typed, name, shorter) != 0)
            return;
        distance = budget + 1; /* one begins the other, as with "batch-size" */
    }
    if (!search->best || distance < search->distance) {
        search->best = name;
        search->distance = distance;
    }
}
