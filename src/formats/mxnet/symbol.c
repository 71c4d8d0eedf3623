#include "formats/mxnet/symbol.h"

#include <string.h>

#include "base/error.h"
#include "base/names.h"
#include "formats/mxnet/site.h"
#include "formats/text/json.h"

enum { OLDEST_VERSION = 800, MOST_NODES = 1 << 24 };

const char *hd_mx_attr(const hd_mx_node *node, const char *key) {
    const char *text = json_string_value(json_object_get(node->attrs, key));
    return text && strcmp(text, "None") != 0 ? text : NULL;
}

static hd_status read_entries(hd_mx_symbol *symbol, const json_t *list, int nodes_before, hd_mx_entry **out,
                              int *count, hd_error **err) {
    if (!json_is_array(list) || json_array_size(list) > HD_VARIADIC)
        return hd_fail(err, HD_E_FORMAT, "that must be a list of [node, output]");
    *count = (int)json_array_size(list);
    /* With room for the states that old files leave out. */
    if (!(*out = hd_arena_alloc(&symbol->arena, (size_t)*count + 2, sizeof **out)))
        return hd_fail_memory(err);
    for (int i = 0; i < *count; i++) {
        const json_t *node = json_array_get(json_array_get(list, (size_t)i), 0);
        const json_t *output = json_array_get(json_array_get(list, (size_t)i), 1);
        if (!json_is_integer(node) || !json_is_integer(output) || json_integer_value(output) < 0 ||
            json_integer_value(output) > HD_VARIADIC)
            return hd_fail(err, HD_E_FORMAT, "entry %d is not of the form [node, output]", i);
        if (json_integer_value(node) < 0 || json_integer_value(node) >= nodes_before)
            return hd_fail(err, HD_E_FORMAT, "entry %d names node %lld, but only %d come before it", i,
                           json_integer_value(node), nodes_before);
        (*out)[i] = (hd_mx_entry){(int)json_integer_value(node), (int)json_integer_value(output)};
        if ((*out)[i].output > 0 && !symbol->nodes[(*out)[i].node].op)
            return hd_fail(err, HD_E_FORMAT, "entry %d names a second output of a variable", i);
    }
    return HD_OK;
}

/* The object has had three names, and old files have two of them. The node's JSON keeps the merged one. */
static hd_status merge_attributes(json_t *source, hd_mx_node *node, hd_error **err) {
    static const char *const names[] = {"param", "attr", "attrs"};
    node->attrs = json_object();
    if (json_object_set_new(source, "merged", node->attrs) != 0)
        return hd_fail_memory(err);
    for (size_t i = 0; i < HD_COUNT(names); i++) {
        const char *key;
        json_t *value, *given = json_object_get(source, names[i]);
        if (given && !json_is_object(given))
            return hd_fail(err, HD_E_FORMAT, "its \"%s\" must be an object", names[i]);
        json_object_foreach(given, key, value) {
            if (!json_is_string(value))
                return hd_fail(err, HD_E_FORMAT, "its attribute '%s' must be a string; put it in quotes", key);
            if (json_object_set(node->attrs, key, value) != 0)
                return hd_fail_memory(err);
        }
    }
    return HD_OK;
}

static hd_status read_node(hd_mx_symbol *symbol, json_t *source, int index, hd_error **err) {
    hd_mx_node *node = &symbol->nodes[index];
    node->name = json_string_value(json_object_get(source, "name"));
    node->op = json_string_value(json_object_get(source, "op"));
    if (!node->name || !node->op)
        return hd_fail(err, HD_E_FORMAT, "it needs an \"op\" and a \"name\"");
    HD_TRY(merge_attributes(source, node, err));
    if (strcmp(node->op, "null") == 0) {
        node->op = NULL;
        return HD_OK;
    }
    node->type = hd_mx_type_named(node->op);
    hd_status status =
        read_entries(symbol, json_object_get(source, "inputs"), index, &node->in, &node->in_count, err);
    return hd_error_within(err, status, "the \"inputs\" of '%s'", node->name);
}

static hd_status add_missing_states(hd_mx_symbol *symbol, hd_mx_node *node, hd_error **err) {
    if (!node->type || !(node->type->flags & HD_MX_HAS_STATES) || node->in_count != 3)
        return HD_OK;
    for (int i = 0; i < 2; i++) {
        size_t size = strlen(node->name) + sizeof "_moving_mean";
        char *name = hd_arena_alloc(&symbol->arena, size, 1);
        if (!name)
            return hd_fail_memory(err);
        snprintf(name, size, "%s_moving_%s", node->name, i ? "var" : "mean");
        symbol->nodes[symbol->node_count] = (hd_mx_node){.name = name};
        node->in[node->in_count++] = (hd_mx_entry){symbol->node_count++, 0};
    }
    return HD_OK;
}

/* Arrays are bound by name, so variables of one name are one. */
static void join_namesakes(const hd_mx_symbol *symbol, const hd_names *first, hd_mx_entry entries[],
                           int count) {
    for (int i = 0; i < count; i++)
        if (!symbol->nodes[entries[i].node].op)
            entries[i].node = (int)hd_names_find(first, symbol->nodes[entries[i].node].name);
}

static hd_status upgrade(hd_mx_symbol *symbol, hd_error **err) {
    for (int i = 0; i < symbol->node_count; i++)
        HD_TRY(add_missing_states(symbol, &symbol->nodes[i], err));
    hd_names *first = &symbol->variables;
    bool listed = true;
    for (int i = symbol->node_count; listed && i-- > 0;)
        listed = symbol->nodes[i].op || hd_names_set(first, symbol->nodes[i].name, i);
    for (int i = 0; listed && i < symbol->node_count; i++)
        join_namesakes(symbol, first, symbol->nodes[i].in, symbol->nodes[i].in_count);
    if (listed)
        join_namesakes(symbol, first, symbol->heads, symbol->head_count);
    return listed ? HD_OK : hd_fail_memory(err);
}

hd_status hd_mx_symbol_parse(const char *text, hd_mx_symbol *symbol, hd_error **err) {
    HD_TRY(hd_parse_json(text, 0, "download or save the symbol again", &symbol->root, err));
    const json_t *nodes = json_object_get(symbol->root, "nodes");
    const json_t *version =
        json_array_get(json_object_get(json_object_get(symbol->root, "attrs"), "mxnet_version"), 1);
    symbol->version = json_is_integer(version) ? json_integer_value(version) : OLDEST_VERSION;
    size_t count = json_array_size(nodes);
    if (count == 0 || count > MOST_NODES)
        return hd_fail(err, HD_E_FORMAT, "a symbol needs a list of \"nodes\"");
    if (!(symbol->nodes = hd_arena_alloc(&symbol->arena, 3 * count, sizeof *symbol->nodes)))
        return hd_fail_memory(err);
    for (; symbol->node_count < (int)count; symbol->node_count++) {
        hd_status status =
            read_node(symbol, json_array_get(nodes, (size_t)symbol->node_count), symbol->node_count, err);
        HD_TRY(hd_error_within(err, status, "node %d", symbol->node_count));
    }
    hd_status status = read_entries(symbol, json_object_get(symbol->root, "heads"), symbol->node_count,
                                    &symbol->heads, &symbol->head_count, err);
    HD_TRY(hd_error_within(err, status, "its \"heads\""));
    return upgrade(symbol, err);
}

void hd_mx_symbol_free(hd_mx_symbol *symbol) {
    json_decref(symbol->root);
    hd_names_free(&symbol->variables);
    hd_arena_free(&symbol->arena);
}
