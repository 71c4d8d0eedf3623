/* Running operations on the GPU of support/gpus.h, and judging them. */
#ifndef HD_TESTS_GPU_OPERATIONS_H
#define HD_TESTS_GPU_OPERATIONS_H

#include "support/operations.h"

/* Borrowed. It is opened once, so that kernels are compiled once, and skips the test if there is no GPU. */
hd_context *shared_gpu_context(void);
/* A group's teardown. */
int close_shared_gpu(void **state);

/* Whether the GPU has a kernel for it, with its inputs in C order. */
bool gpu_takes(const operation *o);

/* An operation on these inputs, which it takes. `attrs` must outlive it. */
void write_operation(operation *o, const hd_op *op, const hd_attr *attrs, int outputs, hd_tensor *const in[],
                     size_t count);
#define FLOATS(...) random_tensor(HD_TYPE(HD_FLOAT32, __VA_ARGS__), __COUNTER__)
#define INTS(name, ...) HD_INTS(name, ((const int64_t[]){__VA_ARGS__}), HD_COUNT(((int64_t[]){__VA_ARGS__})))
#define TENSORS(...) (hd_tensor *const[]){__VA_ARGS__}, HD_COUNT(((hd_tensor *const[]){__VA_ARGS__}))

/* The GPU has a kernel for it, whose results are those of the reference kernel. */
void assert_gpu_agrees(operation *o, double tolerance);

#endif
