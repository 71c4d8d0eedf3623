/* Finding, starting and stopping cuDNN. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "gpu/cudnn/cudnn.h"
#include "gpu/library.h"
#include "gpu/probe.h"

enum { OLDEST_VERSION = 7000, NEWEST_ARCH_OF_7 = 75 };

static hd_status find_library(const hd_gpu *gpu, const char **library, hd_error **err) {
    static const char *const names[] = {"libcudnn.so.9", "libcudnn.so.8", "libcudnn.so.7"};
    for (size_t i = 0; i < HD_COUNT(names); i++) {
        *library = names[i];
        if (hd_look_for_library(names[i]) == HD_LIBRARY_ABSENT)
            continue;
        /* The driver would compile all of it, which takes many minutes. */
        if (i + 1 == HD_COUNT(names) && gpu->arch > NEWEST_ARCH_OF_7)
            return hd_fail(err, HD_E_DEVICE, "cuDNN 7 is too old for %s; install cuDNN 9", gpu->name);
        return HD_OK;
    }
    return hd_fail(err, HD_E_DEVICE,
                   "there is no libcudnn.so.9, .8 or .7; set HARDY_CUDNN to its path, or to 0 to do without");
}

/* cuDNN aborts its process if one of its parts is missing, and may do so only at the first use of that part. */
static hd_status try_in_child(const char *library, int ordinal, hd_error **err) {
    hd_probe probe;
    HD_TRY(hd_probe_library(HD_PROBE_CONVOLUTION, library, ordinal, HD_START_MS, &probe, err));
    if (probe.version > 0 && probe.version < OLDEST_VERSION)
        return hd_fail(err, HD_E_DEVICE, "%s is cuDNN %ld, which is too old; install cuDNN 9", library,
                       probe.version / 1000);
    if (probe.outcome != HD_PROBE_ANSWERED)
        return hd_fail(err, HD_E_DEVICE, "%s does not work: %s; run 'hardy doctor'", library, probe.reason);
    return HD_OK;
}

static hd_status open_in_context(hd_runtime *self, hd_error **err) {
    hd_cudnn_calls *calls = &self->cudnn->calls;
    HD_TRY(self->driver->make_current(self->driver, err));
    unsigned status = hd_cudnn_open(calls);
    return status ? hd_fail(err, HD_E_DEVICE, "it does not start: %s", calls->api.GetErrorString(status))
                  : HD_OK;
}

static hd_status start(hd_runtime *self, const char *library, hd_error **err) {
    if (!library || !*library)
        HD_TRY(find_library(&self->gpu, &library, err));
    HD_TRY(try_in_child(library, self->gpu.ordinal, err));
    HD_TRY(hd_load_library(library, hd_cudnn_names, HD_COUNT(hd_cudnn_names), &self->cudnn->calls.api, err));
    return HD_LOCKED(self, err, open_in_context(self, err));
}

void hd_cudnn_start(hd_runtime *self) {
    const char *library = secure_getenv("HARDY_CUDNN");
    if (self->cudnn || !(self->cudnn = hd_alloc(sizeof *self->cudnn)) || (library && strcmp(library, "0") == 0))
        return;
    hd_error *reason = NULL;
    self->cudnn->is_usable = start(self, library, &reason) == HD_OK;
    if (!self->cudnn->is_usable)
        hd_cudnn_give_up(self, reason);
}

bool hd_gpu_has_cudnn(hd_gpu *gpu) {
    hd_runtime *self = (hd_runtime *)gpu;
    if (gpu->api != HD_GPU_CUDA || hd_check_process(gpu->api, NULL) != HD_OK)
        return false;
    pthread_mutex_lock(&self->cudnn_lock);
    hd_cudnn_start(self);
    bool is_usable = self->cudnn && self->cudnn->is_usable;
    pthread_mutex_unlock(&self->cudnn_lock);
    return is_usable;
}

void hd_cudnn_give_up(hd_runtime *self, hd_error *reason) {
    self->cudnn->is_usable = false;
    hd_warn(&self->gpu.listener, "convolving without cuDNN: %s", hd_error_message(reason));
    hd_error_release(reason);
}

void hd_cudnn_stop(hd_runtime *self) {
    if (!self->cudnn)
        return;
    if (self->driver->make_current(self->driver, NULL) == HD_OK)
        hd_cudnn_close(&self->cudnn->calls);
    for (size_t i = 0; i < HD_CUDNN_BUCKETS; i++)
        for (hd_cudnn_verdict *verdict = self->cudnn->verdicts[i], *next; verdict; verdict = next) {
            next = verdict->next;
            hd_free(verdict);
        }
    hd_free(self->cudnn);
}

static hd_status run_in_context(hd_runtime *self, const hd_cudnn_verdict *verdict, const uint64_t addresses[],
                                hd_error **err) {
    hd_cudnn_calls *calls = &self->cudnn->calls;
    HD_TRY(self->driver->make_current(self->driver, err));
    unsigned status = hd_cudnn_convolve(calls, &verdict->problem, &verdict->algorithm, addresses);
    if (status == 0)
        return HD_OK;
    return hd_fail(err, HD_E_UNSUPPORTED, "cuDNN failed: %s; set HARDY_CUDNN=0 to do without it",
                   calls->api.GetErrorString(status));
}

hd_status hd_cudnn_run(hd_runtime *self, const hd_cudnn_verdict *verdict,
                       const hd_gpu_arg places[HD_CUDNN_PARTS + 1], hd_error **err) {
    uint64_t addresses[HD_CUDNN_PARTS + 1];
    for (size_t i = 0; i < HD_COUNT(addresses); i++)
        addresses[i] = hd_place_of(places[i]).memory + (uint64_t)places[i].offset;
    return HD_LOCKED(self, err, run_in_context(self, verdict, addresses, err));
}
