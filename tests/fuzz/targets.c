#include "fuzz/targets.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/caffe/schema.h"
#include "formats/onnx/schema.h"

const target targets[] = {
    {"protobuf", fuzz_protobuf, &hd_onnx_model_table},
    {"prototext", fuzz_prototext, NULL},
    {"onnx", fuzz_onnx, &hd_onnx_model_table},
    {"caffe", fuzz_caffe, NULL},
    {"caffemodel", fuzz_caffemodel, &caffe_net_table},
    {"solverstate", fuzz_solverstate, &caffe_solver_state_table},
    {"symbol", fuzz_symbol, NULL},
    {"params", fuzz_params, NULL},
    {"recordio", fuzz_recordio, NULL},
    {"cortex", fuzz_cortex, NULL},
    {"layers", fuzz_layers, NULL},
    {"npy", fuzz_npy, NULL},
    {"idx", fuzz_idx, NULL},
    {"csv", fuzz_csv, NULL},
    {"lmdb", fuzz_lmdb, NULL},
    {"checkpoint", fuzz_checkpoint, NULL},
    {"metaimage", fuzz_metaimage, NULL},
    {"gexf", fuzz_gexf, NULL},
    {"selector", fuzz_selector, NULL},
    {"log", fuzz_log, NULL},
    {"yaml", fuzz_yaml, NULL},
    {"coco", fuzz_coco, NULL},
    {"voc", fuzz_voc, NULL},
    {0},
};

void broken(const char *promise) {
    fprintf(stderr, "a promise is broken: %s\n", promise);
    abort();
}

const char *put(const char *name, part bytes) {
    remove(name); /* as in scratch_file */
    FILE *stream = fopen(name, "wb");
    if (!stream || (bytes.size && fwrite(bytes.data, bytes.size, 1, stream) != 1) || fclose(stream) != 0)
        broken("the scratch folder takes files");
    return name;
}

const char *put_text(const char *name, const char *text) {
    return put(name, (part){text, strlen(text)});
}

char *text_of(part bytes) {
    char *text = calloc(bytes.size + 1, 1);
    if (!text)
        broken("there is memory for the input");
    return memcpy(text, bytes.data, bytes.size);
}

void prepare_targets(void) {
    static const char *const folders[] = {"idx", "voc", "voc/Annotations", "voc/JPEGImages"};
    if (chdir(scratch_path("")) != 0)
        broken("the scratch folder can be entered");
    for (size_t i = 0; i < HD_COUNT(folders); i++)
        mkdir(folders[i], 0777);
    hd_tensor *picture = random_tensor(HD_TYPE(HD_FLOAT32, 3, 24, 32), 1);
    assert_ok(hd_image_save(picture, "voc/JPEGImages/a.png", ERR));
    assert_ok(hd_image_save(picture, "a.png", ERR));
    hd_tensor_release(picture);
    assert_ok(hd_log_reader_prepare(&log_reader, ERR));
    assert_ok(hd_set_limit("memory", 8 << 20, ERR));
    assert_ok(hd_set_limit("unpacked", 1 << 20, ERR));
    assert_ok(hd_set_limit("nodes", 400, ERR));
    assert_ok(hd_set_limit("ports", 5000, ERR));
    assert_ok(hd_set_limit("pixels", 1 << 16, ERR));
}

static bool is_safe_to_print(const char *text) {
    while (*text && ((unsigned char)*text >= ' ' || *text == '\n') && *text != '\x7f')
        text++;
    return !*text;
}

static void on_warning(void *user, const char *message) {
    (void)user;
    if (!is_safe_to_print(message))
        broken("a warning is safe to print");
}

hd_status run_target(const target *chosen, const void *bytes, size_t size, hd_error **err) {
    part parts[MOST_PARTS];
    const char *at = size ? bytes : "", *end = at + size;
    for (int i = 0; i < MOST_PARTS; i++) {
        const char *cut = memmem(at, (size_t)(end - at), PART_SEPARATOR, strlen(PART_SEPARATOR));
        parts[i] = (part){at, (size_t)((cut ? cut : end) - at)};
        at = cut ? cut + strlen(PART_SEPARATOR) : end;
    }
    int64_t blocks = hd_memory_live_blocks();
    hd_context *context;
    hd_context_options options = {sizeof options, .threads = 1, .device = "cpu", .on_warning = on_warning};
    spare_allocations(true);
    assert_ok(hd_context_create(&options, &context, ERR));
    spare_allocations(false);
    hd_error *error = NULL;
    hd_status status = chosen->run(context, parts, &error);
    spare_allocations(true);
    hd_context_release(context);
    if ((status == HD_OK) != (error == NULL))
        broken("each failure, and nothing else, has a message");
    char *message = strdup(error ? hd_error_message(error) : "");
    if (!message || !is_safe_to_print(message))
        broken("a message is safe to print");
    hd_error_release(error);
    if (hd_memory_live_blocks() != blocks)
        broken("all memory is released");
    if (status != HD_OK)
        hd_error_set(err, "%s", message);
    free(message);
    return status;
}
