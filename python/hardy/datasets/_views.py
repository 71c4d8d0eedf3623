"""Data sets that are made of other data sets or of arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from hardy.dataset import DatasetMixin


def _common_length(parts: Iterable[Any]) -> int:
    lengths = [len(part) for part in parts]
    if len(set(lengths)) != 1:
        raise ValueError(f"the parts of a data set must have one length, but have the lengths {lengths}")
    return lengths[0]


class TupleDataset(DatasetMixin):
    """Example i is a tuple of each part's."""

    def __init__(self, *datasets: Any) -> None:
        self._datasets, self._length = datasets, _common_length(datasets)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        parts = tuple([part[index] for part in self._datasets])
        return list(zip(*parts)) if isinstance(index, slice) else parts


class DictDataset(DatasetMixin):
    """Example i is a dictionary of each part's."""

    def __init__(self, **datasets: Any) -> None:
        self._datasets, self._length = datasets, _common_length(datasets.values())

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        parts = {key: part[index] for key, part in self._datasets.items()}
        return [dict(zip(parts, each)) for each in zip(*parts.values())] if isinstance(index, slice) else parts


class TransformDataset(DatasetMixin):
    """Each example goes through `transform` whenever it is read."""

    def __init__(self, dataset: Any, transform: Callable[[Any], Any]) -> None:
        self._dataset, self._transform = dataset, transform

    def __len__(self) -> int:
        return len(self._dataset)

    def get_example(self, i: int) -> Any:
        return self._transform(self._dataset[i])


class ConcatenatedDataset(DatasetMixin):
    """One data set after another."""

    def __init__(self, *datasets: Any) -> None:
        self._datasets = datasets

    def __len__(self) -> int:
        return sum(map(len, self._datasets))

    def get_example(self, i: int) -> Any:
        place = i
        for dataset in self._datasets:
            if 0 <= place < len(dataset):
                return dataset[place]
            place -= len(dataset)
        raise IndexError(f"there is no example {i} among {len(self)}")


class SubDataset(DatasetMixin):
    """The examples from `start` up to `finish`, in the optional order."""

    def __init__(self, dataset: Any, start: int, finish: int, order: Sequence[int] | None = None) -> None:
        if not 0 <= start <= finish <= len(dataset):
            raise ValueError(f"{start} to {finish} is no range within {len(dataset)} examples")
        if order is not None and len(order) != len(dataset):
            raise ValueError(f"the order has {len(order)} places, but there are {len(dataset)} examples")
        self._dataset, self._start, self._finish, self._order = dataset, start, finish, order

    def __len__(self) -> int:
        return self._finish - self._start

    def get_example(self, i: int) -> Any:
        place = range(self._start, self._finish)[i]
        return self._dataset[place if self._order is None else self._order[place]]


def _shuffled(dataset: Any, seed: int | None) -> Any:
    return np.random.RandomState(seed).permutation(len(dataset))


def split_dataset(dataset: Any, split_at: int, order: Any = None) -> tuple[SubDataset, SubDataset]:
    """The examples before `split_at`, and the rest."""
    return SubDataset(dataset, 0, split_at, order), SubDataset(dataset, split_at, len(dataset), order)


def split_dataset_random(
    dataset: Any, first_size: int, seed: int | None = None
) -> tuple[SubDataset, SubDataset]:
    """The same in a random order."""
    return split_dataset(dataset, first_size, _shuffled(dataset, seed))


def split_dataset_n(dataset: Any, n: int, order: Any = None) -> list[SubDataset]:
    """n parts of one size. What is left over is dropped."""
    size = len(dataset) // n
    return [SubDataset(dataset, i * size, (i + 1) * size, order) for i in range(n)]


def split_dataset_n_random(dataset: Any, n: int, seed: int | None = None) -> list[SubDataset]:
    """The same in a random order."""
    return split_dataset_n(dataset, n, _shuffled(dataset, seed))


def get_cross_validation_datasets(
    dataset: Any, n_folds: int, order: Any = None
) -> list[tuple[SubDataset, SubDataset]]:
    """A training set and a test set for each fold, from the last part to the first."""
    size = len(dataset)
    order = np.arange(size) if order is None else np.array(order)
    edges = [size * i // n_folds for i in range(n_folds, -1, -1)]
    return [
        split_dataset(dataset, size - (end - start), np.roll(order, size - end))
        for end, start in zip(edges, edges[1:])
    ]


def get_cross_validation_datasets_random(
    dataset: Any, n_folds: int, seed: int | None = None
) -> list[tuple[SubDataset, SubDataset]]:
    """The same in a random order."""
    return get_cross_validation_datasets(dataset, n_folds, _shuffled(dataset, seed))
