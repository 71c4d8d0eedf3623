/* The pool, threads and forks under the driver's double; and that the double finds what it is there to find. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/random.h"
#include "gpu/check.h"
#include "gpu/runtime.h"
#include "gpu/select.h"
#include "support/testing.h"

enum { MIB = 1 << 20 };

static hd_gpu *open_double(const char *settings) {
    setenv("HARDY_DOUBLE", settings, true);
    hd_gpu *gpu;
    assert_ok(hd_gpu_open(HD_GPU_CUDA, &gpu, ERR));
    return gpu;
}

static hd_storage *take(hd_gpu *gpu, size_t bytes) {
    hd_storage *storage;
    assert_ok(hd_storage_create(&gpu->device, bytes, &storage, ERR));
    return storage;
}

static const hd_gpu_block *block_of(const hd_storage *storage) {
    return storage->address;
}

static void blocks_are_large_enough_and_come_back(void **state) {
    (void)state;
    hd_gpu *gpu = open_double("");
    for (uint64_t i = 0; i < 300; i++) {
        size_t bytes = i < 60 ? ((size_t)1 << i / 3) + i % 3 - 1 : hd_random_bits(1, i) >> (43 + i % 20);
        hd_storage *first = take(gpu, bytes);
        const hd_gpu_block block = *block_of(first);
        assert_in_range(block.bytes, bytes, hd_max(512, (int64_t)(bytes + bytes / 8)));
        hd_storage *second = take(gpu, bytes);
        assert_int_not_equal(block_of(second)->memory, block.memory);
        hd_storage_release(second);
        hd_storage_release(first);
        first = take(gpu, bytes);
        assert_int_equal(block_of(first)->memory, block.memory);
        hd_storage_release(first);
    }
    hd_device_release(&gpu->device);
}

static void idle_blocks_make_way(void **state) {
    (void)state;
    hd_gpu *gpu = open_double("memory=10485760");
    for (size_t bytes = MIB; bytes <= 8 * MIB; bytes += MIB)
        hd_storage_release(take(gpu, bytes));
    hd_storage *held = take(gpu, 5 * MIB), *refused;
    assert_refused(hd_storage_create(&gpu->device, 6 * MIB, &refused, ERR), HD_E_MEMORY,
                   "6.0 MiB more is needed, and 4.0 MiB is free");
    assert_refused(hd_storage_create(&gpu->device, SIZE_MAX, &refused, ERR), HD_E_MEMORY, "TiB more is needed");
    hd_storage_release(take(gpu, (size_t)hd_gpu_room(gpu)));
    hd_storage_release(held);
    hd_device_release(&gpu->device);
}

static hd_status open_and_check(void *user, hd_error **err) {
    (void)user;
    hd_gpu *gpu;
    HD_TRY(hd_gpu_select("cuda", NULL, &gpu, err));
    hd_device_release(&gpu->device);
    return HD_OK;
}

static void lack_of_host_memory_is_reported(void **state) {
    (void)state;
    setenv("HARDY_DOUBLE", "", true);
    assert_true(fail_each_allocation(open_and_check, NULL) >= 4);
}

static void *check_often(void *gpu) {
    for (int i = 0; i < 50; i++)
        if (hd_gpu_check(gpu, NULL) != HD_OK)
            return gpu;
    return NULL;
}

static void threads_share_a_gpu(void **state) {
    (void)state;
    hd_gpu *gpu = open_double("");
    pthread_t threads[4];
    for (size_t i = 0; i < HD_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, check_often, gpu), 0);
    for (size_t i = 0; i < HD_COUNT(threads); i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
    hd_device_release(&gpu->device);
}

static void note_fork(void *user, const char *message) {
    *(int *)user += strstr(message, "forked") != NULL;
}

static void a_forked_child_is_told_and_can_use_the_cpu(void **state) {
    (void)state;
    hd_gpu *gpu = open_double("");
    hd_storage *storage = take(gpu, 4);
    pid_t child = fork();
    if (child == 0) {
        int notes = 0;
        hd_error *error = NULL;
        if (hd_gpu_check(gpu, &error) == HD_E_DEVICE)
            note_fork(&notes, hd_error_message(error));
        hd_storage_release(storage);
        hd_device_release(&gpu->device);
        hd_context_options options = {sizeof options, 1, "auto", note_fork, .user = &notes};
        hd_context *context;
        _exit(hd_context_create(&options, &context, NULL) != HD_OK || notes != 2 ||
              strcmp(hd_context_device(context), "cuda") == 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    assert_ok(hd_gpu_check(gpu, ERR));
    hd_storage_release(storage);
    hd_device_release(&gpu->device);
}

static void ranks_on_one_machine_take_gpus_in_turn(void **state) {
    (void)state;
    setenv("OMPI_COMM_WORLD_LOCAL_RANK", "5", true);
    hd_gpu *gpu = open_double("devices=3");
    unsetenv("OMPI_COMM_WORLD_LOCAL_RANK");
    assert_string_equal(gpu->name, "PTX interpreter 2");
    hd_device_release(&gpu->device);
}

/* Runs two blocks of two threads. %rd1 is the thread's own word of a buffer of two, %rd2 that of a shared
 * array, and %p1 holds in thread 0 alone. */
static hd_status run_ptx(const char *body, hd_error **err) {
    char text[1000];
    snprintf(text, sizeof text,
             ".version 4.0\n.target sm_50\n.address_size 64\n.visible .entry k(.param .u64 x)\n{\n"
             ".reg .pred %%p<2>;\n.reg .b32 %%r<4>;\n.reg .b64 %%rd<4>;\n.shared .align 4 .b8 s[8];\n"
             "mov.u32 %%r1,%%tid.x;\nsetp.eq.u32 %%p1,%%r1,0;\nmul.wide.u32 %%rd3,%%r1,4;\n"
             "ld.param.u64 %%rd1,[x];\nadd.s64 %%rd1,%%rd1,%%rd3;\nadd.s64 %%rd2,s,%%rd3;\n%s\nret;\n}\n",
             body);
    hd_gpu *gpu = open_double("");
    hd_driver *driver = ((hd_runtime *)gpu)->driver;
    hd_storage *x = take(gpu, 512);
    const hd_gpu_params params = {1, {&block_of(x)->memory}, {sizeof(uint64_t)}};
    void *module = NULL, *function = NULL;
    assert_ok(driver->load(driver, &(hd_gpu_program){.ptx = text}, &module, ERR));
    hd_status status = driver->find(driver, module, "k", &function, err);
    if (status == HD_OK)
        assert_ok(driver->launch(driver, function, (hd_gpu_grid){2, 1, 1, 2}, &params, ERR));
    if (status == HD_OK)
        status = hd_gpu_wait(gpu, err);
    driver->unload(driver, module);
    hd_storage_release(x);
    hd_device_release(&gpu->device);
    return status;
}

static void the_double_finds_faults_in_kernels(void **state) {
    (void)state;
    static const char *const faults[][2] = {
        {"ld.global.u32 %r2,[%rd1+508];", "out of bounds"},
        {"ld.global.u32 %r2,[%rd1+-4];", "out of bounds"},
        {"ld.shared.u32 %r2,[%rd2+4];", "out of bounds"},
        {"ld.global.v2.u32 {%r2,%r3},[%rd1];", "misaligned"},
        {"ld.shared.v2.u32 {%r2,%r3},[s];", "misaligned"},
        {"ld.global.u32 %r2,[%rd2];", "wrong kind of memory"},
        {"st.shared.u32 [%rd2],%r1; ld.shared.u32 %r2,[s];", "race for byte 0 of shared"},
        {"ld.shared.u32 %r2,[s]; st.shared.u32 [%rd2],%r1;", "race for byte 0 of shared"},
        {"mov.u32 %r2,%ctaid.x; st.global.u32 [%rd1],%r2;", "race for byte 0 of global"},
        {"@%p1 ret; bar.sync 0;", "do not meet at a barrier"},
        {"atom.global.add.u32 %r2,[%rd1],1;", "'atom' is not known"},
        {"add.f32 %r2,%r1,%r1;", "may fuse it"},
    };
    assert_ok(run_ptx("st.shared.u32 [%rd2],%r1; bar.sync 0; ld.shared.u32 %r2,[s];", ERR));
    for (size_t i = 0; i < HD_COUNT(faults); i++)
        assert_refused(run_ptx(faults[i][0], ERR), HD_E_DEVICE, faults[i][1]);
}

int main(void) {
    unsetenv("HARDY_GPU_POOL");
    if (!dlopen(CUDA_DOUBLE, RTLD_NOW)) /* from now on it is what libcuda.so.1 names */
        return 1;
    const struct CMUnitTest tests[] = {
        TEST(blocks_are_large_enough_and_come_back),
        TEST(idle_blocks_make_way),
        TEST(lack_of_host_memory_is_reported),
        TEST(threads_share_a_gpu),
        TEST(a_forked_child_is_told_and_can_use_the_cpu),
        TEST(ranks_on_one_machine_take_gpus_in_turn),
        TEST(the_double_finds_faults_in_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
