"""The array of a variable that is on a GPU, as the host sees it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from hardy import _native
from hardy.cupy.cuda import Device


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

    def __repr__(self) -> str:
        return repr(np.asarray(self))


_native.set_gpu_array_class(ndarray)


def adopted(result: Any) -> Any:
    """With each array or NumPy scalar in it as one of CuPy's."""
    if type(result) in (tuple, list):
        return type(result)(map(adopted, result))
    is_foreign = isinstance(result, (np.ndarray, np.generic)) and not isinstance(result, ndarray)
    return np.asarray(result).view(ndarray) if is_foreign else result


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
