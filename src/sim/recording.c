#include "sim/recording.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/file.h"
#include "base/options.h"
#include "formats/hdf5/hdf5.h"
#include "formats/npy/npy.h"
#include "sim/placement.h"

enum { CHUNK_BYTES = 1 << 19, MOST_CHUNK_ROWS = 4096 };

typedef enum quantity { SPIKE, GPOT, VOLTAGE, CONDUCTANCE, QUANTITIES } quantity;
static const char *const quantity_names[QUANTITIES] = {"spike", "gpot", "V", "g"};

/* An array that grows by rows: a dataset, or a nameless file that ends up in the .npz. */
typedef struct stream {
    const char *name;
    hd_type type; /* with the rows so far */
    bool sparse;
    hd_hdf5 *file;
    FILE *spool;
    char *chunk;
    int64_t chunk_rows, waiting;
} stream;

typedef struct track {
    const hd_sim_lpu *lpu;
    quantity what;
    int64_t columns, first_sample;
    int64_t every, phase;
    stream *rows, *times, *indices; /* the last two for spikes as events in HDF5 */
    bool as_events;
} track;

typedef struct named_file {
    const char *path;
    hd_hdf5 *file;
} named_file;

struct hd_sim_recording {
    hd_arena arena;
    const char *path;
    hd_sim_record_options options;
    bool is_hdf5;
    bool is_finished; /* from the start, on any rank but the first */
    track *tracks;
    stream *streams;
    named_file *files;
    size_t track_count, stream_count, file_count;
    struct column {
        track *track;
        int32_t index;
    } * spike_columns, *fired; /* for each cell; and those of the step at hand */
    size_t fired_count;
    int64_t first_step; /* -1 until there is one */
};

void hd_sim_recording_release(hd_sim_recording *recording) {
    if (!recording)
        return;
    for (size_t i = 0; i < recording->stream_count; i++)
        if (recording->streams[i].spool)
            fclose(recording->streams[i].spool);
    for (size_t i = 0; i < recording->file_count; i++)
        hd_hdf5_close(recording->files[i].file);
    hd_arena_free(&recording->arena);
    hd_free(recording);
}

hd_status hd_sim_record(hd_sim *sim, const char *path, const hd_sim_record_options *options, hd_error **err) {
    HD_TRY(hd_sim_check_building(sim, err));
    HD_REQUIRE(path, err);
    hd_sim_recording ours = {.is_hdf5 = hd_ends_with(path, ".h5") || hd_ends_with(path, ".hdf5"),
                             .is_finished = !hd_is_first_rank(hd_ranks_of(sim->context)),
                             .first_step = -1};
    HD_TRY(hd_options_read(&ours.options, sizeof ours.options, options, err));
    if (!ours.is_hdf5 && !hd_ends_with(path, ".npz"))
        return hd_fail(err, HD_E_ARGUMENT, "%s: the extension chooses the format; use .npz or .h5", path);
    if (sim->recording || ours.options.every < 0)
        return hd_fail(err, HD_E_ARGUMENT, "a simulation has one recording, and its 'every' is not negative");
    ours.options.every = hd_max(ours.options.every, 1);
    HD_TRY(ours.is_hdf5 || ours.is_finished ? HD_OK : hd_check_writable(path, err));
    if (!(ours.path = hd_arena_strdup(&ours.arena, path)) || !(sim->recording = hd_alloc(sizeof ours))) {
        hd_arena_free(&ours.arena);
        return hd_fail_memory(err);
    }
    *sim->recording = ours;
    return HD_OK;
}

hd_status hd_sim_record_only(hd_sim *sim, const char *lpu, const char *neurons, hd_error **err) {
    hd_sim_lpu *unit;
    HD_TRY(hd_sim_check_building(sim, err));
    HD_TRY(hd_sim_find_lpu(sim, lpu, &unit, err));
    HD_REQUIRE(neurons, err);
    hd_buffer nodes = {0};
    hd_status status = hd_sim_choose(sim, unit, neurons, &nodes, err);
    for (size_t i = 0; status == HD_OK && i < nodes.size / sizeof(int32_t); i++)
        unit->has_choice = unit->nodes[((int32_t *)nodes.data)[i]].chosen = true;
    hd_buffer_free(&nodes);
    return status;
}

const char *hd_sim_file(const hd_sim *sim, size_t index) {
    return sim && sim->recording && index < sim->recording->file_count ? sim->recording->files[index].path
                                                                       : NULL;
}

static size_t row_bytes(const stream *s) {
    return hd_dtype_size(s->type.dtype) * (size_t)(s->type.rank == 2 ? s->type.dims[1] : 1);
}

static hd_status flush(const hd_sim_recording *r, stream *s, hd_error **err) {
    hd_type added = s->type;
    int64_t rows = s->waiting;
    added.dims[0] = rows, s->type.dims[0] += s->type.rank ? rows : 0, s->waiting = 0;
    if (s->file)
        return hd_hdf5_append(s->file, s->name, &added, s->chunk, s->chunk_rows, s->sparse, err);
    if (fwrite(s->chunk, row_bytes(s), (size_t)rows, s->spool) == (size_t)rows)
        return HD_OK;
    return hd_fail_to_write(err, r->path, errno);
}

/* Gives the next row: a copy of `from`, or zeros. */
static hd_status add_row(const hd_sim_recording *r, stream *s, const void *from, hd_error **err) {
    HD_TRY(s->waiting == s->chunk_rows ? flush(r, s, err) : HD_OK);
    char *row = s->chunk + (size_t)s->waiting++ * row_bytes(s);
    if (from)
        memcpy(row, from, row_bytes(s));
    else
        memset(row, 0, row_bytes(s));
    return HD_OK;
}

static hd_status open_stream(hd_sim_recording *r, hd_hdf5 *file, const char *name, hd_type type, bool sparse,
                             stream **out, hd_error **err) {
    stream *s = *out = &r->streams[r->stream_count++];
    *s = (stream){name, type, sparse, .file = file};
    s->chunk_rows = hd_min(hd_max(CHUNK_BYTES / (int64_t)row_bytes(s), 1), MOST_CHUNK_ROWS);
    s->chunk = hd_arena_alloc(&r->arena, (size_t)s->chunk_rows, row_bytes(s));
    if (!name || !s->chunk)
        return hd_fail_memory(err);
    return file ? HD_OK : hd_spool_open(r->path, &s->spool, err);
}

static hd_status write_metadata(const hd_sim *sim, hd_hdf5 *file, hd_error **err) {
    hd_tensor *zero;
    char date[32];
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", localtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    HD_TRY(hd_tensor_create(HD_INT32, NULL, 0, &zero, err));
    hd_status status = hd_hdf5_write(file, "metadata", zero, err);
    hd_tensor_release(zero);
    HD_TRY(status);
    HD_TRY(hd_hdf5_annotate(file, "metadata", "sample_interval", NULL, HD_INT64,
                            (double)sim->recording->options.every, err));
    HD_TRY(hd_hdf5_annotate(file, "metadata", "dt", NULL, HD_FLOAT64, sim->dt, err));
    return hd_hdf5_annotate(file, "metadata", "DateCreated", date, HD_NO_DTYPE, 0, err);
}

/* x.h5 becomes x_LPU_QUANTITY.h5: the first if there are several LPUs, and the second for 2015. */
static hd_status open_file(const hd_sim *sim, const track *t, hd_hdf5 **out, hd_error **err) {
    hd_sim_recording *r = sim->recording;
    bool several = sim->lpu_count > 1, old = t->lpu->dialect == HD_SIM_2015;
    const char *extension = strrchr(r->path, '.');
    const char *path = hd_arena_printf(&r->arena, "%.*s%s%s%s%s%s", (int)(extension - r->path), r->path,
                                       several ? "_" : "", several ? t->lpu->name : "", old ? "_" : "",
                                       old ? quantity_names[t->what] : "", extension);
    if (!path)
        return hd_fail_memory(err);
    for (size_t i = 0; i < r->file_count; i++)
        if (strcmp(r->files[i].path, path) == 0) {
            *out = r->files[i].file;
            return !old && t[-1].lpu == t->lpu
                       ? HD_OK
                       : hd_fail(err, HD_E_ARGUMENT, "%s: two LPUs would write this file; rename one", path);
        }
    HD_TRY(hd_hdf5_create_on_disk(path, out, err));
    r->files[r->file_count++] = (named_file){path, *out};
    return old ? HD_OK : write_metadata(sim, *out, err);
}

static hd_status open_track(const hd_sim *sim, track *t, const char *uids, hd_error **err) {
    hd_sim_recording *r = sim->recording;
    t->phase = r->is_hdf5 && t->lpu->dialect == HD_SIM_DRIVER ? t->every - 1 : 0;
    if (r->is_finished)
        return HD_OK;
    bool spikes = t->what == SPIKE;
    const char *name = quantity_names[t->what];
    hd_type type = HD_TYPE(spikes && !r->is_hdf5 ? HD_UINT8 : HD_FLOAT64, 0, t->columns);
    if (!r->is_hdf5) {
        t->as_events = spikes && r->options.spike_events;
        return open_stream(
            r, NULL, hd_arena_printf(&r->arena, "%s/%s%s", t->lpu->name, name, t->as_events ? "_events" : ""),
            t->as_events ? HD_TYPE(HD_INT64, 0, 2) : type, spikes, &t->rows, err);
    }
    hd_hdf5 *file;
    HD_TRY(open_file(sim, t, &file, err));
    if (t->lpu->dialect == HD_SIM_2015)
        return open_stream(r, file, "array", type, spikes, &t->rows, err);
    t->as_events = spikes;
    const char *uids_name = hd_arena_printf(&r->arena, "%s/uids", spikes ? "spike_state" : name);
    HD_TRY(uids_name ? hd_hdf5_write_texts(file, uids_name, uids, t->columns, err) : hd_fail_memory(err));
    if (!spikes)
        return open_stream(r, file, hd_arena_printf(&r->arena, "%s/data", name), type, false, &t->rows, err);
    HD_TRY(open_stream(r, file, "spike_state/data/time", HD_TYPE(HD_FLOAT64, 0), false, &t->times, err));
    return open_stream(r, file, "spike_state/data/index", HD_TYPE(HD_INT32, 0), false, &t->indices, err);
}

static bool is_recorded(const hd_sim_recording *r, const hd_sim_lpu *lpu, const hd_sim_node *node,
                        quantity what) {
    bool neuron = node->role == HD_SIM_NEURON;
    if (lpu->has_choice && !node->chosen)
        return false;
    if (lpu->dialect == HD_SIM_2015)
        return what == SPIKE  ? node->spiking
               : what == GPOT ? !node->spiking
                              : what == VOLTAGE && r->options.voltages && neuron && node->spiking;
    return what == CONDUCTANCE ? r->options.conductances && node->role == HD_SIM_SYNAPSE
                               : neuron && (what == VOLTAGE || (what == SPIKE && node->spiking));
}

static hd_status add_track(hd_sim *sim, hd_sim_lpu *lpu, quantity what, hd_buffer *samples, hd_error **err) {
    hd_sim_recording *r = sim->recording;
    track *t = &r->tracks[r->track_count];
    *t = (track){lpu, what, 0, (int64_t)(samples->size / sizeof(hd_sim_sample)), .every = r->options.every};
    hd_buffer uids = {0};
    hd_status status = HD_OK;
    for (size_t i = 0; status == HD_OK && i < lpu->node_count; i++) {
        hd_sim_node *node = &lpu->nodes[i];
        if (!is_recorded(r, lpu, node, what) || (status = hd_sim_probe(sim, lpu, node, err)) != HD_OK)
            continue;
        if (what == SPIKE)
            r->spike_columns[node->cell] = (struct column){t, (int32_t)t->columns};
        else
            hd_buffer_append(samples, &(hd_sim_sample){node->cell, (int32_t)(t->first_sample + t->columns)},
                             sizeof(hd_sim_sample));
        hd_buffer_printf(&uids, "%s%c", node->id ? node->id : hd_sim_node_id(lpu, i).text, 0);
        t->columns++;
    }
    if (status == HD_OK && t->columns > 0)
        status = uids.failed || samples->failed ? hd_fail_memory(err)
                                                : open_track(sim, &r->tracks[r->track_count++], uids.data, err);
    hd_buffer_free(&uids);
    return status;
}

hd_status hd_sim_recording_open(hd_sim *sim, hd_buffer *samples, hd_error **err) {
    hd_sim_recording *r = sim->recording;
    if (!r)
        return HD_OK;
    size_t most = sim->lpu_count * QUANTITIES + 1;
    r->tracks = hd_arena_alloc(&r->arena, most, sizeof *r->tracks);
    r->streams = hd_arena_alloc(&r->arena, 4 * most, sizeof *r->streams);
    r->files = hd_arena_alloc(&r->arena, most, sizeof *r->files);
    /* Probes are made later, but never fire. */
    r->spike_columns = hd_arena_alloc(&r->arena, sim->cell_count, sizeof *r->spike_columns);
    r->fired = hd_arena_alloc(&r->arena, sim->cell_count, sizeof *r->fired);
    if (!r->tracks || !r->streams || !r->files || !r->spike_columns || !r->fired)
        return hd_fail_memory(err);
    if (!r->is_hdf5 && !r->is_finished)
        r->files[r->file_count++].path = r->path;
    for (hd_sim_lpu *lpu = sim->lpus; lpu < sim->lpus + sim->lpu_count; lpu++) {
        if (r->options.conductances && lpu->synapse_node_count == 0 && lpu->synapse_count > 0)
            hd_warn(sim->context,
                    "LPU '%s' has no g to record: only the synapse nodes of a Driver file have one", lpu->name);
        for (quantity what = 0; what < QUANTITIES; what++)
            HD_TRY(add_track(sim, lpu, what, samples, err));
    }
    return HD_OK;
}

hd_status hd_sim_recording_attach(hd_sim *sim, int64_t values, hd_error **err) {
    const hd_sim_recording *r = sim->recording;
    hd_sim_engine *engine = sim->engine;
    bool first = true;
    for (size_t i = 0; r && i < r->track_count; i++) {
        const track *t = &r->tracks[i];
        if (t->what != SPIKE && first)
            engine->every = t->every, engine->phase = t->phase, first = false;
        else if (t->what != SPIKE && t->phase != engine->phase) /* the two dialects keep different steps */
            engine->every = 1, engine->phase = 0;
    }
    engine->rows = hd_sim_engine_alloc(engine, first ? 0 : values, sizeof(double));
    return engine->rows ? HD_OK : hd_fail_memory(err);
}

void hd_sim_recording_spike(hd_sim_recording *recording, int32_t cell) {
    if (recording && recording->spike_columns[cell].track)
        recording->fired[recording->fired_count++] = recording->spike_columns[cell];
}

static int compare_columns(const void *left, const void *right) {
    return ((const struct column *)left)->index - ((const struct column *)right)->index;
}

static hd_status add_spike(const hd_sim *sim, const struct column *column, int64_t step, hd_error **err) {
    const track *t = column->track;
    if (t->times) {
        HD_TRY(add_row(sim->recording, t->times, &(double){(double)step * sim->dt}, err));
        return add_row(sim->recording, t->indices, &column->index, err);
    }
    if (t->as_events)
        return add_row(sim->recording, t->rows, (int64_t[]){step, column->index}, err);
    void *row = t->rows->chunk + (size_t)(t->rows->waiting - 1) * row_bytes(t->rows);
    if (t->rows->type.dtype == HD_UINT8)
        ((uint8_t *)row)[column->index] = 1;
    else
        ((double *)row)[column->index] = 1;
    return HD_OK;
}

hd_status hd_sim_recording_step(hd_sim *sim, int64_t step, hd_error **err) {
    hd_sim_recording *r = sim->recording;
    if (!r)
        return HD_OK;
    const hd_sim_engine *engine = sim->engine;
    size_t fired = r->fired_count;
    r->fired_count = 0;
    if (r->is_finished)
        return HD_OK;
    r->first_step = r->first_step < 0 ? step : r->first_step;
    int64_t row = hd_sim_rows_before(engine, step) - hd_sim_rows_before(engine, engine->step);
    for (const track *t = r->tracks; t < r->tracks + r->track_count; t++)
        if (t->what == SPIKE ? !t->as_events : step % t->every == t->phase)
            HD_TRY(add_row(
                r, t->rows,
                t->what == SPIKE ? NULL : engine->rows + row * engine->sample_count + t->first_sample, err));
    qsort(r->fired, fired, sizeof *r->fired, compare_columns);
    for (size_t i = 0; i < fired; i++)
        HD_TRY(add_spike(sim, &r->fired[i], step, err));
    return HD_OK;
}

static hd_status add_scalar(hd_sim_recording *r, const char *name, hd_dtype dtype, const void *value,
                            hd_error **err) {
    stream *s;
    HD_TRY(open_stream(r, NULL, name, (hd_type){.dtype = dtype}, false, &s, err));
    return add_row(r, s, value, err);
}

static hd_status save_npz(const hd_sim *sim, hd_sim_recording *r, hd_error **err) {
    HD_TRY(add_scalar(r, "dt", HD_FLOAT64, &sim->dt, err));
    HD_TRY(add_scalar(r, "steps", HD_INT64, &sim->engine->step, err));
    HD_TRY(add_scalar(r, "first_step", HD_INT64, &r->first_step, err));
    HD_TRY(add_scalar(r, "every", HD_INT64, &r->options.every, err));
    hd_spooled_array *arrays = hd_arena_alloc(&r->arena, r->stream_count, sizeof *arrays);
    if (!arrays)
        return hd_fail_memory(err);
    for (size_t i = 0; i < r->stream_count; i++) {
        stream *s = &r->streams[i];
        HD_TRY(flush(r, s, err));
        arrays[i] = (hd_spooled_array){s->name, s->type, s->spool, s->sparse};
    }
    return hd_npz_save_spooled(arrays, r->stream_count, r->path, err);
}

static hd_status save_hdf5(const hd_sim *sim, hd_sim_recording *r, hd_error **err) {
    for (size_t i = 0; i < r->stream_count; i++)
        HD_TRY(flush(r, &r->streams[i], err));
    for (size_t i = 0; i < r->file_count; i++) {
        if (hd_hdf5_has(r->files[i].file, "metadata"))
            HD_TRY(hd_hdf5_annotate(r->files[i].file, "metadata", "start_time", NULL, HD_FLOAT64,
                                    (double)r->first_step * sim->dt, err));
        HD_TRY(hd_hdf5_commit(r->files[i].file, err));
    }
    return HD_OK;
}

hd_status hd_sim_finish(hd_sim *sim, hd_error **err) {
    HD_TRY(hd_sim_start(sim, err));
    hd_sim_recording *r = sim->recording;
    if (!r || r->is_finished)
        return HD_OK;
    if (sim->broken && !sim->has_nan)
        return hd_fail(err, HD_E_ARGUMENT, "%s, so its recording is not whole", sim->broken);
    r->is_finished = true;
    r->first_step = r->first_step < 0 ? sim->engine->step : r->first_step;
    if (!r->is_hdf5)
        return save_npz(sim, r, err);
    hd_output_group files;
    hd_output_group_begin(&files);
    return hd_output_group_end(&files, save_hdf5(sim, r, err), err);
}
