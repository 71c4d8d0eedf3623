/* What map.cl and its host code share: a program of element-wise steps on a few registers. */
#ifndef HD_GPU_KERNELS_MAP_H
#define HD_GPU_KERNELS_MAP_H

#include "gpu/kernels/index.h"

#define HD_MAP_THREADS 128
#define HD_MAP_SOURCES 6
#define HD_MAP_REGISTERS 8
#define HD_MAP_INSTRUCTIONS 32

/* Each is an operator, and its result from the operands a, b and c and the attributes p and q. Truths are 1 and
 * 0. The light ones are compiled once for each of four elements, and the heavy ones once for all. */
/* clang-format off */
#define HD_LIGHT_OPERATORS(X) \
    X(add, a + b) X(sub, a - b) X(mul, a * b) X(div, a / b) X(neg, -a) X(abs, fabs(a)) X(sqrt, sqrt(a)) \
    X(max, a >= b || isnan(a) ? a : b) X(min, a <= b || isnan(a) ? a : b) X(where, a != 0 ? b : c) \
    X(relu, a < 0 ? 0.0f : a) X(relu_grad, b > 0 ? a : 0.0f) \
    X(leaky_relu, a < 0 ? p * a : a) X(prelu, a < 0 ? b * a : a) \
    X(equal, (float)(a == b)) X(greater, (float)(a > b)) X(less, (float)(a < b)) \
    X(greater_or_equal, (float)(a >= b)) X(less_or_equal, (float)(a <= b))
#define HD_HEAVY_OPERATORS(X) \
    X(sigmoid, hd_sigmoid(a)) X(tanh, hd_tanh(a)) X(exp, hd_exp(a)) X(expm1, hd_expm1(a)) X(log, hd_log(a)) \
    X(log2, hd_log2(a)) X(log10, hd_log2(a) * 0.3010299957f) X(log1p, hd_log1p(a)) X(pow, hd_pow(a, b)) \
    X(sin, hd_sin(a)) X(cos, hd_cos(a)) X(erf, hd_erf(a)) X(reciprocal, 1.0f / a) \
    X(softplus, (a > 0 ? a : 0.0f) + hd_log1p(hd_exp(-fabs(a)))) X(elu, a < 0 ? p * hd_expm1(a) : a) \
    X(hard_sigmoid, bounded(fma(p, a, q), 0.0f, 1.0f)) X(hard_swish, a * bounded(a / 6.0f + 0.5f, 0.0f, 1.0f)) \
    X(thresholded_relu, a <= p ? 0.0f : a) X(sign, a > 0 ? 1.0f : a < 0 ? -1.0f : fabs(a)) \
    X(floor, floor(a)) X(ceil, ceil(a)) X(round, rint(a)) X(trunc, trunc(a)) \
    X(is_nan, (float)(a != a)) X(is_inf, (float)((a == -INFINITY && p != 0) || (a == INFINITY && q != 0))) \
    X(not, 1.0f - a) X(and, a * b) X(or, fmax(a, b)) X(xor, (float)(a != b))
#define HD_LIGHT_STEPS(X) \
    HD_LIGHT_OPERATORS(X) X(same, a) X(truth, (float)(a != 0)) X(at_least, a < b ? b : a) X(at_most, a > b ? b : a)
/* clang-format on */

#define HD_STEP_NAME(name, result) HD_STEP_##name,
enum { HD_LIGHT_STEPS(HD_STEP_NAME) HD_HEAVY_OPERATORS(HD_STEP_NAME) };

typedef struct hd_map_instruction {
    uint8_t function, result, operands[3];
    float attrs[2];
} hd_map_instruction;

/* How a thread reaches its four elements of a row. */
enum { HD_MAP_QUADS, HD_MAP_FLOATS, HD_MAP_BOOLS };

typedef struct hd_map_operand {
    hd_steps steps; /* to the first of the four */
    int32_t gap, access;
} hd_map_operand;

/* Source i begins in register i. */
typedef struct hd_map_args {
    int32_t quads, row_quads, row_size, source_count, instruction_count;
    hd_divider by_row_quads;
    hd_radix radix;
    hd_map_operand sources[HD_MAP_SOURCES], result;
    hd_map_instruction instructions[HD_MAP_INSTRUCTIONS];
} hd_map_args;

#endif
