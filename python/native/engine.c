/* The context, each thread's tape, errors, and how Python's threads take turns with the library. */
#include "native.h"

#include <pthread.h>
#include <stdatomic.h>

static hd_context *context;
static uint32_t wanted_threads;
static pthread_key_t thread_key;
static _Thread_local hp_thread *this_thread;

/* The thread in a long call holds the gate. `busy` says so, and is read and written under the GIL. */
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static bool busy;
static _Atomic(hp_chore *) chores;

static void take_gate(void) {
    if (pthread_mutex_trylock(&gate) == 0)
        return;
    PyThreadState *state = PyEval_SaveThread();
    pthread_mutex_lock(&gate);
    PyEval_RestoreThread(state);
}

void hp_wait(void) {
    if (!busy)
        return;
    take_gate();
    pthread_mutex_unlock(&gate);
}

void hp_begin_long(hp_thread *thread) {
    take_gate();
    busy = true;
    thread->parked = PyEval_SaveThread();
}

void hp_end_long(hp_thread *thread) {
    PyEval_RestoreThread(thread->parked);
    thread->parked = NULL;
    busy = false;
    pthread_mutex_unlock(&gate);
}

static void open_gate_in_child(void) {
    gate = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    busy = false;
}

void hp_let_go(void *held) {
    hp_chore *chore = held;
    chore->next = atomic_load(&chores);
    while (!atomic_compare_exchange_weak(&chores, &chore->next, chore))
        continue;
}

static hp_chore *make_chore(void (*run)(void *item), void *item) {
    hp_chore *chore = malloc(sizeof *chore);
    if (chore)
        *chore = (hp_chore){NULL, run, item};
    return chore;
}

static void release_object(void *object) {
    Py_DECREF((PyObject *)object);
}

hp_chore *hp_hold(PyObject *object) {
    hp_chore *held = make_chore(release_object, object);
    if (!held)
        return (hp_chore *)PyErr_NoMemory();
    Py_INCREF(object);
    return held;
}

void hp_release(void (*run)(void *item), void *item) {
    hp_chore *later = busy ? make_chore(run, item) : NULL;
    if (later) {
        hp_let_go(later);
        return;
    }
    hp_wait();
    run(item);
}

static void release_variable(void *variable) {
    hd_variable_release(variable);
}

void hp_release_variable(hd_variable *variable) {
    if (variable)
        hp_release(release_variable, variable);
}

void hp_do_chores(void) {
    static _Thread_local bool is_at_it; /* or a long chain of objects would be freed by recursion */
    if (!atomic_load_explicit(&chores, memory_order_relaxed) || busy || is_at_it)
        return;
    is_at_it = true;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    hp_chore *list;
    while (!busy && (list = atomic_exchange(&chores, NULL)))
        while (list) {
            hp_chore chore = *list;
            free(list);
            hp_release(chore.run, chore.item);
            list = chore.next;
        }
    PyErr_Restore(type, value, traceback);
    is_at_it = false;
}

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

/* Any thread may call it, with or without the GIL. */
static void queue_warning(void *user, const char *message) {
    (void)user;
    char *copy = strdup(message);
    hp_chore *chore = copy ? make_chore(give_warning, copy) : NULL;
    if (chore)
        hp_let_go(chore);
    else
        free(copy);
}

hd_context *hp_open_context(const char *device) {
    hd_context_options options = {sizeof options, .threads = wanted_threads, .device = device,
                                  .on_warning = queue_warning};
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
    hp_chore *chore = make_chore(forget_thread, thread);
    if (chore)
        hp_let_go(chore);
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
        pthread_atfork(NULL, NULL, open_gate_in_child) != 0) {
        PyErr_NoMemory();
        return -1;
    }
    if (PyModule_AddStringConstant(module, "version", hd_version()) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
