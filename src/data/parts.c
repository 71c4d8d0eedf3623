/* The parts of a data set: their names, and their sizes where one is held out of another. */
#include <math.h>

#include "base/words.h"
#include "data/dataset.h"

hd_part hd_part_named(const char *word, size_t length) {
    static const char *const words[HD_PART_COUNT][4] = {
        {"train", "training"}, {"val", "valid", "validation"}, {"test", "testing", "t10k"}};
    for (hd_part part = 0; part < HD_PART_COUNT; part++)
        if (hd_begins_as_one_of(word, length, words[part]))
            return part;
    return -1;
}

const char *hd_part_name(hd_part part) {
    return part == HD_PART_TRAINING ? "training" : part == HD_PART_VALIDATION ? "validation" : "test";
}

int64_t hd_held_out_count(double fraction, int64_t count) {
    return fraction > 0 ? hd_min(hd_max(llround(fraction * (double)count), 1), count - 1) : 0;
}
