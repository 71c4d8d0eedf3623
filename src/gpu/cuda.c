/* NVIDIA's GPUs, through libcuda.so.1 alone. All work goes to the default stream of the device's primary
 * context, which is where cuDNN puts its own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "gpu/cuda_api.h"
#include "gpu/driver.h"
#include "gpu/library.h"
#include "gpu/probe.h"

#define AS_CONSTANT(name, value) name = (value),
enum { HD_CUDA_CONSTANTS(AS_CONSTANT) };
enum { MOST_DEVICES = 64, STAGED_BYTES = 32 * 1024 };
/* The driver cannot give all that it counts as free, and needs some for each program that it loads. */
enum { RESERVE_PARTS = 64 };

typedef struct cuda {
    hd_driver driver;
    struct {
#define AS_FIELD(name, parameters) unsigned(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
        HD_CUDA_FUNCTIONS(AS_FIELD)
    } cu;
    int device;
    hd_cu_context context;
    char staged[STAGED_BYTES];
} cuda;

static const char *usual_cause(unsigned code) {
    switch (code) {
    case CUDA_ERROR_STUB_LIBRARY:
        return HD_CUDA_LIBRARY
            " is the toolkit's stub and not a driver; take the stubs folder off the library path";
    case CUDA_ERROR_NO_DEVICE:
        return "NVIDIA's driver sees no GPU; check CUDA_VISIBLE_DEVICES, or give the container one";
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
        return "the GPU is reserved by another process; choose another with CUDA_VISIBLE_DEVICES";
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
        return "NVIDIA's driver lacks its PTX compiler; install libnvidia-ptxjitcompiler of the same version";
    case CUDA_ERROR_JIT_COMPILATION_DISABLED:
        return "NVIDIA's driver is told not to compile PTX; unset CUDA_DISABLE_PTX_JIT";
    case CUDA_ERROR_SYSTEM_NOT_READY:
        return "NVIDIA's driver is not ready; start nvidia-fabricmanager";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
        return HD_CUDA_LIBRARY
            " does not match NVIDIA's kernel module; restart the machine, or run 'hardy doctor'";
    default:
        return NULL;
    }
}

static hd_status check(const cuda *self, unsigned code, const char *work, hd_error **err) {
    if (code == 0)
        return HD_OK;
    const char *text = usual_cause(code);
    if (text)
        return hd_fail(err, HD_E_DEVICE, "%s", text);
    if (code == CUDA_ERROR_OUT_OF_MEMORY)
        return hd_fail(err, HD_E_MEMORY, "the GPU has too little memory to %s; see what else is using it",
                       work);
    self->cu.GetErrorString(code, &text);
    return hd_fail(err, HD_E_DEVICE, "CUDA failed to %s: %s (error %u)", work, text ? text : "unknown", code);
}

/* The context belongs to the thread, where another library may have changed it since the last call. */
static hd_status make_current(hd_driver *driver, hd_error **err) {
    cuda *self = (cuda *)driver;
    return check(self, self->cu.CtxSetCurrent(self->context), "enter its context", err);
}

static hd_cu_address address_of(hd_gpu_place place) {
    return place.memory + (uint64_t)place.offset;
}

static hd_status allocate(hd_driver *driver, size_t bytes, uint64_t *memory, hd_error **err) {
    cuda *self = (cuda *)driver;
    HD_TRY(make_current(driver, err));
    hd_cu_address address = 0;
    unsigned code = self->cu.MemAlloc_v2(&address, bytes);
    *memory = address;
    return code == CUDA_ERROR_OUT_OF_MEMORY ? HD_E_MEMORY : check(self, code, "allocate memory", err);
}

static hd_status wait_for_queue(hd_driver *driver, hd_error **err) {
    cuda *self = (cuda *)driver;
    HD_TRY(make_current(driver, err));
    return check(self, self->cu.CtxSynchronize(), "finish its work", err);
}

/* cuMemFree is not promised to wait for the kernels that use the block. */
static void release(hd_driver *driver, uint64_t memory) {
    wait_for_queue(driver, NULL);
    ((cuda *)driver)->cu.MemFree_v2(memory);
}

static int64_t room(hd_driver *driver) {
    size_t spare = 0, total = 0;
    if (make_current(driver, NULL) != HD_OK || ((cuda *)driver)->cu.MemGetInfo_v2(&spare, &total) != 0)
        return 0;
    return (int64_t)spare - (int64_t)(total / RESERVE_PARTS);
}

/* A plain copy first waits for the queue, which would leave the GPU idle behind each small table. A queued copy
 * does not, and is done with its source on return unless that is pinned. The caller's memory might be. */
static hd_status upload(hd_driver *driver, hd_gpu_place to, const void *from, size_t bytes, hd_error **err) {
    cuda *self = (cuda *)driver;
    HD_TRY(make_current(driver, err));
    unsigned code =
        bytes <= sizeof self->staged
            ? self->cu.MemcpyHtoDAsync_v2(address_of(to), memcpy(self->staged, from, bytes), bytes, NULL)
            : self->cu.MemcpyHtoD_v2(address_of(to), from, bytes);
    return check(self, code, "copy to the GPU", err);
}

static hd_status download(hd_driver *driver, void *to, hd_gpu_place from, size_t bytes, hd_error **err) {
    cuda *self = (cuda *)driver;
    HD_TRY(make_current(driver, err));
    return check(self, self->cu.MemcpyDtoH_v2(to, address_of(from), bytes), "copy from the GPU", err);
}

static hd_status zero(hd_driver *driver, hd_gpu_place to, size_t bytes, hd_error **err) {
    cuda *self = (cuda *)driver;
    HD_TRY(make_current(driver, err));
    return check(self, self->cu.MemsetD8_v2(address_of(to), 0, bytes), "clear memory", err);
}

static hd_status load(hd_driver *driver, const hd_gpu_program *program, void **module, hd_error **err) {
    cuda *self = (cuda *)driver;
    if (!program->ptx)
        return hd_fail(err, HD_E_DEVICE, "its PTX was out of date when Hardy was built; run 'make ptx'");
    HD_TRY(make_current(driver, err));
    char log[1024] = "";
    unsigned options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(sizeof log - 1)}; /* NOLINT(performance-no-int-to-ptr) */
    hd_cu_module loaded = NULL;
    unsigned code = self->cu.ModuleLoadDataEx(&loaded, program->ptx, HD_COUNT(options), options, values);
    if (code == 0)
        *module = loaded;
    if (code != 0 && *log && !usual_cause(code))
        return hd_fail(err, HD_E_DEVICE, "NVIDIA's driver cannot compile it: %.*s (error %u)",
                       (int)strcspn(log, "\n"), log, code);
    return check(self, code, "compile it", err);
}

static void unload(hd_driver *driver, void *module) {
    if (make_current(driver, NULL) == HD_OK)
        ((cuda *)driver)->cu.ModuleUnload(module);
}

static hd_status find(hd_driver *driver, void *module, const char *name, void **function, hd_error **err) {
    cuda *self = (cuda *)driver;
    HD_TRY(make_current(driver, err));
    hd_cu_function found = NULL;
    unsigned code = self->cu.ModuleGetFunction(&found, module, name);
    *function = found;
    return check(self, code, "find it", err);
}

static hd_status launch(hd_driver *driver, void *function, hd_gpu_grid grid, const hd_gpu_params *params,
                        hd_error **err) {
    cuda *self = (cuda *)driver;
    HD_TRY(make_current(driver, err));
    unsigned code = self->cu.LaunchKernel(function, (unsigned)grid.x, (unsigned)grid.y, (unsigned)grid.z,
                                          (unsigned)grid.threads, 1, 1, 0, NULL, (void **)params->values, NULL);
    return check(self, code, "launch it", err);
}

static void close_driver(hd_driver *driver) {
    cuda *self = (cuda *)driver;
    if (self->context)
        self->cu.DevicePrimaryCtxRelease_v2(self->device);
    hd_free(self);
}

/* An old driver lacks some functions, and its version explains that better than their names do. */
static hd_status start_driver(cuda *self, hd_error **err) {
#define AS_NAME(name, parameters) "cu" #name,
    static const char *const names[] = {HD_CUDA_FUNCTIONS(AS_NAME)};
    HD_TRY(hd_load_library(HD_CUDA_LIBRARY, names, 1, &self->cu, err));
    int version = 0;
    if (self->cu.DriverGetVersion(&version) == 0 && version > 0 && version < HD_OLDEST_CUDA)
        return hd_fail(err, HD_E_DEVICE,
                       "NVIDIA's driver is too old: it is for CUDA %d.%d; install release 450 or later",
                       version / 1000, version % 1000 / 10);
    HD_TRY(hd_load_library(HD_CUDA_LIBRARY, names, HD_COUNT(names), &self->cu, err));
    return check(self, self->cu.Init(0), "start", err);
}

static int attribute_of(const cuda *self, unsigned attribute, int device) {
    int value = 0;
    return self->cu.DeviceGetAttribute(&value, attribute, device) == 0 ? value : 0;
}

static int arch_of(const cuda *self, int device) {
    return attribute_of(self, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device) * 10 +
           attribute_of(self, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

/* This process's place among those that mpirun or srun started on this machine. */
static unsigned long local_rank(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"};
    for (size_t i = 0; i < HD_COUNT(names); i++) {
        const char *rank = getenv(names[i]);
        if (rank)
            return strtoul(rank, NULL, 10);
    }
    return 0;
}

/* The driver lists the fastest first. */
static hd_status choose_device(cuda *self, hd_gpu *gpu, hd_error **err) {
    int count = 0, usable[MOST_DEVICES], usable_count = 0;
    HD_TRY(check(self, self->cu.DeviceGetCount(&count), "count the GPUs", err));
    if (count <= 0)
        return hd_fail(err, HD_E_DEVICE, "%s", usual_cause(CUDA_ERROR_NO_DEVICE));
    for (int i = 0; i < count && i < MOST_DEVICES; i++) {
        HD_TRY(check(self, self->cu.DeviceGet(&self->device, i), "find the GPU", err));
        if (arch_of(self, self->device) >= HD_OLDEST_ARCH)
            usable[usable_count++] = i;
    }
    gpu->ordinal = usable_count > 0 ? usable[local_rank() % (unsigned long)usable_count] : 0;
    HD_TRY(check(self, self->cu.DeviceGet(&self->device, gpu->ordinal), "find the GPU", err));
    HD_TRY(check(self, self->cu.DeviceGetName(gpu->name, sizeof gpu->name - 1, self->device), "name the GPU",
                 err));
    gpu->arch = arch_of(self, self->device);
    if (usable_count == 0)
        return hd_fail(err, HD_E_DEVICE,
                       "%s is too old: its compute capability is %d.%d, and CUDA kernels need 5.0", gpu->name,
                       gpu->arch / 10, gpu->arch % 10);
    return HD_OK;
}

static hd_status start(cuda *self, hd_gpu *gpu, hd_error **err) {
    HD_TRY(start_driver(self, err));
    HD_TRY(choose_device(self, gpu, err));
    size_t bytes = 0;
    HD_TRY(check(self, self->cu.DeviceTotalMem_v2(&bytes, self->device), "measure its memory", err));
    gpu->memory_bytes = (int64_t)bytes;
    gpu->compute_units =
        (int)hd_max(attribute_of(self, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, self->device), 1);
    gpu->is_gpu = gpu->has_doubles = true;
    hd_cu_context context = NULL;
    HD_TRY(check(self, self->cu.DevicePrimaryCtxRetain(&context, self->device), "make a context", err));
    self->context = context;
    return HD_OK;
}

hd_status hd_cuda_open(hd_gpu *gpu, hd_driver **out, hd_error **err) {
    cuda *self = hd_alloc(sizeof *self);
    if (!self)
        return hd_fail_memory(err);
    self->driver = (hd_driver){allocate, release, room, upload, download,       zero,         load,
                               unload,   find,    NULL, launch, wait_for_queue, close_driver, make_current};
    hd_status status = start(self, gpu, err);
    if (status == HD_OK)
        *out = &self->driver;
    else
        close_driver(&self->driver);
    return status;
}
