/* Define-by-run: operators run as they are called, and their results remember enough to be differentiated.
 * docs/eager.md is the guide; eager_ops.h has typed helpers for the common operators.
 *
 * Calls that take a tape differ from the rest of the API in two ways, so that a model reads like its formulas.
 * Errors: the tape keeps its first error, and later calls do nothing and give NULL until hd_tape_check.
 * Ownership: the variables that they give belong to the tape's innermost scope. Retain one to keep it longer.
 */
#ifndef HARDY_EAGER_H
#define HARDY_EAGER_H

#include "hardy/attr.h"
#include "hardy/model.h"

HD_BEGIN_C

/* A tensor, with its history and its gradient. It belongs to no tape. Threads may share one while none changes
 * it, its gradient or its history. */
typedef struct hd_variable hd_variable;

typedef int32_t hd_variable_kind;
enum {
    HD_VARIABLE_DATA = 0,      /* no gradient is found for it */
    HD_VARIABLE_PARAMETER = 1, /* hd_backward adds to its gradient; it is floating-point */
    HD_VARIABLE_STATISTIC = 2, /* running state, which operators update in training */
    HD_VARIABLE_RESULT = 3     /* it has a history, through which gradients pass */
};

/* A leaf, of any kind but HD_VARIABLE_RESULT. It shares the tensor, which must be in host memory. */
HD_API hd_status hd_variable_create(hd_tensor *tensor, hd_variable_kind kind, hd_variable **out,
                                    hd_error **err);
HD_API hd_variable *hd_variable_retain(hd_variable *variable);
HD_API void hd_variable_release(hd_variable *variable);

/* These borrow from the variable. For NULL they give NULL and HD_VARIABLE_DATA. */
HD_API hd_tensor *hd_variable_tensor(const hd_variable *variable);
HD_API hd_variable_kind hd_variable_get_kind(const hd_variable *variable);
/* The name of the operator that made a result, and NULL for a leaf. */
HD_API const char *hd_variable_creator(const hd_variable *variable);
/* NULL if it has none, and borrowed until it next changes. One from hd_backward is C-ordered and shares no
 * memory. */
HD_API hd_variable *hd_variable_gradient(const hd_variable *variable);

/* NULL clears it. Otherwise it has the variable's shape and element type, and is retained. */
HD_API hd_status hd_variable_set_gradient(hd_variable *variable, hd_variable *gradient, hd_error **err);
/* Gives the variable another tensor, or another kind of leaf. What was computed from it keeps the old tensor. A
 * result leaves its history, and a gradient that no longer fits is dropped. */
HD_API hd_status hd_variable_reset(hd_variable *variable, hd_tensor *tensor, hd_variable_kind kind,
                                   hd_error **err);
/* Makes a result a parameter, so that gradients stop there, also those of what was computed from it earlier. */
HD_API void hd_variable_cut(hd_variable *variable);
/* The same for every result in its history too, which frees that history. */
HD_API void hd_variable_cut_all(hd_variable *variable);

/* One thread's way of running operators: a context, a mode, a seed, scopes, an error and spare memory. On a
 * context's device, elements stay there until you ask for them, and all tensors still count as the host's. */
typedef struct hd_tape hd_tape;

typedef struct hd_tape_options {
    uint32_t struct_size;
    uint32_t mode;
    uint64_t seed;
} hd_tape_options;

/* Bits of the mode. Zero trains and records. */
enum {
    HD_MODE_TEST = 1 << 0,        /* no dropout, and batch norm uses its running statistics */
    HD_MODE_NO_GRADIENT = 1 << 1, /* results have no history */
    /* Memory that others may write to (wrapped, lent, or from hd_tensor_mutable_data) is not digested when it
     * is recorded. That saves two passes over it, and you promise not to change it before the backward pass. */
    HD_MODE_TRUSTING = 1 << 2,
    /* No change in place is an error, not even one of Hardy's own: gradients read the elements as they are
       then. */
    HD_MODE_UNCHECKED = 1 << 3
};

HD_API hd_status hd_tape_create(hd_context *context, const hd_tape_options *options, hd_tape **out,
                                hd_error **err);
/* Ends all its scopes. */
HD_API void hd_tape_release(hd_tape *tape);

/* Later operators run on this context. Variables move between devices as they are needed. */
HD_API void hd_tape_set_context(hd_tape *tape, hd_context *context);

HD_API uint32_t hd_tape_mode(const hd_tape *tape);
/* Gives the mode that was in force. */
HD_API uint32_t hd_tape_set_mode(hd_tape *tape, uint32_t mode);
/* The same seed and the same calls give the same random draws. */
HD_API void hd_tape_seed(hd_tape *tape, uint64_t seed);
/* Returns the spare memory that the tape keeps for later results to the system. */
HD_API void hd_tape_trim(hd_tape *tape);

HD_API hd_status hd_tape_status(const hd_tape *tape);
/* Hands over the tape's error, if it has one, and makes the tape usable again. */
HD_API hd_status hd_tape_check(hd_tape *tape, hd_error **err);
/* Gives the tape an error, unless it has one. This is how a callback fails. */
HD_API void hd_tape_fail(hd_tape *tape, hd_status status, const char *message);

/* Scopes nest. Ending one releases the variables that the tape gave since it began, and ends those inside it.
 * `kept`, which may be NULL, passes to the scope outside and is returned. */
typedef size_t hd_scope;
HD_API hd_scope hd_scope_begin(const hd_tape *tape);
HD_API hd_variable *hd_scope_end(hd_tape *tape, hd_scope scope, hd_variable *kept);

/* Runs an operator of docs/operators.md, for its first output or for several. An absent input is NULL. The
 * result of a view operator shares its input's memory wherever the strides allow. */
HD_API hd_variable *hd_apply(hd_tape *tape, const char *op, const hd_attr *attrs, hd_variable *const *inputs,
                             size_t input_count);
HD_API void hd_apply_many(hd_tape *tape, const char *op, const hd_attr *attrs, hd_variable *const *inputs,
                          size_t input_count, hd_variable **outputs, size_t output_count);
/* NumPy's `out=`: each output is stored as by hd_tensor_set, and nothing is recorded. Element-wise operators
 * and the optimisers' updates work in place. */
HD_API void hd_apply_into(hd_tape *tape, const char *op, const hd_attr *attrs, hd_variable *const *inputs,
                          size_t input_count, hd_tensor *const *outputs, size_t output_count);

/* The kind that an operator's attribute must have, for bindings whose numbers have none; 0 if it is unknown. */
HD_API hd_attr_kind hd_attr_kind_of(hd_tape *tape, const char *op, const char *attr);

/* Runs a model, or a part of it, operator by operator. `given` are values by name: inputs, parameters or inner
 * values. Whatever else the wanted values need is computed, and a parameter that is not given has no gradient.
 * `state`, which may be NULL, keeps what Recall carries from one call to the next. */
HD_API void hd_apply_model(hd_tape *tape, const hd_model *model, hd_bundle *state,
                           const char *const *given_names, hd_variable *const *given, size_t given_count,
                           const char *const *wanted_names, hd_variable **wanted, size_t wanted_count);
/* The kind of leaf that stands for one of hd_model_parameters. It is data if training leaves it alone. */
HD_API hd_variable_kind hd_model_parameter_kind(const hd_model *model, const char *name);

/* For C: hd_apply(tape, "Add", NULL, HD_VARIABLES(a, b)) and hd_reshape(tape, x, HD_LIST(-1, 10)). */
#define HD_VARIABLES(...)                                                                                      \
    (hd_variable *const[]){__VA_ARGS__}, sizeof((hd_variable *[]){__VA_ARGS__}) / sizeof(hd_variable *)
#define HD_LIST(...) (const int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)

/* Data that shares a tensor, and data that shares the tensor of x but not its history. */
HD_API hd_variable *hd_data(hd_tape *tape, hd_tensor *tensor);
HD_API hd_variable *hd_detach(hd_tape *tape, hd_variable *x);
/* Data copied from C-ordered elements of this type, or with NULL, zeros. */
HD_API hd_variable *hd_array(hd_tape *tape, hd_dtype dtype, const int64_t *dims, size_t rank,
                             const void *elements);
HD_API hd_variable *hd_scalar(hd_tape *tape, hd_dtype dtype, double value);
/* A leaf of this kind, with a C-ordered copy of the elements of x. */
HD_API hd_variable *hd_leaf(hd_tape *tape, hd_variable_kind kind, hd_variable *x);
/* The only element of x, for control flow; NaN after an error. */
HD_API double hd_item(hd_tape *tape, const hd_variable *x);

/* Bits for hd_backward and hd_gradients. */
enum {
    HD_BACKWARD_RECORD = 1 << 0,    /* the gradients have a history, so they can be differentiated in turn */
    HD_BACKWARD_KEEP_INNER = 1 << 1 /* the results on the way are given their gradients */
};

/* Adds the gradient of y to that of each parameter in its history. seed is y's own gradient, or NULL for ones.
 * The history stays, and can be walked again. After an error some gradients may have changed. */
HD_API void hd_backward(hd_tape *tape, hd_variable *y, hd_variable *seed, uint32_t flags);
/* The gradient of the outputs together for each input, which may be a result too; NULL where they do not depend
 * on it. No leaf's own gradient changes. seeds, or any entry of it, may be NULL. */
HD_API void hd_gradients(hd_tape *tape, hd_variable *const *outputs, size_t output_count,
                         hd_variable *const *seeds, hd_variable *const *inputs, size_t input_count,
                         uint32_t flags, hd_variable **gradients);

/* What the backward callback of a function is given. */
typedef struct hd_backward_args {
    uint32_t struct_size;
    size_t input_count, output_count;
    hd_variable *const *inputs, *const *outputs; /* NULL where the function said that it reads none */
    hd_variable *const *output_gradients;        /* NULL is zero, but not all are */
    const bool *wanted;                          /* for each input */
} hd_backward_args;

/* An operator of your own. Each callback runs in a scope of its own, and may use the tape in any way. */
typedef struct hd_function {
    uint32_t struct_size;
    const char *name; /* for messages */
    /* Sets each output to a tensor in host memory, which Hardy releases. The tape records nothing meanwhile. */
    void (*forward)(hd_tape *tape, void *user, hd_tensor *const *inputs, hd_tensor **outputs);
    /* Sets the wanted gradients, or leaves NULL for zero. Computed with operators, they can be differentiated
     * in turn. Without it, the outputs have no history. */
    void (*backward)(hd_tape *tape, void *user, const hd_backward_args *args, hd_variable **gradients);
    /* May be NULL. Called once for each hd_apply_function that is given a valid struct, even one that fails,
     * when `user` is needed no longer. */
    void (*on_release)(void *user);
    /* Bit i says that backward does not read input or output i, so its memory need not be kept. */
    uint64_t unread_inputs, unread_outputs;
} hd_function;

HD_API void hd_apply_function(hd_tape *tape, const hd_function *function, void *user,
                              hd_variable *const *inputs, size_t input_count, hd_variable **outputs,
                              size_t output_count);

/* A value in a history: an output of one of its steps, or a leaf. */
typedef struct hd_history_value {
    uint32_t struct_size;
    uint32_t is_input; /* not 0: the step reads it, and else makes it */
    uint64_t step;     /* a number above those of the steps that it depends on */
    const char *name;  /* of the step's operator or function */
    /* The step that made the value, and which output it is. For data, which no step made, `source` is 0. */
    uint64_t source;
    size_t output;
    const hd_variable *variable; /* NULL for data, and if it has been released */
    hd_dtype dtype;
    int32_t rank;
    const int64_t *dims;
} hd_history_value;

/* Shows the inputs and then the outputs of each step behind these variables, once. The callback must not change
 * a variable. */
HD_API hd_status hd_history_list(hd_variable *const *variables, size_t count,
                                 void (*on_value)(void *user, const hd_history_value *value), void *user,
                                 hd_error **err);

/* Tracing makes a model of the operators that are called between hd_trace_begin and hd_trace_end. Parameters
 * and statistics become the model's, and share their tensors with it. Any other variable that was neither
 * computed in the trace nor declared an input becomes a constant. */
HD_API void hd_trace_begin(hd_tape *tape);
/* Declare these two before their first use. symbols, which may be NULL, has for each axis a name that leaves
 * its size free, or NULL. A parameter that is not named is called "parameter_1" or the like. */
HD_API void hd_trace_input(hd_tape *tape, const char *name, hd_variable *x, const char *const *symbols);
HD_API void hd_trace_parameter(hd_tape *tape, const char *name, hd_variable *parameter);
HD_API void hd_trace_output(hd_tape *tape, const char *name, hd_variable *y);
/* Ends the trace whatever happens, and reports the tape's error as hd_tape_check does. */
HD_API hd_status hd_trace_end(hd_tape *tape, hd_model **out, hd_error **err);

HD_END_C
#endif
