/* Finding an operator's builder, and what the builders share. */
#include "formats/mxnet/site.h"

#include <string.h>

#include "base/error.h"
#include "formats/mxnet/assembly.h"

const hd_mx_type *hd_mx_type_at(size_t index) {
    static const hd_mx_type *const tables[] = {
        hd_mx_window_types,     hd_mx_normalising_types, hd_mx_activation_types, hd_mx_pooling_types,
        hd_mx_arithmetic_types, hd_mx_product_types,     hd_mx_reshaping_types,  hd_mx_arranging_types,
        hd_mx_reducing_types,   hd_mx_indexing_types,    hd_mx_source_types,     hd_mx_loss_types,
        hd_mx_recurrent_types,  hd_mx_resizing_types,    hd_mx_region_types,     hd_mx_detection_types,
        hd_mx_proposal_types};
    for (size_t i = 0; i < HD_COUNT(tables); i++)
        for (const hd_mx_type *type = tables[i]; type->names; type++)
            if (index-- == 0)
                return type;
    return NULL;
}

const hd_mx_type *hd_mx_type_named(const char *name) {
    const hd_mx_type *type;
    for (size_t i = 0; (type = hd_mx_type_at(i)); i++)
        if (hd_mx_word_index(type->names, name) >= 0)
            break;
    return type;
}

int hd_mx_word_index(const char *words, const char *word) {
    for (int index = 0; *words; index++) {
        size_t length = strcspn(words, " ");
        if (strncmp(words, word, length) == 0 && word[length] == '\0')
            return index;
        words += length + (words[length] == ' ');
    }
    return -1;
}

void *hd_mx_alloc(const hd_mx_site *s, size_t count, size_t size) {
    void *block = hd_b_ok(s->b) ? hd_arena_alloc(&s->assembly->arena, count, size) : NULL;
    if (!block && hd_b_ok(s->b))
        hd_b_check(s->b, hd_fail_memory(&s->b->error));
    return block;
}

bool hd_mx_make_outputs(hd_mx_site *s, int64_t count) {
    if (count > HD_VARIADIC)
        hd_b_fail(s->b, HD_E_UNSUPPORTED, "it has more than %d outputs", HD_VARIADIC);
    hd_value *out = hd_mx_alloc(s, (size_t)count, sizeof *out);
    if (out) {
        s->out = out;
        s->out_count = (int)count;
    }
    return out != NULL;
}

hd_value hd_mx_number(const hd_mx_site *s, double value) {
    return hd_b_scalar(s->b, s->from.dtype, value);
}

hd_value hd_mx_size(const hd_mx_site *s, hd_value x, int axis) {
    return hd_b_sizes(s->b, x, axis, axis + 1);
}

hd_value hd_mx_as_indices(const hd_mx_site *s, hd_value x) {
    return hd_b_cast(s->b, x, HD_INT64);
}

hd_value hd_mx_squeeze(const hd_mx_site *s, hd_value x, int axis) {
    return HD_APPLY(s->b, squeeze, x, HD_SIZES(s->b, axis));
}

hd_value hd_mx_unsqueeze(const hd_mx_site *s, hd_value x, int axis) {
    return HD_APPLY(s->b, unsqueeze, x, HD_SIZES(s->b, axis));
}

hd_value hd_mx_move_axis(const hd_mx_site *s, hd_value x, int from, int to) {
    int rank = hd_b_type(s->b, x).rank;
    int64_t order[HD_MAX_RANK];
    for (int axis = 0, next = 0; axis < rank; axis++) {
        next += axis != to && next == from;
        order[axis] = axis == to ? from : next++;
    }
    return from == to ? x : hd_b_transpose(s->b, x, order, rank);
}

hd_value hd_mx_no_scalar(const hd_mx_site *s, hd_value x) {
    return hd_b_type(s->b, x).rank == 0 ? hd_mx_unsqueeze(s, x, 0) : x;
}

hd_value hd_mx_full(const hd_mx_site *s, hd_value shape, hd_dtype dtype, double value) {
    return HD_APPLY_WITH(s->b, constant_of_shape, HD_ATTRS(HD_REAL("value", value), HD_INT("dtype", dtype)),
                         shape);
}

hd_value hd_mx_places(const hd_mx_site *s, hd_value x, int axis) {
    hd_builder *b = s->b;
    hd_value start = hd_b_integer(b, 0), step = hd_b_integer(b, 1);
    hd_value places = HD_APPLY(b, range, start, hd_mx_squeeze(s, hd_mx_size(s, x, axis), 0), step);
    return hd_b_trail(b, places, hd_b_type(b, x).rank - 1 - axis);
}

bool hd_mx_channels_first(hd_mx_site *s) {
    if (hd_mx_choice(s, "layout", "NCW NCHW NCDHW NWC NHWC NDHWC", "NCHW") < 3 || s->from.rank < 3)
        return false;
    s->x = hd_mx_move_axis(s, s->x, s->from.rank - 1, 1);
    s->from = hd_b_type(s->b, s->x);
    return true;
}

bool hd_mx_is_before(const hd_mx_site *s, int64_t version) {
    return s->assembly->net->symbol.version < version;
}

bool hd_mx_rounds_up_of_old(const hd_mx_site *s) {
    if (!hd_mx_is_before(s, 900))
        return false;
    s->assembly->guessed |= HD_MX_ROUNDING;
    return s->assembly->guess.rounds_up;
}

void hd_mx_allow_broadcasting(const hd_mx_site *s) {
    s->assembly->allows_broadcasting = true;
}

bool hd_mx_allows_broadcasting(const hd_mx_site *s) {
    return s->assembly->allows_broadcasting;
}
