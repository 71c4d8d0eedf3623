"""Models from files as links, and links out to ONNX."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Union

import numpy as np

from hardy import _native
from hardy._errors import InvalidType, warn
from hardy.configuration import config, using_config
from hardy.function import force_backprop_mode
from hardy.link import Link
from hardy.variable import Parameter, Variable, as_array

File = Union[str, "os.PathLike[str]"]


class Model(Link):
    """What `load` gives. Call it with its inputs, in order or by name; several outputs come as a tuple.

    Its parameters and statistics are attributes under the file's names, with `.` for `/`. Without gradients
    and in test mode it runs fused and planned, unless a parameter has been given an array with other values.
    """

    _is_lent = True  # whether parameters have stood on the model's tensors, so that a script may hold those

    def __init__(self, model: _native.Model) -> None:
        super().__init__()
        self._model = model
        self._attributes: dict[str, str] = {}  # by the model's names
        self.inputs = tuple(name for name, *_ in model.ports(True))
        self.outputs = tuple(name for name, *_ in model.ports(False))
        for name, own in model.parameters():
            attribute = name.replace("/", ".")
            while hasattr(self, attribute):
                attribute += "_"
            self._attributes[name] = attribute
            if own.requires_grad:
                parameter = Parameter(name=attribute)
                parameter._stand_on(own)
                with self.init_scope():
                    setattr(self, attribute, parameter)
            else:
                self.add_persistent(attribute, own.data.copy())

    def _given(self) -> dict[str, Any]:
        given = {name: getattr(self, attribute) for name, attribute in self._attributes.items()}
        return {
            name: _native.statistic(x) if self._model.is_statistic(name) else x for name, x in given.items()
        }

    def _write_back(self) -> list[tuple[Variable, Any]]:
        """Brings the model's tensors up to date, but for the lent ones. Gives those, with their new values."""
        left = []
        for name, own in self._model.parameters():
            value = getattr(self, self._attributes[name])
            if isinstance(value, Variable) and value._stands_on(own):
                continue
            if np.array_equal(_native.compute("Copy", own), as_array(value)):
                continue
            if self._is_lent and own.requires_grad:
                left.append((own, value))
            else:
                _native.apply_into("Copy", (own,), value)
        return left

    def forward(self, *inputs: Any, outputs: Sequence[str] | None = None, **named: Any) -> Any:
        """`outputs` names other values to give, inner ones too."""
        given = {**dict(zip(self.inputs, inputs)), **named}
        if len(given) != len(inputs) + len(named) or not set(given) <= set(self.inputs):
            raise TypeError(f"the model's inputs are {', '.join(self.inputs)}; give each at most once")
        for name, dtype, _ in self._model.ports(True):
            if name in given and dtype and not isinstance(given[name], Variable):
                given[name] = np.asarray(given[name]).astype(dtype, casting="same_kind", copy=False)
        wanted = self.outputs if outputs is None else tuple(outputs)
        if config.train or config.enable_backprop or self._write_back():
            given.update(self._given())
            results = self._model.apply(tuple(given), tuple(given.values()), wanted)
        else:
            results = self._model.run(tuple(map(given.get, self.inputs)), wanted)
        return results[0] if len(results) == 1 else results

    def save(self, path: File) -> None:
        """Writes it as .onnx, its weights as .npz, or those of a Caffe net as .caffemodel."""
        with contextlib.ExitStack() as undoing:
            for own, value in self._write_back():
                undoing.callback(_native.apply_into, "Copy", (own,), _native.compute("Copy", own))
                _native.apply_into("Copy", (own,), value)
            self._model.save(path)

    def __copy__(self) -> Model:
        twin = Model.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            self.save(Path(folder, "model.onnx"))
            return {**vars(self), "_model": Path(folder, "model.onnx").read_bytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.onnx").write_bytes(state["_model"])
            model = _native.load_model(Path(folder, "model.onnx"), 0, True)
        vars(self).update(state, _model=model, _is_lent=False)


def load(path: File, weights: File | None = None, seed: int = 0) -> Model:
    """A model in any format that Hardy reads, as a link. `seed` is for the weights that no file holds."""
    model = _native.load_model(path, seed, True)
    if weights is not None:
        model.load_weights(weights)
    return Model(model)


def _trace(
    model: Callable[..., Any], inputs: dict[str, Any], by_name: bool, batch: str | None
) -> _native.Model:
    variables = {name: Variable(x, None) for name, x in inputs.items()}
    _native.trace_begin()
    try:
        for name, x in variables.items():
            _native.trace_name("input", name, x, batch if x.ndim else None)
        named = model.namedparams(False) if isinstance(model, Link) else ()
        for path, parameter in {id(parameter): (path, parameter) for path, parameter in named}.values():
            _native.trace_name("parameter", path[1:], parameter)
        results = model(**variables) if by_name else model(*variables.values())
        for name, y in _named(results, "output").items():
            if not isinstance(y, Variable):
                raise TypeError(
                    f"export_onnx: the model must give Variables, and {name} is a {type(y).__name__}"
                )
            _native.trace_name("output", name, y)
    except BaseException:
        with contextlib.suppress(ValueError, InvalidType, NotImplementedError):
            _native.trace_end()
        raise
    return _native.trace_end()


def _named(values: Any, stem: str) -> dict[str, Any]:
    if isinstance(values, Mapping):
        return dict(values)
    return (
        {f"{stem}_{i}": x for i, x in enumerate(values)}
        if isinstance(values, (tuple, list))
        else {stem: values}
    )


def _agrees(traced: _native.Model, inputs: dict[str, Any], results: Any) -> bool:
    wanted = _named(results, "output")
    found = traced.run(tuple(inputs.values()), tuple(wanted))
    return all(
        got.shape == want.shape
        and np.allclose(
            got.data, want.data, 1e-3, 1e-3 * float(np.abs(want.data * 1.0).max(initial=0)), equal_nan=True
        )
        for got, want in zip(found, wanted.values())
    )


def _other_samples(x: Any, count: int) -> Any:
    """This many samples that are unlike those of x, but still fit where it does."""
    x = np.resize(x, (count, *x.shape[1:])) if x.ndim else x
    noise = np.random.RandomState(0).uniform(0.05, 0.1, x.shape)
    return np.asarray(x + noise * (np.abs(x).max(initial=0) or 1), x.dtype) if x.dtype.kind == "f" else x


def export_onnx(model: Callable[..., Any], example: Any, path: File) -> None:
    """Writes what a link or function computes in test mode for an array, a tuple of them or a dictionary.

    The file holds the branches that the example takes. Its first axis is free where the model gives the same
    answers for another batch size as the file does; otherwise a warning says so.
    """
    if Path(path).suffix.lower() != ".onnx":
        raise ValueError(f"export_onnx: {path} must end in .onnx")
    inputs = {name: np.asarray(as_array(x)) for name, x in _named(example, "input").items()}
    by_name = isinstance(example, Mapping)
    links = list(model.links()) if isinstance(model, Link) else []
    states = [(link, dict(vars(link))) for link in links]

    def forget() -> None:
        """Puts back what a call leaves in the links, such as an LSTM's state."""
        for link, state in states:
            vars(link).update({name: x for name, x in state.items() if x is None or type(x) is Variable})

    def call(arrays: dict[str, Any]) -> Any:
        variables = {name: Variable(x, None) for name, x in arrays.items()}
        try:
            return model(**variables) if by_name else model(*variables.values())
        finally:
            forget()

    def trace(batch: str | None) -> _native.Model:
        try:
            return _trace(model, inputs, by_name, batch)
        finally:
            forget()

    with using_config("train", False), force_backprop_mode():  # in which a loaded model runs on the tape
        call(inputs)  # which gives parameters their shapes
        count = max((len(x) for x in inputs.values() if x.ndim), default=0)
        larger = {name: _other_samples(x, count + 1) for name, x in inputs.items()}
        try:
            traced = trace("batch")
            is_free = _agrees(traced, larger, call(larger))
        except (InvalidType, ValueError, IndexError, AssertionError):
            is_free = False
        if not is_free:
            traced = trace(None)
            others = {name: _other_samples(x, len(x) if x.ndim else 0) for name, x in inputs.items()}
            if _agrees(traced, others, call(others)):
                warn(0, f"{path}: the model uses the example's batch size, so the file takes only that")
            else:
                warn(
                    0,
                    f"{path}: the model reads its arrays in Python, so the file may hold only for the example",
                )
    traced.save(path)
