#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "support/testing.h"

static void assert_holds(const char *path, const char *text) {
    hd_buffer contents = {0};
    assert_ok(hd_file_read(path, &contents, ERR));
    assert_string_equal(hd_buffer_text(&contents), text);
    hd_buffer_free(&contents);
}

static int files_in(const char *folder) {
    DIR *listing = opendir(scratch_path(folder));
    int count = 0;
    for (struct dirent *entry; listing && (entry = readdir(listing));)
        count += entry->d_name[0] != '.';
    if (listing)
        closedir(listing);
    return count;
}

static void a_file_is_replaced_only_on_commit(void **state) {
    (void)state;
    const char *path = scratch_text("commit/model", "old");
    hd_output output;
    assert_ok(hd_output_open(&output, path, ERR));
    fputs("new", output.stream);
    fflush(output.stream);
    assert_holds(path, "old");
    hd_output_discard(&output);
    assert_ok(hd_check_writable(path, ERR));
    assert_holds(path, "old");
    assert_ok(hd_file_write(path, "new", 3, ERR));
    assert_holds(path, "new");
    assert_int_equal(files_in("commit"), 1);
}

static void a_write_that_fails_keeps_the_old_file(void **state) {
    (void)state;
    static const char large[1 << 16];
    const char *path = scratch_text("full/model", "old");
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, before.rlim_max});
    hd_status status = hd_file_write(path, large, sizeof large, ERR);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_refused(status, HD_E_IO, "full/model: cannot write");
    assert_holds(path, "old");
    assert_int_equal(files_in("full"), 1);
}

static void only_an_abandoned_temporary_is_removed(void **state) {
    (void)state;
    const char *path = scratch_path("killed/model");
    scratch_text("killed/model.hardy-0.tmp", "half of a mod");
    hd_output slow;
    assert_ok(hd_output_open(&slow, path, ERR));
    assert_int_equal(files_in("killed"), 1);
    fputs("slow", slow.stream);
    assert_ok(hd_file_write(path, "quick", 5, ERR));
    assert_holds(path, "quick");
    assert_ok(hd_output_commit(&slow, ERR));
    assert_holds(path, "slow");
    assert_int_equal(files_in("killed"), 1);
}

/* As where the machines that share a folder do not share their locks. */
static void the_temporary_of_another_never_takes_the_place(void **state) {
    (void)state;
    const char *path = scratch_text("shared/model", "old");
    hd_output first, second;
    assert_ok(hd_output_open(&first, path, ERR));
    hd_output_set_locked(&first, false);
    assert_ok(hd_output_open(&second, path, ERR));
    assert_refused(hd_output_commit(&first, ERR), HD_E_IO, "another program has removed");
    assert_holds(path, "old");
    fputs("new", second.stream);
    assert_ok(hd_output_commit(&second, ERR));
    assert_holds(path, "new");
}

static void links_and_permissions_survive(void **state) {
    (void)state;
    const char *target = scratch_text("link/target", "old"), *link = scratch_path("link/link");
    assert_int_equal(chmod(target, 0600), 0);
    assert_int_equal(symlink(target, link), 0);
    assert_ok(hd_file_write(link, "new", 3, ERR));
    struct stat about;
    assert_true(lstat(link, &about) == 0 && S_ISLNK(about.st_mode));
    assert_true(stat(target, &about) == 0 && (about.st_mode & 0777) == 0600);
    assert_holds(target, "new");
}

static void what_is_no_file_is_named(void **state) {
    (void)state;
    hd_buffer contents = {0};
    assert_refused(hd_file_read(scratch_path("absent"), &contents, ERR), HD_E_IO, "absent: cannot read");
    assert_refused(hd_file_read(scratch_path(""), &contents, ERR), HD_E_IO, "name a file");
    assert_refused(hd_file_read("/dev/zero", &contents, ERR), HD_E_IO, "device");
    assert_refused(hd_check_writable(scratch_path("absent/model"), ERR), HD_E_IO, "absent/model: cannot write");
    assert_refused(hd_check_writable("", ERR), HD_E_ARGUMENT, "empty");
}

static hd_status write_and_read(void *path, hd_error **err) {
    hd_buffer contents = {0};
    HD_TRY(hd_file_write(path, "new", 3, err));
    hd_status status = hd_file_read(path, &contents, err);
    hd_buffer_free(&contents);
    return status;
}

static void running_out_of_memory_leaves_no_temporary(void **state) {
    (void)state;
    assert_true(fail_each_allocation(write_and_read, (void *)scratch_text("memory/model", "old")) >= 4);
    assert_int_equal(files_in("memory"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_file_is_replaced_only_on_commit),
        TEST(a_write_that_fails_keeps_the_old_file),
        TEST(only_an_abandoned_temporary_is_removed),
        TEST(the_temporary_of_another_never_takes_the_place),
        TEST(links_and_permissions_survive),
        TEST(what_is_no_file_is_named),
        TEST(running_out_of_memory_leaves_no_temporary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
