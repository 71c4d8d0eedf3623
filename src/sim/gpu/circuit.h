/* An engine's copy on a GPU. While it steps there, the engine's own state falls behind, and is fetched when
 * wanted. */
#ifndef HD_SIM_GPU_CIRCUIT_H
#define HD_SIM_GPU_CIRCUIT_H

#include "gpu/gpu.h"
#include "sim/engine.h"
#include "sim/gpu/tables.h"

typedef struct hd_sim_gpu {
    hd_gpu *gpu;
    hd_gpu_kernel *advance, *deliver;
    hd_storage *constants, *integers, *blocks, *runs, *events, *starts; /* fixed */
    hd_storage *state, *held, *input, *samples, *spikes, *broken;
    hd_sim_gpu_window window; /* what all windows have in common */
    int64_t burst;            /* the most steps between two waits */
    bool has_events;
    bool is_ahead, is_behind; /* of the engine's state */
    int32_t *feed_columns;    /* for each slot */
    void *staging;            /* room for a burst's input, its spikes, or the slots' NaN */
} hd_sim_gpu;

/* upload.c. Sets engine->gpu, which is released with the engine even if this fails. */
hd_status hd_sim_gpu_create(hd_gpu *gpu, hd_sim_engine *engine, hd_error **err);
void hd_sim_gpu_release(hd_sim_gpu *copy);

/* step.c. As hd_sim_engine_run; the first part logs all spikes. */
hd_status hd_sim_gpu_steps(const hd_sim *sim, int64_t steps, hd_error **err);
/* Call these before reading the engine's state, and before changing it or its held currents. Without a GPU they
 * do nothing. */
hd_status hd_sim_gpu_fetch(const hd_sim_engine *engine, bool will_change, hd_error **err);
hd_status hd_sim_gpu_send_held(const hd_sim_engine *engine, hd_error **err);

#endif
