/* The layouts of input files. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/sorting.h"
#include "hardy/files.h"
#include "sim/inputs.h"

typedef struct source {
    hd_sim *sim;
    const hd_sim_lpu *lpu;
    const char *path;
    hd_hdf5 *file;
} source;

hd_status hd_sim_open_input(const char *path, hd_hdf5 **file, hd_bundle **arrays, hd_error **err) {
    char start[8];
    *file = NULL, *arrays = NULL;
    size_t got = hd_file_start(path, start, sizeof start);
    return hd_is_hdf5(start, got) || hd_ends_with(path, ".h5") ? hd_hdf5_open(path, file, err)
                                                               : hd_bundle_load(path, arrays, err);
}

static hd_status take_shape(const source *s, const char *name, const hd_type *type, hd_sim_input *input,
                            hd_error **err) {
    if (type->rank < 1 || type->rank > 2 || (type->rank == 2 && type->dims[1] > HD_SIM_MOST_CELLS))
        return hd_fail(err, HD_E_SHAPE, "%s: '%s' is %s; input is steps x columns", s->path, name,
                       hd_shape_text(type).text);
    input->end_row = type->dims[0], input->columns = type->rank == 2 ? type->dims[1] : 1;
    input->holds_last = s->lpu->dialect == HD_SIM_2015;
    return HD_OK;
}

static hd_status describe_dataset(const source *s, const char *name, hd_sim_input *input, hd_error **err) {
    hd_type type;
    HD_TRY(hd_hdf5_describe(s->file, name, &type, err));
    *input = (hd_sim_input){HD_SIM_FROM_FILE, .path = hd_arena_strdup(&s->sim->arena, s->path),
                            .dataset = hd_arena_strdup(&s->sim->arena, name)};
    return input->path && input->dataset ? take_shape(s, name, &type, input, err) : hd_fail_memory(err);
}

/* A step's own time may divide to just below its number, by an error that grows with it. */
static double row_at(double time, double dt) {
    return floor(time / dt * (1 + 2 * DBL_EPSILON) + 1e-9);
}

static hd_status pair_events(const source *s, const hd_tensor *times, const hd_tensor *indices,
                             hd_sim_input *input, hd_error **err) {
    int64_t count = hd_tensor_count(times);
    if (count != hd_tensor_count(indices))
        return hd_fail(err, HD_E_SHAPE, "%s: its spikes' 'time' and 'index' differ in length", s->path);
    HD_TRY(hd_tensor_create(HD_INT64, (int64_t[]){count, 2}, 2, &input->array, err));
    int64_t *events = hd_view_data(&input->array->view);
    for (int64_t i = 0; i < count; i++) {
        double row = row_at(((const double *)hd_tensor_data(times))[i], s->sim->dt);
        int64_t index = ((const int64_t *)hd_tensor_data(indices))[i];
        if (!(row >= 0) || index < 0 || index >= input->columns)
            return hd_fail(err, HD_E_FORMAT,
                           "%s: spike %" PRId64 " has a 'time' below 0, or an 'index' beyond the uids", s->path,
                           i);
        events[2 * i] = (int64_t)fmin(row, (double)HD_SIM_LAST_STEP), events[2 * i + 1] = index;
        input->end_row = hd_max(input->end_row, events[2 * i] + 1);
    }
    if (count > 0)
        qsort(events, (size_t)count, 2 * sizeof *events, hd_compare_int64s);
    return HD_OK;
}

static hd_status read_events(const source *s, hd_sim_input *input, hd_error **err) {
    hd_tensor *times, *indices = NULL;
    hd_status status = hd_hdf5_read(s->file, "spike_state/data/time", HD_FLOAT64, &times, err);
    if (status == HD_OK)
        status = hd_hdf5_read(s->file, "spike_state/data/index", HD_INT64, &indices, err);
    if (status == HD_OK)
        status = pair_events(s, times, indices, input, err);
    hd_tensor_release(times);
    hd_tensor_release(indices);
    return status;
}

/* uids has one for each column, each with its NUL. */
static hd_status attach_to_uids(const source *s, hd_sim_variable variable, const char *uids,
                                const hd_sim_input *input, hd_error **err) {
    int32_t *nodes = hd_alloc_array((size_t)input->columns, sizeof *nodes);
    hd_status status = nodes ? HD_OK : hd_fail_memory(err);
    const char *deaf = NULL;
    for (int64_t i = 0; status == HD_OK && i < input->columns; i++, uids += strlen(uids) + 1)
        if ((nodes[i] = (int32_t)hd_sim_find_node(s->lpu, uids)) < 0)
            status = hd_fail(err, HD_E_FORMAT, "it gives %s to '%s', which is no node of LPU '%s'",
                             hd_sim_variable_names[variable], uids, s->lpu->name);
        else if (!deaf && s->lpu->nodes[nodes[i]].readers[variable] < 0)
            deaf = uids;
    if (status == HD_OK && deaf)
        hd_warn(s->sim->context, "%s: its %s is not used for nodes that read none, such as '%s'", s->path,
                hd_sim_variable_names[variable], deaf);
    if (status == HD_OK)
        status = hd_sim_attach_input(s->sim, s->lpu, variable, nodes, input, err);
    hd_free(nodes);
    return hd_error_within(err, status, "%s", s->path);
}

static hd_status load_group(const source *s, hd_sim_variable variable, hd_error **err) {
    char name[32];
    hd_buffer uids = {0};
    int64_t count = 0;
    snprintf(name, sizeof name, "%s/uids", hd_sim_variable_names[variable]);
    hd_status status = hd_hdf5_read_texts(s->file, name, &uids, &count, err);
    hd_sim_input input = {HD_SIM_FROM_EVENTS, .columns = count};
    snprintf(name, sizeof name, "%s/data", hd_sim_variable_names[variable]);
    if (status == HD_OK)
        status = variable == HD_SIM_SPIKE && hd_hdf5_has(s->file, "spike_state/data/time")
                     ? read_events(s, &input, err)
                     : describe_dataset(s, name, &input, err);
    if (status == HD_OK && input.columns != count)
        status = hd_fail(err, HD_E_SHAPE, "%s: '%s' has %" PRId64 " columns for %" PRId64 " uids", s->path,
                         name, input.columns, count);
    if (status == HD_OK)
        status = attach_to_uids(s, variable, uids.data, &input, err);
    hd_tensor_release(input.array);
    hd_buffer_free(&uids);
    return status;
}

static bool takes_matrix(const hd_sim_lpu *lpu) {
    return lpu->dialect == HD_SIM_2015 || lpu->from_arrays;
}

static hd_status load_hdf5(const source *s, hd_error **err) {
    if (s->lpu->dialect == HD_SIM_2015 || (takes_matrix(s->lpu) && hd_hdf5_has(s->file, "array"))) {
        hd_sim_input input;
        HD_TRY(describe_dataset(s, "array", &input, err));
        hd_status status = hd_sim_attach_to_externs(s->sim, s->lpu, s->path, &input, err);
        return hd_error_within(err, status, "%s", s->path);
    }
    bool found = false;
    for (hd_sim_variable variable = 0; variable < HD_SIM_G; variable++)
        if (hd_hdf5_has(s->file, hd_sim_variable_names[variable])) {
            HD_TRY(load_group(s, variable, err));
            found = true;
        }
    return found ? HD_OK
                 : hd_fail(err, HD_E_FORMAT,
                           "%s: it has no group I, V or spike_state, as the input of the Driver LPU '%s' must",
                           s->path, s->lpu->name);
}

/* The array of a 2015 LPU, or one named VARIABLE/UID. */
static hd_status load_array(const source *s, const char *name, hd_tensor *tensor, bool is_matrix,
                            hd_error **err) {
    hd_sim_input input = {.kind = HD_STIMULUS_ARRAY};
    hd_sim_variable variable = 0;
    size_t length = strcspn(name, "/");
    while (variable < HD_SIM_G && (strlen(hd_sim_variable_names[variable]) != length ||
                                   strncmp(name, hd_sim_variable_names[variable], length) != 0))
        variable++;
    HD_TRY(take_shape(s, name, &tensor->view.type, &input, err));
    if (!is_matrix && (variable == HD_SIM_G || !name[length] || input.columns != 1))
        return hd_fail(err, HD_E_FORMAT,
                       "%s: the array '%s' is no input; give %scolumns named I/UID, V/UID or spike_state/UID",
                       s->path, name, takes_matrix(s->lpu) ? "one matrix named 'array', or " : "");
    HD_TRY(hd_tensor_convert(tensor, HD_FLOAT64, &input.array, err));
    hd_status status = is_matrix ? hd_sim_attach_to_externs(s->sim, s->lpu, s->path, &input, err)
                                 : attach_to_uids(s, variable, name + length + 1, &input, err);
    hd_tensor_release(input.array);
    return is_matrix ? hd_error_within(err, status, "%s", s->path) : status;
}

static hd_status load_arrays(const source *s, const hd_bundle *arrays, hd_error **err) {
    size_t count = hd_bundle_count(arrays);
    hd_tensor *matrix = count == 1 && !strchr(hd_bundle_name(arrays, 0), '/') ? hd_bundle_tensor(arrays, 0)
                                                                              : hd_bundle_find(arrays, "array");
    if (matrix && takes_matrix(s->lpu))
        return load_array(s, "array", matrix, true, err);
    for (size_t i = 0; i < count; i++)
        HD_TRY(load_array(s, hd_bundle_name(arrays, i), hd_bundle_tensor(arrays, i), false, err));
    return count ? HD_OK : hd_fail(err, HD_E_FORMAT, "%s: it holds no array", s->path);
}

hd_status hd_sim_load_input(hd_sim *sim, const char *lpu, const char *path, hd_error **err) {
    hd_sim_lpu *unit;
    HD_TRY(hd_sim_check_building(sim, err));
    HD_TRY(hd_sim_find_lpu(sim, lpu, &unit, err));
    HD_REQUIRE(path, err);
    source s = {sim, unit, path, NULL};
    hd_bundle *arrays;
    HD_TRY(hd_sim_open_input(path, &s.file, &arrays, err));
    size_t before = sim->input_count;
    hd_status status = s.file ? load_hdf5(&s, err) : load_arrays(&s, arrays, err);
    hd_hdf5_close(s.file);
    hd_bundle_release(arrays);
    return sim->input_count == before ? status : hd_sim_built(sim, status);
}
