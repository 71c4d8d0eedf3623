/* Hardy's whole public API. core.h states the rules on errors, ownership and growth. */
#ifndef HARDY_HARDY_H
#define HARDY_HARDY_H

#include "hardy/attr.h"
#include "hardy/core.h"
#include "hardy/cortex.h"
#include "hardy/data.h"
#include "hardy/detect.h"
#include "hardy/doctor.h"
#include "hardy/eager.h"
#include "hardy/eager_ops.h"
#include "hardy/files.h"
#include "hardy/limits.h"
#include "hardy/model.h"
#include "hardy/ranks.h"
#include "hardy/report.h"
#include "hardy/segment.h"
#include "hardy/session.h"
#include "hardy/sim.h"
#include "hardy/solver.h"
#include "hardy/tensor.h"
#include "hardy/train.h"
#include "hardy/updater.h"
#include "hardy/volume.h"

#endif
