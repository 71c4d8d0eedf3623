#include "support/testing.h"

#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"

hd_error *test_error;

static void clear_error(void) {
    hd_error_release(test_error);
    test_error = NULL;
}

void check_ok(hd_status status, const char *file, int line) {
    if (status == HD_OK)
        return;
    print_error("status %d: %s\n", status, hd_error_message(test_error));
    clear_error();
    _fail(file, line);
}

void check_refused(hd_status status, hd_status wanted, const char *words, const char *file, int line) {
    bool right = status == wanted && strstr(hd_error_message(test_error), words);
    if (!right)
        print_error("wanted status %d with \"%s\", got %d: %s\n", wanted, words, status,
                    hd_error_message(test_error));
    clear_error();
    if (!right)
        _fail(file, line);
}

static int64_t first_difference(const double *got, const double *want, int64_t count, double tolerance) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(want[i]))
            largest = fmax(largest, fabs(want[i]));
    for (int64_t i = 0; i < count; i++) {
        bool same = got[i] == want[i] || (isnan(got[i]) && isnan(want[i]));
        if (!same && !(fabs(got[i] - want[i]) <= tolerance * largest))
            return i;
    }
    return -1;
}

void check_close(const hd_tensor *got, const hd_tensor *want, double tolerance, const char *file, int line) {
    if (!hd_same_shape(&got->view.type, &want->view.type)) {
        print_error("got %s, wanted %s\n", hd_type_text(&got->view.type).text,
                    hd_type_text(&want->view.type).text);
        _fail(file, line);
    }
    hd_tensor *a, *b;
    assert_ok(hd_tensor_convert(got, HD_FLOAT64, &a, ERR));
    assert_ok(hd_tensor_convert(want, HD_FLOAT64, &b, ERR));
    int64_t at = first_difference(hd_tensor_data(a), hd_tensor_data(b), hd_tensor_count(a), tolerance);
    if (at >= 0)
        print_error("element %" PRId64 " of %s is %.9g, wanted %.9g\n", at, hd_shape_text(&a->view.type).text,
                    hd_get_real(&a->view, at), hd_get_real(&b->view, at));
    hd_tensor_release(a);
    hd_tensor_release(b);
    if (at >= 0)
        _fail(file, line);
}

static int64_t blocks_before;

int note_live_blocks(void **state) {
    (void)state;
    blocks_before = hd_memory_live_blocks();
    return 0;
}

int check_live_blocks(void **state) {
    (void)state;
    int64_t leaked = hd_memory_live_blocks() - blocks_before;
    if (leaked != 0)
        print_error("%" PRId64 " blocks leaked\n", leaked);
    return leaked != 0;
}

hd_context *test_context(uint32_t threads) {
    hd_context *context;
    hd_context_options options = {.struct_size = sizeof options, .threads = threads, .device = "cpu"};
    assert_ok(hd_context_create(&options, &context, ERR));
    return context;
}

hd_tensor *tensor_of(hd_type type, const double values[]) {
    hd_tensor *tensor;
    assert_ok(hd_tensor_empty(&type, &tensor, ERR));
    for (int64_t i = 0, count = hd_type_count(&type); i < count; i++)
        hd_set_real(&tensor->view, i, values[i]);
    return tensor;
}

hd_tensor *random_tensor(hd_type type, uint64_t seed) {
    hd_tensor *tensor;
    assert_ok(hd_tensor_empty(&type, &tensor, ERR));
    for (int64_t i = 0, count = hd_type_count(&type); i < count; i++)
        hd_set_real(&tensor->view, i, 2 * hd_random_uniform(seed, (uint64_t)i) - 1);
    return tensor;
}

typedef struct kept_path {
    struct kept_path *next;
    char text[PATH_MAX];
} kept_path;

static char scratch_folder[PATH_MAX / 2];
static kept_path *kept_paths;

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    return remove(path);
}

static void remove_scratch(void) {
    nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    while (kept_paths) {
        kept_path *next = kept_paths->next;
        free(kept_paths);
        kept_paths = next;
    }
}

const char *scratch_path(const char *name) {
    if (!scratch_folder[0]) {
        const char *parent = getenv("TMPDIR");
        snprintf(scratch_folder, sizeof scratch_folder, "%s/hardy-test-XXXXXX", parent ? parent : "/tmp");
        assert_non_null(mkdtemp(scratch_folder));
        atexit(remove_scratch);
    }
    kept_path *path = malloc(sizeof *path);
    if (!path)
        abort();
    path->next = kept_paths;
    kept_paths = path;
    snprintf(path->text, sizeof path->text, "%s/%s", scratch_folder, name);
    return path->text;
}

const char *scratch_file(const char *name, const void *bytes, size_t count) {
    char *path = (char *)scratch_path(name);
    for (char *slash = strchr(path + strlen(scratch_folder) + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    unlink(path); /* ext4 writes a file that was truncated to the disk at once */
    FILE *stream = fopen(path, "wb");
    assert_non_null(stream);
    assert_int_equal(fwrite(bytes, 1, count, stream), count);
    assert_int_equal(fclose(stream), 0);
    return path;
}

const char *scratch_text(const char *name, const char *text) {
    return scratch_file(name, text, strlen(text));
}

/* Of the run of fail_each_allocation that is under way. */
static struct {
    bool is_running, is_spared, is_over;
    int64_t failing; /* the request's number; or while they are spared, the requests before it */
    uint64_t digest;
} trial;

void spare_allocations(bool spared) {
    if (!trial.is_running || trial.is_over || spared == trial.is_spared)
        return;
    trial.is_spared = spared;
    trial.failing += spared ? -hd_memory_requests() : hd_memory_requests();
    hd_memory_fail_request(spared ? -1 : trial.failing);
}

void spare_the_rest(void) {
    spare_allocations(true);
    trial.is_over = true;
}

void witness(const void *bytes, size_t count) {
    if (trial.is_running)
        trial.digest = hd_hash_bytes(trial.digest, bytes, count);
}

void witness_text(const char *text) {
    witness(text, text ? strlen(text) + 1 : 0);
}

void witness_tensor(const hd_tensor *tensor) {
    if (!trial.is_running || !tensor)
        return;
    witness_text(hd_type_text(&tensor->view.type).text);
    for (int64_t i = 0, count = hd_tensor_count(tensor); i < count; i++)
        witness(&(double){hd_get_real(&tensor->view, i)}, sizeof(double));
}

void witness_bundle(const hd_bundle *bundle) {
    for (size_t i = 0; bundle && i < hd_bundle_count(bundle); i++) {
        witness_text(hd_bundle_name(bundle, i));
        witness_tensor(hd_bundle_tensor(bundle, i));
    }
}

int64_t fail_each_allocation(hd_status (*work)(void *user, hd_error **err), void *user) {
    int64_t live = hd_memory_live_blocks(), reported = 0, first_success = -1;
    uint64_t digest = 0;
    for (int64_t nth = 0;; nth++) {
        hd_error *error = NULL;
        trial = (__typeof__(trial)){.is_running = true, .is_spared = true, .failing = nth};
        spare_allocations(false);
        hd_status status = work(user, &error);
        spare_the_rest();
        trial.is_running = false;
        bool reached = trial.failing < 0;
        if (status != HD_OK &&
            (!reached || status != HD_E_MEMORY || !strstr(hd_error_message(error), "memory")))
            fail_msg("failing allocation %" PRId64 " gave status %d: %s", nth, status, hd_error_message(error));
        hd_error_release(error);
        if (hd_memory_live_blocks() != live)
            fail_msg("failing allocation %" PRId64 " leaked %" PRId64 " blocks", nth,
                     hd_memory_live_blocks() - live);
        if (status == HD_OK && first_success < 0)
            first_success = nth, digest = trial.digest;
        if (status == HD_OK && trial.digest != digest)
            fail_msg("failing allocation %" PRId64 " or %" PRId64 " changed the result", first_success, nth);
        reported += status != HD_OK;
        if (!reached)
            return reported;
    }
}

/* Fontconfig, which cairo finds fonts with, keeps its caches behind offsets that LeakSanitizer cannot follow.
 */
HD_API const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:libfontconfig\n";
}
