/* What the files of the extension share. It is written on Hardy's public API alone.
 *
 * Unless it says otherwise, a function here needs the GIL, and fails with NULL or -1 and a Python exception. */
#ifndef HP_NATIVE_H
#define HP_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL hp_numpy_api
#ifndef HP_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "hardy/hardy.h"

/* For a PyMethodDef whose function takes more than two arguments. */
#define HP_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* engine.c: the context, and each thread's tape. */

typedef struct hp_thread {
    hd_tape *tape;
    bool trains, records, debugs; /* config.train, config.enable_backprop and config.debug */
    bool is_on_gpu;               /* the latest call */
    int own_modes[3];             /* what the thread has set those to, or -1 */
    PyObject *observer;
    PyThreadState *parked; /* between hp_begin_long and hp_end_long */
} hp_thread;

/* Borrowed. It is made on first use, and is the CPU's. */
hd_context *hp_context(void);
/* A new one. With no device, it gets that of $HARDY_DEVICE, or else a GPU if there is one. */
hd_context *hp_open_context(const char *device);
/* The threads that it gets, unless it has been made or the script has chosen. */
void hp_suggest_threads(uint32_t count);
hp_thread *hp_this_thread(void);
/* Gives the tape the thread's mode. */
void hp_set_mode(hp_thread *thread, bool records);

/* errors.c */

/* Takes the error, and gives NULL. An exception that is set already, as by a callback, stands. */
PyObject *hp_raise(hd_status status, hd_error *error);
/* None for HD_OK, and else as hp_raise. It passes on the library's warnings. */
PyObject *hp_outcome(hd_status status, hd_error *error);
/* Raises the tape's error, if it has one. `inputs` is NULL, or a tuple of what the message should describe. */
int hp_check(hp_thread *thread, PyObject *inputs);
/* A context's on_warning. Any thread may call it, with or without the GIL. */
void hp_queue_warning(void *user, const char *message);

/* turns.c */

/* Python's threads share variables freely, so they take turns: one that holds the GIL may use or change them
 * once hp_wait has returned, and until it next runs Python code or allocates an object. Between hp_begin_long
 * and hp_end_long it keeps that right, but not the GIL. */
void hp_wait(void);
void hp_begin_long(hp_thread *thread);
void hp_end_long(hp_thread *thread);
/* After a fork, which takes no other thread along. */
void hp_open_gate_in_child(void);

/* Releases that must wait for a turn, or for the GIL. */
typedef struct hp_chore {
    struct hp_chore *next;
    void (*run)(void *item);
    void *item;
} hp_chore;

/* Runs it now if it is this thread's turn, and else later. */
void hp_release(void (*run)(void *item), void *item);
void hp_release_variable(hd_variable *variable);
/* Always later. It needs no GIL, and gives false with no exception if memory ran out. */
bool hp_defer(void (*run)(void *item), void *item);
/* A reference to an object for the library to hold. hp_let_go, its on_release, needs no GIL. */
hp_chore *hp_hold(PyObject *object);
void hp_let_go(void *held);
/* Catches up with those. It may run any Python code. */
void hp_do_chores(void);

/* devices.c */

/* Borrowed: the context for a call. It does not fail once a thread has a tape. */
hd_context *hp_context_for(bool is_on_gpu);

/* arrays.c */

/* HD_NO_DTYPE, with no exception, for a type that Hardy lacks. */
hd_dtype hp_dtype_of(const PyArray_Descr *descr);
PyObject *hp_descr_of(hd_dtype dtype);
PyObject *hp_shape_of(size_t rank, const int64_t *dims);
/* Whether a tensor can lie over its memory as it is. */
bool hp_can_borrow(PyArrayObject *array);
/* A new tensor over the memory of an array, or else over a copy of whatever NumPy makes an array of. */
hd_tensor *hp_tensor_from_array(PyObject *object);
/* An array over the memory of a tensor, which it retains. */
PyObject *hp_array_from_tensor(hd_tensor *tensor);
/* hardy.cupy's subclass of NumPy's array; NULL until that has been imported. */
extern PyTypeObject *hp_gpu_array_class;
PyObject *hp_gpu_array_from_tensor(hd_tensor *tensor);

/* variable.c */

/* Of Chainer 1: results of a volatile variable have no history. */
enum { HP_VOLATILE_AUTO, HP_VOLATILE_OFF, HP_VOLATILE_ON };

typedef struct hp_variable {
    PyObject_HEAD hd_variable *variable; /* NULL if it has no data, or data of a type that Hardy lacks */
    PyObject *array;                     /* the array that it was given, if any */
    PyObject *lent;                      /* else a weak reference to the array that shows its tensor */
    struct hp_variable *gradient;        /* the object for its gradient, unless that has been replaced since */
    char requires_grad, is_weight, volatility;
    char is_on_gpu; /* as the script sees it */
} hp_variable;

extern PyTypeObject hp_variable_type;

static inline bool hp_is_variable(PyObject *object) {
    return PyObject_TypeCheck(object, &hp_variable_type);
}

/* An object of the package's Variable class. It takes the reference, even if it fails. */
hp_variable *hp_variable_new(hd_variable *variable);
/* A new reference to its variable, ready to be an operator's input. */
hd_variable *hp_variable_use(hp_variable *self, bool records);

/* operands.c: from Python's objects to the inputs of a call, and from its outputs back. */

enum { HP_FEW = 12 };

typedef struct hp_call {
    hp_thread *thread;
    hd_variable **in, **out; /* both are counted */
    size_t input_count, output_count;
    bool records, requires_grad, is_on_gpu, is_long;
    char volatility;
    hd_scope scope;
    hd_variable *few[HP_FEW];
} hp_call;

/* Call hp_call_close even if this fails. */
int hp_call_open(hp_call *call, PyObject *const *inputs, Py_ssize_t input_count, Py_ssize_t output_count,
                 bool may_record);
/* The library is called between these two, and fills call->out. The second raises its error. */
void hp_call_begin(hp_call *call);
int hp_call_end(hp_call *call, PyObject *const *inputs);
/* One output as a Variable, and all as a tuple of them. An output that is NULL gives None. */
PyObject *hp_call_result(hp_call *call, size_t index);
PyObject *hp_call_results(hp_call *call);
void hp_call_close(hp_call *call);
PyObject *hp_tuple_of(PyObject *const *items, Py_ssize_t count);

/* attributes.c */

typedef struct hp_attrs {
    hd_attr list[HP_FEW + 1];
    void *owned[HP_FEW];
    size_t count;
} hp_attrs;

/* From a call's keywords, which must outlive them. Call hp_attrs_free even if this fails. */
int hp_attrs_read(hp_attrs *attrs, hd_tape *tape, const char *op, PyObject *names, PyObject *const *values);
void hp_attrs_free(hp_attrs *attrs);

/* models.c */

/* An object for a model. It takes the model, even if it fails, unless there is an owner to keep alive instead.
 */
PyObject *hp_model_new(hd_model *model, PyObject *owner);
/* A list of (name, Variable). */
PyObject *hp_items_of(const hd_bundle *bundle);
/* The UTF-8 of each string of a tuple, borrowed from it, in a list for PyMem_Free. */
const char **hp_texts_of(PyObject *tuple);

/* files.c */

/* From a tuple of (name, array). */
hd_bundle *hp_bundle_of(PyObject *items);

/* operators.c */

extern PyNumberMethods hp_variable_arithmetic;

/* Each adds its part to the module. */
int hp_add_engine(PyObject *module);
int hp_add_devices(PyObject *module);
int hp_add_variable(PyObject *module);
int hp_add_operators(PyObject *module);
int hp_add_gradients(PyObject *module);
int hp_add_models(PyObject *module);
int hp_add_nets(PyObject *module);
int hp_add_files(PyObject *module);
int hp_add_circuits(PyObject *module);
int hp_add_ranks(PyObject *module);
int hp_add_boxes(PyObject *module);

#endif
