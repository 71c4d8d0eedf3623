/* Messages that name their cause outright. */
#include <stdio.h>
#include <string.h>

#include "doctor/log/reading.h"

/* Copies a version such as 8.9.4, or (8, 9, 4) as Python prints it. */
static hd_label version_at(const char *at) {
    hd_label label = {""};
    for (size_t length = 0; at && length < sizeof label.text - 1; length++) {
        bool listed = at[0] == ',' && at[1] == ' ' && hd_is_digit(at[2]);
        if (!listed && !hd_is_digit(*at) && !(*at == '.' && hd_is_digit(at[1])))
            break;
        label.text[length] = (char)(listed ? '.' : *at);
        at += 1 + listed;
    }
    return label;
}

static void write_meaning(hd_clue *clue, const hd_match *match) {
    size_t length = 0;
    memset(clue->meaning, 0, sizeof clue->meaning);
    for (const char *at = match->rule->meaning; *at && length + sizeof(hd_label) < sizeof clue->meaning; at++) {
        if (*at == '$')
            length +=
                (size_t)sprintf(clue->meaning + length, "%s", version_at(match->numbers[*++at - '1']).text);
        else
            clue->meaning[length++] = *at;
    }
}

static hd_clue *blame(hd_log_reading *r, const hd_match *match) {
    hd_log_level level = hd_level_of(r, match);
    hd_clue *clue = hd_blame(r, match, (hd_cause)match->rule->value, level);
    /* A looser rule may have matched the start of this same message. The one with numbers says more. */
    hd_clue *earlier = &r->clues[match->rule->value][level];
    if (!clue && match->numbers[0] && earlier->first > hd_log_window_offset(&r->window, match->start))
        clue = earlier;
    if (clue)
        write_meaning(clue, match);
    return clue;
}

static bool read_message(hd_log_reading *r, const hd_match *match) {
    blame(r, match);
    return true;
}

/* "Cannot find CUDA" is about the toolkit, but "cannot find CUDA device" is not. */
static bool read_whole_clause(hd_log_reading *r, const hd_match *match) {
    if (!hd_is_letter(match->end[*match->end == ' ' || *match->end == '.']))
        blame(r, match);
    return true;
}

/* A GPU that is "not supported" may also be too new, unless it is older than Maxwell. */
static bool read_old_capability(hd_log_reading *r, const hd_match *match) {
    if (hd_parse_release(match->numbers[0]) < 500)
        blame(r, match);
    return true;
}

/* TensorFlow words a failure of the host's memory in the same way. */
static bool read_unless_on_cpu(hd_log_reading *r, const hd_match *match) {
    if (!memmem(match->end, (size_t)hd_min(r->window.end - match->end, 200), "CPU", 3))
        blame(r, match);
    return true;
}

/* 384.130 and 384.130.0 are one version. */
static bool read_two_versions(hd_log_reading *r, const hd_match *match) {
    hd_label first = version_at(match->numbers[0]), second = version_at(match->numbers[1]);
    size_t shared = (size_t)hd_min((int64_t)strlen(first.text), (int64_t)strlen(second.text));
    if (strncmp(first.text, second.text, shared) != 0 || hd_is_digit(first.text[shared]) ||
        hd_is_digit(second.text[shared]))
        blame(r, match);
    return true;
}

static bool read_ptx_versions(hd_log_reading *r, const hd_match *match) {
    hd_clue *clue = blame(r, match);
    const hd_toolkit *toolkit = hd_toolkit_of_ptx(hd_parse_release(match->numbers[0]));
    if (clue && toolkit)
        HD_WRITE(clue->fix,
                 "That PTX is from CUDA %s. Upgrade the driver to %s or later, or use an older toolkit.",
                 hd_release_text(toolkit->release).text, toolkit->driver);
    return true;
}

/* A program that also gives the driver's limit as major * 1000 + minor * 10. */
static bool read_driver_limit(hd_log_reading *r, const hd_match *match) {
    hd_clue *clue = blame(r, match);
    hd_label digits = version_at(match->numbers[0]);
    size_t length = strlen(digits.text);
    if (clue && length >= 4 && !strchr(digits.text, '.'))
        HD_WRITE(clue->meaning, "The driver supports CUDA up to %.*s.%c, and the program needs a later one.",
                 (int)length - 3, digits.text, digits.text[length - 2]);
    return true;
}

#define CAPABILITY "{compute|cuda} {capabilit|capablilit|architectur}"
#define IS_TOO_LOW "{too {low|old}|<is {below|lower than|less than}|no longer supported}"
#define OR_LATER "{and|or} {above|higher|later|newer|greater}"
#define NOT_FOUND "{|is|was|are|were} not {found|detected|installed}"
#define CANNOT_FIND "{could not|couldn't|cannot|can not|can't|unable to|failed to} {find|locate|detect}"
#define DIFFERS "{{does not|doesn't|do not} match|mismatch|is incompatible|is not compatible}"
#define CUDA_LIBRARY "{cuda|cublas|cufft|cusolver|cusparse|cupti}"
/* nvcc's front end marks a line as "file(12): error:", which no host compiler does. */
#define NVCC_ERROR "): error:"

const hd_rule hd_message_rules[] = {
    {read_two_versions, HD_DRIVER_MISMATCH, HD_ERROR, "The kernel module is $1, and the libraries are $2.",
     "kernel version# ~20 does not match dso version#"},
    {read_two_versions, HD_DRIVER_MISMATCH, HD_WARNING, "The libraries are $1, and the kernel module is $2.",
     "libcuda reported version is# ~700 kernel reported version is#|"
     "client has the version# ~120 kernel module has the version#"},
    {read_message, HD_DRIVER_MISMATCH, HD_ERROR,
     "The module in the kernel is not that of the installed libraries, as happens after an upgrade.",
     "driver/library version mismatch|system{_|}driver{_|}mismatch|lib{_|}rm{_|}version{_|}mismatch|"
     "unsupported display driver / cuda driver combination|nvrm: api mismatch|"
     "rm has detected an nvml/rm version|{<cuda|cuinit} ~40 {error|error code|returned|code|status}{|:|=|"
     "(} 803>"},
    {read_message, HD_DRIVER_MISMATCH, HD_ERROR,
     "libcuda is newer than the kernel module, which only data-centre GPUs allow (error 804).",
     "forward compatibility was attempted on non supported hw|compat{_|}not{_|}supported{_|}on{_|}device"},
    {read_message, HD_DRIVER_MISMATCH, HD_SETBACK,
     "The module in the kernel is not that of the installed driver.",
     "<nvidia ~100 " DIFFERS " ~20 kernel module|nvidia kernel module ~80 " DIFFERS
     "|mismatching nvidia kernel"},

    {read_message, HD_DRIVER_MISSING, HD_ERROR, "The program finds no NVIDIA driver.",
     "<no {nvidia|cuda} driver>|{nvidia|cuda} driver {|library} {" NOT_FOUND "|cannot be found|is not loaded}|"
     "{nvml error:|nvml:|nvmlerror_} driver not loaded|nvml_error_{driver_not_loaded|library_not_found}|"
     "nvml shared library not found|could not find the cuda driver|<module nvidia not found"},
    {read_message, HD_DRIVER_MISSING, HD_WARNING, "The driver's kernel module is not running.",
     "{couldn't|could not} communicate with the nvidia driver|kernel driver does not appear to be running|"
     "nvidia driver was not detected"},
    {read_message, HD_DRIVER_MISSING, HD_ERROR, "The container was started without the GPU's driver.",
     "could not select device driver ~40 [[gpu|unknown {|or invalid} runtime {name:|specified} nvidia"},
    {read_message, HD_DRIVER_MISSING, HD_ERROR,
     "The toolkit's stub of libcuda was loaded, which is only for linking. Take its folder off the search "
     "path.",
     "cuda driver is a stub library|cuda{_|}error{_|}stub{_|}library"},
    {read_message, HD_DRIVER_MISSING, HD_NOTE, "The program cannot reach an NVIDIA driver.",
     "{could not|cannot|unable to|failed to} {load|find} {|the|a|an} {cuda|nvidia} driver>|"
     "nvidia {|kernel} module ~12 not loaded|nvidia-container-cli ~30 driver {|rpc} error"},
    {read_message, HD_DRIVER_MISSING, HD_NOTE, "The program finds no sign of an NVIDIA driver.",
     "could not find cuda drivers|nvidia-smi: {|command} not found"},

    {read_driver_limit, HD_DRIVER_TOO_OLD, HD_ERROR, "The driver is too old for the program's CUDA runtime.",
     "driver {|on your system} is too old (found version#"},
    {read_message, HD_DRIVER_TOO_OLD, HD_ERROR,
     "The driver is older than the program's CUDA runtime (error 35). A machine with no driver says the same.",
     "driver version is insufficient|error{_|}insufficient{_|}driver|insufficient cuda driver|"
     "{nvidia|cuda} driver {|version} is {too old|older than the cuda runtime}|"
     "requires a newer {nvidia|cuda} driver|call{_|}requires{_|}newer{_|}driver|"
     "api call is not supported in the installed cuda driver|status_not_supported_incompatible_cuda_driver|"
     "<cuda ~40 {error|error code|returned|code|status}{|:|=|(|#} 35>|cudasuccess (35 vs"},
    {read_message, HD_DRIVER_TOO_OLD, HD_ERROR, "The container needs a driver that supports CUDA $1.",
     "unsatisfied condition: cuda>=#"},
    {read_ptx_versions, HD_DRIVER_TOO_OLD, HD_FATAL, "The PTX is of version $1, and the driver reads up to $2.",
     "unsupported .version# ~12 current version is#"},
    {read_message, HD_DRIVER_TOO_OLD, HD_ERROR, "The PTX is from a newer toolkit than the driver (error 222).",
     "ptx was compiled with an unsupported toolchain|unsupported{_|}ptx{_|}version"},
    {read_message, HD_DRIVER_TOO_OLD, HD_ERROR, "Triton's own ptxas made code that this driver cannot load.",
     "triton error [cuda]: device kernel image is invalid"},
    {read_message, HD_DRIVER_TOO_OLD, HD_NOTE, "The program needs a newer driver.",
     "minimum required {nvidia|cuda} driver|<{nvidia|cuda} ~30 driver ~30 {is {too old|outdated|out of date}|"
     "does not support {|the} {cuda|required|this version}}|<outdated ~16 {nvidia|cuda} ~12 driver"},
    {read_message, HD_DRIVER_TOO_OLD, HD_NOTE, "The program's CUDA is newer than the driver's.",
     "cuda-version is higher than driver-version"},

    {read_two_versions, HD_CUDNN_MISMATCH, HD_FATAL, "The code was compiled for cuDNN $2, and $1 was loaded.",
     "loaded {|runtime} cudnn {library|version}# ~60 {compiled|built} {with|against|for}{|version}#|"
     "found cudnn version# ~40 built against version#"},
    {read_two_versions, HD_CUDNN_MISMATCH, HD_ERROR, "The code was compiled for cuDNN $1, and $2 was loaded.",
     "cudnn version {mismatch|incompatibility} ~40 compiled {against|with}# ~40 {linked against|link against|"
     "runtime version|loaded}#|cudnn compiled# ~12 and runtime#|"
     "mixed dnn version ~20 header is {|version}# ~20 library is {|version}#|"
     "outdated cudnn installation ~40 built against# ~60 installed version#|"
     "bindings are for {version|cudnn}# ~80 loaded cudnn is version#"},
    {read_two_versions, HD_CUDNN_MISMATCH, HD_NOTE, "The code was compiled for cuDNN $1, and $2 was loaded.",
     "{compiled|built} {with|against|for} cudnn {|version}# ~60 {machine is|runtime version|runtime is|loaded|"
     "found|running with|linked against|linked with}{|cudnn}{|version}#"},
    {read_message, HD_CUDNN_MISMATCH, HD_ERROR,
     "The cuDNN that was loaded is not the one that the code expects.",
     "mixed dnn version. the header is from|cudnn_status_{|sublibrary_}version_mismatch"},
    {read_message, HD_CUDNN_MISMATCH, HD_NOTE,
     "The cuDNN that was loaded is not the one that the code expects.",
     "cudnn {|library|runtime} version{|s} {mismatch|incompatib}|cudnn reports version# ~12 " DIFFERS},

    {read_two_versions, HD_TOOLKIT_MISMATCH, HD_ERROR,
     "The CUDA that was found is $1, and the framework's is $2.",
     "detected cuda version# ~12 mismatches the version ~60 {pytorch|torch|paddle}#|"
     "installed cuda version# ~12 does not match the version ~30 compiled with#|"
     "found " CUDA_LIBRARY " version# ~40 built against version#"},
    {read_message, HD_TOOLKIT_MISMATCH, HD_NOTE, "Two parts of the program come from different CUDA releases.",
     "<cuda {|runtime|toolkit} version{|s} mismatch|version of cub in your include path is not compatible"},
    {read_message, HD_TOOLKIT_MISMATCH, HD_ERROR, "Two parts of the program come from different CUDA releases.",
     "compiled with different cuda {|major} versions|version of cuda that does not match|"
     "cuda compiler and cuda toolkit headers are incompatible|found two conflicting cuda installs|"
     "outdated " CUDA_LIBRARY " installation found|findcuda says cuda version is|"
     "nvcc version ~40 {does not|doesn't} match|nv{link|jitlink} ~200 newer than toolkit|"
     "you need {|to} {|re}compile {|it} with the same cuda version|status_not_supported_incompatible_cudart"},

    {read_message, HD_COMPILER_TOO_NEW, HD_FATAL, "This toolkit takes GCC up to $1.",
     "unsupported gnu version ~20 later than#"},
    {read_message, HD_COMPILER_TOO_NEW, HD_FATAL, "This toolkit takes only a GCC before $1.",
     "unsupported gnu version! gcc#"},
    {read_message, HD_COMPILER_TOO_NEW, HD_SETBACK,
     "The build says that this CUDA does not take this compiler.",
     "<{cuda|nvcc} ~12 {does not support|is not compatible with|is incompatible with} ~8 {g++|gcc|clang}|"
     "<{g++|gcc} ~24 {not supported by|incompatible with|too new for} ~5 {cuda|nvcc}"},
    {read_message, HD_COMPILER_TOO_NEW, HD_FATAL, "The toolkit refuses this version of the host compiler.",
     "unsupported {clang|microsoft visual studio|icc} version|"
     "unsupported gnu version ~60 {are|is} not supported|of the host compiler ~30 is not supported|"
     "greater than the maximum required version by cuda|unexpected compiler version, expected cuda|"
     "nvcc fatal: {host compiler targets unsupported os|unsupported host compiler}"},
    {read_message, HD_COMPILER_TOO_NEW, HD_FATAL,
     "nvcc fails inside the host compiler's own headers, which use what it does not know.",
     "{/include/{c++/|g++-v}|/vc/tools/msvc/} ~70 " NVCC_ERROR " ~50 {type name is not allowed|expected a|"
     "identifier __|identifier char16_t|identifier nullptr|is not valid here|"
     "is not a {template|function or static}|literal operator not found|namespace std has no member|"
     "attribute {does not|may not}|a constexpr {member|nonstatic}|pack expansion does not|invalid type|"
     "explicit type is missing}|"
     "intrin.h( ~12 " NVCC_ERROR "|"
     "/bits/{floatn.h|floatn-common.h|mathcalls.h|math-vector.h|c++config.h}( ~12 " NVCC_ERROR "|" NVCC_ERROR
     " identifier _float{32|64|128}|std_function.h ~24 parameter packs not expanded|"
     "/include/c++/ ~24 tuple: ~20 mismatched argument pack lengths|"
     "basic_string.tcc ~30 cannot call member function ~200 _m_set_sharable|"
     "/usr/include/string.h ~24 memcpy was not declared|/include/c++/ ~12 chrono: ~24 internal compiler error"},

    {read_message, HD_TOOLKIT_TOO_OLD, HD_FATAL,
     "This nvcc is older than the language or option that the build asks for.",
     "value c++{14|17|20} is not defined for option std|"
     "unknown option {-|--}generate-dependencies-with-compile"},
    {read_message, HD_TOOLKIT_TOO_OLD, HD_NOTE, "The code needs CUDA $1 or later.",
     "{requires|supported on} cuda# ~8 " OR_LATER "|"
     "could not find cuda{|toolkit}: found unsuitable version ~40 at least#"},
    {read_message, HD_TOOLKIT_TOO_NEW, HD_FATAL,
     "The code uses texture or surface references, which CUDA 12 removed.",
     NVCC_ERROR
     " {texture|surface} is not a template|no template named {texture|surface}>|"
     "incomplete {|class} type ~12 texturereference|overloaded function tex{1d|2d|3d} ~80 are: (<error-type>,"},

    {read_message, HD_TOOLKIT_MISSING, HD_ERROR, "The build finds no nvcc, or no root folder of a toolkit.",
     "no cmake_cuda_compiler could be found|cmake_cuda_compiler-notfound|specify cuda_toolkit_root_dir|"
     "cuda_toolkit_root_dir not found|cuda_toolkit_include (advanced)|no cuda toolset found|"
     "nvcc {|binary|compiler|executable} {could not be {located|found}|" NOT_FOUND "|is not recognized}|"
     "nvcc 不是内部或外部命令|<cuda{_home|_path|_root|home} {|environment variable|env var} {is not set|"
     "not set|does not exist|is not defined|not found}|"
     "cuda {toolkit|compiler|installation|sdk|root} {|path|directory} {not|was not|could not be} found|"
     "<no cuda {toolkit|compiler|installation} {|was} found|" CANNOT_FIND
     " ~5 cuda {toolkit|compiler|installation|sdk|root|path|home}|cmake_cuda_compiler: ~200 is not a full path|"
     "findcuda{|toolkit}.cmake ~20 could not find|could not find cuda (missing: ~60 cuda_{toolkit_root_dir|"
     "nvcc_executable}|error invoking nvcc --version|cuda ~12 .props ~12 was not found"},
    {read_message, HD_TOOLKIT_MISSING, HD_SETBACK, "The build finds no nvcc.",
     "<nvcc> ~16 {not {in|on} {|the|your} {|$}path|not available|is missing}|<no nvcc {found|available}"},
    {read_message, HD_TOOLKIT_MISSING, HD_NOTE, "The build finds no CUDA toolkit.",
     "<cuda {|was} not found|libdevice not found|can't find libdevice directory|cannot find the cuda libraries|"
     "which: no nvcc"},
    {read_whole_clause, HD_TOOLKIT_MISSING, HD_NOTE, "The build finds no CUDA toolkit.", CANNOT_FIND " cuda>"},

    {read_message, HD_HEADER_MISSING, HD_ERROR, "The build finds no cuDNN header.",
     "could not find cudnn (missing: ~40 cudnn_include|cudnn_include{_dir|_dirs|_path|} (advanced)|"
     "cudnn_include{_dir|_path|}-notfound"},

    {read_message, HD_CUDNN_TOO_NEW, HD_FATAL,
     "The build looks for cuDNN's version in cudnn.h, but since cuDNN 8 it is in cudnn_version.h. So the code "
     "expects cuDNN 7 or earlier; the header is 8 or later.",
     "cudnn ~20 {v|ver.|ver|version|version:} ?|cudnn: found unsuitable version {..|?|,}"},
    {read_message, HD_CUDNN_TOO_NEW, HD_FATAL,
     "The code passes the arguments of cuDNN 4 or earlier; the header is 5 or later.",
     "{of type|from|convert} {int|cudnnactivationmode_t|const int *|int *} ~45 {parameter of type|"
     "<to} cudnn{nanpropagation_t|tensorformat_t|activationdescriptor_t}"},
    {read_message, HD_CUDNN_TOO_OLD, HD_NOTE, "The code needs a later cuDNN than the one that it found.",
     "{requires|require|need|needs} {|at least} cudnn {|version|>=}#|cudnn {|version} ~24 is too old|"
     "cudnn {|version|version >|version >=|>=}# ~20 {" OR_LATER "|is required}|"
     "cudnn: found unsuitable version# ~40 at least"},

    {read_message, HD_LIBRARY_MISSING, HD_ERROR, "The build or the program finds no such library.",
     "could not find cudnn (missing: cudnn_lib|" CANNOT_FIND
     " {|the} cudnn librar|cudnn_library{|_path}-notfound|cudnn_library{|_path} (advanced)|"
     "{<cuda_|-lcuda_} ~20 _library{ (advanced)|-notfound}|libcudnn (r ~4 not found in library path|"
     "could not find cuda (missing: cuda_cudart_library|missing cudart library|unable to find cudart library"},
    {read_message, HD_LIBRARY_MISSING, HD_NOTE, "The program cannot load cuDNN.",
     "unable to load cudnn dso|<cudnn {|library} " NOT_FOUND "|library cudart is not initialized"},
    {read_whole_clause, HD_LIBRARY_MISSING, HD_NOTE, "The build or the program finds no cuDNN.",
     CANNOT_FIND " cudnn>"},
    {read_message, HD_LIBRARY_MISSING, HD_ERROR,
     "The program's CUDA module needs a DLL that Windows does not find, most often of CUDA or cuDNN.",
     "error 126 ~300 providers_cuda.dll"},
    {read_message, HD_LIBRARY_MISSING, HD_WARNING,
     "Some CUDA libraries cannot be loaded, so the GPU is not used.", "cannot dlopen some gpu libraries"},

    {read_message, HD_GPU_TOO_OLD, HD_ERROR, "The library needs a higher compute capability than this GPU has.",
     "_status_{|not_supported_}arch_mismatch|requires a feature absent from the {gpu|device}|"
     "requires an architectural feature absent from the device|device not supported by cudnn|"
     "is not compatible with devices with sm <|requires .target sm_# ~8 or higher"},
    {read_message, HD_GPU_TOO_OLD, HD_WARNING, "cuDNN needs a higher compute capability than this GPU has.",
     "<cudnn ~60 {device not supported|arch mismatch}|<{gpu|device|card}> ~30 not supported by cudnn"},
    {read_message, HD_GPU_TOO_OLD, HD_WARNING,
     "The framework needs a higher compute capability than this GPU has.",
     "minimum required cuda capability is|ignoring {|visible} gpu device ~200 capability"},
    {read_message, HD_GPU_TOO_OLD, HD_SETBACK,
     "The program needs a higher compute capability than this GPU has.",
     "no longer supports this gpu|<{gpu|gpus|device|card} {|is|are} too old|"
     "only supports {ampere|turing|volta|pascal} gpus or newer|" CAPABILITY " ~30 " IS_TOO_LOW "|" CAPABILITY
     " ~12 is not supported (requires|"
     "<{need|needs|requires|require}> ~36 " CAPABILITY
     "|{with at least|with minimum required|only supported on gpus with|only supports devices of} " CAPABILITY
     "|" CAPABILITY " ~24 " OR_LATER " {is|} {required|needed}|minimum capability# ~12 current capability"},

    {read_old_capability, HD_GPU_TOO_OLD, HD_SETBACK, "The program does not support compute capability $1.",
     "{compute|cuda} capability{| of}# ~40 {not supported|unsupported|insufficient|the minimum}"},

    {read_message, HD_NO_KERNEL_IMAGE, HD_ERROR,
     "None of the program's kernels was compiled for this GPU's architecture.",
     "no kernel image is available|no{_|}kernel{_|}image{_|}for{_|}device|no{_|}binary{_|}for{_|}gpu|"
     "invalid{_|}device{_|}function|cudasuccess ({8|48|98|209} vs|has no device code compatible with cuda arch|"
     "<cuda ~40 {error|error code|code}{|:|=|(} 209>"},
    {read_message, HD_NO_KERNEL_IMAGE, HD_NOTE, "The program was not built for this GPU's architecture.",
     "{compiled|built} for {the wrong|a different|another} {gpu|cuda|compute}|"
     "not {compiled|built} {for|with support for} {this|your|the current} {gpu|accelerator|compute capab}|"
     "does not include support for the cuda architecture|"
     "kernels compiled for compute capability ~12 on device with"},
    {read_message, HD_NO_KERNEL_IMAGE, HD_SETBACK, "The framework was not built for this GPU's architecture.",
     "with cuda capability sm_ ~12 is not compatible|is not compiled for your gpu|"
     "not compatible with the current pytorch installation"},

    {read_message, HD_NO_KERNEL_IMAGE, HD_SETBACK,
     "The driver cannot use the program's kernels: they are for another GPU, or for a newer driver.",
     "device kernel image is invalid"},

    {read_message, HD_NO_DEVICE, HD_ERROR, "CUDA starts, but no GPU is visible to it (error 100).",
     "no cuda-capable device is {detected|available}|cuda{_|}error{_|}no{_|}device|no cuda gpus are available|"
     "cudasuccess ({38|100} vs|cudagetdevicecount ~30 {returned|error|code}{|:|=} {38|100}>|"
     "nvidia-smi ~100 no devices were found"},
    {read_message, HD_NO_DEVICE, HD_SETBACK, "The program finds no GPU.",
     "<no {|usable|available} {cuda|nvidia} ~12 {device|gpu} ~9 {found|detected|available|present}|"
     "no {|available} device{|s|(s)} {supporting|that support} cuda|" CANNOT_FIND " ~5 cuda ~10 {device|gpu}"},
    {read_message, HD_NO_DEVICE, HD_NOTE, "The program finds no GPU.",
     "no visible gpu devices|<no cuda device|{detected|found} 0 cuda ~10 device|"
     "<no gpu{|s} {|is|are|was|were} {found|detected|available}"},

    {read_message, HD_OUT_OF_MEMORY, HD_ERROR, "An allocation of GPU memory failed.",
     "cuda{_|}error{_|}out{_|}of{_|}memory|cudaerrormemoryallocation|"
     "cu{dnn|blas|sparse|solver}_status_alloc_failed|cufft_alloc_failed|device_allocation_failed|"
     "cudasuccess (2 vs|{cuda|<hip|gpu|mps backend|cuda device} {|is|ran|has run} out of memory|"
     "out of {gpu|device|cuda|video} memory|cuda.{|memory.}outofmemoryerror|torch.outofmemoryerror|"
     "out of memory error on gpu|out of memory {to allocate|while trying to allocate|on device}|"
     "not enough {gpu|video} memory|insufficient {gpu|device} memory|"
     "<cu{|da}{malloc|memalloc}{|pitch|async} failed: out|{cuda|cuda error|gpuassert}: out of memory|"
     "memory allocation failed out of memory|<{cuda|cudamalloc|cumemalloc|thcudacheck|cudacheck} ~10 {error|"
     "fail|exception|status} ~90 out of memory|out of memory allocating ~30 bytes (allocated so far|"
     "error allocating# ~20 bytes of device memory|bfc_arena.cc ~200 failed to allocate memory|"
     "{failed|unable} to allocate ~40 {{on|from} {|the} {gpu|device}>|{gpu|device|cuda0} {memory|buffer}}"},
    {read_message, HD_OUT_OF_MEMORY, HD_ERROR, "An allocation of GPU memory failed.",
     "{cudamalloc|cumemalloc}( ~300 out of memory|{gpu api call|gpuarrayexception|"
     "cuda runtime} ~8 out of memory|cudandarray ~24 allocation failed|cnmem_status_out_of_memory|"
     "<{gpu|device|cuda|video} memory {allocation failed|{|is} exhausted|is insufficient}|"
     "{could not|cannot|can't} allocate ~30 {gpu|device|cuda} memory"},
    {read_unless_on_cpu, HD_OUT_OF_MEMORY, HD_ERROR, "An allocation of GPU memory failed.",
     "oom when allocating tensor"},
    {read_message, HD_OUT_OF_MEMORY, HD_SETBACK, "An allocation of GPU memory failed.",
     "allocator (gpu_ ~12 ran out of memory"},

    {read_message, HD_DOUBLE_DEMOTED, HD_FATAL,
     "The target is below sm_13, which has no doubles. Even if the run succeeded, its results are suspect.",
     "double is not supported. demoting|demoting {|double} to float|said it demoted types"},
    {0}};
