"""Serializers over a mapping from paths to arrays."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from hardy.serializer import Deserializer, Serializer


def listed(keys: Iterable[str], most: int = 60) -> str:
    ordered = sorted(keys)
    more = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return (", ".join(map(repr, ordered[:most])) or "none") + more


class DictionarySerializer(Serializer):
    """Collects the values in the dictionary `target`."""

    def __init__(self, target: dict[str, Any] | None = None, path: str = "") -> None:
        self.target, self.path = {} if target is None else target, path

    def __getitem__(self, key: str) -> DictionarySerializer:
        return DictionarySerializer(self.target, f"{self.path}{key.strip('/')}/")

    def __call__(self, key: str, value: Any) -> Any:
        self.target[self.path + key.lstrip("/")] = np.asarray(value)
        return value


class NpzDeserializer(Deserializer):
    """Loads from a mapping, such as `numpy.load` gives. Unless `strict`, a missing key is skipped."""

    def __init__(self, npz: Any, path: str = "", strict: bool = True, ignore_names: Any = None) -> None:
        self.npz, self.path, self.strict = npz, path, strict
        self.ignore_names = ignore_names if isinstance(ignore_names, (list, tuple)) else [ignore_names]
        self.source = "the file"
        #: The keys that have been asked for.
        self.asked: set[str] = set()

    def __getitem__(self, key: str) -> NpzDeserializer:
        inner = copy.copy(self)
        inner.path = f"{self.path}{key.strip('/')}/"
        return inner

    def __call__(self, key: str, value: Any) -> Any:
        key = self.path + key.lstrip("/")
        self.asked.add(key)
        if any(name(key) if callable(name) else name == key for name in self.ignore_names):
            return value
        if key not in self.npz:
            if not self.strict:
                return value
            raise KeyError(
                f"{self.source} has no '{key}'. Give path= to load a part of it, or strict=False to skip what "
                f"it lacks. Its keys are {listed(self.npz)}"
            )
        stored = self.npz[key]
        if stored is not None and isinstance(value, str):
            return stored.tobytes().decode() if stored.dtype == np.uint8 else str(stored)
        if stored is None or stored.dtype == object or (stored.dtype == np.uint8 and stored.shape == (0,)):
            return value if isinstance(value, np.ndarray) else None
        if value is None:
            return np.array(stored)
        if type(value) in (list, tuple):
            return type(value)(stored.tolist())
        if not isinstance(value, np.ndarray):
            number = stored.item()
            is_fraction = isinstance(number, float) and not number.is_integer()
            return number if is_fraction and isinstance(value, (int, np.integer)) else type(value)(number)
        if stored.shape != value.shape:
            raise ValueError(
                f"{self.source}: '{key}' has the shape {stored.shape}, but {value.shape} is needed"
            )
        np.copyto(value, stored, casting="unsafe")
        return value


class HDF5Serializer(Serializer):
    """Saves into a group of h5py's."""

    def __init__(self, group: Any, compression: int | None = 4) -> None:
        self.group, self.compression = group, compression

    def __getitem__(self, key: str) -> HDF5Serializer:
        return HDF5Serializer(self.group.require_group(key.strip("/")), self.compression)

    def __call__(self, key: str, value: Any) -> Any:
        data = {"dtype": "f"} if value is None else {"data": value}
        self.group.create_dataset(key, compression=self.compression if np.size(value) > 1 else None, **data)
        return value


class HDF5Deserializer(NpzDeserializer):
    """Loads from a group of h5py's."""

    def __init__(self, group: Any, strict: bool = True) -> None:
        super().__init__({}, strict=strict)
        self.group = group
        group.visititems(self._read)

    def _read(self, name: str, item: Any) -> None:
        if hasattr(item, "dtype"):
            value = None if item.shape is None else item[()]
            is_text = isinstance(value, bytes)
            self.npz[name] = value if value is None else np.asarray(value.decode() if is_text else value)
