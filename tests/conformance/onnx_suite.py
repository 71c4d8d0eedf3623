#!/usr/bin/env python3
"""Runs ONNX's own test cases, from Debian's libonnx-testdata, through `hardy run`.

A case passes, or is refused with the name of an operator that is out of scope or has inputs that are. Anything
else is a failure. Random operators are judged by their distribution.
"""

from __future__ import annotations

import argparse
import fnmatch
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Message = dict[int, list[bytes]]

LEAST_PASSES = {"node": 850, "pytorch-converted": 82, "pytorch-operator": 35}
BFLOAT16 = 16
DTYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8"}
DTYPES |= {12: "u4", 13: "u8", BFLOAT16: "u2"}

NOT_COMPARABLE = {
    "test_adam_multiple": "the stored values are wrong",
    "test_cast*_FLOAT_to_BFLOAT16*": "the stored values are truncated instead of rounded",
}

# Strings, sequences, optionals, control flow, quantisation and signal processing.
MAY_BE_REFUSED = re.compile(
    r"STRING|strnormalizer|tfidf|_sequence|_opt\b|optional|_if\b|_if_|_loop|_scan|range_.*_expanded"
    r"|quantize|qlinear|(conv|matmul)integer|window|dft|stft|melweight"
)
# What Hardy says when it lacks something, as opposed to misreading it.
REFUSAL = re.compile(r"does not have the operator|has no element type|takes only tensors|Hardy lacks")

DRAWS = 20_000
MOST_DEVIATIONS = 5


class Result(NamedTuple):
    verdict: str
    detail: str = ""


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def read_field(data: bytes, at: int) -> tuple[int, bytes, int]:
    """Its number, its undecoded value and its end."""
    tag, at = read_varint(data, at)
    if tag & 7 == 0:
        size = read_varint(data, at)[1] - at
    elif tag & 7 == 2:
        size, at = read_varint(data, at)
    else:
        size = 8 if tag & 7 == 1 else 4
    return tag >> 3, data[at : at + size], at + size


def parse(data: bytes) -> Message:
    fields: Message = defaultdict(list)
    at = 0
    while at < len(data):
        number, value, at = read_field(data, at)
        fields[number].append(value)
    return fields


def varints(values: list[bytes]) -> list[int]:
    data, at, numbers = b"".join(values), 0, []
    while at < len(data):
        number, at = read_varint(data, at)
        numbers.append(number)
    return numbers


def read_tensor(path: Path) -> Array:
    tensor = parse(path.read_bytes())
    (kind,) = varints(tensor[2])
    dtype = np.dtype(DTYPES[kind])
    if raw := b"".join(tensor[9] + tensor[4] + tensor[10]):
        array = np.frombuffer(raw, dtype)
    else:
        bits = np.array(varints(tensor[5] + tensor[7] + tensor[11]), np.uint64)
        array = bits.astype(f"u{dtype.itemsize}").view(dtype)
    if kind == BFLOAT16:
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return array.reshape(varints(tensor[1]))


def read_graph(model: Path) -> Message:
    return parse(parse(model.read_bytes())[7][0])


def texts(messages: list[bytes], field: int) -> list[str]:
    return [parse(message)[field][0].decode() for message in messages]


def without_shapes(
    data: bytes, path: tuple[tuple[int, ...], ...] = ((7,), (11, 12), (2,), (1,), (2,))
) -> bytes:
    """A model whose inputs and outputs declare no shapes. The path leads to those, by field numbers."""
    kept, at = bytearray(), 0
    while at < len(data):
        number, value, end = read_field(data, at)
        if number not in path[0]:
            kept += data[at:end]
        elif len(path) > 1:
            inner = without_shapes(value, path[1:])
            size = [len(inner) >> shift & 0x7F | 0x80 for shift in (0, 7, 14, 21)]
            kept += bytes([number << 3 | 2, *size, 0]) + inner
        at = end
    return bytes(kept)


def difference(got: Array, want: Array) -> str:
    if got.shape != want.shape or got.dtype != want.dtype:
        return f"got {got.dtype} {got.shape}, wanted {want.dtype} {want.shape}"
    if want.dtype.kind == "f":  # with the tolerances of ONNX's own runner
        same = np.isclose(got, want, rtol=1e-3, atol=1e-7, equal_nan=True)
    else:
        same = np.asarray(got == want)
    return "" if same.all() else f"got {got[~same][:3]}, wanted {want[~same][:3]}"


def run(hardy: Path, model: Path, inputs: list[Path]) -> list[Array]:
    graph = read_graph(model)
    names = [name for name in texts(graph[11], 1) if name not in texts(graph[5], 8)]
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "out.npz")
        command = [str(hardy), "run", str(model), "--threads", "1", "--quiet", "--out", str(saved)]
        for name, path in zip(names, inputs, strict=True):
            command += ["--input", f"{name}={path}"]
        subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        with np.load(saved) as results:
            return [results[name] for name in texts(graph[12], 1)]


def numbered(data: Path, kind: str) -> list[Path]:
    return [data / f"{kind}_{index}.pb" for index, _ in enumerate(data.glob(f"{kind}_*.pb"))]


def check_values(hardy: Path, model: Path, data: Path) -> str:
    pairs = zip(run(hardy, model, numbered(data, "input")), numbered(data, "output"), strict=True)
    return "; ".join(problem for got, path in pairs if (problem := difference(got, read_tensor(path))))


def check_distribution(hardy: Path, model: Path, data: Path) -> str:
    """Runs the case as it is, and then on many copies of its first input."""
    inputs = numbered(data, "input")
    for got, path in zip(run(hardy, model, inputs), numbered(data, "output"), strict=True):
        if problem := difference(np.zeros_like(got), np.zeros_like(read_tensor(path))):
            return problem
    x = read_tensor(inputs[0])
    with tempfile.TemporaryDirectory() as folder:
        free, copies = Path(folder, "model.onnx"), Path(folder, "copies.npy")
        free.write_bytes(without_shapes(model.read_bytes()))
        np.save(copies, np.broadcast_to(x, (DRAWS, *x.shape)))
        y, *masks = run(hardy, free, [copies, *inputs[1:]])
    operators = texts(read_graph(model)[1], 4)
    if "Dropout" in operators:
        chance = 1 - read_tensor(inputs[1])
        hit = x / chance
    else:  # as ONNX expands Bernoulli, a draw counts if it is above the probability
        chance, hit = 1 - x if "Greater" in operators else x, np.ones_like(x)
    hits = y != 0
    if not np.allclose(y, hits * hit, rtol=1e-6) or any((mask != hits).any() for mask in masks):
        return "some results are not among the possible ones"
    deviations = np.abs(hits.mean(0) - chance) / np.sqrt(chance * (1 - chance) / DRAWS)
    return "" if deviations.max() < MOST_DEVIATIONS else f"a frequency is {deviations.max():.0f} deviations off"


def judge_error(case: Path, error: subprocess.CalledProcessError) -> Result:
    message = error.stderr.replace(str(case), "").strip()
    operators = set(texts(read_graph(case / "model.onnx")[1], 4))
    is_named = operators & set(re.findall(r"\w+", message))
    if error.returncode == 1 and REFUSAL.search(message) and is_named and MAY_BE_REFUSED.search(case.name):
        return Result("refused", message)
    return Result("failed", f"exit {error.returncode}: {message}")


def run_case(hardy: Path, case: Path) -> Result:
    for pattern, reason in NOT_COMPARABLE.items():
        if fnmatch.fnmatch(case.name, pattern):
            return Result("skipped", reason)
    is_random = re.match(r"test_bernoulli|test_training_dropout(?!_zero_ratio)", case.name)
    check = check_distribution if is_random else check_values
    try:
        problems = [check(hardy, case / "model.onnx", data) for data in sorted(case.glob("test_data_set_*"))]
    except subprocess.TimeoutExpired:
        return Result("failed", "timed out")
    except subprocess.CalledProcessError as error:
        return judge_error(case, error)
    if not problems or any(problems):
        return Result("failed", "; ".join(problems) or "no data")
    return Result("passed")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="*", help="run the cases that match, such as 'test_conv*'"
    )
    parser.add_argument("--hardy", type=Path, default=Path(__file__).resolve().parents[2] / "build/hardy")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/libonnx-testdata/data"))
    parser.add_argument("--verbose", action="store_true", help="list refused and skipped cases too")
    options = parser.parse_args()

    cases = sorted(case for suite in LEAST_PASSES for case in (options.data / suite).glob(options.pattern))
    if not cases:
        parser.error(f"no cases in {options.data}; install libonnx-testdata")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda case: run_case(options.hardy, case), cases))
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for case, result in zip(cases, results, strict=True):
        counts[case.parent.name][result.verdict] += 1
        if result.verdict == "failed" or (options.verbose and result.detail):
            print(f"{result.verdict} {case.parent.name}/{case.name}: {result.detail}")
    for suite, count in counts.items():
        print(f"{suite}: " + ", ".join(f"{count[v]} {v}" for v in ("passed", "refused", "skipped", "failed")))
    short = [suite for suite, least in LEAST_PASSES.items() if counts[suite]["passed"] < least]
    if short and options.pattern == "*":
        print(f"too few cases passed in {', '.join(short)}; the least are {LEAST_PASSES}")
        return 1
    return int(any(count["failed"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
