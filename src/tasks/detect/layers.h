/* Layers with named parameters, in the names and layouts of SNIPER's checkpoints. Errors stay in the builder.
 */
#ifndef HD_TASKS_DETECT_LAYERS_H
#define HD_TASKS_DETECT_LAYERS_H

#include <jansson.h>

#include "graph/graph.h"

typedef struct hd_assembly {
    hd_graph *graph;
    hd_builder *b;
    hd_bundle *weights; /* float32, by name; parameters that are drawn join them */
    /* A parameter that the weights lack is an error, unless it may be drawn, or start at zero. */
    bool may_draw, may_zero;
    uint64_t seed;
    const json_t *frozen; /* parts of the names of parameters that do not learn, or NULL */
    /* Of the next batch norms. */
    double epsilon, momentum;
    bool keeps_statistics;
} hd_assembly;

/* N x channels x H x W, or N x channels. */
typedef struct hd_features {
    hd_value value;
    int64_t channels;
} hd_features;

enum { HD_LAYER_NAME_SIZE = 96 };
typedef struct hd_layer_name {
    char text[HD_LAYER_NAME_SIZE];
} hd_layer_name;
hd_layer_name hd_name_layer(const char *format, ...) HD_PRINTF(1, 2);

/* A convolution that keeps its size but for the stride, or with no kernel a linear layer. A zero is 1. */
typedef struct hd_product {
    int64_t outputs, kernel, stride, dilation, groups;
    bool has_bias;
    double deviation; /* of fresh weights; 0: that which keeps the signal's size through a ReLU */
    bool starts_at_zero;
    double rate_multiplier;
    hd_features offsets; /* of a deformable convolution */
} hd_product;

hd_features hd_add_product(hd_assembly *a, const char *name, hd_features x, hd_product layer);
hd_features hd_add_batch_norm(hd_assembly *a, const char *name, hd_features x);
/* A batch norm of the pixels, with no gain, that never learns its statistics. */
hd_features hd_add_pixel_norm(hd_assembly *a, const char *name, hd_features x);
hd_features hd_add_relu(hd_assembly *a, hd_features x);
hd_features hd_add_sum(hd_assembly *a, hd_features x, hd_features y);
/* The parameter NAME_SUFFIX. A fresh one is normal, about this mean. */
hd_value hd_add_parameter(hd_assembly *a, const char *name, const char *suffix, hd_type type, hd_role role,
                          double mean, double deviation);

#endif
