/* How Python's threads take turns with the library, and the releases that wait for a turn. */
#include "native.h"

#include <pthread.h>
#include <stdatomic.h>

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

void hp_open_gate_in_child(void) {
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

bool hp_defer(void (*run)(void *item), void *item) {
    hp_chore *chore = make_chore(run, item);
    if (chore)
        hp_let_go(chore);
    return chore != NULL;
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
    if (busy && hp_defer(run, item))
        return;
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
