/* Replays corpus/TARGET/. A file named good-* must be read and used, also while each allocation fails in turn,
 * and one named bad-* refused. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "data/dataset.h"
#include "fuzz/mutations.h"

enum { MUTANTS = 20, GROWTH = 256 };

static void run_mutants(const target *chosen, const hd_buffer *file) {
    uint8_t *bytes = test_malloc(file->size + GROWTH);
    for (uint64_t seed = 0; seed < MUTANTS; seed++) {
        memcpy(bytes, file->data, file->size);
        run_target(chosen, bytes, mutate(chosen, bytes, file->size, file->size + GROWTH, seed), NULL);
    }
    test_free(bytes);
}

typedef struct sample {
    const target *chosen;
    const hd_buffer *file;
} sample;

static hd_status run_sample(void *user, hd_error **err) {
    const sample *s = user;
    return run_target(s->chosen, s->file->data, s->file->size, err);
}

static void replay(void **state) {
    const target *chosen = *state;
    hd_arena arena = {0};
    hd_listing listing;
    hd_buffer path = {0};
    size_t good = 0;
    hd_buffer_printf(&path, "%s/tests/fuzz/corpus/%s", HD_SOURCE_DIR, chosen->name);
    assert_ok(hd_list_folder(path.data, &arena, &listing, ERR));
    for (size_t i = 0, folder = path.size; i < listing.count; i++, path.size = folder) {
        hd_buffer file = {0};
        hd_buffer_printf(&path, "/%s", listing.names[i]);
        assert_ok(hd_file_read(path.data, &file, ERR));
        hd_error *error = NULL;
        hd_status status = run_target(chosen, file.data, file.size, &error);
        const char *message = error ? hd_error_message(error) : "it is accepted";
        bool is_good = strncmp(listing.names[i], "good-", 5) == 0;
        bool lacks_library = status == HD_E_UNSUPPORTED && strstr(message, "install lib");
        if (is_good != (status == HD_OK) && !lacks_library)
            fail_msg("%s: %s", path.data, message);
        if (is_good)
            run_mutants(chosen, &file);
        if (status == HD_OK)
            assert_true(fail_each_allocation(run_sample, &(sample){chosen, &file}) > 0);
        good += is_good;
        hd_error_release(error);
        hd_buffer_free(&file);
    }
    assert_true(good > 0);
    hd_buffer_free(&path);
    hd_arena_free(&arena);
}

int main(void) {
    struct CMUnitTest tests[64];
    size_t count = 0;
    for (const target *each = targets; each->name; each++)
        tests[count++] = (struct CMUnitTest){each->name, replay, .initial_state = (void *)each};
    prepare_targets();
    hd_memory_count_pieces();
    return _cmocka_run_group_tests("corpus", tests, count, NULL, NULL);
}
