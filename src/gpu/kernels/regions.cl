/* The maxima of bins of whole pixels, as in ops/regions.c. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/element.h"
#include "gpu/kernels/regions.h"

/* Half away from zero. */
FUNCTION float nearest(float x) {
    float whole = trunc(x);
    return fabs(x - whole) >= 0.5f ? whole + copysign(1.0f, x) : whole;
}

typedef struct span {
    int first, end;
} span;

FUNCTION span bin_along(float from, float to, int bin, int bins, int size) {
    float start = nearest(from), step = fmax(nearest(to) + 1.0f - start, 1.0f) / (float)bins;
    span s = {(int)fmin(fmax(start + floor((float)bin * step), 0.0f), (float)size),
              (int)fmin(fmax(start + ceil((float)(bin + 1) * step), 0.0f), (float)size)};
    return s;
}

/* With `places`, the results are the maxima's weights. A region that is not finite gives NaN. */
KERNEL(HD_BLOCK)
region_maxima(BUFFER(results), BUFFER(places), BUFFER(x), BUFFER(regions), BUFFER(owners), hd_regions_args a) {
    if (INDEX >= a.count)
        return;
    int row = INDEX / a.bins_across, plane = row / a.bins_down, region = plane / a.channels;
    GLOBAL const float *corners = AT(const float, regions) + 4 * region, *x = AT(const float, x);
    int image = a.owner_type == HD_AS_INT64 ? (int)AT(const int64_t, owners)[region]
                                            : AT(const int32_t, owners)[region];
    int start = ((image < 0 ? image + a.images : image) * a.channels + plane % a.channels) * a.height * a.width;
    span down = bin_along(a.scale * corners[1], a.scale * corners[3], row % a.bins_down, a.bins_down, a.height);
    span across =
        bin_along(a.scale * corners[0], a.scale * corners[2], INDEX % a.bins_across, a.bins_across, a.width);
    int best = -1;
    float largest = 0.0f;
    NO_UNROLL
    for (int y = down.first; y < down.end; y++) {
        NO_UNROLL
        for (int at = start + y * a.width + across.first; at < start + y * a.width + across.end; at++)
            if (best < 0 || x[at] > largest)
                best = at, largest = x[at];
    }
    if (IS_GIVEN(places)) {
        AT(int64_t, places)[INDEX] = max(best, 0);
        largest = best < 0 ? 0.0f : 1.0f;
    }
    AT(float, results)[INDEX] = isfinite(corners[0] + corners[1] + corners[2] + corners[3]) ? largest : NAN;
}
