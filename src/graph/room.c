#include "graph/room.h"

#include <stdio.h>

#include "base/error.h"

/* Part of the memory, such as the weights' gradients, does not shrink with the batch. So each guess is planned,
 * and is a little lower than the proportion says. */
static void advise(int64_t room, int64_t bytes, int64_t batch, hd_batch_bytes *measure, void *user,
                   char advice[], size_t size) {
    for (double share = 1; batch > 1; share *= 0.95) {
        batch = hd_max(hd_min((int64_t)(share * (double)batch * (double)room / (double)bytes), batch - 1), 1);
        bytes = measure(user, batch);
        if (bytes <= room) {
            snprintf(advice, size, "a batch of %s%lld would fit", bytes < 0 ? "about " : "", (long long)batch);
            return;
        }
    }
    snprintf(advice, size, "%stry a smaller input, or the CPU",
             batch == 1 ? "not even a batch of 1 fits, so " : "");
}

hd_status hd_fail_for_room(hd_gpu *gpu, int64_t bytes, int64_t batch, hd_batch_bytes *measure, void *user,
                           hd_error **err) {
    int64_t room = hd_gpu_room(gpu);
    char advice[128];
    advise(room, bytes, batch, measure, user, advice, sizeof advice);
    return hd_fail(err, HD_E_MEMORY, "out of memory on %s: %s more is needed, and %s is free; %s", gpu->name,
                   hd_gpu_size_text(bytes).text, hd_gpu_size_text(room).text, advice);
}
