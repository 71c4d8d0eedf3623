#include "cpu/backend.h"

#include <strings.h>

#include "base/cpu.h"
#include "base/error.h"
#include "cpu/kernels.h"

typedef struct cpu_backend {
    hd_backend backend;
    const hd_micro *micro;
    bool (*is_available)(void); /* NULL: always */
    bool direct_only;
} cpu_backend;

static const hd_kernel *choose(const hd_backend *backend, hd_call *call) {
    static const hd_kernel *(*const choosers[])(hd_call *) = {hd_choose_map,
                                                              hd_choose_copy,
                                                              hd_choose_expansion,
                                                              hd_choose_winograd,
                                                              hd_choose_winograd_weight_grad,
                                                              hd_choose_channelwise,
                                                              hd_choose_conv,
                                                              hd_choose_mat_mul,
                                                              hd_choose_pool,
                                                              hd_choose_reduce,
                                                              hd_choose_batch_norm,
                                                              hd_choose_scale,
                                                              hd_choose_softmax,
                                                              hd_choose_update,
                                                              hd_choose_recurrent,
                                                              hd_choose_gather,
                                                              hd_choose_regions,
                                                              hd_choose_places,
                                                              hd_choose_group_normalize,
                                                              hd_choose_local_response,
                                                              hd_choose_fused_map,
                                                              hd_choose_resample,
                                                              hd_choose_weighted_rows,
                                                              hd_choose_random,
                                                              hd_choose_wide,
                                                              hd_choose_fold,
                                                              hd_choose_wide_mat_mul,
                                                              hd_choose_reference};
    (void)backend;
    const hd_kernel *kernel = NULL;
    for (size_t i = 0; i < HD_COUNT(choosers) && !kernel; i++)
        kernel = choosers[i](call);
    return kernel;
}

#define BACKENDS(set, is_available)                                                                            \
    {{"cpu", NULL, choose}, &hd_micro_table_##set, is_available, false}, {                                     \
        {"cpu", NULL, choose}, &hd_micro_table_##set, is_available, true                                       \
    }

/* The best first, each followed by its twin without Winograd. */
static const cpu_backend backends[] = {
#if defined(HD_EMULATE_AVX512)
    BACKENDS(avx512, NULL),
#elif defined(HD_HAVE_AVX512)
    BACKENDS(avx512, hd_cpu_has_avx512),
#endif
#ifdef HD_HAVE_AVX2
    BACKENDS(avx2, hd_cpu_has_avx2),
#endif
#ifdef HD_HAVE_NEON
    BACKENDS(neon, NULL),
#endif
#ifdef HD_HAVE_PORTABLE
    BACKENDS(portable, NULL),
#endif
};

hd_status hd_cpu_backend(const char *instruction_set, const hd_backend **out, hd_error **err) {
    for (size_t i = 0; i < HD_COUNT(backends); i++) {
        const cpu_backend *candidate = &backends[i];
        bool wanted =
            !instruction_set || !*instruction_set || strcasecmp(instruction_set, candidate->micro->name) == 0;
        if (wanted && (!candidate->is_available || candidate->is_available())) {
            *out = &candidate->backend;
            return HD_OK;
        }
    }
    return hd_fail(err, HD_E_DEVICE,
                   "HARDY_ISA is '%s', which this processor or this build lacks; unset it, or use 'portable'",
                   instruction_set);
}

const char *hd_cpu_instruction_set(const hd_backend *backend) {
    return ((const cpu_backend *)backend)->micro->name;
}

const hd_micro *hd_micro_of(const hd_call *call) {
    return ((const cpu_backend *)call->backend)->micro;
}

const hd_backend *hd_cpu_direct_only(const hd_backend *backend) {
    const cpu_backend *cpu = (const cpu_backend *)backend;
    return &cpu[!cpu->direct_only].backend;
}

bool hd_keeps_to_direct_convolution(const hd_call *call) {
    return ((const cpu_backend *)call->backend)->direct_only;
}
