#include "sim/lpu_file.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

typedef struct loading {
    hd_sim_reading r;
    const hd_sim_reader *reader;
    bool has_all_nodes;
    /* A fault in the nodes is found at the first edge, but is not that edge's. */
    hd_status node_status;
    hd_error *node_error;
} loading;

hd_status hd_sim_refuse_missing(const char *owner, const char *attribute, hd_error **err) {
    return hd_fail(err, HD_E_FORMAT, "%s needs the attribute '%s', which is missing", owner, attribute);
}

hd_status hd_sim_read_parameters(const hd_sim_model *model, const hd_gexf_item *item, double *p,
                                 hd_error **err) {
    for (int i = 0; model->parameters[i]; i++) {
        HD_TRY(hd_gexf_number(item, model->parameters[i], &p[i], err));
        if (i < model->required && isnan(p[i]))
            return hd_sim_refuse_missing(model->name, model->parameters[i], err);
    }
    return HD_OK;
}

void hd_sim_spring(hd_sim_trap *trap, const hd_gexf_item *edge) {
    if (trap->count++ == 0)
        snprintf(trap->first.text, sizeof trap->first.text, "from '%.100s' to '%.100s'", edge->source,
                 edge->target);
}

static hd_status on_node(void *user, const hd_gexf_item *item, hd_error **err) {
    loading *l = user;
    if (l->has_all_nodes)
        return hd_fail(err, HD_E_UNSUPPORTED, "it comes after edges; put all the nodes together");
    if (!l->reader) {
        bool is_2015 = hd_gexf_text(item, "model");
        if (!is_2015 && !hd_gexf_text(item, "class"))
            return hd_fail(err, HD_E_FORMAT,
                           "it has neither a 'model' (2015) nor a 'class' (Driver); is this file an LPU?");
        l->reader = is_2015 ? &hd_sim_reader_2015 : &hd_sim_reader_driver;
        l->r.lpu->dialect = is_2015 ? HD_SIM_2015 : HD_SIM_DRIVER;
    }
    return l->reader->node(&l->r, item, err);
}

static hd_status end_nodes(loading *l) {
    if (!l->has_all_nodes)
        l->node_status = l->reader ? l->reader->end_nodes(&l->r, &l->node_error)
                                   : hd_fail(&l->node_error, HD_E_FORMAT, "it has no nodes");
    l->has_all_nodes = true;
    return l->node_status;
}

static hd_status on_edge(void *user, const hd_gexf_item *item, hd_error **err) {
    loading *l = user;
    if (end_nodes(l) != HD_OK)
        return hd_fail(err, l->node_status, "its nodes are at fault");
    int64_t source = hd_sim_find_node(l->r.lpu, item->source),
            target = hd_sim_find_node(l->r.lpu, item->target);
    if (source < 0 || target < 0)
        return hd_fail(err, HD_E_FORMAT, "there is no node '%s'", source < 0 ? item->source : item->target);
    return l->reader->edge(&l->r, item, (int32_t)source, (int32_t)target, err);
}

static hd_status load(loading *l, hd_error **err) {
    hd_status status = hd_gexf_read(l->r.path, on_node, on_edge, l, err);
    if (status == HD_OK)
        end_nodes(l);
    if (l->node_status != HD_OK) {
        if (status != HD_OK)
            hd_error_clear(err);
        return hd_fail(err, l->node_status, "%s: %s", l->r.path, hd_error_message(l->node_error));
    }
    HD_TRY(status);
    status = l->reader->end_edges ? l->reader->end_edges(&l->r, err) : HD_OK;
    for (size_t i = 0; status == HD_OK && i < HD_COUNT(l->r.traps); i++)
        if (l->r.traps[i].count > 0)
            hd_warn(l->r.sim->context, "%s: %s (%" PRId64 " in all; the first edge is %s)", l->r.path,
                    l->reader->traps[i], l->r.traps[i].count, l->r.traps[i].first.text);
    return hd_error_within(err, status, "%s", l->r.path);
}

hd_status hd_sim_load_lpu(hd_sim *sim, const char *name, const char *path, hd_error **err) {
    HD_REQUIRE(path, err);
    loading l = {.r = {sim, .path = path}};
    HD_TRY(hd_sim_new_lpu(sim, name, &l.r.lpu, err));
    hd_status status = load(&l, err);
    hd_error_release(l.node_error);
    hd_arena_free(&l.r.arena);
    hd_free(l.r.nodes);
    hd_free(l.r.edges);
    return hd_sim_built(sim, status);
}
