/* Any OpenCL 1.2 device, through the system's libOpenCL.so.1. */
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "gpu/driver.h"
#include "gpu/library.h"
#include "gpu/opencl_api.h"

#define AS_CONSTANT(name, value) CL_##name = (value),
enum { HD_OPENCL_CONSTANTS(AS_CONSTANT) MOST_FOUND = 32 };

typedef struct opencl {
    hd_driver driver;
    struct {
#define AS_FIELD(result, name, parameters) result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
        HD_OPENCL_FUNCTIONS(AS_FIELD)
    } cl;
    hd_cl_platform platform;
    hd_cl_device device;
    hd_cl_context context;
    hd_cl_queue queue;
    uint64_t largest_buffer;
} opencl;

static bool is_out_of_memory(int code) {
    return code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY;
}

static hd_status check(int code, const char *work, hd_error **err) {
    if (code == 0)
        return HD_OK;
    if (is_out_of_memory(code))
        return hd_fail(err, HD_E_MEMORY, "the OpenCL device has too little memory to %s; try a smaller batch",
                       work);
    return hd_fail(err, HD_E_DEVICE, "OpenCL failed to %s, with error %d", work, code);
}

static hd_cl_memory buffer_of(uint64_t memory) {
    return (hd_cl_memory)(uintptr_t)memory; /* NOLINT(performance-no-int-to-ptr) */
}

static hd_status zero(hd_driver *driver, hd_gpu_place to, size_t bytes, hd_error **err) {
    opencl *self = (opencl *)driver;
    static const uint32_t pattern = 0;
    size_t width = (bytes | (size_t)to.offset) % sizeof pattern ? 1 : sizeof pattern;
    return check(self->cl.EnqueueFillBuffer(self->queue, buffer_of(to.memory), &pattern, width,
                                            (size_t)to.offset, bytes, 0, NULL, NULL),
                 "clear memory", err);
}

static hd_status allocate(hd_driver *driver, size_t bytes, uint64_t *memory, hd_error **err) {
    opencl *self = (opencl *)driver;
    if (bytes > self->largest_buffer)
        return HD_E_MEMORY;
    int code = 0;
    hd_cl_memory buffer = self->cl.CreateBuffer(self->context, CL_MEM_READ_WRITE, bytes, NULL, &code);
    /* Drivers find the room only at a buffer's first use. */
    static const uint32_t word = 0;
    if (code == 0)
        code =
            self->cl.EnqueueFillBuffer(self->queue, buffer, &word, sizeof word, 0, sizeof word, 0, NULL, NULL);
    if (code != 0 && buffer)
        self->cl.ReleaseMemObject(buffer);
    if (is_out_of_memory(code) || code == CL_OUT_OF_RESOURCES || code == CL_INVALID_BUFFER_SIZE)
        return HD_E_MEMORY;
    *memory = (uintptr_t)buffer;
    return check(code, "allocate memory", err);
}

static void release(hd_driver *driver, uint64_t memory) {
    ((opencl *)driver)->cl.ReleaseMemObject(buffer_of(memory));
}

static int64_t room(hd_driver *driver) {
    return (int64_t)((opencl *)driver)->largest_buffer;
}

static hd_status upload(hd_driver *driver, hd_gpu_place to, const void *from, size_t bytes, hd_error **err) {
    opencl *self = (opencl *)driver;
    return check(self->cl.EnqueueWriteBuffer(self->queue, buffer_of(to.memory), true, (size_t)to.offset, bytes,
                                             from, 0, NULL, NULL),
                 "copy to the device", err);
}

static hd_status download(hd_driver *driver, void *to, hd_gpu_place from, size_t bytes, hd_error **err) {
    opencl *self = (opencl *)driver;
    return check(self->cl.EnqueueReadBuffer(self->queue, buffer_of(from.memory), true, (size_t)from.offset,
                                            bytes, to, 0, NULL, NULL),
                 "copy from the device", err);
}

/* A property that is a number of at most 64 bits, or 0. */
static uint64_t number_of(const opencl *self, hd_cl_device device, uint32_t property) {
    union {
        uint64_t wide;
        uint32_t narrow;
    } value = {0};
    size_t size = 0;
    if (self->cl.GetDeviceInfo(device, property, sizeof value, &value, &size) != 0)
        return 0;
    return size == sizeof value.narrow ? value.narrow : value.wide;
}

static hd_status explain_build(opencl *self, hd_cl_program program, int code, hd_error **err) {
    size_t size = 0;
    self->cl.GetProgramBuildInfo(program, self->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = hd_alloc(size + 1);
    if (!log)
        return hd_fail_memory(err);
    self->cl.GetProgramBuildInfo(program, self->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    const char *first = strstr(log, "error");
    first = first ? first : log + strspn(log, "\n");
    hd_error_set(err, "OpenCL's compiler refused it, with error %d: %.*s", code,
                 (int)hd_min((int64_t)strcspn(first, "\n"), 300), first);
    hd_free(log);
    return HD_E_DEVICE;
}

static hd_status load(hd_driver *driver, const hd_gpu_program *source, void **module, hd_error **err) {
    opencl *self = (opencl *)driver;
    int code = 0;
    const char *text = source->source;
    hd_cl_program program = self->cl.CreateProgramWithSource(self->context, 1, &text, NULL, &code);
    HD_TRY(check(code, "take its text", err));
    bool exact =
        number_of(self, self->device, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    const char *options =
        exact ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt" : "-cl-std=CL1.2 -w";
    code = self->cl.BuildProgram(program, 1, &self->device, options, NULL, NULL);
    if (code == 0) {
        *module = program;
        return HD_OK;
    }
    hd_status status = explain_build(self, program, code, err);
    self->cl.ReleaseProgram(program);
    return status;
}

static void unload(hd_driver *driver, void *module) {
    ((opencl *)driver)->cl.ReleaseProgram(module);
}

static hd_status find(hd_driver *driver, void *module, const char *name, void **function, hd_error **err) {
    int code = 0;
    *function = ((opencl *)driver)->cl.CreateKernel(module, name, &code);
    return check(code, "find it", err);
}

static void forget(hd_driver *driver, void *function) {
    ((opencl *)driver)->cl.ReleaseKernel(function);
}

static hd_status launch(hd_driver *driver, void *function, hd_gpu_grid grid, const hd_gpu_params *params,
                        hd_error **err) {
    opencl *self = (opencl *)driver;
    for (size_t i = 0; i < params->count; i++)
        HD_TRY(check(self->cl.SetKernelArg(function, (uint32_t)i, params->sizes[i], params->values[i]),
                     "take an argument", err));
    const size_t block[] = {(size_t)grid.threads, 1, 1};
    const size_t all[] = {(size_t)grid.x * block[0], (size_t)grid.y, (size_t)grid.z};
    return check(self->cl.EnqueueNDRangeKernel(self->queue, function, 3, NULL, all, block, 0, NULL, NULL),
                 "launch it", err);
}

static hd_status wait_for_queue(hd_driver *driver, hd_error **err) {
    opencl *self = (opencl *)driver;
    return check(self->cl.Finish(self->queue), "finish its work", err);
}

static void close_driver(hd_driver *driver) {
    opencl *self = (opencl *)driver;
    if (self->queue)
        self->cl.ReleaseCommandQueue(self->queue);
    if (self->context)
        self->cl.ReleaseContext(self->context);
    hd_free(self);
}

/* A simulator claims to be of every type. */
static bool is_gpu(const opencl *self, hd_cl_device device) {
    return (number_of(self, device, CL_DEVICE_TYPE) & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU)) ==
           CL_DEVICE_TYPE_GPU;
}

/* 0 for a device that cannot run the kernels. A card of its own beats a GPU in the processor, which beats a
 * CPU. */
static int merit_of(const opencl *self, hd_cl_device device) {
    char version[256] = "";
    self->cl.GetDeviceInfo(device, CL_DEVICE_VERSION, sizeof version - 1, version, NULL);
    if (strncmp(version, "OpenCL 1.2", strlen("OpenCL 1.2")) < 0 ||
        number_of(self, device, CL_DEVICE_MAX_WORK_GROUP_SIZE) < HD_GPU_MOST_THREADS ||
        number_of(self, device, CL_DEVICE_LOCAL_MEM_SIZE) < HD_GPU_MOST_SHARED_BYTES)
        return 0;
    if (!is_gpu(self, device))
        return 1;
    return number_of(self, device, CL_DEVICE_HOST_UNIFIED_MEMORY) ? 2 : 3;
}

static hd_status choose_device(opencl *self, hd_error **err) {
    hd_cl_platform platforms[MOST_FOUND];
    hd_cl_device devices[MOST_FOUND];
    uint32_t platform_count = 0, count, seen = 0;
    if (self->cl.GetPlatformIDs(MOST_FOUND, platforms, &platform_count) != 0 || platform_count == 0)
        return hd_fail(err, HD_E_DEVICE,
                       "OpenCL has no driver; install your GPU's, or pocl-opencl-icd for the CPU");
    int best = 0;
    for (uint32_t p = 0; p < platform_count && p < MOST_FOUND; p++) {
        if (self->cl.GetDeviceIDs(platforms[p], UINT32_MAX, MOST_FOUND, devices, &count) != 0)
            continue;
        for (uint32_t i = 0; i < count && i < MOST_FOUND; i++, seen++) {
            int merit = merit_of(self, devices[i]);
            if (merit > best) {
                best = merit;
                self->platform = platforms[p];
                self->device = devices[i];
            }
        }
    }
    if (best > 0)
        return HD_OK;
    if (seen == 0)
        return hd_fail(err, HD_E_DEVICE, "OpenCL's drivers see no device");
    return hd_fail(err, HD_E_DEVICE, "no device has OpenCL 1.2, %d threads a block and %d KiB of local memory",
                   HD_GPU_MOST_THREADS, HD_GPU_MOST_SHARED_BYTES / 1024);
}

static hd_status start(opencl *self, hd_gpu *gpu, hd_error **err) {
#define AS_NAME(result, name, parameters) "cl" #name,
    static const char *const names[] = {HD_OPENCL_FUNCTIONS(AS_NAME)};
    HD_TRY(hd_load_library(HD_OPENCL_LIBRARY, names, HD_COUNT(names), &self->cl, err));
    HD_TRY(choose_device(self, err));
    char name[1024] = "";
    self->cl.GetDeviceInfo(self->device, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    snprintf(gpu->name, sizeof gpu->name, "%.127s", name);
    gpu->is_gpu = is_gpu(self, self->device);
    gpu->has_doubles = number_of(self, self->device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0;
    gpu->compute_units = (int)number_of(self, self->device, CL_DEVICE_MAX_COMPUTE_UNITS);
    gpu->memory_bytes = (int64_t)number_of(self, self->device, CL_DEVICE_GLOBAL_MEM_SIZE);
    self->largest_buffer = number_of(self, self->device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    int code = 0;
    const intptr_t properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)self->platform, 0};
    self->context = self->cl.CreateContext(properties, 1, &self->device, NULL, NULL, &code);
    HD_TRY(check(code, "make a context", err));
    self->queue = self->cl.CreateCommandQueue(self->context, self->device, 0, &code);
    return check(code, "make a queue", err);
}

hd_status hd_opencl_open(hd_gpu *gpu, hd_driver **out, hd_error **err) {
    opencl *self = hd_alloc(sizeof *self);
    if (!self)
        return hd_fail_memory(err);
    self->driver = (hd_driver){allocate, release, room,   upload, download,       zero,         load,
                               unload,   find,    forget, launch, wait_for_queue, close_driver, NULL};
    hd_status status = start(self, gpu, err);
    if (status == HD_OK)
        *out = &self->driver;
    else
        close_driver(&self->driver);
    return status;
}
