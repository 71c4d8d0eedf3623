"""Chainer's files. Their kind is told by content, a save is whole or not at all, and nothing is unpickled."""

from __future__ import annotations

import contextlib
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hardy import _native
from hardy._errors import warn
from hardy._files import draft_of, replacing
from hardy.serializers._mappings import DictionarySerializer, NpzDeserializer, listed

_HDF5 = b"\x89HDF"
# One object, and then the end of an array's pickle whose list of elements is [None].
_PICKLED_NONE = re.compile(
    rb"'descr': '\|O', 'fortran_order': False, 'shape': \(\).*\](q.|\x94)?Nat", re.DOTALL
)


class _Archive(Mapping[str, Any]):
    """An .npz. The one pickle that it knows is None, Chainer's mark of a parameter with no shape."""

    def __init__(self, archive: zipfile.ZipFile, source: str) -> None:
        self._archive, self._source = archive, source
        self._members = {name.removesuffix(".npy"): name for name in archive.namelist()}

    def __getitem__(self, key: str) -> Any:
        try:
            with self._archive.open(self._members[key]) as member:
                if _PICKLED_NONE.search(member.read(512)):
                    return None
                member.seek(0)
                return np.lib.format.read_array(member, allow_pickle=False)
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"{self._source}: '{key}' is damaged, or is no array ({error})") from None

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


@contextlib.contextmanager
def _opened(file: Any, source: str) -> Iterator[Mapping[str, Any]]:
    if not hasattr(file, "read"):
        with open(file, "rb") as stream:
            is_hdf5 = stream.read(len(_HDF5)) == _HDF5
        if is_hdf5:
            yield {name: variable.data for name, variable in _native.load_arrays(file)}
            return
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        raise ValueError(
            f"{source} is neither an .npz nor HDF5, or it is truncated. Pickles are never read: load one with "
            "the Chainer that wrote it, and save it with save_npz"
        ) from None
    with archive:
        yield _Archive(archive, source)


def load_npz(file: Any, obj: Any, path: str = "", strict: bool = True, ignore_names: Any = None) -> None:
    """Loads a link, an optimiser or a trainer from the keys that begin with `path`, such as 'predictor/'.

    `ignore_names` are keys, or functions of a key, to leave alone. Keys that nothing uses get a warning.
    """
    source = str(getattr(file, "name", "the file")) if hasattr(file, "read") else os.fsdecode(file)
    with _opened(file, source) as arrays:
        loader = NpzDeserializer(arrays, path, strict, ignore_names)
        loader.source = source
        loader.load(obj)
        unused = [key for key in arrays if key.startswith(path) and key not in loader.asked]
    if unused:
        warn(0, f"{source}: nothing has used the keys {listed(unused, 12)}")


def load_hdf5(filename: Any, obj: Any, path: str = "", strict: bool = True) -> None:
    """The same as `load_npz`, as either reads both kinds."""
    load_npz(filename, obj, path, strict)


def _arrays_of(obj: Any) -> dict[str, Any]:
    if isinstance(obj, dict):
        return obj
    saver = DictionarySerializer()
    saver.save(obj)
    return saver.target


def save_npz(file: Any, obj: Any, compression: bool = True) -> None:
    """Saves an object, or a dictionary of arrays. No suffix is added to the name."""
    arrays = _arrays_of(obj)
    method = zipfile.ZIP_DEFLATED if compression else zipfile.ZIP_STORED
    opening: Any = contextlib.nullcontext(file) if hasattr(file, "write") else replacing(file)
    with opening as stream, zipfile.ZipFile(stream, "w", method) as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array))


def _for_hdf5(array: Any) -> Any:
    if array.dtype.kind == "U":
        return np.frombuffer(str(array).encode(), np.uint8).copy()
    return array.astype({"bool": np.int8, "float16": np.float32}.get(array.dtype.name, array.dtype), copy=False)


def save_hdf5(filename: Any, obj: Any, compression: int | None = 4) -> None:
    """Saves an object as HDF5, without compression. Text is stored as bytes, and None as an empty vector."""
    arrays = {key: np.asarray(array) for key, array in _arrays_of(obj).items()}
    stored = [np.zeros(0, np.uint8) if a.dtype == object else _for_hdf5(a) for a in arrays.values()]
    with draft_of(filename, ".h5") as draft:
        _native.save_arrays(tuple(zip(arrays, stored)), draft)
