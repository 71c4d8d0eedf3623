/* Gathering and scattering by index, and the losses of class labels. No kernel here runs before survey_indices
 * has found all its indices good. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/element.h"
#include "gpu/kernels/fold.h"
#include "gpu/kernels/indexing.h"

FUNCTION int64_t index_at(GLOBAL const char *indices, int at, int type) {
    return type == HD_AS_INT64 ? ((GLOBAL const int64_t *)indices)[at] : ((GLOBAL const int32_t *)indices)[at];
}

FUNCTION int position_at(GLOBAL const char *indices, int at, int type, int size) {
    int index = (int)index_at(indices, at, type);
    return index < 0 ? index + size : index;
}

KERNEL(HD_BLOCK) survey_indices(BUFFER(surveys), BUFFER(indices), hd_survey_args a) {
    SHARED int32_t bad_places[HD_BLOCK], ignored[HD_BLOCK];
    int bad_place = a.count, skipped = 0;
    NO_UNROLL
    for (int at = INDEX; at < a.count; at += BLOCKS_X * HD_BLOCK) {
        int64_t index = index_at(AT(const char, indices), at, a.type);
        if (a.ignores && index == a.ignored)
            skipped++;
        else if (index < a.least || index >= a.end)
            bad_place = min(bad_place, at);
    }
    bad_places[THREAD] = bad_place;
    ignored[THREAD] = skipped;
    NO_UNROLL
    for (int width = HD_BLOCK / 2; width > 0; width /= 2) {
        BARRIER();
        if (THREAD < width) {
            bad_places[THREAD] = bad_place = min(bad_place, bad_places[THREAD + width]);
            ignored[THREAD] = skipped += ignored[THREAD + width];
        }
    }
    if (THREAD == 0) {
        GLOBAL hd_survey *survey = AT(hd_survey, surveys) + BLOCK_X;
        survey->bad_index = bad_place < a.count ? index_at(AT(const char, indices), bad_place, a.type) : 0;
        survey->bad_place = bad_place;
        survey->ignored = skipped;
    }
}

typedef struct spot {
    int outer, middle, inner;
} spot;

FUNCTION spot own_spot(const hd_pick_args *a, int middle_size) {
    int row = divide(INDEX, a->by_inner), outer = divide(row, a->by_middle);
    spot s = {outer, row - outer * middle_size, INDEX - row * a->inner};
    return s;
}

KERNEL(HD_BLOCK) gather_slices(BUFFER(y), BUFFER(x), BUFFER(indices), hd_pick_args a) {
    if (INDEX >= a.count)
        return;
    spot s = own_spot(&a, a.picks);
    int position = position_at(AT(const char, indices), s.middle, a.type, a.size);
    move_element(AT(char, y), INDEX, AT(const char, x), (s.outer * a.size + position) * a.inner + s.inner,
                 a.bytes);
}

FUNCTION int named_place(const hd_name_args *a, GLOBAL const char *indices) {
    return follow(split(INDEX, &a->radix), &a->steps) +
           position_at(indices, INDEX, a->type, a->size) * a->stride;
}

KERNEL(HD_BLOCK) gather_elements(BUFFER(y), BUFFER(x), BUFFER(indices), hd_name_args a) {
    if (INDEX < a.count)
        move_element(AT(char, y), INDEX, AT(const char, x), named_place(&a, AT(const char, indices)), a.bytes);
}

/* A scatter has no atomics. The updates are sorted by their place, and each place then takes its own in order.
 * A key has the place in its upper half and the update's number in its lower, so no two are equal. */

/* Sorts each block's keys, by counting those below each. */
KERNEL(HD_BLOCK) sort_keys(BUFFER(keys), BUFFER(indices), hd_name_args a) {
    SHARED uint32_t places[HD_BLOCK];
    uint32_t place = INDEX < a.count ? (uint32_t)named_place(&a, AT(const char, indices)) : 0xffffffffU;
    places[THREAD] = place;
    BARRIER();
    int below = 0, count = min(HD_BLOCK, a.count - BLOCK_X * HD_BLOCK);
    if (THREAD >= count)
        return;
    NO_UNROLL
    for (int other = 0; other < count; other++)
        below += places[other] < place + (other < THREAD);
    AT(uint64_t, keys)[BLOCK_X * HD_BLOCK + below] = (uint64_t)place << 32 | (uint32_t)INDEX;
}

/* The first of keys[first .. end-1] that is not below this one. */
FUNCTION int find_key(GLOBAL const uint64_t *keys, int first, int end, uint64_t key) {
    NO_UNROLL
    while (first < end) {
        int middle = first + (end - first) / 2;
        if (keys[middle] < key)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* Merges pairs of sorted runs, whose length is a power of two. */
KERNEL(HD_BLOCK) merge_keys(BUFFER(merged), BUFFER(keys), int32_t count, int32_t run) {
    if (INDEX >= count)
        return;
    GLOBAL const uint64_t *keys = AT(const uint64_t, keys);
    int own = INDEX & -run, other = min(own ^ run, count);
    int below = find_key(keys, other, other + min(run, count - other), keys[INDEX]) - other;
    AT(uint64_t, merged)[(own & ~run) + (INDEX - own) + below] = keys[INDEX];
}

/* x is zero if it is not given. */
KERNEL(HD_BLOCK)
scatter_sorted(BUFFER(y), BUFFER(x), BUFFER(updates), BUFFER(keys), hd_pick_args a, int32_t how) {
    if (INDEX >= a.count)
        return;
    GLOBAL const uint64_t *keys = AT(const uint64_t, keys);
    spot s = own_spot(&a, a.size);
    float value = IS_GIVEN(x) ? AT(const float, x)[INDEX] : 0.0f;
    NO_UNROLL
    for (int k = find_key(keys, 0, a.picks, (uint64_t)s.middle << 32);
         k < a.picks && (int)(keys[k] >> 32) == s.middle; k++) {
        float update =
            AT(const float, updates)[(s.outer * a.picks + (int)(uint32_t)keys[k]) * a.inner + s.inner];
        value =
            how == HD_SCATTER_REPLACE ? update : fold_two(how - HD_SCATTER_ADD + HD_FOLD_SUM, value, update);
    }
    AT(float, y)[INDEX] = value;
}

/* Weighted sums of slices. Those of result o are entries starts[o] .. starts[o+1]-1 of the two tables. */
KERNEL(HD_BLOCK)
resample_slices(BUFFER(y), BUFFER(x), BUFFER(starts), BUFFER(positions), BUFFER(weights), hd_pick_args a) {
    if (INDEX >= a.count)
        return;
    spot s = own_spot(&a, a.picks);
    GLOBAL const float *x = AT(const float, x) + (s.outer * a.size * a.inner + s.inner);
    float sum = 0.0f;
    NO_UNROLL
    for (int k = AT(const int32_t, starts)[s.middle]; k < AT(const int32_t, starts)[s.middle + 1]; k++)
        sum = fma(AT(const float, weights)[k], x[AT(const int32_t, positions)[k] * a.inner], sum);
    AT(float, y)[INDEX] = sum;
}

KERNEL(HD_BLOCK) weighted_rows(BUFFER(y), BUFFER(table), BUFFER(indices), BUFFER(weights), hd_rows_args a) {
    if (INDEX >= a.count)
        return;
    int row = divide(INDEX, a.by_columns);
    GLOBAL const float *column = AT(const float, table) + (INDEX - row * a.columns);
    float sum = 0.0f;
    UNROLL_BY_FOUR
    for (int k = row * a.terms; k < (row + 1) * a.terms; k++) {
        float weight = AT(const float, weights)[k], x = column[(int)AT(const int64_t, indices)[k] * a.columns];
        sum = weight != 0.0f ? fma(weight, x, sum) : sum;
    }
    AT(float, y)[INDEX] = sum;
}

KERNEL(HD_BLOCK) spread_rows(BUFFER(table), BUFFER(y), BUFFER(keys), BUFFER(weights), hd_rows_args a) {
    if (INDEX >= a.count)
        return;
    GLOBAL const uint64_t *keys = AT(const uint64_t, keys);
    int row = divide(INDEX, a.by_columns), first = find_key(keys, 0, a.entries, (uint64_t)row << 32);
    int end = find_key(keys, first, a.entries, (uint64_t)(row + 1) << 32);
    GLOBAL const float *column = AT(const float, y) + (INDEX - row * a.columns);
    float sum = 0.0f;
    UNROLL_BY_FOUR
    for (int k = first; k < end; k++) {
        int entry = (int)(uint32_t)keys[k];
        float weight = AT(const float, weights)[entry], x = column[divide(entry, a.by_terms) * a.columns];
        sum = weight != 0.0f ? fma(weight, x, sum) : sum;
    }
    AT(float, table)[INDEX] = sum;
}

KERNEL(HD_BLOCK) row_products(BUFFER(products), BUFFER(table), BUFFER(indices), BUFFER(y), hd_rows_args a) {
    SHARED float shares[HD_BLOCK];
    lane l = {BLOCK_X * (HD_BLOCK / HD_ROW_LANES) + THREAD / HD_ROW_LANES, THREAD % HD_ROW_LANES, HD_ROW_LANES,
              1};
    float sum = 0.0f;
    if (l.item < a.count) {
        GLOBAL const float *row = AT(const float, table) + (int)AT(const int64_t, indices)[l.item] * a.columns;
        GLOBAL const float *y = AT(const float, y) + divide(l.item, a.by_terms) * a.columns;
        UNROLL_BY_FOUR
        for (int c = l.index; c < a.columns; c += HD_ROW_LANES)
            sum = fma(row[c], y[c], sum);
    }
    sum = fold_lanes(&l, shares, HD_FOLD_SUM, sum);
    if (l.item < a.count && l.index == 0)
        AT(float, products)[l.item] = sum;
}

/* A thread for each label. */
KERNEL(HD_BLOCK) pick_losses(BUFFER(losses), BUFFER(scores), BUFFER(labels), hd_label_args a) {
    if (INDEX >= a.count)
        return;
    int64_t label = index_at(AT(const char, labels), INDEX, a.type);
    int sample = divide(INDEX, a.by_places);
    int at =
        sample * a.sample_stride + (INDEX - sample * a.places) * a.place_stride + (int)label * a.class_stride;
    AT(float, losses)[INDEX] = (label == a.ignored ? 0.0f : -AT(const float, scores)[at]) / a.divisor;
}

/* A thread for each score of a channel-last gradient. */
KERNEL(HD_BLOCK) spread_losses(BUFFER(dx), BUFFER(dy), BUFFER(labels), hd_label_args a) {
    if (INDEX >= a.count * a.classes)
        return;
    int at = divide(INDEX, a.by_classes);
    int64_t label = index_at(AT(const char, labels), at, a.type);
    int is_chosen = label != a.ignored && label == INDEX - at * a.classes;
    AT(float, dx)[INDEX] = is_chosen ? -AT(const float, dy)[a.is_reduced ? 0 : at] / a.divisor : 0.0f;
}
