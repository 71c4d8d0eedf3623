/* Targets for models. One that loads is run, trained for a step, and saved. */
#include "fuzz/targets.h"

enum { MOST_PORTS = 16, FREE_SIZE = 2 };
#define MOST_FLOPS 1e7

/* Small whole numbers suit indices, sizes and classes alike. */
static hd_status make_input(const hd_model *model, size_t index, hd_tensor **out, hd_error **err) {
    hd_port_info port = {.struct_size = sizeof port};
    HD_TRY(hd_model_get_input(model, index, &port, err));
    int64_t dims[HD_MAX_RANK] = {FREE_SIZE};
    for (int axis = 0; axis < port.rank; axis++)
        dims[axis] = port.dims[axis] < 0 ? FREE_SIZE : port.dims[axis];
    HD_TRY(hd_tensor_create(port.dtype ? port.dtype : HD_FLOAT32, dims, port.rank < 0 ? 1 : (size_t)port.rank,
                            out, err));
    for (int64_t i = 0, count = hd_min(hd_tensor_count(*out), 1024); i < count; i++)
        hd_set_integer(&(*out)->view, i, (i + (int64_t)index) % 2);
    return HD_OK;
}

static double flops_of(hd_profile *profile) {
    double flops = 0;
    hd_profile_row row = {.struct_size = sizeof row};
    for (size_t i = 0; i < hd_profile_row_count(profile) && hd_profile_get_row(profile, i, &row, NULL) == HD_OK;
         i++)
        /* High ranks run on reference kernels, and a large kernel may be multiplied by much padding. */
        flops += row.flops * (row.rank > 5 || row.parameters > 10000 ? 100 : 1);
    hd_profile_release(profile);
    return flops;
}

static hd_status run_once(hd_session *session, hd_tensor *const inputs[], hd_error **err) {
    hd_profile *profile;
    hd_tensor *outputs[MOST_PORTS];
    HD_TRY(hd_session_list_layers(session, inputs, &profile, err));
    if (flops_of(profile) > MOST_FLOPS || hd_session_output_count(session) > MOST_PORTS)
        return hd_fail(err, HD_E_CANCELLED, "it is too large to fuzz");
    HD_TRY(hd_session_run(session, inputs, outputs, err));
    for (size_t i = 0; i < hd_session_output_count(session); i++) {
        witness_tensor(outputs[i]);
        hd_tensor_release(outputs[i]);
    }
    return HD_OK;
}

static void take_step(hd_model *model, hd_tensor *const inputs[]) {
    hd_trainer *trainer;
    hd_train_options options = {.struct_size = sizeof options, .optimizer = "sgd", .loss = "mean"};
    if (hd_trainer_create(model, &options, &trainer, NULL) == HD_OK)
        hd_trainer_step(trainer, inputs, NULL, NULL, NULL);
    hd_trainer_release(trainer);
}

/* Takes the model. `copy` is the name under which it is saved, in its own format or as ONNX. */
static hd_status exercise(hd_model *model, const char *copy, hd_error **err) {
    hd_tensor *inputs[MOST_PORTS] = {0};
    hd_session *session = NULL;
    spare_allocations(true);
    size_t count = hd_model_input_count(model);
    hd_status status = count > MOST_PORTS ? hd_fail(err, HD_E_CANCELLED, "it has too many inputs to fuzz")
                                          : hd_session_create(model, NULL, &session, err);
    for (size_t i = 0; status == HD_OK && i < count; i++)
        status = make_input(model, i, &inputs[i], err);
    if (status == HD_OK)
        status = run_once(session, inputs, err);
    hd_session_release(session);
    if (status == HD_OK) {
        hd_model_save(model, copy, NULL);
        take_step(model, inputs);
    }
    for (size_t i = 0; i < MOST_PORTS; i++)
        hd_tensor_release(inputs[i]);
    hd_model_release(model);
    return status;
}

static hd_status load(hd_context *context, const char *name, part file, const hd_load_options *options,
                      const char *copy, hd_error **err) {
    hd_model *model;
    HD_TRY(hd_model_load_bytes(context, name, file.data, file.size, options, &model, err));
    return exercise(model, copy, err);
}

static hd_status load_weights(hd_context *context, const char *text, part weights, const char *copy,
                              hd_error **err) {
    hd_load_options options = {sizeof options, .weights = (const char *[]){put("weights", weights)},
                               .weight_count = 1};
    hd_model *model;
    HD_TRY(hd_model_load(context, put_text("model", text), &options, &model, err));
    return exercise(model, copy, err);
}

hd_status fuzz_onnx(hd_context *context, const part parts[], hd_error **err) {
    return load(context, "model.onnx", parts[0], NULL, "copy.onnx", err);
}

hd_status fuzz_layers(hd_context *context, const part parts[], hd_error **err) {
    return load(context, "model.json", parts[0], NULL, "copy.onnx", err);
}

/* In these three, the input's length chooses between the ways of loading. */

hd_status fuzz_caffe(hd_context *context, const part parts[], hd_error **err) {
    hd_load_options options = {sizeof options, .phase = parts[0].size % 3};
    return load(context, "model.prototxt", parts[0], &options, "copy.onnx", err);
}

hd_status fuzz_symbol(hd_context *context, const part parts[], hd_error **err) {
    hd_load_options options = {sizeof options, .phase = HD_PHASE_BY_MODE, .with_loss = parts[0].size % 2};
    return load(context, "model-symbol.json", parts[0], &options, "copy.onnx", err);
}

hd_status fuzz_cortex(hd_context *context, const part parts[], hd_error **err) {
    hd_load_options options = {sizeof options, .phase = parts[0].size % 2};
    return load(context, "model.nippy", parts[0], &options, "copy.nippy", err);
}

hd_status fuzz_caffemodel(hd_context *context, const part parts[], hd_error **err) {
    static const char net[] =
        "input: 'x' input_shape { dim: [1, 2, 3, 3] }"
        "layer { name: 'c' type: 'Convolution' bottom: 'x' top: 'c'"
        "        convolution_param { num_output: 2 kernel_size: 2 } }"
        "layer { name: 'n' type: 'BatchNorm' bottom: 'c' top: 'c' }"
        "layer { name: 'f' type: 'InnerProduct' bottom: 'c' top: 'f' inner_product_param { num_output: 2 } }";
    return load_weights(context, net, parts[0], "copy.caffemodel", err);
}

hd_status fuzz_params(hd_context *context, const part parts[], hd_error **err) {
    static const char symbol[] =
        "{\"nodes\": [{\"op\": \"null\", \"name\": \"data\", \"inputs\": []},"
        "  {\"op\": \"null\", \"name\": \"f_weight\", \"inputs\": []},"
        "  {\"op\": \"null\", \"name\": \"f_bias\", \"inputs\": []},"
        "  {\"op\": \"FullyConnected\", \"name\": \"f\", \"attrs\": {\"num_hidden\": \"2\"},"
        "   \"inputs\": [[0, 0], [1, 0], [2, 0]]}], \"arg_nodes\": [0, 1, 2], \"heads\": [[3, 0]]}";
    return load_weights(context, symbol, parts[0], "copy.params", err);
}
