/* Setting a model's parameters from arrays, by their names. */
#ifndef HD_FORMATS_WEIGHTS_H
#define HD_FORMATS_WEIGHTS_H

#include "hardy/model.h"

/* It warns of names that either side lacks. Errors and warnings begin with the path, which is the arrays'. */
hd_status hd_give_weights(hd_model *model, hd_bundle *given, const char *path, hd_error **err);

#endif
