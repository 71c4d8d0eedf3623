/* A user's program: it runs the Fashion network on a grey square, and prints the ten scores. */
#include <stdio.h>

#include <hardy/hardy.h>

int main(int argc, char *argv[]) {
    hd_error *error = NULL;
    hd_context *context = NULL;
    hd_model *model = NULL;
    hd_session *session = NULL;
    hd_tensor *picture = NULL, *scores = NULL;
    float pixels[28 * 28];
    for (int i = 0; i < 28 * 28; i++)
        pixels[i] = 0.5F;
    bool failed =
        hd_context_create(NULL, &context, &error) ||
        hd_model_load(context, argc > 1 ? argv[1] : "fashion.onnx", NULL, &model, &error) ||
        hd_session_create(model, NULL, &session, &error) ||
        hd_tensor_wrap(HD_FLOAT32, (int64_t[]){1, 1, 28, 28}, 4, pixels, NULL, NULL, &picture, &error) ||
        hd_session_run(session, &picture, &scores, &error);
    if (failed)
        fprintf(stderr, "%s\n", hd_error_message(error));
    for (int64_t i = 0; !failed && i < hd_tensor_count(scores); i++)
        printf("%.9g\n", ((const float *)hd_tensor_data(scores))[i]);
    hd_tensor_release(scores), hd_tensor_release(picture);
    hd_session_release(session), hd_model_release(model);
    hd_context_release(context), hd_error_release(error);
    return failed;
}
