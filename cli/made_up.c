#include "made_up.h"

#include <stdlib.h>

#include "figures.h"

/* Reals are spread over 0 .. 1. Integers are 1, which serves as an index, a count and a mask. */
static hd_tensor *made_up(hd_dtype dtype, size_t rank, const int64_t *dims) {
    hd_tensor *reals, *tensor;
    check(hd_tensor_create(HD_FLOAT32, dims, rank, &reals, ERR));
    float *values = hd_tensor_mutable_data(reals);
    uint32_t state = 1;
    for (int64_t i = 0, count = hd_tensor_count(reals); i < count; i++) {
        state = state * 1664525U + 1013904223U;
        values[i] = is_real_type(dtype) ? (float)(state >> 8) * 0x1p-24F : 1;
    }
    check(hd_tensor_convert(reals, dtype, &tensor, ERR));
    hd_tensor_release(reals);
    return tensor;
}

static hd_tensor *untouched_zeros(hd_dtype dtype, size_t rank, const int64_t *dims) {
    size_t bytes = hd_dtype_size(dtype);
    for (size_t axis = 0; axis < rank; axis++)
        if (__builtin_mul_overflow(bytes, dims[axis], &bytes))
            fail("an input of %s is too large", dims_text(rank, dims, NULL).text);
    void *zeros = need(calloc(bytes ? bytes : 1, 1));
    hd_tensor *tensor;
    check(hd_tensor_wrap(dtype, dims, rank, zeros, free, zeros, &tensor, ERR));
    return tensor;
}

hd_tensor **made_up_inputs(const hd_model *model, int64_t batch, int64_t size, bool for_running) {
    hd_tensor **inputs = need(calloc(hd_model_input_count(model) + 1, sizeof *inputs));
    for (size_t i = 0; i < hd_model_input_count(model); i++) {
        hd_port_info port = input_port(model, i);
        int64_t dims[MOST_AXES];
        size_t rank = 0;
        for (; (int32_t)rank < port.rank && rank < MOST_AXES; rank++)
            dims[rank] = port.dims[rank] >= 0 ? port.dims[rank] : rank == 0 ? batch : size;
        hd_dtype dtype = port.dtype == HD_NO_DTYPE ? HD_FLOAT32 : port.dtype;
        inputs[i] = (for_running || !is_real_type(dtype) ? made_up : untouched_zeros)(dtype, rank, dims);
    }
    return inputs;
}
