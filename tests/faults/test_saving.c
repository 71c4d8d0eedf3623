/* Every kind of file that Hardy writes: on a disk that fills, and while each allocation fails in turn. Reading
 * it back is tried likewise. tests/fuzz/test_corpus.c does that for the files of other programs. */
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/onnx/onnx.h"
#include "hardy/hardy.h"
#include "support/testing.h"

#define CORPUS HD_SOURCE_DIR "/tests/fuzz/corpus/"
#define FLOATS(...) HD_TYPE(HD_FLOAT32, __VA_ARGS__)

static hd_context *context;

/* What a kind of file is made from. */
static struct {
    const char *source;
    hd_model *model;
    hd_bundle *arrays;
    hd_volume *volume;
    hd_dataset *dataset;
    hd_trainer *trainer;
    hd_solver *solver;
    hd_segmenter *segmenter;
    hd_scenes *scenes;
    hd_detector *detector;
    hd_results *results;
} made;

static int release_made(void **state) {
    hd_results_release(made.results);
    hd_trainer_release(made.trainer);
    hd_detector_release(made.detector);
    hd_scenes_release(made.scenes);
    hd_segmenter_release(made.segmenter);
    hd_solver_release(made.solver);
    hd_dataset_release(made.dataset);
    hd_volume_release(made.volume);
    hd_bundle_release(made.arrays);
    hd_model_release(made.model);
    memset(&made, 0, sizeof made);
    return check_live_blocks(state);
}

/* Models. */

static void make_model(void) {
    hd_load_options options = {sizeof options, .phase = HD_PHASE_BY_MODE};
    assert_ok(hd_model_load(context, made.source, &options, &made.model, ERR));
}

static hd_status save_model(const char *path, hd_error **err) {
    return hd_model_save(made.model, path, err);
}

static hd_status save_with_data(const char *path, hd_error **err) {
    return hd_onnx_export(made.model, path, 4000, err);
}

static hd_status witness_model(const hd_model *model, hd_error **err) {
    hd_bundle *parameters;
    HD_TRY(hd_model_parameters(model, &parameters, err));
    witness_bundle(parameters);
    hd_bundle_release(parameters);
    return HD_OK;
}

static hd_status read_model(const char *path, hd_error **err) {
    hd_model *model;
    HD_TRY(hd_model_load(context, path, NULL, &model, err));
    hd_status status = witness_model(model, err);
    hd_model_release(model);
    return status;
}

static hd_status read_weights(const char *path, hd_error **err) {
    hd_model *model;
    hd_load_options options = {sizeof options, .seed = 1, .phase = HD_PHASE_BY_MODE};
    spare_allocations(true);
    assert_ok(hd_model_load(context, made.source, &options, &model, ERR));
    spare_allocations(false);
    hd_status status = hd_model_load_weights(model, path, err);
    if (status == HD_OK)
        status = witness_model(model, err);
    hd_model_release(model);
    return status;
}

/* Arrays, pictures and volumes. The source is the side of a cube. */

static void make_arrays(void) {
    int64_t side = strtol(made.source, NULL, 10);
    hd_tensor *cube = random_tensor(FLOATS(3, side, side), 1);
    assert_ok(hd_bundle_create(&made.arrays, ERR));
    assert_ok(hd_bundle_set(made.arrays, "cube", cube, ERR));
    assert_ok(hd_volume_create(cube, NULL, &made.volume, ERR));
    hd_tensor_release(cube);
}

static hd_status save_arrays(const char *path, hd_error **err) {
    return hd_bundle_save(made.arrays, path, err);
}

static hd_status read_arrays(const char *path, hd_error **err) {
    hd_bundle *arrays;
    HD_TRY(hd_bundle_load(path, &arrays, err));
    witness_bundle(arrays);
    hd_bundle_release(arrays);
    return HD_OK;
}

static hd_status save_picture(const char *path, hd_error **err) {
    return hd_image_save(hd_bundle_tensor(made.arrays, 0), path, err);
}

static hd_status read_picture(const char *path, hd_error **err) {
    hd_tensor *picture;
    HD_TRY(hd_image_load(path, &(hd_image_options){sizeof(hd_image_options), .resize = 9}, &picture, err));
    witness_tensor(picture);
    hd_tensor_release(picture);
    return HD_OK;
}

static hd_status save_volume(const char *path, hd_error **err) {
    return hd_volume_save(made.volume, path, err);
}

static hd_status read_volume(const char *path, hd_error **err) {
    hd_volume *volume;
    HD_TRY(hd_volume_load(path, &volume, err));
    witness_tensor(hd_volume_voxels(volume));
    hd_volume_release(volume);
    return HD_OK;
}

static hd_status save_gallery(const char *path, hd_error **err) {
    hd_gallery *gallery;
    HD_TRY(hd_gallery_create(&gallery, err));
    hd_status status = hd_gallery_add(gallery, "cube", 0, made.volume, made.volume, NULL, err);
    if (status == HD_OK)
        status = hd_gallery_save(gallery, "cubes", NULL, 2, path, err);
    hd_gallery_release(gallery);
    return status;
}

static hd_status save_confusion(const char *path, hd_error **err) {
    return hd_confusion_save((int64_t[]){3, 1, 0, 4}, 2, NULL, NULL, path, err);
}

/* Training. */

static void make_trainer(void) {
    make_model();
    const char *table = scratch_text("table.csv", "a,b,c\n1,2,x\n3,5,y\n");
    assert_ok(hd_dataset_open(context, table, NULL, &made.dataset, ERR));
    assert_ok(hd_trainer_create(made.model, NULL, &made.trainer, ERR));
    assert_ok(hd_trainer_fit(made.trainer, made.dataset, NULL, ERR));
}

static hd_status save_checkpoint(const char *path, hd_error **err) {
    return hd_trainer_save(made.trainer, path, err);
}

static hd_status save_curve(const char *path, hd_error **err) {
    return hd_trainer_save_curve(made.trainer, path, err);
}

static void make_segmenter(void) {
    make_model();
    assert_ok(hd_segmenter_create(made.model, NULL, &made.segmenter, ERR));
}

static hd_status save_segmenter(const char *path, hd_error **err) {
    return hd_segmenter_save(made.segmenter, path, err);
}

/* Caffe. Adam's state is larger than the weights, so a disk can take these and not that. */

static void make_solver(void) {
    assert_ok(hd_solver_open(context, made.source, NULL, &made.solver, ERR));
    assert_ok(hd_solver_step(made.solver, 1, ERR));
}

static hd_status save_snapshot(const char *path, hd_error **err) {
    (void)path;
    return hd_solver_snapshot(made.solver, err);
}

static hd_status read_snapshot(const char *path, hd_error **err) {
    hd_solver *solver;
    hd_solver_options options = {sizeof options, .snapshot = path};
    HD_TRY(hd_solver_open(context, made.source, &options, &solver, err));
    hd_status status = witness_model(hd_net_model(hd_solver_net(solver)), err);
    hd_solver_release(solver);
    return status;
}

static hd_status save_solved(const char *path, hd_error **err) {
    return hd_solver_save(made.solver, path, err);
}

static hd_status save_database(const char *path, hd_error **err) {
    int64_t count = 0;
    hd_status status = hd_imageset_convert(context, "", "list.txt", path, NULL, &count, err);
    witness(&count, sizeof count);
    return status;
}

static hd_status read_by_net(const char *path, hd_error **err) {
    char text[512];
    snprintf(text, sizeof text,
             "layer { name: 'd' type: 'Data' top: 'x' data_param { source: '%s' backend: LMDB batch_size: 1 }"
             "        transform_param { mean_file: '%s' } }"
             "layer { name: 'p' type: 'ImageData' top: ['y', 'z']"
             "        image_data_param { source: 'list.txt' batch_size: 1 } }",
             hd_is_folder(path) ? path : "database", hd_is_folder(path) ? "mean" : path);
    hd_net *net;
    HD_TRY(hd_net_open(context, scratch_text("reader.prototxt", text), NULL, &net, err));
    spare_allocations(true); /* they would be another thread's */
    hd_status status = hd_net_forward(net, NULL, err);
    witness_tensor(hd_net_blob(net, "x"));
    witness_tensor(hd_net_blob(net, "y"));
    hd_net_release(net);
    return status;
}

static hd_status save_mean(const char *path, hd_error **err) {
    hd_tensor *mean;
    HD_TRY(hd_imageset_mean("database", path, NULL, &mean, err));
    hd_tensor_release(mean);
    return HD_OK;
}

/* Detection. */

static void make_results(void) {
    assert_ok(hd_scenes_open(context, "voc", NULL, &made.scenes, ERR));
    assert_ok(hd_results_create(made.scenes, &made.results, ERR));
    const char *found = "[{\"image_id\": 1, \"category_id\": 1, \"bbox\": [1, 1, 8, 6], \"score\": 1}]";
    assert_ok(hd_results_load(made.results, scratch_text("found.json", found), ERR));
}

static hd_status save_results(const char *path, hd_error **err) {
    return hd_results_save(made.results, path, err);
}

static void make_detector(void) {
    assert_ok(hd_scenes_open(context, "voc", NULL, &made.scenes, ERR));
    assert_ok(hd_detector_create(context, NULL, &made.detector, ERR));
    assert_ok(
        hd_detector_create_trainer(made.detector, made.scenes, HD_STAGE_DETECTION, NULL, &made.trainer, ERR));
}

static hd_status save_detector(const char *path, hd_error **err) {
    return hd_detector_save(made.detector, path, err);
}

static hd_status read_detector(const char *path, hd_error **err) {
    hd_detector *detector;
    hd_detector_info info = {.struct_size = sizeof info};
    HD_TRY(hd_detector_create(context, &(hd_detector_options){sizeof(hd_detector_options), .weights = path},
                              &detector, err));
    hd_status status = hd_detector_describe(detector, &info, err);
    witness_text(info.settings);
    witness_text(info.class_count > 1 ? info.class_names[1] : NULL);
    hd_detector_release(detector);
    return status;
}

static hd_status save_boxes(const char *path, hd_error **err) {
    hd_tensor *rows;
    HD_TRY(hd_tensor_zeros(&FLOATS(1, 5), &rows, err));
    hd_status status = hd_draw_boxes("voc/JPEGImages/a.png", rows, NULL, path, err);
    hd_tensor_release(rows);
    return status;
}

/* Circuits. The source is an LPU. */

typedef hd_status circuit_job(hd_sim *sim, const char *path, hd_error **err);

static hd_status with_circuit(circuit_job *job, const char *path, hd_error **err) {
    hd_sim *sim;
    spare_allocations(true);
    assert_ok(hd_sim_create(context, 1e-4, &sim, ERR));
    assert_ok(hd_sim_load_lpu(sim, "a", made.source, ERR));
    spare_allocations(false);
    hd_status status = job(sim, path, err);
    hd_sim_release(sim);
    return status;
}

static hd_status record(hd_sim *sim, const char *path, hd_error **err) {
    HD_TRY(
        hd_sim_record(sim, path, &(hd_sim_record_options){sizeof(hd_sim_record_options), .voltages = 1}, err));
    HD_TRY(hd_sim_run(sim, 50, NULL, err));
    return hd_sim_finish(sim, err);
}

static hd_status witness_steps(hd_sim *sim, hd_error **err) {
    hd_tensor *voltages;
    HD_TRY(hd_sim_run(sim, 5, NULL, err));
    HD_TRY(hd_sim_get(sim, "a", "V", &voltages, err));
    witness_tensor(voltages);
    hd_tensor_release(voltages);
    return HD_OK;
}

static hd_status step_and_save(hd_sim *sim, const char *path, hd_error **err) {
    HD_TRY(hd_sim_run(sim, 5, NULL, err));
    return hd_sim_save(sim, path, err);
}

static hd_status resume(hd_sim *sim, const char *path, hd_error **err) {
    HD_TRY(hd_sim_load(sim, path, err));
    return witness_steps(sim, err);
}

static hd_status feed(hd_sim *sim, const char *path, hd_error **err) {
    HD_TRY(hd_sim_load_input(sim, "a", path, err));
    return witness_steps(sim, err);
}

static hd_status wire(hd_sim *sim, const char *path, hd_error **err) {
    spare_allocations(true);
    assert_ok(hd_sim_load_lpu(sim, "b", "b.gexf", ERR));
    spare_allocations(false);
    return hd_sim_generate_pattern(sim, "a", "b", 0, path, err);
}

static hd_status save_recording(const char *path, hd_error **err) {
    return with_circuit(record, path, err);
}

static hd_status save_state(const char *path, hd_error **err) {
    return with_circuit(step_and_save, path, err);
}

static hd_status read_state(const char *path, hd_error **err) {
    return with_circuit(resume, path, err);
}

static hd_status save_pattern(const char *path, hd_error **err) {
    return with_circuit(wire, path, err);
}

static hd_status save_generated(const char *path, hd_error **err) {
    return hd_sim_generate("a", 0, "out/a.gexf.gz", path, err);
}

static hd_status read_input(const char *path, hd_error **err) {
    return with_circuit(feed, path, err);
}

static hd_status save_plot(const char *path, hd_error **err) {
    return hd_sim_plot(made.source, path, NULL, err);
}

typedef hd_status file_job(const char *path, hd_error **err);

typedef struct kind {
    const char *path, *source;
    void (*make)(void);
    file_job *save, *read;
    bool is_built; /* with the libraries that it needs */
} kind;

enum {
    HAS_PLOTS = HD_HAVE_CAIRO,
    HAS_LMDB = HD_HAVE_LMDB && HD_HAVE_PNG,
    HAS_SCENES = HD_HAVE_EXPAT && HD_HAVE_PNG,
    HAS_CIRCUITS = HD_HAVE_EXPAT,
    HAS_H5_CIRCUITS = HD_HAVE_EXPAT && HD_HAVE_HDF5
};

static const kind kinds[] = {
    {"out/layers.onnx", "net.json", make_model, save_model, read_model, true},
    {"out/weights.onnx", "net.json", make_model, save_model, read_weights, true},
    {"out/external.onnx", "net.json", make_model, save_with_data, read_model, true},
    {"out/layers.npz", "net.json", make_model, save_model, read_weights, true},
    {"out/caffe.onnx", "net.prototxt", make_model, save_model, NULL, true},
    {"out/caffe.caffemodel", "net.prototxt", make_model, save_model, read_weights, true},
    {"out/caffe.npz", "net.prototxt", make_model, save_model, read_weights, true},
    {"out/caffe.h5", "net.prototxt", make_model, save_model, read_weights, HD_HAVE_HDF5},
    {"out/symbol.onnx", CORPUS "symbol/good-net", make_model, save_model, NULL, true},
    {"out/symbol.params", CORPUS "symbol/good-net", make_model, save_model, read_weights, true},
    {"out/symbol.npz", CORPUS "symbol/good-net", make_model, save_model, read_weights, true},
    {"out/cortex.nippy", CORPUS "cortex/good-net", make_model, save_model, read_model, true},
    {"out/arrays.npy", "40", make_arrays, save_arrays, read_arrays, true},
    {"out/arrays.npz", "40", make_arrays, save_arrays, read_arrays, true},
    {"out/arrays.params", "40", make_arrays, save_arrays, read_arrays, true},
    {"out/arrays.h5", "40", make_arrays, save_arrays, read_arrays, HD_HAVE_HDF5},
    {"out/picture.png", "40", make_arrays, save_picture, read_picture, HD_HAVE_PNG},
    {"out/large.mhd", "40", make_arrays, save_volume, read_volume, true},
    {"out/smaller-than-its-header.mhd", "2", make_arrays, save_volume, read_volume, true},
    {"out/volume.mha", "40", make_arrays, save_volume, read_volume, true},
    {"out/volume.nii", "40", make_arrays, save_volume, read_volume, HD_HAVE_NIFTI},
    {"out/volume.nii.gz", "40", make_arrays, save_volume, read_volume, HD_HAVE_NIFTI},
    {"out/gallery.svg", "4", make_arrays, save_gallery, NULL, HAS_PLOTS},
    {"out/confusion.png", NULL, NULL, save_confusion, NULL, HAS_PLOTS},
    {"out/checkpoint", "net.json", make_trainer, save_checkpoint, read_arrays, true},
    {"out/curve.svg", "net.json", make_trainer, save_curve, NULL, HAS_PLOTS},
    {"out/segmenter.onnx", "unet.json", make_segmenter, save_segmenter, read_model, true},
    {"out/run_iter_1.solverstate", "solver.prototxt", make_solver, save_snapshot, read_snapshot, true},
    {"out/run_iter_1.solverstate.h5", "h5.prototxt", make_solver, save_snapshot, read_snapshot, HD_HAVE_HDF5},
    {"out/solved.onnx", "solver.prototxt", make_solver, save_solved, NULL, true},
    {"out/database", NULL, NULL, save_database, read_by_net, HAS_LMDB},
    {"out/mean.binaryproto", NULL, NULL, save_mean, read_by_net, HAS_LMDB},
    {"out/results.json", NULL, make_results, save_results, NULL, HAS_SCENES},
    {"out/detector.params", NULL, make_detector, save_detector, read_detector, HAS_SCENES},
    {"out/boxes.svg", NULL, NULL, save_boxes, NULL, HAS_PLOTS &&HD_HAVE_PNG},
    {"out/recording.npz", CORPUS "gexf/good-2015", NULL, save_recording, read_arrays, HAS_CIRCUITS},
    {"out/2015.h5", CORPUS "gexf/good-2015", NULL, save_recording, NULL, HAS_H5_CIRCUITS},
    {"out/driver.h5", CORPUS "gexf/good-driver", NULL, save_recording, read_input, HAS_H5_CIRCUITS},
    {"out/circuit.checkpoint", CORPUS "gexf/good-driver", NULL, save_state, read_state, HAS_CIRCUITS},
    {"out/input.npz", "a.gexf", NULL, save_generated, read_input, HAS_CIRCUITS},
    {"out/input.h5", "a.gexf", NULL, save_generated, read_input, HAS_H5_CIRCUITS},
    {"out/pattern.csv", "a.gexf", NULL, save_pattern, NULL, HAS_CIRCUITS},
    {"out/plot.svg", HD_SOURCE_DIR "/tests/stored/0.1.0/2015.npz", NULL, save_plot, NULL, HAS_PLOTS},
};

#define NET                                                                                                    \
    "input: ['x', 'y'] input_shape { dim: [1, 20] } input_shape { dim: [1, 30] }"                              \
    "layer { name: 'f' type: 'InnerProduct' bottom: 'x' top: 'f' inner_product_param { num_output: 30 } }"
#define SOLVER                                                                                                 \
    "base_lr: 0.1 type: 'Adam' lr_policy: 'fixed' max_iter: 9 snapshot_prefix: 'out/run' net_param {" NET      \
    "layer { name: 'l' type: 'EuclideanLoss' bottom: 'f' bottom: 'y' top: 'l' } }"

static int write_sources(void **state) {
    (void)state;
    assert_int_equal(chdir(scratch_path("")), 0);
    context = test_context(1);
    scratch_text("net.json", "{\"input\": [2], \"layers\": [{\"type\": \"linear\", \"units\": 600},"
                             " {\"type\": \"linear\", \"units\": 2}]}");
    scratch_text(
        "unet.json",
        "{\"input\": [1, 4, 4, 4], \"layers\": [{\"type\": \"conv\", \"channels\": 2, \"kernel\": 1}]}");
    scratch_text("net.prototxt", NET);
    scratch_text("solver.prototxt", SOLVER);
    scratch_text("h5.prototxt", SOLVER "snapshot_format: HDF5");
    scratch_text("list.txt", "voc/JPEGImages/a.png 0\nvoc/JPEGImages/a.png 1\n");
    scratch_text("voc/Annotations/a.xml",
                 "<annotation><filename>a.png</filename><object><name>cell</name><bndbox><xmin>2</xmin>"
                 "<ymin>2</ymin><xmax>9</xmax><ymax>7</ymax></bndbox></object></annotation>");
    assert_ok(hd_sim_generate("a", 0, "a.gexf", NULL, ERR));
    assert_ok(hd_sim_generate("b", 1, "b.gexf", NULL, ERR));
    hd_tensor *picture = random_tensor(FLOATS(3, 24, 32), 1);
    if (HD_HAVE_PNG)
        assert_ok(hd_image_save(picture, scratch_text("voc/JPEGImages/a.png", ""), ERR));
    hd_tensor_release(picture);
    if (HAS_LMDB) {
        assert_ok(save_database("database", ERR));
        assert_ok(save_mean("mean", ERR));
    }
    return 0;
}

/* The folder "out". */

#define EARLIER "an earlier file"
enum { MOST_FILES = 8, CUTS = 7 };

static struct {
    size_t count, earlier;
    off_t sizes[MOST_FILES];
} found;

typedef int visitor(const char *path, const struct stat *about, int type, struct FTW *place);

static void visit_files(visitor *visit) {
    assert_int_equal(nftw("out", visit, 4, FTW_DEPTH | FTW_PHYS), 0);
}

static int note_file(const char *path, const struct stat *about, int type, struct FTW *place) {
    char start[sizeof EARLIER] = "";
    if (place->level > 0 && found.count < MOST_FILES)
        found.sizes[found.count++] = type == FTW_F ? about->st_size : 0;
    found.earlier += hd_file_start(path, start, sizeof start) == strlen(EARLIER) && strcmp(start, EARLIER) == 0;
    return 0;
}

static void survey(void) {
    found.count = found.earlier = 0;
    visit_files(note_file);
}

static int remove_file(const char *path, const struct stat *about, int type, struct FTW *place) {
    (void)about, (void)type;
    return place->level > 0 ? remove(path) : 0;
}

/* A database is never replaced, so it goes. */
static int make_earlier(const char *path, const struct stat *about, int type, struct FTW *place) {
    if (type != FTW_F || place->level > 1)
        return remove_file(path, about, type, place);
    scratch_text(path, EARLIER);
    return 0;
}

static int open_descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static size_t earlier_files;

static void assert_nothing_changed(void) {
    survey();
    assert_int_equal(found.count, earlier_files);
    assert_int_equal(found.earlier, earlier_files);
}

/* No file can grow beyond `room` bytes. */
static void save_on_a_full_disk(const kind *k, off_t room) {
    struct rlimit before;
    int64_t blocks = hd_memory_live_blocks();
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)room, before.rlim_max});
    hd_status status = k->save(k->path, ERR);
    setrlimit(RLIMIT_FSIZE, &before);
    bool is_named = status != HD_OK && strstr(hd_error_message(test_error), "out/");
    assert_refused(status, HD_E_IO, "cannot write: File too large");
    assert_true(is_named);
    assert_nothing_changed();
    assert_int_equal(hd_memory_live_blocks(), blocks);
}

static hd_status try_saving(void *user, hd_error **err) {
    const kind *k = user;
    hd_status status = k->save(k->path, err);
    spare_the_rest();
    if (status != HD_OK) {
        assert_nothing_changed();
        return status;
    }
    if (k->read)
        assert_ok(k->read(k->path, ERR));
    visit_files(make_earlier);
    return HD_OK;
}

static hd_status try_reading(void *user, hd_error **err) {
    const kind *k = user;
    return k->read(k->path, err);
}

static void faults_lose_nothing(void **state) {
    const kind *k = *state;
    if (!k->is_built)
        skip();
    mkdir("out", 0777);
    visit_files(remove_file);
    made.source = k->source;
    if (k->make)
        k->make();
    assert_ok(k->save(k->path, ERR));
    int descriptors = open_descriptors();
    if (k->read)
        assert_true(fail_each_allocation(try_reading, (void *)k) > 0);

    survey();
    __typeof__(found) whole = found;
    visit_files(make_earlier);
    survey();
    earlier_files = found.count;
    for (size_t i = 0; i < whole.count; i++)
        for (off_t cut = 0; cut <= CUTS && whole.sizes[i] > 0; cut++)
            save_on_a_full_disk(k, (whole.sizes[i] - 1) * cut / CUTS);
    assert_true(fail_each_allocation(try_saving, (void *)k) > 0);
    assert_int_equal(open_descriptors(), descriptors);
}

int main(void) {
    struct CMUnitTest tests[HD_COUNT(kinds)];
    for (size_t i = 0; i < HD_COUNT(kinds); i++)
        tests[i] = (struct CMUnitTest){kinds[i].path, faults_lose_nothing, note_live_blocks, release_made,
                                       (void *)&kinds[i]};
    signal(SIGXFSZ, SIG_IGN);
    hd_memory_count_pieces();
    int failures = cmocka_run_group_tests(tests, write_sources, NULL);
    hd_context_release(context);
    return failures;
}
