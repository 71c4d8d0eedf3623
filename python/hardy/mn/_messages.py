"""Objects as messages between ranks: JSON for the structure, and the arrays beside it.

Reading one runs none of the object's code and imports nothing. A function or a class travels as its name, which
the receiver must have already, and an instance as its class and its attributes.
"""

from __future__ import annotations

import collections
import functools
import json
import pathlib
import sys
import types
from typing import Any

import numpy as np

from hardy.variable import Variable

_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, collections.OrderedDict)}
_NAMED = (type, types.FunctionType, types.BuiltinFunctionType)
_IS_HEAP_TYPE = 1 << 9


def _find(module: str, path: str) -> Any:
    found: Any = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def _name_of(thing: Any) -> list[str]:
    name = [thing.__module__, thing.__qualname__]
    if _find(*name) is not thing:
        raise TypeError(f"other ranks cannot find {name[1]} by its name; define it at the top of a module")
    return name


def _is_all_in_attributes(thing: Any) -> bool:
    """Whether it is of classes that were written in Python, and keep nothing but their __dict__."""
    kind: Any = type(thing)
    return (
        hasattr(thing, "__dict__")
        and kind.__new__ is object.__new__
        and all(
            base.__flags__ & _IS_HEAP_TYPE and not vars(base).get("__slots__") for base in kind.__mro__[:-1]
        )
    )


def encode(thing: Any) -> tuple[bytes, list[Any]]:
    """The text, and the bytes of each array that it refers to. An array that occurs twice is listed once."""
    places: dict[int, int] = {}
    originals: list[Any] = []  # alive, so that no id is used again
    arrays: list[Any] = []

    def place(array: Any) -> int:
        if id(array) not in places:
            places[id(array)] = len(arrays)
            originals.append(array)
            arrays.append(np.require(np.asarray(array), requirements="C"))
        return places[id(array)]

    def describe(x: Any) -> Any:
        kind = type(x)
        if x is None or kind in (bool, int, float, str):
            return x
        if isinstance(x, Variable):
            return describe(x.data)
        if isinstance(x, (np.ndarray, np.generic)) and x.dtype.kind in "biufcSU":
            return ["array" if isinstance(x, np.ndarray) else "scalar", place(x)]
        if isinstance(x, np.ndarray) and x.dtype.kind == "O":
            return ["objects", x.shape, [describe(item) for item in x.flat]]
        if kind in _SEQUENCES.values():
            return [kind.__name__, [describe(item) for item in x]]
        if kind in _MAPPINGS.values():
            return [kind.__name__, [[describe(key), describe(value)] for key, value in x.items()]]
        if kind is bytes:
            return ["bytes", place(np.frombuffer(x, np.uint8))]
        if kind is range:
            return ["range", x.start, x.stop, x.step]
        if kind is functools.partial:
            return ["partial", describe(x.func), describe(x.args), describe(x.keywords)]
        if isinstance(x, np.dtype):
            return ["dtype", x.str]
        if isinstance(x, pathlib.Path):
            return ["path", str(x)]
        if isinstance(x, _NAMED):
            return ["name", *_name_of(x)]
        if _is_all_in_attributes(x):
            return ["instance", describe(kind), describe(vars(x))]
        raise TypeError(f"a {kind.__name__} cannot be sent to other ranks; have each rank make its own")

    root = describe(thing)
    text = json.dumps([[[array.dtype.str, array.shape] for array in arrays], root])
    return text.encode(), [array.reshape(-1).view(np.uint8) for array in arrays]


class Incoming:
    """A message whose text has arrived. Fill each of `buffers`, and then `finish` it."""

    def __init__(self, text: bytes) -> None:
        kinds, self._root = json.loads(text)
        self._arrays = [np.empty(shape, dtype) for dtype, shape in kinds]
        self.buffers = [array.reshape(-1).view(np.uint8) for array in self._arrays]

    def finish(self) -> Any:
        """The object."""
        return self._build(self._root)

    def _build(self, node: Any) -> Any:
        if not isinstance(node, list):
            return node
        kind, first, *rest = node
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](map(self._build, first))
        if kind in _MAPPINGS:
            return _MAPPINGS[kind]((self._build(key), self._build(value)) for key, value in first)
        if kind in ("array", "scalar", "bytes"):
            array = self._arrays[first]
            return array if kind == "array" else array[()] if kind == "scalar" else array.tobytes()
        if kind == "objects":
            return np.fromiter(map(self._build, rest[0]), object).reshape(first)
        if kind == "partial":
            return functools.partial(self._build(first), *self._build(rest[0]), **self._build(rest[1]))
        if kind == "name":
            if (found := _find(first, rest[0])) is None:
                raise NameError(f"this rank lacks {first}.{rest[0]}; import or define it on every rank")
            return found
        if kind == "instance":
            instance = object.__new__(self._build(first))
            vars(instance).update(self._build(rest[0]))
            return instance
        simple: dict[str, Any] = {"range": range, "dtype": np.dtype, "path": pathlib.Path}
        return simple[kind](first, *rest)
