"""The array of a variable that is on a GPU, as the host sees it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from hardy import _native
from hardy.cupy.cuda import Device

#: Multiply-adds for each element that crosses to the device or back, that should repay the copies.
_LEAST_WORK_AN_ELEMENT = 32


class ndarray(np.ndarray):  # type: ignore[type-arg, unused-ignore]
    """NumPy's array with CuPy's methods. Unlike CuPy's, it mixes freely with NumPy's."""

    @property
    def device(self) -> Any:
        """The GPU that it stands for."""
        return Device(0)

    def get(self, stream: Any = None, order: Any = "C") -> Any:
        """A copy that is NumPy's."""
        return np.array(self, order=order)

    def set(self, arr: Any, stream: Any = None) -> None:
        """Copies an array of the same shape and type into it."""
        if not isinstance(arr, np.ndarray) or arr.dtype != self.dtype:
            raise TypeError(
                f"set: the array must be of {self.dtype}, not {getattr(arr, 'dtype', type(arr).__name__)}"
            )
        if arr.shape != self.shape:
            raise ValueError(f"set: the array must be {self.shape}, not {arr.shape}")
        self[...] = arr

    def dot(self, b: Any, out: Any = None) -> Any:  # type: ignore[override, unused-ignore]
        """As `hardy.cupy.dot`."""
        return dot(self, b, out)

    def __matmul__(self, other: Any) -> Any:  # type: ignore[override, unused-ignore]
        return matmul(self, other) if _gains_from_gpu(self, other) else super().__matmul__(other)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


_native.set_gpu_array_class(ndarray)


def adopted(result: Any) -> Any:
    """With each array or NumPy scalar in it as one of CuPy's."""
    if type(result) in (tuple, list):
        return type(result)(map(adopted, result))
    is_foreign = isinstance(result, (np.ndarray, np.generic)) and not isinstance(result, ndarray)
    return np.asarray(result).view(ndarray) if is_foreign else result


def _gains_from_gpu(a: Any, b: Any) -> bool:
    """Whether their product is worth the copies, which no other routine is."""
    if not all(isinstance(x, np.ndarray) and x.dtype == np.float32 and x.ndim >= 2 for x in (a, b)):
        return False
    (rows, depth), (other_depth, columns) = a.shape[-2:], b.shape[-2:]
    moved = (rows + columns) * depth + rows * columns
    is_heavy = depth == other_depth and rows * depth * columns > _LEAST_WORK_AN_ELEMENT * moved
    return bool(is_heavy and _native.open_gpu() != "cpu")


def matmul(a: Any, b: Any, out: Any = None, **options: Any) -> Any:
    """NumPy's, but large matrices of float32 are multiplied on the GPU."""
    if out is None and not options and _gains_from_gpu(a, b):
        return adopted(_native.compute("MatMul", adopted(a), adopted(b)))
    return adopted(np.matmul(a, b, out=out, **options))


def dot(a: Any, b: Any, out: Any = None) -> Any:
    """The same for NumPy's `dot`."""
    if out is None and np.ndim(b) == 2 and _gains_from_gpu(a, b):
        return matmul(a, b)
    return adopted(np.dot(a, b, out))


class Routine:
    """One of NumPy's, which gives CuPy's arrays."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return adopted(self._function(*args, **kwargs))

    def __getattr__(self, name: str) -> Any:
        """Such as a ufunc's `at`."""
        return getattr(object.__getattribute__(self, "_function"), name)
