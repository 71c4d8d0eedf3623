"""Writing a file whole or not at all."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO


def _take(room: Path) -> BinaryIO | None:
    """Makes the folder, or takes it over from a killed process, and gives its lock. None if it is in use."""
    is_new = False
    with contextlib.suppress(FileExistsError):
        room.mkdir()
        is_new = True
    if not is_new and (room.is_symlink() or not room.is_dir() or not os.access(room, os.W_OK)):
        return None
    with contextlib.ExitStack() as closing, contextlib.suppress(FileNotFoundError):
        lock = closing.enter_context((room / "lock").open("ab"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if isinstance(error, BlockingIOError) or not is_new:  # some file systems have no locks
                return None
        if os.path.samestat(os.fstat(lock.fileno()), (room / "lock").stat()):
            closing.pop_all()
            return lock
    return None


@contextlib.contextmanager
def _folder_beside(target: Path) -> Iterator[Path]:
    """An empty folder for a while. A file would not do, as whoever writes it may replace it, and its lock."""
    rooms = (target.with_name(f".{target.name}.hardy-{slot}.tmp") for slot in itertools.count())
    room, lock = next((each, taken) for each in rooms if (taken := _take(each)))
    folder = room / "draft"
    try:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        (room / "lock").unlink(missing_ok=True)
        lock.close()
        with contextlib.suppress(OSError):  # the next writer may have it already
            room.rmdir()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def draft_of(path: Any, suffix: str = "") -> Iterator[str]:
    """A name to write to. That file takes the place of `path` unless the block fails."""
    name = os.fsdecode(path)
    target = Path(os.path.realpath(name))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{name} cannot be written: there is no folder {target.parent}")
    try:
        with _folder_beside(target) as folder:
            draft = folder / (target.name + suffix)
            yield str(draft)
            _sync(draft)
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        if error.errno and (error.filename is None or f".{target.name}.hardy-" in str(error.filename)):
            error.filename = name
        raise


@contextlib.contextmanager
def replacing(path: Any) -> Iterator[BinaryIO]:
    """The same as an open file."""
    is_device = os.path.exists(path) and not os.path.isfile(path)  # renaming would destroy it, or a pipe
    with contextlib.nullcontext(path) if is_device else draft_of(path) as draft, open(draft, "wb") as stream:
        yield stream
