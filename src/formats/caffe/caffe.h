/* Caffe's nets and weights. Errors begin with the path of the file at fault.
 *
 * A model that is built here has the format "caffe". In its graph:
 *   - Each blob's name is that of its last value, and each layer's nodes carry the layer's name.
 *   - The inputs are the tops of Input layers and of data layers, in the order of the file.
 *   - The outputs are the tops that no later layer reads, in the order of their names, as in Caffe.
 *   - A parameter is the variable "LAYER/INDEX" of its first user, with lr_mult and decay_mult in its role. It
 * is frozen if lr_mult is 0. BatchNorm's sums are statistics, which a training step updates.
 *   - The metadata HD_METADATA_LOSS has the tops whose loss_weight is not 0. */
#ifndef HD_FORMATS_CAFFE_CAFFE_H
#define HD_FORMATS_CAFFE_CAFFE_H

#include "formats/caffe/schema.h"
#include "formats/source.h"

/* Text. */

/* Fills *message, of this table, from a file. A net within it still needs hd_caffe_upgrade. */
hd_status hd_caffe_read_text(const char *path, const hd_pb_message *table, hd_arena *arena, void *message,
                             hd_error **err);
/* Brings a net to the current form: V1 layers, old transforms, and the header's inputs, which become an Input
 * layer. It refuses misspelt fields. path names the file that holds the net. Twice does no harm. */
hd_status hd_caffe_upgrade(caffe_net *net, const char *path, hd_arena *arena, hd_error **err);

/* Building. */

typedef struct hd_caffe_options {
    /* Used as it is: the caller has merged it over the net's own. NULL: TEST, level 0 and the net's stages. */
    const caffe_net_state *state;
    uint64_t seed; /* for the fillers */
    bool hed;      /* the rules of HED's fork: Crop aligns itself, and the sigmoid loss balances its classes */
    bool by_mode;  /* as HD_PHASE_BY_MODE */
    /* Layers that this Caffe model has by the same name use its very tensors, as a solver's test nets do. */
    const hd_model *share_with;
    /* May be NULL. Called for each Input, Data, ImageData, HDF5Data, MemoryData and VideoData layer, with a
     * shape for each top: what the file tells, or else one of rank -1. It may change them all. `first` is the
     * number of the model's input that top 0 becomes. Its error gains the layer's place. */
    hd_status (*shape_inputs)(void *user, const caffe_layer *layer, size_t first, hd_type shapes[],
                              hd_error **err);
    void *user;
    /* As in hd_load_options. */
    const char *const *outputs;
    size_t output_count;
    /* May be NULL. Called for each Python layer, to give the shapes of its tops, which become inputs with names
     * of their own. Where it leaves rank -1, the layer is the one built in. */
    hd_status (*shape_python)(void *user, const caffe_layer *layer, bool is_built_in, const hd_type bottoms[],
                              hd_type tops[], hd_error **err);
} hd_caffe_options;

/* Refuses a name, which may be NULL, that hd_load_options.fork cannot have. */
hd_status hd_caffe_check_fork(const char *fork, const char *path, hd_error **err);
/* A verified model of an upgraded net, which it does not keep. */
hd_status hd_caffe_build(hd_context *context, const caffe_net *net, const char *path,
                         const hd_caffe_options *options, hd_model **out, hd_error **err);

/* For hd_model_load: telling a prototxt and a .caffemodel, and building the first. */
bool hd_caffe_is_text(const hd_buffer *contents);
bool hd_caffe_is_weights(const hd_buffer *contents);
hd_status hd_caffe_import(hd_context *context, hd_model_source *source, hd_model **out, hd_error **err);

/* What a model keeps of its net. Names stand for values, since edits renumber those and may drop them. */

typedef struct hd_caffe_top {
    const char *blob; /* NULL for a top that the file leaves out */
    /* The blob's name, unless a later layer overwrites it in place or it has none: then "LAYER/top0". */
    const char *value;
    double loss_weight;
    hd_type type; /* for the inputs that it was built for */
} hd_caffe_top;

typedef struct hd_caffe_blob {
    const char *variable; /* the owner's, for one that is shared */
    const char *key;      /* "LAYER/INDEX"; the second layer of one name is "LAYER#2" */
    hd_type type;         /* as the net's file has it */
    bool is_owner;
} hd_caffe_blob;

typedef struct hd_caffe_layer {
    const char *name, *type;
    caffe_strings bottoms;
    HD_PB_LIST(hd_caffe_top) tops;
    HD_PB_LIST(hd_caffe_blob) blobs;
    const struct hd_caffe_layer *namesake; /* the next layer of its name, or NULL */
    bool has_weights; /* a file, or the prototxt itself, has given its blobs their values */
} hd_caffe_layer;

typedef struct hd_caffe_net {
    hd_arena arena;
    const char *name;
    int phase;
    HD_PB_LIST(hd_caffe_layer) layers; /* those that the state keeps, in order; no hidden Split layers */
    hd_names places;                   /* of the first layer of each name, once the net is whole */
} hd_caffe_net;

/* NULL unless the model was built here. */
const hd_caffe_net *hd_caffe_net_of(const hd_model *model);
/* The first of this name, or NULL. */
const hd_caffe_layer *hd_caffe_layer_named(const hd_caffe_net *net, const char *name);
hd_layer_info hd_caffe_describe_layer(const hd_model *model, size_t index);
/* Borrowed. NULL if an edit has dropped it from the model. */
hd_tensor *hd_caffe_blob_tensor(const hd_model *model, const hd_caffe_blob *blob);
/* Its shape now, for a new head has another than the file gave it. */
const hd_type *hd_caffe_blob_shape(const hd_model *model, const hd_caffe_blob *blob);

/* Weights. hd_model_load_weights and hd_model_save lead here. */

/* From a .caffemodel of any generation or its HDF5 form, and from arrays keyed LAYER/INDEX; by the layers'
 * names. On failure no parameter has changed. It warns of the layers that still have no weights. */
hd_status hd_caffe_load_weights(hd_model *model, const char *path, const hd_buffer *contents, hd_error **err);
hd_status hd_caffe_take_weights(hd_model *model, const char *path, const hd_bundle *given, hd_error **err);
/* As HDF5 if the name ends in .h5, as .npz for that ending, and else as a .caffemodel. */
hd_status hd_caffe_save_weights(const hd_model *model, const char *path, hd_error **err);

/* A float32 tensor, in the blob's own shape, which is of four axes for an old one. These errors name no file.
 */
hd_status hd_caffe_blob_read(const caffe_blob *blob, hd_tensor **out, hd_error **err);
/* Whether Caffe would load the blob into one of this shape. */
bool hd_caffe_blob_fits(const caffe_blob *blob, const hd_type *shape);
/* A blob that borrows the elements and the shape of a contiguous float32 tensor on the host. */
hd_status hd_caffe_blob_of(const hd_tensor *tensor, hd_arena *arena, caffe_blob *out, hd_error **err);
/* A file that is one BlobProto, such as mean.binaryproto; C3D's numbering too. */
hd_status hd_caffe_blob_load(const char *path, hd_tensor **out, hd_error **err);

#endif
