#include "doctor/diagnosis.h"

#include <string.h>

#include "base/error.h"
#include "base/options.h"
#include "base/text.h"

static const struct {
    const char *id, *title, *fix;
} causes[HD_CAUSE_COUNT] = {
    [HD_DRIVER_MISMATCH] =
        {"driver-mismatch", "The driver's kernel module and its libraries differ in version",
         "Reboot, so that the installed module is loaded. If that does not help, remove what "
         "is left of the other driver, a container's cuda-compat libraries included."},
    [HD_DRIVER_MISSING] = {"driver-missing", "The NVIDIA driver is not installed, or is out of reach",
                           "Install the NVIDIA driver, and check it with nvidia-smi. A container needs access "
                           "to the GPU: docker run --gpus all."},
    [HD_DRIVER_TOO_OLD] = {"driver-too-old",
                           "The driver is older than the CUDA that the program was built with",
                           "Upgrade the driver, or use a build for an older CUDA."},
    [HD_CUDNN_MISMATCH] = {"cudnn-mismatch",
                           "The cuDNN library is not the release that the code is compiled for",
                           "Put the matching library first in the search path (LD_LIBRARY_PATH; PATH on "
                           "Windows), and remove stale copies."},
    [HD_TOOLKIT_MISMATCH] = {"toolkit-mismatch", "Parts of two CUDA releases meet",
                             "Take all parts from one release: check CUDA_HOME, PATH and LD_LIBRARY_PATH."},
    [HD_COMPILER_TOO_NEW] = {"compiler-too-new", "The host compiler is newer than CUDA or the code allows",
                             "Use an older compiler (nvcc -ccbin, or CC, CXX and CUDAHOSTCXX), or a newer "
                             "toolkit."},
    [HD_ARCH_DROPPED] = {"arch-dropped", "The CUDA toolkit no longer has this GPU architecture",
                         "Remove that -gencode or -arch option. For such a GPU, use an older toolkit."},
    [HD_TOOLKIT_TOO_OLD] = {"toolkit-too-old", "The CUDA toolkit is too old for this build",
                            "Upgrade the toolkit, and check that its nvcc is first on PATH."},
    [HD_TOOLKIT_MISSING] = {"toolkit-missing", "The CUDA toolkit is not found",
                            "Install the toolkit, or point PATH, CUDA_HOME and CUDACXX at it."},
    [HD_HEADER_MISSING] = {"header-missing", "A CUDA or cuDNN header is not found",
                           "Install the development files (for cuDNN, copy all of cudnn*.h), or add their "
                           "folder with -I or CPATH."},
    [HD_TOOLKIT_TOO_NEW] = {"toolkit-too-new", "The code uses something that this CUDA toolkit has removed",
                            "Use an older toolkit, or port the code."},
    [HD_CUDNN_TOO_NEW] = {"cudnn-too-new", "cuDNN is newer than the code expects",
                          "Use the cuDNN that the code expects, update the code, or build without cuDNN."},
    [HD_CUDNN_TOO_OLD] = {"cudnn-too-old", "cuDNN is older than the code expects",
                          "Upgrade cuDNN, and remove stale copies of cudnn.h and libcudnn."},
    [HD_LIBRARY_MISSING] = {"library-missing", "A CUDA or cuDNN library is not found",
                            "Install the release that the library's name asks for, or add its folder to the "
                            "search path (LD_LIBRARY_PATH; PATH on Windows; -L to link). Never link one major "
                            "version to another's name."},
    [HD_LIBRARY_BROKEN] = {"library-broken", "A vendor's library is there but does not work",
                           "Install it again, or take its folder off the search path."},
    [HD_GPU_TOO_OLD] = {"gpu-too-old", "The GPU is older than the library or framework allows",
                        "Use an older release of it, the CPU, or another GPU."},
    [HD_NO_KERNEL_IMAGE] = {"no-kernel-image", "The binary holds no code for this GPU",
                            "Rebuild with the GPU's architecture (-gencode, TORCH_CUDA_ARCH_LIST, "
                            "CMAKE_CUDA_ARCHITECTURES), or get a build that has it."},
    [HD_NO_DEVICE] = {"no-device", "CUDA sees no GPU",
                      "Check CUDA_VISIBLE_DEVICES, that nvidia-smi lists the GPU, and that you may open "
                      "/dev/nvidia*."},
    [HD_OUT_OF_MEMORY] = {"out-of-memory", "The GPU ran out of memory",
                          "Use a smaller batch or input, or free the GPU: nvidia-smi shows what holds it."},
    [HD_LAYER_SETUP_CRASH] = {"layer-setup-crash", "The program crashed while it set up a convolution",
                              "Rebuild unmodified sources against the cuDNN that they were written for. A blob "
                              "of five axes needs N-dimensional cuDNN code. Try the layer without cuDNN "
                              "(engine: CAFFE)."},
    [HD_DOUBLE_DEMOTED] = {"double-demoted", "Doubles were compiled as floats",
                           "Target sm_13 or later on a GPU that has it, or use floats throughout."},
};

hd_status hd_diagnosis_create(hd_diagnosis **out, hd_error **err) {
    *out = hd_alloc(sizeof **out);
    if (!*out)
        return hd_fail_memory(err);
    (*out)->verdict = (*out)->framework = (*out)->alternative = "";
    return HD_OK;
}

void hd_diagnosis_release(hd_diagnosis *diagnosis) {
    if (!diagnosis)
        return;
    hd_arena_free(&diagnosis->arena);
    hd_free(diagnosis->findings);
    hd_free(diagnosis->components);
    hd_free(diagnosis);
}

hd_status hd_diagnosis_finish(hd_diagnosis *d, hd_status status, hd_diagnosis **out, hd_error **err) {
    if (status == HD_OK && d->failed)
        status = hd_fail_memory(err);
    if (status == HD_OK)
        *out = d;
    else
        hd_diagnosis_release(d);
    return status;
}

const char *hd_text(hd_diagnosis *d, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = hd_arena_vprintf(&d->arena, format, arguments);
    va_end(arguments);
    d->failed |= !text;
    return text ? text : "";
}

const char *hd_printable(hd_diagnosis *d, const char *text) {
    hd_buffer buffer = {0};
    hd_buffer_append_printable(&buffer, text ? text : "", false);
    d->failed |= buffer.failed;
    const char *kept = hd_text(d, "%s", hd_buffer_text(&buffer));
    hd_buffer_free(&buffer);
    return kept;
}

void hd_add_finding(hd_diagnosis *d, hd_cause cause, const char *evidence, uint64_t line, const char *meaning,
                    const char *fix) {
    d->failed = d->failed || !HD_RESERVE(d->findings, d->finding_capacity, d->finding_count + 1);
    if (!d->failed)
        d->findings[d->finding_count++] = (hd_finding){.cause = causes[cause].id,
                                                       .title = causes[cause].title,
                                                       .evidence = hd_printable(d, evidence),
                                                       .line = line,
                                                       .meaning = hd_printable(d, meaning),
                                                       .fix = fix ? hd_printable(d, fix) : causes[cause].fix};
}

void hd_add_component(hd_diagnosis *d, hd_component component) {
    component.name = hd_printable(d, component.name);
    component.version = hd_printable(d, component.version);
    component.path = hd_printable(d, component.path);
    component.note = hd_printable(d, component.note);
    d->failed = d->failed || !HD_RESERVE(d->components, d->component_capacity, d->component_count + 1);
    if (!d->failed)
        d->components[d->component_count++] = component;
}

void hd_sort_findings(hd_diagnosis *d) {
    size_t placed = 0;
    for (size_t cause = 0; cause < HD_CAUSE_COUNT; cause++)
        for (size_t i = placed; i < d->finding_count; i++) {
            hd_finding finding = d->findings[i];
            if (finding.cause != causes[cause].id)
                continue;
            memmove(d->findings + placed + 1, d->findings + placed, (i - placed) * sizeof finding);
            d->findings[placed++] = finding;
        }
}

const char *hd_summary(hd_diagnosis *d) {
    if (d->finding_count == 0)
        return "no GPU-stack problem found";
    if (d->finding_count == 1)
        return hd_text(d, "1 problem found: %s", d->findings[0].cause);
    return hd_text(d, "%zu problems found; start with %s", d->finding_count, d->findings[0].cause);
}

const char *hd_diagnosis_verdict(const hd_diagnosis *diagnosis) {
    return diagnosis->verdict;
}

const char *hd_diagnosis_framework(const hd_diagnosis *diagnosis) {
    return diagnosis->framework;
}

const char *hd_diagnosis_alternative(const hd_diagnosis *diagnosis) {
    return diagnosis->alternative;
}

size_t hd_diagnosis_finding_count(const hd_diagnosis *diagnosis) {
    return diagnosis->finding_count;
}

size_t hd_diagnosis_component_count(const hd_diagnosis *diagnosis) {
    return diagnosis->component_count;
}

hd_status hd_diagnosis_get_finding(const hd_diagnosis *diagnosis, size_t index, hd_finding *finding,
                                   hd_error **err) {
    HD_REQUIRE(diagnosis, err);
    if (index >= diagnosis->finding_count)
        return hd_fail(err, HD_E_ARGUMENT, "there is no finding %zu, of %zu", index, diagnosis->finding_count);
    return hd_options_write(finding, &diagnosis->findings[index], sizeof *finding, err);
}

hd_status hd_diagnosis_get_component(const hd_diagnosis *diagnosis, size_t index, hd_component *component,
                                     hd_error **err) {
    HD_REQUIRE(diagnosis, err);
    if (index >= diagnosis->component_count)
        return hd_fail(err, HD_E_ARGUMENT, "there is no component %zu, of %zu", index,
                       diagnosis->component_count);
    return hd_options_write(component, &diagnosis->components[index], sizeof *component, err);
}
