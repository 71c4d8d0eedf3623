/* Circuits of spiking and graded neurons, as Neurokernel and neurodriver define them, in double precision.
 *
 * A simulation is built from local processing units (LPUs), wires between their ports, and inputs. The first
 * call that needs its state starts it, and from then on its structure is fixed. Results do not depend on the
 * number of threads, nor on how the steps are divided among calls. A handle is for one thread at a time.
 *
 * Where a call takes `lpu`, NULL means the only one. A choice of `neurons` is either a selector, which picks
 * the nodes behind those ports, or node ids and ranges with commas between, as in "3,10:20,sensory_0". */
#ifndef HARDY_SIM_H
#define HARDY_SIM_H

#include "hardy/tensor.h"

HD_BEGIN_C

typedef struct hd_sim hd_sim;

/* The two differ in units, equations and timing, even for models of one name. */
typedef int32_t hd_sim_dialect;
enum { HD_SIM_2015 = 1, HD_SIM_DRIVER = 2 };

/* dt is in seconds. */
HD_API hd_status hd_sim_create(hd_context *context, double dt, hd_sim **out, hd_error **err);
/* A recording that was not finished is dropped. */
HD_API void hd_sim_release(hd_sim *sim);

/* Reads GEXF, gzipped or not, in either dialect. After a failure the simulation can only be released. */
HD_API hd_status hd_sim_load_lpu(hd_sim *sim, const char *name, const char *path, hd_error **err);

/* An empty LPU, to fill from arrays. Its neurons are numbered from 0, as they are added. */
HD_API hd_status hd_sim_add_lpu(hd_sim *sim, const char *name, hd_sim_dialect dialect, hd_error **err);
/* Each of the parameters has one element, or one for each neuron. The models "port_in_spk" and "port_in_gpot"
 * give out what a wire or a stimulus brings them. first, which may be NULL, gets the first one's number. */
HD_API hd_status hd_sim_add_neurons(hd_sim *sim, const char *lpu, const char *model, int64_t count,
                                    const hd_bundle *parameters, int64_t *first, hd_error **err);
/* sources and targets are numbers of neurons. Beside the model's own parameters there are "delay", in the
 * dialect's unit, and "reverse", without which a 2015 synapse gives a current. The tensors are not copied:
 * they are kept until the simulation starts, and must not change until then. */
HD_API hd_status hd_sim_add_synapses(hd_sim *sim, const char *lpu, const char *model, hd_tensor *sources,
                                     hd_tensor *targets, const hd_bundle *parameters, hd_error **err);
/* Names neurons first, first + 1, ... as the ports that the selector lists. */
HD_API hd_status hd_sim_add_ports(hd_sim *sim, const char *lpu, const char *selector, int64_t first,
                                  hd_error **err);

/* Wires output ports to as many input ports, in order, or one to many. */
HD_API hd_status hd_sim_connect(hd_sim *sim, const char *sources, const char *targets, hd_error **err);
/* The wires in a CSV of selectors, a CSV of levels, or GEXF. */
HD_API hd_status hd_sim_load_pattern(hd_sim *sim, const char *path, hd_error **err);

/* HDF5 in the layout of the LPU's dialect, which is read as the run goes; or .npz or .npy. */
HD_API hd_status hd_sim_load_input(hd_sim *sim, const char *lpu, const char *path, hd_error **err);

typedef int32_t hd_stimulus_kind;
enum {
    HD_STIMULUS_STEP = 1,      /* `value` from start until stop */
    HD_STIMULUS_RAMP = 2,      /* `first` until start, then a line to `value` at stop, which stays */
    HD_STIMULUS_BERNOULLI = 3, /* 1 with the probability `value`, for each step and target, until stop */
    HD_STIMULUS_ARRAY = 4      /* steps x targets; then the last row (2015) or zero (Driver) */
};

typedef struct hd_stimulus {
    uint32_t struct_size;
    hd_stimulus_kind kind;
    const char *variable; /* "I", "V" or "spike_state"; NULL: "I" */
    const char *neurons;  /* NULL: those that are `extern` if it is "I" and some are, else all that read it */
    double value, first;
    double start, stop; /* in seconds; stop may be INFINITY, but not for a ramp */
    uint64_t seed;
    hd_tensor *array;
} hd_stimulus;

/* Stimuli and input files add up. */
HD_API hd_status hd_sim_add_stimulus(hd_sim *sim, const char *lpu, const hd_stimulus *stimulus, hd_error **err);

typedef struct hd_sim_record_options {
    uint32_t struct_size;
    uint32_t voltages;     /* not 0: those of spiking 2015 neurons too */
    uint32_t conductances; /* not 0: those of Driver synapses too */
    uint32_t spike_events; /* not 0: an .npz gets a row (step, column) for each spike, not one for each step */
    int64_t every;         /* all but spikes is kept at each such step; 0: 1 */
} hd_sim_record_options;

/* Writes the results to .npz or .h5 as the run goes. They take their name at hd_sim_finish. */
HD_API hd_status hd_sim_record(hd_sim *sim, const char *path, const hd_sim_record_options *options,
                               hd_error **err);
/* Records only the chosen nodes of this LPU. Choices add up. */
HD_API hd_status hd_sim_record_only(hd_sim *sim, const char *lpu, const char *neurons, hd_error **err);
/* Ends the recording, if there is one. It also keeps the steps before a NaN or a cancellation. */
HD_API hd_status hd_sim_finish(hd_sim *sim, hd_error **err);

typedef struct hd_sim_run_options {
    uint32_t struct_size;
    /* Told the steps since the beginning, many times a second. False stops the run with HD_E_CANCELLED. */
    bool (*on_progress)(void *user, int64_t steps);
    /* Told of each spike of a neuron, step by step. */
    void (*on_spike)(void *user, int64_t step, size_t lpu, int64_t neuron);
    void *user;
} hd_sim_run_options;

/* Takes so many more steps, perhaps none. Step 0 is the initial state. A NaN is HD_E_NUMERIC, and final. */
HD_API hd_status hd_sim_run(hd_sim *sim, int64_t steps, const hd_sim_run_options *options, hd_error **err);

/* float64, with an element for each node of the LPU, which is NaN where a node has no such variable. A variable
 * is a state of a neuron's model, such as "V" or "n"; "I", a current that lasts until it is set again; or
 * "spike_count". */
HD_API hd_status hd_sim_get(hd_sim *sim, const char *lpu, const char *variable, hd_tensor **out,
                            hd_error **err);
/* values has one element, or one for each node. */
HD_API hd_status hd_sim_set(hd_sim *sim, const char *lpu, const char *variable, hd_tensor *values,
                            hd_error **err);

/* A checkpoint. Loading one needs the same circuit, before its first step; the run goes on bit for bit. */
HD_API hd_status hd_sim_save(hd_sim *sim, const char *path, hd_error **err);
HD_API hd_status hd_sim_load(hd_sim *sim, const char *path, hd_error **err);

typedef struct hd_sim_info {
    uint32_t struct_size;
    uint32_t threads; /* that the circuit is large enough for; 0 until it starts */
    size_t lpus, files;
    int64_t wires, steps, spikes;
    double sim_seconds; /* spent on stepping, without reading and writing */
    const char *device; /* where it steps: "cpu", "cuda" or "opencl"; NULL until it starts */
} hd_sim_info;

typedef struct hd_sim_lpu_info {
    uint32_t struct_size;
    hd_sim_dialect dialect;
    const char *name; /* borrowed */
    int64_t neurons, synapses, ports, spikes;
    int64_t rank; /* that steps it, once it has started. Only that one and rank 0 count its spikes */
} hd_sim_lpu_info;

HD_API hd_status hd_sim_describe(const hd_sim *sim, hd_sim_info *info, hd_error **err);
HD_API hd_status hd_sim_get_lpu(const hd_sim *sim, size_t index, hd_sim_lpu_info *info, hd_error **err);
/* The path of each file of the recording, once the simulation has started; NULL beyond the last. */
HD_API const char *hd_sim_file(const hd_sim *sim, size_t index);

/* Writes the generic LPU of Neurokernel's introduction and its input, as the original does for this seed. name
 * begins its selectors. input_path, .h5 or .npz, may be NULL. */
HD_API hd_status hd_sim_generate(const char *name, uint32_t seed, const char *lpu_path, const char *input_path,
                                 hd_error **err);
/* Writes a CSV that wires the outputs of one LPU to inputs of another, one to one and at random. */
HD_API hd_status hd_sim_generate_pattern(const hd_sim *sim, const char *from_lpu, const char *to_lpu,
                                         uint64_t seed, const char *path, hd_error **err);

typedef struct hd_sim_plot_options {
    uint32_t struct_size;
    uint32_t traces;   /* the most in a panel; 0: 5 */
    const char *input; /* a file of input, whose first column is drawn on top */
    const char *title;
} hd_sim_plot_options;

/* Draws the rasters and the traces of a recording, .npz or HDF5, as .png or .svg. */
HD_API hd_status hd_sim_plot(const char *recording, const char *path, const hd_sim_plot_options *options,
                             hd_error **err);

HD_END_C
#endif
