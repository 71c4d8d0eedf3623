/* What recurrent.cl and its host code share. The slots of a row are those of ops/recurrent.h. */
#ifndef HD_GPU_KERNELS_RECURRENT_H
#define HD_GPU_KERNELS_RECURRENT_H

#include <stdint.h>

/* A plain GRU has a product between its reset gate and the rest, so it takes two stages each way. */
enum { HD_STAGE_TANH, HD_STAGE_RELU, HD_STAGE_GRU, HD_STAGE_LINEAR_GRU, HD_STAGE_LSTM, HD_STAGE_GRU_RESET };

/* A thread has one unit of one sequence. Buffers begin at the step's first row. */
typedef struct hd_cell_args {
    int32_t stage, batch, hidden, gates, slots, deltas;
} hd_cell_args;

#endif
