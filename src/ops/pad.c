/* Padding, one axis at a time, as a Concat of the input and its margins; and CenterCropPad, which is one Pad.
 */
#include "ops/check.h"
#include "ops/compose.h"
#include "ops/sample.h"
#include "tensor/element.h"

enum { CONSTANT, REFLECT, EDGE, WRAP };
static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};

#define LARGEST_PAD ((int64_t)1 << 31)

/* The element that a place outside the axis repeats. */
static int64_t source_of(int64_t place, int64_t size, int mode) {
    int64_t period = mode == WRAP ? size : hd_max(2 * size - 2, 1), phase = (place % period + period) % period;
    return phase < size ? phase : period - phase;
}

static hd_value repeated_places(hd_builder *b, int64_t first, int64_t count, int64_t size, int mode) {
    hd_tensor *indices = hd_b_new_tensor(b, &HD_TYPE(HD_INT64, count));
    for (int64_t i = 0; indices && i < count; i++)
        hd_set_integer(&indices->view, i, source_of(first + i, size, mode));
    return hd_b_give_constant(b, indices);
}

/* What fills `count` places along the axis, from `first` on. */
static hd_value margin(hd_builder *b, hd_value x, int axis, int64_t first, int64_t count, int mode,
                       hd_value fill) {
    hd_type type = hd_b_type(b, x);
    int64_t size = type.dims[axis];
    if (mode != CONSTANT && size == 0) {
        hd_b_fail(b, HD_E_SHAPE, "axis %d is empty, so it has nothing to repeat; use mode 'constant'", axis);
        return HD_NONE;
    }
    if (mode == REFLECT || mode == WRAP)
        return HD_APPLY_WITH(b, gather, HD_ATTRS(HD_INT("axis", axis)), x,
                             repeated_places(b, first, count, size, mode));
    if (mode == EDGE)
        fill = hd_b_slice(b, x, axis, first < 0 ? 0 : size - 1, first < 0 ? 1 : size);
    type.dims[axis] = count;
    return hd_b_expand(b, fill, &type);
}

static hd_value pad_axis(hd_builder *b, hd_value x, int axis, int64_t before, int64_t after, int mode,
                         hd_value fill) {
    int64_t size = hd_b_type(b, x).dims[axis];
    if (hd_max(before, after) > LARGEST_PAD || hd_min(before, after) < -size || before + size + after < 0) {
        hd_b_fail(b, HD_E_SHAPE,
                  "axis %d has size %" PRId64 " and cannot take the pads %" PRId64 " and %" PRId64
                  "; use smaller ones",
                  axis, size, before, after);
        return HD_NONE;
    }
    if (before < 0 || after < 0) {
        x = hd_b_slice(b, x, axis, hd_max(-before, 0), size + hd_min(after, 0));
        size = hd_b_type(b, x).dims[axis];
    }
    hd_value parts[3];
    int count = 0;
    if (before > 0)
        parts[count++] = margin(b, x, axis, -before, before, mode, fill);
    parts[count++] = x;
    if (after > 0)
        parts[count++] = margin(b, x, axis, size, after, mode, fill);
    return count == 1 ? x : hd_b_concat(b, axis, parts, count);
}

static void pad_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]);
    hd_int_list pads, axes;
    int mode;
    HD_B_TRY(b, hd_resolve_choice(&node->is, "mode", modes, &mode, &b->error));
    HD_B_TRY(b, hd_read_list(hd_b_known(b, node->in[1]), "'pads'", &pads, &b->error));
    HD_B_TRY(b, hd_read_axes(hd_b_known(b, hd_node_input(node, 3)), x.rank, &axes, &b->error));
    int count = axes.count ? axes.count : x.rank;
    if (pads.count != 2 * count)
        hd_b_fail(b, HD_E_SHAPE, "'pads' has %d values for the input %s; give %d, two for each axis",
                  pads.count, hd_shape_text(&x).text, 2 * count);
    hd_value fill = hd_node_input(node, 2);
    hd_type given = hd_b_type(b, fill);
    if (mode == CONSTANT)
        fill = fill == HD_NONE || hd_type_count(&given) == 0 ? hd_b_scalar(b, x.dtype, 0)
                                                             : hd_b_reshape(b, fill, &(hd_type){0});
    out[0] = node->in[0];
    for (int i = 0; i < count && hd_b_ok(b); i++)
        out[0] =
            pad_axis(b, out[0], axes.count ? (int)axes.at[i] : i, pads.at[i], pads.at[count + i], mode, fill);
}

static void pad_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 1, 4);
    int64_t axes[HD_MAX_RANK], pads[2 * HD_MAX_RANK] = {0};
    int count = hd_draw_axes(s, x.rank, axes);
    for (int i = 0; i < 2 * count; i++)
        pads[i] = hd_draw(s, x.dims[(axes[i % count] + x.rank) % x.rank] > 2 ? -1 : 0, 3);
    hd_sample_input(s, x);
    hd_sample_list(s, pads, 2 * count);
    hd_sample_input(s, (hd_type){.dtype = hd_draw_flag(s) ? s->real : HD_NO_DTYPE});
    hd_sample_list(s, axes, count);
    hd_sample_text(s, "mode", hd_draw_choice(s, modes));
}

const hd_op hd_op_pad = {
    .name = "Pad",
    .summary = "Adds a constant, reflected, edge or wrapped margin. Negative pads crop first.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 4,
    .attrs = HD_ATTRS(HD_TEXT("mode", "constant")),
    .shape_reads = HD_IN(1) | HD_IN(3),
    .expand = pad_expand,
    .sample = pad_sample,
};

/* CenterCropPad. */

static void center_crop_pad_expand(hd_builder *b, const hd_node *node, hd_value out[]) {
    hd_type x = hd_b_type(b, node->in[0]), y = x;
    hd_int_list axes, sizes;
    HD_B_TRY(b, hd_resolve_axes_or_all(&node->is, x.rank, &axes, &b->error));
    HD_B_TRY(b, hd_read_list(hd_b_known(b, node->in[1]), "the shape", &sizes, &b->error));
    if (sizes.count != axes.count) {
        hd_b_fail(b, HD_E_SHAPE, "the shape has %d sizes; give one for each axis", sizes.count);
        return;
    }
    for (int i = 0; i < sizes.count; i++)
        y.dims[axes.at[i]] = sizes.at[i];
    HD_B_TRY(b, hd_type_check(&y, &b->error));
    int64_t pads[2 * HD_MAX_RANK] = {0};
    for (int axis = 0; axis < x.rank; axis++) {
        pads[axis] = (y.dims[axis] - x.dims[axis]) / 2;
        pads[x.rank + axis] = y.dims[axis] - x.dims[axis] - pads[axis];
    }
    out[0] = HD_APPLY(b, pad, node->in[0], hd_b_ints(b, pads, 2 * x.rank));
}

static void center_crop_pad_sample(hd_sample *s) {
    hd_type x = hd_draw_type(s, 1, 4), sizes = hd_draw_type(s, 4, 4);
    int64_t axes[HD_MAX_RANK];
    int count = hd_draw_axes(s, x.rank, axes);
    hd_sample_input(s, x);
    hd_sample_list(s, sizes.dims, count);
    hd_sample_ints(s, "axes", axes, count);
}

const hd_op hd_op_center_crop_pad = {
    .name = "CenterCropPad",
    .summary = "Crops, or pads with zeros, about the centre to the given sizes along `axes`.",
    .flags = HD_OP_ONNX,
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs = HD_ATTRS(HD_INTS("axes", NULL, 0)),
    .shape_reads = HD_IN(1),
    .expand = center_crop_pad_expand,
    .sample = center_crop_pad_sample,
};
