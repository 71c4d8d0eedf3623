#include "support/datasets.h"

hd_dataset *open_dataset(const char *path, const hd_dataset_options *options) {
    hd_dataset *dataset;
    assert_ok(hd_dataset_open(NULL, path, options, &dataset, ERR));
    return dataset;
}

hd_dataset_info dataset_info(const hd_dataset *dataset) {
    hd_dataset_info info = {.struct_size = sizeof info};
    assert_ok(hd_dataset_describe(dataset, &info, ERR));
    return info;
}

static void append_tensor(hd_buffer *text, const hd_tensor *tensor, double scale) {
    hd_buffer_printf(text, "%s [", hd_shape_text(&tensor->view.type).text);
    for (int64_t i = 0; i < hd_tensor_count(tensor); i++)
        hd_buffer_printf(text, "%s%g", i ? " " : "", hd_get_real(&tensor->view, i) * scale);
    hd_buffer_printf(text, "]");
}

void assert_part(hd_dataset *dataset, hd_part part, double scale, const char *want) {
    hd_loader *loader;
    hd_batch batch;
    hd_buffer got = {0};
    assert_ok(hd_loader_create(dataset, &(hd_loader_settings){.part = part, .batch = INT64_MAX}, &loader, ERR));
    assert_ok(hd_loader_next(loader, &batch, ERR));
    append_tensor(&got, batch.samples, scale);
    hd_buffer_printf(&got, " -> ");
    append_tensor(&got, batch.targets, 1);
    hd_dataset_info info = dataset_info(dataset);
    for (size_t i = 0; info.class_names && i < info.class_count; i++)
        hd_buffer_printf(&got, " %s", info.class_names[i]);
    hd_loader_destroy(loader);
    assert_string_equal(got.data, want);
    hd_buffer_free(&got);
}

void assert_data(const char *path, const hd_dataset_options *options, double scale, const char *want) {
    hd_dataset *dataset = open_dataset(path, options);
    assert_part(dataset, HD_PART_TRAINING, scale, want);
    hd_dataset_release(dataset);
}

hd_status read_dataset(void *path, hd_error **err) {
    hd_dataset *dataset;
    HD_TRY(hd_dataset_open(NULL, path, NULL, &dataset, err));
    hd_loader *loader;
    hd_batch batch;
    hd_status status =
        hd_loader_create(dataset, &(hd_loader_settings){.batch = 8, .training = true}, &loader, err);
    if (status == HD_OK)
        status = hd_loader_next(loader, &batch, err);
    if (status == HD_OK) {
        witness_tensor(batch.samples);
        witness_tensor(batch.targets);
    }
    hd_loader_destroy(loader);
    hd_dataset_release(dataset);
    return status;
}
