/* The inside of a model: a symbolic graph whose variables are the parameters, and some text. */
#ifndef HD_GRAPH_MODEL_H
#define HD_GRAPH_MODEL_H

#include "graph/graph.h"
#include "hardy/model.h"

/* Metadata that Hardy itself reads. Each value is JSON. */
#define HD_METADATA_TRAINING "hardy.training" /* defaults for training, as in a JSON network */
#define HD_METADATA_CLASSES "hardy.classes"   /* a list of names */
#define HD_METADATA_INPUT "hardy.input"       /* how data was prepared for the model */
#define HD_METADATA_LOSS "hardy.loss"         /* its own loss: the weight of each value, by name */
#define HD_METADATA_SEGMENT "hardy.segment"   /* how scans are prepared for it */

typedef struct hd_metadata {
    char *key, *value;
} hd_metadata;

struct hd_model {
    atomic_int references;
    hd_context *context;
    char *path;
    const char *format;
    hd_graph *graph;
    uint64_t revision; /* raised by every change but one to the elements of parameters */
    hd_metadata *metadata;
    size_t metadata_count, metadata_capacity;
    /* What its format's importer keeps, to load weights into it and to save it in that format again. */
    void *origin;
    void (*free_origin)(void *origin);
    /* NULL unless its file names a loss that the graph leaves out. It emits that loss, as a scalar, for a batch
     * that hd_graph_inline has turned into `map`. */
    hd_value (*emit_loss)(const hd_model *model, hd_builder *b, const hd_value map[], hd_value targets);
};

/* With an empty graph for an importer to fill, after which it calls hd_graph_verify. format is a literal. */
hd_status hd_model_create(hd_context *context, const char *path, const char *format, hd_model **out,
                          hd_error **err);
hd_model *hd_model_retain(hd_model *model);
/* Takes over the builder's error, checks the structure, and checks every shape if only batch sizes are free. */
hd_status hd_graph_verify(hd_graph *graph, hd_error **err);
/* Takes the graph, and frees the old one. */
void hd_model_replace_graph(hd_model *model, hd_graph *graph);

/* Emits into the concrete graph `to` whatever the wanted values of the symbolic graph `from` need. inputs has a
 * value, or HD_NONE, for each input of `from`; they are not compared with the declared types. If to's builder
 * is training, parameters that are not frozen become variables; the others are constants unless they are
 * exposed. Returns the map from values of `from` to values of `to` (HD_NONE where not needed), which lives in
 * to's arena; NULL after an error, which stays in the builder. Unless `to` can decide shapes that depend on
 * data, whatever follows from one is left out. */
const hd_value *hd_graph_inline(hd_graph *to, const hd_graph *from, const hd_value inputs[],
                                const hd_value wanted[], size_t wanted_count);
/* Fills types, which has an entry for each value, for these types of the inputs. What the outputs do not need,
 * and what follows from a shape that depends on data, is left with no dtype. */
hd_status hd_graph_infer(const hd_graph *graph, const hd_type inputs[], hd_type types[], hd_error **err);
/* Refuses a type that the port does not declare, and says what would do. */
hd_status hd_port_check(const hd_port *port, const hd_type *given, hd_error **err);

/* An output, a value or a layer by name. The error names the model and the nearest name that it has. */
hd_status hd_model_find_value(const hd_model *model, const char *name, hd_value *out, hd_error **err);

/* Changes whenever something does that hd_graph_inline takes as constant in this mode. For hd_program_spec. */
uint64_t hd_model_stamp(const hd_model *model, bool training);
/* Moves the parameters that training changes to the context's device. */
hd_status hd_model_place(hd_model *model, hd_error **err);

#endif
