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

/* It works from libyaml's events. That library's own loader takes quadratic time for anchors and for nesting.
 */
typedef struct reader {
    yaml_parser_t parser;
    yaml_event_t event; /* the latest */
    json_t *anchors;    /* for each name: its value, a scalar's text, its nodes and its height */
    int64_t nodes, aliased;
} reader;

typedef struct node {
    json_t *value, *text; /* the second is of a scalar, as it is written */
    int64_t height;
} node;

static void release_node(const node *n) {
    json_decref(n->value);
    json_decref(n->text);
}

static hd_status check_limit(const reader *r, hd_limit limit, int64_t amount, const char *what,
                             hd_error **err) {
    hd_status status = hd_limit_check(limit, (uint64_t)amount, what, err);
    return hd_error_within(err, status, "line %zu", r->event.start_mark.line + 1);
}

static hd_status fail_invalid(yaml_mark_t mark, const char *problem, hd_error **err) {
    return hd_fail(err, HD_E_FORMAT, "line %zu: this is not valid YAML: %s", mark.line + 1, problem);
}

static hd_status advance(reader *r, hd_error **err) {
    yaml_event_delete(&r->event);
    if (yaml_parser_parse(&r->parser, &r->event))
        return HD_OK;
    return r->parser.problem ? fail_invalid(r->parser.problem_mark, r->parser.problem, err)
                             : hd_fail_memory(err);
}

static json_t *scalar_value(const yaml_event_t *event) {
    const char *text = (const char *)event->data.scalar.value;
    if (event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return json_stringn(text, event->data.scalar.length);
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

/* The value is shared, but counts in full: a few aliases may stand for a vast tree. */
static hd_status read_alias(reader *r, int depth, node *out, hd_error **err) {
    const json_t *known = json_object_get(r->anchors, (const char *)r->event.data.alias.anchor);
    if (!known)
        return fail_invalid(r->event.start_mark, "found undefined alias", err);
    int64_t nodes = json_integer_value(json_array_get(known, 2));
    out->value = json_incref(json_array_get(known, 0));
    out->text = json_is_string(json_array_get(known, 1)) ? json_incref(json_array_get(known, 1)) : NULL;
    out->height = nodes > 0 ? json_integer_value(json_array_get(known, 3)) : INT32_MAX; /* it holds itself */
    r->nodes += nodes, r->aliased += nodes;
    HD_TRY(check_limit(r, HD_LIMIT_NESTING, depth + out->height, "its aliases are nested too deeply", err));
    return check_limit(r, HD_LIMIT_NODES, r->aliased, "its aliases stand for too many values", err);
}

static hd_status add_pair(json_t *object, const char *name, json_t *value, size_t line, hd_error **err) {
    if (!name)
        return hd_fail(err, HD_E_FORMAT, "line %zu: a key must be a plain name", line);
    if (strcmp(name, "<<") != 0)
        return json_object_set(object, name, value) == 0 ? HD_OK : hd_fail_memory(err);
    bool merged = true, is_list = json_is_array(value);
    for (size_t i = 0; i < (is_list ? json_array_size(value) : 1); i++)
        merged &= json_object_update_missing(object, is_list ? json_array_get(value, i) : value) == 0;
    return merged ? HD_OK : hd_fail(err, HD_E_FORMAT, "line %zu: only maps can be merged", line);
}

/* From the latest event on. *out is the caller's to release, after a failure too. */
static hd_status read_node(reader *r, int depth, node *out, hd_error **err);

static hd_status read_member(reader *r, int depth, json_t *into, node *key, node *member, hd_error **err) {
    size_t line = r->event.start_mark.line + 1;
    if (json_is_object(into)) {
        HD_TRY(read_node(r, depth, key, err));
        HD_TRY(advance(r, err));
    }
    HD_TRY(read_node(r, depth, member, err));
    if (json_is_object(into))
        return add_pair(into, json_string_value(key->text), member->value, line, err);
    return json_array_append(into, member->value) == 0 ? HD_OK : hd_fail_memory(err);
}

static hd_status read_members(reader *r, int depth, node *into, hd_error **err) {
    HD_TRY(check_limit(r, HD_LIMIT_NESTING, depth, "it is nested too deeply", err));
    for (into->height = 1;;) {
        HD_TRY(advance(r, err));
        if (r->event.type == YAML_SEQUENCE_END_EVENT || r->event.type == YAML_MAPPING_END_EVENT)
            return HD_OK;
        node key = {0}, member = {0};
        hd_status status = read_member(r, depth, into->value, &key, &member, err);
        into->height = hd_max(into->height, member.height + 1);
        release_node(&key);
        release_node(&member);
        HD_TRY(status);
    }
}

static hd_status read_node(reader *r, int depth, node *out, hd_error **err) {
    const yaml_event_t *event = &r->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(r, depth, out, err);
    bool is_scalar = event->type == YAML_SCALAR_EVENT, is_list = event->type == YAML_SEQUENCE_START_EVENT;
    const yaml_char_t *anchor = is_scalar ? event->data.scalar.anchor
                                : is_list ? event->data.sequence_start.anchor
                                          : event->data.mapping_start.anchor;
    out->value = is_scalar ? scalar_value(event) : is_list ? json_array() : json_object();
    out->text = is_scalar ? json_string((const char *)event->data.scalar.value) : NULL;
    json_t *known = anchor ? json_pack("[OO?ii]", out->value, out->text, 0, 0) : NULL;
    bool is_made = out->value && (out->text || !is_scalar) &&
                   (!anchor || json_object_set(r->anchors, (const char *)anchor, known) == 0);
    int64_t before = r->nodes++;
    hd_status status = !is_made    ? hd_fail_memory(err)
                       : is_scalar ? HD_OK
                                   : read_members(r, depth + 1, out, err);
    json_integer_set(json_array_get(known, 2), r->nodes - before);
    json_integer_set(json_array_get(known, 3), out->height);
    json_decref(known);
    return status;
}

static hd_status read_first_document(reader *r, node *root, hd_error **err) {
    HD_TRY(advance(r, err));
    HD_TRY(advance(r, err));
    if (r->event.type == YAML_STREAM_END_EVENT) {
        root->value = json_null();
        return HD_OK;
    }
    HD_TRY(advance(r, err));
    HD_TRY(read_node(r, 0, root, err));
    return advance(r, err);
}

static hd_status parse(const hd_buffer *text, json_t **out, hd_error **err) {
    reader r = {0};
    node root = {0};
    if (!yaml_parser_initialize(&r.parser))
        return hd_fail_memory(err);
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)hd_buffer_text(text), text->size);
    r.anchors = json_object();
    hd_status status = r.anchors ? read_first_document(&r, &root, err) : hd_fail_memory(err);
    *out = status == HD_OK ? json_incref(root.value) : NULL;
    release_node(&root);
    json_decref(r.anchors);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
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
