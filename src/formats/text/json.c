#include "formats/text/json.h"

#include <stdlib.h>

#include "base/error.h"
#include "formats/text/text.h"

hd_status hd_parse_json(const char *text, size_t flags, const char *remedy, json_t **out, hd_error **err) {
    json_error_t fault;
    *out = json_loads(text, flags, &fault);
    if (*out)
        return HD_OK;
    if (json_error_code(&fault) == json_error_out_of_memory)
        return hd_fail_memory(err);
    return hd_fail(err, HD_E_FORMAT, "line %d, column %d: this is not valid JSON: %s; %s", fault.line,
                   fault.column, fault.text, remedy);
}

hd_status hd_load_json(const char *path, json_t **out, hd_error **err) {
    hd_buffer text = {0};
    HD_TRY(hd_read_text(path, &text, err));
    hd_status status = hd_parse_json(hd_buffer_text(&text), 0, "correct it", out, err);
    hd_buffer_free(&text);
    return hd_error_within(err, status, "%s", path);
}

hd_status hd_set_json_metadata(hd_model *model, const char *key, const json_t *json, size_t flags,
                               hd_error **err) {
    char *text = json ? json_dumps(json, flags) : NULL;
    hd_status status = text ? hd_model_set_metadata(model, key, text, err) : hd_fail_memory(err);
    free(text);
    return status;
}
