/* Inputs for a model that is given none. */
#ifndef HARDY_CLI_MADE_UP_H
#define HARDY_CLI_MADE_UP_H

#include "models.h"

/* A tensor for each input, with `batch` for a free first size and `size` for other free ones. Unless they
 * are for running, the reals are zeros that take no memory. */
hd_tensor **made_up_inputs(const hd_model *model, int64_t batch, int64_t size, bool for_running);

#endif
