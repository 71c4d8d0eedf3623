/* Which nodes the outputs need, and which of their variables are inputs. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "base/words.h"
#include "formats/mxnet/assembly.h"

void hd_mx_append_ending(hd_buffer *text, const hd_mx_type *type, int output, int count) {
    const char *words = type ? type->outputs : NULL;
    for (int i = 0; words && i < output; i++)
        words = strchr(words, ' ') ? strchr(words, ' ') + 1 : NULL;
    if (words)
        hd_buffer_append(text, words, strcspn(words, " "));
    else if (count > 1 || (type && type->flags & HD_MX_NUMBERED))
        hd_buffer_printf(text, "output%d", output);
    else
        hd_buffer_printf(text, "output");
}

/* Which output of the node has this name; -1 if none. A node's own name stands for its first. */
static int output_named(const hd_mx_node *node, const char *name) {
    size_t length = strlen(node->name);
    if (strncmp(name, node->name, length) != 0)
        return -1;
    if (name[length] == '\0')
        return 0;
    if (!node->op || (length > 0 && name[length] != '_'))
        return -1;
    const char *ending = name + length + (length > 0);
    if (node->type && node->type->outputs)
        return hd_mx_word_index(node->type->outputs, ending);
    if (!hd_starts_with(ending, "output"))
        return -1;
    size_t digits = strspn(ending + 6, "0123456789");
    return ending[6 + digits] == '\0' && digits < 5 ? (int)strtol(ending + 6, NULL, 10) : -1;
}

static hd_status fail_unknown_output(const hd_mx_symbol *symbol, const char *name, hd_error **err) {
    hd_buffer candidate = {0}, nearest = {0};
    size_t least = SIZE_MAX;
    for (int i = 0; i < symbol->node_count; i++) {
        const hd_mx_node *node = &symbol->nodes[i];
        candidate.size = 0;
        hd_buffer_printf(&candidate, "%s%s", node->name, node->op ? "_" : "");
        if (node->op)
            hd_mx_append_ending(&candidate, node->type, 0, 1);
        size_t distance = hd_edit_distance(name, hd_buffer_text(&candidate));
        if (distance < least) {
            least = distance;
            nearest.size = 0;
            hd_buffer_append(&nearest, candidate.data, candidate.size);
        }
    }
    hd_error_set(err, "no output or node is named '%s'; the nearest is '%s'", name, hd_buffer_text(&nearest));
    hd_buffer_free(&candidate);
    hd_buffer_free(&nearest);
    return HD_E_ARGUMENT;
}

/* Names may repeat, and then the symbol's own outputs come first. */
static hd_status find_output(const hd_mx_symbol *symbol, const char *name, hd_mx_entry *out, hd_error **err) {
    for (int i = 0; i < symbol->head_count + symbol->node_count; i++) {
        out->node = i < symbol->head_count ? symbol->heads[i].node : i - symbol->head_count;
        out->output = output_named(&symbol->nodes[out->node], name);
        if (out->output >= 0)
            return HD_OK;
    }
    return fail_unknown_output(symbol, name, err);
}

static hd_status choose_heads(hd_mx_net *net, const hd_mxnet_options *options, hd_error **err) {
    hd_mx_symbol *symbol = &net->symbol;
    net->head_count = options->output_count ? options->output_count : (size_t)symbol->head_count;
    net->heads = hd_arena_alloc(&symbol->arena, net->head_count, sizeof *net->heads);
    const char **names = hd_arena_alloc(&symbol->arena, net->head_count, sizeof *names);
    if (!net->heads || !names)
        return hd_fail_memory(err);
    net->options.outputs = names;
    for (size_t i = 0; i < net->head_count; i++) {
        if (options->output_count == 0) {
            net->heads[i].entry = symbol->heads[i];
            continue;
        }
        HD_REQUIRE(options->outputs[i], err);
        HD_TRY(find_output(symbol, options->outputs[i], &net->heads[i].entry, err));
        if (!(names[i] = net->heads[i].name = hd_arena_strdup(&symbol->arena, options->outputs[i])))
            return hd_fail_memory(err);
    }
    return HD_OK;
}

static bool is_weight(const hd_mx_node *node, int input) {
    const hd_mx_type *type = node->type;
    return type && hd_in_set(type->weights, input) && !(type->lacks_weights && type->lacks_weights(node));
}

static void mark_inputs(hd_mx_net *net, bool with_labels) {
    for (int i = net->symbol.node_count; i-- > 0;) {
        const hd_mx_node *node = &net->symbol.nodes[i];
        bool has_label = node->type && node->type->flags & HD_MX_HAS_LABEL;
        for (int k = 0; net->uses[i].is_needed && k < node->in_count; k++) {
            hd_mx_use *use = &net->uses[node->in[k].node];
            if (has_label && k == 1 && !with_labels)
                continue;
            use->is_label |= with_labels && !use->is_needed;
            use->is_needed = true;
            use->is_parameter |= is_weight(node, k);
        }
    }
}

static hd_status refuse_unknown(const hd_mx_net *net, hd_error **err) {
    hd_buffer list = {0};
    hd_names seen = {0};
    for (int i = 0; i < net->symbol.node_count; i++) {
        const hd_mx_node *node = &net->symbol.nodes[i];
        if (!net->uses[i].is_needed || !node->op || node->type)
            continue;
        const char *code = strcmp(node->op, "Custom") == 0 ? hd_mx_attr(node, "op_type") : NULL;
        if (hd_names_find(&seen, code ? code : node->op) >= 0)
            continue;
        list.failed |= !hd_names_set(&seen, code ? code : node->op, i);
        hd_buffer_printf(&list, "\n  %s, in '%s'", node->op, node->name);
        if (code)
            hd_buffer_printf(&list, ": its op_type '%s' is Python code, which the file does not hold", code);
        else if (hd_starts_with(node->op, "_sg_") || strstr(node->op, "quantize"))
            hd_buffer_printf(&list,
                             ": it is quantised or fused for one device; use the model that it came from");
    }
    hd_status status = list.failed ? hd_fail_memory(err) : HD_OK;
    if (status == HD_OK && seen.count > 0)
        status = hd_fail(err, HD_E_UNSUPPORTED, "%s not supported; --outputs can name what comes before:%s",
                         seen.count > 1 ? "these operators are" : "this operator is", list.data);
    hd_names_free(&seen);
    hd_buffer_free(&list);
    return status;
}

static bool looks_like_parameter(const hd_mx_node *node) {
    static const char *const marks[] = {"__init__", "__lr_mult__", "__wd_mult__"};
    static const char *const endings[] = {"_weight", "_bias", "_gamma", "_beta", "_scale"};
    bool found = false;
    for (size_t i = 0; i < HD_COUNT(marks); i++)
        found |= hd_mx_attr(node, marks[i]) != NULL;
    for (size_t i = 0; i < HD_COUNT(endings); i++)
        found |= hd_ends_with(node->name, endings[i]) && hd_mx_declared_shape(node).rank > 0;
    /* A label that a loss layer made has a copy of that layer's marks. */
    return found && !hd_ends_with(node->name, "_label");
}

static hd_status ask_for_shape(const hd_mxnet_options *options, const char *name, size_t index, hd_type *shape,
                               hd_error **err) {
    int32_t rank = -1;
    if (options->choose_shape)
        options->choose_shape(options->user, name, index, &rank, shape->dims);
    shape->rank = rank;
    if (rank > HD_MAX_RANK)
        return hd_fail(err, HD_E_ARGUMENT, "a shape has at most %d dimensions", HD_MAX_RANK);
    return HD_OK;
}

enum { UNNUMBERED = 1000, LAST_ORDER };

/* Gluon numbers its inputs, but lists them as it meets them. */
static int64_t order_of(const hd_mx_net *net, int node) {
    const char *name = net->symbol.nodes[node].name;
    size_t digits = hd_starts_with(name, "data") ? strspn(name + 4, "0123456789") : SIZE_MAX;
    if (net->uses[node].is_label || net->uses[node].was_chosen)
        return LAST_ORDER;
    return digits <= 3 && name[4 + digits] == '\0' ? strtol(name + 4, NULL, 10) : UNNUMBERED;
}

static bool is_input(const hd_mx_net *net, int node) {
    return net->uses[node].is_needed && !net->symbol.nodes[node].op && !net->uses[node].is_parameter;
}

/* For each order, the place of its first input. */
static void find_places(const hd_mx_net *net, int places[LAST_ORDER + 2]) {
    for (int i = 0; i < net->symbol.node_count; i++)
        if (is_input(net, i))
            places[order_of(net, i) + 1]++;
    for (int order = 1; order <= LAST_ORDER; order++)
        places[order] += places[order - 1];
}

static hd_status sort_variables(hd_mx_net *net, const hd_mxnet_options *options, const hd_bundle *weights,
                                hd_error **err) {
    const hd_mx_symbol *symbol = &net->symbol;
    for (int i = 0; i < symbol->node_count; i++) {
        const hd_mx_node *node = &symbol->nodes[i];
        hd_mx_use *use = &net->uses[i];
        if (node->op)
            continue;
        bool is_stored = weights && hd_bundle_find(weights, node->name);
        use->is_parameter |= is_stored || looks_like_parameter(node);
        if (is_input(net, i) || is_stored)
            continue;
        HD_TRY(ask_for_shape(options, node->name, SIZE_MAX, &use->shape, err));
        use->was_chosen = use->shape.rank >= 0;
        use->is_parameter = !use->was_chosen;
    }
    int places[LAST_ORDER + 2] = {0};
    find_places(net, places);
    for (int i = 0; i < symbol->node_count; i++) {
        hd_mx_use *use = &net->uses[i];
        if (!is_input(net, i))
            continue;
        use->place = places[order_of(net, i)]++;
        if (!use->was_chosen)
            HD_TRY(ask_for_shape(options, symbol->nodes[i].name, (size_t)use->place, &use->shape, err));
    }
    return HD_OK;
}

hd_status hd_mx_choose(hd_mx_net *net, const hd_mxnet_options *options, const hd_bundle *weights,
                       hd_error **err) {
    HD_TRY(choose_heads(net, options, err));
    net->uses = hd_arena_alloc(&net->symbol.arena, (size_t)net->symbol.node_count, sizeof *net->uses);
    if (!net->uses)
        return hd_fail_memory(err);
    for (int i = 0; i < net->symbol.node_count; i++)
        net->uses[i].shape.rank = -1;
    for (size_t i = 0; i < net->head_count; i++)
        net->uses[net->heads[i].entry.node].is_needed = true;
    mark_inputs(net, false);
    if (options->with_loss)
        mark_inputs(net, true);
    HD_TRY(refuse_unknown(net, err));
    return sort_variables(net, options, weights, err);
}
