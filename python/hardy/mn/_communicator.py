"""The ranks of a job, and what they exchange."""

from __future__ import annotations

import atexit
import functools
import operator
import os
import sys
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hardy import _native
from hardy.link import Link
from hardy.mn._messages import Incoming, encode

_NAMES = "naive flat hierarchical two_dimensional single_node non_cuda_aware pure_nccl"
_OWN_TAG = 16383
# An array of this size is summed where it lies. Smaller ones are copied together.
_LARGE_BYTES = 1 << 20


def _leave(process: int) -> None:
    """A rank that ends without closing MPI makes mpirun end the job as a failure."""
    if os.getpid() == process:
        sys.stdout.flush()
        _native.leave_ranks(hasattr(sys, "last_value"))


@functools.cache
def _join() -> tuple[int, ...]:
    numbers = _native.join_ranks()
    atexit.register(_leave, os.getpid())
    return numbers


def _pass_on(thing: Any, move: Callable[[Any], object]) -> None:
    text, buffers = encode(thing)
    for buffer in np.array([len(text)], np.int64), np.frombuffer(text, np.uint8), *buffers:
        move(np.require(buffer, requirements="W"))


def _take_in(move: Callable[[Any], object]) -> Any:
    length = np.zeros(1, np.int64)
    move(length)
    text = np.empty(length[0], np.uint8)
    move(text)
    message = Incoming(text.tobytes())
    for buffer in message.buffers:
        move(buffer)
    return message.finish()


def _summable(dtype: Any) -> Any:
    if dtype.kind not in "biuf":
        raise TypeError(f"ranks cannot sum {dtype}; use real numbers or integers")
    return np.int64 if dtype.kind != "f" else np.float64 if dtype.itemsize > 4 else np.float32


class CommunicatorBase:
    """`rank` of `size` in all, `intra_rank` of `intra_size` on its machine, which is `inter_rank` of
    `inter_size`. Every rank must make the same calls in the same order, but for `send` and `recv`."""

    def __init__(self) -> None:
        self.rank, self.size, self.intra_rank, self.intra_size, self.inter_rank, self.inter_size = _join()

    @property
    def mpi_comm(self) -> CommunicatorBase:
        """Itself, for the scripts that ask mpi4py's communicator for `rank`, `size` or a barrier."""
        return self

    def barrier(self) -> None:
        """Returns once every rank has called it."""
        _native.exchange("sum", np.zeros(1, np.int64))

    Barrier = barrier

    def send_obj(self, obj: Any, dest: int, tag: int = 0) -> None:
        """It may wait until the other rank receives."""
        _pass_on(obj, lambda array: _native.exchange("send", array, dest, tag))

    def recv_obj(self, source: int, status: None = None, tag: int = 0) -> Any:
        """What that rank sends next with this tag."""
        return _take_in(lambda array: _native.exchange("receive", array, source, tag))

    def send(self, data: Any, dest: int, tag: int = 0) -> None:
        """An array, or a tuple of them."""
        self.send_obj(data, dest, tag)

    def recv(self, source: int, tag: int = 0) -> Any:
        """An array, or a tuple of them."""
        return self.recv_obj(source, tag=tag)

    def bcast_obj(self, obj: Any, max_buf_len: int | None = None, root: int = 0) -> Any:
        """The root's object."""

        def move(array: Any) -> None:
            _native.exchange("broadcast", array, root)

        if self.rank != root:
            return _take_in(move)
        if self.size > 1:
            _pass_on(obj, move)
        return obj

    def bcast(self, x: Any, root: int = 0) -> Any:
        """The root's array."""
        return self.bcast_obj(x, root=root)

    def gather_obj(self, obj: Any, root: int = 0) -> list[Any] | None:
        """Each rank's object, at the root; None elsewhere."""
        if self.rank != root:
            self.send_obj(obj, root, _OWN_TAG)
            return None
        return [obj if rank == root else self.recv_obj(rank, tag=_OWN_TAG) for rank in range(self.size)]

    def gather(self, x: Any, root: int = 0) -> tuple[Any, ...] | None:
        """Each rank's array, at the root; None elsewhere."""
        parts = self.gather_obj(x, root)
        return None if parts is None else tuple(parts)

    def allgather(self, x: Any) -> tuple[Any, ...]:
        """Each rank's array."""
        return tuple(self.bcast_obj(self.gather_obj(x)))

    def scatter(self, xs: Any, root: int = 0) -> Any:
        """This rank's array of those that the root has."""
        if self.rank != root:
            return self.recv(root, _OWN_TAG)
        if len(xs) != self.size:
            raise ValueError(f"there are {len(xs)} arrays for {self.size} ranks; give one for each")
        for rank in range(self.size):
            if rank != root:
                self.send(xs[rank], rank, _OWN_TAG)
        return xs[root]

    def alltoall(self, xs: Sequence[Any]) -> tuple[Any, ...]:
        """Gives rank i the array xs[i], and returns what each gave this one."""
        return tuple(self.scatter(xs, root) for root in range(self.size))

    def allreduce_obj(self, obj: Any) -> Any:
        """The sum of the ranks' objects, by their `+`."""
        return functools.reduce(operator.add, self.allgather(obj))

    def allreduce(self, x: Any) -> Any:
        """The sum of the ranks' arrays."""
        x = np.asarray(x)
        self._require_same((x.shape, x.dtype.str), "arrays of one shape and type")
        total = np.array(x, _summable(x.dtype), order="C")
        _native.exchange("sum", total)
        return total.astype(x.dtype, copy=False)

    def bcast_data(self, model: Link) -> None:
        """Gives every rank the parameters that rank 0 has."""
        params = [param for _, param in sorted(model.namedparams(False))]
        self._require_same([param.shape for param in params], "models with the same parameters")
        for param, data in zip(params, self.bcast_obj([param.data for param in params])):
            param.data[...] = data

    def multi_node_mean_grad(self, model: Link, zero_fill: bool = False) -> None:
        """Replaces each gradient with its mean over the ranks. With `zero_fill`, None counts as zeros."""
        params = [param for _, param in sorted(model.namedparams(False))]
        for param in params:
            if zero_fill and param.grad_var is None:
                param.zerograd()
        self._average([param.grad for param in params if param.grad_var is not None], "gradients")

    broadcast_data, allreduce_grad = bcast_data, multi_node_mean_grad

    def finalize(self) -> None:
        """Does nothing. The ranks part when the program ends."""

    def _require_same(self, description: object, what: str) -> None:
        """MPI would hang, or sum the wrong numbers."""
        own = zlib.crc32(repr(description).encode())
        keys = np.zeros(self.size, np.int64)
        keys[self.rank] = own
        _native.exchange("sum", keys)
        if (keys != own).any():
            raise ValueError(f"the ranks need {what}, but rank {np.argmax(keys != own)} differs from this one")

    def _average(self, arrays: list[Any], what: str) -> None:
        """In place."""
        self._require_same([(array.shape, array.dtype.str) for array in arrays], f"the same {what}")
        groups: dict[Any, list[Any]] = {}
        for place, array in enumerate(arrays if self.size > 1 else ()):
            groups.setdefault(place if array.nbytes >= _LARGE_BYTES else array.dtype.str, []).append(array)
        for group in groups.values():
            parts = [np.asarray(array, _summable(array.dtype)).reshape(-1) for array in group]
            total = np.concatenate(parts) if len(parts) > 1 else np.require(parts[0], requirements=["C", "W"])
            _native.exchange("sum", total)
            for array, part in zip(group, np.split(total, np.cumsum([each.size for each in group])[:-1])):
                np.divide(part.reshape(array.shape), self.size, out=np.asarray(array))


def create_communicator(
    communicator_name: str = "pure_nccl", mpi_comm: Any = None, **_: Any
) -> CommunicatorBase:
    """Joins the ranks that mpirun has started; without it there is one. Every name gives the same kind."""
    if communicator_name not in _NAMES.split():
        raise ValueError(f"there is no communicator {communicator_name!r}; use one of {_NAMES}")
    communicator = CommunicatorBase()
    if mpi_comm is not None and (mpi_comm.rank, mpi_comm.size) != (communicator.rank, communicator.size):
        raise NotImplementedError("a communicator spans all the ranks; leave out mpi_comm")
    return communicator
