#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "data/loader.h"
#include "hardy/limits.h"
#include "support/models.h"
#include "tasks/segment/augment.h"
#include "tasks/segment/segmenter.h"

#define REALS(...) ((const double[]){__VA_ARGS__})
#define SETTINGS(text)                                                                                         \
    (&(hd_segmenter_options){.struct_size = sizeof(hd_segmenter_options), .settings = (text)})

static void assert_values(const hd_tensor *got, const double want[]) {
    for (int64_t i = 0; i < hd_tensor_count(got); i++)
        if (!(fabs(hd_get_real(&got->view, i) - want[i]) < 1e-5))
            fail_msg("element %d is %g, not %g", (int)i, hd_get_real(&got->view, i), want[i]);
}

/* Takes the voxels. */
static hd_volume *volume_of(hd_tensor *voxels, double x, double y, double z) {
    hd_volume *volume;
    assert_ok(
        hd_volume_create(voxels, &(hd_geometry){sizeof(hd_geometry), .spacing = {x, y, z}}, &volume, ERR));
    hd_tensor_release(voxels);
    return volume;
}

static hd_volume *random_mask(uint64_t seed, int64_t classes, double share) {
    hd_tensor *voxels = random_tensor(HD_TYPE(HD_UINT16, 5, 6, 7), 0);
    for (int64_t i = 0; i < hd_tensor_count(voxels); i++)
        hd_set_integer(&voxels->view, i,
                       hd_random_uniform(seed, (uint64_t)i) < share
                           ? 1 + hd_random_below(~seed, (uint64_t)i, classes - 1)
                           : 0);
    return volume_of(voxels, 0.7, 1, 2.5);
}

/* Each voxel's score is its own intensity, with a border left out if the kernel is larger than 1. */
static hd_segmenter *thresholder(const char *input, int kernel, const char *settings) {
    char text[256];
    snprintf(
        text, sizeof text,
        "{\"input\": %s, \"layers\": [{\"type\": \"conv\", \"channels\": 1, \"kernel\": %d, \"bias\": false}]}",
        input, kernel);
    hd_model *model = json_model(text);
    const hd_tensor *weights = value_named(model, "conv1.weight")->tensor;
    for (int64_t i = 0; i < hd_tensor_count(weights); i++)
        hd_set_real(&weights->view, i, i == hd_tensor_count(weights) / 2);
    hd_segmenter *segmenter;
    assert_ok(hd_segmenter_create(model, SETTINGS(settings), &segmenter, ERR));
    hd_model_release(model);
    return segmenter;
}

/* Of a scan that is a row of four voxels, 2 mm apart. */
static void assert_prepared(const char *input, const char *settings, int64_t count, const double data[],
                            const double label[]) {
    hd_volume *scan = volume_of(tensor_of(HD_TYPE(HD_INT16, 1, 1, 4), REALS(0, 10, 40, 30)), 2, 1, 1.5);
    hd_volume *mask = volume_of(tensor_of(HD_TYPE(HD_UINT8, 1, 1, 4), REALS(0, 0, 255, 255)), 2, 1, 1.5);
    hd_segmenter *segmenter = thresholder(input, 1, settings);
    hd_bundle *arrays;
    assert_ok(hd_segmenter_prepare(segmenter, scan, mask, &arrays, ERR));
    assert_int_equal(hd_tensor_count(hd_bundle_find(arrays, "data")), count);
    assert_values(hd_bundle_find(arrays, "data"), data);
    assert_values(hd_bundle_find(arrays, "label"), label);
    hd_bundle_release(arrays);
    hd_segmenter_release(segmenter);
    hd_volume_release(scan);
    hd_volume_release(mask);
}

static void scans_are_prepared_as_the_settings_say(void **state) {
    (void)state;
    const char *row = "[1, 3, 1, 1]";
    const double *label = REALS(0, 0, 1, 1), z = sqrt(250), n = sqrt(1400.0 / 9), v = sqrt(1.5);
    assert_prepared(row, NULL, 4, REALS(-20 / z, -10 / z, 20 / z, 10 / z), label);
    assert_prepared(row, "{\"normalize\": \"nonzero\"}", 4, REALS(0, -50 / n / 3, 40 / n / 3, 10 / n / 3),
                    label);
    assert_prepared(row, "{\"normalize\": \"range\", \"clip\": [5, 105]}", 4, REALS(0, 0.05, 0.35, 0.25),
                    label);
    assert_prepared(row, "{\"normalize\": \"none\", \"axes\": \"RPS\"}", 4, REALS(30, 40, 10, 0),
                    REALS(1, 1, 0, 0));
    assert_prepared(row, "{\"normalize\": \"none\", \"spacing\": [1, 1, 1.5]}", 8,
                    REALS(0, 2.5, 7.5, 17.5, 32.5, 37.5, 32.5, 30), REALS(0, 0, 0, 0, 1, 1, 1, 1));
    /* V-Net pads at the far end alone, and crops the middle before it measures. */
    assert_prepared("[1, 9, 1, 1]", "{\"preset\": \"vnet\", \"normalize\": \"none\"}", 9,
                    REALS(0, 5, 10, 25, 40, 35, 30, 0, 0), REALS(0, 0, 0, 0, 1, 1, 1, 0, 0));
    assert_prepared(row, "{\"preset\": \"vnet\"}", 3, REALS(-v, 0, v), REALS(0, 0, 1));
}

static void windows_of_any_size_give_each_voxel_its_own_score(void **state) {
    (void)state;
    const char *const inputs[] = {"[1, 3, 4, 5]", "[1, 8, 3, 12]", "[1, 7, 6, 5]"};
    const char *const axes[] = {"xyz", "zxy", "RAI", "SLA"};
    hd_volume *scan = volume_of(random_tensor(HD_TYPE(HD_FLOAT32, 5, 6, 7), 3), 1, 2, 3), *mask;
    for (int trial = 0; trial < 24; trial++) {
        char settings[96];
        snprintf(settings, sizeof settings, "{\"normalize\": \"none\", \"axes\": \"%s\", \"overlap\": 0.%d}",
                 axes[trial % 4], trial % 7);
        hd_segmenter *segmenter = thresholder(inputs[trial % 3], trial < 12 ? 1 : 3, settings);
        assert_ok(hd_segmenter_run(segmenter, scan, &mask, ERR));
        assert_true(hd_same_shape(&mask->voxels->view.type, &scan->voxels->view.type));
        for (int64_t i = 0; i < hd_tensor_count(mask->voxels); i++)
            assert_int_equal(hd_get_integer(&mask->voxels->view, i), hd_get_real(&scan->voxels->view, i) > 0);
        hd_volume_release(mask);
        hd_segmenter_release(segmenter);
    }
    hd_volume_release(scan);
}

static void each_class_keeps_its_largest_component(void **state) {
    (void)state;
    /* Neither the ends of two rows nor a shared edge join. */
    hd_volume *mask = volume_of(
        tensor_of(HD_TYPE(HD_UINT16, 2, 2, 4), REALS(2, 0, 0, 1, 1, 1, 2, 0, 0, 0, 1, 0, 0, 1, 2, 0)), 1, 1, 1);
    assert_ok(hd_keep_largest_components(mask, 4, ERR));
    assert_values(mask->voxels, REALS(0, 0, 0, 0, 1, 1, 2, 0, 0, 0, 0, 0, 0, 1, 2, 0));
    hd_volume_release(mask);
}

static bool has(const hd_volume *mask, int64_t structure, int64_t x, int64_t y, int64_t z) {
    return x >= 0 && x < 7 && y >= 0 && y < 6 && z >= 0 && z < 5 &&
           hd_get_integer(&mask->voxels->view, (z * 6 + y) * 7 + x) == structure;
}

static bool on_surface(const hd_volume *m, int64_t k, const int64_t at[3]) {
    int64_t x = at[0], y = at[1], z = at[2];
    return has(m, k, x, y, z) && !(has(m, k, x - 1, y, z) && has(m, k, x + 1, y, z) && has(m, k, x, y - 1, z) &&
                                   has(m, k, x, y + 1, z) && has(m, k, x, y, z - 1) && has(m, k, x, y, z + 1));
}

static double farthest(const hd_volume *from, const hd_volume *to, int64_t structure) {
    const int64_t size[3] = {7, 6, 5};
    int64_t a[3] = {0}, b[3] = {0};
    double most = 0;
    do {
        if (!on_surface(from, structure, a))
            continue;
        double least = INFINITY;
        do
            if (on_surface(to, structure, b))
                least = fmin(least, hypot(hypot(0.7 * (double)(a[0] - b[0]), (double)(a[1] - b[1])),
                                          2.5 * (double)(a[2] - b[2])));
        while (hd_next_index(b, size, 3));
        most = fmax(most, least);
    } while (hd_next_index(a, size, 3));
    return most;
}

static void distances_equal_a_search_of_all_pairs(void **state) {
    (void)state;
    hd_mask_score scores[2] = {{.struct_size = sizeof *scores}};
    for (uint64_t seed = 0; seed < 12; seed++) {
        hd_volume *mask = random_mask(seed, 2 + (int64_t)seed % 2, 0.08),
                  *truth = random_mask(seed + 99, 2, 0.08 * (double)(seed + 1));
        assert_ok(hd_mask_compare(mask, truth, scores, 2, ERR));
        assert_true(fabs(scores[0].hausdorff - fmax(farthest(mask, truth, 1), farthest(truth, mask, 1))) <
                    1e-9);
        assert_true(isnan(scores[1].hausdorff) && (seed % 2 ? scores[1].dice == 0 : isnan(scores[1].dice)));
        hd_volume_release(mask);
        hd_volume_release(truth);
    }
    hd_volume *mask = volume_of(tensor_of(HD_TYPE(HD_UINT8, 1, 1, 5), REALS(1, 1, 0, 0, 0)), 2, 1, 1);
    hd_volume *truth = volume_of(tensor_of(HD_TYPE(HD_FLOAT32, 1, 1, 5), REALS(0, 1, 1, 0, 1)), 2, 1, 1);
    assert_ok(hd_mask_compare(mask, truth, scores, 1, ERR));
    assert_true(scores->dice == 0.4 && scores->hausdorff == 6 && fabs(scores->hausdorff95 - 5.6) < 1e-9);
    hd_volume_release(mask);
    hd_volume_release(truth);
}

/* The values are numpy.interp's, between the cumulative shares. */
static void histograms_are_matched(void **state) {
    (void)state;
    hd_tensor *window = tensor_of(HD_TYPE(HD_FLOAT32, 1, 1, 1, 5), REALS(7, 1, 3, 3, 9)), *own, *other;
    hd_tensor *model = tensor_of(HD_TYPE(HD_FLOAT32, 1, 1, 1, 4), REALS(20, 0, 10, 10));
    assert_ok(hd_sort_channels(window, &own, ERR));
    assert_ok(hd_sort_channels(model, &other, ERR));
    hd_match_histogram(window, own, own);
    assert_values(window, REALS(7, 1, 3, 3, 9));
    hd_match_histogram(window, own, other);
    assert_values(window, REALS(12, 0, 7, 7, 20));
    hd_tensor *const all[] = {window, model, own, other};
    for (size_t i = 0; i < HD_COUNT(all); i++)
        hd_tensor_release(all[i]);
}

/* A B-spline reproduces a linear field, here along axis `along` and growing with axis `with`. */
static void a_warp_follows_its_control_points(void **state) {
    (void)state;
    const hd_type type = HD_TYPE(HD_FLOAT32, 1, 5, 6, 7);
    for (int trial = 0; trial < 9; trial++) {
        int along = trial / 3, with = trial % 3;
        double shifts[125][3] = {{0}};
        for (int i = 0; i < 125; i++)
            shifts[i][along] = (with == 0 ? i / 25 : with == 1 ? i / 5 % 5 : i % 5) - 1;
        hd_tensor *window = random_tensor(type, 0), *classes = random_tensor(HD_TYPE(HD_UINT16, 1, 5, 6, 7), 0);
        const int64_t stride = window->view.strides[1 + along], other = window->view.strides[1 + with];
        for (int64_t i = 0; i < 210; i++) {
            hd_set_integer(&window->view, i, i / stride % type.dims[1 + along] + 1);
            hd_set_integer(&classes->view, i, i / stride % type.dims[1 + along] + 1);
        }
        assert_ok(hd_warp_window(&(hd_warp){2, shifts}, &window, &classes, ERR));
        for (int64_t i = 0; i < 210; i++) {
            double size = (double)type.dims[1 + along];
            double place =
                (double)(i / stride % type.dims[1 + along]) +
                2 * ((double)(i / other % type.dims[1 + with]) + 0.625) / ((double)type.dims[1 + with] + 0.25);
            double want = place < size - 0.5 ? fmin(place + 1, size) : 0;
            assert_true(fabs(hd_get_real(&window->view, i) - want) < 1e-5);
            assert_true(fabs(hd_get_real(&classes->view, i) - want) <= 0.5);
        }
        hd_tensor_release(window);
        hd_tensor_release(classes);
    }
}

/* Each scan equals its mask. */
static const char *write_cases(const char *folder, int count, double share) {
    for (int i = 0; i < 2 * count; i++) {
        char name[64];
        snprintf(name, sizeof name, "%s/%d%s.mha", folder, i / 2, i % 2 ? "_segmentation" : "");
        hd_volume *volume = random_mask((uint64_t)i / 2, 2, share);
        assert_ok(hd_volume_save(volume, scratch_text(name, ""), ERR));
        hd_volume_release(volume);
    }
    return scratch_path(folder);
}

/* Hashes twelve batches. In each, the middle of a window must be its target, and hold a structure. */
static uint64_t draw_batches(const char *settings, uint64_t cache_bytes, bool check) {
    hd_segmenter *segmenter = thresholder("[1, 5, 5, 9]", 3, settings);
    hd_cases *cases;
    hd_dataset *dataset;
    hd_loader *loader;
    assert_ok(hd_cases_open(write_cases("sparse", 3, 0.03), &cases, ERR));
    assert_ok(hd_segmenter_open_dataset(
        segmenter, cases, &(hd_windows_options){sizeof(hd_windows_options), 2, .cache_bytes = cache_bytes},
        &dataset, ERR));
    hd_cases_release(cases);
    hd_segmenter_release(segmenter);
    assert_int_equal(hd_dataset_count(dataset, HD_PART_TRAINING), 4);
    assert_ok(hd_loader_create(dataset, &(hd_loader_settings){.batch = 1, .training = true}, &loader, ERR));
    uint64_t hash = 0;
    for (int step = 0; step < 12; step++) {
        hd_batch batch;
        assert_ok(hd_loader_next(loader, &batch, ERR));
        hash = hd_hash_bytes(hash, hd_tensor_data(batch.samples), hd_type_bytes(&batch.samples->view.type));
        int64_t found = 0;
        for (int64_t i = 0; check && i < 63; i++) {
            int64_t class = hd_get_integer(&batch.targets->view, i);
            assert_int_equal(
                hd_get_integer(&batch.samples->view, ((i / 21 + 1) * 5 + i / 7 % 3 + 1) * 9 + i % 7 + 1),
                class);
            found += class;
        }
        assert_true(found > 0 || !check);
    }
    hd_loader_destroy(loader);
    hd_dataset_release(dataset);
    return hash;
}

static void training_windows_line_up_with_their_targets(void **state) {
    (void)state;
    uint64_t plain = draw_batches("{\"normalize\": \"none\", \"foreground\": 1}", 0, true);
    assert_true(draw_batches("{\"normalize\": \"none\", \"foreground\": 1, \"flip\": \"xz\"}", 0, true) !=
                plain);
    const char *varied = "{\"warp\": 1, \"match_histograms\": true}";
    uint64_t cached = draw_batches(varied, 0, false);
    assert_true(cached == draw_batches(varied, 1, false));
    assert_true(cached != draw_batches("{\"warp\": 1}", 0, false));
    assert_true(cached != draw_batches("{\"match_histograms\": true}", 0, false));
}

static void the_cache_keeps_to_the_memory_limit(void **state) {
    (void)state;
    hd_segmenter *segmenter = thresholder("[1, 5, 5, 9]", 3, "{}");
    hd_volume *one = random_mask(0, 2, 0.5);
    uint64_t prepared = (uint64_t)hd_tensor_count(hd_volume_voxels(one)) * (sizeof(float) + sizeof(uint16_t));
    hd_volume_release(one);
    hd_cases *cases;
    hd_dataset *dataset;
    assert_ok(hd_cases_open(write_cases("many", 16, 0.5), &cases, ERR));
    assert_ok(hd_set_limit("memory", 12 * prepared, ERR));
    hd_status status = hd_segmenter_open_dataset(segmenter, cases, NULL, &dataset, ERR);
    hd_set_limit("memory", 0, NULL);
    assert_ok(status);
    assert_int_equal(hd_dataset_count(dataset, HD_PART_TRAINING), 16);
    hd_dataset_release(dataset);
    hd_cases_release(cases);
    hd_segmenter_release(segmenter);
}

typedef struct job {
    hd_model *model;
    const char *folder;
    hd_segmenter *segmenter;
    hd_cases *cases;
    hd_dataset *dataset;
    hd_tensor *samples;
    hd_volume *scan, *truth, *mask;
    hd_gallery *gallery;
} job;

static hd_status do_everything(job *j, hd_error **err) {
    HD_TRY(hd_segmenter_create(j->model, SETTINGS("{\"preset\": \"vnet\"}"), &j->segmenter, err));
    HD_TRY(hd_cases_open(j->folder, &j->cases, err));
    HD_TRY(hd_cases_hold_out(j->cases, 0.5, 0, err));
    HD_TRY(hd_segmenter_open_dataset(j->segmenter, j->cases, NULL, &j->dataset, err));
    HD_TRY(hd_dataset_samples(j->dataset, HD_PART_VALIDATION, &j->samples, err));
    hd_case_info item = {.struct_size = sizeof item};
    HD_TRY(hd_cases_get(j->cases, 0, &item, err));
    HD_TRY(hd_volume_load(item.scan_path, &j->scan, err));
    HD_TRY(hd_segmenter_load_mask(j->segmenter, item.mask_path, j->scan, &j->truth, err));
    HD_TRY(hd_segmenter_run(j->segmenter, j->scan, &j->mask, err));
    HD_TRY(hd_mask_compare(j->truth, j->truth, &(hd_mask_score){.struct_size = sizeof(hd_mask_score)}, 1, err));
    HD_TRY(hd_gallery_create(&j->gallery, err));
    return hd_gallery_add(j->gallery, item.name, 0, j->scan, j->mask, j->truth, err);
}

static hd_status run_job(void *user, hd_error **err) {
    job j = *(const job *)user;
    hd_status status = do_everything(&j, err);
    hd_gallery_release(j.gallery);
    hd_volume_release(j.scan);
    hd_volume_release(j.truth);
    hd_volume_release(j.mask);
    hd_tensor_release(j.samples);
    hd_dataset_release(j.dataset);
    hd_cases_release(j.cases);
    hd_segmenter_release(j.segmenter);
    return status;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    job j = {json_model("{\"input\": [1, 4, 4, 4], \"layers\": [\"tanh\"]}"),
             .folder = write_cases("dense", 2, 0.5)};
    assert_true(fail_each_allocation(run_job, &j) > 0);
    hd_model_release(j.model);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(scans_are_prepared_as_the_settings_say),
                                       TEST(windows_of_any_size_give_each_voxel_its_own_score),
                                       TEST(each_class_keeps_its_largest_component),
                                       TEST(distances_equal_a_search_of_all_pairs),
                                       TEST(histograms_are_matched),
                                       TEST(a_warp_follows_its_control_points),
                                       TEST(training_windows_line_up_with_their_targets),
                                       TEST(the_cache_keeps_to_the_memory_limit),
                                       TEST(any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
