#include "tasks/detect/pyramid.h"

#include <inttypes.h>
#include <math.h>

#include "base/error.h"

static hd_status make_level(const double scale[2], const double range[2], bool is_last, hd_level *out,
                            hd_error **err) {
    if (!isfinite(scale[0]) || !isfinite(scale[1]) || (scale[0] <= 0 && scale[1] <= 0))
        return hd_fail(err, HD_E_ARGUMENT,
                       "it must be a number above 0, or a pair of sides such as [800, 1280]");
    *out = (hd_level){.least = fmax(range[0], 0), .most = range[1] < 0 ? INFINITY : range[1]};
    if (isnan(range[0]) || !(out->least < out->most))
        return hd_fail(err, HD_E_ARGUMENT, "its valid range, %g to %g, is empty; -1 stands for no limit",
                       range[0], range[1]);
    if (scale[1] != 0)
        out->shorter = scale[0], out->longer = scale[1];
    else if (!is_last)
        out->factor = scale[0];
    else if (scale[0] < 16)
        return hd_fail(err, HD_E_ARGUMENT,
                       "the last plain number is the image's longer side in pixels, and %g is too few",
                       scale[0]);
    else
        out->longer = scale[0];
    return HD_OK;
}

hd_status hd_pyramid_make(const double scales[], const double ranges[], size_t count, hd_pyramid *out,
                          hd_error **err) {
    if (count < 1 || count > HD_MOST_LEVELS)
        return hd_fail(err, HD_E_ARGUMENT, "there are %zu scales; give 1 to %d", count, HD_MOST_LEVELS);
    *out = (hd_pyramid){.count = count};
    for (size_t i = 0; i < count; i++) {
        hd_status status = make_level(scales + 2 * i, ranges + 2 * i, i + 1 == count, &out->levels[i], err);
        HD_TRY(hd_error_within(err, status, "scale %zu", i + 1));
    }
    return HD_OK;
}

hd_status hd_pyramid_zoom(const hd_pyramid *pyramid, size_t index, int64_t width, int64_t height, hd_zoom *out,
                          hd_error **err) {
    enum { LONGEST_SIDE = 1 << 16 };
    const hd_level *level = &pyramid->levels[index];
    double longer = (double)hd_max(width, height);
    double scale = level->factor > 0 ? level->factor : level->shorter / (double)hd_min(width, height);
    if (level->longer > 0 && (scale <= 0 || rint(scale * longer) > level->longer))
        scale = level->longer / longer;
    if (scale * longer > LONGEST_SIDE)
        return hd_fail(err, HD_E_ARGUMENT,
                       "%" PRId64 "x%" PRId64
                       " pixels at a scale of %g are more than %d a side; choose smaller scales",
                       width, height, scale, LONGEST_SIDE);
    double growth = pyramid->range_side > 0 ? longer / pyramid->range_side : 1;
    *out = (hd_zoom){scale, level->least * growth, level->most * growth};
    return HD_OK;
}
