#include "gpu/programs.h"

#define HD_PROGRAM(name) extern const hd_gpu_program hd_gpu_program_##name;
#include "programs.def"
#undef HD_PROGRAM

static const hd_gpu_program *const programs[] = {
#define HD_PROGRAM(name) &hd_gpu_program_##name,
#include "programs.def"
};

size_t hd_gpu_program_count(void) {
    return HD_COUNT(programs);
}

const hd_gpu_program *hd_gpu_program_at(size_t index) {
    return programs[index];
}
