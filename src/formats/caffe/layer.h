/* One layer, as the function that builds its type sees it. Errors stay in the builder.
 *
 * The types of values are those for the declared inputs, but Caffe lets a caller feed other sizes. So a layer
 * writes down only ranks, and the sizes that its parameters fix. It takes the others from hd_b_sizes, which
 * costs nothing once the graph is traced. */
#ifndef HD_FORMATS_CAFFE_LAYER_H
#define HD_FORMATS_CAFFE_LAYER_H

#include <inttypes.h>

#include "formats/caffe/caffe.h"
#include "formats/sizes.h"
#include "graph/initialise.h"

/* Along each of its two image axes, index i of a blob lies at step * i + start in the blob `root`. */
typedef struct hd_placement {
    hd_value root;
    double step[2], start[2];
} hd_placement;

/* The latest BatchNorm that used the batch's statistics, for a Scale to join. */
typedef struct hd_batch_norm {
    const caffe_batch_norm *param;
    hd_value x, y, sums[3], sums_before[3];
    bool by_mode;
} hd_batch_norm;

/* What the layers of one net share. */
typedef struct hd_caffe_shared {
    const hd_caffe_options *options;
    hd_model *model;
    hd_caffe_net *net;
    hd_arena arena;
    hd_names taken;  /* the names of blobs */
    hd_names owners; /* for each name of a shared parameter, its place in `sharing` */
    HD_PB_LIST(struct hd_sharing) sharing;
    hd_unfilled unfilled;
    hd_batch_norm batch_norm;
    uint64_t unrolled; /* the nodes that recurrent layers have become */
    bool has_warned_of_crop;
} hd_caffe_shared;

typedef struct hd_site {
    const caffe_layer *layer;
    hd_caffe_layer *record;
    hd_caffe_shared *shared;
    hd_builder *b;
    bool training; /* its phase */
    bool by_mode;  /* it is in TEST, but trains in a training program */
    int in_count, out_count;
    const hd_value *in;
    hd_value *out;
    hd_value x;   /* the first bottom */
    hd_type from; /* its type */
    const hd_placement *placed_in;
    hd_placement placed; /* of the tops; with no root, the first bottom's if the sizes are the same */
} hd_site;

enum {
    HD_CAFFE_LOSS = 1 << 0,       /* its first top has the weight 1, and may be left out */
    HD_CAFFE_ANY_FIELDS = 1 << 1, /* a fork's data layer, whose fields do not matter as the caller feeds it */
    HD_CAFFE_SHARES = 1 << 2,     /* with one bottom, each top that is as large is in that bottom's memory */
    HD_CAFFE_MANY = HD_VARIADIC
};

/* Tables of them end at one with no name. */
typedef struct hd_caffe_type {
    const char *name;
    void (*build)(hd_site *s); /* NULL for a type that is known, and refused */
    int bottoms[2], tops[2];   /* the least and the most */
    unsigned flags;
} hd_caffe_type;

extern const hd_caffe_type hd_caffe_input_types[], hd_caffe_window_types[], hd_caffe_product_types[],
    hd_caffe_pooling_types[], hd_caffe_activation_types[], hd_caffe_normalising_types[],
    hd_caffe_arranging_types[], hd_caffe_loss_types[], hd_caffe_recurrent_types[], hd_caffe_detection_types[];

/* These give NULL past the last, and for an unknown name. */
const hd_caffe_type *hd_caffe_type_at(size_t index);
const hd_caffe_type *hd_caffe_type_named(const char *name);
/* The type that builds a layer, which for a Python layer is the one built in, unless the options, which may be
 * NULL, let the caller run it. NULL if there is none, and then the reason is appended. */
const hd_caffe_type *hd_caffe_type_of(const caffe_layer *layer, const hd_caffe_options *options,
                                      hd_buffer *why_not);
/* For a Python layer that the caller runs; see shape_python. */
extern const hd_caffe_type hd_caffe_callers_layer;
/* Refuses other numbers of bottoms and tops than the type's. */
void hd_site_check_counts(const hd_site *s, const hd_caffe_type *type, size_t tops);
/* For Scale: the output of the BatchNorm just before it, made anew with a gain and a bias; else HD_NONE. */
hd_value hd_caffe_join_batch_norm(hd_site *s, hd_value gain, hd_value bias);
void hd_caffe_dice_loss(hd_site *s);
void hd_caffe_proposals(hd_site *s);

/* Leaves a function that returns nothing, unless all is well so far and the condition holds. */
#define HD_SITE_NEEDS(s, condition, ...)                                                                       \
    do {                                                                                                       \
        if (!hd_b_ok((s)->b))                                                                                  \
            return;                                                                                            \
        if (!(condition)) {                                                                                    \
            hd_b_fail((s)->b, HD_E_FORMAT, __VA_ARGS__);                                                       \
            return;                                                                                            \
        }                                                                                                      \
    } while (0)

#define HD_SITE_NEEDS_IMAGES(s)                                                                                \
    HD_SITE_NEEDS(s, (s)->from.rank == 4, "its bottom is %s, but it needs N x C x H x W",                      \
                  hd_shape_text(&(s)->from).text)

/* Parameters; see parameters.c. */

/* The one given, which may be NULL. A deploy net names none, and could not learn from Caffe's zeros. */
const caffe_filler *hd_site_weight_filler(const hd_site *s, const caffe_filler *given);
/* The layer's next blob. With no filler it holds `fallback`. */
hd_value hd_site_blob(hd_site *s, const hd_type *type, const caffe_filler *filler, float fallback);
/* The same for running statistics, which start at zero. */
hd_value hd_site_statistic(hd_site *s, const hd_type *type);
/* For a statistic that layers share: what the earlier ones have made of it in this pass, and what this one has.
 */
hd_value hd_site_latest(const hd_site *s, hd_value statistic);
void hd_site_set_latest(const hd_site *s, hd_value statistic, hd_value value);
/* Draws depend on the key alone. If `later` is NULL, they are made at once. */
hd_status hd_caffe_fill(const hd_context *context, const caffe_filler *filler, uint64_t key, hd_tensor *tensor,
                        hd_unfilled *later, hd_error **err);

/* Helpers; see site.c. After an error they give harmless values. */

/* Zeroed, and kept until the net is built; NULL after an error. */
void *hd_site_alloc(const hd_site *s, size_t count, size_t size);
/* "STEM/ENDING" with a number, made unlike the name of any blob or value. It lives as long as the net. */
const char *hd_site_name(const hd_site *s, const char *ending, size_t number);
/* An axis of the first bottom, which may count from the end. */
int hd_site_axis(const hd_site *s, int64_t axis);
hd_type hd_site_shape(const hd_site *s, const caffe_blob_shape *shape);
/* The float32 type of axes first .. end-1. */
hd_type hd_axes_of(const hd_type *type, int first, int end);

#endif
