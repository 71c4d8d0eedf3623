/* The optimisers: each is a row of a table, and one update operator or a few element-wise ones. */
#ifndef HD_TRAIN_OPTIMIZER_H
#define HD_TRAIN_OPTIMIZER_H

#include "graph/graph.h"
#include "hardy/train.h"

enum { HD_MOST_MOMENTS = 2, HD_RATE_COUNT = 3 };

/* One parameter's update. in holds the weights, their gradient, the moments and the rates; out receives the new
 * weights and moments. */
typedef struct hd_update {
    const hd_train_options *options;
    hd_role role;
    hd_value in[HD_MOST_MOMENTS + 3], out[HD_MOST_MOMENTS + 1];
} hd_update;

typedef struct hd_optimizer hd_optimizer;
struct hd_optimizer {
    const char *name;
    void (*emit)(hd_builder *b, const hd_optimizer *optimizer, hd_update *update);
    int moments;   /* tensors of state for each parameter, which start at zero */
    bool variant;  /* Nesterov's momentum, decoupled decay, or a decaying mean of squares */
    bool classic;  /* the rate goes into the velocity, or epsilon is added to the uncorrected root */
    bool composed; /* of several operators, so that it cannot be offered the weights to write over */
    double lr, weight_decay, beta2, epsilon; /* the defaults, where they are not Adam's */
};

/* NULL past the last; the first is the default. */
const char *hd_optimizer_name(size_t index);
/* name is one of those. */
const hd_optimizer *hd_optimizer_named(const char *name);

/* The last input of every update, for the step of this number, counted from 0. */
void hd_optimizer_rates(const hd_optimizer *optimizer, const hd_train_options *options, double rate,
                        int64_t step, double rates[HD_RATE_COUNT]);
/* Adds the L1 decay to the update's gradient. It comes before the optimiser's emit. */
void hd_add_l1_decay(hd_builder *b, hd_update *update);
/* Holds the new weights to the role's max_row_norm. It comes after the optimiser's emit. */
void hd_limit_rows(hd_builder *b, hd_update *update);
/* Scales the gradients, of which some may be HD_NONE, so that their joint norm is at most options->clip_norm.
 */
void hd_clip_gradients(hd_builder *b, const hd_train_options *options, bool exactly, hd_value gradients[],
                       size_t count);

#endif
