#!/usr/bin/env python3
"""Converts Cortex networks to ONNX, and runs that in ONNX Runtime beside `hardy run` and the tests' NumPy code.

The networks are random ones, and any .nippy files that are named. Those must have one input, called :data.
"""

import argparse
import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from caffe_onnx import Array, differences, run_in_onnx_runtime

sys.path.append(str(Path(__file__).parents[1] / "cli"))
nets, nippy = importlib.import_module("cortex_nets"), importlib.import_module("nippy")


def check(hardy: Path, path: Path, scratch: Path) -> list[str]:
    network = nets.Network(nippy.load(path))
    size = network.graph["streams"]["data"]
    shape = [size["channels"], size["height"], size["width"]]
    x = np.random.default_rng(0).normal(size=[5, *(shape[2:] if shape[:2] == [1, 1] else shape)]).astype("f")
    np.save(scratch / "x.npy", x)
    for command in (["convert", path, "net.onnx"], ["run", path, "--input", "x.npy", "--out", "y.npz"]):
        subprocess.run(
            [hardy, *map(str, command), "--quiet"], cwd=scratch, check=True, stdout=subprocess.DEVNULL
        )
    ours, values = dict(np.load(scratch / "y.npz")), network.run(x)
    want: dict[str, Array] = {name: values[name].reshape(got.shape) for name, got in ours.items()}
    results = {"Hardy": ours, "ONNX Runtime": run_in_onnx_runtime(scratch / "net.onnx", {"data": x})}
    return [f"{path}: {who}: {fault}" for who, got in results.items() for fault in differences(got, want, 1e-5)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--hardy", type=Path, default=Path("build/hardy"))
    parser.add_argument("--random", type=int, default=200, help="how many random networks")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        paths = [path.resolve() for path in arguments.files]
        for seed in range(arguments.random):
            paths.append(nippy.save(scratch / f"{seed}.nippy", nets.random_network(seed)[0].saved))
        faults = [fault for path in paths for fault in check(arguments.hardy.resolve(), path, scratch)]
    print("\n".join(faults) or f"{len(paths)} networks agree within 1e-5 of their largest outputs")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
