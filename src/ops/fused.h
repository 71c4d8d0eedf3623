/* FusedConv, FusedConvTranspose, FusedMatMul and FusedScale are a head operator (none for FusedScale) and then
 * a finish that a kernel applies before it stores its result:
 *
 *     y = head * scale + bias + residual;   y = y < 0 ? y * slope : y;   y = min(max(y, low), high)
 *
 * After the head's min_inputs come these optional inputs. The residual has the output's shape; the others have
 * one element for each channel, which is on the last axis for FusedMatMul and on axis 1 for the rest. `low` and
 * `high` are attributes. Conv's own bias is in the same place, so one kernel serves both forms. */
#ifndef HD_OPS_FUSED_H
#define HD_OPS_FUSED_H

#include "ops/op.h"

enum { HD_FINISH_BIAS, HD_FINISH_SCALE, HD_FINISH_RESIDUAL, HD_FINISH_SLOPE, HD_FINISH_INPUTS };

/* FusedConv, with the BatchMoments of its result as a second and a third output. Only plans have it, so it is
 * not in the registry. */
extern const hd_op hd_op_fused_conv_moments;

/* For an operator with a finish, its head; else NULL. */
const hd_op *hd_fused_head(const hd_op *op);
int hd_fused_channel_axis(const hd_op *op, int rank);

#endif
