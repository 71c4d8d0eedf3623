"""Times ResNet-18's training on two ranks of one thread beside one, and predicts it for more machines."""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SIDE, CLASSES = 224, 1000
# Bytes a second, and seconds for a message. They are assumed, not measured.
NETWORKS = {"1 Gbit/s": (1.2e8, 100e-6), "10 Gbit/s": (1.2e9, 30e-6), "100 Gbit/s": (1.2e10, 3e-6)}


class Step(NamedTuple):
    seconds: float
    waiting_seconds: float
    bytes: float
    messages: float


def convolution(channels: int, kernel: int, stride: int = 1) -> list[Any]:
    sizes = {"channels": channels, "kernel": kernel, "stride": stride, "pad": kernel // 2}
    return [{"type": "conv", "bias": False, **sizes}, "batch_norm"]


def resnet18() -> dict[str, Any]:
    layers = [*convolution(64, 7, 2), "relu", {"type": "max_pool", "kernel": 3, "stride": 2, "pad": 1}]
    for channels in 64, 128, 256, 512:
        for stride in 1 if channels == 64 else 2, 1:
            body = [*convolution(channels, 3, stride), "relu", *convolution(channels, 3)]
            shortcut = {"shortcut": convolution(channels, 1, stride)} if stride > 1 else {}
            layers += [{"type": "residual", "layers": body, **shortcut}, "relu"]
    layers += ["global_average_pool", {"type": "linear", "units": CLASSES}]
    return {"input": [3, SIDE, SIDE], "layers": layers}


def write_files(folder: Path, samples: int) -> None:
    (folder / "net.json").write_text(json.dumps(resnet18()))
    pixels = np.random.default_rng(0).integers(0, 256, (samples, 3, SIDE, SIDE), np.uint8)
    np.savez(folder / "data.npz", x_train=pixels, y_train=np.arange(samples) % CLASSES)


def train(options: argparse.Namespace, folder: Path, ranks: int, *flags: str) -> tuple[Step, float]:
    """The mean step after the first, and the first loss."""
    start = ["mpirun", "--allow-run-as-root", "--timeout", 300, "-n", ranks]
    command = [
        options.hardy,
        "train",
        folder / "net.json",
        "--data",
        folder / "data.npz",
        "--batch",
        options.batch,
    ]
    command += [
        "--steps",
        options.steps + 1,
        "--optimizer",
        "sgd",
        "--lr",
        0.001,
        "--threads",
        1,
        "--device",
        "cpu",
    ]
    words = map(str, [*start, *command, *flags, "--no-plots", "--quiet", "--json"])
    report = json.loads(subprocess.run(list(words), check=True, stdout=subprocess.PIPE).stdout)
    return Step(**report["per_step"]), report["losses"][0]


def predict(step: Step, machines: int, bandwidth: float, latency: float) -> float:
    """Seconds for a step in which each machine has the samples of one measured rank. A ring carries the bytes
    twice, each message passes through a tree, and none of that is hidden behind the backward pass."""
    transfer = 2 * (machines - 1) / machines * step.bytes / bandwidth
    return step.seconds + transfer + step.messages * 2 * math.log2(machines) * latency


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hardy", type=Path, default=Path("build/hardy"), help="the program")
    parser.add_argument("--batch", type=int, default=32, help="the whole batch")
    parser.add_argument("--steps", type=int, default=2, help="that are timed in each run")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    runs = {"1 rank": (1, []), "2 ranks": (2, []), "2 ranks, `--local-batch-norm`": (2, ["--local-batch-norm"])}
    with tempfile.TemporaryDirectory() as scratch:
        write_files(Path(scratch), options.batch * (options.steps + 2))  # so that no epoch ends
        rounds = [
            [train(options, Path(scratch), ranks, *flags) for ranks, flags in runs.values()]
            for _ in range(options.rounds)
        ]
    if not math.isclose(rounds[0][0][1], rounds[0][1][1], rel_tol=1e-4):
        raise SystemExit("two ranks do not give the loss of one")
    steps = [
        Step(*map(statistics.median, zip(*(each[i][0] for each in rounds), strict=True)))
        for i in range(len(runs))
    ]

    print(f"Measured: ResNet-18, {options.batch} samples of {SIDE}x{SIDE} a step, one thread a rank\n")
    print("| | Step, ms | Of that waiting, ms | Summed, MB | Messages | Speed |\n" + "|---" * 6 + "|")
    for title, step in zip(runs, steps, strict=True):
        cells = f"{1e3 * step.seconds:.0f} | {1e3 * step.waiting_seconds:.0f} | {step.bytes / 1e6:.1f}"
        print(f"| {title} | {cells} | {step.messages:.0f} | {steps[0].seconds / step.seconds:.2f} |")

    print(f"\nA prediction, not a measurement: {options.batch // 2} samples and one thread on each machine\n")
    print("| Network | 8 machines: step, ms | Speed | 64 machines: step, ms | Speed |\n" + "|---" * 5 + "|")
    for title, network in NETWORKS.items():
        times = {machines: predict(steps[1], machines, *network) for machines in (8, 64)}
        columns = [
            f"{1e3 * time:.0f} | {count / 2 * steps[0].seconds / time:.1f}" for count, time in times.items()
        ]
        print(f"| {title} | {' | '.join(columns)} |")


if __name__ == "__main__":
    main()
