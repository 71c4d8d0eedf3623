/* The context, each thread's tape and modes, and the library's settings. */
#include "native.h"

#include <pthread.h>

static hd_context *context;
static uint32_t wanted_threads;
static pthread_key_t thread_key;
static _Thread_local hp_thread *this_thread;

hd_context *hp_open_context(const char *device) {
    hd_context_options options = {sizeof options, .threads = wanted_threads, .device = device,
                                  .on_warning = hp_queue_warning};
    hd_context *opened;
    hd_error *error = NULL;
    hd_status status = hd_context_create(&options, &opened, &error);
    return status == HD_OK ? opened : (hd_context *)hp_raise(status, error);
}

hd_context *hp_context(void) {
    if (!context)
        context = hp_open_context("cpu");
    return context;
}

static void forget_thread(void *item) {
    hp_thread *thread = item;
    hd_tape_release(thread->tape);
    Py_XDECREF(thread->observer);
    free(thread);
}

static void end_thread(void *thread) {
    hp_defer(forget_thread, thread);
}

static int global_modes[3] = {1, 1, 0}; /* global_config's */

static hp_thread *settings_of_this_thread(void) {
    if (this_thread)
        return this_thread;
    this_thread = malloc(sizeof *this_thread);
    if (!this_thread)
        return (hp_thread *)PyErr_NoMemory();
    *this_thread = (hp_thread){.own_modes = {-1, -1, -1}};
    pthread_setspecific(thread_key, this_thread);
    return this_thread;
}

static bool mode_of(const hp_thread *thread, int index) {
    return thread->own_modes[index] < 0 ? global_modes[index] : thread->own_modes[index];
}

hp_thread *hp_this_thread(void) {
    hp_thread *thread = settings_of_this_thread();
    if (!thread)
        return NULL;
    thread->trains = mode_of(thread, 0);
    thread->records = mode_of(thread, 1);
    thread->debugs = mode_of(thread, 2);
    if (thread->tape)
        return thread;
    if (!hp_context())
        return NULL;
    hd_error *error = NULL;
    hd_status status = hd_tape_create(context, NULL, &thread->tape, &error);
    return status == HD_OK ? thread : (hp_thread *)hp_raise(status, error);
}

void hp_set_mode(hp_thread *thread, bool records) {
    hd_tape_set_mode(thread->tape, HD_MODE_UNCHECKED | (thread->trains ? 0 : HD_MODE_TEST) |
                                       (records ? 0 : HD_MODE_NO_GRADIENT));
}

static PyObject *set_modes(PyObject *module, PyObject *args) {
    (void)module;
    hp_thread *thread = settings_of_this_thread();
    if (!thread ||
        !PyArg_ParseTuple(args, "iii", &thread->own_modes[0], &thread->own_modes[1], &thread->own_modes[2]))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *set_global_modes(PyObject *module, PyObject *args) {
    (void)module;
    if (!PyArg_ParseTuple(args, "ppp", &global_modes[0], &global_modes[1], &global_modes[2]))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *set_observer(PyObject *module, PyObject *observer) {
    (void)module;
    hp_thread *thread = settings_of_this_thread();
    if (!thread)
        return NULL;
    Py_INCREF(observer);
    Py_XSETREF(thread->observer, observer);
    if (observer == Py_None)
        Py_CLEAR(thread->observer);
    Py_RETURN_NONE;
}

static PyObject *get_observer(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    PyObject *observer = this_thread && this_thread->observer ? this_thread->observer : Py_None;
    Py_INCREF(observer);
    return observer;
}

static PyObject *seed(PyObject *module, PyObject *number) {
    (void)module;
    uint64_t bits = PyLong_AsUnsignedLongLongMask(number);
    hp_thread *thread = PyErr_Occurred() ? NULL : hp_this_thread();
    if (!thread)
        return NULL;
    hd_tape_seed(thread->tape, bits);
    if (hp_check(thread, NULL) < 0)
        return NULL;
    Py_RETURN_NONE;
}

void hp_suggest_threads(uint32_t count) {
    wanted_threads = wanted_threads ? wanted_threads : count;
}

static PyObject *set_threads(PyObject *module, PyObject *args) {
    (void)module;
    int count;
    if (!PyArg_ParseTuple(args, "i", &count))
        return NULL;
    if (count < 1)
        return PyErr_Format(PyExc_ValueError, "the number of threads is %d; it must be at least 1", count);
    if (context && hd_context_threads(context) != (uint32_t)count)
        return PyErr_Format(PyExc_RuntimeError, "set the number of threads before the first computation");
    wanted_threads = (uint32_t)count;
    Py_RETURN_NONE;
}

static PyObject *set_limit(PyObject *module, PyObject *args) {
    (void)module;
    const char *name;
    long long value;
    if (!PyArg_ParseTuple(args, "sL", &name, &value))
        return NULL;
    if (value < 0)
        return PyErr_Format(PyExc_ValueError, "the limit '%s' cannot be negative", name);
    hd_error *error = NULL;
    hd_status status = hd_set_limit(name, (uint64_t)value, &error);
    return hp_outcome(status, error);
}

static PyObject *get_limit(PyObject *module, PyObject *args) {
    (void)module;
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    uint64_t value = hd_get_limit(name);
    return value ? PyLong_FromUnsignedLongLong(value)
                 : PyErr_Format(PyExc_ValueError, "no limit is named '%s'", name);
}

static PyObject *describe(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    if (!hp_context())
        return NULL;
    return Py_BuildValue("{sIss}", "threads", hd_context_threads(context), "instruction_set",
                         hd_context_instruction_set(context));
}

int hp_add_engine(PyObject *module) {
    static PyMethodDef functions[] = {
        {"set_modes", set_modes, METH_VARARGS, "Sets whether this thread trains, records and debugs."},
        {"set_global_modes", set_global_modes, METH_VARARGS,
         "The same for threads that have set -1, or nothing."},
        {"set_observer", set_observer, METH_O, "Sets what this thread calls around each operator."},
        {"get_observer", get_observer, METH_NOARGS, "What this thread calls around each operator, or None."},
        {"seed", seed, METH_O, "Seeds this thread's random operators."},
        {"set_threads", set_threads, METH_VARARGS, "Sets how many threads compute, before any has."},
        {"set_limit", set_limit, METH_VARARGS,
         "set_limit(name, value), on what a file may ask for; 0 resets it."},
        {"get_limit", get_limit, METH_VARARGS, "get_limit(name): its value in force."},
        {"describe", describe, METH_NOARGS, "The number of threads and the instruction set."},
        {0}};
    if (pthread_key_create(&thread_key, end_thread) != 0 ||
        pthread_atfork(NULL, NULL, hp_open_gate_in_child) != 0) {
        PyErr_NoMemory();
        return -1;
    }
    if (PyModule_AddStringConstant(module, "version", hd_version()) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
