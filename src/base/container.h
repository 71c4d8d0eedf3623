/* What the process's control group allows it, in either version. INT64_MAX is no bound. */
#ifndef HD_BASE_CONTAINER_H
#define HD_BASE_CONTAINER_H

#include "base/common.h"

int64_t hd_container_cores(void);
int64_t hd_container_memory(void);

#endif
