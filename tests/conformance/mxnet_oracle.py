"""Calling MXNet itself, Hardy and ONNX Runtime, for the comparisons with MXNet 1.9.1."""

from __future__ import annotations

import contextlib
import importlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from caffe_onnx import Array

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cli"))
# With its layers fused, MXNet 1.9.1 gives LFFD other results than with its own plain or oneDNN kernels.
os.environ.setdefault("MXNET_SUBGRAPH_BACKEND", "NONE")
mx: Any = importlib.import_module("mxnet")
nets: Any = importlib.import_module("mxnet_nets")

TOLERANCE = 1e-4
# The shape of each real model's input, and the range of its numbers.
MODELS = {
    "mtcnn_pnet": ((1, 3, 57, 75), -1, 1),
    "mtcnn_rnet": ((1, 3, 24, 24), -1, 1),
    "mobileface_v1": ((1, 1, 100, 100), -1, 1),
    "lffd_plate_small": ((1, 3, 240, 320), 0, 255),
    "cifar_resnet20_v1": ((1, 3, 32, 32), -2, 2),
}


class HardyError(Exception):
    pass


def program(path: Path) -> Callable[..., str]:
    whole = path.resolve()

    def hardy(*arguments: object) -> str:
        done = subprocess.run([whole, *map(str, arguments)], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise HardyError(f"hardy {arguments[0]}: {done.stderr.strip()[-600:]}")
        return done.stdout

    return hardy


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """MXNet logs a line for each bind, straight to the file descriptor."""
    kept = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def bind(symbol: Any, arrays: Mapping[str, Array], gradients: object = "null") -> Any:
    """An executor that holds the arrays. A label that they lack is zeros."""
    known = {name: arrays[name].shape for name in symbol.list_arguments() if name in arrays}
    types = {name: np.float32 for name in known if not name.endswith("weight")}
    with silence():
        executor = symbol.simple_bind(mx.cpu(), grad_req=gradients, type_dict=types, **known)
    for name, held in (executor.arg_dict | executor.aux_dict).items():
        if name in arrays:
            held[:] = arrays[name]
    return executor


def run_in_mxnet(symbol: Any, arrays: Mapping[str, Array]) -> dict[str, Array]:
    outputs = bind(symbol, arrays).forward(is_train=False)
    return {name: output.asnumpy() for name, output in zip(symbol.list_outputs(), outputs, strict=True)}


def relative_error(got: Mapping[str, Array], want: Mapping[str, Array]) -> float:
    """The worst difference, as a share of its output's largest value; infinite for other names or shapes."""
    if [(name, x.shape) for name, x in got.items()] != [(name, x.shape) for name, x in want.items()]:
        return float("inf")
    errors = [np.abs(got[name] - x).max() / max(np.abs(x).max(), 1e-30) for name, x in want.items()]
    return float(np.max(errors))
