#include "gpu/probe.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/helpers.h"
#include "base/numbers.h"
#include "gpu/child.h"

static const char *const kind_names[] = {"driver", "runtime", "cudnn", "opencl", "convolution"};

static bool find_prober(char path[PATH_MAX]) {
    const char *chosen = secure_getenv("HARDY_PROBE");
    if (chosen && *chosen)
        return snprintf(path, PATH_MAX, "%s", chosen) < PATH_MAX;
    return hd_find_helper("hardy-probe", path);
}

static char *after(char *line, const char *key) {
    return strncmp(line, key, strlen(key)) == 0 ? line + strlen(key) : NULL;
}

static void read_device(char *fields, hd_probe *probe) {
    if (probe->device_count == HD_MOST_DEVICES)
        return;
    hd_probed_device *device = &probe->devices[probe->device_count++];
    device->arch = (int)strtol(fields, &fields, 10);
    device->bytes = strtoll(fields, &fields, 10);
    device->is_gpu = strtol(fields, &fields, 10) != 0;
    device->has_doubles = strtol(fields, &fields, 10) != 0;
    snprintf(device->name, sizeof device->name, "%s", fields + strspn(fields, " "));
}

static void read_record(char *record, hd_probe *probe) {
    char *version = after(record, "version "), *status = after(record, "status ");
    char *device = after(record, "device "), *refusal = after(record, "unloadable ");
    if (version) {
        probe->version = strtol(version, &version, 10);
        probe->cuda_version = strtol(version, NULL, 10);
    } else if (status) {
        probe->status = (int)strtol(status, NULL, 10);
    } else if (device) {
        read_device(device, probe);
    } else if (refusal) {
        probe->outcome = HD_PROBE_UNLOADABLE;
        snprintf(probe->reason, sizeof probe->reason, "%s", refusal);
    } else if (after(record, "end")) {
        probe->outcome = HD_PROBE_ANSWERED;
    }
}

static void read_answer(hd_child *child, uint32_t milliseconds, hd_probe *probe) {
    probe->outcome = HD_PROBE_BROKEN;
    const char *complaint = NULL;
    char *rest = NULL, *line = child->output.data ? strtok_r(child->output.data, "\n", &rest) : NULL;
    for (; line; line = strtok_r(NULL, "\n", &rest)) {
        char *record = after(line, HD_PROBE_MARK);
        if (record)
            read_record(record, probe);
        else if (!complaint)
            complaint = line;
    }
    if (probe->outcome != HD_PROBE_BROKEN)
        return;
    char fate[80];
    if (child->end == HD_CHILD_TIMED_OUT)
        hd_format(fate, sizeof fate, "it did not answer within %g seconds", milliseconds * 1e-3);
    else if (child->end == HD_CHILD_KILLED)
        snprintf(fate, sizeof fate, "it crashed with signal %d", child->code);
    else
        snprintf(fate, sizeof fate, "it ended its process with status %d", child->code);
    snprintf(probe->reason, sizeof probe->reason, "%s%s%.300s", fate, complaint ? ", saying: " : "",
             complaint ? complaint : "");
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place) {
    (void)info, (void)type, (void)place;
    return remove(path);
}

hd_status hd_probe_library(hd_probe_kind kind, const char *library, int ordinal, uint32_t milliseconds,
                           hd_probe *probe, hd_error **err) {
    *probe = (hd_probe){.outcome = HD_PROBE_NOT_RUN};
    char prober[PATH_MAX];
    if (!find_prober(prober)) {
        snprintf(probe->reason, sizeof probe->reason,
                 "not examined: put hardy-probe beside Hardy's library, or name it in HARDY_PROBE");
        return HD_OK;
    }
    hd_buffer setting = {0};
    const char *slash = strrchr(library, '/'), *search = getenv("LD_LIBRARY_PATH");
    if (kind == HD_PROBE_CUDNN && slash)
        hd_buffer_printf(&setting, "LD_LIBRARY_PATH=%.*s%s%s", (int)(slash - library), library,
                         search && *search ? ":" : "", search ? search : "");
    /* OpenCL's drivers write into their caches as they start, so they get one that does not last. */
    char cache[] = P_tmpdir "/hardy-probe-XXXXXX";
    bool has_cache = kind == HD_PROBE_OPENCL && mkdtemp(cache);
    if (has_cache)
        hd_buffer_printf(&setting, "XDG_CACHE_HOME=%s", cache);
    hd_child child = {0};
    char device[16];
    snprintf(device, sizeof device, "%d", ordinal);
    const char *const arguments[] = {prober, kind_names[kind], library, device, NULL};
    hd_status status =
        setting.failed ? hd_fail_memory(err) : hd_run_child(arguments, setting.data, milliseconds, &child, err);
    if (status == HD_OK && child.end == HD_CHILD_NOT_STARTED)
        snprintf(probe->reason, sizeof probe->reason, "not examined: cannot start %.300s: %s", prober,
                 strerror(child.code));
    else if (status == HD_OK)
        read_answer(&child, milliseconds, probe);
    if (has_cache)
        nftw(cache, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    hd_buffer_free(&setting);
    hd_buffer_free(&child.output);
    return status;
}
