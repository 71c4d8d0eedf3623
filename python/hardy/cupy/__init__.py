"""CuPy, for scripts that were written for a GPU.

Its array is a subclass of NumPy's, which sends the functions and links that take it to the GPU. A routine that
the two libraries share is NumPy's own, and works on the host, but for large matrix products. This module
adds what CuPy has beside those, and the names that NumPy has dropped since.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from hardy._errors import lack
from hardy.cupy import cuda as cuda
from hardy.cupy import random as random
from hardy.cupy._array import Routine, adopted
from hardy.cupy._array import dot as dot
from hardy.cupy._array import matmul as matmul
from hardy.cupy._array import ndarray as ndarray

_DROPPED = {"float_": np.float64, "bool8": np.bool_, "Inf": np.inf, "NaN": np.nan, "round_": np.round}
_pool = cuda.MemoryPool()


def asnumpy(a: Any, stream: Any = None, order: Any = "C") -> Any:
    """A copy, as from a GPU."""
    return np.array(a, order=order)


def array(
    obj: Any, dtype: Any = None, copy: bool = True, order: Any = "K", subok: bool = False, ndmin: int = 0
) -> Any:
    """A new array. With `copy=False` it copies only where it must, as before NumPy 2."""
    made = np.array(obj, dtype, order=order) if copy else np.asarray(obj, dtype, order)
    return adopted(made if made.ndim >= ndmin else made.reshape((1,) * (ndmin - made.ndim) + made.shape))


def asarray(a: Any, dtype: Any = None, order: Any = None) -> Any:
    """One of its own arrays as it is, if the type fits, and anything else as a copy."""
    return np.asanyarray(a, dtype, order) if isinstance(a, ndarray) else array(a, dtype, order=order or "K")


asanyarray = asarray


def get_array_module(*args: Any) -> Any:
    """This module if one of the arrays or variables is on the GPU, and else NumPy."""
    is_on_gpu = any(isinstance(x, ndarray) or getattr(x, "_is_on_gpu", False) for x in args)
    return sys.modules[__name__] if is_on_gpu else np


def array_repr(arr: Any, *args: Any, **kwargs: Any) -> str:
    """Its `repr`, with NumPy's options."""
    return np.array_repr(np.asarray(arr), *args, **kwargs)


def scatter_add(a: Any, slices: Any, value: Any) -> None:
    """`a[slices] += value`, where an index that is repeated adds each time."""
    np.add.at(a, slices, value)


def rsqrt(x: Any) -> Any:
    """1 / sqrt(x)."""
    return 1 / np.sqrt(x)


def memoize(for_each_device: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that remembers a function's results."""
    return functools.cache


def fuse(*args: Any, **kwargs: Any) -> Any:
    """A decorator that leaves the function as it is."""
    return args[0] if args and callable(args[0]) else lambda function: function


def get_default_memory_pool() -> cuda.MemoryPool:
    """An empty pool."""
    return _pool


get_default_pinned_memory_pool = get_default_memory_pool


class ElementwiseKernel:
    """A kernel in CUDA C. A script may define one, but Hardy refuses to run it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            "Hardy cannot run a kernel that is given as CUDA text; write it with NumPy, "
            "or give the function a forward_cpu and a backward_cpu"
        )


ReductionKernel = RawKernel = ElementwiseKernel


@functools.cache
def __getattr__(name: str) -> Any:
    if name in _DROPPED:
        return _DROPPED[name]
    if name.startswith("_") or not hasattr(np, name):
        lack(__name__, name)
    found = getattr(np, name)
    return Routine(found) if callable(found) and not isinstance(found, type) else found
