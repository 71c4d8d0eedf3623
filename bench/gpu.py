"""Builds Hardy's engine, runs its self-test, and times networks beside PyTorch on the same GPU, in ten minutes.

The build needs a C compiler and CMake, and no library or network. The timings need PyTorch, torchvision and
onnx in this Python. Both sides compute in float32 with TF32 off, take each step's input from the host, and
bring the result back. PyTorch picks its algorithms by timing them, and gets the better of its two layouts.
"""

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import timing

ROOT = Path(__file__).resolve().parent.parent
STARTED = time.monotonic()
IMAGES, VOLUMES = (32, 3, 224, 224), (2, 1, 64, 64, 64)
# A network, its input, and whether it trains. The most telling come first, in case the time runs out.
SUITE = [
    ("resnet18", IMAGES, True),
    ("vnet", VOLUMES, True),
    ("resnet50", IMAGES, False),
    ("fashion", (64, 1, 28, 28), True),
    ("mlp", (100, 784), True),
    ("mobilenet_v2", IMAGES, False),
    ("vnet", VOLUMES, False),
    ("vgg16", IMAGES, False),
]
Row = tuple[str, tuple[int, ...], bool]


def build(folder: Path) -> Path:
    quiet = subprocess.DEVNULL
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, "-DHARDY_ENGINE_ONLY=ON"], check=True, stdout=quiet)
    subprocess.run(["cmake", "--build", folder, "--parallel", str(os.cpu_count())], check=True, stdout=quiet)
    return folder / "gpu_engine"


def describe_pytorch() -> tuple[str, str, str]:
    """Its device, a line about it, and the path of its cuDNN, so that Hardy can be given the same one."""
    import torch

    if not torch.cuda.is_available():
        return "cpu", f"PyTorch {torch.__version__} sees no GPU, so its times are the CPU's", ""
    version = torch.backends.cudnn.version()
    mapped = [line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
    cudnn = next((path for path in mapped if Path(path).name.startswith("libcudnn.so")), "")
    return "cuda", f"PyTorch {torch.__version__} with cuDNN {version} on {torch.cuda.get_device_name()}", cudnn


def time_pytorch(row: Row, device: str, seconds: float, folder: Path) -> tuple[Path, float]:
    """Leaves the input and the result in the folder. Gives the exported model and a step's milliseconds."""
    import peers
    import torch

    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    work, times = peers.Work(*row), []
    model = work.onnx(folder)
    work.sample().tofile(folder / "input")
    for channels_last in [False, True] if len(work.shape) > 3 else [False]:
        step = peers.pytorch_step(work, torch.get_num_threads(), channels_last=channels_last, device=device)
        step().astype("float32").tofile(folder / "wanted")
        times.append(1000 * timing.median_seconds(step, seconds))
    return model, min(times)


def time_hardy(command: list[object], settings: dict[str, str], folder: Path) -> float:
    import numpy as np

    words = [str(word) for word in command]
    ms, *fallbacks = subprocess.check_output(words, env=os.environ | settings, text=True, timeout=120).split()
    got, wanted = (np.fromfile(folder / name, np.float32) for name in ("got", "wanted"))
    # A fast wrong answer is no result. A loss is the mean of outputs that mostly cancel.
    if not np.abs(got - wanted).max() <= 1e-3 * max(np.abs(wanted).max(), 0.01 if got.size == 1 else 0):
        raise ValueError(f"Hardy and PyTorch disagree, with {settings}")
    if fallbacks:
        raise ValueError(f"{', '.join(fallbacks)} ran on the CPU")
    return float(ms)


def measure(options: argparse.Namespace, engine: Path, row: Row, device: str, cudnn: str) -> list[float]:
    """Milliseconds in PyTorch, in Hardy's own kernels, and in Hardy with cuDNN if there is one."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, theirs = timing.in_fresh_process(time_pytorch, row, device, options.seconds, folder)
        command = [
            engine,
            "train" if row[2] else "run",
            model,
            folder / "input",
            folder / "got",
            options.seconds,
        ]
        libraries = ["0", cudnn] if cudnn else ["0"]
        return [theirs, *(time_hardy(command, {"HARDY_CUDNN": library}, folder) for library in libraries)]


def compare(options: argparse.Namespace, engine: Path, device: str, cudnn: str) -> bool:
    print("\n| Work | Input | PyTorch, ms | Hardy, ms | Ratio | With cuDNN, ms | Ratio |\n" + "|---" * 7 + "|")
    ratios, passed = [], True
    for row in (row for row in SUITE if not options.networks or row[0] in options.networks):
        title = f"| {'train' if row[2] else 'run'} {row[0]} | {'x'.join(map(str, row[1]))} |"
        if time.monotonic() - STARTED > 60 * (options.minutes - 1.5):
            print(title, "left out for lack of time |")
            continue
        try:
            theirs, *ours = measure(options, engine, row, device, cudnn)
        except (subprocess.SubprocessError, RuntimeError, ValueError) as failure:
            print(title, f"FAILED: {failure} |")
            passed = False
            continue
        ratios.append([theirs / ms for ms in ours])
        print(title, f"{theirs:.2f} |", *(f"{ms:.2f} | {theirs / ms:.2f} |" for ms in ours))
    means = [f"{statistics.geometric_mean(column):.2f}" for column in zip(*ratios, strict=True)]
    print(f"\nGeometric mean of the ratios: {', and with cuDNN '.join(means)}")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "opencl"], default="cuda")
    parser.add_argument("--build", type=Path, default=ROOT / "build-engine", help="the folder to build in")
    parser.add_argument("--quick", action="store_true", help="give the self-test small layers alone")
    parser.add_argument("--seconds", type=float, default=1, help="of timing, in each measurement")
    parser.add_argument("--minutes", type=float, default=10, help="after which it is to have ended")
    parser.add_argument("networks", nargs="*", help=f"only these of {', '.join(sorted({r[0] for r in SUITE}))}")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    os.environ["HARDY_DEVICE"] = options.device
    engine = build(options.build.resolve())
    missing = [name for name in ("torch", "torchvision", "onnx") if not importlib.util.find_spec(name)]
    device, line, cudnn = ("", "", "") if missing else timing.in_fresh_process(describe_pytorch)
    cudnn = os.environ.setdefault("HARDY_CUDNN", cudnn) if options.device == "cuda" else ""
    if subprocess.run([engine, "self-test", *["quick"] * options.quick], check=False).returncode != 0:
        return 1
    print("\nThe self-test has passed.")
    if missing:
        print(f"No networks are timed: this Python lacks {', '.join(missing)}.")
        return 0
    print(line)
    return 0 if compare(options, engine, device, "" if cudnn == "0" else cudnn) else 1


if __name__ == "__main__":
    sys.exit(main())
