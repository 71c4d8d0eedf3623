/* What the parts of hardy-probe share. */
#ifndef HD_GPU_PROBER_PROBER_H
#define HD_GPU_PROBER_PROBER_H

#include "gpu/probe.h"

/* One line for gpu/probe.c. */
void record(const char *format, ...) HD_PRINTF(1, 2);
/* A function of the library that is being examined. If there is none, the program ends. */
void *function(const char *name);
void try_convolution(int cuda_ordinal);

#endif
