/* The processor, the driver and its GPUs, OpenCL, and this build's features. */
#include "doctor/machine.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/options.h"
#include "base/paths.h"
#include "base/text.h"

enum { DEFAULT_PROBE_SECONDS = 20, MOST_PROBE_SECONDS = 86400 };
enum { NOT_A_DRIVER = 34, NO_DEVICE = 100, WRONG_MODULE = 803, NO_FORWARD_COMPATIBILITY = 804 };

long hd_number_after(const char *text, const char *words) {
    const char *at = strstr(text, words);
    return at ? strtol(at + strlen(words), NULL, 10) : 0;
}

bool hd_examine_library(hd_machine *m, hd_probe_kind kind, const char *library, hd_probe *probe) {
    hd_diagnosis *d = m->d;
    d->failed |= hd_probe_library(kind, library, 0, m->milliseconds, probe, NULL) != HD_OK;
    const char *evidence = hd_text(d, "%s: %s", library, probe->reason);
    if (probe->outcome == HD_PROBE_UNLOADABLE && strstr(probe->reason, "cannot open shared object"))
        hd_add_finding(d, HD_LIBRARY_MISSING, evidence, 0,
                       "It needs another library that the loader does not find.", NULL);
    else if (probe->outcome == HD_PROBE_UNLOADABLE || probe->outcome == HD_PROBE_BROKEN)
        hd_add_finding(d, HD_LIBRARY_BROKEN, evidence, 0, "Any program that loads it will fare the same.",
                       NULL);
    return probe->outcome == HD_PROBE_ANSWERED;
}

static void survey_processor(hd_machine *m, const hd_context *context) {
    const char *text = hd_file_text(m->d, "/proc/cpuinfo"), *line = strstr(text, "model name");
    const char *name = line ? line + strcspn(line, ":\n") : "";
    name += strspn(name, ": ");
    uint32_t threads = hd_context_threads(context);
    hd_add_component(
        m->d,
        (hd_component){.kind = "cpu",
                       .name = *name ? hd_text(m->d, "%.*s", (int)strcspn(name, "\n"), name) : "CPU",
                       .note = hd_text(m->d, "%s kernels, %u thread%s", hd_context_instruction_set(context),
                                       threads, threads == 1 ? "" : "s"),
                       .found = true});
}

/* The first word of the text that looks like 550.90.07; or empty. */
static const char *driver_version_in(hd_diagnosis *d, const char *text) {
    for (const char *at = text; *at && *at != '\n'; at++) {
        size_t digits = strspn(at, "0123456789");
        if (digits >= 3 && at[digits] == '.' && (at == text || at[-1] == ' ' || at[-1] == '.'))
            return hd_text(d, "%.*s", (int)strspn(at, "0123456789."), at);
    }
    return "";
}

/* The bus shows a GPU whether or not it has a driver. */
static const char *find_nvidia_card(hd_machine *m) {
    hd_paths devices = {0};
    hd_add_matches(m->d, &devices, m->loader.root, "sys/bus/pci/devices/*");
    for (size_t i = 0; i < devices.count; i++)
        if (hd_starts_with(hd_file_text(m->d, hd_text(m->d, "%s/vendor", devices.items[i])), "0x10de") &&
            hd_starts_with(hd_file_text(m->d, hd_text(m->d, "%s/class", devices.items[i])), "0x03"))
            return hd_base_name(devices.items[i]);
    return NULL;
}

static void add_devices(hd_machine *m, const char *kind, const hd_probe *probe) {
    for (size_t i = 0; i < probe->device_count; i++) {
        const hd_probed_device *device = &probe->devices[i];
        const char *sort = device->arch
                               ? hd_text(m->d, "compute capability %s", hd_arch_text(device->arch).text)
                           : device->is_gpu ? "a GPU"
                                            : "not a GPU";
        const char *note = hd_text(m->d, "%s, %.1f GiB%s", sort, (double)device->bytes / (1 << 30),
                                   device->has_doubles ? "" : ", no doubles");
        hd_add_component(m->d, (hd_component){.kind = kind, .name = device->name, .note = note, .found = true});
    }
}

static void judge_driver(hd_machine *m, const char *library, const char *version, const char *module) {
    hd_diagnosis *d = m->d;
    int status = m->driver.status;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    const char *evidence = hd_text(d, "cuInit of %s gives error %d", library, status);
    if (status == NOT_A_DRIVER)
        hd_add_finding(d, HD_DRIVER_MISSING, evidence, 0,
                       "That file is the toolkit's stub, which is only for linking.",
                       "Take its folder off the search path, and install the driver if there is none.");
    else if (status != 0 && *version && *module && strcmp(version, module) != 0)
        hd_add_finding(d, HD_DRIVER_MISMATCH, evidence, 0,
                       hd_text(d, "The kernel module is %s, and the library is %s.", module, version), NULL);
    else if (status == WRONG_MODULE || status == NO_FORWARD_COMPATIBILITY)
        hd_add_finding(d, HD_DRIVER_MISMATCH, evidence, 0,
                       "The library refuses the kernel module that is loaded.", NULL);
    else if (status != 0 && !*module && find_nvidia_card(m))
        hd_add_finding(
            d, HD_DRIVER_MISSING, evidence, 0,
            "The driver's library is here, but its kernel module is not loaded.",
            "Run 'modprobe nvidia' and read what dmesg says. Secure Boot refuses an unsigned module.");
    else if (status == NO_DEVICE || (status == 0 && m->driver.device_count == 0))
        hd_add_finding(
            d, HD_NO_DEVICE, status ? evidence : hd_text(d, "%s lists no GPU", library), 0,
            visible ? hd_text(d, "CUDA_VISIBLE_DEVICES is set to '%s', which may hide them all.", visible)
                    : "The driver loads, but shows this process no GPU.",
            NULL);
    else if (status != 0)
        hd_add_finding(d, HD_LIBRARY_BROKEN, evidence, 0, "The driver loads, but does not start.",
                       "Reboot, or reload the nvidia_uvm module; dmesg may say more.");
}

static void survey_driver(hd_machine *m) {
    hd_diagnosis *d = m->d;
    const char *module =
        driver_version_in(d, hd_file_text(d, hd_text(d, "%s/proc/driver/nvidia/version", m->loader.root)));
    const char *library = hd_resolve(&m->loader, "libcuda.so.1", NULL, NULL).path;
    hd_component driver = {
        .kind = "driver", .name = "NVIDIA driver", .version = module, .found = library != NULL};
    if (!library) {
        const char *card = find_nvidia_card(m);
        driver.note = card || *module ? "libcuda.so.1 is not on the loader's path"
                                      : "no libcuda.so.1, and no NVIDIA GPU on the PCI bus";
        hd_add_component(d, driver);
        if (card || *module)
            hd_add_finding(
                d, HD_DRIVER_MISSING, "the loader finds no libcuda.so.1", 0,
                *module
                    ? hd_text(d, "The kernel module %s is loaded, so only its libraries are missing.", module)
                    : hd_text(d, "There is an NVIDIA GPU at PCI address %s.", card),
                NULL);
        return;
    }
    driver.path = hd_real_path(d, library);
    const char *version = driver_version_in(d, hd_base_name(driver.path));
    if (hd_examine_library(m, HD_PROBE_DRIVER, library, &m->driver))
        judge_driver(m, library, version, module);
    m->driver_release = hd_cuda_release(m->driver.version);
    driver.version = *version ? version : module;
    driver.note = m->driver_release ? hd_text(d, "for CUDA up to %s", hd_release_text(m->driver_release).text)
                                    : m->driver.reason;
    hd_add_component(d, driver);
    add_devices(m, "gpu", &m->driver);
}

static void survey_opencl(hd_machine *m) {
    hd_probe probe = {0};
    const char *library = hd_resolve(&m->loader, "libOpenCL.so.1", NULL, NULL).path;
    bool answered = library && hd_examine_library(m, HD_PROBE_OPENCL, library, &probe);
    add_devices(m, "opencl", &probe);
    for (size_t i = 0; i < probe.device_count && !m->opencl_gpu; i++)
        if (probe.devices[i].is_gpu)
            m->opencl_gpu = hd_text(m->d, "%s", probe.devices[i].name);
    if (probe.device_count == 0)
        hd_add_component(m->d, (hd_component){.kind = "opencl",
                                              .name = "OpenCL",
                                              .path = library,
                                              .note = answered  ? "no device"
                                                      : library ? probe.reason
                                                                : "no libOpenCL.so.1"});
}

static void survey_features(hd_diagnosis *d) {
    static const struct {
        const char *name, *package, *version; /* the version is NULL in a build without it */
    } features[] = {
#include "features.def" /* the rows of hardy_feature, in cmake/dependencies.cmake */
    };
    for (size_t i = 0; i < HD_COUNT(features); i++)
        hd_add_component(
            d, (hd_component){.kind = "feature",
                              .name = features[i].name,
                              .version = features[i].version,
                              .note = features[i].version
                                          ? ""
                                          : hd_text(d, "install %s and build again", features[i].package),
                              .found = features[i].version != NULL});
}

/* What the device "auto" comes to, if the GPU passes its check. */
static const char *describe_choice(const hd_machine *m, const hd_context *context) {
    const char *gpu = m->opencl_gpu, *api = "OpenCL";
    for (size_t i = m->driver.device_count; i-- > 0;)
        if (m->driver.version >= HD_OLDEST_CUDA && m->driver.devices[i].arch >= HD_OLDEST_ARCH) {
            gpu = m->driver.devices[i].name;
            api = "CUDA";
        }
    if (!gpu)
        return hd_text(m->d, "the CPU, with its %s kernels", hd_context_instruction_set(context));
    return hd_printable(m->d,
                        hd_text(m->d, "%s, through %s; 'hardy doctor --self-test' checks that", gpu, api));
}

hd_status hd_diagnose_machine(const hd_context *context, const hd_doctor_options *options, hd_diagnosis **out,
                              hd_error **err) {
    HD_REQUIRE(out, err);
    *out = NULL;
    HD_REQUIRE(context, err);
    hd_doctor_options given;
    HD_TRY(hd_options_read(&given, sizeof given, options, err));
    double seconds = given.probe_seconds != 0 ? given.probe_seconds : DEFAULT_PROBE_SECONDS;
    if (!(seconds > 0 && seconds <= MOST_PROBE_SECONDS))
        return hd_fail(err, HD_E_ARGUMENT, "probe_seconds must be from 0 to %d", MOST_PROBE_SECONDS);
    hd_machine m = {.milliseconds = (uint32_t)ceil(seconds * 1000)};
    HD_TRY(hd_diagnosis_create(&m.d, err));
    hd_dynamic_loader_init(&m.loader, m.d, "/proc/self/exe");
    survey_processor(&m, context);
    survey_driver(&m);
    hd_survey_installs(&m);
    hd_survey_compilers(&m);
    survey_opencl(&m);
    survey_features(m.d);
    hd_check_fit(&m);
    hd_sort_findings(m.d);
    m.d->verdict = hd_text(m.d, "Hardy computes on %s. For other programs: %s", describe_choice(&m, context),
                           hd_summary(m.d));
    return hd_diagnosis_finish(m.d, HD_OK, out, err);
}
