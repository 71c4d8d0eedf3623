"""hardy.mn: ChainerMN's scripts, under mpirun."""

import argparse
import collections
import functools
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hardy
import hardy.links as L
from hardy import _native, mn
from hardy.mn._messages import Incoming, encode

SCRIPTS = Path(__file__).with_name("ranks")
HOME = Path(_native.__file__).parent
needs_mpi = pytest.mark.skipif(
    not shutil.which("mpirun")
    or not any((each / "hardy-mpi.so").exists() for each in (HOME / "_lib", HOME.parents[1])),
    reason="this needs openmpi-bin, and a build with libopenmpi-dev",
)
MPIRUN = "timeout 100 mpirun --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1"
MPIRUN += " --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo"
MPIRUN += " --mca odls_base_sigkill_timeout 0 -n"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def launch(ranks, *arguments, status=0):
    start = [*MPIRUN.split(), str(ranks)] if ranks > 1 else []
    done = subprocess.run([*start, sys.executable, "-m", "hardy", *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr


@needs_mpi
def test_three_ranks_train_as_one_does():
    launch(1, SCRIPTS / "train.py", "one.npz")
    launch(3, SCRIPTS / "train.py", "three.npz")
    one, three = np.load("one.npz"), np.load("three.npz")
    assert three["steps"] == 19  # the first update only copies rank 0's parameters
    assert three["losses"][-1] < 0.7 * three["losses"][0]
    for name in one.files:
        np.testing.assert_allclose(three[name], one[name], 0, 1e-5, err_msg=name)


@needs_mpi
def test_arrays_objects_and_data_sets_reach_other_ranks():
    launch(3, SCRIPTS / "messages.py")


@needs_mpi
@pytest.mark.parametrize(
    "fault, cause",
    [
        ("1 / 0", "ZeroDivisionError"),
        ("raise SystemExit", "rank 1 has ended, but rank 0 still needs it"),
        ("comm.allreduce(np.zeros(3))", "the ranks need arrays of one shape"),
    ],
)
def test_a_fault_on_one_rank_ends_the_job_with_its_cause(fault, cause):
    lines = "import chainermn, numpy as np", "comm = chainermn.create_communicator()", f"if comm.rank: {fault}"
    Path("faulty.py").write_text("\n".join([*lines, "comm.allreduce(np.zeros(2))"]))
    assert cause in launch(2, "faulty.py", status=1)


def test_shared_batch_norm_in_one_process_is_batch_norm():
    x = np.random.default_rng(0).normal(3, 2, (5, 3, 4)).astype(np.float32)
    results = []
    for link in L.BatchNormalization(3), mn.links.MultiNodeBatchNormalization(3, mn.create_communicator()):
        given = hardy.Variable(x)
        link.cleargrads()
        y = link(given)
        hardy.functions.sum(y * y * x).backward()
        results.append([y.data, given.grad, link.gamma.grad, link.beta.grad, link.avg_mean, link.avg_var])
    for ours, plain in zip(*results, strict=True):
        np.testing.assert_allclose(ours, plain, 1e-4, 1e-4)


def carried(thing):
    text, buffers = encode(thing)
    message = Incoming(text)
    for buffer, sent in zip(message.buffers, buffers, strict=True):
        buffer[:] = sent
    return message.finish()


def test_messages_keep_types_and_refuse_what_would_need_code():
    array = np.arange(12, dtype=">i2").reshape(3, 4).T
    plain = [None, 2**70, float("inf"), b"\0\xff", {1: (2,)}, {3}, range(1, 9, 2), Path("a"), np.float32(2)]
    plain += [collections.OrderedDict(b=1), argparse.Namespace(size=3), np.dtype("f2"), np.int32, len]
    assert [(type(each), each) for each in carried(plain)] == [(type(each), each) for each in plain]
    first, again, empty, ragged = carried([array, array, np.zeros((0, 2)), np.array([[1], [2, 3]], object)])
    assert first is again and first.dtype == array.dtype and (first == array).all()
    assert empty.shape == (0, 2) and ragged.tolist() == [[1], [2, 3]]
    assert list(carried(hardy.datasets.TransformDataset([1, 2], functools.partial(pow, 3)))) == [3, 9]
    for thing in lambda: 0, sys.stdout, collections.Counter("a"):
        with pytest.raises(TypeError, match="other ranks"):
            encode(thing)
    with pytest.raises(NameError, match=r"lacks antigravity\.fly"):
        Incoming(b'[[], ["name", "antigravity", "fly"]]').finish()
