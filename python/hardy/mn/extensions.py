"""Extensions of the trainer that span the ranks."""

from __future__ import annotations

from typing import Any

import numpy as np

from hardy._core import missing
from hardy.link import Link
from hardy.mn._communicator import CommunicatorBase
from hardy.training.extension import PRIORITY_WRITER, Extension

__all__ = ["AllreducePersistent"]


class AllreducePersistent(Extension):
    """Replaces the model's persistent arrays of reals, such as running statistics, with the ranks' means."""

    trigger = 1, "epoch"
    priority = PRIORITY_WRITER + 1  # before an evaluator

    def __init__(self, model: Link, comm: CommunicatorBase) -> None:
        self.model, self.comm = model, comm

    def __call__(self, trainer: Any = None) -> None:
        values = [getattr(link, name) for link in self.model.links() for name in sorted(link._persistent)]
        arrays = [value for value in values if isinstance(value, np.ndarray) and value.dtype.kind == "f"]
        self.comm._average(arrays, "persistent values")


__getattr__ = missing(__name__)
