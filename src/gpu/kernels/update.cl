/* The optimisers' steps. An output may lie on its input, and those after the first may be absent. */
#include "gpu/kernels/prelude.h"

#include "gpu/kernels/index.h"
#include "gpu/kernels/update.h"

KERNEL(HD_BLOCK)
step_sgd(BUFFER(new_w), BUFFER(new_v), BUFFER(w), BUFFER(g), BUFFER(v), BUFFER(rates), hd_sgd_args a) {
    if (INDEX >= a.count)
        return;
    float rate = AT(const float, rates)[0] * a.rate_multiplier, w = AT(const float, w)[INDEX];
    float g = (a.classic ? (float)a.classic * rate : 1.0f) * fma(a.decay, w, AT(const float, g)[INDEX]);
    float v = fma(a.momentum, AT(const float, v)[INDEX], g);
    AT(float, new_w)
    [INDEX] = fma(a.classic ? (float)-a.classic : -rate, a.nesterov ? fma(a.momentum, v, g) : v, w);
    if (IS_GIVEN(new_v))
        AT(float, new_v)[INDEX] = v;
}

KERNEL(HD_BLOCK)
step_adam(BUFFER(new_w), BUFFER(new_m), BUFFER(new_v), BUFFER(w), BUFFER(g), BUFFER(m), BUFFER(v),
          BUFFER(rates), hd_adam_args a) {
    if (INDEX >= a.count)
        return;
    GLOBAL const float *rates = AT(const float, rates);
    float rate = rates[0] * a.rate_multiplier, w = AT(const float, w)[INDEX], g = AT(const float, g)[INDEX];
    if (a.decoupled)
        w = fma(-rate * a.decay, w, w);
    else
        g = fma(a.decay, w, g);
    float m = fma(a.beta1, AT(const float, m)[INDEX], a.gain1 * g);
    float v = fma(a.beta2, AT(const float, v)[INDEX], a.gain2 * g * g);
    AT(float, new_w)[INDEX] = w - rate / rates[1] * m / (sqrt(v) / sqrt(rates[2]) + a.epsilon);
    if (IS_GIVEN(new_m))
        AT(float, new_m)[INDEX] = m;
    if (IS_GIVEN(new_v))
        AT(float, new_v)[INDEX] = v;
}
