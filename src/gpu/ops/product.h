/* Describing and launching a product of kernels/product.h. */
#ifndef HD_GPU_OPS_PRODUCT_H
#define HD_GPU_OPS_PRODUCT_H

#include "gpu/kernels/product.h"
#include "gpu/ops/job.h"
#include "gpu/ops/walk.h"
#include "ops/fused.h"

typedef struct hd_gpu_finish {
    hd_gpu_arg parts[HD_FINISH_INPUTS]; /* the residual lies like the result */
    float low, high;
} hd_gpu_finish;

/* One that does nothing. */
hd_gpu_finish hd_gpu_no_finish(void);
/* That of the job's call, which is one of ops/fused.h or its plain form. */
hd_gpu_finish hd_gpu_finish_of(const hd_gpu_job *job);
#define HD_GPU_FINISH_ARGS(finish) (finish).parts[0], (finish).parts[1], (finish).parts[2], (finish).parts[3]
/* For the `choose` of such a call, once its output has its strides. */
void hd_gpu_ask_for_finish(hd_call *call);

/* The tracks of a product's walks. */
enum { HD_IN_A, HD_IN_B, HD_IN_Y, HD_IN_PLACES };

/* Each walk has at most HD_DIGITS axes. */
typedef struct hd_gpu_product {
    hd_gpu_arg buffers[3];
    int64_t starts[3]; /* in floats; that of a may be negative, where it is padded */
    hd_gpu_walk rows, depth, batches;
    struct hd_gpu_axis columns;
    hd_padding padding;
    hd_gpu_finish finish;
    bool batches_are_channels; /* the finish's channel is then counted through batches and columns */
} hd_gpu_product;

void hd_gpu_multiply(hd_gpu_job *job, const hd_gpu_product *product);

typedef struct hd_gpu_matrix {
    hd_gpu_arg start;
    int64_t row_stride, column_stride;
} hd_gpu_matrix;

/* y = a b, and the finish. */
void hd_gpu_multiply_matrices(hd_gpu_job *job, int64_t rows, int64_t depth, int64_t columns, hd_gpu_matrix a,
                              hd_gpu_matrix b, hd_gpu_matrix y, hd_gpu_finish finish);

/* For tests, as small shapes would never get the large tiles. From now on this thread's products take this
 * method, of which the last is the direct one, and are cut into up to so many parts. With no parts the choice
 * is free again. */
enum { HD_GPU_PRODUCT_METHODS = 5 };
void hd_gpu_force_products(int index, int parts);

#endif
