/* Caffe's solvers, and its nets together with their data layers. docs/caffe-training.md has the rules. Paths
 * inside the files are relative to the working folder. Each object is for one thread at a time. */
#ifndef HARDY_SOLVER_H
#define HARDY_SOLVER_H

#include "hardy/train.h"

HD_BEGIN_C

/* A model whose Data, ImageData and HDF5Data layers read their own batches. */
typedef struct hd_net hd_net;

typedef struct hd_blob_shape {
    int32_t rank;
    int64_t dims[16];
} hd_blob_shape;

/* A layer of the type Python, while its net is being built. */
typedef struct hd_python_layer {
    uint32_t struct_size;
    uint32_t training;    /* not 0: its phase is TRAIN */
    uint32_t is_built_in; /* not 0: Hardy has a layer of its own for this class */
    const char *name, *module, *class_name, *param_str;
    size_t bottom_count, top_count;
    const hd_blob_shape *bottoms;
    const bool *propagate_down; /* for each bottom; false only where the file says so */
    hd_blob_shape *tops;        /* for you to set */
} hd_python_layer;

/* For a binding that runs a net's passes itself, with hd_apply_model, and so can have Python layers. A callback
 * that returns false stops the work with HD_E_CANCELLED. */
typedef struct hd_net_driver {
    uint32_t struct_size;
    /* Sets the shapes of the tops, which become inputs of the model. Leaving them at rank -1 chooses the layer
     * that is built in. `net` serves only to tell the nets of a solver apart. */
    bool (*set_up)(void *user, const hd_net *net, const hd_python_layer *layer);
    /* One pass. It adds the model's outputs to `outputs` and, unless `gradients` is NULL, those of the loss to
     * that, by the parameters' names; one that is absent is zero. */
    bool (*run)(void *user, hd_net *net, double *loss, hd_bundle *outputs, hd_bundle *gradients);
    void *user;
} hd_net_driver;

typedef struct hd_net_options {
    uint32_t struct_size;
    uint32_t phase; /* HD_PHASE_TEST or HD_PHASE_TRAIN */
    int64_t level;
    const char *const *stages; /* they are added to the file's */
    size_t stage_count;
    const char *fork;            /* as in hd_load_options */
    uint64_t seed;               /* of fillers, crops, shuffles and dropout */
    const hd_net_driver *driver; /* may be NULL; it is copied */
} hd_net_options;

HD_API hd_status hd_net_open(hd_context *context, const char *path, const hd_net_options *options, hd_net **out,
                             hd_error **err);
HD_API void hd_net_release(hd_net *net);
/* Borrowed. Load, read and save the weights through it. */
HD_API hd_model *hd_net_model(const hd_net *net);

/* Writes the weights as a .caffemodel, whatever the name, unless that ends in .h5 or .npz. */
HD_API hd_status hd_net_save(const hd_net *net, const char *path, hd_error **err);

/* Feeds a top of an Input or MemoryData layer in every later pass, and retains the tensor. One that is never
 * fed holds zeros. */
HD_API hd_status hd_net_set_input(hd_net *net, const char *name, hd_tensor *tensor, hd_error **err);
/* The name of the first such top that has not been fed, or NULL. */
HD_API const char *hd_net_unfed_input(const hd_net *net);
/* Makes later passes keep an inner blob, as they keep the model's inputs and outputs. */
HD_API hd_status hd_net_keep(hd_net *net, const char *name, hd_error **err);
/* One pass, on the next batch. *loss, if loss is not NULL, is the weighted sum of the losses. */
HD_API hd_status hd_net_forward(hd_net *net, double *loss, hd_error **err);
/* A blob of the latest pass, borrowed until the next call that changes the net; NULL if it was not kept. */
HD_API hd_tensor *hd_net_blob(const hd_net *net, const char *name);
/* 0 for a blob that is no loss. */
HD_API double hd_net_loss_weight(const hd_net *net, const char *name);

typedef int32_t hd_blob_role;
enum { HD_BLOB_BOTTOM = 0, HD_BLOB_TOP = 1, HD_BLOB_PARAMETER = 2 };

/* Its pointers are borrowed from the net. A bottom has only a name. */
typedef struct hd_blob_info {
    uint32_t struct_size;
    const char *name;  /* the file's; NULL for a parameter, and for a top that the file leaves out */
    const char *value; /* the model's name for it */
    hd_blob_shape shape;
    double loss_weight;
} hd_blob_info;

/* A blob of one of the model's layers; false past the last. */
HD_API bool hd_net_get_layer_blob(const hd_net *net, size_t layer, hd_blob_role role, size_t index,
                                  hd_blob_info *info);
/* The file's force_backward. */
HD_API bool hd_net_forces_backward(const hd_net *net);
/* For a driver: the next batch of the data layer that has this top, with a tensor for each of its tops. */
HD_API hd_status hd_net_next_batch(hd_net *net, const char *top, hd_bundle **out, hd_error **err);

/* Takes this many passes, and gives the mean of the loss and, as float64, that of each output. on_batch may be
 * NULL; it follows each pass, and returns false to stop with HD_E_CANCELLED. */
HD_API hd_status hd_net_test(hd_net *net, int64_t iterations, bool (*on_batch)(void *user, int64_t iteration),
                             void *user, double *loss, hd_bundle **means, hd_error **err);

/* After one pass to warm up, times this many forward and backward. Both arrays have room for each
 * hd_model_get_layer, and receive mean seconds. Fused layers count for the first. A net with no loss is
 * differentiated from its outputs. */
HD_API hd_status hd_net_time(hd_net *net, int64_t iterations, double *forward, double *backward,
                             hd_error **err);

/* A solver file's nets and its trainer. */
typedef struct hd_solver hd_solver;

/* Bits. */
typedef uint32_t hd_solver_request;
enum { HD_SOLVER_GO_ON = 0, HD_SOLVER_SNAPSHOT = 1, HD_SOLVER_STOP = 2 };

typedef struct hd_solver_options {
    uint32_t struct_size;
    uint32_t has_level; /* not 0: `level` replaces that of the training net */
    int64_t level;
    const char *const *stages; /* they are added to the training net's */
    size_t stage_count;
    const char *fork;           /* as in hd_load_options */
    const char *const *weights; /* files that replace the solver's own `weights`; later ones win */
    size_t weight_count;
    const char *snapshot; /* a .solverstate to go on from, in place of any weights */
    uint64_t seed;        /* not 0: replaces random_seed, which is otherwise 0 if the file has none */
    int64_t replicas;     /* each step takes this many times the batches, as it would on so many GPUs; 1 */
    /* A line of Caffe's log, with no prefix and no line feed. It may hold any text of the user's files. */
    void (*on_log)(void *user, const char *line);
    /* Asked after each iteration and each batch of a test. */
    hd_solver_request (*on_poll)(void *user);
    void *user;
    const hd_net_driver *driver; /* for all its nets */
    const char *type;            /* may be NULL; such as "Adam", it replaces the file's */
    /* Not 0: after `snapshot`, data layers go on where they were, and not from their start as in Caffe. */
    uint64_t resumes_data;
} hd_solver_options;

/* Whether the file is a solver's text, even one with mistakes. */
HD_API bool hd_is_solver_file(const char *path);
HD_API hd_status hd_solver_open(hd_context *context, const char *path, const hd_solver_options *options,
                                hd_solver **out, hd_error **err);
HD_API void hd_solver_release(hd_solver *solver);

/* These are borrowed. Test nets use the training net's very parameters, and are NULL past the last. */
HD_API hd_net *hd_solver_net(const hd_solver *solver);
HD_API hd_net *hd_solver_test_net(const hd_solver *solver, size_t index);
/* Its count of steps is the solver's iteration. */
HD_API const hd_trainer *hd_solver_trainer(const hd_solver *solver);
/* The loss as it is displayed, averaged by average_loss; NaN before any iteration. */
HD_API double hd_solver_loss(const hd_solver *solver);
/* The means of a test net's latest test, borrowed until its next; NULL if there has been none. */
HD_API const hd_bundle *hd_solver_test_results(const hd_solver *solver, size_t index);

/* Takes this many iterations, with the tests, log lines and snapshots that fall due. After HD_SOLVER_STOP it is
 * HD_E_CANCELLED, and the solver can go on. */
HD_API hd_status hd_solver_step(hd_solver *solver, int64_t iterations, hd_error **err);
/* Goes on to max_iter, and then takes the last snapshot and test. It also takes that snapshot when stopped. */
HD_API hd_status hd_solver_solve(hd_solver *solver, hd_error **err);

/* As hd_model_save, of the training net. An .onnx is that net as it behaves in TEST, from its data layers' tops
 * to the first bottom of each loss. */
HD_API hd_status hd_solver_save(const hd_solver *solver, const char *path, hd_error **err);
/* Writes PREFIX_iter_N.caffemodel and PREFIX_iter_N.solverstate. */
HD_API hd_status hd_solver_snapshot(hd_solver *solver, hd_error **err);
/* The path of the latest state that it wrote, or NULL. Borrowed until the next snapshot. */
HD_API const char *hd_solver_latest_snapshot(const hd_solver *solver);
/* From a .solverstate or its HDF5 form, and the weights that it names. A refusal changes nothing. */
HD_API hd_status hd_solver_restore(hd_solver *solver, const char *path, hd_error **err);

/* Making a Data layer's files. */

typedef struct hd_imageset_options {
    uint32_t struct_size;
    uint32_t gray;                        /* not 0: one channel, and else three, blue first */
    uint32_t resize_height, resize_width; /* both or neither: the size to bring each picture to */
    uint32_t shuffle;
    uint32_t encoded;    /* not 0: store files, not pixels; a picture that must change is stored as PNG */
    uint32_t check_size; /* not 0: refuse pictures of different sizes */
    uint64_t seed;       /* of the shuffle */
    bool (*on_progress)(void *user, int64_t done,
                        int64_t total); /* returns false to stop with HD_E_CANCELLED */
    void *user;
} hd_imageset_options;

/* Makes a new LMDB from a list file's lines "PATH LABEL", with root before each path. A picture that cannot be
 * read is left out, with a warning. *count, if count is not NULL, is the number of records. */
HD_API hd_status hd_imageset_convert(hd_context *context, const char *root, const char *list,
                                     const char *database, const hd_imageset_options *options, int64_t *count,
                                     hd_error **err);
/* The mean of an LMDB's records, as float32 1 x C x H x W. It is also saved as a mean_file, unless `path` is
 * NULL. Of the options it uses only the callback. */
HD_API hd_status hd_imageset_mean(const char *database, const char *path, const hd_imageset_options *options,
                                  hd_tensor **out, hd_error **err);

HD_END_C
#endif
