"""The GPU idiom. Where there is no GPU, a script that uses it runs on the CPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from hardy import _native, cupy
from hardy._core import missing
from hardy.cupy import ElementwiseKernel as elementwise
from hardy.cupy import RawKernel as raw
from hardy.cupy import ReductionKernel as reduce
from hardy.cupy import fuse, get_array_module, memoize, ndarray
from hardy.cupy.cuda import Device, Event, Stream, announce

__all__ = [
    "Device",
    "DummyDevice",
    "Event",
    "Stream",
    "announce",
    "check_cuda_available",
    "copy",
    "cudnn_enabled",
    "cupy",
    "elementwise",
    "fuse",
    "get_array_module",
    "get_device",
    "get_device_from_array",
    "get_device_from_id",
    "memoize",
    "ndarray",
    "raw",
    "reduce",
    "to_cpu",
    "to_gpu",
]

#: Hardy decides by itself where to use cuDNN, and gives scripts no access to it.
cudnn_enabled = False


class DummyDeviceType(Device):
    """What `get_device` gives for the CPU."""

    def __init__(self) -> None:
        self.id = -1

    def use(self) -> None:
        """Does nothing."""


DummyDevice = DummyDeviceType()


def check_cuda_available() -> None:
    """Says once if the script will run on the CPU, and lets it go on."""
    announce()


def get_device_from_id(device_id: int | None) -> Device:
    """The device of this number; a negative one or None is the CPU."""
    return DummyDevice if device_id is None or device_id < 0 else Device(device_id)


def get_device_from_array(*arrays: Any) -> Device:
    """The GPU if one of these arrays or variables is on it, and else the CPU."""
    return DummyDevice if get_array_module(*arrays) is np else Device(0)


def get_device(*args: Any) -> Device:
    """The device that the first number or device among the arguments names, or else that of the arrays."""
    for given in args:
        if isinstance(given, Device):
            return given
        if isinstance(given, (int, np.integer)):
            return get_device_from_id(int(given))
    return get_device_from_array(*args)


def _moved(array: Any, kind: Any) -> Any:
    if isinstance(array, (tuple, list)):
        return type(array)(_moved(item, kind) for item in array)
    if array is None or (isinstance(array, np.ndarray) and isinstance(array, ndarray) == (kind is ndarray)):
        return array
    if not isinstance(array, (np.ndarray, np.generic, int, float)):
        raise TypeError(f"only arrays can be sent to a device, and a {type(array).__name__} is none")
    source = np.asarray(array)
    moved = kind(source.shape, source.dtype)
    moved[...] = source
    return moved


def to_gpu(array: Any, device: Any = None, stream: Any = None) -> Any:
    """An array, or each of a list, as one of `hardy.cupy`: a copy, unless it is one already."""
    announce()
    return _moved(array, ndarray)


def to_cpu(array: Any, stream: Any = None) -> Any:
    """The same for NumPy's."""
    return _moved(array, np.ndarray)


def copy(array: Any, out: Any = None, out_device: Any = None, stream: Any = None) -> Any:
    """A copy, which is made in `out` if that is given."""
    if out is None:
        return array.copy()
    np.copyto(out, array)
    return out


def get_max_workspace_size() -> int:
    """cuDNN's limit, which Hardy does not have."""
    return 0


def set_max_workspace_size(size: int) -> None:
    """Does nothing."""


def __getattr__(name: str) -> Any:
    """`available` says whether there is a GPU, which is not looked for until then."""
    return _native.open_gpu() != "cpu" if name == "available" else missing(__name__)(name)
