/* Depthwise 3 x 3 convolution with a vector's nine weights in registers: each pixel of a row is loaded once,
 * and added to the sums of the windows that it is in. */
#include "cpu/micro/vector.h"

enum { LINE_FLOATS = 16 };

typedef struct slider {
    vec weights[3][3], bias, low, high; /* the first by column */
    int rows;
    int64_t row_step, lanes;
} slider;

HD_INLINE vec add_column(const slider *s, vec sum, const float *x, int column) {
    HD_UNROLL
    for (int row = 0; row < s->rows; row++)
        sum = accumulate(sum, load_some(x + row * s->row_step, s->lanes), s->weights[column][row]);
    return sum;
}

HD_INLINE void put(const slider *s, float *y, vec sum) {
    store_some(y, at_most(at_least(sum, s->low), s->high), s->lanes);
}

HD_INLINE slider load_slider(const hd_slide *slide, const hd_finish *f, int rows, int64_t channel,
                             int64_t lanes) {
    slider s = {.bias = f->bias ? load_some(f->bias + channel, lanes) : splat(0),
                .low = splat(f->clamps ? f->low : -INFINITY),
                .high = splat(f->clamps ? f->high : INFINITY),
                .rows = rows,
                .row_step = slide->row_step,
                .lanes = lanes};
    HD_UNROLL
    for (int tap = 0; tap < 3 * rows; tap++)
        s.weights[tap % 3][tap / 3] = load_some(slide->weights + (tap * slide->tap_step + channel), lanes);
    if (f->scale) {
        HD_UNROLL
        for (int tap = 0; tap < 3 * rows; tap++)
            s.weights[tap % 3][tap / 3] *= load_some(f->scale + channel, lanes);
    }
    return s;
}

HD_INLINE void slide_vector(const hd_slide *slide, const hd_finish *f, int rows, int stride, int64_t channel,
                            int64_t lanes) {
    const slider s = load_slider(slide, f, rows, channel, lanes);
    const int64_t step = slide->source_step, target_step = slide->target_step;
    const float *x = slide->x + channel;
    float *y = slide->y + channel;
    vec first = slide->pads_before ? s.bias : add_column(&s, s.bias, x - step, 0), second = s.bias;
    if (stride == 1) {
        first = add_column(&s, first, x, 1);
        second = add_column(&s, second, x, 0);
    }
    for (int64_t left = slide->pixels - slide->pads_after; left > 0;
         left--, x += stride * step, y += target_step) {
        /* The next line of channels, in the rows that the row of windows before did not read. */
        HD_UNROLL
        for (int i = 0; i < stride * stride; i++)
            __builtin_prefetch(x + (1 - i % 2) * step + (rows - 1 - i / 2) * s.row_step + LINE_FLOATS);
        __builtin_prefetch(y + LINE_FLOATS, 1);
        if (stride == 2)
            first = add_column(&s, first, x, 1);
        vec third = s.bias;
        HD_UNROLL
        for (int row = 0; row < rows; row++) {
            const vec pixel = load_some(x + step + row * s.row_step, lanes);
            first = accumulate(first, pixel, s.weights[2][row]);
            if (stride == 1)
                second = accumulate(second, pixel, s.weights[1][row]);
            third = accumulate(third, pixel, s.weights[0][row]);
        }
        put(&s, y, first);
        first = stride == 1 ? second : third;
        second = third;
    }
    if (slide->pads_after)
        put(&s, y, stride == 1 ? first : add_column(&s, first, x, 1));
}

#define DEFINE_SLIDE(rows, stride)                                                                             \
    static void slide_##rows##_##stride(const hd_slide *slide, const hd_finish *finish) {                      \
        FOR_VECTORS(channel, lanes, slide->channels,                                                           \
                    slide_vector(slide, finish, rows, stride, channel, lanes));                                \
    }
DEFINE_SLIDE(2, 1)
DEFINE_SLIDE(2, 2)
DEFINE_SLIDE(3, 1)
DEFINE_SLIDE(3, 2)

void MICRO(slide_depthwise)(const hd_slide *slide, const hd_finish *finish) {
    static void (*const functions[2][2])(const hd_slide *, const hd_finish *) = {{slide_2_1, slide_2_2},
                                                                                 {slide_3_1, slide_3_2}};
    functions[slide->rows - 2][slide->stride - 1](slide, finish);
}
