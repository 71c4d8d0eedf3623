#include "graph/context.h"

#include <stdlib.h>
#include <strings.h>

#include "base/cpu.h"
#include "base/error.h"
#include "base/options.h"
#include "cpu/backend.h"
#include "gpu/backend.h"
#include "gpu/select.h"

static hd_status find_gpu(hd_context *context, const hd_context_options *options, hd_error **err) {
    hd_gpu *gpu;
    const char *device = options->device ? options->device : getenv("HARDY_DEVICE");
    HD_TRY(hd_gpu_select(device, context, &gpu, err));
    if (gpu) {
        gpu->backend.choose = hd_gpu_choose;
        gpu->direct_convolution = options->direct_convolution != 0;
        context->backend = &gpu->backend;
        context->device_is_automatic = !device || strcasecmp(device, gpu->backend.name) != 0;
    }
    return HD_OK;
}

hd_status hd_context_create(const hd_context_options *options, hd_context **out, hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    hd_context_options given;
    HD_TRY(hd_options_read(&given, sizeof given, options, err));
    if (given.threads > HD_MAX_THREADS)
        return hd_fail(err, HD_E_ARGUMENT, "%u threads are too many; the most is %d", given.threads,
                       HD_MAX_THREADS);
    const hd_backend *cpu;
    HD_TRY(hd_cpu_backend(getenv("HARDY_ISA"), &cpu, err));
    if (given.direct_convolution)
        cpu = hd_cpu_direct_only(cpu);
    hd_context *context = hd_alloc(sizeof *context);
    if (!context)
        return hd_fail_memory(err);
    *context = (hd_context){
        .references = 1, .backend = cpu, .cpu = cpu, .on_warning = given.on_warning, .user = given.user};
    int64_t threads = given.threads ? given.threads : hd_min(hd_usable_cores(), HD_MAX_THREADS);
    hd_status status = hd_pool_create((int)threads, &context->pool, err);
    if (status != HD_OK) {
        hd_free(context);
        return status;
    }
    status = find_gpu(context, &given, err);
    if (status == HD_OK)
        *out = context;
    else
        hd_context_release(context);
    return status;
}

void hd_context_use_backend(hd_context *context, const hd_backend *backend) {
    if (backend->device)
        backend->device->references++;
    context->backend = backend;
}

void hd_context_release(hd_context *context) {
    if (!context || --context->references > 0)
        return;
    hd_device_release(context->backend->device);
    hd_pool_destroy(context->pool);
    hd_free(context);
}

const char *hd_context_device(const hd_context *context) {
    return context->backend->name;
}

const char *hd_context_instruction_set(const hd_context *context) {
    return hd_cpu_instruction_set(context->cpu);
}
