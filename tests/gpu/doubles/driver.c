/* A libcuda.so.1 for tests, which runs the PTX that it is given. As with the real one, a thread needs a current
 * context, a kernel's fault comes back from later calls and ruins the context, and a forked child gets nothing.
 *
 * Settings: driver=VERSION, arch=NN, devices=N, memory=BYTES, init=CODE, jit=CODE, units=N, crash, and
 * wrong[=BYTES], which spoils each download of that size or more, and refuse=BYTES, which fails it. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "gpu/cuda_api.h"
#include "ptx.h"
#include "settings.h"

#define AS_PROTOTYPE(name, parameters) __attribute__((visibility("default"))) unsigned cu##name parameters;
HD_CUDA_FUNCTIONS(AS_PROTOTYPE)
#define AS_CONSTANT(name, value) name = (value),
enum {
    HD_CUDA_CONSTANTS(AS_CONSTANT) INVALID_VALUE = 1,
    NOT_INITIALIZED = 3,
    INVALID_PTX = 218,
    INVALID_CONTEXT = 201,
    NOT_FOUND = 500,
    ILLEGAL_ADDRESS = 700
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t started_by;
static int retains;
static size_t used_bytes;
static bool is_ruined;
static _Thread_local hd_cu_context current;

static unsigned driver_status(void) {
    return started_by == getpid() ? 0 : NOT_INITIALIZED;
}

static unsigned enter(void) {
    pthread_mutex_lock(&lock);
    return driver_status()        ? NOT_INITIALIZED
           : !current || !retains ? INVALID_CONTEXT
           : is_ruined            ? ILLEGAL_ADDRESS
                                  : 0;
}

static unsigned leave(unsigned code) {
    pthread_mutex_unlock(&lock);
    return code;
}

#define IN_CONTEXT(call)                                                                                       \
    unsigned refusal = enter();                                                                                \
    return leave(refusal ? refusal : (call))

static size_t total_bytes(void) {
    return (size_t)setting("memory", 4L << 30);
}

unsigned cuDriverGetVersion(int *version) {
    *version = (int)setting("driver", 12040);
    return 0;
}

unsigned cuInit(unsigned flags) {
    if (setting("crash", 0))
        raise(SIGSEGV);
    unsigned code = flags ? INVALID_VALUE : (unsigned)setting("init", 0);
    if (code == 0 && !started_by)
        started_by = getpid();
    return code ? code : driver_status();
}

unsigned cuGetErrorString(unsigned code, const char **text) {
    *text = code == ILLEGAL_ADDRESS ? fault_text : NULL;
    return *text ? 0 : INVALID_VALUE;
}

unsigned cuDeviceGetCount(int *count) {
    *count = (int)setting("devices", 1);
    return driver_status();
}

unsigned cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return driver_status();
}

unsigned cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, (size_t)size, "PTX interpreter %d", device);
    return driver_status();
}

unsigned cuDeviceGetAttribute(int *value, unsigned attribute, int device) {
    (void)device;
    int arch = (int)setting("arch", 90);
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? arch / 10
             : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? arch % 10
                                                                         : (int)setting("units", 2);
    return driver_status();
}

unsigned cuDeviceTotalMem_v2(size_t *bytes, int device) {
    (void)device;
    *bytes = total_bytes();
    return driver_status();
}

unsigned cuDevicePrimaryCtxRetain(hd_cu_context *context, int device) {
    if (device == setting("reserved", -1))
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    pthread_mutex_lock(&lock);
    *context = (hd_cu_context)&retains;
    retains++;
    return leave(driver_status());
}

unsigned cuDevicePrimaryCtxRelease_v2(int device) {
    (void)device;
    pthread_mutex_lock(&lock);
    if (--retains == 0) {
        if (used_bytes > 0 && !is_ruined) {
            fprintf(stderr, "the driver's double: %zu bytes were never freed\n", used_bytes);
            abort();
        }
        used_bytes = 0;
        is_ruined = false;
    }
    return leave(driver_status());
}

unsigned cuCtxSetCurrent(hd_cu_context context) {
    current = context;
    return driver_status();
}

unsigned cuCtxSynchronize(void) {
    IN_CONTEXT(0);
}

static unsigned allocate(hd_cu_address *address, size_t bytes) {
    if (bytes == 0 || used_bytes + bytes > total_bytes())
        return bytes ? CUDA_ERROR_OUT_OF_MEMORY : INVALID_VALUE;
    used_bytes += bytes;
    *address = create_region(GLOBAL, bytes, 256);
    return 0;
}

unsigned cuMemAlloc_v2(hd_cu_address *address, size_t bytes) {
    IN_CONTEXT(allocate(address, bytes));
}

static unsigned release(hd_cu_address address) {
    used_bytes -= region_size(address);
    return destroy_region(address) ? 0 : INVALID_VALUE;
}

unsigned cuMemFree_v2(hd_cu_address address) {
    IN_CONTEXT(release(address));
}

unsigned cuMemGetInfo_v2(size_t *spare, size_t *total) {
    IN_CONTEXT((*total = total_bytes(), *spare = *total - used_bytes, 0));
}

static unsigned copy(char *to, const char *from, size_t bytes) {
    if (!to || !from || (to < from + bytes && from < to + bytes))
        return INVALID_VALUE;
    memcpy(to, from, bytes);
    return 0;
}

unsigned cuMemcpyHtoD_v2(hd_cu_address to, const void *from, size_t bytes) {
    IN_CONTEXT(copy(region_bytes(to, bytes), from, bytes));
}

unsigned cuMemcpyHtoDAsync_v2(hd_cu_address to, const void *from, size_t bytes, hd_cu_stream stream) {
    return stream ? INVALID_VALUE : cuMemcpyHtoD_v2(to, from, bytes);
}

unsigned cuMemcpyDtoH_v2(void *to, hd_cu_address from, size_t bytes) {
    unsigned refusal = enter(), code = refusal ? refusal : copy(to, region_bytes(from, bytes), bytes);
    if (code == 0 && bytes >= sizeof(float) && (long)bytes >= setting("wrong", INT32_MAX))
        ((unsigned char *)to)[2] ^= 0x40;
    if (code == 0 && (long)bytes >= setting("refuse", INT32_MAX))
        code = INVALID_VALUE;
    return leave(code);
}

unsigned cuMemsetD8_v2(hd_cu_address to, unsigned char value, size_t bytes) {
    IN_CONTEXT(region_bytes(to, bytes) && memset(region_bytes(to, bytes), value, bytes) ? 0 : INVALID_VALUE);
}

static unsigned load(hd_cu_module *out, const char *text, char *log, size_t log_size) {
    module *m = zeroed(sizeof *m);
    m->text = memcpy(zeroed(strlen(text)), text, strlen(text));
    *fault_text = '\0';
    unsigned code = parse_module(m) ? (unsigned)setting("jit", 0) : INVALID_PTX;
    if (code == INVALID_PTX)
        snprintf(log, log_size, "ptxas fatal: %s\nmore of the log\n",
                 *fault_text ? fault_text : "as was asked");
    if (code == 0)
        *out = (hd_cu_module)m;
    else
        destroy_module(m);
    return code;
}

unsigned cuModuleLoadDataEx(hd_cu_module *out, const void *text, unsigned count, unsigned *options,
                            void **values) {
    bool has_log =
        count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER && options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES;
    IN_CONTEXT(has_log ? load(out, text, values[0], (size_t)values[1]) : INVALID_VALUE);
}

static unsigned find(hd_cu_function *out, const module *m, const char *name) {
    kernel *k = m->kernels;
    while (k && strcmp(k->name, name) != 0)
        k = k->next;
    *fault_text = '\0';
    *out = (hd_cu_function)k;
    is_ruined = k && !k->register_count && !parse_kernel(k);
    return !k ? NOT_FOUND : is_ruined ? ILLEGAL_ADDRESS : 0;
}

unsigned cuModuleGetFunction(hd_cu_function *out, hd_cu_module m, const char *name) {
    IN_CONTEXT(find(out, (module *)m, name));
}

unsigned cuModuleUnload(hd_cu_module m) {
    unsigned code = enter();
    destroy_module((module *)m);
    return leave(code);
}

static unsigned launch(const kernel *k, const unsigned blocks[3], unsigned threads, void **params) {
    if (threads == 0 || threads > (unsigned)k->most_threads || threads > MOST_THREADS || !params)
        return INVALID_VALUE;
    if (blocks[0] - 1 >= INT32_MAX || blocks[1] - 1 >= UINT16_MAX || blocks[2] - 1 >= UINT16_MAX)
        return INVALID_VALUE;
    *fault_text = '\0';
    is_ruined = !run_kernel(k, blocks, threads, params);
    size_t used = strlen(fault_text);
    if (is_ruined)
        snprintf(fault_text + used, sizeof fault_text - used, " of %s", k->name);
    return 0;
}

unsigned cuLaunchKernel(hd_cu_function k, unsigned x, unsigned y, unsigned z, unsigned threads_x,
                        unsigned threads_y, unsigned threads_z, unsigned shared_bytes, hd_cu_stream stream,
                        void **params, void **extra) {
    bool is_plain = threads_y == 1 && threads_z == 1 && shared_bytes == 0 && !stream && !extra;
    IN_CONTEXT(is_plain ? launch((kernel *)k, (const unsigned[]){x, y, z}, threads_x, params) : INVALID_VALUE);
}
