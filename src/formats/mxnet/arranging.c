/* Joining, cutting and padding. */
#include "formats/mxnet/site.h"

static void concat(hd_mx_site *s) {
    hd_value *in = hd_mx_inputs(s);
    if (in)
        s->out[0] = hd_b_concat(s->b, hd_mx_axis(s, "dim", 1), in, s->node->in_count);
}

static void stack(hd_mx_site *s) {
    int axis = hd_mx_axis_in(s, hd_mx_int(s, "axis", 0), s->from.rank + 1);
    hd_value *in = hd_mx_inputs(s);
    for (int i = 0; in && i < s->node->in_count; i++)
        in[i] = hd_mx_unsqueeze(s, in[i], axis);
    if (in)
        s->out[0] = hd_b_concat(s->b, axis, in, s->node->in_count);
}

static void squeeze_parts(hd_mx_site *s, int axis) {
    for (int i = 0; i < s->out_count && hd_mx_flag(s, "squeeze_axis", false); i++)
        s->out[i] = hd_mx_no_scalar(s, hd_mx_squeeze(s, s->out[i], axis));
}

static void split_evenly(hd_mx_site *s, int64_t parts) {
    int axis = hd_mx_axis(s, "axis", 1);
    HD_MX_NEEDS(s, HD_E_SHAPE, s->from.dims[axis] % parts == 0,
                "its input is %s, whose axis %d does not make %" PRId64 " equal parts",
                hd_shape_text(&s->from).text, axis, parts);
    if (hd_mx_make_outputs(s, parts))
        hd_b_emit(s->b,
                  (hd_operation){&hd_op_split, HD_ATTRS(HD_INT("axis", axis), HD_INT("num_outputs", parts))},
                  &s->x, 1, s->out, s->out_count);
    squeeze_parts(s, axis);
}

static void slice_channel(hd_mx_site *s) {
    split_evenly(s, hd_mx_count(s, "num_outputs", HD_MX_REQUIRED));
}

/* The indices are where the parts start. */
static void split_at(hd_mx_site *s) {
    int64_t sections = hd_mx_int(s, "sections", 0);
    if (sections > 0) {
        split_evenly(s, sections);
        return;
    }
    int axis = hd_mx_axis(s, "axis", 1);
    hd_mx_tuple starts = hd_mx_ints(s, "indices");
    HD_MX_NEEDS(s, HD_E_FORMAT, starts.count > 0, "it needs indices or sections");
    if (!hd_mx_make_outputs(s, starts.count))
        return;
    for (int i = 0; i < starts.count; i++)
        s->out[i] =
            hd_b_slice(s->b, s->x, axis, starts.at[i], i + 1 < starts.count ? starts.at[i + 1] : INT64_MAX);
    squeeze_parts(s, axis);
}

static void slice_axis(hd_mx_site *s) {
    int axis = hd_mx_axis(s, "axis", HD_MX_REQUIRED);
    s->out[0] = hd_b_slice(s->b, s->x, axis, hd_mx_int(s, "begin", 0), hd_mx_int(s, "end", INT64_MAX - 1));
}

static hd_value slice_by(const hd_mx_site *s, const hd_mx_tuple lists[4]) {
    hd_value in[5] = {s->x};
    for (int i = 0; i < 4; i++)
        in[1 + i] = hd_b_ints(s->b, lists[i].at, lists[0].count);
    return hd_b_apply(s->b, (hd_operation){&hd_op_slice, NULL}, in, 5);
}

enum { STARTS, ENDS, AXES, STEPS };

static void slice(hd_mx_site *s) {
    hd_mx_tuple lists[] = {[STARTS] = hd_mx_ints_or_none(s, "begin"),
                           [ENDS] = hd_mx_ints_or_none(s, "end"),
                           [STEPS] = hd_mx_ints_or_none(s, "step")};
    HD_MX_NEEDS(s, HD_E_FORMAT, lists[STARTS].count > 0 && lists[ENDS].count == lists[STARTS].count,
                "it needs a begin and an end of one length");
    for (int i = 0; i < lists[STARTS].count; i++) {
        if (i >= lists[STEPS].count || lists[STEPS].at[i] == HD_MX_NONE)
            lists[STEPS].at[i] = 1;
        bool descends = lists[STEPS].at[i] < 0;
        if (lists[STARTS].at[i] == HD_MX_NONE)
            lists[STARTS].at[i] = descends ? -1 : 0;
        if (lists[ENDS].at[i] == HD_MX_NONE)
            lists[ENDS].at[i] = descends ? INT64_MIN : INT64_MAX;
        lists[AXES].at[i] = i;
    }
    s->out[0] = slice_by(s, lists);
}

static void reverse(hd_mx_site *s) {
    hd_mx_tuple lists[4] = {[AXES] = hd_mx_ints(s, "axis")};
    for (int i = 0; i < lists[AXES].count; i++) {
        lists[STARTS].at[i] = lists[STEPS].at[i] = -1;
        lists[ENDS].at[i] = INT64_MIN;
    }
    lists[STARTS].count = lists[AXES].count;
    s->out[0] = slice_by(s, lists);
}

static void slice_like(hd_mx_site *s) {
    hd_builder *b = s->b;
    hd_value like = hd_mx_input(s, 1);
    hd_type other = hd_b_type(b, like);
    hd_mx_tuple axes = hd_mx_ints(s, "axes");
    bool is_all = axes.count == 0;
    axes.count = is_all ? s->from.rank : axes.count;
    for (int i = 0; i < axes.count; i++) {
        axes.at[i] = is_all ? i : hd_mx_axis_in(s, axes.at[i], s->from.rank);
        HD_MX_NEEDS(s, HD_E_SHAPE,
                    axes.at[i] < other.rank && other.dims[axes.at[i]] <= s->from.dims[axes.at[i]],
                    "%s cannot be cut to %s", hd_shape_text(&s->from).text, hd_shape_text(&other).text);
    }
    hd_value which = hd_b_ints(b, axes.at, axes.count), starts = hd_b_ints(b, (hd_mx_tuple){0}.at, axes.count);
    s->out[0] = HD_APPLY(b, slice, s->x, starts, HD_APPLY(b, gather, HD_APPLY(b, shape, like), which), which);
}

static void crop(hd_mx_site *s) {
    hd_builder *b = s->b;
    HD_MX_NEEDS_IMAGES(s);
    hd_mx_tuple offset = hd_mx_each(s, "offset", 2, 0, 0), wanted = hd_mx_each(s, "h_w", 2, 0, 0);
    bool is_centred = hd_mx_flag(s, "center_crop", false);
    hd_value like = s->node->in_count > 1 ? hd_mx_input(s, 1) : HD_NONE;
    hd_type other =
        like != HD_NONE ? hd_b_type(b, like) : HD_TYPE(HD_FLOAT32, 1, 1, wanted.at[0], wanted.at[1]);
    for (int axis = 2; axis < 4; axis++)
        HD_MX_NEEDS(s, HD_E_SHAPE,
                    other.rank == 4 && other.dims[axis] > 0 &&
                        other.dims[axis] + (is_centred ? 0 : offset.at[axis - 2]) <= s->from.dims[axis],
                    "%s cannot be cropped to the height and width of %s", hd_shape_text(&s->from).text,
                    hd_shape_text(&other).text);
    hd_value size = like != HD_NONE ? hd_b_sizes(b, like, 2, 4) : hd_b_ints(b, wanted.at, 2), start;
    if (is_centred) {
        start = HD_APPLY(b, sub, hd_b_sizes(b, s->x, 2, 4), size);
        start = HD_APPLY(b, div, start, HD_SIZES(b, 2));
    } else {
        start = hd_b_ints(b, offset.at, 2);
    }
    hd_value end = HD_APPLY(b, add, start, size);
    s->out[0] = HD_APPLY(b, slice, s->x, start, end, HD_SIZES(b, 2, 3));
}

static void pad(hd_mx_site *s) {
    static const char *const modes[] = {"constant", "edge", "reflect"};
    int rank = s->from.rank, mode = hd_mx_choice(s, "mode", "constant edge reflect", NULL);
    hd_mx_tuple pairs = hd_mx_each(s, "pad_width", 2 * rank, 0, HD_MX_REQUIRED), pads = pairs;
    for (int i = 0; i < pairs.count; i++)
        pads.at[i % 2 * rank + i / 2] = pairs.at[i];
    hd_value in[3] = {s->x, hd_b_ints(s->b, pads.at, pads.count)};
    in[2] = hd_mx_number(s, hd_mx_real(s, "constant_value", 0));
    s->out[0] =
        hd_b_apply(s->b, (hd_operation){&hd_op_pad, HD_ATTRS(HD_TEXT("mode", modes[mode]))}, in, mode ? 2 : 3);
}

const hd_mx_type hd_mx_arranging_types[] = {
    {"Concat concat _rnn_param_concat", concat, .inputs = {1, HD_MX_MANY}},
    {"stack", stack, .inputs = {1, HD_MX_MANY}},
    {"SliceChannel split", slice_channel, {1, 1}, .flags = HD_MX_NUMBERED},
    {"_split_v2", split_at, .inputs = {1, 1}},
    {"slice_axis", slice_axis, .inputs = {1, 1}},
    {"slice crop", slice, .inputs = {1, 1}},
    {"slice_like", slice_like, .inputs = {2, 2}},
    {"reverse flip", reverse, {1, 1}, .flags = HD_MX_KEEPS_SHAPE},
    {"Crop", crop, .inputs = {1, 2}},
    {"Pad pad", pad, .inputs = {1, 1}},
    {0}};
