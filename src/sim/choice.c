/* A choice of an LPU's neurons, by ids, ranges of them or a selector. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim/sim.h"

static hd_status choose_by_selector(const hd_sim *sim, const hd_sim_lpu *lpu, const char *selector,
                                    hd_buffer *nodes, hd_error **err) {
    HD_TRY(hd_sim_find_ports(sim, selector, nodes, err));
    int32_t *places = (int32_t *)nodes->data;
    for (size_t i = 0; i < nodes->size / sizeof *places; i++) {
        const hd_sim_port *port = &sim->ports[places[i]];
        if (&sim->lpus[port->lpu] != lpu)
            return hd_fail(err, HD_E_ARGUMENT, "the port '%s' is not of LPU '%s'", port->spelling, lpu->name);
        places[i] = port->cell >= 0 ? sim->cells[port->cell].node : port->node;
    }
    return HD_OK;
}

static hd_status choose_id(const hd_sim_lpu *lpu, const char *id, hd_buffer *nodes, hd_error **err) {
    int32_t node = (int32_t)hd_sim_find_node(lpu, id);
    if (node < 0)
        return hd_fail(err, HD_E_ARGUMENT, "LPU '%s' has no node '%s'", lpu->name, id);
    hd_buffer_append(nodes, &node, sizeof node);
    return nodes->failed ? hd_fail_memory(err) : HD_OK;
}

static hd_status choose_item(const hd_sim_lpu *lpu, const char *item, hd_buffer *nodes, hd_error **err) {
    char *colon, *rest = NULL, id[32];
    long long first = strtoll(item, &colon, 10), end = *colon == ':' ? strtoll(colon + 1, &rest, 10) : 0;
    if (!rest || *rest || end <= first || hd_sim_find_node(lpu, item) >= 0)
        return choose_id(lpu, item, nodes, err);
    for (; first < end; first++) {
        snprintf(id, sizeof id, "%lld", first);
        HD_TRY(choose_id(lpu, id, nodes, err));
    }
    return HD_OK;
}

hd_status hd_sim_choose(const hd_sim *sim, const hd_sim_lpu *lpu, const char *choice, hd_buffer *nodes,
                        hd_error **err) {
    if ((*choice == '/' || *choice == '(') && hd_sim_find_node(lpu, choice) < 0)
        return choose_by_selector(sim, lpu, choice, nodes, err);
    char *copy = hd_strdup(choice), *rest = copy;
    hd_status status = copy ? HD_OK : hd_fail_memory(err);
    while (status == HD_OK && rest)
        status = choose_item(lpu, strsep(&rest, ","), nodes, err);
    hd_free(copy);
    return status;
}
