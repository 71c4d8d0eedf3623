/* One valid use of an operator, as its record's `sample` draws it. Tests fill the inputs and run it. */
#ifndef HD_OPS_SAMPLE_H
#define HD_OPS_SAMPLE_H

#include "ops/op.h"

enum { HD_SAMPLE_INPUTS = 12, HD_SAMPLE_ATTRS = 16, HD_SAMPLE_LIST = 2 * HD_MAX_RANK };

typedef struct hd_sample_value {
    hd_type type;     /* no dtype if the input is absent */
    double low, high; /* its elements are uniform between these; whole numbers reach both ends */
    bool is_constant; /* or else they are these */
    double elements[HD_SAMPLE_LIST];
} hd_sample_value;

/* Its attributes point into it, so it cannot be copied. */
typedef struct hd_sample {
    const hd_op *op;
    hd_dtype real; /* the floating-point type to use */
    uint64_t key, draws;

    int input_count, output_count, attr_count;
    hd_sample_value in[HD_SAMPLE_INPUTS];
    hd_attr attrs[HD_SAMPLE_ATTRS + 1];
    int64_t lists[HD_SAMPLE_ATTRS][HD_SAMPLE_LIST];
    double real_lists[HD_SAMPLE_ATTRS][HD_SAMPLE_LIST];
    bool training; /* the mode of the builder */
    /* Its gradient counts on a tie between inputs, so finite differences judge it only inside its composite. */
    bool has_tied_inputs;
} hd_sample;

/* The same seed gives the same use. It has one output unless the record says otherwise. */
void hd_sample_draw(hd_sample *s, const hd_op *op, hd_dtype real, uint64_t seed);
/* Makes the inputs that are present. They are yours to release, even after a failure. */
hd_status hd_sample_fill(const hd_sample *s, hd_tensor *in[], hd_error **err);

int64_t hd_draw(hd_sample *s, int64_t least, int64_t most);
bool hd_draw_flag(hd_sample *s);
double hd_draw_real(hd_sample *s, double low, double high);
/* From a list that ends with NULL. */
const char *hd_draw_choice(hd_sample *s, const char *const choices[]);
/* Small, but for axis 1, which has up to 20 channels. */
hd_type hd_draw_type(hd_sample *s, int least_rank, int most_rank);
/* A type that broadcasts to this one. */
hd_type hd_draw_narrower(hd_sample *s, const hd_type *type);
/* The same axis, at times counted from the end. */
int64_t hd_draw_spelling(hd_sample *s, int64_t axis, int rank);
/* Some distinct axes in any order and spelling, at least one if there are any. Returns their number. */
int hd_draw_axes(hd_sample *s, int rank, int64_t axes[]);

/* Each of these adds the next input. */
void hd_sample_input(hd_sample *s, hd_type type); /* between -2 and 2 */
void hd_sample_between(hd_sample *s, hd_type type, double low, double high);
void hd_sample_constant(hd_sample *s, hd_type type, const double elements[]);
void hd_sample_list(hd_sample *s, const int64_t values[], int count);
void hd_sample_absent(hd_sample *s);

/* Each of these adds an attribute. */
void hd_sample_int(hd_sample *s, const char *name, int64_t value);
void hd_sample_real(hd_sample *s, const char *name, double value);
void hd_sample_text(hd_sample *s, const char *name, const char *value);
void hd_sample_ints(hd_sample *s, const char *name, const int64_t values[], int count);
void hd_sample_reals(hd_sample *s, const char *name, const double values[], int count);
/* Draws `axis`, and returns it as one of 0 .. rank-1. */
int hd_sample_axis(hd_sample *s, int rank);

/* A whole `sample`, for an operator that takes any one floating-point tensor. */
void hd_sample_any_tensor(hd_sample *s);

#endif
