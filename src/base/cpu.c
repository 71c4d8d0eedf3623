#include "base/cpu.h"

#include <sched.h>
#include <unistd.h>

#include "base/container.h"

int hd_usable_cores(void) {
    int64_t cores = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef CPU_COUNT
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask) == 0)
        cores = CPU_COUNT(&mask);
#endif
    return (int)hd_max(hd_min(cores, hd_container_cores()), 1);
}

bool hd_cpu_has_avx2(void) {
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
    return false;
#endif
}

bool hd_cpu_has_avx512(void) {
#if defined(__x86_64__)
    return hd_cpu_has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#else
    return false;
#endif
}

uint64_t hd_float_mode(void) {
    uint64_t mode = 0;
#if defined(__x86_64__)
    mode = __builtin_ia32_stmxcsr();
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
}

void hd_set_float_mode(uint64_t mode) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#else
    (void)mode;
#endif
}

uint64_t hd_float_mode_flushing(uint64_t mode) {
#if defined(__x86_64__)
    mode |= 0x8040; /* flush to zero; denormals are zero */
#elif defined(__aarch64__)
    mode |= 1U << 24;
#endif
    return mode;
}
