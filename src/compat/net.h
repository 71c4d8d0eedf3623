/* The inside of a net with its data layers. */
#ifndef HD_COMPAT_NET_H
#define HD_COMPAT_NET_H

#include "compat/data_layer.h"
#include "formats/caffe/caffe.h"
#include "graph/program.h"
#include "hardy/solver.h"

typedef struct hd_net_reader {
    hd_data_layer *layer;
    const char *name;
    size_t first, count; /* of the model's inputs that it feeds */
    double seconds;      /* that the latest batch was waited for */
} hd_net_reader;

struct hd_net {
    hd_model *model;
    hd_arena arena;
    uint64_t seed;
    bool training, forces_backward;
    hd_net_driver driver;   /* zeroes if it has none */
    bool changes_variables; /* so that a pass cannot take them as constants */

    HD_PB_LIST(hd_net_reader) readers;
    HD_PB_LIST(hd_type) declared; /* for each input */
    hd_tensor **given, **zeros; /* for each input that no layer reads: what the caller has set, or else these */
    /* The random state, the inputs of the latest pass, which are borrowed, and the marker of any shard. */
    hd_tensor **feed;
    hd_ranks *ranks; /* that divide its batches; NULL if none do */
    hd_shard shard;
    size_t input_count;
    int64_t passes;

    /* What a pass keeps: the outputs, and then what the caller asked for. */
    caffe_strings kept;
    hd_value *values;
    uint64_t revision; /* of the model, for which `values` hold */
    uint64_t edition;  /* raised when they change */
    hd_program *program;
    hd_tensor **results; /* of its own pass or a trainer's: the loss, and then one for each of `values` */
    size_t result_count;
    bool has_results; /* the latest pass has finished */
};

typedef struct hd_net_request {
    hd_context *context;
    const caffe_net *text; /* upgraded; it is not kept */
    const char *path;
    caffe_net_state state;
    const char *fork;
    uint64_t seed;
    const hd_model *share_with;
    const hd_net_driver *driver;
    hd_ranks *ranks;
} hd_net_request;

hd_status hd_net_build(const hd_net_request *request, hd_net **out, hd_error **err);
/* Reads and upgrades a net's file. */
hd_status hd_net_read(const char *path, hd_arena *arena, caffe_net *text, hd_error **err);
/* As protobuf merges: what `over` sets wins, and stages add up. over may be NULL. */
hd_status hd_net_state_merge(caffe_net_state *state, const caffe_net_state *over, hd_arena *arena,
                             hd_error **err);

/* The top whose value has this name, or NULL. */
const hd_caffe_top *hd_net_top(const hd_net *net, const char *name);

/* Brings `values` up to date, and puts the next batch into `feed`. */
hd_status hd_net_begin_pass(hd_net *net, hd_error **err);
/* The part of that which does not read. */
hd_status hd_net_clear_results(hd_net *net, hd_error **err);
/* Before the first pass: goes on as if it had taken `rounds` times `passes`. */
hd_status hd_net_pass_over(hd_net *net, int64_t rounds, int64_t passes, hd_error **err);
/* NULL if no layer reads the input of this name. */
const hd_net_reader *hd_net_reader_of(const hd_net *net, const char *input);

/* driver.c. As hd_caffe_options.shape_python. */
hd_status hd_net_set_up_python(hd_net *net, const caffe_layer *layer, bool is_built_in, const hd_type bottoms[],
                               hd_type tops[], hd_error **err);
/* Has the driver take a pass. gradients may be NULL. */
hd_status hd_net_drive(hd_net *net, double *loss, hd_bundle *gradients, hd_error **err);

/* Emits the net and its loss, for a recipe whose inputs are as `feed`. */
const hd_value *hd_net_inline(const hd_net *net, hd_graph *graph, const hd_value inputs[], hd_value *loss);

#endif
