/* One layer of a JSON network, as the function that builds its type sees it. Errors stay in the builder. */
#ifndef HD_FORMATS_LAYERS_LAYER_H
#define HD_FORMATS_LAYERS_LAYER_H

#include <jansson.h>

#include "base/text.h"
#include "graph/graph.h"
#include "graph/initialise.h"

typedef struct hd_layer {
    const struct hd_layer_type *type;
    json_t *json; /* an object, or just the type's name */
    const char *name;
    const hd_value *parents;
    int parent_count;
    hd_value x;   /* the first parent */
    hd_type from; /* its type, for a batch of one */
    hd_graph *graph;
    hd_builder *b;
    uint64_t seed;
    hd_unfilled *unfilled;
    struct hd_network *network;
} hd_layer;

typedef enum hd_layer_parents { HD_ONE_PARENT, HD_NO_PARENT, HD_MANY_PARENTS } hd_layer_parents;

typedef struct hd_layer_type {
    const char *name; /* NULL ends the table */
    hd_value (*build)(const hd_layer *layer);
    const char *keys[9]; /* beside those that every layer has */
    const hd_op *op;     /* for a function that serves several types */
    hd_layer_parents parents;
} hd_layer_type;

extern const hd_layer_type hd_layer_types[];
extern const char *const hd_common_keys[];

/* Builds the list under this key on top of x, and gives its last value. */
hd_value hd_layer_build_list(const hd_layer *layer, const char *key, hd_value x);

/* The type that a word names, in Hardy's spelling or another framework's; NULL if none. *axes is the 2 of
 * "Conv2d", or 0. */
const hd_layer_type *hd_layer_type_named(const char *word, int *axes);
/* Renames the keys that the layer spells as another framework does. */
void hd_respell_keys(const hd_layer *layer);

/* Readers of keys. After an error they give a harmless value. */
enum { HD_KEY_REQUIRED = INT32_MIN };
int64_t hd_key_integer(const hd_layer *layer, const char *key, int64_t least, int64_t fallback);
double hd_key_real(const hd_layer *layer, const char *key, double least, double most, double fallback);
bool hd_key_flag(const hd_layer *layer, const char *key, bool fallback);
/* The index of the word among the choices, which end at NULL. The first is the default. */
int hd_key_choice(const hd_layer *layer, const char *key, const char *const choices[]);
/* One integer for all `count` axes, or a list with one for each. */
void hd_key_per_axis(const hd_layer *layer, const char *key, int64_t least, int64_t fallback, int count,
                     int64_t values[]);
/* A required list of sizes, or one size, after a first dimension that is left to the caller. Gives the rank. */
int hd_key_shape(const hd_layer *layer, const char *key, int64_t least, int64_t dims[HD_MAX_RANK]);

/* Gathers what an unknown word might have been, for an error. Start with the word alone. */
typedef struct hd_choices {
    const char *word, *nearest;
    size_t distance;
    hd_buffer all;
} hd_choices;

void hd_choices_offer(hd_choices *choices, const char *candidate);
/* Fails with "unknown KIND 'word'; did you mean ...", and frees the choices. */
void hd_choices_refuse(hd_choices *choices, hd_builder *b, const char *kind);
bool hd_key_is_listed(const char *const keys[], const char *key);
/* Refuses a key that is in neither list. */
void hd_check_keys(hd_builder *b, json_t *object, const char *const keys[], const char *const more_keys[]);

#endif
