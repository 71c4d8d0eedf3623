/* JSON, through Jansson. */
#ifndef HD_FORMATS_TEXT_JSON_H
#define HD_FORMATS_TEXT_JSON_H

#include <jansson.h>

#include "hardy/model.h"

/* flags are Jansson's. The error has the line and ends in the remedy, and names no path. */
hd_status hd_parse_json(const char *text, size_t flags, const char *remedy, json_t **out, hd_error **err);
/* A file in any encoding of text. Errors begin with the path. */
hd_status hd_load_json(const char *path, json_t **out, hd_error **err);
/* json is NULL where memory ran out for it. */
hd_status hd_set_json_metadata(hd_model *model, const char *key, const json_t *json, size_t flags,
                               hd_error **err);

#endif
