/* Backward passes, functions whose gradients are written in Python, and the listing of histories. */
#include "native.h"

/* Opens a call on a tuple of operands. Its variables become leaves, whatever the mode and their flags. */
static int open_sweep(hp_call *call, PyObject *operands, Py_ssize_t output_count) {
    PyObject *const *items = &PyTuple_GET_ITEM(operands, 0);
    if (hp_call_open(call, items, PyTuple_GET_SIZE(operands), output_count, false) < 0)
        return -1;
    call->is_long = call->requires_grad = true;
    for (size_t i = 0; i < call->input_count; i++)
        if (hp_is_variable(items[i])) {
            hd_variable *leaf = hp_variable_use((hp_variable *)items[i], true);
            if (!leaf)
                return -1;
            hp_release_variable(leaf);
        }
    return 0;
}

static uint32_t flags_of(bool keeps_inner, bool records) {
    return (keeps_inner ? HD_BACKWARD_KEEP_INNER : 0) | (records ? HD_BACKWARD_RECORD : 0);
}

static PyObject *backward(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *operands;
    int keeps_inner, records;
    if (!PyArg_ParseTuple(args, "O!pp", &PyTuple_Type, &operands, &keeps_inner, &records))
        return NULL;
    if (PyTuple_GET_SIZE(operands) != 2)
        return PyErr_Format(PyExc_TypeError, "backward takes a variable and its gradient");
    hp_call call;
    int status = open_sweep(&call, operands, 0);
    if (status == 0) {
        hp_call_begin(&call);
        hd_backward(call.thread->tape, call.in[0], call.in[1], flags_of(keeps_inner, records));
        status = hp_call_end(&call, NULL);
    }
    hp_call_close(&call);
    if (status < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *gradients(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *operands, *results = NULL;
    Py_ssize_t count;
    int keeps_inner, records;
    if (!PyArg_ParseTuple(args, "O!npp", &PyTuple_Type, &operands, &count, &keeps_inner, &records))
        return NULL;
    if (count < 0 || count > PyTuple_GET_SIZE(operands) / 2)
        return PyErr_Format(PyExc_TypeError, "gradients takes outputs, as many gradients, and inputs");
    hp_call call;
    if (open_sweep(&call, operands, PyTuple_GET_SIZE(operands) - 2 * count) == 0) {
        hp_call_begin(&call);
        hd_gradients(call.thread->tape, call.in, (size_t)count, call.in + count, call.in + 2 * count,
                     call.output_count, flags_of(keeps_inner, records), call.out);
        if (hp_call_end(&call, NULL) == 0)
            results = hp_call_results(&call);
    }
    hp_call_close(&call);
    return results;
}

/* A function that Python has run already. */
typedef struct attachment {
    hp_chore *differentiate;
    hd_variable *const *results; /* until it has been applied */
    size_t result_count;
} attachment;

static void give_results(hd_tape *tape, void *user, hd_tensor *const *in, hd_tensor **out) {
    (void)tape, (void)in;
    const attachment *a = user;
    for (size_t i = 0; i < a->result_count; i++)
        out[i] = hd_tensor_retain(hd_variable_tensor(a->results[i]));
}

static void detach(void *user) {
    attachment *a = user;
    hp_let_go(a->differentiate);
    free(a);
}

static PyObject *objects_for(hd_variable *const *variables, size_t count, const bool *require_grad) {
    PyObject *objects = hp_call_results(&(hp_call){.out = (hd_variable **)variables, .output_count = count});
    for (size_t i = 0; objects && i < count; i++)
        if (variables[i])
            ((hp_variable *)PyTuple_GET_ITEM(objects, (Py_ssize_t)i))->requires_grad =
                (char)(!require_grad || require_grad[i]);
    return objects;
}

static PyObject *indices_of(const bool *wanted, size_t count) {
    PyObject *indices = PyList_New(0);
    for (size_t i = 0; indices && i < count; i++) {
        PyObject *index = wanted[i] ? PyLong_FromSize_t(i) : NULL;
        if (wanted[i] && (!index || PyList_Append(indices, index) < 0))
            Py_CLEAR(indices);
        Py_XDECREF(index);
    }
    return indices;
}

/* Fills `found` with new references. */
static int ask_python(PyObject *differentiate, const hd_backward_args *args, hd_variable **found) {
    PyObject *answer = PyObject_CallFunction(differentiate, "NNNN", indices_of(args->wanted, args->input_count),
                                             objects_for(args->inputs, args->input_count, args->wanted),
                                             objects_for(args->outputs, args->output_count, NULL),
                                             objects_for(args->output_gradients, args->output_count, NULL));
    if (!answer)
        return -1;
    if (!PyTuple_Check(answer) || (size_t)PyTuple_GET_SIZE(answer) != args->input_count)
        PyErr_SetString(PyExc_TypeError, "a function's gradients must be a tuple with one for each input");
    for (size_t i = 0; i < args->input_count && !PyErr_Occurred(); i++) {
        PyObject *gradient = PyTuple_GET_ITEM(answer, (Py_ssize_t)i);
        if (hp_is_variable(gradient))
            found[i] = hp_variable_use((hp_variable *)gradient, false);
        else if (gradient != Py_None)
            PyErr_SetString(PyExc_TypeError, "a function's gradient must be a Variable or None");
    }
    Py_DECREF(answer);
    return PyErr_Occurred() ? -1 : 0;
}

/* Each backward pass is a long call, so this begins and ends without the GIL. */
static void differentiate(hd_tape *tape, void *user, const hd_backward_args *args, hd_variable **found) {
    hp_thread *thread = hp_this_thread();
    bool is_on_gpu = thread->is_on_gpu;
    hp_end_long(thread);
    int status = ask_python(((attachment *)user)->differentiate->item, args, found);
    thread->is_on_gpu = is_on_gpu; /* the function's own calls may have been elsewhere */
    hd_tape_set_context(tape, hp_context_for(is_on_gpu));
    hp_begin_long(thread);
    for (size_t i = 0; i < args->input_count; i++) {
        hd_variable *counted = found[i];
        found[i] = hd_scope_end(tape, hd_scope_begin(tape), counted);
        hd_variable_release(counted);
    }
    if (status < 0)
        hd_tape_fail(tape, HD_E_CANCELLED, "Python raised an exception");
}

static int attach_results(hp_call *call, const hp_call *made, hd_function *function, PyObject *callback) {
    attachment *a = malloc(sizeof *a);
    hp_chore *held = a ? hp_hold(callback) : (hp_chore *)PyErr_NoMemory();
    if (!a || !held) {
        free(a);
        return -1;
    }
    *a = (attachment){held, made->in, made->input_count};
    call->is_long = false;
    hp_call_begin(call);
    hd_apply_function(call->thread->tape, function, a, call->in, call->input_count, call->out,
                      call->output_count);
    return hp_call_end(call, NULL);
}

static PyObject *attach(PyObject *module, PyObject *args) {
    (void)module;
    hd_function function = {sizeof function, .forward = give_results, .backward = differentiate,
                            .on_release = detach};
    PyObject *callback, *inputs, *outputs, *results = NULL;
    unsigned long long unread_inputs, unread_outputs;
    if (!PyArg_ParseTuple(args, "sOO!O!KK", &function.name, &callback, &PyTuple_Type, &inputs, &PyTuple_Type,
                          &outputs, &unread_inputs, &unread_outputs))
        return NULL;
    function.unread_inputs = unread_inputs;
    function.unread_outputs = unread_outputs;
    hp_call made, call = {0};
    if (hp_call_open(&made, &PyTuple_GET_ITEM(outputs, 0), PyTuple_GET_SIZE(outputs), 0, false) == 0 &&
        hp_call_open(&call, &PyTuple_GET_ITEM(inputs, 0), PyTuple_GET_SIZE(inputs), PyTuple_GET_SIZE(outputs),
                     true) == 0 &&
        attach_results(&call, &made, &function, callback) == 0)
        results = hp_call_results(&call);
    hp_call_close(&call);
    hp_call_close(&made);
    return results;
}

/* The library's callback must run no Python code, so the rows are gathered as text. */
static void write_row(void *stream, const hd_history_value *value) {
    fprintf(stream, "%llu %u %llu %zu %zu %s", (unsigned long long)value->step, value->is_input,
            (unsigned long long)value->source, value->output, (size_t)(uintptr_t)value->variable,
            hd_dtype_name(value->dtype));
    for (int32_t i = 0; i < value->rank; i++)
        fprintf(stream, " %lld", (long long)value->dims[i]);
    fprintf(stream, ":%s%c", value->name, '\0');
}

static PyObject *list_rows(const hp_call *call) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return PyErr_NoMemory();
    hd_error *error = NULL;
    hp_wait();
    hd_status status = hd_history_list(call->in, call->input_count, write_row, stream, &error);
    if (fclose(stream) != 0 && status == HD_OK)
        status = HD_E_MEMORY;
    PyObject *rows =
        status == HD_OK ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)size, "replace") : hp_raise(status, error);
    free(text);
    return rows;
}

static PyObject *history(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    hp_call call;
    PyObject *rows = hp_call_open(&call, args, count, 0, false) == 0 ? list_rows(&call) : NULL;
    hp_call_close(&call);
    return rows;
}

int hp_add_gradients(PyObject *module) {
    static PyMethodDef functions[] = {
        {"backward", backward, METH_VARARGS, "backward((y, gradient), keep_inner, record)"},
        {"gradients", gradients, METH_VARARGS,
         "gradients((*outputs, *their_gradients, *inputs), len(outputs), keep_inner, record)"},
        {"attach", attach, METH_VARARGS, "Gives arrays that Python computed from variables a history."},
        {"history", HP_METHOD(history), METH_FASTCALL,
         "Rows 'step is_input source output address dtype sizes:name', each of which ends in a NUL."},
        {0}};
    return PyModule_AddFunctions(module, functions);
}
