#include "gpu/cudnn/calls.h"

#define AS_CONSTANT(name, value) name = (value),
enum { HD_CUDNN_CONSTANTS(AS_CONSTANT) FIRST_WITH_TF32 = 8000 };

#define AS_NAME(result, name, parameters) "cudnn" #name,
const char *const hd_cudnn_names[] = {HD_CUDNN_FUNCTIONS(AS_NAME)};

unsigned hd_cudnn_open(hd_cudnn_calls *c) {
    c->version = c->api.GetVersion();
    hd_cudnn_handle handle = NULL;
    unsigned status = c->api.Create(&handle);
    c->handle = status ? NULL : handle;
    status = status ? status : c->api.CreateTensorDescriptor(&c->x);
    status = status ? status : c->api.CreateTensorDescriptor(&c->y);
    status = status ? status : c->api.CreateFilterDescriptor(&c->w);
    return status ? status : c->api.CreateConvolutionDescriptor(&c->convolution);
}

void hd_cudnn_close(hd_cudnn_calls *c) {
    if (c->convolution)
        c->api.DestroyConvolutionDescriptor(c->convolution);
    if (c->w)
        c->api.DestroyFilterDescriptor(c->w);
    if (c->y)
        c->api.DestroyTensorDescriptor(c->y);
    if (c->x)
        c->api.DestroyTensorDescriptor(c->x);
    if (c->handle)
        c->api.Destroy(c->handle);
}

static unsigned describe_tensor(const hd_cudnn_calls *c, hd_cudnn_tensor tensor, int rank, const int dims[]) {
    int strides[5] = {0};
    for (int axis = rank - 1, stride = 1; axis >= 0; stride *= dims[axis--])
        strides[axis] = stride;
    return c->api.SetTensorNdDescriptor(tensor, CUDNN_DATA_FLOAT, rank, dims, strides);
}

/* From 8 on, the default arithmetic is TF32 where the GPU has it. */
static unsigned describe(const hd_cudnn_calls *c, const hd_cudnn_problem *p) {
    int rank = p->rank + 2;
    unsigned math = c->version >= FIRST_WITH_TF32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
    unsigned status = describe_tensor(c, c->x, rank, p->dims[HD_CUDNN_X]);
    status = status ? status : describe_tensor(c, c->y, rank, p->dims[HD_CUDNN_Y]);
    if (status == 0)
        status =
            c->api.SetFilterNdDescriptor(c->w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, rank, p->dims[HD_CUDNN_W]);
    if (status == 0)
        status = c->api.SetConvolutionNdDescriptor(c->convolution, p->rank, p->pads, p->strides, p->dilations,
                                                   CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    status = status ? status : c->api.SetConvolutionGroupCount(c->convolution, p->groups);
    return status ? status : c->api.SetConvolutionMathType(c->convolution, math);
}

/* By cuDNN's heuristics. Timing them would let two runs of one job choose differently. */
static unsigned rate(const hd_cudnn_calls *c, hd_cudnn_part result, int *count, hd_cudnn_rating ratings[]) {
    const int most = HD_CUDNN_MOST_ALGORITHMS;
    if (result == HD_CUDNN_Y)
        return c->api.GetConvolutionForwardAlgorithm_v7(c->handle, c->x, c->w, c->convolution, c->y, most,
                                                        count, ratings);
    if (result == HD_CUDNN_X)
        return c->api.GetConvolutionBackwardDataAlgorithm_v7(c->handle, c->w, c->y, c->convolution, c->x, most,
                                                             count, ratings);
    return c->api.GetConvolutionBackwardFilterAlgorithm_v7(c->handle, c->x, c->y, c->convolution, c->w, most,
                                                           count, ratings);
}

static unsigned measure(const hd_cudnn_calls *c, hd_cudnn_part result, unsigned number, size_t *bytes) {
    if (result == HD_CUDNN_Y)
        return c->api.GetConvolutionForwardWorkspaceSize(c->handle, c->x, c->w, c->convolution, c->y, number,
                                                         bytes);
    if (result == HD_CUDNN_X)
        return c->api.GetConvolutionBackwardDataWorkspaceSize(c->handle, c->w, c->y, c->convolution, c->x,
                                                              number, bytes);
    return c->api.GetConvolutionBackwardFilterWorkspaceSize(c->handle, c->x, c->y, c->convolution, c->w, number,
                                                            bytes);
}

/* The three that add with atomics are refused by number too, whatever their rating says. */
static bool is_repeatable(hd_cudnn_part result, const hd_cudnn_rating *rating) {
    if (result == HD_CUDNN_X && rating->algo == CUDNN_CONVOLUTION_BWD_DATA_ALGO_0)
        return false;
    if (result == HD_CUDNN_W && (rating->algo == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0 ||
                                 rating->algo == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3))
        return false;
    return rating->determinism == CUDNN_DETERMINISTIC;
}

/* A rating's own arithmetic is ignored: the descriptor's decides what runs, and what workspace that needs. */
int hd_cudnn_list(hd_cudnn_calls *c, const hd_cudnn_problem *p,
                  hd_cudnn_algorithm out[HD_CUDNN_MOST_ALGORITHMS]) {
    static const unsigned last_direct[] = {[HD_CUDNN_X] = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
                                           [HD_CUDNN_Y] = CUDNN_CONVOLUTION_FWD_ALGO_DIRECT,
                                           [HD_CUDNN_W] = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1};
    hd_cudnn_rating ratings[HD_CUDNN_MOST_ALGORITHMS] = {{0}};
    int rated = 0, count = 0;
    if (describe(c, p) != 0 || rate(c, p->result, &rated, ratings) != 0 || describe(c, p) != 0)
        return 0;
    for (int i = 0; i < rated && i < HD_CUDNN_MOST_ALGORITHMS; i++) {
        out[count] = (hd_cudnn_algorithm){ratings[i].algo, ratings[i].algo <= last_direct[p->result], 0};
        count += ratings[i].status == 0 && is_repeatable(p->result, &ratings[i]) &&
                 measure(c, p->result, ratings[i].algo, &out[count].workspace_bytes) == 0;
    }
    return count;
}

unsigned hd_cudnn_convolve(hd_cudnn_calls *c, const hd_cudnn_problem *p, const hd_cudnn_algorithm *algorithm,
                           const uint64_t addresses[HD_CUDNN_PARTS + 1]) {
    static const float one = 1, zero = 0;
    void *at[HD_CUDNN_PARTS + 1];
    for (int i = 0; i <= HD_CUDNN_PARTS; i++)
        at[i] = (void *)(uintptr_t)addresses[i]; /* NOLINT(performance-no-int-to-ptr) */
    void *x = at[HD_CUDNN_X], *y = at[HD_CUDNN_Y], *w = at[HD_CUDNN_W], *workspace = at[HD_CUDNN_PARTS];
    unsigned status = describe(c, p), number = algorithm->number;
    size_t bytes = algorithm->workspace_bytes;
    if (status != 0)
        return status;
    if (p->result == HD_CUDNN_Y)
        return c->api.ConvolutionForward(c->handle, &one, c->x, x, c->w, w, c->convolution, number, workspace,
                                         bytes, &zero, c->y, y);
    if (p->result == HD_CUDNN_X)
        return c->api.ConvolutionBackwardData(c->handle, &one, c->w, w, c->y, y, c->convolution, number,
                                              workspace, bytes, &zero, c->x, x);
    return c->api.ConvolutionBackwardFilter(c->handle, &one, c->x, x, c->y, y, c->convolution, number,
                                            workspace, bytes, &zero, c->w, w);
}
