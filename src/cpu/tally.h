/* The statistics of FusedConvMoments, gathered while the results are still in cache. A kernel divides its
 * pixels into small patches, by the shape alone, and has each summed as soon as it is stored. The patches are
 * then added in order, so the threads do not sway the bits. For other operators all of this does nothing. */
#ifndef HD_CPU_TALLY_H
#define HD_CPU_TALLY_H

#include "cpu/kernels.h"

typedef struct hd_tally {
    int64_t patches, channels;
    size_t at;   /* in the scratch */
    float *sums; /* once bound, and unless there are no patches: a row of sums and one of squares for each */
} hd_tally;

bool hd_wants_moments(const hd_call *call);
/* Adds to the call's scratch. With no patches, the result is measured afterwards. */
hd_tally hd_plan_tally(hd_call *call, int64_t patches);
hd_tally hd_bind_tally(const hd_call *call, hd_tally planned);

/* `channel` is the first of the patch's. */
static inline void hd_tally_patch(const hd_micro *micro, const hd_tally *tally, int64_t index, int64_t channel,
                                  const hd_patch *patch) {
    float *sums = tally->sums + 2 * index * tally->channels + channel;
    micro->sum_patch(patch, sums, sums + tally->channels);
}

/* Writes the mean and the variance. It takes over the whole scratch. */
void hd_conclude_tally(const hd_call *call, const hd_tally *tally);

#endif
