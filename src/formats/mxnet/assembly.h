/* A symbol on its way to a model. choice.c says what is needed, variables.c makes inputs and parameters,
 * assemble.c builds one graph, and build.c tries shapes until one fits. */
#ifndef HD_FORMATS_MXNET_ASSEMBLY_H
#define HD_FORMATS_MXNET_ASSEMBLY_H

#include "formats/mxnet/mxnet.h"
#include "formats/mxnet/site.h"

typedef struct hd_mx_head {
    hd_mx_entry entry;
    const char *name; /* NULL: MXNet's */
} hd_mx_head;

/* What is settled about a node before any graph is built. The last four are for variables. */
typedef struct hd_mx_use {
    bool is_needed, is_parameter, is_label;
    int place;       /* among the inputs */
    hd_type shape;   /* of an input, from the caller; the rank and any size may be -1 */
    bool was_chosen; /* the caller made it an input, by giving it a shape */
} hd_mx_use;

typedef struct hd_mx_parameter {
    const char *name, *slot;
    int node, layer;   /* its own node, and its first user among the layers */
    hd_tensor *tensor; /* the graph's may be a later one */
    bool is_state, is_given;
    hd_dtype narrow; /* the 16-bit type that its files have it in, or HD_NO_DTYPE */
} hd_mx_parameter;

typedef struct hd_mx_layer {
    int node;
    hd_type type; /* of its first output */
} hd_mx_layer;

/* The model's origin. */
typedef struct hd_mx_net {
    char *text;
    hd_mx_symbol symbol;
    hd_mxnet_options options; /* with no weights, and with the answers of choose_shape in `uses` */
    hd_mx_head *heads;
    size_t head_count;
    hd_mx_use *uses;

    /* Of the latest graph. Each list has room for all nodes. */
    hd_mx_parameter *parameters;
    hd_mx_layer *layers;
    size_t parameter_count, layer_count;
    uint32_t *open_axes; /* for each input's node, the axes whose sizes nobody chose */
    bool is_guessed;     /* some of them are not declared either */
    uint64_t revision;   /* the model's, while it is unedited */
} hd_mx_net;

/* What to assume where nothing tells. */
typedef struct hd_mx_guess {
    int64_t size, channels;
    int rank;         /* of a first input that no layer reads directly */
    bool keeps_batch; /* that __shape__ declares, and not a batch of one */
    bool rounds_up;
} hd_mx_guess;

/* Which of those assumptions a graph has made. */
enum { HD_MX_SIZE = 1, HD_MX_CHANNELS = 2, HD_MX_BATCH = 4, HD_MX_ROUNDING = 8, HD_MX_RANK = 16 };

typedef struct hd_mx_results {
    hd_value *values;
    int count;
} hd_mx_results;

typedef struct hd_mx_assembly {
    hd_mx_net *net;
    hd_model *model;
    const hd_bundle *weights; /* by their bare names, and not in float16; may be NULL */
    hd_dtype real;            /* of the inputs that declare none */
    hd_mx_guess guess;
    unsigned guessed;
    bool is_hopeless; /* it failed in a way that no other size would mend */
    bool allows_broadcasting;
    int reached; /* the last node that was begun */
    hd_arena arena;
    hd_mx_results *results; /* for each node */
    hd_names ports;         /* the outputs' names, each with the last number that another gained from it */
    hd_value first_input;
} hd_mx_assembly;

/* Fills the net's heads and uses, and refuses all unknown operators at once. */
hd_status hd_mx_choose(hd_mx_net *net, const hd_mxnet_options *options, const hd_bundle *weights,
                       hd_error **err);
/* What follows "NAME_" in the name of an output, for a node that has this many. */
void hd_mx_append_ending(hd_buffer *text, const hd_mx_type *type, int output, int count);

/* Builds and verifies the graph of a->model. Parameters that were not given are still zero. */
hd_status hd_mx_assemble(hd_mx_assembly *a, hd_error **err);
/* For a head that is a variable. */
hd_value hd_mx_variable(hd_mx_site *s, int node);
/* The shape of an input, with every size settled. usual may be NULL. */
hd_type hd_mx_input_shape(hd_mx_assembly *a, int node, const hd_type *usual);
/* From __shape__, with -1 for an unknown size; of rank -1 if there is none. */
hd_type hd_mx_declared_shape(const hd_mx_node *node);
/* The shape of a variable's array, or else the declared one. */
hd_type hd_mx_known_shape(const hd_mx_assembly *a, int node);

/* Whether a variable's __init__ says that it is one of Gluon's constants, which do not learn. */
bool hd_mx_is_constant(const hd_mx_node *node);
/* Gives a parameter its first values. */
void hd_mx_initialise(const hd_mx_node *node, const hd_mx_parameter *parameter, uint64_t seed);

/* Whether an array, which may be NULL, has reals of 16 bits. */
bool hd_mx_is_narrow(const hd_tensor *array);

/* NULL unless the model was built here. */
hd_mx_net *hd_mx_net_of(const hd_model *model);
/* From `open_axes`, by the name of an input. */
uint32_t hd_mx_open_axes(const hd_mx_net *net, const char *input);

#endif
