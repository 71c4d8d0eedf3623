"""Programs for Chainer, with no edit, against what 7.8.1 gave. `make expected-chainer` renews that."""

import ast
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).parent / "programs"
NAMES = sorted(path.stem for path in FOLDER.glob("*.py") if path.stem != "results")


def read(path):
    results, at = {}, 0
    with np.load(path) as file:
        values = file["values"]
        for line in file["shapes"].tobytes().decode().splitlines():
            name, kind, shape = line.split(" ", 2)
            shape = ast.literal_eval(shape)
            results[name] = kind, values[at : at + math.prod(shape)].reshape(shape)
            at += math.prod(shape)
    return results


def assert_it_gave_chainers_results(name, path):
    got, want = read(path), read(FOLDER / "expected" / f"{name}.npz")
    assert list(got) == list(want)
    wrong = [
        f"{key}: {got[key]} is not {(kind, values)}"
        for key, (kind, values) in want.items()
        if (got[key][0], got[key][1].shape) != (kind, values.shape)
        or not np.allclose(got[key][1], values, rtol=0, atol=1e-4 * np.abs(values).max(initial=0) + 1e-6)
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", NAMES)
def test_it_gives_chainers_results(name, tmp_path):
    command = [sys.executable, "-B", "-m", "hardy", FOLDER / f"{name}.py", tmp_path / "got.npz", "0"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert_it_gave_chainers_results(name, tmp_path / "got.npz")
