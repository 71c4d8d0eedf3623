/* From :nodes and :edges to an order in which the layers can run. */
#include <string.h>

#include "base/error.h"
#include "formats/cortex/network.h"

typedef struct connecting {
    hd_cortex_network *net;
    hd_cortex_node *nodes; /* with room for a loss on each of the file's */
    size_t count;
    hd_names places;
    hd_error **err;
} connecting;

hd_cortex_node *hd_cortex_find_node(const hd_cortex_network *net, const char *id) {
    int64_t place = id ? hd_names_find(&net->node_places, id) : -1;
    return place < 0 ? NULL : net->order[place];
}

hd_nippy *hd_cortex_fresh_id(hd_nippy_tree *tree, const hd_names *taken, const char *stem, size_t *number) {
    hd_buffer id = {0};
    do {
        id.size = 0;
        hd_buffer_printf(&id, "%s-%zu", stem, (*number)++);
    } while (!id.failed && hd_names_find(taken, id.data) >= 0);
    tree->failed |= id.failed;
    hd_nippy *keyword = hd_nippy_keyword(tree, hd_buffer_text(&id));
    hd_buffer_free(&id);
    return keyword;
}

static hd_status find_part(hd_cortex_network *net, hd_nippy *graph, const char *key, hd_nippy_kind kind,
                           hd_nippy **out, hd_error **err) {
    *out = hd_nippy_get(graph, key);
    if (!*out)
        *out = hd_nippy_put(&net->tree, graph, key, hd_nippy_collection(&net->tree, kind));
    if (!*out || net->tree.failed)
        return hd_fail_memory(err);
    if ((*out)->kind != kind)
        return hd_fail(err, HD_E_FORMAT, "its :%s must be a %s", key,
                       kind == HD_NIPPY_MAP ? "map" : "sequence");
    return HD_OK;
}

static hd_status find_parts(hd_cortex_network *net, hd_error **err) {
    hd_nippy *root = net->tree.root, *graph = hd_nippy_get(root, "compute-graph");
    net->nodes = hd_nippy_get(graph, "nodes");
    if (!net->nodes &&
        (graph || hd_nippy_get(root, "layer-graph") || hd_nippy_get(root, "network-description")))
        return hd_fail(err, HD_E_UNSUPPORTED,
                       "it has no :nodes in a :compute-graph, so an early Cortex saved it; bring it up to "
                       "version 0.9 with Cortex's model-upgrader");
    if (!hd_nippy_is(net->nodes, HD_NIPPY_MAP) || net->nodes->count == 0)
        return hd_fail(err, HD_E_FORMAT,
                       "this Nippy file holds no Cortex network, which is a map with :nodes in a "
                       ":compute-graph; save what network/linear-network or train-n gives");
    HD_TRY(find_part(net, graph, "edges", HD_NIPPY_SEQUENCE, &net->edges, err));
    HD_TRY(find_part(net, graph, "streams", HD_NIPPY_MAP, &net->streams, err));
    HD_TRY(find_part(net, graph, "buffers", HD_NIPPY_MAP, &net->buffers, err));
    for (size_t i = 0; i < net->buffers->count; i += 2) {
        const char *id = hd_nippy_name(net->buffers->items[i]);
        if (id && !hd_names_set(&net->buffer_places, id, (int64_t)i))
            return hd_fail_memory(err);
    }
    return HD_OK;
}

/* A loss of the user's own is in nobody's way until the network is trained. */
static hd_status add_node(connecting *c, hd_nippy *name, hd_nippy *keys) {
    hd_cortex_node *node = &c->nodes[c->count];
    *node =
        (hd_cortex_node){name, keys, hd_nippy_name(name), .type = hd_nippy_name(hd_nippy_get(keys, "type"))};
    if (!node->id || !*node->id || hd_names_find(&c->places, node->id) >= 0)
        return hd_fail(c->err, HD_E_FORMAT, "node %zu needs a keyword of its own as its id", c->count + 1);
    if (!node->type)
        return hd_fail(c->err, HD_E_FORMAT, "node :%s must be a map with a :type", node->id);
    node->layer = hd_cortex_layer_named(node->type);
    node->is_leaf = node->layer != NULL;
    if (!node->layer && !hd_cortex_loss_named(node->type) && !hd_nippy_get(keys, "output"))
        return hd_fail(c->err, HD_E_UNSUPPORTED,
                       "node :%s has the type :%s, which is no layer of Cortex's; docs/cortex.md lists them",
                       node->id, node->type);
    return hd_names_set(&c->places, node->id, (int64_t)c->count++) ? HD_OK : hd_fail_memory(c->err);
}

static hd_status read_edge(const connecting *c, size_t index, hd_cortex_node *ends[2]) {
    const hd_nippy *edge = c->net->edges->items[index];
    for (int i = 0; i < 2; i++) {
        const char *id =
            edge->kind == HD_NIPPY_SEQUENCE && edge->count == 2 ? hd_nippy_name(edge->items[i]) : NULL;
        if (!id)
            return hd_fail(c->err, HD_E_FORMAT, "edge %zu must be a pair of ids", index + 1);
        int64_t place = hd_names_find(&c->places, id);
        if (place < 0)
            return hd_fail(c->err, HD_E_FORMAT,
                           "an edge names :%s, but no node has that id; check the :parents", id);
        ends[i] = &c->nodes[place];
    }
    if (!ends[0]->layer)
        return hd_fail(c->err, HD_E_FORMAT,
                       "node :%s follows :%s, which is a loss; give it a layer as :parents", ends[1]->id,
                       ends[0]->id);
    return HD_OK;
}

/* Each list has room for one more, which is a leaf's loss. */
static hd_status link_nodes(connecting *c) {
    hd_cortex_node *ends[2];
    for (size_t i = 0; i < c->net->edges->count; i++) {
        HD_TRY(read_edge(c, i, ends));
        ends[0]->child_count++;
        ends[0]->is_leaf &= !ends[1]->layer;
        ends[1]->waiting++;
    }
    for (hd_cortex_node *node = c->nodes; node < c->nodes + c->count; node++) {
        node->parents =
            hd_arena_alloc(&c->net->tree.arena, node->waiting + node->child_count + 1, sizeof(void *));
        if (!node->parents)
            return hd_fail_memory(c->err);
        node->children = node->parents + node->waiting;
        node->child_count = 0;
    }
    for (size_t i = 0; i < c->net->edges->count; i++) {
        HD_TRY(read_edge(c, i, ends));
        ends[0]->children[ends[0]->child_count++] = ends[1];
        ends[1]->parents[ends[1]->parent_count++] = ends[0];
    }
    return HD_OK;
}

static void put_argument(hd_nippy_tree *tree, hd_nippy *loss, const char *argument, const char *type,
                         const char *key, hd_nippy *id) {
    hd_nippy *map = hd_nippy_put(tree, loss, argument, hd_nippy_collection(tree, HD_NIPPY_MAP));
    hd_nippy_put(tree, map, "type", hd_nippy_keyword(tree, type));
    hd_nippy_put(tree, map, key, id);
}

static hd_status add_default_loss(connecting *c, hd_cortex_node *leaf, size_t numbers[2]) {
    hd_nippy_tree *tree = &c->net->tree;
    bool is_softmax = strcmp(leaf->type, "softmax") == 0;
    const char *type = is_softmax ? "softmax-loss" : "mse-loss";
    hd_nippy *id = hd_cortex_fresh_id(tree, &c->places, type, &numbers[is_softmax]);
    hd_nippy *keys = hd_nippy_collection(tree, HD_NIPPY_MAP),
             *edge = hd_nippy_collection(tree, HD_NIPPY_SEQUENCE);
    hd_nippy_put(tree, keys, "type", hd_nippy_keyword(tree, type));
    hd_nippy_put(tree, keys, "id", id);
    put_argument(tree, keys, "labels", "stream", "stream", leaf->name);
    put_argument(tree, keys, "output", "node-output", "node-id", leaf->name);
    hd_nippy_append(tree, c->net->nodes, id);
    hd_nippy_append(tree, c->net->nodes, keys);
    hd_nippy_append(tree, edge, leaf->name);
    hd_nippy_append(tree, edge, id);
    hd_nippy_append(tree, c->net->edges, edge);
    hd_cortex_node **parents = hd_arena_copy(&tree->arena, &leaf, 1, sizeof leaf), *loss = &c->nodes[c->count];
    if (tree->failed || !parents)
        return hd_fail_memory(c->err);
    HD_TRY(add_node(c, id, keys));
    loss->parents = parents;
    loss->parent_count = loss->waiting = 1;
    leaf->children[leaf->child_count++] = loss;
    return HD_OK;
}

static bool lacks_loss(const hd_cortex_node *node) {
    bool lacks = node->is_leaf && node->parent_count > 0;
    for (size_t i = 0; lacks && i < node->child_count; i++)
        lacks = !hd_cortex_takes_labels(node->children[i]);
    return lacks;
}

static void place(hd_cortex_network *net, hd_cortex_node *node) {
    net->order[net->node_count++] = node;
    node->waiting = SIZE_MAX;
}

/* It follows the edges, because the order of a Clojure map's keys is that of their hashes. */
static hd_status order_nodes(connecting *c) {
    hd_cortex_network *net = c->net;
    hd_cortex_node *ends[2];
    for (size_t i = 0; i < net->edges->count; i++) {
        HD_TRY(read_edge(c, i, ends));
        if (ends[0]->waiting == 0)
            place(net, ends[0]);
    }
    for (size_t i = 0; i < c->count; i++)
        if (c->nodes[i].layer && c->nodes[i].waiting == 0)
            place(net, &c->nodes[i]);
    for (size_t next = 0; next < net->node_count; next++)
        for (size_t i = 0; i < net->order[next]->child_count; i++) {
            hd_cortex_node *child = net->order[next]->children[i];
            if (child->layer && --child->waiting == 0)
                place(net, child);
        }
    net->layer_count = net->node_count;
    for (hd_cortex_node *node = c->nodes; node < c->nodes + c->count; node++) {
        if (node->layer && node->waiting != SIZE_MAX)
            return hd_fail(c->err, HD_E_FORMAT, "layer :%s depends on a circle of layers; check the :parents",
                           node->id);
        if (!node->layer)
            place(net, node);
    }
    return HD_OK;
}

static void find_next_activations(const hd_cortex_network *net) {
    for (size_t n = net->layer_count; n-- > 0;) {
        hd_cortex_node *node = net->order[n];
        for (size_t i = 0; i < node->child_count && node->next_gain == 0; i++) {
            const hd_cortex_node *child = node->children[i];
            node->next_gain = child->layer && child->layer->gain ? child->layer->gain : child->next_gain;
        }
    }
}

static hd_status connect(connecting *c) {
    hd_cortex_network *net = c->net;
    size_t given = net->nodes->count / 2, numbers[2] = {1, 1};
    c->nodes = hd_arena_alloc(&net->tree.arena, 2 * given, sizeof *c->nodes);
    net->order = hd_arena_alloc(&net->tree.arena, 2 * given, sizeof *net->order);
    if (!c->nodes || !net->order)
        return hd_fail_memory(c->err);
    for (size_t i = 0; i < given; i++)
        HD_TRY(add_node(c, net->nodes->items[2 * i], net->nodes->items[2 * i + 1]));
    HD_TRY(link_nodes(c));
    for (size_t i = 0; i < given; i++)
        if (lacks_loss(&c->nodes[i]))
            HD_TRY(add_default_loss(c, &c->nodes[i], numbers));
    HD_TRY(order_nodes(c));
    for (size_t i = 0; i < net->node_count; i++)
        if (!hd_names_set(&net->node_places, net->order[i]->id, (int64_t)i))
            return hd_fail_memory(c->err);
    find_next_activations(net);
    return HD_OK;
}

hd_status hd_cortex_connect(hd_cortex_network *net, hd_error **err) {
    HD_TRY(find_parts(net, err));
    connecting c = {.net = net, .err = err};
    hd_status status = connect(&c);
    hd_names_free(&c.places);
    return status;
}
