#!/usr/bin/env python3
"""Compares each case of tests/cli/mxnet_nets.txt with MXNet: names, outputs, ONNX Runtime's outputs after
conversion, gradients and running statistics. With --record, the digests that `make test` uses are renewed."""

from __future__ import annotations

import argparse
import importlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from caffe_onnx import Array, differences, run_in_onnx_runtime
from mxnet_oracle import TOLERANCE, bind, mx, nets, program, run_in_mxnet


def step_in_mxnet(start: dict[str, Array]) -> dict[str, Array]:
    symbol = mx.sym.load("train.json")
    wanted = {name: "null" if "_places" in name else "write" for name in symbol.list_arguments()}
    executor = bind(symbol, start | {"data": np.zeros((1, 1))}, wanted)
    executor.forward(is_train=True)
    executor.backward()
    mx.nd.waitall()  # reading a state does not wait for its update
    changes = {name: start[name] - state.asnumpy() for name, state in executor.aux_dict.items()}
    changes |= {name: x.asnumpy() for name, x in executor.grad_dict.items() if x is not None}
    return {name: changes.get(name, 0 * x) for name, x in start.items()}


def compare(case: Any, hardy: Callable[..., str], results: dict[str, Array]) -> list[str]:
    """Adds MXNet's results, and gives where Hardy's differ."""
    model = nets.write_for_running([case], hardy)
    inputs = nets.load("inputs.npz")
    wanted = run_in_mxnet(mx.sym.load("run.json"), inputs | nets.load("weights.npz"))
    results |= wanted
    hardy("run", *model, *(["--input", "inputs.npz"] if inputs else []), "--out", "run.npz")
    trials = [("run", nets.load("run.npz"), wanted)]
    if "native" not in case.marks:
        hardy("convert", *model, *nets.shapes_of(inputs), "net.onnx")
        trials.append(("ONNX Runtime", run_in_onnx_runtime(Path("net.onnx"), inputs), wanted))
    if "forward" not in case.marks:
        start = nets.write_for_training([case], wanted)
        changes = step_in_mxnet(start)
        results |= changes
        # A step rounds its gradient to the precision of the weights, so compare what is left of them.
        rounded = {name: x - (x - changes[name]) for name, x in start.items()}
        trials.append(("step", nets.take_step(start, hardy), rounded))
    return [f"{kind}: {fault}" for kind, got, want in trials for fault in differences(got, want, TOLERANCE)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hardy", type=Path, default=Path("build/hardy"))
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", help="a regular expression for the text of the cases")
    choice.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    hardy = program(arguments.hardy)
    cases = [case for case in nets.read_cases() if re.search(arguments.only, case.text)]
    results: dict[str, Array] = {}
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for case in cases:
            try:
                faults = compare(case, hardy, results)
            except Exception as error:  # of Hardy, MXNet or ONNX Runtime
                faults = [f"{type(error).__name__}: {str(error).strip()[-400:]}"]
            failures += bool(faults)
            if faults:
                print("FAIL", case.text, *faults, sep="\n    ", flush=True)
    if arguments.record and not failures:
        digest = importlib.import_module("caffe_nets").digest
        lines = [json.dumps({name: digest(x)}, separators=(",", ":"))[1:-1] for name, x in results.items()]
        nets.DIGESTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"{len(cases)} cases with {len(results)} outputs and gradients: {failures} differ")
    return 1 if failures or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
