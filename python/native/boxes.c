/* Soft-NMS and chips, for hardy.detect. */
#include "native.h"

/* Takes the tensor. */
static PyObject *rows_or_error(hd_status status, hd_tensor *rows, hd_error *error) {
    PyObject *array = status == HD_OK ? hp_array_from_tensor(rows) : hp_raise(status, error);
    hd_tensor_release(rows);
    return array;
}

static PyObject *soft_nms(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *array;
    hd_soft_nms_options options = {.struct_size = sizeof options};
    if (!PyArg_ParseTuple(args, "Osddd", &array, &options.method, &options.sigma, &options.iou_threshold,
                          &options.score_threshold))
        return NULL;
    hd_tensor *rows = hp_tensor_from_array(array), *kept;
    if (!rows)
        return NULL;
    hd_error *error = NULL;
    PyThreadState *state = PyEval_SaveThread();
    hd_status status = hd_soft_nms(rows, &options, &kept, &error);
    PyEval_RestoreThread(state);
    hd_tensor_release(rows);
    return rows_or_error(status, kept, error);
}

static PyObject *positive_chips(PyObject *module, PyObject *args) {
    (void)module;
    long long width, height, stride;
    unsigned long long seed;
    int shuffle;
    PyObject *array;
    PyArrayObject *levels;
    if (!PyArg_ParseTuple(args, "LLOO!LpK", &width, &height, &array, &PyArray_Type, &levels, &stride, &shuffle,
                          &seed))
        return NULL;
    if (PyArray_TYPE(levels) != NPY_DOUBLE || !PyArray_ISCARRAY_RO(levels))
        return PyErr_Format(PyExc_TypeError, "the scales and their ranges must be contiguous float64");
    size_t count = (size_t)PyArray_SIZE(levels) / 4;
    const double *pairs = PyArray_DATA(levels);
    hd_chip_options options = {sizeof options, (uint32_t)shuffle, seed, stride, count,
                               pairs,          pairs + 2 * count};
    hd_tensor *boxes = hp_tensor_from_array(array), *chips;
    if (!boxes)
        return NULL;
    hd_error *error = NULL;
    PyThreadState *state = PyEval_SaveThread();
    hd_status status = hd_positive_chips(width, height, boxes, &options, &chips, &error);
    PyEval_RestoreThread(state);
    hd_tensor_release(boxes);
    return rows_or_error(status, chips, error);
}

int hp_add_boxes(PyObject *module) {
    static PyMethodDef functions[] = {
        {"soft_nms", soft_nms, METH_VARARGS, "soft_nms(rows, method, sigma, iou_threshold, score_threshold)"},
        {"positive_chips", positive_chips, METH_VARARGS,
         "positive_chips(width, height, boxes, pairs of scales and then of ranges, stride, shuffle, seed)"},
        {0}};
    return PyModule_AddFunctions(module, functions);
}
