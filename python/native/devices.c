/* The second context, for the calls whose inputs a script has sent to a GPU. */
#include "native.h"

static hd_context *gpu_context; /* the CPU's, if there is no GPU to be had */
static bool takes_every_call;

hd_context *hp_context_for(bool is_on_gpu) {
    return gpu_context && (is_on_gpu || takes_every_call) ? gpu_context : hp_context();
}

static PyObject *open_gpu(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    if (!gpu_context) {
        hd_context *cpu = hp_context(), *found = cpu ? hp_open_context(NULL) : NULL;
        if (!found)
            return NULL;
        gpu_context = strcmp(hd_context_device(found), hd_context_device(cpu)) == 0 ? cpu : found;
        if (gpu_context != found)
            hd_context_release(found);
        hp_do_chores();
    }
    return PyUnicode_FromString(hd_context_device(gpu_context));
}

static PyObject *send_every_call(PyObject *module, PyObject *args) {
    (void)module;
    int wanted;
    if (!PyArg_ParseTuple(args, "p", &wanted))
        return NULL;
    takes_every_call = wanted;
    Py_RETURN_NONE;
}

int hp_add_devices(PyObject *module) {
    static PyMethodDef functions[] = {
        {"open_gpu", open_gpu, METH_NOARGS, "Finds a GPU, once, and gives 'cuda', 'opencl' or 'cpu'."},
        {"send_every_call", send_every_call, METH_VARARGS,
         "Sets whether that GPU takes calls on NumPy's arrays too."},
        {0}};
    return PyModule_AddFunctions(module, functions);
}
