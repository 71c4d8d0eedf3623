/* Models: loading and saving them, running them on the tape or in a session, and tracing new ones. */
#include "native.h"

typedef struct model_object {
    PyObject_HEAD hd_model *model;
    PyObject *owner;  /* of the model, if that is borrowed */
    hd_bundle *state; /* of its recurrent layers */
    hd_session *session;
} model_object;

static PyTypeObject model_type;

const char **hp_texts_of(PyObject *tuple) {
    const char **texts = PyMem_Calloc((size_t)PyTuple_GET_SIZE(tuple), sizeof *texts);
    if (!texts)
        return (const char **)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); i++)
        if (!(texts[i] = PyUnicode_AsUTF8(PyTuple_GET_ITEM(tuple, i)))) {
            PyMem_Free(texts);
            return NULL;
        }
    return texts;
}

static PyObject *variable_over(hd_tensor *tensor, hd_variable_kind kind) {
    hd_variable *variable;
    hd_error *error = NULL;
    hd_status status = hd_variable_create(tensor, kind, &variable, &error);
    hp_variable *object = status == HD_OK ? hp_variable_new(variable) : (hp_variable *)hp_raise(status, error);
    if (object)
        object->requires_grad = (char)(kind == HD_VARIABLE_PARAMETER);
    return (PyObject *)object;
}

/* With a model, they are its parameters. */
static PyObject *items_of(const hd_bundle *bundle, const hd_model *model) {
    PyObject *items = PyList_New(0);
    for (size_t i = 0; items && i < hd_bundle_count(bundle); i++) {
        const char *name = hd_bundle_name(bundle, i);
        PyObject *item = Py_BuildValue(
            "sN", name, variable_over(hd_bundle_tensor(bundle, i), hd_model_parameter_kind(model, name)));
        if (!item || PyList_Append(items, item) < 0)
            Py_CLEAR(items);
        Py_XDECREF(item);
    }
    return items;
}

PyObject *hp_items_of(const hd_bundle *bundle) {
    return items_of(bundle, NULL);
}

PyObject *hp_model_new(hd_model *model, PyObject *owner) {
    model_object *self = (model_object *)model_type.tp_alloc(&model_type, 0);
    if (!self) {
        hd_model_release(owner ? NULL : model);
        return NULL;
    }
    Py_XINCREF(owner);
    self->model = model;
    self->owner = owner;
    if (hd_bundle_create(&self->state, NULL) != HD_OK)
        Py_SETREF(self, (model_object *)PyErr_NoMemory());
    return (PyObject *)self;
}

static void dealloc(model_object *self) {
    hd_session_release(self->session);
    hd_bundle_release(self->state);
    hd_model_release(self->owner ? NULL : self->model);
    Py_XDECREF(self->owner);
    Py_TYPE(self)->tp_free(self);
}

/* (name, type or None, shape or None) for each input or output. */
static PyObject *ports(model_object *self, PyObject *of_inputs) {
    bool inputs = of_inputs == Py_True;
    size_t count = inputs ? hd_model_input_count(self->model) : hd_model_output_count(self->model);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        hd_port_info info = {.struct_size = sizeof info};
        (inputs ? hd_model_get_input : hd_model_get_output)(self->model, i, &info, NULL);
        PyObject *port =
            Py_BuildValue("szN", info.name, info.dtype ? hd_dtype_name(info.dtype) : NULL,
                          info.rank < 0 ? Py_BuildValue("") : hp_shape_of((size_t)info.rank, info.dims));
        if (port)
            PyList_SET_ITEM(list, (Py_ssize_t)i, port);
        else
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *layers(model_object *self, PyObject *unused) {
    (void)unused;
    size_t count = hd_model_layer_count(self->model);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        hd_layer_info info = {.struct_size = sizeof info};
        hd_model_get_layer(self->model, i, &info, NULL);
        PyObject *layer = Py_BuildValue("ss", info.name, info.type);
        if (layer)
            PyList_SET_ITEM(list, (Py_ssize_t)i, layer);
        else
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *parameters(model_object *self, PyObject *unused) {
    (void)unused;
    hd_bundle *bundle;
    hd_error *error = NULL;
    hd_status status = hd_model_parameters(self->model, &bundle, &error);
    PyObject *items = status == HD_OK ? items_of(bundle, self->model) : hp_raise(status, error);
    hd_bundle_release(bundle);
    return items;
}

static PyObject *use_file(model_object *self, PyObject *given, bool saves) {
    PyObject *path;
    hp_thread *thread = hp_this_thread();
    if (!thread || !PyUnicode_FSConverter(given, &path))
        return NULL;
    const char *name = PyBytes_AS_STRING(path);
    hd_error *error = NULL;
    hp_begin_long(thread);
    hd_status status =
        saves ? hd_model_save(self->model, name, &error) : hd_model_load_weights(self->model, name, &error);
    hp_end_long(thread);
    Py_DECREF(path);
    return hp_outcome(status, error);
}

static PyObject *load_weights(model_object *self, PyObject *path) {
    return use_file(self, path, false);
}

static PyObject *save(model_object *self, PyObject *path) {
    return use_file(self, path, true);
}

static PyObject *apply(model_object *self, PyObject *args) {
    PyObject *given_names, *given, *wanted_names, *results = NULL;
    if (!PyArg_ParseTuple(args, "O!O!O!", &PyTuple_Type, &given_names, &PyTuple_Type, &given, &PyTuple_Type,
                          &wanted_names))
        return NULL;
    if (PyTuple_GET_SIZE(given) != PyTuple_GET_SIZE(given_names))
        return PyErr_Format(PyExc_ValueError, "each value needs one name");
    const char **names = hp_texts_of(given_names), **wanted = names ? hp_texts_of(wanted_names) : NULL;
    hp_call call = {0};
    if (wanted && hp_call_open(&call, &PyTuple_GET_ITEM(given, 0), PyTuple_GET_SIZE(given),
                               PyTuple_GET_SIZE(wanted_names), true) == 0) {
        call.is_long = true;
        hp_call_begin(&call);
        hd_apply_model(call.thread->tape, self->model, self->state, names, call.in, call.input_count, wanted,
                       call.out, call.output_count);
        if (hp_call_end(&call, NULL) == 0)
            results = hp_call_results(&call);
    }
    hp_call_close(&call);
    PyMem_Free(names);
    PyMem_Free(wanted);
    return results;
}

static bool has_session_for(const model_object *self, const char *const *names, size_t count) {
    bool same = self->session && hd_session_output_count(self->session) == count;
    for (size_t i = 0; same && i < count; i++)
        same = strcmp(hd_session_output_name(self->session, i), names[i]) == 0;
    return same;
}

/* tensors has room for the call's inputs and outputs. Errors go to the tape. */
static void run_session(model_object *self, const char *const *names, hp_call *call, hd_tensor **tensors) {
    hd_tape *tape = call->thread->tape;
    hd_error *error = NULL;
    hd_status status = HD_OK;
    if (!has_session_for(self, names, call->output_count)) {
        hd_session_options options = {sizeof options, (uint32_t)call->output_count, names};
        hd_session_release(self->session);
        status = hd_session_create(self->model, &options, &self->session, &error);
    }
    hd_tensor **outputs = tensors + call->input_count;
    for (size_t i = 0; i < call->input_count; i++)
        tensors[i] = hd_variable_tensor(call->in[i]);
    if (status == HD_OK)
        status = hd_session_run(self->session, tensors, outputs, &error);
    if (status != HD_OK)
        hd_tape_fail(tape, status, error ? hd_error_message(error) : NULL);
    hd_error_release(error);
    for (size_t i = 0; i < call->output_count; i++) {
        call->out[i] = hd_data(tape, outputs[i]);
        hd_tensor_release(outputs[i]);
    }
}

static PyObject *run(model_object *self, PyObject *args) {
    PyObject *inputs, *wanted, *results = NULL;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &inputs, &PyTuple_Type, &wanted))
        return NULL;
    Py_ssize_t in = PyTuple_GET_SIZE(inputs), out = PyTuple_GET_SIZE(wanted);
    if ((size_t)in != hd_model_input_count(self->model) || out == 0)
        return PyErr_Format(PyExc_ValueError, "a run needs a value for each input, and an output");
    const char **names = hp_texts_of(wanted);
    hd_tensor **tensors = names ? PyMem_Calloc((size_t)(in + out), sizeof *tensors) : NULL;
    hp_call call = {0};
    if (names && !tensors)
        PyErr_NoMemory();
    if (tensors && hp_call_open(&call, &PyTuple_GET_ITEM(inputs, 0), in, out, false) == 0) {
        call.is_long = true;
        hp_call_begin(&call);
        run_session(self, names, &call, tensors);
        if (hp_call_end(&call, NULL) == 0)
            results = hp_call_results(&call);
    }
    hp_call_close(&call);
    PyMem_Free(names);
    PyMem_Free(tensors);
    return results;
}

static PyObject *is_statistic(model_object *self, PyObject *name) {
    const char *text = PyUnicode_AsUTF8(name);
    return text ? PyBool_FromLong(hd_model_parameter_kind(self->model, text) == HD_VARIABLE_STATISTIC) : NULL;
}

static PyMethodDef methods[] = {
    {"ports", (PyCFunction)ports, METH_O,
     "(name, type, shape) for each input, given True, or else each output."},
    {"layers", (PyCFunction)layers, METH_NOARGS, "(name, type) for each layer of a Caffe net."},
    {"parameters", (PyCFunction)parameters, METH_NOARGS, "(name, Variable) over each of its own tensors."},
    {"is_statistic", (PyCFunction)is_statistic, METH_O, "Whether the parameter of this name is running state."},
    {"load_weights", (PyCFunction)load_weights, METH_O, "Sets its parameters from a file."},
    {"save", (PyCFunction)save, METH_O, "Writes the kind of file that the extension names."},
    {"apply", (PyCFunction)apply, METH_VARARGS, "apply(names, values, wanted): runs a part of it on the tape."},
    {"run", (PyCFunction)run, METH_VARARGS, "run(inputs, wanted): runs it fused and planned, in test mode."},
    {0}};

static PyTypeObject model_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "hardy._native.Model",
    .tp_doc = "A graph and its parameters.",
    .tp_basicsize = sizeof(model_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)dealloc,
    .tp_methods = methods,
};

static PyObject *adopt(hd_status status, hd_model *model, hd_error *error) {
    hp_do_chores();
    return status == HD_OK ? hp_model_new(model, NULL) : hp_raise(status, error);
}

static PyObject *load_model(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *path;
    unsigned long long seed;
    int by_mode;
    hp_thread *thread = hp_this_thread();
    if (!thread || !PyArg_ParseTuple(args, "O&Kp", PyUnicode_FSConverter, &path, &seed, &by_mode))
        return NULL;
    hd_load_options options = {sizeof options, .seed = seed,
                               .phase = by_mode ? HD_PHASE_BY_MODE : HD_PHASE_TEST};
    hd_context *context = hp_context();
    hd_model *model;
    hd_error *error = NULL;
    hp_begin_long(thread);
    hd_status status = hd_model_load(context, PyBytes_AS_STRING(path), &options, &model, &error);
    hp_end_long(thread);
    Py_DECREF(path);
    return adopt(status, model, error);
}

static PyObject *trace_begin(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    hp_thread *thread = hp_this_thread();
    if (!thread)
        return NULL;
    hd_trace_begin(thread->tape);
    return hp_check(thread, NULL) < 0 ? NULL : hp_outcome(HD_OK, NULL);
}

static PyObject *trace_name(PyObject *module, PyObject *args) {
    (void)module;
    const char *role, *name, *symbols[NPY_MAXDIMS] = {0};
    PyObject *variable;
    if (!PyArg_ParseTuple(args, "ssO!|z", &role, &name, &hp_variable_type, &variable, &symbols[0]))
        return NULL;
    hp_call call;
    int status = hp_call_open(&call, &variable, 1, 0, true);
    if (status == 0) {
        hp_call_begin(&call);
        if (strcmp(role, "input") == 0)
            hd_trace_input(call.thread->tape, name, call.in[0], symbols);
        else
            (strcmp(role, "output") == 0 ? hd_trace_output : hd_trace_parameter)(call.thread->tape, name,
                                                                                 call.in[0]);
        status = hp_call_end(&call, NULL);
    }
    hp_call_close(&call);
    return status < 0 ? NULL : hp_outcome(HD_OK, NULL);
}

static PyObject *trace_end(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    hp_thread *thread = hp_this_thread();
    if (!thread)
        return NULL;
    hd_model *model;
    hd_error *error = NULL;
    hp_begin_long(thread);
    hd_status status = hd_trace_end(thread->tape, &model, &error);
    hp_end_long(thread);
    return adopt(status, model, error);
}

int hp_add_models(PyObject *module) {
    static PyMethodDef functions[] = {
        {"load_model", load_model, METH_VARARGS, "load_model(path, seed, by_mode)"},
        {"trace_begin", trace_begin, METH_NOARGS, "Begins to make a model of this thread's operators."},
        {"trace_name", trace_name, METH_VARARGS,
         "trace_name('input', 'parameter' or 'output', name, variable, batch)"},
        {"trace_end", trace_end, METH_NOARGS, "Ends the trace, even if it fails, and gives the model."},
        {0}};
    return PyModule_AddType(module, &model_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
