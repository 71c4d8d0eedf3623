"""The CUDA host code and the embedded PTX, under the doubles of NVIDIA's libraries in tests/gpu/doubles."""

import json
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from conftest import PROGRAM, hardy, network, refusal, report

DOUBLES = PROGRAM.parent / "tests" / "doubles"
Inject = Callable[..., None]
TRAIN = [
    "train",
    "cnn.json",
    "--data",
    "data.npz",
    "--steps",
    6,
    "--batch",
    6,
    "--optimizer",
    "sgd",
    "--lr",
    0.1,
]
RUN = ["bench", "cnn.json", "--runs", 1, "--json"]


@pytest.fixture(autouse=True)
def inject(monkeypatch: pytest.MonkeyPatch) -> Inject:
    """Puts the driver's double first on the library path, and gives the function that sets its faults."""
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{DOUBLES / 'cuda'}:{DOUBLES / 'cudnn'}")
    monkeypatch.setenv("HARDY_CUDNN", "0")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(Path("no-drivers").resolve()))
    monkeypatch.delenv("HARDY_DEVICE", raising=False)
    Path("no-drivers").mkdir()
    conv = {"type": "conv", "channels": 4, "kernel": 3, "pad": 1}
    pool = {"type": "max_pool", "kernel": 2}
    network(
        "cnn.json", [1, 6, 6], conv, "batch_norm", "relu", pool, conv, "relu", {"type": "linear", "units": 3}
    )

    def set_faults(faults: str, *, cudnn: bool = False) -> None:
        monkeypatch.setenv("HARDY_DOUBLE", faults)
        if cudnn:
            monkeypatch.delenv("HARDY_CUDNN")

    return set_faults


def train(device: str, *options: object) -> tuple[dict[str, np.ndarray], list[str]]:
    """The weights after a few steps, and the lines of standard error."""
    done = hardy(*TRAIN, "--device", device, "--save", "weights.npz", "--quiet", "--json", *options)
    result = json.loads(done.stdout)
    assert (result["device"], result["cpu_fallbacks"]) == (device, [])
    with np.load("weights.npz") as weights:
        return dict(weights), done.stderr.splitlines()


def assert_as_on_the_cpu(weights: dict[str, np.ndarray]) -> None:
    wanted, start = train("cpu")[0], train("cpu", "--lr", 1e-30)[0]
    assert weights.keys() == wanted.keys()
    assert sum(np.abs(wanted[name] - start[name]).max() > 1e-3 for name in wanted) >= 6
    for name in wanted:
        np.testing.assert_allclose(weights[name], wanted[name], atol=1e-5, err_msg=name)


@pytest.mark.parametrize("pooled", ["0", "1"])
def test_a_network_trains_as_on_the_cpu(pooled: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HARDY_GPU_POOL", pooled)
    weights, warnings = train("cuda")
    assert warnings == []
    assert_as_on_the_cpu(weights)


def test_a_sound_gpu_is_taken_in_silence() -> None:
    done = hardy(*RUN)
    assert (json.loads(done.stdout)["device"], done.stderr) == ("cuda", "")


def assert_passed_over(words: str) -> None:
    done = hardy(*RUN)
    assert json.loads(done.stdout)["device"] == "cpu"
    (line,) = done.stderr.splitlines()
    assert "using the CPU" in line
    assert words in line
    assert words in refusal(*RUN, "--device", "cuda")
    assert hardy(*RUN, "--device", "cpu").stderr == ""


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        ("init=100", "sees no GPU"),
        ("devices=0", "sees no GPU"),
        ("init=34", "the toolkit's stub"),
        ("init=803", "does not match NVIDIA's kernel module"),
        ("init=999", "error 999"),
        ("driver=10020", "too old: it is for CUDA 10.2"),
        ("arch=35", "its compute capability is 3.5"),
        ("jit=218", "cannot compile it: ptxas fatal"),
        ("jit=221", "lacks its PTX compiler"),
        ("memory=100", "out of memory"),
        ("wrong", "gives wrong results"),
        ("crash", "crashed with signal 11"),
    ],
)
def test_a_faulty_driver_costs_one_line(faults: str, words: str, inject: Inject) -> None:
    inject(faults)
    assert_passed_over(words)


def test_a_library_that_is_no_driver_costs_one_line(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path.cwd()))
    Path("libcuda.so.1").write_text("cut short")
    assert_passed_over("libcuda.so.1 is broken")
    for stub in Path("/usr/local").glob("cuda/lib64/stubs/libcuda.so"):
        shutil.copy(stub, "libcuda.so.1")
        assert_passed_over("the toolkit's stub")


@pytest.mark.skipif(Path("/proc/driver/nvidia").exists(), reason="this machine has NVIDIA's driver")
def test_a_missing_gpu_is_mentioned_only_to_those_who_ask(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("LD_LIBRARY_PATH")
    assert hardy(*RUN).stderr == ""
    assert "there is no libcuda.so.1" in refusal(*RUN, "--device", "cuda")
    for pocl in Path("/etc/OpenCL/vendors").glob("pocl.icd"):
        shutil.copy(pocl, "no-drivers")
    done = hardy(*RUN, "--device", "auto")
    (line,) = done.stderr.splitlines()
    assert "using the CPU: there is no libcuda.so.1" in line
    assert json.loads(done.stdout)["device"] == "cpu"


def test_opencl_on_a_gpu_is_the_next_choice(inject: Inject, monkeypatch: pytest.MonkeyPatch) -> None:
    real = [*Path("/usr/lib").glob("*/libOpenCL.so.1")]
    if not real or not Path("/etc/OpenCL/vendors/pocl.icd").exists():
        pytest.skip("it needs PoCL")
    shutil.copy("/etc/OpenCL/vendors/pocl.icd", "no-drivers")
    monkeypatch.setenv("HARDY_REAL_OPENCL", str(real[0]))
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{DOUBLES / 'cuda'}:{DOUBLES / 'OpenCL'}")
    inject("init=803")
    done = hardy("bench", network("relu.json", [3], "relu"), "--runs", 1, "--json")
    (line,) = done.stderr.splitlines()
    assert re.search("using OpenCL on .*, not CUDA: libcuda.so.1 does not match", line)
    assert json.loads(done.stdout)["device"] == "opencl"


def test_commands_that_compute_nothing_leave_the_driver_alone(inject: Inject) -> None:
    inject("crash")
    assert hardy("info", "cnn.json").stderr == ""
    assert "warning" not in hardy("convert", "cnn.json", "cnn.onnx").stderr


@pytest.mark.parametrize("options", [[], ["--train"]])
def test_lack_of_memory_names_a_batch_that_fits(options: list[str], inject: Inject) -> None:
    inject(f"memory={3 << 20}")
    wide = network(
        "wide.json", [1, 16, 16], {"type": "linear", "units": 256}, "relu", {"type": "linear", "units": 2}
    )
    bench = ["bench", wide, "--device", "cuda", "--runs", 1, *options, "--batch"]
    message = refusal(*bench, 20000)
    found = re.search(r"out of memory on .*: [\d.]+ MiB more is needed, .* a batch of (\d+) would fit", message)
    assert found, message
    assert "out of memory" in refusal(*bench, 2 * int(found[1]))
    assert report(*bench, found[1])["device"] == "cuda"


@pytest.mark.parametrize("faults", ["cudnn=7605 arch=70", "cudnn=8907", "cudnn=91900"])
def test_cudnn_runs_all_three_passes(faults: str, inject: Inject) -> None:
    inject(f"{faults} cudnn-log", cudnn=True)
    weights, lines = train("cuda")
    assert set(lines) == {f"cuDNN computes {part} by algorithm 5" for part in "xyw"}
    assert_as_on_the_cpu(weights)


def test_cudnn_is_tried_on_the_gpu_of_this_rank(inject: Inject, monkeypatch: pytest.MonkeyPatch) -> None:
    inject("devices=2 reserved=0 cudnn-log", cudnn=True)
    monkeypatch.setenv("SLURM_LOCALID", "1")
    assert set(train("cuda")[1]) == {f"cuDNN computes {part} by algorithm 5" for part in "xyw"}


def test_a_trial_that_lacks_memory_is_told_once(inject: Inject) -> None:
    conv = {"type": "conv", "channels": 4, "kernel": 3}
    wide = network("wide.json", [4, 300, 300], conv, conv)
    inject("memory=2000000", cudnn=True)
    done = hardy("bench", wide, "--device", "cuda", status=1)
    assert done.stderr.count("too little memory to try cuDNN") == 1


def test_cudnn_keeps_to_algorithms_that_are_accurate_and_allowed(inject: Inject) -> None:
    inject("cudnn-log", cudnn=True)
    assert {line[-1] for line in train("cuda", "--direct-convolution")[1]} <= {"1", "2"}
    inject("cudnn-error=1000")
    weights, warnings = train("cuda")
    assert warnings == []
    assert_as_on_the_cpu(weights)


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        ("cudnn-aborts", "crashed with signal 6, saying: Unable to load any of"),
        ("cudnn-error=200000", "cuDNN 91900 gives wrong results"),
        ("cudnn-status=3000", "does not start: CUDNN_STATUS_NOT_SUPPORTED"),
        ("cudnn=6021", "is cuDNN 6, which is too old"),
    ],
)
def test_a_faulty_cudnn_costs_one_line(faults: str, words: str, inject: Inject) -> None:
    inject(faults, cudnn=True)
    weights, (line,) = train("cuda")
    assert "convolving without cuDNN" in line
    assert words in line
    assert_as_on_the_cpu(weights)


@pytest.mark.parametrize(
    ("library", "words"), [("./none.so", "No such file"), ("libm.so.6", "cudnnGetVersion")]
)
def test_a_library_that_is_no_cudnn_costs_one_line(
    library: str, words: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("HARDY_CUDNN", library)
    (line,) = hardy(*RUN, "--device", "cuda").stderr.splitlines()
    assert words in line


def test_the_self_test_reaches_every_kernel(inject: Inject) -> None:
    inject("", cudnn=True)
    done = hardy("doctor", "--self-test", "--quick", "--json")
    result = json.loads(done.stdout)
    assert (result["device"], result["passed"], done.stderr) == ("cuda", True, "")
    names = [kernel["name"] for kernel in result["kernels"]]
    assert {"multiply_128x128", "advance_cells", "compare_results"} <= set(names)
    assert all(kernel["cases"] > 0 and kernel["difference"] <= 1e-4 for kernel in result["kernels"])
    assert all(case["ms"] > 0 and case["cpu_ms"] > 0 for case in result["cases"])
    assert sum(case["name"].endswith("by cuDNN") for case in result["cases"]) == 12


def test_the_self_test_fails_on_wrong_results(inject: Inject) -> None:
    inject("wrong=100")
    done = hardy("doctor", "--self-test", "--quick", status=1)
    assert "FAILED: it differs from the CPU's result" in done.stdout
    assert "the self-test has failed" in done.stderr


def test_without_a_gpu_the_self_test_checks_the_cpu() -> None:
    result = report("doctor", "--self-test", "--device", "cpu")
    assert (result["device"], result["passed"], result["kernels"]) == ("cpu", True, [])


def test_nothing_links_to_a_vendor() -> None:
    for name in ["hardy", "hardy-probe", "libhardy.so"]:
        listing = subprocess.run(
            ["readelf", "-d", PROGRAM.with_name(name)], capture_output=True, text=True, check=True
        )
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", listing.stdout)
        assert "libc.so.6" in needed
        assert [library for library in needed if re.match(r"lib(cu(?!rl)|nv|nccl|OpenCL|pocl)", library)] == []
