/* The part of OpenCL 1.2 that Hardy calls, so that the build needs no header. tests/gpu/prototypes.c checks it.
 */
#ifndef HD_GPU_OPENCL_API_H
#define HD_GPU_OPENCL_API_H

#include <stddef.h>
#include <stdint.h>

typedef struct _cl_platform_id *hd_cl_platform;
typedef struct _cl_device_id *hd_cl_device;
typedef struct _cl_context *hd_cl_context;
typedef struct _cl_command_queue *hd_cl_queue;
typedef struct _cl_mem *hd_cl_memory;
typedef struct _cl_program *hd_cl_program;
typedef struct _cl_kernel *hd_cl_kernel;
typedef struct _cl_event *hd_cl_event;

/* X(name without CL_, value) */
#define HD_OPENCL_CONSTANTS(X)                                                                                 \
    X(MEM_OBJECT_ALLOCATION_FAILURE, -4)                                                                       \
    X(OUT_OF_RESOURCES, -5)                                                                                    \
    X(OUT_OF_HOST_MEMORY, -6)                                                                                  \
    X(INVALID_BUFFER_SIZE, -61)                                                                                \
    X(DEVICE_TYPE_CPU, 2)                                                                                      \
    X(DEVICE_TYPE_GPU, 4)                                                                                      \
    X(DEVICE_TYPE, 0x1000)                                                                                     \
    X(DEVICE_MAX_COMPUTE_UNITS, 0x1002)                                                                        \
    X(DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)                                                                      \
    X(DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)                                                                       \
    X(DEVICE_SINGLE_FP_CONFIG, 0x101b)                                                                         \
    X(DEVICE_GLOBAL_MEM_SIZE, 0x101f)                                                                          \
    X(DEVICE_LOCAL_MEM_SIZE, 0x1023)                                                                           \
    X(DEVICE_NAME, 0x102b)                                                                                     \
    X(DEVICE_VERSION, 0x102f)                                                                                  \
    X(DEVICE_DOUBLE_FP_CONFIG, 0x1032)                                                                         \
    X(DEVICE_HOST_UNIFIED_MEMORY, 0x1035)                                                                      \
    X(FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 0x80)                                                                  \
    X(CONTEXT_PLATFORM, 0x1084)                                                                                \
    X(MEM_READ_WRITE, 1)                                                                                       \
    X(PROGRAM_BUILD_LOG, 0x1183)

#define HD_CL_WAIT_LIST uint32_t, const hd_cl_event *, hd_cl_event *

/* X(result, name without cl, parameters) */
#define HD_OPENCL_FUNCTIONS(X)                                                                                 \
    X(int, GetPlatformIDs, (uint32_t, hd_cl_platform *, uint32_t *))                                           \
    X(int, GetDeviceIDs, (hd_cl_platform, uint64_t, uint32_t, hd_cl_device *, uint32_t *))                     \
    X(int, GetDeviceInfo, (hd_cl_device, uint32_t, size_t, void *, size_t *))                                  \
    X(hd_cl_context, CreateContext,                                                                            \
      (const intptr_t *, uint32_t, const hd_cl_device *, void (*)(const char *, const void *, size_t, void *), \
       void *, int *))                                                                                         \
    X(int, ReleaseContext, (hd_cl_context))                                                                    \
    X(hd_cl_queue, CreateCommandQueue, (hd_cl_context, hd_cl_device, uint64_t, int *))                         \
    X(int, ReleaseCommandQueue, (hd_cl_queue))                                                                 \
    X(hd_cl_memory, CreateBuffer, (hd_cl_context, uint64_t, size_t, void *, int *))                            \
    X(int, ReleaseMemObject, (hd_cl_memory))                                                                   \
    X(int, EnqueueWriteBuffer,                                                                                 \
      (hd_cl_queue, hd_cl_memory, uint32_t, size_t, size_t, const void *, HD_CL_WAIT_LIST))                    \
    X(int, EnqueueReadBuffer, (hd_cl_queue, hd_cl_memory, uint32_t, size_t, size_t, void *, HD_CL_WAIT_LIST))  \
    X(int, EnqueueFillBuffer,                                                                                  \
      (hd_cl_queue, hd_cl_memory, const void *, size_t, size_t, size_t, HD_CL_WAIT_LIST))                      \
    X(hd_cl_program, CreateProgramWithSource, (hd_cl_context, uint32_t, const char **, const size_t *, int *)) \
    X(int, BuildProgram,                                                                                       \
      (hd_cl_program, uint32_t, const hd_cl_device *, const char *, void (*)(hd_cl_program, void *), void *))  \
    X(int, GetProgramBuildInfo, (hd_cl_program, hd_cl_device, uint32_t, size_t, void *, size_t *))             \
    X(int, ReleaseProgram, (hd_cl_program))                                                                    \
    X(hd_cl_kernel, CreateKernel, (hd_cl_program, const char *, int *))                                        \
    X(int, ReleaseKernel, (hd_cl_kernel))                                                                      \
    X(int, SetKernelArg, (hd_cl_kernel, uint32_t, size_t, const void *))                                       \
    X(int, EnqueueNDRangeKernel,                                                                               \
      (hd_cl_queue, hd_cl_kernel, uint32_t, const size_t *, const size_t *, const size_t *, HD_CL_WAIT_LIST))  \
    X(int, Finish, (hd_cl_queue))

#endif
