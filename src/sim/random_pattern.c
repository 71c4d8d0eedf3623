/* Random wires between two LPUs, written as a pattern. */
#include <string.h>

#include "base/file.h"
#include "base/random.h"
#include "sim/sim.h"

static void put_cell(hd_buffer *table, const char *text, char end) {
    bool quoted = strpbrk(text, "\",; ");
    hd_buffer_append(table, "\"", quoted);
    for (; *text; text++)
        hd_buffer_append(table, *text == '"' ? "\"\"" : text, *text == '"' ? 2 : 1);
    hd_buffer_printf(table, "%s%c", quoted ? "\"" : "", end);
}

/* Lists the ports of one LPU, direction and type, in a random order. */
static int64_t shuffle_ports(const hd_sim *sim, const hd_sim_lpu *lpu, bool inputs, bool spiking, uint64_t seed,
                             int64_t *order) {
    int64_t count = 0;
    hd_random_permutation(hd_random_bits(seed, inputs), order, (int64_t)sim->port_count);
    for (size_t i = 0; i < sim->port_count; i++) {
        const hd_sim_port *port = &sim->ports[order[i]];
        if (&sim->lpus[port->lpu] == lpu && port->is_input == inputs && port->spiking == spiking)
            order[count++] = order[i];
    }
    return count;
}

hd_status hd_sim_generate_pattern(const hd_sim *sim, const char *from_lpu, const char *to_lpu, uint64_t seed,
                                  const char *path, hd_error **err) {
    HD_REQUIRE(sim, err);
    HD_REQUIRE(path, err);
    hd_sim_lpu *from, *to;
    HD_TRY(hd_sim_find_lpu(sim, from_lpu, &from, err));
    HD_TRY(hd_sim_find_lpu(sim, to_lpu, &to, err));
    int64_t *outputs = hd_alloc_array(2 * sim->port_count, sizeof *outputs);
    if (!outputs)
        return hd_fail_memory(err);
    int64_t *inputs = outputs + sim->port_count;
    hd_buffer table = {0};
    hd_buffer_printf(&table, "from,to\n");
    for (int spiking = 1; spiking >= 0; spiking--) {
        int64_t count = hd_min(shuffle_ports(sim, from, false, spiking, seed, outputs),
                               shuffle_ports(sim, to, true, spiking, seed, inputs));
        for (int64_t i = 0; i < count; i++) {
            put_cell(&table, sim->ports[outputs[i]].id, ',');
            put_cell(&table, sim->ports[inputs[i]].id, '\n');
        }
    }
    hd_status status = table.failed ? hd_fail_memory(err) : hd_file_write(path, table.data, table.size, err);
    hd_buffer_free(&table);
    hd_free(outputs);
    return status;
}
