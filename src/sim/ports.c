/* Ports, the wires between them, and the three forms of pattern. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "formats/csv/csv.h"
#include "formats/gexf/gexf.h"
#include "formats/text/text.h"
#include "sim/selector.h"
#include "sim/sim.h"

static hd_status name_port(hd_sim *sim, const char *id, const char *spelling, hd_sim_port port,
                           hd_error **err) {
    int64_t other = hd_names_find(&sim->port_ids, id);
    if (other >= 0)
        return hd_fail(
            err, HD_E_FORMAT,
            "the port '%s' is taken: LPU '%s' has '%s'; a port's identifier is unique in the whole run",
            spelling, sim->lpus[sim->ports[other].lpu].name, sim->ports[other].spelling);
    port.id = hd_arena_strdup(&sim->arena, id), port.spelling = hd_arena_strdup(&sim->arena, spelling),
    port.wired_from = -1;
    if (!port.id || !port.spelling || !HD_RESERVE(sim->ports, sim->port_capacity, sim->port_count + 1) ||
        !hd_names_set(&sim->port_ids, port.id, (int64_t)sim->port_count))
        return hd_fail_memory(err);
    sim->ports[sim->port_count++] = port;
    sim->lpus[port.lpu].port_count++;
    return HD_OK;
}

hd_status hd_sim_new_port(hd_sim *sim, const char *selector, hd_sim_port port, hd_error **err) {
    if (!selector || !*selector)
        return hd_fail(err, HD_E_FORMAT, "it is a port or public, so it needs the attribute 'selector'");
    hd_selection ids = {0};
    hd_status status = hd_select(selector, &ids, err);
    if (status == HD_OK && (ids.count != 1 || hd_is_open_id(ids.text.data)))
        status = hd_fail(err, HD_E_FORMAT, "its selector '%s' must name exactly one port", selector);
    if (status == HD_OK)
        status = name_port(sim, ids.text.data, selector, port, err);
    hd_buffer_free(&ids.text);
    return status;
}

hd_status hd_sim_add_ports(hd_sim *sim, const char *lpu, const char *selector, int64_t first, hd_error **err) {
    hd_sim_lpu *unit;
    HD_TRY(hd_sim_check_building(sim, err));
    HD_TRY(hd_sim_find_lpu(sim, lpu, &unit, err));
    HD_REQUIRE(selector, err);
    hd_selection ids = {0};
    hd_status status = hd_select(selector, &ids, err);
    if (status == HD_OK && (!unit->from_arrays || first < 0 || first > (int64_t)unit->node_count - ids.count))
        status = hd_fail(err, HD_E_ARGUMENT,
                         "'%s' lists %" PRId64 " ports, but not so many neurons were added from %" PRId64 " on",
                         selector, ids.count, first);
    const char *id = ids.text.data;
    for (int64_t i = 0; status == HD_OK && i < ids.count; i++, id = hd_selection_next(id)) {
        const hd_sim_node *node = &unit->nodes[first + i];
        hd_sim_port port = {.lpu = (int32_t)(unit - sim->lpus),
                            (int32_t)(first + i),
                            node->cell,
                            node->role == HD_SIM_INPUT,
                            node->spiking,
                            node->spiking};
        status = hd_is_open_id(id) ? hd_fail(err, HD_E_FORMAT,
                                             "the selector '%s' is open, so it cannot name new ports", selector)
                                   : name_port(sim, id, id, port, err);
    }
    hd_buffer_free(&ids.text);
    return status;
}

typedef enum direction { OUTPUTS, INPUTS, EITHER } direction;

static hd_status resolve_id(const hd_sim *sim, const char *id, direction wanted, hd_buffer *ports,
                            hd_error **err) {
    size_t before = ports->size;
    int32_t index = (int32_t)hd_names_find(&sim->port_ids, id);
    if (index >= 0)
        hd_buffer_append(ports, &index, sizeof index);
    else if (hd_is_open_id(id))
        for (index = 0; index < (int32_t)sim->port_count; index++)
            if ((wanted == EITHER || sim->ports[index].is_input == (wanted == INPUTS)) &&
                hd_id_matches(id, sim->ports[index].id))
                hd_buffer_append(ports, &index, sizeof index);
    if (ports->failed)
        return hd_fail_memory(err);
    return ports->size > before
               ? HD_OK
               : hd_fail(err, HD_E_FORMAT,
                         "no LPU has the port '%s'; check the spelling, and that its LPU is loaded", id);
}

/* Appends the places of the ports, as int32_t. An open level takes only those of the wanted direction. */
static hd_status resolve(const hd_sim *sim, const char *selector, direction wanted, hd_buffer *ports,
                         hd_error **err) {
    hd_selection ids = {0};
    hd_status status = hd_select(selector, &ids, err);
    const char *id = ids.text.data;
    for (int64_t i = 0; status == HD_OK && i < ids.count; i++, id = hd_selection_next(id))
        status = resolve_id(sim, id, wanted, ports, err);
    hd_buffer_free(&ids.text);
    return status;
}

hd_status hd_sim_find_ports(const hd_sim *sim, const char *selector, hd_buffer *ports, hd_error **err) {
    return resolve(sim, selector, EITHER, ports, err);
}

static hd_status wire(hd_sim *sim, int32_t from_index, int32_t to_index, hd_error **err) {
    hd_sim_port *from = &sim->ports[from_index], *to = &sim->ports[to_index];
    const char *remedy = "a wire goes from an output to an input";
    if (from->is_input)
        return hd_fail(err, HD_E_FORMAT, "'%s' is an input port, so it cannot feed '%s'; %s", from->spelling,
                       to->spelling, remedy);
    if (!to->is_input)
        return hd_fail(err, HD_E_FORMAT, "'%s' is an output port, so '%s' cannot feed it; %s", to->spelling,
                       from->spelling, remedy);
    if (from->spiking != to->spiking)
        return hd_fail(
            err, HD_E_FORMAT, "'%s' is a %s port and '%s' a %s port; a wire needs one type at both ends",
            from->spelling, from->spiking ? "spike" : "gpot", to->spelling, to->spiking ? "spike" : "gpot");
    if (to->wired_from == from_index)
        return hd_fail(err, HD_E_FORMAT, "the wire from '%s' to '%s' is repeated; keep one", from->spelling,
                       to->spelling);
    if (to->wired_from >= 0)
        return hd_fail(err, HD_E_FORMAT,
                       "the input port '%s' is fed by both '%s' and '%s'; fan-in is not allowed, so keep one",
                       to->spelling, sim->ports[to->wired_from].spelling, from->spelling);
    if (from->cell >= 0)
        HD_TRY(hd_sim_new_link(
            sim,
            &(hd_sim_link){HD_SIM_DUMMY, from->from_spikes, true, from->cell, to->cell, .lag = 1, .onset = 1},
            err));
    to->wired_from = from_index;
    sim->wires++;
    return HD_OK;
}

static hd_status wire_lists(hd_sim *sim, const hd_buffer *from, const hd_buffer *to, hd_error **err) {
    size_t sources = from->size / sizeof(int32_t), targets = to->size / sizeof(int32_t);
    if (sources != targets && (sources != 1 || targets == 0))
        return hd_fail(err, HD_E_FORMAT,
                       "%zu sources cannot be paired with %zu targets; give as many of each, or one source",
                       sources, targets);
    for (size_t i = 0; i < targets; i++)
        HD_TRY(wire(sim, ((const int32_t *)from->data)[sources == 1 ? 0 : i], ((const int32_t *)to->data)[i],
                    err));
    return HD_OK;
}

static hd_status connect_as(hd_sim *sim,
                            hd_status find(const hd_sim *, const char *, direction, hd_buffer *, hd_error **),
                            const char *from, const char *to, hd_error **err) {
    hd_buffer sources = {0}, targets = {0};
    hd_status status = find(sim, from, OUTPUTS, &sources, err);
    if (status == HD_OK)
        status = find(sim, to, INPUTS, &targets, err);
    if (status == HD_OK)
        status = wire_lists(sim, &sources, &targets, err);
    hd_buffer_free(&sources);
    hd_buffer_free(&targets);
    return hd_error_within(err, status, "%s -> %s", from, to);
}

hd_status hd_sim_connect(hd_sim *sim, const char *from, const char *to, hd_error **err) {
    HD_TRY(hd_sim_check_building(sim, err));
    HD_REQUIRE(from, err);
    HD_REQUIRE(to, err);
    int64_t before = sim->wires;
    hd_status status = connect_as(sim, resolve, from, to, err);
    return sim->wires == before ? status : hd_sim_built(sim, status);
}

static hd_status read_level_row(hd_sim *sim, const hd_csv *csv, hd_error **err) {
    double connected;
    const char *last = hd_csv_cell(csv, csv->count - 1);
    if (strcasecmp(last, "true") == 0 || strcasecmp(last, "false") == 0)
        connected = strcasecmp(last, "true") == 0;
    else if (csv->count < 3 || csv->count % 2 == 0 || !hd_csv_number(last, csv->decimal, &connected))
        return hd_fail(
            err, HD_E_FORMAT,
            "the row that begins '%s' is neither two selectors, nor the levels of two ports and then 0 or 1",
            hd_csv_cell(csv, 0));
    hd_buffer ids[2] = {0};
    for (size_t levels = csv->count / 2, i = 0; i < 2 * levels; i++)
        if (*hd_csv_cell(csv, i))
            hd_append_level(&ids[i / levels], hd_csv_cell(csv, i));
    hd_status status = ids[0].failed || ids[1].failed ? hd_fail_memory(err) : HD_OK;
    if (status == HD_OK && connected != 0)
        status = connect_as(sim, resolve_id, hd_buffer_text(&ids[0]), hd_buffer_text(&ids[1]), err);
    hd_buffer_free(&ids[0]);
    hd_buffer_free(&ids[1]);
    return status;
}

static bool is_selector(const char *cell) {
    return *cell == '/' || *cell == '(' || *cell == '[';
}

static hd_status read_row(hd_sim *sim, const hd_csv *csv, hd_error **err) {
    const char *from = hd_csv_cell(csv, 0), *to = hd_csv_cell(csv, 1);
    bool is_header = strcasecmp(from, "from") == 0 && strcasecmp(to, "to") == 0;
    if (is_header && csv->count == 2)
        return HD_OK;
    if (is_header || (strcasecmp(from, "to") == 0 && strcasecmp(to, "from") == 0))
        return hd_fail(err, HD_E_FORMAT, "keep only the columns 'from' and 'to', in that order");
    if (!is_selector(from))
        return read_level_row(sim, csv, err);
    if (csv->count != 2)
        return hd_fail(err, HD_E_FORMAT,
                       "the row that begins '%s' has %zu fields, not two selectors; put one that holds commas "
                       "in double quotes",
                       from, csv->count);
    return connect_as(sim, resolve, from, to, err);
}

static hd_status read_table(hd_sim *sim, const char *text, hd_error **err) {
    hd_csv csv;
    hd_status status = hd_csv_open(&csv, text, err);
    bool is_title = true;
    while (status == HD_OK && (status = hd_csv_next(&csv, err)) == HD_OK && csv.count > 0) {
        is_title &=
            csv.count == 1 && !is_selector(hd_csv_cell(&csv, 0)) && strchr(csv.next.text, csv.separator);
        if (is_title)
            continue;
        status = read_row(sim, &csv, err);
        status = hd_error_within(err, status, "line %" PRId64, csv.line);
    }
    hd_csv_close(&csv);
    return status;
}

static hd_status read_edge(void *sim, const hd_gexf_item *edge, hd_error **err) {
    return connect_as(sim, resolve, edge->source, edge->target, err);
}

hd_status hd_sim_load_pattern(hd_sim *sim, const char *path, hd_error **err) {
    HD_TRY(hd_sim_check_building(sim, err));
    HD_REQUIRE(path, err);
    hd_buffer contents = {0};
    HD_TRY(hd_read_text(path, &contents, err));
    const char *text = hd_buffer_text(&contents);
    int64_t before = sim->wires;
    hd_status status;
    if (text[strspn(text, " \t\n")] == '<') {
        status = hd_gexf_read(path, NULL, read_edge, sim, err);
    } else {
        status = read_table(sim, text, err);
        status = hd_error_within(err, status, "%s", path);
    }
    hd_buffer_free(&contents);
    if (status == HD_OK && sim->wires == before)
        hd_warn(sim->context, "%s: this pattern has no wire", path);
    return hd_sim_built(sim, status);
}
