/* Pooling. A gradient gathers from the windows that cover its element, so no two threads add to one place. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/pool.h"

typedef struct voxel {
    int sample, z, y, x, channel;
} voxel;

FUNCTION int take_digit(int *rest, int size, hd_divider by) {
    int whole = *rest;
    *rest = divide(whole, by);
    return whole - *rest * size;
}

FUNCTION voxel own_voxel(const hd_pool_args *a, int is_input) {
    voxel v;
    v.sample = INDEX;
    v.channel = take_digit(&v.sample, a->channels, a->by_channels);
    v.x = take_digit(&v.sample, is_input ? a->x.input : a->x.output, a->x.by_size);
    v.y = take_digit(&v.sample, is_input ? a->y.input : a->y.output, a->y.by_size);
    v.z = take_digit(&v.sample, is_input ? a->z.input : a->z.output, a->z.by_size);
    return v;
}

typedef struct span {
    int first, end;
} span;

/* How many taps of a window that begins at `start` lie before `limit`. */
FUNCTION int taps_before(const hd_pool_axis *a, int start, int limit) {
    return min(divide(max(limit - start, 0) + a->dilation - 1, a->by_dilation), a->taps);
}

/* The positions of the input that a window reads, a dilation apart. */
FUNCTION span positions_of(const hd_pool_axis *a, int window) {
    int start = window * a->stride - a->pad;
    span s = {start + taps_before(a, start, 0) * a->dilation,
              start + taps_before(a, start, a->input) * a->dilation};
    return s;
}

FUNCTION int counted(const hd_pool_axis *a, int window) {
    int start = window * a->stride - a->pad;
    return taps_before(a, start, a->counted_to) - taps_before(a, start, a->counted_from);
}

/* The windows whose extent holds a position. */
FUNCTION span windows_over(const hd_pool_axis *a, int position) {
    int reach = position + a->pad, extent = (a->taps - 1) * a->dilation;
    span s = {divide(max(reach - extent, 0) + a->stride - 1, a->by_stride),
              min(divide(reach, a->by_stride) + 1, a->output)};
    return s;
}

/* A window's count along the axis, or 0 if the position lies between its taps. */
FUNCTION int counted_if_read(const hd_pool_axis *a, int window, int position) {
    int along = position + a->pad - window * a->stride;
    return divide(along, a->by_dilation) * a->dilation == along ? counted(a, window) : 0;
}

#define FOR_EACH_IN(along, name, step) NO_UNROLL for (int name = along.first; name < along.end; name += step)

FUNCTION int input_at(const hd_pool_args *a, voxel v, int z, int y, int x) {
    return (((v.sample * a->z.input + z) * a->y.input + y) * a->x.input + x) * a->channels + v.channel;
}

FUNCTION int output_at(const hd_pool_args *a, voxel v, int z, int y, int x) {
    return (((v.sample * a->z.output + z) * a->y.output + y) * a->x.output + x) * a->channels + v.channel;
}

/* It writes whichever it is given: the maximum, where that lies in `input`, and its index as ONNX counts it. */
KERNEL(HD_BLOCK) pool_maxima(BUFFER(maxima), BUFFER(places), BUFFER(indices), BUFFER(input), hd_pool_args a) {
    if (INDEX >= a.count)
        return;
    voxel v = own_voxel(&a, 0);
    span deep = positions_of(&a.z, v.z), down = positions_of(&a.y, v.y), across = positions_of(&a.x, v.x);
    float best = -INFINITY;
    int place = -1, index = 0;
    FOR_EACH_IN(deep, z, a.z.dilation)
    FOR_EACH_IN(down, y, a.y.dilation)
    FOR_EACH_IN(across, x, a.x.dilation) {
        int at = input_at(&a, v, z, y, x);
        float value = AT(const float, input)[at];
        if (place < 0 || (!(value <= best) && !isnan(best))) {
            best = value;
            place = at;
            index = z * a.z.index_stride + y * a.y.index_stride + x * a.x.index_stride;
        }
    }
    if (IS_GIVEN(maxima))
        AT(float, maxima)[INDEX] = best;
    if (IS_GIVEN(places))
        AT(int32_t, places)[INDEX] = place;
    if (IS_GIVEN(indices))
        AT(int64_t, indices)
        [INDEX] = (v.sample * a.channels + v.channel) * a.z.input * a.y.input * a.x.input + index;
}

KERNEL(HD_BLOCK) unpool_maxima(BUFFER(dx), BUFFER(dy), BUFFER(places), hd_pool_args a) {
    if (INDEX >= a.count)
        return;
    voxel v = own_voxel(&a, 1);
    span deep = windows_over(&a.z, v.z), down = windows_over(&a.y, v.y), across = windows_over(&a.x, v.x);
    float sum = 0.0f;
    FOR_EACH_IN(deep, z, 1)
    FOR_EACH_IN(down, y, 1)
    FOR_EACH_IN(across, x, 1) {
        int at = output_at(&a, v, z, y, x);
        float dy = AT(const float, dy)[at];
        sum += AT(const int32_t, places)[at] == INDEX ? dy : 0.0f;
    }
    AT(float, dx)[INDEX] = sum;
}

KERNEL(HD_BLOCK) pool_means(BUFFER(means), BUFFER(input), hd_pool_args a) {
    if (INDEX >= a.count)
        return;
    voxel v = own_voxel(&a, 0);
    span deep = positions_of(&a.z, v.z), down = positions_of(&a.y, v.y), across = positions_of(&a.x, v.x);
    float sum = 0.0f;
    FOR_EACH_IN(deep, z, a.z.dilation)
    FOR_EACH_IN(down, y, a.y.dilation) {
        float row = 0.0f; /* summed apart, which rounds less in a window as large as the image */
        FOR_EACH_IN(across, x, a.x.dilation)
        row += AT(const float, input)[input_at(&a, v, z, y, x)];
        sum += row;
    }
    AT(float, means)
    [INDEX] = sum / ((float)counted(&a.z, v.z) * (float)counted(&a.y, v.y) * (float)counted(&a.x, v.x));
}

KERNEL(HD_BLOCK) unpool_means(BUFFER(dx), BUFFER(dy), hd_pool_args a) {
    if (INDEX >= a.count)
        return;
    voxel v = own_voxel(&a, 1);
    span deep = windows_over(&a.z, v.z), down = windows_over(&a.y, v.y), across = windows_over(&a.x, v.x);
    float sum = 0.0f;
    FOR_EACH_IN(deep, z, 1)
    FOR_EACH_IN(down, y, 1)
    FOR_EACH_IN(across, x, 1) {
        float count = (float)counted_if_read(&a.z, z, v.z) * (float)counted_if_read(&a.y, y, v.y) *
                      (float)counted_if_read(&a.x, x, v.x);
        if (count > 0)
            sum += AT(const float, dy)[output_at(&a, v, z, y, x)] / count;
    }
    AT(float, dx)[INDEX] = sum;
}
