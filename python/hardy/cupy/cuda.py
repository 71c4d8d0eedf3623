"""CuPy's devices, streams, events and memory pools. There is one GPU, with one queue of work."""

from __future__ import annotations

import sys
import time
from typing import Any

import numpy as np

import hardy
from hardy import _native
from hardy._core import missing

_asked = False


def announce() -> None:
    """Opens the GPU, or says once that a request for one is met by the CPU."""
    global _asked
    if not _asked and _native.open_gpu() == "cpu":
        print("hardy: the script asks for a GPU, but has none, and will run on the CPU", file=sys.stderr)
    _asked = True


def _wait() -> None:
    """Returns when the GPU has done all that it was given: work is in order, and reading a result waits."""
    if _asked:
        _native.compute("Neg", np.zeros(1, np.float32).view(hardy.cupy.ndarray))


class _Current:
    """What a `with` block can make current."""

    def use(self) -> None:
        """Makes it the current one."""
        announce()

    def synchronize(self) -> None:
        """Waits for the GPU."""
        _wait()

    def __enter__(self: Any) -> Any:
        self.use()
        return self

    def __exit__(self, *_: object) -> None:
        pass


class Device(_Current):
    """A GPU's number."""

    def __init__(self, device: Any = None) -> None:
        self.id = 0 if device is None else int(device)

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self.id == other.id

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"<CUDA Device {self.id}>"


class Event:
    """A moment, for `get_elapsed_time`."""

    done = True

    def __init__(self, block: bool = False, disable_timing: bool = False, interprocess: bool = False) -> None:
        self.record()

    def record(self, stream: Stream | None = None) -> None:
        """Waits for the GPU, and notes the time."""
        _wait()
        self.seconds = time.perf_counter()

    def synchronize(self) -> None:
        """Returns at once."""


class Stream(_Current):
    """The one queue of work."""

    done = True
    null: Stream

    def __init__(self, null: bool = False, non_blocking: bool = False) -> None:
        pass

    def record(self, event: Event | None = None) -> Event:
        """Notes the time in an event."""
        event = event or Event()
        event.record()
        return event

    def wait_event(self, event: Event) -> None:
        """Returns at once."""


Stream.null = Stream()


def get_elapsed_time(start_event: Event, end_event: Event) -> float:
    """The milliseconds between two events."""
    return 1000 * (end_event.seconds - start_event.seconds)


class MemoryPool:
    """A pool that is always empty, as Hardy's own is not CuPy's."""

    def __init__(self, allocator: Any = None) -> None:
        pass

    def malloc(self, size: int) -> bytearray:
        """This many bytes of the host's."""
        return bytearray(size)

    def free_all_blocks(self) -> None:
        """Does nothing."""

    def used_bytes(self) -> int:
        """Zero."""
        return 0

    free_all_free = free_all_blocks
    total_bytes = free_bytes = n_free_blocks = used_bytes


PinnedMemoryPool = MemoryPool


def set_allocator(allocator: Any = None) -> None:
    """Does nothing: NumPy allocates."""


set_pinned_memory_allocator = set_allocator

__getattr__ = missing(__name__)
