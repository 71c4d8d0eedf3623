"""Extensions that write the trainer, an object or the graph to a file."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hardy import computational_graph, serializers
from hardy._files import draft_of, replacing
from hardy.configuration import config
from hardy.training.extension import Extension
from hardy.variable import Variable


class _Snapshot(Extension):
    trigger = 1, "epoch"
    priority = -100

    def __init__(
        self,
        savefun: Callable[[str, Any], object] | None = None,
        filename: Any = "snapshot_iter_{.updater.iteration}",
        trigger: Any = None,
        *,
        target: Any = None,
        condition: Callable[[], bool] | None = None,
        snapshot_on_error: bool = False,
        n_retains: int = -1,
        autoload: bool = False,
    ) -> None:
        self._savefun, self.filename, self._target = savefun or serializers.save_npz, filename, target
        self.trigger, self.condition = trigger or self.trigger, condition
        self._snapshot_on_error, self.n_retains, self.autoload = snapshot_on_error, n_retains, autoload

    def _earlier(self, trainer: Any) -> list[Path]:
        """Files whose names have a number in the place of each field, the oldest first."""
        parts = re.split(r"\{[^}]*\}", self.filename)
        found = Path(trainer.out).glob("*".join(map(glob.escape, parts)))
        pattern = r"[\d. ]+".join(map(re.escape, parts)) + "$"
        ours = (path for path in found if re.search(pattern, str(path)))
        return sorted(ours, key=lambda path: (path.stat().st_mtime_ns, len(path.name), path.name))

    def _subject(self, trainer: Any) -> Any:
        return trainer if self._target is None else self._target

    def initialize(self, trainer: Any) -> None:
        for path in self._earlier(trainer)[-1:] if self.autoload else ():
            serializers.load_npz(path, self._subject(trainer))

    def on_error(self, trainer: Any, exc: BaseException, tb: Any) -> None:
        if self._snapshot_on_error:
            self(trainer)

    def __call__(self, trainer: Any) -> None:
        if self.condition and not self.condition():
            return
        name = self.filename(trainer) if callable(self.filename) else self.filename.format(trainer)
        with draft_of(os.path.join(trainer.out, name)) as draft:
            self._savefun(draft, self._subject(trainer))
        for path in self._earlier(trainer)[: -self.n_retains] if self.n_retains > 0 else ():
            path.unlink()


def snapshot(*args: Any, **options: Any) -> Extension:
    """Saves the trainer. It takes savefun and filename, which is formatted with the trainer.

    `n_retains` keeps only the newest files, and `autoload` resumes from the newest. It also takes target,
    condition and snapshot_on_error.
    """
    return _Snapshot(*args, **options)


def snapshot_object(
    target: Any, filename: Any, savefun: Any = None, trigger: Any = None, **options: Any
) -> Extension:
    """Saves one object, such as the model."""
    return _Snapshot(savefun, filename, trigger, target=target, **options)


class DumpGraph(Extension):
    """Writes the history of an observation, once, for Graphviz."""

    default_name = "dump_graph"

    def __init__(
        self,
        root_name: str,
        filename: str | None = None,
        variable_style: Any = "default",
        function_style: Any = "default",
        out_name: str = "cg.dot",
    ) -> None:
        self._root_name, self._filename = root_name, filename or out_name
        self._styles = variable_style or "default", function_style or "default"
        self._is_done = self._kept_graphs = False

    def trigger(self, trainer: Any) -> bool:
        """It is due after the first update."""
        return not self._is_done

    def initialize(self, trainer: Any) -> None:
        """Makes reports keep their history for one update."""
        self._kept_graphs, config.keep_graph_on_report = config.keep_graph_on_report, True

    def __call__(self, trainer: Any) -> None:
        self._is_done, config.keep_graph_on_report = True, self._kept_graphs
        root = trainer.observation.get(self._root_name)
        if not isinstance(root, Variable):
            raise TypeError(
                f"no variable '{self._root_name}' was reported; there are {sorted(trainer.observation)}"
            )
        graph = computational_graph.build_computational_graph([root], True, *self._styles)
        with replacing(Path(trainer.out, self._filename)) as stream:
            stream.write(graph.dump().encode())


dump_graph = DumpGraph
