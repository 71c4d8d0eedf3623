"""The doctor on made-up machines, whose vendors' libraries are copies of tests/doctor/fake_vendor.c."""

import json
import os
import random
import re
import shutil
import struct
import subprocess
from pathlib import Path
from typing import Any

import pytest
from conftest import PROGRAM, ROOT, hardy, refusal, report

CC = shutil.which("cc") or "cc"
ORIGINAL_PATH = os.environ["PATH"]
CUDNN_9_PARTS = ["graph", "ops", "cnn", "adv", "heuristic", "engines_precompiled", "engines_runtime_compiled"]


def compile_shared(output: Path, source: str, *options: object) -> Path:
    output.parent.mkdir(parents=True, exist_ok=True)
    command = [CC, "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", str(output), "-x", "c", "-", "-x", "none"]
    subprocess.run(
        [*command, *map(str, options)], input=source, text=True, check=True, env={"PATH": ORIGINAL_PATH}
    )
    return output


@pytest.fixture(scope="module")
def vendor(tmp_path_factory: pytest.TempPathFactory) -> Path:
    source = (ROOT / "tests" / "doctor" / "fake_vendor.c").read_text()
    return compile_shared(tmp_path_factory.mktemp("vendor") / "fake.so", source, "-ldl")


class Machine:
    def __init__(self, root: Path, vendor: Path, monkeypatch: pytest.MonkeyPatch) -> None:
        self.root, self.vendor, self.monkeypatch = root, vendor, monkeypatch

    def set(self, name: str, *folders: str) -> None:
        self.monkeypatch.setenv(name, ":".join(str(self.root / folder) for folder in folders))

    def write(self, name: str, text: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def program(self, name: str, output: str) -> None:
        self.write(name, f"#!/bin/sh\necho '{output}'\n").chmod(0o755)

    def library(self, name: str, *links: str, **settings: int) -> Path:
        path = self.write(name, "")
        shutil.copy(self.vendor, path)
        path.with_name(f".{path.name}").write_text(
            "".join(f"{key}={value}\n" for key, value in settings.items())
        )
        for link in links:
            path.with_name(link).symlink_to(path.name)
        return path

    def driver(self, module: str = "550.90.07", **settings: int) -> None:
        self.write(
            "proc/driver/nvidia/version", f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {module}  Fri\n"
        )
        self.library(
            "usr/lib/libcuda.so.550.90.07",
            "libcuda.so.1",
            **{"version": 12040, "count": 1, "arch": 86, **settings},
        )

    def toolkit(self, major: int, minor: int) -> str:
        prefix, number = f"usr/local/cuda-{major}.{minor}", major * 1000 + minor * 10
        self.write(f"{prefix}/include/cuda_runtime_api.h", f"#define CUDART_VERSION  {number}\n")
        self.library(f"{prefix}/lib64/libcudart.so.{major}", "libcudart.so", version=number)
        self.program(
            f"{prefix}/bin/nvcc", f"Cuda compilation tools, release {major}.{minor}, V{major}.{minor}.1"
        )
        return prefix

    def cudnn_9(self, prefix: str, minor: int, **settings: int) -> None:
        self.write(f"{prefix}/include/cudnn.h", '#include "cudnn_version.h"\n')
        self.write(f"{prefix}/include/cudnn_version.h", f"#define CUDNN_MAJOR 9\n#define CUDNN_MINOR {minor}\n")
        self.library(f"{prefix}/lib/libcudnn.so.9", version=90002 + 100 * minor, **settings)
        for part in CUDNN_9_PARTS:
            self.library(f"{prefix}/lib/libcudnn_{part}.so.9")

    def cache(self, *paths: str) -> None:
        strings, entries = b"", b""
        for path in paths:
            entries += struct.pack("=iIIIQ", 0x303, 0, 48 + 24 * len(paths) + len(strings), 0, 0)
            strings += path.encode() + b"\0"
        header = b"glibc-ld.so.cache1.1" + struct.pack("=II20x", len(paths), len(strings))
        self.write("etc/ld.so.cache", "").write_bytes(header + entries + strings)


@pytest.fixture
def machine(tmp_path: Path, vendor: Path, monkeypatch: pytest.MonkeyPatch) -> Machine:
    made = Machine(tmp_path.resolve() / "root [1]", vendor, monkeypatch)
    for name in list(os.environ):
        if re.match("CUDA|CUDNN|CONDA|NVCC|VIRTUAL_ENV|PYTHONPATH|LD_LIBRARY_PATH", name):
            monkeypatch.delenv(name)
    made.set("HARDY_DOCTOR_ROOT", "")
    made.set("HOME", "home")
    made.set("PATH", "usr/bin")
    made.program("usr/bin/gcc", "#define __GNUC__ 11\n#define __GNUC_MINOR__ 4")
    return made


def parts(result: Any, kind: str) -> list[Any]:
    return [part for part in result["components"] if part["kind"] == kind]


def only_finding(cause: str, *arguments: object) -> str:
    findings = report("doctor", *arguments)["findings"]
    assert [finding["cause"] for finding in findings] == [cause], findings
    return " ".join(findings[0][key] for key in ["evidence", "meaning", "fix"])


@pytest.mark.usefixtures("machine")
def test_a_machine_without_a_gpu_has_no_problem() -> None:
    result = report("doctor")
    assert result["findings"] == []
    assert "computes on the CPU" in result["verdict"]
    assert "kernels" in parts(result, "cpu")[0]["note"]
    assert not any(parts(result, kind)[0]["found"] for kind in ["driver", "toolkit", "cudnn", "opencl"])
    assert "PNG images" in [part["name"] for part in parts(result, "feature")]
    assert "no GPU-stack problem found" in hardy("doctor").stdout


def test_a_sound_machine_is_listed_and_left_unchanged(machine: Machine) -> None:
    machine.driver(count=2)
    prefix = machine.toolkit(12, 4)
    machine.set("PATH", f"{prefix}/bin", "usr/bin")
    machine.set("CUDA_HOME", prefix)
    machine.cache(f"/{prefix}/lib64/libcudart.so.12")
    machine.cudnn_9("env/lib/python3.11/site-packages/nvidia/cudnn", 1, cuda=12040)
    machine.set("VIRTUAL_ENV", "env")
    machine.write("home/miniconda3/envs/old/conda-meta/history", "")
    machine.library("home/miniconda3/envs/old/lib/libcudnn.so.7.6.5", "libcudnn.so.7", version=7605)
    machine.library("usr/lib/libOpenCL.so.1")
    before = sorted(machine.root.rglob("*"))
    result = report("doctor")
    assert sorted(machine.root.rglob("*")) == before
    assert result["findings"] == []
    assert [(part["version"], part["note"]) for part in parts(result, "driver")] == [
        ("550.90.07", "for CUDA up to 12.4")
    ]
    assert [part["note"] for part in parts(result, "gpu")] == [
        f"compute capability 8.6, {size}.0 GiB" for size in (8, 16)
    ]
    assert [(part["version"], part["chosen"]) for part in parts(result, "toolkit")] == [("12.4", True)]
    assert [(part["version"], part["note"].split(",")[0]) for part in parts(result, "cudnn")] == [
        ("9.1.2", "pip"),
        ("7.6.5", "conda"),
    ]
    assert [(part["name"], part["version"]) for part in parts(result, "compiler")] == [
        ("nvcc", "12.4"),
        ("GCC", "11.4"),
    ]
    assert [part["note"] for part in parts(result, "opencl")] == ["a GPU, 1.0 GiB, no doubles"]


def test_a_header_that_differs_from_its_library(machine: Machine) -> None:
    machine.write("usr/include/cudnn.h", "#define CUDNN_MAJOR      5\n#define CUDNN_MINOR      1\n")
    machine.library("usr/lib/libcudnn.so.7.6.5", "libcudnn.so.7", "libcudnn.so", version=7605)
    assert re.search(r"cudnn\.h is cuDNN 5\.1, and .* is 7\.6", only_finding("cudnn-mismatch"))
    machine.library("usr/lib/libcudnn.so.5.1.10", "libcudnn.so.5", version=5110)
    only_finding("cudnn-mismatch")
    (machine.root / "usr/lib/libcudnn.so").unlink()
    assert report("doctor")["findings"] == []
    machine.write(f"{machine.toolkit(12, 4)}/include/cuda_runtime_api.h", "#define CUDART_VERSION 11080\n")
    assert "is CUDA 11.8" in only_finding("toolkit-mismatch")


def test_two_toolkits_on_the_paths(machine: Machine) -> None:
    old, new, newer = machine.toolkit(11, 8), machine.toolkit(12, 1), machine.toolkit(12, 4)
    machine.set("PATH", f"{old}/bin", f"{new}/bin")
    assert re.search(r"\(CUDA 11\.8\), and then .* \(CUDA 12\.1\)", only_finding("toolkit-mismatch"))
    machine.set("PATH", f"{newer}/bin")
    assert report("doctor")["findings"] == []
    machine.set("LD_LIBRARY_PATH", f"{old}/lib64")
    assert "LD_LIBRARY_PATH leads to" in only_finding("toolkit-mismatch")
    machine.set("LD_LIBRARY_PATH", f"{new}/lib64", f"{newer}/lib64")
    assert "(12.1) by LD_LIBRARY_PATH" in only_finding("toolkit-mismatch")
    assert [part["version"] for part in parts(report("doctor"), "toolkit") if part["chosen"]] == ["12.1"]
    machine.set("LD_LIBRARY_PATH", f"{newer}/lib64")
    machine.set("CUDA_HOME", old)
    assert "CUDA_HOME is" in only_finding("toolkit-mismatch")
    machine.set("CUDA_HOME", "nowhere")
    only_finding("toolkit-missing")


def test_a_missing_part_of_cudnn(machine: Machine) -> None:
    machine.cudnn_9("usr", 1)
    assert report("doctor")["findings"] == []
    (machine.root / "usr/lib/libcudnn_cnn.so.9").unlink()
    assert "lacks libcudnn_cnn.so.9 " in only_finding("library-missing")


def test_an_older_cudnn_that_hides_the_one_from_pip(machine: Machine) -> None:
    machine.cudnn_9("usr", 1)
    machine.cudnn_9("env/lib/python3.12/site-packages/nvidia/cudnn", 8)
    machine.set("VIRTUAL_ENV", "env")
    assert report("doctor")["findings"] == []
    machine.set("LD_LIBRARY_PATH", "usr/lib")
    assert "site-packages/nvidia/cudnn/lib first" in only_finding("cudnn-mismatch")


@pytest.mark.parametrize(
    ("settings", "cause", "words"),
    [
        ({"status": 34}, "driver-missing", "stub"),
        ({"status": 100}, "no-device", "error 100"),
        ({"status": 803}, "driver-mismatch", "refuses"),
        (
            {"status": 100, "module": "535.54.03"},
            "driver-mismatch",
            "module is 535.54.03, and the library is 550.90.07",
        ),
        ({"status": 999}, "library-broken", "error 999"),
        ({"version": 11080}, "driver-too-old", "525.60.13"),
        ({"arch": 120}, "toolkit-too-old", "CUDA 12.8 or later"),
        ({"arch": 35}, "arch-dropped", "CUDA 11.8 or earlier"),
        ({"crash": 1}, "library-broken", "signal 11"),
        ({"abort": 1}, "library-broken", "\\x1b[2Jgiving up"),
        ({"exit": 1}, "library-broken", "status 0"),
    ],
)
def test_faults_of_the_driver(machine: Machine, settings: dict[str, Any], cause: str, words: str) -> None:
    machine.driver(**settings)
    machine.set("PATH", f"{machine.toolkit(12, 4)}/bin")
    assert words in only_finding(cause)


def test_libraries_that_hang_or_are_not_libraries(machine: Machine) -> None:
    machine.library("usr/lib/libOpenCL.so.1", hang=1)
    assert "within 0.2 seconds" in only_finding("library-broken", "--probe-seconds", 0.2)
    machine.library("usr/lib/libOpenCL.so.1", status=-1001)
    machine.write("usr/lib/libcudnn.so.7", "not a library")
    assert "libcudnn.so.7" in only_finding("library-broken")


def test_a_card_without_a_driver(machine: Machine) -> None:
    machine.write("sys/bus/pci/devices/0000:01:00.0/vendor", "0x10de\n")
    machine.write("sys/bus/pci/devices/0000:01:00.0/class", "0x030000\n")
    assert "0000:01:00.0" in only_finding("driver-missing")


def test_a_gpu_too_old_for_cudnn(machine: Machine) -> None:
    machine.driver(arch=37)
    machine.cudnn_9("usr", 1)
    assert "needs 5.0" in only_finding("gpu-too-old")


def test_a_host_compiler_that_is_too_new(machine: Machine) -> None:
    prefix = machine.toolkit(11, 2)
    machine.set("PATH", f"{prefix}/bin", "usr/bin")
    assert "up to 10" in only_finding("compiler-too-new")
    machine.write(f"{prefix}/include/crt/host_config.h", "#error unsupported GNU version! gcc later than 11\n")
    assert report("doctor")["findings"] == []


def test_a_missing_prober_is_said_and_nothing_is_blamed(machine: Machine) -> None:
    machine.driver()
    machine.set("HARDY_PROBE", "absent")
    result = report("doctor")
    assert result["findings"] == []
    assert "not examined" in parts(result, "driver")[0]["note"]


def versioned(path: Path, version: str, *names: str) -> Path:
    script = Path("versions.map")
    script.write_text(f"{version} {{ global: *; }};")
    source = "".join(f"void {name}(void) {{}}\n" for name in names)
    return compile_shared(path, source, f"-Wl,-soname,{path.name}", f"-Wl,--version-script={script}")


def user_of(path: Path, library: Path, name: str, *options: object) -> Path:
    """Loading it would leave a file behind."""
    source = f"#include <stdio.h>\nvoid {name}(void);\n"
    source += f'__attribute__((constructor)) void start(void) {{ fopen("loaded", "w"); {name}(); }}'
    return compile_shared(path, source, library, f"-Wl,-soname,{path.name}", *options)


@pytest.fixture
def elf(machine: Machine) -> Machine:
    if not next(part["found"] for part in parts(report("doctor"), "feature") if "binaries" in part["name"]):
        assert "libelf-dev" in refusal("doctor", "--binary", PROGRAM)
        pytest.skip("built without libelf")
    return machine


def test_a_binary_that_needs_cudnn_5_where_only_7_is_installed(elf: Machine) -> None:
    five = versioned(Path("elsewhere/libcudnn.so.5"), "libcudnn.so.5", "cudnnCreate")
    binary = user_of(Path("libnet.so"), five, "cudnnCreate")
    elf.library("usr/lib/libcudnn.so.7.6.5", "libcudnn.so.7")
    assert re.search(
        r"needs libcudnn\.so\.5 Only other .*/libcudnn\.so\.7\. Install cuDNN 5",
        only_finding("library-missing", "--binary", binary),
    )
    (elf.root / "opt/cuda/lib64").mkdir(parents=True)
    shutil.copy(five, elf.root / "opt/cuda/lib64")
    assert "opt/cuda/lib64 to LD_LIBRARY_PATH" in only_finding("library-missing", "--binary", binary)
    elf.set("LD_LIBRARY_PATH", "opt/cuda/lib64")
    result = report("doctor", "--binary", binary)
    assert result["findings"] == []
    assert [(part["name"], part["version"], part["path"]) for part in parts(result, "symbol")] == [
        ("cudnnCreate", "libcudnn.so.5", str(elf.root / "opt/cuda/lib64/libcudnn.so.5"))
    ]
    assert not Path("loaded").exists()


def test_one_release_under_the_name_of_another(elf: Machine) -> None:
    five = versioned(Path("elsewhere/libcudnn.so.5"), "libcudnn.so.5", "cudnnCreate")
    seven = versioned(elf.root / "usr/lib/libcudnn.so.7", "libcudnn.so.7", "cudnnCreate")
    seven.with_name(five.name).symlink_to(seven)
    binary = user_of(Path("libnet.so"), five, "cudnnCreate")
    assert "under another version" in only_finding("cudnn-mismatch", "--binary", binary)


def test_needs_are_followed_in_the_order_of_the_loader(elf: Machine) -> None:
    new = versioned(Path("app/lib/libcudart.so.11.0"), "libcudart.so.11.0", "cudaMallocAsync")
    versioned(elf.root / "old/libcudart.so.11.0", "libcudart.so.11.0", "cudaMalloc")
    middle = user_of(Path("app/lib/libmiddle.so"), new, "cudaMallocAsync")
    old_style = user_of(
        Path("app/a.so"),
        middle,
        "start_up",
        "-Wl,--no-as-needed",
        middle,
        "-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib",
    )
    new_style = user_of(Path("app/b.so"), new, "cudaMallocAsync", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/lib")
    assert report("doctor", "--binary", new_style)["findings"] == []
    elf.set("LD_LIBRARY_PATH", "old")
    assert "came in CUDA 11.2" in only_finding("toolkit-mismatch", "--binary", new_style)
    found = [
        part["note"] for part in parts(report("doctor", "--binary", old_style), "library") if part["found"]
    ]
    assert found == ["for libmiddle.so, by RPATH"]


def test_damaged_binaries_are_refused_or_read(elf: Machine) -> None:
    library = versioned(elf.root / "usr/lib/libcudnn.so.7", "libcudnn.so.7", "cudnnCreate")
    whole = user_of(Path("libnet.so"), library, "cudnnCreate").read_bytes()
    assert "not an ELF file" in refusal("doctor", "--binary", "net.json")
    assert "not an ELF file" in refusal("doctor", "--binary", ".")
    Path("bad.so").write_bytes(whole[: len(whole) // 2])
    assert "bad.so: it is cut short" in refusal("doctor", "--binary", "bad.so")
    draw = random.Random(1)
    for _ in range(20):
        damaged = bytearray(whole)
        for _ in range(30):
            damaged[draw.choice([1, -1]) * draw.randrange(16, 1800)] = draw.randrange(256)
        Path("bad.so").write_bytes(damaged)
        done = subprocess.run(
            [PROGRAM, "doctor", "--binary", "bad.so"], capture_output=True, timeout=60, check=False
        )
        assert done.returncode == 0 or (done.returncode == 1 and b"bad.so" in done.stderr)


def test_a_log_from_a_file_or_a_pipe() -> None:
    log = "PROTOC src/caffe/proto/caffe.proto\n\x1b[2J\a/usr/bin/ld: cannot find -lcudnn\n"
    Path("make.log").write_text(log)
    result = report("doctor", "--log", "make.log")
    assert [(finding["cause"], finding["line"]) for finding in result["findings"]] == [("library-missing", 2)]
    assert result["framework"] == "Caffe"
    piped = subprocess.run(
        [PROGRAM, "doctor", "--log", "-", "--json"], input=log, text=True, capture_output=True, check=True
    )
    assert json.loads(piped.stdout) == result
    text = hardy("doctor", "--log", "make.log").stdout
    assert "\\x07/usr/bin/ld: cannot find -lcudnn" in text
    assert "hardy train -solver" in text
    assert "no GPU-stack problem found" in hardy("doctor", "--log", "net.json").stdout
    assert "absent.log" in refusal("doctor", "--log", "absent.log")
    assert "not both" in refusal("doctor", "--log", "a", "--binary", "b", status=2)


@pytest.mark.parametrize(
    ("line", "framework"),
    [
        ("I0101 net.cpp:12] Top shape: 1 2", "Caffe"),
        ('File "/work/VNet/VNet.py"', "V-Net"),
        ("mxnet.base.MXNetError: failed", "MXNet"),
        ("cd SNIPER-mxnet/mshadow", "SNIPER"),
        ('File "C:\\env\\chainer\\link.py"', "Chainer"),
        ("at cortex.nn.execute", "Cortex"),
        ("import neurokernel", "Neurokernel"),
    ],
)
def test_each_framework_is_offered_commands_that_exist(line: str, framework: str) -> None:
    Path("log").write_text(line)
    result = report("doctor", "--log", "log")
    assert result["framework"] == framework
    assert result["alternative"].startswith("Hardy can ")
    for command, rest in re.findall(r"[:;] hardy ([a-z]+(?: [a-z]+\b)?) ([^;]*)", result["alternative"]):
        text = hardy(*command.split(), "--help").stdout
        assert all(f"  {flag} " in text for flag in re.findall(r"--[a-z-]+", rest))


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs /proc")
def test_memory_does_not_grow_with_a_line() -> None:
    def peak_kilobytes() -> int:
        return int(Path(f"/proc/{doctor.pid}/status").read_text().split("VmHWM:")[1].split()[0])

    with subprocess.Popen(
        [PROGRAM, "doctor", "--log", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as doctor:
        assert doctor.stdin
        doctor.stdin.write(b"0123456789" * 100_000)
        early = peak_kilobytes()
        doctor.stdin.write(b"0123456789" * 2_000_000)
        assert peak_kilobytes() < early + 2000
        assert b"out-of-memory" in doctor.communicate(b" CUDA out of memory")[0]
