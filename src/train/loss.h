/* Losses: choosing one for an output and its targets, and appending it to a model. */
#ifndef HD_TRAIN_LOSS_H
#define HD_TRAIN_LOSS_H

#include "graph/model.h"

typedef enum hd_loss_kind {
    HD_LOSS_CROSS_ENTROPY,
    HD_LOSS_BINARY_CROSS_ENTROPY,
    HD_LOSS_MSE,
    HD_LOSS_DICE,
    HD_LOSS_DICE_CROSS_ENTROPY,
    HD_LOSS_MEAN,
    HD_LOSS_OWN
} hd_loss_kind;

/* By kind; NULL past the last. */
const char *hd_loss_name(size_t index);

typedef struct hd_loss {
    hd_loss_kind kind;
    bool binary;     /* the output has one score for each target, and not one for each class */
    int class_axis;  /* of the output, for cross-entropy */
    int64_t classes; /* that the output tells apart; 0 unless the targets are classes */
} hd_loss;

/* The loss of this name, or for NULL the one that suits. It refuses targets that do not fit the output. */
hd_status hd_loss_choose(const char *name, const hd_type *output, const hd_type *targets, hd_loss *out,
                         hd_error **err);
/* Where several axes fit the targets, takes the one that the model's own Softmax or LogSoftmax has. output is a
 * value of the model, and map is from hd_graph_inline. Gives false if the axis remains a guess. */
bool hd_loss_follow_ending(hd_builder *b, const hd_graph *model, const hd_value map[], hd_value output,
                           const hd_type *targets, hd_loss *loss);

/* Whether the first output comes from a Softmax or a Sigmoid, and so needs neither. */
bool hd_gives_probabilities(const hd_graph *model);
/* The first output that comes from one of those or a LogSoftmax, or NULL. Under a model's own loss, it tells
 * the accuracy. */
hd_port *hd_squashed_output(const hd_graph *model);

/* As float32, unless it is float64: a mean in half precision would be all rounding. Integers become reals too.
 */
hd_value hd_loss_widen(hd_builder *b, hd_value x);

typedef struct hd_scored_model {
    const hd_value *map; /* from hd_graph_inline */
    hd_value loss;       /* a scalar: the mean over the batch */
    hd_value objective;  /* what to descend instead: the loss in standardised units; or HD_NONE */
    hd_value chosen;     /* the class that the model chose for each target; HD_NONE unless they are classes */
    bool guesses_axis;   /* the classes may be on the last axis, but are taken from axis 1 */
} hd_scored_model;

/* Checks the inputs against the model's ports, and emits the model and its loss. Errors stay in the builder. */
hd_scored_model hd_inline_with_loss(hd_graph *to, const hd_model *source, const char *name,
                                    const hd_value inputs[], hd_value targets);

/* Whether this is the name of the loss that a model computes itself. name may be NULL. */
bool hd_is_own_loss(const char *name);

#endif
