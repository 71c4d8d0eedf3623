"""What becomes of a job when a rank dies, is stopped or meets bad input."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import PROGRAM, hardy, refusal, report, write_png
from launching import largest_difference, launch, messages, mpirun, needs_mpi, on_ranks, report_of_ranks

TRAIN = ["train", "net.json", "--data", "data.npz", "--no-plots"]
ENDLESS = [*TRAIN, "--epochs", 10**6, "--optimizer", "sgd", "--lr", 0.001, "--checkpoint", "state"]


def test_without_the_module_a_launched_program_says_so(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HARDY_MPI_MODULE", "./absent.so")
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "0")
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "4")
    message = refusal(*TRAIN, "--save", "m.onnx")
    assert "4 ranks were started" in message and "libopenmpi-dev" in message
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "1")
    assert report(*TRAIN, "--steps", 1)["ranks"] == 1


def is_running(pid: Path) -> bool:
    try:
        return "zombie" not in Path("/proc", pid.read_text().strip(), "status").read_text()
    except OSError:
        return False


def signal_a_rank(rank: int, number: int) -> tuple[subprocess.CompletedProcess[str], float]:
    """Of three, once they are saving a checkpoint at every step. Gives the seconds until all have ended."""
    noting = ["sh", "-c", 'echo $$ > pid$OMPI_COMM_WORLD_RANK; exec "$@"', "sh"]
    words = ["timeout", 100, *mpirun(), "-n", 3, *noting, PROGRAM, *ENDLESS, "--checkpoint-every", 1, "--quiet"]
    with subprocess.Popen(list(map(str, words)), stderr=subprocess.PIPE, text=True) as job:
        while not Path("state").exists():
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.02)
        os.kill(int(Path(f"pid{rank}").read_text()), number)
        sent = time.monotonic()
        errors = job.communicate()[1]
    while any(map(is_running, Path().glob("pid?"))) and time.monotonic() - sent < 20:
        time.sleep(0.02)
    seconds = time.monotonic() - sent
    return subprocess.CompletedProcess(words, job.returncode, "", errors), seconds


@needs_mpi
@pytest.mark.parametrize("rank", [0, 2])
def test_a_killed_rank_ends_the_job_and_any_number_of_ranks_resume_it(rank: int) -> None:
    done, seconds = signal_a_rank(rank, signal.SIGKILL)
    assert done.returncode == 128 + signal.SIGKILL and seconds < 10
    assert f"rank {rank}" in done.stderr and "signal 9" in done.stderr
    Path("state").rename("last")
    reached = report(*ENDLESS, "--resume", "last", "--steps", 1)["steps"]
    more = [*ENDLESS, "--steps", reached + 7]
    hardy(*more, "--save", "unbroken.npz")
    hardy(*more, "--resume", "last", "--save", "one.npz")
    assert report_of_ranks(2, *more, "--resume", "last", "--save", "two.npz")["steps"] == reached + 7
    assert largest_difference("unbroken.npz", "one.npz") < 1e-4
    assert largest_difference("unbroken.npz", "two.npz") < 1e-4


@needs_mpi
def test_a_stop_on_one_rank_stops_all_and_the_run_goes_on_bit_for_bit() -> None:
    done, _ = signal_a_rank(1, signal.SIGTERM)
    (message,) = messages(done)
    assert (
        done.returncode == 128 + signal.SIGTERM and f"\n  mpirun -n 3 {PROGRAM} train --resume" in done.stderr
    )
    more = [*ENDLESS, "--steps", int(message.split("at step ")[1].split(";")[0]) + 3]
    on_ranks(3, *more, "--resume", "state", "--save", "resumed.npz")
    on_ranks(3, *more, "--save", "unbroken.npz")
    assert largest_difference("unbroken.npz", "resumed.npz") == 0


def in_two_folders(*command: object) -> list[str]:
    """The messages of two ranks that have their own files, as on two machines."""
    first, second = (["-n", 1, "--wdir", Path(name).resolve(), PROGRAM, *command] for name in (".", "other"))
    return messages(launch(*first, ":", *second, status=1))


@needs_mpi
def test_bad_input_on_one_rank_is_told_once_with_its_rank() -> None:
    Path("other").mkdir()
    Path("other/net.json").write_text(Path("net.json").read_text())
    for i in range(8):
        for folder in ".", "other":
            write_png(f"{folder}/pictures/{'ab'[i % 2]}/{i}.png", np.full((6, 6, 3), 30 * i))
    for path in Path("other/pictures/b").iterdir():
        path.write_bytes(path.read_bytes()[:50])
    (message,) = in_two_folders("train", "net.json", "--data", "pictures", "--batch", 2, "--no-plots")
    assert message.startswith("hardy: rank 1: ") and "pictures/b/" in message

    np.savez("other/data.npz", **{name: array[:-3] for name, array in np.load("data.npz").items()})
    (message,) = in_two_folders(*TRAIN)
    assert "the ranks differ in their numbers of training samples" in message


@needs_mpi
def test_a_fault_of_all_ranks_is_told_once() -> None:
    (message,) = messages(on_ranks(3, *TRAIN, "--epoch", 1, status=2))
    assert "unknown option" in message
