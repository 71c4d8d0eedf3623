#include "report.h"

#include <math.h>
#include <stdlib.h>

json_t *text_json(const char *text) {
    json_t *value = json_string(text);
    if (value)
        return value;
    char *escaped;
    size_t size;
    FILE *stream = need(open_memstream(&escaped, &size));
    hd_print_escaped(stream, text);
    fclose(stream);
    value = json_string(escaped);
    free(escaped);
    return value;
}

json_t *real_json(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *dims_json(size_t rank, const int64_t *dims) {
    json_t *list = json_array();
    for (size_t i = 0; i < rank; i++)
        push(list, dims[i] < 0 ? json_null() : json_integer(dims[i]));
    return list;
}

void put(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) != 0)
        fail("out of memory");
}

void push(json_t *array, json_t *value) {
    if (json_array_append_new(array, value) != 0)
        fail("out of memory");
}

void put_device(json_t *object, const hd_session *session, const hd_trainer *trainer) {
    json_t *fallbacks = json_array();
    const char *name;
    for (size_t i = 0;
         (name = session ? hd_session_cpu_fallback(session, i) : hd_trainer_cpu_fallback(trainer, i)); i++)
        push(fallbacks, text_json(name));
    put(object, "device", text_json(hd_context_device(context())));
    put(object, "cpu_fallbacks", fallbacks);
}

void report_file(json_t *report, const char *key, const char *title, const char *path) {
    put(report, key, text_json(path));
    if (!common.json.given)
        say("%s: %s", title, path);
}

void print_json(json_t *object) {
    if (common.json.given) {
        char *text = need(json_dumps(object, JSON_ENSURE_ASCII));
        puts(text);
        free(text);
    }
    json_decref(object);
}

const char *lasting_json(json_t *value) {
    char *text = need(json_dumps(value, 0));
    const char *kept = lasting_text("%s", text);
    free(text);
    json_decref(value);
    return kept;
}
