"""Solvers. The library keeps the schedule, updates, tests and snapshots, and calls back for each pass."""

from __future__ import annotations

import os
import sys
import time
from typing import Any

from hardy.caffe._layer import Builder
from hardy.caffe._net import Net, Path, open_file


class _Driver(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.nets: dict[int, Net] = {}

    def run(self, net: int, learns: int) -> tuple[float, tuple[Any, ...], tuple[Any, ...]]:
        return self.nets[net]._run_for_solver(bool(learns))

    def log(self, line: bytes) -> None:
        if os.environ.get("GLOG_minloglevel", "0") == "0":  # noqa: SIM112
            text = "".join(c if c.isprintable() else "?" for c in line.decode(errors="replace"))
            now = time.time()
            stamp = f"{time.strftime('%m%d %H:%M:%S', time.localtime(now))}.{int(now % 1 * 1e6):06}"
            print(f"I{stamp} {os.getpid():5} solver.cpp:1] {text}", file=sys.stderr)


class Solver:
    """A solver file, with its training `net` and its `test_nets`, which share that net's weights."""

    _type = ""

    def __init__(self, path: Path) -> None:
        self._driver = _Driver()
        self._holder = open_file(self._driver, path, self._type)
        for index in range(self._holder.net_count()):
            net = Net.__new__(Net)
            net._adopt(self._holder, index, self._driver.layers)
            self._driver.nets[net._key] = net
        self.net, *self.test_nets = self._driver.nets.values()
        self.net._is_trained = True

    @property
    def iter(self) -> int:
        """The number of iterations so far."""
        return self._holder.iteration()

    def step(self, iters: int) -> None:
        """Takes this many iterations, with the tests and snapshots that fall due."""
        self._holder.order(self._driver, "step", iters)

    def solve(self, resume_file: Path | None = None) -> None:
        """Goes on to `max_iter`."""
        if resume_file is not None:
            self.restore(resume_file)
        self._holder.order(self._driver, "solve")

    def snapshot(self) -> None:
        """Writes its weights and its state."""
        self._holder.order(self._driver, "snapshot")

    def restore(self, path: Path) -> None:
        """Goes on from a .solverstate."""
        self._holder.order(self._driver, "restore", 0, os.fsencode(path))
