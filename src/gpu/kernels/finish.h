/* The finish of ops/fused.h. A part that is absent is given as 1, or for the bias and the residual as -0. */
#ifndef HD_GPU_KERNELS_FINISH_H
#define HD_GPU_KERNELS_FINISH_H

#include "gpu/kernels/index.h"
#include "gpu/kernels/maths.h"

/* A kernel's parameters, in the order of the operator's inputs, and the struct that it makes of them. */
#define FINISH_BUFFERS BUFFER(bias), BUFFER(scale), BUFFER(residual), BUFFER(slope)
#define OPTIONAL(name) (IS_GIVEN(name) ? AT(const float, name) : 0)
#define FINISH_OF(args)                                                                                        \
    { OPTIONAL(bias), OPTIONAL(scale), OPTIONAL(residual), OPTIONAL(slope), (args).low, (args).high }

typedef struct finish {
    GLOBAL const float *bias, *scale, *residual, *slope;
    float low, high;
} finish;

FUNCTION float finished(const finish *f, float y, float scale, float bias, float residual, float slope) {
    y = fma(y, scale, bias) + residual;
    return bounded(y < 0 ? y * slope : y, f->low, f->high);
}

FUNCTION float finish_one(const finish *f, float y, int at, int channel) {
    return finished(f, y, f->scale ? f->scale[channel] : 1.0f, f->bias ? f->bias[channel] : -0.0f,
                    f->residual ? f->residual[at] : -0.0f, f->slope ? f->slope[channel] : 1.0f);
}

/* Four adjacent channels, with everything aligned. */
FUNCTION float4 finish_four(const finish *f, float4 y, int at, int channel) {
    float4 scale = f->scale ? QUAD(f->scale + channel) : splat(1.0f);
    float4 bias = f->bias ? QUAD(f->bias + channel) : splat(-0.0f);
    float4 residual = f->residual ? QUAD(f->residual + at) : splat(-0.0f);
    float4 slope = f->slope ? QUAD(f->slope + channel) : splat(1.0f);
    return FLOAT4(finished(f, y.x, scale.x, bias.x, residual.x, slope.x),
                  finished(f, y.y, scale.y, bias.y, residual.y, slope.y),
                  finished(f, y.z, scale.z, bias.z, residual.z, slope.z),
                  finished(f, y.w, scale.w, bias.w, residual.w, slope.w));
}

#endif
