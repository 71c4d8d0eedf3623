/* The library's errors as exceptions, and its warnings as Python's. */
#include "native.h"

/* Calls a function of hardy._errors. */
static PyObject *ask_errors(const char *function, hd_status status, const char *message, PyObject *inputs) {
    PyObject *errors = PyImport_ImportModule("hardy._errors");
    PyObject *text = errors ? PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace") : NULL;
    PyObject *answer = text ? PyObject_CallMethod(errors, function, "iOO", status, text, inputs) : NULL;
    Py_XDECREF(text);
    Py_XDECREF(errors);
    return answer;
}

static void raise_about(hd_status status, hd_error *error, PyObject *inputs) {
    PyObject *exception = NULL;
    if (!PyErr_Occurred())
        exception = ask_errors("exception_for", status, error ? hd_error_message(error) : "out of memory",
                               inputs ? inputs : Py_None);
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    hd_error_release(error);
}

PyObject *hp_raise(hd_status status, hd_error *error) {
    raise_about(status, error, NULL);
    return NULL;
}

PyObject *hp_outcome(hd_status status, hd_error *error) {
    hp_do_chores();
    if (status != HD_OK || PyErr_Occurred())
        return hp_raise(status, error);
    Py_RETURN_NONE;
}

int hp_check(hp_thread *thread, PyObject *inputs) {
    if (hd_tape_status(thread->tape) == HD_OK)
        return 0;
    hd_error *error = NULL;
    hd_status status = hd_tape_check(thread->tape, &error);
    raise_about(status, error, inputs);
    return -1;
}

static void give_warning(void *message) {
    PyObject *answer = ask_errors("warn", HD_OK, message, Py_None);
    if (!answer)
        PyErr_WriteUnraisable(NULL);
    Py_XDECREF(answer);
    free(message);
}

void hp_queue_warning(void *user, const char *message) {
    (void)user;
    char *copy = strdup(message);
    if (copy && !hp_defer(give_warning, copy))
        free(copy);
}
