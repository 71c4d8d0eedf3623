#include "formats/yaml/yaml.h"

#include "base/error.h"
#include "base/limit.h"
#include "base/numbers.h"
#include "base/words.h"
#include "formats/text/text.h"

#if HD_HAVE_YAML

#include <math.h>
#include <string.h>
#include <yaml.h>

static hd_status check_at(yaml_mark_t mark, hd_limit limit, int64_t amount, const char *what, hd_error **err) {
    hd_status status = hd_limit_check(limit, (uint64_t)hd_max(amount, 0), what, err);
    return hd_error_within(err, status, "line %zu", mark.line + 1);
}

/* An alias may lead to itself, or a few of them to a vast tree. *extra begins at minus the nodes written. */
static hd_status count_nodes(yaml_document_t *document, int index, int depth, int64_t *extra, hd_error **err) {
    const yaml_node_t *node = yaml_document_get_node(document, index);
    if (!node)
        return HD_OK;
    HD_TRY(check_at(node->start_mark, HD_LIMIT_NESTING, depth, "its aliases are nested too deeply", err));
    HD_TRY(check_at(node->start_mark, HD_LIMIT_NODES, ++*extra, "its aliases stand for too many values", err));
    if (node->type == YAML_SEQUENCE_NODE)
        for (const int *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++)
            HD_TRY(count_nodes(document, *item, depth + 1, extra, err));
    if (node->type == YAML_MAPPING_NODE)
        for (const yaml_node_pair_t *p = node->data.mapping.pairs.start; p < node->data.mapping.pairs.top; p++)
            HD_TRY(count_nodes(document, p->value, depth + 1, extra, err));
    return HD_OK;
}

/* libyaml takes quadratic time to load what is deeply nested, so this comes first. It leaves faults to that. */
static hd_status check_nesting(const hd_buffer *text, hd_error **err) {
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return hd_fail_memory(err);
    yaml_parser_set_input_string(&parser, (const unsigned char *)hd_buffer_text(text), text->size);
    hd_status status = HD_OK;
    yaml_event_t event;
    for (int depth = 0, done = 0; !done && status == HD_OK && yaml_parser_parse(&parser, &event);) {
        depth += event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT;
        depth -= event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
        done = event.type == YAML_DOCUMENT_END_EVENT || event.type == YAML_STREAM_END_EVENT;
        status = check_at(event.start_mark, HD_LIMIT_NESTING, depth, "it is nested too deeply", err);
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return status;
}

static json_t *scalar_value(const yaml_node_t *node) {
    const char *text = (const char *)node->data.scalar.value;
    if (node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return json_stringn(text, node->data.scalar.length);
    if (hd_is_one_of(text, (const char *[]){"", "~", "null", NULL}))
        return json_null();
    if (hd_is_one_of(text, (const char *[]){"true", "yes", "on", NULL}))
        return json_true();
    if (hd_is_one_of(text, (const char *[]){"false", "no", "off", NULL}))
        return json_false();
    char *end;
    double number = hd_parse_double(text, &end);
    if (*end || !isfinite(number))
        return json_string(text);
    return strpbrk(text, ".eE") || fabs(number) > 0x1p53 ? json_real(number) : json_integer((json_int_t)number);
}

static hd_status convert(yaml_document_t *document, int index, json_t **out, hd_error **err);

/* Takes the value. */
static hd_status add_pair(json_t *object, const yaml_node_t *key, json_t *value, hd_error **err) {
    if (key->type != YAML_SCALAR_NODE) {
        json_decref(value);
        return hd_fail(err, HD_E_FORMAT, "line %zu: a key must be a plain name", key->start_mark.line + 1);
    }
    const char *name = (const char *)key->data.scalar.value;
    if (strcmp(name, "<<") != 0)
        return json_object_set_new(object, name, value) == 0 ? HD_OK : hd_fail_memory(err);
    bool merged = true, is_list = json_is_array(value);
    for (size_t i = 0; i < (is_list ? json_array_size(value) : 1); i++)
        merged &= json_object_update_missing(object, is_list ? json_array_get(value, i) : value) == 0;
    json_decref(value);
    return merged ? HD_OK
                  : hd_fail(err, HD_E_FORMAT, "line %zu: only maps can be merged", key->start_mark.line + 1);
}

static hd_status fill(yaml_document_t *document, const yaml_node_t *node, json_t *into, hd_error **err) {
    json_t *value;
    if (node->type == YAML_SEQUENCE_NODE) {
        for (const int *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++) {
            HD_TRY(convert(document, *item, &value, err));
            if (json_array_append_new(into, value) != 0)
                return hd_fail_memory(err);
        }
    } else if (node->type == YAML_MAPPING_NODE) {
        for (const yaml_node_pair_t *p = node->data.mapping.pairs.start; p < node->data.mapping.pairs.top;
             p++) {
            HD_TRY(convert(document, p->value, &value, err));
            HD_TRY(add_pair(into, yaml_document_get_node(document, p->key), value, err));
        }
    }
    return HD_OK;
}

static hd_status convert(yaml_document_t *document, int index, json_t **out, hd_error **err) {
    const yaml_node_t *node = yaml_document_get_node(document, index);
    json_t *value = !node                              ? json_null()
                    : node->type == YAML_SEQUENCE_NODE ? json_array()
                    : node->type == YAML_MAPPING_NODE  ? json_object()
                                                       : scalar_value(node);
    hd_status status = !value ? hd_fail_memory(err) : node ? fill(document, node, value, err) : HD_OK;
    if (status == HD_OK)
        *out = value;
    else
        json_decref(value);
    return status;
}

static hd_status parse(const hd_buffer *text, json_t **out, hd_error **err) {
    HD_TRY(check_nesting(text, err));
    yaml_parser_t parser;
    yaml_document_t document;
    if (!yaml_parser_initialize(&parser))
        return hd_fail_memory(err);
    yaml_parser_set_input_string(&parser, (const unsigned char *)hd_buffer_text(text), text->size);
    hd_status status;
    if (yaml_parser_load(&parser, &document)) {
        status = count_nodes(&document, 1, 0, &(int64_t){document.nodes.start - document.nodes.top}, err);
        if (status == HD_OK)
            status = convert(&document, 1, out, err);
        yaml_document_delete(&document);
    } else {
        status = hd_fail(err, HD_E_FORMAT, "line %zu: this is not valid YAML: %s", parser.problem_mark.line + 1,
                         parser.problem ? parser.problem : "memory ran out");
    }
    yaml_parser_delete(&parser);
    return status;
}

#else

static hd_status parse(const hd_buffer *text, json_t **out, hd_error **err) {
    (void)text, (void)out;
    return hd_fail(err, HD_E_UNSUPPORTED,
                   "this build of Hardy cannot read YAML; install libyaml-dev and build again");
}

#endif

hd_status hd_yaml_load(const char *path, json_t **out, hd_error **err) {
    *out = NULL;
    hd_buffer text = {0};
    HD_TRY(hd_read_text(path, &text, err));
    hd_status status = parse(&text, out, err);
    hd_buffer_free(&text);
    return hd_error_within(err, status, "%s", path);
}
