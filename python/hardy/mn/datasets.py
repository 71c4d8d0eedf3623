"""Dividing a data set among the ranks."""

from __future__ import annotations

from typing import Any

import numpy as np

from hardy._core import missing
from hardy.datasets import SubDataset
from hardy.mn._communicator import CommunicatorBase

__all__ = ["create_empty_dataset", "scatter_dataset", "scatter_index"]


def scatter_index(
    n_total_samples: int, comm: CommunicatorBase, root: int = 0, *, force_equal_length: bool = True
) -> tuple[int, int]:
    """Where this rank's part of the root's count begins and ends. Parts of equal length may overlap."""
    count = int(comm.bcast_obj(n_total_samples, root=root))
    least, larger = divmod(count, comm.size)
    if force_equal_length:
        first = count * comm.rank // comm.size
        return first, first + least + (larger > 0)
    first = least * comm.rank + min(comm.rank, larger)
    return first, first + least + (comm.rank < larger)


def scatter_dataset(
    dataset: Any,
    comm: CommunicatorBase,
    root: int = 0,
    shuffle: bool = False,
    seed: int | None = None,
    max_buf_len: int | None = None,
    *,
    force_equal_length: bool = True,
) -> SubDataset:
    """This rank's part of the root's data set. What the other ranks pass is ignored, and may be None."""
    order = np.random.RandomState(seed).permutation(len(dataset)) if shuffle and comm.rank == root else None
    dataset, order = comm.bcast_obj((dataset, order), root=root)
    first, end = scatter_index(len(dataset), comm, root, force_equal_length=force_equal_length)
    return SubDataset(dataset, first, end, order)


def create_empty_dataset(dataset: Any) -> list[tuple[()]]:
    """As many empty tuples as it has examples."""
    return [()] * len(dataset)


__getattr__ = missing(__name__)
