#include "support/gpu_operations.h"

#include "base/context.h"
#include "gpu/backend.h"
#include "support/gpus.h"

static hd_context *on_gpu, *judge;

hd_context *shared_gpu_context(void) {
    if (!on_gpu) {
        hd_gpu *gpu = test_gpu();
        gpu->backend.choose = hd_gpu_choose;
        on_gpu = backend_context(&gpu->backend, 1);
        judge = backend_context(&hd_reference_backend, 1);
        hd_device_release(&gpu->device);
    }
    return on_gpu;
}

int close_shared_gpu(void **state) {
    (void)state;
    hd_context_release(on_gpu);
    hd_context_release(judge);
    on_gpu = judge = NULL;
    return 0;
}

bool gpu_takes(const operation *o) {
    const hd_sample *s = &o->sample;
    hd_view in[HD_SAMPLE_INPUTS] = {0}, out[MOST_OUTPUTS] = {0};
    for (int i = 0; i < s->input_count; i++)
        if (o->in[i])
            in[i] = o->in[i]->view;
    hd_call call = {{s->op, s->attrs}, s->input_count, s->output_count, in, .out = out};
    assert_ok(hd_call_infer(&call, ERR));
    return hd_call_choose(&call, shared_gpu_context()->backend) != NULL;
}

void write_operation(operation *o, const hd_op *op, const hd_attr *attrs, int outputs, hd_tensor *const in[],
                     size_t count) {
    *o = (operation){.sample = {op, HD_FLOAT32, .input_count = (int)count, .output_count = outputs}};
    for (; attrs && attrs->name; attrs++)
        o->sample.attrs[o->sample.attr_count++] = *attrs;
    for (size_t i = 0; i < count; i++) {
        o->in[i] = in[i];
        o->sample.in[i].is_constant = hd_in_set(op->shape_reads, (int)i);
    }
}

void assert_gpu_agrees(operation *o, double tolerance) {
    if (!gpu_takes(o)) {
        describe_operation(o);
        fail_msg("the GPU has no kernel for it");
    }
    hd_tensor *got[MOST_OUTPUTS], *want[MOST_OUTPUTS];
    assert_ok(run_operation(on_gpu, o, got, ERR));
    o->expanded = o->sample.op->flags & HD_OP_FUSED;
    assert_ok(run_operation(judge, o, want, ERR));
    o->expanded = false;
    for (int i = 0; i < o->sample.output_count; i++) {
        assert_same_tensor(o, i, got[i], want[i], tolerance);
        hd_tensor_release(got[i]);
        hd_tensor_release(want[i]);
    }
}
