/* The kernel files, as cmake/gpu_programs.cmake embeds them. */
#ifndef HD_GPU_PROGRAMS_H
#define HD_GPU_PROGRAMS_H

#include "base/common.h"

typedef struct hd_gpu_program {
    const char *name;
    bool needs_doubles;
    const char *source; /* for OpenCL, with its includes pasted in */
    const char *ptx;    /* NULL if it was out of date and the build had no clang */
} hd_gpu_program;

size_t hd_gpu_program_count(void);
const hd_gpu_program *hd_gpu_program_at(size_t index);

#endif
