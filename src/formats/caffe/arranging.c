/* Layers that cut, join, reshape and choose. */
#include <math.h>

#include "base/context.h"
#include "formats/caffe/layer.h"

static void split(hd_site *s) {
    for (int i = 0; i < s->out_count; i++)
        s->out[i] = s->x;
}

static void concat(hd_site *s) {
    const caffe_concat *p = CAFFE_PARAM(s->layer, concat);
    HD_SITE_NEEDS(s, !p->axis.present || !p->concat_dim.present,
                  "give 'axis' or its old name concat_dim, not both");
    int axis = hd_site_axis(s, (p->concat_dim.present ? p->concat_dim : p->axis).value);
    s->out[0] = hd_b_concat(s->b, axis, s->in, s->in_count);
}

static void slice(hd_site *s) {
    const caffe_slice *p = CAFFE_PARAM(s->layer, slice);
    const caffe_ints cuts = p->slice_point;
    HD_SITE_NEEDS(s, !p->axis.present || !p->slice_dim.present,
                  "give 'axis' or its old name slice_dim, not both");
    int axis = hd_site_axis(s, (p->slice_dim.present ? p->slice_dim : p->axis).value);
    int64_t size = s->from.dims[axis];
    if (cuts.count == 0) {
        HD_SITE_NEEDS(s, size % s->out_count == 0,
                      "a size of %" PRId64 " does not make %d equal parts; give slice points", size,
                      s->out_count);
        hd_b_emit(
            s->b,
            (hd_operation){&hd_op_split, HD_ATTRS(HD_INT("axis", axis), HD_INT("num_outputs", s->out_count))},
            &s->x, 1, s->out, s->out_count);
        return;
    }
    HD_SITE_NEEDS(s, cuts.count + 1 == (size_t)s->out_count, "its %d tops need %d slice points, not %zu",
                  s->out_count, s->out_count - 1, cuts.count);
    for (size_t i = 0; i <= cuts.count; i++) {
        int64_t start = i > 0 ? cuts.items[i - 1] : 0, end = i < cuts.count ? cuts.items[i] : INT64_MAX;
        HD_SITE_NEEDS(s, start < end && start <= size,
                      "its slice points must rise from above 0, within the size %" PRId64, size);
        s->out[i] = hd_b_slice(s->b, s->x, axis, start, end);
    }
}

/* Puts sizes in the place of axes first .. end-1. ONNX's 0 and -1 mean what Caffe's do. */
static void replace_axes(hd_site *s, int first, int end, caffe_ints sizes) {
    int64_t dims[HD_MAX_RANK] = {0};
    HD_SITE_NEEDS(s, (size_t)first + sizes.count <= HD_MAX_RANK, "a blob has at most %d axes in Hardy",
                  HD_MAX_RANK);
    for (size_t i = 0; i < sizes.count; i++)
        dims[(size_t)first + i] = sizes.items[i];
    hd_value leading = hd_b_ints(s->b, dims, first + (int)sizes.count);
    s->out[0] = end == s->from.rank
                    ? HD_RESHAPE(s->b, s->x, leading)
                    : HD_RESHAPE(s->b, s->x, leading, hd_b_sizes(s->b, s->x, end, s->from.rank));
}

static void reshape(hd_site *s) {
    const caffe_reshape *p = CAFFE_PARAM(s->layer, reshape);
    int64_t first = p->axis.value < 0 ? s->from.rank + 1 + p->axis.value : p->axis.value;
    int64_t end = p->num_axes.value == -1 ? s->from.rank : first + p->num_axes.value;
    HD_SITE_NEEDS(s, first >= 0 && first <= end && end <= s->from.rank,
                  "its 'axis' and 'num_axes' do not lie within its bottom, which is %s",
                  hd_shape_text(&s->from).text);
    replace_axes(s, (int)first, (int)end, p->shape ? p->shape->dim : (caffe_ints){0});
}

static void flatten(hd_site *s) {
    const caffe_flatten *p = CAFFE_PARAM(s->layer, flatten);
    int first = hd_site_axis(s, p->axis.value), end = hd_site_axis(s, p->end_axis.value) + 1;
    HD_SITE_NEEDS(s, first <= end, "its end_axis lies before its axis");
    if (first == 1 && end == s->from.rank)
        s->out[0] = hd_b_flatten(s->b, s->x, 1);
    else
        replace_axes(s, first, end, (caffe_ints){&(int64_t){-1}, 1, 0});
}

/* HED's fork crops so that the pixels of both bottoms lie on the same places of the image. */
static bool find_alignment(const hd_site *s, int64_t offsets[2]) {
    const hd_placement *own = &s->placed_in[0], *guide = &s->placed_in[1];
    for (int i = 0; i < 2; i++) {
        double offset = (guide->start[i] - own->start[i]) / own->step[i];
        if (s->from.rank != 4 || own->root != guide->root || fabs(own->step[i] / guide->step[i] - 1) > 1e-9 ||
            !(offset > -1e-6 && offset < INT32_MAX) || fabs(offset - round(offset)) > 1e-6)
            return false;
        offsets[i] = (int64_t)round(offset);
    }
    return true;
}

static void align_crop(hd_site *s, int64_t offsets[2]) {
    int64_t found[2];
    bool aligns = find_alignment(s, found);
    hd_caffe_shared *shared = s->shared;
    if (shared->options->hed) {
        HD_SITE_NEEDS(s, aligns, "no whole offset aligns its two bottoms; give it a crop_param");
        offsets[0] = found[0];
        offsets[1] = found[1];
    } else if (aligns && (found[0] || found[1]) && !shared->has_warned_of_crop) {
        hd_warn(shared->model->context,
                "%s:%d:%d: layer '%s' has no crop_param, so it crops from the corner. HED's fork of Caffe "
                "would crop "
                "from %" PRId64 ", %" PRId64
                "; if the net was made for that, give --fork hed, or its output is shifted",
                shared->model->path, s->layer->origin.line, s->layer->origin.column, s->layer->name, found[0],
                found[1]);
        shared->has_warned_of_crop = true;
    }
}

static void crop(hd_site *s) {
    hd_builder *b = s->b;
    const caffe_crop *p = CAFFE_PARAM(s->layer, crop);
    hd_type guide = hd_b_type(b, s->in[1]);
    int first = hd_site_axis(s, p->axis.value), count = s->from.rank - first;
    int64_t offsets[HD_MAX_RANK] = {0}, axes[HD_MAX_RANK];
    HD_SITE_NEEDS(s, guide.rank == s->from.rank, "its bottoms are %s and %s; they must have as many axes",
                  hd_shape_text(&s->from).text, hd_shape_text(&guide).text);
    HD_SITE_NEEDS(s, p->offset.count <= 1 || p->offset.count == (size_t)count,
                  "it crops %d axes; give one offset, or one for each", count);
    if (!s->layer->crop_param)
        align_crop(s, offsets + first);
    for (int axis = first; axis < s->from.rank; axis++) {
        axes[axis] = axis;
        if (p->offset.count > 0)
            offsets[axis] = p->offset.items[p->offset.count > 1 ? axis - first : 0];
        HD_SITE_NEEDS(s, offsets[axis] + guide.dims[axis] <= s->from.dims[axis],
                      "along axis %d it takes %" PRId64 " from %" PRId64 " on, but its first bottom is only %s",
                      axis, guide.dims[axis], offsets[axis], hd_shape_text(&s->from).text);
    }
    hd_value starts = hd_b_ints(b, offsets + first, count), sizes = hd_b_sizes(b, s->in[1], first, guide.rank);
    hd_value ends = HD_APPLY(b, add, starts, sizes);
    hd_value part = HD_APPLY(b, slice, s->x, starts, ends, hd_b_ints(b, axes + first, count));
    /* Slice stops at the edge without a word. This refuses an input for which the crop reaches beyond it. */
    s->out[0] = HD_RESHAPE(b, part, hd_b_sizes(b, s->x, 0, first), sizes);
    s->placed = s->placed_in[0];
    for (int i = 0; i < 2; i++)
        s->placed.start[i] += s->placed.step[i] * (double)offsets[2 + i];
}

static void tile(hd_site *s) {
    const caffe_tile *p = CAFFE_PARAM(s->layer, tile);
    int axis = hd_site_axis(s, p->axis.value);
    int64_t repeats[HD_MAX_RANK];
    HD_SITE_NEEDS(s, p->tiles.value > 0, "it needs 'tiles' of 1 or more");
    for (int i = 0; i < s->from.rank; i++)
        repeats[i] = i == axis ? p->tiles.value : 1;
    s->out[0] = HD_APPLY(s->b, tile, s->x, hd_b_ints(s->b, repeats, s->from.rank));
}

static void permute(hd_site *s) {
    const caffe_ints listed = CAFFE_PARAM(s->layer, permute)->order;
    int64_t order[HD_MAX_RANK];
    bool is_listed[HD_MAX_RANK] = {0};
    int count = 0;
    for (size_t i = 0; i < listed.count; i++) {
        int64_t axis = listed.items[i];
        HD_SITE_NEEDS(s, axis < s->from.rank && !is_listed[axis], "its order must list different axes below %d",
                      s->from.rank);
        is_listed[order[count++] = axis] = true;
    }
    for (int axis = 0; axis < s->from.rank; axis++)
        if (!is_listed[axis])
            order[count++] = axis;
    s->out[0] = hd_b_transpose(s->b, s->x, order, count);
}

static void shuffle_channel(hd_site *s) {
    int64_t groups = CAFFE_PARAM(s->layer, shuffle_channel)->group.value,
            channels = s->from.dims[hd_site_axis(s, 1)];
    HD_SITE_NEEDS(s, groups > 0 && channels % groups == 0,
                  "its %" PRId64 " channels do not make %" PRId64 " groups", channels, groups);
    hd_value grouped = HD_RESHAPE(s->b, s->x, HD_SIZES(s->b, 0, groups, channels / groups, -1));
    s->out[0] = hd_b_shaped_like(s->b, hd_b_transpose(s->b, grouped, (const int64_t[]){0, 2, 1, 3}, 4), s->x);
}

static void batch_reindex(hd_site *s) {
    HD_SITE_NEEDS(s, hd_b_type(s->b, s->in[1]).rank == 1,
                  "its second bottom must be a list of indices, with one axis");
    s->out[0] = HD_APPLY(s->b, gather, s->x, hd_b_cast(s->b, s->in[1], HD_INT64));
}

static void filter(hd_site *s) {
    hd_type selector = hd_b_type(s->b, s->in[s->in_count - 1]);
    HD_SITE_NEEDS(s, s->out_count == s->in_count - 1, "it needs a top for each bottom but the last");
    hd_value is_kept = hd_b_cast(s->b, HD_RESHAPE(s->b, s->in[s->in_count - 1], HD_SIZES(s->b, -1)), HD_BOOL);
    hd_value samples = HD_APPLY(s->b, non_zero, is_kept);
    samples = HD_APPLY(s->b, squeeze, samples, HD_SIZES(s->b, 0));
    for (int i = 0; i < s->out_count; i++) {
        hd_type type = hd_b_type(s->b, s->in[i]);
        HD_SITE_NEEDS(s, type.rank > 0 && type.dims[0] == hd_type_count(&selector),
                      "its last bottom is %s, but must have one number for each sample of %s",
                      hd_shape_text(&selector).text, hd_shape_text(&type).text);
        s->out[i] = HD_APPLY(s->b, gather, s->in[i], samples);
    }
}

/* The k largest along an axis and their places. Ties go to the higher place, so TopK sees the axis backwards.
 */
static void find_largest(const hd_site *s, hd_value x, int axis, int64_t k, hd_value out[2]) {
    hd_builder *b = s->b;
    const hd_attr along = HD_INT("axis", axis);
    if (k == 1) {
        out[1] = HD_APPLY_WITH(b, arg_max, HD_ATTRS(along, HD_INT("select_last_index", 1)), x);
        out[0] = HD_APPLY_WITH(b, gather_elements, HD_ATTRS(along), x, out[1]);
    } else {
        hd_value back = HD_SIZES(b, -1), end = HD_SIZES(b, -INT64_MAX);
        hd_value backwards = HD_APPLY(b, slice, x, back, end, HD_SIZES(b, axis), back);
        hd_b_emit(b, (hd_operation){&hd_op_top_k, HD_ATTRS(along)}, HD_VALUES(backwards, HD_SIZES(b, k)), out,
                  2);
        out[1] = HD_APPLY(b, sub, hd_b_shift(b, hd_b_sizes(b, x, axis, axis + 1), -1), out[1]);
    }
    out[1] = hd_b_cast(b, out[1], HD_FLOAT32);
}

static void argmax(hd_site *s) {
    const caffe_argmax *p = CAFFE_PARAM(s->layer, argmax);
    int axis = hd_site_axis(s, p->axis.present ? p->axis.value : 0);
    int64_t size = p->axis.present ? s->from.dims[axis] : hd_dims_product(&s->from, 1, s->from.rank);
    HD_SITE_NEEDS(s, p->top_k.value >= 1 && p->top_k.value <= size, "its top_k must be 1 to %" PRId64, size);
    hd_value found[2];
    if (p->axis.present) {
        find_largest(s, s->x, axis, p->top_k.value, found);
        s->out[0] = found[!p->out_max_val.value];
        return;
    }
    find_largest(s, HD_RESHAPE(s->b, s->x, HD_SIZES(s->b, 0, 1, -1)), 2, p->top_k.value, found);
    hd_value rows = p->out_max_val.value ? hd_b_concat(s->b, 1, HD_VALUES(found[1], found[0])) : found[1];
    s->out[0] = hd_b_trail(s->b, rows, s->from.rank - 3);
}

const hd_caffe_type hd_caffe_arranging_types[] = {
    {"Split", split, {1, 1}, {1, HD_CAFFE_MANY}, HD_CAFFE_SHARES},
    {"Silence", split, {1, HD_CAFFE_MANY}, {0, 0}, 0},
    {"Concat", concat, {1, HD_CAFFE_MANY}, {1, 1}, HD_CAFFE_SHARES},
    {"Slice", slice, {1, 1}, {1, HD_CAFFE_MANY}, HD_CAFFE_SHARES},
    {"Reshape", reshape, {1, 1}, {1, 1}, HD_CAFFE_SHARES},
    {"Flatten", flatten, {1, 1}, {1, 1}, HD_CAFFE_SHARES},
    {"Crop", crop, {2, 2}, {1, 1}, 0},
    {"Tile", tile, {1, 1}, {1, 1}, 0},
    {"Permute", permute, {1, 1}, {1, 1}, 0},
    {"ShuffleChannel", shuffle_channel, {1, 1}, {1, 1}, 0},
    {"BatchReindex", batch_reindex, {2, 2}, {1, 1}, 0},
    {"Filter", filter, {2, HD_CAFFE_MANY}, {1, HD_CAFFE_MANY}, 0},
    {"ArgMax", argmax, {1, 1}, {1, 1}, 0},
    {0}};
