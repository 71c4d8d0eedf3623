#include "sim/inputs.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/options.h"
#include "base/random.h"

enum { BEFORE = 1, DURING, AFTER };

void hd_sim_input_free(hd_sim_input *input) {
    hd_free(input->cells);
    hd_free(input->rows);
    hd_tensor_release(input->array);
    hd_hdf5_close(input->file);
}

/* A Driver neuron's step from k to k + 1 takes row k. A relay shows row k at step k. */
static int64_t shift_of(const hd_sim *sim, int32_t cell) {
    return hd_sim_neuron_models[sim->cells[cell].model]->dialect == HD_SIM_DRIVER;
}

static hd_status attach_shifted(hd_sim *sim, const hd_sim_lpu *lpu, hd_sim_variable variable,
                                const int32_t *nodes, hd_sim_input input, hd_error **err) {
    if (!HD_RESERVE(sim->inputs, sim->input_capacity, sim->input_count + 1) ||
        !(input.cells = hd_alloc_array((size_t)input.columns, sizeof *input.cells)))
        return hd_fail_memory(err);
    bool used = false;
    for (int64_t i = 0; i < input.columns; i++) {
        int32_t cell = nodes[i] < 0 ? -1 : lpu->nodes[nodes[i]].readers[variable];
        input.cells[i] = cell >= 0 && shift_of(sim, cell) == input.shift ? cell : -1;
        used |= input.cells[i] >= 0;
    }
    hd_status status =
        used && input.kind == HD_SIM_FROM_FILE ? hd_hdf5_open(input.path, &input.file, err) : HD_OK;
    if (!used || status != HD_OK) {
        hd_free(input.cells);
        return status;
    }
    input.array = input.array ? hd_tensor_retain(input.array) : NULL;
    sim->inputs[sim->input_count++] = input;
    return HD_OK;
}

hd_status hd_sim_attach_input(hd_sim *sim, const hd_sim_lpu *lpu, hd_sim_variable variable,
                              const int32_t *nodes, const hd_sim_input *input, hd_error **err) {
    for (int64_t i = 0; variable != HD_SIM_I && i < input->columns; i++) {
        int32_t cell = nodes[i] < 0 ? -1 : lpu->nodes[nodes[i]].readers[variable];
        if (cell >= 0 && sim->cells[cell].model != HD_SIM_RELAY)
            return hd_fail(err, HD_E_UNSUPPORTED,
                           "node '%s' reads %s from the neuron '%s', whose output this input would alter for "
                           "all its readers; give it to a synapse that has no source",
                           hd_sim_node_id(lpu, (size_t)nodes[i]).text, hd_sim_variable_names[variable],
                           hd_sim_node_id(lpu, (size_t)sim->cells[cell].node).text);
    }
    hd_sim_input copy = *input;
    for (copy.shift = 0; copy.shift < 2; copy.shift++)
        HD_TRY(hd_sim_built(sim, attach_shifted(sim, lpu, variable, nodes, copy, err)));
    return HD_OK;
}

static void list_nodes(const hd_sim_lpu *lpu, hd_sim_variable variable, bool only_externs, hd_buffer *nodes) {
    for (int32_t i = 0; i < (int32_t)lpu->node_count; i++)
        if (only_externs ? lpu->nodes[i].external : lpu->nodes[i].readers[variable] >= 0)
            hd_buffer_append(nodes, &i, sizeof i);
}

hd_status hd_sim_attach_to_externs(hd_sim *sim, const hd_sim_lpu *lpu, const char *path,
                                   const hd_sim_input *input, hd_error **err) {
    hd_buffer nodes = {0};
    list_nodes(lpu, HD_SIM_I, true, &nodes);
    int64_t externs = (int64_t)(nodes.size / sizeof(int32_t));
    for (int64_t i = externs; i < input->columns && !nodes.failed; i++)
        hd_buffer_append(&nodes, &(int32_t){-1}, sizeof(int32_t));
    hd_status status = nodes.failed ? hd_fail_memory(err) : HD_OK;
    if (status == HD_OK && input->columns < externs)
        status = hd_fail(err, HD_E_SHAPE,
                         "it has %" PRId64 " columns, but LPU '%s' has %" PRId64
                         " 'extern' nodes; give each a column",
                         input->columns, lpu->name, externs);
    if (status == HD_OK && externs > 0 && input->columns > externs)
        hd_warn(sim->context,
                "%s: it has %" PRId64 " columns, but LPU '%s' has %" PRId64
                " 'extern' nodes, so the rest are not used; if its rows are the nodes, transpose it",
                path, input->columns, lpu->name, externs);
    if (status == HD_OK && externs == 0)
        hd_warn(sim->context, "%s: LPU '%s' has no 'extern' node, so its input is not used", path, lpu->name);
    else if (status == HD_OK)
        status = hd_sim_attach_input(sim, lpu, HD_SIM_I, (const int32_t *)nodes.data, input, err);
    hd_buffer_free(&nodes);
    return status;
}

/* The first row whose time, as a product, is not before this one. */
static int64_t row_from(double time, double dt) {
    int64_t row = (int64_t)fmin(fmax(time / dt - 1, 0), (double)HD_SIM_LAST_STEP);
    while (row < HD_SIM_LAST_STEP && (double)row * dt < time)
        row++;
    return row;
}

static hd_status describe_stimulus(const hd_sim *sim, const hd_sim_lpu *lpu, const hd_stimulus *s,
                                   hd_sim_input *input, hd_error **err) {
    if (s->kind == HD_STIMULUS_ARRAY) {
        HD_REQUIRE(s->array, err);
        const hd_type *type = &s->array->view.type;
        if (type->rank < 1 || type->rank > 2 || (type->rank == 2 ? type->dims[1] : 1) != input->columns)
            return hd_fail(err, HD_E_SHAPE,
                           "the stimulus is %s, but has %" PRId64 " targets; give steps x targets",
                           hd_shape_text(type).text, input->columns);
        input->end_row = type->dims[0], input->holds_last = lpu->dialect == HD_SIM_2015;
        return hd_tensor_convert(s->array, HD_FLOAT64, &input->array, err);
    }
    if (s->kind != HD_STIMULUS_STEP && s->kind != HD_STIMULUS_RAMP && s->kind != HD_STIMULUS_BERNOULLI)
        return hd_fail(err, HD_E_ARGUMENT, "%d is no kind of stimulus", s->kind);
    if (!isfinite(s->value) || !isfinite(s->first) || !isfinite(s->start) || !(s->stop > s->start) ||
        (s->kind == HD_STIMULUS_RAMP && isinf(s->stop)))
        return hd_fail(
            err, HD_E_ARGUMENT,
            "a stimulus needs finite values and a stop after its start; a ramp's stop is finite too");
    if (s->kind == HD_STIMULUS_BERNOULLI && (s->value < 0 || s->value > 1))
        return hd_fail(err, HD_E_ARGUMENT,
                       "the probability of a Bernoulli stimulus is %g; it must be from 0 to 1", s->value);
    input->first_row = row_from(s->start, sim->dt), input->end_row = row_from(s->stop, sim->dt);
    return HD_OK;
}

static hd_status find_targets(const hd_sim *sim, const hd_sim_lpu *lpu, const char *choice,
                              hd_sim_variable variable, hd_buffer *nodes, hd_error **err) {
    if (choice)
        HD_TRY(hd_sim_choose(sim, lpu, choice, nodes, err));
    if (!choice && variable == HD_SIM_I)
        list_nodes(lpu, variable, true, nodes);
    if (!choice && nodes->size == 0)
        list_nodes(lpu, variable, false, nodes);
    if (nodes->failed)
        return hd_fail_memory(err);
    for (size_t i = 0; choice && i < nodes->size / sizeof(int32_t); i++)
        if (lpu->nodes[((int32_t *)nodes->data)[i]].readers[variable] < 0)
            return hd_fail(err, HD_E_ARGUMENT, "node '%s' does not read %s",
                           hd_sim_node_id(lpu, (size_t)((int32_t *)nodes->data)[i]).text,
                           hd_sim_variable_names[variable]);
    return nodes->size ? HD_OK
                       : hd_fail(err, HD_E_ARGUMENT, "no node of LPU '%s' reads %s", lpu->name,
                                 hd_sim_variable_names[variable]);
}

hd_status hd_sim_add_stimulus(hd_sim *sim, const char *lpu, const hd_stimulus *stimulus, hd_error **err) {
    hd_sim_lpu *unit;
    hd_sim_input input = {0};
    const hd_stimulus *s = &input.formula;
    HD_TRY(hd_sim_check_building(sim, err));
    HD_TRY(hd_sim_find_lpu(sim, lpu, &unit, err));
    HD_TRY(hd_options_read(&input.formula, sizeof input.formula, stimulus, err));
    hd_sim_variable variable = HD_SIM_I;
    while (s->variable && strcmp(s->variable, hd_sim_variable_names[variable]) != 0)
        if (++variable == HD_SIM_G)
            return hd_fail(err, HD_E_ARGUMENT, "a stimulus cannot give '%s'; use I, V or spike_state",
                           s->variable);
    hd_buffer nodes = {0};
    hd_status status = find_targets(sim, unit, s->neurons, variable, &nodes, err);
    input.kind = s->kind, input.columns = (int64_t)(nodes.size / sizeof(int32_t));
    if (status == HD_OK)
        status = describe_stimulus(sim, unit, s, &input, err);
    if (status == HD_OK)
        status = hd_sim_attach_input(sim, unit, variable, (const int32_t *)nodes.data, &input, err);
    hd_tensor_release(input.array);
    hd_buffer_free(&nodes);
    return status;
}

static int phase_at(const hd_sim_input *input, int64_t row) {
    return row < input->first_row ? BEFORE : row < input->end_row ? DURING : AFTER;
}

int64_t hd_sim_input_span(hd_sim_input *input, int64_t step) {
    int64_t row = step - input->shift;
    int phase = phase_at(input, row);
    input->varies = phase == DURING && input->kind != HD_STIMULUS_STEP;
    return phase == BEFORE ? input->first_row - row : phase == DURING ? input->end_row - row : HD_SIM_LAST_STEP;
}

static void fill(double *values, int64_t count, double value) {
    for (int64_t i = 0; i < count; i++)
        values[i] = value;
}

static void read_events(const hd_sim_input *input, int64_t first, int64_t count) {
    const int64_t *events = hd_tensor_data(input->array);
    int64_t low = 0, total = hd_tensor_dims(input->array)[0];
    for (int64_t high = total; low < high;)
        if (events[(low + high) / 2 * 2] < first)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    fill(input->rows, count * input->columns, 0);
    for (; low < total && events[2 * low] < first + count; low++)
        input->rows[(events[2 * low] - first) * input->columns + events[2 * low + 1]]++;
}

static void evaluate(const hd_sim_input *input, double dt, int64_t row, double *values) {
    const hd_stimulus *s = &input->formula;
    if (input->kind == HD_STIMULUS_BERNOULLI) {
        uint64_t key = hd_random_bits(s->seed, (uint64_t)row);
        for (int64_t i = 0; i < input->columns; i++)
            values[i] = hd_random_uniform(key, (uint64_t)i) < s->value;
    } else {
        double share = ((double)row * dt - s->start) / (s->stop - s->start);
        fill(values, input->columns,
             input->kind == HD_STIMULUS_RAMP ? s->first + (s->value - s->first) * share : s->value);
    }
}

static hd_status read_rows(hd_sim_input *input, double dt, int64_t first, int64_t count, hd_error **err) {
    if (input->kind == HD_SIM_FROM_FILE)
        return hd_hdf5_read_rows(input->file, input->dataset, first, count, HD_FLOAT64, input->rows, err);
    if (input->kind == HD_STIMULUS_ARRAY)
        memcpy(input->rows, (const double *)hd_tensor_data(input->array) + first * input->columns,
               (size_t)(count * input->columns) * sizeof(double));
    else if (input->kind == HD_SIM_FROM_EVENTS)
        read_events(input, first, count);
    else
        for (int64_t i = 0; i < count; i++)
            evaluate(input, dt, first + i, input->rows + i * input->columns);
    return HD_OK;
}

hd_status hd_sim_input_read(hd_sim_input *input, double dt, int64_t step, int64_t steps, bool *changed,
                            hd_error **err) {
    int64_t row = step - input->shift, count = input->varies ? steps : 1;
    int phase = phase_at(input, row);
    if (phase == input->phase && !input->varies)
        return HD_OK;
    if (!HD_RESERVE(input->rows, input->row_capacity, (size_t)(count * input->columns)))
        return hd_fail_memory(err);
    if (phase == DURING)
        HD_TRY(read_rows(input, dt, row, count, err));
    else if (phase == AFTER && input->holds_last && input->end_row > 0)
        HD_TRY(read_rows(input, dt, input->end_row - 1, 1, err));
    else
        fill(input->rows, input->columns,
             input->kind != HD_STIMULUS_RAMP ? 0
             : phase == BEFORE               ? input->formula.first
                                             : input->formula.value);
    *changed |= phase != input->phase;
    input->phase = phase;
    return HD_OK;
}
