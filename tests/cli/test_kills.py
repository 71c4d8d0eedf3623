"""Runs that are killed at random moments, time and again, end with the bytes of an unbroken one."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
from conftest import PROGRAM, hardy, write_png
from stored import write_inputs
from test_detect import QUICK, paint
from test_solver import DATA, LINEAR, LOSS


def drafts():
    return list(Path().glob("*.tmp*"))


def kill(arguments, progress, delay, while_saving):
    """Lets the run get further than it was. Gives whether it has left a temporary file."""
    before = progress()
    with subprocess.Popen([PROGRAM, *map(str, arguments), "--threads=1"], stderr=subprocess.DEVNULL) as child:
        try:
            while child.poll() is None and progress() == before:
                time.sleep(0.001)
            time.sleep(delay)
            while while_saving and child.poll() is None:
                os.kill(child.pid, signal.SIGSTOP)
                os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                if drafts():
                    break
                os.kill(child.pid, signal.SIGCONT)
                time.sleep(0.0005)
        finally:
            child.kill()
    assert child.returncode in (0, -signal.SIGKILL)
    return bool(drafts())


def kill_often(arguments, progress, files_of_a_save=1, kills=6):
    """Each run resumes from what the one before has left, which so must open."""
    draws, left = random.Random(0), 0
    for turn in range(kills):
        left += kill(arguments(), progress, draws.uniform(0, 0.01), while_saving=turn % 2)
        assert len(drafts()) <= files_of_a_save
    assert left > 0


def stamp():
    return Path("state").stat().st_mtime_ns if Path("state").exists() else None


def resuming(*line):
    return [*line, "--checkpoint", "state", *(["--resume", "state"] if Path("state").exists() else [])]


def assert_same(first, second):
    assert Path(first).read_bytes() == Path(second).read_bytes()
    assert not drafts()


def check_training(*line):
    line = *line, "--epochs", 1_000_000, "--no-plots"
    kill_often(lambda: resuming(*line, "--checkpoint-every", 1), stamp)
    steps = len(np.load("state")["losses"]) + 3
    hardy(*resuming(*line), "--steps", steps, "--save", "resumed.onnx")
    hardy(*line, "--steps", steps, "--save", "whole.onnx", "--checkpoint", "whole")
    assert_same("resumed.onnx", "whole.onnx")
    assert_same("state", "whole")


def test_train():
    check_training("train", "net.json", "--data", "data.npz")


def test_segment_train():
    write_inputs()
    check_training("segment", "train", "unet.json", "--data", "scans", "--warp", 1, "--flip", "xy")


def test_detect_train_in_both_stages():
    def second_stage():
        return stamp() if "parameter.cls_score_weight" in np.load("state") else None

    paint(4)
    line = "detect", "train", *QUICK, "--epochs", 10
    for progress in stamp, second_stage:
        kill_often(lambda: resuming(*line, "--checkpoint-every", 1, "--save", "resumed.npz"), progress, kills=2)
    hardy(*resuming(*line), "--save", "resumed.npz")
    hardy(*line, "--save", "whole.npz")
    assert_same("resumed.npz", "whole.npz")
    assert_same("state-proposals.npz", "whole-proposals.npz")


def test_a_solver():
    for i, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (7, 2, 2, 3))):
        write_png(f"{i}.png", pixels)
    Path("list.txt").write_text("".join(f"{i}.png {i % 3}\n" for i in range(7)))
    dropout = 'layer { name: "drop" type: "Dropout" bottom: "fc" top: "fc" }'
    Path("net.prototxt").write_text(DATA + LINEAR + dropout + LOSS)

    def latest():
        return max((int(path.stem.split("_")[-1]) for path in Path().glob("run_*.solverstate")), default=0)

    def solving(prefix, last, period, start):
        Path("solver.prototxt").write_text(
            "net: 'net.prototxt' type: 'Adam' base_lr: 0.01 momentum: 0.9 lr_policy: 'step' gamma: 0.9 "
            f"stepsize: 5 max_iter: {last} snapshot: {period} snapshot_prefix: '{prefix}'"
        )
        return ["train", "solver.prototxt", *(["--resume", f"run_iter_{start}.solverstate"] if start else [])]

    kill_often(lambda: solving("run", 10**6, 2, latest()), latest, files_of_a_save=2)
    last = latest() + 4
    hardy(*solving("run", last, 2, latest()))
    hardy(*solving("whole", last, 0, 0))
    assert_same(f"run_iter_{last}.caffemodel", f"whole_iter_{last}.caffemodel")


def test_sim():
    write_inputs()
    line = "sim", "--lpu", "a=driver.gexf.gz", "--stimulus", "a=bernoulli p=0.5", "--dt", 1e-4
    endless = "--steps", 10**9, "--checkpoint-every", 7, "--out", "out.npz"
    kill_often(lambda: resuming(*line, *endless), stamp)
    steps = np.load("state")["hardy.sim"][-1] + 50
    hardy(*resuming(*line), "--steps", steps)
    hardy(*line, "--steps", steps, "--checkpoint", "whole")
    assert_same("state", "whole")


def test_files_that_grow_as_a_run_goes_do_not_pile_up():
    write_inputs()
    line = "sim", "--lpu", "a=driver.gexf.gz", "--dt", 1e-4, "--out", "out.h5"
    for _ in range(2):
        assert kill([*resuming(*line), "--steps", 10**9, "--checkpoint-every", 7], stamp, 0, False)
    hardy(*line, "--steps", 5, "--checkpoint", "state")
    assert Path("out.h5").exists() and not drafts()
