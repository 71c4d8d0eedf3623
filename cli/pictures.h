/* The flags that say how a picture becomes a model's input. */
#ifndef HARDY_CLI_PICTURES_H
#define HARDY_CLI_PICTURES_H

#include "common.h"

extern const option picture_options[];

bool picture_flags_given(void);
/* What the model's metadata says, as the flags change it. The model may be NULL. */
hd_image_options picture_preparation(const hd_model *model);
/* The pictures as one batch for this input, in its layout and element type. */
hd_tensor *load_pictures(const hd_model *model, const hd_port_info *port, const char *const *paths,
                         size_t count);

#endif
