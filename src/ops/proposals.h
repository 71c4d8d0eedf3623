/* What RegionProposals' kernel shares with its form in ONNX's operators. */
#ifndef HD_OPS_PROPOSALS_H
#define HD_OPS_PROPOSALS_H

#include "ops/anchors.h"

enum { HD_PROPOSAL_SCORES, HD_PROPOSAL_CHANGES, HD_PROPOSAL_SIZES };
enum { HD_PROPOSAL_LEAST_SIDE = 3 };

static inline hd_anchors hd_anchors_of(const hd_operation *is) {
    const hd_attr *scales = hd_attr_of(is, "scales"), *ratios = hd_attr_of(is, "ratios");
    return (hd_anchors){hd_int_attr(is, "stride"), scales->count, ratios->count, scales->reals, ratios->reals};
}

/* For a row that no candidate fills. */
static inline hd_corners hd_filler_box(int64_t number) {
    const float corner = (float)(number % 100);
    return (hd_corners){corner, corner, corner + 200, corner + 200};
}

void hd_region_proposals_expand(hd_builder *b, const hd_node *node, hd_value out[]);

#endif
