/* The ranks of a job under mpirun. Each call lets other threads run while it waits. */
#include "native.h"

static hd_ranks *ranks;

static PyObject *join_ranks(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    hd_error *error = NULL;
    hd_ranks_info info = {.struct_size = sizeof info};
    hd_status status = hd_ranks_join(&ranks, &error);
    if (status == HD_OK)
        status = hd_ranks_describe(ranks, &info, &error);
    if (status != HD_OK)
        return hp_raise(status, error);
    hp_suggest_threads(info.threads);
    return Py_BuildValue("IIIIII", info.rank, info.ranks, info.local_rank, info.local_ranks, info.machine,
                         info.machines);
}

static PyObject *leave_ranks(PyObject *module, PyObject *has_failed) {
    (void)module;
    hd_error *error = NULL;
    bool gives_up = has_failed == Py_True;
    PyThreadState *state = PyEval_SaveThread();
    hd_status status = gives_up ? HD_OK : hd_ranks_leave(ranks, &error);
    if (gives_up || status != HD_OK)
        hd_ranks_give_up(ranks);
    PyEval_RestoreThread(state);
    hd_error_release(error);
    return PyBool_FromLong(!gives_up && status == HD_OK);
}

static PyObject *exchange(PyObject *module, PyObject *args) {
    (void)module;
    const char *how;
    PyArrayObject *array;
    unsigned peer = 0, tag = 0;
    if (!PyArg_ParseTuple(args, "sO!|II", &how, &PyArray_Type, &array, &peer, &tag))
        return NULL;
    bool sends = strcmp(how, "send") == 0;
    hd_dtype dtype = hp_dtype_of(PyArray_DESCR(array));
    if (dtype == HD_NO_DTYPE || !(sends ? PyArray_ISCARRAY_RO(array) : PyArray_ISCARRAY(array)))
        return PyErr_Format(PyExc_ValueError, "ranks exchange only writable arrays of numbers, in C order");
    void *data = PyArray_DATA(array);
    size_t bytes = (size_t)PyArray_NBYTES(array), count = (size_t)PyArray_SIZE(array);
    hd_error *error = NULL;
    PyThreadState *state = PyEval_SaveThread();
    hd_status status = sends                         ? hd_ranks_send(ranks, peer, tag, data, bytes, &error)
                       : strcmp(how, "receive") == 0 ? hd_ranks_receive(ranks, peer, tag, data, bytes, &error)
                       : strcmp(how, "sum") == 0     ? hd_ranks_sum(ranks, dtype, data, count, &error)
                                                     : hd_ranks_broadcast(ranks, peer, data, bytes, &error);
    PyEval_RestoreThread(state);
    return hp_outcome(status, error);
}

int hp_add_ranks(PyObject *module) {
    static PyMethodDef functions[] = {
        {"join_ranks", join_ranks, METH_NOARGS,
         "This rank's number and the count of them: in all, on its machine, and of the machines."},
        {"leave_ranks", leave_ranks, METH_O, "leave_ranks(has_failed): whether all ranks have ended well."},
        {"exchange", exchange, METH_VARARGS,
         "exchange(how, array, peer=0, tag=0), in place: 'sum', 'broadcast', 'send' or 'receive'."},
        {0}};
    return PyModule_AddFunctions(module, functions);
}
