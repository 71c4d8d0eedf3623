"""Extensions that record and show observations."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, TextIO

from hardy._errors import warn
from hardy._files import draft_of, replacing
from hardy.reporter import DictSummary
from hardy.training.extension import Extension
from hardy.training.trigger import get_trigger


class LogReport(Extension):
    """Averages the observations over each interval, keeps them in `log`, and writes that as JSON."""

    def __init__(
        self,
        keys: Sequence[str] | None = None,
        trigger: Any = (1, "epoch"),
        postprocess: Callable[[dict[str, Any]], object] | None = None,
        filename: str | None = None,
        log_name: str | None = "log",
    ) -> None:
        self._keys, self._trigger, self._postprocess = keys, get_trigger(trigger), postprocess
        self._log_name = filename or log_name
        self._log: list[dict[str, Any]] = []
        self._summary = DictSummary()

    @property
    def log(self) -> list[dict[str, Any]]:
        """A dictionary for each interval so far."""
        return self._log

    def __call__(self, trainer: Any) -> None:
        self._summary.add(
            {k: v for k, v in trainer.observation.items() if self._keys is None or k in self._keys}
        )
        if not (trainer.is_before_training or self._trigger(trainer)):
            return
        entry, self._summary = self._summary.compute_mean(), DictSummary()
        updater = trainer.updater
        entry.update(epoch=updater.epoch, iteration=updater.iteration, elapsed_time=trainer.elapsed_time)
        if self._postprocess:
            self._postprocess(entry)
        self._log.append(entry)
        if self._log_name:
            with replacing(os.path.join(trainer.out, self._log_name.format(**entry))) as stream:
                stream.write(json.dumps(self._log, indent=4).encode())

    def serialize(self, serializer: Any) -> None:
        """Saves or loads the log and the interval's sums."""
        if hasattr(self._trigger, "serialize"):
            self._trigger.serialize(serializer["_trigger"])
        self._summary.serialize(serializer["_summary"])
        self._log = json.loads(serializer("_log", json.dumps(self._log)))


def _cell(value: Any) -> str:
    text = value if isinstance(value, str) else "" if value is None else format(value, "g")
    return "".join(c if c.isprintable() else " " for c in text)


class PrintReport(Extension):
    """Prints a row of these entries for each interval of a LogReport."""

    def __init__(
        self, entries: Sequence[str], log_report: Any = "LogReport", out: TextIO | None = None
    ) -> None:
        self._entries, self._log_report, self._out = entries, log_report, out
        self._printed = -1

    def _print(self, values: Sequence[Any]) -> None:
        out = self._out or sys.stdout
        cells = (_cell(value).ljust(max(10, len(entry))) for value, entry in zip(values, self._entries))
        print("\033[J" * out.isatty() + "  ".join(cells), file=out, flush=True)

    def __call__(self, trainer: Any) -> None:
        source = self._log_report
        if isinstance(source, str):
            source = trainer.get_extension(source)
        else:
            source(trainer)
        if self._printed < 0:
            self._print(self._entries)
        for entry in source.log[max(self._printed, 0) :]:
            self._print([entry.get(key) for key in self._entries])
        self._printed = len(source.log)

    def serialize(self, serializer: Any) -> None:
        """Saves or loads a LogReport of its own."""
        if not isinstance(self._log_report, str):
            self._log_report.serialize(serializer["_log_report"])


class PlotReport(Extension):
    """Draws the means of observations against `x_key`, if Matplotlib is installed."""

    def __init__(
        self,
        y_keys: str | Sequence[str],
        x_key: str = "iteration",
        trigger: Any = (1, "epoch"),
        postprocess: Callable[..., object] | None = None,
        filename: str | None = None,
        marker: str = "x",
        grid: bool = True,
        file_name: str = "plot.png",
    ) -> None:
        self._x_key, self._trigger, self._postprocess = x_key, get_trigger(trigger), postprocess
        self._file_name, self._marker, self._grid = filename or file_name, marker, grid
        self._data: dict[str, list[Any]] = {
            key: [] for key in ([y_keys] if isinstance(y_keys, str) else y_keys)
        }
        self._summary = DictSummary()
        self._draws = self.available()
        if not self._draws:
            warn(0, "PlotReport draws nothing without Matplotlib; install it with pip")

    @staticmethod
    def available() -> bool:
        """Whether Matplotlib is installed."""
        with contextlib.suppress(ImportError):
            return bool(__import__("matplotlib"))
        return False

    def __call__(self, trainer: Any) -> None:
        self._summary.add({key: value for key, value in trainer.observation.items() if key in self._data})
        if not (trainer.is_before_training or self._trigger(trainer)):
            return
        summary, self._summary = self._summary, DictSummary()
        means = {
            **summary.compute_mean(),
            "epoch": trainer.updater.epoch,
            "iteration": trainer.updater.iteration,
        }
        for key in self._data.keys() & means:
            self._data[key].append((means[self._x_key], means[key]))
        if self._draws and any(self._data.values()):
            self._draw(os.path.join(trainer.out, self._file_name), summary)

    def _draw(self, path: str, summary: DictSummary) -> None:
        from matplotlib.figure import Figure

        figure = Figure()
        axes = figure.add_subplot(xlabel=self._x_key)
        axes.grid(self._grid)
        for key, points in self._data.items():
            if points:
                axes.plot(*zip(*points), marker=self._marker, label=key.replace("$", r"\$"))
        if self._postprocess:
            self._postprocess(figure, axes, summary)
        axes.legend(bbox_to_anchor=(1.05, 1), loc="upper left")
        with draft_of(path if os.path.splitext(path)[1] else f"{path}.png") as draft:
            figure.savefig(draft, bbox_inches="tight")

    def serialize(self, serializer: Any) -> None:
        """Saves or loads the points."""
        self._data = json.loads(serializer(f"_plot_{self._file_name}", json.dumps(self._data)))
