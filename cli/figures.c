#include "figures.h"

#include <inttypes.h>
#include <stdio.h>

short_text dims_text(size_t rank, const int64_t *dims, const char *const *symbols) {
    short_text out = {"scalar"};
    size_t at = 0;
    for (size_t i = 0; i < rank && at < sizeof out.text; i++) {
        char size[24] = "?";
        if (dims[i] >= 0)
            snprintf(size, sizeof size, "%" PRId64, dims[i]);
        const char *shown = dims[i] < 0 && symbols && symbols[i] ? symbols[i] : size;
        at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%s%s",
                               i == 0    ? ""
                               : symbols ? " x "
                                         : "x",
                               shown);
    }
    return out;
}

short_text count_text(int64_t count) {
    short_text out = {""};
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count), at = 0;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            out.text[at++] = ',';
        out.text[at++] = digits[i];
    }
    return out;
}

static short_text scaled_text(double value, double base, const char *const units[5]) {
    short_text out;
    size_t unit = 0;
    for (; value >= 999.5 && unit < 4; unit++)
        value /= base;
    snprintf(out.text, sizeof out.text, "%.3g %s", value, units[unit]);
    return out;
}

short_text metric_text(double value) {
    return scaled_text(value, 1000, (const char *[]){"", "k", "M", "G", "T"});
}

short_text bytes_text(double bytes) {
    return scaled_text(bytes, 1024, (const char *[]){"B", "KiB", "MiB", "GiB", "TiB"});
}
