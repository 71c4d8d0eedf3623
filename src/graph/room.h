/* What to say when a plan's working memory does not fit on its GPU. */
#ifndef HD_GRAPH_ROOM_H
#define HD_GRAPH_ROOM_H

#include "gpu/gpu.h"

/* The working memory that the same work needs for a smaller batch, or -1 if it cannot be planned for that. */
typedef int64_t hd_batch_bytes(void *user, int64_t batch);

/* Fails with the size needed and a batch that would fit. `batch` is 0 if the work has none. */
hd_status hd_fail_for_room(hd_gpu *gpu, int64_t bytes, int64_t batch, hd_batch_bytes *measure, void *user,
                           hd_error **err);

#endif
