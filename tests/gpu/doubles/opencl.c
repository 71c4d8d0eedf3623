/* A libOpenCL.so.1 that is the one at $HARDY_REAL_OPENCL, but calls its device a GPU without double precision.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/opencl_api.h"

#define AS_CONSTANT(name, value) CL_##name = (value),
enum { HD_OPENCL_CONSTANTS(AS_CONSTANT) };

static void *library;

__attribute__((constructor)) static void load(void) {
    library = dlopen(getenv("HARDY_REAL_OPENCL"), RTLD_NOW);
}

static int describe(hd_cl_device device, uint32_t property, size_t size, void *value, size_t *used) {
    __typeof__(describe) *real = dlsym(library, "clGetDeviceInfo");
    int code = real(device, property, size, value, used);
    if (property == CL_DEVICE_TYPE || property == CL_DEVICE_DOUBLE_FP_CONFIG)
        *(uint64_t *)value = property == CL_DEVICE_TYPE ? CL_DEVICE_TYPE_GPU : 0;
    return code;
}

#define FORWARD(result, name, parameters)                                                                      \
    __attribute__((used)) static __typeof__(result parameters) *find_##name(                                   \
        void) { /* NOLINT(bugprone-macro-parentheses) */                                                       \
        return strcmp(#name, "GetDeviceInfo") == 0 ? (void *)describe : dlsym(library, "cl" #name);            \
    }                                                                                                          \
    __attribute__((visibility("default"), ifunc("find_" #name))) result cl##name parameters;
HD_OPENCL_FUNCTIONS(FORWARD)
