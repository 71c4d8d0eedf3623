"""Runs the program in a scratch folder, on small files that the tests make."""

import json
import os
import struct
import subprocess
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("HARDY", ROOT / "build" / "hardy")).resolve()

CNN = {
    "input": [1, 6, 6],
    "layers": [
        {"type": "conv", "id": "body", "channels": 4, "kernel": 3},
        "batch_norm",
        {"type": "relu", "id": "features"},
        {"type": "dropout", "rate": 0.1},
        {"type": "linear", "id": "head", "units": 3},
    ],
    "train": {"batch": 8, "lr": 0.02, "schedule": "cosine", "epochs": 4},
}


def hardy(*arguments: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    command = [str(PROGRAM), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == status, done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    return done


def report(*arguments: object) -> Any:
    return json.loads(hardy(*arguments, "--json").stdout)


def refusal(*arguments: object, status: int = 1) -> str:
    """The message of a run that must fail, print no result and change no file."""
    before = snapshot()
    done = hardy(*arguments, status=status)
    assert done.stdout == ""
    assert snapshot() == before
    return done.stderr


def snapshot() -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def network(name: str, shape: list[int], *layers: object) -> str:
    Path(name).write_text(json.dumps({"input": shape, "layers": layers}))
    return name


def write_png(path: str, pixels: np.ndarray) -> None:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(np.uint8).tobytes() for row in pixels)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


def stripes(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy pictures in which row 2 * class is bright."""
    labels = np.arange(count) % 3
    samples = np.random.default_rng(seed).uniform(-1, 1, (count, 1, 6, 6)).astype(np.float32)
    samples[np.arange(count), 0, 2 * labels] = 2
    return samples, labels


@pytest.fixture(autouse=True)
def scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HARDY_DEVICE", os.environ.get("HARDY_DEVICE", "cpu"))  # on a machine with a GPU too
    # For a sanitized build, whose findings must not pass for a refusal with status 1.
    leaks = Path(__file__).with_name("leaks.supp")
    monkeypatch.setenv("LSAN_OPTIONS", f"suppressions='{leaks}':print_suppressions=0")
    monkeypatch.setenv("ASAN_OPTIONS", "exitcode=99")
    monkeypatch.setenv("UBSAN_OPTIONS", "exitcode=99")
    Path("net.json").write_text(json.dumps(CNN))
    (x, y), (x_test, y_test) = stripes(36, 0), stripes(15, 1)
    np.savez("data.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    np.save("x.npy", x_test)
