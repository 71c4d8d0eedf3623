/* The part of CUDA's driver API that Hardy calls, under the names that libcuda.so.1 exports from CUDA 11.0 on.
 * The build needs no header; tests/gpu/prototypes.c checks this against cuda.h. */
#ifndef HD_GPU_CUDA_API_H
#define HD_GPU_CUDA_API_H

#include <stddef.h>

typedef unsigned long long hd_cu_address;
typedef struct CUctx_st *hd_cu_context;
typedef struct CUmod_st *hd_cu_module;
typedef struct CUfunc_st *hd_cu_function;
typedef struct CUstream_st *hd_cu_stream;

/* X(name, value) */
#define HD_CUDA_CONSTANTS(X)                                                                                   \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                             \
    X(CUDA_ERROR_STUB_LIBRARY, 34)                                                                             \
    X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46)                                                                       \
    X(CUDA_ERROR_NO_DEVICE, 100)                                                                               \
    X(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221)                                                                  \
    X(CUDA_ERROR_JIT_COMPILATION_DISABLED, 223)                                                                \
    X(CUDA_ERROR_SYSTEM_NOT_READY, 802)                                                                        \
    X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)                                                                  \
    X(CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, 804)                                                          \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                            \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                                        \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                                        \
    X(CU_JIT_ERROR_LOG_BUFFER, 5)                                                                              \
    X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)

/* X(name without cu, parameters). Each returns a CUresult, which like all of CUDA's enums is `unsigned`. */
#define HD_CUDA_FUNCTIONS(X)                                                                                   \
    X(DriverGetVersion, (int *))                                                                               \
    X(Init, (unsigned))                                                                                        \
    X(GetErrorString, (unsigned, const char **))                                                               \
    X(DeviceGetCount, (int *))                                                                                 \
    X(DeviceGet, (int *, int))                                                                                 \
    X(DeviceGetName, (char *, int, int))                                                                       \
    X(DeviceGetAttribute, (int *, unsigned, int))                                                              \
    X(DeviceTotalMem_v2, (size_t *, int))                                                                      \
    X(DevicePrimaryCtxRetain, (hd_cu_context *, int))                                                          \
    X(DevicePrimaryCtxRelease_v2, (int))                                                                       \
    X(CtxSetCurrent, (hd_cu_context))                                                                          \
    X(CtxSynchronize, (void))                                                                                  \
    X(MemAlloc_v2, (hd_cu_address *, size_t))                                                                  \
    X(MemFree_v2, (hd_cu_address))                                                                             \
    X(MemGetInfo_v2, (size_t *, size_t *))                                                                     \
    X(MemcpyHtoD_v2, (hd_cu_address, const void *, size_t))                                                    \
    X(MemcpyHtoDAsync_v2, (hd_cu_address, const void *, size_t, hd_cu_stream))                                 \
    X(MemcpyDtoH_v2, (void *, hd_cu_address, size_t))                                                          \
    X(MemsetD8_v2, (hd_cu_address, unsigned char, size_t))                                                     \
    X(ModuleLoadDataEx, (hd_cu_module *, const void *, unsigned, unsigned *, void **))                         \
    X(ModuleGetFunction, (hd_cu_function *, hd_cu_module, const char *))                                       \
    X(ModuleUnload, (hd_cu_module))                                                                            \
    X(LaunchKernel, (hd_cu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,     \
                     hd_cu_stream, void **, void **))

#endif
