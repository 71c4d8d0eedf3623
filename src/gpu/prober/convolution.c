/* Makes cuDNN load all that Hardy will need of it, by running each pass of one convolution. */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "gpu/cuda_api.h"
#include "gpu/cudnn/calls.h"
#include "gpu/library.h"
#include "gpu/prober/prober.h"

enum {
    CHANNELS = 16,
    SIDE = 16,
    PART_BYTES = CHANNELS * SIDE * SIDE * sizeof(float),
    MOST_WORKSPACE = 64 << 20
};

static struct {
#define AS_FIELD(name, parameters) unsigned(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    HD_CUDA_FUNCTIONS(AS_FIELD)
} cu;

static _Noreturn void give_up(const char *work, const char *reason) {
    record("unloadable %s: %s", work, reason ? reason : "unknown");
    _exit(0);
}

static void check_cuda(unsigned code) {
    const char *reason = NULL;
    if (code == 0)
        return;
    cu.GetErrorString(code, &reason);
    give_up("CUDA failed in its trial", reason);
}

static void start_cuda(int ordinal) {
    void *driver = dlopen(HD_CUDA_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
#define LOAD(name, parameters)                                                                                 \
    if (!driver || !(cu.name = dlsym(driver, "cu" #name)))                                                     \
        give_up("CUDA does not load", dlerror());
    HD_CUDA_FUNCTIONS(LOAD)
    int device = 0;
    hd_cu_context context = NULL;
    check_cuda(cu.Init(0));
    check_cuda(cu.DeviceGet(&device, ordinal));
    check_cuda(cu.DevicePrimaryCtxRetain(&context, device));
    check_cuda(cu.CtxSetCurrent(context));
}

static uint64_t zeros(size_t bytes) {
    hd_cu_address address = 0;
    check_cuda(cu.MemAlloc_v2(&address, bytes + 1));
    check_cuda(cu.MemsetD8_v2(address, 0, bytes + 1));
    return address;
}

static void run_pass(hd_cudnn_calls *calls, hd_cudnn_part result) {
    const hd_cudnn_problem problem = {
        result,
        2,
        1,
        {{1, CHANNELS, SIDE, SIDE}, {1, CHANNELS, SIDE, SIDE}, {CHANNELS, CHANNELS, 3, 3}},
        .pads = {1, 1},
        .strides = {1, 1},
        .dilations = {1, 1}};
    hd_cudnn_algorithm algorithms[HD_CUDNN_MOST_ALGORITHMS];
    int count = hd_cudnn_list(calls, &problem, algorithms);
    const char *reason = "it offers no algorithm";
    for (int i = 0; i < count; i++) {
        if (algorithms[i].workspace_bytes > MOST_WORKSPACE)
            continue;
        const uint64_t addresses[] = {zeros(PART_BYTES), zeros(PART_BYTES), zeros(PART_BYTES),
                                      zeros(algorithms[i].workspace_bytes)};
        unsigned status = hd_cudnn_convolve(calls, &problem, &algorithms[i], addresses);
        check_cuda(cu.CtxSynchronize());
        if (status == 0)
            return;
        reason = calls->api.GetErrorString(status);
    }
    give_up("it cannot convolve", reason);
}

void try_convolution(int cuda_ordinal) {
    size_t (*get_version)(void) = function("cudnnGetVersion");
    record("version %zu 0", get_version());
    hd_cudnn_calls calls = {0};
    for (size_t i = 0; i < HD_COUNT(hd_cudnn_names); i++) {
        void *address = function(hd_cudnn_names[i]);
        memcpy((char *)&calls.api + i * sizeof address, &address, sizeof address);
    }
    start_cuda(cuda_ordinal);
    unsigned status = hd_cudnn_open(&calls);
    if (status != 0)
        give_up("it does not start", calls.api.GetErrorString(status));
    for (hd_cudnn_part result = 0; result < HD_CUDNN_PARTS; result++)
        run_pass(&calls, result);
}
