#include "compat/solver_state.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/paths.h"
#include "formats/caffe/caffe.h"
#include "formats/hdf5/hdf5.h"
#include "formats/text/text.h"
#include "tensor/element.h"

/* The history has the first moment of each distinct blob in the net's order, and then each second one. */
typedef struct entry {
    const hd_caffe_blob *blob;
    hd_tensor *moment; /* the trainer's; NULL for a blob that does not learn */
    hd_tensor *stored; /* on the host */
} entry;

typedef struct state {
    hd_arena arena;
    int64_t iteration, current_step;
    const char *learned_net;
    HD_PB_LIST(entry) history;
} state;

static void free_state(state *saved) {
    for (size_t i = 0; i < saved->history.count; i++)
        hd_tensor_release(saved->history.items[i].stored);
    hd_arena_free(&saved->arena);
}

static hd_tensor *moment_of(const hd_trainer *trainer, const hd_caffe_blob *blob, int k) {
    hd_value value = hd_graph_find(trainer->model->graph, blob->variable);
    for (size_t i = 0; i < trainer->learners.count; i++)
        if (trainer->learners.items[i].value == value)
            return trainer->learners.items[i].moments[k];
    return NULL;
}

static hd_status list_layer(const hd_trainer *trainer, const hd_caffe_layer *layer, int k, state *saved,
                            hd_error **err) {
    for (size_t i = 0; i < layer->blobs.count; i++) {
        const hd_caffe_blob *blob = &layer->blobs.items[i];
        if (!blob->is_owner)
            continue;
        entry *item = HD_PB_APPEND(&saved->arena, saved->history);
        if (!item)
            return hd_fail_memory(err);
        *item = (entry){.blob = blob, .moment = moment_of(trainer, blob, k)};
    }
    return HD_OK;
}

static hd_status list_history(hd_trainer *trainer, const char *path, state *saved, hd_error **err) {
    const hd_caffe_net *net = hd_caffe_net_of(trainer->model);
    if (!net)
        return hd_fail(err, HD_E_ARGUMENT, "%s: a solver's state suits only a Caffe net, and %s is none", path,
                       trainer->model->path);
    HD_TRY(hd_trainer_bind(trainer, err));
    for (int k = 0; k < trainer->optimizer->moments; k++)
        for (size_t i = 0; i < net->layers.count; i++)
            HD_TRY(list_layer(trainer, &net->layers.items[i], k, saved, err));
    return HD_OK;
}

typedef struct history_name {
    char text[32];
} history_name;

static history_name name_at(size_t index) {
    history_name name;
    snprintf(name.text, sizeof name.text, "history/%zu", index);
    return name;
}

/* Saving. */

static hd_status write_binary(state *saved, const char *path, hd_error **err) {
    caffe_solver_state message = {.iter = {saved->iteration, true},
                                  .learned_net = saved->learned_net,
                                  .current_step = {saved->current_step, true}};
    for (size_t i = 0; i < saved->history.count; i++) {
        caffe_blob *blob = HD_PB_APPEND(&saved->arena, message.history);
        HD_TRY(blob ? hd_caffe_blob_of(saved->history.items[i].stored, &saved->arena, blob, err)
                    : hd_fail_memory(err));
    }
    hd_output output;
    HD_TRY(hd_output_open(&output, path, err));
    hd_pb_encode(&caffe_solver_state_table, &message, output.stream);
    return hd_output_commit(&output, err);
}

static hd_status write_integer(hd_hdf5 *file, const char *name, int64_t value, hd_error **err) {
    hd_tensor *tensor;
    HD_TRY(hd_tensor_empty(&HD_TYPE(HD_INT32, 1), &tensor, err));
    hd_set_integer(&tensor->view, 0, value);
    hd_status status = hd_hdf5_write(file, name, tensor, err);
    hd_tensor_release(tensor);
    return status;
}

static hd_status fill_hdf5(const state *saved, hd_hdf5 *file, hd_error **err) {
    HD_TRY(write_integer(file, "iter", saved->iteration, err));
    HD_TRY(hd_hdf5_write_text(file, "learned_net", saved->learned_net, err));
    HD_TRY(write_integer(file, "current_step", saved->current_step, err));
    HD_TRY(hd_hdf5_add_group(file, "history", err));
    for (size_t i = 0; i < saved->history.count; i++)
        HD_TRY(hd_hdf5_write(file, name_at(i).text, saved->history.items[i].stored, err));
    return hd_hdf5_commit(file, err);
}

static hd_status save(hd_trainer *trainer, state *saved, const char *path, hd_error **err) {
    HD_TRY(list_history(trainer, path, saved, err));
    for (size_t i = 0; i < saved->history.count; i++) {
        entry *item = &saved->history.items[i];
        HD_TRY(item->moment ? hd_tensor_place(item->moment, NULL, &item->stored, err)
                            : hd_tensor_zeros(&item->blob->type, &item->stored, err));
    }
    if (!hd_ends_with(path, ".h5"))
        return write_binary(saved, path, err);
    hd_hdf5 *file;
    HD_TRY(hd_hdf5_create(path, &file, err));
    hd_status status = fill_hdf5(saved, file, err);
    hd_hdf5_close(file);
    return status;
}

hd_status hd_solver_state_save(hd_trainer *trainer, int64_t current_step, const char *learned_net,
                               const char *path, hd_error **err) {
    state saved = {.iteration = trainer->step, .current_step = current_step, .learned_net = learned_net};
    hd_status status = save(trainer, &saved, path, err);
    free_state(&saved);
    return status;
}

/* Loading. */

static hd_status check_length(const state *saved, size_t length, hd_error **err) {
    if (length == saved->history.count)
        return HD_OK;
    return hd_fail(
        err, HD_E_SHAPE,
        "its history has %zu blobs, and this net and solver type need %zu; go on with those that made it, or "
        "start from its .caffemodel (-weights)",
        length, saved->history.count);
}

static hd_status read_binary(const hd_buffer *bytes, state *saved, hd_error **err) {
    caffe_solver_state message = caffe_solver_state_defaults;
    if (hd_caffe_is_weights(bytes))
        return hd_fail(err, HD_E_FORMAT,
                       "this file holds weights; give it as -weights, or give the .solverstate beside it");
    HD_TRY(hd_pb_decode(&caffe_solver_state_table, bytes->data, bytes->size, &saved->arena, &message, err));
    if (!message.iter.present)
        return hd_fail(err, HD_E_FORMAT, "it is no solver's state; give a .solverstate file");
    HD_TRY(check_length(saved, message.history.count, err));
    for (size_t i = 0; i < saved->history.count; i++)
        HD_TRY(hd_caffe_blob_read(&message.history.items[i], &saved->history.items[i].stored, err));
    saved->iteration = message.iter.value;
    saved->current_step = message.current_step.value;
    saved->learned_net = message.learned_net;
    return HD_OK;
}

static hd_status read_integer(hd_hdf5 *file, const char *name, int64_t *value, hd_error **err) {
    hd_tensor *tensor;
    HD_TRY(hd_hdf5_read(file, name, HD_INT64, &tensor, err));
    *value = hd_tensor_count(tensor) == 1 ? hd_get_integer(&tensor->view, 0) : -1;
    hd_tensor_release(tensor);
    return HD_OK;
}

static hd_status read_hdf5(hd_hdf5 *file, const char *path, state *saved, hd_error **err) {
    HD_TRY(read_integer(file, "iter", &saved->iteration, err));
    HD_TRY(read_integer(file, "current_step", &saved->current_step, err));
    size_t length = 0;
    while (hd_hdf5_has(file, name_at(length).text))
        length++;
    hd_status status = check_length(saved, length, err);
    HD_TRY(hd_error_within(err, status, "%s", path));
    for (size_t i = 0; i < length; i++)
        HD_TRY(hd_hdf5_read(file, name_at(i).text, HD_FLOAT32, &saved->history.items[i].stored, err));
    if (!hd_hdf5_has(file, "learned_net"))
        return HD_OK;
    hd_buffer name = {0};
    status = hd_hdf5_read_text(file, "learned_net", &name, err);
    if (status == HD_OK && !(saved->learned_net = hd_arena_strdup(&saved->arena, hd_buffer_text(&name))))
        status = hd_fail_memory(err);
    hd_buffer_free(&name);
    return status;
}

static hd_status read_state(const char *path, state *saved, hd_error **err) {
    hd_buffer bytes = {0};
    HD_TRY(hd_read_unzipped(path, &bytes, err));
    bool is_hdf5 = hd_is_hdf5(bytes.data, bytes.size);
    hd_status status = is_hdf5 ? HD_OK : read_binary(&bytes, saved, err);
    hd_buffer_free(&bytes);
    if (!is_hdf5)
        return hd_error_within(err, status, "%s", path);
    hd_hdf5 *file;
    HD_TRY(hd_hdf5_open(path, &file, err));
    status = read_hdf5(file, path, saved, err);
    hd_hdf5_close(file);
    return status;
}

static hd_status check_state(const state *saved, hd_error **err) {
    if (saved->iteration < 0 || saved->iteration > INT32_MAX || saved->current_step < 0)
        return hd_fail(err, HD_E_FORMAT, "its iteration is damaged; use an earlier snapshot");
    for (size_t i = 0; i < saved->history.count; i++) {
        const entry *item = &saved->history.items[i];
        if (hd_tensor_count(item->stored) != hd_type_count(&item->blob->type))
            return hd_fail(err, HD_E_SHAPE,
                           "its history of '%s' is %s, and that blob is %s; go on with the net that made it",
                           item->blob->variable, hd_shape_text(&item->stored->view.type).text,
                           hd_shape_text(&item->blob->type).text);
    }
    return HD_OK;
}

/* Another run may have written to the path that a state names, so a pair that was copied, or renamed too,
 * counts first. NULL if memory ran out. */
static const char *find_weights(state *saved, const char *state_path) {
    const char *extension = strstr(hd_base_name(state_path), ".solverstate");
    if (extension) {
        const char *namesake =
            hd_arena_printf(&saved->arena, "%.*s.caffemodel%s", (int)(extension - state_path), state_path,
                            extension + strlen(".solverstate"));
        if (!namesake || hd_is_file(namesake))
            return namesake;
    }
    const char *beside = hd_arena_printf(&saved->arena, "%.*s%s", hd_folder_length(state_path), state_path,
                                         hd_base_name(saved->learned_net));
    return !beside || hd_is_file(beside) ? beside : saved->learned_net;
}

static hd_status load_weights(hd_model *model, state *saved, const char *state_path, hd_error **err) {
    const char *path = find_weights(saved, state_path);
    hd_buffer contents = {0};
    hd_status status = path ? hd_read_unzipped(path, &contents, err) : hd_fail_memory(err);
    if (status == HD_OK)
        status = hd_caffe_load_weights(model, path, &contents, err);
    hd_buffer_free(&contents);
    return hd_error_within(err, status, "%s: its weights", state_path);
}

static hd_status load(hd_trainer *trainer, const char *path, state *saved, hd_error **err) {
    HD_TRY(list_history(trainer, path, saved, err));
    HD_TRY(read_state(path, saved, err));
    hd_status status = check_state(saved, err);
    HD_TRY(hd_error_within(err, status, "%s", path));
    if (saved->learned_net)
        HD_TRY(load_weights(trainer->model, saved, path, err));
    for (size_t i = 0; i < saved->history.count; i++) {
        const entry *item = &saved->history.items[i];
        if (item->moment)
            HD_TRY(hd_tensor_write(item->moment, hd_tensor_data(item->stored), hd_type_bytes(&item->blob->type),
                                   err));
    }
    hd_trainer_restart(trainer, saved->iteration);
    return HD_OK;
}

hd_status hd_solver_state_load(hd_trainer *trainer, const char *path, int64_t *current_step, hd_error **err) {
    state saved = {0};
    hd_status status = load(trainer, path, &saved, err);
    if (status == HD_OK)
        *current_step = saved.current_step;
    free_state(&saved);
    return status;
}
