/* Non-maximum suppression with results of a fixed size, as MXNet's detectors have them. */
#ifndef HD_FORMATS_MXNET_SUPPRESSION_H
#define HD_FORMATS_MXNET_SUPPRESSION_H

#include "formats/boxes.h"
#include "formats/mxnet/site.h"

/* Of lists x boxes x 4 in falling order of merit, whether each stays. is_candidate and the result are lists x
 * boxes, and so are the classes, which are HD_NONE if a box suppresses those of any class. */
hd_value hd_mx_survivors(const hd_mx_site *s, hd_value boxes, hd_value is_candidate, hd_value classes,
                         int64_t most, double overlap);
/* The places of each list, with those that are marked first, and otherwise in order. */
hd_value hd_mx_marked_first(const hd_mx_site *s, hd_value is_marked);
/* From each list, the items at its places. */
hd_value hd_mx_items_at(const hd_mx_site *s, hd_value lists, hd_value places);

#endif
