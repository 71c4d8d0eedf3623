"""Types, argument checks and small compositions that the functions share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Union

import numpy as np

from hardy._core import InvalidType, apply, as_array
from hardy.variable import Variable

Array = np.ndarray
Operand = Union[Variable, Array]
Sizes = Union[int, Sequence[int]]
Axes = Union[int, Sequence[int], None]


def refusal(function: str, expected: str, *inputs: Any) -> InvalidType:
    """The error for inputs that do not suit a function."""
    actual = ", ".join(f"{x.dtype} {x.shape}" if hasattr(x, "dtype") else repr(x) for x in inputs)
    return InvalidType(expected, actual, f"Invalid operation is performed in: {function}")


def check_alike(function: str, first: Operand, *others: Operand) -> None:
    """Refuses inputs that would broadcast, where that hides a mistake."""
    if any(x.shape != first.shape or x.dtype != first.dtype for x in others):
        raise refusal(function, "inputs of one shape and type", first, *others)


def check_rank(function: str, rank: int, *inputs: Operand) -> None:
    if any(x.ndim != rank for x in inputs):
        raise refusal(function, f"{rank} axes", *inputs)


def check_choice(name: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(map(repr, choices))}")


def integers(sizes: Any) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    try:
        return tuple(map(operator.index, sizes))
    except TypeError:
        return (operator.index(sizes),)


def per_axis(sizes: Sizes, rank: int) -> tuple[int, ...]:
    """One size for each spatial axis."""
    if type(sizes) is int:
        return (sizes,) * rank
    listed = integers(sizes)
    if np.ndim(sizes) == 0:
        return listed * rank
    if len(listed) != rank:
        raise ValueError(f"{sizes!r} must be one number, or {rank} of them")
    return listed


def positive_axis(function: str, axis: int, x: Operand) -> int:
    rank = x.ndim
    if not -rank <= axis < rank:
        raise refusal(function, f"an input that has axis {axis}", x)
    return int(axis) % rank


def shaped(x: Operand, shape: Sequence[int]) -> Variable:
    return apply("Reshape", x, tuple(shape), allowzero=1)


def as_matrix(x: Operand) -> Operand:
    """A row for each sample."""
    return x if x.ndim == 2 else apply("Flatten", x, axis=1)


def cut(x: Operand, axis: int, start: int, stop: int) -> Variable:
    return apply("Slice", x, (start,), (stop,), (axis,))


def aligned(y: Operand, rank: int, axis: int) -> Operand:
    """y with axes of size 1 at its end, so that it lines up from `axis` of an array of this rank."""
    missing = rank - axis - y.ndim
    return shaped(y, y.shape + (1,) * missing) if missing > 0 else y


def reduced(op: str, x: Operand, axis: Axes = None, keepdims: bool = False) -> Variable:
    if axis is None:
        return apply(op, x, keepdims=int(keepdims))
    return apply(op, x, integers(axis), keepdims=int(keepdims), noop_with_empty_axes=1)


def scalar(value: float, like: Operand) -> Array:
    return np.array(value, like.dtype)


def cast_like(x: Operand, like: Operand) -> Variable:
    return apply("Cast", x, to=like.dtype)


def labels_of(function: str, t: Operand) -> Array:
    labels: Array = as_array(t)
    if labels.dtype.kind not in "iu":
        raise refusal(function, "labels of an integer type, such as int32", labels)
    return labels


def window_count(size: int, ksize: int, stride: int, pad: int, cover_all: bool, dilate: int = 1) -> int:
    """How many windows lie along an axis."""
    return (size + 2 * pad - (ksize - 1) * dilate - 1 + (stride - 1) * cover_all) // stride + 1


def covered_size(count: int, ksize: int, stride: int, pad: int, cover_all: bool, dilate: int = 1) -> int:
    """The shortest axis that has so many windows."""
    return (count - 1) * stride + (ksize - 1) * dilate + 1 - 2 * pad - (stride - 1) * cover_all
