/* Caffe's nets and solvers. Python runs their passes, through the methods of a driver object: set_up(net, ...),
 * run(net, learns) and log(line). A net is named by its index: 0, and from 1 a solver's test nets. */
#include "native.h"

typedef struct holder {
    PyObject_HEAD hd_net *net; /* or else */
    hd_solver *solver;
    /* Borrowed during a call, which no other may interrupt. To keep it would make a cycle. */
    PyObject *driver;
} holder;

static PyTypeObject holder_type;

static void dealloc(holder *self) {
    hd_net_release(self->net);
    hd_solver_release(self->solver);
    Py_TYPE(self)->tp_free(self);
}

static hp_thread *begin(holder *self, PyObject *driver) {
    hp_thread *thread = hp_this_thread();
    if (thread && self->driver)
        return (hp_thread *)PyErr_Format(PyExc_RuntimeError, "the solver is at work already");
    if (thread) {
        self->driver = driver;
        hp_begin_long(thread);
    }
    return thread;
}

static PyObject *end(holder *self, hp_thread *thread, hd_status status, hd_error *error) {
    hp_end_long(thread);
    self->driver = NULL;
    return hp_outcome(status, error);
}

/* The library calls back within a long call. These two go round what Python does meanwhile. */
static bool enter_python(void) {
    hp_end_long(hp_this_thread());
    return !PyErr_Occurred();
}

static bool leave_python(PyObject *answer) {
    Py_XDECREF(answer);
    bool is_well = !PyErr_Occurred();
    hp_begin_long(hp_this_thread());
    return is_well;
}

static PyObject *bottoms_of(const hd_python_layer *layer) {
    PyObject *list = PyList_New((Py_ssize_t)layer->bottom_count);
    for (size_t i = 0; list && i < layer->bottom_count; i++) {
        const hd_blob_shape *shape = &layer->bottoms[i];
        PyObject *bottom =
            Py_BuildValue("NN", hp_shape_of(shape->rank < 0 ? 0 : (size_t)shape->rank, shape->dims),
                          PyBool_FromLong(layer->propagate_down[i]));
        if (bottom)
            PyList_SET_ITEM(list, (Py_ssize_t)i, bottom);
        else
            Py_CLEAR(list);
    }
    return list;
}

static void read_shape(PyObject *given, hd_blob_shape *shape) {
    enum { MOST = sizeof shape->dims / sizeof *shape->dims };
    if (!PyTuple_Check(given) || PyTuple_GET_SIZE(given) > MOST) {
        PyErr_Format(PyExc_ValueError, "a blob has at most %d axes", MOST);
        return;
    }
    shape->rank = (int32_t)PyTuple_GET_SIZE(given);
    for (int i = 0; i < shape->rank && !PyErr_Occurred(); i++)
        shape->dims[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(given, i));
}

static bool set_up(void *user, const hd_net *net, const hd_python_layer *layer) {
    PyObject *shapes = NULL;
    if (enter_python())
        shapes = PyObject_CallMethod(((holder *)user)->driver, "set_up", "NssssIINn",
                                     PyLong_FromVoidPtr((void *)net), layer->name, layer->module,
                                     layer->class_name, layer->param_str, layer->training, layer->is_built_in,
                                     bottoms_of(layer), (Py_ssize_t)layer->top_count);
    if (shapes && PyTuple_Check(shapes) && (size_t)PyTuple_GET_SIZE(shapes) == layer->top_count)
        for (size_t i = 0; i < layer->top_count && !PyErr_Occurred(); i++)
            read_shape(PyTuple_GET_ITEM(shapes, (Py_ssize_t)i), &layer->tops[i]);
    return leave_python(shapes);
}

/* From a tuple of (name, Variable). */
static void fill(hd_bundle *bundle, PyObject *items) {
    for (Py_ssize_t i = 0; bundle && i < PyTuple_GET_SIZE(items) && !PyErr_Occurred(); i++) {
        const char *name;
        hp_variable *value;
        if (!PyArg_Parse(PyTuple_GET_ITEM(items, i), "(sO!)", &name, &hp_variable_type, &value))
            return;
        hd_error *error = NULL;
        hd_status status = hd_bundle_set(bundle, name, hd_variable_tensor(value->variable), &error);
        if (status != HD_OK)
            hp_raise(status, error);
    }
}

static bool run(void *user, hd_net *net, double *loss, hd_bundle *outputs, hd_bundle *gradients) {
    PyObject *answer = NULL, *results, *found;
    if (enter_python())
        answer = PyObject_CallMethod(((holder *)user)->driver, "run", "Ni", PyLong_FromVoidPtr(net),
                                     gradients != NULL);
    if (answer && PyArg_Parse(answer, "(dO!O!)", loss, &PyTuple_Type, &results, &PyTuple_Type, &found)) {
        fill(outputs, results);
        fill(gradients, found);
    }
    return leave_python(answer);
}

static void log_line(void *user, const char *line) {
    leave_python(enter_python() ? PyObject_CallMethod(((holder *)user)->driver, "log", "y", line) : NULL);
}

static hd_status open_holder(holder *self, hd_context *context, const char *path, const char *type,
                             hd_net_options options, hd_error **err) {
    hd_net_driver driver = {sizeof driver, set_up, run, self};
    options.driver = &driver;
    if (!type)
        return hd_net_open(context, path, &options, &self->net, err);
    hd_solver_options given = {sizeof given, .seed = options.seed, .on_log = log_line,
                               .user = self, .driver = &driver,    .type = *type ? type : NULL};
    return hd_solver_open(context, path, &given, &self->solver, err);
}

static PyObject *open_caffe(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *driver, *path, *stages, *outcome = NULL;
    const char *type;
    int training;
    unsigned long long seed;
    long long level;
    if (!PyArg_ParseTuple(args, "OO&zKpLO!", &driver, PyUnicode_FSConverter, &path, &type, &seed, &training,
                          &level, &PyTuple_Type, &stages))
        return NULL;
    const char **names = hp_texts_of(stages);
    hd_context *context = names ? hp_context() : NULL;
    holder *self = context ? (holder *)holder_type.tp_alloc(&holder_type, 0) : NULL;
    hp_thread *thread = self ? begin(self, driver) : NULL;
    if (thread) {
        hd_net_options options = {.struct_size = sizeof options,
                                  .phase = training ? HD_PHASE_TRAIN : HD_PHASE_TEST,
                                  .level = level,
                                  .stages = names,
                                  .stage_count = (size_t)PyTuple_GET_SIZE(stages),
                                  .seed = seed};
        hd_error *error = NULL;
        hd_status status = open_holder(self, context, PyBytes_AS_STRING(path), type, options, &error);
        outcome = end(self, thread, status, error);
    }
    if (!outcome)
        Py_CLEAR(self);
    Py_XDECREF(outcome);
    Py_DECREF(path);
    PyMem_Free(names);
    return (PyObject *)self;
}

static hd_net *net_at(const holder *self, Py_ssize_t index) {
    hd_net *net = NULL;
    if (index == 0)
        net = self->solver ? hd_solver_net(self->solver) : self->net;
    else if (self->solver)
        net = hd_solver_test_net(self->solver, (size_t)index - 1);
    return net ? net : (hd_net *)PyErr_Format(PyExc_IndexError, "there is no net %zd", index);
}

static PyObject *describe(holder *self, PyObject *args) {
    Py_ssize_t index;
    hd_net *net = PyArg_ParseTuple(args, "n", &index) ? net_at(self, index) : NULL;
    return net ? Py_BuildValue("NNN", PyLong_FromVoidPtr(net),
                               hp_model_new(hd_net_model(net), (PyObject *)self),
                               PyBool_FromLong(hd_net_forces_backward(net)))
               : NULL;
}

static PyObject *blobs(holder *self, PyObject *args) {
    Py_ssize_t index, layer;
    int role;
    hd_net *net = PyArg_ParseTuple(args, "nni", &index, &layer, &role) ? net_at(self, index) : NULL;
    PyObject *list = net ? PyList_New(0) : NULL;
    hd_blob_info info = {.struct_size = sizeof info};
    for (size_t i = 0; list && hd_net_get_layer_blob(net, (size_t)layer, role, i, &info); i++) {
        PyObject *blob = Py_BuildValue(
            "zzNd", info.name, info.value,
            hp_shape_of(info.shape.rank < 0 ? 0 : (size_t)info.shape.rank, info.shape.dims), info.loss_weight);
        if (!blob || PyList_Append(list, blob) < 0)
            Py_CLEAR(list);
        Py_XDECREF(blob);
    }
    return list;
}

static PyObject *next_batch(holder *self, PyObject *args) {
    Py_ssize_t index;
    const char *top;
    hd_net *net = PyArg_ParseTuple(args, "ns", &index, &top) ? net_at(self, index) : NULL;
    hp_thread *thread = net ? hp_this_thread() : NULL;
    if (!thread)
        return NULL;
    hd_bundle *batch;
    hd_error *error = NULL;
    hp_begin_long(thread);
    hd_status status = hd_net_next_batch(net, top, &batch, &error);
    hp_end_long(thread);
    PyObject *items = status == HD_OK ? hp_items_of(batch) : hp_raise(status, error);
    hd_bundle_release(batch);
    return items;
}

static PyObject *save_weights(holder *self, PyObject *args) {
    Py_ssize_t index;
    const char *path;
    hd_net *net = PyArg_ParseTuple(args, "ny", &index, &path) ? net_at(self, index) : NULL;
    hp_thread *thread = net ? hp_this_thread() : NULL;
    if (!thread)
        return NULL;
    hd_error *error = NULL;
    hp_begin_long(thread);
    hd_status status = hd_net_save(net, path, &error);
    hp_end_long(thread);
    return hp_outcome(status, error);
}

static PyObject *net_count(holder *self, PyObject *unused) {
    (void)unused;
    size_t tests = 0;
    while (self->solver && hd_solver_test_net(self->solver, tests))
        tests++;
    return PyLong_FromSize_t(1 + tests);
}

static hd_status carry_out(hd_solver *solver, const char *order, int64_t count, const char *path,
                           hd_error **err) {
    if (strcmp(order, "step") == 0)
        return hd_solver_step(solver, count, err);
    if (strcmp(order, "restore") == 0)
        return hd_solver_restore(solver, path, err);
    return strcmp(order, "solve") == 0 ? hd_solver_solve(solver, err) : hd_solver_snapshot(solver, err);
}

static PyObject *order(holder *self, PyObject *args) {
    PyObject *driver;
    const char *name, *path = NULL;
    long long count = 0;
    if (!PyArg_ParseTuple(args, "Os|Ly", &driver, &name, &count, &path))
        return NULL;
    hp_thread *thread = begin(self, driver);
    if (!thread)
        return NULL;
    hd_error *error = NULL;
    hd_status status = carry_out(self->solver, name, count, path, &error);
    return end(self, thread, status, error);
}

static PyObject *iteration(holder *self, PyObject *unused) {
    (void)unused;
    hp_wait();
    return PyLong_FromLongLong(self->solver ? hd_trainer_step_count(hd_solver_trainer(self->solver)) : 0);
}

static PyMethodDef methods[] = {
    {"describe", (PyCFunction)describe, METH_VARARGS,
     "A net's key for the driver, its model, and force_backward."},
    {"blobs", (PyCFunction)blobs, METH_VARARGS,
     "blobs(net, layer, role): (name, value, shape, loss weight) each."},
    {"next_batch", (PyCFunction)next_batch, METH_VARARGS,
     "next_batch(net, top): (name, Variable) for each top."},
    {"order", (PyCFunction)order, METH_VARARGS,
     "order(driver, 'step', 'solve', 'snapshot' or 'restore', count, path)"},
    {"save_weights", (PyCFunction)save_weights, METH_VARARGS, "save_weights(net, path)"},
    {"net_count", (PyCFunction)net_count, METH_NOARGS, "How many nets it has."},
    {"iteration", (PyCFunction)iteration, METH_NOARGS, "The solver's count of steps."},
    {0}};

static PyTypeObject holder_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "hardy._native.Caffe",
    .tp_doc = "A net, or a solver with its nets.",
    .tp_basicsize = sizeof(holder),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)dealloc,
    .tp_methods = methods,
};

int hp_add_nets(PyObject *module) {
    static PyMethodDef functions[] = {{"open_caffe", open_caffe, METH_VARARGS,
                                       "open_caffe(driver, path, solver_type, seed, training, level, stages)"},
                                      {0}};
    return PyModule_AddType(module, &holder_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
