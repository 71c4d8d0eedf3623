/* NumPy's arrays as tensors, and tensors as arrays, over the same memory. */
#include "native.h"

static const struct {
    hd_dtype dtype;
    int number;
} types[] = {{HD_FLOAT32, NPY_FLOAT32}, {HD_INT32, NPY_INT32},     {HD_INT64, NPY_INT64},
             {HD_FLOAT64, NPY_FLOAT64}, {HD_FLOAT16, NPY_FLOAT16}, {HD_BOOL, NPY_BOOL},
             {HD_UINT8, NPY_UINT8},     {HD_INT8, NPY_INT8},       {HD_UINT16, NPY_UINT16},
             {HD_INT16, NPY_INT16},     {HD_UINT32, NPY_UINT32},   {HD_UINT64, NPY_UINT64}};

enum { TYPE_COUNT = sizeof types / sizeof *types };

hd_dtype hp_dtype_of(const PyArray_Descr *descr) {
    for (size_t i = 0; i < TYPE_COUNT; i++)
        if (types[i].number == descr->type_num)
            return types[i].dtype;
    /* C has two names for a 64-bit integer, and NumPy a number for each. */
    if (descr->type_num == NPY_LONGLONG || descr->type_num == NPY_ULONGLONG)
        return descr->type_num == NPY_LONGLONG ? HD_INT64 : HD_UINT64;
    return HD_NO_DTYPE;
}

PyObject *hp_descr_of(hd_dtype dtype) {
    for (size_t i = 0; i < TYPE_COUNT; i++)
        if (types[i].dtype == dtype)
            return (PyObject *)PyArray_DescrFromType(types[i].number);
    return PyErr_Format(PyExc_TypeError, "NumPy has no type for %s; cast it first", hd_dtype_name(dtype));
}

PyObject *hp_shape_of(size_t rank, const int64_t *dims) {
    PyObject *shape = PyTuple_New((Py_ssize_t)rank);
    for (size_t i = 0; shape && i < rank; i++) {
        PyObject *size = PyLong_FromLongLong(dims[i]);
        if (size)
            PyTuple_SET_ITEM(shape, (Py_ssize_t)i, size);
        else
            Py_CLEAR(shape);
    }
    return shape;
}

bool hp_can_borrow(PyArrayObject *array) {
    bool fits = PyArray_ISALIGNED(array) && PyArray_ISNOTSWAPPED(array) &&
                (uintptr_t)PyArray_DATA(array) % (uintptr_t)PyArray_ITEMSIZE(array) == 0;
    for (int i = 0; i < PyArray_NDIM(array) && fits && !PyArray_IS_C_CONTIGUOUS(array); i++)
        fits = PyArray_STRIDE(array, i) % PyArray_ITEMSIZE(array) == 0;
    return fits;
}

static hd_tensor *borrow(PyArrayObject *array, hd_dtype dtype) {
    int64_t dims[NPY_MAXDIMS], strides[NPY_MAXDIMS];
    int rank = PyArray_NDIM(array);
    for (int i = 0; i < rank && i < NPY_MAXDIMS; i++) {
        dims[i] = PyArray_DIM(array, i);
        strides[i] = PyArray_STRIDE(array, i) / PyArray_ITEMSIZE(array);
    }
    hp_chore *held = hp_hold((PyObject *)array);
    if (!held)
        return NULL;
    hd_tensor *tensor;
    hd_error *error = NULL;
    hd_status status = hd_tensor_wrap_strided(dtype, dims, PyArray_IS_C_CONTIGUOUS(array) ? NULL : strides,
                                              (size_t)rank, PyArray_DATA(array), !PyArray_ISWRITEABLE(array),
                                              hp_let_go, held, &tensor, &error);
    if (status != HD_OK) {
        hp_let_go(held);
        hp_raise(status, error);
    }
    return tensor;
}

hd_tensor *hp_tensor_from_array(PyObject *object) {
    PyArrayObject *array = (PyArrayObject *)object;
    if (PyArray_Check(object))
        Py_INCREF(array);
    else if (!(array = (PyArrayObject *)PyArray_FROM_O(object)))
        return NULL;
    hd_dtype dtype = hp_dtype_of(PyArray_DESCR(array));
    hd_tensor *tensor = NULL;
    if (dtype == HD_NO_DTYPE) {
        PyErr_Format(PyExc_TypeError,
                     "Hardy computes on bools, integers and floats of up to 64 bits, not on %S",
                     PyArray_DESCR(array));
    } else {
        if (!hp_can_borrow(array))
            Py_SETREF(array,
                      (PyArrayObject *)PyArray_CastToType(array, (PyArray_Descr *)hp_descr_of(dtype), 0));
        tensor = array ? borrow(array, dtype) : NULL;
    }
    Py_XDECREF(array);
    return tensor;
}

static void take_back(void *tensor) {
    hd_tensor_take_back(tensor);
    hd_tensor_release(tensor);
}

static void end_loan(PyObject *capsule) {
    hp_release(take_back, PyCapsule_GetPointer(capsule, "hardy.tensor"));
}

/* Takes the tensor, whose elements a GPU has not given up, and asks again to learn why. */
static PyObject *fail_to_fetch(hd_tensor *tensor) {
    hd_tensor *copy;
    hd_error *error = NULL;
    hd_tensor_convert(tensor, hd_tensor_dtype(tensor), &copy, &error);
    hd_tensor_release(copy);
    hd_tensor_release(tensor);
    return hp_raise(HD_E_DEVICE, error);
}

/* The tensor is retained already, and in host memory. */
static PyObject *lend(hd_tensor *tensor, PyTypeObject *class) {
    npy_intp dims[NPY_MAXDIMS], strides[NPY_MAXDIMS];
    int rank = (int)hd_tensor_rank(tensor);
    for (int i = 0; i < rank; i++) {
        dims[i] = (npy_intp)hd_tensor_dims(tensor)[i];
        strides[i] = (npy_intp)hd_tensor_strides(tensor)[i] * (npy_intp)hd_dtype_size(hd_tensor_dtype(tensor));
    }
    hp_wait();
    void *address = hd_tensor_lend(tensor);
    if (!address && hd_tensor_count(tensor) > 0)
        return fail_to_fetch(tensor);
    PyObject *loan = PyCapsule_New(tensor, "hardy.tensor", end_loan);
    if (!loan) {
        hp_release(take_back, tensor);
        return NULL;
    }
    PyObject *descr = hp_descr_of(hd_tensor_dtype(tensor));
    PyObject *array = descr
                          ? PyArray_NewFromDescr(class, (PyArray_Descr *)descr, rank, dims, strides, address,
                                                 hd_tensor_is_writable(tensor) ? NPY_ARRAY_WRITEABLE : 0, NULL)
                          : NULL;
    if (!array)
        Py_DECREF(loan);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, loan) < 0)
        Py_CLEAR(array);
    return array;
}

PyObject *hp_array_from_tensor(hd_tensor *tensor) {
    if (hd_tensor_address(tensor))
        return lend(hd_tensor_retain(tensor), &PyArray_Type);
    hd_tensor *copy;
    hd_error *error = NULL;
    hd_status status = hd_tensor_convert(tensor, hd_tensor_dtype(tensor), &copy, &error);
    return status == HD_OK ? lend(copy, &PyArray_Type) : hp_raise(status, error);
}

PyTypeObject *hp_gpu_array_class;

PyObject *hp_gpu_array_from_tensor(hd_tensor *tensor) {
    return lend(hd_tensor_retain(tensor), hp_gpu_array_class ? hp_gpu_array_class : &PyArray_Type);
}
