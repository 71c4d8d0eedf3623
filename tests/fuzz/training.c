/* Targets for what training reads: arrays, data sets and saved states. */
#include <stdlib.h>
#include <string.h>

#include "compat/record.h"
#include "formats/npy/npy.h"
#include "fuzz/targets.h"

static hd_status read_samples(hd_context *context, const char *path, hd_error **err) {
    hd_dataset *dataset;
    hd_tensor *samples;
    HD_TRY(hd_dataset_open(context, path, NULL, &dataset, err));
    hd_status status = hd_dataset_samples(dataset, HD_PART_TRAINING, &samples, err);
    witness_tensor(samples);
    hd_tensor_release(samples);
    hd_dataset_release(dataset);
    return status;
}

/* A zip's checksums would stop nearly every change, so arrays also come bare, as samples and their targets. */
static hd_status read_arrays(hd_context *context, const char *samples, const char *classes, hd_error **err) {
    hd_bundle *x, *y = NULL;
    hd_dataset *dataset = NULL;
    hd_tensor *batch = NULL;
    HD_TRY(hd_bundle_load(samples, &x, err));
    hd_status status = hd_bundle_load(classes, &y, err);
    if (status == HD_OK)
        status = hd_dataset_from_tensors(context, hd_bundle_tensor(x, 0), hd_bundle_tensor(y, 0), NULL,
                                         &dataset, err);
    if (status == HD_OK)
        status = hd_dataset_samples(dataset, HD_PART_TRAINING, &batch, err);
    witness_tensor(batch);
    hd_tensor_release(batch);
    hd_dataset_release(dataset);
    hd_bundle_release(y);
    hd_bundle_release(x);
    return status;
}

hd_status fuzz_npy(hd_context *context, const part parts[], hd_error **err) {
    if (hd_is_zip(parts[0].data, parts[0].size))
        return read_samples(context, put("data.npz", parts[0]), err);
    return read_arrays(context, put("x.npy", parts[0]), put("y.npy", parts[1]), err);
}

hd_status fuzz_idx(hd_context *context, const part parts[], hd_error **err) {
    put("idx/train-images-idx3-ubyte", parts[0]);
    put("idx/train-labels-idx1-ubyte", parts[1]);
    return read_samples(context, "idx", err);
}

hd_status fuzz_csv(hd_context *context, const part parts[], hd_error **err) {
    hd_labels *labels;
    hd_labels_load(put("labels.txt", parts[1]), &labels, NULL);
    hd_labels_release(labels);
    return read_samples(context, put("table.csv", parts[0]), err);
}

hd_status fuzz_recordio(hd_context *context, const part parts[], hd_error **err) {
    return read_samples(context, put("train.rec", parts[0]), err);
}

hd_status fuzz_lmdb(hd_context *context, const part parts[], hd_error **err) {
    (void)context;
    hd_lmdb_reader *reader;
    HD_TRY(hd_lmdb_open(put("data.mdb", parts[0]), &reader, err));
    hd_status status = HD_OK;
    /* One more than there are goes round to the first. */
    for (int64_t i = 0; status != HD_E_MEMORY && i <= hd_lmdb_count(reader); i++) {
        hd_record record = {0};
        hd_status read = hd_record_from_lmdb(reader, "data.mdb", 0, &record, status == HD_OK ? err : NULL);
        status = status == HD_OK ? read : status;
        witness(&record.label, sizeof record.label);
        hd_arena_free(&record.arena);
    }
    hd_lmdb_close(reader);
    return status;
}

/* The first part is a whole checkpoint, or the header of this trainer's. Any other is a member: a line with its
 * name, and an .npy file. */
static hd_status write_checkpoint(hd_trainer *trainer, const part parts[], hd_error **err) {
    hd_bundle *members;
    if (hd_is_zip(parts[0].data, parts[0].size)) {
        put("checkpoint.npz", parts[0]);
        return HD_OK;
    }
    assert_ok(hd_trainer_save(trainer, "checkpoint.npz", ERR));
    assert_ok(hd_bundle_load("checkpoint.npz", &members, ERR));
    hd_status status = HD_OK;
    for (int i = 0; status == HD_OK && i < MOST_PARTS && parts[i].size > 0; i++) {
        char *text = text_of(parts[i]), *rest = text;
        const char *name = i == 0 ? "header" : strsep(&rest, "\n");
        hd_tensor *tensor = NULL;
        if (i == 0)
            status = hd_tensor_wrap(HD_UINT8, &(int64_t){(int64_t)parts[0].size}, 1, (void *)parts[0].data,
                                    NULL, NULL, &tensor, err);
        else if (rest)
            status = hd_npy_parse(rest, parts[i].size - (size_t)(rest - text), &tensor, err);
        if (tensor)
            status = hd_bundle_set(members, name, tensor, err);
        hd_tensor_release(tensor);
        free(text);
    }
    if (status == HD_OK)
        status = hd_bundle_save(members, "checkpoint.npz", err);
    hd_bundle_release(members);
    return status;
}

static bool stop_at_a_step(void *user, const hd_train_event *event) {
    (void)user;
    return event->kind != HD_EVENT_STEP;
}

hd_status fuzz_checkpoint(hd_context *context, const part parts[], hd_error **err) {
    hd_model *model;
    hd_dataset *dataset;
    hd_trainer *trainer;
    spare_allocations(true);
    put_text("model.json", "{\"input\": [2], \"layers\": [{\"type\": \"linear\", \"units\": 2}]}");
    assert_ok(hd_model_load(context, "model.json", NULL, &model, ERR));
    assert_ok(hd_dataset_open(context, put_text("table.csv", "a,b,c\n1,2,x\n3,5,y\n"), NULL, &dataset, ERR));
    assert_ok(hd_trainer_create(model, NULL, &trainer, ERR));
    hd_status status = write_checkpoint(trainer, parts, err);
    spare_allocations(false);
    if (status == HD_OK)
        status = hd_trainer_load(trainer, "checkpoint.npz", err);
    spare_allocations(true);
    if (status == HD_OK)
        hd_trainer_fit(trainer, dataset, &(hd_fit_options){sizeof(hd_fit_options), .on_event = stop_at_a_step},
                       NULL);
    double loss = hd_trainer_loss(trainer, hd_trainer_step_count(trainer));
    witness(&loss, sizeof loss);
    hd_trainer_release(trainer);
    hd_dataset_release(dataset);
    hd_model_release(model);
    return status;
}

hd_status fuzz_solverstate(hd_context *context, const part parts[], hd_error **err) {
    put_text(
        "solver.prototxt",
        "base_lr: 0.1 momentum: 0.9 lr_policy: 'multistep' gamma: 0.5 stepvalue: [2, 4] max_iter: 9 net_param {"
        "layer { name: 'p' type: 'Parameter' top: 'p' loss_weight: 1 parameter_param { shape { dim: 2 } } } }");
    hd_solver *solver;
    spare_allocations(true);
    assert_ok(hd_solver_open(context, "solver.prototxt", NULL, &solver, ERR));
    spare_allocations(false);
    hd_status status = hd_solver_restore(solver, put("a.solverstate", parts[0]), err);
    if (status == HD_OK)
        status = hd_solver_step(solver, 1, err);
    witness(&(double){hd_solver_loss(solver)}, sizeof(double));
    hd_solver_release(solver);
    return status;
}
