"""Scripts that ask for a GPU, on OpenCL. Each has its own process, as a process chooses its GPU once."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from test_programs import FOLDER, NAMES, assert_it_gave_chainers_results

IS_FULL = "HARDY_TEST_FULL" in os.environ
DOUBLE = Path(os.environ.get("HARDY", "build/hardy")).resolve().parent / "tests" / "doubles" / "cuda"


def python(text, *arguments, **environment):
    command = [sys.executable, "-B", "-c", text, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **environment}, timeout=900
    )


@functools.cache
def has_opencl():
    return python("import hardy; assert hardy.cuda.available", HARDY_DEVICE="opencl").returncode == 0


@pytest.fixture
def opencl():
    if not (os.environ.get("HARDY_TEST_GPU") == "opencl" or has_opencl()):
        pytest.skip("there is no OpenCL driver")
    return {"HARDY_DEVICE": "opencl"}


TRAINING = """
import copy, sys
import numpy as np
import hardy
from hardy import functions as F, links as L, optimizers

class Double(hardy.FunctionNode):
    def forward(self, inputs):
        return (2 * inputs[0],)
    def backward(self, indexes, gradients):
        return (2 * gradients[0],)

gpu, kind, path = int(sys.argv[1]), sys.argv[2], sys.argv[3]
np.random.seed(0)
model = hardy.Sequential(L.Convolution2D(2, 4, 3), L.BatchNormalization(4), F.relu, F.dropout, L.Linear(400, 3))
x, t = np.random.normal(size=(3, 2, 12, 12)).astype("f"), np.arange(3, dtype="i")
if gpu >= 0:
    model.to_gpu(gpu)
optimizer = getattr(optimizers, kind)().setup(model)
optimizer.add_hook(hardy.optimizer_hooks.WeightDecay(0.1))
losses = []
for step in range(4):
    loss = F.softmax_cross_entropy(Double().apply((model(model.xp.asarray(x)),))[0], model.xp.asarray(t))
    model.zerograds() if step == 2 else model.cleargrads()
    loss.backward()
    optimizer.update()
    losses.append(float(loss.data))
    if step == 1 and len(sys.argv) > 4:
        hardy.serializers.save_npz(path, optimizer)
        for array in model[-1].W.update_rule.state.values():
            array *= 2
        model[0].W.data[0] = 0.5
        hardy.serializers.load_npz(path, optimizer)
        optimizer = copy.deepcopy(optimizer)
        model = optimizer.target
    if step == 2 and len(sys.argv) > 4:
        model.to_cpu()
print(*losses)
np.savez(path, losses=losses, weights=np.concatenate([p.data.ravel() for p in model.params()]))
"""


def train(path, *arguments, **environment):
    run = python(TRAINING, *arguments[:2], path, *arguments[2:], **environment)
    assert (run.returncode, run.stderr) == (0, "")
    with np.load(path) as file:
        return dict(file)


@pytest.mark.parametrize("optimizer", ["MomentumSGD", "NesterovAG"])
def test_a_script_trains_as_on_the_cpu_while_it_reads_and_writes_arrays(opencl, optimizer, tmp_path):
    got, want = (train(tmp_path / "x.npz", gpu, optimizer, "meddle", **opencl) for gpu in (0, -1))
    assert not np.array_equal(got["weights"], want["weights"])  # other kernels round otherwise
    for name in want:
        np.testing.assert_allclose(got[name], want[name], rtol=1e-4, atol=1e-5)


@pytest.mark.skipif(not DOUBLE.exists(), reason="the double of CUDA's driver has not been built")
def test_weights_activations_and_state_stay_on_the_device(tmp_path):
    """The double refuses a download of 4000 bytes or more, which any of the last layer's would be."""
    cuda = {
        "HARDY_DEVICE": "cuda",
        "HARDY_CUDNN": "0",
        "LD_LIBRARY_PATH": str(DOUBLE),
        "HARDY_DOUBLE": "refuse=4000",
    }
    run = python(TRAINING, 0, "MomentumSGD", tmp_path / "x.npz", **cuda)
    want = train(tmp_path / "x.npz", -1, "MomentumSGD")["losses"]
    np.testing.assert_allclose(np.array(run.stdout.split(), float), want, rtol=1e-4, atol=1e-6)
    assert "failed to copy from the GPU" in run.stderr  # at last it asks for the weights


PRODUCTS = """
import numpy as np
from hardy import cupy
a, b = (cupy.random.standard_normal(shape).astype("f") for shape in [(100, 130), (130, 110)])
assert np.allclose(a[:2] @ b, a[:2].get() @ b.get()) and a.astype("d").dot(b).dtype == "d"
print("small")
for got in a @ b, a.dot(b), cupy.dot(a, b), cupy.matmul(a[None], b)[0], (b.T @ a.T).T:
    assert isinstance(got, cupy.ndarray) and np.allclose(got, a.get().astype("d") @ b.get(), atol=1e-4)
"""


def test_cupys_large_products_are_right(opencl):
    run = python(PRODUCTS, **opencl)
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.skipif(not DOUBLE.exists(), reason="the double of CUDA's driver has not been built")
def test_only_cupys_large_products_come_from_the_device():
    run = python(PRODUCTS, HARDY_DEVICE="cuda", LD_LIBRARY_PATH=str(DOUBLE), HARDY_DOUBLE="refuse=4000")
    assert run.stdout == "small\n" and "failed to copy from the GPU" in run.stderr


def test_what_the_gpu_cannot_do_is_said(opencl):
    script = """
import numpy as np, hardy
x = hardy.Variable(hardy.cuda.to_gpu(np.float64([1, 1e-12])))
assert [float((x[0] + x[1] + 0.0).data) for _ in range(2)] == [1 + 1e-12] * 2
hardy.functions.embed_id(hardy.cupy.array([7], "i"), hardy.cupy.ones((3, 2), "f"))
"""
    errors = python(script, **opencl).stderr
    assert errors.count("Add on float64 has no kernel for opencl, so it runs on the CPU") == 1
    assert "index 7 is outside an axis of size 3" in errors.splitlines()[-1]


def test_a_named_device_that_is_missing_is_an_error_and_any_other_is_the_cpu(tmp_path):
    script = "import hardy; print(hardy.cuda.available); hardy.cuda.get_device(0).use()"
    named = python(script, HARDY_DEVICE="opencl", OCL_ICD_VENDORS=str(tmp_path))
    assert named.returncode == 1 and "device 'opencl'" in named.stderr
    run = python(script, HARDY_DEVICE="cpu")
    assert (run.returncode, run.stdout, run.stderr.count("run on the CPU")) == (0, "False\n", 1)


@pytest.mark.parametrize("name", NAMES if IS_FULL else ["gan"])
def test_chainers_programs_give_its_results_with_every_call_on_the_device(opencl, name, tmp_path):
    script = """
import sys, hardy.caffe, hardy.__main__
hardy.caffe.set_mode_gpu()
sys.exit(hardy.__main__.main(sys.argv[1:]))
"""
    run = python(script, FOLDER / f"{name}.py", tmp_path / "got.npz", "0", **opencl)
    assert run.returncode == 0 and "will run on the CPU" not in run.stderr, run.stderr
    assert_it_gave_chainers_results(name, tmp_path / "got.npz")
