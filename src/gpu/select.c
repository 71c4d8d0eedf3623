#include "gpu/select.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "gpu/check.h"
#include "gpu/library.h"
#include "gpu/probe.h"

/* Whether some file has a name of this pattern that does not hold `except`. */
static bool any_file(const char *pattern, const char *except) {
    glob_t found = {0};
    bool any = false;
    if (glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            any |= !except || !strstr(found.gl_pathv[i], except);
    globfree(&found);
    return any;
}

/* Starting PoCL to learn that it has only the processor would add a fifth of a second to every command. */
static bool opencl_may_have_gpu(void) {
    if (getenv("OCL_ICD_VENDORS") || getenv("OCL_ICD_FILENAMES"))
        return true;
    return any_file("/dev/{dri/renderD*,kfd,nvidiactl,dxg,mali0}", NULL) &&
           any_file("/etc/OpenCL/vendors/*.icd", "pocl");
}

/* Lets another process load the driver first, since a broken one may crash or hang. */
static hd_status try_in_child(hd_gpu_api api, bool *may_have_gpu, hd_error **err) {
    const char *library = api == HD_GPU_CUDA ? HD_CUDA_LIBRARY : HD_OPENCL_LIBRARY;
    hd_library_state state = hd_look_for_library(library);
    *may_have_gpu = state != HD_LIBRARY_ABSENT;
    if (state == HD_LIBRARY_ABSENT)
        return hd_fail(err, HD_E_DEVICE, "there is no %s; install %s", library,
                       api == HD_GPU_CUDA ? "NVIDIA's driver"
                                          : "ocl-icd-libopencl1 and your GPU's OpenCL driver");
    if (state == HD_LIBRARY_LOADED && api == HD_GPU_CUDA)
        return HD_OK;
    hd_probe probe;
    HD_TRY(hd_probe_library(api == HD_GPU_CUDA ? HD_PROBE_DRIVER : HD_PROBE_OPENCL, library, 0, HD_START_MS,
                            &probe, err));
    if (probe.outcome == HD_PROBE_BROKEN || probe.outcome == HD_PROBE_UNLOADABLE)
        return hd_fail(err, HD_E_DEVICE, "%s is broken: %s; run 'hardy doctor'", library, probe.reason);
    *may_have_gpu = api == HD_GPU_CUDA || probe.outcome == HD_PROBE_NOT_RUN;
    for (size_t i = 0; i < probe.device_count; i++)
        *may_have_gpu |= probe.devices[i].is_gpu;
    return HD_OK;
}

/* With `only_gpus`, OpenCL on a processor gives NULL and no error. */
static hd_status open_checked(hd_gpu_api api, bool only_gpus, hd_gpu **out, hd_error **err) {
    bool may_have_gpu;
    HD_TRY(try_in_child(api, &may_have_gpu, err));
    if (only_gpus && !may_have_gpu)
        return HD_OK;
    hd_gpu *gpu;
    HD_TRY(hd_gpu_open(api, &gpu, err));
    bool is_wanted = gpu->is_gpu || !only_gpus;
    hd_status status = is_wanted ? hd_gpu_check(gpu, err) : HD_OK;
    if (status == HD_OK && is_wanted)
        *out = gpu;
    else
        hd_device_release(&gpu->device);
    return status;
}

static hd_gpu *find_any(bool was_asked, const hd_context *context) {
    hd_gpu *gpu = NULL;
    hd_error *cuda = NULL, *opencl = NULL;
    bool expects_cuda =
        hd_look_for_library(HD_CUDA_LIBRARY) != HD_LIBRARY_ABSENT || any_file("/dev/nvidiactl", NULL);
    if (expects_cuda)
        open_checked(HD_GPU_CUDA, true, &gpu, &cuda);
    if (!gpu && opencl_may_have_gpu() && hd_look_for_library(HD_OPENCL_LIBRARY) != HD_LIBRARY_ABSENT)
        open_checked(HD_GPU_OPENCL, true, &gpu, &opencl);
    if (cuda || opencl)
        hd_warn(context, "using %s%s, not %s: %s", gpu ? "OpenCL on " : "the CPU", gpu ? gpu->name : "",
                cuda ? "CUDA" : "OpenCL", hd_error_message(cuda ? cuda : opencl));
    else if (!gpu && was_asked)
        hd_warn(context, "using the CPU: there is no " HD_CUDA_LIBRARY ", and no GPU with an OpenCL driver");
    hd_error_release(cuda);
    hd_error_release(opencl);
    return gpu;
}

static hd_status choose(const char *device, const hd_context *context, hd_gpu **out, hd_error **err) {
    *out = NULL;
    bool is_named = device && *device;
    if (!is_named || strcasecmp(device, "auto") == 0) {
        *out = find_any(is_named, context);
        return HD_OK;
    }
    if (strcasecmp(device, "cpu") == 0)
        return HD_OK;
    bool is_cuda = strcasecmp(device, "cuda") == 0;
    if (!is_cuda && strcasecmp(device, "opencl") != 0)
        return hd_fail(err, HD_E_ARGUMENT, "unknown device '%s'; use auto, cpu, cuda or opencl", device);
    hd_status status = open_checked(is_cuda ? HD_GPU_CUDA : HD_GPU_OPENCL, false, out, err);
    return hd_error_within(err, status, "device '%s'", device);
}

hd_status hd_gpu_select(const char *device, const hd_context *context, hd_gpu **out, hd_error **err) {
    HD_TRY(choose(device, context, out, err));
    if (*out && context)
        (*out)->listener = (hd_context){.on_warning = context->on_warning, .user = context->user};
    return HD_OK;
}
