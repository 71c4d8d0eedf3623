/* The simulator on a GPU, against the CPU. */
#include <math.h>
#include <string.h>

#include "graph/context.h"
#include "hardy/files.h"
#include "sim/gpu/circuit.h"
#include "sim/trial.h"
#include "support/gpus.h"
#include "support/testing.h"

/* Neither a whole block nor a whole word, and enough for more than one block of threads. */
enum { NEURONS = 19, STEPS = 50 };

static hd_sim *trial(bool on_gpu) {
    hd_gpu *gpu = on_gpu ? test_gpu() : NULL;
    if (gpu && !gpu->has_doubles) {
        hd_device_release(&gpu->device);
        skip();
    }
    hd_context *context = test_context(1);
    if (gpu) {
        hd_context_use_backend(context, &gpu->backend);
        hd_device_release(&gpu->device);
    }
    hd_sim *sim;
    assert_ok(hd_sim_trial_create(context, NEURONS, &sim, ERR));
    hd_context_release(context);
    return sim;
}

/* With FMA, the CPU rounds as a GPU does. */
static void assert_agree(hd_sim *gpu, hd_sim *cpu) {
    double difference;
    assert_ok(hd_sim_trial_difference(gpu, cpu, &difference, ERR));
    assert_true(difference <= (strcmp(hd_context_instruction_set(cpu->context), "portable") == 0 ? 1e-9 : 0));
}

static void set(hd_sim *sim, const char *variable, double value) {
    hd_tensor *tensor = tensor_of(HD_TYPE(HD_FLOAT64, 1), &value);
    assert_ok(hd_sim_set(sim, "driver", variable, tensor, ERR));
    hd_tensor_release(tensor);
}

static void it_steps_records_and_resumes_as_the_cpu_does(void **state) {
    (void)state;
    hd_sim *sims[] = {trial(true), trial(false)}, *resumed = trial(true);
    const char *paths[] = {scratch_path("gpu.npz"), scratch_path("cpu.npz")},
               *checkpoint = scratch_path("state");
    hd_bundle *records[2];
    for (int i = 0; i < 2; i++) {
        assert_ok(hd_sim_record(sims[i], paths[i],
                                &(hd_sim_record_options){sizeof(hd_sim_record_options), 1, .every = 3}, ERR));
        assert_ok(hd_sim_run(sims[i], 20, NULL, ERR));
        set(sims[i], "V", -58);
        set(sims[i], "I", 2);
        assert_ok(hd_sim_run(sims[i], STEPS - 27, NULL, ERR));
        if (i == 0)
            assert_ok(hd_sim_save(sims[i], checkpoint, ERR));
        assert_ok(hd_sim_run(sims[i], 7, NULL, ERR));
        assert_ok(hd_sim_finish(sims[i], ERR));
        assert_ok(hd_bundle_load(paths[i], &records[i], ERR));
    }
    hd_sim_info info = {.struct_size = sizeof info};
    assert_ok(hd_sim_describe(sims[0], &info, ERR));
    assert_string_not_equal(info.device, "cpu");
    assert_true(info.spikes > 5 * NEURONS);
    assert_agree(sims[0], sims[1]);
    for (size_t i = 0; i < hd_bundle_count(records[1]); i++)
        assert_close(hd_bundle_tensor(records[0], i), hd_bundle_tensor(records[1], i), 1e-9);
    assert_ok(hd_sim_load(resumed, checkpoint, ERR));
    assert_ok(hd_sim_run(resumed, 7, NULL, ERR));
    assert_agree(resumed, sims[1]);
    for (int i = 0; i < 2; i++) {
        hd_bundle_release(records[i]);
        hd_sim_release(sims[i]);
    }
    hd_sim_release(resumed);
}

static void a_nan_is_reported_at_its_step(void **state) {
    (void)state;
    hd_sim *sim = trial(true);
    assert_ok(hd_sim_run(sim, 2, NULL, ERR));
    set(sim, "I", NAN);
    assert_refused(hd_sim_run(sim, 3, NULL, ERR), HD_E_NUMERIC, "NaN at step 2");
    hd_sim_release(sim);
}

static void every_model_fits_the_kernels_registers(void **state) {
    (void)state;
    for (const hd_sim_model *const *model = hd_sim_neuron_models; *model; model++)
        assert_true((*model)->constant_count <= HD_SIM_GPU_CONSTANTS &&
                    (*model)->state_count <= HD_SIM_GPU_STATES);
    for (const hd_sim_model *const *model = hd_sim_synapse_models; *model; model++)
        assert_true((*model)->constant_count <= HD_SIM_GPU_SYNAPSE_CONSTANTS &&
                    (*model)->state_count <= HD_SIM_GPU_SYNAPSE_STATES);
}

/* An argument leaves out the long run, for a checker that is slow. */
int main(int argc, char **argv) {
    (void)argv;
    if (argc > 1)
        cmocka_set_skip_filter("it_steps_*");
    const struct CMUnitTest tests[] = {TEST(it_steps_records_and_resumes_as_the_cpu_does),
                                       TEST(a_nan_is_reported_at_its_step),
                                       TEST(every_model_fits_the_kernels_registers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
