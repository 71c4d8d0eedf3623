/* Targets for protocol buffers, circuits, logs, volumes and the detector's files. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "formats/caffe/schema.h"
#include "formats/onnx/schema.h"
#include "fuzz/targets.h"
#include "sim/selector.h"

static char *encode(const hd_pb_message *table, const void *message, size_t *size) {
    char *bytes;
    FILE *stream = open_memstream(&bytes, size);
    hd_pb_encode(table, message, stream);
    fclose(stream);
    if (*size != hd_pb_encoded_size(table, message))
        broken("a message is as long as was foretold");
    return bytes;
}

static void *blank(const hd_pb_message *table, hd_arena *arena) {
    return table->defaults ? hd_arena_copy(arena, table->defaults, 1, table->size)
                           : hd_arena_alloc(arena, 1, table->size);
}

/* Reads the text if there is one, and else the bytes. */
static hd_status read_message(const hd_pb_message *table, const char *text, part bytes, hd_error **err) {
    hd_arena arena = {0};
    spare_allocations(true);
    void *first = blank(table, &arena), *second = blank(table, &arena);
    spare_allocations(false);
    hd_status status = text ? hd_pb_parse(table, text, "text", &arena, first, err)
                            : hd_pb_decode(table, bytes.data, bytes.size, &arena, first, err);
    if (status == HD_OK) {
        size_t size, size_again;
        char *once = encode(table, first, &size);
        witness(once, size);
        spare_allocations(true);
        if (hd_pb_decode(table, once, size, &arena, second, NULL) != HD_OK)
            broken("what is encoded can be decoded");
        char *again = encode(table, second, &size_again);
        if (size != size_again || memcmp(once, again, size) != 0)
            broken("a message outlasts encoding and decoding");
        free(once);
        free(again);
    }
    hd_arena_free(&arena);
    return status;
}

hd_status fuzz_protobuf(hd_context *context, const part parts[], hd_error **err) {
    (void)context;
    hd_status status = read_message(&caffe_net_table, NULL, parts[0], NULL);
    if (status == HD_OK || status == HD_E_MEMORY)
        return status == HD_OK ? HD_OK : hd_fail_memory(err);
    return read_message(&hd_onnx_model_table, NULL, parts[0], err);
}

hd_status fuzz_prototext(hd_context *context, const part parts[], hd_error **err) {
    (void)context;
    char *text = text_of(parts[0]);
    hd_status status = read_message(&caffe_net_table, text, parts[0], NULL);
    if (status == HD_E_MEMORY)
        status = hd_fail_memory(err);
    else if (status != HD_OK)
        status = read_message(&caffe_solver_table, text, parts[0], err);
    free(text);
    return status;
}

hd_status fuzz_selector(hd_context *context, const part parts[], hd_error **err) {
    (void)context;
    char *text = text_of(parts[0]);
    hd_selection selection = {0};
    hd_status status = hd_select(text, &selection, err);
    const char *id = selection.text.data;
    for (int64_t i = 0; status == HD_OK && i < selection.count; i++, id = hd_selection_next(id)) {
        hd_id_matches(selection.text.data, id);
        if (!hd_is_open_id(id) && !hd_id_matches(id, id))
            broken("an identifier matches itself");
    }
    witness(selection.text.data, selection.text.size);
    hd_buffer_free(&selection.text);
    free(text);
    return status;
}

/* An LPU, and perhaps another with a pattern. */
static hd_status run_circuit(hd_sim *sim, const part parts[], hd_error **err) {
    HD_TRY(hd_sim_load_lpu(sim, "a", put("a.gexf", parts[0]), err));
    if (parts[1].size > 0)
        HD_TRY(hd_sim_load_lpu(sim, "b", put("b.gexf", parts[1]), err));
    if (parts[2].size > 0)
        HD_TRY(hd_sim_load_pattern(sim, put("pattern", parts[2]), err));
    HD_TRY(hd_sim_run(sim, 20, NULL, err));
    hd_sim_info info = {.struct_size = sizeof info};
    hd_tensor *voltages;
    spare_allocations(true);
    hd_sim_describe(sim, &info, NULL);
    hd_sim_get(sim, "a", "V", &voltages, NULL);
    witness((int64_t[]){info.wires, info.spikes}, sizeof(int64_t[2]));
    witness_tensor(voltages);
    hd_tensor_release(voltages);
    return HD_OK;
}

hd_status fuzz_gexf(hd_context *context, const part parts[], hd_error **err) {
    hd_sim *sim;
    HD_TRY(hd_sim_create(context, 1e-4, &sim, err));
    hd_status status = run_circuit(sim, parts, err);
    hd_sim_release(sim);
    return status;
}

hd_log_reader log_reader;

hd_status fuzz_log(hd_context *context, const part parts[], hd_error **err) {
    (void)context;
    hd_diagnosis *diagnosis;
    int fd = open(put("log", parts[0]), O_RDONLY);
    hd_status status = hd_log_reader_diagnose(&log_reader, fd, &diagnosis, err);
    close(fd);
    HD_TRY(status);
    hd_finding finding = {.struct_size = sizeof finding};
    for (size_t i = 0; i < hd_diagnosis_finding_count(diagnosis); i++) {
        if (hd_diagnosis_get_finding(diagnosis, i, &finding, NULL) != HD_OK || strchr(finding.evidence, '\x1b'))
            broken("a finding is safe to print");
        witness_text(finding.evidence);
        witness_text(finding.fix);
    }
    hd_diagnosis_release(diagnosis);
    return HD_OK;
}

/* A volume of either format, and the voxels that a header may name. */
hd_status fuzz_metaimage(hd_context *context, const part parts[], hd_error **err) {
    (void)context;
    hd_volume *volume;
    put("a.raw", parts[1]);
    HD_TRY(hd_volume_load(put("a.mhd", parts[0]), &volume, err));
    witness_tensor(hd_volume_voxels(volume));
    spare_allocations(true);
    hd_volume_save(volume, "copy.mha", NULL);
    hd_volume_save(volume, "copy.nii", NULL);
    hd_volume_release(volume);
    return HD_OK;
}

static hd_status cut_chips(const hd_detector *detector, const hd_scenes *scenes, hd_error **err) {
    hd_tensor *chips;
    HD_TRY(hd_detector_cut_chips(detector, scenes, 0, NULL, 1, &chips, err));
    witness_tensor(chips);
    hd_tensor_release(chips);
    return HD_OK;
}

static hd_status score(hd_scenes *scenes, part found, hd_error **err) {
    hd_scenes_info info = {.struct_size = sizeof info};
    hd_results *results;
    HD_TRY(hd_scenes_describe(scenes, &info, err));
    HD_TRY(hd_results_create(scenes, &results, err));
    hd_average_precision *scores = calloc(info.class_count + 1, sizeof *scores);
    hd_status status = scores ? hd_results_load(results, put("results.json", found), err) : hd_fail_memory(err);
    if (status == HD_OK) {
        scores->struct_size = sizeof *scores;
        status = hd_results_score(results, scores, info.class_count, err);
        witness(&scores->coco, sizeof scores->coco);
    }
    free(scores);
    hd_results_release(results);
    return status;
}

/* The settings may be NULL, and the results empty. */
static hd_status use_scenes(hd_context *context, const char *config, const char *path, part found,
                            hd_error **err) {
    hd_detector *detector;
    hd_scenes *scenes;
    HD_TRY(hd_detector_create(context, &(hd_detector_options){sizeof(hd_detector_options), .cfg = config},
                              &detector, err));
    hd_status status = hd_scenes_open(context, path, NULL, &scenes, err);
    if (status == HD_OK)
        status = cut_chips(detector, scenes, err);
    if (status == HD_OK && found.size > 0)
        status = score(scenes, found, err);
    hd_scenes_release(scenes);
    hd_detector_release(detector);
    return status;
}

hd_status fuzz_yaml(hd_context *context, const part parts[], hd_error **err) {
    put_text("voc/Annotations/a.xml",
             "<annotation><filename>a.png</filename><object><name>cell</name><bndbox><xmin>2</xmin>"
             "<ymin>2</ymin><xmax>9</xmax><ymax>7</ymax></bndbox></object></annotation>");
    return use_scenes(context, put("settings.yml", parts[0]), "voc", (part){0}, err);
}

hd_status fuzz_coco(hd_context *context, const part parts[], hd_error **err) {
    return use_scenes(context, NULL, put("./instances_train.json", parts[0]), parts[1], err);
}

hd_status fuzz_voc(hd_context *context, const part parts[], hd_error **err) {
    put("voc/Annotations/a.xml", parts[0]);
    return use_scenes(context, NULL, "voc", parts[1], err);
}
