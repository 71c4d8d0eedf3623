#!/usr/bin/env python3
"""Times the inference of real models in Hardy and in MXNet 1.9.1, in turns, at the same number of threads.

MXNet runs a bound executor on oneDNN, with and without its fusion of layers, and the faster counts. Each
measurement is a median in a fresh process; a row has the median of the rounds. A ratio above 1 favours Hardy.
"""

import argparse
import importlib
import os
import statistics
import sys
from pathlib import Path
from typing import Any

import program
import timing

INPUTS = {
    "mtcnn_pnet": (3, 57, 75),
    "mtcnn_rnet": (3, 24, 24),
    "mobileface_v1": (1, 100, 100),
    "lffd_plate_small": (3, 240, 320),
    "cifar_resnet20_v1": (3, 32, 32),
}


def mxnet_seconds(stem: Path, shape: tuple[int, ...], backend: str, options: argparse.Namespace) -> float:
    os.environ.update(OMP_NUM_THREADS=str(options.threads), MXNET_SUBGRAPH_BACKEND=backend)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # it logs each load and each bind
    sys.path.remove(str(Path(__file__).resolve().parent))  # where this script has the package's name
    mx: Any = importlib.import_module("mxnet")
    symbol, weights, states = mx.model.load_checkpoint(str(stem), 0)
    executor = symbol.simple_bind(mx.cpu(), grad_req="null", data=shape)
    executor.copy_params_from(weights, states)
    executor.arg_dict["data"][:] = mx.nd.random.uniform(shape=shape)

    def step() -> None:
        for output in executor.forward(is_train=False):
            output.wait_to_read()

    step()
    return timing.median_seconds(step, options.seconds)


def measure(stem: Path, shape: tuple[int, ...], options: argparse.Namespace) -> tuple[float, float]:
    """In milliseconds: Hardy's, and MXNet's."""
    model = (f"{stem}-symbol.json", "--weights", f"{stem}-0000.params", "--input", "x".join(map(str, shape)))
    times: dict[str, list[float]] = {"hardy": [], "MKLDNN": [], "NONE": []}
    for _ in range(options.rounds):
        times["hardy"].append(
            program.hardy(options, "bench", *model, "--seconds", options.seconds)["median_ms"]
        )
        for backend in ("MKLDNN", "NONE"):
            times[backend].append(1e3 * timing.in_fresh_process(mxnet_seconds, stem, shape, backend, options))
    ours, *theirs = map(statistics.median, times.values())
    return ours, min(theirs)


def main() -> None:
    parser = timing.with_rounds(program.parser(__doc__))
    parser.add_argument("folder", type=Path, help="with NAME/NAME-symbol.json and NAME/NAME-0000.params")
    parser.add_argument("--batch", type=int, nargs="+", default=[1])
    parser.set_defaults(rounds=5)
    options = parser.parse_args()
    print("| Model | Input | Hardy, ms | MXNet, ms | Ratio |\n|---|---|---|---|---|")
    for name, sample in INPUTS.items():
        for batch in options.batch:
            ours, theirs = measure(options.folder / name / name, (batch, *sample), options)
            shape = "x".join(map(str, (batch, *sample)))
            print(f"| {name} | {shape} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
