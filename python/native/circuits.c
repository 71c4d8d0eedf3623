/* The simulator of circuits. Each call is a long one, so Python's threads take turns on a circuit. */
#include <string.h>

#include "native.h"

typedef struct circuit {
    PyObject_HEAD hd_sim *sim;
} circuit;

static PyTypeObject circuit_type;

static void dealloc(circuit *self) {
    hd_sim_release(self->sim);
    Py_TYPE(self)->tp_free(self);
}

/* Sets `outcome` to None, or to NULL with an exception. The call names its error `error`. */
#define RUN(outcome, call)                                                                                     \
    do {                                                                                                       \
        hp_thread *thread = PyErr_Occurred() ? NULL : hp_this_thread();                                        \
        (outcome) = NULL;                                                                                      \
        if (thread) {                                                                                          \
            hd_error *error = NULL;                                                                            \
            hp_begin_long(thread);                                                                             \
            hd_status status = (call);                                                                         \
            hp_end_long(thread);                                                                               \
            (outcome) = hp_outcome(status, error);                                                             \
        }                                                                                                      \
    } while (0)

static hd_status obey(hd_sim *sim, const char *name, const char *lpu, const char *text, const char *more,
                      int64_t number, hd_error **err) {
    if (strcmp(name, "load_lpu") == 0)
        return hd_sim_load_lpu(sim, lpu, text, err);
    if (strcmp(name, "add_lpu") == 0)
        return hd_sim_add_lpu(sim, lpu, (hd_sim_dialect)number, err);
    if (strcmp(name, "add_ports") == 0)
        return hd_sim_add_ports(sim, lpu, text, number, err);
    if (strcmp(name, "connect") == 0)
        return hd_sim_connect(sim, text, more, err);
    if (strcmp(name, "load_pattern") == 0)
        return hd_sim_load_pattern(sim, text, err);
    if (strcmp(name, "load_input") == 0)
        return hd_sim_load_input(sim, lpu, text, err);
    if (strcmp(name, "record_only") == 0)
        return hd_sim_record_only(sim, lpu, text, err);
    if (strcmp(name, "save") == 0)
        return hd_sim_save(sim, text, err);
    return strcmp(name, "load") == 0 ? hd_sim_load(sim, text, err) : hd_sim_finish(sim, err);
}

static PyObject *order(circuit *self, PyObject *args) {
    const char *name, *lpu = NULL, *text = "", *more = "";
    long long number = 0;
    PyObject *outcome = NULL;
    if (PyArg_ParseTuple(args, "s|zyyL", &name, &lpu, &text, &more, &number))
        RUN(outcome, obey(self->sim, name, lpu, text, more, number, &error));
    return outcome;
}

static PyObject *add_neurons(circuit *self, PyObject *args) {
    const char *lpu, *model;
    long long count;
    int64_t first = 0;
    PyObject *items, *outcome;
    if (!PyArg_ParseTuple(args, "ssLO!", &lpu, &model, &count, &PyTuple_Type, &items))
        return NULL;
    hd_bundle *parameters = hp_bundle_of(items);
    RUN(outcome, hd_sim_add_neurons(self->sim, lpu, model, count, parameters, &first, &error));
    hd_bundle_release(parameters);
    if (outcome)
        Py_SETREF(outcome, PyLong_FromLongLong(first));
    return outcome;
}

static PyObject *add_synapses(circuit *self, PyObject *args) {
    const char *lpu, *model;
    PyObject *end_items, *items, *outcome;
    if (!PyArg_ParseTuple(args, "ssO!O!", &lpu, &model, &PyTuple_Type, &end_items, &PyTuple_Type, &items))
        return NULL;
    hd_bundle *ends = hp_bundle_of(end_items), *parameters = ends ? hp_bundle_of(items) : NULL;
    RUN(outcome, hd_sim_add_synapses(self->sim, lpu, model, hd_bundle_find(ends, "sources"),
                                     hd_bundle_find(ends, "targets"), parameters, &error));
    hd_bundle_release(ends);
    hd_bundle_release(parameters);
    return outcome;
}

static PyObject *add_stimulus(circuit *self, PyObject *args) {
    const char *lpu;
    hd_stimulus s = {.struct_size = sizeof s};
    unsigned long long seed;
    PyObject *array, *outcome;
    if (!PyArg_ParseTuple(args, "sisz(dddd)KO", &lpu, &s.kind, &s.variable, &s.neurons, &s.value, &s.first,
                          &s.start, &s.stop, &seed, &array))
        return NULL;
    s.seed = seed, s.array = array == Py_None ? NULL : hp_tensor_from_array(array);
    RUN(outcome, hd_sim_add_stimulus(self->sim, lpu, &s, &error));
    hd_tensor_release(s.array);
    return outcome;
}

static PyObject *record(circuit *self, PyObject *args) {
    const char *path;
    hd_sim_record_options options = {.struct_size = sizeof options};
    long long every;
    PyObject *outcome;
    if (!PyArg_ParseTuple(args, "yIIIL", &path, &options.voltages, &options.conductances, &options.spike_events,
                          &every))
        return NULL;
    options.every = every;
    RUN(outcome, hd_sim_record(self->sim, path, &options, &error));
    return outcome;
}

typedef struct spike_log {
    int64_t (*rows)[3];
    size_t count, capacity;
    bool failed;
} spike_log;

static void on_spike(void *user, int64_t step, size_t lpu, int64_t neuron) {
    spike_log *log = user;
    if (log->count == log->capacity && !log->failed) {
        size_t capacity = 2 * log->capacity + 1024;
        void *rows = PyMem_RawRealloc(log->rows, capacity * sizeof *log->rows);
        log->failed = !rows;
        if (rows)
            log->rows = rows, log->capacity = capacity;
    }
    if (!log->failed)
        memcpy(log->rows[log->count++], (int64_t[]){step, (int64_t)lpu, neuron}, sizeof *log->rows);
}

/* Lets Ctrl-C in. */
static bool on_progress(void *user, int64_t steps) {
    (void)steps;
    hp_end_long(hp_this_thread());
    bool goes_on = ((spike_log *)user)->failed ? (PyErr_NoMemory(), false) : PyErr_CheckSignals() == 0;
    hp_begin_long(hp_this_thread());
    return goes_on;
}

static PyObject *run(circuit *self, PyObject *args) {
    long long steps;
    int keeps_spikes;
    PyObject *outcome;
    if (!PyArg_ParseTuple(args, "Lp", &steps, &keeps_spikes))
        return NULL;
    spike_log log = {0};
    hd_sim_run_options options = {sizeof options, on_progress, keeps_spikes ? on_spike : NULL, &log};
    RUN(outcome, hd_sim_run(self->sim, steps, &options, &error));
    if (outcome)
        Py_SETREF(outcome,
                  PyBytes_FromStringAndSize((char *)log.rows, (Py_ssize_t)(log.count * sizeof *log.rows)));
    PyMem_RawFree(log.rows);
    return outcome;
}

static PyObject *get(circuit *self, PyObject *args) {
    const char *lpu, *variable;
    hd_tensor *values = NULL;
    PyObject *outcome = NULL;
    if (PyArg_ParseTuple(args, "ss", &lpu, &variable))
        RUN(outcome, hd_sim_get(self->sim, lpu, variable, &values, &error));
    if (outcome)
        Py_SETREF(outcome, hp_array_from_tensor(values));
    hd_tensor_release(values);
    return outcome;
}

static PyObject *set(circuit *self, PyObject *args) {
    const char *lpu, *variable;
    PyObject *array, *outcome;
    if (!PyArg_ParseTuple(args, "ssO", &lpu, &variable, &array))
        return NULL;
    hd_tensor *values = hp_tensor_from_array(array);
    RUN(outcome, hd_sim_set(self->sim, lpu, variable, values, &error));
    hd_tensor_release(values);
    return outcome;
}

static PyObject *describe(circuit *self, PyObject *unused) {
    (void)unused;
    hd_sim_info info = {.struct_size = sizeof info};
    PyObject *outcome;
    RUN(outcome, hd_sim_describe(self->sim, &info, &error));
    if (outcome)
        Py_SETREF(outcome,
                  Py_BuildValue("LLd", (long long)info.steps, (long long)info.spikes, info.sim_seconds));
    return outcome;
}

static PyObject *open_circuit(PyObject *module, PyObject *args) {
    (void)module;
    double dt;
    hd_context *context = PyArg_ParseTuple(args, "d", &dt) ? hp_context() : NULL;
    circuit *self = context ? (circuit *)circuit_type.tp_alloc(&circuit_type, 0) : NULL;
    if (!self)
        return NULL;
    hd_error *error = NULL;
    hd_status status = hd_sim_create(context, dt, &self->sim, &error);
    if (status == HD_OK)
        return (PyObject *)self;
    Py_DECREF(self);
    return hp_raise(status, error);
}

static PyMethodDef methods[] = {
    {"order", HP_METHOD(order), METH_VARARGS,
     "order(name, lpu, text, more, number): a call that needs no array."},
    {"add_neurons", HP_METHOD(add_neurons), METH_VARARGS, "Gives the first one's number."},
    {"add_synapses", HP_METHOD(add_synapses), METH_VARARGS, "add_synapses(lpu, model, ends, parameters)"},
    {"add_stimulus", HP_METHOD(add_stimulus), METH_VARARGS, "With the fields of hd_stimulus."},
    {"record", HP_METHOD(record), METH_VARARGS, "With the fields of hd_sim_record_options."},
    {"run", HP_METHOD(run), METH_VARARGS, "Gives the bytes of int64 rows (step, LPU, neuron)."},
    {"get", HP_METHOD(get), METH_VARARGS, "get(lpu, variable)"},
    {"set", HP_METHOD(set), METH_VARARGS, "set(lpu, variable, values)"},
    {"describe", HP_METHOD(describe), METH_NOARGS, "The steps, the spikes and the seconds of stepping."},
    {0}};

static PyTypeObject circuit_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "hardy._native.Circuit",
    .tp_basicsize = sizeof(circuit),
    .tp_dealloc = (destructor)dealloc,
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_methods = methods,
};

int hp_add_circuits(PyObject *module) {
    static PyMethodDef functions[] = {{"open_circuit", open_circuit, METH_VARARGS, "open_circuit(dt)"}, {0}};
    return PyModule_AddType(module, &circuit_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
