"""The program leaves without releasing what it holds. tests/faults tries each kind of file in the library."""

import resource
import subprocess

import pytest
from conftest import PROGRAM, hardy, snapshot
from stored import SEGMENT, TRAIN, write_inputs

SIM = ["sim", "--lpu=a=2015.gexf.gz", "--dt=1e-4", "--steps=20000"]


@pytest.mark.parametrize(
    ("line", "room"),
    [
        ([*TRAIN, "--save=out.onnx"], 1000),
        ([*TRAIN, "--checkpoint=out"], 1000),
        ([*SEGMENT, "--steps=1", "--save=out.onnx"], 1000),
        (["train", "solver.prototxt"], 2000),
        (["convert", "net.json", "out.onnx"], 1000),
        ([*SIM, "--checkpoint=out"], 100),
        ([*SIM, "--out=out.npz"], 100_000),
        ([*SIM, "--out=out.h5"], 200_000),
    ],
)
def test_a_full_disk_changes_no_file(line, room):
    write_inputs()
    hardy(*line)
    before = snapshot()
    done = subprocess.run(
        [PROGRAM, *line, "--device=cpu"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert done.returncode == 1 and "cannot write: File too large" in done.stderr
    assert snapshot() == before
