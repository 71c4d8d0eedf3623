"""Times Hardy beside its peers, in one run, and prints the fastest peer's time over Hardy's.

Each engine has its own process. They take short turns for several rounds, so that a shared machine's slow
spells fall on all alike. Each figure is the median of the medians of its rounds. ncnn has its own column.
"""

import argparse
import contextlib
import functools
import importlib.metadata
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import chart
import numpy as np
import peers
import program
import timing
from peers import Work

IMAGE = (1, 3, 224, 224)
SUITES = {
    "main": [
        Work("resnet50", IMAGE),
        Work("mobilenet_v2", IMAGE),
        Work("vgg16", IMAGE),
        Work("vnet", (1, 1, 64, 64, 32)),
        Work("fashion", (64, 1, 28, 28), trains=True),
        Work("mlp", (100, 784), trains=True),
        Work("resnet18", (8, 3, 224, 224), trains=True),
        Work("vnet", (1, 1, 64, 64, 32), trains=True),
    ],
    "others": [
        Work("alexnet", IMAGE),
        Work("convnext_tiny", IMAGE),
        Work("densenet121", IMAGE),
        Work("efficientnet_b0", IMAGE),
        Work("googlenet", IMAGE),
        Work("inception_v3", (1, 3, 299, 299)),
        Work("mobilenet_v3_large", IMAGE),
        Work("regnet_x_800mf", (1, 3, 191, 233)),
        Work("resnet34", (1, 3, 201, 257)),
        Work("resnext50_32x4d", IMAGE),
        Work("shufflenet_v2_x1_0", IMAGE),
        Work("squeezenet1_1", (1, 3, 227, 227)),
        Work("vit_b_32", IMAGE),
    ],
    # No kernel or cost model has been tuned on these. Replace any that you profile.
    "untuned": [
        Work("convnext_small", (1, 3, 193, 229)),
        Work("densenet169", (1, 3, 197, 211)),
        Work("efficientnet_b3", (1, 3, 251, 283)),
        Work("efficientnet_v2_s", (1, 3, 231, 187)),
        Work("mnasnet1_3", (1, 3, 215, 239)),
        Work("mobilenet_v2", (3, 3, 149, 211)),
        Work("regnet_x_3_2gf", (1, 3, 203, 227)),
        Work("resnet101", (1, 3, 173, 241)),
        Work("shufflenet_v2_x1_5", (2, 3, 187, 245)),
        Work("squeezenet1_0", (2, 3, 251, 333)),
        Work("vgg11_bn", IMAGE),
        Work("wide_resnet50_2", (1, 3, 181, 203)),
    ],
}


@dataclass(frozen=True)
class Result:
    work: Work
    ours: float
    theirs: dict[str, float]
    gflops: float

    @property
    def rival(self) -> str:
        return min((name for name in self.theirs if name != "ncnn"), key=self.theirs.__getitem__)

    @property
    def ratio(self) -> float:
        return self.theirs[self.rival] / self.ours


@functools.cache
def step_of(name: str, work: Work, path: Path, threads: int) -> peers.Step:
    return peers.STEPS[name](work, path, threads)


def peer_output(name: str, work: Work, path: Path, threads: int) -> np.ndarray:
    return np.array(step_of(name, work, path, threads)())


def peer_ms(name: str, work: Work, path: Path, threads: int, seconds: float) -> float:
    ms = 1000 * timing.median_seconds(step_of(name, work, path, threads), seconds)
    time.sleep(0.1)  # until its threads have stopped spinning
    return ms


def our_output(options: argparse.Namespace, work: Work, path: Path) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", work.sample())
        program.hardy(options, "run", path, "--input", f"{folder}/x.npy", "--out", f"{folder}/y.npy")
        return np.asarray(np.load(f"{folder}/y.npy"))


def measure(options: argparse.Namespace, work: Work) -> Result:
    path = work.onnx(options.cache)
    got = our_output(options, work, path)
    bench = ["bench", path, *(["--train"] if work.trains else [])]
    names = [name for name in peers.names_for(work) if name not in options.without]
    rounds: dict[str, list[float]] = {engine: [] for engine in ["Hardy", *names]}
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(timing.own_process()) for name in names}
        for name, process in processes.items():
            want = process.apply(peer_output, (name, work, path, options.threads))
            # A fast wrong answer is no result. agreement.py checks training.
            if not work.trains and not np.abs(got - want).max() <= 1e-4 * np.abs(want).max():
                raise SystemExit(f"{work.title}: Hardy and {name} disagree")
        for _ in range(options.rounds):
            for name, process in processes.items():
                rounds[name].append(
                    process.apply(peer_ms, (name, work, path, options.threads, options.seconds))
                )
            rounds["Hardy"].append(program.hardy(options, *bench, "--seconds", options.seconds)["median_ms"])
    times = {engine: statistics.median(samples) for engine, samples in rounds.items()}
    kernels = program.hardy(options, *bench, "--profile", "--runs", 1)["profile"]
    ours = times.pop("Hardy")
    return Result(work, ours, times, sum(kernel["gflops"] * kernel["ms"] for kernel in kernels) / ours)


def row(result: Result, peak: float) -> str:
    ncnn = f"{result.theirs['ncnn'] / result.ours:.2f}" if "ncnn" in result.theirs else ""
    others = ", ".join(
        f"{name} {ms:.1f}" for name, ms in sorted(result.theirs.items(), key=lambda item: item[1])
    )
    cells = [result.work.title, result.work.shape_text, f"{result.ours:.1f}", f"{result.ratio:.2f}", ncnn]
    return f"| {' | '.join(cells)} | {result.gflops / peak:.0%} | {others} |"


def main() -> None:
    parser = timing.with_rounds(program.parser(__doc__))
    parser.add_argument("--suite", choices=SUITES, default="main")
    parser.add_argument("--without", choices=peers.STEPS, action="append", default=[], help="leave a peer out")
    parser.add_argument("--chart", type=Path, help="draw the ratios here, as SVG or PNG")
    parser.add_argument("networks", nargs="*", help="only these of the suite, such as resnet50")
    options = parser.parse_args()
    works = [work for work in SUITES[options.suite] if not options.networks or work.network in options.networks]
    if not works:
        parser.error(f"the networks are {', '.join(work.network for work in SUITES[options.suite])}")
    peak = float(subprocess.check_output([options.hardy.parent / "bench" / "peak", str(options.threads)]))
    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("onnxruntime", "openvino", "torch", "ncnn")
    )
    print(f"{options.threads} threads, with an FMA peak of {peak:.0f} GFLOP/s; {versions}\n")
    print(
        "| Work | Input | Hardy, ms | Ratio | Against ncnn | Share of peak | Peers, ms |\n" + "|---" * 7 + "|"
    )
    results = []
    for work in works:
        results.append(measure(options, work))
        print(row(results[-1], peak), flush=True)
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(r.ratio for r in results):.2f}")
    if options.chart:
        chart.draw(
            options.chart,
            [(r.work.title, r.rival.split(" channels")[0], r.ratio) for r in results],
            options.threads,
        )


if __name__ == "__main__":
    main()
