/* What the element-wise kernels share. They take calls of fewer than HD_WALK_TRACKS inputs. */
#ifndef HD_GPU_OPS_MAP_H
#define HD_GPU_OPS_MAP_H

#include "gpu/ops/walk.h"
#include "ops/op.h"

/* The tracks are the output and then the inputs that are present. It lists them, and gives their number. */
int hd_gpu_walk_elements(const hd_call *call, hd_gpu_walk *walk, const hd_view *views[HD_WALK_TRACKS]);
/* Asks for strides with which that walk has at most HD_DIGITS axes. False if there are none. */
bool hd_gpu_ask_for_elements(hd_call *call);
/* The same, with everything in C order. */
bool hd_gpu_ask_for_plain_elements(hd_call *call);

#endif
