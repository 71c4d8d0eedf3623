/* Trains a network, saves it as ONNX, and classifies one sample with it:
 *
 *     build/examples/train_and_run examples/fashion/net.json /usr/share/datasets/fashion-mnist fashion.onnx
 */
#include <stdio.h>
#include <stdlib.h>

#include <hardy/hardy.h>

static hd_error *error;

static void check(hd_status status) {
    if (status == HD_OK)
        return;
    fprintf(stderr, "%s\n", hd_error_message(error));
    exit(EXIT_FAILURE);
}

static bool print_epochs(void *user, const hd_train_event *event) {
    (void)user;
    if (event->kind == HD_EVENT_EPOCH) {
        printf("epoch %d: loss %.4f\n", (int)event->epoch, event->mean_loss);
        if (event->evaluation)
            printf("  held-out accuracy %.2f%%\n", 100 * event->evaluation->accuracy);
    }
    return true; /* false would stop the run */
}

static void train(hd_context *context, hd_model *model, const hd_port_info *input, const char *data_path) {
    /* Told what the model takes, the data set prepares its samples to fit. */
    hd_dataset_options wanted = {
        .struct_size = sizeof wanted, .sample_rank = (size_t)input->rank - 1, .sample_dims = input->dims + 1};
    hd_dataset *data;
    check(hd_dataset_open(context, data_path, &wanted, &data, &error));

    /* With no options, the recipe is the one in the network's file. */
    hd_trainer *trainer;
    check(hd_trainer_create(model, NULL, &trainer, &error));
    hd_fit_options watch = {.struct_size = sizeof watch, .on_event = print_epochs};
    check(hd_trainer_fit(trainer, data, &watch, &error));
    hd_trainer_release(trainer);
    hd_dataset_release(data);
}

/* The sample is a grey square; a real program would use hd_image_load or hd_tensor_wrap. */
static void classify(hd_model *model) {
    hd_tensor *picture, *scores;
    check(hd_tensor_create(HD_FLOAT32, (int64_t[]){1, 1, 28, 28}, 4, &picture, &error));
    float *pixels = hd_tensor_mutable_data(picture);
    for (int64_t i = 0; i < hd_tensor_count(picture); i++)
        pixels[i] = 0.5F;

    hd_session *session;
    check(hd_session_create(model, NULL, &session, &error));
    check(hd_session_run(session, &picture, &scores, &error));
    const float *score = hd_tensor_data(scores);
    int best = 0;
    for (int i = 1; i < hd_tensor_count(scores); i++)
        best = score[i] > score[best] ? i : best;
    printf("a grey square looks most like class %d\n", best);

    hd_tensor_release(scores);
    hd_tensor_release(picture);
    hd_session_release(session);
}

int main(int argc, char *argv[]) {
    if (argc != 4) {
        fprintf(stderr, "usage: %s NET.json DATA OUT.onnx\n", argv[0]);
        return 2;
    }
    hd_context *context;
    hd_model *model;
    hd_port_info input = {.struct_size = sizeof input};
    check(hd_check_writable(argv[3], &error));
    check(hd_context_create(NULL, &context, &error));
    check(hd_model_load(context, argv[1], NULL, &model, &error));
    check(hd_model_get_input(model, 0, &input, &error));

    train(context, model, &input, argv[2]);
    check(hd_model_save(model, argv[3], &error));
    classify(model);

    hd_model_release(model);
    hd_context_release(context);
    return 0;
}
