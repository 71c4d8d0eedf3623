/* What passes between ranks: the values of wired ports at each step, and results after each stretch. */
#include <stdlib.h>
#include <string.h>

#include "sim/placement.h"

/* Above those of hd_ranks_send, so that a caller's own messages cannot be mistaken for them. */
enum { PORTS_TAG = HD_CALLERS_TAGS, RESULTS_TAG };

/* A wire between this rank and another, in the order of the routes and of their messages. */
typedef struct crossing {
    int32_t leaves, peer, from_spikes, slot;
} crossing;

static int compare_crossings(const void *left, const void *right) {
    const crossing *a = left, *b = right;
    return a->leaves != b->leaves             ? a->leaves - b->leaves
           : a->peer != b->peer               ? a->peer - b->peer
           : a->from_spikes != b->from_spikes ? a->from_spikes - b->from_spikes
                                              : a->slot - b->slot;
}

static size_t list_crossings(const hd_sim *sim, const hd_sim_engine *engine, crossing *list) {
    const hd_sim_placement *p = engine->placement;
    size_t count = 0;
    for (const hd_sim_port *to = sim->ports; to < sim->ports + sim->port_count; to++) {
        const hd_sim_port *from = to->wired_from >= 0 ? &sim->ports[to->wired_from] : NULL;
        if (!from || from->cell < 0)
            continue;
        int32_t sender = p->lpu_ranks[from->lpu], receiver = p->lpu_ranks[to->lpu];
        if ((sender == p->rank) != (receiver == p->rank))
            list[count++] = (crossing){sender == p->rank, sender == p->rank ? receiver : sender,
                                       from->from_spikes, engine->slot_of[from->cell]};
    }
    qsort(list, count, sizeof *list, compare_crossings);
    return count;
}

hd_status hd_sim_find_routes(const hd_sim *sim, hd_sim_engine *engine, hd_error **err) {
    hd_sim_placement *p = engine->placement;
    crossing *list = hd_sim_engine_alloc(engine, sim->wires, sizeof *list);
    int32_t *slots = hd_sim_engine_alloc(engine, sim->wires, sizeof *slots);
    p->routes = hd_sim_engine_alloc(engine, 2 * (int64_t)p->ranks->info.ranks, sizeof *p->routes);
    if (!list || !slots || !p->routes)
        return hd_fail_memory(err);
    size_t count = list_crossings(sim, engine, list);
    for (const crossing *each = list; each < list + count; each++) {
        if (each == list || each->leaves != each[-1].leaves || each->peer != each[-1].peer)
            p->routes[p->route_count++] =
                (hd_sim_route){{each->leaves ? HD_TRANSFER_SEND : HD_TRANSFER_RECEIVE, .dtype = HD_UINT8,
                                .peer = each->peer, .tag = PORTS_TAG},
                               .slots = slots};
        else if (compare_crossings(each, each - 1) == 0) /* a port that fans out is sent once */
            continue;
        hd_sim_route *route = &p->routes[p->route_count - 1];
        ++*(each->from_spikes ? &route->spiking : &route->graded);
        *slots++ = each->slot;
    }
    for (hd_sim_route *route = p->routes; route < p->routes + p->route_count; route++) {
        route->transfer.count = (size_t)route->graded * sizeof(double) + (size_t)route->spiking;
        if (!(route->transfer.data = hd_sim_engine_alloc(engine, (int64_t)route->transfer.count, 1)))
            return hd_fail_memory(err);
    }
    return HD_OK;
}

static void mark_fired(const hd_sim_engine *engine, int64_t window, uint8_t mark) {
    for (const hd_sim_part *part = engine->parts; part < engine->parts + engine->part_count; part++) {
        const hd_sim_mail *mail = part->mail[window & 1];
        for (uint32_t i = 0; i < mail->count; i++)
            engine->placement->fired[mail->spikes[i] >> HD_SIM_STEP_BITS] = mark;
    }
}

static void pack(const hd_sim_engine *engine, const hd_sim_route *route, const double *potentials) {
    double *values = route->transfer.data;
    uint8_t *spikes = (uint8_t *)(values + route->graded);
    for (int64_t i = 0; i < route->graded; i++)
        values[i] = potentials[route->slots[i]];
    for (int64_t i = 0; i < route->spiking; i++)
        spikes[i] = engine->placement->fired[route->slots[route->graded + i]];
}

/* An input port has one wire, so the order of its events cannot matter. */
static void deliver_spike(const hd_sim_engine *engine, int32_t slot, int64_t step) {
    int64_t size = engine->inbox_width * engine->inbox_depth;
    int64_t row = (step + 1) % engine->inbox_depth * engine->inbox_width;
    for (const hd_sim_part *part = engine->parts; part < engine->parts + engine->part_count; part++)
        for (int64_t i = part->event_starts[slot]; i < part->event_starts[slot + 1]; i++)
            engine->inbox[(engine->events[i].at + row) % size] += engine->events[i].weight;
}

static void unpack(const hd_sim_engine *engine, const hd_sim_route *route, double *potentials, int64_t step) {
    const double *values = route->transfer.data;
    const uint8_t *spikes = (const uint8_t *)(values + route->graded);
    for (int64_t i = 0; i < route->graded; i++)
        potentials[route->slots[i]] = values[i];
    for (int64_t i = 0; i < route->spiking; i++)
        if (spikes[i])
            deliver_spike(engine, route->slots[route->graded + i], step);
}

hd_status hd_sim_exchange_ports(const hd_sim_engine *engine, int64_t window, int64_t step, hd_error **err) {
    const hd_sim_placement *p = engine->placement;
    double *potentials = engine->history + step % engine->history_depth * engine->slots;
    mark_fired(engine, window, 1);
    for (hd_sim_route *route = p->routes; route < p->routes + p->route_count; route++) {
        if (route->transfer.kind == HD_TRANSFER_SEND)
            pack(engine, route, potentials);
        HD_TRY(hd_transfer_start(p->ranks, &route->transfer, err));
    }
    mark_fired(engine, window, 0);
    for (hd_sim_route *route = p->routes; route < p->routes + p->route_count; route++) {
        HD_TRY(hd_transfer_wait(p->ranks, &route->transfer, err));
        if (route->transfer.kind == HD_TRANSFER_RECEIVE)
            unpack(engine, route, potentials, step);
    }
    return HD_OK;
}

/* Copies one rank's samples from the rows to `packed`, or back, unless that is NULL. Gives their number. */
static size_t move_samples(const hd_sim_engine *engine, int32_t rank, int64_t rows, double *packed,
                           bool packs) {
    size_t count = 0;
    for (const hd_sim_sample *each = engine->samples; each < engine->samples + engine->sample_count; each++)
        for (int64_t row = 0; row < rows && engine->placement->slot_ranks[each->slot] == rank; row++, count++) {
            double *value = &engine->rows[row * engine->sample_count + each->column];
            if (packed)
                *(packs ? &packed[count] : value) = packs ? *value : packed[count];
        }
    return count;
}

static hd_status pass_results(hd_ranks *ranks, int32_t rank, void *bytes, size_t count, hd_error **err) {
    bool receives = hd_is_first_rank(ranks);
    return hd_ranks_run(ranks,
                        (hd_transfer){receives ? HD_TRANSFER_RECEIVE : HD_TRANSFER_SEND, .dtype = HD_UINT8,
                                      bytes, count, receives ? rank : 0, RESULTS_TAG},
                        err);
}

/* Both ends call this, once the sender's spikes are all in its first part's log. */
static hd_status move_results(hd_sim_engine *engine, int32_t rank, int64_t rows, hd_error **err) {
    hd_sim_placement *p = engine->placement;
    hd_sim_part *all = engine->parts;
    bool sends = rank == p->rank;
    size_t bytes = move_samples(engine, rank, rows, NULL, false) * sizeof(double);
    size_t first = sends ? 0 : all->log_count, spikes = all->log_count;
    HD_TRY(pass_results(p->ranks, rank, &spikes, sizeof spikes, err));
    if (!hd_buffer_reserve(&p->parcel, bytes) || !HD_RESERVE(all->log, all->log_capacity, first + spikes + 1))
        return hd_fail_memory(err);
    all->log_count = first + spikes;
    HD_TRY(pass_results(p->ranks, rank, all->log + first, spikes * sizeof *all->log, err));
    if (sends)
        move_samples(engine, rank, rows, (double *)p->parcel.data, true);
    HD_TRY(pass_results(p->ranks, rank, p->parcel.data, bytes, err));
    if (!sends)
        move_samples(engine, rank, rows, (double *)p->parcel.data, false);
    return HD_OK;
}

static int compare_spikes(const void *left, const void *right) {
    const hd_sim_spike *a = left, *b = right;
    return a->step != b->step ? (int)a->step - (int)b->step : (int)a->slot - (int)b->slot;
}

hd_status hd_sim_collect_results(hd_sim_engine *engine, int64_t steps, hd_error **err) {
    const hd_sim_placement *p = engine->placement;
    if (!p)
        return HD_OK;
    hd_sim_part *all = engine->parts;
    for (hd_sim_part *part = all + 1; part < all + engine->part_count; part++) {
        if (!HD_RESERVE(all->log, all->log_capacity, all->log_count + part->log_count))
            return hd_fail_memory(err);
        for (size_t i = 0; i < part->log_count; i++)
            all->log[all->log_count++] = part->log[i];
        part->log_count = 0;
    }
    int64_t rows = hd_sim_rows_before(engine, engine->step + steps) - hd_sim_rows_before(engine, engine->step);
    for (int32_t rank = 1; rank < (int32_t)p->ranks->info.ranks; rank++)
        if (p->rank == 0 || p->rank == rank)
            HD_TRY(move_results(engine, rank, rows, err));
    if (all->log_count > 0)
        qsort(all->log, all->log_count, sizeof *all->log, compare_spikes);
    return HD_OK;
}
