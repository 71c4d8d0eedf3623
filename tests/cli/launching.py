"""Runs the program under Open MPI's mpirun, on this machine alone."""

import json
import shutil
import subprocess
from typing import Any

import numpy as np
import pytest
from conftest import PROGRAM

needs_mpi = pytest.mark.skipif(
    not shutil.which("mpirun") or not PROGRAM.with_name("hardy-mpi.so").exists(),
    reason="this needs openmpi-bin, and a build with libopenmpi-dev",
)

SHARED_MEMORY = {"btl": "self,vader", "oob_tcp_if_include": "lo"}
# After a failure mpirun would give the other ranks two seconds.
HASTY = SHARED_MEMORY | {"odls_base_sigkill_timeout": "0"}


def mpirun(settings: dict[str, str] = SHARED_MEMORY) -> list[str]:
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    for name, value in ({"pml": "ob1", "mpi_yield_when_idle": "1"} | settings).items():
        command += ["--mca", name, value]
    return [*command, "-x", "ASAN_OPTIONS=detect_leaks=0:exitcode=99"]  # MPI keeps much for ever


def launch(*words: object, status: int = 0, start: list[str] | None = None) -> subprocess.CompletedProcess[str]:
    command = ["timeout", "100", *(start or mpirun(HASTY)), *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done


def on_ranks(ranks: int, *arguments: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    return launch("-n", ranks, PROGRAM, *arguments, status=status)


def report_of_ranks(ranks: int, *arguments: object) -> Any:
    result = json.loads(on_ranks(ranks, *arguments, "--json").stdout)
    assert result["ranks"] == ranks
    return result


def messages(done: subprocess.CompletedProcess[str]) -> list[str]:
    """Hardy's errors and warnings, without mpirun's."""
    return [line for line in done.stderr.splitlines() if line.startswith("hardy: ")]


def largest_difference(first: str, second: str) -> float:
    a, b = np.load(first), np.load(second)
    assert a.files == b.files
    return max(float(np.abs(a[name].astype(float) - b[name]).max(initial=0)) for name in a.files)
