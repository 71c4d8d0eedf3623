/* Changes that keep an input well formed, and so reach further than a flipped bit: extreme numbers, and one
 * name or message in the place of another. */
#ifndef HD_TESTS_FUZZ_MUTATIONS_H
#define HD_TESTS_FUZZ_MUTATIONS_H

#include "fuzz/targets.h"

/* Makes one change in place, and gives the new size, which is at most `room`; 0 if it found nothing to change.
 */
size_t mutate(const target *chosen, uint8_t *bytes, size_t size, size_t room, uint64_t seed);

#endif
