/* A network as the files of this folder share it. Errors stay in the builder. */
#ifndef HD_FORMATS_CORTEX_NETWORK_H
#define HD_FORMATS_CORTEX_NETWORK_H

#include "formats/cortex/cortex.h"
#include "formats/nippy/nippy.h"
#include "graph/initialise.h"
#include "ops/compose.h"

/* Of one sample. Its value in the graph is N x width if the others are 1, and else has all four axes. */
typedef struct hd_cortex_size {
    int64_t channels, height, width;
} hd_cortex_size;

typedef struct hd_cortex_site hd_cortex_site;

typedef struct hd_cortex_layer_type {
    const char *name;
    hd_value (*build)(hd_cortex_site *s); /* it sets the node's size, if that is not its parent's */
    const hd_op *op;                      /* for a function that serves several types */
    int gain; /* of an activation: the weights before it have this / fan-in as variance */
    bool takes_many;
} hd_cortex_layer_type;

typedef struct hd_cortex_node hd_cortex_node;
struct hd_cortex_node {
    hd_nippy *name, *keys;
    const char *id, *type;
    const hd_cortex_layer_type *layer; /* NULL for a loss */
    hd_cortex_node **parents, **children;
    size_t parent_count, child_count, waiting;
    int next_gain; /* of the first activation that follows, or 0 */
    bool is_leaf;  /* a layer that no other layer reads */
    hd_cortex_size size;
    hd_value value; /* these two hold only during the import */
    hd_type shape;
    int64_t parameters;
};

/* The origin of a model. The buffers that have become parameters are nil in its tree. */
typedef struct hd_cortex_network {
    hd_nippy_tree tree;
    hd_nippy *nodes, *edges, *buffers, *streams;
    hd_cortex_node **order; /* the layers, each after its parents, and then the losses */
    size_t layer_count, node_count;
    hd_names node_places;   /* in `order` */
    hd_names buffer_places; /* among the items of `buffers` */
    hd_names matrices;      /* for each buffer that is a parameter, 1 if it is saved by rows and else 0 */
    hd_dtype dtype;
    uint64_t seed;
    size_t fresh_count;
    hd_unfilled unfilled; /* while it is read */
    atomic_bool has_warned;
} hd_cortex_network;

struct hd_cortex_site {
    hd_cortex_network *net;
    hd_cortex_node *node;
    hd_graph *graph; /* the model's */
    hd_builder *b;
    const hd_value *map; /* from that graph to the builder's, or NULL if they are one */
    hd_value x;          /* the first parent */
    hd_cortex_size from; /* its size */
};

/* NULL for a model of another format. */
hd_cortex_network *hd_cortex_network_of(const hd_model *model);

/* topology.c. Finds the nodes in the tree, gives the leaves their losses, and orders them. */
hd_status hd_cortex_connect(hd_cortex_network *net, hd_error **err);
/* NULL if there is none, or id is NULL. */
hd_cortex_node *hd_cortex_find_node(const hd_cortex_network *net, const char *id);
/* The first keyword STEM-n, for an n from *number on, that is not among the names. */
hd_nippy *hd_cortex_fresh_id(hd_nippy_tree *tree, const hd_names *taken, const char *stem, size_t *number);

/* keys.c. Readers give a harmless value after an error. A fallback of NAN makes the key required. */
double hd_cortex_real(hd_cortex_site *s, const hd_nippy *map, const char *key, double least, double most,
                      double fallback);
int64_t hd_cortex_integer(hd_cortex_site *s, const hd_nippy *map, const char *key, int64_t least,
                          double fallback);
/* The index of the keyword among the choices, which end at NULL. The first is the default. */
int hd_cortex_choice(hd_cortex_site *s, const hd_nippy *map, const char *key, const char *const choices[]);
/* Counts the numbers in nested sequences and arrays, and writes them to `to` unless that is NULL. It gives -1
 * if they hold anything else. */
int64_t hd_cortex_numbers(const hd_nippy *value, const hd_view *to, int64_t first);
/* The stream that an argument such as :labels names, or else the fallback. */
hd_nippy *hd_cortex_stream_of(const hd_cortex_node *node, const char *argument, hd_nippy *fallback);
/* Whether the network's :streams has this one. */
bool hd_cortex_stream_size(hd_cortex_site *s, const char *stream, hd_cortex_size *size);
void hd_cortex_note_stream(hd_cortex_site *s, hd_nippy *stream, hd_cortex_size size);
/* Writes the node's :input-dimensions and :output-dimensions. */
void hd_cortex_note_sizes(hd_cortex_site *s);

static inline int64_t hd_cortex_count(hd_cortex_size size) {
    return size.channels * size.height * size.width;
}

/* layers.c */
const hd_cortex_layer_type *hd_cortex_layer_named(const char *type);
/* x with these axes after its batch; they end at a 0. */
hd_value hd_cortex_reshape(hd_builder *b, hd_value x, const int64_t dims[]);
#define HD_CORTEX_RESHAPE(b, x, ...) hd_cortex_reshape(b, x, (const int64_t[]){__VA_ARGS__, 0})

/* parameters.c */
typedef struct hd_cortex_parameter {
    const char *key;
    hd_type type; /* the dtype is left out */
    bool is_matrix, is_statistic;
    double value; /* at first; matrices that learn are drawn instead */
} hd_cortex_parameter;

/* The node's buffer as a variable, which is made if the file has none. */
hd_value hd_cortex_add_parameter(hd_cortex_site *s, hd_cortex_parameter parameter);
/* The builder's value for a name in the model's graph, or HD_NONE. */
hd_value hd_cortex_value_named(const hd_cortex_site *s, const char *name);
/* A parameter that has been added, with its gradient attenuated; HD_NONE if the graph lacks it. */
hd_value hd_cortex_parameter_of(hd_cortex_site *s, const hd_cortex_node *node, const char *key);

/* losses.c */
typedef struct hd_cortex_loss_type hd_cortex_loss_type;
const hd_cortex_loss_type *hd_cortex_loss_named(const char *type);
bool hd_cortex_takes_labels(const hd_cortex_node *loss);
/* The layer that the site's loss judges; NULL after an error. */
hd_cortex_node *hd_cortex_judged(hd_cortex_site *s);
/* Adds the variables of the site's loss, given the size of its labels. */
void hd_cortex_prepare_loss(hd_cortex_site *s, int64_t labels);
/* How many labels the site's loss needs for a sample; 0 if any number will do. */
int64_t hd_cortex_labels_needed(hd_cortex_site *s);
/* The weighted mean over the batch. labels is N x K, or HD_NONE if the loss takes none. */
hd_value hd_cortex_emit_loss(hd_cortex_site *s, hd_value labels);

/* labels.c. Notes the streams of labels, and adds the losses to the graph or else to the model. */
void hd_cortex_add_losses(hd_cortex_site *s, hd_model *model, bool to_graph);

/* yolo.c. The loss of each sample, from N x K predictions and labels. */
hd_value hd_cortex_yolo_loss(hd_cortex_site *s, hd_value x, hd_value labels);

#endif
