/* Depthwise convolution with windows too large for their weights to stay in registers. The sums of a few
 * adjacent pixels do, and meet one row of weights at a time, so that each source pixel is loaded once a row. */
#include "cpu/micro/finish.h"

/* Pixels at once. The first divides the planes of ImageNet's networks; the second, with a row of five weights,
 * fills 16 registers. */
enum { NARROW = 7, WIDE = 10, MOST_TAPS = 7 };

/* Bit j of `exists` is for the source's column j, counted from the first window's. */
HD_INLINE void add_row(vec sums[][TILE_VECTORS], const hd_band *b, int taps, int stride, int most,
                       int64_t source, int64_t weight, uint32_t exists, int64_t lanes) {
    vec weights[MOST_TAPS];
    HD_UNROLL
    for (int t = 0; t < taps; t++, weight += b->tap_step)
        weights[t] = load_some(b->weights + weight, lanes);
    HD_UNROLL
    for (int j = 0; j < (most - 1) * stride + taps; j++, source += b->source_step) {
        if (__builtin_expect(!(exists >> j & 1), 0))
            continue;
        const vec pixel = load_some(b->x + source, lanes);
        HD_UNROLL
        for (int t = 0; t < taps; t++)
            if (j >= t && (j - t) % stride == 0 && (j - t) / stride < most)
                sums[(j - t) / stride][0] = accumulate(sums[(j - t) / stride][0], pixel, weights[t]);
    }
}

HD_INLINE void convolve_column(const hd_band *b, const hd_target *y, int taps, int stride, int most,
                               int64_t pixel, int64_t channel, int64_t lanes) {
    const int64_t left = b->left + pixel * stride, pixels = hd_min(most, b->pixels - pixel);
    const int64_t end = hd_min(b->width - left, (pixels - 1) * stride + taps);
    const uint32_t exists = ((1U << end) - 1) & ~0U << hd_max(-left, 0);
    for (int64_t row = 0, top = b->top; row < b->rows; row++, top += b->row_stride) {
        vec sums[WIDE][TILE_VECTORS];
        int64_t offsets[WIDE];
        HD_UNROLL
        for (int i = 0; i < most; i++) {
            sums[i][0] = splat(0);
            offsets[i] = row * b->target_row_step + (pixel + i) * b->target_step;
        }
        for (int64_t t = hd_max(-top, 0); t < hd_min(taps, b->height - top); t++)
            add_row(sums, b, taps, stride, most, (top + t) * b->row_step + left * b->source_step + channel,
                    t * taps * b->tap_step + channel, exists, lanes);
        if (pixels == most) {
            finish_tile(sums, most, 1, lanes, y, offsets, channel);
            continue;
        }
        HD_UNROLL
        for (int i = 0; i < most - 1; i++)
            if (i < pixels)
                finish_tile(sums + i, 1, 1, lanes, y, offsets + i, channel);
    }
}

#define DEFINE_BAND(taps, stride, most)                                                                        \
    static void band_##taps##_##stride##_##most(const hd_band *band, const hd_target *y) {                     \
        FOR_VECTORS(channel, lanes, band->channels, {                                                          \
            for (int64_t pixel = 0; pixel < band->pixels; pixel += (most))                                     \
                convolve_column(band, y, taps, stride, most, pixel, channel, lanes);                           \
        });                                                                                                    \
    }
DEFINE_BAND(5, 1, NARROW)
DEFINE_BAND(5, 1, WIDE)
DEFINE_BAND(5, 2, NARROW)
DEFINE_BAND(7, 1, NARROW)
DEFINE_BAND(7, 2, NARROW)

void MICRO(depthwise_band)(const hd_band *band, const hd_target *y) {
    enum { LEAST_COST = 8 }; /* fewer sums wait on the multipliers' latency */
    if (band->taps == 7)
        (band->stride == 1 ? band_7_1_NARROW : band_7_2_NARROW)(band, y);
    else if (band->stride == 2)
        band_5_2_NARROW(band, y);
    else if (hd_ceil_div(band->pixels, WIDE) * WIDE < hd_ceil_div(band->pixels, NARROW) * LEAST_COST)
        band_5_1_WIDE(band, y);
    else
        band_5_1_NARROW(band, y);
}
