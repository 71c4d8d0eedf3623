/* The part of cuDNN that Hardy calls, which is the same in 7, 8 and 9. tests/gpu/prototypes.c checks it against
 * cudnn.h. Enums are `unsigned`. Statuses were renumbered in 9, so only zero means anything. */
#ifndef HD_GPU_CUDNN_API_H
#define HD_GPU_CUDNN_API_H

#include <stddef.h>

typedef struct cudnnContext *hd_cudnn_handle;
typedef struct cudnnTensorStruct *hd_cudnn_tensor;
typedef struct cudnnFilterStruct *hd_cudnn_filter;
typedef struct cudnnConvolutionStruct *hd_cudnn_convolution;

typedef struct hd_cudnn_rating { /* NOLINT(clang-analyzer-optin.performance.Padding) */
    unsigned algo, status;
    float time;
    size_t memory;
    unsigned determinism, mathType;
    int reserved[3];
} hd_cudnn_rating;

/* cudnn.h has a struct of that layout for each pass. */
#ifndef HD_CUDNN_RATING
#define HD_CUDNN_RATING(pass) hd_cudnn_rating
#endif

/* X(name, value) */
#define HD_CUDNN_CONSTANTS(X)                                                                                  \
    X(CUDNN_DATA_FLOAT, 0)                                                                                     \
    X(CUDNN_TENSOR_NCHW, 0)                                                                                    \
    X(CUDNN_CROSS_CORRELATION, 1)                                                                              \
    X(CUDNN_DETERMINISTIC, 1)                                                                                  \
    X(CUDNN_DEFAULT_MATH, 0)                                                                                   \
    X(CUDNN_FMA_MATH, 3)                                                                                       \
    X(CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, 3)                                                                    \
    X(CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, 0)                                                                    \
    X(CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, 1)                                                                    \
    X(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, 0)                                                                  \
    X(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, 1)                                                                  \
    X(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3, 3)

#define HD_CUDNN_PASS(X, name, pass, first, second, result)                                                    \
    X(unsigned, GetConvolution##name##Algorithm_v7,                                                            \
      (hd_cudnn_handle, first, second, hd_cudnn_convolution, result, int, int *, HD_CUDNN_RATING(pass) *))     \
    X(unsigned, GetConvolution##name##WorkspaceSize,                                                           \
      (hd_cudnn_handle, first, second, hd_cudnn_convolution, result, unsigned, size_t *))                      \
    X(unsigned, Convolution##name,                                                                             \
      (hd_cudnn_handle, const void *, first, const void *, second, const void *, hd_cudnn_convolution,         \
       unsigned, void *, size_t, const void *, result, void *))

/* X(result, name without cudnn, parameters) */
#define HD_CUDNN_FUNCTIONS(X)                                                                                  \
    X(size_t, GetVersion, (void))                                                                              \
    X(const char *, GetErrorString, (unsigned))                                                                \
    X(unsigned, Create, (hd_cudnn_handle *))                                                                   \
    X(unsigned, Destroy, (hd_cudnn_handle))                                                                    \
    X(unsigned, CreateTensorDescriptor, (hd_cudnn_tensor *))                                                   \
    X(unsigned, DestroyTensorDescriptor, (hd_cudnn_tensor))                                                    \
    X(unsigned, SetTensorNdDescriptor, (hd_cudnn_tensor, unsigned, int, const int *, const int *))             \
    X(unsigned, CreateFilterDescriptor, (hd_cudnn_filter *))                                                   \
    X(unsigned, DestroyFilterDescriptor, (hd_cudnn_filter))                                                    \
    X(unsigned, SetFilterNdDescriptor, (hd_cudnn_filter, unsigned, unsigned, int, const int *))                \
    X(unsigned, CreateConvolutionDescriptor, (hd_cudnn_convolution *))                                         \
    X(unsigned, DestroyConvolutionDescriptor, (hd_cudnn_convolution))                                          \
    X(unsigned, SetConvolutionNdDescriptor,                                                                    \
      (hd_cudnn_convolution, int, const int *, const int *, const int *, unsigned, unsigned))                  \
    X(unsigned, SetConvolutionGroupCount, (hd_cudnn_convolution, int))                                         \
    X(unsigned, SetConvolutionMathType, (hd_cudnn_convolution, unsigned))                                      \
    HD_CUDNN_PASS(X, Forward, Fwd, hd_cudnn_tensor, hd_cudnn_filter, hd_cudnn_tensor)                          \
    HD_CUDNN_PASS(X, BackwardData, BwdData, hd_cudnn_filter, hd_cudnn_tensor, hd_cudnn_tensor)                 \
    HD_CUDNN_PASS(X, BackwardFilter, BwdFilter, hd_cudnn_tensor, hd_cudnn_tensor, hd_cudnn_filter)

#endif
