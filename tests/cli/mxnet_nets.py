"""Makes MXNet symbols of the cases in mxnet_nets.txt, with which every operator is compared with MXNet's.

A case is one operator, or several with semicolons between them: its name, its inputs, and its attributes.

    2x3            random numbers from -1 to 1
    2x3:0.5,2      from 0.5 to 2
    2x3:0..4       whole numbers
    2x2:[1,0,3,2]  these numbers
    i2x3:0..4      places, which have no gradient
    weight         a parameter, whose shape the importer finds
    $, $1          an output of the operator before
    @0             the case's first array again

Marks before a case: `forward` has no gradients, `native` is not converted to ONNX, and `outputs=N` has several.

The arrays are inputs of the symbol that is run, and parameters of the one that is trained. Each output is
multiplied by a random parameter before MakeLoss, so the gradient of that is the output in training.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from caffe_nets import draw

Array = np.ndarray[Any, np.dtype[Any]]
Arrays = dict[str, Array]

CASES = Path(__file__).with_name("mxnet_nets.txt")
DIGESTS = CASES.with_suffix(".json")
STEP = ("--data", "nothing.npz", "--steps", 1, "--optimizer", "sgd", "--lr", 1, "--momentum", 0, "--no-plots")


class Symbol:
    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.heads: list[list[int]] = []

    def add(self, op: str, name: str, /, *inputs: list[int], **attrs: object) -> list[int]:
        texts = {key: str(value) for key, value in attrs.items()}
        self.nodes.append({"op": op, "name": name, "attrs": texts, "inputs": list(inputs)})
        return [len(self.nodes) - 1, 0, 0]

    def variable(self, name: str, **attrs: object) -> list[int]:
        return self.add("null", name, **attrs)

    def layer(self, op: str, name: str, x: list[int], slots: str = "", /, **attrs: object) -> list[int]:
        """With a variable for each of the slots, named as MXNet does."""
        return self.add(op, name, x, *(self.variable(f"{name}_{slot}") for slot in slots.split()), **attrs)

    def save(self, path: str, *heads: list[int]) -> str:
        variables = [index for index, node in enumerate(self.nodes) if node["op"] == "null"]
        version = {"mxnet_version": ["int", 10901]}
        whole = {"nodes": self.nodes, "arg_nodes": variables, "heads": [*self.heads, *heads], "attrs": version}
        Path(path).write_text(json.dumps(whole))
        return path


def array_of(name: str, word: str) -> Array:
    sizes, _, values = word.partition(":")
    shape = [int(size) for size in sizes.split("x")]
    if values.startswith("["):
        return np.array(json.loads(values), np.float32).reshape(shape)
    low, high = map(float, re.split(r",|\.\.", values or "-1,1"))
    shares = (draw(name, shape) + 1) / 2
    drawn = np.floor(low + shares * (high + 1 - low)) if ".." in values else low + shares * (high - low)
    return np.asarray(drawn, np.float32)


@dataclass
class Case:
    name: str
    text: str
    marks: dict[str, str] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)

    def add_to(self, symbol: Symbol) -> list[list[int]]:
        """Gives its outputs."""
        made: list[list[int]] = []
        last = [0]
        steps = self.text.split(";")
        for step, part in enumerate(steps):
            op, *words = part.split()
            name = self.name if step == len(steps) - 1 else f"{self.name}_{step}"
            inputs = []
            for word in (word for word in words if "=" not in word):
                if word[0] == "$":
                    inputs.append([last[0], int(word[1:] or 0), 0])
                elif word[0] == "@":
                    inputs.append(made[int(word[1:])])
                elif re.match(r"i?\d", word):
                    own = f"{self.name}_{'places' if word[0] == 'i' else 'x'}{len(made)}"
                    self.arrays[own] = array_of(own, word.lstrip("i"))
                    made.append(symbol.variable(own))
                    inputs.append(made[-1])
                else:
                    inputs.append(symbol.variable(f"{name}_{word}"))
            last = symbol.add(op, name, *inputs, **dict(word.split("=") for word in words if "=" in word))
        return [[last[0], output, 0] for output in range(int(self.marks.get("outputs", 1)))]


def read_cases() -> list[Case]:
    """Each is named by its text, so that other lines do not disturb its numbers."""
    cases = []
    for line in CASES.read_text().splitlines():
        words = line.partition("#")[0].split()
        marks = {}
        while words and words[0].partition("=")[0] in ("forward", "native", "outputs"):
            key, _, value = words.pop(0).partition("=")
            marks[key] = value
        if words:
            text = " ".join(words)
            cases.append(Case(f"{words[0].strip('_')}{int(abs(draw(text, 1)[0]) * 1e6)}", text, marks))
    return cases


def load(path: str) -> Arrays:
    return dict(np.load(path))


def write_for_running(cases: list[Case], hardy: Callable[..., object]) -> list[str]:
    """Writes run.json, inputs.npz and weights.npz, and gives the arguments that name the model."""
    symbol = Symbol()
    symbol.heads = [head for case in cases for head in case.add_to(symbol)]
    inputs = {name: array for case in cases for name, array in case.arrays.items()}
    np.savez("inputs.npz", **inputs)
    hardy("convert", symbol.save("run.json"), *shapes_of(inputs), "blank.npz")
    weights = {name: draw(name, blank.shape) for name, blank in load("blank.npz").items()}
    np.savez(
        "weights.npz", **{name: abs(x) + 0.1 if name.endswith("var") else x for name, x in weights.items()}
    )
    return ["run.json", "--weights", "weights.npz"] if weights else ["run.json"]


def shapes_of(inputs: Arrays) -> list[str]:
    return [f"--input={name}={'x'.join(map(str, array.shape))}" for name, array in inputs.items()]


def write_for_training(cases: list[Case], outputs: Arrays) -> Arrays:
    """Writes train.json, start.npz and nothing.npz, after write_for_running, and gives the start."""
    symbol = Symbol()
    symbol.heads = [symbol.add("MakeLoss", "nothing", symbol.variable("data"))]
    start = load("inputs.npz") | load("weights.npz")
    results = iter(outputs.items())
    for case in cases:
        for head in case.add_to(symbol):
            name, output = next(results)
            if "forward" not in case.marks:
                start[f"{name}_factor"] = draw(name, output.shape)
                product = symbol.add("elemwise_mul", f"{name}_product", head, symbol.variable(f"{name}_factor"))
                symbol.heads.append(symbol.add("MakeLoss", f"{name}_sum", product))
    symbol.save("train.json")
    trained = tuple(f"{case.name}_" for case in cases if "forward" not in case.marks)
    start = {name: array for name, array in start.items() if name.startswith(trained)}
    np.savez("start.npz", **start)
    np.savez("nothing.npz", x=np.zeros((1, 1), np.float32), y=np.full(1, 0.5, np.float32))
    return start


def take_step(start: Arrays, hardy: Callable[..., object]) -> Arrays:
    """What one step takes from each parameter: its gradient, or the change in a running statistic."""
    hardy("train", "train.json", "--weights", "start.npz", *STEP, "--save", "step.npz")
    after = load("step.npz")
    return {name: array - after.get(name, array) for name, array in start.items()}
