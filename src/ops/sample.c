#include "ops/sample.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/random.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

void hd_sample_draw(hd_sample *s, const hd_op *op, hd_dtype real, uint64_t seed) {
    *s = (hd_sample){
        .op = op, .real = real, .key = hd_hash_bytes(seed, op->name, strlen(op->name)), .output_count = 1};
    op->sample(s);
}

hd_status hd_sample_fill(const hd_sample *s, hd_tensor *in[], hd_error **err) {
    for (int input = 0; input < s->input_count; input++) {
        const hd_sample_value *value = &s->in[input];
        if (value->type.dtype == HD_NO_DTYPE)
            continue;
        HD_TRY(hd_tensor_empty(&value->type, &in[input], err));
        bool is_real = hd_is_float(value->type.dtype);
        uint64_t key = hd_random_bits(~s->key, (uint64_t)input);
        for (int64_t i = 0, count = hd_type_count(&value->type); i < count; i++) {
            double drawn =
                value->low + (value->high - value->low + !is_real) * hd_random_uniform(key, (uint64_t)i);
            hd_set_real(&in[input]->view, i,
                        value->is_constant ? value->elements[i]
                        : is_real          ? drawn
                                           : floor(drawn));
        }
    }
    return HD_OK;
}

int64_t hd_draw(hd_sample *s, int64_t least, int64_t most) {
    return least + hd_random_below(s->key, s->draws++, most - least + 1);
}

bool hd_draw_flag(hd_sample *s) {
    return hd_draw(s, 0, 1);
}

double hd_draw_real(hd_sample *s, double low, double high) {
    return low + (high - low) * hd_random_uniform(s->key, s->draws++);
}

const char *hd_draw_choice(hd_sample *s, const char *const choices[]) {
    int count = 1;
    while (choices[count])
        count++;
    return choices[hd_draw(s, 0, count - 1)];
}

hd_type hd_draw_type(hd_sample *s, int least_rank, int most_rank) {
    hd_type type = {.dtype = s->real, .rank = (int)hd_draw(s, least_rank, most_rank)};
    for (int axis = 0; axis < type.rank; axis++)
        type.dims[axis] = hd_draw(s, 1, axis == 1 && hd_draw_flag(s) ? 20 : 4);
    return type;
}

hd_type hd_draw_narrower(hd_sample *s, const hd_type *type) {
    int dropped = hd_draw_flag(s) ? 0 : (int)hd_draw(s, 0, type->rank);
    hd_type narrow = {.dtype = type->dtype, .rank = type->rank - dropped};
    for (int axis = 0; axis < narrow.rank; axis++)
        narrow.dims[axis] = hd_draw(s, 0, 2) ? type->dims[dropped + axis] : 1;
    return narrow;
}

int64_t hd_draw_spelling(hd_sample *s, int64_t axis, int rank) {
    return hd_draw_flag(s) ? axis : axis - rank;
}

int hd_draw_axes(hd_sample *s, int rank, int64_t axes[]) {
    hd_random_permutation(hd_random_bits(s->key, s->draws++), axes, rank);
    int count = (int)hd_draw(s, rank > 0, rank);
    for (int i = 0; i < count; i++)
        axes[i] = hd_draw_spelling(s, axes[i], rank);
    return count;
}

void hd_sample_between(hd_sample *s, hd_type type, double low, double high) {
    s->in[s->input_count++] = (hd_sample_value){.type = type, .low = low, .high = high};
}

void hd_sample_input(hd_sample *s, hd_type type) {
    hd_sample_between(s, type, type.dtype == HD_BOOL ? 0 : -2, type.dtype == HD_BOOL ? 1 : 2);
}

void hd_sample_constant(hd_sample *s, hd_type type, const double elements[]) {
    hd_sample_value *value = &s->in[s->input_count++];
    *value = (hd_sample_value){.type = type, .is_constant = true};
    memcpy(value->elements, elements, (size_t)hd_type_count(&type) * sizeof *elements);
}

void hd_sample_list(hd_sample *s, const int64_t values[], int count) {
    double elements[HD_SAMPLE_LIST] = {0};
    for (int i = 0; i < count; i++)
        elements[i] = (double)values[i];
    hd_sample_constant(s, HD_TYPE(HD_INT64, count), elements);
}

void hd_sample_absent(hd_sample *s) {
    s->input_count++;
}

void hd_sample_int(hd_sample *s, const char *name, int64_t value) {
    s->attrs[s->attr_count++] = (hd_attr)HD_INT(name, value);
}

void hd_sample_real(hd_sample *s, const char *name, double value) {
    s->attrs[s->attr_count++] = (hd_attr)HD_REAL(name, value);
}

void hd_sample_text(hd_sample *s, const char *name, const char *value) {
    s->attrs[s->attr_count++] = (hd_attr)HD_TEXT(name, value);
}

void hd_sample_ints(hd_sample *s, const char *name, const int64_t values[], int count) {
    int64_t *list = memcpy(s->lists[s->attr_count], values, (size_t)count * sizeof *values);
    s->attrs[s->attr_count++] = (hd_attr)HD_INTS(name, list, count);
}

void hd_sample_reals(hd_sample *s, const char *name, const double values[], int count) {
    double *list = memcpy(s->real_lists[s->attr_count], values, (size_t)count * sizeof *values);
    s->attrs[s->attr_count++] = (hd_attr)HD_REALS(name, list, count);
}

int hd_sample_axis(hd_sample *s, int rank) {
    int axis = (int)hd_draw(s, 0, rank - 1);
    hd_sample_int(s, "axis", hd_draw_spelling(s, axis, rank));
    return axis;
}

void hd_sample_any_tensor(hd_sample *s) {
    hd_sample_input(s, hd_draw_type(s, 0, 4));
}
