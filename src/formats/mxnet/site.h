/* One node, as the function that builds its operator sees it. Errors stay in the builder, and after one the
 * helpers give harmless values.
 *
 * The types of values are those for the inputs that the model is built for, but MXNet binds a symbol to any
 * others. So a node writes down only ranks, and the sizes that its parameters fix. See formats/sizes.h. */
#ifndef HD_FORMATS_MXNET_SITE_H
#define HD_FORMATS_MXNET_SITE_H

#include <inttypes.h>
#include <math.h>

#include "formats/mxnet/symbol.h"
#include "formats/sizes.h"

typedef struct hd_mx_site {
    struct hd_mx_assembly *assembly;
    const hd_mx_node *node;
    hd_builder *b;
    bool with_loss; /* the model has its losses, so gradients are to be MXNet's even at ties */
    hd_value x;     /* the first input */
    hd_type from;   /* its type */
    hd_value *out;  /* with room for 4, unless hd_mx_make_outputs makes more */
    int out_count;  /* at first 1 */
    hd_value loss;  /* what a loss layer sets if with_loss: a scalar that has the layer's gradient */
} hd_mx_site;

enum {
    HD_MX_KEEPS_SHAPE = 1 << 0, /* its output has the shape of its first input */
    HD_MX_HAS_STATES = 1 << 1,  /* inputs 3 and 4 are auxiliary states */
    HD_MX_HAS_LABEL = 1 << 2,   /* only its gradient reads input 1 */
    HD_MX_NUMBERED = 1 << 3,    /* even a lone output is "_output0" */
    HD_MX_NO_X = 1 << 4,        /* it finds all its inputs itself, so x is not set */
    HD_MX_MANY = HD_VARIADIC
};

/* Tables of them end at one with no names. */
typedef struct hd_mx_type {
    const char *names; /* with spaces between them */
    void (*build)(hd_mx_site *s);
    int inputs[2]; /* the least and the most */
    unsigned flags;
    uint32_t weights;    /* the inputs where a variable is a parameter */
    const char *outputs; /* the endings of their names, with spaces between; NULL: "output", or numbered */
    /* For a function that builds several types. */
    const hd_op *op;
    int variant;
    bool (*lacks_weights)(const hd_mx_node *node); /* may be NULL; whether `weights` is void for a node */
} hd_mx_type;

extern const hd_mx_type hd_mx_window_types[], hd_mx_pooling_types[], hd_mx_product_types[],
    hd_mx_normalising_types[], hd_mx_activation_types[], hd_mx_arithmetic_types[], hd_mx_reducing_types[],
    hd_mx_reshaping_types[], hd_mx_arranging_types[], hd_mx_indexing_types[], hd_mx_source_types[],
    hd_mx_loss_types[], hd_mx_recurrent_types[], hd_mx_resizing_types[], hd_mx_region_types[],
    hd_mx_detection_types[], hd_mx_proposal_types[];

/* These give NULL past the last, and for an unknown name. */
const hd_mx_type *hd_mx_type_at(size_t index);
const hd_mx_type *hd_mx_type_named(const char *name);
/* The place of a word in a list with spaces between its words, or -1. */
int hd_mx_word_index(const char *words, const char *word);

/* Leaves a function that returns nothing, unless all is well so far and the condition holds. */
#define HD_MX_NEEDS(s, status, condition, ...)                                                                 \
    do {                                                                                                       \
        if (!hd_b_ok((s)->b))                                                                                  \
            return;                                                                                            \
        if (!(condition)) {                                                                                    \
            hd_b_fail((s)->b, status, __VA_ARGS__);                                                            \
            return;                                                                                            \
        }                                                                                                      \
    } while (0)

#define HD_MX_NEEDS_RANK(s, condition, layout)                                                                 \
    HD_MX_NEEDS(s, HD_E_SHAPE, (s)->from.rank condition, "its input is %s, but it needs " layout,              \
                hd_shape_text(&(s)->from).text)
#define HD_MX_NEEDS_IMAGES(s) HD_MX_NEEDS_RANK(s, == 4, "N x C x H x W")

/* Inputs; see variables.c. A variable is made when a node first asks for it. */

hd_value hd_mx_input(hd_mx_site *s, int index);
/* A variable whose shape nothing else tells gets this one. */
hd_value hd_mx_input_like(hd_mx_site *s, int index, const hd_type *usual);
/* It must have this shape. slot is MXNet's name for it, such as "weight", and tells its first values. */
hd_value hd_mx_weight(hd_mx_site *s, int index, const char *slot, const hd_type *type);
/* The same for a vector, in the element type of x. */
hd_value hd_mx_vector(hd_mx_site *s, int index, const char *slot, int64_t size);
/* HD_NONE under no_bias. */
hd_value hd_mx_bias(hd_mx_site *s, int index, int64_t size, bool no_bias_by_default);
/* Whether the input has its value already, and whether it is a variable whose shape nothing tells. */
bool hd_mx_is_made(const hd_mx_site *s, int index);
bool hd_mx_is_open(const hd_mx_site *s, int index);
/* The shape that its array or its __shape__ gives a variable, or else one of rank -1. */
hd_type hd_mx_stored_shape(const hd_mx_site *s, int index);
/* Keeps training from changing the input, if it is a parameter. */
void hd_mx_freeze(const hd_mx_site *s, int index);
/* All inputs; NULL after an error. */
hd_value *hd_mx_inputs(hd_mx_site *s);

/* Attributes; see attributes.c. */

#define HD_MX_NONE INT64_MIN /* None in a tuple */
#define HD_MX_REQUIRED INT64_MAX

typedef struct hd_mx_tuple {
    int count; /* 0 if it is absent */
    int64_t at[2 * HD_MAX_RANK];
} hd_mx_tuple;

/* A fallback of HD_MX_REQUIRED, NAN or NULL makes the attribute one that must be given. */
int64_t hd_mx_int(const hd_mx_site *s, const char *key, int64_t fallback);
double hd_mx_real(const hd_mx_site *s, const char *key, double fallback);
/* The place of its value among the words. */
int hd_mx_choice(const hd_mx_site *s, const char *key, const char *words, const char *fallback);
/* An integer that must be at least 1. */
int64_t hd_mx_count(const hd_mx_site *s, const char *key, int64_t fallback);
bool hd_mx_flag(const hd_mx_site *s, const char *key, bool fallback);
/* Its numbers are within 2^40 of zero, so sums of them are safe. Only the second takes None among them. */
hd_mx_tuple hd_mx_ints(const hd_mx_site *s, const char *key);
hd_mx_tuple hd_mx_ints_or_none(const hd_mx_site *s, const char *key);
/* Exactly `count` numbers of at least `least`; if it is absent or empty, each is the fallback. */
hd_mx_tuple hd_mx_each(const hd_mx_site *s, const char *key, int count, int64_t least, int64_t fallback);
/* Reads up to `room`, from the fallback's text if it is absent, and gives their number. */
size_t hd_mx_reals(const hd_mx_site *s, const char *key, const char *fallback, double values[], size_t room);
/* float16 is given as float32. */
hd_dtype hd_mx_dtype(const hd_mx_site *s, const char *key, hd_dtype fallback);
/* An axis of a value of this rank, which may count from the end. */
int hd_mx_axis_in(const hd_mx_site *s, int64_t axis, int rank);
/* The same for an attribute, and the first input. */
int hd_mx_axis(const hd_mx_site *s, const char *key, int64_t fallback);
/* False unless the text is a number, or a tuple of up to `room` numbers. None is NaN. */
bool hd_mx_parse_numbers(const char *text, double values[], size_t room, size_t *count);

/* Helpers; see site.c. */

/* Zeroed, and kept until the model is built; NULL after an error. */
void *hd_mx_alloc(const hd_mx_site *s, size_t count, size_t size);
/* False after an error. */
bool hd_mx_make_outputs(hd_mx_site *s, int64_t count);
/* A scalar of the first input's element type. */
hd_value hd_mx_number(const hd_mx_site *s, double value);
/* The size of one axis, as an int64 vector of one. */
hd_value hd_mx_size(const hd_mx_site *s, hd_value x, int axis);
/* Reals as int64, cut towards zero. */
hd_value hd_mx_as_indices(const hd_mx_site *s, hd_value x);
hd_value hd_mx_squeeze(const hd_mx_site *s, hd_value x, int axis);
hd_value hd_mx_unsqueeze(const hd_mx_site *s, hd_value x, int axis);
/* Takes out axis `from`, and puts it back as axis `to`. */
hd_value hd_mx_move_axis(const hd_mx_site *s, hd_value x, int from, int to);
/* MXNet has no scalars, but vectors of one. */
hd_value hd_mx_no_scalar(const hd_mx_site *s, hd_value x);
/* One element, in the shape that an int64 vector gives. */
hd_value hd_mx_full(const hd_mx_site *s, hd_value shape, hd_dtype dtype, double value);
/* The int64 numbers 0, 1, ... of the places along one axis of x, with axes of size 1 for the later ones. */
hd_value hd_mx_places(const hd_mx_site *s, hd_value x, int axis);
/* If `layout` has the channels last, this makes them the second axis of x and `from`, and says so. */
bool hd_mx_channels_first(hd_mx_site *s);
#define HD_MX_PERMUTE(b, x, ...)                                                                               \
    hd_b_transpose(b, x, (const int64_t[]){__VA_ARGS__}, (int)HD_COUNT(((int64_t[]){__VA_ARGS__})))
#define HD_MX_ALONG(axis) HD_ATTRS(HD_INT("axis", axis))

/* What the nodes tell the search for shapes, and what it tells them; see build.c. */

/* Whether the symbol is older than this version, such as 905 for 0.9.5. */
bool hd_mx_is_before(const hd_mx_site *s, int64_t version);
/* For a Pooling with no convention in an old file: whether to round its size up, as MXNet did until 2016. */
bool hd_mx_rounds_up_of_old(const hd_mx_site *s);
/* Zeros whose batch MXNet would infer have a batch of one, so element-wise operators must broadcast. */
void hd_mx_allow_broadcasting(const hd_mx_site *s);
bool hd_mx_allows_broadcasting(const hd_mx_site *s);

#endif
