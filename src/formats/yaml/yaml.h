/* YAML, read into the values of JSON. */
#ifndef HD_FORMATS_YAML_YAML_H
#define HD_FORMATS_YAML_YAML_H

#include <jansson.h>

#include "base/common.h"

/* The file's first document; an empty one is null. Anchors and merges are followed. Tags are
 * ignored, so a !!python/tuple is a list, and nothing is ever constructed. Errors begin with the path. */
hd_status hd_yaml_load(const char *path, json_t **out, hd_error **err);

#endif
