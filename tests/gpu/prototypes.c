/* Compiles only if Hardy's own declarations agree with those of the vendors' headers that are installed. */
#include <stddef.h>

#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name);
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define SAME_TYPE(function, result, parameters)                                                                \
    _Static_assert(__builtin_types_compatible_p(__typeof__(function), result parameters), #function);

#if __has_include(<cuda.h>)
#include <cuda.h>

#include "gpu/cuda_api.h"

/* cuda.h's macros would turn an outdated name into that of another function than dlsym finds. */
#define TEXT_OF(name) #name
#define NOT_RENAMED(function, text) _Static_assert(sizeof TEXT_OF(function) == sizeof(text), text);
#define SAME_CUDA(name, parameters) SAME_TYPE(cu##name, unsigned, parameters) NOT_RENAMED(cu##name, "cu" #name)
HD_CUDA_CONSTANTS(SAME_VALUE)
HD_CUDA_FUNCTIONS(SAME_CUDA)
#endif

#if __has_include(<cudnn.h>) && __has_include(<cuda_runtime.h>)
#include <cudnn.h>

#define HD_CUDNN_RATING(pass) cudnnConvolution##pass##AlgoPerf_t
#include "gpu/cudnn/api.h"

#if CUDNN_MAJOR < 8
enum { CUDNN_FMA_MATH = 3 };
#endif
#define SAME_CUDNN(result, name, parameters) SAME_TYPE(cudnn##name, result, parameters)
#define SAME_FIELD(pass, field)                                                                                \
    _Static_assert(offsetof(HD_CUDNN_RATING(pass), field) == offsetof(hd_cudnn_rating, field), #field);
#define SAME_RATING(pass)                                                                                      \
    _Static_assert(sizeof(HD_CUDNN_RATING(pass)) == sizeof(hd_cudnn_rating), #pass);                           \
    SAME_FIELD(pass, algo) SAME_FIELD(pass, status) SAME_FIELD(pass, determinism)
HD_CUDNN_CONSTANTS(SAME_VALUE)
HD_CUDNN_FUNCTIONS(SAME_CUDNN)
SAME_RATING(Fwd)
SAME_RATING(BwdData)
SAME_RATING(BwdFilter)
#endif

#if __has_include(<CL/cl.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "gpu/opencl_api.h"

#define SAME_OPENCL_VALUE(name, value) SAME_VALUE(CL_##name, value)
#define SAME_OPENCL(result, name, parameters) SAME_TYPE(cl##name, result, parameters)
HD_OPENCL_CONSTANTS(SAME_OPENCL_VALUE)
HD_OPENCL_FUNCTIONS(SAME_OPENCL)
#endif
