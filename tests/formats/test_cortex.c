/* Damaged files and failing allocations. tests/cli/test_cortex.py checks the arithmetic. */
#include <stdlib.h>
#include <string.h>

#include "formats/nippy/nippy.h"
#include "hardy/cortex.h"
#include "hardy/train.h"
#include "support/files.h"

/* EDN with a space between any two words, and only keywords and whole numbers. */
static const char network[] =
    "{ compute-graph { nodes { "
    "x { type input output-width 4 output-height 3 output-channels 2 } "
    "conv { type convolutional kernel-width 2 kernel-height 2 stride-x 1 stride-y 1 num-kernels 2 "
    "       weights { initialization { type orthogonal } l2-max-constraint 1 } bias [ 1 2 ] } "
    "pool { type max-pooling kernel-width 2 kernel-height 2 stride-x 2 stride-y 2 } "
    "norm { type batch-normalization learning-attenuation 2 } "
    "both { type join } all { type concatenate } fc { type linear output-size 3 } y { type softmax } "
    "pull { type center-loss labels { stream y } } "
    "decay { type l2-regularization output { node-id fc argument weights } } } "
    "edges [ [ x conv ] [ conv pool ] [ pool norm ] [ norm both ] [ x both ] [ both all ] [ pool all ] "
    "        [ all fc ] [ fc y ] [ norm pull ] [ fc decay ] ] } }";

static hd_context *context;

/* NULL at the end of a collection. */
static hd_nippy *read_words(hd_nippy_tree *tree, const char **text) {
    *text += strspn(*text, " ");
    char *word = hd_arena_strndup(&tree->arena, *text, strcspn(*text, " "));
    *text += strlen(word);
    if (strchr("}]", word[0]))
        return NULL;
    if (!strchr("{[", word[0]))
        return word[0] <= '9' ? hd_nippy_integer(tree, strtol(word, NULL, 10)) : hd_nippy_keyword(tree, word);
    hd_nippy *collection = hd_nippy_collection(tree, word[0] == '{' ? HD_NIPPY_MAP : HD_NIPPY_SEQUENCE);
    for (hd_nippy *item; (item = read_words(tree, text));)
        hd_nippy_append(tree, collection, item);
    return collection;
}

/* It has no weights yet. */
static const char *description_file(void) {
    hd_nippy_tree tree = {0};
    hd_buffer bytes = {0};
    tree.root = read_words(&tree, &(const char *){network});
    assert_ok(hd_nippy_encode(&tree, &bytes, ERR));
    const char *path = scratch_file("description.nippy", bytes.data, bytes.size);
    hd_buffer_free(&bytes);
    hd_arena_free(&tree.arena);
    return path;
}

static hd_status load_and_save(void *path, hd_error **err) {
    hd_model *model;
    hd_tensor *bytes = NULL;
    hd_load_options options = {.struct_size = sizeof options, .phase = HD_PHASE_TRAIN};
    HD_TRY(hd_model_load(context, path, &options, &model, err));
    hd_status status = hd_model_to_nippy(model, &bytes, err);
    hd_tensor_release(bytes);
    hd_model_release(model);
    return status;
}

static hd_model *fresh_model(void) {
    hd_model *model;
    assert_ok(hd_model_load(context, description_file(), NULL, &model, ERR));
    return model;
}

static void damaged_files_are_refused_or_read(void **state) {
    (void)state;
    context = test_context(1);
    hd_model *model = fresh_model();
    const char *paths[] = {description_file(), scratch_path("weights.nippy")};
    assert_ok(hd_model_save(model, paths[1], ERR));
    for (size_t i = 0; i < HD_COUNT(paths); i++) {
        assert_cuts_refused(paths[i], load_and_save);
        assert_true(flip_bits(paths[i], load_and_save, 1000) > 0);
    }
    hd_model_release(model);
    hd_context_release(context);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    context = test_context(1);
    assert_true(fail_each_allocation(load_and_save, (void *)description_file()) > 0);
    hd_context_release(context);
}

static void step(hd_trainer *trainer, double *loss) {
    hd_tensor *x = random_tensor(HD_TYPE(HD_FLOAT32, 3, 2, 3, 4), 1);
    hd_tensor *classes = tensor_of(HD_TYPE(HD_INT64, 3), (double[]){2, 0, 1});
    assert_ok(hd_trainer_step(trainer, &x, classes, loss, ERR));
    hd_tensor_release(x);
    hd_tensor_release(classes);
}

static void bytes_and_moments_carry_a_run_on(void **state) {
    (void)state;
    context = test_context(1);
    hd_model *models[2] = {fresh_model()};
    hd_trainer *trainers[2];
    hd_bundle *moments[2];
    hd_tensor *bytes;
    double losses[2];
    assert_ok(hd_trainer_create(models[0], NULL, &trainers[0], ERR));
    step(trainers[0], NULL);
    assert_ok(hd_model_to_nippy(models[0], &bytes, ERR));
    assert_ok(hd_model_load_bytes(context, "copy", hd_tensor_data(bytes), (size_t)hd_tensor_count(bytes), NULL,
                                  &models[1], ERR));
    assert_ok(hd_trainer_create(models[1], NULL, &trainers[1], ERR));
    assert_refused(hd_trainer_set_step_count(trainers[1], -1, ERR), HD_E_ARGUMENT, "-1");
    assert_ok(hd_trainer_set_step_count(trainers[1], 1, ERR));
    for (int i = 0; i < 2; i++)
        assert_ok(hd_trainer_moments(trainers[i], &moments[i], ERR));
    assert_non_null(hd_bundle_find(moments[0], "moment2.fc-weights-1"));
    for (size_t i = 0; i < hd_bundle_count(moments[0]); i++)
        assert_ok(hd_tensor_set(hd_bundle_tensor(moments[1], i), hd_bundle_tensor(moments[0], i), ERR));
    for (int i = 0; i < 2; i++) {
        step(trainers[i], NULL);
        step(trainers[i], &losses[i]);
        hd_bundle_release(moments[i]);
        hd_trainer_release(trainers[i]);
        hd_model_release(models[i]);
    }
    assert_true(losses[0] == losses[1]);
    hd_tensor_release(bytes);
    hd_context_release(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(damaged_files_are_refused_or_read), TEST(any_allocation_may_fail),
                                       TEST(bytes_and_moments_carry_a_run_on)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
