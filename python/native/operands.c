/* From Python's objects to the inputs of a call, and from its outputs back. */
#include "native.h"

/* Elements of input from which a call gives up the GIL. A shorter one would wait longer to get it back. */
enum { LONG_CALL = 1 << 15, MOST_OUTPUTS = 1 << 16 };

static hd_dtype dtype_of_operand(PyObject *operand) {
    if (hp_is_variable(operand)) {
        const hd_tensor *tensor = hd_variable_tensor(((hp_variable *)operand)->variable);
        return tensor ? hd_tensor_dtype(tensor) : HD_NO_DTYPE;
    }
    return PyArray_Check(operand) ? hp_dtype_of(PyArray_DESCR((PyArrayObject *)operand)) : HD_NO_DTYPE;
}

/* That of the first floating input, or else of the first that is no mask. */
static hd_dtype dtype_for_number(PyObject *const *inputs, size_t count, PyObject *number) {
    hd_dtype first = HD_NO_DTYPE;
    for (size_t i = 0; i < count; i++) {
        hd_dtype dtype = dtype_of_operand(inputs[i]);
        if (dtype == HD_FLOAT32 || dtype == HD_FLOAT64 || dtype == HD_FLOAT16)
            return dtype;
        if (first == HD_NO_DTYPE && dtype != HD_BOOL)
            first = dtype;
    }
    if (first != HD_NO_DTYPE)
        return first;
    return PyFloat_Check(number) ? HD_FLOAT32 : HD_INT64;
}

/* Takes a variable out of the scope that began just before it was made. */
static hd_variable *keep(hp_thread *thread, hd_scope scope, hd_variable *variable) {
    hd_variable_retain(variable);
    hd_scope_end(thread->tape, scope, NULL);
    hp_check(thread, NULL);
    return variable;
}

static hd_variable *from_number(hp_thread *thread, PyObject *number, hd_dtype dtype) {
    hd_scope scope = hd_scope_begin(thread->tape);
    if (PyLong_Check(number) && (dtype == HD_INT64 || dtype == HD_UINT64)) {
        uint64_t bits = PyLong_AsUnsignedLongLongMask(number);
        return keep(thread, scope, hd_array(thread->tape, dtype, NULL, 0, &bits));
    }
    double value = PyFloat_AsDouble(number);
    return value == -1 && PyErr_Occurred() ? NULL : keep(thread, scope, hd_scalar(thread->tape, dtype, value));
}

static hd_variable *from_integers(hp_thread *thread, PyObject *sequence) {
    PyObject *items = PySequence_Tuple(sequence);
    if (!items)
        return NULL;
    int64_t count = PyTuple_GET_SIZE(items), *values = PyMem_Calloc((size_t)count, sizeof *values);
    if (!values)
        PyErr_NoMemory();
    for (int64_t i = 0; values && i < count && !PyErr_Occurred(); i++)
        values[i] = PyNumber_AsSsize_t(PyTuple_GET_ITEM(items, i), PyExc_OverflowError);
    hd_scope scope = hd_scope_begin(thread->tape);
    hd_variable *variable =
        PyErr_Occurred() ? NULL : keep(thread, scope, hd_array(thread->tape, HD_INT64, &count, 1, values));
    PyMem_Free(values);
    Py_DECREF(items);
    return variable;
}

static hd_variable *from_array(PyObject *array) {
    hd_tensor *tensor = hp_tensor_from_array(array);
    hd_variable *variable = NULL;
    hd_error *error = NULL;
    hd_status status = tensor ? hd_variable_create(tensor, HD_VARIABLE_DATA, &variable, &error) : HD_OK;
    hd_tensor_release(tensor);
    if (status != HD_OK)
        hp_raise(status, error);
    return variable;
}

static hd_variable *from_operand(hp_call *call, PyObject *const *inputs, PyObject *operand) {
    if (hp_is_variable(operand))
        return hp_variable_use((hp_variable *)operand, call->records);
    if (PyArray_Check(operand) || PyArray_IsScalar(operand, Generic))
        return from_array(operand);
    if (PyBool_Check(operand))
        return from_number(call->thread, operand, HD_BOOL);
    if (PyFloat_Check(operand) || PyLong_Check(operand))
        return from_number(call->thread, operand, dtype_for_number(inputs, call->input_count, operand));
    if (PyTuple_Check(operand) || PyList_Check(operand))
        return from_integers(call->thread, operand);
    PyErr_Format(PyExc_TypeError, "an input must be a Variable or a numpy.ndarray, not %s",
                 Py_TYPE(operand)->tp_name);
    return NULL;
}

static int gather_flags(hp_call *call, PyObject *const *inputs) {
    for (size_t i = 0; i < call->input_count; i++) {
        const hp_variable *input = (hp_variable *)inputs[i];
        if (!hp_is_variable(inputs[i]))
            continue;
        call->requires_grad |= input->requires_grad;
        if (input->volatility && call->volatility && input->volatility != call->volatility) {
            PyErr_SetString(PyExc_ValueError,
                            "volatile and non-volatile variables cannot be mixed; give them the "
                            "same flag, or volatile='auto'");
            return -1;
        }
        if (input->volatility)
            call->volatility = input->volatility;
    }
    return 0;
}

int hp_call_open(hp_call *call, PyObject *const *inputs, Py_ssize_t input_count, Py_ssize_t output_count,
                 bool may_record) {
    *call = (hp_call){.thread = hp_this_thread()};
    if (!call->thread)
        return -1;
    if (output_count < 0 || output_count > MOST_OUTPUTS) {
        PyErr_Format(PyExc_ValueError, "a call has up to %d results, not %zd", MOST_OUTPUTS, output_count);
        return -1;
    }
    size_t count = (size_t)(input_count + output_count);
    call->in = count <= HP_FEW ? call->few : PyMem_Calloc(count, sizeof *call->in);
    if (!call->in) {
        PyErr_NoMemory();
        return -1;
    }
    call->out = call->in + input_count;
    call->input_count = (size_t)input_count;
    call->output_count = (size_t)output_count;
    if (may_record && gather_flags(call, inputs) < 0)
        return -1;
    call->records = may_record && call->thread->records && call->volatility != HP_VOLATILE_ON;
    for (size_t i = 0; i < call->input_count; i++) {
        if (inputs[i] == Py_None)
            continue;
        call->is_on_gpu |= hp_is_variable(inputs[i]) ? ((hp_variable *)inputs[i])->is_on_gpu
                                                     : Py_IS_TYPE(inputs[i], hp_gpu_array_class);
        if (!(call->in[i] = from_operand(call, inputs, inputs[i])))
            return -1;
        call->is_long |= hd_tensor_count(hd_variable_tensor(call->in[i])) >= LONG_CALL;
    }
    return 0;
}

void hp_call_begin(hp_call *call) {
    call->thread->is_on_gpu = call->is_on_gpu;
    hd_tape_set_context(call->thread->tape, hp_context_for(call->is_on_gpu));
    if (call->is_long)
        hp_begin_long(call->thread);
    else
        hp_wait();
    hp_set_mode(call->thread, call->records);
    call->scope = hd_scope_begin(call->thread->tape);
}

PyObject *hp_tuple_of(PyObject *const *items, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) {
        Py_INCREF(items[i]);
        PyTuple_SET_ITEM(tuple, i, items[i]);
    }
    return tuple;
}

int hp_call_end(hp_call *call, PyObject *const *inputs) {
    for (size_t i = 0; i < call->output_count; i++)
        hd_variable_retain(call->out[i]);
    hd_scope_end(call->thread->tape, call->scope, NULL);
    if (call->is_long)
        hp_end_long(call->thread);
    if (hd_tape_status(call->thread->tape) == HD_OK)
        return 0;
    PyObject *described =
        inputs && !PyErr_Occurred() ? hp_tuple_of(inputs, (Py_ssize_t)call->input_count) : NULL;
    hp_check(call->thread, described);
    Py_XDECREF(described);
    return -1;
}

PyObject *hp_call_result(hp_call *call, size_t index) {
    if (!call->out[index])
        Py_RETURN_NONE;
    hp_variable *result = hp_variable_new(hd_variable_retain(call->out[index]));
    if (result) {
        result->requires_grad = (char)call->requires_grad;
        result->is_on_gpu = (char)call->is_on_gpu;
        result->volatility = call->volatility;
    }
    return (PyObject *)result;
}

PyObject *hp_call_results(hp_call *call) {
    PyObject *results = PyTuple_New((Py_ssize_t)call->output_count);
    for (size_t i = 0; results && i < call->output_count; i++) {
        PyObject *result = hp_call_result(call, i);
        if (result)
            PyTuple_SET_ITEM(results, (Py_ssize_t)i, result);
        else
            Py_CLEAR(results);
    }
    return results;
}

void hp_call_close(hp_call *call) {
    for (size_t i = 0; call->in && i < call->input_count + call->output_count; i++)
        hp_release_variable(call->in[i]);
    if (call->in != call->few)
        PyMem_Free(call->in);
    hp_do_chores();
}
