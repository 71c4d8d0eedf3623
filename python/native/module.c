#define HP_IMPORTS_NUMPY
#include "native.h"

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    static int (*const parts[])(PyObject * module) = {
        hp_add_engine, hp_add_variable, hp_add_operators, hp_add_gradients, hp_add_models,  hp_add_nets,
        hp_add_files,  hp_add_circuits, hp_add_ranks,     hp_add_boxes,     hp_add_devices,
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "hardy._native",
                                     .m_doc = "Hardy's C library, for the rest of the package.", .m_size = -1};
    import_array();
    PyObject *module = PyModule_Create(&definition);
    for (size_t i = 0; module && i < sizeof parts / sizeof *parts; i++)
        if (parts[i](module) < 0)
            Py_CLEAR(module);
    return module;
}
