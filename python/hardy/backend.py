"""Chainer 6's devices."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from hardy import cupy
from hardy._core import missing
from hardy.backends import cuda
from hardy.backends.cuda import get_array_module as get_array_module


class Device:
    """Where a script wants its arrays."""

    name = ""
    supported_array_types = (np.ndarray,)

    @property
    def xp(self) -> Any:
        """The module of its arrays."""
        return np

    def use(self) -> None:
        """Makes it the current device."""

    def send(self, arrays: Any) -> Any:
        """An array, or a list or tuple of them, on this device."""
        return cuda.to_cpu(arrays)

    def create_context(self) -> contextlib.AbstractContextManager[None]:
        """For a `with` block on this device."""
        return using_device(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class CpuDevice(Device):
    """The CPU."""

    name = "@numpy"


class GpuDevice(Device):
    """A GPU that the script has asked for."""

    @property
    def xp(self) -> Any:
        """The module of its arrays."""
        return cupy

    def __init__(self, device: cuda.Device) -> None:
        self.device = device
        self.name = f"@cupy:{device.id}"

    @staticmethod
    def from_device_id(device_id: int) -> GpuDevice:
        """The GPU of this number."""
        return GpuDevice(cuda.Device(device_id))

    def use(self) -> None:
        """Opens it, or says once that the script runs on the CPU."""
        self.device.use()

    def send(self, arrays: Any) -> Any:
        """An array, or a list or tuple of them, as those of `hardy.cupy`."""
        return cuda.to_gpu(arrays)


def get_device(device_spec: Any) -> Device:
    """From a device, a GPU's number, -1 for the CPU, or a name such as '@numpy' or '@cupy:0'."""
    if isinstance(device_spec, Device):
        return device_spec
    text = str(device_spec.id if isinstance(device_spec, cuda.Device) else device_spec)
    if re.fullmatch(r"-\d+|@numpy|@intel64|native(:\d+)?", text):
        return CpuDevice()
    gpu = re.fullmatch(r"(?:@cupy:|cuda:)?(\d+)", text)
    if not gpu:
        raise ValueError(f"{device_spec!r} names no device; give a number, '@numpy' or '@cupy:0'")
    return GpuDevice.from_device_id(int(gpu[1]))


def get_device_from_array(*arrays: Any) -> Device:
    """The GPU if one of them is on it, and else the CPU."""
    return get_device(cuda.get_device_from_array(*arrays))


@contextlib.contextmanager
def using_device(device_spec: Any) -> Iterator[None]:
    """For a `with` block on a device."""
    get_device(device_spec).use()
    yield


def copyto(dst: Any, src: Any) -> None:
    """Copies the elements of one array to another."""
    np.copyto(dst, src)


__getattr__ = missing(__name__)
