/* Turns a node of any opset into Hardy's form, which is that of HD_ONNX_OPSET. */
#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "formats/onnx/importer.h"
#include "ops/compose.h"
#include "tensor/element.h"

enum { SPARE = 5 }; /* room for the inputs and attributes that upgrades add */

/* A node on its way. */
typedef struct draft {
    onnx_importer *im;
    hd_builder *b;
    const onnx_node *node;
    const hd_op *op;
    hd_attr *attrs;
    hd_value *in;
    int attr_count, input_count, output_count;
    hd_value final_shape, padded_shape; /* if one is set, the output is reshaped or padded to it */
    bool has_real_mask;                 /* the second output has the type of the first */
} draft;

typedef struct upgrade {
    const char *op_type; /* "" for all; a final * matches any ending */
    int first, last;     /* the opsets that need it */
    void (*apply)(draft *d, const struct upgrade *row);
    const char *attr;
    int input;
} upgrade;

/* Removes the attribute and gives it. It has no name if it was absent. */
static hd_attr take(draft *d, const char *name, hd_attr_kind kind) {
    const hd_attr *found = hd_attr_find(d->attrs, name);
    if (!found)
        return (hd_attr){0};
    hd_attr attr = *found;
    d->attrs[found - d->attrs] = d->attrs[--d->attr_count];
    d->attrs[d->attr_count] = (hd_attr){0};
    if (!kind || attr.kind == kind)
        return attr;
    hd_b_fail(d->b, HD_E_FORMAT, "attribute '%s' is of the wrong kind", name);
    return (hd_attr){0};
}

static int64_t take_int(draft *d, const char *name, int64_t fallback) {
    hd_attr attr = take(d, name, HD_ATTR_INT);
    return attr.name ? attr.integer : fallback;
}

static void set_default(draft *d, hd_attr attr) {
    if (!hd_attr_find(d->attrs, attr.name))
        d->attrs[d->attr_count++] = attr;
}

static void set_input(draft *d, int index, hd_value value) {
    d->in[index] = value;
    d->input_count = (int)hd_max(d->input_count, index + 1);
}

static hd_value floats(hd_builder *b, const double values[], int count) {
    hd_tensor *tensor;
    if (!hd_b_ok(b) || !hd_b_check(b, hd_tensor_empty(&HD_TYPE(HD_FLOAT32, count), &tensor, &b->error)))
        return HD_NONE;
    for (int i = 0; i < count; i++)
        hd_set_real(&tensor->view, i, values[i]);
    hd_value value = hd_b_constant(b, tensor);
    hd_tensor_release(tensor);
    return value;
}

static void drop(draft *d, const upgrade *row) {
    take(d, row->attr, 0);
}

static void to_input(draft *d, const upgrade *row) {
    hd_attr attr = take(d, row->attr, 0);
    if (attr.kind == HD_ATTR_INTS)
        set_input(d, row->input, hd_b_ints(d->b, attr.ints, attr.count));
    else if (attr.kind == HD_ATTR_INT)
        set_input(d, row->input, hd_b_ints(d->b, &attr.integer, 1));
    else if (attr.kind == HD_ATTR_REALS)
        set_input(d, row->input, floats(d->b, attr.reals, attr.count));
    else if (attr.kind == HD_ATTR_REAL && d->in[0] != HD_NONE)
        set_input(d, row->input, hd_b_scalar_like(d->b, d->in[0], attr.real));
    else if (attr.name)
        hd_b_fail(d->b, HD_E_FORMAT, "attribute '%s' does not fit this node", row->attr);
}

/* Early opsets list outputs for training whether or not anything reads them. */
static void drop_idle_outputs(draft *d, const upgrade *row) {
    (void)row;
    for (; d->output_count > 1; d->output_count--) {
        const onnx_symbol *last = hd_onnx_symbol(d->im, d->node->output.items[d->output_count - 1]);
        if (last && last->uses > 0)
            return;
    }
}

/* Gives the second input trailing dimensions of one, so that it starts at this axis of the first. */
static void align_at(draft *d, int64_t axis) {
    hd_type x = hd_b_type(d->b, d->in[0]), y = hd_b_type(d->b, d->in[1]);
    if (x.dtype == HD_NO_DTYPE || y.dtype == HD_NO_DTYPE)
        hd_b_fail(d->b, HD_E_UNSUPPORTED,
                  "broadcasting before opset 7 needs declared sizes; convert the model to a later opset");
    int64_t axes[HD_MAX_RANK];
    int count = 0;
    for (int64_t end = axis < 0 ? axis + x.rank : axis; end >= 0 && end < x.rank - y.rank; end++, count++)
        axes[count] = y.rank + count;
    if (count > 0 && y.rank > 0)
        d->in[1] = HD_APPLY(d->b, unsqueeze, d->in[1], hd_b_ints(d->b, axes, count));
}

static void legacy_broadcast(draft *d, const upgrade *row) {
    if (take_int(d, row->attr, 0) && hd_attr_find(d->attrs, "axis"))
        align_at(d, take_int(d, "axis", 0));
}

static void slope_by_channel(draft *d, const upgrade *row) {
    (void)row;
    if (hd_b_type(d->b, d->in[1]).rank == 1)
        align_at(d, 1);
}

static void first_axis_by_default(draft *d, const upgrade *row) {
    set_default(d, (hd_attr)HD_INT(row->attr, 1));
}

static void spatial_only(draft *d, const upgrade *row) {
    if (!take_int(d, row->attr, 1) && hd_b_type(d->b, d->in[1]).rank != 1)
        hd_b_fail(d->b, HD_E_UNSUPPORTED, "Hardy lacks normalisation by position (spatial=0)");
}

/* These worked on all axes from `axis` on, as one. */
static void over_trailing_axes(draft *d, const upgrade *row) {
    int64_t axis = take_int(d, row->attr, 1);
    hd_type x = hd_b_type(d->b, d->in[0]);
    if (axis == -1 || (x.dtype != HD_NO_DTYPE && axis == x.rank - 1))
        return;
    d->final_shape = HD_APPLY(d->b, shape, d->in[0]);
    d->in[0] = HD_APPLY_WITH(d->b, flatten, HD_ATTRS(HD_INT("axis", axis)), d->in[0]);
}

static void equal_parts(draft *d, const upgrade *row) {
    if (d->in[1] == HD_NONE)
        set_default(d, (hd_attr)HD_INT(row->attr, d->output_count));
}

/* Upsample, and Resize while it had only scales. */
static void early_resize(draft *d, const upgrade *row) {
    (void)row;
    hd_attr mode = take(d, "mode", HD_ATTR_TEXT);
    if (mode.name)
        set_default(d, (hd_attr)HD_TEXT("mode", strcmp(mode.text, "bilinear") == 0 ? "linear" : mode.text));
    hd_attr height = take(d, "height_scale", HD_ATTR_REAL), width = take(d, "width_scale", HD_ATTR_REAL);
    set_input(d, 2, height.name ? floats(d->b, (double[]){1, 1, height.real, width.real}, 4) : d->in[1]);
    d->in[1] = HD_NONE;
    set_default(d, (hd_attr)HD_TEXT("coordinate_transformation_mode", "asymmetric"));
    set_default(d, (hd_attr)HD_TEXT("nearest_mode", "floor"));
}

static bool may_shrink(const hd_view *scales) {
    bool shrinks = !scales;
    for (int64_t i = 0; scales && scales->type.rank == 1 && i < scales->type.dims[0]; i++)
        shrinks |= hd_get_real(scales, i * scales->strides[0]) < 1;
    return shrinks;
}

/* The nearest place was rounded up on an axis that shrinks, and down on the others. That takes two Resizes. */
static void shrink_first(draft *d, const upgrade *row) {
    hd_builder *b = d->b;
    const hd_attr *mode = hd_attr_find(d->attrs, "mode");
    hd_value scales = d->in[row->input];
    if (!hd_b_ok(b) || (mode && (mode->kind != HD_ATTR_TEXT || strcmp(mode->text, "nearest") != 0)) ||
        scales == HD_NONE || !may_shrink(hd_b_known(b, scales)))
        return;
    const hd_attr *how =
        HD_ATTRS(HD_TEXT("coordinate_transformation_mode", "asymmetric"), HD_TEXT(row->attr, "ceil"));
    hd_value one = hd_b_scalar(b, HD_FLOAT32, 1);
    d->in[0] = HD_APPLY_WITH(b, resize, how, d->in[0], HD_NONE, HD_APPLY(b, min, scales, one));
    d->in[row->input] = HD_APPLY(b, max, scales, one);
}

static void empty_is_absent(draft *d, const upgrade *row) {
    const hd_view *known = hd_b_known(d->b, d->in[row->input]);
    if (known && hd_type_count(&known->type) == 0)
        d->in[row->input] = HD_NONE;
}

static void dropout_ratio(draft *d, const upgrade *row) {
    hd_attr ratio = take(d, row->attr, HD_ATTR_REAL);
    if (ratio.name)
        set_input(d, 1, hd_b_scalar(d->b, HD_FLOAT32, ratio.real));
}

static void real_mask(draft *d, const upgrade *row) {
    (void)row;
    d->has_real_mask = d->output_count > 1;
}

static void early_roi_align(draft *d, const upgrade *row) {
    set_default(d, (hd_attr)HD_TEXT(row->attr, "output_half_pixel"));
}

/* The scale and the bias had one number for each group. */
static void spread_over_channels(draft *d, const upgrade *row) {
    hd_builder *b = d->b;
    int64_t groups = take_int(d, row->attr, 0);
    set_default(d, (hd_attr)HD_INT(row->attr, groups));
    hd_value channels = HD_APPLY_WITH(b, shape, HD_ATTRS(HD_INT("start", 1), HD_INT("end", 2)), d->in[0]);
    hd_value group_size = HD_APPLY(b, div, channels, hd_b_ints(b, &(int64_t){hd_max(groups, 1)}, 1));
    for (int i = 1; i <= 2; i++) {
        hd_value column = HD_APPLY(b, unsqueeze, d->in[i], hd_b_ints(b, &(int64_t){1}, 1));
        d->in[i] = HD_APPLY(b, reshape, HD_APPLY(b, expand, column, group_size), channels);
    }
}

/* The newer name of the default, which also stands for more dimensions. */
static void linear_by_default(draft *d, const upgrade *row) {
    set_default(d, (hd_attr)HD_TEXT(row->attr, "linear"));
}

static void real_to_whole(draft *d, const upgrade *row) {
    hd_attr attr = take(d, row->attr, HD_ATTR_REAL);
    if (attr.name && !(attr.real >= 0 && attr.real <= INT_MAX && attr.real == (int)attr.real))
        hd_b_fail(d->b, HD_E_UNSUPPORTED, "Hardy lacks a '%s' of %g; use a whole number", row->attr, attr.real);
    else if (attr.name)
        set_default(d, (hd_attr)HD_INT(row->attr, (int64_t)attr.real));
}

/* The target is then not needed at all. */
static void cast_to_known_type(draft *d, const upgrade *row) {
    hd_dtype dtype = hd_b_type(d->b, d->in[1]).dtype;
    if (dtype == HD_NO_DTYPE || d->input_count != 2)
        return;
    d->op = &hd_op_cast;
    d->in[1] = HD_NONE;
    set_default(d, (hd_attr)HD_INT(row->attr, dtype));
}

/* ONNX's conformance cases give the next two operators other meanings than ONNX Runtime does. These writers
 * always mean the latter. */
static bool is_for_the_runtime(const draft *d) {
    const char *writer = onnx_text(d->im->proto->producer_name);
    return strcmp(writer, "pytorch") == 0 || strcmp(writer, "hardy") == 0;
}

/* The indices are places in the smallest result, which is then padded. Those of a MaxPool cannot be. */
static void unpool_then_pad(draft *d, const upgrade *row) {
    const hd_node *source = d->in[1] == HD_NONE ? NULL : hd_graph_producer(d->im->graph, d->in[1]);
    if (is_for_the_runtime(d) || (source && source->is.op == &hd_op_max_pool))
        return;
    d->padded_shape = d->in[row->input];
    d->in[row->input] = HD_NONE;
}

static hd_value pad_to(hd_builder *b, hd_value x, hd_value shape) {
    hd_value after = HD_APPLY(b, sub, shape, HD_APPLY(b, shape, x)), before = HD_APPLY(b, sub, shape, shape);
    return HD_APPLY(b, pad, x, HD_APPLY_WITH(b, concat, HD_ATTRS(HD_INT("axis", 0)), before, after));
}

/* An axis that shrinks has its corners aligned before its length is rounded down, which crops its end. */
static void align_before_rounding(draft *d, const upgrade *row) {
    hd_builder *b = d->b;
    const hd_attr *mode = hd_attr_find(d->attrs, row->attr);
    hd_value scales = d->in[2];
    if (!mode || mode->kind != HD_ATTR_TEXT || strcmp(mode->text, "align_corners") != 0 || scales == HD_NONE ||
        d->in[3] != HD_NONE || is_for_the_runtime(d) || !may_shrink(hd_b_known(b, scales)))
        return;
    hd_value one = hd_b_scalar(b, HD_FLOAT32, 1), zeros = HD_APPLY(b, sub, scales, scales);
    hd_value lengths = HD_APPLY(b, mul, scales, hd_b_cast(b, HD_APPLY(b, shape, d->in[0]), HD_FLOAT32));
    hd_value span = HD_APPLY(b, sub, lengths, one), kept = HD_APPLY(b, floor, span);
    kept = HD_APPLY(b, div, kept, HD_APPLY(b, max, span, one));
    hd_value ends = HD_APPLY(b, where, HD_APPLY(b, less, scales, one), kept, one);
    take(d, row->attr, HD_ATTR_TEXT);
    set_default(d, (hd_attr)HD_TEXT(row->attr, "tf_crop_and_resize"));
    set_input(d, 1, HD_APPLY_WITH(b, concat, HD_ATTRS(HD_INT("axis", 0)), zeros, ends));
    set_input(d, 2, HD_NONE);
    set_input(d, 3, hd_b_cast(b, lengths, HD_INT64));
}

static const upgrade upgrades[] = {
    {"", 1, 5, drop, "consumed_inputs", 0},
    {"", 1, 6, drop, "is_test", 0},
    {"", 1, 6, drop, "output_sequence", 0},
    {"", 1, 6, legacy_broadcast, "broadcast", 0},
    {"BatchNormalization", 1, 8, spatial_only, "spatial", 0},
    {"BatchNormalization", 1, 13, drop_idle_outputs, NULL, 0},
    {"Cast*", 19, INT_MAX, drop, "saturate", 0}, /* these two concern 8-bit floats alone */
    {"Cast*", 24, INT_MAX, drop, "round_mode", 0},
    {"CastLike", 1, INT_MAX, cast_to_known_type, "to", 0},
    {"Clip", 1, 10, to_input, "min", 1},
    {"Clip", 1, 10, to_input, "max", 2},
    {"Concat", 1, 3, first_axis_by_default, "axis", 0},
    {"Dropout", 1, 11, dropout_ratio, "ratio", 1},
    {"Dropout", 1, INT_MAX, drop_idle_outputs, NULL, 0},
    {"Dropout", 1, 9, real_mask, NULL, 0},
    {"GlobalLpPool", 1, 1, real_to_whole, "p", 0},
    {"GridSample", 20, INT_MAX, linear_by_default, "mode", 0},
    {"GroupNormalization", 18, 20, spread_over_channels, "num_groups", 0},
    {"Hardmax", 1, 12, over_trailing_axes, "axis", 0},
    {"LogSoftmax", 1, 12, over_trailing_axes, "axis", 0},
    {"LpPool", 1, 1, real_to_whole, "p", 0},
    {"MaxUnpool", 1, 21, unpool_then_pad, NULL, 2},
    {"Softmax", 1, 12, over_trailing_axes, "axis", 0},
    {"PRelu", 1, 6, slope_by_channel, NULL, 0},
    {"Pad", 1, 1, to_input, "paddings", 1},
    {"Pad", 2, 10, to_input, "pads", 1},
    {"Pad", 1, 10, to_input, "value", 2},
    {"Range", 27, INT_MAX, drop, "stash_type", 0},
    {"Reduce*", 1, 17, to_input, "axes", 1},
    {"Reshape", 1, 4, to_input, "shape", 1},
    {"Resize", 10, 10, early_resize, NULL, 0},
    {"Resize", 10, 10, shrink_first, "nearest_mode", 2},
    {"Resize", 11, INT_MAX, empty_is_absent, NULL, 1},
    {"Resize", 11, INT_MAX, empty_is_absent, NULL, 2},
    {"Resize", 11, 17, align_before_rounding, "coordinate_transformation_mode", 0},
    {"RoiAlign", 10, 15, early_roi_align, "coordinate_transformation_mode", 0},
    {"Slice", 1, 9, to_input, "starts", 1},
    {"Slice", 1, 9, to_input, "ends", 2},
    {"Slice", 1, 9, to_input, "axes", 3},
    {"Split", 1, 12, to_input, "split", 1},
    {"Split", 1, 17, equal_parts, "num_outputs", 0},
    {"Squeeze", 1, 12, to_input, "axes", 1},
    {"TopK", 1, 9, to_input, "k", 1},
    {"Unsqueeze", 1, 12, to_input, "axes", 1},
    {"Upsample", 7, 8, to_input, "scales", 1},
    {"Upsample", 1, INT_MAX, early_resize, NULL, 0},
};

static bool applies(const upgrade *row, const onnx_node *node) {
    size_t stem = strcspn(row->op_type, "*");
    bool whole = stem > 0 && !row->op_type[stem];
    return node->opset >= row->first && node->opset <= row->last &&
           strncmp(row->op_type, node->op_type, stem + whole) == 0;
}

const hd_op *hd_onnx_operator(const onnx_node *node) {
    /* Operators that ONNX has dropped, or gained or changed since Hardy's opset. */
    static const struct {
        const char *op_type, *ours;
    } others[] = {{"Upsample", "Resize"},
                  {"Scatter", "ScatterElements"},
                  {"Expm1", "Expm1"},
                  {"GeGLU", "GeGLU"},
                  {"Gelu", "Gelu"},
                  {"Log1p", "Log1p"},
                  {"SwiGLU", "SwiGLU"},
                  {"Swish", "Swish"},
                  {"ai.onnx.preview.training.Adagrad", "Adagrad"},
                  {"ai.onnx.preview.training.Adam", "Adam"},
                  {"ai.onnx.preview.training.Momentum", "Momentum"},
                  {"GroupNormalization", "GroupNormalization"}};
    for (size_t i = 0; i < HD_COUNT(others); i++)
        if (strcmp(others[i].op_type, node->op_type) == 0)
            return hd_op_find(others[i].ours);
    const hd_op *op = hd_op_find(node->op_type);
    return op && op->flags & HD_OP_ONNX ? op : NULL;
}

/* The first files gave attributes no type. */
static int64_t attribute_type(const onnx_attribute *a) {
    if (a->type.value != 0)
        return a->type.value;
    if (a->f.present || a->i.present)
        return a->f.present ? ONNX_FLOAT : ONNX_INT;
    if (a->s.data)
        return ONNX_STRING;
    if (a->strings.count > 0)
        return ONNX_STRINGS;
    return a->floats.count > 0 ? ONNX_FLOATS : ONNX_INTS;
}

/* ConstantOfShape holds its one number in a tensor. */
static hd_status read_filling(draft *d, const onnx_tensor *proto, hd_error **err) {
    hd_tensor *tensor;
    HD_TRY(hd_onnx_tensor(proto, d->im->path, &tensor, err));
    bool single = hd_tensor_count(tensor) == 1;
    hd_dtype dtype = hd_tensor_dtype(tensor);
    double value = single ? hd_get_real(&tensor->view, 0) : 0;
    if (hd_is_integer(dtype) && fabs(value) >= 0x1p53 && d->input_count == 1) { /* a double would round it */
        d->op = &hd_op_expand;
        set_input(d, 1, d->in[0]);
        d->in[0] = HD_APPLY(d->b, squeeze, hd_b_constant(d->b, tensor));
    } else {
        set_default(d, (hd_attr)HD_REAL("value", value));
        set_default(d, (hd_attr)HD_INT("dtype", dtype));
    }
    hd_tensor_release(tensor);
    return single ? HD_OK : hd_fail(err, HD_E_FORMAT, "attribute 'value' must hold one element");
}

/* A list of names is one text, with commas between them. NULL if memory ran out. */
static const char *join_strings(hd_arena *arena, const onnx_attribute *a) {
    size_t size = 1, at = 0;
    for (size_t i = 0; i < a->strings.count; i++)
        size += a->strings.items[i].size + 1;
    char *text = hd_arena_alloc(arena, size, 1);
    for (size_t i = 0; text && i < a->strings.count; i++) {
        if (i > 0)
            text[at++] = ',';
        if (a->strings.items[i].size > 0)
            memcpy(text + at, a->strings.items[i].data, a->strings.items[i].size);
        at += a->strings.items[i].size;
    }
    return text;
}

static hd_status read_attribute(draft *d, const onnx_attribute *a, hd_error **err) {
    const char *name = onnx_text(a->name);
    if (a->t && strcmp(d->node->op_type, "ConstantOfShape") == 0)
        return read_filling(d, a->t, err);
    if (a->ints.count > INT_MAX || a->floats.count > INT_MAX)
        return hd_fail(err, HD_E_UNSUPPORTED, "attribute '%s' is too long", name);
    hd_attr *attr = &d->attrs[d->attr_count++];
    switch (attribute_type(a)) {
    case ONNX_FLOAT:
        *attr = (hd_attr)HD_REAL(name, a->f.value);
        return HD_OK;
    case ONNX_INT:
        *attr = (hd_attr)HD_INT(name, a->i.value);
        return HD_OK;
    case ONNX_INTS:
        *attr = (hd_attr)HD_INTS(name, a->ints.items, a->ints.count);
        return HD_OK;
    case ONNX_STRING:
        *attr = (hd_attr)HD_TEXT(name, hd_arena_strndup(&d->im->arena, a->s.data, a->s.size));
        return attr->text ? HD_OK : hd_fail_memory(err);
    case ONNX_STRINGS:
        *attr = (hd_attr)HD_TEXT(name, join_strings(&d->im->arena, a));
        return attr->text ? HD_OK : hd_fail_memory(err);
    case ONNX_FLOATS: {
        double *reals = hd_arena_alloc(&d->im->arena, a->floats.count, sizeof *reals);
        for (size_t i = 0; reals && i < a->floats.count; i++)
            reals[i] = a->floats.items[i];
        *attr = (hd_attr)HD_REALS(name, reals, a->floats.count);
        return reals ? HD_OK : hd_fail_memory(err);
    }
    default:
        return hd_fail(err, HD_E_UNSUPPORTED, "attribute '%s' is of a kind that Hardy does not take", name);
    }
}

static hd_status begin(draft *d, const hd_value in[], hd_error **err) {
    const onnx_node *node = d->node;
    if (node->input.count > HD_VARIADIC || node->output.count > HD_VARIADIC || node->attribute.count > 255)
        return hd_fail(err, HD_E_UNSUPPORTED, "it has too many inputs, outputs or attributes");
    d->attrs = hd_arena_alloc(&d->im->arena, node->attribute.count + SPARE, sizeof *d->attrs);
    d->in = hd_arena_alloc(&d->im->arena, node->input.count + SPARE, sizeof *d->in);
    if (!d->attrs || !d->in)
        return hd_fail_memory(err);
    for (int i = 0; i < (int)node->input.count; i++)
        set_input(d, i, in[i]);
    d->output_count = (int)node->output.count;
    while (d->output_count > 0 && !*node->output.items[d->output_count - 1])
        d->output_count--;
    for (size_t i = 0; i < node->attribute.count; i++)
        HD_TRY(read_attribute(d, &node->attribute.items[i], err));
    return HD_OK;
}

void hd_onnx_emit(onnx_importer *im, const onnx_node *node, const hd_value in[], hd_value out[]) {
    draft d = {.im = im, .b = im->b, .node = node, .op = hd_onnx_operator(node)};
    if (!hd_b_ok(d.b) || !hd_b_check(d.b, begin(&d, in, &d.b->error)))
        return;
    for (size_t i = 0; i < HD_COUNT(upgrades) && hd_b_ok(d.b); i++)
        if (applies(&upgrades[i], node))
            upgrades[i].apply(&d, &upgrades[i]);
    while (d.input_count > 0 && d.in[d.input_count - 1] == HD_NONE)
        d.input_count--;
    hd_b_emit(d.b, (hd_operation){d.op, d.attrs}, d.in, d.input_count, out, d.output_count);
    if (d.final_shape != HD_NONE && hd_b_ok(d.b))
        out[0] = HD_APPLY_WITH(d.b, reshape, HD_ATTRS(HD_INT("allowzero", 1)), out[0], d.final_shape);
    if (d.padded_shape != HD_NONE && hd_b_ok(d.b))
        out[0] = pad_to(d.b, out[0], d.padded_shape);
    if (d.has_real_mask && hd_b_ok(d.b))
        out[1] = HD_APPLY(d.b, cast_like, out[1], out[0]);
}
