"""Whole networks on OpenCL. With $HARDY_TEST_FULL they have their real widths, which is slow on a processor."""

import functools
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import PROGRAM, ROOT, hardy, network, report

IS_FULL = "HARDY_TEST_FULL" in os.environ
OPENCL = ("--device", "opencl")


@functools.cache
def has_opencl():
    command = [PROGRAM, "bench", "net.json", "--runs", "1", *OPENCL]
    return "device 'opencl'" not in subprocess.run(command, capture_output=True, text=True, check=False).stderr


@pytest.fixture(autouse=True)
def needs_opencl(scratch):
    if not (os.environ.get("HARDY_TEST_GPU") == "opencl" or has_opencl()):
        pytest.skip("there is no OpenCL driver")


def conv(channels, kernel, stride=1, kind="conv", **more):
    pad = 0 if kernel == stride else kernel // 2
    return {"type": kind, "channels": channels, "kernel": kernel, "stride": stride, "pad": pad, **more}


def resnet18():
    width = 64 if IS_FULL else 4
    layers = [conv(width, 7, 2), "batch_norm", "relu", {"type": "max_pool", "kernel": 3, "stride": 2, "pad": 1}]
    for block in range(8):
        channels, stride = width << block // 2, 2 if block in (2, 4, 6) else 1
        body = [conv(channels, 3, stride), "batch_norm", "relu", conv(channels, 3), "batch_norm"]
        shortcut = {"shortcut": [conv(channels, 1, 2), "batch_norm"]} if stride == 2 else {}
        layers += [{"type": "residual", "layers": body, **shortcut}, "relu"]
    layers += ["global_average_pool", {"type": "linear", "units": 3}]
    return network("model.json", [3, 48, 48], *layers), (6, 3, 48, 48), (6,), ()


def vnet():
    width, kernel, depths = (16, 5, (2, 3, 3, 3)) if IS_FULL else (2, 3, (2,))
    size = 16 if IS_FULL else 4

    def stage(channels, count, name):
        body = [layer for _ in range(count) for layer in (conv(channels, kernel), "prelu")][:-1]
        return [{"type": "residual", "layers": body}, {"type": "prelu", "id": name}]

    layers = [conv(width, kernel), {"type": "prelu", "id": "down0"}]
    for level, count in enumerate(depths, 1):
        layers += [conv(width << level, 2, 2), "prelu", *stage(width << level, count, f"down{level}")]
    for level, count in reversed(list(enumerate((1, *depths[:-1])))):
        layers += [conv(width << level, 2, 2, "conv_transpose"), {"type": "prelu", "id": f"up{level}"}]
        layers += [{"type": "concat", "parents": [f"up{level}", f"down{level}"]}]
        layers += stage(2 * width << level, count, f"joined{level}")
    model = network("model.json", [1, size, size, size], *layers, conv(3, 1))
    return model, (1, 1, size, size, size), (1, size, size, size), ("--loss", "dice_cross_entropy")


def fashion():
    return ROOT / "examples" / "fashion" / "net.json", (4, 1, 28, 28), (4,), ()


def weights_after(*arguments):
    result = report("train", *arguments, "--save", "weights.npz")
    assert result["cpu_fallbacks"] == []
    with np.load("weights.npz") as weights:
        return result, dict(weights)


def smoothed(model):
    text = re.sub('"p?relu"', '"softplus"', Path(model).read_text()).replace("max_pool", "average_pool")
    Path("smooth.json").write_text(text)
    return "smooth.json"


@pytest.mark.parametrize("is_smooth", [False, True])
@pytest.mark.parametrize("make", [resnet18, vnet, fashion])
def test_it_trains_as_on_the_cpu_with_no_operator_there(make, is_smooth):
    """Where rounding puts one unit on the other side of a kink, ResNet's step moves by a hundredth, also
    between two of the CPU's algorithms. So steps are compared closely on the same network without kinks."""
    model, samples, labels, options = make()
    model = smoothed(model) if is_smooth else model
    rng = np.random.default_rng(0)
    np.savez("few.npz", x_train=rng.normal(size=samples).astype(np.float32), y_train=rng.integers(0, 3, labels))
    common = [model, "--data", "few.npz", "--steps", 1, "--batch", samples[0], "--optimizer", "sgd", *options]
    _, start = weights_after(*common, "--lr", 1e-30, "--device", "cpu")
    on_cpu, wanted = weights_after(*common, "--lr", 0.1, "--device", "cpu")
    on_gpu, got = weights_after(*common, "--lr", 0.1, *OPENCL)
    assert (on_gpu["device"], on_gpu["loss"]) == ("opencl", pytest.approx(on_cpu["loss"], rel=1e-4))
    assert got.keys() == wanted.keys()
    errors, steps = (
        np.concatenate([(x[name] - wanted[name]).ravel() for name in wanted]) for x in (got, start)
    )
    assert np.linalg.norm(errors) < (1e-4 if is_smooth else 5e-2) * np.linalg.norm(steps)


def test_a_resumed_run_equals_an_unbroken_one():
    common = ["net.json", "--data", "data.npz", "--optimizer", "adam", "--schedule", "constant", *OPENCL]
    _, whole = weights_after(*common, "--steps", 7)
    _, part = weights_after(*common, "--steps", 3, "--checkpoint", "run.ckpt")
    _, resumed = weights_after(*common, "--steps", 7, "--resume", "run.ckpt")
    assert not any(np.array_equal(part[name], whole[name]) for name in whole)
    for name in whole:
        np.testing.assert_array_equal(resumed[name], whole[name], err_msg=name)


def test_what_it_saves_scores_the_same_on_both_devices():
    hardy("train", "net.json", "--data", "data.npz", "--save", "model.onnx", *OPENCL)
    on_gpu, on_cpu = (
        report("test", "model.onnx", "--data", "data.npz", "--device", d) for d in ("opencl", "cpu")
    )
    assert on_gpu["accuracy"] == on_cpu["accuracy"] > 0.9
    assert on_gpu["loss"] == pytest.approx(on_cpu["loss"], rel=1e-4)


def test_an_operator_without_a_kernel_runs_on_the_cpu_and_is_named():
    network("deep.json", [1, 3, 3, 3, 3], conv(2, 3), "relu", {"type": "linear", "units": 3})
    samples = np.random.default_rng(0).normal(size=(4, 1, 3, 3, 3, 3)).astype(np.float32)
    np.savez("deep.npz", x_train=samples, y_train=[0, 1, 2, 0])
    common = ["train", "deep.json", "--data", "deep.npz", "--steps", 3]
    on_gpu, on_cpu = report(*common, *OPENCL), report(*common, "--device", "cpu")
    assert on_gpu["cpu_fallbacks"] == ["Conv", "ConvWeightGrad"]
    assert on_gpu["loss"] == pytest.approx(on_cpu["loss"], rel=1e-4)
