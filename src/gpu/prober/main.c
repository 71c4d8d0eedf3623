/* hardy-probe KIND LIBRARY [DEVICE]: loads one vendor's library, and prints what it says for gpu/probe.c to
 * read. */
#include <dlfcn.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "gpu/cuda_api.h"
#include "gpu/opencl_api.h"
#include "gpu/prober/prober.h"

#define AS_CUDA_CONSTANT(name, value) name = (value),
#define AS_OPENCL_CONSTANT(name, value) CL_##name = (value),
enum { HD_CUDA_CONSTANTS(AS_CUDA_CONSTANT) HD_OPENCL_CONSTANTS(AS_OPENCL_CONSTANT) };

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define AS_CUDA_TYPE(name, parameters) typedef unsigned(*cu##name) parameters;
#define AS_OPENCL_TYPE(result, name, parameters) typedef result(*cl##name) parameters;
HD_CUDA_FUNCTIONS(AS_CUDA_TYPE)
HD_OPENCL_FUNCTIONS(AS_OPENCL_TYPE)
#define LOAD(variable, name) name variable = function(#name)
/* NOLINTEND(bugprone-macro-parentheses) */

static void *library;
static int cuda_ordinal;

/* Each record is flushed, so that what was learnt before a crash is kept. */
void record(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("\n" HD_PROBE_MARK, stdout);
    vprintf(format, arguments);
    putchar('\n');
    fflush(stdout);
    va_end(arguments);
}

static _Noreturn void refuse(void) {
    const char *reason = dlerror();
    record("unloadable %s", reason ? reason : "a function is null");
    _exit(0);
}

void *function(const char *name) {
    void *address = dlsym(library, name);
    if (!address)
        refuse();
    return address;
}

static void record_device(int arch, size_t bytes, bool is_gpu, bool has_doubles, char *name, size_t size) {
    name[size - 1] = '\0';
    name[strcspn(name, "\n")] = '\0';
    record("device %d %zu %d %d %s", arch, bytes, is_gpu, has_doubles, name);
}

static void ask_driver(void) {
    LOAD(get_version, cuDriverGetVersion);
    LOAD(initialise, cuInit);
    LOAD(get_count, cuDeviceGetCount);
    LOAD(get_device, cuDeviceGet);
    LOAD(get_name, cuDeviceGetName);
    LOAD(get_attribute, cuDeviceGetAttribute);
    LOAD(get_memory, cuDeviceTotalMem_v2);
    int version = 0, count = 0;
    if (get_version(&version) == 0)
        record("version %d %d", version, version);
    unsigned status = initialise(0);
    status = status ? status : get_count(&count);
    record("status %u", status);
    for (int i = 0, device; status == 0 && i < count && i < HD_MOST_DEVICES && get_device(&device, i) == 0;
         i++) {
        char name[128] = "";
        int major = 0, minor = 0;
        size_t bytes = 0;
        get_name(name, sizeof name, device);
        get_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
        get_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
        get_memory(&bytes, device);
        record_device(major * 10 + minor, bytes, true, major * 10 + minor >= 13, name, sizeof name);
    }
}

static void ask_runtime(void) {
    unsigned (*get_version)(int *) = function("cudaRuntimeGetVersion");
    int version = 0;
    if (get_version(&version) == 0)
        record("version %d %d", version, version);
}

static void ask_cudnn(void) {
    size_t (*get_version)(void) = dlsym(library, "cudnnGetVersion");            /* since cuDNN 2 */
    size_t (*get_cuda_version)(void) = dlsym(library, "cudnnGetCudartVersion"); /* since cuDNN 6 */
    if (get_version)
        record("version %zu %zu", get_version(), get_cuda_version ? get_cuda_version() : 0);
}

static void ask_to_convolve(void) {
    try_convolution(cuda_ordinal);
}

static void ask_opencl(void) {
    enum { MOST_PLATFORMS = 16 };
    LOAD(get_platforms, clGetPlatformIDs);
    LOAD(get_devices, clGetDeviceIDs);
    LOAD(get_info, clGetDeviceInfo);
    hd_cl_platform platforms[MOST_PLATFORMS];
    hd_cl_device devices[HD_MOST_DEVICES];
    unsigned platform_count = 0, count;
    int status = get_platforms(MOST_PLATFORMS, platforms, &platform_count);
    record("status %d", status);
    for (unsigned p = 0; status == 0 && p < platform_count && p < MOST_PLATFORMS; p++) {
        if (get_devices(platforms[p], UINT32_MAX, HD_MOST_DEVICES, devices, &count) != 0)
            continue;
        for (unsigned i = 0; i < count && i < HD_MOST_DEVICES; i++) {
            char name[256] = "";
            uint64_t type = 0, bytes = 0, doubles = 0;
            get_info(devices[i], CL_DEVICE_NAME, sizeof name, name, NULL);
            get_info(devices[i], CL_DEVICE_TYPE, sizeof type, &type, NULL);
            get_info(devices[i], CL_DEVICE_GLOBAL_MEM_SIZE, sizeof bytes, &bytes, NULL);
            get_info(devices[i], CL_DEVICE_DOUBLE_FP_CONFIG, sizeof doubles, &doubles, NULL);
            bool is_gpu = (type & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU)) == CL_DEVICE_TYPE_GPU;
            record_device(0, bytes, is_gpu, doubles != 0, name, sizeof name);
        }
    }
}

int main(int count, char *arguments[]) {
    static const struct {
        const char *name;
        void (*ask)(void);
    } kinds[] = {{"driver", ask_driver},
                 {"runtime", ask_runtime},
                 {"cudnn", ask_cudnn},
                 {"opencl", ask_opencl},
                 {"convolution", ask_to_convolve}};
    for (size_t i = 0; (count == 3 || count == 4) && i < HD_COUNT(kinds); i++) {
        if (strcmp(arguments[1], kinds[i].name) != 0)
            continue;
        /* It must not outlive its parent, nor leave a core file or a cache behind. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        if (kinds[i].ask != ask_to_convolve) /* which is part of a job, and may have much to compile */
            setenv("CUDA_CACHE_DISABLE", "1", 1);
        unsetenv("POCL_CACHE_DIR");
        library = dlopen(arguments[2], RTLD_LAZY | RTLD_LOCAL);
        if (!library)
            refuse();
        cuda_ordinal = count == 4 ? (int)strtol(arguments[3], NULL, 10) : 0;
        kinds[i].ask();
        record("end");
        _exit(0); /* the library's own clean-up may crash or hang */
    }
    fputs("usage: hardy-probe driver|runtime|cudnn|opencl|convolution LIBRARY [DEVICE]\n"
          "Hardy runs this itself: try 'hardy doctor'.\n",
          stderr);
    return 2;
}
