/* The three convolutions in cuDNN's terms. hardy-probe makes the same calls first, so this uses nothing else of
 * Hardy. A CUDA context must be current. Each `unsigned` result is cuDNN's status. */
#ifndef HD_GPU_CUDNN_CALLS_H
#define HD_GPU_CUDNN_CALLS_H

#include <stdbool.h>
#include <stdint.h>

#include "gpu/cudnn/api.h"

/* The input, the output and the weights of the forward convolution. A pass computes one from the other two. */
typedef enum hd_cudnn_part { HD_CUDNN_X, HD_CUDNN_Y, HD_CUDNN_W, HD_CUDNN_PARTS } hd_cudnn_part;

/* All three are float32 in C order. Unused entries are zero, so that its bytes can be compared. */
typedef struct hd_cudnn_problem {
    hd_cudnn_part result;
    int rank; /* spatial: 2 or 3 */
    int groups;
    int dims[HD_CUDNN_PARTS][5];
    int pads[3], strides[3], dilations[3];
} hd_cudnn_problem;

typedef struct hd_cudnn_algorithm {
    unsigned number;
    bool is_direct; /* neither Winograd's nor Fourier's */
    size_t workspace_bytes;
} hd_cudnn_algorithm;

enum { HD_CUDNN_MOST_ALGORITHMS = 16 };

/* One thread uses it at a time. */
typedef struct hd_cudnn_calls {
    struct {
#define HD_AS_FIELD(result, name, parameters)                                                                  \
    result(*name) parameters; /* NOLINT(bugprone-macro-parentheses)                                            \
                               */
        HD_CUDNN_FUNCTIONS(HD_AS_FIELD)
    } api;
    size_t version;
    hd_cudnn_handle handle;
    hd_cudnn_tensor x, y;
    hd_cudnn_filter w;
    hd_cudnn_convolution convolution;
} hd_cudnn_calls;

/* Of the members of `api`, which the caller sets. */
extern const char *const hd_cudnn_names[sizeof((hd_cudnn_calls *)0)->api / sizeof(void *)];

/* Close it even if this fails. */
unsigned hd_cudnn_open(hd_cudnn_calls *c);
void hd_cudnn_close(hd_cudnn_calls *c);
/* The deterministic algorithms in full float32, the most promising first. Returns their number. */
int hd_cudnn_list(hd_cudnn_calls *c, const hd_cudnn_problem *p,
                  hd_cudnn_algorithm out[HD_CUDNN_MOST_ALGORITHMS]);
/* The addresses are the device's: of the three parts, and then of the workspace. */
unsigned hd_cudnn_convolve(hd_cudnn_calls *c, const hd_cudnn_problem *p, const hd_cudnn_algorithm *algorithm,
                           const uint64_t addresses[HD_CUDNN_PARTS + 1]);

#endif
