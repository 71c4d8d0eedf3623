/* Operators that give the same elements another shape, order or number of copies. */
#include "formats/mxnet/site.h"

enum { COPY = 0, INFER = -1, COPY_REST = -2, MERGE = -3, SPLIT = -4 };

/* A size of the result: `number` if `count` is 0, and else the product of that many axes of the input from
 * `first` on, divided by `number`. */
typedef struct size_rule {
    int64_t number;
    int first, count;
} size_rule;

typedef struct size_rules {
    size_rule at[5 * HD_MAX_RANK];
    int count;
} size_rules;

/* False if the codes ask for axes that the input lacks. */
static bool read_codes(const hd_mx_tuple *codes, int rank, size_rules *rules) {
    for (int i = 0, axis = 0; i < codes->count; i++) {
        int64_t code = codes->at[i];
        int taken = code == MERGE ? 2 : code == COPY_REST ? (int)hd_max(rank - axis, 0) : 1;
        if (code < SPLIT || (code <= COPY && code != INFER && code != COPY_REST && axis + taken > rank))
            return false;
        if (code == SPLIT) {
            if (i + 2 >= codes->count || hd_min(codes->at[i + 1], codes->at[i + 2]) < INFER ||
                hd_max(codes->at[i + 1], codes->at[i + 2]) < 1 || !codes->at[i + 1] || !codes->at[i + 2])
                return false;
            for (int k = 1; k <= 2; k++)
                rules->at[rules->count++] = codes->at[i + k] == INFER
                                                ? (size_rule){codes->at[i + 3 - k], axis, 1}
                                                : (size_rule){.number = codes->at[i + k]};
            i += 2;
        } else if (code == COPY_REST) {
            for (int k = 0; k < taken; k++)
                rules->at[rules->count++] = (size_rule){1, axis + k, 1};
        } else {
            rules->at[rules->count++] =
                code == COPY || code == MERGE ? (size_rule){1, axis, taken} : (size_rule){.number = code};
        }
        axis += taken;
    }
    return rules->count <= HD_MAX_RANK;
}

static bool read_mirrored(const hd_mx_tuple *codes, int rank, size_rules *rules) {
    hd_mx_tuple mirrored = *codes;
    size_rules found = {0};
    for (int i = 0; i < codes->count; i++)
        mirrored.at[i] = codes->at[codes->count - 1 - i];
    if (!read_codes(&mirrored, rank, &found))
        return false;
    for (rules->count = 0; rules->count < found.count; rules->count++) {
        size_rule rule = found.at[found.count - 1 - rules->count];
        rules->at[rules->count] = (size_rule){rule.number, rank - rule.first - rule.count, rule.count};
    }
    return true;
}

/* One constant where ONNX's own codes can say it. */
static hd_value sizes_by(const hd_mx_site *s, const size_rules *rules) {
    hd_builder *b = s->b;
    int64_t plain[HD_MAX_RANK];
    hd_value parts[HD_MAX_RANK];
    bool is_plain = true;
    for (int i = 0; i < rules->count; i++) {
        const size_rule *rule = &rules->at[i];
        plain[i] = rule->count == 0 ? rule->number : COPY;
        is_plain &= rule->count == 0 || (rule->count == 1 && rule->first == i && rule->number == 1);
    }
    if (is_plain)
        return hd_b_ints(b, plain, rules->count);
    for (int i = 0; i < rules->count; i++) {
        const size_rule *rule = &rules->at[i];
        parts[i] = rule->count == 0 ? HD_SIZES(b, rule->number)
                                    : hd_b_count(b, s->x, rule->first, rule->first + rule->count);
        if (rule->count > 0 && rule->number != 1)
            parts[i] = HD_APPLY(b, div, parts[i], HD_SIZES(b, rule->number));
    }
    return hd_b_concat(b, 0, parts, rules->count);
}

static void reshape(hd_mx_site *s) {
    hd_mx_tuple codes = hd_mx_ints(s, "shape");
    if (codes.count == 0) { /* in the old form, 0 is the size to infer */
        codes = hd_mx_ints(s, "target_shape");
        for (int i = 0; i < codes.count; i++)
            codes.at[i] = i == 0 && hd_mx_flag(s, "keep_highest", false) ? COPY
                          : codes.at[i]                                  ? codes.at[i]
                                                                         : INFER;
    }
    HD_MX_NEEDS(s, HD_E_FORMAT, codes.count > 0, "it needs a shape");
    size_rules rules = {0};
    bool fits = (hd_mx_flag(s, "reverse", false) ? read_mirrored : read_codes)(&codes, s->from.rank, &rules);
    HD_MX_NEEDS(s, HD_E_SHAPE, fits, "the codes in its shape do not suit an input of %s",
                hd_shape_text(&s->from).text);
    s->out[0] = HD_APPLY(s->b, reshape, s->x, sizes_by(s, &rules));
}

static int boundary(const hd_mx_site *s, const char *key, int fallback, int rank) {
    int64_t axis = hd_mx_int(s, key, fallback);
    return axis == rank ? rank : hd_mx_axis_in(s, axis, rank);
}

static void reshape_like(hd_mx_site *s) {
    hd_builder *b = s->b;
    hd_value like = hd_mx_input(s, 1);
    int rank = s->from.rank, other = hd_b_type(b, like).rank;
    hd_value before = hd_b_sizes(b, s->x, 0, boundary(s, "lhs_begin", 0, rank));
    hd_value after = hd_b_sizes(b, s->x, boundary(s, "lhs_end", rank, rank), rank);
    int first = boundary(s, "rhs_begin", 0, other);
    s->out[0] =
        HD_RESHAPE(b, s->x, before, hd_b_sizes(b, like, first, boundary(s, "rhs_end", other, other)), after);
}

static void flatten(hd_mx_site *s) {
    s->out[0] = hd_b_flatten(s->b, s->x, 1);
}

static void expand_dims(hd_mx_site *s) {
    s->out[0] =
        hd_mx_unsqueeze(s, s->x, hd_mx_axis_in(s, hd_mx_int(s, "axis", HD_MX_REQUIRED), s->from.rank + 1));
}

static void squeeze(hd_mx_site *s) {
    hd_mx_tuple axes = hd_mx_ints(s, "axis");
    hd_value y = axes.count > 0 ? HD_APPLY(s->b, squeeze, s->x, hd_b_ints(s->b, axes.at, axes.count))
                                : HD_APPLY(s->b, squeeze, s->x);
    s->out[0] = hd_mx_no_scalar(s, y);
}

static void transpose(hd_mx_site *s) {
    hd_mx_tuple order = hd_mx_ints(s, "axes");
    for (int i = 0; i < order.count; i++)
        order.at[i] = hd_mx_axis_in(s, order.at[i], s->from.rank);
    s->out[0] =
        order.count > 0 ? hd_b_transpose(s->b, s->x, order.at, order.count) : HD_APPLY(s->b, transpose, s->x);
}

static void swap_axes(hd_mx_site *s) {
    int first = hd_mx_axis(s, "dim1", 0), second = hd_mx_axis(s, "dim2", 0);
    int64_t order[HD_MAX_RANK];
    for (int axis = 0; axis < s->from.rank; axis++)
        order[axis] = axis == first ? second : axis == second ? first : axis;
    s->out[0] = hd_b_transpose(s->b, s->x, order, s->from.rank);
}

static void move_blocks(hd_mx_site *s) {
    const hd_attr *attrs = HD_ATTRS(HD_INT("blocksize", hd_mx_count(s, "block_size", HD_MX_REQUIRED)));
    s->out[0] = hd_b_apply(s->b, (hd_operation){s->node->type->op, attrs}, &s->x, 1);
}

/* Broadcasts along one axis, to the size in an int64 vector of one. */
static hd_value stretch(const hd_mx_site *s, hd_value x, int axis, hd_value size) {
    hd_builder *b = s->b;
    hd_value later = hd_b_full(b, &HD_TYPE(HD_INT64, hd_max(hd_b_type(b, x).rank - 1 - axis, 0)), 1);
    return HD_APPLY(b, expand, x, hd_b_concat(b, 0, HD_VALUES(size, later)));
}

static void broadcast_to(hd_mx_site *s) {
    hd_mx_tuple sizes = hd_mx_ints(s, "shape");
    for (int i = 0; i < sizes.count; i++)
        sizes.at[i] = hd_max(sizes.at[i], 1);
    s->out[0] = HD_APPLY(s->b, expand, s->x, hd_b_ints(s->b, sizes.at, sizes.count));
}

static void broadcast_axis(hd_mx_site *s) {
    hd_mx_tuple axes = hd_mx_ints(s, "axis"), sizes = hd_mx_each(s, "size", axes.count, 1, HD_MX_REQUIRED);
    s->out[0] = s->x;
    for (int i = 0; i < axes.count; i++)
        s->out[0] =
            stretch(s, s->out[0], hd_mx_axis_in(s, axes.at[i], s->from.rank), HD_SIZES(s->b, sizes.at[i]));
}

static void broadcast_like(hd_mx_site *s) {
    hd_builder *b = s->b;
    hd_value like = hd_mx_input(s, 1);
    hd_mx_tuple axes = hd_mx_ints(s, "lhs_axes"), others = hd_mx_ints(s, "rhs_axes");
    HD_MX_NEEDS(s, HD_E_FORMAT, axes.count == others.count, "it needs as many lhs_axes as rhs_axes");
    s->out[0] = axes.count > 0 ? s->x : HD_APPLY(b, expand, s->x, HD_APPLY(b, shape, like));
    for (int i = 0; i < axes.count; i++) {
        hd_value size = hd_mx_size(s, like, hd_mx_axis_in(s, others.at[i], hd_b_type(b, like).rank));
        s->out[0] = stretch(s, s->out[0], hd_mx_axis_in(s, axes.at[i], s->from.rank), size);
    }
}

static void repeat(hd_mx_site *s) {
    hd_builder *b = s->b;
    bool is_flat = !hd_mx_attr(s->node, "axis");
    int axis = is_flat ? s->from.rank - 1 : hd_mx_axis(s, "axis", 0);
    hd_value copies = HD_SIZES(b, hd_mx_count(s, "repeats", HD_MX_REQUIRED)), rest = HD_SIZES(b, -1);
    copies = stretch(s, hd_mx_unsqueeze(s, s->x, axis + 1), axis + 1, copies);
    hd_value before = hd_b_sizes(b, s->x, 0, is_flat ? 0 : axis);
    s->out[0] = HD_RESHAPE(b, copies, before, rest, hd_b_sizes(b, s->x, axis + 1, s->from.rank));
}

/* Whichever of the input and the list is shorter gains leading ones. */
static void tile(hd_mx_site *s) {
    hd_builder *b = s->b;
    hd_mx_tuple listed = hd_mx_ints(s, "reps"), all = {.count = (int)hd_max(listed.count, s->from.rank)};
    hd_value x = s->x;
    for (int i = 0; i < all.count; i++) {
        int at = i - (all.count - listed.count);
        all.at[i] = at < 0 ? 1 : listed.at[at];
        x = i < s->from.rank ? x : hd_mx_unsqueeze(s, x, 0);
    }
    s->out[0] = HD_APPLY(b, tile, x, hd_b_ints(b, all.at, all.count));
}

const hd_mx_type hd_mx_reshaping_types[] = {
    {"Reshape reshape", reshape, .inputs = {1, 1}},
    {"reshape_like", reshape_like, .inputs = {2, 2}},
    {"Flatten flatten", flatten, .inputs = {1, 1}},
    {"expand_dims", expand_dims, .inputs = {1, 1}},
    {"squeeze", squeeze, .inputs = {1, 1}},
    {"transpose", transpose, .inputs = {1, 1}},
    {"SwapAxis swapaxes", swap_axes, .inputs = {1, 1}},
    {"depth_to_space", move_blocks, {1, 1}, .op = &hd_op_depth_to_space},
    {"space_to_depth", move_blocks, {1, 1}, .op = &hd_op_space_to_depth},
    {"broadcast_to", broadcast_to, .inputs = {1, 1}},
    {"broadcast_axis broadcast_axes", broadcast_axis, .inputs = {1, 1}},
    {"broadcast_like", broadcast_like, .inputs = {2, 2}},
    {"repeat", repeat, .inputs = {1, 1}},
    {"tile", tile, .inputs = {1, 1}},
    {0}};
