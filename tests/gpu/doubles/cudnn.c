/* A libcudnn for tests, in plain loops over the memory of the driver's double. Its favourite algorithms are the
 * ones that Hardy must pass over, and running one of those aborts.
 *
 * Settings: cudnn=VERSION, cudnn-aborts, cudnn-status=CODE, cudnn-error=PARTS_IN_A_MILLION, cudnn-log. */
#include <stdint.h>
#include <stdio.h>

#include "gpu/cuda_api.h"
#include "gpu/cudnn/api.h"
#include "settings.h"

#define AS_DRIVER_PROTOTYPE(name, parameters) unsigned cu##name parameters;
HD_CUDA_FUNCTIONS(AS_DRIVER_PROTOTYPE)
#define AS_PROTOTYPE(result, name, parameters)                                                                 \
    __attribute__((visibility("default"))) result cudnn##name parameters;
HD_CUDNN_FUNCTIONS(AS_PROTOTYPE)
#define AS_CONSTANT(name, value) name = (value),
enum { HD_CUDNN_CONSTANTS(AS_CONSTANT) BAD_PARAM = 2000, NOT_SUPPORTED = 3000 };
enum { X, Y, W };
enum { ATOMIC = 0, PLAIN = 1, GREEDY = 2, UNSUPPORTED = 4, WINOGRAD = 5, WORKSPACE_BYTES = 1000 };

/* Shapes are widened to five axes. */
struct cudnnTensorStruct {
    int dims[5];
};
struct cudnnFilterStruct {
    int dims[5];
};
struct cudnnConvolutionStruct {
    int pads[3], strides[3], dilations[3], groups;
    unsigned math;
};

static _Noreturn void complain(const char *message) {
    fprintf(stderr, "%s\n", message);
    abort();
}

size_t cudnnGetVersion(void) {
    return (size_t)setting("cudnn", 91900);
}

const char *cudnnGetErrorString(unsigned status) {
    return status == NOT_SUPPORTED ? "CUDNN_STATUS_NOT_SUPPORTED" : "CUDNN_STATUS_BAD_PARAM";
}

unsigned cudnnCreate(hd_cudnn_handle *handle) {
    *handle = malloc(1);
    return cuCtxSynchronize() ? BAD_PARAM : (unsigned)setting("cudnn-status", 0);
}

unsigned cudnnDestroy(hd_cudnn_handle handle) {
    free(handle);
    return 0;
}

#define LIFE_OF(kind, type)                                                                                    \
    unsigned cudnnCreate##kind##Descriptor(type *out) { /* NOLINT(bugprone-macro-parentheses) */               \
        return (*out = calloc(1, sizeof **out)) ? 0 : BAD_PARAM;                                               \
    }                                                                                                          \
    unsigned cudnnDestroy##kind##Descriptor(type descriptor) {                                                 \
        free(descriptor);                                                                                      \
        return 0;                                                                                              \
    }
LIFE_OF(Tensor, hd_cudnn_tensor)
LIFE_OF(Filter, hd_cudnn_filter)
LIFE_OF(Convolution, hd_cudnn_convolution)

static unsigned set_dims(int to[5], unsigned type, int rank, const int dims[]) {
    for (int axis = 0; axis < 5; axis++)
        to[axis] = axis < rank ? dims[axis] : 1;
    return type == CUDNN_DATA_FLOAT && (rank == 4 || rank == 5) ? 0 : BAD_PARAM;
}

unsigned cudnnSetTensorNdDescriptor(hd_cudnn_tensor tensor, unsigned type, int rank, const int *dims,
                                    const int *strides) {
    for (int axis = 0; axis < rank; axis++)
        if (dims[axis] < 1 || strides[axis] != (axis + 1 < rank ? strides[axis + 1] * dims[axis + 1] : 1))
            return BAD_PARAM;
    return set_dims(tensor->dims, type, rank, dims);
}

unsigned cudnnSetFilterNdDescriptor(hd_cudnn_filter filter, unsigned type, unsigned format, int rank,
                                    const int *dims) {
    return format == CUDNN_TENSOR_NCHW ? set_dims(filter->dims, type, rank, dims) : BAD_PARAM;
}

unsigned cudnnSetConvolutionNdDescriptor(hd_cudnn_convolution c, int rank, const int *pads, const int *strides,
                                         const int *dilations, unsigned mode, unsigned type) {
    *c = (struct cudnnConvolutionStruct){{0}, {1, 1, 1}, {1, 1, 1}, 1, CUDNN_DEFAULT_MATH};
    for (int axis = 0; axis < rank && axis < 3; axis++) {
        c->pads[axis] = pads[axis];
        c->strides[axis] = strides[axis];
        c->dilations[axis] = dilations[axis];
    }
    return mode == CUDNN_CROSS_CORRELATION && type == CUDNN_DATA_FLOAT ? 0 : BAD_PARAM;
}

unsigned cudnnSetConvolutionGroupCount(hd_cudnn_convolution c, int groups) {
    c->groups = groups;
    return 0;
}

unsigned cudnnSetConvolutionMathType(hd_cudnn_convolution c, unsigned math) {
    c->math = math;
    return math == CUDNN_FMA_MATH && cudnnGetVersion() < 8000 ? BAD_PARAM : 0;
}

static unsigned check_shapes(const int x[], const int y[], const int w[], hd_cudnn_convolution c) {
    for (int axis = 0; axis < 3; axis++) {
        int room = x[2 + axis] + 2 * c->pads[axis] - (w[2 + axis] - 1) * c->dilations[axis] - 1;
        if (c->pads[axis] < 0 || room < 0 || y[2 + axis] != room / c->strides[axis] + 1)
            complain("cuDNN's double: the output's size does not follow from the input's");
    }
    return x[0] == y[0] && x[1] == w[1] * c->groups && y[1] == w[0] ? 0 : BAD_PARAM;
}

static unsigned rate(unsigned status, int most, int *count, hd_cudnn_rating ratings[]) {
    static const hd_cudnn_rating all[] = {{ATOMIC, .determinism = 0},
                                          {GREEDY, .determinism = CUDNN_DETERMINISTIC},
                                          {UNSUPPORTED, NOT_SUPPORTED, .determinism = CUDNN_DETERMINISTIC},
                                          {WINOGRAD, .determinism = CUDNN_DETERMINISTIC},
                                          {PLAIN, .determinism = CUDNN_DETERMINISTIC}};
    for (*count = 0; *count < most && *count < (int)(sizeof all / sizeof *all); ++*count)
        ratings[*count] = all[*count];
    return status;
}

static unsigned measure(unsigned status, unsigned algorithm, size_t *bytes) {
    *bytes = algorithm == GREEDY ? (size_t)setting("memory", 4L << 30) / 4 : WORKSPACE_BYTES;
    return status;
}

static size_t count_of(const int dims[], int first) {
    return first == 5 ? 1 : (size_t)dims[first] * count_of(dims, first + 1);
}

/* Adds to the result every product that involves one element of y. */
static void add_products(const int *const dims[3], hd_cudnn_convolution c, int result, size_t y_at,
                         float *const parts[3], double sums[]) {
    const int *x = dims[X], *y = dims[Y], *w = dims[W];
    size_t n = y_at / count_of(y, 1), k = y_at / count_of(y, 2) % (size_t)y[1], taps = count_of(w, 1);
    for (size_t tap = 0; tap < taps; tap++) {
        size_t at[3] = {n * (size_t)x[1] + k / (size_t)(y[1] / c->groups) * (size_t)w[1] + tap / count_of(w, 2),
                        y_at, k * taps + tap};
        int axis = 2;
        for (; axis < 5; axis++) {
            int place = (int)(y_at / count_of(y, axis + 1)) % y[axis] * c->strides[axis - 2] -
                        c->pads[axis - 2] +
                        (int)(tap / count_of(w, axis + 1)) % w[axis] * c->dilations[axis - 2];
            if (place < 0 || place >= x[axis])
                break;
            at[X] = at[X] * (size_t)x[axis] + (size_t)place;
        }
        int a = (result + 1) % 3, b = (result + 2) % 3;
        if (axis == 5)
            sums[at[result]] += (double)parts[a][at[a]] * parts[b][at[b]];
    }
}

static void check_call(hd_cudnn_convolution c, unsigned algorithm, void *workspace, size_t bytes) {
    if (setting("cudnn-aborts", 0))
        complain("Unable to load any of {libcudnn_cnn.so.9}");
    if (algorithm == ATOMIC || algorithm == UNSUPPORTED)
        complain("cuDNN's double: that algorithm must not run");
    if (c->math != CUDNN_FMA_MATH && cudnnGetVersion() >= 8000)
        complain("cuDNN's double: TF32 is on");
    if (bytes < WORKSPACE_BYTES || (uintptr_t)workspace % 16 ||
        cuMemsetD8_v2((uintptr_t)workspace, 0xff, bytes) != 0)
        complain("cuDNN's double: the workspace is wrong");
}

static unsigned convolve(const int *const dims[3], const void *const addresses[3], hd_cudnn_convolution c,
                         int result, unsigned algorithm) {
    if (setting("cudnn-log", 0))
        fprintf(stderr, "cuDNN computes %c by algorithm %u\n", "xyw"[result], algorithm);
    float *parts[3];
    unsigned failed = check_shapes(dims[X], dims[Y], dims[W], c);
    size_t count = count_of(dims[result], 0);
    for (int i = 0; i < 3; i++) {
        parts[i] = calloc(count_of(dims[i], 0), sizeof(float));
        failed |= cuMemcpyDtoH_v2(parts[i], (uintptr_t)addresses[i], count_of(dims[i], 0) * sizeof(float));
    }
    double *sums = calloc(count, sizeof *sums);
    for (size_t at = 0; !failed && at < count_of(dims[Y], 0); at++)
        add_products(dims, c, result, at, parts, sums);
    double error = algorithm == PLAIN ? 0 : (double)setting("cudnn-error", 0) * 1e-6;
    for (size_t at = 0; at < count; at++)
        parts[result][at] = (float)(sums[at] * (1 + error));
    failed |= cuMemcpyHtoD_v2((uintptr_t)addresses[result], parts[result], count * sizeof(float));
    free(sums);
    for (int i = 0; i < 3; i++)
        free(parts[i]);
    return failed ? BAD_PARAM : 0;
}

/* Each pass has the descriptors of x, y and w, and their addresses, in an order of its own. */
#define PASS(name, result, first_type, first, second_type, second, last_type, last)                            \
    unsigned cudnnGetConvolution##name##Algorithm_v7(                                                          \
        hd_cudnn_handle handle, first_type first, second_type second, hd_cudnn_convolution c, last_type last,  \
        int most, int *count, hd_cudnn_rating *ratings) {                                                      \
        return rate(handle ? check_shapes(x->dims, y->dims, w->dims, c) : BAD_PARAM, most, count, ratings);    \
    }                                                                                                          \
    unsigned cudnnGetConvolution##name##WorkspaceSize(hd_cudnn_handle handle, first_type first,                \
                                                      second_type second, hd_cudnn_convolution c,              \
                                                      last_type last, unsigned algorithm, size_t *bytes) {     \
        return measure(handle ? check_shapes(x->dims, y->dims, w->dims, c) : BAD_PARAM, algorithm, bytes);     \
    }                                                                                                          \
    unsigned cudnnConvolution##name(hd_cudnn_handle handle, const void *alpha, first_type first,               \
                                    const void *first##_at, second_type second, const void *second##_at,       \
                                    hd_cudnn_convolution c, unsigned algorithm, void *workspace, size_t bytes, \
                                    const void *beta, last_type last, void *last##_at) {                       \
        if (!handle || *(const float *)alpha != 1 || *(const float *)beta != 0)                                \
            return BAD_PARAM;                                                                                  \
        check_call(c, algorithm, workspace, bytes);                                                            \
        return convolve((const int *[]){x->dims, y->dims, w->dims}, (const void *[]){x_at, y_at, w_at}, c,     \
                        result, algorithm);                                                                    \
    }
PASS(Forward, Y, hd_cudnn_tensor, x, hd_cudnn_filter, w, hd_cudnn_tensor, y)
PASS(BackwardData, X, hd_cudnn_filter, w, hd_cudnn_tensor, y, hd_cudnn_tensor, x)
PASS(BackwardFilter, W, hd_cudnn_tensor, x, hd_cudnn_tensor, y, hd_cudnn_filter, w)
