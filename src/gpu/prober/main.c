/* hardy-probe KIND LIBRARY: loads one vendor's library, and prints what it says for gpu/probe.c to read. */
#include <dlfcn.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "gpu/prober/prober.h"

static void *library;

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
    enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
    unsigned (*get_version)(int *) = function("cuDriverGetVersion");
    unsigned (*initialise)(unsigned) = function("cuInit");
    unsigned (*get_count)(int *) = function("cuDeviceGetCount");
    unsigned (*get_device)(int *, int) = function("cuDeviceGet");
    unsigned (*get_name)(char *, int, int) = function("cuDeviceGetName");
    unsigned (*get_attribute)(int *, unsigned, int) = function("cuDeviceGetAttribute");
    unsigned (*get_memory)(size_t *, int) = function("cuDeviceTotalMem_v2");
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
        get_attribute(&major, CAPABILITY_MAJOR, device);
        get_attribute(&minor, CAPABILITY_MINOR, device);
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

static void ask_opencl(void) {
    enum { TYPE = 0x1000, MEMORY = 0x101f, NAME = 0x102b, DOUBLES = 0x1032, TYPE_GPU = 4, MOST_PLATFORMS = 16 };
    int (*get_platforms)(unsigned, void **, unsigned *) = function("clGetPlatformIDs");
    int (*get_devices)(void *, uint64_t, unsigned, void **, unsigned *) = function("clGetDeviceIDs");
    int (*get_info)(void *, unsigned, size_t, void *, size_t *) = function("clGetDeviceInfo");
    void *platforms[MOST_PLATFORMS], *devices[HD_MOST_DEVICES];
    unsigned platform_count = 0, count;
    int status = get_platforms(MOST_PLATFORMS, platforms, &platform_count);
    record("status %d", status);
    for (unsigned p = 0; status == 0 && p < platform_count && p < MOST_PLATFORMS; p++) {
        if (get_devices(platforms[p], UINT32_MAX, HD_MOST_DEVICES, devices, &count) != 0)
            continue;
        for (unsigned i = 0; i < count && i < HD_MOST_DEVICES; i++) {
            char name[256] = "";
            uint64_t type = 0, bytes = 0, doubles = 0;
            get_info(devices[i], NAME, sizeof name, name, NULL);
            get_info(devices[i], TYPE, sizeof type, &type, NULL);
            get_info(devices[i], MEMORY, sizeof bytes, &bytes, NULL);
            get_info(devices[i], DOUBLES, sizeof doubles, &doubles, NULL);
            record_device(0, bytes, type & TYPE_GPU, doubles != 0, name, sizeof name);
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
                 {"convolution", try_convolution}};
    for (size_t i = 0; count == 3 && i < HD_COUNT(kinds); i++) {
        if (strcmp(arguments[1], kinds[i].name) != 0)
            continue;
        /* It must not outlive its parent, nor leave a core file or a cache behind. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        if (kinds[i].ask != try_convolution) /* which is part of a job, and may have much to compile */
            setenv("CUDA_CACHE_DISABLE", "1", 1);
        unsetenv("POCL_CACHE_DIR");
        library = dlopen(arguments[2], RTLD_LAZY | RTLD_LOCAL);
        if (!library)
            refuse();
        kinds[i].ask();
        record("end");
        _exit(0); /* the library's own clean-up may crash or hang */
    }
    fputs("usage: hardy-probe driver|runtime|cudnn|opencl|convolution LIBRARY\n"
          "Hardy runs this itself: try 'hardy doctor'.\n",
          stderr);
    return 2;
}
