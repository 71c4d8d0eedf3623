"""A full disk and a kill during a save."""

import contextlib
import os
import resource
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from test_training import make, weights

from hardy import serializers
from hardy.training import extensions

ARRAYS = {"w": np.random.RandomState(0).normal(size=5000)}


@contextlib.contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def by_trainer(extension):
    def save(path):
        trainer = make(path.parent, (1, "epoch"))
        trainer.extend(extension(path.name))
        trainer.run(show_loop_exception_msg=False)

    return save


@pytest.mark.parametrize(
    "save",
    [
        lambda path: serializers.save_npz(path, ARRAYS),
        lambda path: serializers.save_hdf5(path, ARRAYS),
        by_trainer(lambda name: extensions.snapshot(filename=name)),
        by_trainer(lambda name: extensions.snapshot(serializers.save_hdf5, name)),
        by_trainer(lambda name: extensions.LogReport(["main/loss"], log_name=name)),
        by_trainer(lambda name: extensions.dump_graph("main/loss", name)),
    ],
)
def test_a_full_disk_keeps_the_earlier_file(save, tmp_path):
    path = tmp_path / "saved"
    save(path)
    earlier, descriptors = path.read_bytes(), len(os.listdir("/dev/fd"))
    for quarters in range(4):
        with pytest.raises(OSError) as caught, room_for(len(earlier) * quarters // 4):
            save(path)
        assert "File too large" in str(caught.value) and "saved" in str(caught.value)
        assert os.listdir(tmp_path) == ["saved"] and path.read_bytes() == earlier
    assert len(os.listdir("/dev/fd")) <= descriptors


def test_a_run_that_is_killed_in_a_snapshot_goes_on(tmp_path):
    program = """
import os, sys
from test_training import extensions, hardy, make
def save(path, trainer):
    hardy.serializers.save_npz(path, trainer)
    if trainer.updater.epoch == 2:
        os.truncate(path, 100)
        os.kill(os.getpid(), 9)
trainer = make(sys.argv[1])
trainer.extend(extensions.snapshot(save, autoload=True))
trainer.run()
"""
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    for _ in range(2):
        done = subprocess.run(
            [sys.executable, "-Bc", program, tmp_path], env=os.environ | {"PYTHONPATH": paths}
        )
        assert done.returncode == -signal.SIGKILL and len(os.listdir(tmp_path)) == 2
    resumed, unbroken = make(tmp_path), make(tmp_path)
    resumed.extend(extensions.snapshot(autoload=True))
    resumed.run()
    unbroken.run()
    np.testing.assert_array_equal(weights(resumed), weights(unbroken))
    assert sorted(os.listdir(tmp_path)) == [f"snapshot_iter_{i}" for i in (2, 4, 6)]


def test_two_writers_of_one_file_keep_apart(tmp_path):
    def save(draft, _):
        Path(draft).write_text("slow")
        serializers.save_npz(tmp_path / "saved", ARRAYS)

    by_trainer(lambda name: extensions.snapshot(save, name))(tmp_path / "saved")
    assert os.listdir(tmp_path) == ["saved"] and (tmp_path / "saved").read_text() == "slow"


def test_permissions_and_pipes_survive(tmp_path):
    (tmp_path / "private").touch(0o600)
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    for name in "private", "pipe":
        serializers.save_npz(tmp_path / name, {"w": np.ones(2)})
    assert os.read(reader, 2) == b"PK" and stat.S_IMODE((tmp_path / "private").stat().st_mode) == 0o600
    os.close(reader)
